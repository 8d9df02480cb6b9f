#include "solvers/objective/ridge_gap.h"

#include <float.h>
#include <math.h>

/* The fields of phi_ridge_figures, as rows of an array. */
enum { MEAN_RESIDUAL, RISK, SQUARED_NORM, SQUARED_GRADIENT, DECREMENT, FIGURES };
_Static_assert(sizeof(phi_ridge_figures) == FIGURES * sizeof(double), "a column is one struct");

phi_bound phi_ridge_bound(const phi_ridge_figures *figures, double mu, bool exact)
{
    const double risk = figures->risk < 0 ? 0 : figures->risk;
    const double objective = risk + (mu > 0 ? mu * figures->squared_norm : 0);
    const double offset = figures->mean_residual * figures->mean_residual;
    const double decrement = fabs(figures->decrement);
    const double by_mu = mu > 0 ? figures->squared_gradient / mu : objective;
    return (phi_bound){.objective = objective,
                       .risk = risk,
                       .excess = (exact ? decrement : by_mu) + offset,
                       .distance = exact || decrement > 0 ? fmax(decrement + offset, DBL_MIN) : 0};
}

phi_status phi_ridge_gap_new(phi_covariance *covariance, phi_ridge_gap *gap)
{
    phi_context *context = covariance->context;
    const int64_t width = covariance->columns + 1, k = covariance->targets;
    *gap = (phi_ridge_gap){.covariance = covariance};
    PHI_TRY(phi_new_array(context, 1, k, &gap->mu));
    PHI_TRY(phi_new_array(context, width, k, &gap->iterate));
    PHI_TRY(phi_new_array(context, FIGURES, k, &gap->figures));
    PHI_TRY(PHI_NEW_HOST(context, k, &gap->host_figures));
    return PHI_NEW_HOST(context, width * k, &gap->raw);
}

phi_status phi_ridge_gap_reset(phi_ridge_gap *gap)
{
    const phi_covariance *covariance = gap->covariance;
    gap->inverse.apply = NULL;
    gap->exact = gap->precise = false;
    PHI_RUN(covariance->context, fill, gap->figures, 0);
    PHI_RUN(covariance->context, fill, gap->iterate, 0);
    PHI_RUN(covariance->context, copy, phi_row_range(gap->iterate, covariance->columns, 1),
            covariance->target_means);
    return PHI_OK;
}

void phi_ridge_prove_constant(phi_ridge_gap *gap, phi_proof *proof)
{
    const phi_covariance *covariance = gap->covariance;
    const int64_t d = covariance->columns;
    memset(gap->raw, 0, (size_t)((d + 1) * covariance->targets) * sizeof *gap->raw);
    for (int64_t k = 0; k < covariance->targets; k++) {
        const double objective = pow(covariance->host_norms[d + k], 2);
        gap->raw[k * (d + 1) + d] = covariance->host_centres[d + k];
        proof->bounds[k] =
            (phi_bound){.objective = objective, .risk = objective, .excess = objective};
    }
    proof->coefficients = phi_host_array(gap->raw, d + 1, covariance->targets);
}

/* b += the last mean residual - centre . (the change in w), so that b is refined along with w. */
static phi_status move_to(phi_ridge_gap *gap, phi_array slopes, phi_array change)
{
    const phi_covariance *covariance = gap->covariance;
    phi_context *context = covariance->context;
    const phi_array held = phi_row_range(gap->iterate, 0, covariance->columns);
    const phi_array intercepts = phi_row_range(gap->iterate, covariance->columns, 1);
    const phi_array moves = covariance->scalars;
    if (covariance->problem->options.intercept) {
        PHI_RUN(context, combine, change, 1, slopes, -1, held);
        PHI_RUN(context, dots, moves, change, phi_repeated(covariance->centre, change));
        PHI_RUN(context, combine, moves, -1, moves, 1,
                phi_row_range(gap->figures, MEAN_RESIDUAL, 1));
        PHI_RUN(context, combine, intercepts, 1, moves, 1, intercepts);
    }
    PHI_RUN(context, copy, held, slopes);
    return phi_share(context, gap->iterate);
}

