/* Kernel values in tiles of 64 x 64: either stored, or multiplied by vectors straight from
 * registers. */
#include "kernels/loops.cuh"
#include "kernels/thread_tiles.cuh"

namespace
{

__host__ GPU_INLINE int64_t value_flops(phi_measure measure, int64_t columns)
{
    return measure_flops(measure, columns) + kernel_function_flops;
}

/* As measure_thread_tiles, but the kernel's values. */
template <int tiles, class Real>
GPU_INLINE void make_thread_tiles(const gpu_point_pairs &pairs, int64_t row, int64_t column,
                                  bool same_row, ThreadTile<Real> *thread_tiles)
{
    measure_thread_tiles<tiles, PHI_COLUMN_MAJOR>(pairs, row, column, same_row, thread_tiles);
    if (!has_pairs(pairs, row, column)) return;
    SIMT_UNROLL
    for (int tile = 0; tile < tiles; tile++) apply_kernel(pairs.kernel, thread_tiles[tile]);
    simt_count<Real>(value_flops(pairs.measure, pairs.left.columns) * tiles * thread_tile_side *
                     thread_tile_side);
}

/* In both kernels a block takes every gridDim.y-th tile of one row of tiles. The last rows, which
 * are a triangle's longest, are launched first. */

GPU_INLINE int64_t first_row(int tiles)
{
    return int64_t(gridDim.x - 1 - blockIdx.x) * tiles * tile_side;
}

GPU_INLINE int64_t column_end(const gpu_point_pairs &pairs, int64_t row, int tiles)
{
    return pairs.lower ? min(pairs.right.rows, row + tiles * tile_side) : pairs.right.rows;
}

template <class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    store_kernel(gpu_point_pairs pairs, phi_array out)
{
    const int64_t row = first_row(1), stride = int64_t(gridDim.y) * tile_side;
    const int64_t end = column_end(pairs, row, 1);
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < end; column += stride) {
        ThreadTile<Real> thread_tile = {};
        make_thread_tiles<1>(pairs, row, column, column >= stride, &thread_tile);
        store_thread_tile(thread_tile, row + left_lane(), column + right_lane(), pairs.lower, out);
    }
}

/* The four entries of a vector that go with a lane's points in the tile from `first`. */
template <class Real>
GPU_INLINE Fragment<Real> load_vector(const phi_array &v, int64_t first, int lane, int vector)
{
    const Real *values = column_as<Real>(v, vector);
    const int left = int(min(v.rows - first, int64_t(tile_side))) - lane;
    Fragment<Real> loaded;
    SIMT_UNROLL
    for (int b = 0; b < thread_tile_side; b++)
        loaded.of[b] = b * block_side < left ? __ldg(values + first + lane + b * block_side) : 0;
    return loaded;
}

/* Float32 sums use Kahan's compensation, since float64 may be 64 times slower. */
template <class Real>
struct KahanSum {
    Real sum, compensation;

    GPU_INLINE void add(Real term)
    {
        if constexpr (sizeof(Real) == sizeof(double)) {
            sum += term;
        } else {
            const Real corrected = term - compensation, next = sum + corrected;
            compensation = (next - sum) - corrected;
            sum = next;
        }
    }
};

template <class Real>
GPU_INLINE void add_product(const ThreadTile<Real> &thread_tile, const Fragment<Real> &v,
                            KahanSum<Real> *sums)
{
    SIMT_UNROLL
    for (int a = 0; a < thread_tile_side; a++) {
        Real sum = 0;
        SIMT_UNROLL
        for (int b = 0; b < thread_tile_side; b++) sum += thread_tile.rows[a].of[b] * v.of[b];
        sums[a].add(sum);
    }
}

