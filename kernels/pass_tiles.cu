/* The pass of pass.h over dense rows of either layout, any width and any number of candidates.
 *
 * A block loads a tile of rows into shared memory, and computes every candidate's scores and sums
 * from it. Wider rows pass through the tile in panels of columns. They are loaded again for the
 * sums, soon enough to hit the L2 cache. */
#include "kernels/pass.cuh"

namespace
{

/* Taller tiles update the slices less often, but enlarge the per-row arrays in shared memory. */
constexpr int max_tile_rows = 128, min_tile_rows = Pack<float>::size;
constexpr int64_t max_tile_bytes = 36 << 10; /* with the other arrays, under the default 48 KiB */
/* For each thread. More hide more latency, but take four registers each. */
constexpr int loads_in_flight = 4;
/* Row-major rows are read 64 bytes at a time. Longer runs coalesce better, but cause bank conflicts
 * in the transposed stores. */
constexpr int packs_per_run = 4;

/* The tile is column-major. Its pitch is an odd number of packs, which avoids bank conflicts
 * between threads that each read one column; the shortest tiles omit the padding, to fit wider
 * rows. The padding after a column holds its coefficient and shift, converted once for all rows. */
struct Shape {
    int rows_log2;
    int columns; /* of a panel */
    int pitch;   /* in packs */
    bool padded, aligned;
};

enum { PAD_COEFFICIENT, PAD_SHIFT };

/* The float64 instructions that make a column's coefficient, and its shift. */
__host__ GPU_INLINE int coefficient_instructions(const gpu_pass &pass)
{
    return (pass.rows.scale != nullptr) + conversions(pass.arithmetic) +
           conversions(pass.coefficients.type);
}

__host__ GPU_INLINE int shift_instructions(const gpu_pass &pass)
{
    return pass.rows.shift && pass.arithmetic == PHI_F32;
}

template <class Cell, class Real>
struct TileThread {
    static constexpr int pack = Pack<Real>::size, cell_pack = Pack<Cell>::size;

    struct Place {
        int row, column;
    };

    const gpu_pass &pass;
    const Shape &shape;
    Pack<Real> *tile, *dots, *factors; /* these and the next two are shared */
    int64_t *row_numbers;
    RowSums *staged;
    int thread, threads, rows;
    int64_t loaded_panel;

    [[nodiscard]] GPU_INLINE bool is_row_major() const
    {
        return pass.rows.x.layout == PHI_ROW_MAJOR;
    }

    [[nodiscard]] GPU_INLINE Real &pad(int column, int which) const
    {
        return tile[(column + 1) * shape.pitch - 1].cells[which];
    }

    /* A padded tile holds all the columns. A barrier follows each call. */
    GPU_INLINE void pad_with_shifts() const
    {
        for (int column = thread; column < pass.rows.x.columns; column += threads)
            pad(column, PAD_SHIFT) = Real(value_or(pass.rows.shift, column, 0));
    }

    GPU_INLINE void pad_with_coefficients(int64_t candidate) const
    {
#pragma unroll 1
        for (int column = thread; column < pass.rows.x.columns; column += threads) {
            pad(column, PAD_COEFFICIENT) = Real(scaled_coefficient(pass, column, candidate));
            count_warp_instructions<double>(coefficient_instructions(pass));
        }
    }

    [[nodiscard]] GPU_INLINE Real shift_of(int64_t panel, int column) const
    {
        if (!pass.rows.shift) return 0;
        return shape.padded ? pad(column, PAD_SHIFT) : Real(pass.rows.shift[panel + column]);
    }

    [[nodiscard]] GPU_INLINE Real coefficient_of(int64_t panel, int column, int64_t candidate) const
    {
        if (shape.padded) return pad(column, PAD_COEFFICIENT);
        count_warp_instructions<double>(coefficient_instructions(pass));
        return Real(scaled_coefficient(pass, panel + column, candidate));
    }

    /* Where a pack of x starts. */
    [[nodiscard]] GPU_INLINE Place place_of_load(int load) const
    {
        if (!is_row_major())
            return {load * cell_pack & (rows - 1), load * cell_pack >> shape.rows_log2};
        const int line = load / packs_per_run;
        return {line & (rows - 1),
                ((line >> shape.rows_log2) * packs_per_run + load % packs_per_run) * cell_pack};
    }

