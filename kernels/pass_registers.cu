/* The pass of pass.h over row-major rows, for one candidate. It reads each cell once.
 *
 * A group of threads, from one to a whole block, holds a row in registers, with the coefficients
 * and the sums of the same columns. The next rows' loads are in flight during a step. A step has
 * three phases, separated by barriers:
 *
 *     1. Each thread writes its part of each row's score to shared memory.
 *     2. The block's first threads each finish one row: its score, its loss and its factor.
 *     3. Each thread adds its cells, times the factors, to its sums.
 */
#include "kernels/pass.cuh"

namespace
{

/* A thread holds so many bytes each of coefficients, sums and cells. More would keep more loads in
 * flight, but spill registers. */
constexpr int thread_bytes = 64;
/* Float32 cells with float64 sums would keep too few bytes in flight. So a thread then takes half
 * the columns, in this many rows. */
constexpr int widened_depth = 4;
constexpr int max_threads = 512; /* a multiprocessor has 128 registers for each of so many */
/* Steps in a round, after which a thread's sums are added to the float64 slice. Longer rounds cost
 * less, but round more in float32. */
constexpr int round_steps = 64;

__host__ __device__ constexpr int columns_per_thread(int64_t real_bytes, int64_t depth)
{
    return int(thread_bytes / real_bytes / (depth > 1 ? 2 : 1));
}

/* Derived values are precomputed, because kernel arguments are in constant memory and take no
 * registers. */
struct Shape {
    int lanes;  /* threads in a group */
    int depth;  /* a group's rows in a step */
    int count;  /* a thread's columns */
    int groups; /* in a block */
    int threads;
    int rows; /* in a step */
    /* Threads that reduce one row's score: a power of two, over 1 if the rows do not fill a
     * warp. */
    int reducers, reducers_log2;
    int shares; /* the most partial scores that one of them adds */
    int pitch;  /* of the partial scores: an odd multiple of `reducers`, against bank conflicts */
    int parts_at, extras_at, shared_bytes; /* the slots come first */
    bool in_packs;
};

/* Values that the whole block reads from shared memory. */
template <class Real>
struct Common {
    double positive;
    Real intercept;
    Real factors[GPU_BLOCK_THREADS];
};

template <class Cell, class Real, int depth>
struct RowThread {
    static constexpr int count = columns_per_thread(sizeof(Real), depth), pack = Pack<Cell>::size;

    const gpu_pass &pass;
    const Shape &shape;
    Common<Real> &common;
    char *shared;
    int lane, group;
    int present = 0; /* how many of its cells lie within the row */
    Real coefficients[count] = {}, sums[count] = {};
    Cell fetched[depth][count] = {};
    Real z[depth][count] = {};
    RowInputs inputs = {};

    /* A group's threads take neighbouring packs, or else cells, so that each load is coalesced. */
    [[nodiscard]] GPU_INLINE int column_of(int cell) const
    {
        if (!shape.in_packs) return cell * shape.lanes + lane;
        return (cell / pack * shape.lanes + lane) * pack + cell % pack;
    }

    /* A thread has a slot of shared memory for each of its columns. It holds the shift during a
     * round, and the sum at its end. Slots are a constant apart, so one register addresses them
     * all. */
    [[nodiscard]] GPU_INLINE Real &slot(int cell, unsigned thread) const
    {
        return (reinterpret_cast<Real *>(shared) + thread / GPU_WARP * count * GPU_WARP +
                thread % GPU_WARP)[cell * GPU_WARP];
    }

    [[nodiscard]] GPU_INLINE Real *parts_of(int row) const
    {
        return reinterpret_cast<Real *>(shared + shape.parts_at) + row * shape.pitch;
    }

    /* The extra sums of each row of a step, in shared memory to save registers. */
    [[nodiscard]] GPU_INLINE RowSums *extras() const
    {
        return reinterpret_cast<RowSums *>(shared + shape.extras_at);
    }

    /* The last warp may have threads to spare. */
    [[nodiscard]] GPU_INLINE bool has_group() const
    {
        return group < shape.groups;
    }

    /* The row of a step whose score this thread adds up, if it is below shape.rows. */
    [[nodiscard]] GPU_INLINE int own_row() const
    {
        return int(threadIdx.x) >> shape.reducers_log2;
    }

