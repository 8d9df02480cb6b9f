/* The direction of a Newton step: which method finds it, and when a new factor pays. */
#include "solvers/methods/newton/newton.h"

#include <math.h>

/* An old factor is kept while each step multiplies the mismatch by less than this. */
static const double GOOD_CONTRACTION = 0.02;
/* Or until the steps have cost this share of a new one. Curvature changes faster in a pilot. */
static const double SPENDING = 0.5, PILOT_SPENDING = 0.2;
static const double CG_ACCURACY = 0.1, PREDICTION_ACCURACY = 1e-8;
static const double CG_ALLOWANCE = 0.1; /* of the tolerance, that CG may leave */

static phi_status find_curvatures(phi_newton *newton)
{
    PHI_RUN(newton->search->context, row_map, &newton->function, newton->scores.rows,
            newton->scores.values, NULL, NULL, NULL, newton->curvatures.values);
    return PHI_OK;
}

static double seconds_since_factor(const phi_newton *newton)
{
    const phi_operator *features = newton->search->features;
    return (features->passes - newton->passes_at_factor) * features->pass_seconds;
}

static bool wants_new_factor(const phi_newton *newton)
{
    const phi_factor *factor = &newton->factor;
    if (!factor->ready || newton->function.loss.tau > 0) return true;
    const double spent = seconds_since_factor(newton) / phi_factor_seconds(newton->search, factor);
    if (newton->narrowed) return spent >= PILOT_SPENDING;
    const bool exact = !factor->sampled && factor->arithmetic == PHI_F64;
    if (phi_has_constant_curvature(&newton->function.loss) && exact) return false;
    return newton->stall.idle_steps > 0 ||
           (newton->contraction > GOOD_CONTRACTION && spent >= SPENDING);
}

phi_status phi_newton_refactor(phi_newton *newton)
{
    phi_search *search = newton->search;
    phi_array halo = phi_no_array();
    PHI_TRY(find_curvatures(newton));
    if (newton->halo.strength > 0) {
        halo = phi_in_use(newton, search->other_scores);
        PHI_TRY(phi_halo_curvatures(newton, halo));
    }
    PHI_TRY(
        phi_factor_update(search, &newton->factor, phi_in_use(newton, newton->curvatures), halo));
    newton->passes_at_factor = search->features->passes;
    newton->lbfgs.count = 0;
    return PHI_OK;
}

static phi_status solve_by_factor(phi_newton *newton)
{
    phi_search *search = newton->search;
    if (wants_new_factor(newton)) PHI_TRY(phi_newton_refactor(newton));
    PHI_TRY(phi_factor_repenalise(search, &newton->factor));
    phi_lbfgs_descend(&newton->lbfgs, newton->direction);
    PHI_TRY(phi_upload(search->context, search->coefficients, newton->direction));
    PHI_TRY(phi_factor_solve(search, &newton->factor, search->coefficients));
    PHI_TRY(phi_download(search->context, newton->direction, search->coefficients));
    phi_lbfgs_ascend(&newton->lbfgs, newton->direction);
    return PHI_OK;
}

static phi_status find_diagonal(phi_newton *newton)
{
    phi_search *search = newton->search;
    phi_operator *features = search->features;
    int64_t kept;
    PHI_TRY(find_curvatures(newton));
    PHI_TRY(features->ops->weigh(features, newton->curvatures.values, &kept));
    PHI_TRY(features->ops->diagonal(features, search->coefficients));
    PHI_TRY(phi_download(search->context, newton->diagonal, search->coefficients));
    for (int64_t j = 0; j < search->width; j++) newton->diagonal[j] += 2 * search->lambda;
    if (kept == 0) newton->diagonal[search->width] = phi_least_curvature(search);
    return PHI_OK;
}

static phi_status solve_by_lbfgs(phi_newton *newton)
{
    if (newton->lbfgs.count % PHI_LBFGS_PAIRS == 0) PHI_TRY(find_diagonal(newton));
    phi_lbfgs_descend(&newton->lbfgs, newton->direction);
    phi_lbfgs_guess(&newton->lbfgs, newton->diagonal, newton->direction);
    phi_lbfgs_ascend(&newton->lbfgs, newton->direction);
    return PHI_OK;
}

static phi_status solve_by_cg(phi_newton *newton, double accuracy)
{
    const phi_search *search = newton->search;
    const double enough =
        CG_ALLOWANCE * fmin(phi_search_allowance(search, search->objective), newton->mismatch);
    PHI_TRY(find_curvatures(newton));
    newton->cg.factor = newton->method == PHI_SOLVER_NEWTON ? &newton->factor : NULL;
    return phi_newton_cg_solve(&newton->cg, phi_in_use(newton, newton->curvatures),
                               newton->direction, accuracy, enough, newton->direction);
}

static void negate_gradient(phi_newton *newton)
{
    for (int64_t j = 0; j <= newton->search->width; j++)
        newton->direction[j] = -newton->gradient[j];
}

static phi_status share_direction(phi_newton *newton)
{
    const int64_t size = newton->search->width + 1;
    PHI_TRY(
        phi_share_host(newton->search->context, newton->direction, size * (int64_t)sizeof(double)));
    if (isfinite(phi_dot(newton->direction, newton->direction, size))) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "a Newton step overflows; rescale or standardise the data");
}

phi_status phi_newton_find_direction(phi_newton *newton)
{
    if (newton->method != PHI_SOLVER_NEWTON && isfinite(newton->plan.patience) &&
        (seconds_since_factor(newton) > newton->plan.patience || newton->stall.idle_steps > 1))
        newton->method = PHI_SOLVER_NEWTON;
    newton->search->report->solver = newton->method;
    negate_gradient(newton);
    switch (newton->method) {
    case PHI_SOLVER_NEWTON: PHI_TRY(solve_by_factor(newton)); break;
    case PHI_SOLVER_LBFGS: PHI_TRY(solve_by_lbfgs(newton)); break;
    default: PHI_TRY(solve_by_cg(newton, CG_ACCURACY)); break;
    }
    PHI_TRY(share_direction(newton));
    if (newton->method == PHI_SOLVER_NEWTON)
        phi_factor_review(newton->search, &newton->factor, newton->direction,
                          phi_dot(newton->gradient, newton->direction, newton->search->width + 1));
    return PHI_OK;
}

phi_status phi_newton_predict_duals(phi_newton *newton)
{
    phi_search *search = newton->search;
    negate_gradient(newton);
    if (!newton->factor.ready) newton->method = PHI_SOLVER_NEWTON_CG;
    PHI_TRY(solve_by_cg(newton, PREDICTION_ACCURACY));
    PHI_TRY(share_direction(newton));
    PHI_TRY(phi_search_scores(search, newton->direction, search->other_scores));
    PHI_RUN(search->context, row_map, &newton->function, search->rows, newton->scores.values,
            search->other_scores.values, search->duals.values, NULL, NULL);
    return PHI_OK;
}
