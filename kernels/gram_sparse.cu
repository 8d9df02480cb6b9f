/* The Gram matrix A' W A of CSR rows by outer products, in float64.
 *
 * A = [Z 1 extra] has sparse columns, and dense ones F: the shifted columns, the ones and the
 * extra. cuBLAS computes F' W F. A warp walks each sparse column of the CSC copy, and adds each of
 * its rows to cells of the result that no other warp writes. */
#include "kernels/csc.cuh"
#include "kernels/loops.cuh"
#include "kernels/pass.h"
#include "kernels/row_cells.cuh"

namespace
{

struct FullColumns {
    const int64_t *shifted;
    int64_t shifted_count, d;

    /* Which column of A the j-th is. They ascend. */
    [[nodiscard]] GPU_INLINE int64_t of(int64_t j) const
    {
        return j < shifted_count ? shifted[j] : d + j - shifted_count;
    }
};

/* plain = F, and weighted = W F; both 0 where the weight is. */
struct GatherFull {
    phi_rows rows;
    FullColumns full;
    const double *weights;
    phi_array extra, plain, weighted;

    [[nodiscard]] GPU_INLINE double value(const RowCells &cells, int64_t i, int64_t column) const
    {
        if (column >= full.d) return column == full.d ? 1 : get(extra, i, column - full.d - 1);
        const int64_t at = cells.find(column, false);
        return ((at >= 0 ? cells.value(at) : 0) - rows.shift[column]) *
               value_or(rows.scale, column, 1);
    }

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        const RowCells cells(rows, i);
        const double weight = value_or(weights, cells.row, 1);
        const double cell = weight == 0 ? 0 : value(cells, i, full.of(j));
        set(plain, i, j, cell);
        set(weighted, i, j, weight * cell);
    }

    GPU_COST
    {
        return {3, 3 * sizeof(double)};
    }
};

struct AddFullProducts {
    FullColumns full;
    phi_array products, out;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        if (i >= j) set_or_add(out, full.of(i), full.of(j), true, get(products, i, j));
    }

    GPU_COST
    {
        return {1, sizeof(double)};
    }
};

struct OuterProducts {
    phi_rows rows; /* a range */
    FullColumns full;
    phi_array weighted; /* W F, summed over each row's repeats */
    phi_array out;
};

constexpr int product_flops = 6; /* with a cell's conversion and its scale */

GPU_INLINE bool is_shifted(const phi_rows &rows, int64_t column)
{
    return value_or(rows.shift, column, 0) != 0;
}

/* No column comes twice in a row, so the lanes never share a cell. */
GPU_INLINE void add_row(const OuterProducts &job, int64_t row, int64_t column, double value)
{
    const phi_matrix &x = job.rows.x;
    const int64_t i = row - job.rows.first;
    const double factor = value * get(job.weighted, i, job.full.shifted_count);
    const Range range = stored_range(x, row);
    for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP) {
        const int64_t other = stored_column(x, at);
        simt_count<double>(product_flops);
        if (other < column || is_shifted(job.rows, other)) continue;
        set_or_add(job.out, other, column, true,
                   factor * (stored_value(x, at) * value_or(job.rows.scale, other, 1)));
    }
    for (int64_t j = threadIdx.x; j < job.weighted.columns; j += GPU_WARP) {
        const int64_t other = job.full.of(j);
        set_or_add(job.out, max(other, column), min(other, column), true,
                   value * get(job.weighted, i, j));
        simt_count<double>(product_flops);
    }
}

/* The lanes load 32 of a column's cells at once, and skip rows of weight 0. */
GPU_INLINE void add_column(const OuterProducts &job, const Csc &csc, int64_t column)
{
    const Range range = chosen_cells(job.rows, csc, column);
    const double scale = value_or(job.rows.scale, column, 1);
    for (int64_t first = range.begin; first < range.end; first += GPU_WARP) {
        const int64_t at = min(first + threadIdx.x, range.end - 1);
        const int64_t row = integer_at(csc.rows, csc.row_type, at);
        const double value = real_at(csc.values, job.rows.x.type, at) * scale;
        const bool counts = first + threadIdx.x < range.end &&
                            get(job.weighted, row - job.rows.first, job.full.shifted_count) != 0;
        for (unsigned lanes = __ballot_sync(full_mask, counts); lanes != 0; lanes &= lanes - 1) {
            const int lane = __ffs(int(lanes)) - 1;
            const int64_t its_row = __shfl_sync(full_mask, row, lane);
            add_row(job, its_row, column, __shfl_sync(full_mask, value, lane));
            __syncwarp();
        }
    }
}

__global__ void __launch_bounds__(GPU_WARP) add_outer_products(OuterProducts job)
{
    const Csc csc = csc_at(job.rows.x, job.rows.index);
    for (int64_t column = blockIdx.x; column < job.full.d; column += gridDim.x)
        if (!is_shifted(job.rows, column)) add_column(job, csc, column);
}

/* Half the products read and write a 32-byte sector of the result. */
gpu_work work_of(const phi_rows &rows, int64_t full_columns)
{
    constexpr double sector_bytes = 32;
    const phi_shape shape = phi_rows_shape(&rows);
    const double products = phi_shape_cells(shape) * (shape.cells_a_row + double(full_columns));
    return {0, products * product_flops, 2 * phi_shape_bytes(shape) + products * sector_bytes};
}

