/* The matrix W K W of some points, W being the square roots of their weights. Written so, kernel
 * ridge never divides by a weight, however tiny. */
#ifndef PHI_SOLVERS_KERNEL_WEIGHTED_H
#define PHI_SOLVERS_KERNEL_WEIGHTED_H

#include "solvers/linalg/cholesky.h"
#include "solvers/operators/kernel/evaluator.h"

typedef struct phi_weighted_kernel {
    const phi_evaluator *evaluator;
    const phi_points *points;
    const double *weights; /* host; NULL for ones, when nothing is multiplied */
    phi_array roots;       /* W's diagonal */
    phi_array stored;      /* optional: the lower triangle of K, read in place of its values */
} phi_weighted_kernel;

/* `weights` is on the host, or NULL, and must outlive the matrix. */
phi_status phi_weighted_kernel_new(const phi_evaluator *evaluator, const phi_points *points,
                                   const double *weights, phi_arena *arena,
                                   phi_weighted_kernel *matrix);

/* The same, with room for its roots given. */
phi_status phi_weighted_kernel_of(const phi_evaluator *evaluator, const phi_points *points,
                                  const double *weights, phi_array roots,
                                  phi_weighted_kernel *matrix);

/* out = K v. */
phi_status phi_unweighted_product(const phi_weighted_kernel *matrix, phi_array v,
                                  phi_type arithmetic, phi_array out);

/* a = W a. */
phi_status phi_weigh_rows(const phi_weighted_kernel *matrix, phi_array a);

/* The lower triangle of out = W K W + constant, with `shift` added to the diagonal. */
phi_status phi_weighted_triangle(const phi_weighted_kernel *matrix, double constant, double shift,
                                 phi_array out);

/* The Cholesky factor, in float64, of W K W + (lambda + *jitter scale) I. The jitter is 0 unless
 * rounding makes that matrix indefinite. `scale` is the largest element of W K W. */
phi_status phi_weighted_factor(const phi_weighted_kernel *matrix, double lambda, double scale,
                               phi_array factor, double *jitter);

#endif
