#include "solvers/select/grid.h"

#include "solvers/objective/l1_max.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* The library's own grid falls by half decades from `margin` times the trace. It passes where C
 * times the trace is `weakest_c`, and goes on to the smallest eigenvalue over `margin`. */
static const double decades_a_step = 0.5, margin = 10, weakest_c = 100;
/* One more, this much stronger than them all, stands for the constant model. */
static const double constant_margin = 1000;
enum { LONGEST_GRID = 128 };
static const double further_decades = 15; /* that it may be extended by */
/* A path of l1 has so many values; fewer if it is walked for each mu; and may be extended by so
 * many. More come nearer the best, and each costs a fit. */
enum { L1_PATH = 100, SHORT_L1_PATH = 20, FURTHER_L1 = 16 };
/* Columns whose deviations differ by more than this lengthen the path. Rare words differ less. */
static const double tolerable_spread = 100;

static int descending(const void *left, const void *right)
{
    return -phi_compare_doubles(left, right);
}

phi_status phi_user_grid(const phi_problem *problem, double **mu, int64_t *count)
{
    const phi_fit_options *options = &problem->options;
    *count = options->grid_count;
    PHI_TRY(PHI_NEW_HOST(problem->context, *count, mu));
    for (int64_t i = 0; i < *count; i++)
        PHI_TRY(phi_problem_mu(problem, options->grid_kind, options->grid[i], *mu + i));
    qsort(*mu, (size_t)*count, sizeof **mu, descending);
    return PHI_OK;
}

void phi_log_grid(double high, double low, int64_t count, double *grid)
{
    for (int64_t i = 0; i < count; i++)
        grid[i] = high * pow(low / high, (double)i / (double)phi_max(count - 1, 1));
}

/* The least deviation of the bulk of any target, from evenly spaced rows of each rank. */
static phi_status least_bulk_deviation(const phi_problem *problem, double *deviation)
{
    enum { PAIRS = 32 };
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t pairs = phi_min(PAIRS, problem->data->rows / 2);
    phi_problem held = *problem;
    PHI_TRY(phi_problem_hold_rows(&held));
    phi_array some = phi_row_range(held.targets, 0, 2 * pairs);
    if (pairs > 0) some.row_step *= problem->data->rows / some.rows;
    double *values = NULL, negated = -INFINITY;
    PHI_TRY(PHI_NEW_HOST(context, some.rows * some.columns, &values));
    if (pairs > 0) PHI_TRY(phi_download(context, values, some));
    for (int64_t k = 0; k < some.columns; k++)
        negated = fmax(negated, -phi_bulk_variance(values + k * some.rows, pairs));
    phi_arena_rewind(&context->scratch, mark);
    PHI_TRY(phi_reduce_host(context, &negated, 1, PHI_REDUCE_MAX));
    *deviation = sqrt(-negated);
    return PHI_OK;
}

phi_status phi_find_penalty_scales(const phi_problem *problem, phi_penalty_scales *scales)
{
    const double outlying = 30; /* a deviation so many times that of the bulk comes from outliers */
    scales->most_curvature = scales->least_curvature = 1;
    PHI_TRY(phi_estimate_eigenvalues(problem, &scales->eigenvalues));
    if (problem->loss.margin || problem->options.loss == PHI_LOSS_SQUARE) return PHI_OK;
    double sizes[] = {INFINITY, 0}, bulk = 0;
    for (int64_t k = 0; k < problem->outputs; k++) {
        const int64_t j = problem->data->columns + k;
        const double deviation = problem->moments.deviations[j];
        const double mean = problem->options.intercept ? 0 : problem->moments.means[j];
        if (deviation > 0) sizes[0] = fmin(sizes[0], deviation);
        sizes[1] = fmax(sizes[1], hypot(deviation, mean));
    }
    PHI_TRY(phi_share_host(problem->context, sizes, sizeof sizes));
    if (sizes[1] == 0) return PHI_OK;
    PHI_TRY(least_bulk_deviation(problem, &bulk));
    const double least = fmin(outlying * bulk < sizes[0] ? bulk : sizes[0], sizes[1]);
    /* A loss that grows linearly bends by its slope over the size of the residuals. */
    const phi_loss_shape *loss = &problem->loss;
    scales->most_curvature = fmin(fmax(loss->high, -loss->low) / least, 1 / loss->smoothing);
    scales->least_curvature = fmin(fmin(loss->high, -loss->low) / sizes[1], 1 / loss->smoothing);
    return PHI_OK;
}

