/* The pass of pass.h over CSR rows, in float64. A block is one warp, which takes 32 rows at a time.
 *
 * The column sums use no floating-point atomics. Either each warp adds its rows in turn to a
 * private slice, in shared memory if it fits; or it stores the rows' factors, and a second kernel
 * reduces each column of the CSC copy. */
#include "kernels/csc.cuh"
#include "kernels/loops.cuh"
#include "kernels/pass.cuh"

namespace
{

/* Shared memory is faster than global, but a larger slice would lower occupancy. */
constexpr int64_t max_shared_slice_bytes = 8 << 10;
constexpr int min_warps = 16; /* on a multiprocessor: Turing's limit on resident blocks */

/* More cells shorten the shuffle reduction, but coalesce less. */
constexpr int64_t cells_per_lane = 8;

/* Each lane gets the sum of term(at, lane) over its own range. The warp works in sub-groups sized
 * for its longest range, so that long ranges are coalesced and short ones idle few lanes.
 * `instructions` is the cost of a term. */
template <class Term>
GPU_INLINE double segmented_sum(Range own, int instructions, const Term &term)
{
    int lanes = 1;
    while (lanes < GPU_WARP && __any_sync(full_mask, own.end - own.begin > lanes * cells_per_lane))
        lanes *= 2;
    const int member = int(threadIdx.x) % lanes;
    const unsigned leaders = __ballot_sync(full_mask, member == 0);
    const unsigned filled = __ballot_sync(full_mask, own.end > own.begin);

    double result = 0;
    for (int owner = 0; owner < lanes; owner++) {
        if ((filled >> owner & leaders) == 0) continue;
        const int64_t begin = __shfl_sync(full_mask, own.begin, owner, lanes);
        const int64_t end = __shfl_sync(full_mask, own.end, owner, lanes);
        double sum = 0;
#pragma unroll 4
        for (int64_t at = begin + member; at < end; at += lanes) {
            sum += term(at, int(threadIdx.x) - member + owner);
            count_warp_instructions<double>(instructions);
        }
        sum = warp_reduce_sum(sum, lanes);
        count_warp_instructions<double>(log2_of(lanes));
        if (member == owner) result = sum;
    }
    return result;
}

/* The warp instructions of segmented_sum for so many ranges of one length. */
double segmented_sum_instructions(double length, int64_t ranges, int instructions)
{
    const auto cells = int64_t(ceil(length));
    if (cells == 0) return 0;
    const int64_t lanes = gpu_power_of_two(gpu_divide_up(cells, cells_per_lane), GPU_WARP);
    const int64_t turns = ranges / GPU_WARP * lanes + phi_min(ranges % GPU_WARP, lanes);
    return double(turns * (gpu_divide_up(cells, lanes) * instructions + log2_of(lanes)));
}

/* A cell's float64 instructions for a sum, and for a score. */
__host__ GPU_INLINE int term_instructions(const gpu_pass &pass)
{
    constexpr int of_a_moment = 4;
    return conversions(pass.rows.x.type) + (pass.kind == GPU_PASS_MOMENTS ? of_a_moment : 1);
}

__host__ GPU_INLINE int dot_instructions(const gpu_pass &pass)
{
    return conversions(pass.rows.x.type) + conversions(pass.coefficients.type) + 2;
}

GPU_INLINE double cell_term(const gpu_pass &pass, int64_t candidate, double factor, double x,
                            int64_t column)
{
    if (pass.kind != GPU_PASS_MOMENTS) return factor * x;
    return moment_term(candidate, factor, x, value_or(pass.rows.shift, column, 0));
}

/* Stored cells and their indices: columns in CSR, rows in CSC. */
template <class Cell, class Number>
struct Cells {
    const Cell *values;
    const Number *numbers;

