/* Choosing mu, l1 and gamma, or scoring fixed ones, on held-out rows. All outputs share gamma and
 * l1. A classifier's outputs share mu too, and a regression's targets each get their own. */
#include "solvers/driver/budget.h"
#include "solvers/driver/solvers.h"
#include "solvers/select/grid.h"
#include "solvers/select/held_out.h"
#include "solvers/select/search.h"

#include <math.h>

/* The library's own grid is extended by so many at a time, while the risk falls by this share. */
enum { EXTENSION = 4 };
static const double worthwhile_gain = 1e-3;

/* The candidates at one gamma: for each mu, `width` values of l1. Both go from the strongest. */
typedef struct path {
    phi_candidate *candidates;
    int64_t count, width;
} path;

/* Error counts often tie, and then the lower risk wins. */
typedef struct rank {
    double score, risk;
} rank;

typedef struct search {
    phi_validation validation;
    const phi_problem *problem; /* the validation's */
    phi_grid given;             /* the caller's mu; or one place if mu is fixed; or empty */
    phi_grid l1;
    phi_penalty_scales scales;
    path *paths, *best;
    int64_t path_count;
    double best_score;
    const phi_candidate **winners; /* for each output */
} search;

static bool is_better(rank a, rank b)
{
    return a.score < b.score || (a.score == b.score && a.risk < b.risk);
}

/* An output's best mu at one l1. Candidates that a cancellation left with fewer folds are out. */
static const phi_candidate *best_mu(const search *self, const path *scored, int64_t l1,
                                    int64_t output, rank *least)
{
    const phi_candidate *best = &scored->candidates[l1];
    *least = (rank){INFINITY, INFINITY};
    for (int64_t i = l1; i < scored->count; i += scored->width) {
        const phi_candidate *next = &scored->candidates[i];
        const phi_curve_point point = phi_point_of(self->problem, next, output);
        const bool unproved = next->tallies[output].unproved;
        const rank own = {unproved ? phi_unproved_score(self->problem, &point) : point.score,
                          point.risk};
        if (next->folds < scored->candidates[0].folds || !is_better(own, *least)) continue;
        *least = own;
        best = next;
    }
    return best;
}

/* Set the winners, and give the sum of their scores. */
static double find_winners(const search *self, const path *scored)
{
    const phi_problem *problem = self->problem;
    const int64_t choosers = problem->loss.margin ? 1 : problem->outputs;
    rank least = {INFINITY, INFINITY}, own;
    int64_t best_l1 = 0;
    for (int64_t l1 = 0; l1 < scored->width; l1++) {
        rank total = {0, 0};
        for (int64_t output = 0; output < choosers; output++) {
            best_mu(self, scored, l1, output, &own);
            total = (rank){total.score + own.score, total.risk + own.risk};
        }
        if (!is_better(total, least)) continue;
        least = total;
        best_l1 = l1;
    }
    for (int64_t output = 0; output < problem->outputs; output++)
        self->winners[output] =
            output < choosers ? best_mu(self, scored, best_l1, output, &own) : self->winners[0];
    return least.score;
}

/* Add so many candidates, and score them on every fold. */
static phi_status extend(search *self, path *scored, const phi_grid *mu, double gamma,
                         int64_t count)
{
    const phi_problem *problem = self->problem;
    const int64_t first = scored->count;
    if (problem->mu) scored->width = first + count;
    for (; scored->count < first + count; scored->count++) {
        phi_candidate *next = &scored->candidates[scored->count];
        next->gamma = gamma;
        next->l1 = self->l1.values[scored->count % scored->width];
        PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &next->tallies));
        if (problem->options.probabilities)
            PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs + 1, &next->link));
        for (int64_t k = 0; k < problem->outputs; k++)
            next->tallies[k].mu =
                problem->mu ? problem->mu[k] : mu->values[scored->count / scored->width];
    }
    return phi_score_candidates(&self->validation, scored->candidates + first, count);
}

/* By the risk, which shows a gain before the errors do. The candidates are `step` apart. */
static bool weakest_still_gains(const search *self, const path *scored, int64_t step)
{
    const phi_problem *problem = self->problem;
    const phi_candidate *last = &scored->candidates[scored->count - 1];
    find_winners(self, scored);
    for (int64_t k = 0; scored->count > step && k < problem->outputs; k++)
        if (phi_point_of(problem, last, k).risk <
                (1 - worthwhile_gain) * phi_point_of(problem, last - step, k).risk &&
            phi_point_of(problem, self->winners[k], k).score > 0)
            return true;
    return false;
}

