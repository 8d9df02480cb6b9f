/* Distances and dot products between two sets of rows, a register tile at a time. A distance summed
 * from differences cannot cancel; one from a dot product is recomputed that way if it did. */
#include "core/distances.h"
#include "host/simd/functions.h"

SPECIALISED real add_measure(real sum, real a, real b, phi_measure measure)
{
    if (measure == PHI_DOT_PRODUCT) return sum + a * b;
    const real difference = a - b;
    return measure == PHI_L1_DISTANCE ? sum + real_abs(difference) : sum + difference * difference;
}

/* For a few packed rows and one panel. */
SPECIALISED void measure_tile(const phi_measure_job *job, const scalar *a, const scalar *b,
                              scalar *out, int rows, phi_measure measure)
{
    real sums[PHI_TILE_ROWS][PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < job->depth; k++, a++, b += PANEL) {
        UNROLLED for (int i = 0; i < rows; i++)
        {
            const real spread = broadcast(a[i * job->depth]);
            UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) sums[i][j] =
                add_measure(sums[i][j], spread, load(b + j * LANES), measure);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++)
    {
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++)
            store(out + i * job->out_row_step + j * LANES, sums[i][j]);
    }
}

SPECIALISED void measure_all(phi_measure_job job, phi_measure measure)
{
    const scalar *a = job.a, *b = job.b;
    scalar *out = job.out;
    for (int64_t j = 0; j < job.columns; j += PANEL, b += PANEL * job.depth) {
        int64_t i = 0;
        for (; i + PHI_TILE_ROWS <= job.rows; i += PHI_TILE_ROWS)
            measure_tile(&job, a + i * job.depth, b, out + i * job.out_row_step + j, PHI_TILE_ROWS,
                         measure);
        for (; i < job.rows; i++)
            measure_tile(&job, a + i * job.depth, b, out + i * job.out_row_step + j, 1, measure);
    }
}

void measure_tiles(const phi_measure_job *job)
{
    switch (job->measure) {
    case PHI_SQUARED_DISTANCE: measure_all(*job, PHI_SQUARED_DISTANCE); break;
    case PHI_L1_DISTANCE: measure_all(*job, PHI_L1_DISTANCE); break;
    default: measure_all(*job, PHI_DOT_PRODUCT); break;
    }
}

/* Without b, from the origin. */
SPECIALISED scalar squared_distance(const scalar *a, const scalar *b, int64_t depth)
{
    scalar sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < depth; k++) {
        const scalar difference = b ? a[k] - b[k] : a[k];
        sum += difference * difference;
    }
    return sum;
}

void row_norms(const void *a, int64_t rows, int64_t depth, void *out)
{
    for (int64_t i = 0; i < rows; i++)
        ((scalar *)out)[i] = squared_distance((const scalar *)a + i * depth, NULL, depth);
}

/* |a - b|^2 = |a|^2 + |b|^2 - 2 a.b. A result that is small beside the norms is recomputed. */
bool distances_from_products(const phi_measure_job *job, const void *a_norms, const void *b_norms,
                             double far)
{
    const scalar inaccurate_share = (scalar)PHI_RECOMPUTE_RATIO;
    bool any_inaccurate = false;
    const scalar *column_norms = b_norms;
    const int64_t columns = job->columns, depth = job->depth;
    for (int64_t i = 0; i < job->rows; i++) {
        const scalar row_norm = ((const scalar *)a_norms)[i],
                     *a = (const scalar *)job->a + i * depth;
        scalar *out = (scalar *)job->out + i * job->out_row_step;
        for (int64_t first = 0; first < columns; first += LANES) {
            const real norms = broadcast(row_norm) + load(column_norms + first);
            const real distance = norms + load(out + first);
            const real_bits cancelled =
                ~(real_bits)(distance > real_of(PHI_CANCELLATION_RATIO) * norms);
            store(out + first, distance);
            if (!any_lane(cancelled)) continue;
            for (int64_t j = first; j < phi_min(first + LANES, columns); j++) {
                if (!cancelled[j - first]) continue;
                const scalar sum = norms[j - first];
                const bool inaccurate = (double)sum > far && !(out[j] > inaccurate_share * sum);
                out[j] = inaccurate
                             ? -1
                             : squared_distance(a, (const scalar *)job->b + j * depth, depth);
                any_inaccurate |= inaccurate;
            }
        }
    }
    return any_inaccurate;
}
