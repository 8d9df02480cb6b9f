/* Householder reflectors: making them, applying them in blocks, and QR. */
#include "host/factorisations.h"

#include <lapacke.h>
#include <stdatomic.h>

enum { LEAST_COLUMNS = 16 }; /* of a part's share */

double phi_make_reflector(phi_array column, phi_array copy)
{
    double tau = 0, *head = column.values, *rest = column.rows > 1 ? head + column.row_step : head;
    const phi_blas_call call = phi_begin_blas();
    LAPACKE_dlarfg_work((int)column.rows, head, rest, (int)column.row_step, &tau);
    phi_end_blas(call);
    phi_serial_copy(copy, column);
    *phi_doubles(copy, 0, 0) = 1;
    return tau;
}

/* c = (I - v t v') c, or with t'. LAPACK sees row-major arrays as their transposes. */
static void apply_block(phi_array v, const double *t, int t_leading, bool transposed, phi_array c,
                        double *work)
{
    const bool by_rows = c.row_step != 1;
    const phi_array stored = by_rows ? phi_transposed(c) : c;
    const int rows = (int)stored.rows, columns = (int)stored.columns, count = (int)v.columns;
    const int v_leading = (int)(by_rows ? v.row_step : v.column_step);
    const int c_leading = (int)stored.column_step, work_leading = (int)c.columns;
    const phi_blas_call call = phi_begin_blas();
    LAPACK_dlarfb(by_rows ? "R" : "L", transposed != by_rows ? "T" : "N", "F", by_rows ? "R" : "C",
                  &rows, &columns, &count, v.values, &v_leading, t, &t_leading, stored.values,
                  &c_leading, work, &work_leading);
    phi_end_blas(call);
}

/* The columns of v from `first`, on and below the diagonal. */
static phi_array panel_of(phi_array v, int64_t first, int64_t width)
{
    return phi_block(v, first, first, v.rows - first, phi_min(width, v.columns - first));
}

typedef struct apply_job {
    phi_team team;
    phi_array v, c;
    const double *taus;
    double *triangles, *work;
    int64_t first; /* of the block of reflectors in hand */
} apply_job;

static void make_triangles(void *argument, int part)
{
    const apply_job *job = argument;
    const bool by_rows = job->v.row_step != 1;
    for (int64_t first = (int64_t)part * PHI_APPLIED_BLOCK; first < job->v.columns;
         first += (int64_t)job->team.parts * PHI_APPLIED_BLOCK) {
        const phi_array v = panel_of(job->v, first, PHI_APPLIED_BLOCK);
        const phi_blas_call call = phi_begin_blas();
        LAPACKE_dlarft_work(LAPACK_COL_MAJOR, 'F', by_rows ? 'R' : 'C', (int)v.rows, (int)v.columns,
                            v.values, (int)(by_rows ? v.row_step : v.column_step),
                            job->taus + first, job->triangles + first * PHI_APPLIED_BLOCK,
                            PHI_APPLIED_BLOCK);
        phi_end_blas(call);
    }
}

static void apply_to_share(void *argument, int part)
{
    const apply_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->c.columns);
    const phi_array v = panel_of(job->v, job->first, PHI_APPLIED_BLOCK);
    apply_block(v, job->triangles + job->first * PHI_APPLIED_BLOCK, PHI_APPLIED_BLOCK, false,
                phi_block(job->c, job->first, share.first, v.rows, share.end - share.first),
                job->work + share.first * PHI_APPLIED_BLOCK);
}

phi_status phi_apply_reflectors(phi_backend *backend, phi_array v, const double *taus, phi_array c,
                                phi_workspace space)
{
    const double flops = 2 * (double)c.rows * (double)c.columns * (double)v.columns;
    double *triangles = phi_take_reals(&space, PHI_APPLIED_BLOCK * v.columns);
    apply_job job = {phi_algebra_team(backend, PHI_F64, flops, c.columns / LEAST_COLUMNS),
                     v,
                     c,
                     taus,
                     triangles,
                     space.reals,
                     (v.columns - 1) / PHI_APPLIED_BLOCK * PHI_APPLIED_BLOCK};
    phi_run_parts(&job.team, make_triangles, &job);
    for (; job.first >= 0; job.first -= PHI_APPLIED_BLOCK) {
        PHI_TRY(phi_pause_for(backend, flops * PHI_APPLIED_BLOCK / (double)v.columns));
        phi_run_parts(&job.team, apply_to_share, &job);
    }
    return PHI_OK;
}

/* geqrt recurses within a block of columns, which suits tall matrices far better than geqrf. Its
 * triangles head the workspace. */
static void serial_qr(phi_array a, double *triangles, double *work)
{
    const phi_blas_call call = phi_begin_blas();
    LAPACKE_dgeqrt_work(LAPACK_COL_MAJOR, (int)a.rows, (int)a.columns,
                        (int)phi_min(PHI_QR_BLOCK, a.columns), a.values, phi_leading(a), triangles,
                        PHI_QR_BLOCK, work);
    phi_end_blas(call);
}

