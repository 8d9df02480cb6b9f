/* What exact and Nystrom ridge must both do. */
#include "reference.h"

#include <limits.h>
#include <math.h>

TestSuite(both, .timeout = 120);

enum { BY_FACTOR, BY_EIGEN, BY_CG, BY_LANDMARKS, BY_PIVOTS, METHODS };

static void use_method(kernel_case *problem, int method, int64_t landmarks)
{
    const phi_solver solvers[] = {PHI_SOLVER_DUAL_CHOLESKY, PHI_SOLVER_EIGEN, PHI_SOLVER_CG,
                                  PHI_SOLVER_AUTO, PHI_SOLVER_AUTO};
    problem->options.solver = solvers[method];
    problem->options.landmarks = method >= BY_LANDMARKS ? landmarks : 0;
    problem->options.landmark_rule =
        method == BY_PIVOTS ? PHI_LANDMARKS_PIVOTED : PHI_LANDMARKS_UNIFORM;
}

TestOnDevices(both, distances_do_not_cancel_in_float32)
{
    phi_context *context = test_context(device, 0);
    const float values[] = {10000, 10001};
    const double y[] = {1, -1};
    const phi_matrix x = phi_dense_f32(values, 2, 1);
    kernel_case problem = {.options = PHI_FIT_OPTIONS_INIT};
    problem.options.kernel = PHI_KERNEL_RBF;
    problem.options.gamma = 1;
    problem.options.intercept = 0;
    problem.options.tolerance = 1e-14;
    for (int method = 0; method < METHODS; method++) {
        use_method(&problem, method, 2);
        phi_model *model = test_fit(context, &x, y, 1, NULL, &problem.options);
        const double *fitted = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
        ASSERT_NEAR(fitted[0], 0.387300, 5e-7);
        ASSERT_NEAR(fitted[1], -0.387300, 5e-7);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(both, degenerate_rows_give_the_mean)
{
    enum { EQUAL_TARGETS, ONE_ROW, EQUAL_ROWS, ZERO_KERNEL, KINDS };
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < KINDS * METHODS; variant++) {
        const int kind = variant / METHODS;
        kernel_case problem = kernel_case_new(kind == ONE_ROW ? 1 : 6, 1, 1, false, 1);
        for (int64_t i = 0; i < problem.rows; i++) {
            problem.y[i] = 0.1 + (kind < EQUAL_ROWS ? 0 : i % 2 - 0.5);
            if (kind >= EQUAL_ROWS) problem.x[i] = kind == EQUAL_ROWS;
        }
        if (kind == ZERO_KERNEL) problem.options.kernel = PHI_KERNEL_LINEAR;
        use_method(&problem, variant % METHODS, 4);
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_matrix x = kernel_case_x(&problem);
        ASSERT_NEAR(test_predict(context, model, &x, PHI_OUTPUT_SCORES)[0], 0.1, 1e-14);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(both, scales_and_penalties_may_be_extreme)
{
    phi_context *context = test_context(device, 0);
    const bool tiny = device == ON_EMULATOR;
    const double gammas[] = {1e-6, 0.01, 1, 1e6}, alphas[] = {1e-5, 1, 1e9};
    for (int variant = 0; variant < 12 * METHODS; variant += tiny ? 3 : 1) {
        kernel_case problem = kernel_case_new(tiny ? 12 : 60, 2, 1, variant & 1, variant);
        for (int64_t i = 0; i < problem.rows; i++) {
            problem.x[2 * i] += 1e6;
            problem.y[i] = (problem.y[i] + 1e3) * (variant & 2 ? 1e60 : 1e-60);
        }
        problem.options.gamma = gammas[variant / METHODS % 4];
        problem.options.penalty = alphas[variant / METHODS / 4];
        use_method(&problem, variant % METHODS, tiny ? 5 : 25);
        phi_model *model = kernel_case_fit(context, &problem);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(both, weights_of_any_size_are_no_obstacle)
{
    phi_context *context = test_context(ON_CPU, 0);
    const double units[] = {1, 1e-50, 1e50};
    for (int variant = 0; variant < 3 * METHODS; variant++) {
        kernel_case problem = kernel_case_new(120, 2, 1, true, 6);
        problem.weights[0] = 1e-200;
        problem.weights[1] = 1e6;
        for (int64_t i = 0; i < problem.rows; i++) problem.weights[i] *= units[variant / METHODS];
        problem.options.penalty *= units[variant / METHODS];
        use_method(&problem, variant % METHODS, 12);
        phi_model *model = kernel_case_fit(context, &problem);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(both, an_unfinished_fit_is_never_far_worse_than_a_constant)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 8 * METHODS; variant++) {
        kernel_case problem = kernel_case_new(100, 4, 1, false, (uint64_t)variant);
        for (int64_t i = 0; i < problem.rows; i++) problem.x[4 * i] *= 1e4;
        problem.options.kernel = PHI_KERNEL_POLYNOMIAL;
        problem.options.penalty = 1e60;
        phi_model *constant = kernel_case_fit(context, &problem), *model = NULL;
        problem.options.penalty = 1;
        use_method(&problem, variant % METHODS, 30);
        cr_assert(kernel_case_try(context, &problem, &model) <= PHI_NOT_CONVERGED);
        cr_assert(test_report(model, 0).objective <= 2 * test_report(constant, 0).objective,
                  "variant %d", variant);
        phi_model_free(model);
        phi_model_free(constant);
    }
    phi_context_free(context);
}

Test(both, rounding_stops_a_fit_promptly)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 2 * METHODS; variant++) {
        kernel_case problem = kernel_case_new(80, 2, 1, false, 2);
        problem.options.tolerance = 1e-60;
        problem.options.penalty = variant < METHODS ? 0.3 : 1e-30;
        use_method(&problem, variant % METHODS, 30);
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED, "rounding");
        cr_assert(test_report(model, 0).gap <= (variant < METHODS ? 1e-22 : 1));
        cr_assert(test_report(model, 0).passes <= (variant < METHODS ? 150 : 2000));
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(both, streamed_equals_resident)
{
    phi_context *context = test_context(device, 0);
    const int variants = device == ON_EMULATOR ? METHODS : KERNEL_KINDS * METHODS;
    for (int variant = 0; variant < variants; variant++) {
        kernel_case problem = kernel_case_variant(device == ON_EMULATOR ? 17 : 70, variant);
        problem.options.tolerance = 1e-18;
        use_method(&problem, variant % METHODS, 6);
        test_stream stream = {problem.x,       problem.y, problem.weights, problem.rows,
                              problem.columns, 2,         .batch = 8};
        phi_data *data = NULL;
        phi_model *streamed = NULL, *resident = kernel_case_fit(context, &problem);
        ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
        ASSERT_OK(phi_fit(data, &problem.options, &streamed));
        assert_same_scores(&problem, streamed, resident, 1e-7);
        phi_model_free(streamed);
        phi_model_free(resident);
        phi_data_free(data);
    }
    phi_context_free(context);
}

TestOnDevices(both, a_path_equals_its_single_fits)
{
    phi_context *context = test_context(device, 0);
    const double alphas[] = {10, 0.1, 1e-3};
    for (int method = device == ON_EMULATOR ? BY_CG : 0; method < METHODS; method++) {
        kernel_case problem = kernel_case_new(device == ON_EMULATOR ? 12 : 80, 3, 1, true, 3);
        use_method(&problem, method, problem.rows / 3);
        const phi_matrix x = kernel_case_x(&problem);
        phi_data *data = test_data(context, &x, problem.y, 1, problem.weights);
        phi_model *models[3];
        ASSERT_OK(phi_fit_path(data, &problem.options, alphas, 3, models));
        for (int i = 0; i < 3; i++) {
            ASSERT_NEAR(test_report(models[i], 0).mu * kernel_case_total(&problem), alphas[i],
                        1e-13);
            assert_honest_ridge(&problem, models[i], 0);
            phi_model_free(models[i]);
        }
        phi_data_free(data);
    }
    phi_context_free(context);
}

TestOnDevices(both, a_solution_as_warm_start_takes_no_step)
{
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < (device == ON_EMULATOR ? 3 : 3 * KERNEL_KINDS); variant++) {
        kernel_case problem = kernel_case_variant(16, variant);
        use_method(&problem, BY_CG + variant % 3, 7);
        problem.options.tolerance = 1e-14;
        phi_model *start = kernel_case_fit(context, &problem);
        problem.options.tolerance = 1e-6;
        problem.options.warm_start = start;
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert_eq(test_report(model, 0).iterations, 0);
        assert_honest_ridge(&problem, model, 1);
        phi_model_free(model);
        phi_model_free(start);
    }
    phi_context_free(context);
}

static int count_down(const phi_progress *progress, void *calls)
{
    (void)progress;
    return --*(int *)calls <= 0;
}

/* Cancelled while it selects, a fit is entered already cancelled, with a fold's model. */
Test(both, a_cancelled_fit_has_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 8 * METHODS; variant++) {
        kernel_case problem = kernel_case_new(50, 3, 2, true, 4);
        const bool selects = variant & 1;
        /* A factor's first certificate may end the fit. */
        const bool iterates = variant % METHODS >= BY_CG;
        int calls = 1 + (selects ? variant : iterates ? variant / 2 % 2 : 0);
        use_method(&problem, variant % METHODS, 20);
        problem.options.progress = count_down;
        problem.options.progress_state = &calls;
        if (selects) problem.options.penalty_kind = PHI_PENALTY_AUTO;
        if (selects) problem.options.folds = 3;
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
        assert_honest_ridge(&problem, model, 0);
        assert_honest_ridge(&problem, model, 1);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Any limit gives the fit, or a refusal that comes before the work and says what to try. */
Test(both, a_memory_limit_is_kept_or_refused_at_once)
{
    for (int method = 0; method < METHODS + 3; method++) {
        kernel_case problem = kernel_case_new(260, 3, 2, true, 5);
        use_method(&problem, method < METHODS ? method : BY_LANDMARKS, 70);
        if (method == METHODS) problem.options.loss = PHI_LOSS_HUBER;
        if (method > METHODS) problem.options.landmarks = 0;
        if (method == METHODS + 2) {
            problem.x = reference_kernel(&problem);
            problem.columns = problem.rows;
            problem.options.kernel = PHI_KERNEL_PRECOMPUTED;
            problem.options.gamma = PHI_DEFAULT;
        }
        int calls = INT_MAX;
        problem.options.progress = count_down;
        problem.options.progress_state = &calls;
        problem.options.penalty = 3;
        int fitted = 0, refused = 0;
        for (int64_t limit = 40000; fitted < 4; limit += limit / 7) {
            phi_context *context = test_context(ON_CPU, limit);
            phi_model *model = NULL;
            const phi_status status = kernel_case_try(context, &problem, &model);
            cr_assert(status == PHI_OK ||
                          (status == PHI_ERROR_MEMORY && test_suggests(PHI_OPTION_MEMORY_LIMIT) &&
                           calls == INT_MAX),
                      "method %d under %ld: %s", method, limit, phi_last_error());
            *(status == PHI_OK ? &fitted : &refused) += 1;
            phi_context_info info = PHI_CONTEXT_INFO_INIT;
            ASSERT_OK(phi_context_describe(context, &info));
            cr_assert(info.memory_peak <= limit);
            phi_model_free(model);
            phi_context_free(context);
        }
        cr_assert(refused > 0);
    }
}

TestOnDevices(both, memory_returns_after_every_fit)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(8, 2, 1, false, 6);
    int64_t settled = 0;
    for (int cycle = 0; cycle < (device == ON_EMULATOR ? 2 * METHODS : 100); cycle++) {
        use_method(&problem, cycle % METHODS, 4);
        phi_model_free(kernel_case_fit(context, &problem));
        phi_context_info info = PHI_CONTEXT_INFO_INIT;
        ASSERT_OK(phi_context_describe(context, &info));
        if (cycle < METHODS) settled = info.memory_used;
        cr_assert_eq(info.memory_used, settled);
    }
    phi_context_free(context);
}
