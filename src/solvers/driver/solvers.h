/* Solving one problem, for the search and for methods that solve another within a step. */
#ifndef PHI_SOLVERS_SOLVERS_H
#define PHI_SOLVERS_SOLVERS_H

#include "solvers/driver/problem.h"

/* PHI_OK gives a model with a true gap, and its reports say whether that met the tolerance. The
 * problem is unchanged. */
phi_status phi_solve(const phi_problem *problem, phi_model **model);

/* The status that a model's reports add up to, with its message. */
phi_status phi_fit_outcome(const phi_problem *problem, const phi_model *model);

/* Ridge has no use for a start's duals, and would spend a pass on making them. */
static inline bool phi_duals_help_warm_start(const phi_problem *problem)
{
    return problem->options.loss != PHI_LOSS_SQUARE &&
           problem->options.loss != PHI_LOSS_SQUARE_MARGIN;
}

/* out (count x outputs) = the posterior variances at some rows, which carry the model's shift and
 * scale. The model is the context's loaded one, and is an exact kernel ridge. */
phi_status phi_kernel_variances(phi_context *context, const phi_model *model, const phi_rows *rows,
                                phi_array out);

#endif
