/* The two searches of a step of sequential minimal optimisation (host/pair_steps.c).
 *
 * Each finds the row with the largest key. A key holds the row's number in its lowest bits, so one
 * running maximum carries both, with no branch. */
#include "host/simd/functions.h"

#include <float.h>

#if IS_F64
/* No block has more rows than this mask can number, since its matrix is stored. */
static const scalar_bits ROW_MASK = (1 << 22) - 1;

/* In values. A large block's columns come from memory, and hardware prefetching stops at a page. */
enum { AHEAD = 256 };

/* Minus infinity becomes a NaN, which real_max passes over. */
SPECIALISED real with_rows(real keys, int64_t first)
{
    const real_bits rows = (real_bits){EACH_LANE(NUMBER, 0)} + (scalar_bits)first;
    return (real)(((real_bits)keys & ~ROW_MASK) | rows);
}

/* The row of the largest key above `least`, or -1. */
SPECIALISED int64_t best_row(real keys, double least)
{
    double best = least;
    UNROLLED for (int lane = 0; lane < LANES; lane++) best = keys[lane] > best ? keys[lane] : best;
    return best > least ? (int64_t)(((real_bits)real_of(best))[0] & ROW_MASK) : -1;
}

SPECIALISED real only_first(real keys, int64_t count)
{
    if (count >= LANES) return keys;
    return real_if(lane_numbers() < broadcast((scalar)count), keys, real_of(-INFINITY));
}

SPECIALISED real slope_keys(const phi_slope_search *job, int64_t at, int64_t count)
{
    __builtin_prefetch(job->columns[1] + at + AHEAD);
    const real scores = load_some(job->scores + at, count) +
                        job->changes[0] * load_some(job->columns[0] + at, count) +
                        job->changes[1] * load_some(job->columns[1] + at, count);
    store_some(job->scores + at, scores, count);
    const real slopes = load_some(job->offsets + at, count) - job->direction * scores;
    return only_first(with_rows(slopes, at), count);
}

int64_t steepest_row(phi_slope_search job)
{
    real best = real_of(-INFINITY);
    int64_t at = 0;
    for (; at + LANES <= job.count; at += LANES) best = real_max(best, slope_keys(&job, at, LANES));
    if (at < job.count) best = real_max(best, slope_keys(&job, at, job.count - at));
    return best_row(best, -INFINITY);
}

/* The bits of a positive double are nearly linear in its logarithm, so these keys order
 * slope / sqrt(curvature) to within a tenth, with no division. */
SPECIALISED real gain_keys(const phi_partner_search *job, int64_t at, int64_t count)
{
    const scalar_bits bias = (scalar_bits)513 << 52; /* keeps every key a normal number */
    __builtin_prefetch(job->column + at + AHEAD);
    const real slopes =
        job->slope + load_some(job->falling + at, count) + load_some(job->scores + at, count);
    const real curvatures = real_abs(job->own_diagonal + load_some(job->diagonal + at, count) -
                                     2 * load_some(job->column + at, count));
    const real least = real_of(DBL_EPSILON * job->own_diagonal);
    const real_bits gains =
        ((real_bits)slopes >> 1) - ((real_bits)real_max(curvatures, least) >> 2) + bias;
    return only_first(real_if(slopes > 0, with_rows((real)gains, at), real_of(0)), count);
}

int64_t best_partner(phi_partner_search job)
{
    real best = real_of(0);
    int64_t at = 0;
    for (; at + LANES <= job.count; at += LANES) best = real_max(best, gain_keys(&job, at, LANES));
    if (at < job.count) best = real_max(best, gain_keys(&job, at, job.count - at));
    return best_row(best, 0);
}
#endif