/* A warp adds its column's rows in sequence, at about a microsecond each, and real data usually has
 * a column that is stored in half the rows. So latency, not bandwidth, may set the time. */
constexpr double seconds_per_row = 1e-6 / 2;

double busy_seconds(const phi_backend *backend, gpu_work work)
{
    return fmax(work.f64_flops / backend->traits.f64_flops,
                work.bytes / backend->traits.bytes_per_second);
}

double outer_seconds(const phi_backend *backend, const phi_rows &rows, int64_t full_columns)
{
    return fmax(busy_seconds(backend, work_of(rows, full_columns)),
                double(rows.count) * seconds_per_row);
}

/* The most rows that fit scratch space and PHI_PIECE_SECONDS; possibly 0. A row list also needs a
 * link for each entry, and W F and a link for every row of the matrix. */
int64_t block_rows(const phi_backend *backend, const phi_rows &rows, int64_t full_columns)
{
    const int64_t words = gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, sizeof(double), INT64_MAX);
    const int64_t of_matrix = rows.list ? rows.x.rows * (full_columns + 1) : 0;
    const int64_t most = phi_min(rows.count, int64_t(PHI_PIECE_SECONDS / seconds_per_row));
    return gpu_clamp((words - of_matrix) / (2 * full_columns + 1), 0, most);
}

bool is_quicker(const phi_backend *backend, const phi_rows &rows, int64_t full_columns,
                phi_type arithmetic, int64_t order)
{
    const phi_traits &traits = backend->traits;
    const double count = double(rows.count), full_flops = 2 * count * pow(double(full_columns), 2);
    const double seconds = outer_seconds(backend, rows, full_columns) +
                           full_flops / gpu_of(backend)->library_f64_flops;
    const double dense_rate =
        arithmetic == PHI_F32 ? traits.f32_flops : gpu_of(backend)->library_f64_flops;
    return seconds < count * double(order) * double(order) / dense_rate &&
           block_rows(backend, rows, full_columns) > 0 &&
           full_columns * full_columns * int64_t(sizeof(double)) <=
               gpu_scratch_budget(backend, GPU_SCRATCH_PARTIALS);
}

phi_status add_block(phi_backend *backend, const GatherFull &gather, int64_t *links, phi_array out)
{
    const phi_rows &rows = gather.rows;
    const int64_t width = gather.plain.columns;
    phi_array products;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64, width, width, &products));
    PHI_TRY(for_each_cell(backend, gather.plain, gather));
    PHI_TRY(gpu_gemm(backend, products, 1, phi_transposed(gather.plain), gather.weighted, 0));
    PHI_TRY(for_each_cell(backend, products, AddFullProducts{gather.full, products, out}));

    OuterProducts job = {rows, gather.full, gather.weighted, out};
    if (rows.list) {
        gpu_pass listed = {};
        listed.rows = rows;
        listed.factors = gather.weighted;
        job.rows.list = nullptr;
        job.rows.first = 0;
        job.rows.count = rows.x.rows;
        job.weighted = gpu_array(PHI_F64, links + rows.x.rows + rows.count, rows.x.rows, width);
        PHI_TRY(gpu_collect_by_row(backend, &listed, links, job.weighted));
    }
    const gpu_work work = work_of(rows, width);
    gpu_count_seconds(backend, outer_seconds(backend, rows, width) - busy_seconds(backend, work));
    return launch(backend, work, add_outer_products, extent(warp_blocks(backend, rows.x.columns)),
                  extent(GPU_WARP), 0, job);
}

phi_status find_full_columns(phi_backend *backend, const phi_rows &rows, FullColumns *full)
{
    if (!rows.shift) return PHI_OK;
    phi_array list;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_I64, full->d, 1, &list));
    auto *shifted = static_cast<int64_t *>(list.values);
    full->shifted = shifted;
    return gpu_select(backend, rows.shift, full->d, shifted, &full->shifted_count);
}

} // namespace

phi_status gpu_try_sparse_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array extra, phi_type arithmetic, phi_array out, bool *done)
{
    FullColumns full = {nullptr, 0, rows->x.columns};
    *done = false;
    if (rows->x.layout != PHI_CSR || !rows->index ||
        !is_quicker(backend, *rows, out.rows - full.d, arithmetic, out.rows))
        return PHI_OK;
    PHI_TRY(find_full_columns(backend, *rows, &full));
    const int64_t width = out.rows - full.d + full.shifted_count;
    *done = is_quicker(backend, *rows, width, arithmetic, out.rows);
    if (!*done) return PHI_OK;

    const int64_t most = block_rows(backend, *rows, width);
    const int64_t link_words = rows->list ? most + rows->x.rows * (width + 1) : 0;
    phi_array workspace;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, PHI_I64, 2 * most * width + link_words, 1,
                              &workspace));
    auto *words = static_cast<int64_t *>(workspace.values);
    for (int64_t first = 0; first < rows->count; first += most) {
        const int64_t count = phi_min(most, rows->count - first);
        const GatherFull gather = {phi_some_rows(*rows, first, count),
                                   full,
                                   weights,
                                   phi_row_range(extra, first, count),
                                   gpu_array(PHI_F64, words, count, width),
                                   gpu_array(PHI_F64, words + most * width, count, width)};
        if (!gpu_is_dry(backend))
            PHI_TRY(phi_pause(backend, outer_seconds(backend, gather.rows, width)));
        PHI_TRY(add_block(backend, gather, words + 2 * most * width, out));
    }
    return PHI_OK;
}
