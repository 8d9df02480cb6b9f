/* The augmented Lagrangian of a kinked loss, as in methods/newton/lagrangian.h.
 *
 * A dual a uses the part tau a of the quadratic zone. Where the rows can be fitted almost exactly
 * the duals are tiny, and a tau that suits their bounds would leave Newton's method no room. So
 * what is controlled is the width that a usual dual uses, and tau follows from it. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/objective/line_search.h"

/* The width falls by the first factor at an update, unless the slack fell by the second without
 * that. A smaller one saves updates, and costs Newton steps after each. */
static const double NARROWING = 0.3, QUICK_FALL = 0.1;
/* It rises by this factor when rounding in the scores, which reaches the duals divided by tau, is
 * all that is left. */
static const double WIDENING = 30;
/* Between updates, tau is raised once the duals use under this share of the width. */
static const double LEAST_USE = 0.03;
/* A smooth hinge acts like a kink once they use under this share of the scores' scale. */
static const double SHARP_USE = 1e-3;
/* Cut bounds lie this many times above the usual dual. More hurries the updates. */
static const double HEADROOM = 3;
/* The damping at the start: few rows have curvature, so the Hessian is often singular. */
static const double FIRST_DAMPING = 1e-4;

static const phi_moments *moments_of(const phi_proximal *newton)
{
    return &newton->features->problem->moments;
}

/* The usual dual is sum s a^2 / sum s |a|. At the optimum sum s a f is about the penalty, which
 * still tells the duals' size when a step has made them all 0. */
static phi_status measure_duals(phi_proximal *newton, phi_dual_sums *sums)
{
    phi_smoothing *smoothing = &newton->smoothing;
    const phi_subproblem *sub = &newton->set->sub;
    const phi_row_function square = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                                     .weights = newton->function.weights};
    double squares;
    PHI_TRY(phi_sum_slack(&smoothing->rows, sums));
    PHI_TRY(phi_summed_loss(newton->context, &square, newton->duals, &squares));
    const double mass = fmax(sums->positive + sums->negative,
                             phi_penalty_value(&sub->penalty, sub->point) / smoothing->scale);
    smoothing->usual_dual =
        mass > 0 ? fmax(squares / mass, mass / moments_of(newton)->total_weight) : 1;
    return PHI_OK;
}

phi_status phi_measure_smoothing(phi_proximal *newton)
{
    phi_smoothing *smoothing = &newton->smoothing;
    phi_scored_rows cut = smoothing->rows;
    phi_loss_shape *loss = &cut.function.loss;
    phi_dual_sums sums;
    PHI_TRY(measure_duals(newton, &sums));
    smoothing->slack = smoothing->cut_slack = smoothing->on ? sums.slack : 0;
    const double bound = HEADROOM * smoothing->usual_dual;
    if (!smoothing->on || bound >= fmax(loss->high, -loss->low)) return PHI_OK;
    loss->low = fmax(loss->low, -bound);
    loss->high = fmin(loss->high, bound);
    PHI_TRY(phi_sum_slack(&cut, &sums));
    smoothing->cut_slack = sums.slack;
    return PHI_OK;
}

/* The duals become the multipliers. */
static phi_status update(phi_proximal *newton)
{
    phi_smoothing *smoothing = &newton->smoothing;
    const phi_moments *moments = moments_of(newton);
    const double tau = smoothing->width * smoothing->scale / smoothing->usual_dual;
    PHI_RUN(newton->context, copy, smoothing->multipliers, newton->duals);
    newton->function.multipliers = smoothing->multipliers.values;
    newton->function.loss = phi_loss_augmented(smoothing->rows.function.loss, tau);
    newton->damping.least_curvature = newton->function.loss.inverse_width * moments->total_weight /
                                      (double)moments->weighted_rows;
    newton->undamped = false;
    return phi_summed_loss(newton->context, &newton->function, newton->scores, &newton->loss);
}

phi_status phi_begin_smoothing(phi_proximal *newton, double width)
{
    phi_smoothing *smoothing = &newton->smoothing;
    phi_dual_sums sums;
    smoothing->on = true;
    smoothing->width = width;
    smoothing->least_width = 0;
    smoothing->slack_at_update = 0;
    newton->damping.share = FIRST_DAMPING;
    PHI_TRY(measure_duals(newton, &sums));
    return update(newton);
}

bool phi_zone_is_unused(const phi_proximal *newton)
{
    const phi_smoothing *smoothing = &newton->smoothing;
    const double used = smoothing->usual_dual / newton->function.loss.inverse_width;
    if (smoothing->on) return used < LEAST_USE * smoothing->width * smoothing->scale;
    return newton->function.loss.margin && used < SHARP_USE * smoothing->scale;
}

phi_status phi_restore_width(phi_proximal *newton)
{
    return newton->smoothing.on ? update(newton) : phi_begin_smoothing(newton, NARROWING);
}

phi_status phi_narrow_smoothing(phi_proximal *newton)
{
    phi_smoothing *smoothing = &newton->smoothing;
    if (!(smoothing->cut_slack < QUICK_FALL * smoothing->slack_at_update))
        smoothing->width = fmax(NARROWING * smoothing->width, smoothing->least_width);
    smoothing->slack_at_update = smoothing->cut_slack;
    return update(newton);
}

phi_status phi_widen_smoothing(phi_proximal *newton)
{
    phi_smoothing *smoothing = &newton->smoothing;
    smoothing->width = smoothing->least_width = fmin(WIDENING * smoothing->width, 1);
    return update(newton);
}
