/* The eigenvalues of the covariance Z'Z / n, as s_j^2 / n from the singular values s of R, where Z
 * = QR. Forming Z'Z would round the small ones away, and with them the rank. */
#include "theory/ridge_risk.h"

#include <float.h>
#include <math.h>

enum { MIN_BLOCK_ROWS = 2048 };

/* With an intercept, a sweep over centred rows, in which a constant column is exactly 0. */
static phi_status design_sweep(phi_data *design, bool intercept, phi_sweep *sweep)
{
    phi_context *context = design->context;
    const int64_t d = design->columns;
    *sweep = phi_sweep_of(design);
    if (!intercept) return PHI_OK;
    double *varies = NULL;
    phi_array shift, scale;
    PHI_TRY(PHI_NEW_HOST(context, d, &varies));
    for (int64_t j = 0; j < d; j++) varies[j] = !phi_is_constant(&design->moments, j, design->type);
    PHI_TRY(phi_new_copy(context, phi_host_array(design->moments.means, d, 1), &shift));
    PHI_TRY(phi_new_copy(context, phi_host_array(varies, d, 1), &scale));
    sweep->shift = shift.values;
    sweep->scale = scale.values;
    return PHI_OK;
}

/* R with R'R = Z'Z, by QR of one block of rows at a time. It has min(rows, columns) rows. */
static phi_status find_r_factor(phi_data *design, bool intercept, phi_array *root)
{
    phi_context *context = design->context;
    const int64_t d = design->columns;
    phi_sweep sweep;
    PHI_TRY(design_sweep(design, intercept, &sweep));
    sweep.max_rows = phi_max(MIN_BLOCK_ROWS, 2 * d);
    phi_array stack;
    PHI_TRY(phi_new_array(context, phi_min(design->rows, d + sweep.max_rows), d, &stack));
    int64_t held = 0;
    while (phi_sweep_next(&sweep)) {
        PHI_RUN(context, gather, &sweep.rows, phi_row_range(stack, held, sweep.rows.count));
        held += sweep.rows.count;
        if (held <= d) continue;
        PHI_RUN(context, qr, phi_row_range(stack, 0, held));
        held = d;
        PHI_RUN(context, fill_upper, phi_transposed(phi_row_range(stack, 0, d)), false);
    }
    *root = phi_row_range(stack, 0, held);
    return phi_sweep_end(&sweep, phi_no_array());
}

/* The SVD, which overwrites `tall`. The singular values go to the host; the left vectors stay in
 * the backend. */
static phi_status decompose(phi_context *context, phi_array tall, double **values, phi_array *left)
{
    phi_array singular, right;
    PHI_TRY(phi_new_array(context, tall.rows, tall.columns, left));
    PHI_TRY(phi_new_array(context, tall.columns, 1, &singular));
    PHI_TRY(phi_new_array(context, tall.columns, tall.columns, &right));
    PHI_RUN(context, svd, tall, *left, singular, right);
    PHI_TRY(PHI_NEW_HOST(context, tall.columns, values));
    return phi_download(context, *values, singular);
}

/* The numerical rank, with columns scaled to length 1 so that their units do not decide it. */
static phi_status find_rank(phi_data *design, phi_array root, int64_t *rank)
{
    phi_context *context = design->context;
    phi_array lengths, scaled, left;
    PHI_TRY(phi_new_array(context, 1, root.columns, &lengths));
    PHI_RUN(context, dots, lengths, root, root);
    PHI_RUN(context, map, PHI_MAP_ROOT, lengths, lengths, lengths);
    PHI_TRY(phi_new_array(context, root.columns, root.rows, &scaled));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, phi_transposed(scaled), root,
            phi_repeated(lengths, root));
    double *values = NULL;
    PHI_TRY(decompose(context, scaled, &values, &left));
    const double rounding = DBL_EPSILON * (double)phi_max(design->rows, design->columns);
    for (*rank = 0; *rank < root.rows && values[*rank] > rounding * values[0];) ++*rank;
    return PHI_OK;
}

phi_status phi_design_spectrum(phi_data *design, phi_ridge_risk *risk)
{
    phi_context *context = design->context;
    const bool intercept = risk->options.intercept;
    const double rows = (double)design->rows, d = (double)design->columns;
    PHI_TRY(phi_require_memory(context, 8 * 8 * d * fmin(rows, d), "the design's spectrum",
                               "try fewer rows or columns"));
    phi_array root, tall, vectors, truth, loadings;
    int64_t rank;
    double *values = NULL;
    PHI_TRY(find_r_factor(design, intercept, &root));
    PHI_TRY(find_rank(design, root, &rank));
    rank = phi_min(rank, design->rows - intercept);
    PHI_TRY(phi_new_copy(context, phi_transposed(root), &tall));
    PHI_TRY(decompose(context, tall, &values, &vectors));
    PHI_TRY(phi_new_copy(context, phi_host_array(risk->truth, design->columns, 1), &truth));
    PHI_TRY(phi_new_array(context, rank, 1, &loadings));
    PHI_RUN(context, gemm, loadings, 1, phi_transposed(phi_column_range(vectors, 0, rank)), truth,
            0);
    PHI_TRY(PHI_ARENA_NEW(&risk->arena, rank, &risk->eigenvalues));
    PHI_TRY(PHI_ARENA_NEW(&risk->arena, rank, &risk->loadings));
    for (int64_t j = 0; j < rank; j++) risk->eigenvalues[j] = values[j] * values[j] / rows;
    risk->info.rank = rank;
    return phi_download(context, risk->loadings, loadings);
}
