/* A fixed design, reduced to the spectrum of its covariance. */
#ifndef PHI_THEORY_RIDGE_RISK_H
#define PHI_THEORY_RIDGE_RISK_H

#include "core/data.h"

#include <phirisk/theory.h>

struct phi_ridge_risk {
    phi_ridge_risk_options options;
    phi_ridge_risk_info info;
    phi_context *context;
    phi_matrix x;
    double *truth;       /* with an intercept of 0 at its end */
    double *eigenvalues; /* info.rank of them, descending */
    double *loadings;    /* the true coefficients in the basis of eigenvectors */
    double trace, truth_length;
    phi_arena arena;
};

/* Fill the rank, the eigenvalues and the loadings. Call it inside phi_enter_data. */
phi_status phi_design_spectrum(phi_data *design, phi_ridge_risk *risk);

#endif
