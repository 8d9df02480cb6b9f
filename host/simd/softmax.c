/* The softmax loss on cached scores, in float64. A lane is a row. */
#include "host/simd/functions.h"
#include "host/simd/vector_math.h"

#if IS_F64
#include "core/softmax_math.h"

enum {
    /* Longer tiles read longer runs of each column, but must stay cached for a second reading. */
    TILE_ROWS = 64,
    TILE_VECTORS = TILE_ROWS / LANES,
    /* Many columns are more streams than the hardware prefetches. */
    COLUMNS_AHEAD = 4
};

/* Lanes past the last row have weight 0. */
typedef struct row_tile {
    int64_t first, count, vectors;
    real labels[TILE_VECTORS], weights[TILE_VECTORS];
} row_tile;

/* The rows from vector v of a tile to its end. */
SPECIALISED int64_t rows_from(const row_tile *tile, int64_t v)
{
    return tile->count - v * LANES;
}

static void open_tile(row_tile *tile, const phi_softmax_rows *rows, int64_t first)
{
    const double *labels = rows->function->targets, *weights = rows->function->weights;
    tile->first = first;
    tile->count = phi_min(TILE_ROWS, rows->end - first);
    tile->vectors = phi_divide_up(tile->count, LANES);
    for (int64_t v = 0; v < tile->vectors; v++) {
        const int64_t at = first + v * LANES, left = rows_from(tile, v);
        tile->labels[v] = labels ? load_some(labels + at, left) : real_of(0);
        tile->weights[v] = weights ? load_some(weights + at, left) : first_lanes(real_of(1), left);
    }
}

SPECIALISED real load_cell(const phi_array *a, const row_tile *tile, int64_t v, int64_t j)
{
    const double *cells = (const double *)a->values + j * a->column_step + tile->first + v * LANES;
    __builtin_prefetch(j + COLUMNS_AHEAD < a->columns ? cells + COLUMNS_AHEAD * a->column_step
                                                      : cells);
    return load_some(cells, rows_from(tile, v));
}

SPECIALISED real load_score(const phi_softmax_rows *rows, const row_tile *tile, int64_t v,
                            int64_t j)
{
    const double *offsets = rows->function->offsets;
    return load_cell(&rows->scores, tile, v, j) + real_of(offsets ? offsets[j] : 0);
}

SPECIALISED void store_cell(const phi_array *a, const row_tile *tile, int64_t v, int64_t j,
                            real value)
{
    if (!a->values) return;
    store_cells(a->values, j * a->column_step + tile->first + v * LANES, a->type == PHI_F32, value,
                rows_from(tile, v));
}

SPECIALISED real unless_skipped(real weight, real value)
{
    return real_if(weight == real_of(0), real_of(0), value);
}

SPECIALISED real weighted(real weight, real value)
{
    return unless_skipped(weight, weight * value);
}

static void normalise(const phi_softmax_rows *rows, const row_tile *tile, softmax_row *restrict out)
{
    for (int64_t v = 0; v < tile->vectors; v++) out[v] = softmax_start();
    for (int64_t j = 0; j < rows->scores.columns; j++) {
        const real name = real_of(rows->function->positives[j]);
        for (int64_t v = 0; v < tile->vectors; v++)
            softmax_add(&out[v], softmax_score(load_score(rows, tile, v, j)), name,
                        tile->labels[v]);
    }
}

static void map_tile(const phi_softmax_rows *given, int64_t first, double *out)
{
    const phi_softmax_rows rows = *given;
    const real zero = real_of(0);
    row_tile tile;
    softmax_row sums[TILE_VECTORS];
    real peaks[TILE_VECTORS], loss = zero;
    open_tile(&tile, given, first);
    normalise(given, &tile, sums);
    for (int64_t v = 0; v < tile.vectors; v++) {
        peaks[v] = softmax_peak(sums[v]);
        loss += weighted(tile.weights[v], softmax_loss(sums[v]));
    }
    if (out) out[PHI_BLOCK_LOSS] += sum_lanes(loss);
    for (int64_t j = 0; j < rows.scores.columns; j++) {
        const real name = real_of(rows.function->positives[j]);
        real positive = zero, negative = zero, curvatures = zero;
        for (int64_t v = 0; v < tile.vectors; v++) {
            const real f = softmax_score(load_score(&rows, &tile, v, j));
            const real weight = tile.weights[v];
            const row_terms terms = softmax_terms(sums[v], peaks[v], f, name, tile.labels[v]);
            const real dual = weighted(weight, terms.dual);
            const real curvature = weighted(weight, terms.curvature);
            store_cell(&rows.duals, &tile, v, j, unless_skipped(weight, terms.dual));
            store_cell(&rows.weighted_duals, &tile, v, j, dual);
            store_cell(&rows.curvatures, &tile, v, j, curvature);
            positive += real_max(dual, zero);
            negative += real_max(-dual, zero);
            curvatures += curvature;
        }
        if (!out) continue;
        double totals[PHI_BLOCK_SUMS];
        store_four_sums(totals, (real[]){zero, positive, negative, curvatures});
        for (int n = 0; n < PHI_BLOCK_SUMS; n++) out[j * PHI_BLOCK_SUMS + n] += totals[n];
    }
}

