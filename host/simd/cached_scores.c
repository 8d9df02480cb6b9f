/* The losses on cached scores, in float64. */
#include "host/simd/functions.h"
#include "host/simd/vector_math.h"

#if IS_F64
/* A vector of rows. Lanes past the last row have weight 0. */
typedef struct row_vector {
    int64_t at, count;
    real target, weight, multiplier, score, direction;
} row_vector;

SPECIALISED real load_optional(const double *values, const row_vector *rows)
{
    return values ? load_some(values + rows->at, rows->count) : real_of(0);
}

SPECIALISED void store_optional(double *values, const row_vector *rows, real value)
{
    if (values) store_some(values + rows->at, value, rows->count);
}

SPECIALISED void store_column(const phi_array *column, const row_vector *rows, real value)
{
    if (column->values)
        store_cells(column->values, rows->at, column->type == PHI_F32, value, rows->count);
}

SPECIALISED row_vector load_rows(const phi_cached_rows *cached, const phi_row_function *function,
                                 int64_t at, int64_t count)
{
    row_vector rows = {.at = at, .count = count};
    rows.target = load_optional(function->targets, &rows);
    if (function->loss.margin)
        rows.target = real_if(rows.target == real_of(function->positive), real_of(1), real_of(-1));
    rows.weight = function->weights ? load_some(function->weights + at, count)
                                    : first_lanes(real_of(1), count);
    rows.multiplier = load_optional(function->multipliers, &rows);
    rows.score = load_some(cached->scores + at, count);
    if (function->offsets) rows.score += real_of(*function->offsets);
    rows.direction = load_optional(cached->direction, &rows);
    return rows;
}

SPECIALISED real unless_skipped(const row_vector *rows, real value)
{
    return real_if(rows->weight == real_of(0), real_of(0), value);
}

SPECIALISED real weighted(const row_vector *rows, real value)
{
    return unless_skipped(rows, rows->weight * value);
}

/* Calls step(..., rows) on whole vectors, where the count is a constant, then on what is left. */
#define FOR_EACH_VECTOR(cached, function, step, ...)                                               \
    do {                                                                                           \
        int64_t at_ = (cached).first;                                                              \
        for (; at_ + LANES <= (cached).end; at_ += LANES)                                          \
            step(__VA_ARGS__, load_rows(&(cached), &(function), at_, LANES));                      \
        if (at_ < (cached).end)                                                                    \
            step(__VA_ARGS__, load_rows(&(cached), &(function), at_, (cached).end - at_));         \
    } while (0)

SPECIALISED void map_vector(real *sums, const phi_cached_rows *cached, const phi_loss_shape *loss,
                            row_vector rows)
{
    const row_terms terms = loss_terms(loss, rows.target, rows.score, rows.multiplier);
    real dual = terms.dual;
    if (cached->direction)
        dual = feasible_dual(loss, rows.target, dual - terms.curvature * rows.direction);
    store_optional(cached->duals, &rows, unless_skipped(&rows, dual));
    store_column(&cached->weighted_duals, &rows, weighted(&rows, dual));
    store_column(&cached->curvatures, &rows, weighted(&rows, terms.curvature));
    if (!sums) return;
    sums[PHI_BLOCK_LOSS] += weighted(&rows, terms.value);
    sums[PHI_BLOCK_POSITIVE] += weighted(&rows, real_max(dual, real_of(0)));
    sums[PHI_BLOCK_NEGATIVE] += weighted(&rows, real_max(-dual, real_of(0)));
    sums[PHI_BLOCK_CURVATURE] += weighted(&rows, terms.curvature);
}

void cached_row_map(const phi_cached_rows *rows, double *sums)
{
    const phi_cached_rows cached = *rows;
    const phi_row_function function = *rows->function;
    if (!sums) {
        FOR_EACH_VECTOR(cached, function, map_vector, NULL, &cached, &function.loss);
        return;
    }
    real lanes[PHI_BLOCK_SUMS] = {0};
    FOR_EACH_VECTOR(cached, function, map_vector, lanes, &cached, &function.loss);
    for (int n = 0; n < PHI_BLOCK_SUMS; n++) sums[n] += sum_lanes(lanes[n]);
}

typedef struct probe_lanes {
    real value, slope, curvature;
} probe_lanes;

SPECIALISED void probe_vector(probe_lanes *sums, const phi_loss_shape *loss, double step,
                              row_vector rows)
{
    const real q = rows.direction;
    const row_terms terms =
        loss_terms(loss, rows.target, rows.score + real_of(step) * q, rows.multiplier);
    sums->value += weighted(&rows, terms.value);
    sums->slope -= weighted(&rows, terms.dual * q);
    sums->curvature += weighted(&rows, terms.curvature * q * q);
}

phi_probe cached_probe(const phi_cached_rows *rows, double step)
{
    const phi_cached_rows cached = *rows;
    const phi_row_function function = *rows->function;
    probe_lanes sums = {0};
    FOR_EACH_VECTOR(cached, function, probe_vector, &sums, &function.loss, step);
    return (phi_probe){sum_lanes(sums.value), sum_lanes(sums.slope), sum_lanes(sums.curvature)};
}

typedef struct dual_lanes {
    real shrink_positive, shrink_negative;
    real loss, slack, positive, negative;
} dual_lanes;

SPECIALISED void sum_duals(dual_lanes *sums, const phi_cached_rows *cached,
                           const phi_loss_shape *loss, row_vector rows)
{
    const row_terms terms = loss_terms(loss, rows.target, rows.score, rows.multiplier);
    const real zero = real_of(0), value = terms.value;
    const real given =
        cached->given ? load_optional(cached->given, &rows) : unless_skipped(&rows, terms.dual);
    const real dual = given * real_if(given > zero, sums->shrink_positive, sums->shrink_negative);
    const real slack = value - dual_bound(loss, rows.target, rows.score, dual);
    sums->loss += weighted(&rows, value);
    sums->slack += weighted(&rows, real_max(slack, zero));
    sums->positive += weighted(&rows, real_max(dual, zero));
    sums->negative += weighted(&rows, real_max(-dual, zero));
    store_optional(cached->duals, &rows, dual);
    store_column(&cached->weighted_duals, &rows, weighted(&rows, dual));
}

phi_dual_sums cached_dual_sums(const phi_cached_rows *rows, double shrink_positive,
                               double shrink_negative)
{
    const phi_cached_rows cached = *rows;
    const phi_row_function function = *rows->function;
    dual_lanes sums = {.shrink_positive = real_of(shrink_positive),
                       .shrink_negative = real_of(shrink_negative)};
    FOR_EACH_VECTOR(cached, function, sum_duals, &sums, &cached, &function.loss);
    return (phi_dual_sums){sum_lanes(sums.loss), sum_lanes(sums.slack), sum_lanes(sums.positive),
                           sum_lanes(sums.negative)};
}
#endif
