/* Problems for kernel machines, and their duality gaps by plain serial code. */
#ifndef PHI_TESTS_DECOMPOSITION_CERTIFICATE_H
#define PHI_TESTS_DECOMPOSITION_CERTIFICATE_H

#include "kernel/reference.h"

enum { MACHINE_LOSSES = 9 };
extern const phi_loss machine_losses[MACHINE_LOSSES];

/* The case with this loss and C, keeping its duals. For a margin loss its first target is cut into
 * `classes` labels, counted from 0. */
kernel_case machine_case(kernel_case problem, phi_loss loss, double c, int64_t classes);

/* The usual one: three columns, one target or two classes, no weights. */
kernel_case plain_case(int64_t rows, phi_kernel kernel, phi_loss loss, double c);

/* The loss of a score, for a target or for a label of 0 or 1. */
long double reference_loss(const phi_model_info *info, double y, long double score);

/* In every output the duals must be feasible, and prove the reported gap for the reported
 * objective; the support must be the rows with a coefficient. */
void assert_certified(const kernel_case *problem, const phi_model *model);

/* The fit must converge, and be certified. Gives the report of its first output. */
phi_report assert_solved(phi_context *context, const kernel_case *problem);

#endif
