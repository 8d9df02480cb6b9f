/* The two patterns behind most small kernels: a map over cells, and a reduction down columns. Both
 * are grid-stride loops, with at most as many blocks as are resident at once. */
#ifndef PHI_KERNELS_LOOPS_CUH
#define PHI_KERNELS_LOOPS_CUH

#include "kernels/device.cuh"

/* The cost for each cell, which every loop body reports from its cost(). */
struct CellCost {
    int64_t flops; /* in float64 */
    int64_t bytes;

    [[nodiscard]] gpu_work times(int64_t rows, int64_t columns) const
    {
        const double cells = double(rows) * double(columns);
        return {0, cells * double(flops), cells * double(bytes)};
    }
};

#define GPU_COST [[nodiscard]] __host__ GPU_INLINE CellCost cost() const

/* The memory traffic for a cell. It is 0 for an absent array, or a broadcast one that stays
 * cached. */
__host__ GPU_INLINE int64_t cell_bytes(const phi_array &a)
{
    if (!a.values || a.row_step == 0 || a.column_step == 0) return 0;
    return a.type == PHI_F32 || a.type == PHI_I32 ? 4 : 8;
}

/* ---- Every cell */

/* threadIdx.x runs down a column if `down`, else along a row. */
template <class Visit>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    visit_cells(Visit visit, int64_t length, int64_t lines, bool down)
{
    const int64_t first = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    for (int64_t line = int64_t(blockIdx.y) * blockDim.y + threadIdx.y; line < lines;
         line += int64_t(gridDim.y) * blockDim.y)
#pragma unroll 1
        for (int64_t along = first; along < length; along += int64_t(gridDim.x) * blockDim.x) {
            visit(down ? along : line, down ? line : along);
            simt_count<double>(visit.cost().flops);
        }
}

/* Call visit(i, j) for each cell of an array like `out`. If `source` has the other layout, a warp
 * covers a tile of 8 x 4 cells, so that both are accessed in whole 32-byte sectors. */
template <class Visit>
phi_status for_each_cell(phi_backend *backend, phi_array out, phi_array source, const Visit &visit)
{
    if (gpu_is_empty(out)) return PHI_OK;
    constexpr int64_t sector_cells_f32 = 8;
    const bool down = gpu_is_column_major(out);
    const int64_t length = down ? out.rows : out.columns, lines = down ? out.columns : out.rows;
    const bool crossed =
        gpu_is_column_major(source) != down && source.row_step != 0 && source.column_step != 0;
    const int64_t sharing_lines =
        crossed ? gpu_power_of_two(lines, GPU_BLOCK_THREADS / sector_cells_f32) : 1;
    const int64_t width = gpu_power_of_two(length, GPU_BLOCK_THREADS / sharing_lines);
    const int64_t height = phi_min(lines, GPU_BLOCK_THREADS / width);

    const int64_t blocks = gpu_resident_blocks(backend, GPU_BLOCK_THREADS);
    const int64_t across = phi_min(gpu_divide_up(length, width), blocks);
    const int64_t deep = phi_min(gpu_divide_up(lines, height), blocks / across);
    return launch(backend, visit.cost().times(length, lines), visit_cells<Visit>,
                  extent(across, deep), extent(width, height), 0, visit, length, lines, down);
}

template <class Visit>
phi_status for_each_cell(phi_backend *backend, phi_array out, const Visit &visit)
{
    return for_each_cell(backend, out, out, visit);
}

/* Call visit(i, 0) for i below `count`. */
template <class Visit>
phi_status for_each_index(phi_backend *backend, int64_t count, const Visit &visit)
{
    return for_each_cell(backend, gpu_array(PHI_F64, nullptr, count, 1), visit);
}

/* ---- Sums down columns. Terms::add(row, column, sums) adds to Terms::count sums. */

struct SumPlan {
    int64_t rows, columns;
    int row_lanes, column_lanes; /* a block's threads */
    bool down;                   /* neighbouring threads take neighbouring rows */
    bool accumulate;
    phi_array out;    /* filled in column-major order, the columns' first sums first */
    double *partials; /* if not NULL, each row of the grid writes a slice here instead */
};

GPU_INLINE void store_sum(const SumPlan &plan, int64_t cells, int64_t cell, double sum)
{
    if (plan.partials)
        plan.partials[blockIdx.y * cells + cell] = sum;
    else
        set_or_add(plan.out, cell % plan.out.rows, cell / plan.out.rows, plan.accumulate, sum);
}

/* The block's reduction. `staged` is row_lanes x count x column_lanes, in shared memory. */
template <int count>
GPU_INLINE void add_row_lanes(const SumPlan &plan, const double *staged, int64_t first_column)
{
    const int items = count * plan.column_lanes;
    for (int item = int(threadIdx.x); item < items; item += int(blockDim.x)) {
        const int64_t column = first_column + item % plan.column_lanes;
        if (column >= plan.columns) continue;
        double sum = 0;
        for (int lane = 0; lane < plan.row_lanes; lane++) sum += staged[lane * items + item];
        store_sum(plan, count * plan.columns, item / plan.column_lanes * plan.columns + column,
                  sum);
    }
}

