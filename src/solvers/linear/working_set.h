/* The rows near a kink. While the point moves little, the others keep their dual variables and only
 * tilt the function, so Newton's method need not read them. */
#ifndef PHI_SOLVERS_LINEAR_WORKING_SET_H
#define PHI_SOLVERS_LINEAR_WORKING_SET_H

#include "solvers/linear/newton.h"

typedef struct phi_working_set {
    bool active;
    double radius; /* in scores: how far beyond the band its rows lie */
    double share;  /* of all rows */
    int64_t kept;  /* on all ranks */

    phi_array list;
    phi_array scores, first_scores, targets, weights, multipliers;
    double *first_point, *tilt;
} phi_working_set;

/* Does nothing if the operator cannot be narrowed. */
phi_status phi_working_set_create(phi_search *search, phi_working_set *set);

/* Confine Newton's method to the rows within `radius` of the band, if they are few enough. */
phi_status phi_working_set_enter(phi_working_set *set, phi_newton *newton, phi_array multipliers,
                                 double radius);

/* The root mean square change of the set's scores since it was entered. */
phi_status phi_working_set_drift(phi_working_set *set, phi_search *search, double *drift);

/* Return to all rows, keeping as much of the move as they bear out. */
phi_status phi_working_set_leave(phi_working_set *set, phi_newton *newton, phi_array multipliers);

#endif
