/* Ridge by the covariance's eigenvectors, which serve every mu and give the least norm at 0. */
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/eigenvalues.h"

#include <math.h>

/* Eigenvalues of C are off by rounding times the largest. Where one, plus mu, is a smaller share of
 * the largest than this, they come from the root's singular values instead. */
static const double least_trusted_share = 1e-9;

static bool is_trusted(const phi_ridge_spectrum *spectrum, double mu)
{
    return spectrum->smallest + mu > least_trusted_share * spectrum->largest;
}

/* Given its vectors, values and loadings, make the ranks agree on a spectrum, and finish it. */
static phi_status complete(phi_ridge *ridge, phi_ridge_spectrum *spectrum)
{
    phi_context *context = ridge->context;
    const int64_t rank = spectrum->values.rows;
    spectrum->ridge = ridge;
    PHI_TRY(phi_share(context, spectrum->vectors));
    PHI_TRY(phi_share(context, spectrum->values));
    PHI_TRY(phi_share(context, spectrum->loadings));
    PHI_TRY(PHI_NEW_HOST(context, rank, &spectrum->host_values));
    PHI_TRY(phi_download(context, spectrum->host_values, spectrum->values));
    spectrum->smallest = spectrum->largest = rank > 0 ? spectrum->host_values[0] : 1;
    for (int64_t j = 1; j < rank; j++) {
        spectrum->smallest = fmin(spectrum->smallest, spectrum->host_values[j]);
        spectrum->largest = fmax(spectrum->largest, spectrum->host_values[j]);
    }
    PHI_TRY(phi_new_array(context, rank, ridge->targets, &spectrum->work));
    return phi_new_array(context, rank, ridge->targets, &spectrum->divisors);
}

phi_status phi_ridge_spectrum_of_root(phi_ridge *ridge, const phi_ridge_root *root, int64_t rank,
                                      phi_ridge_spectrum *spectrum)
{
    phi_context *context = ridge->context;
    phi_singular_parts parts;
    PHI_TRY(phi_ridge_decompose(context, root->factor, phi_no_array(), &parts));
    const phi_array values = phi_row_range(parts.values, 0, rank);
    phi_array loadings;
    PHI_TRY(phi_new_array(context, rank, ridge->targets, &loadings));
    PHI_RUN(context, gemm, loadings, 1, phi_row_range(parts.right, 0, rank), root->targets, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, loadings, loadings, phi_repeated(values, loadings));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, values, values, values);
    *spectrum = (phi_ridge_spectrum){.vectors = phi_column_range(parts.left, 0, rank),
                                     .values = values,
                                     .loadings = loadings,
                                     .root = *root};
    return complete(ridge, spectrum);
}

static phi_status spectrum_of_covariance(phi_ridge *ridge, phi_ridge_spectrum *spectrum)
{
    phi_context *context = ridge->context;
    spectrum->root = (phi_ridge_root){0};
    PHI_TRY(phi_new_array(context, ridge->columns, ridge->columns, &spectrum->vectors));
    PHI_TRY(phi_new_array(context, ridge->columns, 1, &spectrum->values));
    PHI_TRY(phi_new_array(context, ridge->columns, ridge->targets, &spectrum->loadings));
    PHI_TRY(ridge->source->covariance(ridge, spectrum->vectors, ridge->gradient));
    PHI_RUN(context, eigen, spectrum->vectors, spectrum->values);
    PHI_RUN(context, gemm, spectrum->loadings, 1, phi_transposed(spectrum->vectors),
            ridge->gradient, 0);
    return complete(ridge, spectrum);
}

phi_status phi_ridge_diagonalise(phi_ridge *ridge, double least_mu, phi_ridge_spectrum *spectrum)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    ridge->solver = PHI_SOLVER_EIGEN;
    if (ridge->problem->options.solver != PHI_SOLVER_QR) {
        PHI_TRY(spectrum_of_covariance(ridge, spectrum));
        if (is_trusted(spectrum, least_mu)) return PHI_OK;
        phi_arena_rewind(&ridge->context->scratch, mark);
    }
    phi_ridge_root root;
    phi_singular_parts scaled;
    PHI_TRY(ridge->source->root(ridge, &root));
    PHI_TRY(phi_ridge_rank(ridge, &root, &scaled));
    return phi_ridge_spectrum_of_root(ridge, &root, scaled.rank, spectrum);
}