    [[nodiscard]] GPU_INLINE Place cell_of(Place first, int n) const
    {
        return is_row_major() ? Place{first.row, first.column + n}
                              : Place{first.row + n, first.column};
    }

    [[nodiscard]] GPU_INLINE bool exists(Place cell, int width) const
    {
        return cell.column < width && row_numbers[cell.row] >= 0;
    }

    [[nodiscard]] GPU_INLINE const Cell *address_of(Place cell, int64_t panel) const
    {
        return static_cast<const Cell *>(pass.rows.x.values) +
               dense_place(pass.rows.x, row_numbers[cell.row], panel + cell.column);
    }

    [[nodiscard]] GPU_INLINE Pack<Cell> fetch(Place first, int64_t panel, int width) const
    {
        if (shape.aligned && exists(cell_of(first, cell_pack - 1), width))
            return load_pack(address_of(first, panel));
        Pack<Cell> fetched = {};
        SIMT_UNROLL
        for (int n = 0; n < cell_pack; n++)
            if (exists(cell_of(first, n), width))
                fetched.cells[n] = __ldg(address_of(cell_of(first, n), panel));
        return fetched;
    }

    GPU_INLINE void put(Place first, const Pack<Cell> &fetched, int64_t panel, int width) const
    {
        SIMT_UNROLL
        for (int n = 0; n < cell_pack; n++) {
            const Place cell = cell_of(first, n);
            if (cell.column >= width) continue;
            reinterpret_cast<Real *>(tile)[cell.column * shape.pitch * pack + cell.row] =
                shifted(fetched.cells[n], shift_of(panel, cell.column));
            count_warp_instructions<Real>(1);
            if (!shape.padded) count_warp_instructions<double>(shift_instructions(pass));
        }
    }

    /* Load the columns from `panel` on, unless they are in the tile already. Returns their
     * number. */
    GPU_INLINE int load_panel(int64_t panel)
    {
        const int width = int(min(int64_t(shape.columns), pass.rows.x.columns - panel));
        if (panel == loaded_panel) return width;
        loaded_panel = panel;
        __syncthreads();
        const int padded_width = is_row_major() ? width + packs_per_run * cell_pack : width;
        const int loads = padded_width * rows / cell_pack;
        for (int first = thread; first < loads; first += loads_in_flight * threads) {
            Pack<Cell> fetched[loads_in_flight];
            SIMT_UNROLL
            for (int n = 0; n < loads_in_flight; n++)
                fetched[n] = fetch(place_of_load(first + n * threads), panel, width);
            SIMT_UNROLL
            for (int n = 0; n < loads_in_flight; n++)
                put(place_of_load(first + n * threads), fetched[n], panel, width);
        }
        __syncthreads();
        return width;
    }

    /* Each thread takes a pack of rows, and a share of the columns. */
    GPU_INLINE void take_dots(int64_t candidate)
    {
        const int packs = rows / pack;
        Pack<Real> dot = {};
        for (int64_t panel = 0; panel < pass.rows.x.columns; panel += shape.columns) {
            const int width = load_panel(panel);
            for (int column = thread / packs; column < width; column += threads / packs) {
                const Real coefficient = coefficient_of(panel, column, candidate);
                const Pack<Real> z = tile[column * shape.pitch + thread % packs];
                SIMT_UNROLL
                for (int n = 0; n < pack; n++) dot.cells[n] += coefficient * z.cells[n];
                count_warp_instructions<Real>(pack);
            }
        }
        dots[thread] = dot;
    }

    /* For whole warps, whose lanes share a row's sum if the rows are fewer. */
    [[nodiscard]] GPU_INLINE Real score_of(int64_t candidate) const
    {
        Real score = 0;
        for (int at = thread; at < threads * pack; at += max(rows, int(GPU_WARP))) {
            score += reinterpret_cast<const Real *>(dots)[at];
            count_warp_instructions<Real>(1);
        }
        for (int distance = GPU_WARP / 2; distance >= rows; distance /= 2) {
            score += __shfl_xor_sync(full_mask, score, distance);
            count_warp_instructions<Real>(1);
        }
        return score + Real(intercept_of(pass, candidate));
    }

