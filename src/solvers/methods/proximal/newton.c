#include "solvers/methods/proximal/newton.h"

#include "solvers/objective/line_search.h"

#include <float.h>

/* A whole step is taken if it gives this share of the decrease that its slope promises. */
static const double SUFFICIENT_DECREASE = 0.25;
/* The share of its slope that a shorter step may keep. Less costs probes. */
static const double LINE_ACCURACY = 1e-3;
/* The relative error of a summed objective. */
static const double SUM_NOISE = 16 * DBL_EPSILON;
/* The damping falls by the first factor after a whole step, and rises as much as a step was cut, up
 * to the second. A faster rise cuts fewer steps, and zigzags between the rows at a kink. The least
 * is about the rounding of a Gram matrix. */
static const double DAMPING_FALL = 0.1, DAMPING_RISE = 4, LEAST_DAMPING = 1e-13;
/* A step counts as Newton's own if the damping makes up under this share of its curvature. */
static const double SLIGHT_DAMPING = 0.1;

void phi_proximal_enter(phi_proximal *newton)
{
    phi_working_columns *set = newton->set;
    phi_subproblem *sub = &set->sub;
    const phi_loss_shape *loss = &newton->function.loss;
    const bool intercept = newton->features->problem->options.intercept;
    newton->descended = false;
    set->curvatures = newton->curvatures;
    set->inverse_totals = newton->inverse_totals;
    set->spare = newton->spare;
    set->row_spare = newton->row_spare;
    sub->penalty.l1 = newton->penalty.l1;
    sub->penalty.l2 = newton->penalty.l2;
    sub->bounded_duals =
        loss->form == PHI_FORM_SOFTMAX || (phi_may_need_smoothing(loss) && isfinite(loss->high));
    for (int64_t j = 0; j < sub->size; j++) {
        sub->point[j] = newton->point[set->places[j]];
        if (j < sub->penalty.width)
            sub->thresholds[j] =
                set->sizes[j] > 0 || sub->point[j] != 0 ? sub->penalty.l1 : INFINITY;
        else
            sub->thresholds[j] = intercept ? 0 : INFINITY;
    }
}

/* The curvatures are h = s R, for the probabilities R, so each row's total is s. */
static phi_status map_softmax(phi_proximal *newton)
{
    phi_context *context = newton->context;
    const phi_row_function *function = &newton->function;
    const phi_array none = phi_no_array(), h = newton->curvatures;
    const phi_array weights = phi_vector(context, function->weights, h.rows);
    PHI_RUN(context, block_map, function, newton->scores, none, none, newton->spare, none, none);
    PHI_RUN(context, link, &function->loss, PHI_OUTPUT_PROBABILITIES, function->positives,
            newton->scores, h);
    PHI_RUN(context, fill, newton->inverse_totals, 1);
    if (!function->weights) return PHI_OK;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, h, h, phi_repeated(weights, h));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, newton->inverse_totals, newton->inverse_totals,
            weights);
    return PHI_OK;
}

phi_status phi_proximal_evaluate(phi_proximal *newton)
{
    phi_working_columns *set = newton->set;
    phi_subproblem *sub = &set->sub;
    if (newton->function.loss.form == PHI_FORM_SOFTMAX)
        PHI_TRY(map_softmax(newton));
    else
        PHI_RUN(newton->context, row_map, &newton->function, newton->scores.rows,
                newton->scores.values, NULL, newton->duals.values, newton->spare.values,
                newton->curvatures.values);
    set->dense.formed &= phi_has_constant_curvature(&newton->function.loss);
    PHI_TRY(phi_set_adjoint(set, newton->spare, sub->gradient));
    for (int64_t j = 0; j < sub->size; j++) sub->gradient[j] = -sub->gradient[j];
    phi_penalty_add_gradient(&sub->penalty, 1, sub->point, sub->gradient);
    phi_copy_vector(sub->trial, sub->point, sub->size);
    phi_copy_vector(sub->slope, sub->gradient, sub->size);
    sub->loss = fabs(newton->loss);
    newton->excess = phi_subproblem_excess(sub);
    if (isfinite(phi_dot(sub->gradient, sub->gradient, sub->size))) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "a gradient overflows; rescale or standardise the data");
}

/* Between w and z the L1 norm is at most linear, so the objective along the step is at most a
 * smooth function that agrees with it at both ends. *start_slope is that function's. */
