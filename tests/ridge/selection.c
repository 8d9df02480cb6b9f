/* Leave-one-out, GCV, cross-validation and paths, against refitting. */
#include "reference.h"

#include <math.h>

TestSuite(selection, .timeout = 120);

static phi_curve_point point_at(const phi_model *model, int64_t output, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    ASSERT_OK(phi_model_curve(model, output, index, &point));
    return point;
}

/* The weighted mean squared error of each row under the fit that leaves out its fold. */
static double held_out_error(const ridge_case *problem, int64_t target, double alpha, int64_t folds)
{
    ridge_case rest = *problem;
    rest.weights = test_allocate(problem->rows, sizeof(double));
    double sum = 0, total = 0;
    for (int64_t fold = 0; fold < folds; fold++) {
        for (int64_t i = 0; i < problem->rows; i++)
            rest.weights[i] = i % folds == fold ? 0 : problem->weights[i];
        const double *fit = reference_ridge(&rest, target, alpha);
        for (int64_t i = fold; i < problem->rows; i += folds) {
            sum += problem->weights[i] *
                   pow(problem->y[i * problem->targets + target] - reference_score(problem, fit, i),
                       2);
            total += problem->weights[i];
        }
    }
    return sum / total;
}

static const double alphas[] = {300, 10, 0.1};

static phi_fit_options on_the_grid(const ridge_case *problem)
{
    phi_fit_options options = ridge_case_options(problem, 1);
    options.penalty_kind = PHI_PENALTY_AUTO;
    options.grid_kind = PHI_PENALTY_ALPHA;
    options.grid = alphas;
    options.grid_count = 3;
    return options;
}

static void assert_chosen_by_refitting(const ridge_case *problem, const phi_model *model,
                                       int64_t folds)
{
    for (int64_t target = 0; target < problem->targets; target++) {
        int best = 0;
        for (int m = 0; m < 3; m++) {
            const double want = held_out_error(problem, target, alphas[m], folds);
            ASSERT_NEAR(point_at(model, target, m).score, want, 1e-8 * want);
            if (point_at(model, target, m).score < point_at(model, target, best).score) best = m;
        }
        cr_assert_eq(test_report(model, target).score, point_at(model, target, best).score);
        assert_matches_reference(problem, model, target, alphas[best], 1e-8);
    }
}

TestOnDevices(selection, leave_one_out_equals_refitting)
{
    const int64_t shapes[][3] = {{25, 4, 2}, {25, 4, 10}, {10, 16, 2}};
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 6; variant++) {
        const int64_t *shape = shapes[variant / 2];
        ridge_case problem = ridge_case_new(shape[0], shape[1], shape[2], true, variant);
        problem.intercept = variant & 1;
        const phi_fit_options options = on_the_grid(&problem);
        phi_model *model = ridge_case_fit(context, &problem, &options);
        assert_chosen_by_refitting(&problem, model, problem.rows);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Enough penalties for most terms to be dropped, and little enough memory for several blocks of
 * rows and groups of targets. */
TestOnDevices(selection, many_targets_get_the_curves_that_each_gets_alone)
{
    enum { GRID = 24 };
    const bool full = device != ON_EMULATOR;
    phi_context *context = test_context(device, device == ON_CPU ? 400 << 10 : 0);
    phi_context *roomy = test_context(ON_CPU, 0);
    const ridge_case problem = ridge_case_new(full ? 260 : 40, GRID + 1, GRID + 3, true, 36);
    double grid[GRID];
    for (int m = 0; m < GRID; m++) grid[m] = pow(10, 4 - m / 3.0);
    phi_fit_options options = on_the_grid(&problem);
    options.grid = grid;
    options.grid_count = GRID;
    phi_model *model = ridge_case_fit(context, &problem, &options);
    ridge_case alone = problem;
    alone.targets = 1;
    alone.y = test_allocate(problem.rows, sizeof(double));
    for (int64_t k = 0; k < problem.targets; k++) {
        for (int64_t i = 0; i < problem.rows; i++) alone.y[i] = problem.y[i * problem.targets + k];
        phi_model *single = ridge_case_fit(roomy, &alone, &options);
        for (int m = 0; m < GRID; m++) {
            const phi_curve_point want = point_at(single, 0, m);
            ASSERT_NEAR(point_at(model, k, m).loo, want.loo, 1e-9 * want.loo);
            ASSERT_NEAR(point_at(model, k, m).gcv, want.gcv, 1e-9 * want.gcv);
        }
        ASSERT_NEAR(test_report(model, k).mu / test_report(single, 0).mu, 1, 1e-12);
        phi_model_free(single);
    }
    phi_model_free(model);
    phi_context_free(roomy);
    phi_context_free(context);
}

/* The trace of the map from targets to fitted values, by fitting each unit vector. */
static double degrees_of_freedom(ridge_case problem, double alpha)
{
    double trace = 0;
    problem.targets = 1;
    for (int64_t i = 0; i < problem.rows; i++) {
        problem.y = test_allocate(problem.rows, sizeof(double));
        problem.y[i] = 1;
        trace += reference_score(&problem, reference_ridge(&problem, 0, alpha), i);
    }
    return trace;
}

TestOnDevices(selection, gcv_of_streamed_rows_follows_its_definition)
{
    phi_context *context = test_context(device, 0);
    const ridge_case problem = ridge_case_new(31, 6, 1, true, 37);
    test_stream stream = {problem.x, problem.y, problem.weights, 31, 6, 1, 12, 0};
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_fit_options options = on_the_grid(&problem);
    options.criterion = PHI_CRITERION_GCV;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &options, &model));
    double rows = 0, least = INFINITY, best = 0;
    for (int64_t i = 0; i < problem.rows; i++) rows += problem.weights[i] > 0;
    for (int m = 0; m < 3; m++) {
        const double freedom = degrees_of_freedom(problem, alphas[m]);
        const double risk =
            reference_objective(&problem, 0, 0, reference_ridge(&problem, 0, alphas[m]));
        const double gcv = risk / pow(1 - freedom / rows, 2);
        const double loo = held_out_error(&problem, 0, alphas[m], problem.rows);
        ASSERT_NEAR(point_at(model, 0, m).degrees_of_freedom, freedom, 1e-10);
        ASSERT_NEAR(point_at(model, 0, m).score, gcv, 1e-9 * gcv);
        ASSERT_NEAR(point_at(model, 0, m).loo, loo, 1e-8 * loo);
        if (gcv < least) best = alphas[m];
        least = fmin(least, gcv);
    }
    assert_matches_reference(&problem, model, 0, best, 1e-8);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(selection, the_callers_folds_equal_refitting)
{
    phi_context *context = test_context(device, 0);
    const ridge_case problem = ridge_case_new(24, 3, 3, true, 31);
    int32_t folds[24];
    for (int i = 0; i < 24; i++) folds[i] = i % 3;
    phi_fit_options options = on_the_grid(&problem);
    options.fold_of_row = folds;
    phi_model *model = ridge_case_fit(context, &problem, &options);
    assert_chosen_by_refitting(&problem, model, 3);
    phi_model_free(model);
    phi_context_free(context);
}

