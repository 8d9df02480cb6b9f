/* The Gram matrix of the features. They are made before they are multiplied: the products of the
 * kernel values themselves would lose every direction below the root of the rounding unit. */
#include "core/random.h"
#include "solvers/operators/nystrom/nystrom.h"

#include <math.h>

enum { SAMPLE_STREAM = 0x6772616d, MOST_HELD = 1024, LEAST_HELD = 32 };

/* A small sample misses directions that only rows near one landmark have. So the landmarks join
 * every sample, at this share of its threshold, which halves the steps that it leaves to CG. */
static const double LANDMARK_SHARE = 0.7;

typedef struct gram_builder {
    const phi_nystrom *fit;
    phi_gram_request request;
    phi_array lower, sums; /* L and the result, in the type of the arithmetic */
    phi_gram_room room;
    int64_t count; /* of the rows held */
    double least_weight;
} gram_builder;

static double held_rows(double width)
{
    return fmin(fmax(floor(width / 2), LEAST_HELD), MOST_HELD);
}

double phi_nystrom_gram_seconds(const phi_nystrom *fit, int64_t rows, phi_type arithmetic)
{
    const phi_problem *problem = fit->problem;
    const int64_t width = fit->width;
    return phi_nystrom_seconds(fit, PHI_OP_KERNEL_TILE, rows, 0, arithmetic) +
           phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, arithmetic, width, width, rows)
               .seconds +
           phi_algebra_price(problem, PHI_OP_SYRK, arithmetic, width + 1, rows, 0).seconds;
}

static phi_status add_held(gram_builder *builder)
{
    phi_context *context = builder->fit->context;
    const int64_t width = builder->fit->width;
    const phi_array held = phi_column_range(builder->room.held, 0, builder->count);
    const phi_array values = phi_row_range(held, 0, width);
    const phi_array roots = phi_column_range(builder->room.roots, 0, builder->count);
    builder->count = 0;
    PHI_TRY(phi_upload(context, roots, builder->room.host_roots));
    if (held.type == PHI_F32)
        PHI_RUN(context, combine, values, 1, values,
                PHI_F32_FLOOR * builder->fit->setup->landmarks.largest, phi_no_array());
    PHI_RUN(context, solve_triangular, builder->lower, false, values);
    PHI_RUN(context, fill, phi_row_range(held, width, 1), 1);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, held, held, phi_repeated(roots, held));
    PHI_RUN(context, syrk, builder->sums, 1, held, 1);
    return PHI_OK;
}

/* Make the kernel values of the first `count` rows of the list. */
static phi_status hold(gram_builder *builder, phi_rows rows, int64_t count)
{
    const phi_nystrom *fit = builder->fit;
    if (count == 0) return PHI_OK;
    PHI_TRY(phi_upload_numbers(fit->context, builder->room.list, builder->room.host_list, count));
    rows.list = builder->room.list.values;
    rows.count = count;
    PHI_TRY(phi_kernel_tile(
        &fit->values, &rows, &fit->columns, false,
        phi_transposed(phi_block(builder->room.held, 0, builder->count, fit->width, count))));
    builder->count += count;
    return builder->count == builder->room.held.columns ? add_held(builder) : PHI_OK;
}

/* Replace a block's weights by those that its rows have in the sample. A row's luck depends on its
 * number alone, so blocks and ranks do not change the sample. */
static void thin(const phi_nystrom *fit, const phi_sweep *sweep, double threshold, double *weights)
{
    const uint64_t seed = fit->problem->options.seed ^ SAMPLE_STREAM;
    const int64_t first_number = sweep->data->first_row + sweep->position;
    for (int64_t i = 0; i < sweep->rows.count; i++) {
        if (weights[i] >= threshold) continue;
        phi_random random = phi_random_of(seed, (uint64_t)(first_number + i));
        weights[i] = phi_random_uniform(&random) * threshold < weights[i] ? threshold : 0;
    }
}

static phi_status add_block(gram_builder *builder, const phi_sweep *sweep)
{
    double *weights = builder->room.weights;
    int64_t listed = 0;
    PHI_TRY(phi_block_weights(sweep, weights));
    for (int64_t i = 0; i < sweep->rows.count; i++)
        if (weights[i] > 0) builder->least_weight = fmin(builder->least_weight, weights[i]);
    thin(builder->fit, sweep, builder->request.threshold, weights);
    for (int64_t i = 0; i < sweep->rows.count; i++) {
        if (weights[i] == 0) continue;
        builder->room.host_roots[builder->count + listed] = sqrt(weights[i]);
        builder->room.host_list[listed++] = sweep->rows.first + i;
        if (builder->count + listed < builder->room.held.columns) continue;
        PHI_TRY(hold(builder, sweep->rows, listed));
        listed = 0;
    }
    return hold(builder, sweep->rows, listed);
}

/* Their features are the rows of L, whose panels the ranks take in turn. */
static phi_status add_landmarks(const gram_builder *builder, double weight)
{
    enum { PANEL = 256 };
    phi_context *context = builder->fit->context;
    const int64_t width = builder->fit->width, ranks = context->group.ranks;
    const phi_array corner = phi_block(builder->sums, width, width, 1, 1);
    const phi_array totals = builder->room.totals;
    for (int64_t first = context->group.rank * (int64_t)PANEL; first < width;
         first += ranks * PANEL) {
        const int64_t end = phi_min(first + PANEL, width);
        const phi_array panel = phi_block(builder->lower, first, 0, end - first, end);
        const phi_array edge = phi_block(builder->sums, width, 0, 1, end);
        PHI_RUN(context, syrk, phi_block(builder->sums, 0, 0, end, end), weight,
                phi_transposed(panel), 1);
        PHI_RUN(context, dots, phi_column_range(totals, 0, end), panel, phi_no_array());
        PHI_RUN(context, combine, edge, 1, edge, weight, phi_column_range(totals, 0, end));
        PHI_RUN(context, combine, corner, 1, corner, weight * (double)panel.rows, phi_no_array());
    }
    return PHI_OK;
}

