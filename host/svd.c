/* The singular value decomposition, by the steps of dgesdd: a tall A is replaced by the R of its
 * QR; A = Q B P' with B bidiagonal; B = U S V' by divide and conquer; and the vectors are Q U and
 * P V. */
#include "host/factorisations.h"

#include <lapacke.h>

/* The matrix is a - p q', leaving out the last columns of p and q. Reflect it from the left, so
 * that its first column is 0 below its head, and put the change in those last columns. */
static phi_status reflect(phi_backend *backend, phi_array a, phi_array p, phi_array q, double *tau)
{
    double products[2 * PHI_REDUCTION_BLOCK];
    const int64_t done = p.columns - 1, left = a.columns - 1;
    const phi_array earlier = phi_column_range(p, 0, done), t = phi_host_array(products, done, 1);
    const phi_array v = phi_column(p, done), change = phi_block(q, 1, done, left, 1);
    if (done > 0)
        PHI_TRY(phi_host_gemm(backend, phi_column(a, 0), -1, earlier,
                              phi_transposed(phi_block(q, 0, 0, 1, done)), 1));
    *tau = phi_make_reflector(phi_column(a, 0), v);
    PHI_TRY(
        phi_host_gemm(backend, change, *tau, phi_transposed(phi_column_range(a, 1, left)), v, 0));
    if (done == 0) return PHI_OK;
    PHI_TRY(phi_host_gemm(backend, t, 1, phi_transposed(earlier), v, 0));
    return phi_host_gemm(backend, change, -*tau, phi_block(q, 1, 0, left, done), t, 1);
}

/* A reflector from the right is one from the left of the transpose. */
static phi_status bidiagonalise(phi_backend *backend, phi_array a, double *left_taus,
                                double *right_taus, phi_workspace space)
{
    const int64_t m = a.rows, n = a.columns, width = 2 * PHI_REDUCTION_BLOCK;
    const phi_array p = phi_host_array(space.reals, m, width);
    const phi_array q = phi_host_array(space.reals + m * width, n, width);
    for (int64_t j = 0; j < n; j++) {
        const int64_t done = 2 * (j % PHI_REDUCTION_BLOCK), left = n - j - 1;
        PHI_TRY(reflect(backend, phi_block(a, j, j, m - j, n - j),
                        phi_block(p, j, 0, m - j, done + 1), phi_block(q, j, 0, n - j, done + 1),
                        left_taus + j));
        if (left == 0) break;
        PHI_TRY(reflect(backend, phi_transposed(phi_block(a, j, j + 1, m - j, left)),
                        phi_block(q, j + 1, 0, left, done + 2), phi_block(p, j, 0, m - j, done + 2),
                        right_taus + j));
        if (done + 2 == width)
            PHI_TRY(phi_host_gemm(backend, phi_block(a, j + 1, j + 1, m - j - 1, left), -1,
                                  phi_row_range(p, j + 1, m - j - 1),
                                  phi_transposed(phi_row_range(q, j + 1, left)), 1));
    }
    return PHI_OK;
}

/* For an `a` that is not much taller than it is wide. */
static phi_status decompose(phi_backend *backend, phi_array a, phi_array u, double *values,
                            phi_array vt, phi_workspace space, int *info)
{
    const int64_t n = a.columns;
    double *left_taus = phi_take_reals(&space, n), *right_taus = phi_take_reals(&space, n);
    double *beside = phi_take_reals(&space, n);
    PHI_TRY(bidiagonalise(backend, a, left_taus, right_taus, space));
    for (int64_t j = 0; j < n; j++) {
        values[j] = *phi_doubles(a, j, j);
        if (j > 0) beside[j - 1] = *phi_doubles(a, j - 1, j);
    }
    const phi_blas_call call = phi_begin_blas();
    *info = LAPACKE_dbdsdc_work(LAPACK_COL_MAJOR, 'U', 'I', (int)n, values, beside, u.values,
                                phi_leading(u), vt.values, phi_leading(vt), NULL, NULL, space.reals,
                                space.integers);
    phi_end_blas(call);
    phi_apply_reflectors(backend, a, left_taus, u, space);
    phi_apply_reflectors(backend, phi_transposed(phi_block(a, 0, 1, n - 1, n - 1)), right_taus,
                         phi_transposed(phi_column_range(vt, 1, n - 1)), space);
    return PHI_OK;
}

phi_status phi_shared_svd(phi_backend *backend, phi_array a, phi_array u, double *values,
                          phi_array vt, phi_workspace space, int *info)
{
    const int64_t n = a.columns;
    PHI_TRY(phi_host_fill(backend, phi_row_range(u, n, u.rows - n), 0));
    if (6 * a.rows < 11 * n) /* LAPACK's own crossover */
        return decompose(backend, a, u, values, vt, space, info);
    double *taus = phi_take_reals(&space, n);
    phi_qr_by_columns(backend, a, taus, space);
    const phi_array r = phi_host_array(phi_take_reals(&space, n * n), n, n);
    PHI_TRY(phi_host_copy(backend, r, phi_row_range(a, 0, n)));
    PHI_TRY(phi_host_fill_upper(backend, phi_transposed(r), false));
    PHI_TRY(decompose(backend, r, phi_row_range(u, 0, n), values, vt, space, info));
    phi_apply_reflectors(backend, a, taus, u, space);
    return PHI_OK;
}
