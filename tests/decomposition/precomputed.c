/* Precomputed matrices that are no kernel's, or only up to rounding, under every convex loss. */
#include "certificate.h"

#include <math.h>

TestSuite(precomputed, .timeout = 300);

enum { LOSSES = MACHINE_LOSSES + 1 };

static phi_loss loss_number(int k)
{
    return k % LOSSES == MACHINE_LOSSES ? PHI_LOSS_SQUARE : machine_losses[k % LOSSES];
}

static kernel_case as_matrix(kernel_case problem)
{
    problem.x = reference_kernel(&problem);
    problem.columns = problem.rows;
    problem.options.kernel = PHI_KERNEL_PRECOMPUTED;
    problem.options.gamma = PHI_DEFAULT;
    return problem;
}

static void round_to_float32(kernel_case *problem)
{
    for (int64_t at = 0; at < problem->rows * problem->rows; at++)
        problem->x[at] = (float)problem->x[at];
}

TestOnDevices(precomputed, a_large_row_does_not_blind_the_check)
{
    phi_context *context = test_context(device, 0);
    double y[] = {1, 1, -1};
    for (int k = 0; k < LOSSES; k++) {
        const double large = pow(1e6, 1 + k);
        double indefinite[] = {large, 0, 0, 0, 1, 3, 0, 3, 1};
        double lopsided[] = {large, 0, 0, 0, 2, 1.5, 0, 0, 2};
        double negative[] = {large, 0, 0, 0, large, 0, 0, 0, -1};
        double hollow[] = {large, 0, 0, 0, 1, 0.001, 0, 0.001, 0};
        kernel_case problem = {3, 3, 1, .y = y, .options = PHI_FIT_OPTIONS_INIT};
        problem.options.kernel = PHI_KERNEL_PRECOMPUTED;
        problem.options.loss = loss_number(k);
        double *const matrices[] = {lopsided, indefinite, negative, hollow};
        for (int m = 0; m < 4; m++) {
            phi_model *model = NULL;
            problem.x = matrices[m];
            ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_DATA,
                           m == 0 ? "symmetric" : "semidefinite");
        }
    }
    phi_context_free(context);
}

/* The first row and the last are equal, so their product cannot grow. Under the limit only diagonal
 * blocks are factorised, and none holds both. */
Test(precomputed, a_slight_fault_among_unequal_rows_is_found_in_any_memory)
{
    enum { ROWS = 400 };
    kernel_case problem = plain_case(ROWS, PHI_KERNEL_RBF, PHI_LOSS_HINGE, 1e-9);
    memcpy(problem.x, problem.x + 3 * (ROWS - 1), 3 * sizeof(double));
    problem = as_matrix(problem);
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < ROWS; j++)
            problem.x[i * ROWS + j] *= (i % 7 == 3 ? 1e4 : 1) * (j % 7 == 3 ? 1e4 : 1);
    for (int faulty = 0; faulty < 2; faulty++) {
        problem.x[ROWS - 1] = problem.x[(ROWS - 1) * ROWS] = 1 + 0.05 * faulty;
        for (int64_t limit = 0; limit <= 900000; limit += 900000) {
            phi_context *context = test_context(ON_CPU, limit);
            phi_model *model = NULL;
            ASSERT_STATUS(kernel_case_try(context, &problem, &model),
                          faulty ? PHI_ERROR_DATA : PHI_OK);
            phi_model_free(model);
            phi_context_free(context);
        }
    }
}

/* Raw columns, of which one is far larger than the one that decides the labels. */
Test(precomputed, a_rounded_matrix_is_fitted_like_the_true_one_or_not_converged)
{
    phi_context *context = test_context(ON_CPU, 0);
    int fitted = 0, doubted = 0;
    for (int k = 0; k < 8 * LOSSES; k++) {
        const int step = k / LOSSES;
        kernel_case problem = plain_case(60, PHI_KERNEL_LINEAR, loss_number(k), pow(10, step - 5));
        for (int64_t i = 0; i < problem.rows; i++)
            problem.x[3 * i + 1] = 700.1 + 300.3 * problem.x[3 * i + 1];
        kernel_case rounded = as_matrix(problem);
        round_to_float32(&rounded);
        problem.options.kernel = PHI_KERNEL_NONE;
        phi_model *truth = kernel_case_fit(context, &problem), *model = NULL;
        const double least = test_report(truth, 0).objective;
        const phi_status status = kernel_case_try(context, &rounded, &model);
        if (status == PHI_OK)
            ASSERT_NEAR(test_report(model, 0).objective, least, 1e-3 * least);
        else
            cr_assert(strstr(phi_last_error(), "penalty"), "%d: %s", k, phi_last_error());
        ++*(status == PHI_OK ? &fitted : &doubted);
        phi_model_free(model);
        phi_model_free(truth);
    }
    cr_assert(fitted >= 2 * LOSSES && doubted >= 3 * LOSSES, "%d and %d", fitted, doubted);
    phi_context_free(context);
}

Test(precomputed, a_float32_rbf_matrix_is_fitted_at_a_large_c)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < LOSSES; k++) {
        kernel_case problem = plain_case(200, PHI_KERNEL_RBF, loss_number(k), 100);
        problem.options.gamma = 0.05;
        kernel_case rounded = as_matrix(problem);
        round_to_float32(&rounded);
        phi_model *truth = kernel_case_fit(context, &problem),
                  *model = kernel_case_fit(context, &rounded);
        const double least = test_report(truth, 0).objective;
        ASSERT_NEAR(test_report(model, 0).objective, least, 1e-5 * least);
        phi_model_free(model);
        phi_model_free(truth);
    }
    phi_context_free(context);
}

/* The eigenvalue of -1e-7 makes c' K c negative, by far less than would move the objective much. */
Test(precomputed, a_negative_penalty_counts_against_the_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    double matrix[] = {1, 1 + 1e-7, 1 + 1e-7, 1}, y[] = {1, -1};
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        kernel_case problem = {2, 2, 1, .x = matrix, .y = y, .options = PHI_FIT_OPTIONS_INIT};
        problem.options.kernel = PHI_KERNEL_PRECOMPUTED;
        problem.options.loss = machine_losses[k];
        problem.options.penalty_kind = PHI_PENALTY_C;
        problem.options.penalty = 100;
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED, "rounded");
        cr_assert(test_report(model, 0).gap <= 1e-3);
        phi_model_free(model);
    }
    phi_context_free(context);
}
