/* With u a centred row in the eigenvectors' coordinates, its fitted value is u . loadings / (values
 * + mu), and its leverage is h = p (1 + u^2 . 1 / (values + mu)), less the 1 without an intercept.
 * Its error when left out is its residual over 1 - h.
 *
 * Many targets make the fitted values the whole cost. But 1 / (values + mu) is smooth in mu, so a
 * few terms give the fits at every penalty, to rounding. */
#include "solvers/select/ridge_path.h"

#include "solvers/linalg/svd.h"

#include <float.h>
#include <math.h>

/* A term this small beside the first is rounding. */
static const double NEGLIGIBLE_TERM = 1e-15;
/* Targets that are fitted together, and residuals that are then taken together. */
enum { GROUP_TARGETS = 768, MIXED_CELLS = 1 << 19 };

/* Some rows, and room for the work on them. */
typedef struct path_block {
    const phi_ridge_path *path;
    phi_context *context;
    phi_array targets;     /* rows x k */
    phi_array coordinates; /* rows x rank: u */
    phi_array spare;       /* the same, but at least 1 wide */
    phi_array shares;      /* rows x 1: p */
    phi_array factors;     /* rows x count: p / (1 - h)^2 */
} path_block;

/* For one target at every penalty. */
typedef struct target_room {
    phi_array residuals, coefficients, sums;
} target_room;

/* inverses = basis mixture, but for the last row of the mixture, which adds the targets. */
typedef struct path_terms {
    phi_array basis;   /* rank x terms */
    phi_array mixture; /* (terms + 1) x count, negated */
    /* Room, with a row for each of a block's rows and each of some targets */
    phi_array fits, residuals;
} path_terms;

static phi_status new_block(const phi_ridge_path *path, int64_t rows, path_block *block)
{
    phi_context *context = path->covariance->context;
    *block = (path_block){.path = path, .context = context};
    PHI_TRY(phi_new_array(context, rows, path->inverses.rows, &block->coordinates));
    PHI_TRY(phi_new_array(context, rows, phi_max(path->inverses.rows, 1), &block->spare));
    PHI_TRY(phi_new_array(context, rows, 1, &block->shares));
    return phi_new_array(context, rows, path->count, &block->factors);
}

static phi_status weigh_by_leverage(const path_block *block)
{
    phi_context *context = block->context;
    const phi_array coordinates = block->coordinates, factors = block->factors;
    const phi_array shares = phi_repeated(block->shares, factors);
    const phi_array spare = phi_column(block->spare, 0);
    const phi_array squares = phi_column_range(block->spare, 0, coordinates.columns);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, squares, coordinates, coordinates);
    PHI_RUN(context, gemm, factors, -1, squares, block->path->inverses, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factors, factors, shares);
    PHI_RUN(context, combine, spare, block->path->covariance->problem->options.intercept ? -1 : 0,
            block->shares, 1, phi_no_array());
    PHI_RUN(context, combine, factors, 1, factors, 1, phi_repeated(spare, factors));
    PHI_RUN(context, fill, spare, DBL_EPSILON * DBL_EPSILON);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factors, factors, factors);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, factors, factors, phi_repeated(spare, factors));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factors, shares, factors);
    PHI_RUN(context, fill, spare, 1);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, spare, spare, block->shares);
    PHI_RUN(context, gemm, block->path->amplification, 1, phi_transposed(factors), spare, 1);
    return PHI_OK;
}

static phi_status load_block(const phi_sweep *sweep, phi_array projector, path_block *block)
{
    block->targets = phi_sweep_targets(sweep);
    block->coordinates.rows = block->spare.rows = sweep->rows.count;
    block->shares.rows = block->factors.rows = sweep->rows.count;
    PHI_RUN(block->context, scores, &sweep->rows, projector, PHI_F64, block->coordinates);
    PHI_TRY(phi_block_shares(block->path->covariance, sweep, block->shares));
    return weigh_by_leverage(block);
}

/* out = `targets` from the first, centred; one target is repeated. */
static phi_status centre_targets(const path_block *block, int64_t first, int64_t targets,
                                 phi_array out)
{
    const phi_array means = phi_column_range(block->path->covariance->target_means, first, targets);
    PHI_RUN(block->context, combine, out, 1,
            phi_repeated(phi_column_range(block->targets, first, targets), out), -1,
            phi_repeated(means, out));
    return PHI_OK;
}

