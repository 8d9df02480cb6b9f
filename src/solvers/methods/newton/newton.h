/* One Newton iteration, for any smooth function of the form
 *
 *     sum s loss(scores) + lambda |w|^2 + tilt.point:
 *
 * a smooth loss, or a kinked one under the augmented Lagrangian, on all rows or a working set. */
#ifndef PHI_SOLVERS_LINEAR_NEWTON_H
#define PHI_SOLVERS_LINEAR_NEWTON_H

#include "solvers/methods/newton/hessian.h"

#include <math.h>

/* Directions are found by `method`, until that has cost `patience` seconds; then by a factor. */
typedef struct phi_newton_plan {
    phi_solver method;
    double patience;
} phi_newton_plan;

static inline bool phi_plan_factorises(phi_newton_plan plan)
{
    return plan.method == PHI_SOLVER_NEWTON || isfinite(plan.patience);
}

/* Tells progress from the noise of rounding. */
typedef struct phi_stall_watch {
    double decrease, least_mismatch; /* since progress was last seen */
    int64_t idle_steps;
    double objective; /* the least that was announced by then */
    double promised;  /* the objective that would bear out the last step */
} phi_stall_watch;

/* Curvature that is lent to the rows around the band: see halo.c. */
typedef struct phi_halo {
    double strength; /* 0 for none */
    double decrease; /* the largest of the last few steps */
} phi_halo;

typedef struct phi_newton {
    phi_search *search;
    phi_newton_plan plan;
    phi_solver method;

    phi_row_function function;
    phi_array scores;   /* of search->point, on the rows that the operator now has */
    bool narrowed;      /* those are only some of the rows */
    const double *tilt; /* host; NULL for zeros */

    double *gradient, *earlier_gradient, *direction;
    double loss, mismatch; /* the summed loss is NaN where it is not known */
    double size;           /* of the augmented Lagrangian on all rows, roughly */
    bool fresh;            /* the scores came from the rows, not from a running sum */

    double length, decrease; /* of the last step; the decrease is an estimate */
    double contraction;      /* of the mismatch in the last step */
    phi_stall_watch stall;

    phi_array curvatures;
    phi_halo halo;
    phi_factor factor;
    double passes_at_factor;
    phi_newton_cg cg;
    phi_lbfgs lbfgs;
    double *diagonal; /* host: L-BFGS's first guess */
} phi_newton;

/* The factor must have been planned. */
phi_status phi_newton_create(phi_search *search, phi_newton_plan plan, const phi_factor *factor,
                             phi_newton *newton);

/* Turn to the search's output, on all its rows. */
void phi_newton_begin(phi_newton *newton);

/* Find the gradient and search->duals; forget the past steps; and, for a new function, do both. */
phi_status phi_newton_differentiate(phi_newton *newton);
void phi_newton_forget(phi_newton *newton);
phi_status phi_newton_restart(phi_newton *newton);

/* After a certificate has failed, on all rows: scores that are a running sum may have drifted, so
 * take them afresh, with their loss and gradient. */
phi_status phi_newton_refresh(phi_newton *newton);

/* Factorise the Hessian at the point. */
phi_status phi_newton_refactor(phi_newton *newton);

/* Set newton->direction, the same on every rank. */
phi_status phi_newton_find_direction(phi_newton *newton);

/* Find a direction and move along it. Under the augmented Lagrangian, search->duals follow. */
phi_status phi_newton_step(phi_newton *newton);

/* Take newton->direction, on all rows, or as much of it as lowers the function. The gradient need
 * not be known; it and search->duals follow. */
phi_status phi_newton_jump(phi_newton *newton);

/* Follow a step of the augmented Lagrangian; and, given newton->curvatures, find the halo's. */
void phi_halo_adapt(phi_halo *halo, double length, double decrease);
phi_status phi_halo_curvatures(phi_newton *newton, phi_array out);

/* Whether rounding has stopped the steps from helping. */
bool phi_newton_stalled(const phi_newton *newton);

/* search->duals = what the duals would be after an exact step, to first order. Unlike the duals
 * at the scores, these are free of the scores' rounding. */
phi_status phi_newton_predict_duals(phi_newton *newton);

/* True of the square losses, whose Hessian is the same at every point and for every output. */
static inline bool phi_has_constant_curvature(const phi_loss_shape *loss)
{
    return loss->form == PHI_FORM_QUADRATIC && isinf(loss->low) && isinf(loss->high);
}

/* The loss whose band, where rows have curvature, reaches `radius` further on each side. */
static inline phi_loss_shape phi_loss_widened(phi_loss_shape loss, double radius)
{
    const double inwards = fmin(loss.epsilon, radius);
    loss.epsilon -= inwards;
    loss.low -= (radius + inwards) * loss.inverse_width;
    loss.high += (radius + inwards) * loss.inverse_width;
    return loss;
}

/* The part of an array for all rows that serves those the operator now has. */
static inline phi_array phi_in_use(const phi_newton *newton, phi_array array)
{
    return phi_row_range(array, 0, newton->scores.rows);
}

#endif
