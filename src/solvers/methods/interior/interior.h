/* A primal-dual interior-point method for a loss with one kink or sharp bend (Mehrotra 1992), on
 * the rows near it (Jung, O'Leary and Tits 2008). With the curvatures D of rows.h, a step solves
 *
 *     (A' s D A + 2 l2 I) direction = A' s (the duals' changes if the scores stayed) - gradient.
 *
 * It takes over from Newton's method, whose steps stop at every row that enters the quadratic zone.
 * It needs a few times fewer factors, and reads all the rows in each step. */
#ifndef PHI_SOLVERS_INTERIOR_INTERIOR_H
#define PHI_SOLVERS_INTERIOR_INTERIOR_H

#include "solvers/methods/interior/rows.h"
#include "solvers/methods/newton/newton.h"

typedef struct phi_interior {
    phi_newton *newton; /* whose point, gradient and factor it borrows */
    phi_array list;     /* rows.list, in the backend's memory */
    phi_interior_rows rows;
    double *score_changes;    /* host: of the listed rows, along the direction */
    double *spare_direction;  /* host */
    bool allocated, has_room; /* that was tried, and it succeeded */

    bool tried, active;  /* for this output */
    double least_excess; /* at the last progress */
    int64_t idle_steps;
} phi_interior;

/* Whether it can serve, and is priced below the steps that it would save. */
bool phi_interior_pays(const phi_newton *newton);

/* Become active at Newton's point, on all rows; unless it lacks the memory, or a row in the zone.
 */
phi_status phi_interior_start(phi_interior *interior, phi_newton *newton);

/* Move the point, the scores, the duals and the gradient, and stop being active if that no longer
 * helps. If it is abandoned, the first three stay as they were, and the operator may be narrowed.
 */
phi_status phi_interior_step(phi_interior *interior, phi_step *step);

#endif