/* Reduce over the threads that share each left point, into `out` or into this block's slice. */
template <class Real>
GPU_INLINE void store_product(const KahanSum<Real> *sums, int64_t row, int vector,
                              const phi_array &out, double *partials)
{
    SIMT_SHARED(Real, staged, block_side * tile_side);
    __syncthreads();
    SIMT_UNROLL
    for (int a = 0; a < thread_tile_side; a++)
        staged[right_lane() * tile_side + a * block_side + left_lane()] = sums[a].sum;
    __syncthreads();
    const int64_t i = row + threadIdx.x;
    if (threadIdx.x >= tile_side || i >= out.rows) return;
    double sum = 0;
    for (int lane = 0; lane < block_side; lane++)
        sum += double(staged[lane * tile_side + int(threadIdx.x)]);
    if (partials)
        partials[(blockIdx.y * out.columns + vector) * out.rows + i] = sum;
    else
        set_or_add(out, i, vector, true, sum);
}

/* Keep the lower triangular T with T + T' = K. The thread tile's first cell is `below` rows under
 * the diagonal. */
template <class Real>
GPU_INLINE void keep_lower_half(ThreadTile<Real> &thread_tile, int below)
{
    SIMT_UNROLL
    for (int a = 0; a < thread_tile_side; a++) {
        SIMT_UNROLL
        for (int b = 0; b < thread_tile_side; b++) {
            const int depth = below + (a - b) * block_side;
            if (depth <= 0)
                thread_tile.rows[a].of[b] = depth == 0 ? thread_tile.rows[a].of[b] / 2 : 0;
        }
    }
}

/* The product with K'. Each row of blocks writes a slice of `partials`, if that is not NULL. */
struct Mirror {
    phi_array v;
    double *partials;
};

template <int tiles, class Real>
GPU_INLINE void store_mirrored(const ThreadTile<Real> *thread_tiles, const Mirror &mirror,
                               int64_t row, int64_t column, int64_t columns, int vector)
{
    constexpr int line = tile_side + 2; /* padded against bank conflicts */
    SIMT_SHARED(Real, staged, block_side * line);
    Fragment<Real> sums = {};
    SIMT_UNROLL
    for (int tile = 0; tile < tiles; tile++) {
        const Fragment<Real> v =
            load_vector<Real>(mirror.v, row + tile * tile_side, left_lane(), vector);
        SIMT_UNROLL
        for (int n = 0; n < thread_tile_side * thread_tile_side; n++)
            sums.of[n % thread_tile_side] +=
                thread_tiles[tile].rows[n / thread_tile_side].of[n % thread_tile_side] *
                v.of[n / thread_tile_side];
    }
    __syncthreads();
    SIMT_UNROLL
    for (int b = 0; b < thread_tile_side; b++)
        staged[left_lane() * line + b * block_side + right_lane()] = sums.of[b];
    __syncthreads();
    const int64_t j = column + threadIdx.x;
    if (threadIdx.x >= tile_side || j >= columns) return;
    Real sum = 0;
    for (int lane = 0; lane < block_side; lane++) sum += staged[lane * line + int(threadIdx.x)];
    mirror.partials[(blockIdx.x * mirror.v.columns + vector) * columns + j] = double(sum);
}

__host__ GPU_INLINE int64_t product_flops(int64_t vectors, bool mirrored)
{
    return (mirrored ? 4 : 2) * vectors;
}

