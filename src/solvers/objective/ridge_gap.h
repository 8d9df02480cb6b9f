/* The certificate of ridge, which holds at mu = 0. With g = c - (C + mu I) w,
 *
 *     P - min P = g' inverse(C + mu I) g + (mean residual)^2 <= |g|^2 / mu + (mean residual)^2. */
#ifndef PHI_SOLVERS_OBJECTIVE_RIDGE_GAP_H
#define PHI_SOLVERS_OBJECTIVE_RIDGE_GAP_H

#include "solvers/linalg/cg.h"
#include "solvers/operators/covariance/covariance.h"

/* One output's point, measured by fresh float64 residuals. */
typedef struct phi_ridge_figures {
    double mean_residual; /* 0 with no intercept */
    double risk;
    double squared_norm;     /* |w|^2 */
    double squared_gradient; /* |g|^2 */
    double decrement;        /* g' M g, where M stands for the inverse; or 0 */
} phi_ridge_figures;

/* The decrement is the bound if M is `exact`. Otherwise it is only the distance. No noise is set.
 */
phi_bound phi_ridge_bound(const phi_ridge_figures *figures, double mu, bool exact);

/* A point of linear ridge, and the room to certify it. */
typedef struct phi_ridge_gap {
    phi_covariance *covariance;
    phi_linear_map inverse; /* M; optional */
    bool exact;             /* M is the inverse to several digits */
    bool precise;           /* residuals are taken to more digits than float64 has */

    phi_array mu;      /* 1 x k */
    phi_array iterate; /* (d + 1) x k: w above b */
    phi_array figures;
    phi_ridge_figures *host_figures;
    double *raw; /* host: the iterate as a model holds it */
} phi_ridge_gap;

phi_status phi_ridge_gap_new(phi_covariance *covariance, phi_ridge_gap *gap);

/* Go to the best constant, with no M. */
phi_status phi_ridge_gap_reset(phi_ridge_gap *gap);

/* What is known of the best constant with no pass: its objective, which bounds its excess. */
void phi_ridge_prove_constant(phi_ridge_gap *gap, phi_proof *proof);

/* Go to these slopes, with the intercepts that suit them, and certify that in one pass. It leaves
 * g in `gradient` and, given an M, M g in `step`. `mu` is gap->mu, on the host. */
phi_status phi_ridge_prove(phi_ridge_gap *gap, phi_array slopes, const double *mu,
                           phi_array gradient, phi_array step, phi_proof *proof);

/* Use another bound on g' inverse(C + mu I) g for the point just proved, if that is lower. */
void phi_ridge_tighten(const phi_ridge_gap *gap, int64_t target, double decrement,
                       phi_bound *bound);

#endif
