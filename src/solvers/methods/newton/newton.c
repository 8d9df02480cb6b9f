#include "solvers/methods/newton/newton.h"

#include "solvers/objective/line_search.h"

#include <float.h>
#include <math.h>

/* A whole step stands if it leaves at most this share of the slope, and gains this share of the
 * decrease that the slope promised. */
static const double WHOLE_STEP_SLOPE = 0.4, WHOLE_STEP_GAIN = 0.1;
static const double LINE_ACCURACY = 0.02, LONG_STEP = 100;
static const double VALUE_NOISE = 64 * DBL_EPSILON;

/* A factor's damping falls after each step that was not cut short, and ends before it can stall. */
static const double SHORT_STEP = 0.6, DAMPING_FALL = 0.1;

/* Progress is halving the mismatch, or lowering the objective by this share of the tolerance. */
static const double PROGRESS_SHARE = 1e-4;
static const double KEPT_SHARE = 0.1; /* of the decrease that a step promised */
enum { NEWTON_IDLE_STEPS = 4, CG_IDLE_STEPS = 10, LBFGS_IDLE_STEPS = 500 };

phi_status phi_newton_create(phi_search *search, phi_newton_plan plan, const phi_factor *factor,
                             phi_newton *newton)
{
    phi_context *context = search->context;
    const int64_t size = search->width + 1;
    *newton = (phi_newton){.search = search, .plan = plan, .factor = *factor};
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->gradient));
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->earlier_gradient));
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->direction));
    PHI_TRY(phi_new_array(context, search->rows, 1, &newton->curvatures));
    PHI_TRY(phi_newton_cg_create(search, &newton->cg));
    const bool factorises = phi_plan_factorises(plan);
    if (factorises) PHI_TRY(phi_factor_create(search, &newton->factor));
    if (plan.method == PHI_SOLVER_LBFGS) PHI_TRY(PHI_NEW_HOST(context, size, &newton->diagonal));
    if (factorises || plan.method == PHI_SOLVER_LBFGS)
        PHI_TRY(phi_lbfgs_create(context, size, &newton->lbfgs));
    return PHI_OK;
}

void phi_newton_begin(phi_newton *newton)
{
    phi_search *search = newton->search;
    newton->function = search->function;
    newton->scores = search->scores;
    newton->tilt = NULL;
    newton->fresh = false;
    newton->length = 1;
    newton->size = search->objective;
    newton->halo = (phi_halo){0};
    newton->passes_at_factor = search->features->passes;
    if (!phi_has_constant_curvature(&search->function.loss))
        phi_factor_forget(search, &newton->factor);
    newton->method = newton->factor.ready ? PHI_SOLVER_NEWTON : newton->plan.method;
}

/* Add the other terms to the rows' gradient. */
static phi_status complete_gradient(phi_newton *newton, double sign, const double *of_rows)
{
    const phi_search *search = newton->search;
    double *gradient = newton->gradient;
    for (int64_t j = 0; j <= search->width; j++) gradient[j] = sign * of_rows[j];
    phi_add_multiple(gradient, 2 * search->lambda, search->point, search->width);
    if (newton->tilt) phi_add_multiple(gradient, 1, newton->tilt, search->width + 1);
    if (!search->problem->options.intercept) gradient[search->width] = 0;
    newton->mismatch = phi_mismatch(search, gradient);
    if (isfinite(phi_dot(gradient, gradient, search->width + 1))) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the gradient overflows; rescale or standardise the data");
}

phi_status phi_newton_differentiate(phi_newton *newton)
{
    phi_search *search = newton->search;
    const bool weighted = newton->function.weights;
    PHI_RUN(search->context, row_map, &newton->function, newton->scores.rows, newton->scores.values,
            NULL, search->duals.values, weighted ? search->factors.values : NULL, NULL);
    PHI_TRY(phi_search_adjoint(
        search, phi_in_use(newton, weighted ? search->factors : search->duals), search->host_sums));
    return complete_gradient(newton, -1, search->host_sums);
}

void phi_newton_forget(phi_newton *newton)
{
    newton->decrease = INFINITY;
    newton->contraction = 0;
    newton->lbfgs.count = 0;
    newton->stall = (phi_stall_watch){0, newton->mismatch, 0, INFINITY, INFINITY};
}

phi_status phi_newton_restart(phi_newton *newton)
{
    PHI_TRY(phi_newton_differentiate(newton));
    newton->loss = NAN;
    phi_newton_forget(newton);
    return PHI_OK;
}

