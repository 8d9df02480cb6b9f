#include "solvers/methods/block/preconditioner.h"

#include "solvers/driver/budget.h"
#include "solvers/linalg/cholesky.h"

#include <float.h>

/* Unasked, the factors may take this much memory, or as much as the rows do. */
static const double MODEST_BYTES = 256 << 20;
/* A guess is made once the steps since the last of its kind have cost this share of it. Less saves
 * steps, and makes more guesses. */
static const double SPENDING = 0.5;
/* Its price includes what it adds to so many later steps. */
static const double LATER_STEPS = 100;
/* The curvature has changed little unless the objective has fallen by this share. A guess that is
 * that fresh is replaced only after steps that cost so many times more, by one from more rows. */
static const double STALE_FALL = 0.02, FRESH_SPENDING = 4;
/* A smaller sample is quicker, and its steps are worse. It grows with each update. */
static const double SAMPLE_ROWS_A_COLUMN = 6, SAMPLE_GROWTH = 1.3;
/* So many updates are in float32. A problem that needs more may have columns that it confuses. */
enum { F32_UPDATES = 8 };
/* The share by which a Gram matrix's diagonal is raised: in float32, and then in float64 after each
 * failure. Less fails more often, and more shortens the steps. */
static const double JITTERS[] = {3e-6, 1e-13, 1e-9, 1e-5};
enum { MOST_FAILURES = sizeof JITTERS / sizeof *JITTERS };
/* Outputs share a factor if their curvatures are within this ratio. */
static const double SHARED_RATIO = 8;
/* A shared factor stays, however little it saves, if it slows a step by less than this; or if
 * the other columns leave no more than this share of some column. */
static const double LEAST_SLOWDOWN = 1.5, COLLINEAR_SHARE = 0.01;
/* Where the loss is flat, the curvature is raised until no intercept would move further. */
static const double INTERCEPT_REACH = 8;

/* ---- Prices and memory */

int64_t phi_guess_capacity(const phi_operator *features, int64_t outputs)
{
    const phi_data *data = features->problem->data;
    const double size = (double)(features->width + 1);
    const double rows = features->own_columns
                            ? data->stored_cells * (double)phi_type_bytes(data->type)
                            : (double)data->total_rows * size * sizeof(double);
    const double fitting = fmax(MODEST_BYTES, rows) / (size * size * sizeof(double));
    if (fitting >= (double)outputs) return outputs;
    return (int64_t)fmax(fmin(fitting, PHI_SHARED_FACTORS), 0);
}

/* At least the rows whose Gram matrix costs as little as choosing them. */
static double sample_size(const phi_operator *features, double sample_seconds, int updates)
{
    const double rows = (double)features->problem->data->total_rows;
    const double least = SAMPLE_ROWS_A_COLUMN * (double)(features->width + 1);
    const double cheap = rows * sample_seconds / phi_rough_gram_seconds(features);
    return fmin(fmax(least, cheap) * pow(SAMPLE_GROWTH, updates), rows);
}

static double seconds_of(const phi_operator *features, const phi_block_guess *guess,
                         int64_t outputs, phi_guess_kind kind)
{
    if (kind == PHI_GUESS_DIAGONAL) return guess->diagonal_seconds;
    if (kind == PHI_GUESS_WHOLE && !guess->may_be_whole) return INFINITY;
    if (kind == PHI_GUESS_SHARED && guess->shared_in_vain) return INFINITY;
    if (guess->capacity < (kind == PHI_GUESS_OWN ? outputs : 1)) return INFINITY;

    const double share = sample_size(features, guess->sample_seconds, guess->updates[kind]) /
                         (double)features->problem->data->total_rows;
    const double reading =
        guess->sample_seconds + (features->streamed ? features->pass_seconds : 0);
    if (kind == PHI_GUESS_WHOLE)
        return guess->whole_seconds + (double)outputs * (double)(outputs - 1) / 2 *
                                          (reading + share * features->gram_seconds);
    const double each =
        reading + guess->cholesky_seconds + share * phi_rough_gram_seconds(features);
    return kind == PHI_GUESS_OWN ? (double)outputs * each : each;
}

