/* Sequential minimal optimisation (SMO) on a working set, in one thread block; host/pair_steps.c
 * has the equation. Each thread owns the scores of its rows. Thread 0 updates the pair of
 * variables, between two barriers. */
#include "kernels/dual.cuh"

namespace
{

constexpr int max_threads = 512, max_warps = max_threads / GPU_WARP;
/* More rows for a thread shorten the block's reductions, but lengthen its loops. */
constexpr int64_t rows_each = 4;

/* For each row: to update its score and test it as i, and to test it as j. */
constexpr int update_flops = 6, partner_flops = 12;

__host__ GPU_INLINE int run_end_flops(const phi_dual_problem &rows)
{
    return (2 + (rows.has_intercept ? Dual::INTERCEPT_PROBES : 0)) * loss_flops(rows.loss);
}

/* A candidate packs a merit into the high bits and a row into the low, so that an argmax compares
 * integers: most cards have few float64 units. 0 means no row. A working set too large for the low
 * bits would have a matrix of 8 TB. */
using Candidate = unsigned long long;
constexpr Candidate row_mask = (1U << 20) - 1;

GPU_INLINE Candidate candidate_of(uint64_t merit, int64_t row)
{
    return (merit | row_mask) - Candidate(row);
}

GPU_INLINE int64_t row_of(Candidate candidate)
{
    return int64_t(row_mask - (candidate & row_mask));
}

struct Shared {
    Candidate steepest[max_warps], partners[max_warps];
    double sums[max_warps];
    Dual::pair_step step;
};

GPU_INLINE void update_scores(const Dual::pair_state &state, const Dual::pair_step step)
{
    const double *first = Dual::kernel_column(&state, step.first);
    const double *second = Dual::kernel_column(&state, step.second);
#pragma unroll 4
    for (int64_t k = threadIdx.x; k < state.rows.count; k += blockDim.x) {
        state.rows.scores[k] +=
            step.first_change * __ldg(first + k) + step.second_change * __ldg(second + k);
        simt_count<double>(update_flops);
    }
}

/* The row with the largest rising slope; without an intercept, in either direction. */
GPU_INLINE Candidate most_violating_row(const Dual::pair_state &state, Shared *shared)
{
    Candidate best = 0;
    for (int64_t k = threadIdx.x; k < state.rows.count; k += blockDim.x) {
        const double score = state.rows.scores[k];
        double slope = state.rising[k] - score;
        if (!state.rows.has_intercept) slope = Dual::real_max(slope, state.falling[k] + score);
        if (slope > (state.rows.has_intercept ? -HUGE_VAL : 0))
            best = Max{}(best, candidate_of(Dual::ordered_bits(slope), k));
    }
    return block_reduce(best, Max{}, shared->steepest);
}

/* The j that about maximises joint^2 / curvature, ignoring its bounds. A positive double's bits
 * approximate its logarithm, which saves the division. */
GPU_INLINE Candidate second_order_partner(const Dual::pair_state &state, int64_t i, Shared *shared)
{
    const double slope = state.rising[i] - state.rows.scores[i];
    Candidate best = 0;
#pragma unroll 4
    for (int64_t j = threadIdx.x; j < state.rows.count; j += blockDim.x) {
        const double joint = slope + state.falling[j] + state.rows.scores[j];
        const double curvature = Dual::pair_curvature(&state, i, j);
        const uint64_t merit =
            (UINT64_C(1) << 62) + Dual::real_bits(joint) - Dual::real_bits(curvature) / 2;
        if (joint > 0 && j != i) best = Max{}(best, candidate_of(merit, j));
        simt_count<double>(partner_flops);
    }
    return block_reduce(best, Max{}, shared->partners);
}

/* False if no variable can improve the dual. */
GPU_INLINE bool take_step(const Dual::pair_state &state, Shared *shared)
{
    const bool paired = state.rows.has_intercept;
    const Candidate first = most_violating_row(state, shared);
    if (first == 0) return false;
    const Candidate second = paired ? second_order_partner(state, row_of(first), shared) : first;
    if (second == 0) return false;
    if (threadIdx.x == 0)
        shared->step = paired ? Dual::move_pair(&state, row_of(first), row_of(second))
                              : Dual::move_alone(&state, row_of(first));
    __syncthreads();
    update_scores(state, shared->step);
    return true;
}

template <class Combine>
GPU_INLINE double over_block(double value, Combine combine, Shared *shared)
{
    value = block_reduce(value, combine, shared->sums);
    __syncthreads();
    return value;
}

/* Bisect for the intercept that minimises the duality gap, add it to the scores, and return it. */
GPU_INLINE double fit_intercept(const Dual::pair_state &state, const phi_dual_problem &rows,
                                Shared *shared)
{
    double rising = -HUGE_VAL, falling = -HUGE_VAL;
    for (int64_t k = threadIdx.x; k < rows.count; k += blockDim.x) {
        rising = Dual::real_max(rising, state.rising[k] - rows.scores[k]);
        falling = Dual::real_max(falling, state.falling[k] + rows.scores[k]);
    }
    rising = over_block(rising, Max{}, shared);
    Dual::dual_piece range = Dual::shift_range(rising, over_block(falling, Max{}, shared));
    for (int probe = 0; probe < Dual::INTERCEPT_PROBES; probe++) {
        const double middle = (range.low + range.high) / 2;
        double slope = 0;
        for (int64_t k = threadIdx.x; k < rows.count; k += blockDim.x) {
            const double wanted =
                Dual::loss_terms(&rows.loss, rows.targets[k], rows.scores[k] + middle, 0).dual;
            slope += rows.costs[k] * (rows.duals[k] - wanted);
        }
        const bool falls = over_block(slope, Plus{}, shared) < 0;
        range = {falls ? middle : range.low, falls ? range.high : middle};
    }
    const double shift = (range.low + range.high) / 2;
    for (int64_t k = threadIdx.x; k < rows.count; k += blockDim.x) rows.scores[k] += shift;
    return shift;
}

GPU_INLINE double block_slack(const phi_dual_problem &rows, Shared *shared)
{
    double slack = 0;
    for (int64_t k = threadIdx.x; k < rows.count; k += blockDim.x) {
        slack += Dual::slack_of(&rows, k);
        simt_count<double>(run_end_flops(rows));
    }
    return over_block(slack, Plus{}, shared);
}

__global__ void __launch_bounds__(max_threads, 1)
    run_pair_steps(Dual::pair_state state, phi_dual_problem rows, double goal, int64_t runs,
                   phi_pair_result *out)
{
    SIMT_SHARED(Shared, shared, 1);
    for (int64_t k = threadIdx.x; k < rows.count; k += blockDim.x) Dual::open_pair_row(&state, k);
    phi_pair_result result = {};
    for (int64_t run = 0; run < runs && result.stuck == 0; run++) {
        for (int k = 0; k < PHI_PAIR_RUN && result.stuck == 0; k++) {
            result.stuck = take_step(state, shared) ? 0 : 1;
            result.steps += 1 - result.stuck;
        }
        if (rows.has_intercept) result.shift += fit_intercept(state, rows, shared);
        result.slack = block_slack(rows, shared);
        if (!(result.slack > goal)) break;
    }
    if (threadIdx.x == 0) *out = result;
}

} // namespace

