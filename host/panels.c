/* Scores [Z 1] W and adjoints [Z 1]' R for many vectors, by GEMM on packed panels of rows. */
#include "host/host.h"

#include <limits.h>

/* A taller panel repacks the other operand less often, but takes more cache and scratch space. */
enum { PANEL_ROWS = 384 };

typedef struct panel_job {
    const phi_simd *simd;
    const phi_rows *rows;
    phi_type arithmetic;
    phi_array per_column; /* the coefficients, or the adjoint */
    phi_array per_row;    /* the scores, or the factors */
    int64_t panel_rows;
    phi_team team;
    int64_t workspace_at;              /* the offset of GEMM's workspace, after the panel; or -1 */
    int64_t per_column_at, per_row_at; /* of their float32 copies */
} panel_job;

/* The bytes that each part may take for its panel, and as many for GEMM's workspace. */
static int64_t share_of_budget(const phi_backend *backend, const phi_rows *rows, int64_t columns)
{
    return phi_scratch_budget(backend) / 2 / phi_parts_for_pass(backend, rows, columns);
}

static int64_t panel_rows_for(const phi_backend *backend, const phi_rows *rows, int64_t columns)
{
    const int64_t row_bytes = (rows->x.columns + 1) * (int64_t)sizeof(double);
    const int64_t fitting = share_of_budget(backend, rows, columns) / row_bytes;
    return phi_min(phi_min(PANEL_ROWS, fitting), rows->count);
}

bool phi_suits_panels(const phi_backend *backend, const phi_rows *rows, phi_array per_column,
                      phi_array per_row)
{
    const int64_t longest = phi_max(per_column.column_step, per_row.column_step);
    return rows->x.layout != PHI_CSR && per_row.columns >= PHI_MIN_PANEL_SIDE &&
           panel_rows_for(backend, rows, per_row.columns) >= PHI_MIN_PANEL_SIDE &&
           phi_max(longest, per_row.columns) <= INT_MAX;
}

static phi_array pack_panel(const panel_job *job, int part, int64_t first, int64_t end)
{
    const phi_rows rows = phi_some_rows(*job->rows, first, phi_min(job->panel_rows, end - first));
    const int64_t width = rows.x.columns;
    const phi_array panel = phi_row_major(job->arithmetic, phi_scratch_of(&job->team, part, 0),
                                          rows.count, width + 1, width + 1);
    job->simd->pack(&rows, NULL, phi_column_range(panel, 0, width));
    for (int64_t i = 0; i < rows.count; i++) phi_set_element(panel, i, width, 1);
    return panel;
}

static void multiply(const panel_job *job, int part, phi_product product)
{
    phi_serial_product(job->simd, product,
                       job->workspace_at < 0 ? NULL
                                             : phi_scratch_of(&job->team, part, job->workspace_at));
}

/* The array itself in float64; else scratch space for a float32 copy. */
static phi_array in_arithmetic(const panel_job *job, int part, int64_t offset, phi_array a)
{
    if (job->arithmetic == PHI_F64) return a;
    return phi_array_of(PHI_MEMORY_HOST, PHI_F32, phi_scratch_of(&job->team, part, offset), a.rows,
                        a.columns);
}

static void scores_of_panels(void *argument, int part)
{
    const panel_job *job = argument;
    const bool is_f32 = job->arithmetic == PHI_F32;
    const phi_range share = phi_share_of(&job->team, part, job->rows->count);
    const phi_array coefficients = in_arithmetic(job, part, job->per_column_at, job->per_column);
    if (is_f32) phi_serial_copy(coefficients, job->per_column);
    for (int64_t first = share.first; first < share.end; first += job->panel_rows) {
        const phi_array panel = pack_panel(job, part, first, share.end);
        const phi_array out = phi_row_range(job->per_row, first, panel.rows);
        const phi_array scores = in_arithmetic(job, part, job->per_row_at, out);
        multiply(job, part, (phi_product){scores, panel, coefficients, 1, 0, false});
        if (is_f32) phi_serial_copy(out, scores);
    }
}

static void add_floats(phi_array out, phi_array packed)
{
    const float *values = packed.values;
    for (int64_t k = 0; k < out.columns; k++) {
        double *column = phi_doubles(out, 0, k);
        for (int64_t j = 0; j < out.rows; j++) column[j] += (double)values[k * out.rows + j];
    }
}

/* Each part takes some of the columns, and so needs no sums of its own. */
static void adjoint_of_panels(void *argument, int part)
{
    const panel_job *job = argument;
    const bool is_f32 = job->arithmetic == PHI_F32;
    const phi_range share = phi_share_of(&job->team, part, job->per_row.columns);
    const phi_array factors = phi_column_range(job->per_row, share.first, share.end - share.first);
    const phi_array out = phi_column_range(job->per_column, share.first, factors.columns);
    const phi_array sums = in_arithmetic(job, part, job->per_column_at, out);
    for (int64_t first = 0; first < job->rows->count; first += job->panel_rows) {
        const phi_array panel = pack_panel(job, part, first, job->rows->count);
        const phi_array given = phi_row_range(factors, first, panel.rows);
        const phi_array own = in_arithmetic(job, part, job->per_row_at, given);
        if (is_f32) phi_serial_copy(own, given);
        multiply(job, part, (phi_product){sums, phi_transposed(panel), own, 1, !is_f32, false});
        if (is_f32) add_floats(out, sums);
    }
}

static phi_status run_panels(phi_backend *backend, const phi_rows *rows, phi_type arithmetic,
                             phi_array per_column, phi_array per_row, phi_task *task)
{
    const int64_t columns = per_row.columns, width = rows->x.columns + 1;
    const int64_t share = share_of_budget(backend, rows, columns);
    const int64_t panel_rows = panel_rows_for(backend, rows, columns);
    /* The float32 panel and copies must fit where a float64 panel would. */
    const int64_t line_bytes = columns * (int64_t)sizeof(float);
    if ((width + panel_rows) * line_bytes + panel_rows * width * (int64_t)sizeof(float) > share)
        arithmetic = PHI_F64;
    panel_job job = {.simd = phi_host_simd(backend, arithmetic),
                     .rows = rows,
                     .arithmetic = arithmetic,
                     .per_column = per_column,
                     .per_row = per_row,
                     .panel_rows = panel_rows,
                     .team.parts = phi_parts_for_pass(backend, rows, columns),
                     .team.flush_subnormals = arithmetic == PHI_F32};
    phi_reserve(&job.team, panel_rows * width * phi_type_bytes(arithmetic));
    if (arithmetic == PHI_F32) {
        job.per_column_at = phi_reserve(&job.team, width * line_bytes);
        job.per_row_at = phi_reserve(&job.team, panel_rows * line_bytes);
    }
    const int64_t depth = phi_max(panel_rows, width);
    const int64_t workspace = phi_product_workspace(job.simd, phi_max(depth, columns), depth);
    job.workspace_at = workspace > 0 && workspace <= share ? phi_reserve(&job.team, workspace) : -1;
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, task, &job);
    return PHI_OK;
}

phi_status phi_scores_by_panels(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                                phi_type arithmetic, phi_array out)
{
    return run_panels(backend, rows, arithmetic, coefficients, out, scores_of_panels);
}

phi_status phi_adjoint_by_panels(phi_backend *backend, const phi_rows *rows, phi_array factors,
                                 phi_type arithmetic, phi_array out)
{
    return run_panels(backend, rows, arithmetic, out, factors, adjoint_of_panels);
}
