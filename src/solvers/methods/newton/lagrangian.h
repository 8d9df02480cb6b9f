/* Kinked and nearly kinked losses, by the augmented Lagrangian of their dual. */
#ifndef PHI_SOLVERS_LINEAR_LAGRANGIAN_H
#define PHI_SOLVERS_LINEAR_LAGRANGIAN_H

#include "solvers/methods/newton/working_set.h"

#include <math.h>

typedef struct phi_lagrangian {
    phi_newton *newton;
    phi_array multipliers;
    phi_working_set *set;

    double tau, least_tau;
    double stretch;      /* of tau, where the duals are far smaller than their bounds allow */
    double tau_on_entry; /* to the working set */
    double reach;        /* a working set's radius, in widths of the band */
    phi_dual_sums sums;  /* of the true loss, on the rows in use */
    double slack; /* theirs, with the duals' bounds cut to their scale, in a stretched band */
    double slack_at_update, least_excess, refuted;
    int64_t idle_updates, steps_since_update;
} phi_lagrangian;

/* Whether the loss has a kink, or may bend so sharply that it acts like one. */
static inline bool phi_loss_may_kink(const phi_loss_shape *loss)
{
    return (loss->form == PHI_FORM_KINKED || loss->form == PHI_FORM_QUADRATIC) &&
           loss->high < (double)INFINITY;
}

/* Whether it does so at the scale of the search's output. */
bool phi_needs_lagrangian(const phi_search *search);

phi_status phi_lagrangian_create(phi_newton *newton, phi_working_set *set,
                                 phi_lagrangian *lagrangian);

/* Minimise and certify. If `has_duals`, search->duals are a guess at those of the optimum. */
phi_status phi_solve_kinked(phi_lagrangian *lagrangian, bool has_duals);

/* ---- band.c */

double phi_band_width(const phi_lagrangian *lagrangian);

/* Give Newton's method the function for this tau, with its kinks moved by `aim`. */
phi_status phi_band_set(phi_lagrangian *lagrangian, double aim);

/* Multipliers from the scores alone: a row on a kink is halfway between its bounds. */
phi_status phi_band_guess_multipliers(phi_lagrangian *lagrangian, double tau);

void phi_band_forget_updates(phi_lagrangian *lagrangian);

/* Sum the true loss and the slack on the rows in use. */
phi_status phi_band_measure(phi_lagrangian *lagrangian);

/* Whether the duals use so little of the band that the rounding of the scores may decide them. */
bool phi_band_is_lost(const phi_lagrangian *lagrangian);

/* The duals become the multipliers. The new band aims just past the kinks, at a cost of a share of
 * the tolerance, so that the rounding of a score costs no loss. */
phi_status phi_band_update(phi_lagrangian *lagrangian, double tau);

#endif
