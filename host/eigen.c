/* Eigenvectors, by the steps of dsyevd: A = Q T Q' with T tridiagonal; T = Z D Z' by divide and
 * conquer, or in less memory by dsyevr's method; and the eigenvectors are Q Z. */
#include "host/factorisations.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdatomic.h>

/* ---- Reduction. Within a block of reflectors, the matrix is A - P Q', where P has the columns
 * v, w of each reflector and Q has w, v. */

typedef struct update_job {
    phi_team team;
    phi_array a, p, q;
} update_job;

static void update_share(void *argument, int part)
{
    const update_job *job = argument;
    const int64_t order = job->a.rows;
    const phi_range share = phi_lower_share_of(&job->team, part, order, order);
    const int64_t count = share.end - share.first, below = order - share.end;
    const int pair_step = 2 * (int)job->p.column_step;
    const phi_blas_call call = phi_begin_blas();
    cblas_dsyr2k(CblasColMajor, CblasLower, CblasNoTrans, (int)count, (int)job->p.columns / 2, -1,
                 phi_doubles(job->p, share.first, 0), pair_step,
                 phi_doubles(job->p, share.first, 1), pair_step, 1,
                 phi_doubles(job->a, share.first, share.first), (int)job->a.column_step);
    phi_end_blas(call);
    phi_blas_product(&(phi_product){phi_block(job->a, share.end, share.first, below, count),
                                    phi_row_range(job->p, share.end, below),
                                    phi_transposed(phi_row_range(job->q, share.first, count)), -1,
                                    1, false});
}

/* w = tau (A v - P Q' v), less tau / 2 times its own product with v times v. `a` is what lies
 * beyond the reflector's column; v and w are the last two columns of p, and go to those of q. */
static phi_status find_partner(phi_backend *backend, phi_array a, double tau, phi_array p,
                               phi_array q)
{
    double products[2 * PHI_REDUCTION_BLOCK];
    const int64_t done = p.columns - 2;
    const phi_array v = phi_column(p, done), w = phi_column(p, done + 1);
    const phi_array t = phi_host_array(products, done, 1);
    PHI_TRY(phi_host_symm(backend, w, tau, a, v, 0));
    PHI_TRY(phi_host_gemm(backend, t, 1, phi_transposed(phi_column_range(q, 0, done)), v, 0));
    if (done > 0) PHI_TRY(phi_host_gemm(backend, w, -tau, phi_column_range(p, 0, done), t, 1));
    const phi_simd *simd = phi_host_simd(backend, PHI_F64);
    simd->accumulate(w.values, -tau / 2 * simd->dot(w.values, v.values, v.rows), v.values, v.rows);
    phi_serial_copy(phi_column(q, done), w);
    phi_serial_copy(phi_column(q, done + 1), v);
    return PHI_OK;
}

static phi_status tridiagonalise(phi_backend *backend, phi_array a, double *taus,
                                 phi_workspace space)
{
    const int64_t n = a.rows, width = 2 * PHI_REDUCTION_BLOCK;
    const phi_array p = phi_host_array(space.reals, n, width);
    const phi_array q = phi_host_array(space.reals + n * width, n, width);
    for (int64_t j = 0; j < n; j++) {
        const int64_t done = 2 * (j % PHI_REDUCTION_BLOCK), left = n - j - 1;
        if (done > 0)
            PHI_TRY(phi_host_gemm(backend, phi_block(a, j, j, n - j, 1), -1,
                                  phi_block(p, j, 0, n - j, done),
                                  phi_transposed(phi_block(q, j, 0, 1, done)), 1));
        if (left == 0) break;
        update_job rest = {.a = phi_block(a, j + 1, j + 1, left, left),
                           .p = phi_block(p, j + 1, 0, left, done + 2),
                           .q = phi_block(q, j + 1, 0, left, done + 2)};
        taus[j] = phi_make_reflector(phi_block(a, j + 1, j, left, 1), phi_column(rest.p, done));
        PHI_TRY(find_partner(backend, rest.a, taus[j], rest.p, rest.q));
        if (done + 2 < width) continue;
        rest.team = phi_algebra_team(backend, PHI_F64, (double)(left * left * width), left);
        phi_run_parts(&rest.team, update_share, &rest);
    }
    return PHI_OK;
}

