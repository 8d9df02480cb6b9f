#include "solvers/select/closed_form.h"

#include "solvers/select/grid.h"

#include <math.h>

/* The caller's grid, or the distinct fixed penalties. With neither, *count is 0. */
static phi_status given_candidates(const phi_task *task, double **mu, int64_t *count)
{
    if (!task->problem->mu) return phi_user_grid(task->problem, mu, count);
    PHI_TRY(PHI_NEW_HOST(task->context, task->count, mu));
    *count = 0;
    for (int64_t k = 0; k < task->count; k++) {
        int64_t m = 0;
        while (m < *count && (*mu)[m] != task->mu[k]) m++;
        if (m == *count) (*mu)[(*count)++] = task->mu[k];
    }
    return PHI_OK;
}

phi_status phi_least_candidate(const phi_task *task, double *mu)
{
    double *candidates = NULL;
    int64_t count = 0;
    PHI_TRY(given_candidates(task, &candidates, &count));
    *mu = count > 0 ? INFINITY : 0;
    for (int64_t m = 0; m < count; m++) *mu = fmin(*mu, candidates[m]);
    return PHI_OK;
}

static double score_of(const phi_curve_point *point, phi_criterion criterion)
{
    switch (criterion) {
    case PHI_CRITERION_LOO: return point->loo;
    case PHI_CRITERION_GCV: return point->gcv;
    case PHI_CRITERION_LIKELIHOOD: return -point->log_likelihood;
    default: return NAN;
    }
}

static void take_best(phi_task *task, int64_t k, phi_curve_point *points, int64_t count)
{
    const phi_curve_point *best = points;
    for (phi_curve_point *point = points; point < points + count; point++) {
        point->score = score_of(point, task->problem->options.criterion);
        if (task->problem->mu ? point->mu == task->mu[k]
                              : point->score < best->score || isnan(best->score))
            best = point;
    }
    phi_report *report = &task->features->model->reports[task->first + k];
    report->mu = task->mu[k] = best->mu;
    report->score = best->score;
    report->degrees_of_freedom = best->degrees_of_freedom;
    report->log_likelihood = best->log_likelihood;
}

phi_status phi_choose_penalties(phi_task *task, const phi_scorer *scorer)
{
    const phi_problem *problem = task->problem;
    phi_model *model = task->features->model;
    double *mu = NULL;
    int64_t count = 0;
    PHI_TRY(given_candidates(task, &mu, &count));
    if (count == 0) {
        count = scorer->count;
        PHI_TRY(PHI_NEW_HOST(task->context, count, &mu));
        phi_log_grid(scorer->strongest, scorer->weakest, count, mu);
    }
    phi_curve_point *points = NULL;
    const int64_t length = count * task->count;
    PHI_TRY(PHI_NEW_HOST(task->context, length, &points));
    for (int64_t i = 0; i < length; i++) {
        points[i] = phi_blank_curve_point();
        points[i].mu = mu[i % count];
        if (model->kernel.kind != PHI_KERNEL_NONE) points[i].gamma = problem->kernel.gamma;
    }
    PHI_TRY(scorer->score(scorer->state, mu, count, points));
    PHI_TRY(phi_share_host(task->context, points, length * (int64_t)sizeof *points));
    for (int64_t k = 0; k < task->count; k++) take_best(task, k, points + k * count, count);
    if (problem->options.criterion == PHI_CRITERION_AUTO) return PHI_OK;
    if (model->curve_length != count)
        PHI_TRY(phi_model_add_curve(model, problem->options.criterion, count));
    memcpy(model->curve + task->first * count, points, (size_t)length * sizeof *points);
    return PHI_OK;
}
