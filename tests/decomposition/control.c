/* Starting, watching and stopping a fit. */
#include "certificate.h"

#include <math.h>

TestSuite(control, .timeout = 300);

enum { SMALL_BLOCKS = 200000 }; /* a memory limit */

typedef struct watcher {
    int cancel_at; /* the call, from 1; or 0 */
    int calls, announcements;
    phi_progress last;
} watcher;

static int watch(const phi_progress *progress, void *state)
{
    watcher *seen = state;
    seen->last = *progress;
    seen->announcements += progress->expected_seconds > 0;
    return ++seen->calls == seen->cancel_at;
}

static void attach(kernel_case *problem, watcher *seen)
{
    problem->options.progress = watch;
    problem->options.progress_state = seen;
}

TestOnDevices(control, a_solution_as_warm_start_takes_no_step)
{
    phi_context *context = test_context(device, 0);
    for (int k = 0; k < MACHINE_LOSSES; k += device == ON_EMULATOR ? 7 : 1) {
        kernel_case problem = plain_case(16, PHI_KERNEL_RBF, machine_losses[k], 3);
        phi_model *start = kernel_case_fit(context, &problem);
        problem.options.warm_start = start;
        cr_assert_eq(assert_solved(context, &problem).iterations, 0);
        phi_model_free(start);
    }
    phi_context_free(context);
}

Test(control, a_warm_start_may_come_from_any_other_problem)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 2 * MACHINE_LOSSES; k++) {
        kernel_case other =
            plain_case(90, PHI_KERNEL_RBF, machine_losses[(k + 4) % MACHINE_LOSSES], 1e4);
        other.options.gamma = 0.01;
        other.options.intercept = k % 2;
        phi_model *start = kernel_case_fit(context, &other);
        kernel_case problem = machine_case(kernel_case_new(60, 3, 1, true, k),
                                           machine_losses[k % MACHINE_LOSSES], k % 3 ? 1e3 : 1, 2);
        problem.options.warm_start = start;
        assert_solved(context, &problem);
        phi_model_free(start);
    }
    phi_context_free(context);
}

Test(control, every_model_of_a_path_is_certified)
{
    enum { LENGTH = 5 };
    const double path[LENGTH] = {0.01, 0.3, 10, 300, 1};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        const kernel_case problem =
            machine_case(kernel_case_variant(60, k), machine_losses[k], 1, 3);
        const phi_matrix x = kernel_case_x(&problem);
        phi_data *data = test_data(context, &x, problem.y, problem.targets, problem.weights);
        phi_model *models[LENGTH];
        ASSERT_OK(phi_fit_path(data, &problem.options, path, LENGTH, models));
        for (int i = 0; i < LENGTH; i++) {
            ASSERT_NEAR(2 * kernel_case_total(&problem) * test_report(models[i], 0).mu * path[i], 1,
                        1e-12);
            assert_certified(&problem, models[i]);
            phi_model_free(models[i]);
        }
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(control, cross_validation_beats_the_strongest_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC, PHI_LOSS_EPS_INSENSITIVE};
    for (int k = 0; k < 3; k++) {
        kernel_case problem = plain_case(90, PHI_KERNEL_RBF, losses[k], 1);
        problem.options.penalty_kind = PHI_PENALTY_AUTO;
        problem.options.criterion = PHI_CRITERION_RISK;
        phi_model *model = kernel_case_fit(context, &problem);
        phi_curve_point strongest = PHI_CURVE_POINT_INIT;
        ASSERT_OK(phi_model_curve(model, 0, 0, &strongest));
        cr_assert(test_report(model, 0).score <= 0.95 * strongest.score);
        assert_certified(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(control, cancelling_at_any_call_leaves_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, SMALL_BLOCKS);
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        kernel_case problem =
            machine_case(kernel_case_new(200, 3, 2, true, k), machine_losses[k], 10, 3);
        watcher seen = {.cancel_at = 1 + k % 3};
        attach(&problem, &seen);
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
        cr_assert_eq(seen.calls, seen.cancel_at);
        cr_assert_eq(test_report(model, 0).iterations, seen.cancel_at);
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_CANCELLED);
        cr_assert_eq(test_report(model, 1).iterations, 0); /* the limit parts the outputs */
        assert_certified(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(control, outputs_after_a_cancellation_keep_their_warm_start)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = machine_case(kernel_case_new(50, 3, 1, false, 1), PHI_LOSS_HINGE, 1, 3);
    phi_model *start = kernel_case_fit(context, &problem), *model = NULL;
    watcher seen = {.cancel_at = 1};
    attach(&problem, &seen);
    problem.options.warm_start = start;
    problem.options.penalty = 1.5;
    ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
    assert_certified(&problem, model);
    ASSERT_NEAR(reference_evaluate(&problem, model, 2).penalty,
                reference_evaluate(&problem, start, 2).penalty, 1e-9);
    phi_model_free(model);
    phi_model_free(start);
    phi_context_free(context);
}

Test(control, progress_ends_with_the_report)
{
    phi_context *context = test_context(ON_CPU, SMALL_BLOCKS);
    kernel_case problem = plain_case(200, PHI_KERNEL_RBF, PHI_LOSS_HINGE, 10);
    watcher seen = {0};
    attach(&problem, &seen);
    const phi_report report = assert_solved(context, &problem);
    cr_assert_geq(seen.calls, report.iterations);
    cr_assert_eq(seen.announcements, 0);
    cr_assert(seen.last.gap == report.gap && seen.last.objective == report.objective);
    phi_context_free(context);
}

Test(control, long_work_is_announced_before_it_starts)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    options.threads = 1;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&options, &context));
    kernel_case problem = plain_case(60000, PHI_KERNEL_RBF, PHI_LOSS_LOGISTIC, 1);
    watcher seen = {.cancel_at = 1};
    attach(&problem, &seen);
    phi_model *model = NULL;
    ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
    cr_assert_eq(seen.announcements, 1);
    cr_assert_eq(test_report(model, 0).passes, 0);
    cr_assert_eq(model_info(model).terms, 0);
    phi_model_free(model);
    phi_context_free(context);
}

