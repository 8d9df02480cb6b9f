/* The Gram matrix of the features. They are made before they are multiplied: the products of the
 * kernel values themselves would lose every direction below the root of the rounding unit. */
#include "core/random.h"
#include "solvers/operators/nystrom/nystrom.h"

#include <math.h>

enum { SAMPLE_STREAM = 0x6772616d, NO_TARGETS = -1 };

/* Rows are multiplied so many at a time, in float64. More take memory, and fewer are slower. */
enum { MOST_HELD = 512, LEAST_HELD = 32, LANDMARKS_AT_ONCE = 256 };
/* With few landmarks, a batch needs about so many cells to be worth sharing among threads. */
enum { SHARED_CELLS = 1 << 16 };

/* A small sample misses directions that only rows near one landmark have. So the landmarks join
 * every sample, at this share of its threshold, which halves the steps that it leaves to CG. */
static const double LANDMARK_SHARE = 0.7;

typedef struct gram_builder {
    const phi_nystrom *fit;
    phi_gram_request request;
    const phi_gram_room *room;
    phi_array held, sums;
    bool narrowed; /* the room holds all of L */
    int64_t count; /* of the rows held */
    double least_weight;
} gram_builder;

double phi_nystrom_gram_seconds(const phi_nystrom *fit, int64_t rows, phi_type arithmetic)
{
    const phi_problem *problem = fit->problem;
    const int64_t width = fit->width;
    return phi_nystrom_seconds(fit, PHI_OP_KERNEL_TILE, rows, 0, arithmetic) +
           phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, arithmetic, width, width, rows)
               .seconds +
           phi_algebra_price(problem, PHI_OP_SYRK, arithmetic, width + 1, rows, 0).seconds;
}

static double floor_of_features(const gram_builder *builder)
{
    return PHI_F32_FLOOR * sqrt(builder->fit->setup->landmarks.largest);
}

/* values = inverse(L) values. For float32 each panel of L is narrowed in its turn. */
static phi_status find_features(gram_builder *builder, phi_array values)
{
    phi_context *context = builder->fit->context;
    const phi_landmarks *landmarks = &builder->fit->setup->landmarks;
    const phi_array lower = landmarks->lower;
    if (values.type == PHI_F64) return phi_triangle_solve(context, lower, false, values);
    PHI_RUN(context, combine, values, 1, values, PHI_F32_FLOOR * landmarks->largest,
            phi_no_array());
    for (int64_t first = 0; first < lower.rows; first += lower.columns) {
        const phi_array panel = phi_panel(lower, first);
        const phi_array narrow = phi_block(builder->room->narrow, 0, 0, panel.rows, panel.columns);
        if (!builder->narrowed)
            PHI_RUN(context, combine, narrow, 1, panel, floor_of_features(builder), phi_no_array());
        PHI_TRY(phi_panel_solve(context, narrow, phi_row_range(values, first, panel.rows)));
    }
    builder->narrowed = lower.columns == lower.rows;
    return PHI_OK;
}

static phi_status add_products(const gram_builder *builder, phi_array held)
{
    phi_context *context = builder->fit->context;
    const phi_array room = builder->room->narrow;
    if (held.type == builder->sums.type) return phi_triangle_syrk(context, builder->sums, 1, held);
    for (int64_t first = 0; first < held.columns; first += room.columns) {
        const phi_array narrow =
            phi_column_range(room, 0, phi_min(room.columns, held.columns - first));
        PHI_RUN(context, combine, narrow, 1, phi_column_range(held, first, narrow.columns),
                floor_of_features(builder), phi_no_array());
        PHI_TRY(phi_triangle_syrk(context, builder->sums, 1, narrow));
    }
    return PHI_OK;
}

static phi_status add_held(gram_builder *builder)
{
    phi_context *context = builder->fit->context;
    const int64_t width = builder->fit->width;
    const phi_array held = phi_column_range(builder->held, 0, builder->count);
    const phi_array roots = phi_column_range(builder->room->roots, 0, builder->count);
    builder->count = 0;
    PHI_TRY(phi_upload(context, roots, builder->room->host_roots));
    PHI_TRY(find_features(builder, phi_row_range(held, 0, width)));
    PHI_RUN(context, fill, phi_row_range(held, width, 1), 1);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, held, held, phi_repeated(roots, held));
    return add_products(builder, held);
}