template <class Terms>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2) sum_down_columns(Terms terms, SumPlan plan)
{
    SIMT_DYN_SHARED(double, staged);
    const int thread = int(threadIdx.x);
    const int row_lane = plan.down ? thread % plan.row_lanes : thread / plan.column_lanes;
    const int column_lane = plan.down ? thread / plan.row_lanes : thread % plan.column_lanes;
    const int64_t column_stride = int64_t(gridDim.x) * plan.column_lanes;
    for (int64_t first = int64_t(blockIdx.x) * plan.column_lanes; first < plan.columns;
         first += column_stride) {
        double sums[Terms::count] = {};
        if (first + column_lane < plan.columns)
            for (int64_t row = int64_t(blockIdx.y) * plan.row_lanes + row_lane; row < plan.rows;
                 row += int64_t(gridDim.y) * plan.row_lanes) {
                terms.add(row, first + column_lane, sums);
                simt_count<double>(terms.cost().flops);
            }
        SIMT_UNROLL
        for (int n = 0; n < Terms::count; n++)
            staged[(row_lane * Terms::count + n) * plan.column_lanes + column_lane] = sums[n];
        __syncthreads();
        add_row_lanes<Terms::count>(plan, staged, first);
        if (first + column_stride < plan.columns) __syncthreads();
    }
}

/* More rows shorten the block's reduction, but leave fewer threads to hide latency. */
constexpr int64_t rows_per_thread = 8;

inline SumPlan plan_sums(int64_t rows, int64_t columns, bool down, int64_t max_column_lanes,
                         bool accumulate, phi_array out)
{
    const int64_t wanted_row_lanes = gpu_divide_up(rows, rows_per_thread);
    const int64_t min_column_lanes = down ? 1 : gpu_power_of_two(columns, max_column_lanes);
    const int64_t row_lanes =
        gpu_power_of_two(wanted_row_lanes, GPU_BLOCK_THREADS / min_column_lanes);
    const int64_t column_lanes = gpu_power_of_two(columns, GPU_BLOCK_THREADS / row_lanes);
    return {rows, columns, int(row_lanes), int(column_lanes), down, accumulate, out, nullptr};
}

inline int64_t column_blocks(const phi_backend *backend, const SumPlan &plan)
{
    return phi_min(gpu_divide_up(plan.columns, plan.column_lanes),
                   gpu_resident_blocks(backend, GPU_BLOCK_THREADS));
}

template <class Terms>
phi_status launch_sums(phi_backend *backend, const Terms &terms, const SumPlan &plan,
                       int64_t slices)
{
    const int64_t threads = int64_t(plan.row_lanes) * plan.column_lanes;
    return launch(backend, terms.cost().times(plan.rows, plan.columns), sum_down_columns<Terms>,
                  extent(column_blocks(backend, plan), slices), extent(threads),
                  threads * Terms::count * int64_t(sizeof(double)), terms, plan);
}

/* out (+)= the sums of terms(slice, cell) over the slices, in one launch. */
template <class Terms>
phi_status sum_slices(phi_backend *backend, const Terms &terms, int64_t slices, bool accumulate,
                      phi_array out)
{
    constexpr int64_t sector_cells = 4;
    if (gpu_is_empty(out)) return PHI_OK;
    const SumPlan plan =
        plan_sums(slices, out.rows * out.columns, false, sector_cells, accumulate, out);
    return launch_sums(backend, terms, plan, 1);
}

/* out (columns x Terms::count) (+)= the sums over the rows of an array like `shape`. */
template <class Terms>
phi_status sum_columns(phi_backend *backend, const Terms &terms, phi_array shape, bool accumulate,
                       phi_array out)
{
    if (shape.columns == 0) return PHI_OK;
    SumPlan plan =
        plan_sums(shape.rows, shape.columns, gpu_is_column_major(shape), GPU_WARP, accumulate, out);
    const int64_t cells = shape.columns * Terms::count;
    const int64_t wanted =
        phi_min(gpu_divide_up(shape.rows, plan.row_lanes * rows_per_thread),
                gpu_resident_blocks(backend, GPU_BLOCK_THREADS) / column_blocks(backend, plan));
    const int64_t slices =
        gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, cells * int64_t(sizeof(double)), wanted);
    if (slices == 1) return launch_sums(backend, terms, plan, 1);

    phi_array partials;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64, cells, slices, &partials));
    plan.partials = static_cast<double *>(partials.values);
    PHI_TRY(launch_sums(backend, terms, plan, slices));
    return gpu_sum_slices(backend, plan.partials, slices, accumulate, out);
}

#endif
