#include "fit_request.h"

#include "common.h"
#include "ranks.h"
#include "sink.h"
#include "text.h"

enum { HIGHEST_DEGREE = 64 };

static const cli_flag objective_flags[] = {
    {"loss", "LOSS",
     "square (the default), absolute, eps-insensitive, huber or quantile; for classes hinge, "
     "squared-hinge, smoothed-hinge, logistic, softmax, exponential or square-margin"},
    {"loss-param", "X",
     "epsilon (0.1), Huber's delta (1), the quantile q (0.5) or the smoothed hinge's h (1)"},
    {"mu", "X|auto|X,Y,..", "the penalty mu |w|^2; auto chooses it, and a list chooses among them"},
    {"alpha", "X|auto|X,Y,..",
     "the same penalty as scikit-learn's ridge gives it; --alpha 1 is the default"},
    {"C", "X|auto|X,Y,..", "the same penalty as LIBSVM gives it; a larger C is weaker"},
    {"l1", "X|auto|X,Y,..",
     "add X |w|_1, which sets coefficients to 0; mu is then 0 unless it is given"},
    {"no-intercept", NULL, "fix the intercept at 0"},
    {"standardize", NULL,
     "fit on columns of mean 0 and deviation 1; the saved model takes raw columns"},
    {"class-weight", "LABEL=W...",
     "multiply the weights of a class's rows; balanced gives every class the same total weight"},
    {"probabilities", NULL,
     "fit a link from held-out scores to probabilities, and keep it in the model"},
    {0}};

static const cli_flag kernel_flags[] = {
    {"kernel", "KERNEL", "rbf, laplacian, polynomial, linear, matern32, matern52 or precomputed"},
    {"gamma", "X|auto|X,Y,..",
     "the kernel's inverse width; by default it follows the spread of the columns. auto or a list "
     "chooses it"},
    {"degree", "N", "the polynomial kernel's degree; 3 by default"},
    {"coef0", "X", "the polynomial kernel's constant; 1 by default"},
    {"length-scales", "X,Y,..", "divide each column by its own length scale"},
    {"amplitude", "X",
     "kernel ridge's prior variance, as a Gaussian process, is X k(x, x); by default the most "
     "likely one for each target"},
    {"landmarks", "M", "restrict the model to M rows (Nystrom), for data too large to fit exactly"},
    {"landmark-rule", "RULE", "uniform (the default) or pivoted"},
    {0}};

static const cli_flag selection_flags[] = {
    {"cv", "K", "cross-validate on K seeded, stratified folds"},
    {"folds", "COLUMN",
     "cross-validate on your own folds, from a column or a .npy file; -1 is never held out"},
    {"criterion", "NAME",
     "what scores a candidate: loo, gcv, likelihood, risk, error, balanced-error, auc, log-loss or "
     "r2. By default loo for exact ridge, error for classes, and otherwise risk"},
    {0}};

static const cli_flag solving_flags[] = {
    {"solver", "NAME",
     "auto (the default), cholesky, qr, dual-cholesky, eigen, cg, newton, newton-cg, lbfgs, "
     "coordinate-descent, decomposition or proximal-newton"},
    {"tol", "GAP", "the gap to reach; 1e-6 by default"},
    {"max-passes", "N", "stop after N passes over the rows, for each output, then prove the gap"},
    {"seed", "N", "the random seed for folds, landmarks and sampling; 0 by default"},
    {"warm-start", "MODEL", "start from this model"},
    {0}};

const cli_flag cli_label_flags[] = {
    {"word-labels", NULL,
     "take labels as they are, even numbers or words that differ only in case"},
    {0}};

static const cli_flag result_flags[] = {
    {"model", "FILE", "write the model"},
    {"test", "DATA", "score the model on these rows, which are read like the others"},
    {"test-target", "FILE", "the .npy targets of .npy test rows"},
    {"test-weights", "FILE", "the .npy weights of .npy test rows"},
    {"keep-duals", NULL, "store the dual variables, which prove the gap, in the model"},
    {"duals", "FILE", "write the dual variables, a line for each row, or as .npy"},
    {"plot", "FILE",
     "draw the candidates' scores, and with --l1 the coefficients' paths, as .svg or .png"},
    {0}};

