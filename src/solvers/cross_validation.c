/* Choosing mu and gamma, or scoring fixed ones, on held-out rows. A fold's fit keeps S mu as it is
 * on all rows. A classifier's outputs share one mu; a regression's targets each get their own. */
#include "solvers/folds.h"
#include "solvers/grid.h"
#include "solvers/predict.h"
#include "solvers/solvers.h"

#include <math.h>

/* The library's own grid falls by half decades, to where C times a row's squared norm is 100. It is
 * extended for as long as the weakest penalty wins. */
static const double grid_factor = 0.31622776601683794, weakest_c = 100;
enum { EXTENSION = 4, LONGEST_OWN_GRID = 48 };

/* Sums over the folds, for one candidate and one output. */
typedef struct tally {
    double gamma, mu;
    int64_t folds;
    double weight, risk, error; /* the last two times the fold's weight */
    double score, score_squared;
} tally;

typedef struct validation {
    const phi_problem *problem;
    phi_folds folds;
    double *grid; /* unused if mu is fixed */
    int64_t grid_count, grid_room;
    tally *tallies; /* for each candidate, one for each output */
    int64_t count;
    double *mu, *risks; /* room for one for each output */
    phi_model *latest;  /* the last fold's model, to start the next from */
} validation;

static tally *tally_of(const validation *state, int64_t candidate, int64_t output)
{
    return &state->tallies[candidate * state->problem->outputs + output];
}

static double mean_risk(const validation *state, int64_t candidate, int64_t output)
{
    const phi_problem *problem = state->problem;
    const bool shared = problem->loss.margin;
    double risk = 0;
    for (int64_t k = shared ? 0 : output; k < (shared ? problem->outputs : output + 1); k++)
        risk += tally_of(state, candidate, k)->risk;
    return risk / tally_of(state, candidate, output)->weight;
}

static phi_curve_point point_of(const validation *state, int64_t candidate, int64_t output)
{
    const tally *sums = tally_of(state, candidate, output);
    const double folds = (double)sums->folds, mean = sums->score / folds;
    phi_curve_point point = phi_blank_curve_point();
    point.mu = sums->mu;
    if (state->problem->kernel.kind != PHI_KERNEL_NONE) point.gamma = sums->gamma;
    point.risk = mean_risk(state, candidate, output);
    point.error = sums->error / sums->weight;
    point.score =
        state->problem->options.criterion == PHI_CRITERION_ERROR ? point.error : point.risk;
    if (folds > 1)
        point.standard_error =
            sqrt(fmax(sums->score_squared / folds - mean * mean, 0) / (folds - 1));
    return point;
}

/* Among `count` candidates from `first`. Error counts often tie, and then the lower risk wins. */
static int64_t best_candidate(const validation *state, int64_t first, int64_t count, int64_t output)
{
    int64_t best = first;
    phi_curve_point least = point_of(state, first, output);
    for (int64_t candidate = first + 1; candidate < first + count; candidate++) {
        const phi_curve_point point = point_of(state, candidate, output);
        if (tally_of(state, candidate, output)->folds < tally_of(state, first, output)->folds)
            continue;
        if (point.score < least.score || (point.score == least.score && point.risk < least.risk)) {
            least = point;
            best = candidate;
        }
    }
    return best;
}

static void record(const validation *state, int64_t candidate, double weight,
                   const phi_evaluation *held_out)
{
    const phi_problem *problem = state->problem;
    for (int64_t output = 0; output < problem->outputs; output++) {
        const double risk = problem->loss.margin ? held_out->risk : state->risks[output];
        const double score =
            problem->options.criterion == PHI_CRITERION_ERROR ? held_out->error : risk;
        tally *sums = tally_of(state, candidate, output);
        sums->folds++;
        sums->weight += weight;
        sums->risk += weight * state->risks[output];
        sums->error += weight * held_out->error;
        sums->score += score;
        sums->score_squared += score * score;
    }
}

