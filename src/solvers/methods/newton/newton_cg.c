/* The Newton system by conjugate gradients, for rows too wide for a factor. */
#include "solvers/methods/newton/hessian.h"

#include <math.h>

/* The preconditioner takes the whole penalty but only this share of the diagonal of A'HA. A full
 * share would scatter the many eigenvalues that equal the penalty when few rows have curvature. */
static const double DIAGONAL_SHARE = 0.001;

enum { STEPS_A_PULSE = 64, SPARE_STEPS = 20, STEPS_AN_UNKNOWN = 4 };

static phi_status pin_intercept(const phi_search *search, phi_array vector)
{
    if (search->problem->options.intercept) return PHI_OK;
    PHI_RUN(search->context, fill, phi_row_range(vector, search->width, 1), 0);
    return PHI_OK;
}

static phi_status multiply(void *state, phi_array in, phi_array out)
{
    const phi_newton_cg *solver = state;
    phi_search *search = solver->search;
    PHI_TRY(search->features->ops->normal(search->features, in, out));
    PHI_RUN(search->context, map, PHI_MAP_ADD_PRODUCT, out, solver->penalties, in);
    return pin_intercept(search, out);
}

static phi_status precondition(void *state, phi_array in, phi_array out)
{
    const phi_newton_cg *solver = state;
    phi_search *search = solver->search;
    if (!solver->factor) {
        PHI_RUN(search->context, map, PHI_MAP_QUOTIENT, out, in, solver->diagonal);
        return PHI_OK;
    }
    PHI_RUN(search->context, copy, out, in);
    return phi_factor_solve(search, solver->factor, out);
}

phi_status phi_newton_cg_create(phi_search *search, phi_newton_cg *solver)
{
    const int64_t size = search->width + 1;
    *solver = (phi_newton_cg){.search = search};
    PHI_TRY(phi_new_array(search->context, size, 1, &solver->penalties));
    PHI_TRY(phi_new_array(search->context, size, 1, &solver->diagonal));
    return phi_cg_create(search->context, size, 1, (phi_linear_map){multiply, solver},
                         (phi_linear_map){precondition, solver}, &solver->cg);
}

static phi_status set_hessian(phi_newton_cg *solver, phi_array curvatures)
{
    phi_search *search = solver->search;
    phi_context *context = search->context;
    phi_operator *features = search->features;
    int64_t kept;
    PHI_TRY(features->ops->weigh(features, curvatures.values, &kept));
    PHI_RUN(context, fill, solver->penalties, 2 * search->lambda);
    PHI_RUN(context, fill, phi_row_range(solver->penalties, search->width, 1),
            kept == 0 ? phi_least_curvature(search) : 0);
    if (solver->factor) return PHI_OK;
    PHI_TRY(features->ops->diagonal(features, solver->diagonal));
    PHI_RUN(context, combine, solver->diagonal, DIAGONAL_SHARE, solver->diagonal, 1,
            solver->penalties);
    return PHI_OK;
}

/* What the residual would add to the gap, if the Hessian stayed as it is. */
static phi_status measure_residual(phi_newton_cg *solver, double *mismatch)
{
    phi_search *search = solver->search;
    const phi_array result = phi_row_range(search->sums, 0, 1);
    PHI_RUN(search->context, dots, result, solver->cg.residual, solver->cg.residual);
    PHI_TRY(phi_download(search->context, mismatch, result));
    *mismatch /= 4 * search->lambda;
    return phi_share_host(search->context, mismatch, sizeof *mismatch);
}

phi_status phi_newton_cg_solve(phi_newton_cg *solver, phi_array curvatures, const double *gradient,
                               double accuracy, double enough, double *direction)
{
    phi_search *search = solver->search;
    phi_cg *cg = &solver->cg;
    PHI_TRY(set_hessian(solver, curvatures));
    PHI_TRY(phi_upload(search->context, cg->residual, gradient));
    PHI_RUN(search->context, fill, cg->solution, 0);
    PHI_TRY(phi_cg_start(cg));

    const double goal = accuracy * accuracy * cg->energy[0];
    const int64_t most_steps = SPARE_STEPS + STEPS_AN_UNKNOWN * search->width;
    for (int64_t step = 1; step <= most_steps; step++) {
        double mismatch = INFINITY;
        PHI_TRY(phi_cg_step(cg));
        /* The preconditioner holds the penalty, so the mismatch is at least half the energy. */
        if (cg->energy[0] <= 2 * enough) PHI_TRY(measure_residual(solver, &mismatch));
        if (step % STEPS_A_PULSE == 0) PHI_TRY(phi_search_pulse(search));
        if (!(cg->decrease[0] > 0) || cg->energy[0] <= goal || mismatch <= enough ||
            phi_search_interrupted(search))
            break;
    }
    return phi_download(search->context, direction, cg->solution);
}
