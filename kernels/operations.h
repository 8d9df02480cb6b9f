/* The operations of core/backend.h, and the smaller steps that they share, file by file. */
#ifndef PHI_KERNELS_OPERATIONS_H
#define PHI_KERNELS_OPERATIONS_H

#include "kernels/price.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const phi_backend_ops gpu_operations; /* operations.c */

/* ---- backend.c */

phi_status gpu_open(const phi_context_options *options, phi_backend *backend, int32_t *gpu_count);
phi_status gpu_enter(phi_backend *backend);
void gpu_leave(phi_backend *backend);
void gpu_close(phi_backend *backend);

/* ---- price.c */

phi_price gpu_price(const phi_backend *backend, const phi_work *work);

/* ---- memory.c */

/* The usable part of `free_bytes`, capped at `asked` unless that is 0. */
int64_t gpu_memory_limit(int64_t free_bytes, int64_t asked);
phi_status gpu_allocate(phi_backend *backend, int64_t bytes, void **block);
void gpu_release(phi_backend *backend, void *block);
phi_status gpu_check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                             const char *name);

/* ---- transfer.c */

phi_status gpu_fence(phi_backend *backend);
phi_status gpu_copy(phi_backend *backend, phi_array to, phi_array from);
phi_status gpu_stage(phi_backend *backend, int slot, phi_array to, phi_array from);
/* Copy a few bytes of results to the host, and wait. A dry run gives zeros. */
phi_status gpu_read(phi_backend *backend, void *to, const void *from, int64_t bytes);
void gpu_close_transfers(phi_backend *backend);

/* ---- elementwise.cu */

/* Fail if the module holds no code that this GPU can run. */
phi_status gpu_check_code(phi_backend *backend);
phi_status gpu_touch(phi_backend *backend, const void *block, int64_t bytes);
phi_status gpu_copy_on_device(phi_backend *backend, phi_array to, phi_array from);
phi_status gpu_fill(phi_backend *backend, phi_array out, double value);
phi_status gpu_combine(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta,
                       phi_array b);
phi_status gpu_map(phi_backend *backend, phi_map kind, phi_array out, phi_array a, phi_array b);
phi_status gpu_dots(phi_backend *backend, phi_array out, phi_array a, phi_array b);
phi_status gpu_fill_upper(phi_backend *backend, phi_array a, bool mirror);
phi_status gpu_take(phi_backend *backend, phi_array out, phi_array from, const int64_t *list);
phi_status gpu_scatter(phi_backend *backend, phi_array out, phi_array from, const int64_t *list);
/* The lower triangle of out = beta out + a; `a` is optional. */
phi_status gpu_add_lower(phi_backend *backend, phi_array out, double beta, phi_array a);
/* Set *flag if a cell, or with `lower` a cell of the lower triangle, is not finite. */
phi_status gpu_flag_not_finite(phi_backend *backend, phi_array a, bool lower, int *flag);
/* out (+)= the sum of `slices` packed, column-major arrays of its shape. */
phi_status gpu_sum_slices(phi_backend *backend, const double *partials, int64_t slices,
                          bool accumulate, phi_array out);

/* ---- rows.cu */

phi_status gpu_gather(phi_backend *backend, const phi_rows *rows, phi_array out);
/* out = diag(sqrt(weights)) [Z 1 extra]; `weights` and `extra` are optional. */
phi_status gpu_gather_weighted(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array extra, phi_array out);
phi_status gpu_find_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                          phi_fault *fault);
phi_status gpu_mark_faults(phi_backend *backend, const phi_rows *rows, phi_array out);

/* ---- prefix_sums.cu */

phi_status gpu_select(phi_backend *backend, const double *values, int64_t count, int64_t *list,
                      int64_t *selected);
int64_t gpu_index_bytes(phi_backend *backend, const phi_matrix *x, int64_t stored_cells);
phi_status gpu_index_rows(phi_backend *backend, const phi_matrix *x, int64_t stored_cells,
                          void *index);

/* ---- passes.c and pass_sums.cu */

phi_status gpu_moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                       phi_array out);
phi_status gpu_risk(phi_backend *backend, const phi_rows *rows, const phi_row_function *function,
                    phi_array coefficients, phi_type arithmetic, bool gradient, bool accumulate,
                    phi_array sums, phi_array scores);
phi_status gpu_risk_means(phi_backend *backend, phi_array sums, phi_array risk, phi_array gradient);
phi_status gpu_scores(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                      phi_type arithmetic, phi_array out);
phi_status gpu_adjoint(phi_backend *backend, const phi_rows *rows, phi_array factors,
                       phi_type arithmetic, phi_array out);

/* ---- row_products.c */

/* Scratch space for a block of rows, `width` cells each, in the rows' own layout. */
phi_status gpu_take_block(phi_backend *backend, const phi_rows *rows, int64_t width, phi_type type,
                          phi_array *block);
