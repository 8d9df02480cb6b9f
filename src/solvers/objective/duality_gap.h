/* The duality gap. For feasible dual variables a, with sum s a = 0 if there is an intercept,
 *
 *     objective - least objective <= slack + mismatch,
 *
 * where the slack is the loss's share (slack.h, which serves a kernel matrix too) and the mismatch
 * is the penalty's, at v = A' s a (penalty.h). No term is negative, so nothing cancels. With l1,
 * the duals are also scaled until max |v_j| <= l1, and the better of the two bounds is taken. */
#ifndef PHI_SOLVERS_OBJECTIVE_DUALITY_GAP_H
#define PHI_SOLVERS_OBJECTIVE_DUALITY_GAP_H

#include "solvers/objective/primal.h"

/* A point, and whatever the caller already has for it. None of it is changed. */
typedef struct phi_evidence {
    const double *point;
    double tolerance;       /* the gap that is hoped for; it sets the intercept's accuracy */
    phi_array scores;       /* optional: from the rows, not from a running sum */
    phi_array duals;        /* optional: feasible ones; else the loss's slopes are taken */
    const double *gradient; /* optional: the penalty's less A' s duals, from the rows */
} phi_evidence;

/* Prove the point, with its best intercept, as one output. The proof's arrays are the primal's
 * scratch space. */
phi_status phi_duality_gap(phi_primal *primal, const phi_evidence *evidence, phi_proof *proof);

#endif
