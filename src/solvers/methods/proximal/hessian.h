/* Solving a working set's subproblem, with its Hessian as a whole matrix or only through products.
 * The prices choose. Every solver starts at the trial point, with its slope, and improves it. */
#ifndef PHI_SOLVERS_PROXIMAL_HESSIAN_H
#define PHI_SOLVERS_PROXIMAL_HESSIAN_H

#include "solvers/methods/proximal/working_set.h"

/* The damping of a variable is `share` times its own curvature and that of a usual column of its
 * size, to which `least_curvature` is added. */
typedef struct phi_damping {
    double share, least_curvature;
} phi_damping;

/* Set sub->trial, the same on every rank, and add the price of the work to *seconds. */
phi_status phi_solve_subproblem(phi_working_columns *set, phi_damping damping, double *seconds);

/* *weights = the rows' share of the Hessian between two outputs, negated if they differ. */
phi_status phi_pair_weights(phi_working_columns *set, int64_t a, int64_t b, const double **weights);

/* out = H v on the listed variables, for a v that is 0 on the others. */
phi_status phi_hessian_product(phi_working_columns *set, const int64_t *list, int64_t count,
                               const double *v, double *out);

/* ---- gram.c: coordinate descent and Cholesky factors on the whole matrix */

/* The price of a subproblem on this rank; INFINITY if the matrix does not fit in memory. */
double phi_gram_seconds(const phi_working_columns *set);
/* Form the matrix unless it is formed, and put its diagonal in the subproblem's. */
phi_status phi_gram_form(phi_working_columns *set);
phi_status phi_gram_solve(phi_working_columns *set);

/* ---- products.c: conjugate gradients on one face after another */

/* *products is the most that it may take, and then the number that it took. */
phi_status phi_products_solve(phi_working_columns *set, double *products);

/* ---- sparse.c: coordinate descent and products on a sparse copy by columns */

bool phi_sparse_serves(const phi_working_columns *set);
double phi_sparse_product_seconds(const phi_working_columns *set);
/* Make the copy unless it is made, turn it to the curvatures in hand, and set the diagonal. */
phi_status phi_sparse_form(phi_working_columns *set);
void phi_sparse_product(phi_working_columns *set, const int64_t *list, int64_t count,
                        const double *v, double *out);
/* Sweep until the face settles, and set the slope. Returns the work, in products. */
double phi_sparse_descend(phi_working_columns *set);

#endif
