/* Householder reflectors and QR. A block of reflectors is applied in the compact WY form
 *
 *     H1 H2 ... Hk = I - V T V',  with T upper triangular.
 */
#include "host/factorisations.h"

#include <lapacke.h>
#include <stdatomic.h>

/* For each part. With fewer, reading V costs more than the arithmetic. */
enum { MIN_COLUMNS = 16 };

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
    double *t_factors, *work;
    int64_t first; /* of the current block of reflectors */
} apply_job;

static void form_t_factors(void *argument, int part)
{
    const apply_job *job = argument;
    const bool by_rows = job->v.row_step != 1;
    for (int64_t first = (int64_t)part * PHI_REFLECTOR_BLOCK; first < job->v.columns;
         first += (int64_t)job->team.parts * PHI_REFLECTOR_BLOCK) {
        const phi_array v = panel_of(job->v, first, PHI_REFLECTOR_BLOCK);
        const phi_blas_call call = phi_begin_blas();
        LAPACKE_dlarft_work(LAPACK_COL_MAJOR, 'F', by_rows ? 'R' : 'C', (int)v.rows, (int)v.columns,
                            v.values, (int)(by_rows ? v.row_step : v.column_step),
                            job->taus + first, job->t_factors + first * PHI_REFLECTOR_BLOCK,
                            PHI_REFLECTOR_BLOCK);
        phi_end_blas(call);
    }
}

static void apply_to_share(void *argument, int part)
{
    const apply_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->c.columns);
    const phi_array v = panel_of(job->v, job->first, PHI_REFLECTOR_BLOCK);
    apply_block(v, job->t_factors + job->first * PHI_REFLECTOR_BLOCK, PHI_REFLECTOR_BLOCK, false,
                phi_block(job->c, job->first, share.first, v.rows, share.end - share.first),
                job->work + share.first * PHI_REFLECTOR_BLOCK);
}

phi_status phi_apply_reflectors(phi_backend *backend, phi_array v, const double *taus, phi_array c,
                                phi_workspace space)
{
    const double flops = 2 * (double)c.rows * (double)c.columns * (double)v.columns;
    double *t_factors = phi_take_reals(&space, PHI_REFLECTOR_BLOCK * v.columns);
    apply_job job = {phi_algebra_team(backend, PHI_F64, flops, c.columns / MIN_COLUMNS),
                     v,
                     c,
                     taus,
                     t_factors,
                     space.reals,
                     (v.columns - 1) / PHI_REFLECTOR_BLOCK * PHI_REFLECTOR_BLOCK};
    phi_run_parts(&job.team, form_t_factors, &job);
    for (; job.first >= 0; job.first -= PHI_REFLECTOR_BLOCK) {
        PHI_TRY(phi_pause_for(backend, flops * PHI_REFLECTOR_BLOCK / (double)v.columns));
        phi_run_parts(&job.team, apply_to_share, &job);
    }
    return PHI_OK;
}

/* dgeqrt factors each panel recursively, which is far faster than dgeqrf on tall matrices.
 * `t_factors` receives each block's T. */
static void serial_qr(phi_array a, double *t_factors, double *work)
{
    const phi_blas_call call = phi_begin_blas();
    LAPACKE_dgeqrt_work(LAPACK_COL_MAJOR, (int)a.rows, (int)a.columns,
                        (int)phi_min(PHI_QR_BLOCK, a.columns), a.values, phi_leading(a), t_factors,
                        PHI_QR_BLOCK, work);
    phi_end_blas(call);
}

/* Blocked QR with look-ahead. Blocks of the trailing columns are scheduled dynamically. The first
 * is the next panel, which is factored while the others are updated. */
typedef struct qr_job {
    phi_array a;
    double *t_factors, *work;
    int64_t panel, block_columns;
    atomic_int_fast64_t next;
} qr_job;