    [[nodiscard]] GPU_INLINE bool takes_a_loss() const
    {
        return own_row() < shape.rows && (threadIdx.x & (shape.reducers - 1)) == 0;
    }

    GPU_INLINE void prepare()
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) {
            const int column = column_of(cell);
            if (column >= pass.rows.x.columns || !has_group()) continue;
            present++;
            if (pass.kind != GPU_PASS_ADJOINT)
                coefficients[cell] = Real(scaled_coefficient(pass, column, 0));
        }
        if (takes_a_loss()) extras()[own_row()] = {};
        if (threadIdx.x > 0) return;
        common.positive = positive_of(pass, 0);
        if (pass.kind != GPU_PASS_ADJOINT) common.intercept = Real(intercept_of(pass, 0));
    }

    GPU_INLINE void load_packs(const Cell *x, Cell *cells) const
    {
        x += lane * pack;
        SIMT_UNROLL
        for (int first = 0; first < count; first += pack, x += pack * shape.lanes) {
            if (first >= present) continue;
            const Pack<Cell> loaded = load_pack(x);
            SIMT_UNROLL
            for (int n = 0; n < pack; n++) cells[first + n] = loaded.cells[n];
        }
    }

    GPU_INLINE void load_cells(const Cell *x, Cell *cells) const
    {
        x += lane;
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++, x += shape.lanes)
            if (cell < present) cells[cell] = __ldg(x);
    }

    /* Start the loads for the step whose first row is at position `first`. */
    GPU_INLINE void fetch_cells(int64_t first)
    {
        SIMT_UNROLL
        for (int level = 0; level < depth; level++) {
            SIMT_UNROLL
            for (int cell = 0; cell < count; cell++) fetched[level][cell] = 0;
            const int64_t row = checked_row(pass.rows, first + group * depth + level);
            if (row < 0) continue;
            const Cell *x =
                static_cast<const Cell *>(pass.rows.x.values) + row * pass.rows.x.stride;
            if (shape.in_packs)
                load_packs(x, fetched[level]);
            else
                load_cells(x, fetched[level]);
        }
    }

    GPU_INLINE void fetch_inputs(int64_t first)
    {
        const int64_t position = first + own_row();
        inputs = inputs_of(pass, position,
                           takes_a_loss() ? checked_row(pass.rows, position) : past_the_end, 0);
    }

    GPU_INLINE void shift_cells()
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) {
            const Real shift = slot(cell, threadIdx.x);
            SIMT_UNROLL
            for (int level = 0; level < depth; level++)
                z[level][cell] = shifted(fetched[level][cell], shift);
        }
        count_warp_instructions<Real>(depth * count);
    }

    GPU_INLINE void store_partial_scores() const
    {
        SIMT_UNROLL
        for (int level = 0; level < depth; level++) {
            Real part = 0;
            SIMT_UNROLL
            for (int cell = 0; cell < count; cell++) part += z[level][cell] * coefficients[cell];
            parts_of(group * depth + level)[lane] = part;
        }
        count_warp_instructions<Real>(depth * count);
    }

    /* For whole warps. */
    [[nodiscard]] GPU_INLINE Real own_score() const
    {
        const int row = own_row(), parts = row < shape.rows ? shape.lanes : 0;
        Real sum = 0;
#pragma unroll 4
        for (int n = 0; n < shape.shares; n++) {
            const int at = n * shape.reducers + (int(threadIdx.x) & (shape.reducers - 1));
            if (at < parts) sum += parts_of(row)[at];
            count_warp_instructions<Real>(1);
        }
        count_warp_instructions<Real>(shape.reducers_log2);
        return warp_reduce_sum(sum, shape.reducers);
    }

    GPU_INLINE void take_loss(int64_t first) const
    {
        if (threadIdx.x / GPU_WARP * GPU_WARP >= unsigned(shape.rows * shape.reducers)) return;
        const Real score = pass.kind == GPU_PASS_ADJOINT ? 0 : own_score() + common.intercept;
        if (!takes_a_loss()) return;
        const int row = own_row();
        if (pass.scores.values && first + row < pass.rows.count)
            set(pass.scores, first + row, 0, double(score));
        const RowSums terms = sums_of(pass, inputs, common.positive, score);
        if (pass.kind == GPU_PASS_SCORES) return;
        common.factors[row] = Real(terms.factor);
        RowSums &totals = extras()[row];
        totals = {totals.factor + terms.factor, totals.loss + terms.loss,
                  totals.weight + terms.weight};
        count_warp_instructions<double>(PHI_EXTRA_SUMS);
    }

    GPU_INLINE void add_cells()
    {
        SIMT_UNROLL
        for (int level = 0; level < depth; level++) {
            const Real factor = common.factors[group * depth + level];
            SIMT_UNROLL
            for (int cell = 0; cell < count; cell++) sums[cell] += factor * z[level][cell];
        }
        count_warp_instructions<Real>(depth * count);
    }

    GPU_INLINE void step(int64_t first, int64_t next)
    {
        shift_cells();
        fetch_cells(next);
        if (pass.kind != GPU_PASS_ADJOINT && has_group()) store_partial_scores();
        __syncthreads();
        take_loss(first);
        fetch_inputs(next);
        __syncthreads();
        if (pass.gradient && has_group()) add_cells();
    }

    GPU_INLINE void begin_round()
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) {
            sums[cell] = 0;
            slot(cell, threadIdx.x) =
                cell < present ? Real(value_or(pass.rows.shift, column_of(cell), 0)) : 0;
        }
        count_warp_instructions<double>(count * conversion<Real>);
    }

    /* Add the groups' sums to the block's slice. */
    GPU_INLINE void end_round(bool is_first) const
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) slot(cell, threadIdx.x) = sums[cell];
        __syncthreads();
        double *slice = slice_of(pass, blockIdx.x, 0);
