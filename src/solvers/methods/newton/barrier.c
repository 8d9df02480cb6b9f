/* Damping for the augmented Lagrangian. Only the rows in the quadratic zone have curvature. Where
 * they span too few directions, a Newton step stops at the next row that it meets. So after short
 * steps the other rows enter the Hessian with the weight
 *
 *     the zone's curvature * core / (core + distance^2),
 *
 * as under an interior-point method's barrier. The function and its gradient are unchanged. */
#include "solvers/methods/newton/newton.h"

/* A step shorter than the first strengthens the barrier, and one longer than the second weakens it,
 * by this factor. A strong barrier gives whole steps, which gain less. */
static const double SHORT_STEP = 0.1, LONG_STEP = 1.05, STRENGTHENING = 3;
/* The core, as a share of a recent decrease: at first, at which it is dropped, and at most. */
static const double FIRST_STRENGTH = 0.01, LEAST_STRENGTH = 1e-4, MOST_STRENGTH = 1;
/* Past decreases fade by this factor a step, so that one short step does not remove the barrier. */
static const double FADING = 0.5;

void phi_barrier_adapt(phi_barrier *barrier, double length, double decrease)
{
    if (length < SHORT_STEP)
        barrier->strength =
            fmin(fmax(STRENGTHENING * barrier->strength, FIRST_STRENGTH), MOST_STRENGTH);
    if (length > LONG_STEP) barrier->strength /= STRENGTHENING;
    if (barrier->strength < LEAST_STRENGTH || length == 0) barrier->strength = 0;
    barrier->decrease = fmax(FADING * barrier->decrease, decrease);
}

/* The square of the distance at which a row keeps half the zone's curvature, as a change of its
 * dual. */
static double core_of(const phi_newton *newton)
{
    const phi_moments *moments = &newton->primal->problem.moments;
    const double mean_weight = moments->total_weight / (double)moments->weighted_rows;
    const double height =
        newton->barrier.strength * newton->barrier.decrease / (double)newton->primal->width;
    return height / mean_weight * newton->function.loss.inverse_width;
}

/* out = how far each row's dual would lie beyond its bounds if it had none; and, inside the tube of
 * the epsilon-insensitive loss, how far it is from leaving 0. Only the size matters. */
static phi_status find_distances(phi_newton *newton, phi_array out, phi_array spare)
{
    phi_context *context = newton->context;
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

phi_status phi_barrier_curvatures(phi_newton *newton, phi_array out)
{
    phi_context *context = newton->context;
    const phi_array spare = phi_in_use(newton, newton->spare);
    const double core = core_of(newton);
    PHI_TRY(find_distances(newton, out, spare));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, out, out);
    PHI_RUN(context, combine, out, 1, out, core, phi_no_array());

    /* The curvature that the rows outside the zone would have inside it. */
    phi_row_function everywhere = newton->function;
    everywhere.loss = phi_loss_widened(everywhere.loss, INFINITY);
    PHI_RUN(context, row_map, &everywhere, out.rows, newton->scores.values, NULL, NULL, NULL,
            spare.values);
    PHI_RUN(context, combine, spare, core, spare, -core, phi_in_use(newton, newton->curvatures));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, out, spare, out);
    return PHI_OK;
}