static void update_trailing(void *argument, int part)
{
    (void)part;
    qr_job *job = argument;
    const phi_array a = job->a, v = panel_of(a, job->panel, PHI_QR_BLOCK);
    const int64_t next_panel = job->panel + PHI_QR_BLOCK;
    for (;;) {
        const int64_t block = job->next++, width = block == 0 ? PHI_QR_BLOCK : job->block_columns;
        const int64_t first = next_panel + PHI_QR_BLOCK + (block - 1) * width;
        if (first >= a.columns) return;
        double *work = job->work + first * PHI_QR_BLOCK;
        apply_block(v, job->t_factors + job->panel * PHI_QR_BLOCK, PHI_QR_BLOCK, true,
                    phi_block(a, job->panel, first, v.rows, phi_min(width, a.columns - first)),
                    work);
        if (block == 0)
            serial_qr(panel_of(a, first, width), job->t_factors + first * PHI_QR_BLOCK, work);
    }
}

phi_status phi_qr_by_columns(phi_backend *backend, phi_array a, double *taus, phi_workspace space)
{
    /* More blocks balance the load better, but each reads the panel again. */
    enum { BLOCKS_PER_PART = 4 };
    double *t_factors = phi_take_reals(&space, PHI_QR_BLOCK * a.columns);
    qr_job job = {.a = a, .t_factors = t_factors, .work = space.reals};
    serial_qr(panel_of(a, 0, PHI_QR_BLOCK), t_factors, job.work);
    for (; job.panel + PHI_QR_BLOCK < a.columns; job.panel += PHI_QR_BLOCK) {
        const int64_t left = a.columns - job.panel - PHI_QR_BLOCK;
        const double flops = 4.0 * PHI_QR_BLOCK * (double)(a.rows - job.panel) * (double)left;
        const phi_team team =
            phi_algebra_team(backend, PHI_F64, flops, phi_divide_up(left, PHI_QR_BLOCK));
        const int64_t blocks = team.parts == 1 ? 1 : BLOCKS_PER_PART * team.parts;
        job.block_columns = phi_round_up(phi_divide_up(left, blocks), PHI_QR_BLOCK);
        job.next = 0;
        PHI_TRY(phi_pause_for(backend, flops));
        phi_run_parts(&team, update_trailing, &job);
    }
    for (int64_t j = 0; taus && j < a.columns; j++)
        taus[j] = t_factors[j * PHI_QR_BLOCK + j % PHI_QR_BLOCK];
    return PHI_OK;
}

typedef struct tsqr_job {
    phi_team team;
    phi_array a;
} tsqr_job;

static void factor_row_block(void *argument, int part)
{
    const tsqr_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->a.rows);
    double *reals = phi_scratch_of(&job->team, part, 0);
    serial_qr(phi_row_range(job->a, share.first, share.end - share.first), reals,
              reals + PHI_QR_BLOCK * job->a.columns);
}

/* TSQR for tall matrices: each part factors a block of rows, A_p = Q_p R_p, and R is that of the
 * stack [R_1; R_2; ...]. */
phi_status phi_qr_triangle(phi_backend *backend, phi_array a, phi_workspace space)
{
    /* A block's least height, over its width. At TALL, factoring the stack adds little work. SHORT
     * applies where the columns are too few to divide among the threads. */
    enum { TALL = 16, SHORT = 3, MIN_PART_COLUMNS = 2 * PHI_QR_BLOCK };
    const int64_t n = a.columns, part_bytes = 2 * PHI_QR_BLOCK * n * (int64_t)sizeof(double);
    const bool few_columns = n < MIN_PART_COLUMNS * backend->traits.threads;
    const int64_t row_blocks = phi_min(a.rows / ((few_columns ? SHORT : TALL) * n),
                                       phi_scratch_budget(backend) / part_bytes);
    const double flops = 2 * (double)a.rows * (double)n * (double)n;
    tsqr_job job = {phi_algebra_team(backend, PHI_F64, flops, row_blocks), a};
    if (job.team.parts == 1 ||
        job.team.parts < phi_min(n / MIN_PART_COLUMNS, backend->traits.threads))
        return phi_qr_by_columns(backend, a, NULL, space);
    PHI_TRY(phi_pause_for(backend, flops));
    phi_reserve(&job.team, part_bytes);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, factor_row_block, &job);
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