const cli_flag_group cli_fit_flag_groups[] = {{"The objective", objective_flags},
                                              {"Kernels", kernel_flags},
                                              {"Choosing and validating", selection_flags},
                                              {"Solving", solving_flags},
                                              {NULL, cli_device_flags},
                                              {"Reading data", cli_target_flags},
                                              {NULL, cli_label_flags},
                                              {NULL, cli_reading_flags},
                                              {"Results", result_flags},
                                              {NULL, cli_json_flags},
                                              {NULL, cli_quiet_flags},
                                              {0}};

static bool says(const cli_arguments *arguments, const char *flag, const char *word)
{
    const char *value = cli_value(arguments, flag);
    return value && strcmp(value, word) == 0;
}

static void read_loss(cli_arguments *arguments, phi_fit_options *options)
{
    const phi_loss before = options->loss;
    options->loss = cli_loss(arguments, before);
    if (options->loss != before) options->loss_parameter = PHI_DEFAULT;
    const char *name = phi_loss_name(options->loss);
    if (!cli_loss_has(options->loss, PHI_LOSS_IS_CONVEX))
        cli_refuse(arguments,
                   "--loss %s is not convex: 'phirisk risk' evaluates it, but it "
                   "cannot be fitted",
                   name);
    options->loss_parameter = cli_loss_parameter(arguments, options->loss, options->loss_parameter);
    if (cli_has(arguments, "no-intercept")) options->intercept = 0;
    if (cli_has(arguments, "standardize")) options->standardize = 1;
    const bool classifies = cli_loss_has(options->loss, PHI_LOSS_IS_MARGIN);
    const char *when = cli_format("with the %s loss, which has no classes", name);
    cli_only_if(arguments, "class-weight", classifies, when);
    cli_only_if(arguments, "probabilities", classifies, when);
    options->probabilities = cli_has(arguments, "probabilities");
}

/* A flag that takes one value, auto, or a list of candidates. Returns whether to choose. */
static bool read_candidates(cli_arguments *arguments, const char *flag, cli_range range,
                            double *value, const double **grid, int64_t *grid_count)
{
    if (says(arguments, flag, "auto")) return true;
    int64_t count;
    const double *values = cli_numbers(arguments, flag, range, &count);
    if (count == 1) *value = values[0];
    if (count <= 1) return false;
    *grid = values;
    *grid_count = count;
    return true;
}

static bool has_zero(const double *values, int64_t count)
{
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] == 0) return true;
    return false;
}

/* Only least squares is sure to have an optimum with no penalty at all. */
static bool needs_l2(const phi_fit_options *options)
{
    if (options->loss == PHI_LOSS_SQUARE && options->kernel == PHI_KERNEL_NONE) return false;
    return !options->select_l1 && options->l1 == 0;
}

bool cli_gives_l2(const cli_arguments *arguments)
{
    return cli_has(arguments, "mu") || cli_has(arguments, "alpha") || cli_has(arguments, "C");
}

static void read_l1(cli_arguments *arguments, phi_fit_options *options)
{
    if (!cli_has(arguments, "l1")) return;
    if (options->kernel != PHI_KERNEL_NONE)
        cli_refuse(arguments, "--l1 needs a linear model: give --l1 or --kernel, not both");
    options->select_l1 = read_candidates(arguments, "l1", CLI_NOT_NEGATIVE, &options->l1,
                                         &options->l1_grid, &options->l1_grid_count);
    if (has_zero(options->l1_grid, options->l1_grid_count))
        cli_refuse(arguments, "each value in a list for --l1 must be above 0");
    const bool has_model_mu = options->penalty_kind == PHI_PENALTY_MU; /* in certify */
    if (cli_gives_l2(arguments) || has_model_mu) return;
    options->penalty_kind = PHI_PENALTY_MU;
    options->penalty = 0;
    if (needs_l2(options))
        cli_refuse(arguments,
                   "--l1 must be above 0 for the %s loss, unless --mu, --alpha or --C is given",
                   phi_loss_name(options->loss));
}

