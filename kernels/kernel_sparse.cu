/* Norms of CSR rows, and their cross terms with dense points.
 *
 * cuSPARSE's SpMM could do the dot products of a plain range of rows. But it has no L1 cross term,
 * no row list and no scale, and needs each block's count of cells on the host. */
#include "kernels/cross_terms.h"
#include "kernels/loops.cuh"
#include "kernels/row_cells.cuh"

namespace
{

/* ---- Loops over stored cells. A row has as many lanes as rows have cells on average. */

phi_array lanes_of(const phi_rows &rows)
{
    const auto lanes = int64_t(ceil(phi_rows_shape(&rows).cells_a_row));
    return gpu_array(PHI_F64, nullptr, phi_max(lanes, 1), rows.count);
}

__host__ GPU_INLINE int64_t stored_bytes(const phi_matrix &x)
{
    return (x.type == PHI_F32 ? 4 : 8) + (x.layout == PHI_CSR ? 4 : 0);
}

GPU_INLINE double standardised(const phi_rows &rows, double x, int64_t column)
{
    return (x - value_or(rows.shift, column, 0)) * value_or(rows.scale, column, 1);
}

struct Norms {
    static constexpr int count = 1;
    phi_rows rows;
    phi_measure measure;
    int64_t lanes;

    GPU_INLINE void add(int64_t lane, int64_t i, double *sums) const
    {
        const RowCells cells(rows, i);
        for (int64_t at = cells.range.begin + lane; at < cells.range.end; at += lanes)
            sums[0] +=
                distance_term(measure, standardised(rows, cells.value(at), cells.column(at)));
    }

    GPU_COST
    {
        return {6, stored_bytes(rows.x)};
    }
};

struct ScatterCells {
    phi_rows rows;
    bool erase;
    phi_array points;
    int64_t lanes;

    GPU_INLINE void operator()(int64_t lane, int64_t i) const
    {
        const RowCells cells(rows, i);
        for (int64_t at = cells.range.begin + lane; at < cells.range.end; at += lanes) {
            const int64_t column = cells.column(at);
            set(points, i, column, standardised(rows, erase ? 0 : cells.value(at), column));
        }
    }

    GPU_COST
    {
        return {6, stored_bytes(rows.x) + cell_bytes(points)};
    }
};

/* ---- Shifted rows. The columns that a row does not store add |z0|^2 - sum of z0_j^2 over those
 * that it does. That difference must not cancel, so each square is split into a high part, on a
 * grid so coarse that all sums are exact, and a small remainder (Rump's ExtractScalar). */

enum { rounded_square, high_square, low_square }; /* the sums that follow the zero row */

GPU_INLINE void add_split_square(double z0, double total, double *sums)
{
    const double high = fma(z0, z0, 2 * total) - 2 * total;
    sums[0] += high;
    sums[1] += fma(z0, z0, -high);
}

struct ZeroRow {
    phi_rows rows;
    double *zero_row;

    GPU_INLINE void operator()(int64_t column, int64_t /*unused*/) const
    {
        zero_row[column] = standardised(rows, 0, column);
    }

    GPU_COST
    {
        return {2, 3 * sizeof(double)};
    }
};

struct ZeroRowSquares {
    static constexpr int count = 2;
    const double *zero_row, *totals;

    GPU_INLINE void add(int64_t column, int64_t /*unused*/, double *sums) const
    {
        add_split_square(zero_row[column], totals[rounded_square], sums);
    }

    GPU_COST
    {
        return {7, sizeof(double)};
    }
};

/* Over a row's stored columns: the split squares of z0, minus the row's own products. */
struct StoredSquares {
    static constexpr int count = 2;
    phi_rows rows;
    const double *zero_row, *totals;
    bool with_itself;
    int64_t lanes;

    GPU_INLINE void add(int64_t lane, int64_t i, double *sums) const
    {
        const RowCells cells(rows, i);
        for (int64_t at = cells.range.begin + lane; at < cells.range.end; at += lanes) {
            const int64_t column = cells.column(at);
            const double z = standardised(rows, cells.value(at), column), z0 = zero_row[column];
            add_split_square(z0, totals[rounded_square], sums);
            sums[1] -= z * (with_itself ? z : z0);
        }
    }

