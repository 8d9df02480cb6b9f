/* phi_certify, against distances that judge.c brackets in extended precision. */
#include "problems.h"

#include <math.h>
#include <phirisk/io.h>

TestSuite(certify, .timeout = 300);

enum { ROWS = 60, COLUMNS = 4, WIDTH = COLUMNS + 1, MOST_OUTPUTS = 3 };

static phi_model *model_of(phi_data *data, phi_loss loss, const double *w, int64_t outputs)
{
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    if (phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN)
        ASSERT_OK(phi_data_classes(data, &labels.classes, &labels.class_count));
    const phi_matrix coefficients = phi_dense_f64(w, outputs, WIDTH);
    phi_model *model;
    ASSERT_OK(phi_model_create_linear(loss, PHI_DEFAULT, &coefficients, &labels, &model));
    return model;
}

/* The optimum of a problem, and the same problem with its class weights in its rows' weights. */
typedef struct solved {
    linear_problem judged;
    phi_model *model;
    phi_model_info info;
    double w[MOST_OUTPUTS * WIDTH];
} solved;

static solved solve(linear_problem problem)
{
    solved found = {.judged = problem, .info = PHI_MODEL_INFO_INIT};
    phi_context *cpu = test_context(ON_CPU, 0);
    problem.options.tolerance = 1e-13;
    found.model = fit_problem(cpu, &problem, PHI_OK);
    phi_context_free(cpu);
    ASSERT_OK(phi_model_describe(found.model, &found.info));
    const phi_buffer out = phi_buffer_f64(found.w, found.info.outputs, WIDTH);
    ASSERT_OK(phi_model_coefficients(found.model, &out, NULL));
    if (problem.options.class_weight_count == 0) return found;
    found.judged.weights = test_allocate(ROWS, sizeof(double));
    for (int64_t i = 0; i < ROWS; i++)
        found.judged.weights[i] =
            problem.weights[i] *
            (problem.y[i] == *problem.options.class_labels ? *problem.options.class_weights : 1);
    return found;
}

static double objective_of(const solved *optimum, int64_t k, const double *w)
{
    const phi_model_info *info = &optimum->info;
    const double positive = info->classes ? info->classes[info->outputs == 1 ? 1 : k] : 0;
    return judge(&optimum->judged, positive, test_report(optimum->model, k).mu, w + k * WIDTH,
                 test_allocate(ROWS, sizeof(double)))
        .objective;
}

/* Move each output from its optimum until its objective is up by about this share. */
static void move_away(const solved *optimum, double rise, double *w)
{
    const double *direction = test_normals(MOST_OUTPUTS * WIDTH, 5);
    const int64_t moved = optimum->info.intercept ? WIDTH : COLUMNS;
    memcpy(w, optimum->w, sizeof optimum->w);
    for (int64_t k = 0; k < optimum->info.outputs; k++) {
        const double goal = (1 + rise) * objective_of(optimum, k, optimum->w);
        for (int power = -45; objective_of(optimum, k, w) < goal; power++)
            for (int64_t j = k * WIDTH; j < k * WIDTH + moved; j++)
                w[j] = optimum->w[j] + ldexp(direction[j], power);
    }
}

static void assert_tight(const solved *optimum, const double *w, const phi_model *certified)
{
    for (int64_t k = 0; k < optimum->info.outputs; k++) {
        const verdict best = judge_model(&optimum->judged, optimum->model, k);
        const double objective = objective_of(optimum, k, w);
        const double least = (objective - best.objective) / objective;
        const double most = least + fabs(best.gap) * best.objective / objective;
        const phi_report report = test_report(certified, k);
        cr_assert(most <= 1.01 * least, "the optimum is not known well enough");
        cr_assert(least <= report.gap && report.gap <= 1.1 * most,
                  "%s, hardships %#x: a gap of %g at a distance of %g",
                  phi_loss_name(optimum->info.loss), optimum->judged.hardships, report.gap, least);
        ASSERT_NEAR(report.objective, objective, 1e-13 * objective);
        cr_assert_eq(report.stop == PHI_STOP_CONVERGED, report.gap <= 1e-6);
    }
}

static void check_at(phi_data *data, const phi_fit_options *options, const solved *optimum,
                     double rise)
{
    double w[MOST_OUTPUTS * WIDTH];
    move_away(optimum, rise, w);
    const size_t bytes = (size_t)optimum->info.outputs * WIDTH * sizeof *w;
    phi_model *model = model_of(data, options->loss, w, optimum->info.outputs), *certified;
    ASSERT_OK(phi_certify(data, options, model, &certified));
    assert_tight(optimum, w, certified);
    cr_assert_arr_eq(test_coefficients(certified), w, bytes);
    cr_assert_arr_eq(test_coefficients(model), w, bytes);
    cr_assert(isnan(test_report(model, 0).gap));
    phi_model_free(certified);
    phi_model_free(model);
}

