/* With the columns' correlations L L', and c those with a target, the d + 1 rows of
 *
 *     [ L'   t               ]
 *     [ 0    sqrt(1 - |t|^2) ],    t = inverse(L) c,
 *
 * have those correlations as their products. A reflection turns them into d + 2 rows that sum to 0.
 * Every rank gets them all, which changes no mean. */
#include "solvers/select/condensed.h"

#include "solvers/driver/driver.h"
#include "solvers/linalg/cholesky.h"
#include "solvers/objective/primal.h"
#include "solvers/operators/covariance/covariance.h"

#include <float.h>
#include <math.h>

/* The passes of a fit that starts from its neighbour. Guessing more condenses shorter paths. */
static const double PASSES_A_FIT = 2;
/* The jitter is this many roundings, or one for each column. Less fails on dependent columns. */
static const double LEAST_ROUNDINGS = 256;
/* Arrays of the covariance's size that it holds at once. */
enum { SQUARES = 3 };

static double jitter_of(const phi_problem *problem)
{
    return DBL_EPSILON * fmax((double)problem->data->columns, LEAST_ROUNDINGS);
}

/* Adding a large mean to the new rows rounds them too. */
static void measure(const phi_problem *problem, phi_condensed *self)
{
    const int64_t d = problem->data->columns;
    double offset = 0;
    for (int64_t j = 0; j < d + problem->outputs; j++) {
        const double mean = problem->moments.means[j], deviation = problem->moments.deviations[j];
        const double size = j < d ? phi_column_size(problem, j)
                                  : hypot(deviation, problem->options.intercept ? 0 : mean);
        double *largest = j < d ? &self->largest : &self->target_square;
        *largest = fmax(*largest, size * size);
        if (j < d) self->trace += size * size;
        if (deviation > 0) offset = fmax(offset, fabs(mean) / deviation);
    }
    self->error = jitter_of(problem) + DBL_EPSILON * offset;
}

/* The objective P is off by about the error times (sum |w_j| size_j)^2, and the penalty bounds w:
 * mu |w|^2 <= P and l1 |w|_1 <= P. */
static bool is_precise(const phi_condensed *self, const phi_problem *problem)
{
    double mu = INFINITY;
    for (int64_t k = 0; k < problem->outputs; k++) mu = fmin(mu, problem->mu[k]);
    const double growth =
        fmin(self->trace / mu, self->largest / problem->l1 * self->target_square / problem->l1);
    return self->error * (1 + growth) <= problem->options.tolerance;
}

bool phi_condensed_serves(const phi_condensed *condensed, const phi_problem *problem)
{
    return condensed->made && is_precise(condensed, problem);
}

static phi_status pays(const phi_problem *problem, int64_t fits, double held_bytes, bool *cheaper)
{
    phi_context *context = problem->context;
    const int64_t d = problem->data->columns, width = d + problem->outputs + 2;
    const phi_work factor = phi_algebra(PHI_OP_CHOLESKY, PHI_F64, d, d, 0);
    const phi_price gram = phi_covariance_gram_price(problem, PHI_F64);
    const phi_work pass = phi_algebra(PHI_OP_SCORES, PHI_F64, d + 2, d, problem->outputs);
    const double saving =
        phi_covariance_pass_seconds(problem, PHI_F64) - 2 * phi_price_of(context, pass).seconds;
    double loss = gram.seconds + phi_price_of(context, factor).seconds -
                  PASSES_A_FIT * (double)(fits - 1) * saving;
    PHI_TRY(phi_reduce_host(context, &loss, 1, PHI_REDUCE_MAX));
    *cheaper = loss < 0;
    if (!*cheaper) return PHI_OK;
    const double bytes = SQUARES * sizeof(double) * (double)width * (double)width + gram.workspace;
    double seconds;
    PHI_TRY(phi_price_fit(problem, held_bytes + bytes, &seconds));
    *cheaper = !isnan(seconds);
    return PHI_OK;
}