static phi_status score_candidate(validation *state, phi_problem *training, const double *held_out,
                                  int64_t candidate)
{
    const double all = state->problem->moments.total_weight, kept = training->moments.total_weight;
    for (int64_t output = 0; output < training->outputs; output++)
        state->mu[output] = tally_of(state, candidate, output)->mu * all / kept;
    phi_model *model = NULL;
    PHI_TRY(phi_solve(training, &model));
    training->watch->admitted = true;
    phi_model_free(state->latest);
    training->warm_start = state->latest = model;
    if (training->watch->cancelled) return PHI_OK;
    phi_evaluation evaluation;
    PHI_TRY(
        phi_evaluate(model, training->data, &training->loss, held_out, state->risks, &evaluation));
    record(state, candidate, all - kept, &evaluation);
    /* On a GPU its support rows would take room from the next fit. */
    phi_loaded_model *loaded = &training->context->loaded;
    phi_arena_rewind(&loaded->arena, NULL);
    loaded->identity = 0;
    return PHI_OK;
}

static phi_status score_fold(validation *state, int64_t fold, int64_t first)
{
    const phi_problem *problem = state->problem;
    phi_problem training;
    const double *held_out = NULL;
    const phi_status status = phi_hold_out(problem, &state->folds, fold, &training, &held_out);
    if (status == PHI_ERROR_DATA)
        return phi_fail(status, "fold %lld (from 0) cannot be held out: %s", (long long)fold,
                        phi_last_error());
    PHI_TRY(status);
    training.mu = state->mu;
    training.warm_start = NULL;
    training.kernel.gamma = training.options.gamma = tally_of(state, first, 0)->gamma;
    training.options.criterion = PHI_CRITERION_AUTO;
    training.options.select_gamma = 0;
    training.options.keep_duals = phi_duals_help_warm_start(problem);
    for (int64_t candidate = first; candidate < state->count && !problem->watch->cancelled;
         candidate++)
        PHI_TRY(score_candidate(state, &training, held_out, candidate));
    return PHI_OK;
}

/* Add `count` candidates, from that place in the grid, and score them on every fold. */
static phi_status score_stretch(validation *state, double gamma, int64_t place, int64_t count)
{
    const phi_problem *problem = state->problem;
    const int64_t first = state->count;
    for (int64_t i = 0; i < count; i++, state->count++)
        for (int64_t output = 0; output < problem->outputs; output++)
            *tally_of(state, state->count, output) = (tally){
                .gamma = gamma, .mu = problem->mu ? problem->mu[output] : state->grid[place + i]};
    for (int64_t fold = 0; fold < state->folds.count && !problem->watch->cancelled; fold++) {
        const phi_arena_block *mark = problem->context->scratch.newest;
        phi_watch_forget(problem->watch);
        PHI_TRY(score_fold(state, fold, first));
        phi_arena_rewind(&problem->context->scratch, mark);
    }
    return PHI_OK;
}

static bool weakest_still_gains(const validation *state, int64_t first)
{
    const double worthwhile = 1e-3;
    const int64_t last = state->count - 1;
    for (int64_t output = 0; output < state->problem->outputs; output++)
        if (best_candidate(state, first, state->count - first, output) == last &&
            mean_risk(state, last, output) <
                (1 - worthwhile) * mean_risk(state, last - 1, output) &&
            point_of(state, last, output).score > 0)
            return true;
    return false;
}

static phi_status score_gamma(void *context, double gamma, double *score)
{
    validation *state = context;
    const int64_t first = state->count;
    PHI_TRY(score_stretch(state, gamma, 0, state->grid_count));
    while (state->count - first + EXTENSION <= state->grid_room &&
           weakest_still_gains(state, first))
        PHI_TRY(score_stretch(state, gamma, state->count - first, EXTENSION));
    *score = 0;
    for (int64_t output = 0; output < state->problem->outputs; output++)
        *score +=
            point_of(state, best_candidate(state, first, state->count - first, output), output)
                .score;
    return PHI_OK;
}

/* The size of k(x, x), and of the scores that the loss calls for, set the scale of mu. */
static double strongest_mu(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const bool linear =
        problem->kernel.kind == PHI_KERNEL_NONE || problem->kernel.kind == PHI_KERNEL_LINEAR;
    const double row_norm = linear ? phi_row_spread(problem) : 1;
    const double target_size = problem->moments.deviations[data->columns];
    const bool absolute =
        !problem->loss.margin && target_size > 0 && problem->options.loss != PHI_LOSS_SQUARE;
    if (!absolute) return row_norm;
    return row_norm * fmin(problem->loss.high / target_size, 1 / problem->loss.smoothing);
}