/* Registers hold either several vectors' sums, or a second tile that shares the right points. */
template <class Real, int vectors, int tiles>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    multiply_kernel(gpu_point_pairs pairs, gpu_vectors product, double *partials, Mirror mirror)
{
    const phi_array &v = product.v;
    const int64_t row = first_row(tiles), stride = int64_t(gridDim.y) * tile_side;
    KahanSum<Real> sums[vectors * tiles][thread_tile_side] = {};
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < column_end(pairs, row, tiles);
         column += stride) {
        ThreadTile<Real> thread_tiles[tiles] = {};
        make_thread_tiles<tiles>(pairs, row, column, column >= stride, thread_tiles);
        SIMT_UNROLL
        for (int tile = 0; tile < tiles; tile++)
            if (pairs.lower && column >= row)
                keep_lower_half(thread_tiles[tile],
                                int(row - column) + tile * tile_side + left_lane() - right_lane());
        SIMT_UNROLL
        for (int n = 0; n < vectors * tiles; n++)
            if (n / tiles < v.columns)
                add_product(thread_tiles[n % tiles],
                            load_vector<Real>(v, column, right_lane(), n / tiles), sums[n]);
#pragma unroll 1
        for (int vector = 0; mirror.partials && vector < v.columns; vector++)
            store_mirrored<tiles>(thread_tiles, mirror, row, column, v.rows, vector);
        if (has_pairs(pairs, row, column))
            simt_count<Real>(product_flops(v.columns, mirror.partials != nullptr) * tiles *
                             thread_tile_side * thread_tile_side);
    }
    SIMT_UNROLL
    for (int n = 0; n < vectors * tiles; n++)
        if (n / tiles < v.columns)
            store_product(sums[n], row + n % tiles * tile_side, n / tiles, product.out, partials);
}

struct ApplyKernel {
    phi_kernel_function kernel;
    phi_array measures;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set(measures, i, j, Math<double>::kernel_value(&kernel, get(measures, i, j)));
    }

    GPU_COST
    {
        return {kernel_function_flops, 2 * cell_bytes(measures)};
    }
};

struct ResidualTerms {
    static constexpr int count = 2;
    phi_rows rows;
    const double *weights;
    phi_array targets, residuals;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const double weight = value_or(weights, row_number(rows, i), 1);
        const double residual =
            weight == 0 ? 0 : get(residuals, i, j) - (targets.values ? get(targets, i, j) : 0);
        set(residuals, i, j, weight * residual);
        sums[0] += weight * residual;
        sums[1] += weight * residual * residual;
    }

    GPU_COST
    {
        return {6, 2 * cell_bytes(residuals) + cell_bytes(targets)};
    }
};

struct DropUnweighted {
    phi_rows rows;
    const double *weights;
    phi_array tile;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        if (weights[row_number(rows, i)] == 0) set(tile, i, j, 0);
    }

    GPU_COST
    {
        return {0, 0};
    }
};

/* The number of points, with the padding in the thread tiles of the last tile. */
double padded(int64_t points, int64_t side)
{
    const int64_t rest = points % side;
    const int64_t count = points - rest + phi_min(rest, block_side) * (side / block_side);
    return double(count);
}

double values_made(const gpu_point_pairs &pairs, int64_t tiles)
{
    const int64_t side = tiles * tile_side, whole = pairs.right.rows / side;
    const double columns = padded(pairs.right.rows, tile_side);
    const double skipped = double(whole * side) * (columns - double((whole + 1) * side) / 2);
    return padded(pairs.left.rows, side) * columns - (pairs.lower ? skipped : 0);
}

gpu_work work_of(const gpu_point_pairs &pairs, int64_t tiles, int64_t other_flops,
                 double other_bytes)
{
    const int64_t each = value_flops(pairs.measure, pairs.left.columns) + other_flops;
    return gpu_work_of(pairs.left.type, values_made(pairs, tiles) * double(each),
                       gpu_bytes_of(pairs.left) + gpu_bytes_of(pairs.right) + other_bytes);
}

/* Rows of tiles are split among blocks until the grid has two waves. More waves balance the load
 * better, but need more partial sums. */
dim3 grid_for(const phi_backend *backend, const gpu_point_pairs *pairs, int64_t tiles,
              int64_t max_splits)
{
    constexpr int64_t rounds = 2;
    const int64_t blocks = rounds * gpu_resident_blocks(backend, GPU_BLOCK_THREADS);
    const int64_t rows = gpu_divide_up(pairs->left.rows, tiles * tile_side);
    const int64_t columns = gpu_divide_up(pairs->right.rows, tile_side);
    return extent(rows, gpu_clamp(blocks / rows, 1, phi_min(columns, max_splits)));
}

} // namespace

