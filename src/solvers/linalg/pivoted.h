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
    /* F may be stored in panels: see phi_pivoted_next_panel. All else then refers to the last. */
    phi_array whole;
    int64_t earlier; /* the columns of the panels before it */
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

/* The backend memory beside a factor, or panel, of `most` columns. */
double phi_pivoted_bytes(int64_t size, int64_t most);

/* `factor` is room for F, with a row for each point. */
phi_status phi_pivoted_new(const phi_weighted_kernel *matrix, phi_array factor, uint64_t seed,
                           phi_arena *arena, phi_pivoted *pivoted);

/* Add columns until there are `most`, the unexplained diagonal sums to at most `enough`, or every
 * point lies in the pivots' span as far as float64 can tell. */
phi_status phi_pivoted_extend(phi_pivoted *pivoted, const phi_weighted_kernel *matrix, int64_t most,
                              double enough);

/* Go on from a full panel, whose pivots the caller has moved to its top rows. The matrix is then to
 * have only the points of the other rows. */
void phi_pivoted_next_panel(phi_pivoted *pivoted);

/* The columns of F in the panel that starts at column `first`, in the last panel's rows. */
phi_array phi_pivoted_columns(const phi_pivoted *pivoted, int64_t first);

#endif
