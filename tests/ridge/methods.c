/* Every ridge method, on every kind of input, against the reference. */
#include "core/context.h"
#include "reference.h"

#include <math.h>

TestSuite(methods, .timeout = 120);

TestOnDevices(methods, every_solver_matches_the_reference)
{
    const phi_solver solvers[] = {PHI_SOLVER_CHOLESKY, PHI_SOLVER_QR, PHI_SOLVER_EIGEN,
                                  PHI_SOLVER_DUAL_CHOLESKY, PHI_SOLVER_CG};
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 20; variant++) {
        ridge_case problem = ridge_case_new(37, 5, 2, variant & 1, variant);
        problem.intercept = variant & 2;
        phi_fit_options options = ridge_case_options(&problem, 0.7);
        options.solver = solvers[variant / 4];
        options.tolerance = 1e-18;
        const phi_matrix dense = ridge_case_x(&problem);
        const phi_matrix x = test_convert(&dense, variant % 3, variant % 5 < 2 ? PHI_F32 : PHI_F64);
        phi_model *model = test_fit(context, &x, problem.y, 2, problem.weights, &options);
        cr_assert_eq(test_report(model, 0).solver, options.solver);
        assert_matches_reference(&problem, model, 0, 0.7, 1e-7);
        assert_matches_reference(&problem, model, 1, 0.7, 1e-7);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(methods, more_columns_than_rows_take_the_dual_system)
{
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 4; variant++) {
        ridge_case problem = ridge_case_new(9, 23, 2, variant & 1, 50 + variant);
        problem.intercept = variant & 2;
        const phi_fit_options options = ridge_case_options(&problem, 2);
        phi_model *model = ridge_case_fit(context, &problem, &options);
        cr_assert_eq(test_report(model, 0).solver, PHI_SOLVER_DUAL_CHOLESKY);
        assert_matches_reference(&problem, model, 1, 2, 1e-9);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(methods, many_targets_each_with_its_own_penalty)
{
    phi_context *context = test_context(device, 0);
    const ridge_case problem = ridge_case_new(40, 4, 11, true, 7);
    double alphas[11];
    for (int k = 0; k < 11; k++) alphas[k] = k * k;
    phi_fit_options options = ridge_case_options(&problem, 1);
    options.penalties = alphas;
    options.penalty_count = 11;
    phi_model *model = ridge_case_fit(context, &problem, &options);
    for (int k = 0; k < 11; k++) assert_matches_reference(&problem, model, k, alphas[k], 1e-11);
    phi_model_free(model);
    phi_context_free(context);
}

TestOnDevices(methods, duplicate_and_constant_columns_get_the_least_norm)
{
    phi_context *context = test_context(device, 0);
    const ridge_case small = ridge_case_new(30, 3, 1, true, 3);
    ridge_case problem = small;
    problem.columns = 5;
    problem.x = test_allocate(30L * 5, sizeof(double));
    for (int64_t i = 0; i < 30; i++) {
        const double *row = small.x + 3 * i,
                     cells[] = {row[0] * 1024, 0.1, row[1] / 1024, row[0] * 2048, row[2]};
        memcpy(problem.x + 5 * i, cells, sizeof cells);
    }
    const phi_fit_options options = ridge_case_options(&problem, 0);
    phi_model *model = ridge_case_fit(context, &problem, &options);
    const double *plain = reference_ridge(&small, 0, 0), *got = test_coefficients(model);
    const double want[] = {plain[0] / 5 / 1024,     0,        plain[1] * 1024,
                           2 * plain[0] / 5 / 1024, plain[2], plain[3]};
    for (int j = 0; j < 6; j++) ASSERT_NEAR(got[j], want[j], 1e-9 * (1 + fabs(want[j])));
    phi_model_free(model);
    phi_context_free(context);
}

Test(methods, wild_scales_offsets_and_duplicates_keep_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < 60; seed++) {
        const int64_t rows = seed % 4 == 3 ? 8 : 60, columns = seed % 20 == 3 ? 260 : 12;
        const ridge_case tame = ridge_case_new(rows, columns, 1, seed & 1, 100 + seed);
        ridge_case wild = tame;
        wild.x = test_allocate(rows * columns, sizeof(double));
        const double alpha = seed % 3 == 0 ? 0 : pow(10, -seed % 9);
        for (int64_t i = 0; i < rows * columns; i++) {
            const int64_t j = i % columns;
            if (seed % 5 == 0 && j == 7) tame.x[i] = tame.x[i - 7];
            wild.x[i] = ldexp(tame.x[i], (int)((j * 17 + seed) % 41) - 20) +
                        (j == 4 && (j * 17 + seed) % 41 > 20 ? 1e6 : 0);
        }
        const phi_fit_options options = ridge_case_options(&wild, alpha);
        phi_model *model = ridge_case_fit(context, &wild, &options);
        /* No penalty makes the scales irrelevant; otherwise they only help. */
        const double reached = reference_objective(&wild, 0, alpha, test_coefficients(model));
        const double rival =
            alpha == 0 ? reference_objective(&tame, 0, 0, reference_ridge(&tame, 0, 1e-9))
                       : reference_objective(&wild, 0, alpha, reference_ridge(&wild, 0, alpha));
        cr_assert(reached <= rival * (1 + 1e-6) + 1e-15, "seed %d: %g against %g", seed, reached,
                  rival);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(methods, standardising_equals_fitting_standardised_columns)
{
    phi_context *context = test_context(device, 0);
    for (int intercept = 0; intercept < 2; intercept++) {
        ridge_case problem = ridge_case_new(33, 4, 1, true, 9),
                   scaled = ridge_case_new(33, 4, 1, true, 9);
        problem.intercept = scaled.intercept = intercept;
        for (int j = 0; j < 4; j++) {
            double total = 0, mean = 0, variance = 0;
            for (int i = 0; i < 33; i++) total += problem.weights[i];
            for (int i = 0; i < 33; i++) mean += problem.weights[i] * problem.x[4 * i + j] / total;
            for (int i = 0; i < 33; i++)
                variance += problem.weights[i] * pow(problem.x[4 * i + j] - mean, 2) / total;
            for (int i = 0; i < 33; i++)
                scaled.x[4 * i + j] = (problem.x[4 * i + j] - intercept * mean) / sqrt(variance);
        }
        phi_fit_options options = ridge_case_options(&problem, 5);
        options.standardize = 1;
        phi_model *model = ridge_case_fit(context, &problem, &options);
        const phi_matrix x = ridge_case_x(&problem);
        const double *want = reference_ridge(&scaled, 0, 5),
                     *got = test_predict(context, model, &x, PHI_OUTPUT_LABELS);
        for (int i = 0; i < 33; i++) ASSERT_NEAR(got[i], reference_score(&scaled, want, i), 1e-10);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(methods, streamed_rows_give_the_same_fit_and_duals)
{
    phi_context *context = test_context(device, 0);
    const ridge_case problem = ridge_case_new(53, 4, 2, true, 21);
    for (phi_solver solver = PHI_SOLVER_CHOLESKY; solver <= PHI_SOLVER_CG; solver++) {
        test_stream stream = {problem.x, problem.y, problem.weights, 53, 4, 2, 20, 0};
        phi_data *data = NULL;
        phi_model *model = NULL;
        ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
        phi_fit_options options = ridge_case_options(&problem, 3);
        options.solver = solver;
        options.keep_duals = 1;
        options.tolerance = 1e-20;
        ASSERT_OK(phi_fit(data, &options, &model));
        assert_matches_reference(&problem, model, 1, 3, 1e-8);
        double duals[2][53];
        const phi_buffer out = phi_buffer_f64(duals[0], 2, 53);
        ASSERT_OK(phi_model_duals(model, &out));
        const double *want = reference_ridge(&problem, 1, 3);
        for (int i = 0; i < 53; i++)
            ASSERT_NEAR(duals[1][i],
                        2 * (problem.y[2 * i + 1] - reference_score(&problem, want, i)), 1e-7);
        phi_model_free(model);
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(methods, rows_larger_than_the_card_are_streamed_to_it)
{
    const int64_t limit = 160 << 10;
    phi_context *context = test_context(ON_EMULATOR, limit);
    const ridge_case problem = ridge_case_new(2500, 10, 1, true, 22);
    const phi_matrix dense = ridge_case_x(&problem);
    for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_CSR; layout++) {
        const phi_matrix x = test_convert(&dense, layout, PHI_F64);
        const phi_fit_options options = ridge_case_options(&problem, 3);
        phi_model *model = test_fit(context, &x, problem.y, 1, problem.weights, &options);
        assert_matches_reference(&problem, model, 0, 3, 1e-10);
        ASSERT_NEAR(test_predict(context, model, &x, PHI_OUTPUT_SCORES)[2499],
                    reference_score(&problem, test_coefficients(model), 2499), 1e-11);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Dense, these rows would take 960 MB, and their n x n system 72 MB. */
Test(methods, sparse_wide_rows_are_never_densified)
{
    enum { ROWS = 3000, COLUMNS = 40000, CELLS = 8, RUN = COLUMNS / CELLS };
    const double alpha = 2, *values = test_normals(ROWS * CELLS, 24), *y = test_normals(ROWS, 25);
    int32_t *starts = test_allocate(ROWS + 1, sizeof *starts);
    int32_t *columns = test_allocate(ROWS * CELLS, sizeof *columns);
    for (int32_t i = 0; i <= ROWS; i++) starts[i] = i * CELLS;
    for (int32_t at = 0; at < ROWS * CELLS; at++) columns[at] = at % CELLS * RUN + at * at % 4999;
    const phi_matrix x = phi_csr(PHI_F64, values, PHI_I32, starts, columns, ROWS, COLUMNS);
    phi_context *context = test_context(ON_CPU, 16 << 20);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = alpha;
    options.tolerance = 1e-18;
    phi_model *model = test_fit(context, &x, y, 1, NULL, &options);
    cr_assert_eq(test_report(model, 0).solver, PHI_SOLVER_CG);

    /* At the minimum, [X 1]' r = (alpha w, 0). */
    const double *w = test_coefficients(model);
    double *products = test_allocate(COLUMNS + 1, sizeof *products);
    for (int i = 0; i < ROWS; i++) {
        double residual = y[i] - w[COLUMNS];
        for (int at = starts[i]; at < starts[i + 1]; at++) residual -= values[at] * w[columns[at]];
        for (int at = starts[i]; at < starts[i + 1]; at++)
            products[columns[at]] += values[at] * residual;
        products[COLUMNS] += residual;
    }
    for (int j = 0; j <= COLUMNS; j++)
        ASSERT_NEAR(products[j], j < COLUMNS ? alpha * w[j] : 0, 1e-6);
    phi_model_free(model);
    phi_context_free(context);
}

/* With one thread the choice does not depend on the number of cores. */
Test(methods, many_dense_columns_take_cg_only_if_it_is_as_accurate_sooner)
{
    enum { ROWS = 12000, COLUMNS = 700 };
    phi_context_options settings = PHI_CONTEXT_OPTIONS_INIT;
    settings.device = PHI_DEVICE_CPU;
    settings.threads = 1;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&settings, &context));
    context->backend.traits.f32_flops = context->backend.traits.f64_flops; /* as on an H100 */
    double *values = test_normals(ROWS * COLUMNS, 26);
    const double *y = test_normals(ROWS, 27);
    const phi_matrix x = phi_dense_f64(values, ROWS, COLUMNS);
    for (int correlated = 0; correlated < 2; correlated++) {
        for (int i = 1; correlated && i < ROWS * COLUMNS; i++) values[i] += 0.95 * values[i - 1];
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.penalty = 10;
        phi_model *chosen = test_fit(context, &x, y, 1, NULL, &options);
        options.solver = PHI_SOLVER_CHOLESKY;
        phi_model *factorised = test_fit(context, &x, y, 1, NULL, &options);
        const phi_report report = test_report(chosen, 0);
        cr_assert_eq(report.solver, correlated ? PHI_SOLVER_CHOLESKY : PHI_SOLVER_CG);
        cr_assert(!correlated || report.passes <= 8, "%g passes", report.passes);
        const double *got = test_coefficients(chosen), *want = test_coefficients(factorised);
        for (int j = 0; j <= COLUMNS; j++) ASSERT_NEAR(got[j], want[j], 1e-10);
        phi_model_free(chosen);
        phi_model_free(factorised);
    }
    phi_context_free(context);
}

/* The pair's difference is far too flat to show in the gradient over the diagonal. */
Test(methods, many_dense_columns_keep_the_coefficients_of_a_nearly_collinear_pair)
{
    enum { ROWS = 12000, COLUMNS = 700 };
    phi_context *context = test_context(ON_CPU, 0);
    context->backend.traits.f32_flops = context->backend.traits.f64_flops;
    double *values = test_normals(ROWS * COLUMNS, 28);
    for (double *row = values; row < values + ROWS * COLUMNS; row += COLUMNS)
        row[1] = row[0] + 1e-8 * row[1];
    const double *y = test_normals(ROWS, 29);
    const phi_matrix x = phi_dense_f64(values, ROWS, COLUMNS);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 1e-4;
    phi_model *chosen = test_fit(context, &x, y, 1, NULL, &options);
    options.solver = PHI_SOLVER_CHOLESKY;
    phi_model *factorised = test_fit(context, &x, y, 1, NULL, &options);
    const double *got = test_coefficients(chosen), *want = test_coefficients(factorised);
    cr_assert_gt(fabs(want[0] - want[1]), 1e-4);
    for (int j = 0; j <= COLUMNS; j++) ASSERT_NEAR(got[j], want[j], 1e-5);
    phi_model_free(chosen);
    phi_model_free(factorised);
    phi_context_free(context);
}

/* As on a workstation's card: a Gram matrix costs 12 passes, or a 64th of that in float32. */
static double seconds_with_slow_float64(const phi_work *work, double seconds)
{
    (void)seconds;
    return work->operation != PHI_OP_GRAM ? 1 : work->arithmetic == PHI_F64 ? 12 : 12.0 / 64;
}

TestOnDevices(methods, a_float32_factor_is_refined_as_far_as_a_float64_one_or_given_up)
{
    enum { ROWS = 90, COLUMNS = 6, PLAIN = 0, UNSCALED, COLLINEAR, OVERFLOWING, KINDS };
    phi_context *context = context_with_prices(device, seconds_with_slow_float64);
    for (int kind = PLAIN; kind < KINDS; kind++) {
        const ridge_case problem = ridge_case_new(ROWS, COLUMNS, 1, kind & 1, 70 + kind);
        for (double *row = problem.x; row < problem.x + ROWS * COLUMNS; row += COLUMNS) {
            if (kind == UNSCALED) row[0] = row[0] * 1e5 + 1e6, row[1] *= 1e-3;
            if (kind == COLLINEAR) row[0] = row[1] + 1e-5 * row[0];
            if (kind == OVERFLOWING) row[0] *= 1e30;
        }
        phi_fit_options options = ridge_case_options(&problem, 1e-9);
        phi_model *chosen = ridge_case_fit(context, &problem, &options);
        options.solver = PHI_SOLVER_CHOLESKY;
        phi_model *wide = ridge_case_fit(context, &problem, &options);
        const phi_report report = test_report(chosen, 0), wide_report = test_report(wide, 0);
        cr_assert_eq(report.solver, PHI_SOLVER_CHOLESKY);
        /* Each iteration is a pass, and so is each Gram matrix. */
        cr_assert_eq(report.passes - (double)report.iterations, kind < COLLINEAR ? 1 : 2, "%d",
                     kind);
        cr_assert(report.gap != wide_report.gap || kind >= COLLINEAR, "%d: no float32", kind);
        const phi_matrix x = ridge_case_x(&problem);
        const double *got = test_predict(context, chosen, &x, PHI_OUTPUT_SCORES);
        const double *want = test_predict(context, wide, &x, PHI_OUTPUT_SCORES);
        for (int i = 0; i < ROWS; i++) ASSERT_NEAR(got[i], want[i], 1e-9);
        phi_model_free(chosen);
        phi_model_free(wide);
    }
    phi_context_free(context);
}

Test(methods, a_system_that_does_not_fit_goes_to_cg_or_is_refused)
{
    phi_context *context = test_context(ON_CPU, 64 << 10);
    const ridge_case problem = ridge_case_new(150, 70, 1, false, 23);
    phi_fit_options options = ridge_case_options(&problem, 3);
    options.tolerance = 1e-16;
    phi_model *model = ridge_case_fit(context, &problem, &options);
    cr_assert_eq(test_report(model, 0).solver, PHI_SOLVER_CG);
    assert_matches_reference(&problem, model, 0, 3, 1e-6);
    phi_model_free(model);
    const phi_matrix x = ridge_case_x(&problem);
    phi_data *data = test_data(context, &x, problem.y, 1, NULL);
    options.max_passes = 4;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_NOT_CONVERGED, "passes");
    assert_matches_reference(&problem, model, 0, 3, INFINITY);
    phi_model_free(model);
    options.penalty = 0;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_MEMORY, "a linear fit needs");
    cr_assert_eq(phi_last_error_option(0), PHI_OPTION_PENALTY);
    phi_data_free(data);
    phi_context_free(context);
}

/* Only a factorisation shows it, so the error comes from the step that fails. */
Test(methods, columns_too_ill_conditioned_for_cholesky_need_room_for_qr)
{
    enum { ROWS = 150, COLUMNS = 70 };
    const ridge_case problem = ridge_case_new(ROWS, COLUMNS, 1, false, 28);
    for (int64_t i = 0; i < ROWS; i++) problem.x[i * COLUMNS] = problem.x[i * COLUMNS + 1];
    const phi_matrix x = ridge_case_x(&problem);
    phi_context *context = test_context(ON_CPU, 160 << 10);
    phi_data *data = test_data(context, &x, problem.y, 1, NULL);
    phi_model *model = NULL;
    phi_fit_options options = ridge_case_options(&problem, 0);
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_MEMORY, "too ill-conditioned");
    options.solver = PHI_SOLVER_CHOLESKY;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_UNSUPPORTED, "too ill-conditioned");
    cr_assert_null(model);
    phi_data_free(data);
    phi_context_free(context);
}
