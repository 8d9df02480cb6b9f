/* Kernel values between two blocks of rows that have been gathered into scratch space. */
#ifndef PHI_KERNELS_KERNEL_TILES_H
#define PHI_KERNELS_KERNEL_TILES_H

#include "kernels/operations.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GPU_FUSED_VECTORS = 4 };

typedef struct gpu_point_pairs {
    phi_kernel_function kernel;
    phi_measure measure;
    phi_array left, right; /* packed, column-major, and in the type of the arithmetic */
} gpu_point_pairs;

/* out = K. Cell (i, j) may be left out if j - i > last_diagonal. */
phi_status gpu_store_kernel(phi_backend *backend, const gpu_point_pairs *pairs,
                            int64_t last_diagonal, phi_array out);
/* out += K v, for up to GPU_FUSED_VECTORS columns. */
phi_status gpu_multiply_kernel(phi_backend *backend, const gpu_point_pairs *pairs, phi_array v,
                               phi_array out);
/* Replace each distance or dot product by the kernel's value. */
phi_status gpu_apply_kernel(phi_backend *backend, const phi_kernel_function *kernel,
                            phi_array measures);

/* With R = residuals - targets for the chosen rows: residuals = diag(weights) R, and sums (k x 2) =
 * the weighted sums of R and of R^2. `weights` and `targets` are optional. */
phi_status gpu_weigh_residuals(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array targets, phi_array residuals, phi_array sums);

#ifdef __cplusplus
}
#endif

#endif
