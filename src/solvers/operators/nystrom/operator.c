/* Any convex loss on the landmarks: their features as an operator, for the Newton family. */
#include "solvers/operators/operator.h"

#include "solvers/operators/nystrom/nystrom.h"

#include <math.h>

enum { TILE_ROWS = 256 };

typedef struct phi_nystrom_rows {
    const phi_nystrom *fit;
    const double *weights; /* H, for all the rank's rows */
    const int64_t *chosen; /* the rows that it is narrowed to, which are resident; or NULL */
    int64_t chosen_count;
    double chosen_share, kept_share; /* of the rows of all ranks: those, and those with weight */
    phi_array spread_factors, spread_weights; /* values of the chosen rows, among zeros */
    phi_array raws, raw;                      /* a column for each output, and the first of them */
    phi_array tile, list, spare;
    phi_gram_room gram_room;
    phi_array narrow_gram;
    phi_array norms; /* the mean square of each feature over the landmarks, and then 1 */
} feature_state;

static int64_t tile_rows(const phi_problem *problem)
{
    return phi_min(phi_min(TILE_ROWS, problem->options.landmarks), problem->data->rows);
}

static feature_state *state_of(const phi_operator *features)
{
    return ((const phi_nystrom *)features->state)->rows;
}

static phi_status scores(phi_operator *features, phi_array coefficients, phi_array out)
{
    const feature_state *state = state_of(features);
    const phi_array raws = phi_column_range(state->raws, 0, coefficients.columns);
    PHI_TRY(phi_nystrom_to_raw(state->fit, coefficients, raws));
    PHI_TRY(phi_spend_passes(features->problem, state->chosen_share));
    phi_sweep sweep = phi_problem_sweep(features->problem);
    while (phi_nystrom_next(state->fit, &sweep)) {
        phi_rows rows = sweep.rows;
        rows.list = state->chosen;
        if (state->chosen) rows.count = state->chosen_count;
        PHI_TRY(phi_nystrom_scores(state->fit, &rows, raws,
                                   phi_row_range(out, sweep.position, rows.count)));
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

/* Turn values of the chosen rows into values of all the rows, in `room` if need be. */
static phi_status spread(const feature_state *state, phi_array room, const double **values)
{
    phi_context *context = state->fit->context;
    if (!state->chosen) return PHI_OK;
    PHI_RUN(context, fill, room, 0);
    PHI_RUN(context, scatter, room, phi_vector(context, *values, state->chosen_count),
            state->chosen);
    *values = room.values;
    return PHI_OK;
}

/* out += K' factors, for a range of rows. With one column, the rows whose factor is 0 cost nothing,
 * as most do for the hinge. */
static phi_status add_adjoint(const feature_state *state, const phi_rows *range, phi_array factors,
                              phi_array out)
{
    const phi_nystrom *fit = state->fit;
    if (factors.columns > 1)
        return phi_kernel_adjoint(&fit->values, range, &fit->columns, factors, PHI_F64, out);
    phi_rows rows;
    PHI_TRY(phi_select_rows(fit->context, range, factors.values, state->list, &rows));
    const phi_array taken = phi_row_range(state->spare, 0, rows.count);
    PHI_RUN(fit->context, take, taken, factors, rows.list);
    return phi_kernel_adjoint(&fit->values, &rows, &fit->columns, taken, PHI_F64, out);
}

/* Narrowed rows have one column of factors. */
static phi_status adjoint(phi_operator *features, phi_array factors, phi_array out)
{
    const feature_state *state = state_of(features);
    const phi_nystrom *fit = state->fit;
    const double *values = factors.values;
    PHI_RUN(fit->context, fill, out, 0);
    PHI_RUN(fit->context, dots, phi_row_range(out, fit->width, 1), factors, phi_no_array());
    PHI_TRY(spread(state, state->spread_factors, &values));
    if (state->chosen) factors = state->spread_factors;
    PHI_TRY(phi_spend_passes(features->problem, state->chosen_share));
    phi_sweep sweep = phi_problem_sweep(features->problem);
    while (phi_nystrom_next(fit, &sweep))
        PHI_TRY(add_adjoint(state, &sweep.rows, phi_sweep_part(&sweep, factors),
                            phi_row_range(out, 0, fit->width)));
    return phi_nystrom_end_sweep(fit, &sweep, out);
}

static const double *from_row(const double *per_row, int64_t row)
{
    return per_row ? per_row + row : NULL;
}

/* A tile of kernel values stands for its rows. */
static phi_status risk(phi_operator *features, const phi_row_function *function,
                       phi_array coefficients, phi_array sums, phi_array row_scores)
{
    const feature_state *state = state_of(features);
    const phi_nystrom *fit = state->fit;
    const phi_array raws = phi_column_range(state->raws, 0, coefficients.columns);
    PHI_TRY(phi_nystrom_to_raw(fit, coefficients, raws));
    PHI_RUN(fit->context, fill, sums, 0);
    PHI_TRY(phi_spend_passes(features->problem, 1));
    phi_sweep sweep = phi_problem_sweep(features->problem);
    const bool kept = fit->setup->kept.values;
    if (!kept) sweep.max_rows = state->tile.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        const phi_array tile =
            kept ? fit->setup->kept : phi_row_range(state->tile, 0, sweep.rows.count);
        const phi_matrix values = phi_array_matrix(tile);
        const phi_rows rows = phi_all_rows(&values);
        phi_row_function block = *function;
        block.targets = from_row(function->targets, sweep.position);
        block.weights = from_row(function->weights, sweep.position);
        block.multipliers = from_row(function->multipliers, sweep.position);
        if (!kept) PHI_TRY(phi_kernel_tile(&fit->evaluator, &sweep.rows, fit->points, false, tile));
        PHI_RUN(fit->context, risk, &rows, &block, raws, PHI_F64, true, true, sums,
                phi_sweep_part(&sweep, row_scores));
    }
    return phi_nystrom_end_sweep(fit, &sweep, sums);
}

static phi_status narrow(phi_operator *features, const int64_t *list, int64_t count, double share)
{
    feature_state *state = state_of(features);
    state->chosen = list;
    state->chosen_count = count;
    state->chosen_share = share;
    return PHI_OK;
}

static phi_status weigh(phi_operator *features, const double *weights, int64_t *kept)
{
    feature_state *state = state_of(features);
    phi_context *context = state->fit->context;
    const int64_t rows = features->problem->data->rows;
    int64_t count = 0;
    if (!weights) {
        PHI_RUN(context, fill, state->spread_weights, 1);
        state->weights = state->spread_weights.values;
    } else {
        state->weights = weights;
        PHI_TRY(spread(state, state->spread_weights, &state->weights));
    }
    PHI_RUN(context, select, state->weights, rows, state->list.values, &count);
    PHI_TRY(phi_count_listed(features, count, count, kept));
    state->kept_share = (double)*kept / (double)features->problem->data->total_rows;
    return PHI_OK;
}

static phi_status gram(phi_operator *features, phi_type arithmetic, double ridge, phi_array out)
{
    const feature_state *state = state_of(features);
    double share = 1;
    PHI_TRY(phi_spend_passes(features->problem, state->kept_share));
    const phi_gram_request request = {
        .room = &state->gram_room,
        .weights = state->weights,
        .arithmetic = phi_nystrom_f32_serves(state->fit, ridge / 2) ? arithmetic : PHI_F64};
    if (request.arithmetic == PHI_F64 || out.type == PHI_F32)
        return phi_nystrom_gram(state->fit, request, out, &share);
    PHI_TRY(phi_nystrom_gram(state->fit, request, state->narrow_gram, &share));
    PHI_RUN(state->fit->context, copy, out, state->narrow_gram);
    return PHI_OK;
}

static phi_status normal(phi_operator *features, phi_array v, phi_array out)
{
    const feature_state *state = state_of(features);
    const phi_nystrom *fit = state->fit;
    PHI_TRY(phi_nystrom_to_raw(fit, v, state->raw));
    PHI_RUN(fit->context, fill, out, 0);
    PHI_TRY(phi_spend_passes(features->problem, state->kept_share));
    phi_sweep sweep = phi_problem_sweep(features->problem);
    while (phi_nystrom_next(state->fit, &sweep)) {
        const double *weights = state->weights + sweep.position;
        phi_rows rows;
        PHI_TRY(phi_select_rows(fit->context, &sweep.rows, weights, state->list, &rows));
        PHI_TRY(phi_kernel_normal(&fit->values, &rows, &fit->columns, weights, state->raw,
                                  phi_no_array(), PHI_F64, out, phi_no_array()));
    }
    return phi_nystrom_end_sweep(fit, &sweep, out);
}

/* The landmarks are a sample of the rows, and their features are the rows of L. */
static phi_status diagonal(phi_operator *features, phi_array out)
{
    const feature_state *state = state_of(features);
    phi_context *context = state->fit->context;
    const phi_array trace = phi_row_range(state->raw, 0, 1);
    const phi_array weights = phi_vector(context, state->weights, state->spare.rows);
    PHI_RUN(context, dots, trace, weights, phi_no_array());
    PHI_TRY(phi_sum_ranks(context, trace));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, state->norms, phi_repeated(trace, out));
    return phi_share(context, out);
}

