/* phirisk certify: the objective and gap of a linear model, whoever fitted it. */
#include "commands.h"
#include "common.h"
#include "fit_request.h"
#include "progress.h"
#include "ranks.h"
#include "summary.h"
#include "table.h"
#include "text.h"
#include "theory_input.h"

#include <limits.h>
#include <math.h>

typedef struct job {
    cli_arguments *arguments;
    phi_fit_options options;
    phi_model *model, *certified;
    cli_sheet coefficients; /* where MODEL is a table */
    double own_objective;   /* what the model's fit reported, if no flag changes the objective */
    phi_context *context;
    cli_input input;
    phi_status outcome;
    const char *message; /* why the outcome is not PHI_OK */
} job;

/* What is no model file may be a table of coefficients. */
static cli_status load(job *work)
{
    const char *path = work->arguments->operands[0];
    const phi_status status = phi_model_load(path, &work->model);
    if (status != PHI_ERROR_FORMAT || cli_is_dash(path)) return cli_check(status);
    const char *not_a_model = cli_library_error();
    if (cli_read_sheet(path, &work->coefficients) == CLI_DONE) return CLI_DONE;
    const char *not_a_table = cli_failure();
    cli_forget_failure();
    return cli_fail(CLI_FAILED, "%s; nor is it a table of coefficients: %s", not_a_model,
                    not_a_table);
}

static void default_to_model(job *work)
{
    const cli_summary own = cli_summarise(work->model);
    phi_fit_options *options = &work->options;
    options->loss = own.info.loss;
    options->loss_parameter = own.info.loss_parameter;
    options->intercept = own.info.intercept;
    options->standardize = own.info.standardize;
    options->l1 = own.whole.l1 > 0 ? own.whole.l1 : 0;
    if (cli_gives_l2(work->arguments)) return;
    if (isnan(own.reports[0].mu)) {
        if (!cli_has(work->arguments, "l1"))
            cli_refuse(work->arguments,
                       "the model has no penalty of its own: give --mu, --alpha, --C or --l1");
        return;
    }
    cli_use_model_mu(&own, options);
    if (!cli_has(work->arguments, "loss") && !cli_has(work->arguments, "loss-param") &&
        !cli_has(work->arguments, "standardize") && !cli_has(work->arguments, "l1"))
        work->own_objective = own.whole.objective;
}

static cli_status read_objective(job *work)
{
    cli_arguments *arguments = work->arguments;
    phi_fit_options *options = &work->options;
    if (work->model)
        default_to_model(work);
    else if (!cli_has(arguments, "loss") || !(cli_gives_l2(arguments) || cli_has(arguments, "l1")))
        cli_refuse(arguments,
                   "a table of coefficients needs --loss, and --mu, --alpha, --C or --l1");
    cli_read_objective(arguments, options);
    if (options->penalty_kind == PHI_PENALTY_AUTO || options->select_l1)
        cli_refuse(arguments, "a certificate needs one penalty, not auto or a list");
    options->tolerance = cli_number(arguments, "tol", CLI_POSITIVE, options->tolerance);
    options->max_passes = cli_integer(arguments, "max-passes", 1, INT64_MAX, 0);
    return arguments->status;
}

static bool names_column(const char *heading, const char *name)
{
    for (; *heading && *name; heading++, name++)
        if (*heading != *name && !(*heading == '_' && *name == '=')) return false;
    return *heading == *name;
}

/* The place of the first heading that is not taken and names this column; or -1. */
static int64_t take_heading(const cli_sheet *sheet, const char *name, int64_t usual, bool *taken)
{
    for (int64_t step = 0; step < sheet->columns; step++) {
        const int64_t at = (usual + step) % sheet->columns;
        if (taken[at] || !names_column(sheet->headings[at], name)) continue;
        taken[at] = true;
        return at;
    }
    return -1;
}

/* Put a table whose headings name the data's columns in their order. */
static cli_status order_by_headings(const job *work, double *values)
{
    const cli_sheet *sheet = &work->coefficients;
    const phi_reader_info *data = &work->input.info;
    if (!sheet->headings || !data->column_names) return CLI_DONE;
    bool *taken = cli_allocate(sheet->columns, sizeof *taken);
    int64_t *places = cli_allocate(sheet->columns, sizeof *places), absent = -1, found = 0;
    for (int64_t j = 0; j < data->columns; j++) {
        places[j] = take_heading(sheet, data->column_names[j], j, taken);
        found += places[j] >= 0;
        if (places[j] < 0 && absent < 0) absent = j;
    }
    if (found == 0) return CLI_DONE;
    if (absent >= 0)
        return cli_fail(CLI_FAILED, "%s names some of the data's columns, but not '%s'",
                        work->arguments->operands[0], data->column_names[absent]);
    for (int64_t at = 0; at < sheet->columns; at++)
        if (!taken[at]) places[data->columns] = at;
    for (int64_t j = 0; j < sheet->columns; j++)
        memcpy(values + j * sheet->rows, sheet->values + places[j] * sheet->rows,
               (size_t)sheet->rows * sizeof *values);
    return CLI_DONE;
}

