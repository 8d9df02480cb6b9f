/* Distances from lengths and overlaps, which keep their digits: the lengths are taken from a centre
 * among the rows, and a distance that cancels all the same is summed again from differences. */
#include "kernels/kernel_overlaps.h"
#include "kernels/loops.cuh"
#include "kernels/row_cells.cuh"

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
    for (int64_t at = cells.span.begin + 1 + warp_lane(); at < cells.span.end; at += GPU_WARP)
        in_order = in_order && cells.column(at - 1) < cells.column(at);
    return __all_sync(all_lanes, in_order) != 0;
}

GPU_INLINE double direct_distance(const gpu_overlaps &job, int64_t i, int64_t j)
{
    const RowCells a(job.left, i), b(job.right, j);
    if (a.x.values == b.x.values && a.x.row_starts == b.x.row_starts && a.row == b.row &&
        a.x.layout == b.x.layout && a.x.stride == b.x.stride)
        return 0;
    const bool a_ascends = ascends(a), b_ascends = ascends(b);
    double sum = 0;
    for (int64_t at = a.span.begin + warp_lane(); at < a.span.end; at += GPU_WARP) {
        const int64_t column = a.column(at), other = b.find(column, b_ascends);
        const double difference = a.value(at) - (other >= 0 ? b.value(other) : 0);
        sum += length_of(job.measure, difference * value_or(job.left.scale, column, 1));
        simt_count<double>(difference_flops);
    }
    for (int64_t at = b.span.begin + warp_lane(); a.x.layout == PHI_CSR && at < b.span.end;
         at += GPU_WARP) {
        const int64_t column = b.column(at);
        if (b.value(at) == 0 || a.find(column, a_ascends) >= 0) continue;
        sum += length_of(job.measure, b.value(at) * value_or(job.left.scale, column, 1));
        simt_count<double>(difference_flops);
    }
    return sum_over_lanes(sum, GPU_WARP);
}

/* ---- Finishing a tile */

/* A distance errs by a few roundings of the lengths' sum. Where that sum is short on the kernel's
 * own scale, a distance under PHI_TRUSTED_SHARE of it gives as accurate a value as one at that
 * share, and is doubted only if it could be 0. */
template <class Real>
struct Trust {
    Real short_lengths, share_if_short;

    [[nodiscard]] GPU_INLINE bool holds(Real distance, Real lengths) const
    {
        /* As a difference, so that infinite lengths fail and zero ones pass. */
        return distance - (lengths <= short_lengths ? share_if_short : Real(PHI_TRUSTED_SHARE)) *
                              lengths >=
               0;
    }
};

template <class Real>
Trust<Real> trust_for(const gpu_overlaps &job)
{
    const double epsilon = sizeof(Real) == sizeof(float) ? double(FLT_EPSILON) : DBL_EPSILON;
    const double worst_rounding = 2 * epsilon * double(job.left.x.columns + 4);
    return {Real(fmin(4 / phi_kernel_slope(&job.kernel), FLT_MAX)),
            Real(fmin(worst_rounding, PHI_TRUSTED_SHARE))};
}

constexpr int columns_at_once = 4, finishing_flops = 4 + kernel_function_flops;

template <class Real>
GPU_INLINE Real *cell_at(const gpu_overlaps &job, int64_t i, int64_t j)
{
    return static_cast<Real *>(job.tile.values) + j * job.tile.column_step + i;
}