static phi_status check_criterion(const phi_problem *problem, const phi_candidate *candidate)
{
    for (int64_t k = 0; candidate->folds > 0 && k < problem->outputs; k++)
        if (candidate->tallies[k].scored == 0)
            return phi_fail_suggesting(PHI_ERROR_DATA, PHI_OPTION_FOLDS,
                                       "no fold defines the criterion %s: it needs held-out rows "
                                       "whose targets differ",
                                       phi_criterion_name(problem->options.criterion));
    return PHI_OK;
}

/* A grid of mu is extended by whole paths of l1. With a fixed mu, that path is extended. */
static phi_status score_gamma(void *state, double gamma, double *score)
{
    search *self = state;
    const phi_problem *problem = self->problem;
    phi_grid mu = self->given;
    if (mu.count == 0) PHI_TRY(phi_own_grid(problem, &self->scales, gamma, &mu));
    const int64_t room = mu.room * self->l1.room, step = problem->mu ? 1 : self->l1.count;
    path *scored = &self->paths[self->path_count++];
    const double each = sizeof(phi_candidate) +
                        (double)problem->outputs * (sizeof(phi_tally) + sizeof(phi_curve_point));
    self->validation.bytes_to_come =
        phi_problem_host_bytes(problem, each * (double)(room * phi_most_gammas(&problem->options)));
    scored->width = self->l1.count;
    PHI_TRY(PHI_NEW_HOST(problem->context, room, &scored->candidates));
    PHI_TRY(extend(self, scored, &mu, gamma, mu.count * self->l1.count));
    PHI_TRY(check_criterion(problem, scored->candidates));
    while (scored->count < room && weakest_still_gains(self, scored, step))
        PHI_TRY(extend(self, scored, &mu, gamma, phi_min(EXTENSION * step, room - scored->count)));
    *score = find_winners(self, scored);
    if (self->best && (problem->watch->cancelled || !(*score < self->best_score))) return PHI_OK;
    self->best = scored;
    self->best_score = *score;
    return PHI_OK;
}

static phi_status add_curve(const search *self, phi_model *model)
{
    const phi_problem *problem = self->problem;
    int64_t length = 0;
    for (int64_t i = 0; i < self->path_count; i++) length += self->paths[i].count;
    PHI_TRY(phi_model_add_curve(model, problem->options.criterion, length));
    phi_curve_point *point = model->curve;
    for (int64_t output = 0; output < model->outputs; output++) {
        for (const path *scored = self->paths; scored < self->paths + self->path_count; scored++)
            for (int64_t i = 0; i < scored->count; i++)
                *point++ = phi_point_of(problem, &scored->candidates[i], output);
        model->reports[output].score = phi_point_of(problem, self->winners[output], output).score;
    }
    return PHI_OK;
}

/* The link gives every class a share. One whose rows all have the weight 0 is to have none. */
static phi_status exclude_absent_classes(const search *self, double *offsets)
{
    const double far_below = 1000; /* so that its exponential is 0 */
    const phi_problem *problem = self->problem;
    const phi_folds *folds = &self->validation.folds;
    double *totals = NULL;
    int64_t present = 0;
    if (problem->outputs == 1) return PHI_OK;
    PHI_TRY(
        phi_problem_weigh_classes(problem, folds->targets, folds->own_weights, &totals, &present));
    for (int64_t k = 0; k < problem->outputs; k++)
        if (totals[k] == 0) offsets[k] -= far_below;
    return PHI_OK;
}

static phi_status complete_model(const search *self, phi_model *model)
{
    const phi_folds *folds = &self->validation.folds;
    double *link = self->winners[0]->folds > 0 ? self->winners[0]->link : NULL;
    if (link) PHI_TRY(exclude_absent_classes(self, link));
    if (link) model->link_slope = link[model->outputs];
    PHI_TRY(PHI_ARENA_COPY(&model->arena, link, model->outputs, &model->link_offsets));
    model->unscored_class_count = folds->unscored_class_count;
    PHI_TRY(PHI_ARENA_COPY(&model->arena,
                           folds->unscored_class_count > 0 ? folds->unscored_classes : NULL,
                           folds->unscored_class_count, &model->unscored_classes));
    return folds->in_sample ? PHI_OK : add_curve(self, model);
}