/* Parts take strips of the trailing columns as they come. The first strip is the next panel, which
 * is factored while the others are updated. */
typedef struct qr_job {
    phi_array a;
    double *triangles, *work;
    int64_t panel, strip_columns;
    atomic_int_fast64_t next;
} qr_job;

static void update_strips(void *argument, int part)
{
    (void)part;
    qr_job *job = argument;
    const phi_array a = job->a, v = panel_of(a, job->panel, PHI_QR_BLOCK);
    const int64_t next_panel = job->panel + PHI_QR_BLOCK;
    for (;;) {
        const int64_t strip = job->next++, width = strip == 0 ? PHI_QR_BLOCK : job->strip_columns;
        const int64_t first = next_panel + PHI_QR_BLOCK + (strip - 1) * width;
        if (first >= a.columns) return;
        double *work = job->work + first * PHI_QR_BLOCK;
        apply_block(v, job->triangles + job->panel * PHI_QR_BLOCK, PHI_QR_BLOCK, true,
                    phi_block(a, job->panel, first, v.rows, phi_min(width, a.columns - first)),
                    work);
        if (strip == 0)
            serial_qr(panel_of(a, first, width), job->triangles + first * PHI_QR_BLOCK, work);
    }
}

phi_status phi_qr_by_columns(phi_backend *backend, phi_array a, double *taus, phi_workspace space)
{
    enum { STRIPS_A_PART = 4 };
    double *triangles = phi_take_reals(&space, PHI_QR_BLOCK * a.columns);
    qr_job job = {.a = a, .triangles = triangles, .work = space.reals};
    serial_qr(panel_of(a, 0, PHI_QR_BLOCK), triangles, job.work);
    for (; job.panel + PHI_QR_BLOCK < a.columns; job.panel += PHI_QR_BLOCK) {
        const int64_t left = a.columns - job.panel - PHI_QR_BLOCK;
        const double flops = 4.0 * PHI_QR_BLOCK * (double)(a.rows - job.panel) * (double)left;
        const phi_team team =
            phi_algebra_team(backend, PHI_F64, flops, phi_divide_up(left, PHI_QR_BLOCK));
        const int64_t strips = team.parts == 1 ? 1 : STRIPS_A_PART * team.parts;
        job.strip_columns = phi_round_up(phi_divide_up(left, strips), PHI_QR_BLOCK);
        job.next = 0;
        PHI_TRY(phi_pause_for(backend, flops));
        phi_run_parts(&team, update_strips, &job);
    }
    for (int64_t j = 0; taus && j < a.columns; j++)
        taus[j] = triangles[j * PHI_QR_BLOCK + j % PHI_QR_BLOCK];
    return PHI_OK;
}

typedef struct slabs_job {
    phi_team team;
    phi_array a;
} slabs_job;

static void factor_slab(void *argument, int part)
{
    const slabs_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->a.rows);
    double *reals = phi_scratch_of(&job->team, part, 0);
    serial_qr(phi_row_range(job->a, share.first, share.end - share.first), reals,
              reals + PHI_QR_BLOCK * job->a.columns);
}

/* Tall matrices by TSQR: each part factors a slab of rows, and their triangles are stacked. */
phi_status phi_qr_triangle(phi_backend *backend, phi_array a, phi_workspace space)
{
    /* With slabs this many times as tall as they are wide, the stack adds little work. Shorter ones
     * serve where there are too few columns to share. */
    enum { TALL = 16, SHORT = 3, STRIP_COLUMNS = 2 * PHI_QR_BLOCK };
    const int64_t n = a.columns, part_bytes = 2 * PHI_QR_BLOCK * n * (int64_t)sizeof(double);
    const bool narrow = n < STRIP_COLUMNS * backend->traits.threads;
    const int64_t slabs =
        phi_min(a.rows / ((narrow ? SHORT : TALL) * n), phi_scratch_budget(backend) / part_bytes);
    const double flops = 2 * (double)a.rows * (double)n * (double)n;
    slabs_job job = {phi_algebra_team(backend, PHI_F64, flops, slabs), a};
    if (job.team.parts == 1 || job.team.parts < phi_min(n / STRIP_COLUMNS, backend->traits.threads))
        return phi_qr_by_columns(backend, a, NULL, space);
    PHI_TRY(phi_pause_for(backend, flops));
    phi_reserve(&job.team, part_bytes);
    PHI_TRY(phi_equip(backend, &job.team));
    phi_run_parts(&job.team, factor_slab, &job);
    for (int part = 0; part < job.team.parts; part++) {
        const int64_t first = phi_share_of(&job.team, part, a.rows).first;
        for (int64_t j = 0; j < n; j++) {
            double *column = phi_doubles(a, part * n, j);
            memmove(column, phi_doubles(a, first, j), (j + 1) * sizeof(double));
            memset(column + j + 1, 0, (n - j - 1) * sizeof(double));
        }
    }
    return phi_qr_by_columns(backend, phi_row_range(a, 0, job.team.parts * n), NULL, space);
}
