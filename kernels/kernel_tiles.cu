/* Kernel values in tiles of 64 x 64, stored or multiplied as they are made.
 *
 * A block's points go through shared memory, 16 coordinates at a time, and each thread keeps a
 * patch of 4 x 4 pairs in registers. Distances are sums of differences, which cannot cancel. */
#include "kernels/kernel_tiles.h"
#include "kernels/loops.cuh"

namespace
{

constexpr int patch_side = 4, block_side = 16, tile_side = patch_side * block_side;
constexpr int tile_depth = 16;
static_assert(block_side * block_side == GPU_BLOCK_THREADS);

/* One coordinate of a thread's four points, which are block_side apart: so a warp stores
 * neighbouring cells, and reads these in one piece. */
template <class Real>
struct alignas(16) Quad {
    Real of[patch_side];
};

template <class Real>
struct Patch {
    Quad<Real> rows[patch_side]; /* a row for each left point */
};

GPU_INLINE int left_lane()
{
    return int(threadIdx.x) % block_side;
}

GPU_INLINE int right_lane()
{
    return int(threadIdx.x) / block_side;
}

/* A tile's coordinates in shared memory. */
template <class Real>
struct Panel {
    Quad<Real> at[tile_depth][block_side];
};

/* A thread moves every fourth coordinate of one point. Points past the last are zeros. */
template <class Real>
GPU_INLINE void load_panel(Panel<Real> &panel, const phi_array &points, int64_t first_point,
                           int64_t first_coordinate, int depth)
{
    constexpr int apart = GPU_BLOCK_THREADS / tile_side, count = tile_depth / apart;
    const int point = int(threadIdx.x) % tile_side, first = int(threadIdx.x) / tile_side;
    const int loaded_depth = first_point + point < points.rows ? depth : 0;
    const Real *values = column_as<Real>(points, first_coordinate + first) + first_point + point;
    Real loaded[count];
    SIMT_UNROLL
    for (int n = 0; n < count; n++)
        loaded[n] =
            first + n * apart < loaded_depth ? __ldg(values + n * apart * points.column_step) : 0;
    SIMT_UNROLL
    for (int n = 0; n < count; n++)
        panel.at[first + n * apart][point % block_side].of[point / block_side] = loaded[n];
}

template <phi_measure measure, class Real>
GPU_INLINE void add_coordinate(const Quad<Real> left, const Quad<Real> right, Patch<Real> &patch)
{
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++) {
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++) {
            const Real difference = left.of[a] - right.of[b];
            if (measure == PHI_SQUARED_DISTANCE) patch.rows[a].of[b] += difference * difference;
            if (measure == PHI_L1_DISTANCE) patch.rows[a].of[b] += fabs(difference);
            if (measure == PHI_DOT_PRODUCT) patch.rows[a].of[b] += left.of[a] * right.of[b];
        }
    }
}

template <phi_measure measure, int tiles, class Real>
GPU_INLINE void add_panel(const Panel<Real> *left, const Panel<Real> &right, int depth,
                          Patch<Real> *patches)
{
#pragma unroll 1
    for (int k = 0; k < depth; k++) {
        const Quad<Real> from_right = right.at[k][right_lane()];
        SIMT_UNROLL
        for (int tile = 0; tile < tiles; tile++)
            add_coordinate<measure>(left[tile].at[k][left_lane()], from_right, patches[tile]);
    }
}

/* Rows move up through the patch, so that the loop indexes no register by a variable. */
template <int unrolled_rows, class Real>
GPU_INLINE void apply_by_rows(const phi_kernel_function &kernel, Patch<Real> &patch)
{
#pragma unroll unrolled_rows
    for (int a = 0; a < patch_side; a++) {
        Quad<Real> row = patch.rows[0];
        SIMT_UNROLL
        for (Real &measure : row.of) measure = Math<Real, true>::kernel_value(&kernel, measure);
        patch = {{patch.rows[1], patch.rows[2], patch.rows[3], row}};
    }
}

/* The usual kind has a loop of its own, so that its values need no branch each. */
template <class Real>
GPU_INLINE void apply_kernel(const phi_kernel_function &kernel, Patch<Real> &patch)
{
    if (kernel.kind == PHI_KERNEL_RBF)
        apply_by_rows<sizeof(Real) == sizeof(float) ? patch_side : 1>(
            {PHI_KERNEL_RBF, 0, kernel.gamma, 0}, patch);
    else
        apply_by_rows<1>(kernel, patch);
}

/* This thread's part of `tiles` tiles of K, from (row, column) down; `patches` start as zeros. With
 * the `same_row` as in the last call, left points that fit one panel are still there. */
