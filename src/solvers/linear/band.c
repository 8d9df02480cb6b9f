/* The band into which the augmented Lagrangian rounds a kink: its place, width and multipliers. */
#include "solvers/linear/lagrangian.h"

static const double AIM_SHARE = 0.1;  /* of the tolerance */
static const double USED_SHARE = 0.5; /* of their bound: smaller duals stretch the band */

/* Move the kinks this far towards the side where the loss is 0. */
static phi_loss_shape aimed(phi_loss_shape loss, double distance)
{
    if (loss.margin) loss.kink += distance;
    loss.epsilon = fmax(loss.epsilon - distance, 0);
    return loss;
}

double phi_band_width(const phi_lagrangian *lagrangian)
{
    const phi_loss_shape *loss = &lagrangian->newton->function.loss;
    return loss->high * (loss->smoothing + lagrangian->tau);
}

phi_status phi_band_set(phi_lagrangian *lagrangian, double aim)
{
    phi_newton *newton = lagrangian->newton;
    const phi_loss_shape loss = aimed(newton->search->function.loss, aim);
    newton->function.loss = phi_loss_augmented(loss, lagrangian->stretch * lagrangian->tau);
    return phi_newton_restart(newton);
}

phi_status phi_band_guess_multipliers(phi_lagrangian *lagrangian, double tau)
{
    phi_search *search = lagrangian->newton->search;
    phi_row_function centred = search->function;
    const double half_width = tau * centred.loss.high / 2;
    centred.loss = phi_loss_augmented(aimed(centred.loss, half_width), tau);
    PHI_RUN(search->context, row_map, &centred, search->rows, search->scores.values, NULL,
            lagrangian->multipliers.values, NULL, NULL);
    return PHI_OK;
}

void phi_band_forget_updates(phi_lagrangian *lagrangian)
{
    lagrangian->slack_at_update = lagrangian->least_excess = lagrangian->refuted = INFINITY;
    lagrangian->idle_updates = lagrangian->steps_since_update = 0;
}

/* Where the rows can be fitted almost exactly, the duals are tiny, and so is the part of the band
 * that they use. It must stay wide enough for Newton's method and for rounding. */
static phi_status stretch_band(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const phi_array duals = phi_in_use(newton, search->duals);
    const phi_array squares = phi_in_use(newton, search->factors);
    double second, fourth;
    PHI_RUN(search->context, map, PHI_MAP_PRODUCT, squares, duals, duals);
    PHI_TRY(phi_search_dot(search, squares, phi_no_array(), &second));
    PHI_TRY(phi_search_dot(search, squares, squares, &fourth));
    if (isnormal(fourth))
        lagrangian->stretch = fmax(USED_SHARE * search->function.loss.high * sqrt(second / fourth),
                                   lagrangian->stretch);
    return PHI_OK;
}

phi_status phi_band_update(phi_lagrangian *lagrangian, double tau)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const int64_t rows = newton->scores.rows;
    const double excess = lagrangian->sums.slack;
    lagrangian->idle_updates++;
    lagrangian->steps_since_update = 0;
    if (excess < lagrangian->least_excess / 2) {
        lagrangian->least_excess = excess;
        lagrangian->idle_updates = 0;
    }
    lagrangian->tau = tau;
    lagrangian->slack_at_update = lagrangian->sums.slack;
    PHI_RUN(search->context, copy, phi_vector(search->context, newton->function.multipliers, rows),
            phi_row_range(search->duals, 0, rows));
    PHI_TRY(stretch_band(lagrangian));
    const double mass = lagrangian->sums.positive + lagrangian->sums.negative;
    const double budget = AIM_SHARE * phi_search_allowance(search, search->objective);
    const double most = AIM_SHARE * search->tolerance * search->residual_scale;
    return phi_band_set(lagrangian, fmin(budget / mass, most));
}
