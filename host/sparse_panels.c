/* Passes with many vectors over CSR rows. The vectors go a few at a time, as a row-major group that
 * has a better chance to stay in the cache than all of them. As in passes.c, the shift and the
 * scale are folded into the coefficients before a product, and into the gradient after it. */
#include "host/panels.h"

enum {
    LINE = PHI_CACHE_LINE / sizeof(double),
    /* A block of rows transposes every group, which this many cells for each column repay. A longer
     * block has more scores to keep. */
    CELLS_A_COLUMN = 32,
    MIN_BLOCK_ROWS = 4096,
    /* The rows of a group that are transposed together. They stay in the L1 cache. */
    TRANSPOSED_ROWS = 128
};

typedef struct group_job {
    const phi_block_pass *pass;
    const phi_simd *simd;
    phi_team team;
    int64_t loss_sums_at; /* in a part's scratch space, after its group */
    int64_t widest;       /* of a group */
    /* The product in hand */
    int64_t first;
    phi_rows rows;
    phi_array per_row;
    bool adjoint;
    phi_range columns; /* of the group whose rows the parts share */
} group_job;

static int64_t group_bytes(int64_t width, int64_t columns)
{
    return (width + 1) * columns * (int64_t)sizeof(double);
}

int64_t phi_sparse_panel_bytes(phi_shape x, int64_t columns)
{
    const int64_t alignment = (int64_t)4 * PHI_CACHE_LINE;
    return group_bytes(x.columns, LINE) + alignment +
           (PHI_LOSS_SUMS + LINE) * columns * (int64_t)sizeof(double);
}

static phi_sparse_group group_of(const group_job *job, int part, phi_range columns, phi_range rows)
{
    const int64_t count = columns.end - columns.first;
    return (phi_sparse_group){
        phi_scratch_of(&job->team, part, 0), phi_round_up(count, LINE),
        phi_block(job->per_row, rows.first, columns.first, rows.end - rows.first, count)};
}

static void fill_group(const group_job *job, phi_sparse_group group, int64_t first)
{
    const phi_array given = job->pass->coefficients;
    const double *shift = job->rows.shift, *scale = job->rows.scale;
    const int64_t d = job->rows.x.columns, count = group.per_row.columns;
    double offsets[PHI_SPARSE_GROUP] = {0};
    for (int64_t i = 0; i <= d; i++) {
        double *line = group.values + i * group.width;
        const double factor = scale && i < d ? scale[i] : 1;
        memset(line + group.width - LINE, 0, LINE * sizeof(double));
        for (int64_t j = 0; j < count; j++) line[j] = factor * phi_element(given, i, first + j);
        if (!shift || i == d || shift[i] == 0) continue;
        for (int64_t j = 0; j < count; j++) offsets[j] += shift[i] * line[j];
    }
    for (int64_t j = 0; j < count; j++) group.values[d * group.width + j] -= offsets[j];
}

/* g_i += scale_i (sum_i - shift_i sum r). The weighted duals are minus the slopes. */
static void add_group(const group_job *job, phi_sparse_group group, int64_t first)
{
    const double *shift = job->rows.shift, *scale = job->rows.scale;
    const double sign = job->pass->function ? -1 : 1;
    const int64_t d = job->rows.x.columns;
    const double *totals = group.values + d * group.width;
    for (int64_t top = 0; top < d; top += TRANSPOSED_ROWS) {
        for (int64_t j = 0; j < group.per_row.columns; j++) {
            double *out = phi_doubles(job->pass->gradient, 0, first + j);
            for (int64_t i = top; i < phi_min(top + TRANSPOSED_ROWS, d); i++) {
                double sum = group.values[i * group.width + j];
                if (shift && shift[i] != 0) sum -= shift[i] * totals[j];
                out[i] += sign * (scale ? scale[i] * sum : sum);
            }
        }
    }
    for (int64_t j = 0; j < group.per_row.columns; j++)
        *phi_doubles(job->pass->gradient, d, first + j) += sign * totals[j];
}

static phi_sparse_group multiply(const group_job *job, int part, phi_range columns, phi_range rows)
{
    const phi_sparse_group group = group_of(job, part, columns, rows);
    const phi_rows some = phi_some_rows(job->rows, rows.first, rows.end - rows.first);
    if (job->adjoint)
        memset(group.values, 0, group_bytes(some.x.columns, group.width));
    else
        fill_group(job, group, columns.first);
    job->simd->sparse_group(&some, &group, job->adjoint);
    return group;
}

static void multiply_share_of_columns(void *argument, int part)
{
    const group_job *job = argument;
    const int64_t columns = job->pass->columns;
    const phi_range lines = phi_share_of(&job->team, part, phi_divide_up(columns, LINE));
    const int64_t end = phi_min(lines.end * LINE, columns);
    for (int64_t j = lines.first * LINE; j < end; j += job->widest) {
        const phi_sparse_group group =
            multiply(job, part, (phi_range){j, phi_min(j + job->widest, end)},
                     (phi_range){0, job->rows.count});
        if (job->adjoint) add_group(job, group, j);
    }
}

