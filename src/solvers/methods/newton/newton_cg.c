/* The Newton system by conjugate gradients, for rows too wide for a factor. */
#include "solvers/methods/newton/hessian.h"

/* The preconditioner takes the whole penalty but only this share of the diagonal of A'HA. A full
 * share would scatter the many eigenvalues that are near the penalty, unless far more rows have
 * curvature than there are columns. */
static double diagonal_share(int64_t rows, int64_t columns)
{
    const double least = 0.001, ratio = fmax((double)rows / (double)columns, 1);
    return fmin(least * ratio * ratio, 1);
}

/* Exact arithmetic needs one step for each unknown. Rounding may need a few times as many. */
enum { SPARE_STEPS = 20, STEPS_AN_UNKNOWN = 4 };

static phi_status multiply(void *state, phi_array in, phi_array out)
{
    const phi_newton_cg *solver = state;
    const phi_primal *primal = &solver->at->primal;
    PHI_TRY(primal->features->ops->normal(primal->features, in, out));
    PHI_RUN(primal->context, map, PHI_MAP_ADD_PRODUCT, out, solver->penalties, in);
    if (!primal->problem.options.intercept)
        PHI_RUN(primal->context, fill, phi_row_range(out, primal->width, 1), 0);
    return PHI_OK;
}

static phi_status precondition(void *state, phi_array in, phi_array out)
{
    const phi_newton_cg *solver = state;
    if (!solver->factor) {
        PHI_RUN(solver->cg.context, map, PHI_MAP_QUOTIENT, out, in, solver->diagonal);
        return PHI_OK;
    }
    PHI_RUN(solver->cg.context, copy, out, in);
    return phi_factor_solve(solver->factor, out);
}

phi_status phi_newton_cg_create(phi_iterate *at, phi_newton_cg *solver)
{
    phi_context *context = at->primal.context;
    const int64_t size = at->primal.width + 1;
    *solver = (phi_newton_cg){.at = at};
    PHI_TRY(phi_new_array(context, size, 1, &solver->penalties));
    PHI_TRY(phi_new_array(context, size, 1, &solver->diagonal));
    return phi_cg_create(context, size, 1, (phi_linear_map){multiply, solver},
                         (phi_linear_map){precondition, solver}, &solver->cg);
}

static phi_status set_hessian(phi_newton_cg *solver, phi_array curvatures)
{
    const phi_primal *primal = &solver->at->primal;
    phi_operator *features = primal->features;
    int64_t kept;
    PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    PHI_RUN(primal->context, fill, solver->penalties, phi_penalty_curvature(&primal->penalty));
    PHI_RUN(primal->context, fill, phi_row_range(solver->penalties, primal->width, 1),
            kept == 0 ? phi_least_curvature(solver->at) : 0);
    if (solver->factor) return PHI_OK;
    PHI_TRY(features->ops->diagonal(features, solver->diagonal));
    PHI_RUN(primal->context, combine, solver->diagonal, diagonal_share(kept, primal->width),
            solver->diagonal, 1, solver->penalties);
    return PHI_OK;
}

/* What the residual would add to the gap, if the Hessian stayed as it is. */
static phi_status measure_residual(phi_newton_cg *solver, double *mismatch)
{
    phi_primal *primal = &solver->at->primal;
    PHI_TRY(phi_primal_squares(primal, solver->cg.residual, mismatch));
    *mismatch /= 2 * phi_penalty_curvature(&primal->penalty);
    return PHI_OK;
}

phi_status phi_newton_cg_solve(phi_newton_cg *solver, phi_array curvatures, double accuracy,
                               double enough, double *vector)
{
    phi_cg *cg = &solver->cg;
    PHI_TRY(set_hessian(solver, curvatures));
    PHI_TRY(phi_upload(cg->context, cg->residual, vector));
    PHI_RUN(cg->context, fill, cg->solution, 0);
    PHI_TRY(phi_cg_start(cg));

    const double goal = accuracy * accuracy * cg->energy[0];
    const int64_t most_steps = SPARE_STEPS + STEPS_AN_UNKNOWN * solver->at->primal.width;
    for (int64_t step = 1; step <= most_steps; step++) {
        double mismatch = INFINITY;
        PHI_TRY(phi_cg_step(cg));
        /* The preconditioner holds the penalty, so the mismatch is at least half the energy. */
        if (cg->energy[0] <= 2 * enough) PHI_TRY(measure_residual(solver, &mismatch));
        if (!(cg->decrease[0] > 0) || cg->energy[0] <= goal || mismatch <= enough) break;
    }
    return phi_download(cg->context, vector, cg->solution);
}
