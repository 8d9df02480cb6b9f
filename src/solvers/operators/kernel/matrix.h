/* Tiles of K and products with its columns, among the training points. They read the stored matrix
 * once it is mirrored, and else make their values. Each spends its share of a pass. */
#ifndef PHI_SOLVERS_KERNEL_MATRIX_H
#define PHI_SOLVERS_KERNEL_MATRIX_H

#include "solvers/operators/kernel/training.h"

/* An empty subset, with room in the scratch arena. */
phi_status phi_subset_new(phi_context *context, int64_t capacity, phi_subset *subset);

/* The positions ascend, and must last as long as the subset is used. Storing K spoils a subset. */
phi_status phi_subset_pick(const phi_training *training, const int64_t *positions, int64_t count,
                           phi_subset *subset);

/* Allocates in the scratch arena. */
phi_status phi_support_new(phi_context *context, int64_t capacity, phi_support *support);

/* Whether the values are read from a matrix, the caller's or a stored one. */
bool phi_matrix_is_read(const phi_training *training);

/* *out = K(subset, subset), both triangles. It may be pointed at the stored matrix instead. */
phi_status phi_matrix_tile(const phi_training *training, const phi_subset *subset, phi_array *out);

/* out += K(rows, columns) v. */
phi_status phi_matrix_product(const phi_training *training, const phi_subset *rows,
                              const phi_subset *columns, phi_array v, phi_type arithmetic,
                              phi_array out);

/* The prices of those two, for subsets of these sizes and one vector. */
double phi_tile_seconds(const phi_training *training, int64_t count);
double phi_product_seconds(const phi_training *training, int64_t rows, int64_t columns,
                           phi_type arithmetic);

/* Column k of out += K(rows, all) c[k], in float64, from only the points where the host vector c[k]
 * is not 0. The vectors share one product if that is quicker. `room` has a column for each. */
phi_status phi_support_product(phi_training *training, const phi_subset *rows,
                               const double *const *c, phi_array room, phi_array out);

/* Store K once reading it in place of this arithmetic would have saved the price of storing it, in
 * the work so far or in the passes that are foreseen. */
phi_status phi_consider_storing(const phi_training *training, phi_type arithmetic,
                                double foreseen_passes);

/* The root of the summed squares of the terms c_j sqrt(K_jj), and of a share of their running sums.
 * A score's error is about phi_kernel_rounding times this times sqrt(K_ii). */
double phi_length_of_terms(const phi_training *training, const double *c);

/* How far rounding may move each point's score, for c and then the intercept. All on the host. */
void phi_score_errors(const phi_training *training, const double *point, double *errors);

#endif