template <int tiles, class Real>
GPU_INLINE void make_patches(const gpu_point_pairs &pairs, int64_t row, int64_t column,
                             bool same_row, Patch<Real> *patches)
{
    SIMT_SHARED(Panel<Real>, panels, tiles + 1);
    Panel<Real> &right = panels[tiles];
    const int64_t d = pairs.left.columns;
    const bool has_pairs =
        row + left_lane() < pairs.left.rows && column + right_lane() < pairs.right.rows;
    for (int64_t first = 0; first < d; first += tile_depth) {
        const int depth = int(min(int64_t(tile_depth), d - first));
        __syncthreads();
        if (!same_row || d > tile_depth)
            for (int tile = 0; tile < tiles; tile++)
                load_panel(panels[tile], pairs.left, row + tile * tile_side, first, depth);
        load_panel(right, pairs.right, column, first, depth);
        __syncthreads();
        if (!has_pairs) continue;
        if (pairs.measure == PHI_SQUARED_DISTANCE)
            add_panel<PHI_SQUARED_DISTANCE, tiles>(panels, right, depth, patches);
        else if (pairs.measure == PHI_L1_DISTANCE)
            add_panel<PHI_L1_DISTANCE, tiles>(panels, right, depth, patches);
        else
            add_panel<PHI_DOT_PRODUCT, tiles>(panels, right, depth, patches);
    }
    if (!has_pairs) return;
    SIMT_UNROLL
    for (int tile = 0; tile < tiles; tile++) apply_kernel(pairs.kernel, patches[tile]);
}

/* (i, j) is the patch's first cell. */
template <class Real>
GPU_INLINE void store_patch(Patch<Real> patch, int64_t i, int64_t j, int64_t last_diagonal,
                            const phi_array &out)
{
#pragma unroll 1
    for (int a = 0; a < patch_side && i < out.rows; a++, i += block_side) {
        const int64_t end = min(out.columns, i + last_diagonal + 1);
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++)
            if (j + b * block_side < end)
                set(out, i, j + b * block_side, double(patch.rows[0].of[b]));
        patch = {{patch.rows[1], patch.rows[2], patch.rows[3], patch.rows[0]}};
    }
}

/* In both kernels a block has one row of tiles, and of those every gridDim.y-th. */

template <class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    store_kernel(gpu_point_pairs pairs, int64_t last_diagonal, phi_array out)
{
    const int64_t row = int64_t(blockIdx.x) * tile_side, stride = int64_t(gridDim.y) * tile_side;
    const int64_t end = min(out.columns, row + tile_side + last_diagonal);
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < end; column += stride) {
        Patch<Real> patch = {};
        make_patches<1>(pairs, row, column, column >= stride, &patch);
        store_patch(patch, row + left_lane(), column + right_lane(), last_diagonal, out);
    }
}

template <class Real>
GPU_INLINE Quad<Real> load_vector(const phi_array &v, int64_t column, int vector)
{
    const double *values = column_as<double>(v, vector) + column + right_lane();
    const int left = int(min(v.rows - column, int64_t(tile_side))) - right_lane();
    Quad<Real> loaded;
    SIMT_UNROLL
    for (int b = 0; b < patch_side; b++)
        loaded.of[b] = Real(b * block_side < left ? __ldg(values + b * block_side) : 0);
    return loaded;
}

template <class Real>
GPU_INLINE void add_product(const Patch<Real> &patch, const Quad<Real> &v, Quad<double> &sums)
{
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++) {
        Real sum = 0;
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++) sum += patch.rows[a].of[b] * v.of[b];
        sums.of[a] += double(sum);
    }
}

/* Add up the threads that share each left point: into `out`, or into this block's slice. */
GPU_INLINE void store_product(const Quad<double> &sums, int64_t row, int vector,
                              const phi_array &out, double *partials)
{
    SIMT_SHARED(double, held, block_side *tile_side);
    __syncthreads();
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++)
        held[right_lane() * tile_side + a * block_side + left_lane()] = sums.of[a];
    __syncthreads();
    const int64_t i = row + threadIdx.x;
    if (threadIdx.x >= tile_side || i >= out.rows) return;
    double sum = 0;
    for (int lane = 0; lane < block_side; lane++) sum += held[lane * tile_side + int(threadIdx.x)];
    if (partials)
        partials[(blockIdx.y * out.columns + vector) * out.rows + i] = sum;
    else
        set_or_add(out, i, vector, true, sum);
}

