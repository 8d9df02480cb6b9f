/* Measuring a ridge iterate, and refining it. */
#include "solvers/methods/ridge/ridge.h"

#include <float.h>
#include <math.h>

/* An iterate replaces the best only if its bound is this much lower. Smaller changes are rounding
 * in the gradient, and following them would lose digits. */
static const double clear_gain = 0.25;
/* At this share of the objective, predictions have 13 digits. */
static const double negligible_excess = 1e-26;

enum { FIGURE_MEAN_RESIDUAL, FIGURE_RISK, FIGURE_DECREMENT, FIGURE_NORM, FIGURES };

static phi_status find_centres(phi_ridge *ridge)
{
    const phi_problem *problem = ridge->problem;
    const int64_t columns = ridge->columns, width = columns + ridge->targets;
    double *centres = NULL;
    PHI_TRY(PHI_NEW_HOST(ridge->context, width, &centres));
    for (int64_t j = 0; problem->options.intercept && j < width; j++) {
        centres[j] = problem->moments.means[j];
        if (j < columns && problem->host_shift) centres[j] -= problem->host_shift[j];
        if (j < columns) centres[j] *= phi_problem_scale(problem, j);
    }
    PHI_TRY(phi_new_copy(ridge->context, phi_host_array(centres, columns, 1), &ridge->centre));
    return phi_new_copy(ridge->context, phi_host_array(centres + columns, 1, ridge->targets),
                        &ridge->target_means);
}

phi_status phi_ridge_begin(phi_problem *problem, phi_model *model, const phi_ridge_source *source,
                           const void *source_state, phi_ridge *ridge)
{
    phi_context *context = problem->context;
    const int64_t d = model->columns, k = model->outputs;
    *ridge = (phi_ridge){.problem = problem,
                         .context = context,
                         .model = model,
                         .source = source,
                         .source_state = source_state,
                         .columns = d,
                         .targets = k};
    PHI_TRY(phi_model_add_terms(model, d));
    PHI_TRY(find_centres(ridge));
    PHI_TRY(phi_new_array(context, 1, k, &ridge->mu));
    PHI_TRY(phi_new_zeros(context, d + 1, k, &ridge->iterate));
    PHI_TRY(phi_new_array(context, d + PHI_EXTRA_SUMS, k, &ridge->sums));
    PHI_TRY(phi_new_array(context, d, k, &ridge->gradient));
    PHI_TRY(phi_new_array(context, d, k, &ridge->step));
    PHI_TRY(phi_new_array(context, FIGURES, k, &ridge->figures));
    PHI_TRY(PHI_NEW_HOST(context, FIGURES * k, &ridge->host_figures));
    PHI_TRY(PHI_NEW_HOST(context, (d + 1) * k, &ridge->host_iterate));
    PHI_TRY(PHI_NEW_HOST(context, k, &ridge->excess));
    for (int64_t target = 0; target < k; target++) ridge->excess[target] = NAN;
    return problem->mu ? phi_ridge_load_mu(ridge) : PHI_OK;
}

phi_status phi_ridge_load_mu(phi_ridge *ridge)
{
    for (int64_t k = 0; k < ridge->targets; k++)
        ridge->host_figures[k] = ridge->model->reports[k].mu;
    return phi_upload(ridge->context, ridge->mu, ridge->host_figures);
}

phi_status phi_ridge_load_iterate(phi_ridge *ridge, const phi_model *start)
{
    const int64_t width = ridge->columns + 1;
    for (int64_t k = 0; start && k < ridge->targets; k++)
        phi_problem_from_raw(ridge->problem, start->coefficients + k * width,
                             ridge->host_iterate + k * width);
    return start ? phi_upload(ridge->context, ridge->iterate, ridge->host_iterate) : PHI_OK;
}

phi_array phi_ridge_slopes(const phi_ridge *ridge)
{
    return phi_row_range(ridge->iterate, 0, ridge->columns);
}

/* The weighted root mean square, about the mean if there is an intercept. */
static double norm_of(const phi_problem *problem, int64_t column)
{
    const double mean = problem->options.intercept ? 0 : problem->moments.means[column];
    return hypot(mean, problem->moments.deviations[column]);
}

