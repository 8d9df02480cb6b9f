/* The symmetric eigenproblem, by the steps of dsyevd:
 *
 *     A = Q T Q'   Householder reduction to a tridiagonal T
 *     T = Z D Z'   divide and conquer; or MRRR, as in dsyevr, which needs less memory
 *
 * The eigenvectors are Q Z. factorisations.h says why this file exists. */
#include "host/factorisations.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>

/* ---- Reduction, as dlatrd. Within a block of reflectors the matrix is held as A - P Q', where P
 * has the columns v, w of each reflector and Q has w, v. */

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

/* y = tau (A - P Q') v, and w = y - (tau / 2) (y'v) v. `a` is the trailing matrix. v and w are the
 * last two columns of p, and are copied to those of q. */
static phi_status form_w(phi_backend *backend, phi_array a, double tau, phi_array p, phi_array q)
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
        PHI_TRY(phi_pause_for(backend, 4 * (double)left * (double)left));
        if (done > 0)
            PHI_TRY(phi_host_gemm(backend, phi_block(a, j, j, n - j, 1), -1,
                                  phi_block(p, j, 0, n - j, done),
                                  phi_transposed(phi_block(q, j, 0, 1, done)), 1));
        if (left == 0) break;
        update_job rest = {.a = phi_block(a, j + 1, j + 1, left, left),
                           .p = phi_block(p, j + 1, 0, left, done + 2),
                           .q = phi_block(q, j + 1, 0, left, done + 2)};
        taus[j] = phi_make_reflector(phi_block(a, j + 1, j, left, 1), phi_column(rest.p, done));
        PHI_TRY(form_w(backend, rest.a, taus[j], rest.p, rest.q));
        if (done + 2 < width) continue;
        rest.team = phi_algebra_team(backend, PHI_F64, (double)(left * left * width), left);
        phi_run_parts(&rest.team, update_share, &rest);
    }
    return PHI_OK;
}

/* ---- Cuppen's divide and conquer: T = diag(T1, T2) + rho u u'. Each thread solves one leaf, and
 * two solved halves are merged through the eigenvectors of D + rho z z'. */

/* LAPACK's deflation, which LAPACKE does not declare. */
void dlaed2_(int *kept, const int *n, const int *n1, double *d, double *q, const int *ldq,
             int *order, double *rho, double *z, double *poles, double *weights, double *packed,
             int *indx, int *grouping, int *indxp, int *counts, int *info);

typedef struct tridiagonal {
    double *diagonal, *off_diagonal;
    phi_array vectors;
    int *order; /* a permutation, from 1; before that, the leaves' workspace */
    phi_workspace space;
    int64_t starts[PHI_MAX_PARTS + 1];
    atomic_int info;
} tridiagonal;

static void solve_leaf(void *argument, int leaf)
{
    tridiagonal *t = argument;
    const int64_t first = t->starts[leaf], n = t->vectors.rows;
    const int count = (int)(t->starts[leaf + 1] - first);
    const phi_blas_call call = phi_begin_blas();
    const int info = LAPACKE_dstedc_work(
        LAPACK_COL_MAJOR, 'I', count, t->diagonal + first, t->off_diagonal + first,
        phi_doubles(t->vectors, first, first), (int)n, t->space.reals + first * n, count * (int)n,
        t->space.integers + 6 * first, 6 * count);
    phi_end_blas(call);
    if (info != 0) t->info = info;
}

/* out = packed * factors. `factors` overlaps out, so it is first copied to `spare`. */
static phi_status update_vectors(phi_backend *backend, phi_array out, const double *packed,
                                 phi_array factors, double *spare)
{
    const phi_array copy = phi_host_array(spare, factors.rows, factors.columns);
    PHI_TRY(phi_host_copy(backend, copy, factors));
    return backend->ops->gemm(backend, out, 1, phi_host_array(packed, out.rows, factors.rows), copy,
                              0);
}

static phi_status merge(phi_backend *backend, tridiagonal *t, int64_t first, int64_t end)
{
    const int n = (int)(end - first), half = n / 2, leading = (int)t->vectors.column_step;
    const phi_array q = phi_block(t->vectors, first, first, n, n);
    phi_argsort(t->diagonal + first, half, t->order + first);
    phi_argsort(t->diagonal + first + half, n - half, t->order + first + half);
    phi_workspace space = t->space;
    double *z = phi_take_reals(&space, n);
    for (int j = 0; j < n; j++) z[j] = *phi_doubles(q, j < half ? half - 1 : half, j);
    int *grouping = space.integers + n, *counts = grouping + n, info = 0;
    phi_secular equation = {.rho = t->off_diagonal[first + half - 1],
                            .roots = t->diagonal + first,
                            .vectors = q,
                            .info = &t->info};
    equation.poles = phi_take_reals(&space, n);
    equation.weights = phi_take_reals(&space, n);
    const phi_blas_call call = phi_begin_blas();
    dlaed2_(&equation.count, &n, &half, equation.roots, q.values, &leading, t->order + first,
            &equation.rho, z, equation.poles, equation.weights, space.reals, space.integers,
            grouping, counts + n, counts, &info);
    phi_end_blas(call);
    if (equation.count == 0) return PHI_OK;

    /* dlaed2 groups the undeflated vectors by where they are nonzero: upper half, both, or
     * lower. */
    const int kept = equation.count, uppers = counts[0] + counts[1], lowers = counts[1] + counts[2];
    const double *upper = phi_take_reals(&space, (int64_t)half * uppers);
    const double *lower = phi_take_reals(&space, (int64_t)(n - half) * lowers);
    equation.spare = phi_host_array(space.reals, kept, phi_divide_up(kept, 4));
    phi_solve_secular(backend, &equation);
    phi_secular_vectors(&equation, grouping, false, q);
    PHI_TRY(update_vectors(backend, phi_block(q, half, 0, n - half, kept), lower,
                           phi_block(q, counts[0], 0, lowers, kept), space.reals));
    return update_vectors(backend, phi_block(q, 0, 0, half, kept), upper,
                          phi_block(q, 0, 0, uppers, kept), space.reals);
}

