/* The direction of a Newton step, by each method, and when a new factor pays. */
#include "solvers/methods/newton/newton.h"

/* An old factor, with BFGS corrections, is kept while each step multiplies the mismatch by less
 * than this; or until the steps have cost this share of a new one. Curvature changes faster in a
 * pilot. Keeping it longer saves factors and costs passes. */
static const double GOOD_CONTRACTION = 0.02, SPENDING = 0.5, PILOT_SPENDING = 0.2;
/* The relative residual at which CG stops. A smaller one saves steps, and costs passes in each. */
static const double CG_ACCURACY = 0.1, PREDICTION_ACCURACY = 1e-8;
static const double CG_ALLOWANCE = 0.1; /* the share of the allowance that CG may leave anyway */

static phi_status find_curvatures(phi_newton *newton)
{
    PHI_RUN(newton->context, row_map, &newton->function, newton->scores.rows, newton->scores.values,
            NULL, NULL, NULL, newton->curvatures.values);
    return PHI_OK;
}

static bool wants_new_factor(const phi_newton *newton)
{
    const phi_factor *factor = &newton->factor;
    if (!factor->ready || phi_is_augmented(newton)) return true;
    const double passes = phi_passes_made(newton) - newton->passes_at_factor;
    const double spent = passes * factor->features->pass_seconds / phi_factor_seconds(factor);
    if (newton->narrowed) return spent >= PILOT_SPENDING;
    const bool exact = !factor->sampled && factor->arithmetic == PHI_F64;
    if (phi_has_constant_curvature(&newton->function.loss) && exact) return false;
    return newton->stall.idle_steps > 0 ||
           (newton->contraction > GOOD_CONTRACTION && spent >= SPENDING);
}

static phi_status refactor(phi_newton *newton)
{
    phi_array barrier = phi_no_array();
    PHI_TRY(find_curvatures(newton));
    if (newton->barrier.strength > 0) {
        barrier = phi_in_use(newton, newton->trial_scores);
        PHI_TRY(phi_barrier_curvatures(newton, barrier));
    }
    PHI_TRY(phi_factor_update(&newton->factor, phi_in_use(newton, newton->curvatures), barrier));
    newton->passes_at_factor = phi_passes_made(newton);
    newton->lbfgs.count = 0;
    return PHI_OK;
}

static phi_status solve_by_factor(phi_newton *newton)
{
    const phi_array vector = newton->primal->coefficients;
    PHI_TRY(phi_factor_repenalise(&newton->factor));
    if (wants_new_factor(newton)) PHI_TRY(refactor(newton));
    phi_lbfgs_descend(&newton->lbfgs, newton->direction);
    PHI_TRY(phi_upload(newton->context, vector, newton->direction));
    PHI_TRY(phi_factor_solve(&newton->factor, vector));
    PHI_TRY(phi_download(newton->context, newton->direction, vector));
    phi_lbfgs_ascend(&newton->lbfgs, newton->direction);
    return PHI_OK;
}

static phi_status find_diagonal(phi_newton *newton)
{
    const phi_primal *primal = newton->primal;
    phi_operator *features = primal->features;
    int64_t kept;
    PHI_TRY(find_curvatures(newton));
    PHI_TRY(features->ops->weigh(features, newton->curvatures.values, &kept));
    PHI_TRY(features->ops->diagonal(features, primal->coefficients));
    PHI_TRY(phi_download(newton->context, newton->diagonal, primal->coefficients));
    for (int64_t j = 0; j < primal->width; j++)
        newton->diagonal[j] += phi_penalty_curvature(&primal->penalty);
    if (kept == 0) newton->diagonal[primal->width] = phi_least_curvature(&newton->at);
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
    const double enough = CG_ALLOWANCE * fmin(phi_iterate_allowance(&newton->at), newton->mismatch);
    PHI_TRY(find_curvatures(newton));
    newton->cg.factor = newton->factor.ready ? &newton->factor : NULL;
    return phi_newton_cg_solve(&newton->cg, phi_in_use(newton, newton->curvatures), accuracy,
                               enough, newton->direction);
}

static phi_status find_direction(phi_newton *newton, phi_solver method, double cg_accuracy)
{
    for (int64_t j = 0; j < newton->size; j++) newton->direction[j] = -newton->gradient[j];
    switch (method) {
    case PHI_SOLVER_NEWTON: PHI_TRY(solve_by_factor(newton)); break;
    case PHI_SOLVER_LBFGS: PHI_TRY(solve_by_lbfgs(newton)); break;
    default: PHI_TRY(solve_by_cg(newton, cg_accuracy)); break;
    }
    return phi_primal_share_direction(newton->primal, newton->direction);
}

phi_status phi_newton_find_direction(phi_newton *newton)
{
    PHI_TRY(find_direction(newton, newton->method, CG_ACCURACY));
    if (newton->method == PHI_SOLVER_NEWTON)
        phi_factor_review(&newton->factor, newton->direction,
                          phi_dot(newton->gradient, newton->direction, newton->size));
    return PHI_OK;
}

phi_status phi_newton_predict_duals(phi_newton *newton)
{
    PHI_TRY(find_direction(newton, PHI_SOLVER_NEWTON_CG, PREDICTION_ACCURACY));
    PHI_TRY(phi_primal_scores(newton->primal, newton->direction, newton->trial_scores));
    PHI_RUN(newton->context, row_map, &newton->function, newton->scores.rows, newton->scores.values,
            newton->trial_scores.values, newton->at.duals.values, NULL, NULL);
    newton->predicted = true;
    return PHI_OK;
}