static phi_status measure(phi_ridge_gap *gap, phi_array gradient, phi_array step)
{
    phi_covariance *covariance = gap->covariance;
    phi_context *context = covariance->context;
    const int64_t d = covariance->columns;
    const phi_array figures = gap->figures, slopes = phi_row_range(gap->iterate, 0, d);
    PHI_TRY(phi_covariance_gradient(covariance, gap->iterate, gap->mu, gap->precise, gradient));
    PHI_RUN(context, copy, phi_row_range(figures, MEAN_RESIDUAL, 2),
            phi_row_range(covariance->sums, d + PHI_SUM_INTERCEPT, 2));
    PHI_RUN(context, dots, phi_row_range(figures, SQUARED_NORM, 1), slopes, slopes);
    if (!gap->exact)
        PHI_RUN(context, dots, phi_row_range(figures, SQUARED_GRADIENT, 1), gradient, gradient);
    if (gap->inverse.apply) {
        PHI_TRY(gap->inverse.apply(gap->inverse.state, gradient, step));
        PHI_RUN(context, dots, phi_row_range(figures, DECREMENT, 1), gradient, step);
    }
    PHI_TRY(phi_download(context, (double *)gap->host_figures, figures));
    return phi_download(context, gap->raw, gap->iterate);
}

/* How far rounding may have moved the objective: in each residual, and in their sum. A risk from an
 * accumulator is a difference of squares instead. */
static double noise_of(const phi_covariance *covariance, const double *iterate, int64_t target,
                       const phi_bound *bound)
{
    const int64_t d = covariance->columns;
    double terms = pow(covariance->host_norms[d + target], 2);
    for (int64_t j = 0; j < d; j++) terms += pow(iterate[j] * covariance->host_norms[j], 2);
    const double rows = (double)covariance->problem->moments.weighted_rows;
    const double summing = DBL_EPSILON * sqrt(rows + (double)d);
    if (covariance->problem->accumulator) return summing * (terms + bound->objective);
    const double error = DBL_EPSILON * (sqrt(terms) + fabs(iterate[d]));
    return error * (2 * sqrt(bound->risk) + error) + summing * bound->objective;
}

/* What undoing the shift may hide, by rounding an intercept that is in raw form. */
static double hidden_by_shift(const phi_ridge_gap *gap, int64_t target)
{
    const phi_problem *problem = gap->covariance->problem;
    const phi_ridge_figures *figures = &gap->host_figures[target];
    const int64_t d = gap->covariance->columns;
    if (!problem->host_shift || figures->squared_norm == 0) return 0;
    const double error = DBL_EPSILON / 2 * fabs(gap->raw[(d + 1) * target + d]);
    return error * (error + 2 * fabs(figures->mean_residual));
}

/* Give one output's bound, and put its iterate in raw form. */
static phi_bound finish_output(phi_ridge_gap *gap, int64_t target, double mu)
{
    const phi_problem *problem = gap->covariance->problem;
    const int64_t d = gap->covariance->columns;
    phi_ridge_figures *figures = &gap->host_figures[target];
    double *iterate = gap->raw + (d + 1) * target;
    if (!problem->options.intercept) figures->mean_residual = 0;
    phi_bound bound = phi_ridge_bound(figures, mu, gap->exact);
    bound.noise = noise_of(gap->covariance, iterate, target, &bound);
    phi_problem_to_raw(problem, iterate, iterate);
    const double hidden = hidden_by_shift(gap, target);
    bound.excess += hidden;
    bound.noise += hidden;
    return bound;
}

phi_status phi_ridge_prove(phi_ridge_gap *gap, phi_array slopes, const double *mu,
                           phi_array gradient, phi_array step, phi_proof *proof)
{
    PHI_TRY(move_to(gap, slopes, gradient));
    PHI_TRY(measure(gap, gradient, step));
    for (int64_t k = 0; k < slopes.columns; k++) proof->bounds[k] = finish_output(gap, k, mu[k]);
    proof->coefficients = phi_host_array(gap->raw, slopes.rows + 1, slopes.columns);
    return PHI_OK;
}

void phi_ridge_tighten(const phi_ridge_gap *gap, int64_t target, double decrement, phi_bound *bound)
{
    const double offset = gap->host_figures[target].mean_residual;
    const double excess = decrement + offset * offset + hidden_by_shift(gap, target);
    if (excess < bound->excess) bound->excess = excess;
}
