/* The quantile loss with an L2 penalty, whose dual variables have an uneven box. */
#include "problems.h"

#include <math.h>

TestSuite(quantile, .timeout = 300);

static const double LEVELS[] = {0.5, 0.9, 0.05, 0.999, 1e-3, 1 - 1e-6, 1e-6};
enum { LEVEL_COUNT = sizeof LEVELS / sizeof *LEVELS };

Test(quantile, random_problems_end_with_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < 140; seed++) {
        linear_problem problem = random_problem(CONVEX_LOSSES * seed + PHI_LOSS_ABSOLUTE, 600, 40);
        problem.options.loss = PHI_LOSS_QUANTILE;
        problem.options.loss_parameter = LEVELS[seed % LEVEL_COUNT];
        phi_model *model = fit_hard_problem(context, &problem);
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(quantile, every_solver_of_kinked_losses)
{
    const phi_solver solvers[] = {PHI_SOLVER_NEWTON, PHI_SOLVER_NEWTON_CG,
                                  PHI_SOLVER_COORDINATE_DESCENT};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 3 * LEVEL_COUNT; k++) {
        linear_problem problem = make_problem(PHI_LOSS_QUANTILE, 100, k % 2 ? 150 : 8,
                                              k % 4 ? SPARSE : WEIGHTS, (uint64_t)k);
        problem.options.loss_parameter = LEVELS[k % LEVEL_COUNT];
        problem.options.solver = solvers[k % 3];
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* There are rows enough for a pilot sample. Those on the fit may count for either side. */
Test(quantile, its_share_of_the_rows_lies_below_the_fit)
{
    enum { ROWS = 20000, COLUMNS = 4 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_QUANTILE, ROWS, COLUMNS, 0, 3);
    for (int k = 0; k < LEVEL_COUNT; k++) {
        problem.options.loss_parameter = LEVELS[k];
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        const double *w = test_coefficients(model);
        double below = 0;
        for (int64_t i = 0; i < ROWS; i++) {
            double score = w[COLUMNS];
            for (int64_t j = 0; j < COLUMNS; j++) score += w[j] * problem.x[i * COLUMNS + j];
            below += problem.y[i] < score;
        }
        ASSERT_NEAR(below, LEVELS[k] * ROWS, COLUMNS + 1);
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}