phi_status phi_gram_room_new(const phi_nystrom *fit, phi_gram_room *room)
{
    phi_context *context = fit->context;
    phi_arena *scratch = &context->scratch;
    const int64_t width = fit->width;
    const int64_t rows = phi_nystrom_tile_rows(fit, (int64_t)held_rows((double)width));
    PHI_TRY(phi_new_array(context, width + 1, rows, &room->held));
    PHI_TRY(phi_arena_array(scratch, PHI_F32, width, width, &room->narrow_lower));
    PHI_TRY(phi_arena_array(scratch, PHI_F32, width + 1, width + 1, &room->narrow_sums));
    PHI_TRY(phi_new_array(context, 1, rows, &room->roots));
    PHI_TRY(phi_new_array(context, 1, width, &room->totals));
    PHI_TRY(phi_arena_array(scratch, PHI_I64, rows, 1, &room->list));
    PHI_TRY(PHI_NEW_HOST(context, rows, &room->host_roots));
    PHI_TRY(PHI_NEW_HOST(context, rows, &room->host_list));
    return PHI_NEW_HOST(context, phi_weights_at_once(fit->problem), &room->weights);
}

static phi_status use_f32(gram_builder *builder)
{
    const phi_landmarks *landmarks = &builder->fit->setup->landmarks;
    builder->room.held.type = PHI_F32;
    builder->lower = builder->room.narrow_lower;
    if (builder->sums.type == PHI_F64) builder->sums = builder->room.narrow_sums;
    PHI_RUN(builder->fit->context, combine, builder->lower, 1, landmarks->lower,
            PHI_F32_FLOOR * sqrt(landmarks->largest), phi_no_array());
    return PHI_OK;
}

phi_status phi_nystrom_gram(const phi_nystrom *fit, phi_gram_request request, phi_array out,
                            double *share)
{
    phi_context *context = fit->context;
    const double landmark_weight = LANDMARK_SHARE * request.threshold;
    gram_builder builder = {.fit = fit,
                            .request = request,
                            .room = *request.room,
                            .lower = fit->setup->landmarks.lower,
                            .sums = out,
                            .least_weight = INFINITY};
    if (request.arithmetic == PHI_F32) PHI_TRY(use_f32(&builder));
    PHI_RUN(context, fill, builder.sums, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = phi_weights_at_once(fit->problem);
    if (request.weights) sweep.row_weights = request.weights;
    while (phi_nystrom_next(fit, &sweep)) PHI_TRY(add_block(&builder, &sweep));
    if (builder.count > 0) PHI_TRY(add_held(&builder));
    if (landmark_weight > 0) PHI_TRY(add_landmarks(&builder, landmark_weight));
    if (builder.sums.type != out.type) PHI_RUN(context, copy, out, builder.sums);
    PHI_TRY(phi_sweep_end(&sweep, out));
    double overweight =
        fmax(request.threshold / builder.least_weight, 1) + landmark_weight / builder.least_weight;
    PHI_TRY(phi_reduce_host(context, &overweight, 1, PHI_REDUCE_MAX));
    *share = 1 / overweight;
    return PHI_OK;
}

phi_status phi_sample_room_new(const phi_nystrom *fit, int64_t columns, phi_sample_room *room)
{
    phi_context *context = fit->context;
    const int64_t rows =
        phi_min(phi_nystrom_block_rows(fit->problem), phi_weights_at_once(fit->problem));
    PHI_TRY(phi_new_array(context, fit->width + 1, columns, &room->raw));
    PHI_TRY(phi_new_array(context, rows, 1, &room->weights));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, rows, 1, &room->list));
    return PHI_NEW_HOST(context, rows, &room->host_weights);
}

phi_status phi_nystrom_sample_product(const phi_nystrom *fit, const phi_sample_room *room,
                                      phi_array v, phi_array out)
{
    phi_context *context = fit->context;
    const double threshold = fit->setup->threshold;
    const phi_array raw = phi_column_range(room->raw, 0, v.columns), weights = room->weights;
    double *host_weights = room->host_weights;
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = weights.rows;
    PHI_TRY(phi_nystrom_to_raw(fit, v, raw));
    PHI_RUN(context, fill, out, 0);
    if (threshold > 0 && context->group.rank == 0) {
        PHI_TRY(phi_kernel_normal(&fit->evaluator, &fit->points->rows, fit->points, NULL, raw,
                                  phi_no_array(), PHI_F64, out, phi_no_array()));
        PHI_RUN(context, combine, out, LANDMARK_SHARE * threshold, out, 0, phi_no_array());
    }
    while (phi_nystrom_next(fit, &sweep)) {
        phi_rows rows;
        PHI_TRY(phi_block_weights(&sweep, host_weights));
        thin(fit, &sweep, threshold, host_weights);
        PHI_TRY(phi_upload(context, phi_row_range(weights, 0, sweep.rows.count), host_weights));
        PHI_TRY(phi_select_rows(context, &sweep.rows, weights.values, room->list, &rows));
        PHI_TRY(phi_kernel_normal(&fit->values, &rows, &fit->columns, weights.values, raw,
                                  phi_no_array(), PHI_F64, out, phi_no_array()));
    }
    return phi_nystrom_end_sweep(fit, &sweep, out);
}