/* Fill the block with diag(sqrt(weights)) [Z 1 extra], from row `first` on. *filled is the part
 * used. */
phi_status gpu_fill_block(phi_backend *backend, const phi_rows *rows, const double *weights,
                          phi_array extra, int64_t first, phi_array block, phi_array *filled);
phi_status gpu_scores_by_gemm(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                              phi_type arithmetic, phi_array out);
phi_status gpu_adjoint_by_gemm(phi_backend *backend, const phi_rows *rows, phi_array factors,
                               phi_type arithmetic, phi_array out);

/* ---- gram.c */

phi_status gpu_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                    phi_array extra, phi_type arithmetic, phi_array out);

/* ---- gram_sparse.cu */

/* `gram` by outer products, if that is quicker; else *done is false, and out is untouched. */
phi_status gpu_try_sparse_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array extra, phi_type arithmetic, phi_array out, bool *done);

/* ---- batched.cu */

phi_status gpu_cholesky_each(phi_backend *backend, phi_array a, bool *factored);
phi_status gpu_solve_each(phi_backend *backend, phi_array factors, const int64_t *which,
                          phi_array b);

/* ---- cached_scores.cu */

phi_status gpu_block_map(phi_backend *backend, const phi_row_function *function, phi_array scores,
                         phi_array direction, phi_array duals, phi_array weighted_duals,
                         phi_array curvatures, phi_array sums);
phi_status gpu_block_probe(phi_backend *backend, const phi_row_function *function, phi_array scores,
                           phi_array direction, const double *steps, phi_probe *probes);
phi_status gpu_block_dual_sums(phi_backend *backend, const phi_row_function *function,
                               phi_array scores, phi_array given, const double *shrinks,
                               phi_array duals, phi_array weighted_duals, phi_dual_sums *sums);
phi_status gpu_softmax_dual_sums(phi_backend *backend, const phi_row_function *function,
                                 phi_array scores, const phi_softmax_dual *dual, phi_array duals,
                                 phi_array weighted_duals, phi_dual_sums *sums);
phi_status gpu_link(phi_backend *backend, const phi_loss_shape *loss, phi_output kind,
                    const double *classes, phi_array scores, phi_array out);

/* ---- kernel_matrix.c */

phi_status gpu_kernel_tile(phi_backend *backend, const phi_kernel_function *kernel,
                           const phi_rows *left, const phi_rows *right, bool lower, phi_array out);
phi_status gpu_kernel_diagonal(phi_backend *backend, const phi_kernel_function *kernel,
                               const phi_rows *rows, phi_array out);
phi_status gpu_kernel_product(phi_backend *backend, const phi_kernel_function *kernel,
                              const phi_rows *left, const phi_rows *right, phi_array v,
                              phi_type arithmetic, phi_array out);
phi_status gpu_kernel_normal(phi_backend *backend, const phi_kernel_function *kernel,
                             const phi_rows *left, const phi_rows *right, const double *weights,
                             phi_array v, phi_array targets, phi_type arithmetic, phi_array out,
                             phi_array squares);

/* ---- working_set.cu and pair_steps.cu */

phi_status gpu_dual_survey(phi_backend *backend, const phi_dual_problem *problem, double *slopes,
                           phi_dual_survey *survey);
phi_status gpu_working_set(phi_backend *backend, const phi_dual_problem *problem, int64_t size,
                           bool hold_free, uint64_t seed, void *workspace, int64_t *list);
phi_status gpu_pair_steps(phi_backend *backend, const phi_dual_problem *problem, phi_array kernel,
                          const phi_pair_goal *goal, double *workspace, phi_pair_result *result);

/* ---- blas.c */

phi_status gpu_gemm(phi_backend *backend, phi_array out, double alpha, phi_array a, phi_array b,
                    double beta);
phi_status gpu_syrk(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta);
phi_status gpu_symm(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                    phi_array b, double beta);
phi_status gpu_solve_triangular(phi_backend *backend, phi_array lower, bool transposed,
                                phi_array b);
void gpu_close_blas(phi_backend *backend);

/* ---- factorisations.c */

phi_status gpu_cholesky(phi_backend *backend, phi_array a, bool *factored);
phi_status gpu_qr(phi_backend *backend, phi_array a);
phi_status gpu_eigen(phi_backend *backend, phi_array a, phi_array values);
void gpu_close_solver(phi_backend *backend);

/* ---- on_host.c */

phi_status gpu_qr_on_host(phi_backend *backend, phi_array a);
phi_status gpu_eigen_on_host(phi_backend *backend, phi_array a, phi_array values);
phi_status gpu_svd(phi_backend *backend, phi_array a, phi_array u, phi_array values, phi_array vt);

#ifdef __cplusplus
}
#endif

#endif
