/* The softmax, and classes against the rest as one block. Gaps are checked against the textbook's
 * dual objective, in extended precision. */
#include "core/context.h"
#include "problems.h"

#include <math.h>

TestSuite(softmax, .timeout = 300);

/* Rows of one point for each class, on a circle, with some noise. */
static linear_problem separate_classes(int64_t rows, int64_t classes, double radius)
{
    linear_problem problem = make_problem(PHI_LOSS_SOFTMAX, rows, 2, 0, 1);
    for (int64_t i = 0; i < rows; i++) {
        problem.y[i] = (double)(i % classes);
        const double angle = 2 * acos(-1) * problem.y[i] / (double)classes;
        problem.x[2 * i] = radius * (cos(angle) + problem.x[2 * i] / 20);
        problem.x[2 * i + 1] = radius * (sin(angle) + problem.x[2 * i + 1] / 20);
    }
    return problem;
}

TestOnDevices(softmax, dense_and_sparse_rows_with_weights)
{
    phi_context *context = test_context(device, 0);
    for (unsigned sparse = 0; sparse <= SPARSE; sparse += SPARSE) {
        linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 60, 4, 3, WEIGHTS | sparse);
        problem.options.penalty = 0.01;
        cr_assert_eq(assert_fits(context, &problem).solver, PHI_SOLVER_LBFGS);
    }
    phi_context_free(context);
}

Test(softmax, random_problems_have_true_gaps)
{
    const uint64_t count = 150;
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < count; seed++) {
        linear_problem problem = random_problem(seed * CONVEX_LOSSES + PHI_LOSS_LOGISTIC, 500, 40);
        problem.options.loss = PHI_LOSS_SOFTMAX;
        relabel(&problem, some_classes(problem.rows, seed), seed);
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        assert_honest_softmax(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(softmax, two_classes_are_the_logistic_loss_at_half_the_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 200, 5, 2, WEIGHTS);
    problem.options.tolerance = 1e-13;
    phi_model *joint = fit_problem(context, &problem, PHI_OK);
    problem.options.loss = PHI_LOSS_LOGISTIC;
    problem.options.penalty *= 2;
    phi_model *single = fit_problem(context, &problem, PHI_OK);
    ASSERT_NEAR(test_report(joint, 1).objective, test_report(single, 0).objective, 1e-12);
    const double *both = test_coefficients(joint), *difference = test_coefficients(single);
    for (int64_t j = 0; j <= problem.columns; j++)
        ASSERT_NEAR(both[problem.columns + 1 + j] - both[j], difference[j], 1e-5);
    phi_model_free(joint);
    phi_model_free(single);
    phi_context_free(context);
}

Test(softmax, a_class_of_no_weight_has_probability_zero_and_changes_nothing)
{
    enum { ROWS = 120, CLASSES = 4 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, ROWS, 5, CLASSES, WEIGHTS);
    problem.options.tolerance = 1e-10;
    const double full = assert_fits(context, &problem).objective;
    linear_problem lacking = problem;
    lacking.options.class_labels = (double[]){CLASSES - 1};
    lacking.options.class_weights = (double[]){0};
    lacking.options.class_weight_count = 1;
    phi_model *model = fit_problem(context, &lacking, PHI_OK);

    /* Where the class is back, that model is no start to be trapped in. */
    problem.options.warm_start = model;
    const phi_report again = assert_fits(context, &problem);
    ASSERT_NEAR(again.objective, full, 1e-9);
    cr_assert_leq(again.iterations, 60);
    problem.options.warm_start = NULL;

    const phi_matrix x = phi_dense_f64(problem.x, ROWS, problem.columns);
    const double *chances = test_predict(context, model, &x, PHI_OUTPUT_PROBABILITIES);
    for (int64_t i = 0; i < ROWS; i++) {
        cr_assert_eq(chances[i * CLASSES + CLASSES - 1], 0);
        if (problem.y[i] == CLASSES - 1) problem.weights[i] = 0;
    }
    assert_honest_softmax(&problem, model);
    for (int64_t i = 0; i < ROWS; i++) problem.y[i] = fmin(problem.y[i], CLASSES - 2);
    ASSERT_NEAR(assert_fits(context, &problem).objective, test_report(model, 0).objective, 1e-9);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, a_class_with_one_row_among_many)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 5000, 6, 4, RARE_CLASS);
    cr_assert_leq(assert_fits(context, &problem).iterations, 60);
    phi_context_free(context);
}