static double square_seconds(const phi_operator *features, phi_operation operation, int64_t order,
                             int64_t vectors)
{
    const phi_work work = phi_algebra(operation, PHI_F64, order, order, vectors);
    return phi_price_of(features->problem->context, work).seconds;
}

static void find_prices(const phi_operator *features, int64_t outputs, phi_block_guess *guess)
{
    const int64_t size = features->width + 1;
    guess->sample_seconds = phi_sample_seconds(features->problem);
    guess->cholesky_seconds = square_seconds(features, PHI_OP_CHOLESKY, size, 0);
    guess->diagonal_seconds = phi_block_pass_seconds(features, outputs, PHI_F64);
    if (guess->may_be_whole)
        guess->whole_seconds = square_seconds(features, PHI_OP_CHOLESKY, outputs * size, 0);
}

static double applying_seconds(const phi_block_guess *guess, phi_guess_kind kind)
{
    const phi_operator *features = guess->block->primal.features;
    const int64_t size = features->width + 1, count = guess->block->count;
    switch (kind) {
    case PHI_GUESS_DIAGONAL: return 0;
    case PHI_GUESS_SHARED:
        return 4 * (double)phi_max(guess->shared_count, 1) *
               square_seconds(features, PHI_OP_SOLVE_TRIANGULAR, size, count);
    case PHI_GUESS_OWN: return 2 * square_seconds(features, PHI_OP_SOLVE_EACH, size, count);
    default: return 2 * square_seconds(features, PHI_OP_SOLVE_EACH, count * size, 1);
    }
}

double phi_guess_step_seconds(const phi_block_guess *guess)
{
    return applying_seconds(guess, guess->kind);
}

double phi_guess_seconds(const phi_operator *features, int64_t outputs, phi_guess_kind kind)
{
    phi_block_guess guess = {.capacity = phi_guess_capacity(features, outputs)};
    find_prices(features, outputs, &guess);
    return seconds_of(features, &guess, outputs, kind);
}

static phi_status allocate_factors(void *state)
{
    phi_block_guess *guess = state;
    const int64_t size = guess->block->primal.width + 1;
    return phi_new_array(guess->block->context, size, size * guess->capacity, &guess->lowers);
}

static phi_status allocate_whole(void *state)
{
    phi_block_guess *guess = state;
    const int64_t order = (guess->block->primal.width + 1) * guess->block->outputs;
    return phi_new_array(guess->block->context, order, order, &guess->whole);
}

phi_status phi_guess_create(phi_block_primal *block, phi_block_guess *guess)
{
    phi_primal *primal = &block->primal;
    const double workspace = primal->features->gram_workspace;
    guess->block = block;
    PHI_TRY(PHI_NEW_HOST(block->context, block->outputs, &guess->curvatures));
    PHI_TRY(PHI_NEW_HOST(block->context, block->outputs, &guess->floors));
    PHI_TRY(PHI_NEW_HOST(block->context, block->outputs, &guess->slots));
    PHI_TRY(PHI_NEW_HOST(block->context, block->outputs, &guess->which));
    PHI_TRY(PHI_NEW_HOST(block->context, block->outputs, &guess->factored));
    PHI_TRY(phi_new_array(block->context, block->outputs, 1, &guess->present));
    PHI_TRY(phi_new_array(block->context, PHI_BLOCK_SUMS, block->outputs, &guess->sums));
    guess->capacity = phi_guess_capacity(primal->features, block->outputs);
    const double order = (double)(primal->width + 1) * (double)block->outputs;
    guess->may_be_whole = block->joint && order * order * sizeof(double) <= MODEST_BYTES;
    for (bool allocated = false; guess->capacity > 0;) {
        PHI_TRY(
            phi_allocate_if_room(&primal->problem, allocate_factors, guess, workspace, &allocated));
        if (allocated) return phi_sampler_create(primal, workspace, &guess->sampler);
        guess->capacity = phi_min(guess->capacity - 1, PHI_SHARED_FACTORS);
    }
    return PHI_OK;
}

void phi_guess_reset(phi_block_guess *guess)
{
    guess->ready = false;
    guess->kind = PHI_GUESS_DIAGONAL;
    guess->failures = 0;
    memset(guess->updates, 0, sizeof guess->updates);
    memset(guess->spent, 0, sizeof guess->spent);
}