static phi_status new_target_room(const path_block *block, target_room *room)
{
    const phi_array inverses = block->path->inverses;
    PHI_TRY(phi_new_array(block->context, block->shares.rows, inverses.columns, &room->residuals));
    PHI_TRY(phi_new_array(block->context, inverses.rows, inverses.columns, &room->coefficients));
    return phi_new_array(block->context, inverses.columns, 1, &room->sums);
}

static phi_status score_each_target(const path_block *block, const target_room *room)
{
    const phi_ridge_path *path = block->path;
    phi_context *context = block->context;
    const phi_array residuals = phi_row_range(room->residuals, 0, block->shares.rows);
    const phi_array coefficients = room->coefficients, sums = room->sums;
    for (int64_t k = 0; k < block->targets.columns; k++) {
        const phi_array rss = phi_column(path->rss, k), loo = phi_column(path->loo, k);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, coefficients, path->inverses,
                phi_repeated(phi_column(path->spectrum->loadings, k), coefficients));
        PHI_TRY(centre_targets(block, k, 1, residuals));
        PHI_RUN(context, gemm, residuals, -1, block->coordinates, coefficients, 1);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, residuals, residuals, residuals);
        PHI_RUN(context, gemm, rss, 1, phi_transposed(residuals), block->shares, 1);
        PHI_RUN(context, dots, phi_transposed(sums), residuals, block->factors);
        PHI_RUN(context, combine, loo, 1, loo, 1, sums);
    }
    return PHI_OK;
}

/* Each row of the inverses is scaled by its largest, that of the least penalty. */
static phi_status find_terms(const phi_ridge_path *path, path_terms *terms)
{
    phi_context *context = path->covariance->context;
    int64_t least = 0, count = 1;
    for (int64_t m = 1; m < path->count; m++)
        if (path->mu[m] < path->mu[least]) least = m;
    phi_svd parts;
    PHI_TRY(phi_svd_of(context, path->inverses, phi_column(path->inverses, least), &parts));
    while (count < path->count && parts.host_values[count] > NEGLIGIBLE_TERM * parts.host_values[0])
        count++;
    const phi_array right = phi_row_range(parts.right, 0, count);
    PHI_TRY(phi_new_array(context, path->inverses.rows, count, &terms->basis));
    PHI_TRY(phi_new_array(context, count + 1, path->count, &terms->mixture));
    PHI_RUN(context, gemm, terms->basis, 1, path->inverses, phi_transposed(right), 0);
    PHI_RUN(context, combine, phi_row_range(terms->mixture, 0, count), -1, right, 0,
            phi_no_array());
    PHI_RUN(context, fill, phi_row_range(terms->mixture, count, 1), 1);
    return PHI_OK;
}

static phi_status new_terms(const path_block *block, path_terms *terms)
{
    const phi_ridge_path *path = block->path;
    const phi_backend *backend = &block->context->backend;
    PHI_TRY(find_terms(path, terms));
    const int64_t rows = block->shares.rows, row_bytes = 16 * (path->count + 1);
    const int64_t fitting = phi_max(phi_memory_left(backend) / 4 / row_bytes / rows, 1);
    const int64_t group = phi_min(phi_min(GROUP_TARGETS, fitting), path->covariance->targets);
    const int64_t cached = phi_min(phi_max(MIXED_CELLS / rows / path->count, 1), group);
    const int64_t piece = backend->traits.memory == PHI_MEMORY_HOST ? cached : group;
    PHI_TRY(phi_new_array(block->context, rows * group, terms->mixture.rows, &terms->fits));
    return phi_new_array(block->context, rows * piece, path->count, &terms->residuals);
}

/* One column, which holds a block's rows for one target after another, as rows x targets. */
static phi_array by_target(const path_block *block, phi_array cells, int64_t column)
{
    const int64_t rows = block->shares.rows;
    return phi_array_of(cells.memory, PHI_F64, phi_column(cells, column).values, rows,
                        cells.rows / rows);
}

/* Add the errors of the targets from `first`, given their fits by term. */
static phi_status mix_terms(const path_block *block, phi_array fits, phi_array mixture,
                            int64_t first, phi_array residuals)
{
    const phi_ridge_path *path = block->path;
    phi_context *context = block->context;
    PHI_RUN(context, gemm, residuals, 1, fits, mixture, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, residuals, residuals, residuals);
    for (int64_t m = 0; m < path->count; m++) {
        const phi_array squares = by_target(block, residuals, m);
        PHI_RUN(context, gemm, phi_block(path->rss, m, first, 1, squares.columns), 1,
                phi_transposed(block->shares), squares, 1);
        PHI_RUN(context, gemm, phi_block(path->loo, m, first, 1, squares.columns), 1,
                phi_transposed(phi_column(block->factors, m)), squares, 1);
    }
    return PHI_OK;
}