    /* Each of the first threads takes a row. */
    GPU_INLINE void take_factors(int64_t position, int64_t candidate)
    {
        const bool has_scores = pass.kind != GPU_PASS_ADJOINT;
        const int64_t row = thread < rows ? row_numbers[thread] : past_the_end;
        const RowInputs inputs = inputs_of(pass, position, row, candidate);
        if (has_scores) take_dots(candidate);
        __syncthreads();
        if (has_scores && shape.padded && pass.candidates > 1)
            pad_with_coefficients(candidate + 1 < pass.candidates ? candidate + 1 : 0);
        const Real score =
            has_scores && thread < max(rows, int(GPU_WARP)) ? score_of(candidate) : 0;
        if (thread < rows) {
            if (pass.scores.values && position < pass.rows.count)
                set(pass.scores, position, candidate, double(score));
            const RowSums sums = sums_of(pass, inputs, positive_of(pass, candidate), score);
            reinterpret_cast<Real *>(factors)[thread] = Real(sums.factor);
            staged[thread] = sums;
        }
        __syncthreads();
    }

    [[nodiscard]] GPU_INLINE Real column_sum(int column) const
    {
        Real sum = 0;
        for (int at = 0; at < rows / pack; at++) {
            const Pack<Real> z = tile[column * shape.pitch + at], factor = factors[at];
            SIMT_UNROLL
            for (int n = 0; n < pack; n++) sum += factor.cells[n] * z.cells[n];
            count_warp_instructions<Real>(pack);
        }
        return sum;
    }

    /* Each thread takes whole columns; the last warp, likeliest to be idle, takes the extras. */
    GPU_INLINE void add_sums(int64_t candidate, bool is_first)
    {
        double *slice = slice_of(pass, blockIdx.x, candidate);
        if (thread >= threads - GPU_WARP)
            warp_sum_extras(staged, rows, !is_first, slice + pass.width);
        for (int64_t panel = 0; panel < pass.width; panel += shape.columns) {
            const int width = load_panel(panel);
            for (int column = thread; column < width; column += threads) {
                double &sum = slice[panel + column];
                sum = (is_first ? 0 : sum) + double(column_sum(column));
                count_warp_instructions<double>(1 + conversion<Real>);
            }
        }
    }
};

template <class Cell, class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2) pass_in_tiles(gpu_pass pass, Shape shape)
{
    SIMT_DYN_SHARED(Pack<Real>, tile);
    SIMT_SHARED(Pack<Real>, dots, GPU_BLOCK_THREADS);
    SIMT_SHARED(Pack<Real>, factors, max_tile_rows / Pack<Real>::size);
    SIMT_SHARED(int64_t, row_numbers, max_tile_rows);
    SIMT_SHARED(RowSums, staged, max_tile_rows);
    const int thread = int(threadIdx.x), rows = 1 << shape.rows_log2;
    TileThread<Cell, Real> self = {
        pass, shape, tile, dots, factors, row_numbers, staged, thread, int(blockDim.x), rows, -1};
    if (shape.padded) self.pad_with_shifts();
    if (shape.padded && pass.kind != GPU_PASS_ADJOINT) self.pad_with_coefficients(0);

    const int64_t stride = int64_t(gridDim.x) * rows;
    for (int64_t first = int64_t(blockIdx.x) * rows; first < pass.rows.count; first += stride) {
        /* A barrier has followed every read of the previous tile's row numbers. */
        if (thread < rows) row_numbers[thread] = checked_row(pass.rows, first + thread);
        self.loaded_panel = -1;
        for (int64_t candidate = 0; candidate < pass.candidates; candidate++) {
            self.take_factors(first + thread, candidate);
            if (pass.kind != GPU_PASS_SCORES) self.add_sums(candidate, first < stride);
        }
    }
}

int64_t pitch_for(const gpu_pass *pass, int64_t rows)
{
    const int64_t packs = rows * phi_type_bytes(pass->arithmetic) / pack_bytes;
    return packs <= 2 ? packs : packs + 1;
}

