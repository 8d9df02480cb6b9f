/* The penalty R(w) = l2 |w|^2, on `width` coefficients on the host. The duality gap and the methods
 * on features know it only through these. */
#ifndef PHI_SOLVERS_OBJECTIVE_PENALTY_H
#define PHI_SOLVERS_OBJECTIVE_PENALTY_H

#include "solvers/linalg/host_vector.h"

typedef struct phi_penalty {
    int64_t width;
    double l2;
} phi_penalty;

static inline double phi_penalty_value(const phi_penalty *penalty, const double *w)
{
    return penalty->l2 * phi_dot(w, w, penalty->width);
}

/* The Hessian is this times the identity. */
static inline double phi_penalty_curvature(const phi_penalty *penalty)
{
    return 2 * penalty->l2;
}

/* The derivative at w along a direction. */
static inline double phi_penalty_slope(const phi_penalty *penalty, const double *w,
                                       const double *direction)
{
    return 2 * penalty->l2 * phi_dot(w, direction, penalty->width);
}

/* out += factor times the gradient at w. */
static inline void phi_penalty_add_gradient(const phi_penalty *penalty, double factor,
                                            const double *w, double *out)
{
    phi_add_multiple(out, factor * 2 * penalty->l2, w, penalty->width);
}

/* The penalty's share of the duality gap, R(w) + R*(v) - v.w for the conjugate R*. It is found from
 * the residual, the gradient at w less v, so that nothing cancels. */
static inline double phi_penalty_mismatch(const phi_penalty *penalty, const double *residual)
{
    return phi_dot(residual, residual, penalty->width) / (4 * penalty->l2);
}

#endif
