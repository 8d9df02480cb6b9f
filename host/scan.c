/* Simple reads of the rows: validation, moments, gathering, and the read that measures
 * bandwidth. */
#include "host/host.h"

#include <limits.h>
#include <math.h>

typedef struct fault_job {
    const phi_simd *simd;
    const phi_matrix *x;
    bool refuse_negative;
    phi_team team;
    phi_fault *faults; /* one for each part */
} fault_job;

static phi_fault_kind value_fault(const fault_job *job, double value)
{
    if (!isfinite(value)) return PHI_FAULT_NOT_FINITE;
    return job->refuse_negative && value < 0 ? PHI_FAULT_NEGATIVE : PHI_FAULT_NONE;
}

/* The position of the first faulty one of `count` consecutive values, or `count`. */
static int64_t first_faulty(const fault_job *job, int64_t at, int64_t count)
{
    const void *values = (const char *)job->x->values + at * phi_type_bytes(job->x->type);
    if (job->simd->all_valid(values, count, job->refuse_negative)) return count;
    int64_t i = 0;
    while (i < count && !value_fault(job, phi_value_at(values, job->x->type, i))) i++;
    return i;
}

static phi_fault dense_fault(const fault_job *job, phi_range rows)
{
    const phi_array cells = phi_matrix_array(job->x);
    const int64_t d = cells.columns;
    int64_t row = rows.end, column = 0;
    if (job->x->layout == PHI_COLUMN_MAJOR) {
        for (int64_t j = 0; j < d; j++) {
            const int64_t found = rows.first + first_faulty(job, j * cells.column_step + rows.first,
                                                            row - rows.first);
            if (found < row) column = j;
            row = found;
        }
    } else {
        const int64_t together = cells.row_step == d ? rows.end - rows.first : 1;
        for (int64_t i = rows.first; i < row; i += together) {
            const int64_t found = first_faulty(job, i * cells.row_step, together * d);
            if (found == together * d) continue;
            row = i + found / d;
            column = found % d;
        }
    }
    if (row == rows.end) return (phi_fault){PHI_FAULT_NONE, 0, 0};
    return (phi_fault){value_fault(job, phi_element(cells, row, column)), row, column};
}

/* The first column that comes twice among cells whose columns are in range, or -1. `seen` has a
 * bit for each column, and is left clear. */
static int64_t repeated_column(const phi_matrix *x, phi_range cells, uint8_t *seen)
{
    int64_t repeated = -1;
    for (int64_t at = cells.first; at < cells.end && repeated < 0; at++) {
        const int64_t column = phi_stored_column(x, at);
        const uint8_t bit = (uint8_t)(1U << column % CHAR_BIT);
        if (seen[column / CHAR_BIT] & bit) repeated = column;
        seen[column / CHAR_BIT] |= bit;
    }
    for (int64_t at = cells.first; at < cells.end; at++)
        seen[phi_stored_column(x, at) / CHAR_BIT] = 0;
    return repeated;
}

/* Whether the columns ascend strictly and are in range. */
static bool is_ascending(const phi_matrix *x, phi_range cells)
{
    if (cells.first == cells.end) return true;
    int descents = 0;
    if (x->index_type == PHI_I32) {
        const int32_t *columns = x->column_indices;
#pragma omp simd reduction(| : descents)
        for (int64_t at = cells.first + 1; at < cells.end; at++)
            descents |= columns[at] <= columns[at - 1];
    } else {
        const int64_t *columns = x->column_indices;
        for (int64_t at = cells.first + 1; at < cells.end; at++)
            descents |= columns[at] <= columns[at - 1];
    }
    return !descents && phi_stored_column(x, cells.first) >= 0 &&
           phi_stored_column(x, cells.end - 1) < x->columns;
}

/* Whether the starts of these rows ascend within the matrix, and all their values are valid. */
static bool has_valid_values(const fault_job *job, phi_range rows)
{
    const phi_matrix *x = job->x;
    if (rows.first == rows.end) return true;
    const int64_t first = phi_stored_cells(x, rows.first).first;
    int64_t end = first;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t next = phi_stored_cells(x, row).end;
        if (next < end) return false;
        end = next;
    }
    if (first < 0 || end > phi_stored_cells(x, x->rows - 1).end) return false;
    return first == end || first_faulty(job, first, end - first) == end - first;
}

/* Without `seen`, any unsorted row gives PHI_FAULT_REPEAT, and the caller checks again with it. */
static phi_fault sparse_row_fault(const fault_job *job, int64_t row, bool values_valid,
                                  uint8_t *seen)
{
    const phi_matrix *x = job->x;
    const phi_range cells = phi_stored_cells(x, row);
    if (cells.first < 0 || cells.first > cells.end ||
        cells.end > phi_stored_cells(x, x->rows - 1).end)
        return (phi_fault){PHI_FAULT_ROW_STARTS, row, 0};
    if (values_valid && is_ascending(x, cells)) return (phi_fault){PHI_FAULT_NONE, row, 0};
    bool ascending = true;
    for (int64_t at = cells.first, previous = -1; at < cells.end; at++) {
        const int64_t column = phi_stored_column(x, at);
        if (column < 0 || column >= x->columns) return (phi_fault){PHI_FAULT_INDEX, row, column};
        const phi_fault_kind kind = value_fault(job, phi_stored_value(x, at));
        if (kind != PHI_FAULT_NONE) return (phi_fault){kind, row, column};
        ascending &= column > previous;
        previous = column;
    }
    int64_t repeated = -1;
    if (!ascending) repeated = seen ? repeated_column(x, cells, seen) : 0;
    return (phi_fault){repeated < 0 ? PHI_FAULT_NONE : PHI_FAULT_REPEAT, row, phi_max(repeated, 0)};
}

