/* Three ways to turn a gradient into a step of Newton's method or an imitation of it. The Hessian
 * is A'HA + 2 lambda I, with no penalty on the intercept. Vectors are on the host. */
#ifndef PHI_SOLVERS_LINEAR_HESSIAN_H
#define PHI_SOLVERS_LINEAR_HESSIAN_H

#include "solvers/linalg/cg.h"
#include "solvers/methods/newton/sampler.h"

/* Stands for the intercept's curvature when no row has any: about one row's. */
static inline double phi_least_curvature(const phi_search *search)
{
    const double rows = (double)search->problem->moments.weighted_rows;
    const double objective = phi_search_scale(search, search->objective);
    return objective / rows / search->residual_scale / search->residual_scale;
}

/* ---- A Cholesky factor of the Hessian, or of an estimate from a sample of the rows */

typedef struct phi_factor {
    phi_array gram, lower;
    phi_sampler sampler;
    double share;       /* of all rows, that are in use */
    double sample_size; /* the rows to take, if there are many more */
    double cholesky_seconds, sampling_seconds;
    double workspace; /* the bytes that an update takes beyond the backend's scratch space */
    bool ready, sampled;
    phi_type arithmetic;   /* of the Gram matrix */
    bool needs_f64;        /* float32 has proved too coarse for this output */
    double lambda, jitter; /* that it was made with */
    double *diagonal;      /* host: of a float32 Gram matrix */
    phi_array variances;   /* of the columns, if they are known */
    double damping;        /* times those, is added to the diagonal of the next factor */
} phi_factor;

/* Planning allocates nothing, and tells what the next update would roughly cost. */
phi_status phi_factor_plan(phi_search *search, phi_factor *factor);
double phi_factor_seconds(const phi_search *search, const phi_factor *factor);
double phi_factor_bytes(const phi_search *search);

phi_status phi_factor_create(phi_search *search, phi_factor *factor);
void phi_factor_forget(const phi_search *search, phi_factor *factor);
/* Factorise for H = diag(curvatures + halo). Both are spoilt, and the halo is optional. */
phi_status phi_factor_update(phi_search *search, phi_factor *factor, phi_array curvatures,
                             phi_array halo);
/* Factorise again for the same H and the search's lambda. */
phi_status phi_factor_repenalise(phi_search *search, phi_factor *factor);
/* Judge float32 by a step that the factor gave, and by the slope along it. */
void phi_factor_review(const phi_search *search, phi_factor *factor, const double *step,
                       double slope);
/* vector = inverse(Hessian) vector, in the backend's memory. */
phi_status phi_factor_solve(phi_search *search, const phi_factor *factor, phi_array vector);

/* ---- Conjugate gradients on products with the Hessian */

typedef struct phi_newton_cg {
    phi_search *search;
    phi_cg cg;
    phi_array penalties, diagonal;
    const phi_factor *factor; /* if not NULL, the preconditioner in place of the diagonal */
} phi_newton_cg;

phi_status phi_newton_cg_create(phi_search *search, phi_newton_cg *solver);
/* Solve until the residual is `accuracy` times the gradient, or its mismatch is `enough`. */
phi_status phi_newton_cg_solve(phi_newton_cg *solver, phi_array curvatures, const double *gradient,
                               double accuracy, double enough, double *direction);

/* ---- L-BFGS: corrections to any first guess at the inverse Hessian, from the last few steps */

enum { PHI_LBFGS_PAIRS = 10 };

typedef struct phi_lbfgs {
    int64_t size;
    double *steps, *changes; /* of the point and of the gradient: a ring of pairs */
    double products[PHI_LBFGS_PAIRS], shares[PHI_LBFGS_PAIRS];
    int64_t count; /* pairs taken since it last forgot them */
} phi_lbfgs;

phi_status phi_lbfgs_create(phi_context *context, int64_t size, phi_lbfgs *lbfgs);
void phi_lbfgs_remember(phi_lbfgs *lbfgs, double length, const double *direction,
                        const double *gradient_before, const double *gradient);
/* The two loops. Between them the caller multiplies the vector by its first guess. */
void phi_lbfgs_descend(phi_lbfgs *lbfgs, double *vector);
void phi_lbfgs_ascend(const phi_lbfgs *lbfgs, double *vector);
/* A first guess: the inverse of a diagonal, scaled to agree with the newest pair. */
void phi_lbfgs_guess(const phi_lbfgs *lbfgs, const double *diagonal, double *vector);

#endif