/* Registers hold either several vectors' sums, or a second tile that shares the right points. */
template <class Real, int vectors, int tiles>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    multiply_kernel(gpu_point_pairs pairs, phi_array v, phi_array out, double *partials)
{
    const int64_t row = int64_t(blockIdx.x) * tiles * tile_side,
                  stride = int64_t(gridDim.y) * tile_side;
    Quad<double> sums[vectors * tiles] = {};
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < v.rows; column += stride) {
        Patch<Real> patches[tiles] = {};
        make_patches<tiles>(pairs, row, column, column >= stride, patches);
        SIMT_UNROLL
        for (int n = 0; n < vectors * tiles; n++)
            if (n / tiles < v.columns)
                add_product(patches[n % tiles], load_vector<Real>(v, column, n / tiles), sums[n]);
    }
    SIMT_UNROLL
    for (int n = 0; n < vectors * tiles; n++)
        if (n / tiles < v.columns)
            store_product(sums[n], row + n % tiles * tile_side, n / tiles, out, partials);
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

gpu_work work_of(const gpu_point_pairs &pairs, int64_t vectors, double other_bytes)
{
    const double values = double(pairs.left.rows) * double(pairs.right.rows);
    const int64_t flops_a_cell = pairs.measure == PHI_SQUARED_DISTANCE ? 4 : 2;
    const int64_t each = flops_a_cell * pairs.left.columns + kernel_function_flops + 2 * vectors;
    return gpu_work_of(pairs.left.type, values * double(each),
                       gpu_bytes_of(pairs.left) + gpu_bytes_of(pairs.right) + other_bytes);
}

/* Few rows of tiles are split, until there are blocks for a few rounds of the whole device. */
dim3 grid_for(const phi_backend *backend, const gpu_point_pairs *pairs, int64_t tiles,
              int64_t most_splits)
{
    constexpr int64_t rounds = 2;
    const int64_t blocks = rounds * gpu_resident_blocks(backend, GPU_BLOCK_THREADS);
    const int64_t rows = gpu_divide_up(pairs->left.rows, tiles * tile_side);
    const int64_t columns = gpu_divide_up(pairs->right.rows, tile_side);
    return extent(rows, gpu_clamp(blocks / rows, 1, phi_min(columns, most_splits)));
}

} // namespace

phi_status gpu_store_kernel(phi_backend *backend, const gpu_point_pairs *pairs,
                            int64_t last_diagonal, phi_array out)
{
    const auto kernel = pairs->left.type == PHI_F32 ? store_kernel<float> : store_kernel<double>;
    return launch(backend, work_of(*pairs, 0, gpu_bytes_of(out)), kernel,
                  grid_for(backend, pairs, 1, INT64_MAX), extent(GPU_BLOCK_THREADS), 0, *pairs,
                  last_diagonal, out);
}

phi_status gpu_multiply_kernel(phi_backend *backend, const gpu_point_pairs *pairs, phi_array v,
                               phi_array out)
{
    const int64_t cells = out.rows * out.columns;
    const int64_t most_splits =
        gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, cells * int64_t(sizeof(double)), INT64_MAX);
    const bool is_f32 = pairs->left.type == PHI_F32;
    const dim3 grid = grid_for(backend, pairs, is_f32 && v.columns == 1 ? 2 : 1, most_splits);
    phi_array room = phi_no_array();
    if (grid.y > 1)
        PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64, cells, grid.y, &room));
    auto *partials = static_cast<double *>(room.values);

    auto kernel = is_f32 ? multiply_kernel<float, 1, 2> : multiply_kernel<double, 1, 1>;
    if (v.columns > 1)
        kernel = is_f32 ? multiply_kernel<float, GPU_FUSED_VECTORS, 1>
                        : multiply_kernel<double, GPU_FUSED_VECTORS, 1>;
    PHI_TRY(launch(backend, work_of(*pairs, v.columns, gpu_bytes_of(v) + gpu_bytes_of(out)), kernel,
                   grid, extent(GPU_BLOCK_THREADS), 0, *pairs, v, out, partials));
    return partials ? gpu_sum_slices(backend, partials, grid.y, true, out) : PHI_OK;
}

phi_status gpu_apply_kernel(phi_backend *backend, const phi_kernel_function *kernel,
                            phi_array measures)
{
    return for_each_cell(backend, measures, ApplyKernel{*kernel, measures});
}

phi_status gpu_weigh_residuals(phi_backend *backend, const phi_rows *rows, const double *weights,
                               phi_array targets, phi_array residuals, phi_array sums)
{
    return sum_columns(backend, ResidualTerms{*rows, weights, targets, residuals}, residuals, false,
                       sums);
}