/* rows = the matrix above, and a last row of zeros. */
static phi_status find_root(const phi_problem *problem, phi_array rows, bool *found)
{
    phi_context *context = problem->context;
    const int64_t d = problem->data->columns, k = problem->outputs;
    phi_problem centred = *problem;
    phi_covariance covariance;
    phi_array lower;
    centred.options.intercept = 1;
    PHI_TRY(phi_covariance_new(&centred, &covariance));
    PHI_TRY(phi_new_zeros(context, d, d, &lower));
    const phi_array norms = covariance.norms, t = phi_block(rows, 0, d, d, k);
    const phi_array rest = phi_block(rows, d, d, 1, k);
    PHI_TRY(phi_covariance_form(&covariance, PHI_F64, lower, t));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, lower, lower, phi_repeated(norms, lower));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, lower, lower,
            phi_repeated(phi_transposed(norms), lower));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, t, t, phi_repeated(norms, t));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, t, t, phi_repeated(covariance.target_norms, t));
    const phi_factor_request request = {.first_jitter = jitter_of(problem), .scale = 1};
    double jitter;
    PHI_TRY(phi_factorise(context, &request, lower, &jitter));
    *found = isfinite(jitter);
    if (!*found) return PHI_OK;
    PHI_RUN(context, solve_triangular, lower, false, t);
    PHI_RUN(context, dots, rest, t, t);
    PHI_RUN(context, combine, rest, -1, rest, 1, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, rest, rest, rest);
    PHI_RUN(context, fill_upper, lower, false);
    PHI_RUN(context, copy, phi_block(rows, 0, 0, d, d), phi_transposed(lower));
    return PHI_OK;
}

/* Reflect the last unit vector onto q = 1 / sqrt(count) in every place, then restore the units. */
static phi_status spread_rows(const phi_problem *problem, phi_array rows)
{
    phi_context *context = problem->context;
    const double q = 1 / sqrt((double)rows.rows);
    const phi_array root = phi_row_range(rows, 0, rows.rows - 1);
    phi_array line;
    PHI_TRY(phi_new_array(context, 1, rows.columns, &line));
    PHI_RUN(context, dots, line, root, phi_no_array());
    PHI_RUN(context, combine, root, 1 / q, root, -q / (1 - q), phi_repeated(line, root));
    PHI_RUN(context, copy, phi_row_range(rows, root.rows, 1), line);
    PHI_TRY(phi_upload(context, line, problem->moments.deviations));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, rows, rows, phi_repeated(line, rows));
    PHI_TRY(phi_upload(context, line, problem->moments.means));
    PHI_RUN(context, combine, rows, 1, rows, 1, phi_repeated(line, rows));
    return PHI_OK;
}

static phi_data data_of(const phi_problem *problem, phi_array rows)
{
    const phi_group *group = &problem->context->group;
    const int64_t d = problem->data->columns, total = rows.rows * group->ranks;
    const phi_batch whole = {.x = phi_array_matrix(phi_column_range(rows, 0, d)),
                             .cells = rows.rows * d,
                             .targets = phi_column_range(rows, d, problem->outputs)};
    return (phi_data){
        .context = problem->context,
        .rows = rows.rows,
        .columns = d,
        .target_count = problem->outputs,
        .first_row = rows.rows * group->rank,
        .total_rows = total,
        .stored_cells = (double)total * (double)d,
        .type = PHI_F64,
        .moments = {(double)total, total, problem->moments.means, problem->moments.deviations},
        .resident = true,
        .whole = whole};
}

phi_status phi_condense(const phi_problem *problem, int64_t fits, double held_bytes,
                        phi_condensed *condensed)
{
    phi_context *context = problem->context;
    const int64_t d = problem->data->columns;
    *condensed = (phi_condensed){0};
    if (problem->options.loss != PHI_LOSS_SQUARE || !(problem->l1 > 0) ||
        problem->options.max_passes > 0 || d == 0 || problem->moments.weighted_rows <= d + 2)
        return PHI_OK;
    measure(problem, condensed);
    PHI_TRY(phi_share_host(context, condensed, sizeof *condensed));
    if (is_precise(condensed, problem)) PHI_TRY(pays(problem, fits, held_bytes, &condensed->made));
    if (!condensed->made) return PHI_OK;
    phi_array rows;
    bool abandoned;
    PHI_TRY(phi_new_zeros(context, d + 2, d + problem->outputs, &rows));
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(PHI_INTERRUPTIBLE(problem, find_root(problem, rows, &condensed->made), &abandoned));
    condensed->made &= !abandoned;
    if (condensed->made) PHI_TRY(spread_rows(problem, rows));
    phi_arena_rewind(&context->scratch, mark);
    condensed->data = data_of(problem, rows);
    return PHI_OK;
}

phi_problem phi_on_condensed(phi_condensed *condensed, const phi_problem *problem)
{
    phi_problem same = *problem;
    same.data = &condensed->data;
    same.moments = condensed->data.moments;
    same.weights = NULL;
    same.targets = phi_no_array();
    same.options.keep_duals = 0;
    return same;
}