static phi_line line_of(const phi_proximal *newton, double *start_slope)
{
    const phi_subproblem *sub = &newton->set->sub;
    phi_line line = {&newton->function, newton->scores, newton->direction.values, 0, 0};
    *start_slope = 0;
    for (int64_t j = 0; j < sub->size; j++) {
        const double move = sub->trial[j] - sub->point[j];
        *start_slope += sub->gradient[j] * move;
        if (j >= sub->penalty.width) continue;
        const double growth = sub->penalty.l1 * (fabs(sub->trial[j]) - fabs(sub->point[j]));
        *start_slope += growth;
        line.slope += growth + 2 * sub->penalty.l2 * sub->point[j] * move;
        line.curvature += 2 * sub->penalty.l2 * move * move;
    }
    return line;
}

/* newton->direction holds the scores of a whole step's end, or else their change. */
static phi_status move(phi_proximal *newton, double length)
{
    const phi_working_columns *set = newton->set;
    const phi_subproblem *sub = &set->sub;
    newton->fresh = newton->whole;
    if (newton->fresh)
        PHI_RUN(newton->context, copy, newton->scores, newton->direction);
    else
        PHI_RUN(newton->context, combine, newton->scores, 1, newton->scores, length,
                newton->direction);
    for (int64_t j = 0; j < sub->size; j++) {
        const double w = sub->point[j], z = sub->trial[j];
        newton->point[set->places[j]] = sub->point[j] = newton->fresh ? z : w + length * (z - w);
    }
    return PHI_OK;
}

static bool is_damped(const phi_subproblem *sub, double start_slope)
{
    double curvature = 0;
    for (int64_t j = 0; j < sub->size; j++) {
        const double ridge = j < sub->penalty.width ? phi_penalty_curvature(&sub->penalty) : 0;
        curvature += (sub->damping[j] - ridge) * pow(sub->trial[j] - sub->point[j], 2);
    }
    return curvature > SLIGHT_DAMPING * -start_slope;
}

/* The best length up to 1, and the loss there. newton->direction becomes the change of the scores.
 */
static phi_status shorten(phi_proximal *newton, const phi_line *line, double start_slope,
                          double *length, double *loss)
{
    PHI_RUN(newton->context, combine, newton->direction, 1, newton->direction, -1, newton->scores);
    phi_probe end;
    PHI_TRY(phi_line_probe(newton->context, line, 1, &end));
    if (end.slope <= 0 && isfinite(end.value)) return PHI_OK;
    const phi_line_goal goal = {start_slope, 0.5, LINE_ACCURACY, 0};
    PHI_TRY(phi_line_search(newton->context, line, goal, length, loss));
    if (*length > 1) *length = 0; /* against the slope at 1, so rounding decides */
    return PHI_OK;
}

phi_status phi_proximal_step(phi_proximal *newton, double goal)
{
    phi_subproblem *sub = &newton->set->sub;
    double start_slope, loss, length = 1, *damping = &newton->damping.share;
    sub->goal = goal;
    *damping = fmin(fmax(*damping, LEAST_DAMPING), 1);
    PHI_TRY(phi_solve_subproblem(newton->set, newton->damping, &newton->seconds));
    const phi_line line = line_of(newton, &start_slope);
    const double noise = SUM_NOISE * (sub->loss + phi_penalty_value(&sub->penalty, sub->point));
    newton->whole = newton->undamped = false;
    newton->decrease = 0;
    if (!(start_slope < noise)) return PHI_OK;

    PHI_TRY(phi_set_scores(newton->set, sub->trial, newton->direction));
    PHI_TRY(phi_summed_loss(newton->context, &newton->function, newton->direction, &loss));
    const double rise = loss - newton->loss + line.slope + line.curvature / 2;
    newton->whole = rise <= SUFFICIENT_DECREASE * start_slope + noise || -start_slope <= noise;
    newton->undamped = newton->whole && !is_damped(sub, start_slope);
    if (!newton->whole) PHI_TRY(shorten(newton, &line, start_slope, &length, &loss));
    *damping *= newton->whole ? DAMPING_FALL : fmin(1 / length, DAMPING_RISE);
    if (length == 0) return PHI_OK;
    const double decrease =
        newton->loss - loss - length * (line.slope + length * line.curvature / 2);
    newton->decrease = decrease > noise ? decrease : 0;
    newton->descended |= decrease > noise;
    newton->loss = loss;
    return move(newton, length);
}
