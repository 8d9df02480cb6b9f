/* A Cholesky factor of either type, as the inverse of its matrix on float64 vectors. */
#ifndef PHI_SOLVERS_KERNEL_CHOLESKY_H
#define PHI_SOLVERS_KERNEL_CHOLESKY_H

#include "core/context.h"

/* This share of its largest element, added to all of a float32 matrix, is far below its rounding,
 * and keeps factors clear of subnormal numbers, on which some processors are 100 times slower. */
#define PHI_F32_FLOOR 1e-12

typedef struct phi_cholesky {
    phi_context *context;
    phi_array factor;
    phi_array narrowed, norms; /* float32 only: right-hand sides, divided by their norms */
} phi_cholesky;

/* Room, in the scratch arena, for a factor and for so many right-hand sides. */
phi_status phi_cholesky_new(phi_context *context, phi_type type, int64_t size, int64_t columns,
                            phi_cholesky *cholesky);

/* out = inverse(L L') in: the `apply` of a phi_linear_map. */
phi_status phi_cholesky_solve(void *cholesky, phi_array in, phi_array out);

/* b = inverse(L L') b, both of one type. */
phi_status phi_solve_factored(phi_context *context, phi_array factor, phi_array b);

#endif
