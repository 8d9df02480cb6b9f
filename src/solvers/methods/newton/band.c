/* The band into which the augmented Lagrangian rounds a kink: its place, width and multipliers. */
#include "solvers/methods/newton/lagrangian.h"

static const double AIM_SHARE = 0.1;  /* of the tolerance */
static const double USED_SHARE = 0.5; /* of their bound: smaller duals stretch the band */
/* Duals under this share stretch it at once, before the rounding of the scores decides them. */
static const double LOST_SHARE = 1e-6;
/* Cut bounds lie this many times above the duals. More hurries the updates. */
static const double HEADROOM = 3;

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

/* The sum of s |dual|. At the optimum 2 lambda |w|^2 = sum s dual score, which still tells its size
 * when rounding has made every dual 0. */
static double dual_mass(const phi_lagrangian *lagrangian)
{
    const phi_search *search = lagrangian->newton->search;
    return fmax(lagrangian->sums.positive + lagrangian->sums.negative,
                2 * phi_penalty(search, search->point) / search->residual_scale);
}

/* The size of a dual, if one row of the mean weight had all the mass. */
static double lone_dual(const phi_lagrangian *lagrangian)
{
    const phi_moments *moments = &lagrangian->newton->search->problem->moments;
    return dual_mass(lagrangian) * (double)moments->weighted_rows / moments->total_weight;
}

/* Under a band that is stretched 1e20 times, the true loss is that much larger than the function
 * that Newton's method sees, and cannot tell how well that is minimised. So sum it again, with the
 * duals' bounds cut to a little above them all. */
static phi_status sum_with_cut_bounds(phi_lagrangian *lagrangian, phi_row_function function,
                                      phi_dual_sums *sums)
{
    phi_newton *newton = lagrangian->newton;
    const phi_array duals = phi_in_use(newton, newton->search->duals);
    double squares;
    PHI_TRY(phi_search_dot(newton->search, duals, duals, &squares));
    const double share = HEADROOM * fmax(sqrt(squares), lone_dual(lagrangian)) / function.loss.high;
    if (!(share > 0 && share < 1)) return PHI_OK;
    function.loss.low *= share;
    function.loss.high *= share;
    return phi_search_dual_sums(newton->search, &function, newton->scores, sums);
}

phi_status phi_band_measure(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    phi_row_function function = newton->function;
    function.loss = search->function.loss;
    PHI_TRY(phi_search_dual_sums(search, &function, newton->scores, &lagrangian->sums));
    phi_dual_sums cut = lagrangian->sums;
    const bool stretched = lagrangian->stretch > HEADROOM;
    if (stretched) PHI_TRY(sum_with_cut_bounds(lagrangian, function, &cut));
    lagrangian->slack = cut.slack;
    /* No dual of a stretched band is at its bound, so rows outside a working set have no loss. */
    if (stretched || !newton->narrowed)
        newton->size = cut.loss + phi_penalty(search, search->point);
    return PHI_OK;
}

bool phi_band_is_lost(const phi_lagrangian *lagrangian)
{
    const phi_newton *newton = lagrangian->newton;
    const double used = lone_dual(lagrangian) * lagrangian->stretch;
    return !newton->narrowed && used > 0 && used < LOST_SHARE * newton->search->function.loss.high;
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
    const double usual =
        phi_band_is_lost(lagrangian) ? lone_dual(lagrangian) : sqrt(fourth / second);
    if (!isnormal(usual)) return PHI_OK;
    const double stretch =
        fmax(USED_SHARE * search->function.loss.high / usual, lagrangian->stretch);
    lagrangian->least_tau *= lagrangian->stretch / stretch;
    lagrangian->stretch = stretch;
    return PHI_OK;
}

phi_status phi_band_update(phi_lagrangian *lagrangian, double tau)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const int64_t rows = newton->scores.rows;
    const double excess = lagrangian->slack;
    lagrangian->idle_updates++;
    lagrangian->steps_since_update = 0;
    if (excess < lagrangian->least_excess / 2) {
        lagrangian->least_excess = excess;
        lagrangian->idle_updates = 0;
    }
    lagrangian->tau = tau;
    lagrangian->slack_at_update = lagrangian->slack;
    PHI_RUN(search->context, copy, phi_vector(search->context, newton->function.multipliers, rows),
            phi_row_range(search->duals, 0, rows));
    PHI_TRY(stretch_band(lagrangian));
    const double budget = AIM_SHARE * phi_search_allowance(search, search->objective);
    const double most = AIM_SHARE * search->tolerance * search->residual_scale;
    return phi_band_set(lagrangian, fmin(budget / dual_mass(lagrangian), most));
}
