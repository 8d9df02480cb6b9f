#include "solvers/methods/newton/newton.h"

#include "solvers/objective/line_search.h"

#include <float.h>

/* A whole step costs one pass, and a searched one two. It stands if it leaves at most this share of
 * the slope, and gains this share of the decrease that the slope promised. */
static const double WHOLE_STEP_SLOPE = 0.4, WHOLE_STEP_GAIN = 0.1;
/* The share of the slope that a line search may leave. Less costs probes, and saves few steps. */
static const double LINE_ACCURACY = 0.02;
/* A longer step multiplies the rounding of the scores so much that they are worth a new pass. */
static const double LONG_STEP = 100;
static const double VALUE_NOISE = 64 * DBL_EPSILON; /* the relative error of a summed loss */

/* A factor's damping falls after each step that was not cut short, and ends before it can stall. */
static const double SHORT_STEP = 0.6, DAMPING_FALL = 0.1;

/* Progress is halving the mismatch; or lowering the objective by this share of the tolerance, and
 * by this share of what the step promised. Larger shares give up sooner. */
static const double PROGRESS_SHARE = 1e-4, KEPT_SHARE = 0.1;
/* The steps with no progress that end a search: more where each is cheaper and gains less. */
enum { NEWTON_IDLE_STEPS = 4, CG_IDLE_STEPS = 10, LBFGS_IDLE_STEPS = 500 };

phi_status phi_newton_create(phi_operator *features, phi_solver method, phi_newton *newton)
{
    phi_context *context = newton->context = features->problem->context;
    const int64_t size = newton->size = features->width + 1;
    PHI_TRY(phi_iterate_create(features, &newton->at));
    newton->primal = &newton->at.primal;
    newton->method = method;
    newton->curvatures = newton->primal->rows.duals;
    newton->trial_scores = newton->primal->rows.scores;
    newton->spare = newton->primal->rows.spare;
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->gradient));
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->earlier_gradient));
    PHI_TRY(PHI_NEW_HOST(context, size, &newton->direction));
    PHI_TRY(phi_newton_cg_create(&newton->at, &newton->cg));
    if (method == PHI_SOLVER_NEWTON_CG) return PHI_OK;
    PHI_TRY(phi_lbfgs_create(context, size, &newton->lbfgs));
    if (method == PHI_SOLVER_LBFGS) return PHI_NEW_HOST(context, size, &newton->diagonal);
    return phi_factor_create(&newton->at, &newton->factor);
}

void phi_newton_reset(phi_newton *newton)
{
    newton->function = newton->primal->rows.function;
    newton->scores = newton->at.scores;
    newton->length = 1;
    newton->magnitude = newton->at.objective;
    newton->barrier = (phi_barrier){0};
    newton->outdated = newton->predicted = false;
    newton->passes_at_factor = phi_passes_made(newton);
    if (newton->factor.prepared && !phi_has_constant_curvature(&newton->function.loss))
        phi_factor_forget(&newton->factor);
}

/* Add the other terms to the rows' gradient, which is `sign` times primal->host_sums. */
static phi_status complete_gradient(phi_newton *newton, double sign)
{
    const phi_primal *primal = newton->primal;
    double *gradient = newton->gradient;
    for (int64_t j = 0; j < newton->size; j++) gradient[j] = sign * primal->host_sums[j];
    phi_penalty_add_gradient(&primal->penalty, 1, newton->at.point, gradient);
    if (newton->tilt) phi_add_multiple(gradient, 1, newton->tilt, newton->size);
    if (!primal->problem.options.intercept) gradient[primal->width] = 0;
    newton->mismatch = phi_penalty_mismatch(&primal->penalty, gradient);
    newton->outdated = newton->predicted = false;
    if (isfinite(phi_dot(gradient, gradient, newton->size))) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the gradient overflows; rescale or standardise the data");
}

phi_status phi_newton_take_gradient(phi_newton *newton, phi_array weighted_duals)
{
    PHI_TRY(phi_primal_adjoint(newton->primal, weighted_duals, newton->primal->host_sums));
    return complete_gradient(newton, -1);
}

