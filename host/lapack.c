/* Cholesky, QR, eigenvectors and the SVD: workspaces, and the choice between LAPACK's serial
 * drivers and those of factorisations.h. A workspace counts against the memory limit during its
 * call. */
#include "host/factorisations.h"

#include <lapacke.h>
#include <limits.h>
#include <math.h>

enum {
    /* Cholesky's block for small orders. The diagonal blocks are serial, so small ones share better
     * among threads, while large ones make the updates more efficient. */
    SMALL_BLOCK = 96,
    /* LAPACK's block size in dsytrd, which sets dsyevr's workspace. */
    SYEVR_BLOCK = 32
};

/* A workspace's size. `results` are doubles for an output that LAPACK cannot write in place. */
typedef struct workspace_size {
    double reals, integers, results;
} workspace_size;

/* An operation and its arrays. With real_count = -1, `call` is LAPACK's workspace query. */
typedef struct factorisation {
    const char *name;
    phi_operation operation;
    workspace_size least;
    int (*call)(const struct factorisation *, phi_workspace);
    phi_array a, values, u, vt;
} factorisation;

/* Not finite if any cell is not. */
static double largest_magnitude(phi_array a, bool lower_only)
{
    double largest = 0;
    for (int64_t j = 0; j < a.columns; j++) {
        for (int64_t i = lower_only ? j : 0; i < a.rows; i++) {
            const double magnitude = fabs(phi_element(a, i, j));
            if (isnan(magnitude)) return magnitude;
            if (magnitude > largest) largest = magnitude;
        }
    }
    return largest;
}

typedef struct potrf_job {
    phi_array a;
    bool factored;
} potrf_job;

static void call_potrf(void *argument, int part)
{
    (void)part;
    potrf_job *job = argument;
    const phi_array a = job->a;
    const int order = (int)a.rows, leading = phi_leading(a);
    const phi_blas_call call = phi_begin_blas();
    const int info = a.type == PHI_F32
                         ? LAPACKE_spotrf_work(LAPACK_COL_MAJOR, 'L', order, a.values, leading)
                         : LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', order, a.values, leading);
    phi_end_blas(call);
    /* OpenBLAS reports no NaN, but any that there is reaches the diagonal. */
    job->factored = info == 0 && isfinite(largest_magnitude(phi_diagonal(a), false));
}

static bool cholesky_by_lapack(phi_array a)
{
    potrf_job job = {a, false};
    phi_run_parts(&(phi_team){.parts = 1, .flush_subnormals = a.type == PHI_F32}, call_potrf, &job);
    return job.factored;
}

/* A = L L', blocked and right-looking:
 *
 *     L11 = potrf(A11),  L21 = A21 inverse(L11'),  A22 -= L21 L21'
 *
 * level3.c does the last two in parallel, and has the timings. */
phi_status phi_host_cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    PHI_TRY(phi_check_blas_size(backend, a));
    const int64_t step = a.rows > 8 * PHI_GEMM_KC ? PHI_GEMM_KC : SMALL_BLOCK;
    for (;;) {
        const int64_t count = phi_min(step, a.rows), left = a.rows - count;
        const phi_array diagonal_block = phi_block(a, 0, 0, count, count);
        *factored = cholesky_by_lapack(diagonal_block);
        if (!*factored || left == 0) return PHI_OK;
        const phi_array below = phi_block(a, count, 0, left, count);
        a = phi_block(a, count, count, left, left);
        PHI_TRY(phi_host_solve_triangular(backend, diagonal_block, false, phi_transposed(below)));
        PHI_TRY(phi_host_syrk(backend, a, -1, below, 1));
    }
}

/* Computed here, because LAPACK's workspace query can overflow an int. */
static workspace_size min_workspace(phi_operation operation, double n)
{
    if (operation == PHI_OP_QR) return (workspace_size){2 * PHI_QR_BLOCK * n, 0, 0};
    if (operation == PHI_OP_EIGEN) return (workspace_size){2 * n * n + 6 * n + 1, 6 * n + 3, 0};
    return (workspace_size){4 * n * n + 8 * n, 9 * n, 0};
}

static double bytes_of(workspace_size asked)
{
    if (asked.reals > INT_MAX) return INFINITY;
    return (asked.reals + asked.results) * sizeof(double) + asked.integers * sizeof(int);
}

/* syevd is faster, but needs two more matrices, whose size overflows an int past order 32,766.
 * syevr needs one. */
static workspace_size eigen_workspace(double n, double available)
{
    const workspace_size by_syevd = min_workspace(PHI_OP_EIGEN, n);
    const double columns =
        n < PHI_MIN_PARALLEL_ORDER ? SYEVR_BLOCK + 6 : 2 * PHI_REFLECTOR_BLOCK + 1;
    return bytes_of(by_syevd) <= available ? by_syevd
                                           : (workspace_size){columns * n, 12 * n, n * n};
}

double phi_lapack_workspace(const phi_backend *backend, const phi_work *work)
{
    const double n = (double)work->x.columns;
    const double available = (double)phi_memory_left(backend) - work->held;
    return bytes_of(work->operation == PHI_OP_EIGEN ? eigen_workspace(n, available)
                                                    : min_workspace(work->operation, n));
}

