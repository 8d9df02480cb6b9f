/* Exact kernel ridge as a Gaussian process, where scikit-learn has no counterpart. */
#include "reference.h"

#include <math.h>

TestSuite(process, .timeout = 120);

/* A training row's variance is its noise's times its leverage: how its score follows its target. */
TestOnDevices(process, variances_equal_scaled_leverages)
{
    phi_context *context = test_context(device, 0);
    const double alphas[] = {0.3, 2};
    for (int variant = 0; variant < (device == ON_EMULATOR ? 4 : 4 * KERNEL_KINDS); variant++) {
        kernel_case problem = kernel_case_variant(14, variant);
        problem.options.penalties = alphas;
        problem.options.penalty_count = 2;
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model = test_fit(context, &x, problem.y, 2, problem.weights, &problem.options);
        double variances[14][2];
        const phi_buffer out = phi_buffer_f64(variances[0], 14, 2);
        const bool precomputed = problem.options.kernel == PHI_KERNEL_PRECOMPUTED;
        ASSERT_STATUS(phi_predict(context, model, &x, PHI_OUTPUT_VARIANCE, &out),
                      precomputed ? PHI_ERROR_UNSUPPORTED : PHI_OK);
        for (int64_t at = 0; at < 28 && !precomputed; at++) {
            const int64_t i = at / 2, k = at % 2;
            memset(problem.y, 0, 28 * sizeof *problem.y);
            problem.y[at] = 1;
            const double leverage = reference_ridge(&problem, NULL, k, alphas[k]).scores[i];
            ASSERT_NEAR(variances[i][k] / test_report(model, k).amplitude *
                            kernel_case_weight(&problem, i),
                        alphas[k] * leverage, 1e-10);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(process, variances_are_never_negative)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(device == ON_EMULATOR ? 30 : 300, 1, 1, false, 1);
    problem.options.gamma = 0.01;
    problem.options.penalty = 1e-16;
    problem.options.amplitude = 1;
    problem.options.tolerance = 1;
    problem.options.max_passes = 3;
    phi_model *model = kernel_case_fit(context, &problem);
    const phi_matrix x = kernel_case_x(&problem);
    const double *variances = test_predict(context, model, &x, PHI_OUTPUT_VARIANCE);
    for (int64_t i = 0; i < problem.rows; i++)
        cr_assert(variances[i] >= 0 && variances[i] <= 1e-9, "%g", variances[i]);
    phi_model_free(model);
    phi_context_free(context);
}

/* An intercept of prior variance v adds v to the kernel, and its density is 1 / sqrt(2 pi v). */
TestOnDevices(process, an_intercept_is_the_limit_of_a_wide_prior)
{
    const double wide = 1e7;
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(12, 2, 1, true, 2);
    problem.options.amplitude = 1;
    kernel_case widened = problem;
    widened.x = reference_kernel(&problem);
    widened.columns = 12;
    widened.options.kernel = PHI_KERNEL_PRECOMPUTED;
    widened.options.intercept = 0;
    for (int64_t at = 0; at < 144; at++) widened.x[at] += wide;
    phi_model *limit = kernel_case_fit(context, &widened);
    for (int by_eigen = 0; by_eigen < 2; by_eigen++) {
        problem.options.solver = by_eigen ? PHI_SOLVER_EIGEN : PHI_SOLVER_DUAL_CHOLESKY;
        phi_model *model = kernel_case_fit(context, &problem);
        ASSERT_NEAR(test_report(model, 0).log_likelihood,
                    test_report(limit, 0).log_likelihood + log(2 * M_PI * wide) / 2, 1e-6);
        phi_model_free(model);
    }
    phi_model_free(limit);
    phi_context_free(context);
}

/* The second target is the first in other units. */
TestOnDevices(process, variances_and_the_likelihood_are_in_each_targets_units)
{
    enum { ROWS = 16 };
    const phi_solver solvers[] = {PHI_SOLVER_DUAL_CHOLESKY, PHI_SOLVER_EIGEN, PHI_SOLVER_CG};
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 6; variant++) {
        kernel_case problem = kernel_case_new(ROWS, 2, 2, variant & 1, variant);
        for (int64_t i = 0; i < ROWS; i++) problem.y[2 * i + 1] = 1000 * problem.y[2 * i];
        problem.options.intercept = variant < 3;
        problem.options.solver = solvers[variant % 3];
        problem.options.tolerance = 1e-12;
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_report first = test_report(model, 0), second = test_report(model, 1);
        const double freedom = (double)(model_info(model).terms - problem.options.intercept);
        ASSERT_NEAR(second.amplitude / first.amplitude, 1e6, 1e-4);
        if (first.solver != PHI_SOLVER_CG)
            ASSERT_NEAR(first.log_likelihood - second.log_likelihood, freedom * log(1000), 1e-9);
        const phi_matrix x = kernel_case_x(&problem);
        const double *variances = test_predict(context, model, &x, PHI_OUTPUT_VARIANCE);
        for (int64_t i = 0; i < ROWS; i++)
            ASSERT_NEAR(variances[2 * i + 1] / variances[2 * i], 1e6, 1e-4);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(process, the_default_amplitude_is_the_most_likely)
{
    const double factors[] = {0.99, 1, 1.01};
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(30, 2, 1, true, 3);
    phi_model *model = kernel_case_fit(context, &problem);
    const phi_report best = test_report(model, 0);
    phi_model_free(model);
    for (int k = 0; k < 3; k++) {
        problem.options.amplitude = factors[k] * best.amplitude;
        model = kernel_case_fit(context, &problem);
        const phi_report report = test_report(model, 0);
        cr_assert(report.amplitude == problem.options.amplitude);
        cr_assert(report.objective == best.objective);
        if (k == 1)
            ASSERT_NEAR(report.log_likelihood, best.log_likelihood, 1e-10);
        else
            cr_assert(report.log_likelihood < best.log_likelihood - 1e-4);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(process, an_amplitude_that_means_nothing_is_refused)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(1, 2, 1, false, 4);
    phi_model *model = kernel_case_fit(context, &problem);
    const phi_matrix x = kernel_case_x(&problem);
    const phi_buffer out = phi_buffer_f64(problem.y, 1, 1);
    ASSERT_REFUSED(phi_predict(context, model, &x, PHI_OUTPUT_VARIANCE, &out),
                   PHI_ERROR_UNSUPPORTED, "amplitude");
    cr_assert(test_suggests(PHI_OPTION_AMPLITUDE));
    phi_model_free(model);
    problem.options.amplitude = 0;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_ARGUMENT, "above 0");
    problem.options.amplitude = 2;
    problem.options.landmarks = 1;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_ARGUMENT, "landmarks");
    phi_context_free(context);
}
