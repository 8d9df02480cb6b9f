/* Exact leave-one-out and GCV along a path of penalties, in one pass over the rows.
 *
 * With u a centred row in the eigenvectors' coordinates, its fitted value is u . loadings / (values
 * + mu), and its leverage is h = p (1 + u^2 . 1 / (values + mu)), less the 1 without an intercept.
 * Its error when left out is its residual over 1 - h. */
#include "solvers/grid.h"
#include "solvers/ridge/ridge.h"

#include <math.h>

enum { POINTS_PER_DECADE = 5, LONGEST_OWN_GRID = 100 };

/* Leverages are only this accurate, so nearer to 1 an error left out is noise. */
static const double least_slack = 1e-10;

typedef struct mu_path {
    phi_ridge *ridge;
    phi_ridge_spectrum spectrum;
    double *mu;
    int64_t count;
    phi_array inverses;  /* rank x count: 1 / (values + mu) */
    phi_array projector; /* (d + 1) x rank: gives u as scores */
    phi_array loo, rss;  /* count x k */
    /* Room for a block; a slice is one target at every mu, or every target at one mu. */
    phi_array coordinates, shares, factors, residuals, coefficients, sums;
} mu_path;

/* Slices are as wide as can be, for the sake of the matrix product. */
static bool slices_are_targets(const mu_path *path)
{
    return path->ridge->targets <= path->count;
}

static phi_array per_target(const mu_path *path, phi_array array, int64_t slice, phi_array like)
{
    return phi_repeated(slices_are_targets(path) ? phi_column(array, slice) : array, like);
}

static phi_array per_mu(const mu_path *path, phi_array array, int64_t slice, phi_array like)
{
    return phi_repeated(slices_are_targets(path) ? array : phi_column(array, slice), like);
}

static phi_status add_sums(const mu_path *path, phi_array table, int64_t slice, phi_array squares,
                           phi_array factors)
{
    phi_context *context = path->ridge->context;
    const phi_array line =
        phi_row_range(slices_are_targets(path) ? phi_transposed(table) : table, slice, 1);
    PHI_RUN(context, dots, path->sums, squares, factors);
    PHI_RUN(context, combine, line, 1, line, 1, path->sums);
    return PHI_OK;
}

static phi_status score_slice(const mu_path *path, const phi_sweep *sweep, int64_t slice)
{
    phi_context *context = path->ridge->context;
    const int64_t count = sweep->rows.count;
    const phi_array residuals = phi_row_range(path->residuals, 0, count),
                    coefficients = path->coefficients;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, coefficients,
            per_target(path, path->spectrum.loadings, slice, coefficients),
            per_mu(path, path->inverses, slice, coefficients));
    PHI_RUN(context, combine, residuals, 1,
            per_target(path, phi_sweep_targets(sweep), slice, residuals), -1,
            per_target(path, path->ridge->target_means, slice, residuals));
    PHI_RUN(context, gemm, residuals, -1, phi_row_range(path->coordinates, 0, count), coefficients,
            1);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, residuals, residuals, residuals);
    PHI_TRY(add_sums(path, path->rss, slice, residuals,
                     phi_repeated(phi_row_range(path->shares, 0, count), residuals)));
    return add_sums(path, path->loo, slice, residuals,
                    per_mu(path, phi_row_range(path->factors, 0, count), slice, residuals));
}

/* factors = p / (1 - h)^2, for each row and mu. */
static phi_status weigh_by_leverage(const mu_path *path, int64_t count, phi_array squares)
{
    phi_context *context = path->ridge->context;
    const phi_array coordinates = phi_row_range(path->coordinates, 0, count);
    const phi_array factors = phi_row_range(path->factors, 0, count),
                    shares = phi_row_range(path->shares, 0, count);
    const phi_array spare = phi_block(squares, 0, 0, count, 1);
    squares = phi_block(squares, 0, 0, count, coordinates.columns);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, squares, coordinates, coordinates);
    PHI_RUN(context, gemm, factors, -1, squares, path->inverses, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factors, factors, phi_repeated(shares, factors));
    PHI_RUN(context, combine, spare, path->ridge->problem->options.intercept ? -1 : 0, shares, 1,
            phi_no_array());
    PHI_RUN(context, combine, factors, 1, factors, 1, phi_repeated(spare, factors));
    PHI_RUN(context, fill, spare, least_slack * least_slack);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factors, factors, factors);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, factors, factors, phi_repeated(spare, factors));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factors, phi_repeated(shares, factors), factors);
    return PHI_OK;
}

