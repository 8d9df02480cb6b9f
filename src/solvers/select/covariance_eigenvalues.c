/* The covariance's eigenvalues that the targets depend on. */
#include "solvers/operators/covariance/spectrum.h"
#include "solvers/select/eigenvalues.h"

#include <math.h>

phi_price phi_covariance_eigenvalues_price(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const int64_t width = data->columns + data->target_count + 1;
    const phi_work qr = phi_algebra(PHI_OP_QR, PHI_F64, data->rows + width, width, 0);
    const phi_work svd = phi_algebra(PHI_OP_SVD, PHI_F64, width, width, 0);
    phi_price price =
        phi_price_plus(phi_spectrum_price(problem), 2, phi_price_of(problem->context, svd));
    price.seconds += phi_price_of(problem->context, qr).seconds; /* in blocks that fit */
    const double root_squares = 5; /* the root, its copy, its singular vectors, and those of QR */
    price.workspace += root_squares * phi_shape_bytes(svd.x);
    return price;
}

/* The place in a spectrum of its j-th smallest value. */
static int64_t from_smallest(const phi_spectrum *spectrum, int64_t j)
{
    return spectrum->of_root ? spectrum->values.rows - 1 - j : j;
}

/* How many of the weakest directions a target of this norm does not depend on; 0 if the rows are
 * too few to tell. `explained` is room for one for each. */
static int64_t count_irrelevant(const phi_spectrum *spectrum, const double *loadings, double norm,
                                int64_t rows, double *explained)
{
    const int64_t rank = spectrum->values.rows;
    double residual = norm * norm;
    for (int64_t j = 0; j < rank; j++) {
        const int64_t place = from_smallest(spectrum, j);
        explained[j] = loadings[place] * loadings[place] / spectrum->host_values[place];
        residual -= explained[j];
    }
    if (2 * rank > rows || !(residual > 0)) return 0;
    for (int64_t j = 0; j < rank; j++) explained[j] *= (double)(rows - rank) / residual;
    return phi_count_irrelevant(explained, rank);
}

phi_status phi_covariance_eigenvalues(const phi_problem *problem, double *values, int64_t *count)
{
    phi_problem square = *problem;
    square.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0);
    square.outputs = problem->data->target_count;
    square.options.max_passes = 0;
    phi_covariance covariance;
    phi_spectrum spectrum;
    PHI_TRY(phi_covariance_new(&square, &covariance));
    PHI_TRY(phi_spectrum_for(&covariance, 0, &spectrum));
    const int64_t rank = spectrum.values.rows;
    double *loadings = NULL;
    PHI_TRY(PHI_NEW_HOST(square.context, rank * square.outputs, &loadings));
    PHI_TRY(phi_download(square.context, loadings, spectrum.loadings));
    /* The labels of more than two classes are no measure of anything. */
    int64_t first = problem->loss.margin && problem->data->labels.class_count > 2 ? 0 : rank;
    for (int64_t k = 0; k < square.outputs; k++)
        first = phi_min(first, count_irrelevant(&spectrum, loadings + k * rank,
                                                covariance.host_norms[covariance.columns + k],
                                                square.moments.weighted_rows, values));
    *count = rank - first;
    for (int64_t j = first; j < rank; j++)
        values[j - first] = spectrum.host_values[from_smallest(&spectrum, j)];
    return phi_share_host(square.context, count, sizeof *count);
}