/* ---- Making one */

static phi_status prepare(phi_block_guess *guess)
{
    phi_block_primal *block = guess->block;
    double *prices[] = {&guess->sample_seconds, &guess->cholesky_seconds, &guess->whole_seconds,
                        &guess->diagonal_seconds};
    find_prices(block->primal.features, block->outputs, guess);
    for (size_t i = 0; i < sizeof prices / sizeof *prices; i++)
        PHI_TRY(phi_primal_share_seconds(&block->primal, prices[i]));
    for (int kind = 0; kind < PHI_GUESS_KINDS; kind++) {
        if (kind == PHI_GUESS_WHOLE && !guess->may_be_whole) continue;
        guess->applying_seconds[kind] = applying_seconds(guess, kind);
        PHI_TRY(phi_primal_share_seconds(&block->primal, &guess->applying_seconds[kind]));
    }
    for (int64_t k = 0; k < guess->present.rows; k++) block->host_row[k] = !phi_is_absent(block, k);
    guess->prepared = true;
    return phi_upload(block->context, guess->present, block->host_row);
}

/* Sum each column's curvatures, which replace the scores unless the guess is whole. *total includes
 * the floors. */
static phi_status find_curvatures(phi_block_guess *guess, const double *slopes, double *total)
{
    phi_block_primal *block = guess->block;
    const phi_array none = phi_no_array(), sums = phi_used(block, guess->sums);
    PHI_RUN(block->context, block_map, &block->function, block->scores, none, none, none,
            guess->kind == PHI_GUESS_WHOLE ? none : block->scores, sums);
    PHI_TRY(phi_download(block->context, guess->curvatures,
                         phi_row_range(sums, PHI_BLOCK_CURVATURE, 1)));
    PHI_TRY(phi_reduce_host(block->context, guess->curvatures, block->count, PHI_REDUCE_SUM));
    *total = 0;
    for (int64_t k = 0; k < block->count; k++) {
        const double least = fabs(slopes[k]) / INTERCEPT_REACH +
                             DBL_EPSILON * DBL_EPSILON * block->at_zero[block->places[k]];
        guess->floors[k] = fmax(least - guess->curvatures[k], 0);
        *total += guess->curvatures[k] += guess->floors[k];
    }
    return PHI_OK;
}

/* The sum of each row's curvatures, in the primal's scratch space. */
static phi_status sum_rows(const phi_block_guess *guess, phi_array *weights)
{
    const phi_block_primal *block = guess->block;
    *weights = block->primal.rows.duals;
    PHI_RUN(block->context, gemm, *weights, 1, block->scores,
            phi_row_range(guess->present, 0, block->count), 0);
    return PHI_OK;
}

static phi_status make_diagonal(phi_block_guess *guess, double total)
{
    phi_block_primal *block = guess->block;
    phi_context *context = block->context;
    phi_primal *primal = &block->primal;
    const phi_array diagonal = phi_used(block, guess->work), column = primal->coefficients;
    const phi_array penalised = phi_row_range(diagonal, 0, primal->width);
    const phi_array intercepts = phi_row_range(diagonal, primal->width, 1);
    phi_array weights;
    int64_t kept;
    PHI_TRY(sum_rows(guess, &weights));
    PHI_TRY(primal->features->ops->weigh(primal->features, weights.values, &kept));
    PHI_TRY(primal->features->ops->diagonal(primal->features, column));
    PHI_TRY(phi_upload(context, intercepts, guess->curvatures));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, penalised, phi_repeated(intercepts, penalised),
            phi_repeated(phi_row_range(column, 0, primal->width), penalised));
    PHI_RUN(context, combine, penalised, 1 / total, penalised,
            phi_penalty_curvature(&primal->penalty), phi_no_array());
    if (!primal->problem.options.intercept) return PHI_OK;

    const phi_array means = phi_used(block, guess->means), products = phi_block_products(block);
    PHI_TRY(primal->features->ops->adjoint(primal->features, block->scores, products));
    PHI_RUN(context, combine, block->row, -1, intercepts, 0, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, means, phi_row_range(products, 0, primal->width),
            phi_repeated(block->row, means));
    return PHI_OK;
}

