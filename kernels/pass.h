/* A pass over standardised rows Z. `risk` takes all three steps, `scores` the first and `adjoint`
 * the last:
 *
 *     score_i = z_i.w + b,  factor_i = weight_i loss'(score_i),  sums += sum_i factor_i [z_i 1]
 *
 * Each thread block writes its partial sums to its own slice, and a second kernel adds the slices
 * in order, so no sum depends on scheduling. Kernels subtract from x as much of the shift as is
 * cheap: all of it in float64, its nearest float in float32, and none for CSR rows. The remainder
 * and the scale are applied to the coefficients and to the sums. */
#ifndef PHI_KERNELS_PASS_H
#define PHI_KERNELS_PASS_H

#include "kernels/operations.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpu_pass_kind {
    GPU_PASS_RISK,
    GPU_PASS_SCORES,
    GPU_PASS_ADJOINT,
    GPU_PASS_MOMENTS /* CSR only: the factors are the weights, and each moment is a candidate */
} gpu_pass_kind;

typedef struct gpu_pass {
    gpu_pass_kind kind;
    phi_type arithmetic;
    phi_rows rows;
    phi_row_function function;
    int64_t candidates;
    /* Each has a column for each candidate, or is no array. Factors are an adjoint's input; a risk
     * pass writes them if there is such an array. */
    phi_array coefficients, scores, factors, sums;
    bool gradient, accumulate;

    const double *offsets; /* what the shift's remainder adds to each intercept; or NULL */
    /* A slice has, for each candidate, `width` sums of columns (d, or 0) and PHI_EXTRA_SUMS. */
    double *partials;
    int64_t slices, width;
} gpu_pass;

static inline int64_t gpu_slice_bytes(const gpu_pass *pass)
{
    return pass->candidates * (pass->width + PHI_EXTRA_SUMS) * (int64_t)sizeof(double);
}

/* Allocate `wanted` slices, or as many as fit. A kernel then runs a thread block for each. */
phi_status gpu_take_slices(phi_backend *backend, gpu_pass *pass, int64_t wanted);

/* The kernels, for at least one row. Each allocates its slices and fills them. */
bool gpu_suits_registers(const gpu_pass *pass);
phi_status gpu_pass_in_registers(phi_backend *backend, gpu_pass *pass);
phi_status gpu_pass_in_tiles(phi_backend *backend, gpu_pass *pass);
phi_status gpu_pass_sparse(phi_backend *backend, gpu_pass *pass);

/* A whole `risk` pass by matrix products; its slices and offsets are not used. */
phi_status gpu_risk_by_blocks(phi_backend *backend, gpu_pass *pass);

phi_status gpu_pass_offsets(phi_backend *backend, const gpu_pass *pass, phi_array offsets);
/* The sums, from the slices. */
phi_status gpu_finish_pass(phi_backend *backend, const gpu_pass *pass);
/* The sums of a range of rows, from the factors, the CSC copy, and slices of width 0. */
phi_status gpu_finish_by_columns(phi_backend *backend, const gpu_pass *pass);
/* Row i of `by_row` = the sum of the factors of the list's entries that equal i. `links` is a
 * workspace of one integer for each row and each entry. */
phi_status gpu_collect_by_row(phi_backend *backend, const gpu_pass *pass, int64_t *links,
                              phi_array by_row);
phi_status gpu_dense_moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                             phi_array out);

#ifdef __cplusplus
}
#endif

#endif
