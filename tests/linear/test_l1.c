/* The lasso and the elastic net. judge.c and classes.c recompute every gap from the kept duals. */
#include "core/random.h"
#include "problems.h"

#include <math.h>
#include <string.h>

TestSuite(l1, .timeout = 300);

/* Every convex loss has a number below this. */
enum {
    LOSSES = PHI_LOSS_QUANTILE > PHI_LOSS_SOFTMAX ? PHI_LOSS_QUANTILE + 1 : PHI_LOSS_SOFTMAX + 1
};

static bool is_convex(int loss)
{
    return phi_loss_properties((phi_loss)loss) & PHI_LOSS_IS_CONVEX;
}

/* With mu = 0. The softmax gets three classes. */
static linear_problem sparse_problem(int loss, int64_t rows, int64_t columns, unsigned hardships,
                                     double l1)
{
    linear_problem problem = make_problem((phi_loss)loss, rows, columns, hardships, 3);
    if (loss == PHI_LOSS_SOFTMAX) relabel(&problem, 3, 3);
    problem.options.solver = PHI_SOLVER_AUTO;
    problem.options.penalty_kind = PHI_PENALTY_MU;
    problem.options.penalty = 0;
    problem.options.l1 = l1;
    return problem;
}

static void assert_judged(const linear_problem *problem, const phi_model *model)
{
    if (problem->options.loss == PHI_LOSS_SOFTMAX)
        assert_honest_softmax(problem, model);
    else
        assert_honest(problem, model);
}

Test(l1, every_convex_loss_in_every_layout)
{
    static const unsigned kinds[] = {0, WEIGHTS | OFFSETS, SPARSE, SPARSE | WEIGHTS};
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++)
        for (int kind = 0; is_convex(loss) && kind < 4; kind++) {
            linear_problem problem = sparse_problem(loss, 80, 120, kinds[kind], 0.02);
            problem.options.standardize = kind % 2;
            problem.options.intercept = kind != 2;
            if (kind == 1) problem.layout = PHI_COLUMN_MAJOR;
            if (kind == 3) problem.options.penalty = 0.01;
            const phi_report report = assert_fits(context, &problem);
            cr_assert_eq(report.solver, PHI_SOLVER_PROXIMAL_NEWTON);
            cr_assert(report.nonzero > 0 && report.nonzero <= problem.rows, "%s: %ld are not 0",
                      phi_loss_name((phi_loss)loss), (long)report.nonzero);
        }
    phi_context_free(context);
}

/* There are more columns than a first working set takes. */
TestOnDevices(l1, dense_and_sparse_working_sets)
{
    static const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_LOGISTIC, PHI_LOSS_QUANTILE,
                                      PHI_LOSS_SOFTMAX};
    phi_context *context = test_context(device, 0);
    for (int k = 0; k < 4; k++) {
        linear_problem problem =
            sparse_problem(losses[k], 20, 100, WEIGHTS | (k % 3 ? SPARSE : 0), k % 3 ? 0.04 : 0.2);
        problem.options.standardize = k == 0;
        cr_assert_gt(assert_fits(context, &problem).iterations, 0);
    }
    phi_context_free(context);
}

