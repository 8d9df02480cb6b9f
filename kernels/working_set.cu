/* For SMO on a kernel machine's dual: its summary statistics, and the choice of a working set. */
#include "kernels/dual.cuh"

namespace
{

constexpr int slope_flops = 20, key_flops = 30;

/* ---- Statistics. Each block reduces its rows, and the host adds the blocks' results in order. */

constexpr int survey_fields = sizeof(phi_dual_survey) / sizeof(double);
/* More blocks use more multiprocessors, but copy more results to the host. */
constexpr int64_t max_shares = 64;

__host__ GPU_INLINE int survey_flops(const phi_dual_problem &rows)
{
    return 2 * loss_flops(rows.loss) + slope_flops;
}

__global__ void __launch_bounds__(GPU_BLOCK_THREADS)
    survey_share(phi_dual_problem rows, double *slopes, phi_dual_survey *shares)
{
    constexpr int64_t warps = GPU_BLOCK_THREADS / GPU_WARP;
    SIMT_SHARED(double, slots, survey_fields *warps);
    phi_dual_survey own = {};
    for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < rows.count;
         i += int64_t(gridDim.x) * blockDim.x) {
        const double slope = Dual::survey_row(&rows, i, &own);
        own.slack += Dual::slack_of(&rows, i);
        if (slopes) slopes[i] = slope;
        simt_count<double>(survey_flops(rows));
    }
    const phi_dual_survey share = {block_reduce(own.slack, Plus{}, slots),
                                   block_reduce(own.total, Plus{}, slots + warps),
                                   block_reduce(own.size, Plus{}, slots + 2 * warps),
                                   block_reduce(own.free_count, Plus{}, slots + 3 * warps),
                                   block_reduce(own.support_count, Plus{}, slots + 4 * warps),
                                   block_reduce(own.violation, Max{}, slots + 5 * warps),
                                   block_reduce(own.largest_score, Max{}, slots + 6 * warps)};
    if (threadIdx.x == 0) shares[blockIdx.x] = share;
}

void add_share(phi_dual_survey *survey, const phi_dual_survey &share)
{
    survey->slack += share.slack;
    survey->total += share.total;
    survey->size += share.size;
    survey->free_count += share.free_count;
    survey->support_count += share.support_count;
    survey->violation = fmax(survey->violation, share.violation);
    survey->largest_score = fmax(survey->largest_score, share.largest_score);
}

/* ---- Selection. The whole device computes the keys, and one block runs a radix select on them. */

struct Keys {
    phi_dual_problem rows;
    bool hold_free;
    uint64_t seed;
    uint32_t *keys;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        keys[i] = Dual::key_of(&rows, i, hold_free, seed);
    }

    GPU_COST
    {
        return {loss_flops(rows.loss) + key_flops, 4 * sizeof(double) + sizeof *keys};
    }
};

constexpr int select_threads = 512, bins = Dual::GROUPS * Dual::DIGIT_VALUES;
constexpr int digits = Dual::PRIORITY_BITS / Dual::DIGIT_BITS;

/* The counts are integers, so the order of the atomic additions does not matter. */
GPU_INLINE void find_cuts(const uint32_t *keys, int64_t count, int64_t size, uint32_t *counts,
                          Dual::key_cut *cuts)
{
    for (int digit = 0; digit < digits; digit++) {
        const int shift = (digits - 1 - digit) * Dual::DIGIT_BITS;
        for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x) counts[bin] = 0;
        __syncthreads();
        for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
            const int bin = Dual::bin_of(keys[i], cuts, shift);
            if (bin >= 0) atomicAdd(&counts[bin], 1U);
        }
        __syncthreads();
        if (digit == 0 && threadIdx.x == 0)
            Dual::open_cuts(Dual::rows_in_group(counts, Dual::GROUP_FALLING),
                            Dual::rows_in_group(counts, Dual::GROUP_RISING),
                            Dual::rows_in_group(counts, Dual::GROUP_HELD), size, cuts);
        __syncthreads();
        const int64_t group = threadIdx.x;
        if (group < Dual::GROUPS)
            cuts[group] = Dual::narrowed(cuts[group], counts + group * Dual::DIGIT_VALUES, shift);
        __syncthreads();
    }
}

/* Counts of rows: those above their group's threshold, and those of each group that equal it. */
struct Tally {
    int64_t above, falling, rising, held;
};

