/* Choosing mu and gamma, or scoring fixed ones, on held-out rows. A fold's fit keeps S mu as it is
 * on all rows. A classifier's outputs share one mu; a regression's targets each get their own. */
#include "predict/predict.h"
#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/select/folds.h"
#include "solvers/select/grid.h"
#include "solvers/select/search.h"

#include <math.h>

/* The library's own grid is extended by so many at a time, while the risk falls by this share. */
enum { EXTENSION = 4 };
static const double worthwhile_gain = 1e-3;

/* Sums over the folds, for one candidate and one output. */
typedef struct tally {
    double mu;
    int64_t folds;
    double weight, risk, error; /* the last two times the fold's weight */
    double score, score_squared;
    bool unproved; /* rounding stopped a fit short of the tolerance */
} tally;

/* The candidates at one gamma, strongest first. */
typedef struct path {
    const phi_problem *problem;
    double gamma;
    tally *tallies; /* for each candidate, one for each output */
    int64_t count;
} path;

typedef struct validation {
    const phi_problem *whole, *problem; /* the second is as the folds fit it */
    phi_folds folds;
    phi_grid given; /* the caller's; or one place if mu is fixed; or empty */
    phi_penalty_scales scales;
    path paths[PHI_MOST_GAMMAS];
    int64_t path_count;
    double *mu, *risks; /* room for one for each output */
    phi_model *latest;  /* the last fold's model, to start the next from */
} validation;

static tally *tally_of(const path *scored, int64_t candidate, int64_t output)
{
    return &scored->tallies[candidate * scored->problem->outputs + output];
}

static double mean_risk(const path *scored, int64_t candidate, int64_t output)
{
    const phi_problem *problem = scored->problem;
    const bool shared = problem->loss.margin;
    double risk = 0;
    for (int64_t k = shared ? 0 : output; k < (shared ? problem->outputs : output + 1); k++)
        risk += tally_of(scored, candidate, k)->risk;
    return risk / tally_of(scored, candidate, output)->weight;
}

static phi_curve_point point_of(const path *scored, int64_t candidate, int64_t output)
{
    const tally *sums = tally_of(scored, candidate, output);
    const double folds = (double)sums->folds, mean = sums->score / folds;
    phi_curve_point point = phi_blank_curve_point();
    point.mu = sums->mu;
    if (scored->problem->kernel.kind != PHI_KERNEL_NONE) point.gamma = scored->gamma;
    point.risk = mean_risk(scored, candidate, output);
    point.error = sums->error / sums->weight;
    point.score =
        scored->problem->options.criterion == PHI_CRITERION_ERROR ? point.error : point.risk;
    if (folds > 1)
        point.standard_error =
            sqrt(fmax(sums->score_squared / folds - mean * mean, 0) / (folds - 1));
    return point;
}

static double ranking_score(const path *scored, int64_t candidate, int64_t output)
{
    const phi_curve_point point = point_of(scored, candidate, output);
    const tally *sums = tally_of(scored, candidate, output);
    return sums->unproved ? phi_unproved_score(scored->problem, &point) : point.score;
}

/* Error counts often tie, and then the lower risk wins. A cancelled search leaves later candidates
 * with fewer folds. */
static int64_t best_candidate(const path *scored, int64_t output)
{
    int64_t best = 0;
    double least = ranking_score(scored, 0, output);
    for (int64_t candidate = 1; candidate < scored->count; candidate++) {
        if (tally_of(scored, candidate, output)->folds < tally_of(scored, 0, output)->folds)
            continue;
        const double score = ranking_score(scored, candidate, output);
        if (score < least || (score == least && mean_risk(scored, candidate, output) <
                                                    mean_risk(scored, best, output))) {
            least = score;
            best = candidate;
        }
    }
    return best;
}

/* A classifier's outputs stand or fall together. */
static bool is_unproved(const phi_model *model, int64_t output)
{
    const bool shared = phi_model_classifies(model);
    for (int64_t k = shared ? 0 : output; k < (shared ? model->outputs : output + 1); k++)
        if (model->reports[k].stop == PHI_STOP_ROUNDING) return true;
    return false;
}