Test(l1, random_problems_have_true_gaps)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < 240; seed++) {
        phi_random random = phi_random_of(seed, 7);
        linear_problem problem = random_problem(seed, 200, 100);
        problem.options.solver = PHI_SOLVER_AUTO;
        problem.options.l1 = 0.3 * pow(1e-3, phi_random_uniform(&random));
        if (seed % 3 > 0) {
            problem.options.penalty_kind = PHI_PENALTY_MU;
            problem.options.penalty = 0;
        }
        if (problem.options.loss == PHI_LOSS_LOGISTIC) {
            linear_problem joint = problem;
            joint.options.loss = PHI_LOSS_SOFTMAX;
            relabel(&joint, some_classes(joint.rows, seed), seed);
            assert_fits(context, &joint);
        }
        phi_model *model = fit_hard_problem(context, &problem);
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* The columns are those of a Hadamard matrix, so the elastic net has a closed form. */
Test(l1, orthogonal_columns_are_soft_thresholded_to_exact_zeros)
{
    enum { ROWS = 16, COLUMNS = ROWS - 1 };
    const double l1 = 0.1, mu = 0.5;
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = sparse_problem(PHI_LOSS_SQUARE, ROWS, COLUMNS, 0, l1);
    problem.options.penalty = mu;
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            problem.x[i * COLUMNS + j] = __builtin_parity((unsigned)(i & (j + 1))) ? -1 : 1;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    const double *w = test_coefficients(model);
    int64_t nonzero = 0;
    for (int j = 0; j < COLUMNS; j++) {
        double product = 0;
        for (int i = 0; i < ROWS; i++) product += problem.x[i * COLUMNS + j] * problem.y[i] / ROWS;
        const double expected = copysign(fmax(fabs(product) - l1 / 2, 0), product) / (1 + mu);
        ASSERT_NEAR(w[j], expected, 1e-9 * fabs(expected));
        nonzero += expected != 0;
    }
    cr_assert(nonzero > 0 && nonzero < COLUMNS);
    cr_assert_eq(test_report(model, 0).nonzero, nonzero);
    phi_model_free(model);
    phi_context_free(context);
}

Test(l1, duplicate_and_constant_columns)
{
    enum { COLUMNS = 24 };
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++) {
        if (!is_convex(loss)) continue;
        const linear_problem problem =
            sparse_problem(loss, 60, COLUMNS, DUPLICATE_COLUMNS | CONSTANT_COLUMNS, 1e-3);
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        assert_judged(&problem, model);
        const double *w = test_coefficients(model);
        for (int j = 2; j < COLUMNS; j += 4) cr_assert_eq(w[j], 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(l1, above_the_largest_l1_the_constant_is_proved_with_no_step)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++) {
        if (!is_convex(loss)) continue;
        const linear_problem problem = sparse_problem(loss, 61, 10, WEIGHTS, 10);
        const phi_report report = assert_fits(context, &problem);
        cr_assert_eq(report.nonzero, 0);
        cr_assert_eq(report.iterations, 0, "%s", phi_loss_name((phi_loss)loss));
    }
    phi_context_free(context);
}

Test(l1, more_columns_than_rows_at_a_tiny_l1)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++) {
        if (!is_convex(loss)) continue;
        const linear_problem problem = sparse_problem(loss, 25, 300, 0, 1e-7);
        cr_assert_leq(assert_fits(context, &problem).nonzero, 2 * problem.rows);
    }
    phi_context_free(context);
}

Test(l1, columns_in_raw_units)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++) {
        if (!is_convex(loss)) continue;
        const linear_problem problem = sparse_problem(loss, 150, 12, COLUMN_SCALES, 1e-2);
        assert_fits(context, &problem);
    }
    phi_context_free(context);
}

Test(l1, classes_against_the_rest_each_have_their_own_support)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (unsigned sparse = 0; sparse <= SPARSE; sparse += SPARSE) {
        linear_problem problem =
            sparse_problem(sparse ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC, 90, 150, sparse, 0.02);
        relabel(&problem, 4, 1);
        assert_fits(context, &problem);
    }
    phi_context_free(context);
}

Test(l1, several_targets_are_fitted_as_each_is_alone)
{
    enum { ROWS = 50, COLUMNS = 130, TARGETS = 3 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = sparse_problem(PHI_LOSS_SQUARE, ROWS, COLUMNS, WEIGHTS, 0.1);
    const phi_matrix x = phi_dense_f64(problem.x, ROWS, COLUMNS);
    const double *y = test_normals((int64_t)ROWS * TARGETS, 8);
    phi_model *model = test_fit(context, &x, y, TARGETS, problem.weights, &problem.options);
    for (int k = 0; k < TARGETS; k++) {
        for (int i = 0; i < ROWS; i++) problem.y[i] = y[i * TARGETS + k];
        cr_assert_leq(judge_model(&problem, model, k).gap, 1e-6);
    }
    phi_model_free(model);
    phi_context_free(context);
}

static phi_model *fit_streamed(phi_context *context, const linear_problem *problem)
{
    test_stream stream = {
        problem->x, problem->y, problem->weights, problem->rows, problem->columns, 1, 37, 0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem->options, &model));
    phi_data_free(data);
    return model;
}