enum { PLAIN, CSR_WEIGHTED, STANDARDIZED, NO_INTERCEPT, CLASSES, VARIANTS };

static linear_problem variant_of(phi_loss loss, int variant)
{
    static const double label = 7, weight = 4;
    const unsigned hardships = variant == CSR_WEIGHTED ? SPARSE | WEIGHTS
                               : variant == CLASSES    ? WEIGHTS
                                                       : 0;
    linear_problem problem = make_problem(loss, ROWS, COLUMNS, hardships, 3 + variant);
    problem.options.standardize = variant == STANDARDIZED;
    problem.options.intercept = variant != NO_INTERCEPT;
    for (int64_t i = 0; variant == STANDARDIZED && i < ROWS; i++)
        problem.x[i * COLUMNS] = 30 * problem.x[i * COLUMNS] + 50;
    if (variant != CLASSES || !(phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN)) return problem;
    for (int64_t i = 0; i < ROWS; i += 3) problem.y[i] = label;
    problem.options.class_labels = &label;
    problem.options.class_weights = &weight;
    problem.options.class_weight_count = 1;
    return problem;
}

/* The emulator is slow, so there each loss takes one variant and one distance. */
TestOnDevices(certify, the_gap_is_within_a_tenth_of_the_distance)
{
    static const double rises[] = {1e-10, 1e-6, 1e-3, 0.3, 1e4};
    phi_context *context = test_context(device, 0);
    for (int loss = 0; loss < CONVEX_LOSSES; loss++)
        for (int variant = 0; variant < VARIANTS; variant++) {
            if (device == ON_EMULATOR && variant != (loss + 1) % VARIANTS) continue;
            linear_problem problem = variant_of((phi_loss)loss, variant);
            const solved optimum = solve(problem);
            problem.options.solver = PHI_SOLVER_AUTO;
            phi_data *data = problem_data(context, &problem);
            for (int i = 0; i < 5; i++)
                if (device != ON_EMULATOR || i == (loss + 1) / 2 % 5)
                    check_at(data, &problem.options, &optimum, rises[i]);
            phi_data_free(data);
            phi_model_free(optimum.model);
        }
    phi_context_free(context);
}

/* On orthogonal columns of +1 and -1, P(w) - min P is |w - best|^2. The second target has no noise.
 */
TestOnDevices(certify, least_squares_with_several_targets)
{
    double x[8 * COLUMNS], y[8 * 2];
    for (int i = 0; i < 8; i++) {
        double *row = x + (ptrdiff_t)i * COLUMNS;
        for (int j = 0; j < 3; j++) row[j] = i >> j & 1 ? 1 : -1;
        row[3] = row[0] * row[1];
        y[2 * (ptrdiff_t)i] = 2 * row[0] + 3 + row[1] * row[2];
        y[2 * (ptrdiff_t)i + 1] = row[3] / 3;
    }
    const phi_matrix rows = phi_dense_f64(x, 8, COLUMNS);
    phi_context *context = test_context(device, 0);
    phi_data *data = test_data(context, &rows, y, 2, NULL);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 0;
    for (int digits = 0; digits <= 5; digits += 5) {
        const double step = pow(10, -digits), distance = step * step / (1 + step * step);
        const double w[] = {2, step, 0, 0, 3, 0, 0, 0, nextafter(1.0 / 3, 1), 0};
        phi_model *model = model_of(data, PHI_LOSS_SQUARE, w, 2), *certified;
        ASSERT_OK(phi_certify(data, &options, model, &certified));
        const double gap = test_report(certified, 0).gap;
        cr_assert(distance <= gap && gap <= 1.1 * distance, "%g for %g", gap, distance);
        cr_assert(test_report(certified, 1).gap <= 1e-14, "an exact fit is at the optimum");
        phi_model_free(certified);
        phi_model_free(model);
    }
    phi_data_free(data);
    phi_context_free(context);
}

Test(certify, a_fitted_model_has_its_own_objective_and_the_result_can_be_saved)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = variant_of(PHI_LOSS_HUBER, STANDARDIZED);
    problem.options.loss_parameter = 0.2;
    problem.options.penalty = 0.01;
    phi_model *model = fit_problem(context, &problem, PHI_OK), *certified, *loaded;
    phi_data *data = problem_data(context, &problem);
    ASSERT_OK(phi_certify(data, NULL, model, &certified));
    const phi_report fitted = test_report(model, 0), report = test_report(certified, 0);
    ASSERT_NEAR(report.objective, fitted.objective, 1e-13);
    ASSERT_NEAR(report.risk, fitted.risk, 1e-13);
    cr_assert(report.gap <= 1.1 * fitted.gap + 1e-13);
    char bytes[1 << 13];
    int64_t size;
    ASSERT_OK(phi_model_save_bytes(certified, bytes, sizeof bytes, &size));
    ASSERT_OK(phi_model_load_bytes(bytes, size, &loaded));
    cr_assert_eq(test_report(loaded, 0).gap, report.gap);
    phi_model_free(loaded);
    phi_model_free(certified);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