phi_status phi_own_grid(const phi_problem *problem, const phi_penalty_scales *scales, double gamma,
                        phi_grid *grid)
{
    const phi_kernel_scales kernel = phi_scales_at(problem, &scales->eigenvalues, gamma);
    const double rows = (double)problem->moments.weighted_rows;
    const double largest = problem->options.intercept ? kernel.spread : kernel.diagonal;
    const double needed = fmin(kernel.spread / (2 * weakest_c * rows), kernel.smallest / margin);
    /* Between these, every candidate stays in range, even times the total weight. */
    const double total = problem->moments.total_weight;
    const double strongest_mu = DBL_MAX / constant_margin / 64 / fmax(total, 1);
    const double weakest_mu = DBL_MIN / DBL_EPSILON * 64 / fmin(total, 1);
    const double top = margin * fmax(largest, kernel.spread) * scales->most_curvature;
    const double high = fmin(fmax(top, weakest_mu), strongest_mu);
    const double low =
        fmin(fmax(fmax(needed, kernel.rounding) * scales->least_curvature, weakest_mu), high);
    const double decades = log10(high) - log10(low);
    const double step = fmax(decades_a_step, decades / (LONGEST_GRID - 1));
    grid->count = 2 + (int64_t)ceil(decades / step);
    const double resolved = (log10(low) - log10(kernel.rounding * scales->least_curvature)) / step;
    grid->room = grid->count + (int64_t)fmin(fmax(resolved, 0), further_decades / step);
    PHI_TRY(phi_share_host(problem->context, &grid->count, sizeof grid->count));
    PHI_TRY(phi_share_host(problem->context, &grid->room, sizeof grid->room));
    PHI_TRY(PHI_NEW_HOST(problem->context, grid->room, &grid->values));
    grid->values[0] = constant_margin * high;
    for (int64_t i = 1; i < grid->room; i++)
        grid->values[i] = high * pow(10, -step * (double)(i - 1));
    return phi_share_host(problem->context, grid->values,
                          grid->room * (int64_t)sizeof *grid->values);
}

int64_t phi_l1_count(const phi_fit_options *options)
{
    if (!options->select_l1) return 1;
    if (options->l1_grid) return options->l1_grid_count;
    return options->penalty_kind == PHI_PENALTY_AUTO ? SHORT_L1_PATH : L1_PATH;
}

/* The end of the path, as a share of its start. Rows that the columns can fit exactly gain nothing
 * from the dearest decade. A column enters where l1 is about its deviation times its correlation
 * with the residuals, so small columns need the path to go on. */
static double l1_range(const phi_problem *problem)
{
    const double usual = problem->moments.weighted_rows > problem->data->columns ? 1e-3 : 1e-2;
    double least = INFINITY, most = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double deviation = problem->moments.deviations[j] * phi_problem_scale(problem, j);
        if (deviation > 0) least = fmin(least, deviation);
        most = fmax(most, deviation);
    }
    return usual * fmax(fmin(tolerable_spread * least / most, 1), DBL_EPSILON);
}

phi_status phi_l1_grid(const phi_problem *problem, phi_grid *grid)
{
    const phi_fit_options *options = &problem->options;
    const bool own = options->select_l1 && !options->l1_grid;
    grid->count = grid->room = phi_l1_count(options);
    if (!own) {
        PHI_TRY(PHI_ARENA_COPY(&problem->context->scratch,
                               options->select_l1 ? options->l1_grid : &problem->l1, grid->count,
                               &grid->values));
        qsort(grid->values, (size_t)grid->count, sizeof *grid->values, descending);
        return PHI_OK;
    }
    double high = 0;
    PHI_TRY(phi_l1_max(problem, &high));
    PHI_TRY(phi_share_host(problem->context, &high, sizeof high));
    if (problem->mu) grid->room += FURTHER_L1;
    if (!(high > 0)) { /* no column helps, so any l1 gives the constant model */
        high = 1;
        grid->count = grid->room = 1;
    }
    PHI_TRY(PHI_NEW_HOST(problem->context, grid->room, &grid->values));
    phi_log_grid(high, high * l1_range(problem), grid->count, grid->values);
    for (int64_t i = grid->count; i < grid->room; i++)
        grid->values[i] = grid->values[i - 1] * pow(10, -decades_a_step / 2);
    return phi_share_host(problem->context, grid->values,
                          grid->room * (int64_t)sizeof *grid->values);
}

double phi_unproved_score(const phi_problem *problem, const phi_curve_point *point)
{
    if (!isnan(point->standard_error)) return point->score + point->standard_error;
    /* Without folds, that of a mean of n squared normal errors. */
    const double rows = (double)problem->moments.weighted_rows;
    return problem->options.criterion == PHI_CRITERION_LIKELIHOOD
               ? point->score + sqrt(rows / 2)
               : point->score * (1 + sqrt(2 / rows));
}