static phi_status divide_and_conquer(phi_backend *backend, tridiagonal *t)
{
    const int leaves = phi_tear(backend, t->vectors.rows, t->starts);
    for (int leaf = 1; leaf < leaves; leaf++) {
        const int64_t cut = t->starts[leaf];
        t->diagonal[cut - 1] -= fabs(t->off_diagonal[cut - 1]);
        t->diagonal[cut] -= fabs(t->off_diagonal[cut - 1]);
    }
    PHI_TRY(phi_host_fill(backend, t->vectors, 0));
    phi_run_parts(&(phi_team){.parts = leaves}, solve_leaf, t);
    for (int merged_leaves = 2; merged_leaves <= leaves; merged_leaves *= 2) {
        for (int leaf = 0; leaf < leaves && t->info == 0; leaf += merged_leaves)
            PHI_TRY(merge(backend, t, t->starts[leaf], t->starts[leaf + merged_leaves]));
    }
    return PHI_OK;
}

phi_status phi_parallel_syevd(phi_backend *backend, phi_array a, double *values,
                              phi_workspace space, int *info)
{
    const int64_t n = a.rows;
    double *taus = phi_take_reals(&space, n);
    PHI_TRY(tridiagonalise(backend, a, taus, space));
    tridiagonal t = {.diagonal = values, .order = space.integers + 4 * n};
    t.off_diagonal = phi_take_reals(&space, n);
    t.vectors = phi_host_array(phi_take_reals(&space, n * n), n, n);
    t.space = space;
    double norm = 0; /* deflation's tolerance assumes that it is 1 */
    for (int64_t j = 0; j < n; j++) {
        values[j] = *phi_doubles(a, j, j);
        t.off_diagonal[j] = j + 1 < n ? *phi_doubles(a, j + 1, j) : 0;
        norm = fmax(norm, fmax(fabs(values[j]), fabs(t.off_diagonal[j])));
    }
    for (int64_t j = 0; j < n; j++) {
        values[j] /= norm;
        t.off_diagonal[j] /= norm;
    }
    PHI_TRY(divide_and_conquer(backend, &t));
    *info = t.info;
    if (*info != 0) return PHI_OK;
    PHI_TRY(phi_apply_reflectors(backend, phi_block(a, 1, 0, n - 1, n - 1), taus,
                                 phi_row_range(t.vectors, 1, n - 1), space));
    phi_argsort(values, (int)n, t.order);
    memcpy(t.off_diagonal, values, n * sizeof(double));
    for (int64_t j = 0; j < n; j++) {
        values[j] = norm * t.off_diagonal[t.order[j] - 1];
        phi_serial_copy(phi_column(a, j), phi_column(t.vectors, t.order[j] - 1));
    }
    return PHI_OK;
}

phi_status phi_parallel_syevr(phi_backend *backend, phi_array a, double *values,
                              phi_workspace space, int *info)
{
    const int64_t n = a.rows;
    double *taus = phi_take_reals(&space, n);
    PHI_TRY(tridiagonalise(backend, a, taus, space));
    double *diagonal = space.reals, *off_diagonal = diagonal + n;
    for (int64_t j = 0; j < n; j++) {
        diagonal[j] = *phi_doubles(a, j, j);
        off_diagonal[j] = j + 1 < n ? *phi_doubles(a, j + 1, j) : 0;
    }
    int found = 0, order = (int)n;
    const phi_blas_call call = phi_begin_blas();
    *info = LAPACKE_dstevr_work(LAPACK_COL_MAJOR, 'V', 'A', order, diagonal, off_diagonal, 0, 0, 0,
                                0, 0, &found, values, space.results, order, space.integers + 10 * n,
                                off_diagonal + n, 20 * order, space.integers, 10 * order);
    phi_end_blas(call);
    if (*info != 0) return PHI_OK;
    const phi_array vectors = phi_host_array(space.results, n, n);
    PHI_TRY(phi_apply_reflectors(backend, phi_block(a, 1, 0, n - 1, n - 1), taus,
                                 phi_row_range(vectors, 1, n - 1), space));
    return phi_host_copy(backend, a, vectors);
}
