/* Fits at the edge of float64, where the gap must still be true and the search must end. */
#include "problems.h"

#include <float.h>
#include <math.h>

TestSuite(rounding, .timeout = 300);

static phi_model *fit_to_any_end(phi_context *context, const linear_problem *problem)
{
    phi_data *data = problem_data(context, problem);
    phi_model *model = NULL;
    cr_assert_leq(phi_fit(data, &problem->options, &model), PHI_NOT_CONVERGED, "%s",
                  phi_last_error());
    cr_assert_neq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
    phi_data_free(data);
    return model;
}

/* The float64 residuals can all be 0, and the true ones cannot. */
TestOnDevices(rounding, an_exact_fit_allows_for_its_rounded_scores)
{
    phi_context *context = test_context(device, 0);
    for (int seed = 0; seed < (device == ON_EMULATOR ? 1 : 12); seed++) {
        linear_problem problem = make_problem(PHI_LOSS_ABSOLUTE, 6, 1, 0, seed);
        problem.layout = seed % 2 ? PHI_CSR : PHI_ROW_MAJOR;
        problem.options.intercept = 0;
        problem.options.penalty = 1e20;
        for (int64_t i = 0; i < problem.rows; i++) problem.y[i] = 0.7 * problem.x[i];
        phi_model *model = fit_to_any_end(context, &problem);
        const double proved = judge_model(&problem, model, 0).gap, gap = test_report(model, 0).gap;
        cr_assert(proved <= gap, "seed %d: the duals prove %g, not %g", seed, proved, gap);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* The rounding of the intercept is then all the loss there is. */
Test(rounding, an_exact_ridge_fit_allows_for_its_rounded_intercept)
{
    phi_context *context = test_context(ON_CPU, 0);
    double x[] = {1e6 - 1, 1e6, 1e6 + 1}, y[] = {-0.7, 0, 0.7};
    linear_problem problem = make_problem(PHI_LOSS_SQUARE, 3, 1, 0, 0);
    problem.x = x;
    problem.y = y;
    problem.options.solver = PHI_SOLVER_AUTO;
    problem.options.penalty = 1e30;
    phi_model *model = fit_to_any_end(context, &problem);
    const double floor = DBL_EPSILON * 2 * 0.7 * 0.7 / 3, least = 1e-30;
    const double excess = judge_model(&problem, model, 0).objective - least;
    cr_assert(excess > 0 && excess <= test_report(model, 0).gap * floor, "%g", excess / floor);
    phi_model_free(model);
    phi_context_free(context);
}

/* The rows that end on the kink must be moved past it, where rounding costs nothing. */
TestOnDevices(rounding, a_hard_margin_is_proved_at_any_c)
{
    phi_context *context = test_context(device, 0);
    static const unsigned hardships[] = {0, 0, WEIGHTS, SPARSE | FEW_VALUES};
    for (int seed = 0; seed < (device == ON_EMULATOR ? 2 : 60); seed++) {
        const unsigned extra = hardships[seed % 4];
        linear_problem problem =
            make_problem(PHI_LOSS_HINGE, extra ? 40 : 12, extra ? 6 : 3, SEPARABLE | extra, seed);
        for (int digits = 12; digits <= 24; digits += 4) {
            problem.options.penalty = pow(10, digits);
            phi_model *model = fit_problem(context, &problem, PHI_OK);
            const double proved = judge_model(&problem, model, 0).gap;
            cr_assert(proved <= 1e-6, "seed %d, C = 1e%d: %g", seed, digits, proved);
            phi_model_free(model);
        }
    }
    phi_context_free(context);
}

/* Steps go on until the gradient is small, which at such a C it may be by rounding alone. */
Test(rounding, a_gradient_below_its_rounding_proves_nothing)
{
    phi_context *context = test_context(ON_CPU, 0);
    int converged = 0;
    for (int seed = 0; seed < 120; seed++) {
        linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, 50, 3, 0, seed);
        problem.options.penalty = seed % 4 ? 1e26 : 1e23;
        phi_model *model = fit_to_any_end(context, &problem);
        if (test_report(model, 0).stop == PHI_STOP_CONVERGED) {
            const double proved = judge_model(&problem, model, 0).gap;
            cr_assert(proved <= 1e-6, "seed %d: the duals prove %g", seed, proved);
            converged++;
        }
        phi_model_free(model);
    }
    cr_assert_geq(converged, 25);
    phi_context_free(context);
}

/* A bound that was proved at a far higher objective has lost its digits to that. */
Test(rounding, an_early_certificate_does_not_vouch_for_a_tiny_objective)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < 4; seed++) {
        linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, 4, 240, 0, seed);
        for (int64_t at = 0; at < problem.rows * problem.columns; at++)
            problem.x[at] *= pow(1e20, (double)(at % problem.columns) / (double)problem.columns);
        phi_model *model = fit_to_any_end(context, &problem);
        const double proved = judge_model(&problem, model, 0).gap, gap = test_report(model, 0).gap;
        cr_assert(proved <= 1.001 * gap, "seed %d: the duals prove %g, not %g", seed, proved, gap);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(rounding, huge_cells_end_the_search_no_worse_than_a_constant)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < 300; seed++) {
        linear_problem problem =
            make_problem(PHI_LOSS_EXPONENTIAL, 6 + seed % 20, 5 + seed % 7, 0, seed);
        const int64_t cells = problem.rows * problem.columns;
        const double *draws = test_normals(cells, seed);
        for (int64_t at = 0; at < cells; at++) problem.x[at] *= draws[at] > 1.5 ? 1e18 : 1;
        problem.options.solver = seed % 4 ? PHI_SOLVER_NEWTON_CG : PHI_SOLVER_NEWTON;
        problem.options.max_passes = 4000;
        phi_data *data = problem_data(context, &problem);
        phi_model *model = NULL;
        if (phi_fit(data, &problem.options, &model) != PHI_ERROR_RANGE) {
            const phi_report report = test_report(model, 0);
            cr_assert(report.stop != PHI_STOP_MAX_PASSES && report.objective <= 2, "seed %d", seed);
        }
        phi_data_free(data);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Such a cell's own score is rounded coarsely, but lies far from the kink. */
Test(rounding, one_huge_cell_does_not_count_against_the_other_rows)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 60, 2, 0, 1);
    for (int64_t i = 0; i < problem.rows; i++) problem.x[2 * i] += problem.y[i];
    problem.x[0] = 1e12 * problem.y[0];
    problem.options.intercept = 0;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    assert_honest(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}
