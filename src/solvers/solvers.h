/* The families of solvers. Each takes a model from phi_problem_new_model and fills in its
 * coefficients, its reports and, if asked, its duals. It returns PHI_OK whenever it leaves a model
 * with a true gap: the reports say whether that met the tolerance. Each refuses a forced solver
 * that is not its own. Scratch memory is the caller's to rewind. */
#ifndef PHI_SOLVERS_SOLVERS_H
#define PHI_SOLVERS_SOLVERS_H

#include "solvers/problem.h"

/* The square loss, with no kernel. With no mu it chooses by leave-one-out or GCV. */
phi_status phi_solve_ridge(phi_problem *problem, phi_model *model);

/* Any convex loss, with no kernel. */
phi_status phi_solve_linear(phi_problem *problem, phi_model *model);

/* The square loss, with a kernel, exactly. With no mu, or with options.select_gamma, it chooses by
 * leave-one-out, GCV or the likelihood. */
phi_status phi_solve_kernel_ridge(phi_problem *problem, phi_model *model);

/* Any other convex loss, with a kernel, exactly. */
phi_status phi_solve_kernel_machine(phi_problem *problem, phi_model *model);

/* Any convex loss, with a kernel restricted to landmarks. */
phi_status phi_solve_nystrom(phi_problem *problem, phi_model *model);

/* out (count x outputs) = the posterior variances at some rows, which carry the model's shift and
 * scale. The model is the context's loaded one, and is an exact kernel ridge. */
phi_status phi_kernel_variances(phi_context *context, const phi_model *model, const phi_rows *rows,
                                phi_array out);

#endif
