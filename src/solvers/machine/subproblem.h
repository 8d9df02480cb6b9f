/* The dual of a kernel machine in some of its variables, the others being held. It is on the host.
 *
 * Objectives here are P / (2 mu), as in LIBSVM: c' K c / 2 + sum cost loss, where a row's cost is
 * C s and its coefficient c is its cost times its dual variable. While the coefficients sum to 0,
 * the duality gap is the slack: the sum of cost (loss - the bound that the dual proves on it). */
#ifndef PHI_SOLVERS_MACHINE_SUBPROBLEM_H
#define PHI_SOLVERS_MACHINE_SUBPROBLEM_H

#include "solvers/problem.h"

#include <math.h>

typedef struct phi_subproblem {
    phi_context *host; /* runs the loss over these vectors, whatever device makes the kernel */
    phi_loss_shape loss;
    bool has_intercept;
    double intercept;
    double total; /* of the coefficients; with an intercept it must not change */
    int64_t count;
    int64_t *positions; /* among the training points, ascending */
    double *targets;    /* +1 or -1 for a margin loss */
    double *costs, *duals;
    double *scores; /* the intercept included */
    double *spare;
} phi_subproblem;

/* What a dual variable may move between without passing a bound or the kink that epsilon makes. */
typedef struct phi_piece {
    double low, high;
} phi_piece;

/* How fast the dual objective grows, over the cost, as a variable rises or falls; minus infinity
 * where it cannot. */
typedef struct phi_slopes {
    double rising, falling;
} phi_slopes;

/* An empty one, with room for `capacity` rows in the scratch arena. */
phi_status phi_subproblem_new(const phi_problem *problem, phi_context *host, int64_t capacity,
                              phi_subproblem *part);

/* Make `part` the rows of `whole` at these ascending places; they may be the same subproblem. */
void phi_subproblem_gather(const phi_subproblem *whole, const int64_t *places, int64_t count,
                           phi_subproblem *part);

phi_row_function phi_subproblem_function(const phi_subproblem *part);

phi_status phi_subproblem_sums(const phi_subproblem *part, phi_dual_sums *sums);

/* Move the intercept, if there is one, and the scores to where `function` is least, give or take
 * what is `negligible`. */
phi_status phi_subproblem_centre(phi_subproblem *part, const phi_row_function *function,
                                 double negligible);

/* Whether the loss is of the family of loss.h, whose dual is a quadratic programme. */
static inline bool phi_is_quadratic(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC;
}

static inline phi_piece phi_dual_range(const phi_subproblem *part, int64_t i)
{
    const phi_loss_shape *loss = &part->loss;
    const bool flipped = loss->margin && part->targets[i] < 0;
    return flipped ? (phi_piece){-loss->high, -loss->low} : (phi_piece){loss->low, loss->high};
}

/* The piece on the side of 0 that `side` is. */
static inline phi_piece phi_dual_piece(const phi_subproblem *part, int64_t i, double side)
{
    phi_piece piece = phi_dual_range(part, i);
    if (part->loss.epsilon > 0) *(side > 0 ? &piece.low : &piece.high) = 0;
    return piece;
}

static inline bool phi_is_free(const phi_subproblem *part, int64_t i)
{
    const double dual = part->duals[i];
    const phi_piece piece = phi_dual_piece(part, i, dual);
    return piece.low < dual && dual < piece.high;
}

/* For a quadratic dual. */
static inline phi_slopes phi_dual_slopes(const phi_subproblem *part, int64_t i)
{
    const phi_loss_shape *loss = &part->loss;
    const phi_piece range = phi_dual_range(part, i);
    const double dual = part->duals[i], target = part->targets[i] * (loss->margin ? loss->kink : 1);
    const double slope = target - part->scores[i] - loss->smoothing * dual;
    const double rising = slope + (dual < 0 ? loss->epsilon : -loss->epsilon);
    const double falling = -slope + (dual > 0 ? loss->epsilon : -loss->epsilon);
    return (phi_slopes){dual < range.high ? rising : -HUGE_VAL,
                        dual > range.low ? falling : -HUGE_VAL};
}

/* The steepest of those slopes, and at least 0. */
double phi_subproblem_violation(const phi_subproblem *part);

#endif