#pragma unroll 1
        for (int column = int(threadIdx.x); column < pass.width; column += int(blockDim.x)) {
            const int run = shape.in_packs ? pack : 1, holder = column / run % shape.lanes;
            const int cell = column / run / shape.lanes * run + column % run;
            double sum = is_first ? 0 : slice[column];
#pragma unroll 4
            for (int other = 0; other < shape.groups; other++)
                sum += double(slot(cell, other * shape.lanes + holder));
            slice[column] = sum;
            count_warp_instructions<double>(shape.groups * (1 + conversion<Real>));
        }
        __syncthreads();
    }
};

template <class Cell, class Real, int depth>
__global__ void __launch_bounds__(max_threads, 1) pass_in_registers(gpu_pass pass, Shape shape)
{
    SIMT_DYN_SHARED(char, shared);
    SIMT_SHARED(Common<Real>, common, 1);
    const int thread = int(threadIdx.x), stride = int(gridDim.x) * shape.rows;
    RowThread<Cell, Real, depth> self = {
        pass, shape, *common, shared, thread % shape.lanes, thread / shape.lanes};
    self.prepare();
    int64_t first = int64_t(blockIdx.x) * shape.rows;
    self.fetch_cells(first);
    self.fetch_inputs(first);
    for (bool is_first = true; first < pass.rows.count; is_first = false) {
        self.begin_round();
#pragma unroll 1
        for (int step = 0; step < round_steps && first < pass.rows.count; step++, first += stride)
            self.step(first, first + stride);
        if (pass.gradient) self.end_round(is_first);
    }
    if (pass.kind != GPU_PASS_SCORES && thread < GPU_WARP)
        warp_sum_extras(self.extras(), shape.rows, false,
                        slice_of(pass, blockIdx.x, 0) + pass.width);
}

int64_t lanes_needed(const gpu_pass &pass, int64_t depth)
{
    return gpu_divide_up(phi_max(pass.rows.x.columns, 1),
                         columns_per_thread(phi_type_bytes(pass.arithmetic), depth));
}

/* A group needs a thread for the loss of each of its rows. */
int64_t depth_for(const gpu_pass &pass)
{
    const int64_t lanes = lanes_needed(pass, widened_depth);
    const bool widens = pass.rows.x.type != pass.arithmetic;
    return widens && lanes >= widened_depth && lanes <= max_threads ? widened_depth : 1;
}

/* Several small blocks hide each other's barriers. A block is large only where a small one would
 * have too few rows to fill a warp with losses. */
