/* Leave-one-out and GCV of linear ridge along a path of penalties, from one spectrum. While bytes
 * are being counted, these only take their memory. */
#ifndef PHI_SOLVERS_SELECT_RIDGE_PATH_H
#define PHI_SOLVERS_SELECT_RIDGE_PATH_H

#include "solvers/driver/method.h"
#include "solvers/operators/covariance/spectrum.h"

typedef struct phi_ridge_path {
    phi_covariance *covariance;
    const phi_spectrum *spectrum;
    const double *mu;
    int64_t count;
    phi_array inverses; /* rank x count: 1 / (values + mu) */
    /* The results, side by side in `sums`, each with `count` rows */
    phi_array sums;
    phi_array loo, rss;      /* a column for each target */
    phi_array amplification; /* the sum over rows of 1 / (1 - leverage)^2 */
} phi_ridge_path;

/* Given the first four members, fill in the rest in one pass over the rows. */
phi_status phi_ridge_score_path(phi_ridge_path *path);

/* ---- ridge_scores.c */

/* Score the task's candidates for mu, and take the best: see phi_choose_penalties. It sets
 * watch->loo_incomplete, and refuses if rounding hides scores that may be the best. */
phi_status phi_ridge_choose(phi_task *task, phi_covariance *covariance,
                            const phi_spectrum *spectrum);
int64_t phi_ridge_most_candidates(const phi_problem *problem);

#endif
