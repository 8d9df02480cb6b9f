#include "solvers/objective/l1_max.h"

#include "solvers/driver/driver.h"
#include "solvers/objective/primal.h"

/* The softmax's duals at a constant are its labels of 0 and 1, less their probabilities. That is a
 * quarter of the duals of the square loss on labels of -1 and 1. */
static const double SOFTMAX_SHARE = 0.25;

static phi_status correlate(phi_primal *primal, int64_t output, bool softmax, phi_array scores)
{
    const phi_problem *problem = &primal->problem;
    phi_array factors;
    PHI_TRY(phi_primal_select(primal, output, 0, primal->host_point, scores));
    if (softmax && !problem->options.intercept)
        PHI_RUN(primal->context, fill, scores, 2 / (double)problem->outputs - 1);
    PHI_TRY(phi_primal_constant_duals(primal, scores));
    PHI_TRY(phi_primal_weigh_duals(primal, &factors));
    return phi_primal_adjoint(primal, factors, primal->host_sums);
}

static phi_status find_largest(phi_problem problem, double *l1)
{
    const bool softmax = phi_is_joint(&problem);
    phi_operator features;
    phi_primal primal;
    phi_array scores;
    problem.l1 = 0;
    if (softmax) problem.loss = phi_loss_shape_of(PHI_LOSS_SQUARE_MARGIN, 0);
    PHI_TRY(phi_new_operator(&problem, &features));
    PHI_TRY(phi_primal_create(&features, &primal));
    PHI_TRY(phi_new_array(problem.context, problem.data->rows, 1, &scores));
    double largest = 0;
    for (int64_t output = 0; output < problem.outputs; output++) {
        PHI_TRY(correlate(&primal, output, softmax, scores));
        for (int64_t j = 0; j < primal.width; j++)
            largest = fmax(largest, fabs(primal.host_sums[j]));
    }
    *l1 = (softmax ? SOFTMAX_SHARE : 1) * largest / problem.moments.total_weight;
    return phi_share_host(problem.context, l1, sizeof *l1);
}

phi_status phi_l1_max(const phi_problem *problem, double *l1)
{
    const phi_arena_block *mark = problem->context->scratch.newest;
    const phi_status status = find_largest(*problem, l1);
    phi_arena_rewind(&problem->context->scratch, mark);
    return status;
}