Shape shape_for(const gpu_pass &pass)
{
    const phi_matrix &x = pass.rows.x;
    const int64_t depth = depth_for(pass), lanes = lanes_needed(pass, depth);
    const int64_t real_bytes = phi_type_bytes(pass.arithmetic);
    const int64_t count = columns_per_thread(real_bytes, depth);
    const int64_t groups_per_warp = GPU_WARP / depth;
    const int64_t in_small = GPU_BLOCK_THREADS / lanes / groups_per_warp * groups_per_warp;
    const int64_t groups = phi_min(in_small > 0 ? in_small : max_threads / lanes,
                                   gpu_divide_up(pass.rows.count, depth));
    const int64_t rows = groups * depth, reducers = GPU_WARP / gpu_power_of_two(rows, GPU_WARP);
    const int64_t threads = gpu_round_up(groups * lanes, GPU_WARP);
    const int64_t pitch = gpu_round_up(lanes, reducers) | reducers;
    const int64_t extras_at = threads * count * real_bytes;
    const int64_t parts_at = extras_at + rows * int64_t(sizeof(RowSums));
    const int64_t bytes = parts_at + rows * pitch * real_bytes;
    const bool in_packs = is_aligned(x, 0) && x.columns * phi_type_bytes(x.type) % pack_bytes == 0;
    return {int(lanes),    int(depth),        int(count),
            int(groups),   int(threads),      int(rows),
            int(reducers), log2_of(reducers), int(gpu_divide_up(lanes, reducers)),
            int(pitch),    int(parts_at),     int(extras_at),
            int(bytes),    in_packs};
}

gpu_work work_of(const gpu_pass &pass, const Shape &shape)
{
    const int64_t step_count = gpu_divide_up(pass.rows.count, shape.rows);
    const auto steps = double(step_count), slices = double(pass.slices);
    const double rounds =
        slices * double(gpu_divide_up(gpu_divide_up(step_count, pass.slices), round_steps));
    const double warps = warps_for(shape.threads);
    const double loss_warps = steps * warps_for(int64_t(shape.rows) * shape.reducers);
    const int64_t cells = int64_t(shape.count) * shape.depth;
    const bool has_scores = pass.kind != GPU_PASS_ADJOINT, converts = pass.arithmetic == PHI_F32;

    PassWork work = {pass};
    work.add(pass.arithmetic, steps * warps * double(cells * (1 + has_scores + pass.gradient)));
    if (has_scores)
        work.add(pass.arithmetic, loss_warps * double(shape.shares + shape.reducers_log2));
    work.add_losses(loss_warps);
    if (converts) work.add(PHI_F64, rounds * warps * shape.count);
    work.add(PHI_F64, rounds * warps_for(pass.width) * shape.groups * (1 + converts));
    if (pass.kind != GPU_PASS_SCORES)
        work.add(PHI_F64,
                 loss_warps * PHI_EXTRA_SUMS + slices * double(extra_sum_instructions(shape.rows)));
    return work.with_rows();
}

} // namespace

bool gpu_suits_registers(const gpu_pass *pass)
{
    return pass->rows.x.layout == PHI_ROW_MAJOR && pass->candidates == 1 &&
           lanes_needed(*pass, 1) <= max_threads;
}

phi_status gpu_pass_in_registers(phi_backend *backend, gpu_pass *pass)
{
    const Shape shape = shape_for(*pass);
    const int64_t threads = shape.threads, shared_bytes = shape.shared_bytes;
    const int64_t blocks = phi_min(gpu_divide_up(pass->rows.count, shape.rows),
                                   gpu_of(backend)->multiprocessors * (max_threads / threads));
    auto kernel = pass_in_registers<double, double, 1>;
    if (pass->arithmetic == PHI_F32)
        kernel = pass_in_registers<float, float, 1>;
    else if (pass->rows.x.type == PHI_F32)
        kernel = shape.depth > 1 ? pass_in_registers<float, double, widened_depth>
                                 : pass_in_registers<float, double, 1>;
    PHI_TRY(take_slices_for(backend, pass, kernel, blocks, threads, shared_bytes));
    return launch(backend, work_of(*pass, shape), kernel, extent(pass->slices), extent(threads),
                  shared_bytes, *pass, shape);
}
