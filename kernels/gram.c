/* The Gram matrix out += A' W A of A = [Z 1 extra], by cuBLAS on blocks of gathered rows. */
#include "kernels/operations.h"

#include <math.h>

/* The triangle is computed by GEMM, in panels of columns: syrk has no split-K, so a small triangle
 * would leave most of a GPU idle. Wider panels waste more work above the diagonal, and narrower
 * ones read the block more often. */
enum { MAX_PANELS = 16 };

/* A panel's width is a multiple of cuBLAS's tile side, which is assumed to lie in this range. */
enum { LARGEST_TILE_BYTES = 1024, MIN_TILE_BYTES = 256 };

static double seconds_in_panels(const phi_backend *backend, phi_array a, int64_t width)
{
    double seconds = 0;
    for (int64_t height = a.columns; height > 0; height -= width) {
        const phi_work product =
            phi_algebra(PHI_OP_GEMM, a.type, height, a.rows, phi_min(width, height));
        seconds += gpu_price(backend, &product).seconds + gpu_of(backend)->launch_seconds;
    }
    return seconds;
}

static int64_t panel_width(const phi_backend *backend, phi_array a)
{
    const int64_t order = a.columns, bytes = phi_type_bytes(a.type);
    int64_t best = order;
    double least = INFINITY;
    for (int64_t tile = LARGEST_TILE_BYTES; tile >= MIN_TILE_BYTES; tile /= 2) {
        const int64_t width = gpu_round_up(gpu_divide_up(order, MAX_PANELS), tile / bytes);
        const double seconds = seconds_in_panels(backend, a, width);
        if (seconds < least) best = phi_min(width, order);
        least = fmin(least, seconds);
    }
    return gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, order * bytes, best);
}

/* The lower triangle of out += a' a. `workspace` holds one panel, in a's type. */
static phi_status add_gram(phi_backend *backend, phi_array a, phi_array workspace, phi_array out)
{
    for (int64_t first = 0; first < out.rows; first += workspace.columns) {
        const int64_t height = out.rows - first, width = phi_min(workspace.columns, height);
        const phi_array panel = phi_block(workspace, 0, 0, height, width);
        PHI_TRY(gpu_pause(backend,
                          gpu_work_of(a.type, 2 * (double)a.rows * (double)(height * width), 0)));
        PHI_TRY(gpu_gemm(backend, panel, 1, phi_transposed(phi_column_range(a, first, height)),
                         phi_column_range(a, first, width), 0));
        PHI_TRY(gpu_add_lower(backend, phi_block(out, first, first, height, width), 1, panel));
    }
    return PHI_OK;
}

phi_status gpu_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                    phi_array extra, phi_type arithmetic, phi_array out)
{
    if (rows->count == 0) return PHI_OK;
    bool done = false;
    PHI_TRY(gpu_try_sparse_gram(backend, rows, weights, extra, arithmetic, out, &done));
    if (done) return PHI_OK;
    const int64_t order = out.rows;
    phi_array workspace, block, filled;
    PHI_TRY(gpu_take_block(backend, rows, order, arithmetic, &block));
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, arithmetic, order,
                              panel_width(backend, block), &workspace));
    for (int64_t first = 0; first < rows->count; first += block.rows) {
        PHI_TRY(gpu_fill_block(backend, rows, weights, extra, first, block, &filled));
        PHI_TRY(add_gram(backend, filled, workspace, out));
    }
    return PHI_OK;
}
