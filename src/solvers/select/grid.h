/* Candidates for mu, l1 and gamma. */
#ifndef PHI_SOLVERS_GRID_H
#define PHI_SOLVERS_GRID_H

#include "solvers/select/eigenvalues.h"

/* The caller's grid as mu, strongest first, in the scratch arena. With none, *count is 0. */
phi_status phi_user_grid(const phi_problem *problem, double **mu, int64_t *count);

/* `count` values from `high` down to `low`, evenly spaced in their logarithm. */
void phi_log_grid(double high, double low, int64_t count, double *grid);

/* What the library's own candidates for held-out scores come from. */
typedef struct phi_penalty_scales {
    phi_eigenvalues eigenvalues;
    /* Bounds on the loss's curvature, by which it multiplies them; 1 for the square loss. */
    double most_curvature, least_curvature;
} phi_penalty_scales;

phi_status phi_find_penalty_scales(const phi_problem *problem, phi_penalty_scales *scales);

/* Candidates, strongest first, in the scratch arena. The first `count` go from a mu that leaves w
 * near 0 to one that leaves every direction nearly whole. The others, up to `room`, carry on. */
typedef struct phi_grid {
    double *values;
    int64_t count, room;
} phi_grid;

phi_status phi_own_grid(const phi_problem *problem, const phi_penalty_scales *scales, double gamma,
                        phi_grid *grid);

/* Likewise for l1: the caller's, a path down from where w = 0, or the one that is fixed. */
phi_status phi_l1_grid(const phi_problem *problem, phi_grid *grid);
int64_t phi_l1_count(const phi_fit_options *options);

/* How a candidate ranks if rounding kept its fit from the tolerance: it must win by a standard
 * error, or the user would be better served by one that converges. */
double phi_unproved_score(const phi_problem *problem, const phi_curve_point *point);

/* ---- gamma_search.c */

/* Gives the least score that a gamma allows; NaN or infinity if it is useless. */
typedef phi_status phi_gamma_scorer(void *state, double gamma, double *score);

/* Score the problem's gamma, or the caller's list in ascending order; or else the widths at which
 * the kernel matrix changes, and then refine the best by ever smaller factors. It scores no gamma
 * twice, and no more after a cancellation. */
phi_status phi_search_gamma(const phi_problem *problem, phi_gamma_scorer *scorer, void *state);

/* How many it scores at most, and as a rule. */
int64_t phi_most_gammas(const phi_fit_options *options);
int64_t phi_usual_gammas(const phi_fit_options *options);

#endif
