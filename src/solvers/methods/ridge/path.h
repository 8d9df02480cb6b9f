/* The errors of ridge along a path of penalties, summed a block of rows at a time. */
#ifndef PHI_SOLVERS_RIDGE_PATH_H
#define PHI_SOLVERS_RIDGE_PATH_H

#include "solvers/methods/ridge/ridge.h"

typedef struct phi_ridge_path {
    phi_ridge *ridge;
    phi_ridge_spectrum spectrum;
    double *mu;
    int64_t count;
    phi_array inverses; /* rank x count: 1 / (values + mu) */
    phi_array loo, rss; /* count x k: the results */
    phi_array strain;   /* count x 1: the sum over rows of 1 / (1 - leverage)^2 */
} phi_ridge_path;

/* Given the spectrum and the penalties, fill in the rest in one pass over the rows. */
phi_status phi_ridge_score_path(phi_ridge_path *path);

#endif
