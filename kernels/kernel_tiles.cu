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
    Real at[patch_side][patch_side]; /* left point, right point */
};

GPU_INLINE int left_lane()
{
    return int(threadIdx.x) % block_side;
}

GPU_INLINE int right_lane()
{
    return int(threadIdx.x) / block_side;
}

/* Points past the last are zeros. */
template <class Real>
GPU_INLINE void load_points(Quad<Real> *tile, const phi_array &points, int64_t first_point,
                            int64_t first_coordinate, int depth)
{
    const int point = int(threadIdx.x) % tile_side;
    const bool exists = first_point + point < points.rows;
    const auto *values = static_cast<const Real *>(points.values);
    SIMT_UNROLL
    for (int base = 0; base < tile_depth; base += GPU_BLOCK_THREADS / tile_side) {
        const int k = base + int(threadIdx.x) / tile_side;
        if (k >= depth) continue;
        const int64_t at = (first_coordinate + k) * points.rows + first_point + point;
        tile[k * block_side + point % block_side].of[point / block_side] =
            exists ? __ldg(values + at) : 0;
    }
}

template <phi_measure measure, class Real>
GPU_INLINE void add_coordinates(const Quad<Real> *left_tile, const Quad<Real> *right_tile,
                                int depth, Patch<Real> &patch)
{
#pragma unroll 2
    for (int k = 0; k < depth; k++) {
        const Quad<Real> left = left_tile[k * block_side + left_lane()];
        const Quad<Real> right = right_tile[k * block_side + right_lane()];
        SIMT_UNROLL
        for (int a = 0; a < patch_side; a++) {
            SIMT_UNROLL
            for (int b = 0; b < patch_side; b++) {
                const Real difference = left.of[a] - right.of[b];
                if (measure == PHI_SQUARED_DISTANCE) patch.at[a][b] += difference * difference;
                if (measure == PHI_L1_DISTANCE) patch.at[a][b] += fabs(difference);
                if (measure == PHI_DOT_PRODUCT) patch.at[a][b] += left.of[a] * right.of[b];
            }
        }
    }
}

template <class Real>
GPU_INLINE void apply_kernel(const phi_kernel_function &kernel, Patch<Real> &patch)
{
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++) {
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++)
            patch.at[a][b] = Math<Real, true>::kernel_value(&kernel, patch.at[a][b]);
    }
}

/* This thread's part of the tile of K at (row, column). With `same_row` as in the last call, left
 * points that fit shared memory whole are still there. */
template <class Real>
GPU_INLINE Patch<Real> kernel_patch(const gpu_point_pairs &pairs, int64_t row, int64_t column,
                                    bool same_row)
{
    SIMT_SHARED(Quad<Real>, left, tile_depth * block_side);
    SIMT_SHARED(Quad<Real>, right, tile_depth * block_side);
    const int64_t d = pairs.left.columns;
    const bool has_pairs =
        row + left_lane() < pairs.left.rows && column + right_lane() < pairs.right.rows;
    Patch<Real> patch = {};
    for (int64_t first = 0; first < d; first += tile_depth) {
        const int depth = int(min(int64_t(tile_depth), d - first));
        __syncthreads();
        if (!same_row || d > tile_depth) load_points(left, pairs.left, row, first, depth);
        load_points(right, pairs.right, column, first, depth);
        __syncthreads();
        if (!has_pairs) continue;
        if (pairs.measure == PHI_SQUARED_DISTANCE)
            add_coordinates<PHI_SQUARED_DISTANCE>(left, right, depth, patch);
        else if (pairs.measure == PHI_L1_DISTANCE)
            add_coordinates<PHI_L1_DISTANCE>(left, right, depth, patch);
        else
            add_coordinates<PHI_DOT_PRODUCT>(left, right, depth, patch);
    }
    if (!has_pairs) return patch;
    /* The usual kind is spelled out, so that its values need no branch each. */
    if (pairs.kernel.kind == PHI_KERNEL_RBF)
        apply_kernel({PHI_KERNEL_RBF, 0, pairs.kernel.gamma, 0}, patch);
    else
        apply_kernel(pairs.kernel, patch);
    return patch;
}

/* In both kernels a block has one row of tiles, and of those every gridDim.y-th. */

template <class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    store_kernel(gpu_point_pairs pairs, int64_t last_diagonal, phi_array out)
{
    const int64_t row = int64_t(blockIdx.x) * tile_side, stride = int64_t(gridDim.y) * tile_side;
    const int64_t end = min(out.columns, row + tile_side + last_diagonal);
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < end; column += stride) {
        const Patch<Real> patch = kernel_patch<Real>(pairs, row, column, column >= stride);
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++) {
            SIMT_UNROLL
            for (int a = 0; a < patch_side; a++) {
                const int64_t i = row + left_lane() + a * block_side;
                const int64_t j = column + right_lane() + b * block_side;
                if (i < out.rows && j < out.columns && j - i <= last_diagonal)
                    set(out, i, j, double(patch.at[a][b]));
            }
        }
    }
}