static phi_status score_path(mu_path *path)
{
    phi_ridge *ridge = path->ridge;
    phi_context *context = ridge->context;
    const int64_t rank = path->inverses.rows, wide = phi_max(ridge->targets, path->count);
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    sweep.max_rows = phi_ridge_block_rows(ridge, 2 * rank + path->count + wide + 1);
    phi_array squares;
    PHI_TRY(phi_new_array(context, sweep.max_rows, rank, &path->coordinates));
    PHI_TRY(phi_new_array(context, sweep.max_rows, phi_max(rank, 1), &squares));
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &path->shares));
    PHI_TRY(phi_new_array(context, sweep.max_rows, path->count, &path->factors));
    PHI_TRY(phi_new_array(context, sweep.max_rows, wide, &path->residuals));
    PHI_TRY(phi_new_array(context, rank, wide, &path->coefficients));
    PHI_TRY(phi_new_array(context, 1, wide, &path->sums));
    while (phi_sweep_next(&sweep)) {
        const int64_t count = sweep.rows.count;
        PHI_RUN(context, scores, &sweep.rows, path->projector,
                phi_row_range(path->coordinates, 0, count));
        PHI_TRY(phi_ridge_block_shares(ridge, &sweep, phi_row_range(path->shares, 0, count)));
        PHI_TRY(weigh_by_leverage(path, count, squares));
        for (int64_t slice = 0; slice < phi_min(ridge->targets, path->count); slice++)
            PHI_TRY(score_slice(path, &sweep, slice));
    }
    ridge->passes++;
    PHI_TRY(phi_sweep_end(&sweep, path->loo));
    return phi_sum_ranks(context, path->rss);
}

static phi_status prepare_path(mu_path *path)
{
    const phi_ridge *ridge = path->ridge;
    phi_context *context = ridge->context;
    const phi_ridge_spectrum *spectrum = &path->spectrum;
    const int64_t rank = spectrum->values.rows;
    double *inverses = NULL;
    PHI_TRY(PHI_NEW_HOST(context, rank * path->count, &inverses));
    for (int64_t m = 0; m < path->count; m++)
        for (int64_t j = 0; j < rank; j++)
            inverses[m * rank + j] = 1 / (spectrum->host_values[j] + path->mu[m]);
    PHI_TRY(phi_new_copy(context, phi_host_array(inverses, rank, path->count), &path->inverses));
    PHI_TRY(phi_new_array(context, ridge->columns + 1, rank, &path->projector));
    PHI_RUN(context, copy, phi_row_range(path->projector, 0, ridge->columns), spectrum->vectors);
    PHI_RUN(context, gemm, phi_row_range(path->projector, ridge->columns, 1), -1,
            phi_transposed(ridge->centre), spectrum->vectors, 0);
    PHI_TRY(phi_new_zeros(context, path->count, ridge->targets, &path->loo));
    return phi_new_zeros(context, path->count, ridge->targets, &path->rss);
}

/* The caller's grid, or the distinct fixed penalties. With neither, it is left empty. */
static phi_status take_grid(mu_path *path)
{
    const phi_problem *problem = path->ridge->problem;
    if (!problem->mu) return phi_user_grid(problem, &path->mu, &path->count);
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &path->mu));
    for (int64_t k = 0; k < problem->outputs; k++) {
        int64_t m = 0;
        while (m < path->count && path->mu[m] != problem->mu[k]) m++;
        if (m == path->count) path->mu[path->count++] = problem->mu[k];
    }
    return PHI_OK;
}

