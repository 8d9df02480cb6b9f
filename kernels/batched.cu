/* Many small Cholesky factors at once: a block of threads for each. */
#include "kernels/device.cuh"

namespace
{

/* Substitution goes by panels of a warp's width. The first warp solves a panel's triangle by
 * shuffles, and then the whole block updates the other rows. */
template <class Cell>
GPU_INLINE void substitute(const phi_array &lower, bool transposed, double *b)
{
    const int64_t n = lower.rows, panels = (n + GPU_WARP - 1) / GPU_WARP;
    const int thread = int(threadIdx.x);
    const auto cell = [&](int64_t i, int64_t j) {
        return double(transposed ? column_as<Cell>(lower, i)[j] : column_as<Cell>(lower, j)[i]);
    };
    for (int64_t turn = 0; turn < panels; turn++) {
        const int64_t first = (transposed ? panels - 1 - turn : turn) * GPU_WARP;
        const int width = int(n - first < GPU_WARP ? n - first : int64_t(GPU_WARP));
        if (thread < GPU_WARP) {
            double x = thread < width ? b[first + thread] : 0;
            for (int step = 0; step < width; step++) {
                const int j = transposed ? width - 1 - step : step;
                const double solved = __shfl_sync(full_mask, x, j) / cell(first + j, first + j);
                if (thread == j) x = solved;
                if (transposed ? thread < j : thread > j && thread < width)
                    x -= cell(first + thread, first + j) * solved;
            }
            if (thread < width) b[first + thread] = x;
        }
        __syncthreads();
        for (int64_t i = (transposed ? 0 : first + width) + thread; i < (transposed ? first : n);
             i += blockDim.x) {
            double sum = 0;
            for (int j = 0; j < width; j++) sum += cell(i, first + j) * b[first + j];
            b[i] -= sum;
        }
        __syncthreads();
    }
}

template <class Cell>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    solve_columns(phi_array factors, const int64_t *which, phi_array b)
{
    for (int64_t j = blockIdx.x; j < b.columns; j += gridDim.x) {
        phi_array lower = factors;
        lower.values = static_cast<Cell *>(factors.values) + which[j] * b.rows * lower.column_step;
        double *column = static_cast<double *>(b.values) + j * b.column_step;
        substitute<Cell>(lower, false, column);
        substitute<Cell>(lower, true, column);
        if (threadIdx.x == 0) simt_count<double>(2 * b.rows * b.rows);
    }
}

} // namespace

phi_status gpu_cholesky_each(phi_backend *backend, phi_array a, bool *factored)
{
    bool unread = false;
    for (int64_t j = 0; j * a.rows < a.columns; j++)
        PHI_TRY(gpu_cholesky(backend, phi_column_range(a, j * a.rows, a.rows),
                             factored ? factored + j : &unread));
    return PHI_OK;
}

phi_status gpu_solve_each(phi_backend *backend, phi_array factors, const int64_t *which,
                          phi_array b)
{
    if (gpu_is_empty(b)) return PHI_OK;
    phi_array list;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_I64, b.columns, 1, &list));
    PHI_TRY(gpu_copy(backend, list, phi_array_of(PHI_MEMORY_HOST, PHI_I64, which, b.columns, 1)));
    const double cells = double(b.rows) * double(b.rows) * double(b.columns);
    const gpu_work work = {0, 2 * cells, cells * double(phi_type_bytes(factors.type))};
    return launch(backend, work,
                  factors.type == PHI_F32 ? solve_columns<float> : solve_columns<double>,
                  extent(phi_min(b.columns, gpu_resident_blocks(backend, GPU_BLOCK_THREADS))),
                  extent(gpu_clamp(gpu_round_up(b.rows, GPU_WARP), 1, GPU_BLOCK_THREADS)), 0,
                  factors, static_cast<const int64_t *>(list.values), b);
}