Test(softmax, separable_classes_with_almost_no_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = separate_classes(100, 5, 1000);
    problem.options.penalty = 1e8;
    cr_assert_leq(assert_fits(context, &problem).objective, 1e-11);
    phi_context_free(context);
}

Test(softmax, scores_in_the_thousands)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = separate_classes(100, 5, 1);
    for (int64_t cell = 0; cell < 2 * 10; cell++) problem.x[cell] *= 2000;
    problem.options.tolerance = 1e-10;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    const phi_matrix x = phi_dense_f64(problem.x, 1, 2);
    cr_assert_geq(test_predict(context, model, &x, PHI_OUTPUT_SCORES)[0], 2000);
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, more_classes_than_own_factors_fit_for)
{
    phi_context *context = test_context(ON_CPU, 4 << 20);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 400, 64, 100, COLUMN_SCALES);
    problem.options.standardize = 1;
    problem.options.penalty = 0.1;
    assert_fits(context, &problem);
    phi_context_free(context);
}

Test(softmax, scores_that_do_not_fit_are_refused)
{
    phi_context *context = test_context(ON_CPU, 100 << 20);
    const linear_problem problem = separate_classes(10000, 10000, 1);
    phi_data *data = problem_data(context, &problem);
    phi_fit_options options = problem.options;
    phi_model *model;
    options.keep_duals = 0;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_MEMORY, "needs");
    phi_data_free(data);
    phi_context_free(context);
}

Test(softmax, wide_sparse_rows_in_raw_units)
{
    phi_context *context = test_context(ON_CPU, 16 << 20);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 80, 2000, 5, SPARSE);
    for (int64_t cell = 0; cell < problem.rows * problem.columns; cell++)
        problem.x[cell] *= cell % 2000 < 3 ? 1e4 : 0.1;
    assert_fits(context, &problem);
    phi_context_free(context);
}

static const phi_backend_ops *uncounted;
static int factors_made, solves_made;

static phi_status count_factor(phi_backend *backend, phi_array a, bool *factored)
{
    factors_made++;
    return uncounted->cholesky_each(backend, a, factored);
}

static phi_status count_solve(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    solves_made++;
    return uncounted->solve_triangular(backend, lower, transposed, b);
}

Test(softmax, a_factor_that_all_classes_share_is_dropped_if_sparse_columns_are_uncorrelated)
{
    enum { ROWS = 3000, COLUMNS = 500, CLASSES = 8, ONE_IN = 80 };
    phi_context *context = test_context(ON_CPU, 0);
    uncounted = context->backend.ops;
    phi_backend_ops counting = *uncounted;
    counting.cholesky_each = count_factor;
    counting.solve_triangular = count_solve;
    context->backend.ops = &counting;
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, ROWS, COLUMNS, CLASSES, 0);
    const double *gates = test_normals((int64_t)ROWS * COLUMNS, 4);
    for (int cell = 0; cell < ROWS * COLUMNS; cell++)
        if ((int64_t)(1e9 * gates[cell]) % ONE_IN != 0) problem.x[cell] = 0;
    relabel(&problem, CLASSES, 5);
    problem.layout = PHI_CSR;
    problem.options.penalty = 100;
    assert_fits(context, &problem);
    cr_assert_gt(factors_made, 0);
    cr_assert_eq(solves_made, 0);
    phi_context_free(context);
}