/* LAPACK's serial drivers take small matrices, and those whose range needs their scaling. */
static phi_status run(phi_backend *backend, const factorisation *job, phi_workspace space)
{
    const phi_array a = job->a;
    if (job->operation == PHI_OP_QR) return phi_qr_triangle(backend, a, space);
    const double largest = largest_magnitude(a, job->operation == PHI_OP_EIGEN);
    if (!isfinite(largest)) { /* on which some routines never return, or print */
        backend->set_message("the %s met a number outside the range of float64", job->name);
        return PHI_ERROR_RANGE;
    }
    int info = 0;
    if (backend->traits.threads == 1 || a.columns < PHI_MIN_PARALLEL_ORDER || largest < 1e-100 ||
        largest > 1e100) {
        const phi_blas_call call = phi_begin_blas();
        info = job->call(job, space);
        phi_end_blas(call);
    } else if (job->operation == PHI_OP_SVD) {
        PHI_TRY(phi_parallel_svd(backend, a, job->u, job->values.values, job->vt, space, &info));
    } else if (job->least.results > 0) {
        PHI_TRY(phi_parallel_syevr(backend, a, job->values.values, space, &info));
    } else {
        PHI_TRY(phi_parallel_syevd(backend, a, job->values.values, space, &info));
    }
    if (info == 0) return PHI_OK;
    backend->set_message("the %s did not converge (LAPACK's info is %d)", job->name, info);
    return PHI_ERROR_RANGE;
}

static phi_status factorise(phi_backend *backend, const factorisation *job)
{
    PHI_TRY(phi_check_blas_size(backend, job->a));
    if (job->a.columns == 0) return PHI_OK;
    workspace_size asked = job->least;
    if (isinf(bytes_of(asked))) {
        backend->set_message(
            "the %s of order %lld needs more workspace than LAPACK's 32-bit sizes allow", job->name,
            (long long)job->a.columns);
        return PHI_ERROR_UNSUPPORTED;
    }
    double wanted = 0;
    int unused = 0;
    if (job->call) job->call(job, (phi_workspace){&wanted, &wanted, &unused, -1, -1});
    asked.reals = fmax(wanted, asked.reals);
    if (bytes_of(asked) > (double)phi_memory_left(backend)) asked = job->least;
    const int64_t bytes = (int64_t)bytes_of(asked);
    void *block;
    PHI_TRY(phi_allocate(backend, bytes, &block));
    double *reals = (double *)block + (int64_t)asked.results;
    const phi_workspace space = {block, reals, (int *)(reals + (int64_t)asked.reals),
                                 (int)asked.reals, (int)asked.integers};
    const phi_status status = run(backend, job, space);
    phi_release(backend, block, bytes);
    return status;
}

phi_status phi_host_qr(phi_backend *backend, phi_array a)
{
    const factorisation job = {.name = "QR factorisation",
                               .operation = PHI_OP_QR,
                               .a = a,
                               .least = min_workspace(PHI_OP_QR, (double)a.columns)};
    return factorise(backend, &job);
}

static int call_syevd(const factorisation *job, phi_workspace space)
{
    return LAPACKE_dsyevd_work(LAPACK_COL_MAJOR, 'V', 'L', (int)job->a.rows, job->a.values,
                               phi_leading(job->a), job->values.values, space.reals,
                               space.real_count, space.integers, space.integer_count);
}

static int call_syevr(const factorisation *job, phi_workspace space)
{
    if (space.real_count < 0) return 0;
    const phi_array a = job->a;
    const int n = (int)a.rows;
    int found = 0, *supports = space.integers + 10 * a.rows;
    const int info =
        LAPACKE_dsyevr_work(LAPACK_COL_MAJOR, 'V', 'A', 'L', n, a.values, phi_leading(a), 0, 0, 0,
                            0, 0, &found, job->values.values, space.results, n, supports,
                            space.reals, space.real_count, space.integers, 10 * n);
    if (info == 0) phi_serial_copy(a, phi_host_array(space.results, n, n));
    return info;
}

phi_status phi_host_eigen(phi_backend *backend, phi_array a, phi_array values)
{
    const workspace_size least = eigen_workspace((double)a.rows, (double)phi_memory_left(backend));
    const factorisation job = {.name = "eigendecomposition",
                               .operation = PHI_OP_EIGEN,
                               .call = least.results > 0 ? call_syevr : call_syevd,
                               .a = a,
                               .values = values,
                               .least = least};
    return factorise(backend, &job);
}

static int call_svd(const factorisation *job, phi_workspace space)
{
    const phi_array a = job->a;
    return LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, 'S', (int)a.rows, (int)a.columns, a.values,
                               phi_leading(a), job->values.values, job->u.values,
                               phi_leading(job->u), job->vt.values, phi_leading(job->vt),
                               space.reals, space.real_count, space.integers);
}

phi_status phi_host_svd(phi_backend *backend, phi_array a, phi_array u, phi_array values,
                        phi_array vt)
{
    const factorisation job = {.name = "singular value decomposition",
                               .operation = PHI_OP_SVD,
                               .call = call_svd,
                               .a = a,
                               .values = values,
                               .u = u,
                               .vt = vt,
                               .least = min_workspace(PHI_OP_SVD, (double)a.columns)};
    return factorise(backend, &job);
}