Test(control, spent_passes_leave_a_true_gap_and_no_worse_than_a_constant)
{
    phi_context *context = test_context(ON_CPU, SMALL_BLOCKS);
    for (int k = 0; k < MACHINE_LOSSES; k++) {
        kernel_case problem = plain_case(300, PHI_KERNEL_RBF, machine_losses[k], 1e-12);
        const double constant = assert_solved(context, &problem).objective;
        problem.options.penalty = 1000;
        problem.options.max_passes = 2;
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED, "passes");
        const phi_report report = test_report(model, 0);
        cr_assert(report.passes <= 3.5, "%g", report.passes);
        cr_assert(report.objective <= constant * (1 + 1e-6));
        assert_certified(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(control, a_tolerance_below_rounding_stops_promptly)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 2 * MACHINE_LOSSES; k++) {
        kernel_case problem =
            plain_case(80, k < MACHINE_LOSSES ? PHI_KERNEL_RBF : PHI_KERNEL_LINEAR,
                       machine_losses[k % MACHINE_LOSSES], 100);
        problem.options.tolerance = 1e-40;
        phi_model *model = NULL;
        const phi_status status = kernel_case_try(context, &problem, &model);
        const phi_report report = test_report(model, 0);
        cr_assert(status == PHI_OK || report.stop == PHI_STOP_ROUNDING);
        cr_assert(report.gap <= 1e-11 && report.iterations <= 60, "%d: %g in %ld", k, report.gap,
                  report.iterations);
        assert_certified(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Each block then gains less than the objective's rounding, long before the gap stops falling. */
Test(control, small_blocks_are_not_taken_for_rounding)
{
    phi_context *context = test_context(ON_CPU, SMALL_BLOCKS * 13 / 16);
    const phi_loss losses[] = {PHI_LOSS_ABSOLUTE, PHI_LOSS_HINGE};
    for (int k = 0; k < 2; k++) {
        kernel_case problem = plain_case(300, PHI_KERNEL_LAPLACIAN, losses[k], 100);
        problem.options.tolerance = 1e-10;
        assert_solved(context, &problem);
    }
    phi_context_free(context);
}

TestOnDevices(control, refusals)
{
    phi_context *context = test_context(device, 24000);
    kernel_case problem = plain_case(200, PHI_KERNEL_RBF, PHI_LOSS_HINGE, 1);
    watcher seen = {0};
    attach(&problem, &seen);
    phi_model *model = NULL;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "bytes");
    cr_assert(test_suggests(PHI_OPTION_LANDMARKS));
    problem.rows = 10;
    problem.options.solver = PHI_SOLVER_CG;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_UNSUPPORTED,
                   "decomposition");
    cr_assert_eq(seen.calls, 0);
    problem.options.solver = PHI_SOLVER_DECOMPOSITION;
    assert_solved(context, &problem);
    phi_context_free(context);
}

/* Whatever is not refused before the work must fit. */
Test(control, no_memory_limit_fails_a_fit_that_has_begun)
{
    int fitted = 0, refused = 0;
    for (int64_t limit = 20000; limit < 400000; limit += limit / 12) {
        phi_context *context = test_context(ON_CPU, limit);
        kernel_case problem = machine_case(kernel_case_new(130, limit % 2 ? 3 : 70, 1, false, 2),
                                           PHI_LOSS_LOGISTIC, 1, 2);
        watcher seen = {0};
        attach(&problem, &seen);
        phi_model *model = NULL;
        const phi_status status = kernel_case_try(context, &problem, &model);
        cr_assert(status == PHI_OK || (seen.calls == 0 && test_suggests(PHI_OPTION_LANDMARKS)),
                  "%ld: %s", limit, phi_last_error());
        ++*(status == PHI_OK ? &fitted : &refused);
        phi_model_free(model);
        phi_context_free(context);
    }
    cr_assert(fitted > 0 && refused > 0);
}
