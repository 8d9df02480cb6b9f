/* Ridge by the covariance's eigenvectors, which serve every mu and give the least norm at 0. */
#include "solvers/ridge/ridge.h"

#include <math.h>

/* Eigenvalues of C are off by rounding times the largest. Where one, plus mu, is a smaller share of
 * the largest than this, they come from the root's singular values instead. */
static const double least_trusted_share = 1e-9;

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
                                     .of_root = true};
    return complete(ridge, spectrum);
}

static phi_status spectrum_of_covariance(phi_ridge *ridge, phi_ridge_spectrum *spectrum)
{
    phi_context *context = ridge->context;
    spectrum->of_root = false;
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
        if (spectrum->smallest + least_mu > least_trusted_share * spectrum->largest) return PHI_OK;
        phi_arena_rewind(&ridge->context->scratch, mark);
    }
    phi_ridge_root root;
    phi_singular_parts scaled;
    PHI_TRY(ridge->source->root(ridge, &root));
    PHI_TRY(phi_ridge_rank(ridge, &root, &scaled));
    return phi_ridge_spectrum_of_root(ridge, &root, scaled.rank, spectrum);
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

phi_status phi_ridge_by_spectrum(phi_ridge_spectrum *spectrum)
{
    phi_ridge *ridge = spectrum->ridge;
    const phi_array divisors = spectrum->divisors;
    PHI_RUN(ridge->context, combine, divisors, 1, phi_repeated(spectrum->values, divisors), 1,
            phi_repeated(ridge->mu, divisors));
    PHI_TRY(expand(spectrum, spectrum->loadings, phi_ridge_slopes(ridge)));
    return phi_ridge_refine(ridge, (phi_linear_map){apply_inverse, spectrum});
}
