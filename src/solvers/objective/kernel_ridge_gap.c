#include "solvers/objective/kernel_ridge_gap.h"

#include <float.h>
#include <math.h>

/* The sums of a certificate, for each output. */
enum {
    FIGURE_NORM,     /* c'Kc */
    FIGURE_MISFIT,   /* |W (y - K c - b)|^2 */
    FIGURE_RESIDUAL, /* |W (y - K c - b) - lambda u|^2 */
    FIGURE_SIZE,     /* sum c_i^2 K_ii */
    FIGURES
};

phi_status phi_kernel_system_allocate(const phi_task *task, phi_kernel_system *system)
{
    phi_context *context = task->context;
    const phi_problem *problem = task->problem;
    const int64_t size = task->features->width, count = task->count;
    *system = (phi_kernel_system){.training = task->features->state};
    PHI_TRY(phi_new_array(context, size, 1, &system->matrix.roots));
    PHI_TRY(phi_new_array(context, size, 1, &system->lengths));
    if (problem->options.intercept) PHI_TRY(phi_new_array(context, size, 1, &system->unit));
    PHI_TRY(phi_new_array(context, size, count, &system->targets));
    PHI_TRY(phi_new_array(context, 1, count, &system->means));
    PHI_TRY(phi_new_array(context, 1, count, &system->lambdas));
    PHI_TRY(phi_new_zeros(context, size + 1, count, &system->coefficients));
    if (problem->options.keep_duals)
        PHI_TRY(PHI_NEW_HOST(context, problem->data->rows * count, &system->duals));
    PHI_TRY(phi_new_array(context, 1, count, &system->scalars));
    PHI_TRY(phi_new_array(context, FIGURES, count, &system->figures));
    PHI_TRY(PHI_NEW_HOST(context, FIGURES * count, &system->host_figures));
    return PHI_NEW_HOST(context, size, &system->vector);
}

static phi_status load_matrix(phi_kernel_system *system)
{
    const phi_training *training = system->training;
    const phi_problem *problem = training->problem;
    PHI_TRY(phi_weighted_kernel_of(&training->evaluator, &training->points, training->weights,
                                   system->matrix.roots, &system->matrix));
    system->matrix.stored = phi_stored_kernel(problem);
    system->trace = system->largest = 0;
    for (int64_t i = 0; i < training->size; i++) {
        const double element = training->weights[i] * training->diagonal[i];
        system->trace += element;
        system->largest = fmax(system->largest, element);
        system->vector[i] = sqrt(fabs(element));
    }
    if (system->unit.values)
        PHI_RUN(problem->context, combine, system->unit, 1 / sqrt(problem->moments.total_weight),
                system->matrix.roots, 0, phi_no_array());
    return phi_upload(problem->context, system->lengths, system->vector);
}

/* Summed from the first value, so that equal values give exactly that value. */
static double weighted_mean(const phi_training *training, const double *values)
{
    const double total = training->problem->moments.total_weight;
    double shift = 0;
    for (int64_t i = 0; i < training->size; i++)
        shift += training->weights[i] / total * (values[i] - values[0]);
    return values[0] + shift;
}

static phi_status load_targets(phi_kernel_system *system, phi_task *task)
{
    const phi_training *training = system->training;
    double *means = system->host_figures, *column = system->vector;
    for (int64_t k = 0; k < task->count; k++) {
        const double *y = training->targets + (task->first + k) * training->size;
        means[k] = system->unit.values ? weighted_mean(training, y) : 0;
        task->objective_at_zero[k] = 0;
        for (int64_t i = 0; i < training->size; i++) {
            column[i] = sqrt(training->weights[i]) * (y[i] - means[k]);
            task->objective_at_zero[k] +=
                column[i] * column[i] / task->problem->moments.total_weight;
        }
        PHI_TRY(phi_upload(task->context, phi_column(system->targets, k), column));
    }
    return phi_upload(task->context, system->means, means);
}

phi_status phi_kernel_system_load_mu(phi_kernel_system *system)
{
    for (int64_t k = 0; k < system->task->count; k++)
        system->host_figures[k] = phi_kernel_lambda(system, k);
    return phi_upload(system->task->context, system->lambdas, system->host_figures);
}

phi_status phi_kernel_system_start(phi_kernel_system *system, phi_task *task)
{
    system->task = task;
    system->targets.columns = system->means.columns = system->lambdas.columns = task->count;
    system->coefficients.columns = system->scalars.columns = system->figures.columns = task->count;
    PHI_TRY(load_matrix(system));
    PHI_TRY(load_targets(system, task));
    return phi_kernel_system_load_mu(system);
}

phi_status phi_kernel_system_project(const phi_kernel_system *system, phi_array along, phi_array a)
{
    if (!system->unit.values) return PHI_OK;
    PHI_RUN(system->task->context, dots, system->scalars, a, phi_repeated(system->unit, a));
    PHI_RUN(system->task->context, gemm, a, -1, along, system->scalars, 1);
    return PHI_OK;
}

