/* Outputs that step together, and folds that share one stored K. */
#include "certificate.h"
#include "core/context.h"

#include <math.h>

TestSuite(sharing, .timeout = 300);

static phi_context *context_with_threads(int64_t threads)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    options.threads = threads;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&options, &context));
    return context;
}

/* Whichever thread takes an output, with kernel values that are made or stored. */
Test(sharing, outputs_side_by_side_are_proved_and_repeat_their_bits)
{
    phi_context *context = context_with_threads(3);
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        const int64_t columns = k % 2 ? 3 : 150;
        kernel_case problem =
            machine_case(kernel_case_new(320, columns, 4, k % 3 == 0, k), machine_losses[k], 3, 5);
        problem.options.gamma = 1.0 / (double)columns;
        phi_model *model = kernel_case_fit(context, &problem),
                  *again = kernel_case_fit(context, &problem);
        const phi_model_info info = model_info(model);
        assert_certified(&problem, model);
        cr_assert_eq(model_info(again).terms, info.terms);
        cr_assert_arr_eq(test_coefficients(again), test_coefficients(model),
                         (size_t)((info.terms + 1) * info.outputs) * sizeof(double));
        phi_model_free(model);
        phi_model_free(again);
    }
    phi_context_free(context);
}

Test(sharing, more_outputs_than_one_group_and_one_that_a_constant_fits)
{
    enum { TARGETS = 37, CONSTANT = 20 };
    phi_context *context = context_with_threads(2);
    kernel_case problem =
        machine_case(kernel_case_new(40, 3, TARGETS, true, 1), PHI_LOSS_ABSOLUTE, 3, 2);
    for (int64_t i = 0; i < problem.rows; i++) problem.y[i * TARGETS + CONSTANT] = 7;
    phi_model *model = kernel_case_fit(context, &problem);
    assert_certified(&problem, model);
    cr_assert_eq(test_report(model, CONSTANT).objective, 0);
    phi_model_free(model);
    phi_context_free(context);
}

Test(sharing, an_error_on_another_thread_reaches_the_caller)
{
    phi_context *context = context_with_threads(4);
    kernel_case problem = machine_case(kernel_case_new(40, 3, 4, false, 1), PHI_LOSS_HINGE, 1, 4);
    problem.options.penalty_kind = PHI_PENALTY_MU;
    problem.options.penalty = 1e295;
    phi_model *model = NULL;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_RANGE, "too strong");
    phi_context_free(context);
}

/* Slow arithmetic makes the search store K, and slow memory makes it not. */
TestOnDevices(sharing, folds_score_the_same_from_one_stored_kernel)
{
    const double grid[] = {0.3, 3};
    for (int k = 0; k < (device == ON_EMULATOR ? 1 : 4); k++) {
        kernel_case problem =
            machine_case(kernel_case_new(device == ON_EMULATOR ? 24 : 180, 3, 1, k % 2 == 0, k),
                         PHI_LOSS_SQUARED_HINGE, 1, 3);
        problem.options.penalty_kind = PHI_PENALTY_AUTO;
        problem.options.criterion = PHI_CRITERION_RISK;
        problem.options.grid_kind = PHI_PENALTY_C;
        problem.options.grid = grid;
        problem.options.grid_count = 2;
        problem.options.folds = 3;
        problem.options.standardize = k == 3;
        problem.options.tolerance = 1e-12;
        double risks[2][2];
        for (int stores = 0; stores < 2; stores++) {
            phi_context *context = test_context(stores ? device : ON_CPU, 0);
            phi_traits *traits = &context->backend.traits;
            if (stores) traits->f32_flops = traits->f64_flops = 1e9;
            if (!stores) traits->bytes_per_second = 1e8;
            phi_model *model = kernel_case_fit(context, &problem);
            assert_certified(&problem, model);
            for (int64_t i = 0; i < 2; i++) {
                phi_curve_point point = PHI_CURVE_POINT_INIT;
                ASSERT_OK(phi_model_curve(model, 0, i, &point));
                risks[stores][i] = point.risk;
            }
            phi_model_free(model);
            phi_context_free(context);
        }
        for (int i = 0; i < 2; i++) ASSERT_NEAR(risks[1][i], risks[0][i], 1e-5);
    }
}