    GPU_INLINE Cells(const void *stored_values, const void *stored_numbers)
        : values(static_cast<const Cell *>(stored_values)),
          numbers(static_cast<const Number *>(stored_numbers))
    {
    }
};

/* ---- Row by row */

template <class Coefficient, class Stored>
GPU_INLINE double dot_of(const gpu_pass &pass, const Stored &cells, Range range, int64_t candidate)
{
    const auto *coefficients = column_as<Coefficient>(pass.coefficients, candidate);
    return segmented_sum(range, dot_instructions(pass), [&](int64_t at, int /*lane*/) {
        const int64_t column = __ldg(cells.numbers + at);
        const bool inside = is_column(pass.rows.x, column);
        const int64_t read = inside ? column : 0;
        const double term = double(__ldg(cells.values + at)) * (double(__ldg(coefficients + read)) *
                                                                value_or(pass.rows.scale, read, 1));
        return inside ? term : double(NAN);
    });
}

template <class Stored>
GPU_INLINE RowSums take_row(const gpu_pass &pass, const Stored &cells, int64_t position,
                            int64_t row, Range range, int64_t candidate)
{
    const RowInputs inputs = inputs_of(pass, position, row, candidate);
    if (pass.kind == GPU_PASS_ADJOINT || pass.kind == GPU_PASS_MOMENTS)
        return {inputs.weight, 0, 0};

    const double dot = pass.coefficients.type == PHI_F32
                           ? dot_of<float>(pass, cells, range, candidate)
                           : dot_of<double>(pass, cells, range, candidate);
    const bool readable = row < 0 || is_readable(pass.rows.x, unchecked_range(pass.rows.x, row));
    const double score = readable ? dot + intercept_of(pass, candidate) : double(NAN);
    const RowSums sums = sums_of(pass, inputs, positive_of(pass, candidate), score);
    if (row == past_the_end) return sums;
    if (pass.scores.values) set(pass.scores, position, candidate, score);
    if (pass.factors.values) set(pass.factors, position, candidate, sums.factor);
    return sums;
}

/* No column comes twice in a row, so the lanes never share a sum. */
template <class Stored>
GPU_INLINE void add_rows(const gpu_pass &pass, const Stored &cells, const Range *ranges,
                         const RowSums *terms, int64_t candidate, double *sums)
{
    for (int row = 0; row < GPU_WARP; row++) {
        const Range range = ranges[row];
        const double factor = terms[row].factor;
        if (range.begin == range.end || (factor == 0 && pass.kind != GPU_PASS_MOMENTS)) continue;
#pragma unroll 1
        for (int64_t at = range.begin + threadIdx.x; at < range.end; at += GPU_WARP) {
            const int64_t column = __ldg(cells.numbers + at);
            sums[column] += cell_term(pass, candidate, factor, __ldg(cells.values + at), column);
            count_warp_instructions<double>(term_instructions(pass));
        }
        __syncwarp();
    }
}

/* `slice` starts as zeros. */
template <class Stored>
GPU_INLINE void sum_rows(const gpu_pass &pass, const Stored &cells, double *slice)
{
    SIMT_SHARED(Range, ranges, GPU_WARP);
    SIMT_SHARED(RowSums, staged, GPU_WARP);
    const int lane = int(threadIdx.x);
    for (int64_t first = int64_t(blockIdx.x) * GPU_WARP; first < pass.rows.count;
         first += int64_t(gridDim.x) * GPU_WARP) {
        const int64_t row = checked_row(pass.rows, first + lane);
        const Range range = row < 0 ? Range{0, 0} : stored_range(pass.rows.x, row);
        ranges[lane] = range;
        for (int64_t candidate = 0; candidate < pass.candidates; candidate++) {
            const RowSums terms = take_row(pass, cells, first + lane, row, range, candidate);
            if (pass.kind == GPU_PASS_SCORES) continue;
            staged[lane] = terms;
            __syncwarp();
            double *sums = slice + candidate * (pass.width + PHI_EXTRA_SUMS);
            warp_sum_extras(staged, GPU_WARP, true, sums + pass.width);
            if (pass.width > 0) add_rows(pass, cells, ranges, staged, candidate, sums);
            __syncwarp();
        }
    }
}

/* With shared_cells = 0, the warp sums straight into its slice. Scores need neither. */
template <class Cell, class Number>
__global__ void __launch_bounds__(GPU_WARP, min_warps) pass_sparse(gpu_pass pass, int shared_cells)
{
    SIMT_DYN_SHARED(double, shared_slice);
    double *slice = pass.kind == GPU_PASS_SCORES ? shared_slice : slice_of(pass, blockIdx.x, 0);
    for (int at = int(threadIdx.x); at < shared_cells; at += GPU_WARP) shared_slice[at] = 0;
    const Cells<Cell, Number> cells(pass.rows.x.values, pass.rows.x.column_indices);
    sum_rows(pass, cells, shared_cells > 0 ? shared_slice : slice);
    for (int at = int(threadIdx.x); at < shared_cells; at += GPU_WARP) slice[at] = shared_slice[at];
}

/* An upper bound, since rows whose factor is 0 are skipped. */
gpu_work work_by_rows(const gpu_pass &pass)
{
    const double length = phi_rows_shape(&pass.rows).cells_a_row;
    const auto candidates = double(pass.candidates);
    const double turns = candidates * warps_for(pass.rows.count);
    const bool has_scores = pass.kind == GPU_PASS_RISK || pass.kind == GPU_PASS_SCORES;
    PassWork work = {pass};
    if (has_scores) {
        work.add(PHI_F64, candidates * segmented_sum_instructions(length, pass.rows.count,
                                                                  dot_instructions(pass)));
        work.add_losses(turns);
    }
    if (pass.kind != GPU_PASS_SCORES)
        work.add(PHI_F64, turns * double(extra_sum_instructions(GPU_WARP)));
    if (pass.width > 0)
        work.add(PHI_F64, candidates * double(pass.rows.count) * ceil(length / GPU_WARP) *
                              term_instructions(pass));
    gpu_work total = work.with_rows();
    if (!has_scores && pass.width == 0) total.bytes -= phi_shape_bytes(phi_rows_shape(&pass.rows));
    return total;
}

/* ---- Column by column */

GPU_INLINE double extra_sum(const gpu_pass &pass, int64_t candidate, int64_t extra)
{
    double sum = 0;
    for (int64_t slice = 0; slice < pass.slices; slice++)
        sum += slice_of(pass, slice, candidate)[extra];
    return sum;
}

/* Lane l has column first + l * gridDim.x. */
template <class Stored>
GPU_INLINE double column_sum(const gpu_pass &pass, const Stored &cells, Range range, int64_t first,
                             int64_t candidate)
{
    if (pass.kind == GPU_PASS_MOMENTS)
        return segmented_sum(range, term_instructions(pass), [&](int64_t at, int lane) {
            return cell_term(pass, candidate, value_or(pass.function.weights, cells.numbers[at], 1),
                             cells.values[at], first + int64_t(lane) * gridDim.x);
        });
    const auto *factors = column_as<double>(pass.factors, candidate);
    return segmented_sum(range, term_instructions(pass), [&](int64_t at, int /*lane*/) {
        return __ldg(factors + (__ldg(cells.numbers + at) - pass.rows.first)) *
               double(__ldg(cells.values + at));
    });
}

/* Adjacent columns go to different warps, because the densest columns are often adjacent. */
template <class Cell, class Number>
__global__ void __launch_bounds__(GPU_WARP, min_warps) sum_by_columns(gpu_pass pass)
{
    const phi_rows &rows = pass.rows;
    const Csc csc = csc_at(rows.x, rows.index);
    const Cells<Cell, Number> cells(csc.values, csc.rows);
    const int64_t d = rows.x.columns;
    for (int64_t first = blockIdx.x; first < pass.sums.rows;
         first += int64_t(gridDim.x) * GPU_WARP) {
        const int64_t column = first + int64_t(threadIdx.x) * gridDim.x;
        const Range range = chosen_cells(rows, csc, column);
        for (int64_t candidate = 0; candidate < pass.candidates; candidate++) {
            const double sum = column_sum(pass, cells, range, first, candidate);
            if (column >= pass.sums.rows) continue;
            const double factors = rows.shift ? extra_sum(pass, candidate, PHI_SUM_INTERCEPT) : 0;
            set_or_add(pass.sums, column, candidate, pass.accumulate,
                       column < d ? standardised_sum(pass, column, sum, factors)
                                  : extra_sum(pass, candidate, column - d));
        }
    }
}

gpu_work work_by_columns(const gpu_pass &pass, int64_t blocks)
{
    const phi_shape shape = phi_rows_shape(&pass.rows);
    const double length = phi_shape_cells(shape) / double(shape.columns);
    const int64_t ranges = gpu_divide_up(shape.columns, blocks);
    const double of_a_warp = segmented_sum_instructions(length, ranges, term_instructions(pass));
    PassWork work = {pass};
    work.add(PHI_F64, double(pass.candidates * shape.columns) * of_a_warp / double(ranges));
    work.total.bytes = phi_shape_bytes(shape) + double(shape.columns) * sizeof(int64_t) +
                       gpu_bytes_of(pass.factors) + gpu_bytes_of(pass.sums);
    return work.total;
}

/* ---- From the factors of a list's entries to those of rows */

/* For each row, a linked list of its positions in the row list, in no fixed order. -1 ends it. */
struct RowLists {
    phi_rows rows;
    int64_t *heads, *next;

