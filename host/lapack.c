/* Factorisations, by LAPACK. Their workspaces count against the memory limit, but are not kept. */
#include "host/host.h"

#include <lapacke.h>
#include <limits.h>
#include <math.h>

enum { SMALL_BLOCK = 96, QR_BLOCK = 32 };

typedef struct workspace {
    double *reals;
    int *integers;
    int real_count, integer_count;
} workspace;

/* A LAPACK routine bound to its arrays. With a real_count of -1 it only sets reals[0] to the count
 * that it wants. */
typedef struct factorisation {
    const char *name;
    phi_operation operation;
    int (*call)(const struct factorisation *, workspace);
    phi_array a, values, u, vt;
} factorisation;

static int leading(phi_array a)
{
    return (int)phi_blas_view_of(a).leading;
}

static double cubic_flops(phi_array a)
{
    return (double)a.rows * (double)a.columns * (double)a.columns;
}

static bool is_finite(phi_array a, bool lower_only)
{
    for (int64_t j = 0; j < a.columns; j++) {
        for (int64_t i = lower_only ? j : 0; i < a.rows; i++) {
            if (!isfinite(phi_element(a, i, j))) return false;
        }
    }
    return true;
}

static bool cholesky_by_lapack(const phi_backend *backend, phi_array a)
{
    const int order = (int)a.rows;
    const phi_blas_call call = phi_begin_algebra(backend, a.type, cubic_flops(a) / 3);
    const int info = a.type == PHI_F32
                         ? LAPACKE_spotrf_work(LAPACK_COL_MAJOR, 'L', order, a.values, leading(a))
                         : LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', order, a.values, leading(a));
    phi_end_blas(call);
    /* OpenBLAS reports no NaN, but any that there is reaches the diagonal. */
    return info == 0 && is_finite(phi_diagonal(a), false);
}

/* LAPACK factors the blocks on the diagonal, and products.c does the rest. */
phi_status phi_host_cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    PHI_TRY(phi_check_blas_size(backend, a));
    const int64_t tiled_step = a.rows > 8 * PHI_PRODUCT_DEPTH ? PHI_PRODUCT_DEPTH : SMALL_BLOCK;
    const int64_t step = phi_host_simd(backend, a.type)->beats_blas ? tiled_step : a.rows;
    for (;;) {
        const int64_t count = phi_min(step, a.rows), left = a.rows - count;
        const phi_array corner = phi_block(a, 0, 0, count, count);
        *factored = cholesky_by_lapack(backend, corner);
        if (!*factored || left == 0) return PHI_OK;
        const phi_array below = phi_block(a, count, 0, left, count);
        a = phi_block(a, count, count, left, left);
        PHI_TRY(phi_host_solve_triangular(backend, corner, false, phi_transposed(below)));
        PHI_TRY(phi_host_syrk(backend, a, -1, below, 1));
    }
}

/* Known beforehand, because LAPACK's own query can overflow. */
static double least_reals(phi_operation operation, double n)
{
    if (operation == PHI_OP_QR) return 2 * QR_BLOCK * n;
    return operation == PHI_OP_EIGEN ? 2 * n * n + 6 * n + 1 : 4 * n * n + 7 * n;
}

static int64_t integer_count(phi_operation operation, int64_t n)
{
    if (operation == PHI_OP_QR) return 0;
    return operation == PHI_OP_EIGEN ? 5 * n + 3 : 8 * n;
}

double phi_lapack_workspace(const phi_work *work)
{
    const double reals = least_reals(work->operation, (double)work->x.columns);
    if (reals > INT_MAX) return INFINITY;
    return reals * sizeof(double) +
           (double)integer_count(work->operation, work->x.columns) * sizeof(int);
}

static phi_status factorise(phi_backend *backend, const factorisation *job)
{
    PHI_TRY(phi_check_blas_size(backend, job->a));
    if (job->a.columns == 0) return PHI_OK;
    const double least = least_reals(job->operation, (double)job->a.columns);
    const int64_t integers = integer_count(job->operation, job->a.columns);
    if (least > INT_MAX) {
        backend->set_message(
            "the %s of order %lld needs more workspace than LAPACK's 32-bit sizes allow", job->name,
            (long long)job->a.columns);
        return PHI_ERROR_UNSUPPORTED;
    }
    double wanted = 0;
    int unused = 0;
    job->call(job, (workspace){&wanted, &unused, -1, -1});
    const int reals = (int)fmin(fmax(wanted, least), INT_MAX);
    const int64_t bytes = reals * (int64_t)sizeof(double) + integers * (int64_t)sizeof(int);
    void *block;
    PHI_TRY(phi_allocate(backend, bytes, &block));
    const workspace space = {block, (int *)((double *)block + reals), reals, (int)integers};
    const phi_blas_call call = phi_begin_algebra(backend, PHI_F64, cubic_flops(job->a));
    const int info = job->call(job, space);
    phi_end_blas(call);
    phi_release(backend, block, bytes);
    if (info == 0) return PHI_OK;
    backend->set_message("the %s did not converge (LAPACK's info is %d)", job->name, info);
    return PHI_ERROR_RANGE;
}

/* Some routines never return, or print, on numbers that are not finite. */
static phi_status factorise_if_finite(phi_backend *backend, const factorisation *job,
                                      bool symmetric)
{
    if (is_finite(job->a, symmetric)) return factorise(backend, job);
    backend->set_message("the %s met a number outside the range of float64", job->name);
    return PHI_ERROR_RANGE;
}

/* geqrt recurses within a block of columns, which suits tall matrices far better than geqrf. */
static int call_qr(const factorisation *job, workspace space)
{
    if (space.real_count < 0) return 0;
    const phi_array a = job->a;
    const int block = (int)phi_min(QR_BLOCK, a.columns);
    return LAPACKE_dgeqrt_work(LAPACK_COL_MAJOR, (int)a.rows, (int)a.columns, block, a.values,
                               leading(a), space.reals, block, space.reals + block * a.columns);
}

phi_status phi_host_qr(phi_backend *backend, phi_array a)
{
    const factorisation job = {
        .name = "QR factorisation", .call = call_qr, .a = a, .operation = PHI_OP_QR};
    return factorise(backend, &job);
}

static int call_eigen(const factorisation *job, workspace space)
{
    return LAPACKE_dsyevd_work(LAPACK_COL_MAJOR, 'V', 'L', (int)job->a.rows, job->a.values,
                               leading(job->a), job->values.values, space.reals, space.real_count,
                               space.integers, space.integer_count);
}

phi_status phi_host_eigen(phi_backend *backend, phi_array a, phi_array values)
{
    const factorisation job = {.name = "eigendecomposition",
                               .call = call_eigen,
                               .a = a,
                               .values = values,
                               .operation = PHI_OP_EIGEN};
    return factorise_if_finite(backend, &job, true);
}

static int call_svd(const factorisation *job, workspace space)
{
    const phi_array a = job->a;
    return LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, 'S', (int)a.rows, (int)a.columns, a.values,
                               leading(a), job->values.values, job->u.values, leading(job->u),
                               job->vt.values, leading(job->vt), space.reals, space.real_count,
                               space.integers);
}

phi_status phi_host_svd(phi_backend *backend, phi_array a, phi_array u, phi_array values,
                        phi_array vt)
{
    const factorisation job = {.name = "singular value decomposition",
                               .call = call_svd,
                               .a = a,
                               .values = values,
                               .u = u,
                               .vt = vt,
                               .operation = PHI_OP_SVD};
    return factorise_if_finite(backend, &job, false);
}
