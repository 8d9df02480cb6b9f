/* Distances and dot products between CSR rows and dense panels, by the identities in
 * host/sparse_tiles.c. Each stored cell multiplies whole vectors of a panel. A distance that
 * cancels is recomputed from differences. */
#include "host/simd/functions.h"

#if IS_F64
/* Panels that share each load of a cell. More would spill their sums. */
enum { MAX_PANELS = 4 };

typedef struct sparse_row {
    const phi_rows *rows;
    phi_range cells;
} sparse_row;

SPECIALISED double scaled_cell(sparse_row row, int64_t at, int64_t column)
{
    const double value = phi_stored_value(&row.rows->x, at);
    return row.rows->scale ? value * row.rows->scale[column] : value;
}

/* Marks a distance that must be recomputed. */
static const double cancelled_mark = -1;

static real direct_distances(const phi_measure_job *job, const double *dense, const double *b)
{
    enum { ACCUMULATORS = 8 }; /* independent sums, to hide the latency of each */
    real sums[ACCUMULATORS] = {0}, total = real_of(0);
    for (int64_t first = 0; first < job->depth; first += ACCUMULATORS) {
        UNROLLED for (int k = 0; k < ACCUMULATORS; k++)
        {
            if (first + k >= job->depth) break;
            const real size = real_abs(broadcast(dense[first + k]) - load(b + (first + k) * PANEL));
            sums[k] += job->measure == PHI_L1_DISTANCE ? size : size * size;
        }
    }
    UNROLLED for (int k = 0; k < ACCUMULATORS; k++) total += sums[k];
    return total;
}

/* `dense` is all 0 before and after. */
__attribute__((noinline)) static void recompute_cancelled(phi_measure_job job, sparse_row row,
                                                          double *dense)
{
    for (int64_t at = row.cells.first; at < row.cells.end; at++) {
        const int64_t column = phi_stored_column(&row.rows->x, at);
        dense[column] = scaled_cell(row, at, column);
    }
    for (int64_t j = 0; j < job.columns; j += LANES) {
        double *out = (double *)job.out + j;
        const double *b = (const double *)job.b + j / PANEL * PANEL * job.depth + j % PANEL;
        const real_bits cancelled = (real_bits)(load(out) == real_of(cancelled_mark));
        if (any_lane(cancelled))
            store(out, select_lanes(cancelled, direct_distances(&job, dense, b), load(out)));
    }
    for (int64_t at = row.cells.first; at < row.cells.end; at++)
        dense[phi_stored_column(&row.rows->x, at)] = 0;
}

/* For the first few panels of the job, into its first row. */
SPECIALISED void measure_row(phi_measure_job job, sparse_row row, const double *b_norms,
                             double *dense, int panels)
{
    real sums[MAX_PANELS * PANEL_VECTORS] = {0};
    double norm = 0, *out = job.out;
    for (int64_t at = row.cells.first; at < row.cells.end; at++) {
        const int64_t column = phi_stored_column(&row.rows->x, at);
        const double value = scaled_cell(row, at, column);
        const double *b = (const double *)job.b + column * PANEL;
        const real a = broadcast(value);
        norm += job.measure == PHI_L1_DISTANCE ? fabs(value) : value * value;
        UNROLLED for (int j = 0; j < panels * PANEL_VECTORS; j++)
        {
            const real other =
                load(b + j / PANEL_VECTORS * PANEL * job.depth + j % PANEL_VECTORS * LANES);
            sums[j] += job.measure == PHI_L1_DISTANCE
                           ? real_abs(a) + real_abs(other) - real_abs(a - other)
                           : a * other;
        }
    }
    real least = real_of(0);
    UNROLLED for (int j = 0; j < panels * PANEL_VECTORS; j++)
    {
        if (job.measure != PHI_DOT_PRODUCT) {
            const real norms = broadcast(norm) + load(b_norms + j * LANES);
            const real distance = norms - real_of(job.measure == PHI_L1_DISTANCE ? 1 : 2) * sums[j];
            /* As a difference, so that infinite norms fail the test and zero ones pass. */
            const real margin = distance - real_of(PHI_CANCELLATION_RATIO) * norms;
            sums[j] = real_if(margin >= real_of(0), distance, real_of(cancelled_mark));
            least = real_min(least, sums[j]);
        }
        store(out + j * LANES, sums[j]);
    }
    job.columns = panels * PANEL;
    if (any_lane((real_bits)(least < real_of(0)))) recompute_cancelled(job, row, dense);
}

SPECIALISED void measure_panels(phi_measure_job job, const phi_rows *row_block,
                                const double *b_norms, double *dense, phi_measure measure)
{
    const double *b = job.b;
    double *out = job.out;
    job.measure = measure;
    for (int64_t j = 0; j < job.columns;) {
        const bool many = job.columns - j > (MAX_PANELS - 1) * PANEL;
        job.b = b + j * job.depth;
        for (int64_t i = 0; i < job.rows; i++) {
            const sparse_row row = {row_block,
                                    phi_stored_cells(&row_block->x, phi_row_number(row_block, i))};
            job.out = out + i * job.out_row_step + j;
            if (many)
                measure_row(job, row, b_norms + j, dense, MAX_PANELS);
            else
                measure_row(job, row, b_norms + j, dense, 1);
        }
        j += many ? MAX_PANELS * PANEL : PANEL;
    }
}

void measure_sparse_rows(const phi_measure_job *job, const phi_rows *row_block,
                         const double *b_norms, double *zeros)
{
    const phi_rows rows = *row_block; /* a local copy, free of aliasing */
    switch (job->measure) {
    case PHI_SQUARED_DISTANCE:
        measure_panels(*job, &rows, b_norms, zeros, PHI_SQUARED_DISTANCE);
        break;
    case PHI_L1_DISTANCE: measure_panels(*job, &rows, b_norms, zeros, PHI_L1_DISTANCE); break;
    default: measure_panels(*job, &rows, b_norms, zeros, PHI_DOT_PRODUCT); break;
    }
}
#endif
