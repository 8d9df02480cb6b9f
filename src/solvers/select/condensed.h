/* The square loss sees rows only through their means and covariance. So a fold of many rows and d
 * columns can be replaced by d + 2 rows that have the same, and its path is walked on those. */
#ifndef PHI_SOLVERS_SELECT_CONDENSED_H
#define PHI_SOLVERS_SELECT_CONDENSED_H

#include "solvers/driver/problem.h"

typedef struct phi_condensed {
    phi_data data;
    bool made;
    double error; /* of the covariance, as a share of each column's variance */
    /* The largest mean square of a column as solvers see it, and their sum; a target's largest */
    double largest, trace, target_square;
} phi_condensed;

/* In the scratch arena. It makes nothing unless that applies, leaves `held_bytes` and room for the
 * fits, and is priced well below what it saves so many of them. */
phi_status phi_condense(const phi_problem *problem, int64_t fits, double held_bytes,
                        phi_condensed *condensed);

/* Whether the covariance's rounding stays within the tolerance at the problem's penalties. */
bool phi_condensed_serves(const phi_condensed *condensed, const phi_problem *problem);

/* The same problem on those rows. */
phi_problem phi_on_condensed(phi_condensed *condensed, const phi_problem *problem);

#endif
