/* Passes with many vectors over dense rows. Each part packs a panel of its rows, shifted and scaled
 * in the type of the arithmetic, and takes it through the scores, the losses and the adjoint while
 * it is in the cache. */
#include "host/panels.h"

#include <math.h>

enum {
    /* A taller panel reads the coefficients and updates the gradient less often. But while those
     * are small, it must stay in the L2 cache beside the rows that are being prefetched. */
    PANEL_BYTES = 192 << 10,
    USUAL_MIN_ROWS = 32,
    MAX_ROWS = 256,
    /* Under a tight memory limit. Panels are padded to a multiple of it. */
    MIN_ROWS = 8,
    /* Packed rows and coefficients are padded to a multiple of the widest vector. */
    WIDEST_VECTOR = PHI_CACHE_LINE / sizeof(float)
};

typedef struct panel_job {
    const phi_block_pass *pass;
    const phi_simd *simd, *f64;
    int64_t panel_rows, stride;
    phi_team team;
    const void *slopes; /* packed; like the intercepts, shared by the parts */
    const double *intercepts;
    /* Offsets in a part's scratch space, after the panel */
    int64_t scores_at, factors_at, loss_sums_at, gradient_at;
} panel_job;

/* An odd number of cache lines keeps a panel's rows out of each other's cache sets. */
static int64_t stride_for(int64_t width, phi_type type)
{
    const int64_t line = PHI_CACHE_LINE / phi_type_bytes(type);
    return (phi_divide_up(width, line) | 1) * line;
}

static int64_t slope_bytes(int64_t width, int64_t columns, phi_type type)
{
    return width * phi_round_up(columns, WIDEST_VECTOR) * phi_type_bytes(type);
}

/* Of a panel's row: its cells, scores and factors. */
static int64_t row_bytes(int64_t width, int64_t columns)
{
    return (stride_for(width, PHI_F64) + WIDEST_VECTOR + 2 * columns + 1) * (int64_t)sizeof(double);
}

int64_t phi_panel_bytes(phi_shape x, int64_t columns)
{
    const int64_t sums = (x.columns + 2 + PHI_LOSS_SUMS) * columns * (int64_t)sizeof(double);
    const int64_t alignment = (int64_t)8 * PHI_CACHE_LINE;
    return slope_bytes(x.columns, columns, PHI_F64) + sums +
           MIN_ROWS * row_bytes(x.columns, columns) + alignment;
}

static int64_t panel_rows_for(const phi_backend *backend, const panel_job *job)
{
    const phi_block_pass *pass = job->pass;
    const int64_t cached = PANEL_BYTES / (job->stride * phi_type_bytes(pass->arithmetic));
    const int64_t wanted = phi_max(phi_max(cached, pass->columns), USUAL_MIN_ROWS);
    const int64_t spare = phi_scratch_budget(backend) / job->team.parts -
                          phi_panel_bytes(phi_rows_shape(pass->rows), pass->columns);
    const int64_t fitting =
        MIN_ROWS + phi_max(spare, 0) / row_bytes(pass->rows->x.columns, pass->columns);
    const int64_t most = phi_min(MAX_ROWS, phi_round_up(pass->rows->count, MIN_ROWS));
    return phi_min(phi_min(wanted, fitting), most) / MIN_ROWS * MIN_ROWS;
}

/* Pack the panel that starts at `first`. The next one is to be prefetched by each product. */
static phi_panel pack_panel(const panel_job *job, int part, int64_t first, int64_t end)
{
    const phi_block_pass *pass = job->pass;
    const phi_rows rows = phi_some_rows(*pass->rows, first, phi_min(job->panel_rows, end - first));
    const phi_matrix *x = &rows.x;
    phi_panel panel = {.cells = phi_row_major(pass->arithmetic, phi_scratch_of(&job->team, part, 0),
                                              rows.count, x->columns, job->stride)};
    job->simd->pack(&rows, NULL, panel.cells);
    const int64_t following = phi_min(job->panel_rows, end - first - rows.count);
    if (x->layout != PHI_ROW_MAJOR || rows.list || following == 0 || x->stride > 2 * x->columns)
        return panel;
    const int64_t products = pass->coefficients.values && pass->gradient.values ? 2 : 1;
    panel.ahead = phi_row_range(phi_matrix_array(x), rows.first + rows.count, 1).values;
    panel.ahead_bytes = following * x->stride * phi_type_bytes(x->type) / products;
    return panel;
}

/* A power of 2 by which weights are divided, to keep the factors in the range of float32. */
static double unit_for(double heaviest)
{
    return isnormal(heaviest) ? ldexp(1, ilogb(heaviest)) : 1;
}