phi_status phi_newton_differentiate(phi_newton *newton)
{
    const bool weighted = newton->function.weights;
    const phi_array factors = phi_in_use(newton, weighted ? newton->spare : newton->at.duals);
    PHI_RUN(newton->context, row_map, &newton->function, factors.rows, newton->scores.values, NULL,
            newton->at.duals.values, weighted ? factors.values : NULL, NULL);
    return phi_newton_take_gradient(newton, factors);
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
    PHI_TRY(phi_iterate_refresh(&newton->at));
    newton->loss = phi_is_augmented(newton) ? NAN : newton->at.loss;
    return phi_newton_differentiate(newton);
}

static double noise_of(const phi_newton *newton)
{
    return VALUE_NOISE * (phi_is_augmented(newton) ? newton->magnitude : newton->at.objective);
}

/* The line along the direction, whose scores are to be in newton->trial_scores. */
static phi_line line_of(const phi_newton *newton)
{
    const phi_penalty *penalty = &newton->primal->penalty;
    const double *direction = newton->direction;
    const double tilt = newton->tilt ? phi_dot(newton->tilt, direction, newton->size) : 0;
    return (phi_line){&newton->function, newton->scores, newton->trial_scores.values,
                      phi_penalty_slope(penalty, newton->at.point, direction) + tilt,
                      phi_penalty_slope(penalty, direction, direction)};
}

static phi_status search_line(phi_newton *newton, const phi_line *line, double slope)
{
    const phi_line_goal goal = {slope, 1, LINE_ACCURACY, 0};
    double loss;
    if (!(slope < 0)) return PHI_OK;
    PHI_TRY(phi_line_search(newton->context, line, goal, &newton->length, &loss));
    if (newton->length == 0) return PHI_OK;
    newton->loss = loss;
    newton->at.fresh = false;
    phi_add_multiple(newton->at.point, newton->length, newton->direction, newton->size);
    PHI_RUN(newton->context, combine, newton->scores, 1, newton->scores, newton->length,
            phi_in_use(newton, newton->trial_scores));
    return phi_newton_differentiate(newton);
}

/* One read of the rows gives the scores, the loss and the gradient at the end of a whole step. */
static phi_status look_ahead(phi_newton *newton, const phi_line *line, double *gain, double *slope)
{
    phi_primal *primal = newton->primal;
    phi_copy_vector(primal->host_point, newton->at.point, newton->size);
    phi_add_multiple(primal->host_point, 1, newton->direction, newton->size);
    PHI_TRY(phi_upload(newton->context, primal->coefficients, primal->host_point));
    PHI_TRY(primal->features->ops->risk(primal->features, &newton->function, primal->coefficients,
                                        primal->sums, newton->trial_scores));
    PHI_TRY(phi_download(newton->context, primal->host_sums, primal->sums));
    *gain = newton->loss - primal->host_sums[primal->width + PHI_SUM_LOSS] - line->slope -
            line->curvature / 2 + noise_of(newton);
    *slope =
        phi_dot(primal->host_sums, newton->direction, newton->size) + line->slope + line->curvature;
    return PHI_OK;
}

static phi_status accept_whole_step(phi_newton *newton)
{
    const phi_primal *primal = newton->primal;
    newton->length = 1;
    newton->loss = primal->host_sums[primal->width + PHI_SUM_LOSS];
    newton->at.fresh = true;
    phi_copy_vector(newton->at.point, primal->host_point, newton->size);
    PHI_RUN(newton->context, copy, newton->scores, newton->trial_scores);
    return complete_gradient(newton, 1);
}

/* The scores ahead still give those of the direction, unless it is lost in their rounding. */
static phi_status reject_whole_step(phi_newton *newton, double change)
{
    const phi_array ahead = newton->trial_scores;
    if (fabs(change) <= noise_of(newton))
        return phi_primal_scores(newton->primal, newton->direction, ahead);
    PHI_RUN(newton->context, combine, ahead, 1, ahead, -1, newton->scores);
    return PHI_OK;
}

