/* Small problems whose answers are known. */
#include "certificate.h"

#include <math.h>
#include <phirisk/io.h>

TestSuite(known_machines, .timeout = 120);

static kernel_case given_case(int64_t rows, int64_t columns, double *x, double *y, phi_loss loss)
{
    kernel_case problem = plain_case(2, PHI_KERNEL_RBF, loss, 1);
    problem.rows = rows;
    problem.columns = columns;
    problem.x = x;
    problem.y = y;
    problem.options.gamma = 1;
    problem.options.tolerance = 1e-12;
    return problem;
}

static const double *scores_at(const phi_model *model, const double *x, int64_t rows,
                               int64_t columns)
{
    const phi_matrix matrix = phi_dense_f64(x, rows, columns);
    return test_predict(NULL, model, &matrix, PHI_OUTPUT_SCORES);
}

TestOnDevices(known_machines, three_points)
{
    phi_context *context = test_context(device, 0);
    double x[] = {1.5, 2.5, 2.5, 1.5, 2.5, 2.5}, y[] = {1, 1, -1};
    const double corners[] = {0, 0, 1, 0, 0, 1}, costs[] = {10, 1};
    const double weights[] = {-2, -0.5}, intercepts[] = {9, 3};
    for (int k = 0; k < 2; k++) {
        kernel_case problem = given_case(3, 2, x, y, PHI_LOSS_HINGE);
        problem.options.kernel = PHI_KERNEL_LINEAR;
        problem.options.penalty = costs[k];
        phi_model *model = kernel_case_fit(context, &problem);
        const double *scores = scores_at(model, corners, 3, 2);
        ASSERT_NEAR(scores[0], intercepts[k], 1e-5);
        ASSERT_NEAR(scores[1] - scores[0], weights[k], 1e-5);
        ASSERT_NEAR(scores[2] - scores[0], weights[k], 1e-5);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Both duals are on their bound of C, so the scores are C (1 - 1 / e). */
TestOnDevices(known_machines, distances_far_from_the_origin_do_not_cancel)
{
    phi_context *context = test_context(device, 0);
    double x[] = {10000, 10001}, y[] = {1, -1};
    kernel_case problem = given_case(2, 1, x, y, PHI_LOSS_HINGE);
    problem.options.intercept = 0;
    const phi_matrix wide = kernel_case_x(&problem);
    const phi_matrix narrow = test_convert(&wide, PHI_ROW_MAJOR, PHI_F32);
    phi_model *model = test_fit(context, &narrow, y, 1, NULL, &problem.options);
    ASSERT_NEAR(test_predict(context, model, &narrow, PHI_OUTPUT_SCORES)[0], 1 - exp(-1), 1e-12);
    phi_model_free(model);
    phi_context_free(context);
}

TestOnDevices(known_machines, targets_inside_the_tube_need_no_support)
{
    phi_context *context = test_context(device, 0);
    double x[] = {0, 1, 2, 3}, y[] = {0.04, 0.04, 0.10, 0.16};
    const kernel_case problem = given_case(4, 1, x, y, PHI_LOSS_EPS_INSENSITIVE);
    phi_model *model = kernel_case_fit(context, &problem), *loaded = NULL;
    cr_assert_eq(model_info(model).terms, 0);
    cr_assert_eq(test_report(model, 0).objective, 0);
    char bytes[8192];
    int64_t size;
    ASSERT_OK(phi_model_save_bytes(model, bytes, sizeof bytes, &size));
    ASSERT_OK(phi_model_load_bytes(bytes, size, &loaded));
    const phi_matrix rows = kernel_case_x(&problem);
    const double *scores = test_predict(context, loaded, &rows, PHI_OUTPUT_SCORES);
    for (int i = 0; i < 4; i++) ASSERT_NEAR(scores[i], y[i], 0.1);
    phi_model_free(loaded);
    phi_model_free(model);
    phi_context_free(context);
}

Test(known_machines, equal_targets)
{
    phi_context *context = test_context(ON_CPU, 0);
    double x[] = {0, 1, 2}, y[] = {0.7, 0.7, 0.7};
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        const kernel_case problem = given_case(3, 1, x, y, machine_losses[k]);
        phi_model *model = NULL;
        if (phi_loss_properties(machine_losses[k]) & PHI_LOSS_IS_MARGIN) {
            ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_DATA, "class");
            continue;
        }
        model = kernel_case_fit(context, &problem);
        cr_assert_eq(scores_at(model, x, 3, 1)[1], 0.7);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(known_machines, a_class_that_carries_no_weight_is_never_predicted)
{
    phi_context *context = test_context(ON_CPU, 0);
    double x[] = {0, 1, 2, 3, 4}, y[] = {0, 0, 1, 2, 2}, weights[] = {1, 1, 0, 1, 1};
    for (int k = 0; phi_loss_properties(machine_losses[k]) & PHI_LOSS_IS_MARGIN; k++) {
        kernel_case problem = given_case(5, 1, x, y, machine_losses[k]);
        problem.weights = weights;
        problem.options.tolerance = 1e-6;
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_matrix rows = kernel_case_x(&problem);
        const double *labels = test_predict(context, model, &rows, PHI_OUTPUT_LABELS);
        cr_assert(labels[0] == 0 && labels[2] != 1 && labels[4] == 2);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(known_machines, labels_and_row_order_change_no_score)
{
    enum { ROWS = 40 };
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = plain_case(ROWS, PHI_KERNEL_RBF, PHI_LOSS_HINGE, 5), reversed = problem;
    problem.options.tolerance = reversed.options.tolerance = 1e-12;
    double x[ROWS * 3], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        memcpy(x + 3 * i, problem.x + 3 * (ROWS - 1 - i), 3 * sizeof *x);
        y[i] = problem.y[ROWS - 1 - i] ? 50 : 10;
    }
    reversed.x = x;
    reversed.y = y;
    phi_model *first = kernel_case_fit(context, &problem);
    phi_model *second = kernel_case_fit(context, &reversed);
    assert_same_scores(&problem, first, second, 1e-5);
    phi_model_free(first);
    phi_model_free(second);
    phi_context_free(context);
}

Test(known_machines, huge_values_give_a_model_or_a_range_error)
{
    phi_context *context = test_context(ON_CPU, 0);
    double x[] = {0, 1e100}, y[] = {0, 1};
    for (int k = 0; k < 2 * MACHINE_LOSSES; k++) {
        kernel_case problem = given_case(2, 1, x, y, machine_losses[k % MACHINE_LOSSES]);
        problem.options.tolerance = 1e-6;
        assert_solved(context, &problem);
        problem.options.kernel = k < MACHINE_LOSSES ? PHI_KERNEL_LINEAR : PHI_KERNEL_POLYNOMIAL;
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_RANGE, "rescale");
    }
    phi_context_free(context);
}

/* A block that lacks the far row gives it a margin whose exponential overflows. */
Test(known_machines, an_outlier_does_not_overflow_the_exponential_loss)
{
    phi_context *context = test_context(ON_CPU, 200000);
    kernel_case problem = plain_case(400, PHI_KERNEL_LINEAR, PHI_LOSS_EXPONENTIAL, 1);

    for (int j = 0; j < 3; j++) problem.x[3 * 32 + j] *= 1e4;
    problem.y[32] = problem.x[3 * 32] < 0;
    assert_solved(context, &problem);
    phi_context_free(context);
}