static void record(const path *scored, int64_t candidate, double weight, const double *risks,
                   const phi_evaluation *held_out)
{
    const phi_problem *problem = scored->problem;
    for (int64_t output = 0; output < problem->outputs; output++) {
        const double risk = problem->loss.margin ? held_out->risk : risks[output];
        const double score =
            problem->options.criterion == PHI_CRITERION_ERROR ? held_out->error : risk;
        tally *sums = tally_of(scored, candidate, output);
        sums->folds++;
        sums->weight += weight;
        sums->risk += weight * risks[output];
        sums->error += weight * held_out->error;
        sums->score += score;
        sums->score_squared += score * score;
    }
}

/* Where no row lies on a bend of the loss, the objective is flat in the intercept, and a fit ends
 * wherever its start leads. Such a row has a dual variable strictly between 0 and its bound. */
static phi_status has_loose_intercept(const phi_problem *problem, const phi_model *model,
                                      bool *loose)
{
    const double margin = 0.02, bound = problem->loss.high;
    *loose = false;
    if (!problem->options.intercept || isinf(bound) || problem->loss.form == PHI_FORM_LOGISTIC)
        return PHI_OK;
    for (int64_t output = 0; output < model->outputs; output++) {
        double largest[] = {0, 0}; /* of all, and of those short of the bound */
        for (int64_t i = 0; i < model->dual_count; i++) {
            const double size = fabs(model->duals[output * model->dual_count + i]);
            largest[0] = fmax(largest[0], size);
            if (size < (1 - margin) * bound) largest[1] = fmax(largest[1], size);
        }
        PHI_TRY(phi_reduce_host(problem->context, largest, 2, PHI_REDUCE_MAX));
        *loose |= largest[1] <= margin * largest[0];
    }
    return PHI_OK;
}

/* Into state->latest. A warm start must not change the model, or a candidate's score would depend
 * on the others, and be that of another model than the last fit gives. */
static phi_status fit_fold(validation *state, phi_problem *training)
{
    for (;;) {
        const bool warm = training->warm_start != NULL;
        phi_model *model = NULL;
        bool loose = false;
        PHI_TRY(phi_solve(training, &model));
        phi_model_free(state->latest);
        state->latest = model;
        PHI_TRY(has_loose_intercept(training, model, &loose));
        training->warm_start = loose || training->options.max_passes > 0 ? NULL : model;
        if (!warm || !loose || training->watch->cancelled) return PHI_OK;
    }
}

static phi_status score_candidate(validation *state, const path *scored, phi_problem *training,
                                  const double *held_out, int64_t candidate)
{
    const double all = state->problem->moments.total_weight, kept = training->moments.total_weight;
    for (int64_t output = 0; output < training->outputs; output++)
        state->mu[output] = tally_of(scored, candidate, output)->mu * all / kept;
    PHI_TRY(fit_fold(state, training));
    const phi_model *model = state->latest;
    if (training->watch->cancelled) return PHI_OK;
    phi_evaluation evaluation;
    PHI_TRY(
        phi_evaluate(model, training->data, &training->loss, held_out, state->risks, &evaluation));
    for (int64_t output = 0; output < model->outputs; output++)
        tally_of(scored, candidate, output)->unproved |= is_unproved(model, output);
    record(scored, candidate, all - kept, state->risks, &evaluation);
    /* On a GPU its support rows would take room from the next fit. */
    phi_loaded_model *loaded = &training->context->loaded;
    phi_arena_rewind(&loaded->arena, NULL);
    loaded->identity = 0;
    return PHI_OK;
}

/* The problem at one gamma and at state->mu, with nothing left to choose. */
static void fix_choices(const validation *state, double gamma, phi_problem *problem)
{
    problem->mu = state->mu;
    problem->kernel.gamma = problem->options.gamma = gamma;
    problem->options.criterion = PHI_CRITERION_AUTO;
    problem->options.select_gamma = 0;
}

/* Before the first fold, refuse what the fit on all rows would have no room for. A fit holds its
 * own model, and the one that it starts from. */
static phi_status check_memory(validation *state, const path *scored, const phi_problem *training)
{
    phi_problem whole = *state->whole;
    phi_schedule schedule;
    fix_choices(state, scored->gamma, &whole);
    for (int64_t k = 0; k < whole.outputs; k++) state->mu[k] = tally_of(scored, 0, k)->mu;
    PHI_TRY(phi_plan_fit(&whole, phi_model_bytes(training) + phi_model_bytes(&whole), &schedule));
    return phi_plan_fit(training, 2 * phi_model_bytes(training), &schedule);
}