    GPU_INLINE void operator()(int64_t position, int64_t /*column*/) const
    {
        const int64_t row = checked_row(rows, position);
        if (row >= 0)
            next[position] = int64_t(atomicExch(as_atomic(&heads[row]), uint64_t(position)));
    }

    /* The row's first position after `position`. Searching a linked list for each of its entries is
     * quadratic, so for long ones the row list is scanned instead. */
    [[nodiscard]] GPU_INLINE int64_t entry_after(int64_t row, int64_t length,
                                                 int64_t position) const
    {
        constexpr int64_t longest_searched = 64;
        if (length > longest_searched) {
            do position++;
            while (rows.list[position] != row);
            return position;
        }
        int64_t first = rows.count;
        for (int64_t entry = heads[row]; entry >= 0; entry = next[entry])
            if (entry > position) first = min(first, entry);
        return first;
    }

    GPU_COST
    {
        return {0, 3 * sizeof(int64_t)};
    }
};

/* Repeats are added in the order of the list. */
struct CollectByRow {
    RowLists lists;
    phi_array factors, by_row;

    GPU_INLINE void operator()(int64_t row, int64_t candidate) const
    {
        int64_t length = 0, position = -1;
        for (int64_t entry = lists.heads[row]; entry >= 0; entry = lists.next[entry]) length++;
        double sum = 0;
        for (int64_t taken = 0; taken < length; taken++) {
            position = lists.entry_after(row, length, position);
            sum += get(factors, position, candidate);
        }
        set(by_row, row, candidate, sum);
    }