    GPU_COST
    {
        return {13, stored_bytes(rows.x)};
    }
};

struct SubtractFromTotals {
    const double *totals;
    phi_array sums;

    GPU_INLINE void operator()(int64_t i, int64_t /*unused*/) const
    {
        set(sums, i, 0,
            (totals[high_square] - get(sums, i, 0)) + (totals[low_square] - get(sums, i, 1)));
    }

    GPU_COST
    {
        return {3, 3 * sizeof(double)};
    }
};

/* ---- Cross terms. A warp takes one sparse row and a tile of points. */

/* More points in a lane reuse each staged cell more, but enlarge the tile that the cache must
 * hold. */
constexpr int lane_points = 4, tile_points = lane_points * GPU_WARP;
constexpr int staging_flops = 6; /* in float64: a cell's scale, and its conversions */

__host__ GPU_INLINE int cross_term_flops(phi_measure measure)
{
    return measure == PHI_L1_DISTANCE ? 6 : 2;
}

template <class Real>
struct StagedCell {
    const Real *column; /* of the points */
    Real value;
};

/* This lane has `count` points, a warp apart from `first`. */
template <bool l1, class Real>
GPU_INLINE void add_cells(const StagedCell<Real> *staged, int cells, int64_t first, int count,
                          Real *sums)
{
#pragma unroll 4
    for (int cell = 0; cell < cells; cell++) {
        const Real a = staged[cell].value, low = fmin(a, Real(0)), high = fmax(a, Real(0));
        SIMT_UNROLL
        for (int n = 0; n < lane_points; n++) {
            const Real b = n < count ? __ldg(staged[cell].column + first + n * GPU_WARP) : 0;
            sums[n] += l1 ? fabs(fmin(fmax(b, low), high)) : a * b;
        }
    }
}

template <class Real>
GPU_INLINE void store_cross_term(const gpu_sparse_pairs &pairs, int64_t i, int64_t j, Real sum)
{
    if (pairs.measure != PHI_DOT_PRODUCT) sum *= -2;
    if (pairs.offsets) sum += Real(pairs.offsets[j]);
    if (pairs.out.type == PHI_F32)
        static_cast<float *>(pairs.out.values)[place_of(pairs.out, i, j)] = float(sum);
    else
        static_cast<double *>(pairs.out.values)[place_of(pairs.out, i, j)] = double(sum);
}

template <class Real>
GPU_INLINE void cross_terms_of_tile(const gpu_sparse_pairs &pairs, int64_t i, int64_t first,
                                    int64_t end)
{
    SIMT_SHARED(StagedCell<Real>, staged, GPU_WARP);
    const phi_matrix &x = pairs.sparse.x;
    const Range range = stored_range(x, row_number(pairs.sparse, i));
    const int count = int(min((end - first + GPU_WARP - 1) / GPU_WARP, int64_t(lane_points)));
    Real sums[lane_points] = {};
    for (int64_t begin = range.begin; begin < range.end; begin += GPU_WARP) {
        const int cells = int(min(range.end - begin, int64_t(GPU_WARP)));
        if (int(threadIdx.x) < cells) {
            const int64_t at = begin + threadIdx.x, column = stored_column(x, at);
            staged[threadIdx.x] = {
                column_as<Real>(pairs.points, column),
                Real(stored_value(x, at) * value_or(pairs.sparse.scale, column, 1))};
            simt_count<double>(staging_flops);
        }
        __syncwarp();
        if (pairs.measure == PHI_L1_DISTANCE)
            add_cells<true>(staged, cells, first, count, sums);
        else
            add_cells<false>(staged, cells, first, count, sums);
        simt_count<Real>(int64_t(cells) * count * cross_term_flops(pairs.measure));
        __syncwarp();
    }
    SIMT_UNROLL
    for (int n = 0; n < lane_points; n++)
        if (n < count) store_cross_term(pairs, i, first + n * GPU_WARP, sums[n]);
}

/* All warps work on the same tile of points at a time, so that it stays in the L2 cache. */
template <class Real>
__global__ void __launch_bounds__(GPU_WARP)
    sparse_cross_terms(gpu_sparse_pairs pairs, int64_t point_tiles)
{
    const int64_t rows = pairs.out.rows;
    for (int64_t task = blockIdx.x; task < rows * point_tiles; task += gridDim.x) {
        const int64_t i = task % rows, point_tile = task / rows * tile_points;
        const int64_t end = pairs.lower ? min(pairs.out.columns, i + 1) : pairs.out.columns;
        if (point_tile < end) cross_terms_of_tile<Real>(pairs, i, point_tile + threadIdx.x, end);
    }
}

gpu_work work_of(const gpu_sparse_pairs &pairs, int64_t point_tiles)
{
    const phi_shape shape = phi_rows_shape(&pairs.sparse);
    const double values = gpu_cells_made(pairs.out, pairs.lower);
    const int64_t skipped = pairs.lower ? point_tiles * (point_tiles - 1) / 2 * tile_points : 0;
    const double staged = double(shape.rows * point_tiles - skipped) * shape.cells_a_row;
    const double point_bytes = fmin(gpu_bytes_of(pairs.points),
                                    values * shape.cells_a_row * double(cell_bytes(pairs.points)));
    gpu_work work =
        gpu_work_of(pairs.points.type, values * shape.cells_a_row * cross_term_flops(pairs.measure),
                    staged * double(stored_bytes(pairs.sparse.x)) + point_bytes +
                        values * double(phi_type_bytes(pairs.out.type)));
    work.f64_flops += staged * staging_flops;
    return work;
}

} // namespace

