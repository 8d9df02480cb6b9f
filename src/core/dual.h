/* The dual of a kernel machine in some of its variables, the others being held.
 *
 * Objectives here are P / (2 mu), as in LIBSVM: c' K c / 2 + sum cost loss, where a row's cost is
 * C s and its coefficient c is its cost times its dual variable. While the coefficients sum to 0,
 * the duality gap is the slack: the sum of cost (loss - the bound that the dual proves on it). */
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
    double slack;       /* a NaN is kept */
    double total, size; /* sum c, and sum |c| */
    double free_count; /* of the variables between their bounds; all, if the dual is no quadratic */
    double support_count;
    double violation;     /* the steepest slope of dual_math.h's, and at least 0 */
    double largest_score; /* in size */
} phi_dual_survey;

/* Pair steps come in runs of this many. Each run ends by moving the intercept to about where the
 * slack is least, and measuring that. */
enum { PHI_PAIR_RUN = 128 };

typedef struct phi_pair_goal {
    phi_loss_shape aim; /* the loss that the steps minimise: the true one, but for its kinks */
    double slack;       /* of the true loss: stop at or under this, */
    int64_t runs;       /* or after so many runs, at least 1 */
} phi_pair_goal;

typedef struct phi_pair_result {
    double slack;
    double shift; /* of the intercept */
    int64_t steps;
    int64_t stuck; /* 1 if no step could gain, else 0 */
} phi_pair_result;

/* The vectors, as long as the problem, that pair steps work in. */
enum { PHI_PAIR_VECTORS = 4 };

#endif