void cached_softmax_map(const phi_softmax_rows *rows, double *sums)
{
    for (int64_t first = rows->first; first < rows->end; first += TILE_ROWS)
        map_tile(rows, first, sums);
}

phi_probe cached_softmax_probe(const phi_softmax_rows *given, double step)
{
    const phi_softmax_rows rows = *given;
    real value = real_of(0), slope = value, curvature = value;
    for (int64_t first = rows.first; first < rows.end; first += TILE_ROWS) {
        row_tile tile;
        softmax_line along[TILE_VECTORS];
        open_tile(&tile, given, first);
        for (int64_t v = 0; v < tile.vectors; v++) along[v] = softmax_line_start();
        for (int64_t j = 0; j < rows.scores.columns; j++) {
            const real name = real_of(rows.function->positives[j]);
            for (int64_t v = 0; v < tile.vectors; v++) {
                const real q =
                    rows.direction.values ? load_cell(&rows.direction, &tile, v, j) : real_of(0);
                const real f = load_score(&rows, &tile, v, j) + real_of(step) * q;
                softmax_line_add(&along[v], softmax_score(f), q, name, tile.labels[v]);
            }
        }
        for (int64_t v = 0; v < tile.vectors; v++) {
            const row_terms terms = softmax_line_terms(along[v]);
            value += weighted(tile.weights[v], terms.value);
            slope -= weighted(tile.weights[v], terms.dual);
            curvature += weighted(tile.weights[v], terms.curvature);
        }
    }
    return (phi_probe){sum_lanes(value), sum_lanes(slope), sum_lanes(curvature)};
}

/* The label's dual variable is known only after the others'. */
static void store_label_duals(const phi_softmax_rows *rows, const row_tile *tile, int64_t v,
                              real columns, real duals)
{
    for (int64_t lane = 0; lane < phi_min(LANES, rows_from(tile, v)); lane++) {
        const int64_t i = tile->first + v * LANES + lane, j = (int64_t)columns[lane];
        const double weight = tile->weights[v][lane];
        if (j < 0 || weight == 0) continue;
        if (rows->duals.values)
            ((double *)rows->duals.values)[j * rows->duals.column_step + i] = duals[lane];
        if (rows->weighted_duals.values)
            ((double *)rows->weighted_duals.values)[j * rows->weighted_duals.column_step + i] =
                weight * duals[lane];
    }
}

static void sum_tile(const phi_softmax_rows *given, const phi_softmax_dual *dual, int64_t first,
                     phi_dual_sums *out)
{
    const phi_softmax_rows rows = *given;
    row_tile tile;
    softmax_row sums[TILE_VECTORS];
    softmax_slack slacks[TILE_VECTORS];
    real label_columns[TILE_VECTORS];
    open_tile(&tile, given, first);
    normalise(given, &tile, sums);
    for (int64_t v = 0; v < tile.vectors; v++) {
        slacks[v] = softmax_slack_start(sums[v]);
        label_columns[v] = real_of(-1);
    }
    const real keep = real_of(dual->shrink * (1 - dual->mix));
    for (int64_t j = 0; j < rows.scores.columns; j++) {
        const real name = real_of(rows.function->positives[j]);
        const real shift = real_of(dual->shift ? dual->shrink * dual->shift[j] : 0);
        for (int64_t v = 0; v < tile.vectors; v++) {
            const real f = softmax_score(load_score(&rows, &tile, v, j));
            const real q =
                softmax_slack_add(&slacks[v], sums[v].top - f, keep, shift, name, tile.labels[v]);
            label_columns[v] =
                real_if(name == tile.labels[v], real_of((double)j), label_columns[v]);
            store_cell(&rows.duals, &tile, v, j, unless_skipped(tile.weights[v], -q));
            store_cell(&rows.weighted_duals, &tile, v, j, weighted(tile.weights[v], -q));
        }
    }
    for (int64_t v = 0; v < tile.vectors; v++) {
        const real loss = softmax_loss(sums[v]), weight = tile.weights[v];
        store_label_duals(given, &tile, v, label_columns[v], slacks[v].mass);
        out->loss += sum_lanes(weighted(weight, loss));
        out->slack += sum_lanes(weighted(weight, softmax_slack_total(slacks[v], loss)));
        out->positive += sum_lanes(weighted(weight, slacks[v].mass));
    }
}

phi_dual_sums cached_softmax_sums(const phi_softmax_rows *rows, const phi_softmax_dual *dual)
{
    phi_dual_sums sums = {0};
    for (int64_t first = rows->first; first < rows->end; first += TILE_ROWS)
        sum_tile(rows, dual, first, &sums);
    sums.negative = sums.positive;
    return sums;
}
#endif