template <class Real>
GPU_INLINE Quad<Real> load_vector(const phi_array &v, int64_t column, int vector)
{
    Quad<Real> values = {};
    SIMT_UNROLL
    for (int b = 0; b < patch_side; b++) {
        const int64_t j = column + right_lane() + b * block_side;
        if (j < v.rows)
            values.of[b] = Real(static_cast<double *>(v.values)[place_of(v, j, vector)]);
    }
    return values;
}

template <class Real>
GPU_INLINE void add_product(const Patch<Real> &patch, const Quad<Real> &v, Quad<double> &sums)
{
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++) {
        Real sum = 0;
        SIMT_UNROLL
        for (int b = 0; b < patch_side; b++) sum += patch.at[a][b] * v.of[b];
        sums.of[a] += double(sum);
    }
}

/* Add up the threads that share each left point: into `out`, or into this block's slice. */
GPU_INLINE void store_product(const Quad<double> &sums, int vector, const phi_array &out,
                              double *partials)
{
    SIMT_SHARED(double, held, block_side *tile_side);
    if (vector > 0) __syncthreads();
    SIMT_UNROLL
    for (int a = 0; a < patch_side; a++)
        held[right_lane() * tile_side + a * block_side + left_lane()] = sums.of[a];
    __syncthreads();
    const int64_t i = int64_t(blockIdx.x) * tile_side + threadIdx.x;
    if (threadIdx.x >= tile_side || i >= out.rows) return;
    double sum = 0;
    for (int lane = 0; lane < block_side; lane++) sum += held[lane * tile_side + int(threadIdx.x)];
    if (partials)
        partials[(blockIdx.y * out.columns + vector) * out.rows + i] = sum;
    else
        set_or_add(out, i, vector, true, sum);
}

template <class Real, int vectors>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2)
    multiply_kernel(gpu_point_pairs pairs, phi_array v, phi_array out, double *partials)
{
    const int64_t row = int64_t(blockIdx.x) * tile_side, stride = int64_t(gridDim.y) * tile_side;
    Quad<double> sums[vectors] = {};
    for (int64_t column = int64_t(blockIdx.y) * tile_side; column < v.rows; column += stride) {
        const Patch<Real> patch = kernel_patch<Real>(pairs, row, column, column >= stride);
        SIMT_UNROLL
        for (int vector = 0; vector < vectors; vector++)
            if (vector < v.columns)
                add_product(patch, load_vector<Real>(v, column, vector), sums[vector]);
    }
    SIMT_UNROLL
    for (int vector = 0; vector < vectors; vector++)
        if (vector < v.columns) store_product(sums[vector], vector, out, partials);
}

struct ApplyKernel {
    phi_kernel_function kernel;
    phi_array measures;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set(measures, i, j, Math<double>::kernel_value(&kernel, get(measures, i, j)));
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
};

/* Few rows of tiles are split, until there are blocks for a few rounds of the whole device. */
dim3 grid_for(const phi_backend *backend, const gpu_point_pairs *pairs, int64_t most_splits)
{
    constexpr int64_t rounds = 2;
    const int64_t blocks = rounds * gpu_resident_blocks(backend, GPU_BLOCK_THREADS, 0);
    const int64_t rows = gpu_divide_up(pairs->left.rows, tile_side);
    const int64_t columns = gpu_divide_up(pairs->right.rows, tile_side);
    return extent(rows, gpu_clamp(blocks / rows, 1, phi_min(columns, most_splits)));
}

} // namespace

phi_status gpu_store_kernel(phi_backend *backend, const gpu_point_pairs *pairs,
                            int64_t last_diagonal, phi_array out)
{
    const auto kernel = pairs->left.type == PHI_F32 ? store_kernel<float> : store_kernel<double>;
    return launch(backend, kernel, grid_for(backend, pairs, INT64_MAX), extent(GPU_BLOCK_THREADS),
                  0, *pairs, last_diagonal, out);
}

phi_status gpu_multiply_kernel(phi_backend *backend, const gpu_point_pairs *pairs, phi_array v,
                               phi_array out)
{
    const int64_t cells = out.rows * out.columns;
    const int64_t most_splits =
        gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, cells * int64_t(sizeof(double)), INT64_MAX);
    const dim3 grid = grid_for(backend, pairs, most_splits);
    phi_array room = phi_no_array();
    if (grid.y > 1)
        PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64, cells, grid.y, &room));
    auto *partials = static_cast<double *>(room.values);

    const bool is_f32 = pairs->left.type == PHI_F32;
    auto kernel = is_f32 ? multiply_kernel<float, 1> : multiply_kernel<double, 1>;
    if (v.columns > 1)
        kernel = is_f32 ? multiply_kernel<float, GPU_FUSED_VECTORS>
                        : multiply_kernel<double, GPU_FUSED_VECTORS>;
    PHI_TRY(launch(backend, kernel, grid, extent(GPU_BLOCK_THREADS), 0, *pairs, v, out, partials));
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
