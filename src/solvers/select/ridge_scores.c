/* Linear ridge's scores for select/closed_form.h. With h the leverages and r the residuals,
 *
 *     loo = sum p (r / (1 - h))^2,    gcv = sum p r^2 / (1 - degrees of freedom / n)^2. */
#include "solvers/select/closed_form.h"
#include "solvers/select/eigenvalues.h"
#include "solvers/select/ridge_path.h"

#include <float.h>
#include <math.h>

/* More candidates come nearer the best, and each adds to the cost of the pass. */
enum { POINTS_PER_DECADE = 5, LONGEST_OWN_GRID = 200 };

int64_t phi_ridge_most_candidates(const phi_problem *problem)
{
    if (problem->mu) return problem->outputs;
    return problem->options.grid ? problem->options.grid_count : LONGEST_OWN_GRID;
}

/* Nearer to 1 than this, a leverage leaves too few digits in its row's error when left out. The
 * condition number overstates the rounding where the columns merely differ in scale, hence a cap;
 * but not where the rows are so few that every leverage nears 1. */
static double least_slack_at(const phi_spectrum *spectrum, double rows, double mu)
{
    const bool few_rows = 2 * (double)spectrum->values.rows > rows;
    const double least = 1e-12, most = few_rows ? INFINITY : 1e-6, margin = 10;
    const double condition = (spectrum->largest + mu) / (spectrum->smallest + mu);
    const double rounding = DBL_EPSILON * (spectrum->of_root ? sqrt(condition) : condition);
    return fmin(fmax(margin * rounding, least), most);
}

/* `sums` is the path's, on the host. Each output's points are `stride` after the last one's. */
static void fill_points(const phi_ridge_path *path, int64_t m, const double *sums,
                        phi_curve_point *points, int64_t stride)
{
    const phi_problem *problem = path->covariance->problem;
    const phi_spectrum *spectrum = path->spectrum;
    const int64_t length = path->count * problem->outputs;
    const double *loo = sums, *rss = sums + length, amplification = sums[2 * length + m];
    const double rows = (double)problem->moments.weighted_rows, mu = path->mu[m];
    double freedom = problem->options.intercept ? 1 : 0;
    for (int64_t j = 0; j < spectrum->values.rows; j++)
        freedom += spectrum->host_values[j] / (spectrum->host_values[j] + mu);
    /* A fit that passes through a row says nothing of its error when left out. GCV minds only one
     * that passes through them all. */
    const double least_slack = least_slack_at(spectrum, rows, mu), slack = 1 - freedom / rows;
    const bool resolved = phi_spectrum_resolves(spectrum, mu);
    const bool loo_known = resolved && amplification * least_slack * least_slack < 1;
    for (int64_t at = m; at < length; at += path->count, points += stride) {
        points[m].degrees_of_freedom = freedom;
        points[m].loo = loo_known ? loo[at] : INFINITY;
        points[m].gcv = resolved && slack > least_slack ? rss[at] / (slack * slack) : INFINITY;
    }
}

/* Note whether some score is unknown before every direction is nearly whole. The eigenvalues that
 * are not resolved cannot say where that is, so the columns' variances do. */
static phi_status note_if_incomplete(const phi_ridge_path *path, const phi_curve_point *points,
                                     int64_t count)
{
    const double margin = 10;
    const phi_problem *problem = path->covariance->problem;
    phi_eigenvalues columns;
    PHI_TRY(phi_diagonal_eigenvalues(problem, &columns));
    const double least_variance = phi_scales_at(problem, &columns, 0).smallest;
    bool unknown = false, known = false;
    for (const phi_curve_point *point = points; point < points + count; point++) {
        const double smallest = phi_spectrum_resolves(path->spectrum, point->mu)
                                    ? path->spectrum->smallest
                                    : least_variance;
        const bool hidden =
            isinf(problem->options.criterion == PHI_CRITERION_GCV ? point->gcv : point->loo);
        unknown |= hidden && margin * point->mu > smallest;
        known |= !hidden;
    }
    bool *incomplete = &problem->watch->loo_incomplete;
    *incomplete = unknown || !known;
    return phi_share_host(problem->context, incomplete, sizeof *incomplete);
}