static phi_array lower_of(const phi_block_guess *guess, int64_t first, int64_t count)
{
    return phi_column_range(guess->lowers, first * guess->lowers.rows, count * guess->lowers.rows);
}

/* A factor's place = A' diag(weights) A, roughly. The weights are spoilt. */
static phi_status estimate_gram(phi_block_guess *guess, phi_array weights, int64_t slot)
{
    const phi_primal *primal = &guess->block->primal;
    phi_operator *features = primal->features;
    const double size = sample_size(features, guess->sample_seconds, guess->updates[guess->kind]);
    int64_t kept;
    if (size < (double)primal->problem.data->total_rows)
        PHI_TRY(phi_sample(&guess->sampler, size, weights));
    PHI_TRY(features->ops->weigh(features, weights.values, &kept));
    return features->ops->gram(features, guess->failures == 0 ? PHI_F32 : PHI_F64,
                               phi_penalty_curvature(&primal->penalty), lower_of(guess, slot, 1));
}

/* Penalise the `count` Gram matrices on the diagonals of `matrices`, add guess->floors for the
 * intercepts, and factorise. guess->ready says whether all could be. */
static phi_status factorise(phi_block_guess *guess, phi_array matrices, int64_t count)
{
    const phi_primal *primal = &guess->block->primal;
    phi_context *context = primal->context;
    const int64_t width = primal->width, size = width + 1;
    const phi_array none = phi_no_array(), floors = phi_column_range(guess->block->row, 0, count);
    const int64_t order = matrices.rows;
    const phi_array diagonals = {.values = matrices.values,
                                 .rows = size,
                                 .columns = count,
                                 .row_step = order + 1,
                                 .column_step = size * (order + (order > size)),
                                 .type = PHI_F64,
                                 .memory = matrices.memory};
    const phi_array penalised = phi_row_range(diagonals, 0, width);
    const phi_array pivots = phi_row_range(diagonals, width, 1);
    const double raise = 1 + JITTERS[guess->failures];
    if (!primal->problem.options.intercept) {
        if (order == size) PHI_RUN(context, fill, phi_row_range(matrices, width, 1), 0);
        PHI_RUN(context, fill, pivots, 1);
    }
    PHI_TRY(phi_upload(context, floors, guess->floors));
    PHI_RUN(context, combine, penalised, raise, penalised, phi_penalty_curvature(&primal->penalty),
            none);
    PHI_RUN(context, combine, pivots, raise, pivots, 1, floors);
    PHI_RUN(context, cholesky_each, matrices, guess->factored);
    double failed = 0;
    for (int64_t k = 0; k < matrices.columns / order; k++) failed += !guess->factored[k];
    PHI_TRY(phi_reduce_host(context, &failed, 1, PHI_REDUCE_MAX));
    guess->ready = failed == 0;
    return PHI_OK;
}

static phi_status make_own(phi_block_guess *guess)
{
    const phi_block_primal *block = guess->block;
    for (int64_t k = 0; k < block->count; k++) {
        guess->slots[block->places[k]] = k;
        PHI_TRY(estimate_gram(guess, phi_column(block->scores, k), k));
    }
    return factorise(guess, lower_of(guess, 0, block->count), block->count);
}

/* Give a shared factor the largest curvatures that are left, or all of them, and set those to 0.
 * *middle is the one that it stands for. */
static phi_status assign_shared(phi_block_guess *guess, bool all, double *middle)
{
    const phi_block_primal *block = guess->block;
    double *left = guess->curvatures, high = 0, low = INFINITY;
    for (int64_t k = 0; k < block->count; k++) high = fmax(high, left[k]);
    const double bar = all ? 0 : high / SHARED_RATIO;
    for (int64_t k = 0; k < block->count; k++)
        if (left[k] > bar) low = fmin(low, left[k]);
    *middle = high > 0 ? sqrt(low) * sqrt(high) : 0;
    for (int64_t k = 0; k < block->count; k++) {
        block->host_row[k] = left[k] > bar ? *middle / left[k] : 0;
        if (left[k] > bar) left[k] = 0;
    }
    return phi_upload(block->context,
                      phi_block(guess->factors, guess->shared_count, 0, 1, block->count),
                      block->host_row);
}

