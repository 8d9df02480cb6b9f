/* Two ways to solve with the Hessian A'HA + 2 l2 I, which has no penalty on the intercept. H is the
 * diagonal of the rows' curvatures. */
#ifndef PHI_SOLVERS_NEWTON_HESSIAN_H
#define PHI_SOLVERS_NEWTON_HESSIAN_H

#include "solvers/linalg/cg.h"
#include "solvers/methods/newton/iterate.h"
#include "solvers/methods/newton/sampler.h"

/* Stands for the intercept's curvature when no row has any: about one row's. */
static inline double phi_least_curvature(const phi_iterate *at)
{
    const double rows = (double)at->primal.problem.moments.weighted_rows;
    return phi_iterate_scale(at) / rows / at->residual_scale / at->residual_scale;
}

/* ---- factor.c: a Cholesky factor of the Hessian, or of an estimate from a sample of the rows */

typedef struct phi_factor {
    const phi_operator *features;
    phi_iterate *at;
    phi_array gram, lower;
    phi_sampler sampler;
    double share;       /* of all rows, that are in use */
    double sample_size; /* the rows to take, if there are many more */
    double cholesky_seconds, sampling_seconds;
    double workspace;    /* the bytes that an update takes beyond the backend's scratch space */
    int64_t curved_rows; /* in the last update, before any sampling */
    bool prepared, ready, sampled;
    phi_type arithmetic;  /* of the Gram matrix */
    bool needs_f64;       /* float32 has proved too coarse for this output */
    double ridge, jitter; /* that it was made with: the penalty's curvature, and a share */
    double *diagonal;     /* host: of a float32 Gram matrix */
    phi_array variances;  /* of the columns, if they are known */
    double damping;       /* times those, is added to the diagonal of the next factor */
} phi_factor;

/* A factor with no memory, which can tell its price. */
phi_factor phi_factor_plan(const phi_operator *features);
/* Of the next update, roughly; and of a usual one for a kinked loss. */
double phi_factor_seconds(const phi_factor *factor);
double phi_kinked_factor_seconds(const phi_factor *factor);

phi_status phi_factor_create(phi_iterate *at, phi_factor *factor);
/* Set-up that all outputs share; call it in a step, before the rest. */
phi_status phi_factor_prepare(phi_factor *factor);
void phi_factor_forget(phi_factor *factor);
/* Factorise for H = diag(curvatures + barrier). Both are spoilt, and the barrier is optional. */
phi_status phi_factor_update(phi_factor *factor, phi_array curvatures, phi_array barrier);
/* The same from every row that has curvature. */
phi_status phi_factor_update_unsampled(phi_factor *factor, phi_array curvatures);
/* Factorise again for the same H, if the penalty has changed. */
phi_status phi_factor_repenalise(phi_factor *factor);
/* Judge float32 by a step that the factor gave, and by the slope along it. */
void phi_factor_review(phi_factor *factor, const double *step, double slope);
/* vector = inverse(Hessian) vector, in the backend's memory. */
phi_status phi_factor_solve(phi_factor *factor, phi_array vector);

/* ---- newton_cg.c: conjugate gradients on products with the Hessian */

typedef struct phi_newton_cg {
    phi_iterate *at;
    phi_cg cg;
    phi_array penalties, diagonal;
    phi_factor *factor; /* if not NULL, the preconditioner in place of the diagonal */
} phi_newton_cg;

phi_status phi_newton_cg_create(phi_iterate *at, phi_newton_cg *solver);
/* vector = inverse(Hessian) vector, on the host: until the residual is `accuracy` times the first,
 * or its mismatch is `enough`. */
phi_status phi_newton_cg_solve(phi_newton_cg *solver, phi_array curvatures, double accuracy,
                               double enough, double *vector);

#endif
