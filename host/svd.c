/* The singular value decomposition, by the steps of dgesdd. A tall A is first replaced by the R of
 * its QR factorisation.
 *
 *     A = Q B P'   Householder reduction to a bidiagonal B
 *     B = U S V'   divide and conquer
 *
 * The singular vectors are Q U and P V. factorisations.h says why this file exists. */
#include "host/factorisations.h"

#include <float.h>
#include <math.h>

/* ---- Reduction, as dlabrd */

/* The matrix is held as a - p q', without the last columns of p and q. Apply the reflector that
 * zeroes its first column below the top cell, and store that rank-one update in those columns. */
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
        PHI_TRY(phi_pause_for(backend, 8 * (double)(m - j) * (double)left));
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

/* ---- Divide and conquer (Gu and Eisenstat). Every block of B but the last ends with a row that
 * couples it to the next. Without that row it has one more column than rows. */

/* LAPACK's solver of a leaf, its deflation, and its merge. LAPACKE declares none of them. */
void dlasd0_(const int *n, const int *extra, double *d, double *e, double *u, const int *ldu,
             double *vt, const int *ldvt, const int *smallest, int *integers, double *reals,
             int *info);
void dlasd2_(const int *above, const int *below, const int *extra, int *kept, double *d, double *z,
             const double *alpha, const double *beta, double *u, const int *ldu, double *vt,
             const int *ldvt, double *poles, double *u2, const int *ldu2, double *vt2,
             const int *ldvt2, int *idxp, int *idx, int *grouping, int *order, int *counts,
             int *info);
void dlasd3_(const int *above, const int *below, const int *extra, const int *kept, double *d,
             double *q, const int *ldq, double *poles, double *u, const int *ldu, double *u2,
             const int *ldu2, double *vt, const int *ldvt, double *vt2, const int *ldvt2,
             const int *grouping, const int *counts, double *z, int *info);

typedef struct bidiagonal {
    double *diagonal, *off_diagonal;
    phi_array u, vt;
    int *order; /* from 1: sorts each solved block's values in ascending order */
    phi_workspace space;
    int64_t starts[PHI_MAX_PARTS + 1];
    atomic_int info;
} bidiagonal;

static void solve_leaf(void *argument, int leaf)
{
    bidiagonal *b = argument;
    const int64_t first = b->starts[leaf], end = b->starts[leaf + 1], order = b->vt.rows;
    const int extra = end < order, n = (int)(end - first) - extra, smallest = 25;
    int info = 0;
    const phi_blas_call call = phi_begin_blas();
    dlasd0_(&n, &extra, b->diagonal + first, b->off_diagonal + first,
            phi_doubles(b->u, first, first), &(int){phi_leading(b->u)},
            phi_doubles(b->vt, first, first), &(int){phi_leading(b->vt)}, &smallest,
            b->space.integers + 8 * first, b->space.reals + 3 * order * first, &info);
    phi_end_blas(call);
    if (info != 0) b->info = info;
    phi_argsort(b->diagonal + first, n, b->order + first);
}

/* out = kept * factors. dlasd2 groups the undeflated vectors after the first by where they are
 * nonzero: in the `upper` rows, in the others, or in both. The zero blocks are skipped. */
static phi_status update_vectors(phi_backend *backend, phi_array out, phi_array kept, int64_t upper,
                                 const int *counts, phi_array factors)
{
    const int64_t lower = out.rows - upper, second = 1 + counts[0], third = second + counts[1];
    const int64_t pieces[2][2][2] = {{{0, second}, {third, counts[2]}},
                                     {{0, 1}, {second, counts[1] + counts[2]}}};
    for (int half = 0; half < 2; half++) {
        const int64_t first = half ? upper : 0, rows = half ? lower : upper;
        for (int i = 0; i < 2; i++) {
            const int64_t column = pieces[half][i][0], count = pieces[half][i][1];
            if (count > 0)
                PHI_TRY(backend->ops->gemm(backend, phi_row_range(out, first, rows), 1,
                                           phi_block(kept, first, column, rows, count),
                                           phi_row_range(factors, column, count), i));
        }
    }
    return PHI_OK;
}

/* One merge: the block's singular vectors, and copies of the undeflated ones. */
typedef struct merge_state {
    int above, below, extra; /* LAPACK's NL, NR and SQRE */
    phi_array u, vt, kept_u, kept_vt;
    int *grouping, *counts;
    double *factors;
    phi_secular equation;
} merge_state;

