/* The pass over row-major rows for one candidate, at the speed of memory.
 *
 * A group of threads, from one to a whole block, holds a row in registers: 64 bytes each, beside
 * the coefficients and the sums of the same columns. So narrow rows come many to a warp, a cell is
 * loaded once, and the next row's loads are in flight while this one's loss is worked out. */
#include "kernels/pass.cuh"

namespace
{

constexpr int thread_bytes = 64;
constexpr int most_threads = 512; /* a multiprocessor has 128 registers for each of so many */
constexpr int most_groups = GPU_BLOCK_THREADS;
/* A group sums this many rows in its own type; those sums are added in float64. */
constexpr int round_steps = 64;

struct Shape {
    int lanes; /* threads in a group: a power of two */
    bool aligned;
    int64_t steps; /* rows for each group */
};

template <class Cell, class Real>
struct RowThread {
    static constexpr int count = thread_bytes / sizeof(Real), pack = Pack<Cell>::size;

    struct Fetched {
        Cell cells[count];
        RowInputs inputs;
    };

    const gpu_pass &pass;
    const Shape &shape;
    /* Shared, with `count` for each thread: its shifts during a round, and its sums at the end. */
    Real *slots;
    double *extras; /* shared: each group's extra sums, which would crowd the registers */
    int lane, group, groups;
    unsigned present = 0; /* a bit for each cell that is one of the row's */
    bool in_packs = false;
    Real coefficients[count] = {}, sums[count] = {};
    Real intercept = 0;
    double positive = 0;

    /* A group's threads take neighbouring packs, so that each load is coalesced. */
    [[nodiscard]] GPU_INLINE int column_of(int cell, int of_lane) const
    {
        return (cell / pack * shape.lanes + of_lane) * pack + cell % pack;
    }

    /* A thread's slots lie a constant apart, so one register addresses them all. */
    [[nodiscard]] GPU_INLINE Real &slot(int cell, unsigned thread) const
    {
        return (slots + thread / GPU_WARP * count * GPU_WARP + thread % GPU_WARP)[cell * GPU_WARP];
    }

    [[nodiscard]] GPU_INLINE bool has(int cell) const
    {
        return (present >> cell & 1U) != 0;
    }

    GPU_INLINE void prepare()
    {
        const bool has_scores = pass.kind != GPU_PASS_ADJOINT;
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) {
            const int column = column_of(cell, lane);
            if (column >= pass.rows.x.columns) continue;
            present |= 1U << cell;
            if (has_scores) coefficients[cell] = Real(scaled_coefficient(pass, column, 0));
        }
        in_packs = shape.aligned && __popc(present) % pack == 0;
        if (has_scores) intercept = Real(intercept_of(pass, 0));
        positive = positive_of(pass, 0);
        if (lane == 0) hold_sums(extras, most_groups, group, {});
    }

    GPU_INLINE void load_packs(const Cell *x, Cell *cells) const
    {
        SIMT_UNROLL
        for (int first = 0; first < count; first += pack) {
            const Pack<Cell> loaded =
                has(first) ? load_pack(x + column_of(first, 0)) : Pack<Cell>{};
            SIMT_UNROLL
            for (int n = 0; n < pack; n++) cells[first + n] = loaded.cells[n];
        }
    }