phi_price phi_covariance_eigenvalues_price(const phi_problem *problem)
{
    const phi_context *context = problem->context;
    const phi_data *data = problem->data;
    const int64_t width = data->columns + data->target_count + 1;
    const phi_work gram = {
        .operation = PHI_OP_GRAM, .arithmetic = PHI_F64, .x = phi_data_shape(data, data->rows)};
    const phi_work eigen = phi_algebra(PHI_OP_EIGEN, PHI_F64, width, width, 0);
    const phi_work qr = phi_algebra(PHI_OP_QR, PHI_F64, data->rows + width, width, 0);
    const phi_work svd = phi_algebra(PHI_OP_SVD, PHI_F64, width, width, 0);
    phi_price price = phi_price_plus(phi_sweep_price(data, gram), 1, phi_price_of(context, eigen));
    price = phi_price_plus(price, 2, phi_price_of(context, svd));
    price.seconds += phi_price_of(context, qr).seconds; /* which is taken in blocks that fit */
    const double root_squares = 8; /* the root, its copy, and two sets of singular vectors */
    price.workspace += root_squares * phi_shape_bytes(svd.x);
    return price;
}

/* The place in a spectrum of its j-th smallest value. */
static int64_t from_smallest(const phi_ridge_spectrum *spectrum, int64_t j)
{
    return phi_spectrum_is_of_root(spectrum) ? spectrum->values.rows - 1 - j : j;
}

/* How many of the weakest directions a target does not depend on; 0 if the rows are too few to
 * tell. `explained` is room for one for each. */
static int64_t count_irrelevant(const phi_ridge_spectrum *spectrum, const double *loadings,
                                int64_t target, double *explained)
{
    const phi_problem *problem = spectrum->ridge->problem;
    const int64_t rank = spectrum->values.rows, column = problem->data->columns + target;
    const int64_t rows = problem->moments.weighted_rows;
    const double mean = problem->options.intercept ? 0 : problem->moments.means[column];
    double residual = pow(hypot(problem->moments.deviations[column], mean), 2);
    for (int64_t j = 0; j < rank; j++) {
        const int64_t place = from_smallest(spectrum, j);
        explained[j] = loadings[place] * loadings[place] / spectrum->host_values[place];
        residual -= explained[j];
    }
    if (2 * rank > rows || !(residual > 0)) return 0;
    for (int64_t j = 0; j < rank; j++) explained[j] *= (double)(rows - rank) / residual;
    return phi_count_irrelevant(explained, rank);
}

static phi_status list_eigenvalues(phi_problem *problem, phi_model *model, bool all, double *values,
                                   int64_t *count)
{
    phi_ridge ridge;
    phi_ridge_spectrum spectrum;
    PHI_TRY(phi_ridge_begin(problem, model, &phi_ridge_rows, NULL, &ridge));
    PHI_TRY(phi_ridge_diagonalise(&ridge, 0, &spectrum));
    const int64_t rank = spectrum.values.rows;
    int64_t first = all ? 0 : rank;
    double *loadings = NULL;
    PHI_TRY(PHI_NEW_HOST(ridge.context, rank * ridge.targets, &loadings));
    PHI_TRY(phi_download(ridge.context, loadings, spectrum.loadings));
    for (int64_t k = 0; k < ridge.targets; k++)
        first = phi_min(first, count_irrelevant(&spectrum, loadings + k * rank, k, values));
    *count = rank - first;
    for (int64_t j = first; j < rank; j++)
        values[j - first] = spectrum.host_values[from_smallest(&spectrum, j)];
    return phi_share_host(ridge.context, count, sizeof *count);
}

phi_status phi_covariance_eigenvalues(const phi_problem *problem, double *values, int64_t *count)
{
    phi_problem square = *problem;
    square.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0);
    square.outputs = problem->data->target_count;
    square.options.solver = PHI_SOLVER_AUTO;
    square.mu = NULL;
    phi_model *model = NULL;
    PHI_TRY(phi_model_new(problem->data->columns, square.outputs, &model));
    /* The labels of more than two classes are no measure of anything. */
    const bool all = problem->loss.margin && problem->outputs > 1;
    const phi_status status = list_eigenvalues(&square, model, all, values, count);
    phi_model_free(model);
    return status;
}

