/* Kinked and nearly kinked losses, by the augmented Lagrangian of their dual (Yan and Li 2019):
 *
 *     smoothed loss(r) = max over low <= a <= high of  a r - loss*(a) - tau (a - multiplier)^2 / 2.
 *
 * That rounds each kink into a quadratic zone, whose width is in proportion to tau. Newton's method
 * minimises the smoothed objective, which closes the gap's mismatch. Then the maximising a become
 * the multipliers and tau falls, which closes the slack. */
#ifndef PHI_SOLVERS_NEWTON_LAGRANGIAN_H
#define PHI_SOLVERS_NEWTON_LAGRANGIAN_H

#include "solvers/methods/newton/working_set.h"

typedef enum phi_lagrangian_phase {
    PHI_ON_PILOT, /* a cold start, on a sample */
    PHI_WIDENING, /* a warm start, which seeks its tau */
    PHI_UPDATING
} phi_lagrangian_phase;

typedef struct phi_lagrangian {
    phi_newton *newton;
    phi_working_set *set;
    phi_array multipliers;
    phi_lagrangian_phase phase;
    bool has_duals; /* the start came with them */
    bool certified; /* since the last step */

    double tau, least_tau;
    double stretch;     /* of tau, where the duals are far smaller than their bounds allow */
    double reach;       /* a working set's radius, in widths of the zone */
    phi_dual_sums sums; /* of the true loss, on the rows in use */
    double slack;       /* theirs, with the duals' bounds cut to their scale if tau is stretched */
    double slack_at_update, least_slack;
    double allowance;    /* at the end of the last step */
    double refuted;      /* the last estimate that a certificate did not bear out */
    double least_proved; /* excess, by the certificates before the last */
    int64_t idle_updates, steps_since_update;
} phi_lagrangian;

/* Whether the loss acts like a kink at the scale of the iterate's output. */
bool phi_needs_lagrangian(const phi_iterate *at);

/* The first step of the driver, and each later one. */
phi_status phi_lagrangian_begin(phi_lagrangian *lagrangian, phi_step *step);
phi_status phi_lagrangian_step(phi_lagrangian *lagrangian, phi_step *step);

/* Whether to let the interior-point method go on: the smoothed loss is nearly least, or is slow to
 * get there. */
bool phi_lagrangian_may_hand_over(const phi_lagrangian *lagrangian);

/* ---- smoothing.c */

/* Of the quadratic zone, in scores. */
double phi_smoothing_width(const phi_lagrangian *lagrangian);

/* Give Newton's method the function for lagrangian->tau, with its kinks moved by `shift`. */
phi_status phi_smoothing_set(phi_lagrangian *lagrangian, double shift);

/* Multipliers from the scores alone: a row on a kink is halfway between its bounds. */
phi_status phi_smoothing_guess_multipliers(phi_lagrangian *lagrangian, double tau);

void phi_smoothing_forget_updates(phi_lagrangian *lagrangian);

/* Sum the true loss and the slack on the rows in use. */
phi_status phi_smoothing_measure(phi_lagrangian *lagrangian);

/* Whether the duals use so little of the zone that the rounding of the scores may decide them. */
bool phi_smoothing_is_too_narrow(const phi_lagrangian *lagrangian);

/* The duals become the multipliers. The kinks move a little to the side of no loss, at the cost of
 * a share of the tolerance, so that the rounding of a score costs no loss. */
phi_status phi_smoothing_update(phi_lagrangian *lagrangian, double tau);

#endif
