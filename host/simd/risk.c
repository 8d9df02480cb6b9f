/* The fused pass. For each block of rows, while it is in the cache:
 *
 *     f = X w + b,  loss += sum_i weight_i loss(f_i),  gradient += X' (weight loss'(f))
 */
#include "host/simd/functions.h"
#include "host/simd/vector_math.h"

enum {
    PADDED_ROWS = PHI_BATCH_ROWS + LANES,
    /* Larger blocks evaluate more losses at once, but two must stay in the L1 cache. */
    PIPELINE_BLOCK_BYTES = 4096,
    /* The pipeline takes one extra step, which fewer blocks would not repay. */
    MIN_PIPELINE_BLOCKS = 4
};

/* The batch's per-row values in this type, and the sums over them. */
typedef struct row_values {
    phi_loss_shape loss;
    scalar intercept;
    bool weighted, augmented;
    real loss_sum, slope_sum;
    scalar targets[PADDED_ROWS], weights[PADDED_ROWS], multipliers[PADDED_ROWS];
    scalar scores[PADDED_ROWS], slopes[PADDED_ROWS]; /* of one block */
    double all_scores[PHI_BATCH_ROWS];
} row_values;

/* One value for each of the batch's rows: in place, or else in `buffer`. NULL stands for zeros. */
static const double *chosen_values(const phi_row_batch *batch, const double *values, double *buffer)
{
    const phi_rows *rows = &batch->rows;
    if (!values) return memset(buffer, 0, rows->count * sizeof(double));
    if (!rows->list) return batch_values(batch, values + rows->first, buffer);
    for (int64_t i = 0; i < rows->count; i++) buffer[i] = values[rows->list[i]];
    return buffer;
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

/* Adds the weights to *total. Returns the power of 2 by which they are divided, to keep them in the
 * range of float32. */
static double read_rows(row_values *rows, const phi_row_batch *batch,
                        const phi_row_function *function, double *total)
{
    const int64_t count = batch->rows.count;
    double buffer[PHI_BATCH_ROWS];
    const double *targets = chosen_values(batch, function->targets, buffer);
    if (function->loss.margin)
        convert_labels(rows->targets, targets, function->positive, count);
    else
        convert(rows->targets, targets, 1, count);
    rows->augmented = function->multipliers != NULL;
    if (rows->augmented)
        convert(rows->multipliers, chosen_values(batch, function->multipliers, buffer), 1, count);

    rows->weighted = function->weights != NULL;
    if (!rows->weighted) {
        *total += (double)count;
        return 1;
    }
    const double *weights = chosen_values(batch, function->weights, buffer);
    const double sum = sum_of(weights, count);
    const double unit = IS_F64 || !isnormal(sum) ? 1 : ldexp(1, ilogb(sum));
    convert(rows->weights, weights, 1 / unit, count);
    *total += sum;
    return unit;
}

SPECIALISED void evaluate_losses_of(row_values *rows, int64_t first, int64_t count,
                                    phi_loss_form form)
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

/* The losses that solvers minimise each get a specialised loop. */
static void evaluate_losses(row_values *rows, int64_t first, int64_t count)
{
    switch (rows->loss.form) {
    case PHI_FORM_KINKED: evaluate_losses_of(rows, first, count, PHI_FORM_KINKED); break;
    case PHI_FORM_QUADRATIC: evaluate_losses_of(rows, first, count, PHI_FORM_QUADRATIC); break;
    case PHI_FORM_LOGISTIC: evaluate_losses_of(rows, first, count, PHI_FORM_LOGISTIC); break;
    case PHI_FORM_EXPONENTIAL: evaluate_losses_of(rows, first, count, PHI_FORM_EXPONENTIAL); break;
    default: evaluate_losses_of(rows, first, count, rows->loss.form); break;
    }
}

/* Evaluate a scored block's losses, and prefetch the next batch's per-row values. */
static void finish_block(row_values *rows, const phi_row_batch *batch,
                         const phi_candidate *candidate, int64_t first, int64_t count)
{
    const phi_row_function *function = &candidate->function;
    if (function->targets) prefetch_batch_values(batch, function->targets, first, count);
    if (function->weights) prefetch_batch_values(batch, function->weights, first, count);
    if (function->multipliers) prefetch_batch_values(batch, function->multipliers, first, count);
    evaluate_losses(rows, first, count);
    for (int64_t i = 0; candidate->scores && i < count; i++)
        rows->all_scores[first + i] = rows->scores[i] + rows->intercept;
}

/* The lanes past the last row are masked, but should not hold slow or undefined values. */
static void clear_scores(row_values *rows, int64_t count)
{
    memset(rows->scores, 0, (count + LANES) * sizeof(scalar));
}

static void run_by_blocks(row_values *rows, const phi_row_batch *batch,
                          const phi_candidate *candidate)
{
    batch_reader reader;
    open_batch(&reader, batch, candidate->gradient != NULL);
    clear_scores(rows, phi_min(reader.block_rows, batch->rows.count));
    for (int64_t first = 0; first < batch->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, batch->rows.count - first);
        block_scores(&reader, first, count, candidate->coefficients, rows->scores);
        finish_block(rows, batch, candidate, first, count);
        if (candidate->gradient)
            block_adjoint(&reader, first, count, rows->slopes, candidate->gradient);
    }
}

/* The first step adds zeros. An extra step adds the last block, and its scores are discarded. */
static void run_pipelined(row_values *rows, const phi_row_batch *batch,
                          const phi_candidate *candidate, int64_t block_rows)
{
    pipeline_step step = {.count = block_rows,
                          .ahead_bytes = pipeline_prefetch_bytes(&batch->rows.x),
                          .coefficients = candidate->coefficients,
                          .slopes = memset(rows->slopes, 0, block_rows * sizeof(scalar)),
                          .scores = rows->scores,
                          .gradient = candidate->gradient};
    clear_scores(rows, block_rows);
    for (; step.first < batch->rows.count; step.first += block_rows, step.behind = block_rows) {
        run_pipeline_step(batch, &step);
        finish_block(rows, batch, candidate, step.first, block_rows);
    }
    step.first -= block_rows;
    step.behind = 0;
    step.ahead_bytes *= 2;
    run_pipeline_step(batch, &step);
}

double batch_risk(const phi_row_batch *batch, const phi_candidate *candidate)
{
    row_values rows;
    rows.loss = candidate->function.loss;
    rows.intercept = (scalar)candidate->intercept;
    rows.loss_sum = rows.slope_sum = real_of(0);
    const double unit =
        read_rows(&rows, batch, &candidate->function, candidate->sums + PHI_SUM_WEIGHT);
    const phi_matrix *x = &batch->rows.x;
    const int64_t block_rows = block_rows_of(x, PIPELINE_BLOCK_BYTES);
    if (batch->stream_rows && !batch->cached && candidate->gradient && x->columns >= LANES &&
        batch->rows.count >= MIN_PIPELINE_BLOCKS * block_rows &&
        batch->rows.count % block_rows == 0)
        run_pipelined(&rows, batch, candidate, block_rows);
    else
        run_by_blocks(&rows, batch, candidate);
    if (candidate->scores) add_batch_values(batch, rows.all_scores, candidate->scores);
    candidate->sums[PHI_SUM_LOSS] += unit * sum_lanes(rows.loss_sum);
    if (candidate->gradient) candidate->sums[PHI_SUM_INTERCEPT] += unit * sum_lanes(rows.slope_sum);
    return unit;
}
