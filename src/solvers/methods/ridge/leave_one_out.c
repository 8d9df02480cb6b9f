/* Exact leave-one-out and GCV along a path of penalties, and the choice among them. */
#include "solvers/methods/ridge/path.h"
#include "solvers/select/grid.h"

#include <float.h>
#include <math.h>

enum { POINTS_PER_DECADE = 5, LONGEST_OWN_GRID = 200 };

/* The caller's grid, or the distinct fixed penalties. With neither, it is left empty. */
static phi_status take_grid(phi_ridge_path *path)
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
static phi_status span_spectrum(phi_ridge_path *path)
{
    const double rows = (double)path->ridge->problem->moments.weighted_rows;
    const double largest = path->spectrum.largest, high = 100 * largest;
    const double low =
        fmax(path->spectrum.smallest, DBL_EPSILON * DBL_EPSILON * largest) / (100 * rows);
    path->count =
        phi_min((int64_t)ceil(POINTS_PER_DECADE * log10(high / low)) + 1, LONGEST_OWN_GRID);
    PHI_TRY(PHI_NEW_HOST(path->ridge->context, path->count, &path->mu));
    phi_log_grid(high, low, path->count, path->mu);
    return PHI_OK;
}

/* Nearer to 1 than this, a leverage leaves too few digits in its row's error when left out. The
 * condition number overstates the rounding where the columns merely differ in scale, hence a cap;
 * but not where the rows are so few that every leverage nears 1. */
static double least_slack_at(const phi_ridge_spectrum *spectrum, double mu)
{
    const bool few_rows =
        2 * spectrum->values.rows > spectrum->ridge->problem->moments.weighted_rows;
    const double least = 1e-12, most = few_rows ? INFINITY : 1e-6, margin = 10;
    const double condition = (spectrum->largest + mu) / (spectrum->smallest + mu);
    const double rounding =
        DBL_EPSILON * (phi_spectrum_is_of_root(spectrum) ? sqrt(condition) : condition);
    return fmin(fmax(margin * rounding, least), most);
}

static void fill_points(const phi_ridge_path *path, int64_t m, const double *loo, const double *rss,
                        double strain)
{
    const phi_problem *problem = path->ridge->problem;
    double freedom = problem->options.intercept ? 1 : 0;
    for (int64_t j = 0; j < path->inverses.rows; j++)
        freedom += path->spectrum.host_values[j] / (path->spectrum.host_values[j] + path->mu[m]);
    /* A fit that passes through a row says nothing of its error when left out. GCV minds only one
     * that passes through them all. */
    const double least_slack = least_slack_at(&path->spectrum, path->mu[m]);
    const bool resolved = phi_spectrum_resolves(&path->spectrum, path->mu[m]);
    const bool loo_known = resolved && strain * least_slack * least_slack < 1;
    const double slack = 1 - freedom / (double)problem->moments.weighted_rows;
    for (int64_t k = 0; k < problem->outputs; k++) {
        const int64_t at = k * path->count + m;
        phi_curve_point *point = &path->ridge->model->curve[at];
        point->mu = path->mu[m];
        point->degrees_of_freedom = freedom;
        point->loo = loo_known ? loo[at] : INFINITY;
        point->gcv = resolved && slack > least_slack ? rss[at] / (slack * slack) : INFINITY;
        point->score = problem->options.criterion == PHI_CRITERION_GCV ? point->gcv : point->loo;
    }
}

/* Note whether some score is unknown before every direction is nearly whole. The eigenvalues that
 * are not resolved cannot say where that is, so the columns' variances do. */
static phi_status note_if_incomplete(const phi_ridge_path *path)
{
    const double margin = 10;
    const phi_problem *problem = path->ridge->problem;
    const phi_curve_point *curve = path->ridge->model->curve;
    phi_eigenvalues columns;
    PHI_TRY(phi_diagonal_eigenvalues(problem, &columns));
    const double least_variance = phi_scales_at(problem, &columns, 0).smallest;
    bool unknown = false, known = false;
    for (int64_t m = 0; m < path->count; m++) {
        const double smallest = phi_spectrum_resolves(&path->spectrum, curve[m].mu)
                                    ? path->spectrum.smallest
                                    : least_variance;
        unknown |= isinf(curve[m].score) && margin * curve[m].mu > smallest;
        known |= !isinf(curve[m].score);
    }
    bool *incomplete = &problem->watch->loo_incomplete;
    *incomplete = unknown || !known;
    return phi_share_host(problem->context, incomplete, sizeof *incomplete);
}

static phi_status choose_penalties(const phi_ridge_path *path)
{
    phi_ridge *ridge = path->ridge;
    phi_model *model = ridge->model;
    double *loo = NULL, *rss = NULL, *strain = NULL;
    PHI_TRY(PHI_NEW_HOST(ridge->context, path->count * ridge->targets, &loo));
    PHI_TRY(PHI_NEW_HOST(ridge->context, path->count * ridge->targets, &rss));
    PHI_TRY(PHI_NEW_HOST(ridge->context, path->count, &strain));
    PHI_TRY(phi_download(ridge->context, strain, path->strain));
    PHI_TRY(phi_download(ridge->context, loo, path->loo));
    PHI_TRY(phi_download(ridge->context, rss, path->rss));
    PHI_TRY(phi_model_add_curve(model, ridge->problem->options.criterion, path->count));
    for (int64_t m = 0; m < path->count; m++) fill_points(path, m, loo, rss, strain[m]);
    const phi_problem *problem = ridge->problem;
    const double *fixed = problem->mu;
    if (!fixed) PHI_TRY(note_if_incomplete(path));
    for (int64_t k = 0; k < ridge->targets; k++) {
        const phi_curve_point *curve = model->curve + k * path->count, *best = curve;
        for (int64_t m = 1; m < path->count; m++)
            if (fixed ? curve[m].mu == fixed[k] : curve[m].score < best->score) best = &curve[m];
        if (problem->watch->loo_incomplete && (!problem->options.grid || isinf(best->score)))
            return phi_fail(
                PHI_ERROR_DATA,
                "%s cannot choose: rounding hides the scores of weak penalties, as it "
                "does if one row has nearly all the weight or a far outlier, or if the "
                "columns' scales differ by over 1e13, or 1e11 on few rows; try cross-validation",
                phi_criterion_name(problem->options.criterion));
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
    phi_ridge_path path = {.ridge = ridge};
    PHI_TRY(take_grid(&path));
    double least_mu = path.count > 0 ? INFINITY : 0;
    for (int64_t m = 0; m < path.count; m++) least_mu = fmin(least_mu, path.mu[m]);
    PHI_TRY(phi_ridge_diagonalise(ridge, least_mu, &path.spectrum));
    if (path.count == 0) PHI_TRY(span_spectrum(&path));
    const phi_arena_block *mark = ridge->context->scratch.newest;
    PHI_TRY(phi_ridge_score_path(&path));
    PHI_TRY(choose_penalties(&path));
    phi_arena_rewind(&ridge->context->scratch, mark);
    return phi_ridge_by_spectrum(&path.spectrum);
}
