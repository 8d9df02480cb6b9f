/* Stream compaction, and the conversion of CSR to CSC. Both are stable: each warp counts the items
 * of a contiguous run, an exclusive scan turns the counts into offsets, and each warp then scatters
 * its items. */
#include "kernels/csc.cuh"
#include "kernels/loops.cuh"

namespace
{

/* Part `part` of `count` items, cut into `parts` runs. */
GPU_INLINE Range run_of(int64_t count, int64_t part, int64_t parts)
{
    const int64_t length = (count + parts - 1) / parts;
    return {min(part * length, count), min((part + 1) * length, count)};
}

/* In one block: replace each count by the sum of those before it, and append the total. */
__global__ void __launch_bounds__(GPU_BLOCK_THREADS) scan_counts(int64_t *counts, int64_t count)
{
    SIMT_SHARED(int64_t, totals, GPU_BLOCK_THREADS);
    const Range run = run_of(count, threadIdx.x, blockDim.x);
    int64_t total = 0;
    for (int64_t i = run.begin; i < run.end; i++) total += counts[i];
    totals[threadIdx.x] = total;
    __syncthreads();

    int64_t start = 0;
    for (unsigned earlier = 0; earlier < threadIdx.x; earlier++) start += totals[earlier];
    for (int64_t i = run.begin; i < run.end; i++) {
        const int64_t here = counts[i];
        counts[i] = start;
        start += here;
    }
    if (threadIdx.x == blockDim.x - 1) counts[count] = start;
}

phi_status scan(phi_backend *backend, int64_t *counts, int64_t count)
{
    const int64_t threads = gpu_clamp(count / rows_per_thread, 1, GPU_BLOCK_THREADS);
    return launch(backend, {0, 0, 3 * double(count) * sizeof *counts}, scan_counts, extent(1),
                  extent(threads), 0, counts, count);
}

/* ---- Selecting */

/* Without a list, count into `starts`; with one, write from there. */
__global__ void __launch_bounds__(GPU_WARP)
    select_run(const double *values, int64_t count, int64_t *starts, int64_t *list)
{
    const Range run = run_of(count, blockIdx.x, gridDim.x);
    const unsigned earlier_lanes = (1U << threadIdx.x) - 1;
    int64_t next = list ? starts[blockIdx.x] : 0;
    for (int64_t first = run.begin; first < run.end; first += GPU_WARP) {
        const int64_t i = first + threadIdx.x;
        const bool chosen = i < run.end && values[i] != 0;
        const unsigned votes = __ballot_sync(full_mask, chosen);
        if (list && chosen) list[next + __popc(votes & earlier_lanes)] = i;
        next += __popc(votes);
    }
    if (!list && threadIdx.x == 0) starts[blockIdx.x] = next;
}

/* ---- Transposing. `cursors` has a row for each run of rows, and a column for each of x's. */

/* Up to this width a warp's column sums fit in shared memory, so a CSC copy would only cost
 * memory. */
constexpr int64_t widest_without_index = 512;

__global__ void __launch_bounds__(GPU_BLOCK_THREADS) count_columns(phi_matrix x, int64_t *cursors)
{
    const Range run = run_of(x.rows, blockIdx.x, gridDim.x);
    if (run.begin == run.end) return;
    const int64_t end = stored_range(x, run.end - 1).end;
    int64_t *counts = cursors + blockIdx.x * x.columns;
    for (int64_t at = stored_range(x, run.begin).begin + threadIdx.x; at < end; at += blockDim.x)
        atomicAdd(as_atomic(&counts[stored_column(x, at)]), 1ULL);
}

/* A run's count becomes its start within the column. */
struct ScanRuns {
    int64_t *cursors, *totals;
    int64_t runs, columns;

    GPU_INLINE void operator()(int64_t column, int64_t /*unused*/) const
    {
        int64_t start = 0;
        for (int64_t run = 0; run < runs; run++) {
            const int64_t here = cursors[run * columns + column];
            cursors[run * columns + column] = start;
            start += here;
        }
        totals[column] = start;
    }