static phi_status rounding(phi_operator *features, const double *point, double *usual,
                           phi_array out)
{
    const feature_state *state = state_of(features);
    const phi_nystrom *fit = state->fit;
    const phi_array coefficients = phi_row_range(state->raw, 0, fit->width);
    const phi_array result = phi_row_range(state->raw, fit->width, 1);
    double squares;
    PHI_TRY(phi_upload(fit->context, state->raw, point));
    PHI_TRY(phi_triangle_solve(fit->context, fit->setup->landmarks.lower, true, coefficients));
    PHI_RUN(fit->context, dots, result, coefficients, coefficients);
    PHI_TRY(phi_download(fit->context, &squares, result));
    *usual = phi_nystrom_score_error(fit, squares, point[fit->width]);
    PHI_TRY(phi_share_host(fit->context, usual, sizeof *usual));
    if (out.columns > 0) PHI_RUN(fit->context, fill, out, *usual);
    return PHI_OK;
}

static phi_status from_model(phi_operator *features, const phi_model *model, int64_t output,
                             double *point)
{
    const feature_state *state = state_of(features);
    PHI_TRY(phi_nystrom_start(state->fit, model, output, state->raw));
    return phi_download(state->fit->context, point, state->raw);
}

static phi_status to_model(phi_operator *features, const double *point, double *coefficients)
{
    const feature_state *state = state_of(features);
    PHI_TRY(phi_nystrom_to_raw(state->fit, phi_host_array(point, state->raw.rows, 1), state->raw));
    return phi_download(state->fit->context, coefficients, state->raw);
}