/* Make the kernel values of the first `count` rows of the list. */
static phi_status hold(gram_builder *builder, phi_rows rows, int64_t count)
{
    const phi_nystrom *fit = builder->fit;
    if (count == 0) return PHI_OK;
    PHI_TRY(phi_upload_numbers(fit->context, builder->room->list, builder->room->host_list, count));
    rows.list = builder->room->list.values;
    rows.count = count;
    PHI_TRY(phi_kernel_tile(
        &fit->values, &rows, &fit->columns, false,
        phi_transposed(phi_block(builder->held, 0, builder->count, fit->width, count))));
    builder->count += count;
    return builder->count == builder->held.columns ? add_held(builder) : PHI_OK;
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
    double *weights = builder->room->weights;
    int64_t listed = 0;
    PHI_TRY(phi_block_weights(sweep, weights));
    for (int64_t i = 0; i < sweep->rows.count; i++)
        if (weights[i] > 0) builder->least_weight = fmin(builder->least_weight, weights[i]);
    thin(builder->fit, sweep, builder->request.threshold, weights);
    for (int64_t i = 0; i < sweep->rows.count; i++) {
        if (weights[i] == 0) continue;
        builder->room->host_roots[builder->count + listed] = sqrt(weights[i]);
        builder->room->host_list[listed++] = sweep->rows.first + i;
        if (builder->count + listed < builder->held.columns) continue;
        PHI_TRY(hold(builder, sweep->rows, listed));
        listed = 0;
    }
    return hold(builder, sweep->rows, listed);
}

/* held = the features of the landmarks from `first` on, which are rows of L. */
static phi_status hold_landmarks(const gram_builder *builder, int64_t first, phi_array held)
{
    phi_context *context = builder->fit->context;
    const phi_array lower = builder->fit->setup->landmarks.lower;
    const int64_t end = first + held.columns;
    PHI_RUN(context, fill, held, 0);
    for (int64_t j = 0; j < end; j += lower.columns) {
        const phi_array panel = phi_panel(lower, j);
        const int64_t top = phi_max(first, j);
        PHI_RUN(context, combine, phi_block(held, j, top - first, panel.columns, end - top), 1,
                phi_transposed(phi_row_range(panel, top - j, end - top)),
                held.type == PHI_F32 ? floor_of_features(builder) : 0, phi_no_array());
    }
    PHI_RUN(context, fill, phi_row_range(held, lower.rows, 1), 1);
    return PHI_OK;
}

/* The ranks take turns. A landmark has no feature beyond its own, so a leading triangle and the
 * intercept's row are all that it adds to. */
static phi_status add_landmarks(const gram_builder *builder, double weight)
{
    phi_context *context = builder->fit->context;
    const phi_array sums = builder->sums;
    const phi_array room = sums.type == builder->held.type ? builder->held : builder->room->narrow;
    const int64_t width = builder->fit->width, turn = phi_min(LANDMARKS_AT_ONCE, room.columns);
    for (int64_t first = 0; first < width; first += turn) {
        if (first / turn % context->group.ranks != context->group.rank) continue;
        const int64_t end = phi_min(first + turn, width);
        const phi_array held = phi_column_range(room, 0, end - first);
        PHI_TRY(hold_landmarks(builder, first, held));
        PHI_TRY(phi_triangle_syrk(context, phi_leading(sums, end), weight, held));
        for (int64_t j = 0; j <= width; j += sums.columns) {
            const phi_array edge = phi_row_range(phi_panel(sums, j), width - j, 1);
            PHI_RUN(context, gemm, edge, weight, phi_row_range(held, width, 1),
                    phi_transposed(phi_row_range(held, j, edge.columns)), 1);
        }
    }
    return PHI_OK;
}

phi_status phi_gram_room_new(const phi_nystrom *fit, phi_gram_room *room)
{
    phi_context *context = fit->context;
    phi_arena *scratch = &context->scratch;
    const int64_t width = fit->width;
    const phi_array lower = fit->setup->landmarks.lower;
    const int64_t spare = phi_scratch_limit(&context->backend) / 8 / (int64_t)sizeof(double);
    const int64_t shared =
        phi_min(phi_min(SHARED_CELLS, spare) / (width + 1), fit->problem->data->rows);
    const int64_t wide_rows = phi_nystrom_tile_rows(
        fit, phi_max(phi_min(phi_max(width / 4, LEAST_HELD), MOST_HELD), shared));
    const int64_t panel = lower.values ? lower.columns : phi_panel_width(&context->backend, width);
    PHI_TRY(phi_new_array(context, width + 1, wide_rows, &room->held));
    PHI_TRY(phi_arena_array(scratch, PHI_F32, width + 1, phi_max(panel, 1), &room->narrow));
    PHI_TRY(phi_new_array(context, 1, 2 * wide_rows, &room->roots));
    PHI_TRY(phi_arena_array(scratch, PHI_I64, 2 * wide_rows, 1, &room->list));
    PHI_TRY(PHI_NEW_HOST(context, 2 * wide_rows, &room->host_roots));
    PHI_TRY(PHI_NEW_HOST(context, 2 * wide_rows, &room->host_list));
    return PHI_NEW_HOST(context, phi_weights_at_once(fit->problem), &room->weights);
}

