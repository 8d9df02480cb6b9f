/* Proximal Newton steps on a working set (Lee, Sun and Saunders 2014), for
 *
 *     sum s loss(y, A w) + l2 |w|^2 + l1 |w|_1.
 *
 * Each minimises a quadratic model of the loss with the true penalty, and searches towards that
 * point. A kinked loss is smoothed by the augmented Lagrangian of loss.h. Objectives are S times
 * those of P. */
#ifndef PHI_SOLVERS_PROXIMAL_NEWTON_H
#define PHI_SOLVERS_PROXIMAL_NEWTON_H

#include "solvers/methods/proximal/hessian.h"
#include "solvers/objective/slack.h"

typedef struct phi_proximal {
    phi_context *context;
    phi_working_columns *set;
    phi_penalty penalty;
    phi_row_function function; /* smoothed, for a kinked loss */
    double *point;             /* all the coefficients, which follow the set's */
    phi_array scores, duals;   /* the point's; the duals only for a kinked loss */
    phi_array curvatures, inverse_totals, spare, row_spare; /* lent to the set */
    phi_array direction;
    bool fresh;  /* the scores came from the rows, not from a running sum */
    double loss; /* of `function` */
    phi_damping damping;
    double seconds; /* the price of the work so far */

    /* Of the last step */
    double length, decrease;

    /* A kinked loss. The scored rows have the true one. */
    bool kinked;
    phi_scored_rows rows;
    phi_array multipliers;
    double tau, least_tau, slack_at_update;
} phi_proximal;

/* Whether the Hessian is the same at every point. */
static inline bool phi_is_quadratic(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_QUADRATIC && isinf(loss->low) && isinf(loss->high);
}

/* Give the set the point, the penalty and the arrays. */
void phi_proximal_enter(phi_proximal *newton, phi_working_columns *set);

/* Find the duals, the curvatures and the gradient at the point; *excess estimates the gap that
 * Newton's method has yet to close on the set. */
phi_status phi_proximal_evaluate(phi_proximal *newton, double *excess);

/* One step from there, whose subproblem is solved to that excess. */
phi_status phi_proximal_step(phi_proximal *newton, double goal);

/* ---- restricted.c */

/* The excess on the set that is asked for. It stops at the share `enough` of the first excess, once
 * it has cost `seconds`, and else at `least`. */
typedef struct phi_proximal_goal {
    double least, enough, seconds;
} phi_proximal_goal;

/* Smooth a kinked loss around the duals, so much that the slack is about `slack`. */
phi_status phi_proximal_begin_smoothing(phi_proximal *newton, double slack);

/* Minimise over the set's variables. The scores are then fresh. */
phi_status phi_proximal_solve(phi_proximal *newton, phi_proximal_goal goal, int64_t *steps);

#endif