static phi_status equip(phi_operator *features)
{
    phi_nystrom *fit = features->state;
    PHI_TRY(PHI_NEW_HOST(fit->context, 1, &fit->rows));
    feature_state *state = fit->rows;
    *state = (feature_state){.fit = fit, .chosen_share = 1};
    phi_context *context = fit->context;
    const phi_array lower = fit->setup->landmarks.lower;
    const int64_t rows = fit->problem->data->rows;
    PHI_TRY(phi_new_array(context, fit->width + 1, fit->problem->outputs, &state->raws));
    state->raw = phi_column(state->raws, 0);
    PHI_TRY(phi_new_array(context, fit->width + 1, 1, &state->norms));
    const int64_t tiled =
        fit->setup->kept.values ? 0 : phi_nystrom_tile_rows(fit, tile_rows(fit->problem));
    PHI_TRY(phi_new_array(context, fit->width, tiled, &state->tile));
    state->tile = phi_transposed(state->tile);
    PHI_TRY(phi_new_array(context, rows, 1, &state->spare));
    PHI_TRY(phi_new_array(context, rows, 1, &state->spread_factors));
    PHI_TRY(phi_new_array(context, rows, 1, &state->spread_weights));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, rows, 1, &state->list));
    PHI_TRY(phi_gram_room_new(fit, &state->gram_room));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_F32, fit->width + 1, fit->width + 1,
                            &state->narrow_gram));
    if (context->backend.counting) return PHI_OK;
    const phi_array norms = phi_row_range(state->norms, 0, fit->width);
    PHI_RUN(context, fill, state->norms, 1);
    for (int64_t first = 0; first < fit->width; first += lower.columns) {
        const phi_array panel = phi_panel(lower, first);
        PHI_RUN(context, dots, phi_transposed(phi_row_range(norms, first, panel.columns)), panel,
                panel);
    }
    PHI_RUN(context, combine, norms, 1 / (double)phi_max(fit->width, 1), norms, 0, phi_no_array());
    return PHI_OK;
}

static const phi_operator_ops OPS = {.equip = equip,
                                     .from_model = from_model,
                                     .to_model = to_model,
                                     .scores = scores,
                                     .adjoint = adjoint,
                                     .risk = risk,
                                     .weigh = weigh,
                                     .gram = gram,
                                     .normal = normal,
                                     .diagonal = diagonal,
                                     .rounding = rounding,
                                     .narrow = narrow};

/* The slowest rank sets the pace. */
phi_status phi_nystrom_price(phi_operator *features)
{
    const phi_nystrom *fit = features->state;
    const int64_t rows = fit->problem->data->rows, width = fit->width;
    const double to_raw =
        phi_algebra_price(fit->problem, PHI_OP_SOLVE_TRIANGULAR, PHI_F64, width, width, 1).seconds;
    double worst[] = {2 * to_raw +
                          phi_nystrom_seconds(fit, PHI_OP_KERNEL_PRODUCT, rows, 1, PHI_F64),
                      phi_nystrom_gram_seconds(fit, rows, PHI_F64),
                      !fit->problem->data->resident && !fit->setup->kept.values};
    PHI_TRY(phi_reduce_host(fit->context, worst, 3, PHI_REDUCE_MAX));
    features->pass_seconds = worst[0];
    features->gram_seconds = features->f32_gram_seconds = worst[1];
    features->streamed = worst[2] > 0;
    features->ops = &OPS;
    return PHI_OK;
}
