/* Exact kernel ridge. With lambda = S mu and c = W u, it is the system
 *
 *     (W K W + lambda I) u = W (y - b),
 *
 * where an intercept adds that u is orthogonal to the roots of the weights. The methods differ only
 * in what stands for the inverse of that matrix; all are refined and certified alike. */
#ifndef PHI_SOLVERS_KERNEL_DUAL_RIDGE_H
#define PHI_SOLVERS_KERNEL_DUAL_RIDGE_H

#include "solvers/linalg/old_refinement.h"
#include "solvers/operators/kernel/training.h"
#include "solvers/operators/kernel/weighted.h"

/* Backend vectors as long as the points: for each output, and in all beside those. */
enum { PHI_RIDGE_VECTORS_EACH = 8, PHI_RIDGE_VECTORS = 7 };

typedef struct phi_dual_ridge {
    phi_training training;
    phi_weighted_kernel matrix;
    phi_model *model;  /* that receives the results */
    phi_array unit;    /* the roots of the weights, normalised; no array without an intercept */
    phi_array targets; /* W (y - mean): a column for each output */
    phi_array scalars; /* work space: one for each output */
    double *means, *objectives_at_zero;
    double log_weights;      /* the sum of their logarithms */
    phi_curve_point *chosen; /* for each output, the candidate that won */
} phi_dual_ridge;

/* What the fits of a path or a fold share, as the watch's set-up. Either may be missing. */
typedef struct phi_ridge_setup {
    phi_array kept;                /* the lower triangle of K */
    struct phi_low_rank *low_rank; /* CG's preconditioner */
} phi_ridge_setup;

/* Some outputs, and how to solve for them. */
typedef struct phi_ridge_plan {
    int64_t first, count;
    phi_linear_map inverse;
    bool projects; /* that is already the inverse for u orthogonal to `unit` */
    bool exact_inverse;
    phi_type arithmetic;
    double affordable_steps, patience; /* as in phi_old_refinement */
} phi_ridge_plan;

/* Also gives the model its support. */
phi_status phi_dual_ridge_new(phi_problem *problem, phi_model *model, phi_dual_ridge *ridge);

/* Let the matrix have K in memory, made now or by an earlier fit; or give that memory back. */
phi_status phi_dual_ridge_keep(phi_dual_ridge *ridge, bool keeps);

/* The trace of W K W, and its largest element. */
double phi_dual_ridge_trace(const phi_dual_ridge *ridge);
double phi_dual_ridge_largest(const phi_dual_ridge *ridge);

static inline double phi_dual_ridge_lambda(const phi_dual_ridge *ridge, int64_t output)
{
    return ridge->model->reports[output].mu * ridge->training.problem->moments.total_weight;
}

/* Make the columns of a orthogonal to `unit` by subtracting multiples of `along`, whose product
 * with `unit` must be 1. The multiples are left in `scalars`. */
phi_status phi_dual_ridge_project(const phi_dual_ridge *ridge, phi_array along, phi_array a);

/* Given a map for the inverse: along = inverse unit / *curvature, *curvature = unit' inverse unit.
 * Projecting along that turns the inverse into the one for u orthogonal to `unit`. */
phi_status phi_dual_ridge_constraint(const phi_dual_ridge *ridge, phi_linear_map inverse,
                                     phi_array along, double *curvature);

/* Improve on what the model holds. With no inverse, only certify the start. */
phi_status phi_dual_ridge_refine(phi_dual_ridge *ridge, const phi_ridge_plan *plan,
                                 bool *abandoned);

/* ---- Scoring a mu. Q is the inverse of the matrix, for u orthogonal to `unit`. */

typedef struct phi_ridge_sums {
    double fit;             /* targets . u */
    double squares;         /* u . u */
    double left_out;        /* the sum of (u_i / Q_ii)^2 */
    double trace;           /* of Q */
    double log_determinant; /* of what Q inverts */
} phi_ridge_sums;

/* The sums that are not known are NaN, and so are the figures that need them. */
phi_curve_point phi_dual_ridge_point(const phi_dual_ridge *ridge, double mu,
                                     const phi_ridge_sums *sums);

/* Fill the first three sums for each column of u, given the diagonals of Q. Spoils u. */
phi_status phi_dual_ridge_sums(const phi_dual_ridge *ridge, phi_array targets, phi_array u,
                               phi_array diagonals, phi_ridge_sums *sums);

/* Report the best of an output's candidates, and keep their curve. */
phi_status phi_dual_ridge_choose(phi_dual_ridge *ridge, int64_t output,
                                 const phi_curve_point *points, int64_t count);

/* ---- ridge_prices.c. The workspace in a method's price is all that it needs beyond the vectors.
 */

typedef struct phi_ridge_size {
    const phi_problem *problem;
    int64_t rows;
    double held; /* the bytes of vectors and rows yet to be allocated, less those of a kept K */
} phi_ridge_size;

/* Of a fit that has its phi_dual_ridge. */
phi_ridge_size phi_dual_ridge_size(const phi_dual_ridge *ridge);

bool phi_ridge_size_fits(phi_ridge_size size, double bytes);

/* A method that `factorises` the matrix in this type, with the price of making that and of so many
 * float64 products added. *keeps, if wanted, says whether to keep K for those. */
phi_price phi_with_kernel_values(phi_ridge_size size, phi_price factorises, phi_type type,
                                 double products, bool *keeps);

/* ---- The methods */

/* In float32 the factor only preconditions, and gives no likelihood and no scores. *stalled tells
 * whether it failed to; the model then holds a worse solution. */
phi_status phi_dual_ridge_by_cholesky(phi_dual_ridge *ridge, phi_type type, int64_t first,
                                      int64_t count, bool *stalled);
phi_price phi_dual_ridge_cholesky_price(phi_ridge_size size, phi_type type, bool *keeps);

/* Gives up, setting *abandoned, when it looks like taking over `affordable_seconds`, unless 0. */
phi_status phi_dual_ridge_by_cg(phi_dual_ridge *ridge, int64_t first, int64_t count,
                                double affordable_seconds, bool *abandoned);
double phi_dual_ridge_cg_seconds(phi_ridge_size size);

/* All outputs; it chooses their mu if the problem has none. */
phi_status phi_dual_ridge_by_eigen(phi_dual_ridge *ridge);
phi_price phi_dual_ridge_eigen_price(phi_ridge_size size, bool *keeps);

#endif
