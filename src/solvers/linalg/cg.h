/* Preconditioned conjugate gradients, for several right-hand sides at once. The caller drives it,
 * because each solver has its own certificate to stop by. Every rank holds the same vectors. */
#ifndef PHI_SOLVERS_CG_H
#define PHI_SOLVERS_CG_H

#include "core/context.h"

/* out = a symmetric positive definite matrix times `in`. */
typedef struct phi_linear_map {
    phi_status (*apply)(void *state, phi_array in, phi_array out);
    void *state;
} phi_linear_map;

typedef struct phi_cg {
    phi_context *context;
    phi_linear_map matrix, preconditioner; /* A, and what stands for its inverse */
    phi_array solution;                    /* x */
    phi_array residual;                    /* r = b - A x, by recurrence */
    phi_array preconditioned;              /* z = preconditioner r */
    double *energy;                        /* host: r.z for each column */
    double *decrease; /* host: how much the last step lowered x'Ax - 2 b'x, for each column */
    phi_array direction, product, scalars;
    double *work;
} phi_cg;

/* Allocate in the scratch arena, with the solution zeroed. */
phi_status phi_cg_create(phi_context *context, int64_t size, int64_t columns, phi_linear_map matrix,
                         phi_linear_map preconditioner, phi_cg *cg);

/* Work on the first so many of the columns that it was created with. */
void phi_cg_use_columns(phi_cg *cg, int64_t columns);

/* Start, or start again, once the caller has set cg->solution and cg->residual. */
phi_status phi_cg_start(phi_cg *cg);

/* One product with the matrix and one with the preconditioner. A column that has no energy or no
 * curvature left stays where it is, with a decrease of 0. */
phi_status phi_cg_step(phi_cg *cg);

#endif
