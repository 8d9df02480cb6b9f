/* The L-BFGS of lbfgs.h for a block of columns in the backend's memory: each column is a problem of
 * its own, or all are one. It never waits. With u = -y / s.y for each pair, and a first guess M,
 *
 *     newest to oldest    a = s.q,  q += a u
 *                         z = M q / (s.y u.M u),  for the newest pair
 *     oldest to newest    z += (a / s.y + u.z) s. */
#ifndef PHI_SOLVERS_LINALG_LBFGS_BLOCK_H
#define PHI_SOLVERS_LINALG_LBFGS_BLOCK_H

#include "solvers/linalg/cg.h"
#include "solvers/linalg/lbfgs.h"

/* The caller provides the arrays, with at least as many columns as it passes later. Columns that
 * are one problem must be packed. */
typedef struct phi_lbfgs_block {
    phi_context *context;
    bool joint;
    int capacity, count; /* of pairs; lower the count to forget the oldest */
    /* Newest first. The step after the last is room for the next direction. */
    phi_array steps[PHI_LBFGS_PAIRS + 1], changes[PHI_LBFGS_PAIRS];
    phi_array inverses[PHI_LBFGS_PAIRS]; /* 1 / s.y: one row */
    phi_array shares;                    /* scratch space: capacity + 1 rows */
} phi_lbfgs_block;

/* *direction = the inverse Hessian times the gradient. The caller may scale its columns, and then
 * subtracts it from the point. `spare` is spoilt. */
phi_status phi_lbfgs_block_direction(phi_lbfgs_block *lbfgs, phi_linear_map guess,
                                     phi_array gradient, phi_array spare, phi_array *direction);

/* Where the caller puts the gradient at the end of that step. The oldest pair may be lost. */
phi_array phi_lbfgs_block_room(phi_lbfgs_block *lbfgs, int64_t columns);

/* Take the step as a pair, and move *gradient on to that room. `products` has s.y for each column,
 * on the host, and is spoilt. If one is not positive, all the pairs are forgotten. */
phi_status phi_lbfgs_block_remember(phi_lbfgs_block *lbfgs, double *products, phi_array *gradient);

#endif