static void read_penalty_as(cli_arguments *arguments, const char *flag, phi_penalty_kind kind,
                            phi_fit_options *options)
{
    if (!cli_has(arguments, flag)) return;
    const bool chooses =
        read_candidates(arguments, flag, kind == PHI_PENALTY_C ? CLI_POSITIVE : CLI_NOT_NEGATIVE,
                        &options->penalty, &options->grid, &options->grid_count);
    options->penalty_kind = chooses ? PHI_PENALTY_AUTO : kind;
    if (options->grid) options->grid_kind = kind;
    const bool zero =
        chooses ? has_zero(options->grid, options->grid_count) : options->penalty == 0;
    if (zero && needs_l2(options))
        cli_refuse(
            arguments,
            "--%s must be above 0, but for the square loss with no kernel, or with --l1 above 0",
            flag);
}

static void read_penalty(cli_arguments *arguments, phi_fit_options *options)
{
    cli_exclude(arguments, "mu", "alpha");
    cli_exclude(arguments, "mu", "C");
    cli_exclude(arguments, "alpha", "C");
    read_l1(arguments, options);
    read_penalty_as(arguments, "mu", PHI_PENALTY_MU, options);
    read_penalty_as(arguments, "alpha", PHI_PENALTY_ALPHA, options);
    read_penalty_as(arguments, "C", PHI_PENALTY_C, options);
}

void cli_read_objective(cli_arguments *arguments, phi_fit_options *options)
{
    read_loss(arguments, options);
    read_penalty(arguments, options);
}

static void check_kernel_flags(cli_arguments *arguments, phi_kernel kernel)
{
    const bool any = kernel != PHI_KERNEL_NONE, given = kernel == PHI_KERNEL_PRECOMPUTED;
    const char *when =
        any ? cli_format("with --kernel %s", phi_kernel_name(kernel)) : "without --kernel";
    cli_only_if(arguments, "gamma", cli_kernel_has_gamma(kernel), when);
    cli_only_if(arguments, "degree", kernel == PHI_KERNEL_POLYNOMIAL, when);
    cli_only_if(arguments, "coef0", kernel == PHI_KERNEL_POLYNOMIAL, when);
    cli_only_if(arguments, "length-scales", any && !given, when);
    cli_only_if(arguments, "standardize", !given, when);
    cli_only_if(arguments, "landmarks", any, when);
    cli_only_if(arguments, "landmark-rule", cli_has(arguments, "landmarks"), "without --landmarks");
}

static void read_kernel(cli_arguments *arguments, phi_fit_options *options)
{
    static const char *const rules[] = {
        [PHI_LANDMARKS_UNIFORM] = "uniform", [PHI_LANDMARKS_PIVOTED] = "pivoted", NULL};
    CLI_LIST_NAMES(kernels, phi_kernel_name);
    options->kernel = (phi_kernel)cli_choice(arguments, "kernel", kernels, PHI_KERNEL_NONE);
    check_kernel_flags(arguments, options->kernel);
    if (says(arguments, "gamma", "scale"))
        cli_refuse(
            arguments,
            "--gamma takes a number, a list or auto; the default, like scikit-learn's scale, "
            "follows the spread of the columns");
    options->select_gamma = read_candidates(arguments, "gamma", CLI_POSITIVE, &options->gamma,
                                            &options->gamma_grid, &options->gamma_grid_count);
    options->degree = (int32_t)cli_integer(arguments, "degree", 1, HIGHEST_DEGREE, options->degree);
    options->coef0 = cli_number(arguments, "coef0", CLI_NOT_NEGATIVE, options->coef0);
    options->length_scales =
        cli_numbers(arguments, "length-scales", CLI_POSITIVE, &options->length_scale_count);
    options->landmarks = cli_integer(arguments, "landmarks", 1, INT64_MAX, 0);
    options->landmark_rule =
        (phi_landmark_rule)cli_choice(arguments, "landmark-rule", rules, PHI_LANDMARKS_UNIFORM);
    cli_only_if(arguments, "amplitude",
                options->loss == PHI_LOSS_SQUARE && options->kernel != PHI_KERNEL_NONE &&
                    options->landmarks == 0,
                "outside exact kernel ridge: the square loss, a --kernel and no --landmarks");
    options->amplitude = cli_number(arguments, "amplitude", CLI_POSITIVE, options->amplitude);
}

