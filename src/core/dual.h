/* The dual of a kernel SVM or its like, restricted to a working set of variables.
 *
 * As in LIBSVM, the objective is P / (2 mu):
 *
 *     c'Kc / 2 + sum cost_i loss(y_i, f_i),    cost_i = C s_i,    c_i = cost_i dual_i
 *
 * While sum c_i = 0, the duality gap is the slack, sum cost_i (loss_i - dual_bound_i). */
#ifndef PHI_CORE_DUAL_H
#define PHI_CORE_DUAL_H

#include "core/loss.h"

typedef struct phi_dual_problem {
    phi_loss_shape loss; /* convex, with tau = 0 */
    bool has_intercept;  /* the sum of the coefficients must then not change */
    int64_t count;
    double *targets; /* +1 or -1 for a margin loss */
    double *costs;   /* above 0 */
    double *duals;   /* feasible */
    double *scores;  /* the intercept included */
} phi_dual_problem;

typedef struct phi_dual_survey {
    double slack;       /* NaN propagates */
    double total, size; /* sum c, and sum |c| */
    double free_count;  /* variables strictly inside their bounds; all, unless the dual is a QP */
    double support_count;
    double violation;     /* the largest KKT violation: see slopes_at */
    double largest_score; /* in magnitude */
} phi_dual_survey;

/* SMO steps between two tests of the slack. Before each test the intercept is moved to about where
 * the slack is least. */
enum { PHI_PAIR_RUN = 128 };

typedef struct phi_pair_goal {
    phi_loss_shape aim; /* the loss that the steps minimise: the true one with its kinks moved */
    double slack;       /* stop once the true loss's slack is at most this, */
    int64_t runs;       /* or after so many runs, at least 1 */
} phi_pair_goal;

typedef struct phi_pair_result {
    double slack;
    double shift; /* of the intercept */
    int64_t steps;
    int64_t stuck; /* 1 if no step could improve the dual, else 0 */
} phi_pair_result;

/* The work vectors that SMO needs, each as long as the problem. */
enum { PHI_PAIR_VECTORS = 4 };

#endif
