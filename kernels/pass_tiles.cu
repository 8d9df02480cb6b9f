/* The pass over dense rows in general: either order, any width, any number of candidates.
 *
 * A block loads a tile of rows into shared memory, and takes every candidate's scores and sums from
 * there. Rows too wide for that go through it in panels of columns, and are loaded again for the
 * sums, soon enough to be found in the L2 cache. */
#include "kernels/pass.cuh"

namespace
{

constexpr int most_tile_rows = 128, least_tile_rows = Pack<float>::size;
constexpr int64_t most_tile_bytes = 36 << 10; /* with the other arrays, under 48 KiB */
constexpr int loads_in_flight = 4;
/* Row-major rows are read 64 bytes at a time, so that a warp's stores spread over the banks. */
constexpr int packs_in_a_run = 4;

/* The tile is column-major. Its columns lie an odd number of packs apart, so that threads which
 * each read one meet in no bank; only the shortest do without, to leave room for wider rows. */
struct Shape {
    int rows_log2;
    int columns; /* of a panel */
    int pitch;   /* in packs */
    bool aligned;
};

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
    double *held;
    int thread, threads, rows;
    int64_t loaded_panel;

    [[nodiscard]] GPU_INLINE bool is_row_major() const
    {
        return pass.rows.x.layout == PHI_ROW_MAJOR;
    }

    /* Where a pack of x starts. */
    [[nodiscard]] GPU_INLINE Place place_of_load(int load) const
    {
        if (!is_row_major())
            return {load * cell_pack & (rows - 1), load * cell_pack >> shape.rows_log2};
        const int line = load / packs_in_a_run;
        return {line & (rows - 1),
                ((line >> shape.rows_log2) * packs_in_a_run + load % packs_in_a_run) * cell_pack};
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
            Real z = Real(fetched.cells[n]);
            if (pass.rows.shift) z -= Real(pass.rows.shift[panel + cell.column]);
            reinterpret_cast<Real *>(tile)[cell.column * shape.pitch * pack + cell.row] = z;
        }
    }

    /* Have the columns from `panel` on in the tile, and give their number. */
    GPU_INLINE int load_panel(int64_t panel)
    {
        const int width = int(min(int64_t(shape.columns), pass.rows.x.columns - panel));
        if (panel == loaded_panel) return width;
        loaded_panel = panel;
        __syncthreads();
        const int padded_width = is_row_major() ? width + packs_in_a_run * cell_pack : width;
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
                const Real coefficient = Real(scaled_coefficient(pass, panel + column, candidate));
                const Pack<Real> z = tile[column * shape.pitch + thread % packs];
                SIMT_UNROLL
                for (int n = 0; n < pack; n++) dot.cells[n] += coefficient * z.cells[n];
            }
        }
        dots[thread] = dot;
    }

    [[nodiscard]] GPU_INLINE Real score_of(int64_t position, int64_t candidate) const
    {
        Real score = 0;
        for (int at = thread; at < threads * pack; at += rows)
            score += reinterpret_cast<const Real *>(dots)[at];
        score += Real(intercept_of(pass, candidate));
        if (pass.scores.values && position < pass.rows.count)
            set(pass.scores, position, candidate, double(score));
        return score;
    }

    /* Each of the first threads takes a row. */
    GPU_INLINE void take_factors(int64_t position, int64_t candidate)
    {
        const bool has_scores = pass.kind != GPU_PASS_ADJOINT;
        const int64_t row = thread < rows ? row_numbers[thread] : past_the_end;
        const RowInputs inputs = inputs_of(pass, position, row, candidate);
        if (has_scores) take_dots(candidate);
        __syncthreads();
        if (thread < rows) {
            const Real score = has_scores ? score_of(position, candidate) : 0;
            const RowSums sums = sums_of(pass, inputs, positive_of(pass, candidate), score);
            reinterpret_cast<Real *>(factors)[thread] = Real(sums.factor);
            hold_sums(held, rows, thread, sums);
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
        }
        return sum;
    }

    /* Each thread takes whole columns; the last threads, likeliest to be idle, take the extras. */
    GPU_INLINE void add_sums(int64_t candidate, bool is_first)
    {
        double *slice = slice_of(pass, blockIdx.x, candidate);
        const int extra = threads - 1 - thread;
        if (extra < PHI_EXTRA_SUMS) {
            double &sum = slice[pass.width + extra];
            sum = (is_first ? 0 : sum) + sum_held(held + extra * rows, rows);
        }
        for (int64_t panel = 0; panel < pass.width; panel += shape.columns) {
            const int width = load_panel(panel);
            for (int column = thread; column < width; column += threads) {
                double &sum = slice[panel + column];
                sum = (is_first ? 0 : sum) + double(column_sum(column));
            }
        }
    }
};

template <class Cell, class Real>
__global__ void __launch_bounds__(GPU_BLOCK_THREADS, 2) pass_in_tiles(gpu_pass pass, Shape shape)
{
    SIMT_DYN_SHARED(Pack<Real>, tile);
    SIMT_SHARED(Pack<Real>, dots, GPU_BLOCK_THREADS);
    SIMT_SHARED(Pack<Real>, factors, most_tile_rows / Pack<Real>::size);
    SIMT_SHARED(int64_t, row_numbers, most_tile_rows);
    SIMT_SHARED(double, held, most_tile_rows *PHI_EXTRA_SUMS);
    const int thread = int(threadIdx.x), rows = 1 << shape.rows_log2;
    TileThread<Cell, Real> self = {pass,   shape,           tile, dots, factors, row_numbers, held,
                                   thread, int(blockDim.x), rows, -1};

    const int64_t stride = int64_t(gridDim.x) * rows;
    for (int64_t first = int64_t(blockIdx.x) * rows; first < pass.rows.count; first += stride) {
        /* Each use of the last tile's row numbers was followed by a barrier. */
        if (thread < rows) row_numbers[thread] = checked_row(pass.rows, first + thread);
        self.loaded_panel = -1;
        for (int64_t candidate = 0; candidate < pass.candidates; candidate++) {
            self.take_factors(first + thread, candidate);
            if (pass.kind != GPU_PASS_SCORES) self.add_sums(candidate, first < stride);
        }
    }
}

constexpr int64_t pack_bytes = sizeof(Pack<float>);

int64_t pitch_for(const gpu_pass *pass, int64_t rows)
{
    const int64_t packs = rows * phi_type_bytes(pass->arithmetic) / pack_bytes;
    return packs <= 2 ? packs : packs + 1;
}

/* As many whole rows as fit, or else the fewest. */
Shape shape_for(const gpu_pass *pass)
{
    const phi_rows &chosen = pass->rows;
    const int64_t d = chosen.x.columns;
    int64_t rows = gpu_power_of_two(phi_max(chosen.count, least_tile_rows), most_tile_rows);
    while (rows > least_tile_rows && d * pitch_for(pass, rows) * pack_bytes > most_tile_bytes)
        rows /= 2;
    const int64_t pitch = pitch_for(pass, rows), room = most_tile_bytes / pack_bytes / pitch;
    const int64_t columns = d <= room ? phi_max(d, 1) : room - room % Pack<float>::size;
    const bool aligned = chosen.x.layout == PHI_ROW_MAJOR
                             ? is_aligned(chosen.x, 0)
                             : !chosen.list && is_aligned(chosen.x, chosen.first);
    return {__builtin_ctzll(uint64_t(rows)), int(columns), int(pitch), aligned};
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
    return launch(backend, work_of(*pass, 1), kernel, extent(pass->slices), extent(threads),
                  tile_bytes, *pass, shape);
}
