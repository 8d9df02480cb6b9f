/* Accurate distances from norms and cross terms. The rows are centred to limit cancellation, and a
 * distance that still cancels is recomputed from differences. */
#include "core/distances.h"
#include "kernels/cross_terms.h"
#include "kernels/loops.cuh"
#include "kernels/row_cells.cuh"
#include "kernels/thread_tiles.cuh"

#include <float.h>

namespace
{

/* The median of the means of three groups of rows, which are spread evenly. */
struct Centre {
    static constexpr int groups = 3;
    phi_rows rows;
    int64_t group_rows;
    double *centre;

    [[nodiscard]] GPU_INLINE double mean(int group, int64_t column) const
    {
        double sum = 0;
        for (int64_t n = 0; n < group_rows; n++) {
            const RowCells cells(rows, (n * groups + group) * rows.count / (groups * group_rows));
            const int64_t at = cells.find(column, false);
            if (at >= 0) sum += cells.value(at);
        }
        return sum / double(group_rows);
    }

    GPU_INLINE void operator()(int64_t column, int64_t /*unused*/) const
    {
        const double a = mean(0, column), b = mean(1, column), c = mean(2, column);
        centre[column] = fmax(fmin(a, b), fmin(fmax(a, b), c));
    }

    GPU_COST
    {
        return {groups * (3 * group_rows + 20), groups * group_rows * int64_t(sizeof(double))};
    }
};

/* ---- One distance, by a whole warp, from the rows as they are stored */

constexpr int difference_flops = 10; /* with its conversions and its scale */

GPU_INLINE int warp_lane()
{
    return int(threadIdx.x) % GPU_WARP;
}

GPU_INLINE bool ascends(const RowCells &cells)
{
    if (cells.x.layout != PHI_CSR) return true;
    bool in_order = true;
    for (int64_t at = cells.range.begin + 1 + warp_lane(); at < cells.range.end; at += GPU_WARP)
        in_order = in_order && cells.column(at - 1) < cells.column(at);
    return __all_sync(full_mask, in_order) != 0;
}

GPU_INLINE double direct_distance(const gpu_cross_terms &job, int64_t i, int64_t j)
{
    const RowCells a(job.left, i), b(job.right, j);
    if (a.x.values == b.x.values && a.x.row_starts == b.x.row_starts && a.row == b.row &&
        a.x.layout == b.x.layout && a.x.stride == b.x.stride)
        return 0;
    const bool a_ascends = ascends(a), b_ascends = ascends(b);
    double sum = 0;
    for (int64_t at = a.range.begin + warp_lane(); at < a.range.end; at += GPU_WARP) {
        const int64_t column = a.column(at), other = b.find(column, b_ascends);
        const double difference = a.value(at) - (other >= 0 ? b.value(other) : 0);
        sum += distance_term(job.measure, difference * value_or(job.left.scale, column, 1));
        simt_count<double>(difference_flops);
    }
    for (int64_t at = b.range.begin + warp_lane(); a.x.layout == PHI_CSR && at < b.range.end;
         at += GPU_WARP) {
        const int64_t column = b.column(at);
        if (b.value(at) == 0 || a.find(column, a_ascends) >= 0) continue;
        sum += distance_term(job.measure, b.value(at) * value_or(job.left.scale, column, 1));
        simt_count<double>(difference_flops);
    }
    return warp_reduce_sum(sum, GPU_WARP);
}

/* ---- Finishing a tile. A mask has a bit for each cell of a thread tile, in row-major order. */

/* A distance passes if it is at least a given fraction of |a|^2 + |b|^2. The fraction is lower
 * where that sum is small on the kernel's own scale. */
template <class Real>
struct AccuracyTest {
    Real small_norms, ratio_if_small, ratio_if_large;

