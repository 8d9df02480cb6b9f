/* One Newton iteration, for any smooth function of the form
 *
 *     F(point) = sum s loss(A point) + penalty(w) + tilt.point:
 *
 * a smooth loss, or a kinked one under the augmented Lagrangian, on all rows or a working set. The
 * direction is -inverse(Hessian) gradient, by a factor, by CG or by L-BFGS. The line search works
 * on cached scores. */
#ifndef PHI_SOLVERS_NEWTON_NEWTON_H
#define PHI_SOLVERS_NEWTON_NEWTON_H

#include "solvers/linalg/lbfgs.h"
#include "solvers/methods/newton/hessian.h"

/* Tells progress from the noise of rounding. */
typedef struct phi_stall_watch {
    double decrease, least_mismatch; /* since progress was last seen */
    int64_t idle_steps;
    double objective; /* the least by then */
    double promised;  /* the objective that would bear out the last step */
} phi_stall_watch;

/* Curvature that the Hessian gives to rows that have none: see barrier.c. */
typedef struct phi_barrier {
    double strength; /* 0 for none */
    double decrease; /* the largest of the last few steps */
} phi_barrier;

typedef struct phi_newton {
    phi_iterate at;
    phi_primal *primal; /* the iterate's */
    phi_context *context;
    int64_t size;      /* of a point */
    phi_solver method; /* that finds directions */

    phi_row_function function;
    phi_array scores;   /* of the point, on the rows that the operator now has */
    bool narrowed;      /* those are only some of the rows */
    const double *tilt; /* host; NULL for zeros */
    /* The primal's scratch arrays, by their use within a step */
    phi_array curvatures, trial_scores, spare;

    double *gradient, *earlier_gradient, *direction;
    double loss, mismatch; /* the summed loss is NaN where it is not known */
    double magnitude;      /* of the augmented Lagrangian on all rows, roughly */
    bool outdated;         /* a certificate has replaced the scores that gave the gradient */
    bool predicted;        /* at.duals are those of phi_newton_predict_duals */

    int64_t steps;           /* for this output */
    double length, decrease; /* of the last; the decrease is an estimate */
    double contraction;      /* of the mismatch in the last */
    phi_stall_watch stall;

    phi_barrier barrier;
    phi_factor factor;
    double passes_at_factor;
    phi_newton_cg cg;
    phi_lbfgs lbfgs;
    double *diagonal; /* host: L-BFGS's first guess */
} phi_newton;

phi_status phi_newton_create(phi_operator *features, phi_solver method, phi_newton *newton);

/* Turn to the iterate's own loss, on all its rows. */
void phi_newton_reset(phi_newton *newton);

/* Find the gradient and at.duals; forget the past steps; and, for a new function, do both. */
phi_status phi_newton_differentiate(phi_newton *newton);
void phi_newton_forget(phi_newton *newton);
phi_status phi_newton_restart(phi_newton *newton);

/* Find the gradient that other duals give. */
phi_status phi_newton_take_gradient(phi_newton *newton, phi_array weighted_duals);

/* On all rows: take the scores afresh, with their loss and gradient. */
phi_status phi_newton_refresh(phi_newton *newton);

/* Set newton->direction, the same on every rank. */
phi_status phi_newton_find_direction(phi_newton *newton);

/* Find a direction and move along it. Under the augmented Lagrangian, at.duals follow. */
phi_status phi_newton_step(phi_newton *newton);

/* Take newton->direction, on all rows, or as much of it as lowers the function. The gradient need
 * not be known; it and at.duals follow. */
phi_status phi_newton_jump(phi_newton *newton);

/* Whether rounding has stopped the steps from helping. */
bool phi_newton_stalled(const phi_newton *newton);

/* at.duals = what the duals would be after an exact step, to first order. Unlike the duals at the
 * scores, these are free of the scores' rounding. */
phi_status phi_newton_predict_duals(phi_newton *newton);

/* Follow a step of the augmented Lagrangian; and, given newton->curvatures, find the barrier's. */
void phi_barrier_adapt(phi_barrier *barrier, double length, double decrease);
phi_status phi_barrier_curvatures(phi_newton *newton, phi_array out);

static inline bool phi_is_augmented(const phi_newton *newton)
{
    return newton->function.loss.tau > 0;
}

/* The part of the gap that the gradient makes, with the cost of balancing the duals. */
static inline double phi_newton_excess(const phi_newton *newton)
{
    return newton->mismatch + fabs(newton->gradient[newton->size - 1]) * newton->at.residual_scale;
}

static inline double phi_passes_made(const phi_newton *newton)
{
    return newton->primal->problem.watch->passes;
}

/* The loss whose quadratic zone reaches `radius` further on each side. */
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