/* ---- Divide and conquer. T is torn into leaves, at most one for each thread. Two solved halves
 * are merged through the eigenvectors of D + rho z z'. */

/* LAPACK's deflation, secular equation and merge of sorted lists, which LAPACKE does not declare.
 */
void dlaed2_(int *kept, const int *n, const int *n1, double *d, double *q, const int *ldq,
             int *order, double *rho, double *z, double *poles, double *weights, double *packed,
             int *indx, int *grouping, int *indxp, int *counts, int *info);
void dlaed4_(const int *n, const int *number, const double *poles, const double *weights,
             double *distances, const double *rho, double *root, int *info);
void dlamrg_(const int *n1, const int *n2, const double *values, const int *step1, const int *step2,
             int *order);

typedef struct tridiagonal {
    double *diagonal, *beside;
    phi_array vectors;
    int *order; /* from 1: what sorts each solved piece's eigenvalues */
    phi_workspace space;
    int64_t leaves, starts[PHI_MAX_PARTS + 1];
    atomic_int info;
} tridiagonal;

static void solve_leaf(void *argument, int leaf)
{
    tridiagonal *t = argument;
    const int64_t first = t->starts[leaf], n = t->vectors.rows;
    const int count = (int)(t->starts[leaf + 1] - first);
    const phi_blas_call call = phi_begin_blas();
    const int info = LAPACKE_dstedc_work(LAPACK_COL_MAJOR, 'I', count, t->diagonal + first,
                                         t->beside + first, phi_doubles(t->vectors, first, first),
                                         (int)n, t->space.reals + first * n, count * (int)n,
                                         t->space.integers + 6 * first, 6 * count);
    phi_end_blas(call);
    if (info != 0) t->info = info;
}

/* What deflation leaves. Column j of `vectors` first holds the poles less root j. */
typedef struct secular_job {
    phi_team team;
    int kept;
    double rho, *poles, *weights, *roots, *spare;
    const int *grouping;
    phi_array vectors;
    atomic_int *info;
} secular_job;

static void find_roots(void *argument, int part)
{
    const secular_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->kept);
    for (int64_t j = share.first; j < share.end; j++) {
        int number = (int)j + 1, info = 0;
        dlaed4_(&job->kept, &number, job->poles, job->weights, phi_doubles(job->vectors, 0, j),
                &job->rho, job->roots + j, &info);
        if (info != 0) *job->info = info;
    }
}

/* The weights for which the computed roots are exact (Gu and Eisenstat). They make the vectors
 * orthogonal. */
static void refit_weights(void *argument, int part)
{
    const secular_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->kept);
    double *products = job->spare;
    for (int64_t i = share.first; i < share.end; i++) products[i] = -1;
    for (int64_t j = 0; j < job->kept; j++) {
        const double *distances = phi_doubles(job->vectors, 0, j);
        for (int64_t i = share.first; i < share.end; i++)
            products[i] *= distances[i] / (i == j ? 1 : job->poles[i] - job->poles[j]);
    }
    for (int64_t i = share.first; i < share.end; i++)
        job->weights[i] = copysign(sqrt(products[i]), job->weights[i]);
}

/* With one or two roots, dlaed4 gives the vectors themselves. */
static void form_vectors(void *argument, int part)
{
    const secular_job *job = argument;
    const int64_t kept = job->kept;
    const phi_range share = phi_share_of(&job->team, part, kept);
    double *vector = job->spare + part * kept;
    for (int64_t j = share.first; j < share.end; j++) {
        double *column = phi_doubles(job->vectors, 0, j);
        for (int64_t i = 0; i < kept; i++)
            vector[i] = kept > 2 ? job->weights[i] / column[i] : column[i];
        const double scale = 1 / sqrt(phi_dot(vector, vector, kept));
        for (int64_t i = 0; i < kept; i++) column[i] = scale * vector[job->grouping[i] - 1];
    }
}