static void run_panel(const panel_job *job, int part, int64_t first, phi_panel panel)
{
    const phi_block_pass *pass = job->pass;
    const int64_t count = panel.cells.rows, width = panel.cells.columns;
    phi_array per_row =
        phi_row_range(pass->factors.values ? pass->factors : pass->scores, first, count);
    if (pass->function)
        per_row =
            phi_host_array(phi_scratch_of(&job->team, part, job->scores_at), count, pass->columns);
    if (pass->coefficients.values) {
        job->simd->panel_scores(&panel, job->slopes, job->intercepts, per_row);
        if (panel.ahead) panel.ahead += panel.ahead_bytes;
    }
    double unit = 1;
    if (pass->function)
        unit = unit_for(phi_weigh_scores(job->f64, pass, first, per_row,
                                         phi_scratch_of(&job->team, part, job->loss_sums_at)));
    if (!pass->gradient.values) return;
    const phi_array sums = phi_host_array(phi_scratch_of(&job->team, part, job->gradient_at),
                                          width + 1, pass->columns);
    job->simd->panel_adjoint(&panel, per_row, pass->function ? -1 / unit : 1, unit,
                             phi_scratch_of(&job->team, part, job->factors_at), sums);
    for (int64_t j = 0; !pass->function && j < pass->columns; j++)
        *phi_doubles(sums, width, j) += job->f64->dot(phi_doubles(per_row, 0, j), NULL, count);
}

static void run_share(void *argument, int part)
{
    const panel_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->pass->rows->count);
    /* The sums, and the panel's padding. */
    memset(phi_scratch_of(&job->team, part, 0), 0, job->scores_at);
    for (int64_t first = share.first; first < share.end; first += job->panel_rows)
        run_panel(job, part, first, pack_panel(job, part, first, share.end));
}

static phi_status reserve(phi_backend *backend, panel_job *job)
{
    const phi_block_pass *pass = job->pass;
    const int64_t width = pass->rows->x.columns, cell = phi_type_bytes(pass->arithmetic);
    const int64_t line = pass->columns * (int64_t)sizeof(double);
    phi_team *team = &job->team;
    phi_reserve(team, job->panel_rows * job->stride * cell);
    job->loss_sums_at = phi_reserve(team, pass->function ? PHI_LOSS_SUMS * line : 0);
    job->gradient_at = phi_reserve(team, pass->gradient.values ? (width + 1) * line : 0);
    job->scores_at = phi_reserve(team, pass->function ? job->panel_rows * line : 0);
    job->factors_at =
        phi_reserve(team, pass->gradient.values ? job->panel_rows * (pass->columns + 1) * cell : 0);
    if (pass->coefficients.values)
        team->shared_bytes = slope_bytes(width, pass->columns, pass->arithmetic) + line;
    return phi_acquire_scratch(backend, team);
}

static void pack_coefficients(panel_job *job)
{
    const phi_block_pass *pass = job->pass;
    const int64_t width = pass->rows->x.columns;
    double *intercepts =
        (double *)(job->team.shared + slope_bytes(width, pass->columns, pass->arithmetic));
    job->simd->pack_slopes(phi_row_range(pass->coefficients, 0, width), job->team.shared);
    for (int64_t j = 0; j < pass->columns; j++)
        intercepts[j] = phi_element(pass->coefficients, width, j);
    job->slopes = job->team.shared;
    job->intercepts = intercepts;
}

phi_status phi_pass_by_panels(phi_backend *backend, const phi_block_pass *pass)
{
    const int parts = phi_parts_for_pass(backend, pass->rows, pass->columns);
    panel_job job = {.pass = pass,
                     .simd = phi_host_simd(backend, pass->arithmetic),
                     .f64 = phi_host_simd(backend, PHI_F64),
                     .stride = stride_for(pass->rows->x.columns, pass->arithmetic),
                     .team.parts =
                         (int)phi_min(parts, phi_divide_up(pass->rows->count, USUAL_MIN_ROWS)),
                     .team.flush_subnormals = pass->arithmetic == PHI_F32};
    job.panel_rows = panel_rows_for(backend, &job);
    PHI_TRY(reserve(backend, &job));
    if (pass->coefficients.values) pack_coefficients(&job);
    phi_run_parts(&job.team, run_share, &job);
    if (pass->gradient.values) phi_add_parts(backend, &job.team, job.gradient_at, pass->gradient);
    for (int part = 0; pass->function && part < job.team.parts; part++)
        phi_add_loss_sums(pass, phi_scratch_of(&job.team, part, job.loss_sums_at),
                          pass->gradient.values != NULL);
    return PHI_OK;
}