phi_status phi_newton_refresh(phi_newton *newton)
{
    phi_search *search = newton->search;
    if (!newton->fresh) {
        PHI_TRY(phi_search_scores(search, search->point, newton->scores));
        PHI_TRY(phi_summed_loss(search->context, &newton->function, newton->scores, &newton->loss));
        newton->fresh = true;
    }
    return phi_newton_differentiate(newton);
}

/* What the function's changes, and their rounding, are relative to. */
static double size_of(const phi_newton *newton)
{
    return newton->function.loss.tau > 0 ? newton->size : newton->search->objective;
}

/* The line along the direction, whose scores are to be in search->other_scores. */
static phi_line line_of(const phi_newton *newton)
{
    const phi_search *search = newton->search;
    const double *direction = newton->direction, twice = 2 * search->lambda;
    const double tilt = newton->tilt ? phi_dot(newton->tilt, direction, search->width + 1) : 0;
    return (phi_line){&newton->function, newton->scores, search->other_scores.values,
                      twice * phi_dot(search->point, direction, search->width) + tilt,
                      twice * phi_dot(direction, direction, search->width)};
}

static phi_status search_line(phi_newton *newton, const phi_line *line, double slope)
{
    phi_search *search = newton->search;
    const phi_line_goal goal = {slope, 1, LINE_ACCURACY, 0};
    double loss;
    if (!(slope < 0)) return PHI_OK;
    PHI_TRY(phi_line_search(search->context, line, goal, &newton->length, &loss));
    if (newton->length == 0) return PHI_OK;
    newton->loss = loss;
    newton->fresh = false;
    phi_add_multiple(search->point, newton->length, newton->direction, search->width + 1);
    PHI_RUN(search->context, combine, newton->scores, 1, newton->scores, newton->length,
            phi_in_use(newton, search->other_scores));
    return phi_newton_differentiate(newton);
}

/* One read of the rows gives the scores, the loss and the gradient at the end of a whole step. */
static phi_status look_ahead(phi_newton *newton, const phi_line *line, double *gain, double *slope)
{
    phi_search *search = newton->search;
    const int64_t width = search->width;
    phi_copy_point(search, search->other_point, search->point);
    phi_add_multiple(search->other_point, 1, newton->direction, width + 1);
    PHI_TRY(phi_upload(search->context, search->coefficients, search->other_point));
    PHI_TRY(search->features->ops->risk(search->features, &newton->function, search->coefficients,
                                        search->sums, search->other_scores));
    PHI_TRY(phi_download(search->context, search->host_sums, search->sums));
    *gain = newton->loss - search->host_sums[width + PHI_SUM_LOSS] - line->slope -
            line->curvature / 2 + VALUE_NOISE * size_of(newton);
    *slope =
        phi_dot(search->host_sums, newton->direction, width + 1) + line->slope + line->curvature;
    return PHI_OK;
}

static phi_status go_ahead(phi_newton *newton)
{
    phi_search *search = newton->search;
    newton->length = 1;
    newton->loss = search->host_sums[search->width + PHI_SUM_LOSS];
    newton->fresh = true;
    phi_copy_point(search, search->point, search->other_point);
    PHI_RUN(search->context, copy, newton->scores, search->other_scores);
    return complete_gradient(newton, 1, search->host_sums);
}

/* The scores ahead still give those of the direction, unless it is lost in their rounding. */
static phi_status stay_behind(phi_newton *newton, double change)
{
    phi_search *search = newton->search;
    const phi_array ahead = search->other_scores;
    if (fabs(change) <= VALUE_NOISE * size_of(newton))
        return phi_search_scores(search, newton->direction, ahead);
    PHI_RUN(search->context, combine, ahead, 1, ahead, -1, newton->scores);
    return PHI_OK;
}

static phi_status try_whole_step(phi_newton *newton, const phi_line *line, double slope)
{
    double gain, end_slope;
    PHI_TRY(look_ahead(newton, line, &gain, &end_slope));
    if (fabs(end_slope) <= -WHOLE_STEP_SLOPE * slope && gain >= -WHOLE_STEP_GAIN * slope)
        return go_ahead(newton);
    PHI_TRY(stay_behind(newton, slope));
    PHI_TRY(search_line(newton, line, slope));
    /* The direction's scores were a difference, so the step multiplies any drift by its length. */
    return newton->length > LONG_STEP ? phi_newton_refresh(newton) : PHI_OK;
}