phi_status phi_ridge_column_norms(const phi_ridge *ridge, phi_array *out)
{
    double *norms = NULL;
    PHI_TRY(PHI_NEW_HOST(ridge->context, ridge->columns, &norms));
    for (int64_t j = 0; j < ridge->columns; j++) {
        const double norm = norm_of(ridge->problem, j) * phi_problem_scale(ridge->problem, j);
        norms[j] = norm > 0 ? norm : 1;
    }
    return phi_new_copy(ridge->context, phi_host_array(norms, ridge->columns, 1), out);
}

/* Raise the score at the centre by `offsets`, after the slopes have moved by `change`. */
static phi_status move_intercepts(phi_ridge *ridge, phi_array change, phi_array offsets)
{
    phi_context *context = ridge->context;
    if (!ridge->problem->options.intercept) return PHI_OK;
    const phi_array intercepts = phi_row_range(ridge->iterate, ridge->columns, 1);
    const phi_array moved = phi_row_range(ridge->figures, 0, 1);
    PHI_RUN(context, dots, moved, change, phi_repeated(ridge->centre, change));
    PHI_RUN(context, combine, moved, -1, moved, 1, offsets);
    PHI_RUN(context, combine, intercepts, 1, moved, 1, intercepts);
    return PHI_OK;
}

phi_status phi_ridge_fit_intercepts(phi_ridge *ridge)
{
    PHI_RUN(ridge->context, fill, phi_row_range(ridge->iterate, ridge->columns, 1), 0);
    return move_intercepts(ridge, phi_ridge_slopes(ridge), ridge->target_means);
}

static phi_array mean_residuals(const phi_ridge *ridge)
{
    return phi_row_range(ridge->sums, ridge->columns + PHI_SUM_INTERCEPT, 1);
}

phi_status phi_ridge_gradient(phi_ridge *ridge, phi_array iterate, phi_array out)
{
    phi_context *context = ridge->context;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, phi_row_range(iterate, 0, ridge->columns),
            phi_repeated(ridge->mu, out));
    PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, out, phi_repeated(ridge->centre, out),
            phi_repeated(mean_residuals(ridge), out));
    PHI_RUN(context, combine, out, 1, phi_row_range(ridge->sums, 0, ridge->columns), -1, out);
    return PHI_OK;
}

static phi_status measure(phi_ridge *ridge, phi_linear_map inverse)
{
    phi_context *context = ridge->context;
    const phi_array figures = ridge->figures, slopes = phi_ridge_slopes(ridge);
    PHI_TRY(phi_share(context, ridge->iterate));
    PHI_TRY(ridge->source->residuals(ridge, ridge->iterate));
    PHI_TRY(phi_ridge_gradient(ridge, ridge->iterate, ridge->gradient));
    if (inverse.apply)
        PHI_TRY(inverse.apply(inverse.state, ridge->gradient, ridge->step));
    else
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, ridge->step, ridge->gradient,
                phi_repeated(ridge->mu, slopes));
    PHI_RUN(context, combine, phi_row_range(figures, FIGURE_MEAN_RESIDUAL, 2), 1,
            phi_row_range(ridge->sums, ridge->columns + PHI_SUM_INTERCEPT, 2), 0, phi_no_array());
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_DECREMENT, 1), ridge->gradient,
            ridge->step);
    PHI_RUN(context, dots, phi_row_range(figures, FIGURE_NORM, 1), slopes, slopes);
    PHI_TRY(phi_download(context, ridge->host_figures, figures));
    PHI_TRY(phi_download(context, ridge->host_iterate, ridge->iterate));
    return phi_share_host(context, ridge->host_figures,
                          FIGURES * ridge->targets * (int64_t)sizeof(double));
}