/* A shared factor adds only the columns' correlations to the diagonal. Its pivots give the mean
 * share 1 - r^2 of a column that the earlier ones leave, and a chain of columns with correlation r
 * takes (1 + r) / (1 - r) times the steps. The primal's host_point has the Gram matrix's diagonal,
 * of which the factor has this `share`. */
static phi_status judge_shared(phi_block_guess *guess, double share)
{
    const phi_primal *primal = &guess->block->primal;
    double *pivots = primal->host_sums, logs = 0, least = 1;
    PHI_TRY(phi_download(primal->context, pivots, phi_diagonal(lower_of(guess, 0, 1))));
    for (int64_t j = 0; j < primal->width; j++) {
        const double left =
            pivots[j] * pivots[j] /
            (share * primal->host_point[j] + phi_penalty_curvature(&primal->penalty));
        logs += log(left);
        least = fmin(least, left);
    }
    const double r = sqrt(fmax(-expm1(logs / (double)primal->width), 0));
    const double slowdown = 1 + applying_seconds(guess, PHI_GUESS_SHARED) / guess->diagonal_seconds;
    guess->shared_in_vain =
        slowdown > LEAST_SLOWDOWN && least > COLLINEAR_SHARE && 1 + r < slowdown * (1 - r);
    return phi_share_host(primal->context, &guess->shared_in_vain, sizeof guess->shared_in_vain);
}

static phi_status make_shared(phi_block_guess *guess, double total)
{
    phi_block_primal *block = guess->block;
    const int64_t most = phi_min(phi_min(guess->capacity, block->count), PHI_SHARED_FACTORS);
    double middles[PHI_SHARED_FACTORS], floor = 0;
    phi_array weights;
    PHI_TRY(sum_rows(guess, &weights));
    PHI_TRY(estimate_gram(guess, weights, 0));
    PHI_TRY(phi_download(block->context, block->primal.host_point,
                         phi_diagonal(lower_of(guess, 0, 1))));
    for (int64_t k = 0; k < block->count; k++) {
        floor += guess->floors[k];
        if (phi_is_absent(block, k)) guess->curvatures[k] = 0;
    }
    for (guess->shared_count = 0; guess->shared_count < most; guess->shared_count++) {
        double *middle = &middles[guess->shared_count];
        PHI_TRY(assign_shared(guess, guess->shared_count + 1 == most, middle));
        if (*middle == 0) break;
    }
    for (int slot = guess->shared_count - 1; slot >= 0; slot--) {
        guess->floors[slot] = middles[slot] / total * floor;
        PHI_RUN(block->context, combine, lower_of(guess, slot, 1), middles[slot] / total,
                lower_of(guess, 0, 1), 0, phi_no_array());
    }
    PHI_TRY(factorise(guess, lower_of(guess, 0, guess->shared_count), guess->shared_count));
    return guess->ready ? judge_shared(guess, middles[0] / total) : PHI_OK;
}

/* Add the term of classes k < l, from scores that have become minus the probabilities. */
static phi_status add_pair(phi_block_guess *guess, int64_t k, int64_t l)
{
    const phi_block_primal *block = guess->block;
    phi_context *context = block->context;
    const int64_t size = block->primal.width + 1;
    const phi_array weights = block->primal.rows.duals, gram = lower_of(guess, 0, 1);
    const phi_array first = phi_block(guess->whole, k * size, k * size, size, size);
    const phi_array second = phi_block(guess->whole, l * size, l * size, size, size);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, phi_column(block->scores, k),
            phi_column(block->scores, l));
    if (block->function.weights)
        PHI_RUN(context, map, PHI_MAP_PRODUCT, weights, weights,
                phi_vector(context, block->function.weights, weights.rows));
    PHI_TRY(estimate_gram(guess, weights, 0));
    if (!block->primal.problem.options.intercept)
        PHI_RUN(context, fill, phi_row_range(gram, size - 1, 1), 0);
    PHI_RUN(context, fill_upper, gram, true);
    PHI_RUN(context, combine, first, 1, first, 1, gram);
    PHI_RUN(context, combine, second, 1, second, 1, gram);
    PHI_RUN(context, combine, phi_block(guess->whole, l * size, k * size, size, size), -1, gram, 0,
            phi_no_array());
    return PHI_OK;
}

