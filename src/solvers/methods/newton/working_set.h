/* Some of the rows, which Newton's method takes for all: a pilot sample, whose minimum is a cheap
 * start; or the rows near a kink. While the point moves little, the others keep their dual
 * variables and only tilt the function, so they need not be read. */
#ifndef PHI_SOLVERS_LINEAR_WORKING_SET_H
#define PHI_SOLVERS_LINEAR_WORKING_SET_H

#include "solvers/methods/newton/newton.h"

typedef struct phi_working_set {
    bool usable, active;
    double radius;    /* in scores: how far beyond the band its rows lie */
    double share;     /* of all rows */
    int64_t kept;     /* on all ranks */
    int64_t capacity; /* on this rank */
    double first_passes;
    int64_t first_step;

    phi_array list;
    phi_array scores, first_scores, targets, weights, multipliers, leverages;
    double *first_point, *tilt;
} phi_working_set;

/* Does nothing if the operator cannot be narrowed, or there is no room. */
phi_status phi_working_set_create(phi_search *search, phi_working_set *set);

/* Confine Newton's method to a pilot sample, if it starts cold and there are rows enough. */
phi_status phi_working_set_enter_pilot(phi_working_set *set, phi_newton *newton,
                                       double rows_a_column);

/* Confine Newton's method to the rows within `radius` of the band, if they are few enough. */
phi_status phi_working_set_enter(phi_working_set *set, phi_newton *newton, phi_array multipliers,
                                 double radius);

/* The root mean square change of the set's scores since it was entered. */
phi_status phi_working_set_drift(phi_working_set *set, phi_search *search, double *drift);

/* Its cost since then, in passes over all rows. */
double phi_working_set_work(const phi_working_set *set, const phi_newton *newton);

/* Return to all rows, with the point where it is, but with no scores or gradient. */
phi_status phi_working_set_drop(phi_working_set *set, phi_newton *newton, phi_array multipliers);

/* Return to all rows, keeping as much of the move as they bear out.
 * @param first_loss  Their summed loss at the point of entry; NaN if it is not known. */
phi_status phi_working_set_leave(phi_working_set *set, phi_newton *newton, phi_array multipliers,
                                 double first_loss);

/* Minimise the search's own loss, which is smooth, and certify. */
phi_status phi_solve_smooth(phi_newton *newton, phi_working_set *set);

#endif