/* Under the limit no copy of the working set's columns can be held. */
Test(l1, streamed_rows_and_rows_that_leave_no_room_for_a_copy)
{
    static const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_HINGE, PHI_LOSS_SOFTMAX};
    for (int64_t limit = 0; limit <= 640 << 10; limit += 640 << 10) {
        phi_context *context = test_context(ON_CPU, limit);
        for (int k = 0; k < 3; k++) {
            linear_problem problem = sparse_problem(losses[k], 1500, 100, WEIGHTS, 0.06);
            phi_model *model = fit_streamed(context, &problem);
            assert_judged(&problem, model);
            phi_model_free(model);
            problem.layout = PHI_CSR;
            assert_fits(context, &problem);
        }
        phi_context_free(context);
    }
}

/* A matrix of the columns' products would take 3.2 GB. */
Test(l1, memory_is_linear_in_the_columns)
{
    enum { COLUMNS = 20000 };
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = sparse_problem(PHI_LOSS_SQUARE, 30, COLUMNS, 0, 0.01);
    assert_fits(context, &problem);
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    cr_assert_leq(info.memory_peak, (int64_t)400 * COLUMNS);
    phi_context_free(context);
}

Test(l1, a_tall_lasso_turns_to_the_gram_matrix_of_all_columns)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = sparse_problem(PHI_LOSS_SQUARE, 3000, 200, WEIGHTS | OFFSETS, 1e-3);
    const phi_report report = assert_fits(context, &problem);
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    cr_assert_eq(phi_context_describe(context, &info), PHI_OK);
    /* Growing sets take about 50 passes. Without AVX they are priced below the Gram matrix. */
    if (strncmp(info.name, "avx", 3) == 0) cr_assert_leq(report.passes, 30);
    phi_context_free(context);
}

