/* The rank of the columns, judged at equal scales, and their null directions. */
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

phi_status phi_ridge_decompose(phi_context *context, phi_array factor, phi_array norms,
                               phi_singular_parts *parts)
{
    const int64_t size = factor.columns;
    parts->norms = norms;
    PHI_TRY(phi_new_array(context, factor.rows, size, &parts->left));
    PHI_TRY(phi_new_array(context, size, 1, &parts->values));
    PHI_TRY(phi_new_array(context, size, size, &parts->right));
    PHI_TRY(PHI_NEW_HOST(context, size, &parts->host_values));
    const phi_arena_block *mark = context->scratch.newest;
    phi_array copy;
    PHI_TRY(phi_new_copy(context, factor, &copy));
    if (norms.values)
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, copy, copy, phi_repeated(norms, copy));
    PHI_RUN(context, svd, copy, parts->left, parts->values, parts->right);
    phi_arena_rewind(&context->scratch, mark);
    return phi_download(context, parts->host_values, parts->values);
}

phi_status phi_ridge_rank_at(phi_context *context, const phi_ridge_root *root, phi_array norms,
                             phi_singular_parts *scaled)
{
    PHI_TRY(phi_ridge_decompose(context, root->factor, norms, scaled));
    const double noise = root->noise * fmax(scaled->host_values[0], 1);
    scaled->rank = 0;
    while (scaled->rank < scaled->values.rows && scaled->host_values[scaled->rank] > noise)
        scaled->rank++;
    return phi_share_host(context, &scaled->rank, sizeof scaled->rank);
}

phi_status phi_ridge_rank(phi_ridge *ridge, const phi_ridge_root *root, phi_singular_parts *scaled)
{
    phi_array norms;
    PHI_TRY(phi_ridge_column_norms(ridge, &norms));
    return phi_ridge_rank_at(ridge->context, root, norms, scaled);
}

/* Null vectors of the scaled columns, on the host. Dividing by the norms would magnify their
 * rounding, and let a group of small columns drown one of large, so they are first reduced to
 * echelon form, where such groups part and rounding can be told from 0. */
typedef struct null_basis {
    double *vectors, *norms;
    int64_t count, length;
    double noise;
} null_basis;

/* Zero what is rounding, and choose a sizeable entry of the smallest column. */
static int64_t clean_and_pivot(const null_basis *basis, double *vector)
{
    const double sizeable = 1e-2;
    double largest = 0;
    for (int64_t j = 0; j < basis->length; j++) largest = fmax(largest, fabs(vector[j]));
    int64_t pivot = -1;
    for (int64_t j = 0; j < basis->length; j++) {
        if (fabs(vector[j]) <= basis->noise * largest) vector[j] = 0;
        if (fabs(vector[j]) < sizeable * largest) continue;
        if (pivot < 0 ||
            fabs(vector[j]) / basis->norms[j] > fabs(vector[pivot]) / basis->norms[pivot])
            pivot = j;
    }
    return pivot;
}

static void reduce_to_echelon(const null_basis *basis)
{
    for (int64_t i = 0; i < basis->count; i++) {
        double *vector = basis->vectors + i * basis->length;
        const int64_t pivot = clean_and_pivot(basis, vector);
        for (int64_t other = 0; other < basis->count; other++) {
            double *row = basis->vectors + other * basis->length;
            const double factor = row[pivot] / vector[pivot];
            for (int64_t j = 0; other != i && j < basis->length; j++) row[j] -= factor * vector[j];
        }
    }
}

/* Into the units of w, at a size that is 1 beside the scaled columns. */
static void unscale(const null_basis *basis, double *vector)
{
    const double least_norm = basis->norms[clean_and_pivot(basis, vector)];
    double size = 0;
    for (int64_t j = 0; j < basis->length; j++) {
        vector[j] *= least_norm / basis->norms[j];
        size = hypot(size, vector[j] / basis->norms[j]);
    }
    for (int64_t j = 0; j < basis->length; j++) vector[j] /= size;
}

phi_status phi_ridge_null_rows(phi_ridge *ridge, const phi_ridge_root *root,
                               const phi_singular_parts *scaled, phi_array out)
{
    const double most_noise = 1e-6;
    phi_context *context = ridge->context;
    const double condition =
        scaled->rank > 0 ? scaled->host_values[0] / scaled->host_values[scaled->rank - 1] : 1;
    null_basis basis = {.count = out.rows,
                        .length = out.columns,
                        .noise = fmin(16 * root->noise * condition, most_noise)};
    PHI_TRY(PHI_NEW_HOST(context, basis.count * basis.length, &basis.vectors));
    PHI_TRY(PHI_NEW_HOST(context, basis.length, &basis.norms));
    PHI_TRY(phi_download(context, basis.vectors,
                         phi_column_range(scaled->left, scaled->rank, basis.count)));
    PHI_TRY(phi_download(context, basis.norms, scaled->norms));
    reduce_to_echelon(&basis);
    for (int64_t i = 0; i < basis.count; i++) unscale(&basis, basis.vectors + i * basis.length);
    return phi_upload(context, phi_transposed(out), basis.vectors);
}
