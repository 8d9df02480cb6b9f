/* The fused pass: score a block of rows, take the loss of a vector of them at a time, and add their
 * gradient while they are still in the cache. */
#include "host/simd/functions.h"
#include "host/simd/vector_math.h"

enum { PADDED_ROWS = PHI_SPAN_ROWS + LANES };

/* The span's rows in this arithmetic, and what is summed over them. */
typedef struct row_values {
    phi_loss_shape loss;
    scalar intercept;
    bool weighted, augmented;
    real loss_sum, slope_sum;
    scalar targets[PADDED_ROWS], weights[PADDED_ROWS], multipliers[PADDED_ROWS];
    scalar scores[PADDED_ROWS], slopes[PADDED_ROWS]; /* of one block */
} row_values;

/* One value for each of the span's rows: in place, or else in `buffer`. NULL stands for zeros. */
static const double *chosen_values(const phi_span *span, const double *values, double *buffer)
{
    const phi_rows *rows = &span->rows;
    if (!values) return memset(buffer, 0, rows->count * sizeof(double));
    const int64_t ahead = phi_min(rows->count, span->following);
    if (rows->list) {
        for (int64_t i = 0; i < rows->count; i++) buffer[i] = values[rows->list[i]];
        return buffer;
    }
    values += rows->first;
    for (int64_t i = 0; i < ahead; i += PHI_CACHE_LINE / sizeof(double))
        __builtin_prefetch(values + rows->count + i);
    return values;
}

static void convert(scalar *to, const double *from, double factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++) to[i] = (scalar)(factor * from[i]);
    store(to + count, real_of(0));
}

static void convert_labels(scalar *to, const double *from, double positive, int64_t count)
{
    for (int64_t i = 0; i < count; i++) to[i] = (scalar)(from[i] == positive ? 1.0 : -1.0);
    store(to + count, real_of(0));
}

static double sum_of(const double *values, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) sum += values[i];
    return sum;
}

/* Adds the weights to *total, and gives the unit that they are now in: a power of 2 that brings
 * them into the range of float32. */
static double read_rows(row_values *rows, const phi_span *span, const phi_row_function *function,
                        double *total)
{
    const int64_t count = span->rows.count;
    double buffer[PHI_SPAN_ROWS];
    const double *targets = chosen_values(span, function->targets, buffer);
    if (function->loss.margin)
        convert_labels(rows->targets, targets, function->positive, count);
    else
        convert(rows->targets, targets, 1, count);
    rows->augmented = function->multipliers != NULL;
    if (rows->augmented)
        convert(rows->multipliers, chosen_values(span, function->multipliers, buffer), 1, count);

    rows->weighted = function->weights != NULL;
    if (!rows->weighted) {
        *total += (double)count;
        return 1;
    }
    const double *weights = chosen_values(span, function->weights, buffer);
    const double sum = sum_of(weights, count);
    const double unit = IS_F64 || !isnormal(sum) ? 1 : ldexp(1, ilogb(sum));
    convert(rows->weights, weights, 1 / unit, count);
    *total += sum;
    return unit;
}

SPECIALISED void take_losses_of(row_values *rows, int64_t first, int64_t count, phi_loss_form form)
{
    phi_loss_shape loss = rows->loss;
    loss.form = form;
    const real zero = real_of(0), intercept = broadcast(rows->intercept);
    const bool weighted = rows->weighted, augmented = rows->augmented;
    real loss_sum = zero, slope_sum = zero;
    for (int64_t i = 0; i < count; i += LANES) {
        const real multiplier = augmented ? load(rows->multipliers + first + i) : zero;
        const row_terms terms = loss_terms(&loss, load(rows->targets + first + i),
                                           load(rows->scores + i) + intercept, multiplier);
        real value = terms.value, slope = -terms.dual;
        if (weighted || count - i < LANES) {
            const real given = weighted ? load(rows->weights + first + i) : real_of(1);
            const real weight = first_lanes(given, count - i);
            value = real_if(weight == zero, zero, weight * value);
            slope = real_if(weight == zero, zero, weight * slope);
        }
        loss_sum += value;
        slope_sum += slope;
        store(rows->slopes + i, slope);
    }
    rows->loss_sum += loss_sum;
    rows->slope_sum += slope_sum;
}

/* The losses that are fitted get a loop each. */
static void take_losses(row_values *rows, int64_t first, int64_t count)
{
    switch (rows->loss.form) {
    case PHI_FORM_KINKED: take_losses_of(rows, first, count, PHI_FORM_KINKED); break;
    case PHI_FORM_QUADRATIC: take_losses_of(rows, first, count, PHI_FORM_QUADRATIC); break;
    case PHI_FORM_LOGISTIC: take_losses_of(rows, first, count, PHI_FORM_LOGISTIC); break;
    case PHI_FORM_EXPONENTIAL: take_losses_of(rows, first, count, PHI_FORM_EXPONENTIAL); break;
    default: take_losses_of(rows, first, count, rows->loss.form); break;
    }
}

double span_risk(const phi_span *span, const phi_candidate *candidate)
{
    span_reader reader;
    open_span(&reader, span, candidate->gradient != NULL);
    row_values rows;
    rows.loss = candidate->function.loss;
    rows.intercept = (scalar)candidate->intercept;
    rows.loss_sum = rows.slope_sum = real_of(0);
    const double unit =
        read_rows(&rows, span, &candidate->function, candidate->sums + PHI_SUM_WEIGHT);
    /* The lanes past the last row are masked, but should not hold slow or undefined values. */
    memset(rows.scores, 0, (phi_min(reader.block_rows, span->rows.count) + LANES) * sizeof(scalar));

    for (int64_t first = 0; first < span->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, span->rows.count - first);
        block_scores(&reader, first, count, candidate->coefficients, rows.scores);
        take_losses(&rows, first, count);
        if (candidate->gradient)
            block_adjoint(&reader, first, count, rows.slopes, candidate->gradient);
        if (!candidate->scores) continue;
        for (int64_t i = 0; i < count; i++)
            candidate->scores[first + i] = rows.scores[i] + rows.intercept;
    }
    candidate->sums[PHI_SUM_LOSS] += unit * sum_lanes(rows.loss_sum);
    if (candidate->gradient) candidate->sums[PHI_SUM_INTERCEPT] += unit * sum_lanes(rows.slope_sum);
    return unit;
}