/* Judge one target's iterate; give whether another step may pay. */
static bool judge(phi_ridge *ridge, int64_t target, bool exact_inverse)
{
    const phi_problem *problem = ridge->problem;
    const int64_t width = ridge->columns + 1;
    const double *figures = ridge->host_figures + FIGURES * target;
    double *raw = ridge->host_iterate + width * target;
    phi_report *report = &ridge->model->reports[target];
    phi_problem_to_raw(problem, raw, raw);

    const double risk = fmax(figures[FIGURE_RISK], 0);
    const double objective = risk + (report->mu > 0 ? report->mu * figures[FIGURE_NORM] : 0);
    const double offset = problem->options.intercept ? fabs(figures[FIGURE_MEAN_RESIDUAL]) : 0;
    const double decrement =
        exact_inverse || report->mu > 0 ? fabs(figures[FIGURE_DECREMENT]) : objective;
    const double excess = decrement + offset * offset;
    const bool gained = isnan(ridge->excess[target]) || excess < clear_gain * ridge->excess[target];
    /* A step from precise residuals mends digits that the objective is too flat to show. */
    if (!gained && !(ridge->precise && clear_gain * excess <= ridge->excess[target])) return false;

    /* Undoing the shift rounds the intercept. */
    const bool shifted = problem->host_shift && figures[FIGURE_NORM] > 0;
    const double worst_offset = offset + (shifted ? DBL_EPSILON / 2 * fabs(raw[width - 1]) : 0);
    const double at_zero = pow(norm_of(problem, ridge->columns + target), 2);
    ridge->excess[target] = isnan(excess) ? INFINITY : excess;
    memcpy(ridge->model->coefficients + width * target, raw, (size_t)width * sizeof *raw);
    report->objective = objective;
    report->risk = risk;
    const double hidden = worst_offset * worst_offset - offset * offset;
    /* A risk from moments can cancel to 0 or less, and the objective then bounds nothing. */
    const bool cancelled = ridge->source != &phi_ridge_rows && figures[FIGURE_RISK] <= 0;
    report->gap =
        phi_rounded_gap(excess + hidden, cancelled ? INFINITY : hidden, objective, at_zero);
    return gained && excess > (ridge->precise ? 0 : negligible_excess * objective);
}

phi_status phi_ridge_certify(phi_ridge *ridge, phi_linear_map inverse, bool *gaining)
{
    PHI_TRY(PHI_UNINTERRUPTED(ridge->problem, measure(ridge, inverse)));
    *gaining = false;
    phi_report *reports = ridge->model->reports;
    int64_t worst = 0;
    for (int64_t target = 0; target < ridge->targets; target++) {
        *gaining |= judge(ridge, target, inverse.apply != NULL);
        reports[target].solver = ridge->solver;
        reports[target].passes = ridge->passes;
        reports[target].iterations = ridge->iterations;
        if (reports[target].gap > reports[worst].gap) worst = target;
    }
    PHI_TRY(phi_problem_progress(ridge->problem, worst, &reports[worst],
                                 ridge->model->coefficients + (ridge->columns + 1) * worst));
    for (int64_t target = 0; target < ridge->targets; target++)
        phi_problem_finished(ridge->problem, &reports[target]);
    return PHI_OK;
}

bool phi_ridge_finished(const phi_ridge *ridge)
{
    for (int64_t target = 0; target < ridge->targets; target++)
        if (ridge->model->reports[target].stop == PHI_STOP_ROUNDING) return false;
    return true;
}

phi_status phi_ridge_refine(phi_ridge *ridge, phi_linear_map inverse)
{
    const int64_t most_passes = ridge->problem->options.max_passes;
    const phi_array slopes = phi_ridge_slopes(ridge);
    PHI_TRY(phi_ridge_fit_intercepts(ridge));
    for (;;) {
        bool gaining = false;
        ridge->iterations++;
        PHI_TRY(phi_ridge_certify(ridge, inverse, &gaining));
        if (!gaining || ridge->problem->watch->cancelled ||
            (most_passes > 0 && ridge->passes >= (double)most_passes))
            return PHI_OK;
        PHI_RUN(ridge->context, combine, slopes, 1, slopes, 1, ridge->step);
        PHI_TRY(move_intercepts(ridge, ridge->step, mean_residuals(ridge)));
    }
}
