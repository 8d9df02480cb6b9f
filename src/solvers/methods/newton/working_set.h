/* Some of the rows, which Newton's method takes for all: a pilot sample, whose minimum is a cheap
 * start; or the rows near a kink. While the point moves little, the others keep their dual
 * variables and only tilt the function, so they need not be read. */
#ifndef PHI_SOLVERS_NEWTON_WORKING_SET_H
#define PHI_SOLVERS_NEWTON_WORKING_SET_H

#include "solvers/methods/newton/newton.h"

/* It is in use while newton->narrowed is set. */
typedef struct phi_working_set {
    phi_newton *newton;
    bool usable;
    double radius;    /* in scores: how far beyond the quadratic zone its rows lie */
    double share;     /* of all rows */
    int64_t kept;     /* on all ranks */
    int64_t capacity; /* on this rank */

    phi_array list;
    phi_array scores, targets, weights, multipliers, leverages;
    double *tilt;

    /* As it was entered */
    phi_row_function function;
    phi_array first_scores;
    double *first_point, first_passes;
    int64_t first_step;
} phi_working_set;

/* Does nothing if the operator cannot be narrowed, or there is no room. */
phi_status phi_working_set_create(phi_newton *newton, phi_working_set *set);

/* Confine Newton's method to a pilot sample, if it starts cold and there are rows enough. */
phi_status phi_working_set_enter_pilot(phi_working_set *set, double rows_a_column);

/* Confine Newton's method to the rows within `radius` of the zone, if they are few enough. */
phi_status phi_working_set_enter(phi_working_set *set, double radius);

/* The root mean square change of the set's scores since it was entered. */
phi_status phi_working_set_drift(phi_working_set *set, double *drift);

/* Its cost since then, in passes over all rows. */
double phi_working_set_work(const phi_working_set *set);

/* Return to all rows, with the point where it is, but with no scores or gradient. */
phi_status phi_working_set_drop(phi_working_set *set);

/* Return to all rows, keeping as much of the move as they bear out.
 * @param first_loss  Their summed loss at the point of entry; NaN if it is not known. */
phi_status phi_working_set_leave(phi_working_set *set, double first_loss);

/* ---- smooth.c: one step of the driver for the iterate's own loss, which is smooth */

phi_status phi_smooth_begin(phi_working_set *set, phi_step *step);
phi_status phi_smooth_step(phi_working_set *set, phi_step *step);

#endif
