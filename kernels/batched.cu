/* Many small Cholesky factors at once: a block of threads for each. */
#include "kernels/device.cuh"

namespace
{

/* The columns that share each read of the factor so far. Their sums stay in registers. */
constexpr int panel_columns = 8;

/* A(i, panel) -= L(i, :first) L(panel, :first)', a thread for each row. */
template <class Cell>
GPU_INLINE void update_panel(Cell *a, int64_t n, int64_t step, int64_t first)
{
    for (int64_t i = first + threadIdx.x; i < n; i += blockDim.x) {
        Cell sums[panel_columns] = {};
        for (int64_t p = 0; p < first; p++) {
            const Cell *column = a + p * step;
            SIMT_UNROLL
            for (int j = 0; j < panel_columns; j++)
                if (first + j < n) sums[j] += column[i] * column[first + j];
        }
        SIMT_UNROLL
        for (int j = 0; j < panel_columns; j++)
            if (first + j <= i) a[i + (first + j) * step] -= sums[j];
    }
}

/* Finish column j of the panel from `first`. False if its pivot is not positive and finite; a cell
 * that is not finite reaches a later pivot. */
template <class Cell>
GPU_INLINE bool finish_column(Cell *a, int64_t n, int64_t step, int64_t first, int64_t j)
{
    const auto reduced = [&](int64_t i) {
        Cell cell = a[i + j * step];
        for (int64_t p = first; p < j; p++) cell -= a[i + p * step] * a[j + p * step];
        return cell;
    };
    const Cell pivot = reduced(j), root = sqrt(pivot);
    __syncthreads();
    for (int64_t i = j + threadIdx.x; i < n; i += blockDim.x)
        a[i + j * step] = i == j ? root : reduced(i) / root;
    __syncthreads();
    return pivot > 0 && isfinite(pivot);
}

/* Left-looking Cholesky. */
template <class Cell>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2) factor_matrices(phi_array all, int *spoilt)
{
    const int64_t n = all.rows, step = all.column_step;
    for (int64_t m = blockIdx.x; m * n < all.columns; m += gridDim.x) {
        Cell *a = static_cast<Cell *>(all.values) + m * n * step;
        bool definite = true;
        for (int64_t first = 0; first < n; first += panel_columns) {
            update_panel(a, n, step, first);
            __syncthreads();
            for (int64_t j = first; j < n && j < first + panel_columns; j++)
                definite &= finish_column(a, n, step, first, j);
        }
        if (threadIdx.x != 0) continue;
        spoilt[m] = definite ? 0 : 1;
        simt_count<Cell>(n * n * n / 3);
    }
}

dim3 threads_for(int64_t order)
{
    return extent(gpu_clamp(gpu_round_up(order, GPU_WARP), 1, GPU_BLOCK_THREADS));
}

/* So many blocks may leave most of the device idle. */
void count_longest_block(const phi_backend *backend, gpu_work all, int64_t blocks, double barriers)
{
    const double share = 1 / double(blocks);
    gpu_count_one_block(backend, {share * all.f32_flops, share * all.f64_flops, share * all.bytes},
                        barriers);
}

phi_status factor_together(phi_backend *backend, phi_array a, int64_t count, int *spoilt)
{
    phi_array flags;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_I32, count, 1, &flags));
    const double flops = double(count) * phi_cholesky_flops(double(a.rows));
    const double bytes = flops / 2 / panel_columns * double(phi_type_bytes(a.type));
    const gpu_work work = gpu_work_of(a.type, flops, bytes);
    count_longest_block(backend, work, count, 2 * double(a.rows));
    PHI_TRY(launch(backend, work,
                   a.type == PHI_F32 ? factor_matrices<float> : factor_matrices<double>,
                   extent(count), threads_for(a.rows), 0, a, static_cast<int *>(flags.values)));
    return gpu_read(backend, spoilt, flags.values, count * int64_t(sizeof(int)));
}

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
    /* A block of threads has one multiprocessor, and cuSOLVER all of them, but for one matrix at a
     * time and with a wait. So the larger the order, the more matrices it takes to gain. */
    constexpr int64_t order_for_each = 128, max_order = 2048, max_together = 1024;
    const int64_t n = a.rows, count = n > 0 ? a.columns / n : 0;
    const bool together = n <= phi_min(order_for_each * count, max_order);
    const int64_t most = together ? max_together : 1;
    for (int64_t first = 0; first < count; first += most) {
        const int64_t some = phi_min(most, count - first);
        const phi_array matrices = phi_column_range(a, first * n, some * n);
        int spoilt[max_together] = {};
        bool sound = true;
        PHI_TRY(together ? factor_together(backend, matrices, some, spoilt)
                         : gpu_cholesky(backend, matrices, &sound));
        for (int64_t m = 0; factored && m < some; m++) factored[first + m] = sound && !spoilt[m];
    }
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
    count_longest_block(backend, work, b.columns, 2 * double(b.rows));
    return launch(backend, work,
                  factors.type == PHI_F32 ? solve_columns<float> : solve_columns<double>,
                  extent(phi_min(b.columns, gpu_resident_blocks(backend, GPU_BLOCK_THREADS))),
                  threads_for(b.rows), 0, factors, static_cast<const int64_t *>(list.values), b);
}
