/* The rows' share of the duality gap. With a dual variable a for each row,
 *
 *     slack = sum s (loss(f) + loss*(-a) + a f) >= 0,
 *
 * where loss* is the conjugate. These work on cached scores f, whatever made them: features or a
 * kernel matrix. Sums cover all ranks, and are in the units of the function's weights. */
#ifndef PHI_SOLVERS_OBJECTIVE_SLACK_H
#define PHI_SOLVERS_OBJECTIVE_SLACK_H

#include "core/context.h"
#include "solvers/objective/objective.h"

/* The arrays have one value for each of the rank's rows, in the backend's memory. */
typedef struct phi_scored_rows {
    phi_context *context;
    phi_row_function function;
    phi_array scores, duals;
    phi_array spare; /* scratch space */
} phi_scored_rows;

/* The largest size of a dual variable. The quantile loss has a longer side and a shorter one. */
static inline double phi_largest_dual(const phi_loss_shape *loss)
{
    return loss->high > -loss->low ? loss->high : -loss->low;
}

/* The terms of one certificate: objective = loss + penalty, and excess = slack + mismatch. */
typedef struct phi_gap_terms {
    double loss, penalty;
    double slack, mismatch;
    double hidden; /* from the excess, by the rounding of the scores */
    double noise;  /* how far that may have moved the objective */
} phi_gap_terms;

/* Move the intercept, and the scores with it, to the least objective within a relative accuracy. */
phi_status phi_best_intercept(const phi_scored_rows *rows, double penalty, double accuracy,
                              double *intercept);

/* The same for some of the rows, whose sum s a must stay at `total`: minimise their loss + total b,
 * to within relative loss + absolute. */
typedef struct phi_intercept_goal {
    double total, relative, absolute;
} phi_intercept_goal;
phi_status phi_search_intercept(const phi_scored_rows *rows, phi_intercept_goal wanted,
                                double *intercept);

/* The loss, the slack, and the weighted sums of the duals of each sign. */
phi_status phi_sum_slack(const phi_scored_rows *rows, phi_dual_sums *sums);

/* A free intercept needs sum s a = 0. Given their sums, shrink the duals of the heavier sign until
 * that holds, which keeps them feasible, and update sums->slack. */
phi_status phi_balance_duals(const phi_scored_rows *rows, phi_dual_sums *sums);

/* Given terms->loss and terms->slack, and the usual error of each score in rows->spare, set
 * terms->hidden and terms->noise. */
phi_status phi_count_score_errors(const phi_scored_rows *rows, phi_gap_terms *terms);

/* What the terms prove, divided by `unit`. No loss is negative, so where the excess would pass the
 * objective, duals of 0 prove more; *zero_duals says so. */
phi_bound phi_bound_of(const phi_gap_terms *terms, double unit, bool *zero_duals);

#endif