static bool is_closed_form(phi_criterion criterion)
{
    return criterion == PHI_CRITERION_LOO || criterion == PHI_CRITERION_GCV ||
           criterion == PHI_CRITERION_LIKELIHOOD;
}

static bool scores_classes(phi_criterion criterion)
{
    return criterion == PHI_CRITERION_ERROR || criterion == PHI_CRITERION_BALANCED_ERROR ||
           criterion == PHI_CRITERION_AUC || criterion == PHI_CRITERION_LOG_LOSS;
}

static bool factorises(phi_solver solver)
{
    return solver == PHI_SOLVER_CHOLESKY || solver == PHI_SOLVER_QR ||
           solver == PHI_SOLVER_DUAL_CHOLESKY || solver == PHI_SOLVER_EIGEN;
}

static void check_criterion(cli_arguments *arguments, const phi_fit_options *options)
{
    const phi_criterion criterion = options->criterion;
    const bool classifies = cli_loss_has(options->loss, PHI_LOSS_IS_MARGIN);
    const char *need = NULL;
    if (is_closed_form(criterion) && (options->loss != PHI_LOSS_SQUARE || options->landmarks)) {
        need = "the square loss and no --landmarks; risk works with any fit";
    } else if (is_closed_form(criterion) && cli_has_l1(options)) {
        need = "a fit without --l1; risk works with any fit";
    } else if (criterion == PHI_CRITERION_LIKELIHOOD && options->kernel == PHI_KERNEL_NONE) {
        need = "a --kernel";
    } else if (scores_classes(criterion) && !classifies) {
        need = "a classifier's --loss, such as hinge or logistic";
    } else if (criterion == PHI_CRITERION_R2 && classifies) {
        need = "a regression's --loss, such as square or huber";
    }
    if (need) cli_refuse(arguments, "--criterion %s needs %s", phi_criterion_name(criterion), need);
}

static void read_selection(cli_arguments *arguments, phi_fit_options *options)
{
    CLI_LIST_NAMES(criteria, phi_criterion_name);
    const phi_criterion criterion =
        (phi_criterion)cli_choice(arguments, "criterion", criteria, PHI_CRITERION_AUTO);
    options->criterion = criterion;
    check_criterion(arguments, options);
    options->folds = cli_integer(arguments, "cv", 2, INT32_MAX, 0);
    cli_exclude(arguments, "cv", "folds");
    const bool held_out = !is_closed_form(criterion);
    const char *when = cli_format("with --criterion %s, which uses no folds", criteria[criterion]);
    cli_only_if(arguments, "cv", held_out, when);
    cli_only_if(arguments, "folds", held_out, when);

    const bool chooses =
        options->penalty_kind == PHI_PENALTY_AUTO || options->select_gamma || options->select_l1;
    cli_only_if(arguments, "plot", chooses,
                "without candidates to draw: give a penalty or --gamma as auto or a list");
    const bool may_deal_folds =
        options->folds || (held_out && (chooses || criterion != PHI_CRITERION_AUTO));
    const phi_solver solver = options->solver;
    const bool ridge = options->loss == PHI_LOSS_SQUARE && options->kernel == PHI_KERNEL_NONE &&
                       !cli_has_l1(options) &&
                       (solver == PHI_SOLVER_AUTO || solver == PHI_SOLVER_CG || factorises(solver));
    cli_only_if(arguments, "seed", !ridge || (may_deal_folds && !cli_has(arguments, "folds")),
                "on this ridge fit, in which nothing is random");
}

