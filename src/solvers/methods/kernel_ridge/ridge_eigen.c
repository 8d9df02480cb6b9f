/* Exact kernel ridge at every mu from one eigendecomposition: Q = V diag(1 / (e + lambda)) V'. */
#include "solvers/methods/kernel_ridge/dual_ridge.h"
#include "solvers/select/grid.h"

#include <math.h>

/* The library's own candidates for lambda, as multiples of the largest eigenvalue: at least down to
 * `weakest`, and on past the smallest eigenvalue as far as rounding allows. */
enum { CANDIDATES = 65, CANDIDATES_A_DECADE = 4 };
static const double strongest = 1e2, weakest = 1e-10, least_share_of_trace = 1e-14;

enum { SQUARED_COLUMNS = 256 };

typedef struct spectrum {
    phi_dual_ridge *ridge;
    phi_context *context;
    phi_array vectors;  /* V, less the one along `unit` */
    double *values;     /* host: e, ascending */
    phi_array inverses; /* 1 / (e + lambda): a column for each candidate, or for each output */
    phi_array rotated;  /* work space of that shape */
} spectrum;

/* Scoring has four vectors for each candidate, and comes after the decomposition's workspace. */
static double scoring_bytes(phi_ridge_size size)
{
    const phi_fit_options *options = &size.problem->options;
    const int64_t listed = options->grid ? options->grid_count : CANDIDATES;
    const int64_t vectors = 4 * (size.problem->mu ? 1 : listed) + 2 * size.problem->outputs +
                            phi_min(SQUARED_COLUMNS, size.rows);
    return sizeof(double) * (double)size.rows * (double)vectors;
}

phi_price phi_dual_ridge_eigen_price(phi_ridge_size size, bool *keeps)
{
    const double products = 3; /* that refinement usually takes */
    const phi_context *context = size.problem->context;
    const double matrix = sizeof(double) * (double)size.rows * (double)size.rows;
    phi_work work = phi_algebra(PHI_OP_EIGEN, PHI_F64, size.rows, size.rows, 0);
    work.held = size.held + matrix;
    phi_price price = phi_price_of(context, work);
    /* K is kept only where it leaves room for the quickest route. */
    const double quickest = price.workspace;
    work.held = INFINITY;
    const double least = fmin(quickest, phi_price_of(context, work).workspace);
    price.workspace = matrix + fmax(quickest, scoring_bytes(size));
    price = phi_with_kernel_values(size, price, PHI_F64, products, keeps);
    if (isfinite(quickest))
        price.workspace -= fmax(quickest, scoring_bytes(size)) - fmax(least, scoring_bytes(size));
    return price;
}

/* With q = `unit`, a = (I - q q') a (I - q q') + top q q', so that q is the last eigenvector. */
static phi_status deflate(const phi_dual_ridge *ridge, phi_array a)
{
    phi_context *context = ridge->training.problem->context;
    const double trace = phi_dual_ridge_trace(ridge), top = trace > 0 ? 2 * trace : 1;
    const phi_array q = ridge->unit, product = phi_column(ridge->scalars, 0);
    phi_array update;
    double curvature = 0;
    PHI_TRY(phi_new_array(context, a.rows, 1, &update));
    PHI_RUN(context, fill_upper, a, true);
    PHI_RUN(context, gemm, update, 1, a, q, 0);
    PHI_RUN(context, dots, product, update, q);
    PHI_TRY(phi_download(context, &curvature, product));
    PHI_RUN(context, combine, update, 1, update, -(curvature + top) / 2, q);
    PHI_RUN(context, gemm, a, -1, update, phi_transposed(q), 1);
    PHI_RUN(context, gemm, a, -1, q, phi_transposed(update), 1);
    return PHI_OK;
}

static phi_status decompose(spectrum *system)
{
    phi_context *context = system->context;
    const phi_dual_ridge *ridge = system->ridge;
    const int64_t size = ridge->training.size;
    phi_array matrix, values;
    PHI_TRY(phi_new_array(context, size, size, &matrix));
    PHI_TRY(phi_new_array(context, size, 1, &values));
    PHI_TRY(PHI_NEW_HOST(context, size, &system->values));
    PHI_TRY(phi_weighted_triangle(&ridge->matrix, 0, 0, matrix));
    if (ridge->unit.values) PHI_TRY(deflate(ridge, matrix));
    PHI_RUN(context, eigen, matrix, values);
    PHI_TRY(phi_download(context, system->values, values));
    for (int64_t j = 0; j < size; j++) system->values[j] = fmax(system->values[j], 0);
    system->vectors = phi_column_range(matrix, 0, size - (ridge->unit.values != NULL));
    return PHI_OK;
}

/* Make `inverses` for these values of mu, and give the sums that do not depend on the targets. */
static phi_status invert(spectrum *system, const double *mu, int64_t count, phi_ridge_sums *sums)
{
    const double total = system->ridge->training.problem->moments.total_weight;
    const int64_t rank = system->vectors.columns;
    double *inverses = NULL;
    PHI_TRY(PHI_NEW_HOST(system->context, rank * count, &inverses));
    for (int64_t k = 0; k < count; k++) {
        for (int64_t j = 0; j < rank; j++) {
            const double shifted = system->values[j] + mu[k] * total;
            inverses[k * rank + j] = 1 / shifted;
            if (!sums) continue;
            sums[k].trace += 1 / shifted;
            sums[k].log_determinant += log(shifted);
        }
    }
    PHI_TRY(phi_new_array(system->context, rank, count, &system->rotated));
    return phi_new_copy(system->context, phi_host_array(inverses, rank, count), &system->inverses);
}

