/* S times the objective of one output, over the linear functions of some features A:
 *
 *     sum s loss(y, A point) + penalty(w),    point = (w, intercept).
 *
 * Points are on the host, where every rank holds the same bits. With no intercept, theirs stays 0.
 * Arrays as long as the rows are in the backend's memory. */
#ifndef PHI_SOLVERS_OBJECTIVE_PRIMAL_H
#define PHI_SOLVERS_OBJECTIVE_PRIMAL_H

#include "solvers/objective/penalty.h"
#include "solvers/objective/slack.h"
#include "solvers/operators/operator.h"

typedef struct phi_primal {
    phi_context *context;
    phi_operator *features;
    phi_problem problem; /* the operator's, with its rows held */
    int64_t width;

    phi_scored_rows rows; /* the loss; the arrays are scratch space */
    phi_penalty penalty;
    /* Targets far from 0 have this taken off, and so has the intercept of every point. */
    double origin;
    phi_array moved_targets;
    double at_zero; /* the objective of the best constant */

    /* Scratch space: a point, and the sums of `risk`, in the backend's memory and on the host */
    phi_array coefficients, sums;
    double *host_point, *host_sums;
    /* With l1: A' s a on the host, for the duals of the last certificate before it scaled them */
    double *correlations;
} phi_primal;

/* Two classes need only one output. A search may give them one for each fold, and the problem's
 * weights then have a column for each. Only methods/block fits that. */
static inline bool phi_outputs_are_folds(const phi_problem *problem)
{
    return problem->loss.margin && !phi_is_joint(problem) && problem->outputs > 1 &&
           problem->data->labels.class_count == 2;
}

/* Why the problem has no such objective that a duality gap can bound, as in a phi_plan; or NULL. */
const char *phi_primal_obstacle(const phi_problem *problem);

/* Take its memory and equip the operator. It may be counted: see phi_count_bytes_of. */
phi_status phi_primal_create(phi_operator *features, phi_primal *primal);

/* Turn to an output. `point` and `scores` get the best constant. */
phi_status phi_primal_select(phi_primal *primal, int64_t output, double mu, double *point,
                             phi_array scores);

/* Given the scores of the best constant, set primal->rows.duals to its dual variables. Rows that
 * tie on a kink share equally in balancing the others. */
phi_status phi_primal_constant_duals(phi_primal *primal, phi_array scores);

/* Between a point and an output's coefficients in a model. */
phi_status phi_primal_from_model(phi_primal *primal, const phi_model *model, int64_t output,
                                 double *point);
phi_status phi_primal_to_model(phi_primal *primal, const double *point, double *coefficients);

/* out = A point; and out = A' factors, on the host. */
phi_status phi_primal_scores(phi_primal *primal, const double *point, phi_array out);
phi_status phi_primal_adjoint(phi_primal *primal, phi_array factors, double *out);

/* The root mean square of a shifted and scaled column of the problem's own. */
static inline double phi_column_size(const phi_problem *problem, int64_t j)
{
    const double mean =
        problem->moments.means[j] - (problem->host_shift ? problem->host_shift[j] : 0);
    const double deviation = problem->moments.deviations[j];
    return phi_problem_scale(problem, j) * sqrt(mean * mean + deviation * deviation);
}

/* *out = s a for the duals a in primal->rows; it may be in primal->rows.spare. */
phi_status phi_primal_weigh_duals(const phi_primal *primal, phi_array *out);

/* a.b over all ranks; without b, the sum of a. */
phi_status phi_primal_dot(phi_primal *primal, phi_array a, phi_array b, double *dot);

/* Rounding must not split the ranks. So they share the sum of the squares of an array that each
 * has whole; a direction, which must be finite; and a price, which is that of the slowest. */
phi_status phi_primal_squares(phi_primal *primal, phi_array a, double *squares);
phi_status phi_primal_share_direction(phi_primal *primal, double *direction);
phi_status phi_primal_share_seconds(phi_primal *primal, double *seconds);

/* What a gap is relative to, at some objective. */
double phi_primal_scale(const phi_primal *primal, double objective);

#endif