    GPU_COST
    {
        return {0, 2 * runs * int64_t(sizeof(int64_t))};
    }
};

/* No column comes twice in a row, so the lanes never share a cursor. */
__global__ void __launch_bounds__(GPU_WARP) place_cells(phi_matrix x, int64_t *cursors, void *index)
{
    const Csc csc = csc_at(x, index);
    const Range run = run_of(x.rows, blockIdx.x, gridDim.x);
    int64_t *cursor = cursors + blockIdx.x * x.columns;
    for (int64_t row = run.begin; row < run.end; row++) {
        const Range range = stored_range(x, row);
        for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP) {
            const int64_t column = stored_column(x, at);
            const int64_t place = csc.starts[column] + cursor[column]++;
            if (x.type == PHI_F32)
                static_cast<float *>(csc.values)[place] = static_cast<const float *>(x.values)[at];
            else
                static_cast<double *>(csc.values)[place] = stored_value(x, at);
            set_integer_at(csc.rows, csc.row_type, place, row);
        }
        __syncwarp();
    }
}

} // namespace

phi_status gpu_select(phi_backend *backend, const double *values, int64_t count, int64_t *list,
                      int64_t *selected)
{
    *selected = 0;
    if (count == 0) return PHI_OK;
    const int64_t runs = warp_blocks(backend, gpu_divide_up(count, GPU_WARP * rows_per_thread));
    phi_array workspace;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_I64, runs + 1, 1, &workspace));
    auto *starts = static_cast<int64_t *>(workspace.values);
    const gpu_work reading = {0, 0, double(count) * sizeof *values};
    PHI_TRY(launch(backend, reading, select_run, extent(runs), extent(GPU_WARP), 0, values, count,
                   starts, nullptr));
    PHI_TRY(scan(backend, starts, runs));
    PHI_TRY(launch(backend, reading, select_run, extent(runs), extent(GPU_WARP), 0, values, count,
                   starts, list));
    PHI_TRY(gpu_read(backend, selected, starts + runs, sizeof *selected));
    if (gpu_is_dry(backend)) *selected = gpu_of(backend)->dry_selected;
    return PHI_OK;
}

int64_t gpu_index_bytes(phi_backend * /*backend*/, const phi_matrix *x, int64_t stored_cells)
{
    if (x->layout != PHI_CSR || x->columns <= widest_without_index) return 0;
    return words_before_rows(*x, stored_cells) * int64_t(sizeof(int64_t)) +
           stored_cells * phi_type_bytes(row_number_type(*x));
}

phi_status gpu_index_rows(phi_backend *backend, const phi_matrix *x, int64_t stored_cells,
                          void *index)
{
    if (gpu_index_bytes(backend, x, stored_cells) == 0) return PHI_OK;
    const int64_t run_bytes = x->columns * int64_t(sizeof(int64_t));
    const int64_t runs = gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, run_bytes,
                                         warp_blocks(backend, gpu_divide_up(x->rows, GPU_WARP)));
    void *memory = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK, runs * run_bytes, &memory));
    GPU_CALL(backend, cudaMemsetAsync, memory, 0, size_t(runs * run_bytes),
             gpu_of(backend)->stream);
    auto *cursors = static_cast<int64_t *>(memory), *starts = static_cast<int64_t *>(index);
    const double stored_bytes =
        double(stored_cells) * double(phi_type_bytes(x->type) + phi_type_bytes(x->index_type));
    const int64_t threads = gpu_clamp(stored_cells / runs, 1, GPU_BLOCK_THREADS);
    PHI_TRY(launch(backend, {0, 0, stored_bytes}, count_columns, extent(runs), extent(threads), 0,
                   *x, cursors));
    PHI_TRY(for_each_index(backend, x->columns, ScanRuns{cursors, starts, runs, x->columns}));
    PHI_TRY(scan(backend, starts, x->columns));
    return launch(backend, {0, 0, 3 * stored_bytes}, place_cells, extent(runs), extent(GPU_WARP), 0,
                  *x, cursors, index);
}