/* out = W K W u. */
static phi_status multiply(const phi_kernel_system *system, phi_array u, phi_type arithmetic,
                           phi_array out)
{
    const phi_array c = phi_row_range(system->coefficients, 0, u.rows);
    PHI_TRY(phi_spend_passes(system->task->problem, 1));
    PHI_RUN(system->task->context, copy, c, u);
    PHI_TRY(phi_weigh_rows(&system->matrix, c));
    PHI_TRY(phi_unweighted_product(&system->matrix, c, arithmetic, out));
    return phi_weigh_rows(&system->matrix, out);
}

phi_status phi_kernel_system_apply(const phi_kernel_system *system, phi_array u,
                                   phi_type arithmetic, phi_array out)
{
    PHI_TRY(multiply(system, u, arithmetic, out));
    PHI_RUN(system->task->context, map, PHI_MAP_ADD_PRODUCT, out, u,
            phi_repeated(system->lambdas, u));
    return phi_kernel_system_project(system, system->unit, out);
}

/* Given W K W u in `product`, which is spoilt: the best intercepts, the residual and the figures.
 */
static phi_status measure(phi_kernel_system *system, phi_array u, phi_array product,
                          phi_array residual)
{
    phi_context *context = system->task->context;
    const phi_array figures = system->figures;
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_NORM, 1), u, product);
    PHI_RUN(context, combine, residual, 1, system->targets, -1, product);
    PHI_TRY(phi_kernel_system_project(system, system->unit, residual));
    if (system->unit.values)
        PHI_RUN(context, combine, phi_row_range(system->coefficients, u.rows, 1), 1, system->means,
                1 / sqrt(system->task->problem->moments.total_weight), system->scalars);
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_MISFIT, 1), residual, residual);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, product, u, phi_repeated(system->lambdas, u));
    PHI_RUN(context, combine, residual, 1, residual, -1, product);
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_RESIDUAL, 1), residual, residual);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, product, u, phi_repeated(system->lengths, u));
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_SIZE, 1), product, product);
    return phi_download(context, system->host_figures, figures);
}

/* Refinement fits the rounding of the kernel values too, so the residual does not show it. Each is
 * off by about a unit of sqrt(K_ii K_jj), which matters once large coefficients cancel. A penalty
 * below 0 shows that K is wrong by at least so much. */
static phi_bound bound_of(const phi_kernel_system *system, int64_t k)
{
    const phi_problem *problem = system->task->problem;
    const double *figures = system->host_figures + FIGURES * k;
    const double total = problem->moments.total_weight, unit = phi_kernel_rounding(problem);
    const double penalty = system->task->mu[k] * figures[FIGURE_NORM];
    const double score_variance = unit * (system->trace / total) * (unit * figures[FIGURE_SIZE]);
    const double hidden = score_variance + fmax(-penalty, 0);
    const double risk = figures[FIGURE_MISFIT] / total, objective = risk + fmax(penalty, 0);
    const double summing = DBL_EPSILON * (4 + sqrt((double)system->training->size)) * objective;
    return (phi_bound){.objective = objective,
                       .risk = risk,
                       .excess = figures[FIGURE_RESIDUAL] / total + hidden,
                       .noise = hidden + 3 * sqrt(risk) * sqrt(score_variance) + summing};
}

static phi_status find_duals(phi_kernel_system *system, phi_proof *proof)
{
    const phi_task *task = system->task;
    const phi_training *training = system->training;
    const int64_t rows = task->problem->data->rows;
    for (int64_t k = 0; k < task->count; k++) {
        PHI_TRY(phi_download(task->context, system->vector,
                             phi_block(system->coefficients, 0, k, training->size, 1)));
        for (int64_t i = 0; i < training->size; i++)
            system->vector[i] *= 2 * phi_kernel_lambda(system, k) / training->weights[i];
        phi_spread_to_rows(training, system->vector, system->duals + k * rows);
    }
    proof->duals = phi_host_array(system->duals, rows, task->count);
    return PHI_OK;
}

phi_status phi_kernel_ridge_gap(phi_kernel_system *system, phi_array u, bool is_zero,
                                phi_array residual, phi_array spare, phi_proof *proof)
{
    phi_context *context = system->task->context;
    if (is_zero) {
        PHI_RUN(context, fill, system->coefficients, 0);
        PHI_RUN(context, fill, spare, 0);
    } else {
        PHI_TRY(phi_kernel_system_project(system, system->unit, u));
        PHI_TRY(multiply(system, u, PHI_F64, spare));
    }
    PHI_TRY(measure(system, u, spare, residual));
    for (int64_t k = 0; k < u.columns; k++) proof->bounds[k] = bound_of(system, k);
    proof->coefficients = system->coefficients;
    return system->duals ? find_duals(system, proof) : PHI_OK;
}
