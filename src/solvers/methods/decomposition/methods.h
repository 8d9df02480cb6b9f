/* The two ways to raise the dual objective within a block. Each leaves feasible duals, with their
 * scores and their survey, that are no worse than those it found. */
#ifndef PHI_SOLVERS_MACHINE_METHODS_H
#define PHI_SOLVERS_MACHINE_METHODS_H

#include "solvers/methods/decomposition/block.h"

typedef struct phi_block_goal {
    double slack;       /* stop once the block's is under this */
    double noise;       /* a change of the objective that rounding could make */
    phi_loss_shape aim; /* the loss to minimise: the true one, but for where its kinks are */
                        /* What the caller is told during a long block */
    int64_t output;
    const phi_report *report;
} phi_block_goal;

#define PHI_PULSE_SECONDS 0.25

/* Let the caller cancel, if the block has worked that long since *told, a reading of its seconds.
 */
static inline phi_status phi_block_pulse(const phi_block_problem *block, const phi_block_goal *goal,
                                         double *told)
{
    if (block->seconds - *told < PHI_PULSE_SECONDS) return PHI_OK;
    *told = block->seconds;
    return phi_problem_progress(block->training->problem, goal->output, goal->report, NULL);
}

/* Sequential minimal optimisation, for a quadratic dual. It gives up, with *reached false, once it
 * has taken as long as Newton's method would. */
phi_status phi_improve_by_pairs(phi_block_problem *block, const phi_block_goal *goal,
                                bool *reached);

/* Newton's method, with an augmented Lagrangian where the loss is kinked, or nearly. The block's
 * vectors are on the host meanwhile, and its matrix stays in the backend's memory. */
phi_status phi_improve_by_newton(phi_block_problem *block, const phi_block_goal *goal);

#endif