    GPU_COST
    {
        return {1, 3 * sizeof(double)};
    }
};

} // namespace

phi_status gpu_pass_sparse(phi_backend *backend, gpu_pass *pass)
{
    const phi_matrix &x = pass->rows.x;
    auto kernel = x.type == PHI_F32 ? pass_sparse<float, int32_t> : pass_sparse<double, int32_t>;
    if (x.index_type == PHI_I64)
        kernel = x.type == PHI_F32 ? pass_sparse<float, int64_t> : pass_sparse<double, int64_t>;
    const int64_t slice_bytes = pass->kind == GPU_PASS_SCORES ? 0 : gpu_slice_bytes(pass);
    const int64_t shared_bytes = slice_bytes <= max_shared_slice_bytes ? slice_bytes : 0;
    PHI_TRY(take_slices_for(backend, pass, kernel, gpu_divide_up(pass->rows.count, GPU_WARP),
                            GPU_WARP, shared_bytes));
    if (shared_bytes < slice_bytes)
        GPU_CALL(backend, cudaMemsetAsync, pass->partials, 0, size_t(pass->slices * slice_bytes),
                 gpu_of(backend)->stream);
    return launch(backend, work_by_rows(*pass), kernel, extent(pass->slices), extent(GPU_WARP),
                  shared_bytes, *pass, int(shared_bytes / int64_t(sizeof(double))));
}

phi_status gpu_finish_by_columns(phi_backend *backend, const gpu_pass *pass)
{
    const phi_matrix &x = pass->rows.x;
    auto kernel =
        x.type == PHI_F32 ? sum_by_columns<float, int32_t> : sum_by_columns<double, int32_t>;
    if (row_number_type(x) == PHI_I64)
        kernel =
            x.type == PHI_F32 ? sum_by_columns<float, int64_t> : sum_by_columns<double, int64_t>;
    int64_t blocks = pass->sums.rows;
    PHI_TRY(fit_one_wave(backend, kernel, GPU_WARP, 0, &blocks));
    return launch(backend, work_by_columns(*pass, blocks), kernel, extent(blocks), extent(GPU_WARP),
                  0, *pass);
}

phi_status gpu_collect_by_row(phi_backend *backend, const gpu_pass *pass, int64_t *links,
                              phi_array by_row)
{
    const RowLists lists = {pass->rows, links, links + by_row.rows};
    GPU_CALL(backend, cudaMemsetAsync, links, UINT8_MAX, size_t(by_row.rows) * sizeof *links,
             gpu_of(backend)->stream);
    PHI_TRY(for_each_index(backend, pass->rows.count, lists));
    return for_each_cell(backend, by_row, CollectByRow{lists, pass->factors, by_row});
}
