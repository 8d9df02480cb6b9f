/* Leave-one-out, GCV and the log marginal likelihood of exact kernel ridge. Row i's weighted error
 * when left out is u_i / Q_ii, and its weighted residual is lambda u_i. */
#include "solvers/methods/kernel_ridge/dual_ridge.h"

#include <float.h>
#include <math.h>

/* The amplitude scales both the prior and the noise. The intercept has a flat prior, and is
 * integrated out. */
static double log_likelihood(const phi_dual_ridge *ridge, const phi_ridge_sums *sums)
{
    const phi_problem *problem = ridge->training.problem;
    const bool intercept = problem->options.intercept;
    const double log_determinant = sums->log_determinant - ridge->log_weights +
                                   (intercept ? log(problem->moments.total_weight) : 0);
    const double dimensions = (double)(ridge->training.size - intercept);
    const double given = problem->options.amplitude;
    if (given == PHI_DEFAULT && dimensions == 0) return NAN;
    /* Constant targets have the amplitude 0, whose likelihood is infinite. */
    const double amplitude = given == PHI_DEFAULT ? fmax(sums->fit / dimensions, DBL_MIN) : given;
    return -(sums->fit / amplitude + log_determinant + dimensions * log(2 * M_PI * amplitude)) / 2;
}

phi_curve_point phi_dual_ridge_point(const phi_dual_ridge *ridge, double mu,
                                     const phi_ridge_sums *sums)
{
    const phi_problem *problem = ridge->training.problem;
    const double total = problem->moments.total_weight, rows = (double)ridge->training.size;
    phi_curve_point point = phi_blank_curve_point();
    point.mu = mu;
    point.gamma = ridge->training.evaluator.kernel.gamma;
    point.loo = sums->left_out / total;
    point.gcv = sums->squares / total * (rows / sums->trace) * (rows / sums->trace);
    point.degrees_of_freedom = rows - mu * total * sums->trace;
    point.log_likelihood = log_likelihood(ridge, sums);
    switch (problem->options.criterion) {
    case PHI_CRITERION_LOO: point.score = point.loo; break;
    case PHI_CRITERION_GCV: point.score = point.gcv; break;
    case PHI_CRITERION_LIKELIHOOD: point.score = -point.log_likelihood; break;
    default: break;
    }
    return point;
}

phi_status phi_dual_ridge_sums(const phi_dual_ridge *ridge, phi_array targets, phi_array u,
                               phi_array diagonals, phi_ridge_sums *sums)
{
    enum { FIT, SQUARES, LEFT_OUT, SUMS };
    phi_context *context = ridge->training.problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_array dots;
    double *values = NULL;
    PHI_TRY(phi_new_zeros(context, u.columns, SUMS, &dots));
    PHI_TRY(PHI_NEW_HOST(context, u.columns * SUMS, &values));
    PHI_RUN(context, dots, phi_transposed(phi_column(dots, FIT)), u, phi_repeated(targets, u));
    PHI_RUN(context, dots, phi_transposed(phi_column(dots, SQUARES)), u, u);
    if (diagonals.values) {
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, u, u, phi_repeated(diagonals, u));
        PHI_RUN(context, dots, phi_transposed(phi_column(dots, LEFT_OUT)), u, u);
    }
    PHI_TRY(phi_download(context, values, dots));
    for (int64_t k = 0; k < u.columns; k++) {
        sums[k].fit = values[FIT * u.columns + k];
        sums[k].squares = values[SQUARES * u.columns + k];
        sums[k].left_out = diagonals.values ? values[LEFT_OUT * u.columns + k] : NAN;
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

phi_status phi_dual_ridge_choose(phi_dual_ridge *ridge, int64_t output,
                                 const phi_curve_point *points, int64_t count)
{
    const phi_fit_options *options = &ridge->training.problem->options;
    phi_model *model = ridge->model;
    const phi_curve_point *best = points;
    for (int64_t i = 1; i < count; i++)
        if (points[i].score < best->score || isnan(best->score)) best = &points[i];
    ridge->chosen[output] = *best;
    phi_report *report = &model->reports[output];
    report->mu = best->mu;
    report->score = best->score;
    report->degrees_of_freedom = best->degrees_of_freedom;
    report->log_likelihood = best->log_likelihood;
    if (options->criterion == PHI_CRITERION_AUTO || options->select_gamma) return PHI_OK;
    if (!model->curve) PHI_TRY(phi_model_add_curve(model, options->criterion, count));
    memcpy(model->curve + output * count, points, (size_t)count * sizeof *points);
    return PHI_OK;
}
