/* The quadratic zone of the augmented Lagrangian: its place, its width and its multipliers. */
#include "solvers/methods/newton/lagrangian.h"

/* The share of the tolerance that moving the kinks may cost. More outruns coarser rounding. */
static const double SHIFT_SHARE = 0.1;
/* Duals under the first share of their bound stretch tau at an update. Under the second they do so
 * at once, before the rounding of the scores decides them. */
static const double USED_SHARE = 0.5, TINY_SHARE = 1e-6;
/* Cut bounds lie this many times above the duals. More hurries the updates. */
static const double HEADROOM = 3;

/* Move the kinks this far towards the side where the loss is 0. */
static phi_loss_shape shifted(phi_loss_shape loss, double distance)
{
    if (loss.margin) loss.kink += distance;
    loss.epsilon = fmax(loss.epsilon - distance, 0);
    return loss;
}

double phi_smoothing_width(const phi_lagrangian *lagrangian)
{
    const phi_loss_shape *loss = &lagrangian->newton->function.loss;
    return phi_largest_dual(loss) * (loss->smoothing + lagrangian->tau);
}

phi_status phi_smoothing_set(phi_lagrangian *lagrangian, double shift)
{
    phi_newton *newton = lagrangian->newton;
    const phi_loss_shape loss = shifted(newton->primal->problem.loss, shift);
    newton->function.loss = phi_loss_augmented(loss, lagrangian->stretch * lagrangian->tau);
    return phi_newton_restart(newton);
}

phi_status phi_smoothing_guess_multipliers(phi_lagrangian *lagrangian, double tau)
{
    const phi_newton *newton = lagrangian->newton;
    phi_row_function centred = newton->primal->rows.function;
    centred.loss = phi_loss_augmented(shifted(centred.loss, tau * centred.loss.high / 2), tau);
    centred.multipliers = lagrangian->multipliers.values;
    PHI_RUN(newton->context, fill, lagrangian->multipliers,
            centred.loss.margin ? 0 : (centred.loss.low + centred.loss.high) / 2);
    PHI_RUN(newton->context, row_map, &centred, newton->scores.rows, newton->scores.values, NULL,
            lagrangian->multipliers.values, NULL, NULL);
    return PHI_OK;
}

void phi_smoothing_forget_updates(phi_lagrangian *lagrangian)
{
    lagrangian->slack_at_update = lagrangian->least_slack = lagrangian->refuted = INFINITY;
    lagrangian->idle_updates = lagrangian->steps_since_update = 0;
}

/* The sum of s |dual|. At the optimum 2 l2 |w|^2 = sum s dual score, which still tells its size
 * when rounding has made every dual 0. */
static double dual_mass(const phi_lagrangian *lagrangian)
{
    const phi_iterate *at = &lagrangian->newton->at;
    return fmax(lagrangian->sums.positive + lagrangian->sums.negative,
                2 * phi_iterate_penalty(at) / at->residual_scale);
}

/* The size of a dual, if one row of the mean weight had all the mass. */
static double lone_dual(const phi_lagrangian *lagrangian)
{
    const phi_moments *moments = &lagrangian->newton->primal->problem.moments;
    return dual_mass(lagrangian) * (double)moments->weighted_rows / moments->total_weight;
}

/* Where tau is stretched 1e20 times, the true loss is that much larger than the function that
 * Newton's method sees, and cannot tell how well that is minimised. So sum it again, with the
 * duals' bounds cut to a little above them all. */
static phi_status sum_with_cut_bounds(phi_lagrangian *lagrangian, phi_scored_rows rows,
                                      phi_dual_sums *sums)
{
    phi_loss_shape *loss = &rows.function.loss;
    double squares;
    PHI_TRY(phi_primal_dot(lagrangian->newton->primal, rows.duals, rows.duals, &squares));
    const double bound = HEADROOM * fmax(sqrt(squares), lone_dual(lagrangian));
    if (!(bound > 0 && bound < phi_largest_dual(loss))) return PHI_OK;
    loss->low = fmax(loss->low, -bound);
    loss->high = fmin(loss->high, bound);
    return phi_sum_slack(&rows, sums);
}

phi_status phi_smoothing_measure(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_scored_rows rows = {newton->context, newton->function, newton->scores,
                            .duals = phi_in_use(newton, newton->at.duals)};
    rows.function.loss = newton->primal->problem.loss;
    PHI_TRY(phi_sum_slack(&rows, &lagrangian->sums));
    phi_dual_sums cut = lagrangian->sums;
    const bool stretched = lagrangian->stretch > HEADROOM;
    if (stretched) PHI_TRY(sum_with_cut_bounds(lagrangian, rows, &cut));
    lagrangian->slack = cut.slack;
    /* With tau stretched no dual is at its bound, so rows outside a working set have no loss. */
    if (stretched || !newton->narrowed)
        newton->magnitude = cut.loss + phi_iterate_penalty(&newton->at);
    if (!newton->narrowed) phi_iterate_note(&newton->at, lagrangian->sums.loss);
    return PHI_OK;
}

bool phi_smoothing_is_too_narrow(const phi_lagrangian *lagrangian)
{
    const phi_newton *newton = lagrangian->newton;
    const double used = lone_dual(lagrangian) * lagrangian->stretch;
    return !newton->narrowed && used > 0 &&
           used < TINY_SHARE * phi_largest_dual(&newton->function.loss);
}

/* Where the rows can be fitted almost exactly, the duals are tiny, and so is the part of the zone
 * that they use. It must stay wide enough for Newton's method and for rounding. */
static phi_status stretch_tau(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    const phi_array duals = phi_in_use(newton, newton->at.duals);
    const phi_array squares = phi_in_use(newton, newton->spare);
    double second, fourth;
    PHI_RUN(newton->context, map, PHI_MAP_PRODUCT, squares, duals, duals);
    PHI_TRY(phi_primal_dot(newton->primal, squares, phi_no_array(), &second));
    PHI_TRY(phi_primal_dot(newton->primal, squares, squares, &fourth));
    const double usual =
        phi_smoothing_is_too_narrow(lagrangian) ? lone_dual(lagrangian) : sqrt(fourth / second);
    if (!isnormal(usual)) return PHI_OK;
    const double stretch =
        fmax(USED_SHARE * phi_largest_dual(&newton->function.loss) / usual, lagrangian->stretch);
    lagrangian->least_tau *= lagrangian->stretch / stretch;
    lagrangian->stretch = stretch;
    return PHI_OK;
}

phi_status phi_smoothing_update(phi_lagrangian *lagrangian, double tau)
{
    phi_newton *newton = lagrangian->newton;
    const phi_iterate *at = &newton->at;
    lagrangian->idle_updates++;
    lagrangian->steps_since_update = 0;
    if (lagrangian->slack < lagrangian->least_slack / 2) {
        lagrangian->least_slack = lagrangian->slack;
        lagrangian->idle_updates = 0;
    }
    lagrangian->tau = tau;
    lagrangian->slack_at_update = lagrangian->slack;
    PHI_RUN(newton->context, copy,
            phi_vector(newton->context, newton->function.multipliers, newton->scores.rows),
            phi_in_use(newton, at->duals));
    PHI_TRY(stretch_tau(lagrangian));
    const double reach = fmin(phi_iterate_scale(at) / dual_mass(lagrangian), at->residual_scale);
    return phi_smoothing_set(lagrangian, SHIFT_SHARE * at->tolerance * reach);
}