/* A vector serves for one output, and with --no-intercept the intercepts may be left out. */
static cli_status arrange_coefficients(const job *work, phi_matrix *matrix)
{
    const cli_sheet *sheet = &work->coefficients;
    const int64_t columns = work->input.info.columns;
    const int64_t least = work->options.intercept ? columns + 1 : columns;
    const bool vector = sheet->columns == 1 && least > 1;
    const int64_t rows = vector ? 1 : sheet->rows, given = vector ? sheet->rows : sheet->columns;
    if (given < least || given > columns + 1)
        return cli_fail(CLI_FAILED,
                        "%s has %s for each output, but the data's %s and the intercept need %s%s",
                        work->arguments->operands[0], cli_counted(given, "coefficient"),
                        cli_counted(columns, "column"), cli_grouped(columns + 1),
                        given == columns ? "; see --no-intercept" : "");
    double *values = cli_allocate(rows * (columns + 1), sizeof *values);
    memcpy(values, sheet->values, (size_t)(rows * given) * sizeof *values);
    if (!vector) CLI_TRY(order_by_headings(work, values));
    *matrix = phi_dense_f64(values, rows, columns + 1);
    matrix->layout = PHI_COLUMN_MAJOR;
    return CLI_DONE;
}

static cli_status make_model(job *work)
{
    const phi_fit_options *options = &work->options;
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    phi_matrix coefficients;
    CLI_TRY(arrange_coefficients(work, &coefficients));
    if (cli_loss_has(options->loss, PHI_LOSS_IS_MARGIN))
        CLI_TRY(cli_input_check(&work->input, phi_data_classes(work->input.data, &labels.classes,
                                                               &labels.class_count)));
    const phi_status made = phi_model_create_linear(options->loss, options->loss_parameter,
                                                    &coefficients, &labels, &work->model);
    if (made == PHI_OK) return cli_agree(CLI_DONE);
    return cli_agree(
        cli_fail(CLI_FAILED, "%s: %s", work->arguments->operands[0], cli_library_error()));
}

/* A model's reader has numbered the labels as the model does, and knows them by its names. */
static void read_class_weights(job *work)
{
    phi_reader_info data = work->input.info;
    phi_model_info model = PHI_MODEL_INFO_INIT;
    if (work->model) phi_model_describe(work->model, &model);
    if (model.class_names) {
        data.class_count = model.class_count;
        data.classes = model.classes;
        data.class_names = model.class_names;
    }
    cli_complete_options(work->arguments, &data, &work->options);
}

static cli_status read_data(job *work, const char *path, phi_reader_options reading)
{
    cli_arguments *arguments = work->arguments;
    const phi_context_options device = cli_context_options(arguments);
    cli_read_targets_for(arguments, work->options.loss, &reading);
    reading.model = work->model;
    CLI_TRY(arguments->status);
    CLI_TRY(cli_agree(cli_check_destinations(arguments, (const char *[]){NULL})));
    CLI_TRY(cli_create_context(&device, &work->context));
    CLI_TRY(cli_input_open(&work->input, path, &reading));
    read_class_weights(work);
    CLI_TRY(cli_check_precision(&work->input, arguments));
    cli_input_remarks(&work->input, arguments);
    return cli_input_bind(&work->input, work->context);
}

static cli_status certify(job *work)
{
    cli_progress progress;
    phi_fit_options options = work->options;
    cli_progress_begin(&progress, work->arguments, &options);
    work->outcome = phi_certify(work->input.data, &options, work->model, &work->certified);
    cli_progress_end(&progress);
    work->message = cli_library_error();
    return cli_input_check(&work->input, work->certified ? PHI_OK : work->outcome);
}

static bool misses_tolerance(const job *work, const cli_summary *summary)
{
    return cli_has(work->arguments, "tol") && !(summary->whole.gap <= work->options.tolerance);
}

static void print_json(const job *work, const cli_summary *summary, const phi_context_info *device)
{
    const phi_status done = misses_tolerance(work, summary) ? PHI_NOT_CONVERGED : PHI_OK;
    json_t *document = cli_json_document();
    cli_json_set_text(document, "status",
                      phi_status_name(work->outcome == PHI_CANCELLED ? PHI_CANCELLED : done));
    cli_json_set_device(document, device);
    cli_json_set_integer(document, "ranks", cli_current_communicator()->ranks);
    cli_json_set_boolean(document, "streamed", work->input.info.streamed);
    cli_json_set_summary(document, summary);
    cli_json_print(document);
}