/* The diagonal of each candidate's Q. */
static phi_status find_diagonals(const spectrum *system, phi_array *diagonals)
{
    phi_context *context = system->context;
    const int64_t size = system->vectors.rows, rank = system->vectors.columns;
    phi_array room;
    PHI_TRY(phi_new_zeros(context, size, system->inverses.columns, diagonals));
    PHI_TRY(phi_new_array(context, size, phi_min(SQUARED_COLUMNS, rank), &room));
    for (int64_t first = 0; first < rank; first += room.columns) {
        const int64_t count = phi_min(room.columns, rank - first);
        const phi_array some = phi_column_range(system->vectors, first, count);
        const phi_array squares = phi_column_range(room, 0, count);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, squares, some, some);
        PHI_RUN(context, gemm, *diagonals, 1, squares,
                phi_row_range(system->inverses, first, count), 1);
    }
    return PHI_OK;
}

/* Score the same candidates for each of some outputs. */
static phi_status score(spectrum *system, int64_t first, int64_t outputs, const double *mu,
                        int64_t count)
{
    phi_context *context = system->context;
    phi_dual_ridge *ridge = system->ridge;
    const phi_arena_block *mark = context->scratch.newest;
    const phi_array targets = phi_column_range(ridge->targets, first, outputs);
    phi_array diagonals, projections, u;
    phi_ridge_sums *sums = NULL;
    phi_curve_point *points = NULL;
    PHI_TRY(PHI_NEW_HOST(context, count, &sums));
    PHI_TRY(PHI_NEW_HOST(context, count, &points));
    PHI_TRY(invert(system, mu, count, sums));
    PHI_TRY(find_diagonals(system, &diagonals));
    PHI_TRY(phi_new_array(context, targets.rows, count, &u));
    PHI_TRY(phi_new_array(context, system->vectors.columns, outputs, &projections));
    PHI_RUN(context, gemm, projections, 1, phi_transposed(system->vectors), targets, 0);
    for (int64_t k = 0; k < outputs; k++) {
        PHI_RUN(context, map, PHI_MAP_PRODUCT, system->rotated, system->inverses,
                phi_repeated(phi_column(projections, k), system->inverses));
        PHI_RUN(context, gemm, u, 1, system->vectors, system->rotated, 0);
        PHI_TRY(phi_dual_ridge_sums(ridge, phi_column(targets, k), u, diagonals, sums));
        for (int64_t i = 0; i < count; i++)
            points[i] = phi_dual_ridge_point(ridge, mu[i], &sums[i]);
        PHI_TRY(phi_dual_ridge_choose(ridge, first + k, points, count));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

static phi_status choose_mu(spectrum *system)
{
    const phi_problem *problem = system->ridge->training.problem;
    double *mu = NULL;
    int64_t count = 0;
    PHI_TRY(phi_user_grid(problem, &mu, &count));
    if (count == 0) {
        const int64_t rank = system->vectors.columns;
        const double top = rank > 0 ? system->values[rank - 1] : 0;
        /* Where the intercept explains all of K, only its rounding errors are left, and
         * the weakest candidate must stay above them. */
        const double rounding = least_share_of_trace * phi_dual_ridge_trace(system->ridge);
        const double unit = rounding > 0 ? fmax(top, rounding / weakest) : 1;
        const double whole = system->values[0] / (100 * (double)system->ridge->training.size);
        const double high = strongest * unit / problem->moments.total_weight;
        const double low = fmin(fmax(whole, rounding), weakest * unit);
        count =
            1 + lround(fmin(CANDIDATES_A_DECADE * log10(strongest * unit / low), CANDIDATES - 1));
        PHI_TRY(PHI_NEW_HOST(system->context, count, &mu));
        phi_log_grid(high, high * pow(10, (double)(1 - count) / CANDIDATES_A_DECADE), count, mu);
    }
    return score(system, 0, problem->outputs, mu, count);
}

static phi_status score_given_mu(spectrum *system)
{
    const phi_model *model = system->ridge->model;
    for (int64_t first = 0, count = 0; first < model->outputs; first += count) {
        count = phi_same_mu_run(model, first);
        PHI_TRY(score(system, first, count, &system->ridge->training.problem->mu[first], 1));
    }
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const spectrum *system = state;
    phi_context *context = system->context;
    const phi_array rotated = phi_column_range(system->rotated, 0, in.columns);
    PHI_RUN(context, gemm, rotated, 1, phi_transposed(system->vectors), in, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, rotated, rotated,
            phi_column_range(system->inverses, 0, in.columns));
    PHI_RUN(context, gemm, out, 1, system->vectors, rotated, 0);
    return PHI_OK;
}

phi_status phi_dual_ridge_by_eigen(phi_dual_ridge *ridge)
{
    const phi_problem *problem = ridge->training.problem;
    spectrum system = {.ridge = ridge, .context = problem->context};
    double *mu = NULL;
    bool keeps = false;
    phi_dual_ridge_eigen_price(phi_dual_ridge_size(ridge), &keeps);
    PHI_TRY(phi_dual_ridge_keep(ridge, keeps));
    PHI_TRY(decompose(&system));
    PHI_TRY(problem->mu ? score_given_mu(&system) : choose_mu(&system));
    PHI_TRY(PHI_NEW_HOST(system.context, problem->outputs, &mu));
    for (int64_t output = 0; output < problem->outputs; output++)
        mu[output] = ridge->model->reports[output].mu;
    PHI_TRY(invert(&system, mu, problem->outputs, NULL));
    const phi_ridge_plan plan = {.count = problem->outputs,
                                 .inverse = {apply_inverse, &system},
                                 .exact_inverse = true,
                                 .projects = true};
    return phi_dual_ridge_refine(ridge, &plan, NULL);
}