static phi_status try_whole_step(phi_newton *newton, const phi_line *line, double slope)
{
    double gain, end_slope;
    PHI_TRY(look_ahead(newton, line, &gain, &end_slope));
    if (fabs(end_slope) <= -WHOLE_STEP_SLOPE * slope && gain >= -WHOLE_STEP_GAIN * slope)
        return accept_whole_step(newton);
    PHI_TRY(reject_whole_step(newton, slope));
    PHI_TRY(search_line(newton, line, slope));
    return newton->length > LONG_STEP ? phi_newton_refresh(newton) : PHI_OK;
}

/* `objective` is that before the step. */
static void watch_for_stall(phi_newton *newton, double objective)
{
    phi_stall_watch *stall = &newton->stall;
    const double share = fmax(PROGRESS_SHARE * newton->at.tolerance, VALUE_NOISE);
    const bool augmented = phi_is_augmented(newton);
    stall->decrease += newton->decrease;
    stall->idle_steps++;
    /* A step that is lost in the rounding of the scores promises the same decrease for ever. */
    const double enough =
        share * (augmented ? newton->magnitude : phi_primal_scale(newton->primal, objective));
    const bool borne_out = augmented || newton->narrowed ||
                           objective < fmin(stall->objective - enough, stall->promised);
    if ((borne_out && stall->decrease > enough) || newton->mismatch < stall->least_mismatch / 2)
        *stall = (phi_stall_watch){0, newton->mismatch, 0, fmin(stall->objective, objective), 0};
    stall->promised = objective - KEPT_SHARE * newton->decrease;
}

static phi_status move(phi_newton *newton)
{
    const double slope = phi_dot(newton->gradient, newton->direction, newton->size);
    const double mismatch = newton->mismatch, objective = newton->at.objective;
    const phi_line line = line_of(newton);
    const bool whole_first = !phi_is_augmented(newton) && !newton->narrowed &&
                             fabs(newton->length - 1) <= 2 * WHOLE_STEP_SLOPE;
    phi_copy_vector(newton->earlier_gradient, newton->gradient, newton->size);
    newton->length = 0;
    if (slope < 0 && whole_first) {
        PHI_TRY(try_whole_step(newton, &line, slope));
    } else if (slope < 0) {
        PHI_TRY(phi_primal_scores(newton->primal, newton->direction,
                                  phi_in_use(newton, newton->trial_scores)));
        PHI_TRY(search_line(newton, &line, slope));
    }
    newton->decrease = newton->length > 0 ? -slope * newton->length / 2 : 0;
    newton->contraction = newton->mismatch / mismatch;
    watch_for_stall(newton, objective);
    return PHI_OK;
}

phi_status phi_newton_step(phi_newton *newton)
{
    PHI_TRY(phi_newton_find_direction(newton));
    PHI_TRY(move(newton));
    if (phi_is_augmented(newton) && newton->method == PHI_SOLVER_NEWTON)
        phi_barrier_adapt(&newton->barrier, newton->length, newton->decrease);
    if (newton->length >= SHORT_STEP) newton->factor.damping *= DAMPING_FALL;
    if (newton->stall.idle_steps > 0) newton->factor.damping = 0;
    if (!phi_is_augmented(newton) && newton->method != PHI_SOLVER_NEWTON_CG)
        phi_lbfgs_remember(&newton->lbfgs, newton->length, newton->direction,
                           newton->earlier_gradient, newton->gradient);
    if (newton->length == 0) newton->lbfgs.count = 0;
    newton->steps++;
    return PHI_OK;
}

phi_status phi_newton_jump(phi_newton *newton)
{
    const phi_line line = line_of(newton);
    double gain, end_slope;
    if (isnan(newton->loss))
        PHI_TRY(phi_summed_loss(newton->context, &newton->function, newton->scores, &newton->loss));
    PHI_TRY(look_ahead(newton, &line, &gain, &end_slope));
    if (gain >= 0) {
        PHI_TRY(accept_whole_step(newton));
        if (phi_is_augmented(newton))
            PHI_RUN(newton->context, row_map, &newton->function, newton->scores.rows,
                    newton->scores.values, NULL, newton->at.duals.values, NULL, NULL);
        return PHI_OK;
    }
    phi_probe here;
    PHI_TRY(reject_whole_step(newton, gain));
    PHI_TRY(phi_line_probe(newton->context, &line, 0, &here));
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
