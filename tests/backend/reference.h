/* What the operations of core/backend.h should give, computed plainly and serially from host
 * memory. It shares no arithmetic with the library. Results that an operation adds to its output
 * are returned alone. Products and element-wise sums are in bounded.h. */
#ifndef PHI_TESTS_REFERENCE_H
#define PHI_TESTS_REFERENCE_H

#include "bounded.h"
#include "core/backend.h"

/* ---- Passes over rows */

/* Z. Unless `shifted_first`, its bounds allow a backend to multiply first and shift afterwards. */
table reference_cells(const phi_rows *rows, bool shifted_first);
table reference_moments(const phi_rows *rows, const double *weights);
table reference_scores(const phi_rows *rows, table coefficients);
table reference_adjoint(const phi_rows *rows, table factors);
table reference_gram(const phi_rows *rows, const double *weights, table extra);
table reference_risk(const phi_rows *rows, const phi_row_function *function, table coefficients,
                     bool gradient);

/* diag(weights) t, where t has a row for each chosen row. A weight of 0 gives exactly 0. */
table weighted(const phi_rows *rows, const double *weights, table t);
table with_ones(table t);

/* ---- Losses */

typedef struct loss_at_row {
    bounded value, dual, curvature;
} loss_at_row;

loss_at_row reference_loss(const phi_row_function *function, int64_t row, bounded score);
double weight_of(const double *weights, int64_t row);
/* The target, or the label as +1 or -1. */
double target_of(const phi_row_function *function, int64_t row);

/* One column of a function of several. */
phi_row_function for_candidate(phi_row_function function, int64_t candidate);
/* `weighted`, with each column's own weights. */
table weighted_by_column(const phi_rows *rows, const phi_row_function *function, table t);

typedef struct softmax_at_row {
    int64_t label, top; /* the columns of the label, and of the largest score */
    bounded loss;
    table chances, duals, curvatures; /* each is one row */
} softmax_at_row;

softmax_at_row reference_softmax(table scores, int64_t row, const double *classes, double label);

enum { MAPPED_DUAL, MAPPED_WEIGHTED_DUAL, MAPPED_CURVATURE, MAPPED_COLUMNS };
table reference_row_map(const phi_row_function *function, int64_t count, const double *scores,
                        const double *direction);
/* A column for each step, laid out like phi_probe. */
table reference_line_probe(const phi_row_function *function, int64_t count, const double *scores,
                           const double *direction, const double *steps, int step_count);
/* One column, laid out like phi_dual_sums, for duals that are already shrunk. */
table reference_dual_sums(const phi_row_function *function, int64_t count, const double *scores,
                          const double *duals);
table reference_labels(const double *classes, table scores);
table reference_probabilities(const phi_loss_shape *loss, table scores);

/* ---- Kernels */

/* K. `spread` bounds how far apart two cells of a column, before scaling, lie: a backend may expand
 * squared distances about any centre among them, but not about a distant origin. */
table reference_kernel(const phi_kernel_function *kernel, const phi_rows *left,
                       const phi_rows *right, double spread);

#endif
