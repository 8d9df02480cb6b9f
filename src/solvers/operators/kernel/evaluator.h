/* The backend's kernel operations, extended to precomputed matrices. K(i, j) is the value between
 * row i on the left and point j on the right; arguments are otherwise as in backend.h. */
#ifndef PHI_SOLVERS_KERNEL_EVALUATOR_H
#define PHI_SOLVERS_KERNEL_EVALUATOR_H

#include "solvers/operators/kernel/points.h"

typedef struct phi_evaluator {
    phi_context *context;
    phi_kernel_function kernel;
    /* Precomputed only: a few vectors, each with room for a whole row and an intercept. */
    phi_array wide, first_spare, second_spare;
} phi_evaluator;

/* Allocates in the scratch arena. */
phi_status phi_evaluator_new(const phi_problem *problem, phi_evaluator *evaluator);

/* For values that a solver has stored in so many columns. Products take at least `rows` at once. */
phi_status phi_evaluator_of_stored(phi_context *context, int64_t columns, int64_t rows,
                                   phi_evaluator *evaluator);
/* The same for a square matrix, in any arena. */
phi_status phi_evaluator_in(phi_arena *arena, phi_context *context, int64_t columns,
                            phi_evaluator *evaluator);
double phi_evaluator_bytes(int64_t columns, int64_t rows);

/* The price of a tile, a product or kernel_normal where the rows hold the kernel's values. */
phi_price phi_stored_price(const phi_context *context, phi_work work);

/* The same for any kernel, between so many of the problem's rows and so many others, or
 * PHI_OWN_ROWS. */
enum { PHI_OWN_ROWS = -1 };
phi_price phi_kernel_price(const phi_problem *problem, phi_operation operation, int64_t rows,
                           int64_t others, int64_t vectors, phi_type arithmetic);

/* The price of dense algebra, with phi_algebra's arguments. */
static inline phi_price phi_algebra_price(const phi_problem *problem, phi_operation operation,
                                          phi_type type, int64_t rows, int64_t columns,
                                          int64_t vectors)
{
    return phi_price_of(problem->context, phi_algebra(operation, type, rows, columns, vectors));
}

/* The usual error of a float64 kernel value K_ij, over sqrt(K_ii K_jj), with room to spare. */
double phi_kernel_rounding(const phi_problem *problem);

/* `out` may be row-major unless `lower`. */
phi_status phi_kernel_tile(const phi_evaluator *evaluator, const phi_rows *left,
                           const phi_points *right, bool lower, phi_array out);

/* k(point, point) for each, to the host. Refuses values that overflow. */
phi_status phi_kernel_diagonal(const phi_evaluator *evaluator, const phi_points *points,
                               double *diagonal, double *largest);

/* out += K v, and out += K' v. */
phi_status phi_kernel_product(const phi_evaluator *evaluator, const phi_rows *left,
                              const phi_points *right, phi_array v, phi_type arithmetic,
                              phi_array out);
phi_status phi_kernel_adjoint(const phi_evaluator *evaluator, const phi_rows *left,
                              const phi_points *right, phi_array v, phi_type arithmetic,
                              phi_array out);

phi_status phi_kernel_normal(const phi_evaluator *evaluator, const phi_rows *left,
                             const phi_points *right, const double *weights, phi_array v,
                             phi_array targets, phi_type arithmetic, phi_array out,
                             phi_array squares);

#endif