Test(certify, coefficients_too_large_for_the_loss_have_a_gap_of_one)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < CONVEX_LOSSES; loss++)
        for (int digits = 6; digits <= 200; digits += 97) {
            linear_problem problem = variant_of((phi_loss)loss, PLAIN);
            problem.options.solver = PHI_SOLVER_AUTO;
            phi_data *data = problem_data(context, &problem);
            const double w[WIDTH] = {pow(10, digits), -pow(10, digits)};
            phi_model *model = model_of(data, (phi_loss)loss, w, 1), *certified;
            ASSERT_OK(phi_certify(data, &problem.options, model, &certified));
            ASSERT_NEAR(test_report(certified, 0).gap, 1, 1e-6);
            phi_model_free(certified);
            phi_model_free(model);
            phi_data_free(data);
        }
    phi_context_free(context);
}

static int cancel(const phi_progress *progress, void *state)
{
    (void)progress;
    (void)state;
    return 1;
}

Test(certify, a_proof_that_is_cut_short_says_so_and_still_bounds)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = variant_of(PHI_LOSS_HINGE, PLAIN);
    const solved optimum = solve(problem);
    double w[MOST_OUTPUTS * WIDTH];
    move_away(&optimum, 1e-6, w);
    phi_data *data = problem_data(context, &problem);
    phi_model *model = model_of(data, PHI_LOSS_HINGE, w, 1), *certified;
    for (int cancels = 0; cancels <= 1; cancels++) {
        phi_fit_options options = problem.options;
        options.max_passes = cancels ? 0 : 2;
        options.progress = cancels ? cancel : NULL;
        ASSERT_STATUS(phi_certify(data, &options, model, &certified),
                      cancels ? PHI_CANCELLED : PHI_NOT_CONVERGED);
        cr_assert(test_report(certified, 0).gap >= 1e-6);
        phi_model_free(certified);
    }
    phi_model_free(model);
    phi_model_free(optimum.model);
    phi_data_free(data);
    phi_context_free(context);
}

Test(certify, bad_pairings_are_refused)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem two = variant_of(PHI_LOSS_HINGE, PLAIN), other = two;
    phi_data *data = problem_data(context, &two);
    phi_model *model = model_of(data, PHI_LOSS_HINGE, (double[WIDTH]){1, 0, 0, 0, 1}, 1), *out;
    ASSERT_REFUSED(phi_certify(data, NULL, model, &out), PHI_ERROR_ARGUMENT, "no penalty");
    ASSERT_REFUSED(phi_certify(data, NULL, NULL, &out), PHI_ERROR_ARGUMENT, "model is NULL");
    phi_fit_options bad[] = {two.options, two.options, two.options, two.options, two.options};
    const char *words[] = {"cannot certify a classifier", "not convex", "only a linear",
                           "fixed penalty", "has an intercept"};
    bad[0].loss = PHI_LOSS_SQUARE;
    bad[1].loss = PHI_LOSS_RAMP;
    bad[2].kernel = PHI_KERNEL_RBF;
    bad[3].penalty_kind = PHI_PENALTY_AUTO;
    bad[4].intercept = 0;
    for (int i = 0; i < 5; i++) {
        ASSERT_REFUSED(phi_certify(data, &bad[i], model, &out),
                       i < 3 ? PHI_ERROR_UNSUPPORTED : PHI_ERROR_ARGUMENT, words[i]);
        cr_assert_null(out);
    }
    phi_data_free(data);

    other.columns--;
    data = problem_data(context, &other);
    ASSERT_REFUSED(phi_certify(data, &two.options, model, &out), PHI_ERROR_ARGUMENT,
                   "has 3 columns, and the model has 4");
    phi_data_free(data);
    other = variant_of(PHI_LOSS_HINGE, CLASSES);
    data = problem_data(context, &other);
    ASSERT_REFUSED(phi_certify(data, &two.options, model, &out), PHI_ERROR_DATA,
                   "classes is 3 in the data, and 2 in the model");
    phi_data_free(data);
    for (int64_t i = 0; i < ROWS; i++) two.y[i] = two.y[i] > 0;
    data = problem_data(context, &two);
    ASSERT_REFUSED(phi_certify(data, &two.options, model, &out), PHI_ERROR_DATA,
                   "the label 0 where the model has -1");
    phi_data_free(data);
    phi_model_free(model);
    phi_context_free(context);
}
