/* The refinement of exact kernel ridge. Where there is an intercept, with q = `unit`,
 *
 *     Q = inverse - inverse q q' inverse / (q' inverse q). */
#include "solvers/methods/kernel_ridge/kernel_ridge.h"

#include <float.h>
#include <math.h>

/* A factor is refined until predictions have some 12 digits. Less would rarely save a pass. */
static const double POLISHED_GAP = 1e-24;
/* Steps with a factor that may gain nothing. More would rescue few rounds, at a pass each. */
enum { FACTOR_PATIENCE = 8 };

double phi_kernel_ridge_f32_error(const phi_kernel_system *system)
{
    return FLT_EPSILON * sqrt(system->largest * system->trace);
}

double phi_kernel_ridge_least_shift(const phi_kernel_system *system)
{
    const double margin = 1e3; /* at which the inverse still has three digits */
    return margin * DBL_EPSILON * system->trace;
}

static phi_status apply_matrix(void *state, phi_array in, phi_array out)
{
    phi_kernel_ridge *ridge = state;
    PHI_TRY(
        phi_kernel_system_apply(&ridge->system, in, ridge->refinement.settings.arithmetic, out));
    ridge->is_zero = false;
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const phi_kernel_ridge *ridge = state;
    PHI_TRY(ridge->inverse.apply(ridge->inverse.state, in, out));
    if (ridge->along.values) PHI_TRY(phi_kernel_system_project(&ridge->system, ridge->along, out));
    /* That can cancel most digits, so what it left along `unit` is removed too. */
    return phi_kernel_system_project(&ridge->system, ridge->system.unit, out);
}

/* A step raises the dual objective by mu times its decrease. */
static phi_status estimate(void *state, phi_bound *estimates)
{
    phi_kernel_ridge *ridge = state;
    const phi_kernel_system *system = &ridge->system;
    const phi_task *task = system->task;
    const phi_cg *cg = &ridge->refinement.cg;
    PHI_RUN(task->context, dots, system->scalars, cg->residual, cg->residual);
    PHI_TRY(phi_download(task->context, system->host_figures, system->scalars));
    for (int64_t k = 0; k < task->count; k++) {
        ridge->dual_objectives[k] += task->mu[k] * cg->decrease[k];
        estimates[k].excess = system->host_figures[k] / task->problem->moments.total_weight;
        estimates[k].objective = fmax(ridge->dual_objectives[k], 0) + estimates[k].excess;
    }
    return PHI_OK;
}

phi_status phi_kernel_ridge_allocate(const phi_task *task, bool constrains, phi_kernel_ridge *ridge)
{
    phi_context *context = task->context;
    const int64_t size = task->features->width;
    PHI_TRY(phi_kernel_system_allocate(task, &ridge->system));
    if (constrains && task->problem->options.intercept)
        PHI_TRY(phi_new_array(context, size, 1, &ridge->along));
    PHI_TRY(PHI_NEW_HOST(context, task->count, &ridge->dual_objectives));
    return phi_refinement_allocate(
        context, size, task->count, (phi_linear_map){apply_matrix, ridge},
        (phi_linear_map){apply_inverse, ridge}, estimate, &ridge->refinement);
}

phi_status phi_kernel_ridge_start(void *state, phi_task *task)
{
    phi_kernel_ridge *ridge = state;
    phi_kernel_system *system = &ridge->system;
    PHI_TRY(phi_kernel_system_start(system, task));
    phi_refinement_start(&ridge->refinement, task->count, (phi_refinement_settings){0});
    ridge->inverse.apply = NULL;
    ridge->is_zero = !task->start;
    const phi_array u = ridge->refinement.cg.solution;
    PHI_RUN(task->context, fill, u, 0);
    if (!task->start) return PHI_OK;
    for (int64_t k = 0; k < task->count; k++) {
        phi_warm_coefficients(task->start, task->first + k, &system->training->points,
                              system->vector);
        PHI_TRY(phi_upload(task->context, phi_column(u, k), system->vector));
    }
    PHI_RUN(task->context, map, PHI_MAP_QUOTIENT, u, u, phi_repeated(system->matrix.roots, u));
    return phi_kernel_system_project(system, system->unit, u);
}

phi_status phi_kernel_ridge_certify(void *state, phi_task *task, phi_proof *proof)
{
    phi_kernel_ridge *ridge = state;
    const phi_cg *cg = &ridge->refinement.cg;
    PHI_TRY(phi_kernel_ridge_gap(&ridge->system, cg->solution, ridge->is_zero, cg->residual,
                                 cg->product, proof));
    for (int64_t k = 0; k < task->count; k++)
        ridge->dual_objectives[k] = proof->bounds[k].objective - proof->bounds[k].excess;
    return phi_refinement_certify(&ridge->refinement, task, proof->bounds, false);
}

phi_status phi_kernel_ridge_set_inverse(phi_kernel_ridge *ridge, phi_linear_map inverse)
{
    phi_context *context = ridge->system.task->context;
    const phi_array along = ridge->along, product = phi_column(ridge->system.scalars, 0);
    ridge->inverse = inverse;
    ridge->curvature = 1;
    if (!along.values) return PHI_OK;
    PHI_TRY(inverse.apply(inverse.state, ridge->system.unit, along));
    PHI_RUN(context, dots, product, along, ridge->system.unit);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, along, along, phi_repeated(product, along));
    return phi_download(context, &ridge->curvature, product);
}

phi_status phi_kernel_ridge_solve(phi_kernel_ridge *ridge, phi_type type, phi_step *step)
{
    const phi_kernel_system *system = &ridge->system;
    const phi_cg *cg = &ridge->refinement.cg;
    phi_refinement_settings settings = {.exact_inverse = type == PHI_F64,
                                        .polishes = true,
                                        .polished = POLISHED_GAP,
                                        .when_stalled =
                                            type == PHI_F64 ? PHI_STEP_ROUNDING : PHI_STEP_FAILED,
                                        .patience = FACTOR_PATIENCE};
    for (int64_t k = 0; k < system->task->count; k++)
        settings.exact_inverse &=
            phi_kernel_lambda(system, k) > phi_kernel_ridge_least_shift(system);
    phi_refinement_start(&ridge->refinement, system->task->count, settings);
    /* A cancellation may spoil what a solve writes, so that is not the solution itself. */
    PHI_TRY(apply_inverse(ridge, system->targets, cg->preconditioned));
    PHI_RUN(system->task->context, copy, cg->solution, cg->preconditioned);
    ridge->is_zero = false;
    step->wants_certificate = true;
    return PHI_OK;
}