static void find_fault_in_share(void *argument, int part)
{
    const fault_job *job = argument;
    const phi_range rows = phi_share_of(&job->team, part, job->x->rows);
    if (job->x->layout != PHI_CSR) {
        job->faults[part] = dense_fault(job, rows);
        return;
    }
    uint8_t *seen = job->team.scratch ? phi_scratch_of(&job->team, part, 0) : NULL;
    if (seen) memset(seen, 0, job->team.part_bytes);
    phi_fault fault = {PHI_FAULT_NONE, 0, 0};
    const bool values_valid = has_valid_values(job, rows);
    for (int64_t row = rows.first; row < rows.end && !fault.kind; row++)
        fault = sparse_row_fault(job, row, values_valid, seen);
    job->faults[part] = fault;
}

static phi_fault first_fault(fault_job *job)
{
    phi_run_parts(&job->team, find_fault_in_share, job);
    for (int part = 0; part < job->team.parts; part++) {
        if (job->faults[part].kind != PHI_FAULT_NONE) return job->faults[part];
    }
    return (phi_fault){PHI_FAULT_NONE, 0, 0};
}

/* Only a matrix with an unsorted row needs scratch space and a second pass. */
phi_status phi_host_find_fault(phi_backend *backend, const phi_matrix *x, bool refuse_negative,
                               phi_fault *fault)
{
    *fault = (phi_fault){PHI_FAULT_NONE, 0, 0};
    if (x->rows == 0 || (x->layout != PHI_CSR && x->columns == 0)) return PHI_OK;
    const double cycles_per_row = x->layout == PHI_CSR ? 64 : (double)x->columns;
    phi_fault faults[PHI_MAX_PARTS];
    fault_job job = {phi_host_simd(backend, x->type),
                     x,
                     refuse_negative,
                     {.parts = phi_parts_for(backend, cycles_per_row * (double)x->rows)},
                     faults};
    *fault = first_fault(&job);
    if (fault->kind != PHI_FAULT_REPEAT) return PHI_OK;
    phi_reserve(&job.team, phi_divide_up(x->columns, CHAR_BIT));
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    *fault = first_fault(&job);
    return PHI_OK;
}

typedef struct read_job {
    const phi_simd *simd;
    const phi_rows *rows;
    const double *weights;
    phi_array out;
    phi_team team;
} read_job;

static void add_moments_of_share(void *argument, int part)
{
    const read_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows->count);
    const phi_rows rows = phi_some_rows(*job->rows, share.first, share.end - share.first);
    double *sums = memset(phi_scratch_of(&job->team, part, 0), 0, job->team.part_bytes);
    job->simd->moments(&rows, job->weights, sums);
}

phi_status phi_host_moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                            phi_array out)
{
    if (rows->count == 0 || rows->x.columns == 0) return PHI_OK;
    read_job job = {phi_host_simd(backend, PHI_F64),
                    rows,
                    weights,
                    out,
                    {.parts = phi_parts_for_pass(backend, rows, 1)}};
    phi_reserve(&job.team, rows->x.columns * PHI_MOMENTS * (int64_t)sizeof(double));
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, add_moments_of_share, &job);
    phi_add_parts(backend, &job.team, 0, rows->x.layout == PHI_CSR ? phi_transposed(out) : out);
    return PHI_OK;
}

static void gather_share(void *argument, int part)
{
    const read_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows->count);
    const phi_rows rows = phi_some_rows(*job->rows, share.first, share.end - share.first);
    job->simd->pack(&rows, NULL, phi_row_range(job->out, share.first, rows.count));
}

phi_status phi_host_gather(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    const double cycles = 2 * (double)out.rows * (double)out.columns;
    read_job job = {phi_host_simd(backend, out.type),
                    rows,
                    NULL,
                    out,
                    {.parts = phi_parts_for(backend, cycles)}};
    phi_run_parts(&job.team, gather_share, &job);
    return PHI_OK;
}

typedef struct touch_job {
    const phi_simd *simd;
    const char *block;
    int64_t lines;
    phi_team team;
} touch_job;

static void touch_share(void *argument, int part)
{
    const touch_job *job = argument;
    const phi_range lines = phi_share_of(&job->team, part, job->lines);
    const volatile uint64_t seen =
        job->simd->touch(job->block + lines.first * PHI_CACHE_LINE, lines.end - lines.first);
    (void)seen;
}

phi_status phi_host_touch(phi_backend *backend, const void *block, int64_t bytes)
{
    if (bytes == 0) return PHI_OK;
    touch_job job = {phi_host_simd(backend, PHI_F64),
                     block,
                     bytes / PHI_CACHE_LINE,
                     {.parts = phi_parts_for(backend, (double)bytes / sizeof(double))}};
    phi_run_parts(&job.team, touch_share, &job);
    return PHI_OK;
}
