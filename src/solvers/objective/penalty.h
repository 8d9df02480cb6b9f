/* The penalty R(w) = l2 |w|^2 + l1 |w|_1, on `width` coefficients on the host. Its conjugate is
 *
 *     R*(v) = sum max(|v_j| - l1, 0)^2 / (4 l2),
 *
 * which for l2 = 0 is the constraint max |v_j| <= l1. The duality gap and the methods on features
 * know the penalty only through these functions. */
#ifndef PHI_SOLVERS_OBJECTIVE_PENALTY_H
#define PHI_SOLVERS_OBJECTIVE_PENALTY_H

#include "solvers/linalg/host_vector.h"

#include <math.h>

typedef struct phi_penalty {
    int64_t width;
    double l2, l1;
} phi_penalty;

static inline double phi_penalty_value(const phi_penalty *penalty, const double *w)
{
    double sizes = 0;
    for (int64_t j = 0; penalty->l1 > 0 && j < penalty->width; j++) sizes += fabs(w[j]);
    const double squares = penalty->l2 > 0 ? phi_dot(w, w, penalty->width) : 0;
    return penalty->l2 * squares + penalty->l1 * sizes;
}

/* The largest share of v, up to 1, at which the conjugate is 0. */
double phi_penalty_feasible_share(const phi_penalty *penalty, const double *v);

/* The penalty's share of the duality gap at share v: R(w) + R*(share v) - share v.w. */
double phi_penalty_mismatch_at(const phi_penalty *penalty, const double *w, const double *v,
                               double share);

/* ---- Of the part l2 |w|^2 alone */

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
