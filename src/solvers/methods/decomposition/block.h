/* A block of dual variables, with their kernel matrix, in the backend's memory. */
#ifndef PHI_SOLVERS_MACHINE_BLOCK_H
#define PHI_SOLVERS_MACHINE_BLOCK_H

#include "solvers/methods/decomposition/subproblem.h"
#include "solvers/methods/decomposition/subset.h"

enum { PHI_BLOCK_VECTORS = 16 };

typedef struct phi_block_problem {
    const phi_training *training;
    int64_t capacity;
    int64_t *places; /* among the rows that it was chosen from */
    phi_subproblem rows;
    phi_subproblem start; /* as they were chosen; it has duals and scores of its own */
    phi_subset subset;
    phi_array kernel;
    double seconds; /* the price of all the work done here */

    double *vectors; /* PHI_PAIR_VECTORS, for whichever step is running */
    phi_array factor, panel;

    /* On the host, for Newton's method */
    phi_subproblem copy;
    double *work[PHI_BLOCK_VECTORS];
    int64_t *chosen;
} phi_block_problem;

/* The backend memory that a block takes; and beyond the scratch limit, that its operations do. */
double phi_block_bytes(const phi_context *context, int64_t capacity);
double phi_block_workspace(const phi_problem *problem, int64_t capacity);

/* Allocates in the scratch arena. */
phi_status phi_block_new(const phi_training *training, phi_context *host, int64_t capacity,
                         phi_block_problem *block);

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

/* For the first `count` chosen rows: sides = inverse(K + diag(shifts)) sides, which are on the host
 * and have at most two columns. *solved is false if that is not positive definite. */
phi_status phi_block_solve(phi_block_problem *block, int64_t count, const double *shifts,
                           phi_array sides, bool *solved);

/* The prices of those two. */
double phi_block_product_seconds(const phi_context *context, int64_t count);
double phi_block_solve_seconds(const phi_context *context, int64_t count);

#endif