static phi_status fit_terms(const path_block *block, phi_array basis, int64_t first, phi_array fits)
{
    const int64_t targets = fits.rows / block->shares.rows;
    for (int64_t term = 0; term < basis.columns; term++) {
        PHI_RUN(block->context, map, PHI_MAP_PRODUCT, block->spare, block->coordinates,
                phi_repeated(phi_transposed(phi_column(basis, term)), block->spare));
        PHI_RUN(block->context, gemm, by_target(block, fits, term), 1, block->spare,
                phi_column_range(block->path->spectrum->loadings, first, targets), 0);
    }
    return centre_targets(block, first, targets, by_target(block, fits, basis.columns));
}

static phi_status score_by_terms(const path_block *block, const path_terms *terms)
{
    const phi_array fits = terms->fits, residuals = terms->residuals;
    const int64_t rows = block->shares.rows, k = block->targets.columns;
    const int64_t group = fits.rows / rows, piece = residuals.rows / rows;
    for (int64_t first = 0; first < k; first += group) {
        const int64_t targets = phi_min(group, k - first);
        PHI_TRY(fit_terms(block, terms->basis, first, phi_row_range(fits, 0, targets * rows)));
        for (int64_t done = 0; done < targets; done += piece) {
            const int64_t cells = phi_min(piece, targets - done) * rows;
            PHI_TRY(mix_terms(block, phi_row_range(fits, done * rows, cells), terms->mixture,
                              first + done, phi_row_range(residuals, 0, cells)));
        }
    }
    return PHI_OK;
}

/* Fill in the inverses, and the `projector` whose scores are u. */
static phi_status prepare(const phi_ridge_path *path, double *inverses, phi_array projector)
{
    const phi_covariance *covariance = path->covariance;
    phi_context *context = covariance->context;
    const phi_spectrum *spectrum = path->spectrum;
    const int64_t rank = spectrum->values.rows;
    for (int64_t m = 0; m < path->count; m++)
        for (int64_t j = 0; j < rank; j++)
            inverses[m * rank + j] = 1 / (spectrum->host_values[j] + path->mu[m]);
    PHI_TRY(phi_upload(context, path->inverses, inverses));
    PHI_RUN(context, copy, phi_row_range(projector, 0, covariance->columns), spectrum->vectors);
    PHI_RUN(context, gemm, phi_row_range(projector, covariance->columns, 1), -1,
            phi_transposed(covariance->centre), spectrum->vectors, 0);
    return PHI_OK;
}

static phi_status sum_errors(const phi_ridge_path *path, phi_array projector)
{
    const phi_problem *problem = path->covariance->problem;
    const bool counting = problem->context->backend.counting;
    const int64_t rank = path->inverses.rows, count = path->count;
    const bool by_terms = problem->outputs > count && rank >= count && !counting;
    phi_sweep sweep = phi_covariance_sweep(problem, 2 * (rank + count) + 1);
    path_block block;
    path_terms terms = {0};
    target_room room = {0};
    PHI_TRY(new_block(path, sweep.max_rows, &block));
    PHI_TRY(by_terms ? new_terms(&block, &terms) : new_target_room(&block, &room));
    if (counting) return PHI_OK;
    PHI_TRY(phi_spend_passes(problem, 1));
    while (phi_sweep_next(&sweep)) {
        PHI_TRY(load_block(&sweep, projector, &block));
        PHI_TRY(by_terms ? score_by_terms(&block, &terms) : score_each_target(&block, &room));
    }
    return phi_sweep_end(&sweep, path->sums);
}

phi_status phi_ridge_score_path(phi_ridge_path *path)
{
    phi_context *context = path->covariance->context;
    const int64_t rank = path->spectrum->values.rows, k = path->covariance->targets;
    double *inverses = NULL;
    phi_array projector;
    PHI_TRY(PHI_NEW_HOST(context, rank * path->count, &inverses));
    PHI_TRY(phi_new_array(context, rank, path->count, &path->inverses));
    PHI_TRY(phi_new_array(context, path->covariance->columns + 1, rank, &projector));
    PHI_TRY(phi_new_zeros(context, path->count, 2 * k + 1, &path->sums));
    path->loo = phi_column_range(path->sums, 0, k);
    path->rss = phi_column_range(path->sums, k, k);
    path->amplification = phi_column(path->sums, 2 * k);
    if (!context->backend.counting) PHI_TRY(prepare(path, inverses, projector));
    return sum_errors(path, projector);
}
