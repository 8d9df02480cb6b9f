/* What ridge's methods share. */
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* At this share of the objective predictions have 13 digits, and refinement ends. */
static const double NEGLIGIBLE_EXCESS = 1e-26;

static bool plan_for(const phi_problem *problem, phi_solver solver, phi_plan *plan)
{
    const phi_fit_options *options = &problem->options;
    plan->block = problem->outputs;
    plan->polishes = true;
    if (options->loss != PHI_LOSS_SQUARE)
        plan->obstacle = "fits only the square loss";
    else if (options->solver != PHI_SOLVER_AUTO && options->solver != solver)
        plan->obstacle = "was not asked for";
    return !plan->obstacle;
}

bool phi_ridge_plan(const phi_problem *problem, phi_solver solver, phi_plan *plan)
{
    if (plan_for(problem, solver, plan) && problem->options.criterion != PHI_CRITERION_AUTO)
        plan->obstacle = "cannot score by leave-one-out or GCV";
    return !plan->obstacle;
}

bool phi_ridge_plan_scoring(const phi_problem *problem, phi_plan *plan)
{
    plan->always_hands_on = true;
    return plan_for(problem, PHI_SOLVER_EIGEN, plan);
}

bool phi_ridge_is_wide(const phi_problem *problem)
{
    return problem->data->columns > problem->moments.weighted_rows &&
           problem->context->group.ranks == 1 && !problem->accumulator;
}

bool phi_ridge_may_attempt(const phi_problem *problem)
{
    return problem->options.solver == PHI_SOLVER_AUTO && problem->options.max_passes == 0 &&
           phi_least_mu(problem->mu, problem->outputs) > 0;
}

bool phi_ridge_has_one_mu(const phi_problem *problem)
{
    for (int64_t k = 1; k < problem->outputs; k++)
        if (problem->mu[k] != problem->mu[0]) return false;
    return true;
}

double phi_least_mu(const double *mu, int64_t count)
{
    double least = INFINITY;
    for (int64_t k = 0; k < count; k++) least = fmin(least, mu[k]);
    return least;
}

phi_status phi_ridge_allocate(void *state, phi_task *task)
{
    phi_ridge *ridge = state;
    const phi_linear_map unused = {0};
    PHI_TRY(phi_covariance_new(task->problem, &ridge->covariance));
    PHI_TRY(phi_ridge_gap_new(&ridge->covariance, &ridge->gap));
    return phi_refinement_allocate(task->context, ridge->covariance.columns, task->count, unused,
                                   unused, NULL, &ridge->refinement);
}

phi_status phi_ridge_start(void *state, phi_task *task)
{
    phi_ridge *ridge = state;
    const int64_t d = ridge->covariance.columns;
    const phi_array slopes = ridge->refinement.cg.solution;
    ridge->refines = false;
    ridge->has_slopes = task->start != NULL;
    for (int64_t k = 0; k < task->count; k++) {
        task->objective_at_zero[k] = pow(ridge->covariance.host_norms[d + k], 2);
        if (task->start)
            phi_problem_from_raw(task->problem, task->start->coefficients + k * (d + 1),
                                 ridge->gap.raw + k * (d + 1));
    }
    if (task->start)
        PHI_RUN(task->context, copy, slopes,
                phi_row_range(phi_host_array(ridge->gap.raw, d + 1, task->count), 0, d));
    PHI_TRY(phi_upload(task->context, ridge->gap.mu, task->mu));
    return phi_ridge_gap_reset(&ridge->gap);
}

phi_status phi_ridge_begin_refining(phi_ridge *ridge, const phi_task *task, phi_step *step)
{
    const phi_ridge_gap *gap = &ridge->gap;
    /* Precise residuals mend digits of w that the objective is too flat to show. */
    const double polished = gap->precise ? 0 : NEGLIGIBLE_EXCESS;
    const phi_refinement_settings settings = {
        .exact_inverse = true,
        .arithmetic = PHI_F64,
        .polishes = true,
        .polished = gap->exact ? polished : PHI_FACTORISED_GAP,
        .when_stalled = gap->exact ? PHI_STEP_ROUNDING : PHI_STEP_FAILED};
    PHI_RUN(task->context, copy, ridge->refinement.cg.solution, phi_ridge_first_solution(ridge));
    phi_refinement_start(&ridge->refinement, task->count, settings);
    ridge->has_slopes = ridge->refines = step->wants_certificate = true;
    return PHI_OK;
}

phi_status phi_ridge_certify(void *state, phi_task *task, phi_proof *proof)
{
    phi_ridge *ridge = state;
    const phi_cg *cg = &ridge->refinement.cg;
    if (!ridge->has_slopes) {
        phi_ridge_prove_constant(&ridge->gap, proof);
        return PHI_OK;
    }
    PHI_TRY(phi_ridge_prove(&ridge->gap, cg->solution, task->mu, cg->residual, cg->preconditioned,
                            proof));
    if (!ridge->refines) return PHI_OK;
    return phi_refinement_certify(&ridge->refinement, task, proof->bounds,
                                  ridge->gap.inverse.apply != NULL);
}