    [[nodiscard]] GPU_INLINE bool passes(Real distance, Real norms) const
    {
        /* As a difference, so that infinite norms fail and zero ones pass. */
        return distance - (norms <= small_norms ? ratio_if_small : ratio_if_large) * norms >= 0;
    }
};

/* A distance from a cross term errs by a few roundings of the norms' sum. Where that sum is small,
 * the error barely changes the kernel value, so a distance fails only if it could be 0. */
template <class Real>
AccuracyTest<Real> test_for_cross_terms(const gpu_cross_terms &job)
{
    const double epsilon = sizeof(Real) == sizeof(float) ? double(FLT_EPSILON) : DBL_EPSILON;
    const double worst_rounding = 2 * epsilon * double(job.left.x.columns + 4);
    return {Real(fmin(4 / phi_kernel_slope(&job.kernel), FLT_MAX)),
            Real(fmin(worst_rounding, PHI_CANCELLATION_RATIO)), Real(PHI_CANCELLATION_RATIO)};
}

template <class Real>
AccuracyTest<Real> test_for_points(const gpu_cross_terms &job)
{
    return {Real(fmin(phi_squared_norm_limit(&job.kernel), FLT_MAX)), 0, Real(PHI_RECOMPUTE_RATIO)};
}

constexpr int thread_tile_cells = thread_tile_side * thread_tile_side,
              finishing_flops = 4 + kernel_function_flops;

template <class Real>
GPU_INLINE Real *cell_at(const gpu_cross_terms &job, int64_t i, int64_t j)
{
    return static_cast<Real *>(job.tile.values) + j * job.tile.column_step + i;
}

/* Load the thread tile whose first cell is (i, j). Returns the mask of cells that exist; the others
 * are 0. */
template <class Real>
GPU_INLINE unsigned load_thread_tile(const gpu_cross_terms &job, int64_t i, int64_t j,
                                     ThreadTile<Real> &thread_tile)
{
    unsigned present = 0;
    SIMT_UNROLL
    for (int n = 0; n < thread_tile_cells; n++) {
        const int a = n / thread_tile_side, b = n % thread_tile_side;
        const int64_t row = i + a * block_side, column = j + b * block_side;
        const bool inside =
            row < job.tile.rows && column < job.tile.columns && (!job.lower || column <= row);
        thread_tile.rows[a].of[b] = inside ? *cell_at<Real>(job, row, column) : 0;
        present |= unsigned(inside) << n;
    }
    return present;
}

template <class Real>
GPU_INLINE Fragment<Real> load_norms(const void *norms, int64_t first, int64_t count)
{
    Fragment<Real> loaded;
    SIMT_UNROLL
    for (int n = 0; n < thread_tile_side; n++)
        loaded.of[n] = static_cast<const Real *>(norms)[min(first + n * block_side, count - 1)];
    return loaded;
}

/* The mask of distances that fail the test. Cross terms are first turned into distances. */
template <bool are_cross_terms, class Real>
GPU_INLINE unsigned find_cancelled(const gpu_cross_terms &job, AccuracyTest<Real> test, int64_t i,
                                   int64_t j, ThreadTile<Real> &thread_tile)
{
    const Fragment<Real> left = load_norms<Real>(job.left_norms, i, job.tile.rows);
    const Fragment<Real> right = load_norms<Real>(job.right_norms, j, job.tile.columns);
    unsigned cancelled = 0;
    SIMT_UNROLL
    for (int n = 0; n < thread_tile_cells; n++) {
        const int a = n / thread_tile_side, b = n % thread_tile_side;
        const Real norms = left.of[a] + right.of[b];
        if (are_cross_terms) thread_tile.rows[a].of[b] += norms;
        cancelled |= unsigned(!test.passes(thread_tile.rows[a].of[b], norms)) << n;
    }
    return cancelled;
}

/* For the whole block: whether to recompute its whole tile. One distance recomputed alone, in
 * float64, costs as much as tens or hundreds in a tile. The threshold is above the 8 that the
 * diagonal gives a warp. */
GPU_INLINE bool many_cancelled(unsigned cancelled)
{
    constexpr int max_per_warp = 12;
    const bool any = __any_sync(full_mask, cancelled != 0) != 0;
    return __syncthreads_or(any && warp_reduce_sum(__popc(cancelled), GPU_WARP) > max_per_warp) !=
           0;
}

template <class Real>
GPU_INLINE ThreadTile<Real> distances_of_points(const gpu_cross_terms &job, int64_t row,
                                                int64_t column)
{
    const gpu_point_pairs pairs = {job.kernel, PHI_SQUARED_DISTANCE, job.left_points,
                                   job.right_points, job.lower};
    ThreadTile<Real> thread_tile = {};
    measure_thread_tiles<1, PHI_ROW_MAJOR>(pairs, row, column, false, &thread_tile);
    if (has_pairs(pairs, row, column))
        simt_count<Real>(measure_flops(pairs.measure, pairs.left.columns) * thread_tile_cells);
    return thread_tile;
}

/* The whole warp recomputes each of its lanes' cancelled distances in turn, in the tile from (row,
 * column). */
template <class Real>
GPU_INLINE void recompute_cancelled(const gpu_cross_terms &job, unsigned cancelled, int64_t row,
                                    int64_t column)
{
    for (unsigned lanes = __ballot_sync(full_mask, cancelled != 0); lanes != 0;
         lanes &= lanes - 1) {
        const int lane = __ffs(int(lanes)) - 1, thread = int(threadIdx.x) - warp_lane() + lane;
        for (unsigned left = __shfl_sync(full_mask, cancelled, lane); left != 0; left &= left - 1) {
            const int n = __ffs(int(left)) - 1;
            const int64_t i = row + (thread % block_side + n / thread_tile_side * block_side);
            const int64_t j = column + (thread / block_side + n % thread_tile_side * block_side);
            const double distance = direct_distance(job, i, j);
            if (lane == warp_lane())
                *cell_at<Real>(job, i, j) =
                    Math<Real, true>::kernel_value(&job.kernel, Real(distance));
        }
    }
}

/* A block takes every gridDim.y-th tile of one row of tiles. */
template <class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    finish_tiles(gpu_cross_terms job, AccuracyTest<Real> cross_term_test,
                 AccuracyTest<Real> point_test)
{
    const int64_t row = int64_t(blockIdx.x) * tile_side, i = row + left_lane();
    const int64_t end = job.lower ? min(job.tile.columns, row + tile_side) : job.tile.columns;
    const bool is_distance = job.measure != PHI_DOT_PRODUCT;
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < end;
         column += int64_t(gridDim.y) * tile_side) {
        const int64_t j = column + right_lane();
        ThreadTile<Real> thread_tile;
        const unsigned present = load_thread_tile(job, i, j, thread_tile);
        unsigned cancelled =
            is_distance ? present & find_cancelled<true>(job, cross_term_test, i, j, thread_tile)
                        : 0;
        if (is_distance && job.left_points.values && many_cancelled(cancelled)) {
            thread_tile = distances_of_points<Real>(job, row, column);
            cancelled &= find_cancelled<false>(job, point_test, i, j, thread_tile);
        }
        if (present != 0) apply_kernel(job.kernel, thread_tile);
        store_thread_tile(thread_tile, i, j, job.lower, job.tile);
        simt_count<Real>(int64_t(__popc(present)) * finishing_flops);
        if (is_distance) recompute_cancelled<Real>(job, cancelled, row, column);
    }
}