/* Each pair's term is positive semidefinite, so each may come from a sample of its own. */
static phi_status make_whole(phi_block_guess *guess)
{
    const phi_block_primal *block = guess->block;
    const phi_array none = phi_no_array(), labels = block->primal.rows.scores;
    phi_row_function unlabelled = block->function; /* its duals are -R */
    unlabelled.targets = labels.values;
    PHI_RUN(block->context, fill, labels, INFINITY);
    PHI_RUN(block->context, block_map, &unlabelled, block->scores, none, block->scores, none, none,
            none);
    PHI_RUN(block->context, fill, guess->whole, 0);
    int64_t heaviest = 0;
    for (int64_t l = 1; l < block->count; l++) {
        for (int64_t k = 0; k < l; k++) PHI_TRY(add_pair(guess, k, l));
        if (guess->curvatures[l] > guess->curvatures[heaviest]) heaviest = l;
    }
    /* Moving all the intercepts changes nothing, so one of them is held. */
    guess->floors[heaviest] += guess->curvatures[heaviest];
    return factorise(guess, guess->whole, block->count);
}

static bool is_stale(const phi_block_guess *guess, double objective)
{
    return !(objective > (1 - STALE_FALL) * guess->objective);
}

/* A Gram matrix for each class, or each pair, may take at most half of the passes that are left. */
static bool leaves_passes(const phi_block_guess *guess, phi_guess_kind kind)
{
    const phi_operator *features = guess->block->primal.features;
    const phi_problem *problem = features->problem;
    if (problem->options.max_passes == 0 || kind < PHI_GUESS_OWN) return true;
    const double count = (double)guess->block->count, rows = (double)problem->data->total_rows;
    const double sample = sample_size(features, guess->sample_seconds, guess->updates[kind]);
    const bool whole = features->streamed || !phi_is_worth_sampling(rows, sample);
    const double grams = kind == PHI_GUESS_OWN ? count : count * (count - 1) / 2;
    return 2 * grams * (whole ? 1 : sample / rows) <=
           (double)problem->options.max_passes - problem->watch->passes;
}

/* The best kind that is due; or PHI_GUESS_KINDS for none. */
static phi_guess_kind kind_due(const phi_block_guess *guess, double objective)
{
    const phi_block_primal *block = guess->block;
    const bool stale = is_stale(guess, objective);
    for (int kind = PHI_GUESS_KINDS - 1; kind >= (int)guess->kind; kind--) {
        const double price =
            seconds_of(block->primal.features, guess, block->outputs, kind) *
                (kind == PHI_GUESS_OWN ? (double)block->count / (double)block->outputs : 1) +
            LATER_STEPS *
                fmax(guess->applying_seconds[kind] - guess->applying_seconds[guess->kind], 0);
        const double share = stale || kind > (int)guess->kind ? SPENDING : FRESH_SPENDING;
        if (guess->spent[kind] >= share * price && leaves_passes(guess, kind)) return kind;
    }
    return guess->ready ? PHI_GUESS_KINDS : guess->kind;
}

