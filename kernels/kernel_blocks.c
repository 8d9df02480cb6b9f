/* Computing one block of a kernel matrix. Each side caches the rows that it loaded last. */
#include "kernels/kernel_blocks.h"

gpu_kernel_block gpu_block_at(const gpu_kernel_matrix *matrix, int64_t row, int64_t column)
{
    const gpu_kernel_side *left = &matrix->left, *right = &matrix->right;
    return (gpu_kernel_block){row, column, phi_min(left->block_rows, left->rows.count - row),
                              phi_min(right->block_rows, right->rows.count - column),
                              matrix->symmetric && row == column};
}

static phi_array points_of(const gpu_kernel_side *side)
{
    return phi_row_range(side->points, 0, side->loaded.count);
}

static phi_status load_points(phi_backend *backend, const gpu_kernel_matrix *matrix,
                              const gpu_kernel_side *side, const phi_rows *before)
{
    if (side->stays_sparse) return PHI_OK;
    if (matrix->method != GPU_KERNEL_SPARSE || side->rows.x.layout != PHI_CSR)
        return gpu_gather(backend, &side->loaded, points_of(side));
    if (before->count > 0) PHI_TRY(gpu_scatter_cells(backend, before, true, side->points));
    return gpu_scatter_cells(backend, &side->loaded, false, side->points);
}

static phi_status load_sums(phi_backend *backend, const gpu_kernel_matrix *matrix,
                            const gpu_kernel_side *side)
{
    const phi_array sums = phi_row_range(side->sums, 0, side->loaded.count);
    if (gpu_is_empty(sums)) return PHI_OK;
    if (matrix->zero_row)
        return gpu_shifted_products(backend, &side->loaded, matrix->zero_row, false, sums);
    if (matrix->method == GPU_KERNEL_SPARSE)
        return gpu_row_norms(backend, &side->loaded, matrix->measure, sums);
    const phi_array points = phi_transposed(points_of(side));
    return gpu_dots(backend, phi_transposed(sums), points, points);
}

static phi_status load_side(phi_backend *backend, const gpu_kernel_matrix *matrix,
                            gpu_kernel_side *side, int64_t first, int64_t count)
{
    const phi_rows before = side->loaded;
    if (side->first == first && before.count == count) return PHI_OK;
    side->first = first;
    side->loaded = phi_some_rows(side->rows, first, count);
    PHI_TRY(load_points(backend, matrix, side, &before));
    return load_sums(backend, matrix, side);
}

/* *left is the side that holds the block's rows: the right side, for a square on the diagonal. */
static phi_status load_block(phi_backend *backend, gpu_kernel_matrix *matrix,
                             gpu_kernel_block block, const gpu_kernel_side **left)
{
    const double flops = matrix->value_flops * (double)block.rows * (double)block.columns;
    PHI_TRY(gpu_pause(backend, gpu_work_of(matrix->type, flops, 0)));
    const bool shared = block.lower && block.rows == block.columns;
    *left = shared ? &matrix->right : &matrix->left;
    PHI_TRY(load_side(backend, matrix, &matrix->right, block.column, block.columns));
    return shared ? PHI_OK : load_side(backend, matrix, &matrix->left, block.row, block.rows);
}

phi_status gpu_load_pairs(phi_backend *backend, gpu_kernel_matrix *matrix, gpu_kernel_block block,
                          gpu_point_pairs *pairs)
{
    const gpu_kernel_side *left;
    PHI_TRY(load_block(backend, matrix, block, &left));
    *pairs = (gpu_point_pairs){matrix->kernel, matrix->measure, points_of(left),
                               points_of(&matrix->right), block.lower};
    return PHI_OK;
}

static phi_status cross_terms_by_gemm(phi_backend *backend, const gpu_cross_terms *terms)
{
    const phi_array left = terms->left_points, right = terms->right_points;
    const double factor = terms->measure == PHI_DOT_PRODUCT ? 1 : -2;
    const int64_t top = terms->lower ? right.rows : 0, below = left.rows - top;
    if (top > 0) PHI_TRY(gpu_syrk(backend, phi_row_range(terms->tile, 0, top), factor, right, 0));
    return gpu_gemm(backend, phi_row_range(terms->tile, top, below), factor,
                    phi_row_range(left, top, below), phi_transposed(right), 0);
}

static phi_status sparse_cross_terms(phi_backend *backend, const gpu_kernel_matrix *matrix,
                                     const gpu_cross_terms *terms)
{
    const bool on_left = matrix->left.stays_sparse;
    const gpu_kernel_side *dense = on_left ? &matrix->right : &matrix->left;
    const gpu_sparse_pairs pairs = {.measure = matrix->measure,
                                    .sparse = on_left ? terms->left : terms->right,
                                    .points = points_of(dense),
                                    .offsets = matrix->zero_row ? dense->sums.values : NULL,
                                    .lower = terms->lower,
                                    .out = on_left ? terms->tile : phi_transposed(terms->tile)};
    return gpu_sparse_cross_terms(backend, &pairs);
}

phi_status gpu_make_block(phi_backend *backend, gpu_kernel_matrix *matrix, gpu_kernel_block block,
                          phi_array out)
{
    if (matrix->method == GPU_KERNEL_DIRECT) {
        gpu_point_pairs pairs;
        PHI_TRY(gpu_load_pairs(backend, matrix, block, &pairs));
        return gpu_store_kernel(backend, &pairs, out);
    }
    const gpu_kernel_side *left, *right = &matrix->right;
    PHI_TRY(load_block(backend, matrix, block, &left));
    const bool by_gemm = matrix->method == GPU_KERNEL_GEMM;
    const gpu_cross_terms terms = {.kernel = matrix->kernel,
                                   .measure = matrix->measure,
                                   .left = left->loaded,
                                   .right = right->loaded,
                                   .left_norms = left->sums.values,
                                   .right_norms = right->sums.values,
                                   .left_points = by_gemm ? points_of(left) : phi_no_array(),
                                   .right_points = by_gemm ? points_of(right) : phi_no_array(),
                                   .lower = block.lower,
                                   .tile = out};
    PHI_TRY(by_gemm ? cross_terms_by_gemm(backend, &terms)
                    : sparse_cross_terms(backend, matrix, &terms));
    return gpu_finish_cross_terms(backend, &terms);
}
