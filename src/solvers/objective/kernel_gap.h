/* The duality gap on a kernel matrix, in the units of core/dual.h. The coefficients are those of
 * the dual variables, c = cost a, so with sum c = 0 the gap is the slack alone:
 *
 *     c' K c / 2 + sum cost loss(K c + b) - (the dual objective) = slack. */
#ifndef PHI_SOLVERS_OBJECTIVE_KERNEL_GAP_H
#define PHI_SOLVERS_OBJECTIVE_KERNEL_GAP_H

#include "solvers/objective/slack.h"
#include "solvers/operators/operator.h"

typedef struct phi_kernel_gap {
    phi_operator *features;
    phi_array coefficients, scores; /* in the backend's memory; free between certificates */
    double *point, *duals;          /* on the host */
    /* What the last certificate found */
    phi_gap_terms terms;
    double dual_objective;
} phi_kernel_gap;

phi_status phi_kernel_gap_allocate(phi_operator *features, phi_kernel_gap *gap);

/* Prove one output. The rows are all the points, on the host, with feasible duals, and their
 * weights are the costs. They get fresh scores at the best intercept, which is sought from the one
 * given. */
phi_status phi_prove_kernel_gap(phi_kernel_gap *gap, const phi_scored_rows *rows, double mu,
                                double *intercept, phi_proof *proof);

#endif