/* Finish row i of the columns from `first`. Gives a bit for each that is doubted instead. */
template <class Real>
GPU_INLINE unsigned finish_cells(const gpu_overlaps &job, Trust<Real> trust, int64_t i,
                                 int64_t first)
{
    const int64_t end = job.lower ? min(job.tile.columns, i + 1) : job.tile.columns;
    const int count = i < job.tile.rows ? int(min(end - first, int64_t(columns_at_once))) : 0;
    Real overlaps[columns_at_once];
    SIMT_UNROLL
    for (int n = 0; n < columns_at_once; n++)
        overlaps[n] = n < count ? *cell_at<Real>(job, i, first + n) : 0;
    unsigned doubts = 0;
    SIMT_UNROLL
    for (int n = 0; n < columns_at_once; n++) {
        if (n >= count) break;
        Real measure = overlaps[n];
        if (job.measure != PHI_DOT_PRODUCT) {
            const Real lengths = static_cast<const Real *>(job.left_lengths)[i] +
                                 static_cast<const Real *>(job.right_lengths)[first + n];
            measure += lengths;
            if (!trust.holds(measure, lengths)) doubts |= 1U << n;
        }
        *cell_at<Real>(job, i, first + n) = Math<Real, true>::kernel_value(&job.kernel, measure);
        simt_count<Real>(finishing_flops);
    }
    return doubts;
}

/* The warp takes its lanes' doubts in turn. Each lane has its own row i. */
template <class Real>
GPU_INLINE void settle_doubts(const gpu_overlaps &job, unsigned doubts, int64_t i, int64_t first)
{
    for (unsigned lanes = __ballot_sync(all_lanes, doubts != 0); lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(int(lanes)) - 1;
        for (unsigned left = __shfl_sync(all_lanes, doubts, lane); left != 0; left &= left - 1) {
            const int64_t j = first + __ffs(int(left)) - 1;
            const double distance = direct_distance(job, i - warp_lane() + lane, j);
            if (lane == warp_lane())
                *cell_at<Real>(job, i, j) =
                    Math<Real, true>::kernel_value(&job.kernel, Real(distance));
        }
    }
}

/* A thread has one row, and of its columns every gridDim.y-th group. */
template <class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    finish_tile(gpu_overlaps job, Trust<Real> trust)
{
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const int64_t warp_end = i - warp_lane() + GPU_WARP;
    const int64_t end = job.lower ? min(job.tile.columns, warp_end) : job.tile.columns;
    for (int64_t first = int64_t(blockIdx.y) * columns_at_once; first < end;
         first += int64_t(gridDim.y) * columns_at_once) {
        const unsigned doubts = finish_cells(job, trust, i, first);
        if (job.measure != PHI_DOT_PRODUCT) settle_doubts<Real>(job, doubts, i, first);
    }
}

/* The price leaves out the doubts, whose number no plan knows. */
template <class Real>
phi_status finish(phi_backend *backend, const gpu_overlaps &job)
{
    constexpr int64_t rounds = 4;
    const int64_t threads = phi_min(gpu_round_up(job.tile.rows, GPU_WARP), GPU_BLOCK_THREADS);
    const int64_t across = gpu_divide_up(job.tile.rows, threads);
    const int64_t deep = gpu_clamp(rounds * gpu_resident_blocks(backend, threads) / across, 1,
                                   gpu_divide_up(job.tile.columns, columns_at_once));
    const double cells = gpu_cells_made(job.tile, job.lower);
    return launch(
        backend, gpu_work_of(job.tile.type, cells * finishing_flops, cells * 2 * sizeof(Real)),
        finish_tile<Real>, extent(across, deep), extent(threads), 0, job, trust_for<Real>(job));
}

} // namespace

phi_status gpu_find_centre(phi_backend *backend, const phi_rows *rows, double *centre)
{
    /* A thread searches CSR rows for its column, so it takes fewer of them. */
    const int64_t wanted = rows->x.layout == PHI_CSR ? 2 : 8;
    const int64_t group_rows = gpu_clamp(rows->count / Centre::groups, 1, wanted);
    return for_each_index(backend, rows->x.columns, Centre{*rows, group_rows, centre});
}

phi_status gpu_finish_overlaps(phi_backend *backend, const gpu_overlaps *overlaps)
{
    if (overlaps->kernel.kind == PHI_KERNEL_LINEAR) return PHI_OK;
    return (overlaps->tile.type == PHI_F32 ? finish<float> : finish<double>)(backend, *overlaps);
}