/* It is priced as if it took all its runs. */
phi_status gpu_pair_steps(phi_backend *backend, const phi_dual_problem *problem, phi_array kernel,
                          const phi_pair_goal *goal, double *workspace, phi_pair_result *result)
{
    const int64_t count = problem->count;
    Dual::pair_state state = {};
    state.kernel = static_cast<const double *>(kernel.values);
    state.stride = kernel.column_step;
    state.rising = workspace;
    state.falling = workspace + count;
    state.diagonal = workspace + 2 * count;
    state.rows = *problem;
    state.rows.loss = goal->aim;
    void *out = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS, sizeof *result, &out));

    const bool paired = problem->has_intercept;
    const int64_t step_flops = update_flops + (paired ? partner_flops : 0);
    const CellCost run_cost = {PHI_PAIR_RUN * step_flops + run_end_flops(*problem),
                               PHI_PAIR_RUN * (paired ? 2 : 1) * int64_t(sizeof(double))};
    const gpu_work work = run_cost.times(count, goal->runs);
    gpu_count_one_block(backend, work, double(goal->runs) * PHI_PAIR_RUN * (paired ? 3 : 2));
    PHI_TRY(launch(backend, work, run_pair_steps, extent(1),
                   extent(threads_for(count, rows_each, max_threads)), 0, state, *problem,
                   goal->slack, goal->runs, static_cast<phi_pair_result *>(out)));
    return gpu_read(backend, result, out, sizeof *result);
}
