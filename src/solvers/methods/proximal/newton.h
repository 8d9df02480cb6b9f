/* Proximal Newton steps on a working set (Lee, Sun and Saunders 2014), for
 *
 *     sum s loss(y, A w) + l2 |w|^2 + l1 |w|_1.
 *
 * Each minimises a quadratic model of the loss with the true penalty, and searches towards that
 * point. A kinked loss is smoothed by the augmented Lagrangian of loss.h. Objectives are S times
 * those of P. */
#ifndef PHI_SOLVERS_PROXIMAL_NEWTON_H
#define PHI_SOLVERS_PROXIMAL_NEWTON_H

#include "solvers/driver/method.h"
#include "solvers/methods/proximal/hessian.h"
#include "solvers/objective/slack.h"

typedef struct phi_smoothing {
    bool on;
    double first_width;   /* above 0 if it is to be on from the first step */
    phi_scored_rows rows; /* with the true loss */
    phi_array multipliers;
    double scale;              /* of the residuals of the best constant */
    double width, least_width; /* of the zone that a usual dual uses, as shares of that */
    double usual_dual;
    /* The true slack. Where the duals are far below their bounds it dwarfs the function that
     * Newton's method sees, so it is also summed with the bounds cut to their size. */
    double slack, cut_slack;
    double slack_at_update;
} phi_smoothing;

typedef struct phi_proximal {
    phi_context *context;
    phi_operator *features;
    phi_working_columns *set; /* that holds the point's support; or NULL */
    bool starts_whole;        /* its first set is all the columns */
    phi_penalty penalty;
    phi_row_function function; /* smoothed, for a kinked loss */
    double *point;             /* all the coefficients, which follow the set's */
    phi_array scores, duals;   /* the point's; the softmax keeps no duals */
    phi_array curvatures, inverse_totals, spare, row_spare; /* lent to the set */
    phi_array direction;
    bool fresh;  /* the scores came from the rows, not from a running sum */
    double loss; /* of `function` */
    phi_damping damping;
    double seconds; /* the price of the work so far */

    double excess; /* about the gap that Newton's method has yet to close on the set */

    /* Of the last step */
    bool whole, undamped; /* it was not cut; and was hardly damped either */
    double decrease;      /* 0 if rounding hides it */

    bool descended; /* some step has, since phi_proximal_enter */
    phi_smoothing smoothing;

    /* Of the certificates */
    bool surveyed;        /* one has left the point's correlations */
    double *correlations; /* in the shape of the point */
    double milestone;     /* the excess that the last progress reached */
    int idle_proofs;
} phi_proximal;

static inline bool phi_may_need_smoothing(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_KINKED ||
           (loss->form == PHI_FORM_QUADRATIC && !phi_has_constant_curvature(loss));
}

/* Give the set the point, the penalty and the arrays. */
void phi_proximal_enter(phi_proximal *newton);

/* Find the duals, the curvatures, the gradient and the excess at the point. */
phi_status phi_proximal_evaluate(phi_proximal *newton);

/* One step from there, whose subproblem is solved to that excess. */
phi_status phi_proximal_step(phi_proximal *newton, double goal);

/* ---- rounds.c: what the methods share */

void phi_proximal_plan(const phi_operator *features, phi_plan *plan);

/* Begin at the point, whose scores, summed loss and set are those in hand. */
void phi_proximal_start(phi_proximal *newton, const phi_row_function *function, phi_penalty penalty,
                        double loss);

/* One Gram matrix of all the columns serves a square loss at every l1 and for every output. Start
 * with it if it is cheaper than sets, smaller than the rows, and fits in memory. */
phi_status phi_consider_whole_gram(phi_proximal *newton);

/* Fill in the step. False if a certificate must come first, or if it gives up. */
bool phi_proximal_may_step(const phi_proximal *newton, phi_step *step);

/* Change the set if the last certificate calls for that, and minimise over it. */
phi_status phi_proximal_round(phi_proximal *newton, double allowance, int64_t *steps);
phi_status phi_proximal_note_proof(phi_proximal *newton, const phi_bound *found);

/* ---- restricted.c */

/* The excess on the set that is asked for. It stops at the share `enough` of the first excess, once
 * it has cost `seconds`, and else at `least`. */
typedef struct phi_proximal_goal {
    double least, enough, seconds;
} phi_proximal_goal;

/* Minimise over the set's variables. The scores are then fresh. */
phi_status phi_proximal_solve(phi_proximal *newton, phi_proximal_goal goal, int64_t *steps);

/* ---- smoothing.c. An update makes the duals the multipliers; the point must then be evaluated. */

phi_status phi_measure_smoothing(phi_proximal *newton);

/* Whether the duals have become so small that tau is to rise, or that a smooth hinge needs one. */
bool phi_zone_is_unused(const phi_proximal *newton);

/* The first update; and those that keep the width, narrow it and widen it. */
phi_status phi_begin_smoothing(phi_proximal *newton, double width);
phi_status phi_restore_width(phi_proximal *newton);
phi_status phi_narrow_smoothing(phi_proximal *newton);
phi_status phi_widen_smoothing(phi_proximal *newton);

#endif