phi_status gpu_row_norms(phi_backend *backend, const phi_rows *rows, phi_measure measure,
                         phi_array out)
{
    const phi_array lanes = lanes_of(*rows);
    return sum_columns(backend, Norms{*rows, measure, lanes.rows}, lanes, false, out);
}

phi_status gpu_make_zero_row(phi_backend *backend, const phi_rows *rows, double *zero_row)
{
    const int64_t d = rows->x.columns;
    const phi_array z0 = gpu_array(PHI_F64, zero_row, d, 1);
    double *totals = zero_row + d;
    PHI_TRY(for_each_index(backend, d, ZeroRow{*rows, zero_row}));
    PHI_TRY(gpu_dots(backend, gpu_array(PHI_F64, totals + rounded_square, 1, 1), z0, z0));
    return sum_columns(backend, ZeroRowSquares{zero_row, totals}, z0, false,
                       gpu_array(PHI_F64, totals + high_square, 1, 2));
}

phi_status gpu_shifted_products(phi_backend *backend, const phi_rows *rows, const double *zero_row,
                                bool with_itself, phi_array out)
{
    const phi_array lanes = lanes_of(*rows);
    const double *totals = zero_row + rows->x.columns;
    PHI_TRY(sum_columns(backend, StoredSquares{*rows, zero_row, totals, with_itself, lanes.rows},
                        lanes, false, out));
    return for_each_index(backend, rows->count, SubtractFromTotals{totals, out});
}

phi_status gpu_scatter_cells(phi_backend *backend, const phi_rows *rows, bool erase,
                             phi_array points)
{
    const phi_array lanes = lanes_of(*rows);
    return for_each_cell(backend, lanes, ScatterCells{*rows, erase, points, lanes.rows});
}

phi_status gpu_sparse_cross_terms(phi_backend *backend, const gpu_sparse_pairs *pairs)
{
    const int64_t point_tiles = gpu_divide_up(pairs->out.columns, tile_points);
    const auto kernel =
        pairs->points.type == PHI_F32 ? sparse_cross_terms<float> : sparse_cross_terms<double>;
    return launch(backend, work_of(*pairs, point_tiles), kernel,
                  extent(warp_blocks(backend, pairs->out.rows * point_tiles)), extent(GPU_WARP), 0,
                  *pairs, point_tiles);
}
