/* Checking that a precomputed matrix is a kernel's: no gap holds for one that is not. Any other
 * kernel passes. */
#ifndef PHI_SOLVERS_KERNEL_PRECOMPUTED_H
#define PHI_SOLVERS_KERNEL_PRECOMPUTED_H

#include "solvers/operators/kernel/training.h"

/* The vectors, as long as the points, that a check cannot do without. */
enum { PHI_CHECK_VECTORS = 12 };

/* Refuse values that are not square. */
phi_status phi_check_square(const phi_problem *problem);

/* Refuse those among some points unless they are symmetric and positive semidefinite, within the
 * rounding of six digits. */
phi_status phi_check_kernel(const phi_evaluator *evaluator, const phi_points *points);

/* The same for an exact fit, once in a call. It sets the problem's diagonal_lack. */
phi_status phi_check_training_kernel(const phi_training *training);

/* After that fit: add to each gap what the matrix's rounding may have done to the objective. */
void phi_count_matrix_rounding(const phi_problem *problem, phi_model *model);

#endif