/* From shrinking every direction to nothing, down to where even the weakest is left whole. */
static phi_status span_spectrum(mu_path *path)
{
    const double rows = (double)path->ridge->problem->moments.weighted_rows;
    const double high = 100 * path->spectrum.largest, low = path->spectrum.smallest / (100 * rows);
    path->count =
        phi_min((int64_t)ceil(POINTS_PER_DECADE * log10(high / low)) + 1, LONGEST_OWN_GRID);
    PHI_TRY(PHI_NEW_HOST(path->ridge->context, path->count, &path->mu));
    phi_log_grid(high, low, path->count, path->mu);
    return PHI_OK;
}

static void fill_points(const mu_path *path, int64_t m, const double *loo, const double *rss)
{
    const phi_problem *problem = path->ridge->problem;
    double freedom = problem->options.intercept ? 1 : 0;
    for (int64_t j = 0; j < path->inverses.rows; j++)
        freedom += path->spectrum.host_values[j] / (path->spectrum.host_values[j] + path->mu[m]);
    /* A fit that passes through every row says nothing of the rows left out. */
    const double slack = 1 - freedom / (double)problem->moments.weighted_rows;
    for (int64_t k = 0; k < problem->outputs; k++) {
        const int64_t at = k * path->count + m;
        phi_curve_point *point = &path->ridge->model->curve[at];
        point->mu = path->mu[m];
        point->degrees_of_freedom = freedom;
        point->loo = slack > least_slack ? loo[at] : INFINITY;
        point->gcv = slack > least_slack ? rss[at] / (slack * slack) : INFINITY;
        point->score = problem->options.criterion == PHI_CRITERION_GCV ? point->gcv : point->loo;
    }
}

static phi_status choose_penalties(const mu_path *path)
{
    phi_ridge *ridge = path->ridge;
    phi_model *model = ridge->model;
    double *loo = NULL, *rss = NULL;
    PHI_TRY(PHI_NEW_HOST(ridge->context, path->count * ridge->targets, &loo));
    PHI_TRY(PHI_NEW_HOST(ridge->context, path->count * ridge->targets, &rss));
    PHI_TRY(phi_download(ridge->context, loo, path->loo));
    PHI_TRY(phi_download(ridge->context, rss, path->rss));
    PHI_TRY(phi_model_add_curve(model, ridge->problem->options.criterion, path->count));
    for (int64_t m = 0; m < path->count; m++) fill_points(path, m, loo, rss);
    for (int64_t k = 0; k < ridge->targets; k++) {
        const phi_curve_point *curve = model->curve + k * path->count, *best = curve;
        const double *fixed = ridge->problem->mu;
        for (int64_t m = 1; m < path->count; m++)
            if (fixed ? curve[m].mu == fixed[k] : curve[m].score < best->score) best = &curve[m];
        model->reports[k].mu = best->mu;
        model->reports[k].score = best->score;
        model->reports[k].degrees_of_freedom = best->degrees_of_freedom;
    }
    return phi_ridge_load_mu(ridge);
}

phi_status phi_ridge_by_selection(phi_ridge *ridge)
{
    if (ridge->problem->moments.weighted_rows < 2)
        return phi_fail(PHI_ERROR_DATA, "leave-one-out needs at least 2 rows with weight");
    mu_path path = {.ridge = ridge};
    PHI_TRY(take_grid(&path));
    double least_mu = path.count > 0 ? INFINITY : 0;
    for (int64_t m = 0; m < path.count; m++) least_mu = fmin(least_mu, path.mu[m]);
    PHI_TRY(phi_ridge_diagonalise(ridge, least_mu, &path.spectrum));
    if (path.count == 0) PHI_TRY(span_spectrum(&path));
    const phi_arena_block *mark = ridge->context->scratch.newest;
    PHI_TRY(prepare_path(&path));
    PHI_TRY(score_path(&path));
    PHI_TRY(choose_penalties(&path));
    phi_arena_rewind(&ridge->context->scratch, mark);
    return phi_ridge_by_spectrum(&path.spectrum);
}
