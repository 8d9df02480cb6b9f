/* Kernel values by direct differences between points, which are rows that have been gathered,
 * shifted and scaled into scratch space. */
#ifndef PHI_KERNELS_KERNEL_TILES_H
#define PHI_KERNELS_KERNEL_TILES_H

#include "kernels/operations.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /* A larger tile reuses each load more, but takes more registers in each thread. */
    GPU_TILE_SIDE = 64,
    /* More vectors share each kernel value, but their sums take registers. */
    GPU_FUSED_VECTORS = 4
};

typedef struct gpu_point_pairs {
    phi_kernel_function kernel;
    phi_measure measure;
    phi_array left, right; /* column-major, and in the type of the arithmetic */
    bool lower;            /* the first left points are the right ones: only K(i, j <= i) is made */
} gpu_point_pairs;

/* For out += K v. `v` has the type of the points. */
typedef struct gpu_vectors {
    phi_array v, out;
} gpu_vectors;

/* The values computed for a tile. If `lower`, it is at least as tall as it is wide. */
static inline double gpu_cells_made(phi_array tile, bool lower)
{
    const double columns = (double)tile.columns;
    return columns * ((double)tile.rows - (lower ? (columns - 1) / 2 : 0));
}

/* The flops of one value. A subtraction takes the place of a multiply-add. */
int64_t gpu_direct_flops(phi_measure measure, int64_t columns);

/* out = K, in the type of the points. */
phi_status gpu_store_kernel(phi_backend *backend, const gpu_point_pairs *pairs, phi_array out);
/* The product with K, for up to GPU_FUSED_VECTORS columns. With `mirror`, K is a block of a
 * symmetric matrix, and the same values serve a product with K'; their sums take a double in
 * GPU_SCRATCH_PARTIALS for each vector and GPU_TILE_SIDE values. */
phi_status gpu_multiply_kernel(phi_backend *backend, const gpu_point_pairs *pairs,
                               gpu_vectors product, const gpu_vectors *mirror);
/* Replace each distance or dot product by the kernel's value. */
phi_status gpu_apply_kernel(phi_backend *backend, const phi_kernel_function *kernel,
                            phi_array measures);

/* With R = residuals - targets for the chosen rows: residuals = diag(weights) R, and sums (k x 2) =
 * the weighted sums of R and of R^2. `weights` and `targets` are optional. */
phi_status gpu_weight_residuals(phi_backend *backend, const phi_rows *rows, const double *weights,
                                phi_array targets, phi_array residuals, phi_array sums);
/* Zero the rows of `tile` whose weight is 0. */
phi_status gpu_drop_unweighted(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array tile);

#ifdef __cplusplus
}
#endif

#endif