/* out = vectors (coordinates / (values + mu)). */
static phi_status expand(const phi_ridge_spectrum *spectrum, phi_array coordinates, phi_array out)
{
    phi_context *context = spectrum->ridge->context;
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, spectrum->work, coordinates, spectrum->divisors);
    PHI_RUN(context, gemm, out, 1, spectrum->vectors, spectrum->work, 0);
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const phi_ridge_spectrum *spectrum = state;
    PHI_RUN(spectrum->ridge->context, gemm, spectrum->work, 1, phi_transposed(spectrum->vectors),
            in, 0);
    return expand(spectrum, spectrum->work, out);
}

/* Refinement mends nothing outside the span of the vectors. Where they are fewer than the columns,
 * the objective is left high by the square of their error, which the gap does not see. */
static bool refines_to_optimum(const phi_ridge_spectrum *spectrum)
{
    const double least_spanned_share = 1e-20;
    bool shared = true;
    const double mu = phi_ridge_least_mu(spectrum->ridge, &shared);
    if (spectrum->vectors.columns == spectrum->vectors.rows)
        return phi_spectrum_resolves(spectrum, mu);
    return spectrum->smallest + mu > least_spanned_share * spectrum->largest;
}

phi_status phi_ridge_by_spectrum(phi_ridge_spectrum *spectrum)
{
    phi_ridge *ridge = spectrum->ridge;
    if (phi_spectrum_is_of_root(spectrum) && !refines_to_optimum(spectrum))
        return phi_ridge_by_graded_root(ridge, &spectrum->root);
    const phi_array divisors = spectrum->divisors;
    PHI_RUN(ridge->context, combine, divisors, 1, phi_repeated(spectrum->values, divisors), 1,
            phi_repeated(ridge->mu, divisors));
    PHI_TRY(expand(spectrum, spectrum->loadings, phi_ridge_slopes(ridge)));
    return phi_ridge_refine(ridge, (phi_linear_map){apply_inverse, spectrum});
}

static phi_status keep_array(phi_context *context, phi_arena *arena, phi_array *array)
{
    const phi_array from = *array;
    PHI_TRY(phi_arena_array(arena, PHI_F64, from.rows, from.columns, array));
    PHI_RUN(context, copy, *array, from);
    return PHI_OK;
}

static phi_status keep_spectrum(phi_ridge *ridge)
{
    phi_context *context = ridge->context;
    phi_watch *watch = ridge->problem->watch;
    const phi_arena_block *mark = context->scratch.newest;
    phi_ridge_spectrum *spectrum = NULL;
    PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &spectrum));
    PHI_TRY(spectrum_of_covariance(ridge, spectrum));
    PHI_TRY(keep_array(context, &watch->kept, &spectrum->vectors));
    PHI_TRY(keep_array(context, &watch->kept, &spectrum->values));
    PHI_TRY(keep_array(context, &watch->kept, &spectrum->loadings));
    spectrum->host_values = NULL;
    phi_arena_rewind(&context->scratch, mark);
    watch->setup = spectrum;
    return PHI_OK;
}

phi_status phi_ridge_by_kept_spectrum(phi_ridge *ridge, bool *solved)
{
    const phi_watch *watch = ridge->problem->watch;
    if (!watch->setup) PHI_TRY(keep_spectrum(ridge));
    phi_ridge_spectrum spectrum = *(const phi_ridge_spectrum *)watch->setup;
    bool shared = true;
    *solved = is_trusted(&spectrum, phi_ridge_least_mu(ridge, &shared));
    if (!*solved) return PHI_OK;
    ridge->solver = PHI_SOLVER_EIGEN;
    spectrum.ridge = ridge;
    PHI_TRY(phi_new_array(ridge->context, ridge->columns, ridge->targets, &spectrum.work));
    PHI_TRY(phi_new_array(ridge->context, ridge->columns, ridge->targets, &spectrum.divisors));
    return phi_ridge_by_spectrum(&spectrum);
}