Test(softmax, streamed_rows_give_the_same_fit)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 5, 4, WEIGHTS | OFFSETS);
    test_stream stream = {problem.x, problem.y, problem.weights, problem.rows, 5, 1, 37, 0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

/* With every row a landmark, the linear kernel spans the same functions. */
Test(softmax, landmarks_of_the_linear_kernel_give_the_linear_fit)
{
    static const phi_loss losses[] = {PHI_LOSS_SOFTMAX, PHI_LOSS_LOGISTIC};
    phi_context *context = test_context(ON_CPU, 0);
    for (int i = 0; i < 2; i++) {
        linear_problem problem = many_classes(losses[i], 40, 50, 4, WEIGHTS);
        problem.options.solver = PHI_SOLVER_LBFGS;
        const double linear = assert_fits(context, &problem).objective;
        problem.options.kernel = PHI_KERNEL_POLYNOMIAL;
        problem.options.degree = 1;
        problem.options.gamma = 1;
        problem.options.coef0 = 0;
        problem.options.landmarks = problem.rows;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        ASSERT_NEAR(test_report(model, 0).objective, linear, 2e-6 * linear);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static int cancel_third(const phi_progress *progress, void *calls)
{
    (void)progress;
    return ++*(int *)calls >= 3;
}

Test(softmax, a_fit_that_is_cut_short_has_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 8, 5, WEIGHTS);
    problem.options.penalty = 0.01;
    for (int64_t passes = 1; passes < 8; passes++) {
        problem.options.max_passes = passes;
        phi_model *model = fit_problem(context, &problem, PHI_NOT_CONVERGED);
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
        /* A proof takes two passes. A point that is no better than the constant gets a second. */
        const phi_report report = test_report(model, 0);
        cr_assert_leq(report.passes, (double)passes + (report.iterations > 0 ? 3 : 4));
        assert_honest_softmax(&problem, model);
        phi_model_free(model);
    }
    int calls = 0;
    problem.options.max_passes = 0;
    problem.options.progress = cancel_third;
    problem.options.progress_state = &calls;
    phi_model *model = fit_problem(context, &problem, PHI_CANCELLED);
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, a_warm_start_saves_the_steps_and_certify_finds_its_distance)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 8, 5, OFFSETS);
    problem.options.tolerance = 1e-10;
    phi_model *model = fit_problem(context, &problem, PHI_OK), *certified;
    problem.options.tolerance = 1e-6;
    problem.options.warm_start = model;
    cr_assert_eq(assert_fits(context, &problem).iterations, 0);

    problem.options.warm_start = NULL;
    problem.options.penalty = 0.1;
    const double least = assert_fits(context, &problem).objective;
    phi_data *data = problem_data(context, &problem);
    ASSERT_OK(phi_certify(data, &problem.options, model, &certified));
    const phi_report report = test_report(certified, 4);
    const double distance = 1 - least / report.objective;
    cr_assert(distance > 0.01 && distance <= report.gap && report.gap <= 1.1 * distance,
              "the gap is %g, and the distance %g", report.gap, distance);
    phi_model_free(certified);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(softmax, classes_against_the_rest_advance_together)
{
    phi_context *context = test_context(device, 0);
    linear_problem problem = many_classes(PHI_LOSS_LOGISTIC, 60, 4, 4, WEIGHTS | RARE_CLASS);
    problem.options.solver = PHI_SOLVER_LBFGS;
    problem.options.penalty = 0.01;
    assert_fits(context, &problem);
    phi_context_free(context);
}

Test(softmax, a_block_reads_the_rows_once_for_all_its_classes)
{
    enum { CLASSES = 12 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_LOGISTIC, 2000, 100, CLASSES, 0);
    problem.options.penalty = 1e-3;
    test_stream stream = {problem.x, problem.y, NULL, problem.rows, problem.columns, 1, 500, 0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    assert_honest(&problem, model);
    cr_assert_leq(stream.passes, 2 * CLASSES);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

Test(softmax, random_blocks_against_the_rest_have_true_gaps)
{
    static const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_SQUARED_HINGE,
                                      PHI_LOSS_EXPONENTIAL};
    const uint64_t count = 90;
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < count; seed++) {
        linear_problem problem = random_problem(seed * CONVEX_LOSSES + losses[seed % 3], 500, 40);
        relabel(&problem, some_classes(problem.rows, seed), seed);
        assert_fits(context, &problem);
    }
    phi_context_free(context);
}
