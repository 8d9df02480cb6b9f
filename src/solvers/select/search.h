/* The one search for mu, l1 and gamma. */
#ifndef PHI_SOLVERS_SELECT_SEARCH_H
#define PHI_SOLVERS_SELECT_SEARCH_H

#include "solvers/driver/problem.h"

/* Choose whatever the problem leaves open, score it if that is asked, and solve. */
phi_status phi_select_and_solve(phi_problem *problem, phi_model **model);

/* Whether leave-one-out can be planned, and is not priced far above choosing on held-out rows. */
phi_status phi_prefers_closed_form(const phi_problem *problem, bool *prefers);

/* How many cold fits a path of so many costs, as each starts from the last. */
static inline double phi_path_fits(double count)
{
    return (count + 1) / 2;
}

/* ---- cross_validation.c */

/* Score the candidates on held-out rows, then fit the best on all rows. */
phi_status phi_cross_validate(const phi_problem *problem, phi_model **model);

/* How many cold fits on all rows that is worth, at one gamma. */
double phi_cross_validation_fits(const phi_fit_options *options);

#endif