static phi_status score_fold(validation *state, const path *scored, int64_t fold, int64_t first)
{
    const phi_problem *problem = state->problem;
    phi_problem training;
    const double *held_out = NULL;
    const phi_status status = phi_hold_out(problem, &state->folds, fold, &training, &held_out);
    if (status == PHI_ERROR_DATA)
        return phi_fail_wrapping(status, "fold %lld (from 0) cannot be held out: %s",
                                 (long long)fold, phi_last_error());
    PHI_TRY(status);
    fix_choices(state, scored->gamma, &training);
    training.warm_start = NULL;
    training.options.keep_duals = phi_duals_help_warm_start(problem);
    if (!state->latest) PHI_TRY(check_memory(state, scored, &training));
    for (int64_t candidate = first; candidate < scored->count && !problem->watch->cancelled;
         candidate++)
        PHI_TRY(score_candidate(state, scored, &training, held_out, candidate));
    return PHI_OK;
}

/* Add the grid's next `count` candidates, and score them on every fold. */
static phi_status extend(validation *state, path *scored, const phi_grid *grid, int64_t count)
{
    const phi_problem *problem = state->problem;
    const int64_t first = scored->count;
    for (; scored->count < first + count; scored->count++)
        for (int64_t output = 0; output < problem->outputs; output++)
            tally_of(scored, scored->count, output)->mu =
                problem->mu ? problem->mu[output] : grid->mu[scored->count];
    for (int64_t fold = 0; fold < state->folds.count && !problem->watch->cancelled; fold++) {
        const phi_arena_block *mark = problem->context->scratch.newest;
        phi_watch_forget(problem->watch);
        PHI_TRY(score_fold(state, scored, fold, first));
        phi_arena_rewind(&problem->context->scratch, mark);
    }
    return PHI_OK;
}

/* By the risk, which shows a gain before the errors do. */
static bool weakest_still_gains(const path *scored)
{
    const int64_t last = scored->count - 1;
    for (int64_t output = 0; last > 0 && output < scored->problem->outputs; output++)
        if (mean_risk(scored, last, output) <
                (1 - worthwhile_gain) * mean_risk(scored, last - 1, output) &&
            point_of(scored, best_candidate(scored, output), output).score > 0)
            return true;
    return false;
}

static phi_status score_gamma(void *context, double gamma, double *score)
{
    validation *state = context;
    const phi_problem *problem = state->problem;
    phi_grid grid = state->given;
    if (grid.count == 0) PHI_TRY(phi_own_grid(problem, &state->scales, gamma, &grid));
    path *scored = &state->paths[state->path_count++];
    *scored = (path){.problem = problem, .gamma = gamma};
    PHI_TRY(PHI_NEW_HOST(problem->context, grid.room * problem->outputs, &scored->tallies));
    PHI_TRY(extend(state, scored, &grid, grid.count));
    while (scored->count < grid.room && weakest_still_gains(scored))
        PHI_TRY(extend(state, scored, &grid, phi_min(EXTENSION, grid.room - scored->count)));
    *score = 0;
    for (int64_t output = 0; output < problem->outputs; output++)
        *score += ranking_score(scored, best_candidate(scored, output), output);
    return PHI_OK;
}

static phi_status plan_grid(validation *state)
{
    const phi_problem *problem = state->problem;
    PHI_TRY(phi_user_grid(problem, &state->given.mu, &state->given.count));
    if (problem->mu) state->given.count = 1;
    state->given.room = state->given.count;
    return state->given.count > 0 ? PHI_OK : phi_find_penalty_scales(problem, &state->scales);
}

static phi_status add_scores(const validation *state, const path *best, phi_model *model)
{
    int64_t length = 0;
    for (int64_t i = 0; i < state->path_count; i++) length += state->paths[i].count;
    PHI_TRY(phi_model_add_curve(model, state->problem->options.criterion, length));
    phi_curve_point *point = model->curve;
    for (int64_t output = 0; output < model->outputs; output++) {
        for (int64_t i = 0; i < state->path_count; i++)
            for (int64_t candidate = 0; candidate < state->paths[i].count; candidate++)
                *point++ = point_of(&state->paths[i], candidate, output);
        model->reports[output].score = point_of(best, best_candidate(best, output), output).score;
    }
    const phi_folds *folds = &state->folds;
    model->unscored_class_count = folds->unscored_class_count;
    if (folds->unscored_class_count == 0) return PHI_OK;
    return PHI_ARENA_COPY(&model->arena, folds->unscored_classes, folds->unscored_class_count,
                          &model->unscored_classes);
}