static phi_status score_in_one_pass(phi_ridge_path *path, const double *mu, int64_t count,
                                    phi_curve_point *points, int64_t stride)
{
    phi_context *context = path->covariance->context;
    const phi_arena_block *mark = context->scratch.newest;
    double *sums = NULL;
    path->mu = mu;
    path->count = count;
    PHI_TRY(PHI_NEW_HOST(context, count * (2 * path->covariance->targets + 1), &sums));
    PHI_TRY(phi_ridge_score_path(path));
    if (!points) return PHI_OK; /* bytes are being counted */
    PHI_TRY(phi_download(context, sums, path->sums));
    for (int64_t m = 0; m < count; m++) fill_points(path, m, sums, points, stride);
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* A pass takes as many candidates as fill half of the memory that its projector leaves. */
static phi_status score(void *state, const double *mu, int64_t count, phi_curve_point *points)
{
    phi_ridge_path *path = state;
    const phi_covariance *covariance = path->covariance;
    const double rank = (double)path->spectrum->values.rows;
    const double left = (double)phi_memory_left(&covariance->context->backend) / sizeof(double) -
                        rank * (double)covariance->columns;
    const double each = 4 * (rank + (double)covariance->targets + 1);
    double passes = ceil((double)count / fmax(floor(left / 2 / each), 1));
    PHI_TRY(phi_reduce_host(covariance->context, &passes, 1, PHI_REDUCE_MAX));
    const int64_t most = (int64_t)ceil((double)count / passes);
    for (int64_t first = 0; first < count; first += most)
        PHI_TRY(score_in_one_pass(path, mu + first, phi_min(most, count - first), points + first,
                                  count));
    return covariance->problem->mu ? PHI_OK : note_if_incomplete(path, points, count);
}

/* From shrinking every direction to nothing, down to where even the weakest is left whole. */
static phi_scorer scorer_of(phi_ridge_path *path)
{
    const double margin = 100, rows = (double)path->covariance->problem->moments.weighted_rows;
    const double largest = path->spectrum->largest, high = margin * largest;
    const double low =
        fmax(path->spectrum->smallest, DBL_EPSILON * DBL_EPSILON * largest) / (margin * rows);
    const double count = fmin(ceil(POINTS_PER_DECADE * log10(high / low)) + 1, LONGEST_OWN_GRID);
    return (phi_scorer){high, low, (int64_t)count, score, path};
}

static phi_status check_choice(const phi_task *task)
{
    const phi_problem *problem = task->problem;
    for (int64_t k = 0; problem->watch->loo_incomplete && k < task->count; k++)
        if (!problem->options.grid || isinf(task->features->model->reports[k].score))
            return phi_fail_suggesting(
                PHI_ERROR_DATA, PHI_OPTION_FOLDS,
                "%s cannot choose: rounding hides the scores of weak penalties, as it "
                "does if one row has nearly all the weight or a far outlier, or if the "
                "columns' scales differ by over 1e13, or 1e11 on few rows; try cross-validation",
                phi_criterion_name(problem->options.criterion));
    return PHI_OK;
}

phi_status phi_ridge_choose(phi_task *task, phi_covariance *covariance,
                            const phi_spectrum *spectrum)
{
    phi_context *context = task->context;
    phi_ridge_path path = {.covariance = covariance, .spectrum = spectrum};
    if (context->backend.counting) return score_in_one_pass(&path, NULL, 1, NULL, 0);
    if (task->problem->moments.weighted_rows < 2)
        return phi_fail(PHI_ERROR_DATA, "leave-one-out needs at least 2 rows with weight");
    const phi_arena_block *mark = context->scratch.newest;
    const phi_scorer scorer = scorer_of(&path);
    PHI_TRY(phi_choose_penalties(task, &scorer));
    phi_arena_rewind(&context->scratch, mark);
    return check_choice(task);
}