int64_t gpu_direct_flops(phi_measure measure, int64_t columns)
{
    return value_flops(measure, columns);
}

phi_status gpu_store_kernel(phi_backend *backend, const gpu_point_pairs *pairs, phi_array out)
{
    const auto kernel = out.type == PHI_F32 ? store_kernel<float> : store_kernel<double>;
    const double bytes = gpu_cells_made(out, pairs->lower) * double(phi_type_bytes(out.type));
    return launch(backend, work_of(*pairs, 1, 0, bytes), kernel,
                  grid_for(backend, pairs, 1, INT64_MAX), extent(GPU_BLOCK_THREADS), 0, *pairs,
                  out);
}

phi_status gpu_multiply_kernel(phi_backend *backend, const gpu_point_pairs *pairs,
                               gpu_vectors product, const gpu_vectors *mirror)
{
    const int64_t k = product.v.columns, cells = product.out.rows * k;
    const bool is_f32 = pairs->left.type == PHI_F32;
    const int64_t tiles = is_f32 && k == 1 ? 2 : 1;
    const int64_t mirrored_cells =
        mirror ? gpu_divide_up(pairs->left.rows, tiles * tile_side) * pairs->right.rows * k : 0;
    const int64_t fitting =
        gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, sizeof(double), INT64_MAX) - mirrored_cells;
    const dim3 grid = grid_for(backend, pairs, tiles, fitting / cells);
    const int64_t split_cells = grid.y > 1 ? cells * grid.y : 0;
    phi_array workspace = phi_no_array();
    if (split_cells + mirrored_cells > 0)
        PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64,
                                  split_cells + mirrored_cells, 1, &workspace));
    double *partials = grid.y > 1 ? static_cast<double *>(workspace.values) : nullptr;
    const phi_array slices = phi_row_range(workspace, split_cells, mirrored_cells);
    const Mirror mirrored = {mirror ? mirror->v : phi_no_array(),
                             mirror ? static_cast<double *>(slices.values) : nullptr};
    if (pairs->lower) PHI_TRY(gpu_fill(backend, slices, 0));

    auto kernel = is_f32 ? multiply_kernel<float, 1, 2> : multiply_kernel<double, 1, 1>;
    if (k > 1)
        kernel = is_f32 ? multiply_kernel<float, GPU_FUSED_VECTORS, 1>
                        : multiply_kernel<double, GPU_FUSED_VECTORS, 1>;
    const double bytes = gpu_bytes_of(product.v) + gpu_bytes_of(product.out) + gpu_bytes_of(slices);
    PHI_TRY(launch(backend, work_of(*pairs, tiles, product_flops(k, mirror != nullptr), bytes),
                   kernel, grid, extent(GPU_BLOCK_THREADS), 0, *pairs, product, partials,
                   mirrored));
    if (partials) PHI_TRY(gpu_sum_slices(backend, partials, grid.y, true, product.out));
    return mirror ? gpu_sum_slices(backend, mirrored.partials, grid.x, true, mirror->out) : PHI_OK;
}

phi_status gpu_apply_kernel(phi_backend *backend, const phi_kernel_function *kernel,
                            phi_array measures)
{
    return for_each_cell(backend, measures, ApplyKernel{*kernel, measures});
}

phi_status gpu_weight_residuals(phi_backend *backend, const phi_rows *rows, const double *weights,
                                phi_array targets, phi_array residuals, phi_array sums)
{
    return sum_columns(backend, ResidualTerms{*rows, weights, targets, residuals}, residuals, false,
                       sums);
}

phi_status gpu_drop_unweighted(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array tile)
{
    return for_each_cell(backend, tile, DropUnweighted{*rows, weights, tile});
}