/* Add a warp's next 32 rows to its tally. Gives the lanes whose rows are chosen. */
GPU_INLINE unsigned tally_rows(const uint32_t *keys, int64_t i, int64_t end,
                               const Dual::key_cut *cuts, Tally &tally)
{
    const bool inside = i < end;
    const uint32_t key = inside ? keys[i] : 0, group = key >> Dual::PRIORITY_BITS;
    const bool above = inside && key > cuts[group].key, tied = inside && key == cuts[group].key;
    const unsigned falling = __ballot_sync(full_mask, tied && group == Dual::GROUP_FALLING);
    const unsigned rising = __ballot_sync(full_mask, tied && group == Dual::GROUP_RISING);
    const unsigned held = __ballot_sync(full_mask, tied && group == Dual::GROUP_HELD);
    const unsigned earlier = (1U << threadIdx.x % GPU_WARP) - 1;
    int64_t rank = tally.held + __popc(held & earlier);
    if (group == Dual::GROUP_FALLING) rank = tally.falling + __popc(falling & earlier);
    if (group == Dual::GROUP_RISING) rank = tally.rising + __popc(rising & earlier);
    tally = {tally.above + __popc(__ballot_sync(full_mask, above)), tally.falling + __popc(falling),
             tally.rising + __popc(rising), tally.held + __popc(held)};
    return __ballot_sync(full_mask, above || (tied && rank < cuts[group].wanted));
}

/* Each warp tallies its own range of rows, and then lists them after those of the earlier warps. */
GPU_INLINE void list_chosen(const uint32_t *keys, int64_t count, const Dual::key_cut *cuts,
                            Tally *tallies, int64_t *list)
{
    const int64_t warp = threadIdx.x / GPU_WARP, lane = threadIdx.x % GPU_WARP;
    const int64_t length = (count + blockDim.x - 1) / blockDim.x * GPU_WARP;
    const int64_t begin = warp * length, end = min(begin + length, count);
    Tally tally = {};
    for (int64_t first = begin; first < end; first += GPU_WARP)
        tally_rows(keys, first + lane, end, cuts, tally);
    if (lane == 0) tallies[warp] = tally;
    __syncthreads();

    tally = {};
    for (int64_t earlier = 0; earlier < warp; earlier++) {
        const Tally more = tallies[earlier];
        tally = {tally.above + more.above, tally.falling + more.falling, tally.rising + more.rising,
                 tally.held + more.held};
    }
    int64_t next = tally.above + min(tally.falling, cuts[Dual::GROUP_FALLING].wanted) +
                   min(tally.rising, cuts[Dual::GROUP_RISING].wanted) +
                   min(tally.held, cuts[Dual::GROUP_HELD].wanted);
    for (int64_t first = begin; first < end; first += GPU_WARP) {
        const unsigned chosen = tally_rows(keys, first + lane, end, cuts, tally);
        if ((chosen >> lane & 1) != 0)
            list[next + __popc(chosen & ((1U << lane) - 1))] = first + lane;
        next += __popc(chosen);
    }
}

__global__ void __launch_bounds__(select_threads, 1)
    radix_select(const uint32_t *keys, int64_t count, int64_t size, int64_t *list)
{
    SIMT_SHARED(uint32_t, counts, bins);
    SIMT_SHARED(Dual::key_cut, cuts, Dual::GROUPS);
    SIMT_SHARED(Tally, tallies, select_threads / GPU_WARP);
    find_cuts(keys, count, size, counts, cuts);
    list_chosen(keys, count, cuts, tallies, list);
}

} // namespace

phi_status gpu_dual_survey(phi_backend *backend, const phi_dual_problem *problem, double *slopes,
                           phi_dual_survey *survey)
{
    constexpr int64_t rows_each = 2;
    const int64_t threads = threads_for(problem->count, rows_each, GPU_BLOCK_THREADS);
    const int64_t wanted =
        gpu_clamp(gpu_divide_up(problem->count, rows_each * threads), 1, max_shares);
    phi_dual_survey shares[max_shares];
    const int64_t count = gpu_scratch_fit(backend, GPU_SCRATCH_VECTORS, sizeof *shares, wanted);
    const int64_t bytes = count * int64_t(sizeof *shares);
    void *memory = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS, bytes, &memory));
    const CellCost cost = {survey_flops(*problem), 5 * sizeof(double)};
    PHI_TRY(launch(backend, cost.times(problem->count, 1), survey_share, extent(count),
                   extent(threads), 0, *problem, slopes, static_cast<phi_dual_survey *>(memory)));
    PHI_TRY(gpu_read(backend, shares, memory, bytes));
    *survey = {};
    for (int64_t k = 0; k < count; k++) add_share(survey, shares[k]);
    return PHI_OK;
}

phi_status gpu_working_set(phi_backend *backend, const phi_dual_problem *problem, int64_t size,
                           bool hold_free, uint64_t seed, void *workspace, int64_t *list)
{
    if (size == 0) return PHI_OK;
    const int64_t count = problem->count;
    auto *keys = static_cast<uint32_t *>(workspace);
    PHI_TRY(for_each_index(backend, count, Keys{*problem, hold_free, seed, keys}));
    const gpu_work work = {0, 0, (digits + 2) * double(count) * sizeof *keys};
    gpu_count_one_block(backend, work, 4 * digits + 1);
    return launch(backend, work, radix_select, extent(1),
                  extent(threads_for(count, rows_per_thread, select_threads)), 0, keys, count, size,
                  list);
}