phi_status phi_nystrom_gram(const phi_nystrom *fit, phi_gram_request request, phi_array out,
                            double *share)
{
    phi_context *context = fit->context;
    const double landmark_weight = LANDMARK_SHARE * request.threshold;
    gram_builder builder = {.fit = fit,
                            .request = request,
                            .room = request.room,
                            .held = request.room->held,
                            .sums = out,
                            .least_weight = INFINITY};
    builder.held.type = request.arithmetic;
    if (request.arithmetic == PHI_F32) builder.held.columns *= 2;
    for (int64_t first = 0; first < out.rows; first += out.columns)
        PHI_RUN(context, fill, phi_panel(out, first), 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = phi_weights_at_once(fit->problem);
    if (request.weights) sweep.row_weights = request.weights;
    while (phi_nystrom_next(fit, &sweep)) PHI_TRY(add_block(&builder, &sweep));
    if (builder.count > 0) PHI_TRY(add_held(&builder));
    if (landmark_weight > 0) PHI_TRY(add_landmarks(&builder, landmark_weight));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    for (int64_t first = 0; first < out.rows; first += out.columns)
        PHI_TRY(phi_sum_ranks(context, phi_panel(out, first)));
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
    PHI_TRY(phi_new_array(context, rows, columns, &room->targets));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, rows, 1, &room->list));
    return PHI_NEW_HOST(context, rows, &room->host_weights);
}

/* out += the sample's sums, in their raw form, and then the end of the sweep. */
static phi_status sweep_sample(const phi_nystrom *fit, const phi_sample_room *room,
                               int64_t first_target, phi_array out)
{
    phi_context *context = fit->context;
    const phi_array raw = phi_column_range(room->raw, 0, out.columns), weights = room->weights;
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = weights.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        phi_rows rows;
        phi_array targets = phi_no_array();
        PHI_TRY(phi_block_weights(&sweep, room->host_weights));
        thin(fit, &sweep, fit->setup->threshold, room->host_weights);
        PHI_TRY(
            phi_upload(context, phi_row_range(weights, 0, sweep.rows.count), room->host_weights));
        PHI_TRY(phi_select_rows(context, &sweep.rows, weights.values, room->list, &rows));
        if (first_target != NO_TARGETS) {
            targets = phi_block(room->targets, 0, 0, rows.count, out.columns);
            PHI_RUN(context, take, targets,
                    phi_column_range(phi_sweep_targets(&sweep), first_target, out.columns),
                    rows.list);
        }
        PHI_TRY(phi_kernel_normal(&fit->values, &rows, &fit->columns, weights.values, raw, targets,
                                  targets.values ? fit->setup->arithmetic : PHI_F64, out,
                                  phi_no_array()));
    }
    return phi_nystrom_end_sweep(fit, &sweep, out);
}

phi_status phi_nystrom_sample_product(const phi_nystrom *fit, const phi_sample_room *room,
                                      phi_array v, phi_array out)
{
    phi_context *context = fit->context;
    const double threshold = fit->setup->threshold;
    const phi_array raw = phi_column_range(room->raw, 0, v.columns);
    PHI_TRY(phi_nystrom_to_raw(fit, v, raw));
    PHI_RUN(context, fill, out, 0);
    if (threshold > 0 && context->group.rank == 0) {
        PHI_TRY(phi_kernel_normal(&fit->evaluator, &fit->points->rows, fit->points, NULL, raw,
                                  phi_no_array(), PHI_F64, out, phi_no_array()));
        PHI_RUN(context, combine, out, LANDMARK_SHARE * threshold, out, 0, phi_no_array());
    }
    return sweep_sample(fit, room, NO_TARGETS, out);
}

phi_status phi_nystrom_sample_gradient(const phi_nystrom *fit, const phi_sample_room *room,
                                       int64_t first, phi_array v, phi_array out)
{
    PHI_TRY(phi_nystrom_to_raw(fit, v, phi_column_range(room->raw, 0, v.columns)));
    PHI_RUN(fit->context, fill, out, 0);
    return sweep_sample(fit, room, first, out);
}