    GPU_INLINE void load_cells(const Cell *x, Cell *cells) const
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++)
            if (has(cell)) cells[cell] = __ldg(x + column_of(cell, 0));
    }

    [[nodiscard]] GPU_INLINE Fetched fetch(int64_t position) const
    {
        const int64_t row = checked_row(pass.rows, position);
        Fetched fetched = {{}, inputs_of(pass, position, row, 0)};
        if (row < 0) return fetched;
        const Cell *x = static_cast<const Cell *>(pass.rows.x.values) + row * pass.rows.x.stride +
                        column_of(0, lane);
        if (in_packs)
            load_packs(x, fetched.cells);
        else
            load_cells(x, fetched.cells);
        return fetched;
    }

    /* Steps use the two halves of `by_warp` in turn, which saves a second barrier. */
    [[nodiscard]] GPU_INLINE Real sum_over_group(Real value, int step) const
    {
        constexpr int most_warps = most_threads / GPU_WARP;
        SIMT_SHARED(Real, by_warp, 2 * most_warps);
        value = sum_over_lanes(value, min(shape.lanes, int(GPU_WARP)));
        if (shape.lanes <= GPU_WARP) return value;
        Real *half = by_warp + step % 2 * most_warps;
        if (threadIdx.x % GPU_WARP == 0) half[threadIdx.x / GPU_WARP] = value;
        __syncthreads();
        const int warps = shape.lanes / GPU_WARP;
        Real sum = 0;
#pragma unroll 2
        for (int warp = 0; warp < warps; warp++) sum += half[group * warps + warp];
        return sum;
    }

    [[nodiscard]] GPU_INLINE Real score_of(const Real *z, int64_t position, int step) const
    {
        Real dot = 0;
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) dot += z[cell] * coefficients[cell];
        const Real score = sum_over_group(dot, step) + intercept;
        if (pass.scores.values && lane == 0 && position < pass.rows.count)
            set(pass.scores, position, 0, double(score));
        return score;
    }

    GPU_INLINE void add_row(const Fetched &row, int64_t position, int step)
    {
        Real z[count];
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) z[cell] = Real(row.cells[cell]);
        if (pass.rows.shift) {
            SIMT_UNROLL
            for (int cell = 0; cell < count; cell++) z[cell] -= slot(cell, threadIdx.x);
        }
        const Real score = pass.kind == GPU_PASS_ADJOINT ? 0 : score_of(z, position, step);
        const RowSums terms = sums_of(pass, row.inputs, positive, score);
        if (lane == 0) {
            extras[PHI_SUM_INTERCEPT * most_groups + group] += terms.factor;
            extras[PHI_SUM_LOSS * most_groups + group] += terms.loss;
            extras[PHI_SUM_WEIGHT * most_groups + group] += terms.weight;
        }
        if (!pass.gradient || terms.factor == 0) return;
        const Real factor = Real(terms.factor);
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) sums[cell] += factor * z[cell];
    }

    GPU_INLINE void begin_round()
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) {
            sums[cell] = 0;
            if (pass.rows.shift)
                slot(cell, threadIdx.x) =
                    has(cell) ? Real(pass.rows.shift[column_of(cell, lane)]) : 0;
        }
    }

    /* Add the groups' sums to the block's slice. */
    GPU_INLINE void end_round(bool is_first) const
    {
        SIMT_UNROLL
        for (int cell = 0; cell < count; cell++) slot(cell, threadIdx.x) = sums[cell];
        __syncthreads();
        double *slice = slice_of(pass, blockIdx.x, 0);
        for (int cell = group; cell < count; cell += groups) {
            const int column = column_of(cell, lane);
            if (!has(cell)) continue;
            double sum = is_first ? 0 : slice[column];
#pragma unroll 4
            for (int other = 0; other < groups; other++)
                sum += double(slot(cell, other * shape.lanes + lane));
            slice[column] = sum;
        }
        __syncthreads();
    }

    GPU_INLINE void store_extras() const
    {
        __syncthreads();
        if (threadIdx.x < PHI_EXTRA_SUMS)
            slice_of(pass, blockIdx.x, 0)[pass.width + threadIdx.x] =
                sum_held(extras + threadIdx.x * most_groups, groups);
    }
};

template <class Cell, class Real>
__global__ void __launch_bounds__(most_threads, 1) pass_in_registers(gpu_pass pass, Shape shape)
{
    SIMT_DYN_SHARED(Real, slots);
    SIMT_SHARED(double, extras, most_groups *PHI_EXTRA_SUMS);
    const int thread = int(threadIdx.x), groups = int(blockDim.x) / shape.lanes;
    RowThread<Cell, Real> self = {
        pass, shape, slots, extras, thread % shape.lanes, thread / shape.lanes, groups};
    self.prepare();
    const int stride = int(gridDim.x) * groups;
    int64_t position = int64_t(blockIdx.x) * groups + self.group;
    for (int64_t first = 0; first < shape.steps; first += round_steps) {
        const int steps = int(min(int64_t(round_steps), shape.steps - first));
        self.begin_round();
        auto next = self.fetch(position);
        for (int step = 0; step < steps; step++, position += stride) {
            const auto row = next;
            if (step + 1 < steps) next = self.fetch(position + stride);
            self.add_row(row, position, step);
        }
        if (pass.gradient) self.end_round(first == 0);
    }
    if (pass.kind != GPU_PASS_SCORES) self.store_extras();
}

int64_t lanes_needed(const gpu_pass *pass)
{
    return gpu_divide_up(pass->rows.x.columns * phi_type_bytes(pass->arithmetic), thread_bytes);
}

} // namespace

bool gpu_suits_registers(const gpu_pass *pass)
{
    return pass->rows.x.layout == PHI_ROW_MAJOR && pass->candidates == 1 &&
           lanes_needed(pass) <= most_threads;
}

phi_status gpu_pass_in_registers(phi_backend *backend, gpu_pass *pass)
{
    const int64_t count = pass->rows.count;
    const int64_t lanes = gpu_power_of_two(lanes_needed(pass), most_threads);
    const int64_t threads =
        gpu_power_of_two(phi_max(count * lanes, GPU_WARP), phi_max(lanes, most_groups));
    const int64_t groups = threads / lanes, shared_bytes = threads * thread_bytes;
    auto kernel = pass_in_registers<double, double>;
    if (pass->rows.x.type == PHI_F32)
        kernel = pass->arithmetic == PHI_F32 ? pass_in_registers<float, float>
                                             : pass_in_registers<float, double>;
    PHI_TRY(take_slices_for(backend, pass, kernel, gpu_divide_up(count, groups), threads,
                            shared_bytes));
    const Shape shape = {int(lanes), is_aligned(pass->rows.x, 0),
                         gpu_divide_up(count, groups * pass->slices)};
    return launch(backend, work_of(*pass, lanes), kernel, extent(pass->slices), extent(threads),
                  shared_bytes, *pass, shape);
}
