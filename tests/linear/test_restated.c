/* Options that the driver restates as another problem. */
#include "problems.h"

#include <math.h>

TestSuite(restated, .timeout = 300);

static linear_problem three_classes(phi_loss loss, unsigned hardships)
{
    linear_problem problem = make_problem(loss, 90, 5, WEIGHTS | hardships, 4);
    for (int64_t i = 0; i < problem.rows; i += 7) problem.y[i] = 7;
    return problem;
}

TestOnDevices(restated, square_margin_as_ridge_has_the_optimum_of_the_other_solvers)
{
    enum { LINEAR, EXACT, LANDMARKS, KINDS };
    phi_context *context = test_context(device, 0), *cpu = test_context(ON_CPU, 0);
    for (int kind = 0; kind < KINDS; kind++) {
        linear_problem problem = three_classes(PHI_LOSS_SQUARE_MARGIN, OFFSETS);
        problem.options.kernel = kind == LINEAR ? PHI_KERNEL_NONE : PHI_KERNEL_RBF;
        problem.options.landmarks = kind == LANDMARKS ? 20 : 0;
        problem.options.tolerance = 1e-8;
        problem.options.keep_duals = 0;
        phi_model *ridge = fit_problem(context, &problem, PHI_OK);
        problem.options.solver = kind == EXACT ? PHI_SOLVER_DECOMPOSITION : PHI_SOLVER_NEWTON;
        phi_model *other = fit_problem(cpu, &problem, PHI_OK);
        for (int64_t k = 0; k < 3; k++) {
            const phi_report ours = test_report(ridge, k), theirs = test_report(other, k);
            cr_assert_neq(ours.solver, theirs.solver);
            ASSERT_NEAR(ours.objective, theirs.objective, 2e-8 * theirs.objective);
            cr_assert(isnan(ours.log_likelihood) && isnan(ours.amplitude));
        }
        phi_model_free(ridge);
        phi_model_free(other);
    }
    phi_context_free(cpu);
    phi_context_free(context);
}

Test(restated, balanced_classes_share_the_total_weight_equally)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = three_classes(PHI_LOSS_LOGISTIC, 0);
    problem.options.balance_classes = 1;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    double totals[9] = {0}, total = 0; /* at each label plus 1 */
    for (int64_t i = 0; i < problem.rows; i++) {
        totals[(int)problem.y[i] + 1] += problem.weights[i];
        total += problem.weights[i];
    }
    for (int64_t i = 0; i < problem.rows; i++)
        problem.weights[i] *= total / 3 / totals[(int)problem.y[i] + 1];
    assert_honest(&problem, model);
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    cr_assert(fabs(info.total_weight - total) <= 1e-12 * total);
    phi_model_free(model);
    phi_context_free(context);
}