/* Give the problem the winners' penalties, and tell whether any is new. */
static bool take_winners(const search *self, phi_problem *problem)
{
    find_winners(self, self->best);
    bool changed = problem->l1 != self->winners[0]->l1;
    phi_fix_choices(&self->validation, self->winners[0], problem);
    for (int64_t k = 0; k < problem->outputs; k++) {
        changed |= self->validation.mu[k] != self->winners[k]->tallies[k].mu;
        self->validation.mu[k] = self->winners[k]->tallies[k].mu;
    }
    return changed;
}

/* If the fit on all rows is not proved, nor will be those at weaker penalties. */
static void mark_unproved(const path *scored, const phi_model *model)
{
    for (int64_t k = 0; k < model->outputs; k++) {
        const phi_report *report = &model->reports[k];
        if (!phi_is_unproved(model, k)) continue;
        for (phi_candidate *c = scored->candidates; c < scored->candidates + scored->count; c++)
            c->tallies[k].unproved |= c->tallies[k].mu <= report->mu && c->l1 <= report->l1;
    }
}

static phi_status fit_best(search *self, phi_problem whole, phi_model **model)
{
    const phi_model *latest = self->validation.latest;
    take_winners(self, &whole);
    /* A cancelled fit takes no steps, so the last fold's model is the best start there is. */
    if (whole.watch->cancelled && latest && latest->kernel.kind == whole.kernel.kind)
        whole.warm_start = latest;
    whole.watch->selecting = false;
    whole.watch->expected_fits = 0;
    phi_turn_to(&self->validation, whole.kernel.gamma);
    PHI_TRY(phi_solve(&whole, model));
    while (!whole.watch->cancelled) {
        mark_unproved(self->best, *model);
        if (!take_winners(self, &whole)) break;
        phi_model_free(*model);
        *model = NULL;
        PHI_TRY(phi_solve(&whole, model));
    }
    return phi_model_keep_if(complete_model(self, *model), model);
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

static phi_status plan_grids(search *self)
{
    const phi_problem *problem = self->problem;
    PHI_TRY(phi_l1_grid(problem, &self->l1));
    PHI_TRY(phi_user_grid(problem, &self->given.values, &self->given.count));
    if (problem->mu) self->given.count = 1;
    self->given.room = self->given.count;
    return self->given.count > 0 ? PHI_OK : phi_find_penalty_scales(problem, &self->scales);
}

static phi_status validate(search *self, phi_model **model)
{
    const phi_problem *whole = self->validation.whole, *problem = self->problem;
    PHI_TRY(phi_make_folds(whole, &self->validation.folds));
    PHI_TRY(plan_grids(self));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &self->validation.mu));
    PHI_TRY(phi_arena_host(&problem->context->scratch, self->validation.folds.count, sizeof(void *),
                           (void *)&self->validation.neighbours));
    PHI_TRY(phi_arena_host(&problem->context->scratch, problem->outputs, sizeof(void *),
                           (void *)&self->winners));
    PHI_TRY(PHI_NEW_HOST(problem->context, phi_most_gammas(&problem->options), &self->paths));
    problem->watch->selecting = true;
    problem->watch->expected_fits =
        phi_cross_validation_fits(&problem->options) * (double)phi_usual_gammas(&problem->options);
    PHI_TRY(phi_search_gamma(problem, score_gamma, self));
    return fit_best(self, *whole, model);
}

double phi_cross_validation_fits(const phi_fit_options *options)
{
    const double usual_folds = 5, usual_grid = 16;
    const double folds = options->folds > 0 ? (double)options->folds : usual_folds;
    const double grid = options->grid ? (double)options->grid_count : usual_grid;
    return (folds + 1) * phi_path_fits((options->penalty_kind == PHI_PENALTY_AUTO ? grid : 1) *
                                       (double)phi_l1_count(options));
}

phi_status phi_cross_validate(const phi_problem *problem, phi_model **model)
{
    const phi_arena_block *mark = problem->context->scratch.newest;
    phi_problem folded = *problem;
    search self = {.validation = {.whole = problem, .problem = &folded}, .problem = &folded};
    phi_status status = drop_lossy_kernel(&folded);
    if (status == PHI_OK) status = validate(&self, model);
    phi_release_validation(&self.validation);
    phi_arena_rewind(&problem->context->scratch, mark);
    return status;
}