/* Put each output's best mu in state->mu, and give whether any is new. */
static bool take_best(validation *state, const path *scored)
{
    bool changed = false;
    for (int64_t output = 0; output < state->problem->outputs; output++) {
        const double mu = tally_of(scored, best_candidate(scored, output), output)->mu;
        changed |= mu != state->mu[output];
        state->mu[output] = mu;
    }
    return changed;
}

/* If the fit on all rows is not proved, nor will be those at weaker penalties. */
static void mark_unproved(const path *scored, const phi_model *model)
{
    for (int64_t output = 0; output < model->outputs; output++) {
        if (!is_unproved(model, output)) continue;
        for (int64_t candidate = 0; candidate < scored->count; candidate++) {
            tally *sums = tally_of(scored, candidate, output);
            sums->unproved |= sums->mu <= model->reports[output].mu;
        }
    }
}

static phi_status fit_best(validation *state, phi_problem whole, double gamma, phi_model **model)
{
    const path *best = state->paths;
    while (best->gamma != gamma) best++;
    take_best(state, best);
    fix_choices(state, gamma, &whole);
    /* A cancelled fit takes no steps, so the last fold's model is the best start there is. */
    if (whole.watch->cancelled && state->latest && state->latest->kernel.kind == whole.kernel.kind)
        whole.warm_start = state->latest;
    whole.watch->selecting = false;
    whole.watch->expected_fits = 0;
    phi_watch_forget(whole.watch);
    PHI_TRY(phi_solve(&whole, model));
    while (!whole.watch->cancelled) {
        mark_unproved(best, *model);
        if (!take_best(state, best)) break;
        phi_model_free(*model);
        *model = NULL;
        PHI_TRY(phi_solve(&whole, model));
    }
    return phi_model_keep_if(add_scores(state, best, *model), model);
}

/* A linear kernel is the same model as none. If it loses a column to rounding, its scores would
 * favour a penalty that ignores the column too, and the fit would pass for a good one. */
static phi_status drop_lossy_kernel(phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    bool lossy = options->kernel == PHI_KERNEL_LINEAR && !problem->mu &&
                 (options->intercept || !options->standardize) &&
                 phi_products_hide_columns(problem);
    PHI_TRY(phi_share_host(problem->context, &lossy, sizeof lossy));
    return lossy ? phi_problem_drop_kernel(problem) : PHI_OK;
}

static phi_status validate(validation *state, phi_model **model)
{
    const phi_problem *whole = state->whole, *problem = state->problem;
    PHI_TRY(phi_make_folds(whole, &state->folds));
    PHI_TRY(plan_grid(state));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &state->mu));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &state->risks));
    problem->watch->selecting = true;
    problem->watch->expected_fits = phi_cross_validation_fits(&problem->options) *
                                    (problem->options.select_gamma ? PHI_USUAL_GAMMAS : 1);
    double gamma = problem->kernel.gamma, score = 0;
    PHI_TRY(problem->options.select_gamma ? phi_search_gamma(problem, score_gamma, state, &gamma)
                                          : score_gamma(state, gamma, &score));
    return fit_best(state, *whole, gamma, model);
}

double phi_cross_validation_fits(const phi_fit_options *options)
{
    const double usual_folds = 5, usual_grid = 16;
    const double folds = options->folds > 0 ? (double)options->folds : usual_folds;
    const double grid = options->grid ? (double)options->grid_count : usual_grid;
    return (folds + 1) * phi_path_fits(options->penalty_kind == PHI_PENALTY_AUTO ? grid : 1);
}

phi_status phi_cross_validate(const phi_problem *problem, phi_model **model)
{
    const phi_arena_block *mark = problem->context->scratch.newest;
    phi_problem folded = *problem;
    validation state = {.whole = problem, .problem = &folded};
    phi_status status = drop_lossy_kernel(&folded);
    if (status == PHI_OK) status = validate(&state, model);
    phi_model_free(state.latest);
    phi_arena_rewind(&problem->context->scratch, mark);
    return status;
}
