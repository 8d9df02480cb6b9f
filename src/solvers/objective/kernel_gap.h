/* The duality gap on a kernel matrix, in the units of core/dual.h. The coefficients are those of
 * the dual variables, c = cost a, so with sum c = 0 the gap is the slack alone:
 *
 *     c' K c / 2 + sum cost loss(K c + b) - (the dual objective) = slack. */
#ifndef PHI_SOLVERS_OBJECTIVE_KERNEL_GAP_H
#define PHI_SOLVERS_OBJECTIVE_KERNEL_GAP_H

#include "solvers/objective/slack.h"
#include "solvers/operators/kernel/training.h"

/* The most outputs that are scored together. More share more of a product, and take more memory. */
enum { PHI_MOST_KERNEL_OUTPUTS = 32 };

/* One output. Its rows are all the points, on the host, with feasible duals; their weights are the
 * costs. */
typedef struct phi_kernel_output {
    phi_scored_rows rows;
    bool stale;            /* the duals have changed since the last certificate */
    double *point, *duals; /* its columns of the gap's arrays */
    /* What the last certificate found */
    phi_gap_terms terms;
    double dual_objective;
    phi_bound bound;
} phi_kernel_output;

/* Each array has a column for each output. */
typedef struct phi_kernel_gap {
    phi_training *training;
    phi_kernel_output *outputs;
    phi_array coefficients, scores; /* in the backend's memory; free between certificates */
    phi_array points, duals;        /* on the host, as in a phi_proof */
} phi_kernel_gap;

phi_status phi_kernel_gap_allocate(phi_training *training, int64_t outputs, phi_kernel_gap *gap);

/* output->point = (c, 0). */
void phi_find_kernel_point(phi_kernel_output *output);

/* Give each stale output, of the first `count`, its point and the scores K c. */
phi_status phi_score_kernel_outputs(phi_kernel_gap *gap, int64_t count);

/* Then prove one of them. Its scores take on the best intercept, which is sought from the one
 * given. It runs on the context of its rows alone. */
phi_status phi_prove_kernel_gap(const phi_training *training, phi_kernel_output *output, double mu,
                                double *intercept);

#endif
