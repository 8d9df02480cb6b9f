/* The normal equations of the rows, for all targets at once.
 *
 * With p = s / S, centre the rows Z and the targets Y at their weighted means (at 0 without an
 * intercept). Then C = Z' diag(p) Z is d x d, and c = Z' diag(p) Y is d x k. They come from passes
 * over the rows, or from the problem's accumulator. Nothing here grows with the number of rows.
 *
 * Functions that are marked "counts" only take their memory while bytes are being counted. */
#ifndef PHI_SOLVERS_OPERATORS_COVARIANCE_COVARIANCE_H
#define PHI_SOLVERS_OPERATORS_COVARIANCE_COVARIANCE_H

#include "solvers/driver/problem.h"

typedef struct phi_covariance {
    const phi_problem *problem;
    phi_context *context;
    int64_t columns, targets; /* d and k */

    phi_array centre, target_means; /* d x 1 and 1 x k */
    /* Root mean squares about those. A column's is 1 in place of 0. */
    phi_array norms, target_norms;
    const double *host_centres, *host_norms; /* the columns', then the targets' */

    /* (d + PHI_EXTRA_SUMS) x k: the last pass's weighted means of z r, r and r^2, for residuals r
     */
    phi_array sums;
    phi_array scalars;     /* 1 x k of working space */
    phi_array accumulated; /* (d + k) x d: C above c', if there are no rows */
} phi_covariance;

/* ---- covariance.c */

/* In the scratch arena. Counts. */
phi_status phi_covariance_new(const phi_problem *problem, phi_covariance *self);

/* The lower triangle of C, summed in `arithmetic`, and c. Counts. */
phi_status phi_covariance_form(phi_covariance *self, phi_type arithmetic, phi_array matrix,
                               phi_array cross);

/* out = c - (C + mu I) w, from fresh residuals of `iterate`, which is w above b; mu is 1 x k. */
phi_status phi_covariance_gradient(phi_covariance *self, phi_array iterate, phi_array mu,
                                   bool precise, phi_array out);

/* out = -(C + mu I) w, likewise. */
phi_status phi_covariance_product(phi_covariance *self, phi_array iterate, phi_array mu,
                                  phi_type arithmetic, phi_array out);

/* ---- rows.c: the passes behind those */

phi_status phi_covariance_sum_gram(phi_covariance *self, phi_type arithmetic, phi_array matrix,
                                   phi_array cross);
phi_price phi_covariance_gram_price(const phi_problem *problem, phi_type arithmetic);

typedef struct phi_residual_pass {
    phi_array iterate;   /* no array stands for the targets' means */
    bool with_targets;   /* if not, they are taken to be 0 */
    phi_type arithmetic; /* only many targets of dense rows take float32 */
} phi_residual_pass;

phi_status phi_covariance_sum_residuals(phi_covariance *self, phi_residual_pass pass);
double phi_covariance_pass_seconds(const phi_problem *problem, phi_type arithmetic);
/* The arithmetic in which products are best made; the same on every rank. */
phi_status phi_covariance_product_type(const phi_problem *problem, phi_type *arithmetic);

/* A sweep whose blocks leave room for `width` doubles of working space for each row. */
phi_sweep phi_covariance_sweep(const phi_problem *problem, int64_t width);
/* out (count x 1) = p for the sweep's current block. */
phi_status phi_block_shares(const phi_covariance *self, const phi_sweep *sweep, phi_array out);

/* Fill a linear model's duals with those of the square loss, 2 (y - f). */
phi_status phi_residual_duals(const phi_problem *problem, phi_model *model);

/* ---- precise.c */

/* The sums, with some 20 more bits in those that cancel. Counts. */
phi_status phi_covariance_sum_precisely(phi_covariance *self, phi_array iterate);

/* ---- root.c */

/* A square root: C = factor factor' and c = factor targets. */
typedef struct phi_root {
    phi_array factor;  /* d x m with m <= d, column-major */
    phi_array targets; /* m x k */
    double noise;      /* below this share of the largest, a scaled singular value is rounding */
} phi_root;

/* Its m. */
int64_t phi_root_size(const phi_problem *problem);
/* In the scratch arena. Counts. */
phi_status phi_covariance_root(phi_covariance *self, phi_root *root);
/* The most workspace that the backend takes to make a root, and to decompose it. */
double phi_root_workspace(const phi_problem *problem);

#endif
