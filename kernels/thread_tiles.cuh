/* A thread block's tile of 64 x 64 kernel values, tiled like a GEMM.
 *
 * The points pass through shared memory, 16 coordinates at a time, and each thread accumulates a
 * thread tile of 4 x 4 pairs in registers. Distances are sums of differences, which cannot
 * cancel. */
#ifndef PHI_KERNELS_THREAD_TILES_CUH
#define PHI_KERNELS_THREAD_TILES_CUH

#include "kernels/device.cuh"
#include "kernels/kernel_tiles.h"

constexpr int thread_tile_side = 4, block_side = 16, tile_side = thread_tile_side * block_side;
/* A deeper panel needs fewer barriers, but more shared memory. */
constexpr int tile_depth = 16;
static_assert(block_side * block_side == GPU_BLOCK_THREADS && tile_side == GPU_TILE_SIDE);

/* One coordinate of a thread's four points. They are block_side apart, so that a warp's global
 * stores coalesce, and are adjacent in shared memory, for one vectorised load. */
template <class Real>
struct alignas(16) Fragment {
    Real of[thread_tile_side];
};

template <class Real>
struct ThreadTile {
    Fragment<Real> rows[thread_tile_side]; /* a row for each left point */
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
    Fragment<Real> at[tile_depth][block_side];
};

