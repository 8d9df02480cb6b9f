/* A primal-dual interior-point method for a loss with one kink (Mehrotra 1992), on the rows near it
 * (Jung, O'Leary and Tits 2008). With the curvatures D of rows.h, a step solves
 *
 *     (A' s D A + 2 l2 I) direction = A' s (the duals' changes if the scores stayed) - gradient.
 *
 * It takes over from the augmented Lagrangian, whose steps stop at every row that enters the zone.
 * It needs a few times fewer factors, and reads all the rows in each step. */
#ifndef PHI_SOLVERS_INTERIOR_INTERIOR_H
#define PHI_SOLVERS_INTERIOR_INTERIOR_H

#include "solvers/methods/interior/rows.h"
#include "solvers/methods/newton/working_set.h"

typedef struct phi_interior {
    phi_working_set *set; /* it borrows the list, and Newton's point, gradient and factor */
    phi_interior_rows rows;
    double *score_changes;    /* host: of the listed rows, along the direction */
    double *spare_direction;  /* host */
    bool allocated, has_room; /* that was tried, and it succeeded */
} phi_interior;

/* Whether it can serve, and is priced below the steps that it would save. */
bool phi_interior_pays(const phi_working_set *set);

/* Start from Newton's point and duals, on all rows. It may lack the memory, or a row in the zone.
 */
phi_status phi_interior_start(phi_interior *interior, phi_working_set *set, bool *started);

/* Take the scores and the gradient afresh. */
phi_status phi_interior_refresh(phi_interior *interior);

/* Move the point, the scores, the duals and the gradient. If it is abandoned, the first three stay
 * as they were, and the operator may be left narrowed. */
phi_status phi_interior_step(phi_interior *interior, bool *moved);

#endif
