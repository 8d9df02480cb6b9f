/* Landmarks that float64 cannot tell from the span of the others are dropped. With the dual
 * variables a, and v = sum s a k(x, .) / S, the duality gap for all the landmarks is at most that
 * for the kept ones, plus
 *
 *     |v less its projection on the kept landmarks|^2 / (4 mu).
 *
 * The sum is taken over the pool that the landmarks came from. That is exact if the pool is every
 * row; else the pool is a sample, whose own noise makes the term larger. */
#include "solvers/operators/nystrom/nystrom.h"

#include <math.h>

static const phi_points *pool_of(const phi_nystrom *fit)
{
    return &fit->setup->landmarks.pool;
}

/* Copy those of a host column's values, for the rows from number `first` on, that the pool has. */
static void pick(const phi_nystrom *fit, const double *values, int64_t first, int64_t count,
                 double *picked)
{
    const phi_points *pool = pool_of(fit);
    for (int64_t j = 0; j < pool->rows.count; j++) {
        const int64_t row = pool->numbers[j] - first;
        if (row >= 0 && row < count) picked[j] = values[row];
    }
}

static phi_status collect_pool(const phi_nystrom *fit, int64_t targets)
{
    phi_context *context = fit->context;
    phi_nystrom_setup *setup = fit->setup;
    const int64_t size = pool_of(fit)->rows.count;
    double *block = NULL;
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = phi_nystrom_block_rows(fit->problem);
    PHI_TRY(PHI_NEW_HOST(context, sweep.max_rows * phi_max(targets, 1), &block));
    PHI_TRY(PHI_ARENA_NEW(&fit->problem->watch->kept, size * (targets + 1), &setup->pool_weights));
    setup->pool_targets = setup->pool_weights + size;
    while (phi_nystrom_next(fit, &sweep)) {
        const int64_t first = sweep.data->first_row + sweep.position, count = sweep.rows.count;
        PHI_TRY(phi_block_weights(&sweep, block));
        pick(fit, block, first, count, setup->pool_weights);
        if (targets > 0) PHI_TRY(phi_download(context, block, phi_sweep_targets(&sweep)));
        for (int64_t k = 0; k < targets; k++)
            pick(fit, block + k * count, first, count, setup->pool_targets + k * size);
    }
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    return phi_reduce_host(context, setup->pool_weights, size * (targets + 1), PHI_REDUCE_SUM);
}

phi_status phi_dropped_open(phi_nystrom *fit)
{
    const bool ridge = fit->problem->options.loss == PHI_LOSS_SQUARE;
    const int64_t outputs = fit->problem->outputs;
    if (!fit->setup->pool_weights) PHI_TRY(collect_pool(fit, ridge ? outputs : 0));
    return PHI_NEW_HOST(fit->context, pool_of(fit)->rows.count * outputs, &fit->pool_duals);
}

phi_status phi_dropped_note_duals(const phi_nystrom *fit, int64_t output, const double *duals)
{
    const phi_data *data = fit->problem->data;
    const int64_t size = pool_of(fit)->rows.count;
    memset(fit->pool_duals + output * size, 0, (size_t)size * sizeof(double));
    pick(fit, duals, data->first_row, data->rows, fit->pool_duals + output * size);
    return phi_reduce_host(fit->context, fit->pool_duals + output * size, size, PHI_REDUCE_SUM);
}

/* So many take less memory than choosing the landmarks did. */
static int64_t outputs_at_once(const phi_nystrom *fit)
{
    return phi_min(fit->problem->outputs, fit->width / 4 + 1);
}