/* The price leaves out recomputed distances, whose number depends on the data. */
template <class Real>
phi_status finish(phi_backend *backend, const gpu_cross_terms &job)
{
    /* Waves of blocks. More balance the uneven tiles better, but give each block less work. */
    constexpr int64_t rounds = 4;
    const int64_t across = gpu_divide_up(job.tile.rows, tile_side);
    const int64_t deep =
        gpu_clamp(rounds * gpu_resident_blocks(backend, GPU_BLOCK_THREADS) / across, 1,
                  gpu_divide_up(job.tile.columns, tile_side));
    const double cells = gpu_cells_made(job.tile, job.lower);
    return launch(backend,
                  gpu_work_of(job.tile.type, cells * finishing_flops, cells * 2 * sizeof(Real)),
                  finish_tiles<Real>, extent(across, deep), extent(GPU_BLOCK_THREADS), 0, job,
                  test_for_cross_terms<Real>(job), test_for_points<Real>(job));
}

} // namespace

phi_status gpu_find_centre(phi_backend *backend, const phi_rows *rows, double *centre)
{
    /* A thread searches CSR rows for its column, so it takes fewer of them. */
    const int64_t wanted = rows->x.layout == PHI_CSR ? 2 : 8;
    const int64_t group_rows = gpu_clamp(rows->count / Centre::groups, 1, wanted);
    return for_each_index(backend, rows->x.columns, Centre{*rows, group_rows, centre});
}

phi_status gpu_finish_cross_terms(phi_backend *backend, const gpu_cross_terms *terms)
{
    if (terms->kernel.kind == PHI_KERNEL_LINEAR) return PHI_OK;
    return (terms->tile.type == PHI_F32 ? finish<float> : finish<double>)(backend, *terms);
}