static void read_solving(cli_arguments *arguments, phi_fit_options *options)
{
    CLI_LIST_NAMES(solvers, phi_solver_name);
    options->solver = (phi_solver)cli_choice(arguments, "solver", solvers, PHI_SOLVER_AUTO);
    options->tolerance = cli_number(arguments, "tol", CLI_POSITIVE, options->tolerance);
    options->max_passes = cli_integer(arguments, "max-passes", 1, INT64_MAX, 0);
    options->seed = cli_seed(arguments);
    cli_only_if(arguments, "warm-start", !factorises(options->solver),
                cli_format("with --solver %s, which does not iterate", solvers[options->solver]));
}

static void read_files(cli_arguments *arguments, cli_fit_request *request)
{
    request->test_path = cli_value(arguments, "test");
    request->model_path = cli_value(arguments, "model");
    request->duals_path = cli_value(arguments, "duals");
    request->plot_path = cli_value(arguments, "plot");
    request->warm_start_path = cli_value(arguments, "warm-start");
    request->options.keep_duals = request->duals_path || cli_has(arguments, "keep-duals");
    cli_only_if(arguments, "keep-duals", request->model_path, "without --model");
    if (request->options.keep_duals && cli_current_communicator()->ranks > 1)
        cli_refuse(arguments, "--duals and --keep-duals need a single rank: dual variables stay "
                              "with their rows");
    cli_only_if(arguments, "test-target", request->test_path, "without --test");
    cli_only_if(arguments, "test-weights", request->test_path, "without --test");
    if (says(arguments, "model", "-") || says(arguments, "duals", "-"))
        cli_refuse(arguments,
                   "--model and --duals need a file; standard output is for the summary");
    const bool piped = cli_is_dash(request->data_path);
    if (piped + says(arguments, "test", "-") + says(arguments, "warm-start", "-") > 1)
        cli_refuse(arguments, "standard input can be read only once");
}

/* The test rows are laid out like the others, but the files of .npy rows are their own. */
static phi_reader_options read_test_flags(cli_arguments *arguments, phi_reader_options reading)
{
    reading.max_rows = 0;
    reading.file_per_part = 0;
    if (cli_has(arguments, "test-target")) {
        int count;
        reading.targets = cli_values(arguments, "test-target", &count);
        reading.target_count = count;
    }
    if (cli_has(arguments, "test-weights")) reading.weights = cli_value(arguments, "test-weights");
    return reading;
}

cli_fit_request cli_read_fit_request(cli_arguments *arguments)
{
    cli_fit_request request = {.options = PHI_FIT_OPTIONS_INIT};
    read_loss(arguments, &request.options);
    read_kernel(arguments, &request.options);
    read_penalty(arguments, &request.options);
    if (cli_has(arguments, "C") && !cli_has(arguments, "loss"))
        cli_refuse(arguments, "--C needs --loss, such as hinge or logistic: without it the fit "
                              "would be ridge regression");
    read_solving(arguments, &request.options);
    read_selection(arguments, &request.options);
    request.device = cli_context_options(arguments);
    request.reading = cli_reader_options(arguments);
    request.reading.precomputed = request.options.kernel == PHI_KERNEL_PRECOMPUTED;
    cli_read_targets_for(arguments, request.options.loss, &request.reading);
    request.data_path = cli_own_file(arguments, 0, &request.reading);
    read_files(arguments, &request);
    request.folds = cli_value(arguments, "folds");
    if (request.folds && !cli_is_npy(request.folds)) {
        int count;
        request.reading.kept = cli_values(arguments, "folds", &count);
        request.reading.kept_count = count;
    }
    request.test_reading = read_test_flags(arguments, request.reading);
    return request;
}
