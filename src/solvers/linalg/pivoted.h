/* Randomly pivoted partial Cholesky: W K W is about F F', from a few of its columns. Each pivot is
 * drawn in proportion to the diagonal that F leaves unexplained. */
#ifndef PHI_SOLVERS_KERNEL_PIVOTED_H
#define PHI_SOLVERS_KERNEL_PIVOTED_H

#include "core/random.h"
#include "solvers/operators/kernel/weighted.h"

/* A point of which a smaller share is unexplained lies in the pivots' span, up to rounding. */
#define PHI_NULL_SHARE 1e-12

typedef struct phi_pivoted {
    phi_array factor; /* F is its first `rank` columns; the pivots' rows are lower triangular */
    int64_t rank;
    int64_t *pivots; /* host: positions among the points, in the order drawn */
    double left;     /* the sum of the unexplained diagonal, after phi_pivoted_extend */
    phi_random random;
    double *diagonal, *unexplained; /* host: one for each point */

    /* Work space for one batch of proposals */
    phi_points proposed;
    phi_array positions, known, block, roots, squares;
    int64_t *proposals;
    double *host_block, *host_vector;
} phi_pivoted;

/* The backend memory that a factor of at most this rank takes. */
double phi_pivoted_bytes(int64_t size, int64_t most);

phi_status phi_pivoted_new(const phi_weighted_kernel *matrix, int64_t most, uint64_t seed,
                           phi_arena *arena, phi_pivoted *pivoted);

/* Add columns until there are `most`, the unexplained diagonal sums to at most `enough`, or every
 * point lies in the pivots' span as far as float64 can tell. */
phi_status phi_pivoted_extend(phi_pivoted *pivoted, const phi_weighted_kernel *matrix, int64_t most,
                              double enough);

#endif