static void watch_for_stall(phi_newton *newton)
{
    const phi_search *search = newton->search;
    phi_stall_watch *stall = &newton->stall;
    const double share = fmax(PROGRESS_SHARE * search->tolerance, VALUE_NOISE);
    const bool banded = newton->function.loss.tau > 0;
    stall->decrease += newton->decrease;
    stall->idle_steps++;
    /* A step that is lost in the rounding of the scores promises the same decrease for ever. */
    const double enough =
        share * (banded ? newton->size : phi_search_scale(search, search->objective));
    const bool borne_out = banded || newton->narrowed ||
                           search->objective < fmin(stall->objective - enough, stall->promised);
    if ((borne_out && stall->decrease > enough) || newton->mismatch < stall->least_mismatch / 2)
        *stall =
            (phi_stall_watch){0, newton->mismatch, 0, fmin(stall->objective, search->objective), 0};
    stall->promised = search->objective - KEPT_SHARE * newton->decrease;
}

static phi_status move(phi_newton *newton, bool whole_first)
{
    phi_search *search = newton->search;
    const double slope = phi_dot(newton->gradient, newton->direction, search->width + 1);
    const double mismatch = newton->mismatch;
    const phi_line line = line_of(newton);
    phi_copy_point(search, newton->earlier_gradient, newton->gradient);
    newton->length = 0;
    if (slope < 0 && whole_first) {
        PHI_TRY(try_whole_step(newton, &line, slope));
    } else if (slope < 0) {
        PHI_TRY(
            phi_search_scores(search, newton->direction, phi_in_use(newton, search->other_scores)));
        PHI_TRY(search_line(newton, &line, slope));
    }
    newton->decrease = newton->length > 0 ? -slope * newton->length / 2 : 0;
    newton->contraction = newton->mismatch / mismatch;
    watch_for_stall(newton);
    return PHI_OK;
}

phi_status phi_newton_step(phi_newton *newton)
{
    const bool plain = newton->function.loss.tau == 0;
    bool abandoned = false;
    PHI_TRY(
        PHI_INTERRUPTIBLE(newton->search->problem, phi_newton_find_direction(newton), &abandoned));
    if (abandoned) {
        newton->factor.ready = false;
        newton->length = newton->decrease = 0;
        return PHI_OK;
    }
    PHI_TRY(move(newton,
                 plain && !newton->narrowed && fabs(newton->length - 1) <= 2 * WHOLE_STEP_SLOPE));
    if (!plain && newton->method == PHI_SOLVER_NEWTON)
        phi_halo_adapt(&newton->halo, newton->length, newton->decrease);
    if (newton->length >= SHORT_STEP) newton->factor.damping *= DAMPING_FALL;
    if (newton->stall.idle_steps > 0) newton->factor.damping = 0;
    if (plain && newton->method != PHI_SOLVER_NEWTON_CG)
        phi_lbfgs_remember(&newton->lbfgs, newton->length, newton->direction,
                           newton->earlier_gradient, newton->gradient);
    if (newton->length == 0) newton->lbfgs.count = 0;
    newton->search->report->iterations++;
    /* Some of the rows give no objective to announce, but the caller may still want to cancel. */
    return newton->narrowed ? phi_search_pulse(newton->search) : PHI_OK;
}

phi_status phi_newton_jump(phi_newton *newton)
{
    phi_search *search = newton->search;
    const phi_line line = line_of(newton);
    double gain, end_slope;
    if (isnan(newton->loss))
        PHI_TRY(phi_summed_loss(search->context, &newton->function, newton->scores, &newton->loss));
    PHI_TRY(look_ahead(newton, &line, &gain, &end_slope));
    if (gain >= 0) {
        PHI_TRY(go_ahead(newton));
        if (newton->function.loss.tau == 0) return PHI_OK;
        PHI_RUN(search->context, row_map, &newton->function, search->rows, newton->scores.values,
                NULL, search->duals.values, NULL, NULL);
        return PHI_OK;
    }
    phi_probe here;
    PHI_TRY(stay_behind(newton, gain));
    PHI_TRY(phi_line_probe(search->context, &line, 0, &here));
    newton->length = 0;
    PHI_TRY(search_line(newton, &line, here.slope));
    return newton->length == 0 ? phi_newton_differentiate(newton) : PHI_OK;
}

bool phi_newton_stalled(const phi_newton *newton)
{
    int64_t limit = NEWTON_IDLE_STEPS;
    if (newton->length > 0 && newton->method == PHI_SOLVER_NEWTON_CG) limit = CG_IDLE_STEPS;
    if (newton->length > 0 && newton->method == PHI_SOLVER_LBFGS) limit = LBFGS_IDLE_STEPS;
    return newton->stall.idle_steps >= limit;
}
