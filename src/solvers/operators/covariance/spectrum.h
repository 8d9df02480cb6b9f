/* C = vectors diag(values) vectors', which gives inverse(C + mu I) for every mu. While bytes are
 * being counted, the functions that make one only take their memory. */
#ifndef PHI_SOLVERS_OPERATORS_COVARIANCE_SPECTRUM_H
#define PHI_SOLVERS_OPERATORS_COVARIANCE_SPECTRUM_H

#include "solvers/operators/covariance/covariance.h"

/* The same on every rank. */
typedef struct phi_spectrum {
    phi_array vectors;  /* d x rank */
    phi_array values;   /* rank x 1 */
    phi_array loadings; /* rank x k: vectors' c */
    double *host_values;
    double smallest, largest;
    /* It is the SVD of a root, less its null directions, and descends. Otherwise it is that of C,
     * which squares the condition number, and ascends. */
    bool of_root;
} phi_spectrum;

/* Of C, in `arena`; its price is that of the backend's operations. */
phi_status phi_spectrum_of_covariance(phi_covariance *covariance, phi_arena *arena,
                                      phi_spectrum *spectrum);
phi_price phi_spectrum_price(const phi_problem *problem);

/* In the scratch arena: of a root; and of C if that is accurate at mu, or else of a root. */
phi_status phi_spectrum_of_root(phi_covariance *covariance, phi_spectrum *spectrum);
phi_status phi_spectrum_for(phi_covariance *covariance, double mu, phi_spectrum *spectrum);

/* Whether every value, with mu added, keeps several digits. */
bool phi_spectrum_resolves(const phi_spectrum *spectrum, double mu);

#endif
