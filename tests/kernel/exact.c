/* Exact kernel ridge: every method, on every kind of input, against the reference. */
#include "core/context.h"
#include "reference.h"

#include <math.h>

TestSuite(exact, .timeout = 120);

static const phi_solver solvers[] = {PHI_SOLVER_DUAL_CHOLESKY, PHI_SOLVER_EIGEN, PHI_SOLVER_CG};

TestOnDevices(exact, every_kernel_and_solver_matches_the_reference)
{
    phi_context *context = test_context(device, 0);
    const int variants = KERNEL_KINDS * (device == ON_EMULATOR ? 1 : 12);
    for (int variant = 0; variant < variants; variant++) {
        kernel_case problem = kernel_case_variant(device == ON_EMULATOR ? 13 : 43, variant);
        problem.options.solver = solvers[(variant + variant / KERNEL_KINDS / 3) % 3];
        problem.options.tolerance = 1e-18;
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model = test_fit(context, &x, problem.y, 2, problem.weights, &problem.options);
        cr_assert_eq(test_report(model, 1).solver, problem.options.solver);
        const double *scores = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
        for (int64_t output = 0; output < 2; output++) {
            assert_honest_ridge(&problem, model, output);
            const double *want = reference_ridge(&problem, NULL, output, 0.3).scores;
            for (int64_t i = 0; i < problem.rows; i++)
                ASSERT_NEAR(scores[2 * i + output], want[i], 1e-7);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(exact, the_gap_is_true_wherever_cg_stops)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int passes = 1; passes < 12; passes++) {
        kernel_case problem = kernel_case_new(90, 6, 1, passes & 1, passes);
        problem.options.solver = PHI_SOLVER_CG;
        problem.options.penalty = 0.01;
        problem.options.max_passes = passes;
        problem.options.tolerance = 1e-14;
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED);
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
        cr_assert(test_report(model, 0).passes <= passes + 1);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Two rows far from the origin: refinement solves the rounded K to the last digit. With one column,
 * the model's slope and the best one are sums that long double holds. */
TestOnDevices(exact, the_gap_covers_the_rounding_of_kernel_values)
{
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < 24; variant++) {
        kernel_case problem = kernel_case_new(2, 1, 1, false, 1);
        const double *x = problem.x, *y = problem.y;
        problem.x[0] = 1e7 / 3 * (1 + variant);
        problem.x[1] = x[0] + 1.1;
        problem.options.kernel = PHI_KERNEL_LINEAR;
        problem.options.gamma = PHI_DEFAULT;
        problem.options.penalty = 1;
        phi_model *model = NULL;
        cr_assert(kernel_case_try(context, &problem, &model) <= PHI_NOT_CONVERGED);
        double c[2], b;
        const phi_buffer coefficients = phi_buffer_f64(c, 1, 2),
                         intercept = phi_buffer_f64(&b, 1, 1);
        ASSERT_OK(phi_model_coefficients(model, &coefficients, &intercept));
        const long double w = (long double)c[0] * x[0] + (long double)c[1] * x[1];
        const long double first = y[0] - w * x[0] - b, second = y[1] - w * x[1] - b;
        const double objective = (double)(first * first + second * second + w * w) / 2;
        const double least = pow(y[1] - y[0], 2) / (2 + pow(x[1] - x[0], 2)) / 2;
        cr_assert(1 - least / objective <= test_report(model, 0).gap + 1e-12, "%g against %g",
                  1 - least / objective, test_report(model, 0).gap);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(exact, each_target_may_have_its_own_penalty)
{
    phi_context *context = test_context(device, 0);
    const double alphas[] = {1, 1, 0.01, 30};
    kernel_case problem = kernel_case_new(14, 2, 4, true, 5);
    problem.options.penalties = alphas;
    problem.options.penalty_count = 4;
    problem.options.tolerance = 1e-18;
    problem.options.keep_duals = 1;
    for (int s = 0; s < 3; s++) {
        problem.options.solver = solvers[s];
        phi_model *model = kernel_case_fit(context, &problem);
        for (int64_t k = 0; k < 4; k++) {
            assert_best_ridge(&problem, model, k, 1e-7);
            const double *scores = reference_ridge(&problem, NULL, k, alphas[k]).scores;
            const double *duals = model_duals(model) + k * 14;
            for (int64_t i = 0; i < 14; i++)
                ASSERT_NEAR(duals[i],
                            problem.weights[i] > 0 ? 2 * (problem.y[4 * i + k] - scores[i]) : 0,
                            1e-7);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* A device so slow that the choice of a method matters for few rows. */
static phi_context *slow_context(double f64_flops)
{
    phi_context *context = test_context(ON_CPU, 0);
    context->backend.traits.f64_flops = f64_flops;
    context->backend.traits.f32_flops = 1000 * f64_flops;
    return context;
}

TestOnDevices(exact, a_float32_factor_is_refined_to_float64_accuracy)
{
    phi_context *context = test_context(device, device == ON_CPU ? 140000 : 130000);
    for (int variant = 0; variant < 4; variant += 3) {
        kernel_case problem = kernel_case_new(variant ? 140 : 120, 2, 2, variant, variant);
        problem.options.intercept = variant;
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_report report = test_report(model, 0);
        cr_assert(report.solver == PHI_SOLVER_DUAL_CHOLESKY && isnan(report.log_likelihood));
        assert_best_ridge(&problem, model, 1, 1e-10);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* With float64 so slow, K is kept for the factor and for its refinement. */
Test(exact, a_kept_matrix_gives_the_same_fit)
{
    for (int variant = 0; variant < 3 * KERNEL_KINDS; variant++) {
        phi_context *context = slow_context(1e5);
        kernel_case problem = kernel_case_variant(variant == 0 ? 170 : 40, variant);
        problem.options.solver = variant % 3 == 2 ? PHI_SOLVER_AUTO : solvers[variant % 3];
        phi_model *model = kernel_case_fit(context, &problem);
        if (test_report(model, 1).solver != PHI_SOLVER_CG)
            assert_best_ridge(&problem, model, 1, 1e-9);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
        phi_context_free(context);
    }
}

Test(exact, cg_is_chosen_where_it_is_quicker_and_left_where_it_is_not)
{
    kernel_case problem = kernel_case_new(600, 6, 1, false, 6);
    phi_context *context = slow_context(1e6);
    for (int hard = 0; hard < 2; hard++) {
        problem.options.penalty = hard ? 1e-5 : 10;
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert_eq(test_report(model, 0).solver, hard ? PHI_SOLVER_DUAL_CHOLESKY : PHI_SOLVER_CG);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* No factor fits, and the gap stays near 1 for hundreds of steps. */
Test(exact, cg_outlasts_a_weak_penalty_in_little_memory)
{
    kernel_case problem = kernel_case_new(260, 4, 1, false, 6);
    phi_context *context = test_context(ON_CPU, 100000);
    problem.options.penalty = 1e-7;
    phi_model *model = kernel_case_fit(context, &problem);
    cr_assert(test_report(model, 0).solver == PHI_SOLVER_CG);
    cr_assert(test_report(model, 0).iterations > 400);
    assert_honest_ridge(&problem, model, 0);
    phi_model_free(model);
    phi_context_free(context);
}

/* Under this limit only a float32 factor fits; under the next, none does. */
Test(exact, the_method_follows_the_memory)
{
    enum { ROWS = 600 };
    kernel_case problem = kernel_case_new(ROWS, 4, 1, true, 7);
    problem.options.tolerance = 1e-16;
    const int64_t limits[] = {0, 2000000, 600000};
    phi_model *models[3];
    for (int i = 0; i < 3; i++) {
        phi_context *context = test_context(ON_CPU, limits[i]);
        models[i] = kernel_case_fit(context, &problem);
        const phi_report report = test_report(models[i], 0);
        cr_assert_eq(report.solver, i < 2 ? PHI_SOLVER_DUAL_CHOLESKY : PHI_SOLVER_CG);
        cr_assert_eq(isfinite(report.log_likelihood) != 0, i == 0);
        assert_same_scores(&problem, models[0], models[i], i < 2 ? 1e-9 : 1e-6);
        phi_context_free(context);
    }
    for (int i = 0; i < 3; i++) phi_model_free(models[i]);
}

TestOnDevices(exact, a_forced_factor_that_cannot_fit_is_refused)
{
    phi_context *context = test_context(device, 1 << 20);
    kernel_case problem = kernel_case_new(1000, 2, 1, false, 8);
    phi_model *model = NULL;
    problem.options.solver = PHI_SOLVER_DUAL_CHOLESKY;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "needs");
    cr_assert(test_suggests(PHI_OPTION_LANDMARKS) && test_suggests(PHI_OPTION_SOLVER));
    problem.options.solver = PHI_SOLVER_QR;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_UNSUPPORTED, "auto");
    phi_context_free(context);
}

TestOnDevices(exact, a_matrix_that_is_no_kernel_is_refused)
{
    phi_context *context = test_context(device, 0);
    for (int landmarks = 0; landmarks <= 9; landmarks += 9) {
        kernel_case problem = kernel_case_variant(9, 6);
        phi_model *model = NULL;
        problem.options.landmarks = landmarks;
        for (int64_t at = 0; at < 81; at++) problem.x[at] = 1 - problem.x[at];
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_DATA, "semidefinite");
        problem.x[1] += 0.1;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_DATA, "symmetric");
        problem.rows = 8;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_ARGUMENT, "square");
    }
    phi_context_free(context);
}

/* The targets lie along an eigenvalue of -1e-7, so the system's solution has a negative penalty. */
TestOnDevices(exact, a_negative_penalty_counts_against_the_gap)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(2, 2, 1, false, 1);
    memcpy(problem.x, (double[]){1, 1 + 1e-7, 1 + 1e-7, 1}, 4 * sizeof(double));
    memcpy(problem.y, (double[]){1, -1}, 2 * sizeof(double));
    problem.options.kernel = PHI_KERNEL_PRECOMPUTED;
    problem.options.gamma = PHI_DEFAULT;
    problem.options.penalty = 1e-6;
    for (int s = 0; s < 3; s++) {
        phi_model *model = NULL;
        problem.options.solver = solvers[s];
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED);
        cr_assert_geq(test_report(model, 0).gap, 0.05);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static int cancel_when_told(const phi_progress *progress, void *seconds)
{
    if (progress->expected_seconds > 0) *(double *)seconds = progress->expected_seconds;
    return 1;
}

Test(exact, a_long_fit_is_announced_before_any_work)
{
    phi_context *context = slow_context(1e8);
    for (int64_t rows = 30; rows <= 90000; rows *= 3000) {
        kernel_case problem = kernel_case_new(rows, 2, 1, false, 9);
        double seconds = 0;
        problem.options.progress = cancel_when_told;
        problem.options.progress_state = &seconds;
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
        cr_assert(rows == 30 ? seconds == 0 : seconds > 1, "%g s for %ld rows", seconds, rows);
        cr_assert(rows == 30 || test_report(model, 0).passes == 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static int add_announcements(const phi_progress *progress, void *sums)
{
    ((double *)sums)[0] += progress->expected_seconds > 0;
    ((double *)sums)[1] += progress->expected_seconds;
    return 0;
}

Test(exact, a_selection_is_announced_once_and_as_longer)
{
    phi_context *context = slow_context(1e3);
    double announced[2][2] = {{0}};
    for (int selects = 0; selects < 2; selects++) {
        kernel_case problem = kernel_case_new(30, 2, 1, false, 9);
        problem.options.progress = add_announcements;
        problem.options.progress_state = announced[selects];
        problem.options.penalty_kind = selects ? PHI_PENALTY_AUTO : PHI_PENALTY_ALPHA;
        problem.options.folds = selects ? 3 : 0;
        phi_model_free(kernel_case_fit(context, &problem));
        cr_assert_eq(announced[selects][0], 1);
    }
    cr_assert(announced[1][1] > 4 * announced[0][1]);
    phi_context_free(context);
}