/* A thread moves every fourth coordinate of one point. Points past the last are zeros. */
template <class Real>
GPU_INLINE void load_by_columns(Panel<Real> &panel, const phi_array &points, int64_t first_point,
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

/* Of row-major points, a thread moves one coordinate of four. */
template <class Real>
GPU_INLINE void load_by_rows(Panel<Real> &panel, const phi_array &points, int64_t first_point,
                             int64_t first_coordinate, int depth)
{
    static_assert(tile_depth == block_side);
    const int coordinate = left_lane();
    const Real *values = static_cast<const Real *>(points.values) + first_coordinate + coordinate;
    Fragment<Real> loaded;
    SIMT_UNROLL
    for (int n = 0; n < thread_tile_side; n++) {
        const int64_t point = first_point + right_lane() + n * block_side;
        loaded.of[n] =
            point < points.rows && coordinate < depth ? __ldg(values + point * points.row_step) : 0;
    }
    panel.at[coordinate][right_lane()] = loaded;
}

template <phi_layout layout, class Real>
GPU_INLINE void load_panel(Panel<Real> &panel, const phi_array &points, int64_t first_point,
                           int64_t first_coordinate, int depth)
{
    if constexpr (layout == PHI_ROW_MAJOR)
        load_by_rows(panel, points, first_point, first_coordinate, depth);
    else
        load_by_columns(panel, points, first_point, first_coordinate, depth);
}

template <phi_measure measure, class Real>
GPU_INLINE void add_coordinate(const Fragment<Real> left, const Fragment<Real> right,
                               ThreadTile<Real> &thread_tile)
{
    SIMT_UNROLL
    for (int a = 0; a < thread_tile_side; a++) {
        SIMT_UNROLL
        for (int b = 0; b < thread_tile_side; b++) {
            const Real difference = left.of[a] - right.of[b];
            if (measure == PHI_SQUARED_DISTANCE)
                thread_tile.rows[a].of[b] += difference * difference;
            if (measure == PHI_L1_DISTANCE) thread_tile.rows[a].of[b] += fabs(difference);
            if (measure == PHI_DOT_PRODUCT) thread_tile.rows[a].of[b] += left.of[a] * right.of[b];
        }
    }
}

template <phi_measure measure, int tiles, class Real>
GPU_INLINE void add_panel(const Panel<Real> *left, const Panel<Real> &right, int depth,
                          ThreadTile<Real> *thread_tiles)
{
#pragma unroll 1
    for (int k = 0; k < depth; k++) {
        const Fragment<Real> from_right = right.at[k][right_lane()];
        SIMT_UNROLL
        for (int tile = 0; tile < tiles; tile++)
            add_coordinate<measure>(left[tile].at[k][left_lane()], from_right, thread_tiles[tile]);
    }
}

/* The loop rotates the rows, because indexing by a variable would move them to local memory. */
template <int unrolled_rows, class Real>
GPU_INLINE void apply_by_rows(const phi_kernel_function &kernel, ThreadTile<Real> &thread_tile)
{
#pragma unroll unrolled_rows
    for (int a = 0; a < thread_tile_side; a++) {
        Fragment<Real> row = thread_tile.rows[0];
        SIMT_UNROLL
        for (Real &measure : row.of) measure = Math<Real, true>::kernel_value(&kernel, measure);
        thread_tile = {{thread_tile.rows[1], thread_tile.rows[2], thread_tile.rows[3], row}};
    }
}

/* The RBF kernel has a specialised loop, without a branch for each value. */
template <class Real>
GPU_INLINE void apply_kernel(const phi_kernel_function &kernel, ThreadTile<Real> &thread_tile)
{
    if (kernel.kind == PHI_KERNEL_RBF)
        apply_by_rows<sizeof(Real) == sizeof(float) ? thread_tile_side : 1>(
            {PHI_KERNEL_RBF, 0, kernel.gamma, 0}, thread_tile);
    else
        apply_by_rows<1>(kernel, thread_tile);
}

__host__ GPU_INLINE int64_t measure_flops(phi_measure measure, int64_t columns)
{
    return (measure == PHI_DOT_PRODUCT ? 2 : 4) * columns;
}

GPU_INLINE bool has_pairs(const gpu_point_pairs &pairs, int64_t row, int64_t column)
{
    return row + left_lane() < pairs.left.rows && column + right_lane() < pairs.right.rows;
}

/* This thread's distances or dot products in `tiles` tiles, from (row, column) down. `thread_tiles`
 * start as zeros. If `same_row` as in the last call, left points that fit one panel are not
 * reloaded. */
template <int tiles, phi_layout layout, class Real>
GPU_INLINE void measure_thread_tiles(const gpu_point_pairs &pairs, int64_t row, int64_t column,
                                     bool same_row, ThreadTile<Real> *thread_tiles)
{
    SIMT_SHARED(Panel<Real>, panels, tiles + 1);
    Panel<Real> &right = panels[tiles];
    const int64_t d = pairs.left.columns;
    const bool busy = has_pairs(pairs, row, column);
    for (int64_t first = 0; first < d; first += tile_depth) {
        const int depth = int(min(int64_t(tile_depth), d - first));
        __syncthreads();
        if (!same_row || d > tile_depth)
            for (int tile = 0; tile < tiles; tile++)
                load_panel<layout>(panels[tile], pairs.left, row + tile * tile_side, first, depth);
        load_panel<layout>(right, pairs.right, column, first, depth);
        __syncthreads();
        if (!busy) continue;
        if (pairs.measure == PHI_SQUARED_DISTANCE)
            add_panel<PHI_SQUARED_DISTANCE, tiles>(panels, right, depth, thread_tiles);
        else if (pairs.measure == PHI_L1_DISTANCE)
            add_panel<PHI_L1_DISTANCE, tiles>(panels, right, depth, thread_tiles);
        else
            add_panel<PHI_DOT_PRODUCT, tiles>(panels, right, depth, thread_tiles);
    }
}

/* (i, j) is the thread tile's first cell. */
template <class Real>
GPU_INLINE void store_thread_tile(ThreadTile<Real> thread_tile, int64_t i, int64_t j, bool lower,
                                  const phi_array &out)
{
#pragma unroll 1
    for (int a = 0; a < thread_tile_side && i < out.rows; a++, i += block_side) {
        const int64_t end = lower ? min(out.columns, i + 1) : out.columns;
        SIMT_UNROLL
        for (int b = 0; b < thread_tile_side; b++)
            if (j + b * block_side < end)
                static_cast<Real *>(out.values)[place_of(out, i, j + b * block_side)] =
                    thread_tile.rows[0].of[b];
        thread_tile = {
            {thread_tile.rows[1], thread_tile.rows[2], thread_tile.rows[3], thread_tile.rows[0]}};
    }
}

#endif
