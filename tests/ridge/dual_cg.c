/* Conjugate gradients in the dual, which go before a factor on wide sparse rows. */
#include "reference.h"

#include <math.h>

TestSuite(dual_cg, .timeout = 120);

enum { ROWS = 20, COLUMNS = 240, TARGETS = 2 };

/* As if the rows were so many that their products cost more than any number of steps. */
static double seconds_of_many_rows(const phi_work *work, double seconds)
{
    return work->operation == PHI_OP_KERNEL_TILE ? 1e3 : seconds;
}

static phi_model *fit_sparse(phi_context *context, const ridge_case *problem,
                             const phi_fit_options *options, phi_type type)
{
    const phi_matrix dense = ridge_case_x(problem), x = test_convert(&dense, PHI_CSR, type);
    return test_fit(context, &x, problem->y, problem->targets, problem->weights, options);
}

/* A step in the dual reads the rows twice, and one in the primal once. */
static void assert_took_the_dual(const phi_model *model)
{
    const phi_report report = test_report(model, 0);
    cr_assert_eq(report.solver, PHI_SOLVER_CG);
    cr_assert(report.iterations > 3 && report.passes > 2 * (double)report.iterations,
              "%g passes in %lld steps", report.passes, (long long)report.iterations);
}

TestOnDevices(dual_cg, matches_the_reference_and_has_a_true_gap_at_any_tolerance)
{
    phi_context *context = context_with_prices(device, seconds_of_many_rows);
    const double alphas[TARGETS] = {0.02, 3};
    for (int variant = 0; variant < 8; variant++) {
        const bool tight = variant & 4;
        ridge_case problem = ridge_case_new(ROWS, COLUMNS, TARGETS, variant & 1, 300 + variant);
        problem.intercept = variant & 2;
        phi_fit_options options = ridge_case_options(&problem, 1);
        options.penalties = alphas;
        options.penalty_count = TARGETS;
        options.tolerance = tight ? 1e-16 : 1e-2;
        phi_model *model = fit_sparse(context, &problem, &options, variant % 3 ? PHI_F64 : PHI_F32);
        assert_took_the_dual(model);
        for (int k = 0; k < TARGETS; k++)
            assert_matches_reference(&problem, model, k, alphas[k], tight ? 1e-6 : INFINITY);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(dual_cg, rows_that_defeat_it_go_on_in_the_primal_and_not_to_a_factor)
{
    enum { MANY = 400, WIDE = 4000 };
    phi_context *context = context_with_prices(ON_CPU, seconds_of_many_rows);
    double *values = test_normals(MANY * WIDE, 320);
    for (int cell = 0; cell < MANY * WIDE; cell++)
        values[cell] = cell >= MANY / 2 * WIDE ? values[cell - MANY / 2 * WIDE]
                       : values[cell] > 2.4    ? values[cell] - 2.4
                                               : 0;
    const phi_matrix dense = phi_dense_f64(values, MANY, WIDE),
                     x = test_convert(&dense, PHI_CSR, PHI_F64);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.penalty = 1e-10;
    phi_model *model = test_fit(context, &x, test_normals(MANY, 321), 1, NULL, &options);
    const phi_report report = test_report(model, 0);
    cr_assert_eq(report.solver, PHI_SOLVER_CG);
    cr_assert_leq(report.passes, 150, "%g passes", report.passes);
    phi_model_free(model);
    phi_context_free(context);
}

Test(dual_cg, repeated_rows_that_disagree_and_huge_rows_of_no_weight)
{
    phi_context *context = context_with_prices(ON_CPU, seconds_of_many_rows);
    const ridge_case problem = ridge_case_new(ROWS, COLUMNS, 1, true, 310);
    phi_fit_options options = ridge_case_options(&problem, 1e-3);
    options.tolerance = 1e-12;
    memcpy(problem.x + COLUMNS, problem.x, COLUMNS * sizeof(double));
    cr_assert_eq(problem.weights[3], 0);
    for (int j = 0; j < COLUMNS; j++) problem.x[3 * COLUMNS + j] *= 1e150;
    phi_model *model = fit_sparse(context, &problem, &options, PHI_F64);
    const phi_report report = test_report(model, 0);
    cr_assert(report.passes > (double)report.iterations + 12, "it did not begin in the dual");
    assert_matches_reference(&problem, model, 0, 1e-3, 1e-3);
    phi_model_free(model);
    phi_context_free(context);
}
