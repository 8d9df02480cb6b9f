/* Products with the rows that are bound by arithmetic: blocks of rows are gathered, shifted and
 * scaled into scratch space, and cuBLAS multiplies them. */
#include "kernels/operations.h"

enum {
    /* cuBLAS's fastest kernels need leading dimensions aligned to 16 bytes. */
    LINE_MULTIPLE = 4,
    /* Rows in a float32 block. Fewer round less, but take more launches. Blocks are added in
     * float64. */
    MAX_F32_ROWS = 1 << 16
};

phi_status gpu_take_block(phi_backend *backend, const phi_rows *rows, int64_t width, phi_type type,
                          phi_array *block)
{
    const int64_t padded = gpu_round_up(width, LINE_MULTIPLE);
    const int64_t wanted = type == PHI_F32 ? phi_min(rows->count, MAX_F32_ROWS) : rows->count;
    int64_t count =
        gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, padded * phi_type_bytes(type), wanted);
    if (count < wanted && count > LINE_MULTIPLE) count -= count % LINE_MULTIPLE;
    if (rows->x.layout == PHI_COLUMN_MAJOR)
        return gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, type, count, width, block);
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, type, padded, count, block));
    *block = phi_transposed(phi_row_range(*block, 0, width));
    return PHI_OK;
}

phi_status gpu_fill_block(phi_backend *backend, const phi_rows *rows, const double *weights,
                          phi_array extra, int64_t first, phi_array block, phi_array *filled)
{
    const int64_t count = phi_min(block.rows, rows->count - first);
    const phi_rows some = phi_some_rows(*rows, first, count);
    *filled = phi_row_range(block, 0, count);
    return gpu_gather_weighted(backend, &some, weights, phi_row_range(extra, first, count),
                               *filled);
}

/* Float32 copies of some columns of the two float64 operands. */
typedef struct f32_copies {
    phi_array per_column, per_row;
} f32_copies;

static phi_status take_copies(phi_backend *backend, phi_array block, int64_t columns,
                              f32_copies *copies)
{
    const int64_t width = gpu_round_up(block.columns, LINE_MULTIPLE);
    const int64_t height = width + gpu_round_up(block.rows, LINE_MULTIPLE);
    const int64_t group =
        gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, height * (int64_t)sizeof(float), columns);
    phi_array both;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F32, height, group, &both));
    *copies =
        (f32_copies){phi_row_range(both, 0, block.columns), phi_row_range(both, width, block.rows)};
    return PHI_OK;
}

/* to = a from, or to += a from, for a float32 a, through float32 copies of some columns at a time.
 */
static phi_status multiply_in_float32(phi_backend *backend, phi_array to, phi_array a,
                                      phi_array from, bool accumulate, phi_array from_copy,
                                      phi_array to_copy)
{
    for (int64_t first = 0; first < to.columns; first += to_copy.columns) {
        const int64_t count = phi_min(to_copy.columns, to.columns - first);
        const phi_array factor = phi_block(from_copy, 0, 0, from.rows, count),
                        product = phi_block(to_copy, 0, 0, to.rows, count),
                        some = phi_column_range(to, first, count);
        PHI_TRY(gpu_copy_on_device(backend, factor, phi_column_range(from, first, count)));
        PHI_TRY(gpu_gemm(backend, product, 1, a, factor, 0));
        PHI_TRY(accumulate ? gpu_combine(backend, some, 1, some, 1, product)
                           : gpu_copy_on_device(backend, some, product));
    }
    return PHI_OK;
}

phi_status gpu_scores_by_gemm(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                              phi_type arithmetic, phi_array out)
{
    phi_array block, filled;
    f32_copies copies = {0};
    PHI_TRY(gpu_take_block(backend, rows, coefficients.rows, arithmetic, &block));
    if (arithmetic == PHI_F32) PHI_TRY(take_copies(backend, block, out.columns, &copies));
    for (int64_t first = 0; first < rows->count; first += block.rows) {
        PHI_TRY(gpu_fill_block(backend, rows, NULL, phi_no_array(), first, block, &filled));
        const phi_array scores = phi_row_range(out, first, filled.rows);
        PHI_TRY(arithmetic == PHI_F32
                    ? multiply_in_float32(backend, scores, filled, coefficients, false,
                                          copies.per_column, copies.per_row)
                    : gpu_gemm(backend, scores, 1, filled, coefficients, 0));
    }
    return PHI_OK;
}

phi_status gpu_adjoint_by_gemm(phi_backend *backend, const phi_rows *rows, phi_array factors,
                               phi_type arithmetic, phi_array out)
{
    phi_array block, filled;
    f32_copies copies = {0};
    PHI_TRY(gpu_take_block(backend, rows, out.rows, arithmetic, &block));
    if (arithmetic == PHI_F32) PHI_TRY(take_copies(backend, block, out.columns, &copies));
    for (int64_t first = 0; first < rows->count; first += block.rows) {
        PHI_TRY(gpu_fill_block(backend, rows, NULL, phi_no_array(), first, block, &filled));
        const phi_array columns = phi_transposed(filled),
                        own = phi_row_range(factors, first, filled.rows);
        PHI_TRY(arithmetic == PHI_F32 ? multiply_in_float32(backend, out, columns, own, true,
                                                            copies.per_row, copies.per_column)
                                      : gpu_gemm(backend, out, 1, columns, own, 1));
    }
    return PHI_OK;
}