/* out = packed factors, where the factors lie in the same matrix as out. */
static phi_status rotate(phi_backend *backend, phi_array out, const double *packed,
                         phi_array factors, double *spare)
{
    const phi_array copy = phi_host_array(spare, factors.rows, factors.columns);
    PHI_TRY(phi_host_copy(backend, copy, factors));
    return phi_host_gemm(backend, out, 1, phi_host_array(packed, out.rows, factors.rows), copy, 0);
}

static phi_status merge(phi_backend *backend, tridiagonal *t, int64_t first, int64_t end)
{
    const int n = (int)(end - first), half = n / 2, leading = (int)t->vectors.column_step;
    const phi_array q = phi_block(t->vectors, first, first, n, n);
    phi_workspace space = t->space;
    double *z = phi_take_reals(&space, n);
    for (int j = 0; j < n; j++) z[j] = *phi_doubles(q, j < half ? half - 1 : half, j);
    int *grouping = space.integers + n, *counts = grouping + n, *order = t->order + first, info = 0;
    secular_job job = {.rho = t->beside[first + half - 1],
                       .roots = t->diagonal + first,
                       .grouping = grouping,
                       .vectors = q,
                       .info = &t->info};
    job.poles = phi_take_reals(&space, n);
    job.weights = phi_take_reals(&space, n);
    const phi_blas_call call = phi_begin_blas();
    dlaed2_(&job.kept, &n, &half, job.roots, q.values, &leading, order, &job.rho, z, job.poles,
            job.weights, space.reals, space.integers, grouping, counts + n, counts, &info);
    phi_end_blas(call);
    for (int j = 0; j < n; j++) order[j] = j + 1;
    if (job.kept == 0) return PHI_OK;

    /* The kept vectors are grouped by where they are not 0: the upper half, both, or the lower. */
    const int64_t kept = job.kept, uppers = counts[0] + counts[1], lowers = counts[1] + counts[2];
    const double *upper = phi_take_reals(&space, half * uppers);
    const double *lower = phi_take_reals(&space, (n - half) * lowers);
    job.spare = space.reals;
    const double flops_a_term = 64; /* a division */
    job.team = phi_algebra_team(backend, PHI_F64, flops_a_term * (double)(kept * kept), kept / 8);
    phi_run_parts(&job.team, find_roots, &job);
    if (kept > 2) phi_run_parts(&job.team, refit_weights, &job);
    phi_run_parts(&job.team, form_vectors, &job);
    const int deflated = n - job.kept, rising = 1, falling = -1;
    dlamrg_(&job.kept, &deflated, job.roots, &rising, &falling, order);
    PHI_TRY(rotate(backend, phi_block(q, half, 0, n - half, kept), lower,
                   phi_block(q, counts[0], 0, lowers, kept), job.spare));
    return rotate(backend, phi_block(q, 0, 0, half, kept), upper, phi_block(q, 0, 0, uppers, kept),
                  job.spare);
}

static void tear(tridiagonal *t, int64_t threads)
{
    enum { LEAST_LEAF = 32 };
    const int64_t n = t->vectors.rows;
    t->leaves = 2;
    while (2 * t->leaves <= phi_min(threads, PHI_MAX_PARTS) && n / t->leaves >= 2 * LEAST_LEAF)
        t->leaves *= 2;
    t->starts[t->leaves] = n;
    for (int64_t step = t->leaves / 2; step > 0; step /= 2) {
        for (int64_t leaf = step; leaf < t->leaves; leaf += 2 * step) {
            const int64_t cut = (t->starts[leaf - step] + t->starts[leaf + step]) / 2;
            t->starts[leaf] = cut;
            t->diagonal[cut - 1] -= fabs(t->beside[cut - 1]);
            t->diagonal[cut] -= fabs(t->beside[cut - 1]);
        }
    }
}

