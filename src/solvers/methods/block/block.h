/* Preconditioned L-BFGS for a block of outputs (objective/block_primal.h):
 *
 *     point <- point - t inverse(Hessian) gradient.
 *
 * One read of the rows gives the scores, the losses and the gradients of all the outputs at the end
 * of a step. The step is almost always whole, t = 1; where it does not descend, it is shortened.
 * Only the scores are as long as the rows, and only a few numbers for each output reach the host.
 *
 * A softmax is one problem. Against the rest each output is a problem of its own, and leaves the
 * block when it is finished. */
#ifndef PHI_SOLVERS_BLOCK_BLOCK_H
#define PHI_SOLVERS_BLOCK_BLOCK_H

#include "solvers/linalg/lbfgs_block.h"
#include "solvers/methods/block/preconditioner.h"

/* What a pass finds for a column. A softmax's columns each get the sums over all of them, but for
 * the first of these. */
typedef struct phi_block_sums {
    double intercept_slope;
    double loss;
    double squares, gradient_squares; /* of w, and of the gradient in w */
    double start_descent, descent;    /* the gradient at each end of the step, times minus it */
} phi_block_sums;

typedef struct phi_block_iterate {
    phi_block_primal block;
    phi_lbfgs_block lbfgs;
    phi_block_guess guess;
    /* Holds the arrays below, and those of the two above. Against the rest, all of an output's are
     * in one of its columns. */
    phi_array store;
    phi_array point, gradient, trial;
    phi_array results;
    phi_block_sums *at, *ahead; /* host, for each column: at the point, and at the trial */
    double *numbers;            /* host: scratch space, one for each column */
    bool rough;                 /* passes may be in float32 */
    int passes;                 /* counts them */
} phi_block_iterate;

/* For blocks of up to `widest` outputs, with so many pairs. */
phi_status phi_block_iterate_create(phi_operator *features, int64_t widest, int pairs,
                                    phi_block_iterate *iterate);

/* Find the gradient and iterate->at for a new point, and forget the past steps. */
phi_status phi_block_restart(phi_block_iterate *iterate);

/* Take a step by iterate->guess, which must be ready. */
phi_status phi_block_step(phi_block_iterate *iterate);

/* Put the last column in use in the place of this one. The caller then calls phi_block_use. */
phi_status phi_block_drop(phi_block_iterate *iterate, int64_t column);

static inline double phi_block_objective(const phi_block_iterate *iterate,
                                         const phi_block_sums *sums)
{
    return sums->loss + iterate->block.primal.penalty.l2 * sums->squares;
}

/* The relative error of an objective. */
double phi_block_noise(const phi_block_iterate *iterate);

#endif
