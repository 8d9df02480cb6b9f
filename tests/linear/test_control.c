/* Progress, stopping early, and starting warm. */
#include "problems.h"

#include <math.h>

TestSuite(control, .timeout = 300);

typedef struct method {
    phi_loss loss;
    phi_solver solver;
} method;

static const method METHODS[] = {
    {PHI_LOSS_HINGE, PHI_SOLVER_NEWTON},        {PHI_LOSS_ABSOLUTE, PHI_SOLVER_NEWTON_CG},
    {PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON},     {PHI_LOSS_EXPONENTIAL, PHI_SOLVER_NEWTON_CG},
    {PHI_LOSS_SQUARED_HINGE, PHI_SOLVER_LBFGS}, {PHI_LOSS_HINGE, PHI_SOLVER_COORDINATE_DESCENT}};
enum { METHOD_COUNT = sizeof METHODS / sizeof *METHODS };

static linear_problem problem_for(method chosen)
{
    const bool wide = chosen.solver == PHI_SOLVER_COORDINATE_DESCENT;
    linear_problem problem =
        make_problem(chosen.loss, wide ? 100 : 400, wide ? 200 : 12, SPARSE, 21);
    problem.options.solver = chosen.solver;
    problem.options.standardize = !wide;
    return problem;
}

typedef struct observer {
    const linear_problem *problem;
    phi_context *context;
    int64_t calls, cancel_at; /* 0 never cancels */
    double passes, lowest;
    int64_t memory_used, memory_changes;
} observer;

static int observe(const phi_progress *progress, void *state)
{
    observer *seen = state;
    cr_assert_geq(progress->passes, seen->passes);
    seen->passes = progress->passes;
    if (progress->coefficients && progress->solver != PHI_SOLVER_COORDINATE_DESCENT) {
        const double *zeros = test_allocate(seen->problem->rows, sizeof *zeros);
        const verdict found = judge(seen->problem, 1, progress->mu, progress->coefficients, zeros);
        ASSERT_NEAR(progress->objective, found.objective, 1e-9 * found.objective);
        seen->lowest = fmin(seen->lowest, found.objective);
    }
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(seen->context, &info));
    seen->memory_changes += info.memory_used != seen->memory_used;
    seen->memory_used = info.memory_used;
    return ++seen->calls == seen->cancel_at;
}

static observer watch_fit(phi_context *context, linear_problem problem, int64_t cancel_at)
{
    observer seen = {&problem, context, 0, cancel_at, 0, INFINITY, 0, 0};
    problem.options.progress = observe;
    problem.options.progress_state = &seen;
    phi_model *model = fit_problem(context, &problem, cancel_at ? PHI_CANCELLED : PHI_OK);
    assert_honest(&problem, model);
    const phi_report report = test_report(model, 0);
    if (cancel_at) {
        cr_assert_eq(report.stop, PHI_STOP_CANCELLED);
        cr_assert_leq(report.objective, seen.lowest * (1 + 1e-9));
        cr_assert_leq(report.passes, seen.passes + 4);
    }
    phi_model_free(model);
    seen.problem = NULL;
    return seen;
}

/* Memory changes once to hold the fit, and again as the backend's scratch space first grows. */
Test(control, progress_shows_the_raw_iterate)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++) {
        const linear_problem problem = problem_for(METHODS[k]);
        watch_fit(context, problem, 0);
        const observer seen = watch_fit(context, problem, 0);
        cr_assert_geq(seen.calls, 3);
        cr_assert_eq(seen.memory_changes, 1, "a step allocated");
    }
    phi_context_free(context);
}

Test(control, cancelling_keeps_the_best_point)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++)
        for (int64_t cancel_at = 1; cancel_at <= 2; cancel_at++)
            watch_fit(context, problem_for(METHODS[k]), cancel_at);
    phi_context_free(context);
}

Test(control, spent_passes_give_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++) {
        linear_problem problem = problem_for(METHODS[k]);
        problem.options.tolerance = 1e-10;
        for (int64_t passes = 1; passes <= 5; passes += 2) {
            problem.options.max_passes = passes;
            phi_model *model = fit_problem(context, &problem, PHI_NOT_CONVERGED);
            assert_honest(&problem, model);
            cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
            cr_assert_leq(test_report(model, 0).passes, (double)passes + 4);
            phi_model_free(model);
        }
    }
    phi_context_free(context);
}