static void print_text(const job *work, const cli_summary *summary, const phi_context_info *device)
{
    cli_print_outputs(summary);
    cli_field("data", "%s", cli_shape_text(&summary->info));
    cli_print_model(summary);
    cli_print_device(device);
    cli_print_gap(summary,
                  cli_format("%s the tolerance %g",
                             summary->whole.gap <= work->options.tolerance ? "within" : "above",
                             work->options.tolerance));
}

/* A model file keeps neither its rows' weights nor its class weights. */
static void remark_on_objective(const job *work, const cli_summary *summary)
{
    const double same = 1e-6, ours = summary->whole.objective, own = work->own_objective;
    if (fabs(ours - own) > same * fmax(ours, own) && summary->whole.gap > same)
        cli_remark(
            work->arguments,
            "the model's fit reported the objective %.9g, so it had other rows, --weights or "
            "--class-weight",
            own);
}

static cli_status deliver(const job *work)
{
    const cli_summary summary = cli_summarise(work->certified);
    phi_context_info device = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(work->context, &device);
    if (cli_is_root())
        (cli_has(work->arguments, "json") ? print_json : print_text)(work, &summary, &device);
    remark_on_objective(work, &summary);
    if (work->outcome == PHI_CANCELLED) return cli_fail(CLI_INTERRUPTED, "interrupted");
    if (work->outcome != PHI_OK) cli_remark(work->arguments, "%s", work->message);
    if (!misses_tolerance(work, &summary)) return CLI_DONE;
    return cli_fail(CLI_NOT_CONVERGED, "the gap is %.2g, above --tol %g", summary.whole.gap,
                    work->options.tolerance);
}

static cli_status run_job(job *work)
{
    cli_arguments *arguments = work->arguments;
    phi_reader_options reading = cli_reader_options(arguments);
    const char *path = cli_own_file(arguments, 1, &reading);
    if (cli_is_dash(arguments->operands[0]) && cli_is_dash(path))
        cli_refuse(arguments, "standard input can be read only once");
    CLI_TRY(arguments->status);
    CLI_TRY(cli_agree(load(work)));
    CLI_TRY(read_objective(work));
    CLI_TRY(read_data(work, path, reading));
    if (!work->model) CLI_TRY(make_model(work));
    CLI_TRY(certify(work));
    return deliver(work);
}

static cli_status run(cli_arguments *arguments)
{
    job work = {.arguments = arguments, .options = PHI_FIT_OPTIONS_INIT, .own_objective = NAN};
    const cli_status status = run_job(&work);
    cli_input_close(&work.input);
    phi_context_free(work.context);
    phi_model_free(work.model);
    phi_model_free(work.certified);
    return status;
}

static const cli_flag objective_flags[] = {
    {"loss", "LOSS", "any that fit takes; by default the model's own"},
    {"loss-param", "X", "epsilon, Huber's delta, the quantile q or the smoothed hinge's h"},
    {"mu", "X", "the penalty mu |w|^2; by default the model's own"},
    {"alpha", "X", "the same penalty as scikit-learn's ridge gives it"},
    {"C", "X", "the same penalty as LIBSVM gives it"},
    {"l1", "X", "the penalty X |w|_1; by default the model's own"},
    {"no-intercept", NULL, "fix the intercept at 0"},
    {"standardize", NULL, "penalise the coefficients of standardised columns"},
    {"class-weight", "LABEL=W...",
     "as for fit, or balanced; give them again, as a model does not store them"},
    {0}};

static const cli_flag proving_flags[] = {
    {"tol", "GAP", "exit with status 3 if the gap is above this"},
    {"max-passes", "N", "stop after N passes for each output, with a gap that may be looser"},
    {0}};

const cli_command cli_certify_command = {
    .name = "certify",
    .operands = "MODEL DATA",
    .least_operands = 2,
    .most_operands = INT_MAX,
    .summary = "prove how near the optimum any linear model is",
    .description = "Print the objective of a linear model on data, and a gap at most a tenth above "
                   "its true distance from the optimum. MODEL may also be a table or .npy file of "
                   "another library's coefficients: a row for each output, with the intercept "
                   "last. It then needs --loss and a penalty.",
    .groups = (const cli_flag_group[]){{"The objective", objective_flags},
                                       {"Proving", proving_flags},
                                       {NULL, cli_device_flags},
                                       {NULL, cli_json_flags},
                                       {NULL, cli_quiet_flags},
                                       {"Reading data", cli_target_flags},
                                       {NULL, cli_label_flags},
                                       {NULL, cli_reading_flags},
                                       {0}},
    .examples =
        (const char *const[]){"phirisk certify svm.phi train.svm --tol 1e-4",
                              "phirisk certify coef.npy train.svm --loss logistic --C 1", NULL},
    .distributed = true,
    .run = run,
};
