/* Candidates for mu and gamma. */
#ifndef PHI_SOLVERS_GRID_H
#define PHI_SOLVERS_GRID_H

#include "solvers/problem.h"

/* The caller's grid as mu, strongest first, in the scratch arena. With none, *count is 0. */
phi_status phi_user_grid(const phi_problem *problem, double **mu, int64_t *count);

/* `count` values from `high` down to `low`, evenly spaced in their logarithm. */
void phi_log_grid(double high, double low, int64_t count, double *grid);

/* The mean squared distance of the scaled rows from their mean, or 1 if that is 0. */
double phi_row_spread(const phi_problem *problem);

/* Gives the least score that a gamma allows; NaN or infinity if it is useless. */
typedef phi_status phi_gamma_scorer(void *state, double gamma, double *score);
enum { PHI_MOST_GAMMAS = 16 };

/* Walk downhill from a gamma that suits the rows' spread, by ever smaller factors. It scores no
 * gamma twice, at most PHI_MOST_GAMMAS in all, and no more after a cancellation. */
phi_status phi_search_gamma(const phi_problem *problem, phi_gamma_scorer *scorer, void *state,
                            double *best);

#endif
