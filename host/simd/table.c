/* The table that each build of this folder exports, and its simplest entries. */
#include "host/simd/functions.h"

/* In bytes: a page ahead, since hardware prefetching stops at the end of one. */
enum { PREFETCH_DISTANCE = 4096 };

void add_to_sums(double *sums, double unit, const void *values, int64_t count)
{
    const scalar *terms = values;
    for (int64_t i = 0; i < count; i++) sums[i] += unit * terms[i];
}

bool are_valid(const void *values, int64_t count, bool refuse_negative)
{
    const real infinity = real_of(INFINITY), least = refuse_negative ? real_of(0) : -infinity;
    real_bits valid = ~(real_bits){0};
    for (int64_t i = 0; i < count; i += LANES) {
        __builtin_prefetch((const char *)values + i * sizeof(scalar) + PREFETCH_DISTANCE);
        const real value = load_some((const scalar *)values + i, count - i);
        valid &= (real_bits)(real_abs(value) < infinity) & (real_bits)(value >= least);
    }
    return !any_lane(~valid);
}

#if IS_F64
enum { ACCUMULATORS = 4 }; /* independent sums, to hide the latency of each */

double dot_product(const double *a, const double *b, int64_t count)
{
    real sums[ACCUMULATORS] = {0};
    int64_t i = 0;
    for (; i + ACCUMULATORS * LANES <= count; i += ACCUMULATORS * LANES) {
        UNROLLED for (int chain = 0; chain < ACCUMULATORS; chain++)
        {
            const int64_t at = i + chain * LANES;
            sums[chain] += load(a + at) * (b ? load(b + at) : real_of(1));
        }
    }
    double sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < count; i++) sum += a[i] * (b ? b[i] : 1);
    return sum;
}

uint64_t touch_lines(const void *block, int64_t count)
{
    const char *line = block;
    real_bits seen = {0};
    for (int64_t i = 0; i < count; i++, line += PHI_CACHE_LINE) {
        __builtin_prefetch(line + PREFETCH_DISTANCE);
        UNROLLED for (int at = 0; at < PHI_CACHE_LINE; at += PHI_VECTOR_BYTES)
        {
            real_bits bits;
            memcpy(&bits, line + at, sizeof bits);
            seen |= bits;
        }
    }
    uint64_t all = 0;
    for (int lane = 0; lane < LANES; lane++) all |= seen[lane];
    return all;
}
#endif

const phi_simd SIMD_NAME(simd) = {
    .panel = PANEL,
    .risk = batch_risk,
    .pack = pack_rows,
    .measure = measure_tiles,
    .values = kernel_values,
    .accumulate = add_to_sums,
    .all_valid = are_valid,
    .norms = row_norms,
    .distances = distances_from_products,
    .pack_slopes = pack_slope_groups,
    .panel_scores = packed_panel_scores,
    .panel_adjoint = packed_panel_adjoint,
    .use_micro_kernels = PHI_VECTOR_BYTES >= 32,
    .gemm = packed_gemm,
    .gemm_workspace = gemm_workspace_bytes,
    .small_syrk = unpacked_syrk,
    .trsm = packed_trsm,
    .symv = trapezoid_symv,
#if IS_F64
    .scores = batch_scores,
    .adjoint = batch_adjoint,
    .sparse_group = sparse_group_product,
    .measure_sparse = measure_sparse_rows,
    .moments = row_moments,
    .row_map = cached_row_map,
    .probe = cached_probe,
    .dual_sums = cached_dual_sums,
    .softmax_map = cached_softmax_map,
    .softmax_probe = cached_softmax_probe,
    .softmax_dual_sums = cached_softmax_sums,
    .solve_factored = substitute_both_ways,
    .steepest = steepest_row,
    .partner = best_partner,
    .dot = dot_product,
    .touch = touch_lines,
#else
    .tile_adjoint = mixed_precision_adjoint,
#endif
};
