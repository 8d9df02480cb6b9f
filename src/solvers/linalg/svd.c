#include "solvers/linalg/svd.h"

#include <math.h>

phi_status phi_svd_of(phi_context *context, phi_array a, phi_array norms, phi_svd *svd)
{
    const int64_t size = a.columns;
    *svd = (phi_svd){.norms = norms, .rank = size};
    PHI_TRY(phi_new_array(context, a.rows, size, &svd->left));
    PHI_TRY(phi_new_array(context, size, 1, &svd->values));
    PHI_TRY(phi_new_array(context, size, size, &svd->right));
    PHI_TRY(PHI_NEW_HOST(context, size, &svd->host_values));
    const phi_arena_block *mark = context->scratch.newest;
    phi_array copy;
    PHI_TRY(phi_new_copy(context, a, &copy));
    if (!context->backend.counting) {
        if (norms.values)
            PHI_RUN(context, map, PHI_MAP_QUOTIENT, copy, copy, phi_repeated(norms, copy));
        PHI_RUN(context, svd, copy, svd->left, svd->values, svd->right);
        PHI_TRY(phi_download(context, svd->host_values, svd->values));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

phi_status phi_find_rank(phi_context *context, double noise, phi_svd *svd)
{
    if (context->backend.counting) return PHI_OK;
    const double least = noise * fmax(svd->host_values[0], 1);
    svd->noise = noise;
    while (svd->rank > 0 && !(svd->host_values[svd->rank - 1] > least)) svd->rank--;
    return phi_share_host(context, &svd->rank, sizeof svd->rank);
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

static phi_status find_null_rows(phi_context *context, const phi_svd *svd, null_basis *basis,
                                 phi_array out)
{
    const double most_noise = 1e-6; /* entries this large are never taken for rounding */
    const double condition =
        svd->rank > 0 ? svd->host_values[0] / svd->host_values[svd->rank - 1] : 1;
    PHI_TRY(PHI_NEW_HOST(context, basis->count * basis->length, &basis->vectors));
    PHI_TRY(PHI_NEW_HOST(context, basis->length, &basis->norms));
    basis->noise = fmin(16 * svd->noise * condition, most_noise);
    PHI_TRY(phi_download(context, basis->vectors,
                         phi_column_range(svd->left, svd->rank, basis->count)));
    PHI_TRY(phi_download(context, basis->norms, svd->norms));
    reduce_to_echelon(basis);
    for (int64_t i = 0; i < basis->count; i++) unscale(basis, basis->vectors + i * basis->length);
    return phi_upload(context, phi_transposed(out), basis->vectors);
}

phi_status phi_null_rows(phi_context *context, const phi_svd *svd, phi_array out)
{
    if (out.rows == 0) return PHI_OK;
    const phi_arena_block *mark = context->scratch.newest;
    null_basis basis = {.count = out.rows, .length = out.columns};
    const int64_t cells = (basis.count + 1) * basis.length;
    PHI_TRY(phi_arena_prepay(&context->scratch, cells * (int64_t)sizeof(double)));
    if (!context->backend.counting) PHI_TRY(find_null_rows(context, svd, &basis, out));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