static phi_status conquer(phi_backend *backend, tridiagonal *t)
{
    tear(t, backend->traits.threads);
    PHI_TRY(phi_host_fill(backend, t->vectors, 0));
    phi_run_parts(&(phi_team){.parts = (int)t->leaves}, solve_leaf, t);
    for (int64_t leaf = 0; leaf < t->leaves; leaf++) {
        for (int64_t j = t->starts[leaf]; j < t->starts[leaf + 1]; j++)
            t->order[j] = (int)(j - t->starts[leaf]) + 1;
    }
    for (int64_t span = 2; span <= t->leaves; span *= 2) {
        for (int64_t leaf = 0; leaf < t->leaves && t->info == 0; leaf += span)
            PHI_TRY(merge(backend, t, t->starts[leaf], t->starts[leaf + span]));
    }
    return PHI_OK;
}

phi_status phi_shared_syevd(phi_backend *backend, phi_array a, double *values, phi_workspace space,
                            int *info)
{
    const int64_t n = a.rows;
    double *taus = phi_take_reals(&space, n);
    PHI_TRY(tridiagonalise(backend, a, taus, space));
    tridiagonal t = {.diagonal = values, .order = space.integers + 5 * n};
    t.beside = phi_take_reals(&space, n);
    t.vectors = phi_host_array(phi_take_reals(&space, n * n), n, n);
    t.space = space;
    double norm = 0; /* deflation's tolerance assumes that it is 1 */
    for (int64_t j = 0; j < n; j++) {
        values[j] = *phi_doubles(a, j, j);
        t.beside[j] = j + 1 < n ? *phi_doubles(a, j + 1, j) : 0;
        norm = fmax(norm, fmax(fabs(values[j]), fabs(t.beside[j])));
    }
    for (int64_t j = 0; j < n; j++) {
        values[j] /= norm;
        t.beside[j] /= norm;
    }
    PHI_TRY(conquer(backend, &t));
    *info = t.info;
    if (*info != 0) return PHI_OK;
    phi_apply_reflectors(backend, phi_block(a, 1, 0, n - 1, n - 1), taus,
                         phi_row_range(t.vectors, 1, n - 1), space);
    memcpy(t.beside, values, n * sizeof(double));
    for (int64_t j = 0; j < n; j++) {
        values[j] = norm * t.beside[t.order[j] - 1];
        phi_serial_copy(phi_column(a, j), phi_column(t.vectors, t.order[j] - 1));
    }
    return PHI_OK;
}

phi_status phi_shared_syevr(phi_backend *backend, phi_array a, double *values, phi_workspace space,
                            int *info)
{
    const int64_t n = a.rows;
    double *taus = phi_take_reals(&space, n);
    PHI_TRY(tridiagonalise(backend, a, taus, space));
    double *diagonal = space.reals, *beside = diagonal + n;
    for (int64_t j = 0; j < n; j++) {
        diagonal[j] = *phi_doubles(a, j, j);
        beside[j] = j + 1 < n ? *phi_doubles(a, j + 1, j) : 0;
    }
    int found = 0, order = (int)n;
    const phi_blas_call call = phi_begin_blas();
    *info = LAPACKE_dstevr_work(LAPACK_COL_MAJOR, 'V', 'A', order, diagonal, beside, 0, 0, 0, 0, 0,
                                &found, values, space.results, order, space.integers + 10 * n,
                                beside + n, 20 * order, space.integers, 10 * order);
    phi_end_blas(call);
    if (*info != 0) return PHI_OK;
    const phi_array vectors = phi_host_array(space.results, n, n);
    phi_apply_reflectors(backend, phi_block(a, 1, 0, n - 1, n - 1), taus,
                         phi_row_range(vectors, 1, n - 1), space);
    return phi_host_copy(backend, a, vectors);
}