static phi_status merge_kept(phi_backend *backend, merge_state *m)
{
    /* So few undeflated values are not worth threads, and go to dlasd3. */
    enum { FEW = 32 };
    phi_secular *equation = &m->equation;
    const int kept = equation->count;
    if (kept <= FEW) {
        int info = 0;
        const phi_blas_call call = phi_begin_blas();
        dlasd3_(&m->above, &m->below, &m->extra, &kept, equation->roots, m->factors, &kept,
                equation->poles, m->u.values, &(int){phi_leading(m->u)}, m->kept_u.values,
                &(int){(int)m->u.rows}, m->vt.values, &(int){phi_leading(m->vt)}, m->kept_vt.values,
                &(int){(int)m->vt.rows}, m->grouping, m->counts, equation->weights, &info);
        phi_end_blas(call);
        if (info != 0) *equation->info = info;
        return PHI_OK;
    }
    equation->rho = phi_dot(equation->weights, equation->weights, kept);
    for (int i = 0; i < kept; i++) equation->weights[i] /= sqrt(equation->rho);
    equation->vectors = phi_block(m->u, 0, 0, kept, kept);
    equation->spare = phi_block(m->vt, 0, 0, kept, kept);
    phi_solve_secular(backend, equation);
    const phi_array factors = phi_host_array(m->factors, kept, kept);
    m->grouping[0] = 1;
    phi_secular_vectors(equation, m->grouping, false, factors);
    phi_secular_vectors(equation, m->grouping, true, equation->vectors);
    PHI_TRY(update_vectors(backend, phi_transposed(phi_row_range(m->vt, 0, kept)),
                           phi_transposed(m->kept_vt), m->above + 1, m->counts, factors));
    PHI_TRY(phi_host_copy(backend, factors, equation->vectors));
    return update_vectors(backend, phi_column_range(m->u, 0, kept), m->kept_u, m->above + 1,
                          m->counts, factors);
}

static phi_status merge(phi_backend *backend, bidiagonal *b, int64_t first, int64_t second,
                        int64_t end)
{
    merge_state m = {.above = (int)(second - first) - 1, .extra = end < b->vt.rows};
    m.below = (int)(end - second) - m.extra;
    const int n = m.above + 1 + m.below, width = n + m.extra;
    phi_workspace space = b->space;
    double *values = b->diagonal + first, alpha = values[m.above],
           beta = b->off_diagonal[second - 1];
    m.u = phi_block(b->u, first, first, n, n);
    m.vt = phi_block(b->vt, first, first, width, width);
    m.kept_u = phi_host_array(phi_take_reals(&space, (int64_t)n * n), n, n);
    m.kept_vt = phi_host_array(phi_take_reals(&space, (int64_t)width * width), width, width);
    m.equation = (phi_secular){.singular = true, .roots = values, .info = &b->info};
    m.equation.poles = phi_take_reals(&space, n);
    m.equation.weights = phi_take_reals(&space, width);
    m.factors = space.reals;
    m.grouping = space.integers + 2 * n;
    m.counts = m.grouping + n;
    double norm = fabs(beta);
    for (int j = 0; j < n; j++) norm = fmax(norm, fabs(values[j]));
    for (int j = 0; j < n; j++) values[j] = j == m.above ? 0 : values[j] / norm;
    const phi_blas_call call = phi_begin_blas();
    dlasd2_(&m.above, &m.below, &m.extra, &m.equation.count, values, m.equation.weights,
            &(double){alpha / norm}, &(double){beta / norm}, m.u.values, &(int){phi_leading(m.u)},
            m.vt.values, &(int){phi_leading(m.vt)}, m.equation.poles, m.kept_u.values, &n,
            m.kept_vt.values, &width, space.integers, space.integers + n, m.grouping,
            b->order + first, m.counts, &(int){0});
    phi_end_blas(call);
    PHI_TRY(merge_kept(backend, &m));
    for (int j = 0; j < n; j++) values[j] *= norm;
    phi_argsort(values, n, b->order + first);
    return PHI_OK;
}

/* B has a norm of 1, and no 0 on its diagonal. */
static phi_status divide_and_conquer(phi_backend *backend, bidiagonal *b)
{
    const int leaves = phi_tear(backend, b->vt.rows, b->starts);
    phi_run_parts(&(phi_team){.parts = leaves}, solve_leaf, b);
    for (int merged_leaves = 2; merged_leaves <= leaves; merged_leaves *= 2) {
        for (int leaf = 0; leaf < leaves && b->info == 0; leaf += merged_leaves)
            PHI_TRY(merge(backend, b, b->starts[leaf], b->starts[leaf + merged_leaves / 2],
                          b->starts[leaf + merged_leaves]));
    }
    return PHI_OK;
}

