/* L L' = A + jitter: a Cholesky factor of either type, as an inverse on float64 vectors. The jitter
 * makes up for rounding that leaves A indefinite, so the factor may only precondition.
 * Matrices and factors may be stored in panels. */
#ifndef PHI_SOLVERS_LINALG_CHOLESKY_H
#define PHI_SOLVERS_LINALG_CHOLESKY_H

#include "solvers/linalg/triangle.h"

/* This share of its largest element, added to all of a float32 matrix, is far below its rounding,
 * and keeps factors clear of subnormal numbers, on which some processors are 100 times slower. */
#define PHI_F32_FLOOR 1e-12

/* A matrix to factorise, and the jitters to try on it. */
typedef struct phi_factor_request {
    /* Write A, before every attempt. With one attempt it may be NULL, if `lower` holds A. */
    phi_status (*form)(void *state, phi_array lower);
    void *state;
    double first_jitter;
    double second_jitter; /* at least; it is never below the rounding of the factor's type */
    double most_jitter;   /* no attempt follows one with this much */
    double scale;         /* jitter is a share of this; or for 0, of each diagonal element */
    bool alone;           /* the other ranks are not making this call */
} phi_factor_request;

/* Try growing jitters until one serves on every rank. *jitter is that one, or INFINITY if none
 * does; `lower` is then spoilt. */
phi_status phi_factorise(phi_context *context, const phi_factor_request *request, phi_array lower,
                         double *jitter);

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