/* The tallest tile that holds whole rows, or else the shortest. */
Shape shape_for(const gpu_pass *pass)
{
    const phi_rows &chosen = pass->rows;
    const int64_t d = chosen.x.columns;
    int64_t rows = gpu_power_of_two(phi_max(chosen.count, min_tile_rows), max_tile_rows);
    while (rows > min_tile_rows && d * pitch_for(pass, rows) * pack_bytes > max_tile_bytes)
        rows /= 2;
    const int64_t pitch = pitch_for(pass, rows), fitting = max_tile_bytes / pack_bytes / pitch;
    const int64_t columns = d <= fitting ? phi_max(d, 1) : fitting - fitting % Pack<float>::size;
    const bool aligned = chosen.x.layout == PHI_ROW_MAJOR
                             ? is_aligned(chosen.x, 0)
                             : !chosen.list && is_aligned(chosen.x, chosen.first);
    const bool padded = pitch * pack_bytes > rows * phi_type_bytes(pass->arithmetic);
    return {log2_of(rows), int(columns), int(pitch), padded, aligned};
}

gpu_work work_of(const gpu_pass &pass, const Shape &shape, int64_t threads)
{
    const int64_t d = pass.rows.x.columns, rows = int64_t(1) << shape.rows_log2;
    const int64_t pack = pack_bytes / phi_type_bytes(pass.arithmetic);
    const bool has_scores = pass.kind != GPU_PASS_ADJOINT, converts = pass.arithmetic == PHI_F32;
    const auto tiles = double(gpu_divide_up(pass.rows.count, rows));
    const double turns = tiles * double(pass.candidates);
    const double loads = d > shape.columns ? turns * (has_scores + pass.gradient) : tiles;
    /* A row-major load holds all its cells in one row, and so the last may be partly empty. */
    const int64_t cell_pack = pack_bytes / phi_type_bytes(pass.rows.x.type);
    const int64_t run = pass.rows.x.layout == PHI_ROW_MAJOR ? packs_per_run * cell_pack : 1;
    const int64_t covered = d / run * run + phi_min(d % run, cell_pack) * packs_per_run;
    const double shifts = loads * warps_for(covered * rows);

    PassWork work = {pass};
    work.add(pass.arithmetic, shifts);
    if (!shape.padded) work.add(PHI_F64, shifts * shift_instructions(pass));
    if (has_scores) {
        const double products = turns * warps_for(d * rows / pack);
        const double pads = double(pass.slices) + (pass.candidates > 1 ? turns : 0);
        work.add(pass.arithmetic, products * double(pack));
        work.add(PHI_F64,
                 (shape.padded ? pads * warps_for(d) : products) * coefficient_instructions(pass));
        work.add(pass.arithmetic, turns * (warps_for(threads * pack) + log2_of(GPU_WARP / rows)));
    }
    work.add_losses(turns * warps_for(rows));
    work.add(pass.arithmetic, turns * warps_for(pass.width) * double(rows));
    work.add(PHI_F64, turns * warps_for(pass.width) * (1 + converts));
    if (pass.kind != GPU_PASS_SCORES)
        work.add(PHI_F64, turns * double(extra_sum_instructions(rows)));
    return work.with_rows();
}

} // namespace

phi_status gpu_pass_in_tiles(phi_backend *backend, gpu_pass *pass)
{
    const Shape shape = shape_for(pass);
    const int64_t rows = int64_t(1) << shape.rows_log2;
    const int64_t tile_bytes = int64_t(shape.columns) * shape.pitch * pack_bytes;
    const int64_t threads = gpu_power_of_two(
        phi_max(tile_bytes / pack_bytes / loads_in_flight, phi_max(rows, GPU_WARP)),
        GPU_BLOCK_THREADS);
    auto kernel = pass_in_tiles<double, double>;
    if (pass->rows.x.type == PHI_F32)
        kernel = pass->arithmetic == PHI_F32 ? pass_in_tiles<float, float>
                                             : pass_in_tiles<float, double>;
    PHI_TRY(take_slices_for(backend, pass, kernel, gpu_divide_up(pass->rows.count, rows), threads,
                            tile_bytes));
    return launch(backend, work_of(*pass, shape, threads), kernel, extent(pass->slices),
                  extent(threads), tile_bytes, *pass, shape);
}