TestOnDevices(selection, four_points_with_known_errors)
{
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64((double[]){0, 1, 2, 3}, 4, 1);
    const double penalties[] = {0, 1e-15, 1}, errors[] = {0.742630, 0.742630, 0.924644};
    for (int i = 0; i < 3; i++) {
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.penalty = penalties[i];
        options.criterion = PHI_CRITERION_LOO;
        phi_model *model = test_fit(context, &x, (double[]){0, 1, 1, 3}, 1, NULL, &options);
        const phi_report report = test_report(model, 0);
        const double freedom = 1 + 5 / (5 + penalties[i]);
        ASSERT_NEAR(report.score, errors[i], 5e-7);
        ASSERT_NEAR(report.degrees_of_freedom, freedom, 1e-14);
        ASSERT_NEAR(point_at(model, 0, 0).gcv, report.risk / pow(1 - freedom / 4, 2), 1e-14);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* A weak penalty lets the fit pass through the heavy rows, to within rounding. */
TestOnDevices(selection, a_leverage_lost_to_rounding_cannot_win)
{
    enum { ROWS = 10, GRID = 9 };
    phi_context *context = test_context(device, 0);
    const ridge_case problem = ridge_case_new(ROWS, 8, 1, true, 38);
    for (int i = 0; i < ROWS; i++) problem.weights[i] = i < 4 ? 1e12 : 1;
    double grid[GRID];
    for (int m = 0; m < GRID; m++) grid[m] = pow(100, 7 - m);
    phi_fit_options options = on_the_grid(&problem);
    options.grid = grid;
    options.grid_count = GRID;
    options.tolerance = 1e-3;
    options.criterion = PHI_CRITERION_LOO;
    phi_model *model = ridge_case_fit(context, &problem, &options);
    for (int m = 0; m < GRID; m++) {
        const double score = point_at(model, 0, m).score;
        const double want = held_out_error(&problem, 0, grid[m], ROWS);
        if (grid[m] >= 1e4 || !isinf(score)) ASSERT_NEAR(score, want, 0.01 * want);
        cr_assert_leq(test_report(model, 0).score, score);
    }
    phi_model_free(model);

    const phi_matrix x = ridge_case_x(&problem);
    for (int i = 0; i < ROWS; i++) problem.weights[i] = i == 0 ? 1e15 : 1;
    phi_data *data = test_data(context, &x, problem.y, 1, problem.weights);
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_DATA, "try cross-validation");
    phi_data_free(data);
    phi_context_free(context);
}

Test(selection, the_own_grid_brackets_the_best_penalty_at_any_scale)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 4; variant++) {
        const ridge_case problem = ridge_case_new(40, 25, 4, true, 33);
        for (int i = 0; i < 40 * 25; i++) problem.x[i] *= variant & 1 ? 1e5 : 1e-5;
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.penalty_kind = PHI_PENALTY_AUTO;
        options.folds = variant & 2 ? 8 : 0;
        phi_model *model = ridge_case_fit(context, &problem, &options);
        phi_model_info info = PHI_MODEL_INFO_INIT;
        ASSERT_OK(phi_model_describe(model, &info));
        const double best = test_report(model, 3).score;
        cr_assert(best < point_at(model, 3, 0).score &&
                  best < point_at(model, 3, info.curve_length - 1).score);
        cr_assert(test_report(model, 0).mu < test_report(model, 3).mu,
                  "the noisier target needs more penalty");
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(selection, a_path_equals_separate_fits)
{
    phi_context *context = test_context(ON_CPU, 0);
    const ridge_case problem = ridge_case_new(30, 4, 1, true, 35);
    const phi_matrix x = ridge_case_x(&problem);
    phi_data *data = test_data(context, &x, problem.y, 1, problem.weights);
    phi_model *models[3];
    ASSERT_OK(phi_fit_path(data, NULL, alphas, 3, models));
    for (int m = 0; m < 3; m++) {
        assert_matches_reference(&problem, models[m], 0, alphas[m], 1e-11);
        phi_model_free(models[m]);
    }
    ASSERT_REFUSED(phi_fit_path(data, NULL, (double[]){1, -1, 1}, 3, models), PHI_ERROR_ARGUMENT,
                   "not negative");
    cr_assert(!models[0] && !models[1] && !models[2]);
    phi_data_free(data);
    phi_context_free(context);
}