static phi_status make_grid(validation *state)
{
    const phi_problem *problem = state->problem;
    PHI_TRY(phi_user_grid(problem, &state->grid, &state->grid_count));
    if (problem->mu) state->grid_count = 1;
    state->grid_room = state->grid_count;
    if (state->grid_count > 0) return PHI_OK;
    state->grid_room = LONGEST_OWN_GRID;
    PHI_TRY(PHI_NEW_HOST(problem->context, state->grid_room, &state->grid));
    const double strongest = 10 * strongest_mu(problem);
    phi_log_grid(strongest, strongest * pow(grid_factor, LONGEST_OWN_GRID - 1), LONGEST_OWN_GRID,
                 state->grid);
    const double span = 10 * 2 * weakest_c * (double)problem->moments.weighted_rows;
    state->grid_count = phi_min(1 + (int64_t)ceil(-log(span) / log(grid_factor)), LONGEST_OWN_GRID);
    return PHI_OK;
}

static phi_status add_curve(const validation *state, const int64_t *chosen, phi_model *model)
{
    PHI_TRY(phi_model_add_curve(model, state->problem->options.criterion, state->count));
    for (int64_t output = 0; output < model->outputs; output++) {
        phi_curve_point *curve = model->curve + output * state->count;
        for (int64_t candidate = 0; candidate < state->count; candidate++)
            curve[candidate] = point_of(state, candidate, output);
        model->reports[output].score = curve[chosen[output]].score;
    }
    const phi_folds *folds = &state->folds;
    model->unscored_class_count = folds->unscored_class_count;
    if (folds->unscored_class_count == 0) return PHI_OK;
    return PHI_ARENA_COPY(&model->arena, folds->unscored_classes, folds->unscored_class_count,
                          &model->unscored_classes);
}

static phi_status fit_best(validation *state, double gamma, phi_model **model)
{
    phi_problem whole = *state->problem;
    int64_t first = 0, count = 0, *chosen = NULL;
    while (tally_of(state, first, 0)->gamma != gamma) first++;
    while (first + count < state->count && tally_of(state, first + count, 0)->gamma == gamma)
        count++;
    PHI_TRY(PHI_NEW_HOST(whole.context, whole.outputs, &chosen));
    for (int64_t output = 0; output < whole.outputs; output++) {
        chosen[output] = best_candidate(state, first, count, output);
        state->mu[output] = tally_of(state, chosen[output], output)->mu;
    }
    whole.mu = state->mu;
    whole.kernel.gamma = whole.options.gamma = gamma;
    whole.options.criterion = PHI_CRITERION_AUTO;
    whole.options.select_gamma = 0;
    /* A cancelled fit takes no steps, so the last fold's model is the best start there is. */
    if (whole.watch->cancelled && state->latest) whole.warm_start = state->latest;
    whole.watch->selecting = false;
    phi_watch_forget(whole.watch);
    PHI_TRY(phi_solve(&whole, model));
    return phi_model_keep_if(add_curve(state, chosen, *model), model);
}

static phi_status validate(validation *state, phi_model **model)
{
    const phi_problem *problem = state->problem;
    const bool search = problem->options.select_gamma;
    PHI_TRY(phi_make_folds(problem, &state->folds));
    PHI_TRY(make_grid(state));
    PHI_TRY(PHI_NEW_HOST(problem->context,
                         (search ? PHI_MOST_GAMMAS : 1) * state->grid_room * problem->outputs,
                         &state->tallies));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &state->mu));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &state->risks));
    problem->watch->selecting = true;
    double gamma = problem->kernel.gamma, score = 0;
    PHI_TRY(search ? phi_search_gamma(problem, score_gamma, state, &gamma)
                   : score_gamma(state, gamma, &score));
    return fit_best(state, gamma, model);
}

phi_status phi_cross_validate(const phi_problem *problem, phi_model **model)
{
    const phi_arena_block *mark = problem->context->scratch.newest;
    validation state = {.problem = problem};
    const phi_status status = validate(&state, model);
    phi_model_free(state.latest);
    phi_arena_rewind(&problem->context->scratch, mark);
    return status;
}
