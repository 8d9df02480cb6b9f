/* A block of dual variables, with their kernel matrix in the backend's memory. */
#ifndef PHI_SOLVERS_MACHINE_BLOCK_H
#define PHI_SOLVERS_MACHINE_BLOCK_H

#include "solvers/kernel/training.h"
#include "solvers/machine/subproblem.h"

enum { PHI_BLOCK_VECTORS = 16 };

typedef struct phi_block_problem {
    const phi_training *training;
    int64_t capacity;
    phi_subproblem rows;
    phi_points points;
    phi_array kernel;
    double seconds; /* the nominal time of all the work done here */

    phi_array factor, panel, list, vectors;
    double *work[PHI_BLOCK_VECTORS]; /* host: for whichever method is running */
    int64_t *chosen;
} phi_block_problem;

/* The backend memory that a block takes. */
double phi_block_bytes(int64_t capacity);

/* What the backend needs beside it, however small its scratch space: a few dozen rows at once. */
double phi_least_tile_bytes(const phi_problem *problem);

/* Allocates in the scratch arena. */
phi_status phi_block_new(const phi_training *training, phi_context *host, int64_t capacity,
                         phi_block_problem *block);

/* Make the block the rows of `whole` at these ascending places. */
phi_status phi_block_load(phi_block_problem *block, const phi_subproblem *whole,
                          const int64_t *places, int64_t count);

/* out = K v, on the host. */
phi_status phi_block_product(phi_block_problem *block, const double *v, double *out);

/* For the first `count` chosen rows: sides = inverse(K + diag(shifts)) sides, which are on the host
 * and have at most two columns. *solved is false if that is not positive definite. */
phi_status phi_block_solve(phi_block_problem *block, int64_t count, const double *shifts,
                           phi_array sides, bool *solved);

/* The nominal times of those two. */
double phi_block_product_seconds(const phi_backend *backend, int64_t count);
double phi_block_solve_seconds(const phi_backend *backend, int64_t count);

#endif