TestOnDevices(l1, few_columns_have_one_gram_matrix_for_all_targets_and_no_copy)
{
    enum { ROWS = 400, COLUMNS = 9, TARGETS = 3 };
    phi_context *context = test_context(device, 0);
    const double *y = test_normals((int64_t)ROWS * TARGETS, 9);
    for (int variant = 0; variant < 4; variant++) {
        linear_problem problem = sparse_problem(PHI_LOSS_SQUARE, ROWS, COLUMNS,
                                                WEIGHTS | SPARSE | CONSTANT_COLUMNS, 0.02);
        for (int i = 0; i < ROWS; i++) problem.x[i * COLUMNS + 5] += 7; /* so it is shifted */
        problem.options.standardize = variant & 1;
        const phi_matrix dense = phi_dense_f64(problem.x, ROWS, COLUMNS);
        const phi_matrix x = test_convert(&dense, variant & 2 ? PHI_CSR : PHI_ROW_MAJOR, PHI_F64);
        phi_model *model = test_fit(context, &x, y, TARGETS, problem.weights, &problem.options);
        for (int k = 0; k < TARGETS; k++) {
            for (int i = 0; i < ROWS; i++) problem.y[i] = y[i * TARGETS + k];
            cr_assert_leq(judge_model(&problem, model, k).gap, 1e-6);
            cr_assert_gt(test_report(model, k).nonzero, 0);
            /* The gradient, the scores and the certificate; and once the Gram matrix. */
            cr_assert_eq(test_report(model, k).passes, k == 0 ? 4 : 3, "%d: %g", variant,
                         test_report(model, k).passes);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(l1, a_gram_matrix_that_does_not_fit_leaves_the_fit_to_working_sets)
{
    enum { ROWS = 20000, COLUMNS = 300, CELLS = 10, STRIDE = COLUMNS / CELLS };
    phi_context *context = test_context(ON_CPU, 4 << 20);
    int32_t *starts = test_allocate(ROWS + 1, sizeof *starts),
            *columns = test_allocate(ROWS * CELLS, sizeof *columns);
    double *values = test_normals(ROWS * CELLS, 10), *y = test_normals(ROWS, 11);
    for (int at = 0; at < ROWS * CELLS; at++) {
        columns[at] = at % CELLS * STRIDE + at / CELLS % STRIDE;
        if (at % 2) values[at] = values[at - 1] + 0.01 * values[at];
        if (columns[at] < 3) y[at / CELLS] += 5 * values[at];
        starts[at / CELLS + 1] = at + 1;
    }
    phi_matrix x = phi_dense_f64(values, ROWS, COLUMNS);
    x.layout = PHI_CSR;
    x.index_type = PHI_I32;
    x.row_starts = starts;
    x.column_indices = columns;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 0;
    options.l1 = 0.02;
    options.max_passes = 20;
    phi_model *model = test_fit(context, &x, y, 1, NULL, &options);
    cr_assert_geq(test_report(model, 0).nonzero, 3);
    phi_model_free(model);
    phi_context_free(context);
}

Test(l1, a_path_takes_fewer_passes_than_cold_fits)
{
    enum { LENGTH = 12 };
    static const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_LOGISTIC, PHI_LOSS_QUANTILE,
                                      PHI_LOSS_SOFTMAX};
    phi_context *context = test_context(ON_CPU, 0);
    double path[LENGTH];
    for (int i = 0; i < LENGTH; i++) path[i] = 0.1 * pow(0.85, i);
    for (int k = 0; k < 4; k++) {
        linear_problem problem = sparse_problem(losses[k], 80, 200, 0, 0);
        phi_data *data = problem_data(context, &problem);
        phi_model *models[LENGTH];
        double warm = 0, cold = 0;
        problem.options.path_walks_l1 = 1;
        ASSERT_OK(phi_fit_path(data, &problem.options, path, LENGTH, models));
        problem.options.path_walks_l1 = 0;
        for (int i = 0; i < LENGTH; i++) {
            problem.options.l1 = path[i];
            assert_judged(&problem, models[i]);
            warm += test_report(models[i], 0).passes;
            cold += assert_fits(context, &problem).passes;
            phi_model_free(models[i]);
        }
        cr_assert_leq(warm, 0.8 * cold, "%s: %g passes against %g", phi_loss_name(losses[k]), warm,
                      cold);
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(l1, certify_finds_the_distance_of_another_penalty_s_optimum)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++) {
        if (!is_convex(loss)) continue;
        linear_problem problem = sparse_problem(loss, 60, 20, WEIGHTS, 0.04);
        problem.options.standardize = 1;
        problem.options.tolerance = 1e-9;
        phi_model *model = fit_problem(context, &problem, PHI_OK), *certified;
        phi_data *data = problem_data(context, &problem);
        ASSERT_OK(phi_certify(data, NULL, model, &certified));
        cr_assert_leq(test_report(certified, 0).gap, 2e-9);
        phi_model_free(certified);

        problem.options.l1 /= 2;
        const double least = assert_fits(context, &problem).objective;
        ASSERT_OK(phi_certify(data, &problem.options, model, &certified));
        const phi_report report = test_report(certified, 0);
        const double distance = 1 - least / report.objective;
        cr_assert(distance > 1e-3 && distance <= report.gap && report.gap <= 1.1 * distance,
                  "%s: a gap of %g at a distance of %g", phi_loss_name((phi_loss)loss), report.gap,
                  distance);
        phi_model_free(certified);
        phi_model_free(model);
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(l1, a_fit_that_is_cut_short_has_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < LOSSES; loss++)
        for (int64_t passes = 1; is_convex(loss) && passes <= 5; passes += 2) {
            linear_problem problem = sparse_problem(loss, 60, 200, 0, 1e-3);
            problem.options.max_passes = passes;
            phi_model *model = fit_problem(context, &problem, PHI_NOT_CONVERGED);
            cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
            assert_judged(&problem, model);
            phi_model_free(model);
        }
    phi_context_free(context);
}

/* The first fit leaves that class no weight, so its model gives it the probability 0. */
Test(l1, a_softmax_finds_a_class_that_its_warm_start_lacks)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem =
        sparse_problem(PHI_LOSS_SOFTMAX, 3000, 5, RARE_CLASS | SEPARABLE, 1e-3);
    linear_problem lacking = problem;
    lacking.weights = test_allocate(problem.rows, sizeof(double));
    for (int64_t i = 0; i < problem.rows; i++) lacking.weights[i] = problem.y[i] < 2;
    phi_model *model = fit_problem(context, &lacking, PHI_OK);
    assert_honest_softmax(&lacking, model);
    cr_assert_eq(test_report(model, 2).nonzero, 0);
    problem.options.warm_start = model;
    cr_assert_leq(assert_fits(context, &problem).iterations, 40);
    phi_model_free(model);
    phi_context_free(context);
}

Test(l1, bad_penalties_and_kernels_are_refused)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = sparse_problem(PHI_LOSS_LOGISTIC, 10, 2, 0, -1);
    phi_data *data = problem_data(context, &problem);
    phi_fit_options *options = &problem.options;
    phi_model *model;
    ASSERT_REFUSED(phi_fit(data, options, &model), PHI_ERROR_ARGUMENT, "not negative");
    options->l1 = NAN;
    ASSERT_REFUSED(phi_fit(data, options, &model), PHI_ERROR_ARGUMENT, "l1 must be finite");
    options->l1 = 0;
    ASSERT_REFUSED(phi_fit(data, options, &model), PHI_ERROR_ARGUMENT, "fits with l1");
    options->l1 = 0.1;
    options->solver = PHI_SOLVER_NEWTON;
    ASSERT_REFUSED(phi_fit(data, options, &model), PHI_ERROR_UNSUPPORTED, "L1");
    options->solver = PHI_SOLVER_AUTO;
    options->kernel = PHI_KERNEL_RBF;
    ASSERT_REFUSED(phi_fit(data, options, &model), PHI_ERROR_UNSUPPORTED, "needs a linear model");
    phi_data_free(data);
    phi_context_free(context);
}

/* With an intercept, at most the share q of the rows lies below the optimum, and 1 - q above. */
Test(l1, quantiles_near_0_and_1_with_either_penalty)
{
    static const double quantiles[] = {1e-6, 0.01, 0.3, 0.99, 1 - 1e-6};
    enum { ROWS = 300 };
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 10; k++) {
        const double q = quantiles[k / 2], penalty = 0.01 * q * (1 - q);
        linear_problem problem = sparse_problem(PHI_LOSS_QUANTILE, ROWS, 6, 0, k % 2 * penalty);
        problem.options.penalty = k % 2 ? 0 : penalty;
        problem.options.loss_parameter = q;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        assert_honest(&problem, model);
        const phi_matrix x = phi_dense_f64(problem.x, ROWS, problem.columns);
        const double *scores = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
        double below = 0, above = 0;
        for (int i = 0; i < ROWS; i++) {
            below += problem.y[i] < scores[i] - 1e-3;
            above += problem.y[i] > scores[i] + 1e-3;
        }
        cr_assert(below <= q * ROWS && above <= (1 - q) * ROWS, "q = %g", q);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(l1, a_quantile_outside_0_and_1_is_refused)
{
    static const double quantiles[] = {0, 1, -0.5, 90, NAN};
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = sparse_problem(PHI_LOSS_QUANTILE, 10, 2, 0, 0.1);
    phi_data *data = problem_data(context, &problem);
    for (int k = 0; k < 5; k++) {
        phi_model *model;
        problem.options.loss_parameter = quantiles[k];
        ASSERT_REFUSED(phi_fit(data, &problem.options, &model), PHI_ERROR_ARGUMENT, "quantile");
    }
    phi_data_free(data);
    phi_context_free(context);
}
