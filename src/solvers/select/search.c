/* Candidates are scored in closed form, by the method that factorises (closed_form.c), or on
 * held-out rows (cross_validation.c). Either way gamma_search.c proposes the gammas. */
#include "solvers/select/search.h"

#include "solvers/driver/budget.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/select/folds.h"
#include "solvers/select/grid.h"

#include <math.h>

/* ---- Gamma, by a closed form. Each is solved as well as scored, which costs little more, so the
 * best needs no second factorisation and a cancelled search still has a model. */

typedef struct gamma_trials {
    phi_problem problem;
    phi_model *best;
    double best_score;
    int64_t count, room;
    phi_curve_point *points; /* `room` for each output, by ascending gamma */
} gamma_trials;

static phi_curve_point chosen_point(const phi_model *model, int64_t output)
{
    const phi_curve_point *curve = model->curve + output * model->curve_length;
    for (int64_t i = 0; i < model->curve_length; i++)
        if (curve[i].mu == model->reports[output].mu) return curve[i];
    phi_curve_point unscored = phi_blank_curve_point();
    unscored.mu = model->reports[output].mu;
    unscored.gamma = model->kernel.gamma;
    return unscored;
}

static void insert_point(phi_curve_point *points, int64_t count, phi_curve_point point)
{
    for (; count > 0 && points[count - 1].gamma > point.gamma; count--)
        points[count] = points[count - 1];
    points[count] = point;
}

static phi_status try_gamma(void *state, double gamma, double *score)
{
    gamma_trials *trials = state;
    phi_problem *problem = &trials->problem;
    phi_model *model = NULL;
    problem->kernel.gamma = problem->options.gamma = gamma;
    phi_watch_forget(problem->watch);
    PHI_TRY(phi_solve(problem, &model));
    *score = 0;
    for (int64_t output = 0; output < problem->outputs; output++) {
        const phi_curve_point point = chosen_point(model, output);
        const bool unproved = model->reports[output].stop == PHI_STOP_ROUNDING;
        *score += unproved ? phi_unproved_score(problem, &point) : point.score;
        insert_point(trials->points + output * trials->room, trials->count, point);
    }
    const bool better =
        trials->count++ == 0 || (!problem->watch->cancelled && *score < trials->best_score);
    phi_model_free(better ? trials->best : model);
    if (!better) return PHI_OK;
    trials->best = model;
    trials->best_score = isnan(*score) ? INFINITY : *score;
    return PHI_OK;
}

static phi_status search_gammas(const phi_problem *problem, gamma_trials *trials)
{
    phi_schedule schedule;
    trials->room = phi_most_gammas(&problem->options);
    trials->problem.options.select_gamma = 0;
    PHI_TRY(phi_plan_fit(&trials->problem, 2 * phi_model_bytes(problem), &schedule));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs * trials->room, &trials->points));
    problem->watch->selecting = true;
    problem->watch->expected_fits = (double)phi_usual_gammas(&problem->options);
    PHI_TRY(phi_search_gamma(problem, try_gamma, trials));
    PHI_TRY(phi_model_add_curve(trials->best, problem->options.criterion, trials->count));
    for (int64_t output = 0; output < problem->outputs; output++)
        memcpy(trials->best->curve + output * trials->count, trials->points + output * trials->room,
               (size_t)trials->count * sizeof(phi_curve_point));
    return PHI_OK;
}

static phi_status solve_in_closed_form(const phi_problem *problem, phi_model **model)
{
    if (!problem->mu && !problem->options.grid && problem->kernel.kind == PHI_KERNEL_LINEAR &&
        phi_products_hide_columns(problem))
        return phi_fail_suggesting(
            PHI_ERROR_RANGE, PHI_OPTION_STANDARDIZE,
            "a linear kernel loses the smaller columns to rounding, so %s cannot choose "
            "its penalty: standardise them, or fit the same model with no kernel",
            phi_criterion_name(problem->options.criterion));
    if (!problem->options.select_gamma) return phi_solve(problem, model);
    gamma_trials trials = {.problem = *problem};
    const phi_status status = search_gammas(problem, &trials);
    *model = trials.best;
    return phi_model_keep_if(status, model);
}

