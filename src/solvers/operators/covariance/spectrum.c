#include "solvers/operators/covariance/spectrum.h"

#include "solvers/linalg/svd.h"

#include <math.h>

/* Eigenvalues of C, and singular values of a root, are off by rounding times the largest. These
 * shares of the largest eigenvalue keep seven digits of the one and three of the other. */
static const double LEAST_SHARE = 1e-9, LEAST_SHARE_OF_ROOT = 1e-27;

bool phi_spectrum_resolves(const phi_spectrum *spectrum, double mu)
{
    const double share = spectrum->of_root ? LEAST_SHARE_OF_ROOT : LEAST_SHARE;
    return spectrum->smallest + mu > share * spectrum->largest;
}

/* Given its vectors, values and loadings, make the ranks agree on a spectrum, and finish it. */
static phi_status complete(phi_context *context, phi_spectrum *spectrum)
{
    const int64_t rank = spectrum->values.rows;
    PHI_TRY(phi_share(context, spectrum->vectors));
    PHI_TRY(phi_share(context, spectrum->values));
    PHI_TRY(phi_share(context, spectrum->loadings));
    PHI_TRY(phi_download(context, spectrum->host_values, spectrum->values));
    spectrum->smallest = spectrum->largest = 1;
    if (rank == 0) return PHI_OK;
    spectrum->smallest = fmin(spectrum->host_values[0], spectrum->host_values[rank - 1]);
    spectrum->largest = fmax(spectrum->host_values[0], spectrum->host_values[rank - 1]);
    return PHI_OK;
}

phi_status phi_spectrum_of_covariance(phi_covariance *covariance, phi_arena *arena,
                                      phi_spectrum *spectrum)
{
    phi_context *context = covariance->context;
    const int64_t d = covariance->columns;
    const phi_array cross = phi_row_range(covariance->sums, 0, d);
    spectrum->of_root = false;
    PHI_TRY(phi_arena_array(arena, PHI_F64, d, d, &spectrum->vectors));
    PHI_TRY(phi_arena_array(arena, PHI_F64, d, 1, &spectrum->values));
    PHI_TRY(phi_arena_array(arena, PHI_F64, d, covariance->targets, &spectrum->loadings));
    PHI_TRY(PHI_ARENA_NEW(arena, d, &spectrum->host_values));
    PHI_TRY(phi_covariance_form(covariance, PHI_F64, spectrum->vectors, spectrum->loadings));
    if (context->backend.counting) return PHI_OK;
    PHI_RUN(context, eigen, spectrum->vectors, spectrum->values);
    PHI_RUN(context, copy, cross, spectrum->loadings);
    PHI_RUN(context, gemm, spectrum->loadings, 1, phi_transposed(spectrum->vectors), cross, 0);
    return complete(context, spectrum);
}

phi_price phi_spectrum_price(const phi_problem *problem)
{
    const int64_t d = problem->data->columns;
    phi_work eigen = phi_algebra(PHI_OP_EIGEN, PHI_F64, d, d, 0);
    eigen.held = 2 * phi_shape_bytes(eigen.x);
    return phi_price_plus(phi_covariance_gram_price(problem, PHI_F64), 1,
                          phi_price_of(problem->context, eigen));
}

/* The rank is judged with the columns scaled to norm 1, so that a small one is not lost. */
static phi_status rank_of(const phi_covariance *covariance, const phi_root *root, int64_t *rank)
{
    phi_context *context = covariance->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_svd scaled;
    PHI_TRY(phi_svd_of(context, root->factor, covariance->norms, &scaled));
    PHI_TRY(phi_find_rank(context, root->noise, &scaled));
    *rank = scaled.rank;
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

phi_status phi_spectrum_of_root(phi_covariance *covariance, phi_spectrum *spectrum)
{
    phi_context *context = covariance->context;
    phi_root root;
    phi_svd svd;
    phi_array loadings;
    int64_t rank = 0;
    PHI_TRY(phi_covariance_root(covariance, &root));
    PHI_TRY(rank_of(covariance, &root, &rank));
    PHI_TRY(phi_svd_of(context, root.factor, phi_no_array(), &svd));
    PHI_TRY(phi_new_array(context, rank, covariance->targets, &loadings));
    const phi_array values = phi_row_range(svd.values, 0, rank);
    *spectrum = (phi_spectrum){.vectors = phi_column_range(svd.left, 0, rank),
                               .values = values,
                               .loadings = loadings,
                               .host_values = svd.host_values,
                               .of_root = true};
    if (context->backend.counting) return PHI_OK;
    PHI_RUN(context, gemm, loadings, 1, phi_row_range(svd.right, 0, rank), root.targets, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, loadings, loadings, phi_repeated(values, loadings));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, values, values, values);
    return complete(context, spectrum);
}

phi_status phi_spectrum_for(phi_covariance *covariance, double mu, phi_spectrum *spectrum)
{
    phi_context *context = covariance->context;
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(phi_spectrum_of_covariance(covariance, &context->scratch, spectrum));
    if (!context->backend.counting && phi_spectrum_resolves(spectrum, mu)) return PHI_OK;
    phi_arena_rewind(&context->scratch, mark);
    return phi_spectrum_of_root(covariance, spectrum);
}