/* Permute the columns into the reverse of `order`. */
static phi_status sort_descending(phi_backend *backend, phi_array vectors, const int *order,
                                  double *spare)
{
    const int64_t n = vectors.columns;
    const phi_array copy = phi_host_array(spare, vectors.rows, n);
    PHI_TRY(phi_host_copy(backend, copy, vectors));
    for (int64_t j = 0; j < n; j++)
        phi_serial_copy(phi_column(vectors, j), phi_column(copy, order[n - 1 - j] - 1));
    return PHI_OK;
}

/* The SVD of the upper bidiagonal part of the square a. */
static phi_status decompose_bidiagonal(phi_backend *backend, phi_array a, phi_array u,
                                       double *values, phi_array vt, phi_workspace space, int *info)
{
    const int64_t n = a.columns;
    bidiagonal b = {.diagonal = values, .u = u, .vt = vt, .order = space.integers + 8 * n};
    b.off_diagonal = phi_take_reals(&space, n);
    b.space = space;
    double norm = 0;
    for (int64_t j = 0; j < n; j++) {
        values[j] = *phi_doubles(a, j, j);
        b.off_diagonal[j] = j + 1 < n ? *phi_doubles(a, j, j + 1) : 0;
        norm = fmax(norm, fmax(fabs(values[j]), fabs(b.off_diagonal[j])));
    }
    PHI_TRY(phi_host_fill(backend, u, 0));
    PHI_TRY(phi_host_fill(backend, vt, 0));
    for (int64_t j = 0; j < n; j++) {
        values[j] =
            copysign(fmax(fabs(values[j]) / norm, DBL_EPSILON / 2), values[j]); /* as dbdsdc */
        b.off_diagonal[j] /= norm;
        *phi_doubles(u, j, j) = *phi_doubles(vt, j, j) = 1;
    }
    PHI_TRY(divide_and_conquer(backend, &b));
    *info = b.info;
    if (*info != 0) return PHI_OK;
    for (int64_t j = 0; j < n; j++) values[j] *= norm;
    PHI_TRY(sort_descending(backend, phi_host_array(values, 1, n), b.order, space.reals));
    PHI_TRY(sort_descending(backend, u, b.order, space.reals));
    return sort_descending(backend, phi_transposed(vt), b.order, space.reals);
}

/* For an `a` that is not much taller than it is wide. */
static phi_status decompose(phi_backend *backend, phi_array a, phi_array u, double *values,
                            phi_array vt, phi_workspace space, int *info)
{
    const int64_t n = a.columns;
    double *left_taus = phi_take_reals(&space, n), *right_taus = phi_take_reals(&space, n);
    PHI_TRY(bidiagonalise(backend, a, left_taus, right_taus, space));
    PHI_TRY(decompose_bidiagonal(backend, a, phi_row_range(u, 0, n), values, vt, space, info));
    PHI_TRY(phi_apply_reflectors(backend, a, left_taus, u, space));
    return phi_apply_reflectors(backend, phi_transposed(phi_block(a, 0, 1, n - 1, n - 1)),
                                right_taus, phi_transposed(phi_column_range(vt, 1, n - 1)), space);
}

phi_status phi_parallel_svd(phi_backend *backend, phi_array a, phi_array u, double *values,
                            phi_array vt, phi_workspace space, int *info)
{
    const int64_t n = a.columns;
    PHI_TRY(phi_host_fill(backend, phi_row_range(u, n, u.rows - n), 0));
    if (6 * a.rows < 11 * n) /* LAPACK's own crossover */
        return decompose(backend, a, u, values, vt, space, info);
    double *taus = phi_take_reals(&space, n);
    PHI_TRY(phi_qr_by_columns(backend, a, taus, space));
    const phi_array r = phi_host_array(phi_take_reals(&space, n * n), n, n);
    PHI_TRY(phi_host_copy(backend, r, phi_row_range(a, 0, n)));
    PHI_TRY(phi_host_fill_upper(backend, phi_transposed(r), false));
    PHI_TRY(decompose(backend, r, phi_row_range(u, 0, n), values, vt, space, info));
    return phi_apply_reflectors(backend, a, taus, u, space);
}