/* ---- The criterion */

phi_status phi_prefers_closed_form(const phi_problem *problem, bool *prefers)
{
    /* Exact scores are worth so many seconds, or so many times the wait for held-out ones. */
    const double patient_seconds = 10, worth = 10;
    const phi_fit_options *options = &problem->options;
    *prefers = options->loss == PHI_LOSS_SQUARE && options->landmarks == 0 && options->folds == 0 &&
               !options->fold_of_row && !phi_asks_for_l1(options) &&
               !(options->kernel == PHI_KERNEL_LINEAR && phi_products_hide_columns(problem));
    PHI_TRY(phi_share_host(problem->context, prefers, sizeof *prefers));
    if (!*prefers) return PHI_OK;

    const double held = (options->select_gamma ? 2 : 1) * phi_model_bytes(problem);
    phi_problem trial = *problem;
    double scoring = 0, fitting = 0, *mu = NULL;
    trial.options.criterion = PHI_CRITERION_LOO;
    PHI_TRY(phi_price_fit(&trial, held, &scoring));
    *prefers = !isnan(scoring);
    if (!(scoring > patient_seconds) || options->kernel == PHI_KERNEL_NONE ||
        options->solver != PHI_SOLVER_AUTO)
        return PHI_OK;
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &mu));
    for (int64_t k = 0; k < problem->outputs; k++) mu[k] = 1 / problem->moments.total_weight;
    trial.options.criterion = PHI_CRITERION_AUTO;
    trial.mu = problem->mu ? problem->mu : mu;
    PHI_TRY(phi_price_fit(&trial, held, &fitting));
    if (!problem->mu) { /* about half of the candidates are too weak for all but a float64 factor */
        double factoring = 0;
        trial.options.solver = PHI_SOLVER_DUAL_CHOLESKY;
        PHI_TRY(phi_price_fit(&trial, held, &factoring));
        fitting = (fitting + factoring) / 2;
    }
    *prefers = !(scoring > worth * phi_cross_validation_fits(options) * fitting);
    return PHI_OK;
}

phi_status phi_select_and_solve(phi_problem *problem, phi_model **model)
{
    phi_fit_options *options = &problem->options;
    phi_watch *watch = problem->watch;
    const bool selects = phi_asks_for_scores(options) || options->probabilities;
    watch->criterion_is_free = options->criterion == PHI_CRITERION_AUTO;
    if (watch->criterion_is_free && !selects) return phi_solve(problem, model);
    if (options->criterion == PHI_CRITERION_LOG_LOSS && !options->probabilities &&
        !(phi_loss_properties(options->loss) & PHI_LOSS_HAS_PROBABILITIES))
        return phi_fail_suggesting(PHI_ERROR_UNSUPPORTED, PHI_OPTION_PROBABILITIES,
                                   "the criterion log-loss needs probabilities, and the %s loss "
                                   "gives none until a link is fitted to its scores",
                                   phi_loss_name(options->loss));
    bool closed_form = phi_is_closed_form(options->criterion);
    if (watch->criterion_is_free) PHI_TRY(phi_prefers_closed_form(problem, &closed_form));
    if (closed_form) {
        if (watch->criterion_is_free) options->criterion = PHI_CRITERION_LOO;
        const phi_status status = solve_in_closed_form(problem, model);
        const bool scored = status == PHI_OK || status == PHI_ERROR_DATA;
        if (!scored || !watch->criterion_is_free || !watch->loo_incomplete) return status;
        phi_model_free(*model);
        *model = NULL;
    }
    if (watch->criterion_is_free)
        options->criterion = problem->loss.margin ? PHI_CRITERION_ERROR : PHI_CRITERION_RISK;
    return phi_cross_validate(problem, model);
}