phi_status phi_guess_update(phi_block_guess *guess, phi_guess_news news, double *seconds)
{
    phi_block_primal *block = guess->block;
    if (!guess->prepared) PHI_TRY(prepare(guess));
    for (int kind = 0; kind < PHI_GUESS_KINDS; kind++) guess->spent[kind] += news.seconds;
    phi_guess_kind kind = kind_due(guess, news.objective);
    if (kind == PHI_GUESS_WHOLE && !guess->whole.values) {
        PHI_TRY(phi_allocate_if_room(&block->primal.problem, allocate_whole, guess,
                                     block->primal.features->gram_workspace, &guess->may_be_whole));
        kind = kind_due(guess, news.objective);
    }
    *seconds = 0;
    if (kind == PHI_GUESS_KINDS) return PHI_OK;
    *seconds = seconds_of(block->primal.features, guess, block->count, kind);
    if (kind != PHI_GUESS_DIAGONAL && !guess->sampling) {
        PHI_TRY(phi_sampler_prepare(&guess->sampler));
        guess->sampling = true;
    }
    guess->continues = guess->ready && kind == guess->kind && !is_stale(guess, news.objective);
    guess->ready = true;
    if (kind == PHI_GUESS_WHOLE && guess->failures == 0) guess->failures = 1; /* for float64 */

    for (int better = kind + 1; better < PHI_GUESS_KINDS; better++)
        guess->spent[better] += *seconds;
    guess->spent[kind] = 0;
    guess->kind = kind;

    guess->objective = news.objective;
    double total;
    PHI_TRY(find_curvatures(guess, news.slopes, &total));
    if (kind == PHI_GUESS_DIAGONAL) return make_diagonal(guess, total);
    PHI_TRY(kind == PHI_GUESS_SHARED ? make_shared(guess, total)
            : kind == PHI_GUESS_OWN  ? make_own(guess)
                                     : make_whole(guess));
    if (kind == PHI_GUESS_SHARED && guess->shared_in_vain) {
        guess->kind = PHI_GUESS_DIAGONAL;
        guess->ready = false;
        return PHI_OK;
    }
    guess->updates[kind]++;
    guess->failures +=
        !guess->ready || (guess->failures == 0 && guess->updates[kind] == F32_UPDATES);
    if (guess->failures < MOST_FAILURES) return PHI_OK;
    guess->capacity = 0;
    guess->kind = PHI_GUESS_DIAGONAL;
    return PHI_OK;
}

/* ---- Applying it */

static phi_status solve_shared(const phi_block_guess *guess, phi_array in, phi_array out)
{
    phi_context *context = guess->block->context;
    for (int index = 0; index < guess->shared_count; index++) {
        const phi_array solved = index == 0 ? out : phi_used(guess->block, guess->work);
        const phi_array factors = phi_block(guess->factors, index, 0, 1, in.columns);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, solved, in, phi_repeated(factors, in));
        PHI_TRY(phi_solve_factored(context, lower_of(guess, index, 1), solved));
        if (index > 0) PHI_RUN(context, combine, out, 1, out, 1, solved);
    }
    return PHI_OK;
}

static phi_status solve_own(const phi_block_guess *guess, phi_array in, phi_array out)
{
    const phi_block_primal *block = guess->block;
    for (int64_t k = 0; k < block->count; k++) guess->which[k] = guess->slots[block->places[k]];
    PHI_RUN(block->context, copy, out, in);
    PHI_RUN(block->context, solve_each, guess->lowers, guess->which, out);
    return PHI_OK;
}

/* The intercept is eliminated first, which moves the origin to the mean. */
static phi_status solve_diagonal(const phi_block_guess *guess, phi_array in, phi_array out)
{
    const phi_block_primal *block = guess->block;
    phi_context *context = block->context;
    const int64_t width = block->primal.width;
    const phi_array diagonal = phi_used(block, guess->work), means = phi_used(block, guess->means);
    const phi_array w = phi_row_range(out, 0, width), b = phi_row_range(out, width, 1);
    if (!block->primal.problem.options.intercept) {
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, out, in, diagonal);
        return PHI_OK;
    }
    PHI_RUN(context, copy, out, in);
    PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, w, means, phi_repeated(b, w));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, out, out, diagonal);
    PHI_RUN(context, dots, block->row, means, w);
    PHI_RUN(context, combine, b, 1, b, 1, block->row);
    return PHI_OK;
}

static phi_status solve_whole(const phi_block_guess *guess, phi_array in, phi_array out)
{
    const int64_t only = 0;
    PHI_RUN(guess->block->context, copy, out, in);
    PHI_RUN(guess->block->context, solve_each, guess->whole, &only,
            phi_array_of(out.memory, PHI_F64, out.values, guess->whole.rows, 1));
    return PHI_OK;
}

phi_status phi_guess_apply(void *state, phi_array in, phi_array out)
{
    const phi_block_guess *guess = state;
    switch (guess->kind) {
    case PHI_GUESS_DIAGONAL: return solve_diagonal(guess, in, out);
    case PHI_GUESS_SHARED: return solve_shared(guess, in, out);
    case PHI_GUESS_OWN: return solve_own(guess, in, out);
    default: return solve_whole(guess, in, out);
    }
}