Test(control, rounding_ends_the_search_promptly)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++) {
        linear_problem problem = problem_for(METHODS[k]);
        problem.options.tolerance = 1e-11;
        phi_model *tight = fit_problem(context, &problem, PHI_OK);
        problem.options.tolerance = 1e-300;
        phi_model *model = fit_problem(context, &problem, PHI_NOT_CONVERGED);
        assert_honest(&problem, model);
        const phi_report report = test_report(model, 0);
        cr_assert_eq(report.stop, PHI_STOP_ROUNDING);
        cr_assert_leq(report.gap, 1e-13, "method %d: %g", k, report.gap);
        cr_assert_leq(report.passes, 10 * test_report(tight, 0).passes, "method %d: %g", k,
                      report.passes);
        phi_model_free(tight);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Such as times in milliseconds. Taking the offset off again is exact, and gives the optimum. */
Test(control, targets_far_from_zero_end_promptly_with_a_true_gap)
{
    const phi_loss losses[] = {PHI_LOSS_ABSOLUTE, PHI_LOSS_EPS_INSENSITIVE, PHI_LOSS_HUBER};
    phi_context *context = test_context(ON_CPU, 0);
    for (int trial = 0; trial < 24; trial++) {
        const double offset = trial % 2 ? 1e11 : 1.7e12;
        linear_problem problem = make_problem(losses[trial % 3], 100, 3, 0, trial);
        problem.options.penalty = 100;
        problem.options.max_passes = 5000;
        for (int64_t i = 0; i < problem.rows; i++) problem.y[i] += offset;
        phi_data *data = problem_data(context, &problem);
        phi_model *far = NULL;
        cr_assert_leq(phi_fit(data, &problem.options, &far), PHI_NOT_CONVERGED);
        phi_data_free(data);
        const phi_report report = test_report(far, 0);
        double *coefficients = test_coefficients(far);
        coefficients[problem.columns] -= offset;
        for (int64_t i = 0; i < problem.rows; i++) problem.y[i] -= offset;
        const double *no_duals = test_allocate(problem.rows, sizeof *no_duals);
        const double objective = judge(&problem, 0, report.mu, coefficients, no_duals).objective;
        problem.options.tolerance = 1e-9;
        phi_model *near = fit_problem(context, &problem, PHI_OK);
        cr_expect_neq(report.stop, PHI_STOP_MAX_PASSES, "trial %d", trial);
        /* All that is lost is the rounding of the intercept, which costs a smooth loss little. */
        cr_expect_leq(report.gap, losses[trial % 3] == PHI_LOSS_HUBER ? 1e-6 : 2e-5, "trial %d",
                      trial);
        cr_expect_leq(1 - test_report(near, 0).objective / objective, report.gap + 1e-8, "trial %d",
                      trial);
        phi_model_free(far);
        phi_model_free(near);
    }
    phi_context_free(context);
}

Test(control, a_tighter_tolerance_never_gives_a_worse_model)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < 100; seed++) {
        linear_problem problem = random_problem(seed, 300, 20);
        phi_data *data = problem_data(context, &problem);
        phi_model *usual, *tight;
        cr_assert_leq(phi_fit(data, &problem.options, &usual), PHI_NOT_CONVERGED);
        problem.options.tolerance = 1e-30;
        cr_assert_leq(phi_fit(data, &problem.options, &tight), PHI_NOT_CONVERGED);
        cr_assert_leq(test_report(tight, 0).gap, test_report(usual, 0).gap + 1e-14);
        cr_assert_leq(test_report(tight, 0).iterations, 1000);
        phi_model_free(usual);
        phi_model_free(tight);
        phi_data_free(data);
    }
    phi_context_free(context);
}

static double passes_from(phi_context *context, linear_problem problem, const phi_model *start)
{
    problem.options.warm_start = start;
    problem.options.keep_duals = 1;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    assert_honest(&problem, model);
    const double passes = test_report(model, 0).passes;
    phi_model_free(model);
    return passes;
}

Test(control, a_warm_start_pays_off)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 2 * METHOD_COUNT; k++) {
        linear_problem problem = problem_for(METHODS[k / 2]);
        problem.options.keep_duals =
            k % 2 || problem.options.solver == PHI_SOLVER_COORDINATE_DESCENT;
        phi_model *start = fit_problem(context, &problem, PHI_OK);
        const double cold = test_report(start, 0).passes,
                     same = passes_from(context, problem, start);
        cr_assert_leq(same, 0.6 * cold, "method %d: %g passes against %g", k, same, cold);
        problem.options.penalty *= 1.2;
        cr_assert_lt(passes_from(context, problem, start), passes_from(context, problem, NULL),
                     "method %d", k);
        phi_model_free(start);
    }
    phi_context_free(context);
}

/* Its duals are not feasible for the new labels, and its scores overflow the exponential. */
Test(control, a_bad_warm_start_does_no_harm)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++) {
        linear_problem problem = problem_for(METHODS[k]);
        phi_model *start = fit_problem(context, &problem, PHI_OK);
        for (int64_t i = 0; i < problem.rows; i += 25) problem.y[i] = -problem.y[i];
        passes_from(context, problem, start);
        for (int64_t i = 0; i < problem.rows * problem.columns; i++) problem.x[i] *= -1e4;
        passes_from(context, problem, start);
        phi_model_free(start);
    }
    phi_context_free(context);
}

Test(control, a_fit_repeats_bit_for_bit)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < METHOD_COUNT; k++) {
        const linear_problem problem = problem_for(METHODS[k]);
        phi_model *first = fit_problem(context, &problem, PHI_OK);
        phi_model *second = fit_problem(context, &problem, PHI_OK);
        cr_assert_arr_eq(test_coefficients(first), test_coefficients(second),
                         (size_t)(problem.columns + 1) * sizeof(double));
        phi_model_free(first);
        phi_model_free(second);
    }
    phi_context_free(context);
}

/* There the coefficients are nearly 0, and the intercept is all that is left to find. */
Test(control, a_strong_penalty_does_not_slow_coordinate_descent)
{
    static const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_SQUARED_HINGE, PHI_LOSS_HUBER};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 3 * 7; k++) {
        linear_problem problem =
            problem_for((method){losses[k % 3], PHI_SOLVER_COORDINATE_DESCENT});
        const int digits = 3 + k / 3;
        problem.options.penalty = pow(10, -digits);
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        cr_assert(test_report(model, 0).passes <= 30, "%d: %g", k, test_report(model, 0).passes);
        phi_model_free(model);
    }
    phi_context_free(context);
}
