/* The scores of exact kernel ridge, for u = Q targets and n points:
 *
 *     leave-one-out = sum (u_i / Q_ii)^2 / S,
 *     GCV = (n / trace Q)^2 |u|^2 / S,
 *     degrees of freedom = n - lambda trace Q,
 *
 * and the log marginal likelihood of the Gaussian process. */
#include "solvers/methods/kernel_ridge/kernel_ridge.h"

#include <float.h>
#include <math.h>

/* For each solution: targets . u, |u|^2 and sum (u_i / Q_ii)^2. */
enum { SUM_FIT, SUM_SQUARES, SUM_LEFT_OUT, DOTS };

phi_status phi_kernel_scores_allocate(const phi_task *task, int64_t count,
                                      phi_kernel_scores *scores)
{
    const phi_fit_options *options = &task->problem->options;
    if (options->criterion != PHI_CRITERION_AUTO && options->intercept && task->features->width < 2)
        return phi_fail(PHI_ERROR_DATA, "scoring by %s needs two rows that carry weight",
                        phi_criterion_name(options->criterion));
    PHI_TRY(PHI_NEW_HOST(task->context, count, &scores->sums));
    PHI_TRY(PHI_NEW_HOST(task->context, DOTS * count, &scores->host_dots));
    return phi_new_zeros(task->context, DOTS, count, &scores->dots);
}

void phi_kernel_scores_start(const phi_kernel_system *system, phi_kernel_scores *scores)
{
    scores->log_weights = 0;
    for (int64_t i = 0; system->matrix.weights && i < system->training->size; i++)
        scores->log_weights += log(system->matrix.weights[i]);
}

/* The amplitude scales both the prior and the noise. The intercept has a flat prior, and is
 * integrated out. `fit` is targets . u. */
static double log_likelihood(const phi_training *training, double fit, double log_determinant)
{
    const phi_problem *problem = training->problem;
    const bool intercept = problem->options.intercept;
    const double dimensions = (double)(training->size - intercept);
    const double given = problem->options.amplitude;
    if (given == PHI_DEFAULT && dimensions == 0) return NAN;
    if (intercept) log_determinant += log(problem->moments.total_weight);
    /* Constant targets have the amplitude 0, whose likelihood is infinite. */
    const double amplitude = given == PHI_DEFAULT ? fmax(fit / dimensions, DBL_MIN) : given;
    return -(fit / amplitude + log_determinant + dimensions * log(2 * M_PI * amplitude)) / 2;
}

phi_status phi_kernel_scores_of(const phi_kernel_system *system, phi_kernel_scores *scores,
                                phi_array targets, phi_array u, phi_array diagonals,
                                phi_curve_point *points)
{
    phi_context *context = system->task->context;
    const double total = system->task->problem->moments.total_weight, n = (double)u.rows;
    const phi_array dots = phi_column_range(scores->dots, 0, u.columns);
    PHI_RUN(context, dots, phi_row_range(dots, SUM_FIT, 1), u, phi_repeated(targets, u));
    PHI_RUN(context, dots, phi_row_range(dots, SUM_SQUARES, 1), u, u);
    if (diagonals.values) {
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, u, u, phi_repeated(diagonals, u));
        PHI_RUN(context, dots, phi_row_range(dots, SUM_LEFT_OUT, 1), u, u);
    }
    PHI_TRY(phi_download(context, scores->host_dots, dots));
    for (int64_t k = 0; k < u.columns; k++) {
        const double *found = scores->host_dots + DOTS * k, trace = scores->sums[k].trace;
        points[k].log_likelihood =
            log_likelihood(system->training, found[SUM_FIT],
                           scores->sums[k].log_determinant - scores->log_weights);
        if (!diagonals.values) continue;
        points[k].loo = found[SUM_LEFT_OUT] / total;
        points[k].gcv = found[SUM_SQUARES] / total * (n / trace) * (n / trace);
        points[k].degrees_of_freedom = n - points[k].mu * total * trace;
    }
    return PHI_OK;
}
