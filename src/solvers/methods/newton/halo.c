/* Under the augmented Lagrangian only the rows in the band have curvature. Where they span too few
 * directions, Newton's step runs into the next row and ends almost at once. So after short steps
 * the Hessian gives the rows around the band some curvature too, which falls with the square of
 * their distance, as an interior-point method's would. The function itself is unchanged. */
#include "solvers/methods/newton/newton.h"

static const double SHORT_STEP = 0.1, LONG_STEP = 1.05;
static const double FIRST_STRENGTH = 0.01, LEAST_STRENGTH = 1e-4, MOST_STRENGTH = 1;
static const double STRENGTHENING = 3, FADING = 0.5;

void phi_halo_adapt(phi_halo *halo, double length, double decrease)
{
    if (length < SHORT_STEP)
        halo->strength = fmin(fmax(STRENGTHENING * halo->strength, FIRST_STRENGTH), MOST_STRENGTH);
    if (length > LONG_STEP) halo->strength /= STRENGTHENING;
    if (halo->strength < LEAST_STRENGTH || length == 0) halo->strength = 0;
    halo->decrease = fmax(FADING * halo->decrease, decrease);
}

/* Of the distance at which a row keeps half the band's curvature, as a change of its dual. */
static double squared_core(const phi_newton *newton)
{
    const phi_search *search = newton->search;
    const phi_moments *moments = &search->problem->moments;
    const double mean_weight = moments->total_weight / (double)moments->weighted_rows;
    const double barrier = newton->halo.strength * newton->halo.decrease / (double)search->width;
    return barrier / mean_weight * newton->function.loss.inverse_width;
}

/* out = how far each row's dual would lie beyond its bounds if it had none; and, inside the tube of
 * the epsilon-insensitive loss, how far it is from leaving 0. Only the size matters. */
static phi_status find_distances(phi_newton *newton, phi_array out, phi_array spare)
{
    phi_context *context = newton->search->context;
    const double *scores = newton->scores.values;
    phi_row_function unbounded = newton->function;
    unbounded.loss.low = -(unbounded.loss.high = INFINITY);
    const double tube = unbounded.loss.epsilon * unbounded.loss.inverse_width;
    PHI_RUN(context, row_map, &unbounded, out.rows, scores, NULL, out.values, NULL, NULL);
    if (tube > 0) {
        unbounded.loss.epsilon = 0;
        PHI_RUN(context, row_map, &unbounded, out.rows, scores, NULL, spare.values, NULL, NULL);
        PHI_RUN(context, combine, spare, 1, spare, -1, out);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, spare, spare, spare);
        PHI_RUN(context, map, PHI_MAP_ROOT, spare, spare, phi_no_array());
        PHI_RUN(context, combine, out, 1, out, 1, spare);
        PHI_RUN(context, combine, out, 1, out, -tube, phi_no_array());
    }
    PHI_RUN(context, row_map, &newton->function, out.rows, scores, NULL, spare.values, NULL, NULL);
    PHI_RUN(context, combine, out, 1, out, -1, spare);
    return PHI_OK;
}

phi_status phi_halo_curvatures(phi_newton *newton, phi_array out)
{
    phi_context *context = newton->search->context;
    const phi_array spare = phi_in_use(newton, newton->search->factors);
    const double core = squared_core(newton);
    PHI_TRY(find_distances(newton, out, spare));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, out, out);
    PHI_RUN(context, combine, out, 1, out, core, phi_no_array());

    /* The curvature that the rows outside the band would have inside it. */
    phi_row_function everywhere = newton->function;
    everywhere.loss = phi_loss_widened(everywhere.loss, INFINITY);
    PHI_RUN(context, row_map, &everywhere, out.rows, newton->scores.values, NULL, NULL, NULL,
            spare.values);
    PHI_RUN(context, combine, spare, core, spare, -core, phi_in_use(newton, newton->curvatures));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, out, spare, out);
    return PHI_OK;
}