phi_status phi_dropped_find_duals(const phi_nystrom *fit, phi_array raw)
{
    phi_context *context = fit->context;
    const phi_arena_block *mark = context->scratch.newest;
    const phi_rows *rows = &pool_of(fit)->rows;
    const int64_t outputs = fit->problem->outputs;
    phi_array room;
    PHI_TRY(phi_new_array(context, rows->count, outputs_at_once(fit), &room));
    for (int64_t first = 0; first < outputs; first += room.columns) {
        const phi_array scores = phi_column_range(room, 0, phi_min(room.columns, outputs - first));
        const phi_array some = phi_column_range(raw, first, scores.columns);
        PHI_RUN(context, copy, scores, phi_repeated(phi_row_range(some, fit->width, 1), scores));
        PHI_TRY(phi_kernel_product(&fit->evaluator, rows, fit->points,
                                   phi_row_range(some, 0, fit->width), PHI_F64, scores));
        PHI_TRY(phi_download(context, fit->pool_duals + first * rows->count, scores));
    }
    for (int64_t at = 0; at < rows->count * outputs; at++)
        fit->pool_duals[at] = 2 * (fit->setup->pool_targets[at] - fit->pool_duals[at]);
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* Work space for the outputs that are taken at once. */
typedef struct remainder_room {
    phi_array coefficients, products; /* a row for each of the pool's */
    double *host;                     /* likewise */
} remainder_room;

/* From v's coefficients on the pool, subtract those of its projection; room.host = K times that. */
static phi_status subtract_projection(const phi_nystrom *fit, remainder_room room, int64_t count,
                                      double *coefficients)
{
    phi_context *context = fit->context;
    const phi_points *pool = pool_of(fit);
    const phi_array v = phi_column_range(room.coefficients, 0, count);
    const phi_array products = phi_column_range(room.products, 0, count);
    const phi_array projection = phi_row_range(products, 0, fit->width);
    PHI_TRY(phi_upload(context, v, coefficients));
    PHI_RUN(context, fill, products, 0);
    PHI_TRY(phi_kernel_product(&fit->evaluator, &fit->points->rows, pool, v, PHI_F64, projection));
    PHI_TRY(phi_solve_factored(context, fit->setup->landmarks.lower, projection));
    PHI_TRY(phi_download(context, room.host, projection));
    for (int64_t j = 0; j < fit->width; j++) {
        const int64_t place = phi_find_number(pool->numbers, v.rows, fit->points->numbers[j]);
        for (int64_t k = 0; k < count; k++)
            coefficients[k * v.rows + place] -= room.host[k * fit->width + j];
    }
    PHI_TRY(phi_upload(context, v, coefficients));
    PHI_RUN(context, fill, products, 0);
    PHI_TRY(phi_kernel_product(&fit->evaluator, &pool->rows, pool, v, PHI_F64, products));
    return phi_download(context, room.host, products);
}

/* The share of the objective that the dropped landmarks could gain, from the coefficients of what
 * is left of v and their product with K. A squared length below 0 counts by its size. */
static double share_lost(const phi_nystrom *fit, const phi_report *report, const double *left,
                         const double *product)
{
    const double finest_share = 1e-12; /* below which any fit's gap may be rounding */
    const phi_landmarks *landmarks = &fit->setup->landmarks;
    const int64_t size = landmarks->pool.rows.count;
    const double measured = fabs(phi_dot(left, product, size));
    const double rounding = 2 * sqrt((double)size) * phi_kernel_rounding(fit->problem) *
                            landmarks->largest * phi_dot(left, left, size);
    const double share = (measured + rounding) / (4 * report->mu) / report->objective;
    /* Under a kernel of distances every distinct row has a feature of its own, which rounding may
     * hide. Under the others, rows that depend on each other are usual. */
    const phi_kernel kernel = fit->evaluator.kernel.kind;
    const bool may_hide =
        kernel != PHI_KERNEL_PRECOMPUTED && phi_kernel_measure(kernel) != PHI_DOT_PRODUCT;
    const bool is_rounding = measured <= rounding && (!may_hide || share <= finest_share);
    return (is_rounding ? 0 : share) + landmarks->lost / report->mu;
}

phi_status phi_dropped_count(const phi_nystrom *fit)
{
    phi_context *context = fit->context;
    const double *weights = fit->setup->pool_weights;
    const int64_t size = pool_of(fit)->rows.count, outputs = fit->problem->outputs;
    const int64_t most = outputs_at_once(fit);
    const phi_arena_block *mark = context->scratch.newest;
    remainder_room room;
    PHI_TRY(phi_new_array(context, size, most, &room.coefficients));
    PHI_TRY(phi_new_array(context, size, most, &room.products));
    PHI_TRY(PHI_NEW_HOST(context, size * most, &room.host));
    double total = 0;
    for (int64_t j = 0; j < size; j++) total += weights[j];
    for (int64_t at = 0; at < size * outputs; at++)
        fit->pool_duals[at] *= weights[at % size] / total;
    for (int64_t output = 0; output < outputs; output++) {
        double *left = fit->pool_duals + output * size;
        phi_report *report = &fit->model->reports[output];
        if (output % most == 0)
            PHI_TRY(subtract_projection(fit, room, phi_min(most, outputs - output), left));
        /* No loss is negative, so the objective is itself a bound; fmin gives it for a NaN. */
        if (report->objective > 0)
            report->gap = fmin(
                report->gap + share_lost(fit, report, left, room.host + output % most * size), 1);
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
