/* Factorisations, by LAPACK. Their workspaces count against the memory limit, but are not kept. */
#include "host/host.h"

#include <lapacke.h>
#include <limits.h>
#include <math.h>

enum { SMALL_BLOCK = 96, QR_BLOCK = 32, SYEVR_BLOCK = 32 };

/* Counts of a workspace's parts. Results are doubles that LAPACK does not count as workspace. */
typedef struct demand {
    double reals, integers, results;
} demand;

typedef struct workspace {
    double *results, *reals;
    int *integers;
    int real_count, integer_count;
} workspace;

/* A LAPACK routine bound to its arrays. With a real_count of -1 it only sets reals[0] to the count
 * that it wants. */
typedef struct factorisation {
    const char *name;
    demand least;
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
static demand demand_of(phi_operation operation, double n)
{
    if (operation == PHI_OP_QR) return (demand){2 * QR_BLOCK * n, 0, 0};
    if (operation == PHI_OP_EIGEN) return (demand){2 * n * n + 6 * n + 1, 5 * n + 3, 0};
    return (demand){4 * n * n + 7 * n, 8 * n, 0};
}

static double bytes_of(demand asked)
{
    if (asked.reals > INT_MAX) return INFINITY;
    return (asked.reals + asked.results) * sizeof(double) + asked.integers * sizeof(int);
}

/* syevd is the quicker, but takes two more matrices, which past order 32,766 overflow its sizes.
 * syevr takes one, as an argument. */
static demand eigen_demand(double n, double room)
{
    const demand by_syevd = demand_of(PHI_OP_EIGEN, n);
    return bytes_of(by_syevd) <= room ? by_syevd : (demand){(SYEVR_BLOCK + 6) * n, 12 * n, n * n};
}

double phi_lapack_workspace(const phi_backend *backend, const phi_work *work)
{
    const double n = (double)work->x.columns;
    const double room = (double)phi_memory_left(backend) - work->held;
    return bytes_of(work->operation == PHI_OP_EIGEN ? eigen_demand(n, room)
                                                    : demand_of(work->operation, n));
}

static phi_status factorise(phi_backend *backend, const factorisation *job)
{
    PHI_TRY(phi_check_blas_size(backend, job->a));
    if (job->a.columns == 0) return PHI_OK;
    demand asked = job->least;
    if (isinf(bytes_of(asked))) {
        backend->set_message(
            "the %s of order %lld needs more workspace than LAPACK's 32-bit sizes allow", job->name,
            (long long)job->a.columns);
        return PHI_ERROR_UNSUPPORTED;
    }
    double wanted = 0;
    int unused = 0;
    job->call(job, (workspace){&wanted, &wanted, &unused, -1, -1});
    asked.reals = fmax(wanted, asked.reals);
    if (bytes_of(asked) > (double)phi_memory_left(backend)) asked = job->least;
    const int64_t bytes = (int64_t)bytes_of(asked);
    void *block;
    PHI_TRY(phi_allocate(backend, bytes, &block));
    double *reals = (double *)block + (int64_t)asked.results;
    const workspace space = {block, reals, (int *)(reals + (int64_t)asked.reals), (int)asked.reals,
                             (int)asked.integers};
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
    const factorisation job = {.name = "QR factorisation",
                               .call = call_qr,
                               .a = a,
                               .least = demand_of(PHI_OP_QR, (double)a.columns)};
    return factorise(backend, &job);
}

static int call_syevd(const factorisation *job, workspace space)
{
    return LAPACKE_dsyevd_work(LAPACK_COL_MAJOR, 'V', 'L', (int)job->a.rows, job->a.values,
                               leading(job->a), job->values.values, space.reals, space.real_count,
                               space.integers, space.integer_count);
}

static int call_syevr(const factorisation *job, workspace space)
{
    if (space.real_count < 0) return 0;
    const phi_array a = job->a;
    const int n = (int)a.rows;
    int found = 0, *supports = space.integers + 10 * a.rows;
    const int info =
        LAPACKE_dsyevr_work(LAPACK_COL_MAJOR, 'V', 'A', 'L', n, a.values, leading(a), 0, 0, 0, 0, 0,
                            &found, job->values.values, space.results, n, supports, space.reals,
                            space.real_count, space.integers, 10 * n);
    if (info == 0) phi_serial_copy(a, phi_host_array(space.results, n, n));
    return info;
}

phi_status phi_host_eigen(phi_backend *backend, phi_array a, phi_array values)
{
    const demand least = eigen_demand((double)a.rows, (double)phi_memory_left(backend));
    const factorisation job = {.name = "eigendecomposition",
                               .call = least.results > 0 ? call_syevr : call_syevd,
                               .a = a,
                               .values = values,
                               .least = least};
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
                               .least = demand_of(PHI_OP_SVD, (double)a.columns)};
    return factorise_if_finite(backend, &job, false);
}