static void multiply_share_of_rows(void *argument, int part)
{
    const group_job *job = argument;
    multiply(job, part, job->columns, phi_share_of(&job->team, part, job->rows.count));
}

/* Parts that share the rows each transpose every group, so they must have many cells. */
static void run_product(group_job *job, bool adjoint)
{
    const int64_t columns = job->pass->columns, parts = job->team.parts;
    const double cells = phi_shape_cells(phi_host_shape(&job->rows));
    job->adjoint = adjoint;
    if (phi_divide_up(columns, LINE) >= 2 * parts ||
        cells < (double)(2 * parts * parts * job->rows.x.columns)) {
        phi_run_parts(&job->team, multiply_share_of_columns, job);
        return;
    }
    for (int64_t j = 0; j < columns; j += job->widest) {
        job->columns = (phi_range){j, phi_min(j + job->widest, columns)};
        phi_run_parts(&job->team, multiply_share_of_rows, job);
        for (int part = 0; adjoint && part < parts; part++)
            add_group(job, group_of(job, part, job->columns, (phi_range){0, 0}), j);
    }
}

static void weigh_share(void *argument, int part)
{
    const group_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows.count);
    phi_weigh_scores(job->simd, job->pass, job->first + share.first,
                     phi_row_range(job->per_row, share.first, share.end - share.first),
                     phi_scratch_of(&job->team, part, job->loss_sums_at));
}

static int64_t block_rows_for(const phi_backend *backend, const group_job *job)
{
    const phi_rows *rows = job->pass->rows;
    const double repaying =
        CELLS_A_COLUMN * (double)rows->x.columns / (1 + phi_cells_per_row(&rows->x));
    const int64_t spare = phi_scratch_budget(backend) - job->team.parts * job->team.part_bytes;
    const int64_t fitting =
        (spare - PHI_CACHE_LINE) / (job->pass->columns * (int64_t)sizeof(double));
    return phi_min(phi_max(phi_min(phi_max((int64_t)repaying, MIN_BLOCK_ROWS), fitting), LINE),
                   rows->count);
}

static phi_status run_risk(phi_backend *backend, group_job *job)
{
    const phi_block_pass *pass = job->pass;
    const int64_t line = pass->columns * (int64_t)sizeof(double);
    job->loss_sums_at = phi_reserve(&job->team, PHI_LOSS_SUMS * line);
    /* Leave half of scratch space for the scores. */
    const int64_t fitting = phi_scratch_budget(backend) / 2 / job->team.part_bytes;
    job->team.parts = (int)phi_max(phi_min(job->team.parts, fitting), 1);
    const int64_t block_rows = block_rows_for(backend, job);
    job->team.shared_bytes = block_rows * line;
    PHI_TRY(phi_acquire_scratch(backend, &job->team));
    for (int part = 0; part < job->team.parts; part++)
        memset(phi_scratch_of(&job->team, part, job->loss_sums_at), 0, PHI_LOSS_SUMS * line);
    for (job->first = 0; job->first < pass->rows->count; job->first += block_rows) {
        job->rows = phi_some_rows(*pass->rows, job->first,
                                  phi_min(block_rows, pass->rows->count - job->first));
        job->per_row = phi_host_array((double *)job->team.shared, job->rows.count, pass->columns);
        run_product(job, false);
        phi_run_parts(&job->team, weigh_share, job);
        if (pass->gradient.values) run_product(job, true);
    }
    for (int part = 0; part < job->team.parts; part++)
        phi_add_loss_sums(pass, phi_scratch_of(&job->team, part, job->loss_sums_at), false);
    return PHI_OK;
}

phi_status phi_pass_by_groups(phi_backend *backend, const phi_block_pass *pass)
{
    const int64_t d = pass->rows->x.columns;
    group_job job = {.pass = pass,
                     .simd = phi_host_simd(backend, PHI_F64),
                     .team.parts = phi_parts_for_pass(backend, pass->rows, pass->columns),
                     .rows = *pass->rows,
                     .per_row = pass->factors.values ? pass->factors : pass->scores};
    const bool roomy =
        job.team.parts * group_bytes(d, PHI_SPARSE_GROUP) <= phi_scratch_budget(backend) / 2;
    job.widest = pass->columns > LINE && roomy ? PHI_SPARSE_GROUP : LINE;
    phi_reserve(&job.team, group_bytes(d, job.widest));
    if (pass->function) return run_risk(backend, &job);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    run_product(&job, pass->gradient.values != NULL);
    return PHI_OK;
}
