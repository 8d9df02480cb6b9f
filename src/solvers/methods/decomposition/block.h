/* A block of dual variables, with their kernel matrix, in the backend's memory. */
#ifndef PHI_SOLVERS_DECOMPOSITION_BLOCK_H
#define PHI_SOLVERS_DECOMPOSITION_BLOCK_H

#include "solvers/methods/decomposition/subproblem.h"
#include "solvers/operators/kernel/matrix.h"

enum { PHI_BLOCK_VECTORS = 15 };

typedef struct phi_block_problem {
    const phi_training *training;
    int64_t capacity;
    int64_t *places; /* among the rows that it was chosen from */
    phi_subproblem rows;
    phi_subproblem start; /* as they were chosen; it has duals and scores of its own */
    phi_subset subset;
    phi_array kernel, kernel_room;
    bool holds_all; /* `kernel` is the whole of K */
    double seconds; /* the price of its work in this step */

    double *vectors; /* PHI_PAIR_VECTORS, for whichever step is running */
    phi_array factor, panel;

    /* On the host, for Newton's method */
    phi_subproblem copy;
    double *work; /* PHI_BLOCK_VECTORS */
    int64_t *chosen;
} phi_block_problem;

/* The bytes that the operations of such a block take, beyond the scratch limit. */
double phi_block_workspace(const phi_problem *problem, int64_t capacity);

/* Allocates in the scratch arena. */
phi_status phi_block_new(const phi_training *training, phi_context *host, int64_t capacity,
                         phi_block_problem *block);

/* The most free variables that a block keeps, since it must bring some new rows. */
static inline int64_t phi_most_held(int64_t count)
{
    return count - count / 8;
}

/* Make the block `count` of the rows of `whole`, which has been surveyed and loses its spare. */
phi_status phi_block_choose(phi_block_problem *block, const phi_subproblem *whole, int64_t count,
                            uint64_t seed);

/* One of its vectors, as long as its rows. */
static inline phi_array phi_block_vector(const phi_block_problem *block, int64_t number)
{
    return phi_for_rows(&block->rows, block->vectors + number * block->rows.count);
}

/* out = K v, on the host. */
phi_status phi_block_product(phi_block_problem *block, const double *v, double *out);

/* For the first sides.rows chosen rows: sides = inverse(K + diag(shifts)) sides, which are on the
 * host and have at most two columns. *jitter is tried first, and becomes that of phi_factorise. */
phi_status phi_block_solve(phi_block_problem *block, const double *shifts, phi_array sides,
                           double *jitter);

/* The prices of those two. */
double phi_block_product_seconds(const phi_context *context, int64_t count);
double phi_block_solve_seconds(const phi_context *context, int64_t count);

/* ---- The two ways to raise the dual objective within a block. Each leaves feasible duals, with
 * their scores and their survey, that are no worse than those it found. */

typedef struct phi_block_goal {
    double slack;       /* stop once the block's is under this */
    double noise;       /* a change of the objective that rounding could make */
    phi_loss_shape aim; /* the loss to minimise: the true one, but for where its kinks are */
} phi_block_goal;

/* Sequential minimal optimisation, for a quadratic dual. It gives up, with *reached false, once it
 * has taken as long as Newton's method would. */
phi_status phi_improve_by_pairs(phi_block_problem *block, const phi_block_goal *goal,
                                bool *reached);

/* Newton's method, with an augmented Lagrangian where the loss is kinked, or nearly. The block's
 * vectors are on the host meanwhile, and its matrix stays in the backend's memory. */
phi_status phi_improve_by_newton(phi_block_problem *block, const phi_block_goal *goal);

/* A long block lets the caller cancel this often. More often costs more calls of `progress`. */
#define PHI_CHECKPOINT_SECONDS 0.25

/* *last is the reading of the block's seconds at the last checkpoint. */
static inline phi_status phi_block_checkpoint(const phi_block_problem *block, double *last)
{
    if (block->seconds - *last < PHI_CHECKPOINT_SECONDS) return PHI_OK;
    *last = block->seconds;
    return phi_checkpoint(block->training->problem);
}

#endif
