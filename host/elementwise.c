/* Elementwise operations on arrays of either type and any strides. They work on a run of one column
 * at a time. A run that is not contiguous float64 passes through a buffer. */
#include "host/host.h"

#include <math.h>

enum {
    /* Longer runs have less overhead, but three buffers of them must stay in the L1 cache. */
    RUN = 512,
    /* Shorter runs are not worth their overhead, so the array is walked the other way. */
    MIN_RUN = 8,
    /* A tile and its transpose both stay in the L1 cache. */
    MIRROR_TILE = 32
};

typedef enum formula { COPY, FILL, COMBINE, MAP } formula;

typedef struct element_job {
    formula formula;
    phi_map map;
    double alpha, beta;
    phi_array out, a, b;
    phi_team team;
} element_job;

static bool is_contiguous_f64(phi_array a)
{
    return a.type == PHI_F64 && a.row_step == 1;
}

/* A piece of one column, as doubles. */
static const double *read_run(phi_array run, double *buffer)
{
    if (!run.values || is_contiguous_f64(run)) return run.values;
    if (run.row_step == 0) {
        const double value = phi_element(run, 0, 0);
        for (int64_t i = 0; i < run.rows; i++) buffer[i] = value;
    } else if (run.row_step == 1) {
#pragma omp simd
        for (int64_t i = 0; i < run.rows; i++) buffer[i] = ((const float *)run.values)[i];
    } else {
        for (int64_t i = 0; i < run.rows; i++) buffer[i] = phi_element(run, i, 0);
    }
    return buffer;
}

static void write_run(phi_array run, const double *values)
{
    if (run.type == PHI_F32 && run.row_step == 1) {
#pragma omp simd
        for (int64_t i = 0; i < run.rows; i++) ((float *)run.values)[i] = (float)values[i];
    } else {
        for (int64_t i = 0; i < run.rows; i++) phi_set_element(run, i, 0, values[i]);
    }
}

#define SET_EACH(value) _Pragma("omp simd") for (int64_t i = 0; i < count; i++) out[i] = (value)

static void map_run(phi_map kind, int64_t count, double *out, const double *a, const double *b)
{
    // NOLINTBEGIN(bugprone-branch-clone): the check does not look inside OpenMP loops
    switch (kind) {
    case PHI_MAP_PRODUCT: SET_EACH(a[i] * b[i]); break;
    case PHI_MAP_ADD_PRODUCT: SET_EACH(out[i] + a[i] * b[i]); break;
    case PHI_MAP_QUOTIENT: SET_EACH(b[i] == 0 ? 0 : a[i] / b[i]); break;
    case PHI_MAP_MAXIMUM: SET_EACH(b[i] > a[i] ? b[i] : a[i]); break;
    case PHI_MAP_EQUAL: SET_EACH(a[i] == b[i] ? 1.0 : 0.0); break;
    case PHI_MAP_ROOT:
        for (int64_t i = 0; i < count; i++) out[i] = sqrt(a[i] < 0 ? 0 : a[i]);
        break;
    }
    // NOLINTEND(bugprone-branch-clone)
}

static void compute_run(const element_job *job, int64_t count, double *out, const double *a,
                        const double *b)
{
    const double alpha = job->alpha, beta = job->beta;
    if (job->formula == FILL)
        SET_EACH(beta);
    else if (job->formula == MAP)
        map_run(job->map, count, out, a, b);
    else if (b)
        SET_EACH(alpha * a[i] + beta * b[i]);
    else
        SET_EACH(alpha * a[i] + beta);
}

static void copy_run(phi_array to, phi_array from)
{
    const int64_t bytes = phi_type_bytes(to.type);
    double buffer[RUN];
    if (to.type != from.type) {
        write_run(to, read_run(from, buffer));
    } else if (to.row_step == 1 && from.row_step == 1) {
        memmove(to.values, from.values, to.rows * bytes);
    } else if (bytes == sizeof(int64_t)) {
        for (int64_t i = 0; i < to.rows; i++)
            memcpy((int64_t *)to.values + i * to.row_step,
                   (int64_t *)from.values + i * from.row_step, sizeof(int64_t));
    } else {
        for (int64_t i = 0; i < to.rows; i++)
            memcpy((int32_t *)to.values + i * to.row_step,
                   (int32_t *)from.values + i * from.row_step, sizeof(int32_t));
    }
}

static void apply_to_run(const element_job *job, int64_t row, int64_t column, int64_t count)
{
    const phi_array out = phi_block(job->out, row, column, count, 1);
    const phi_array a = phi_block(job->a, row, column, count, 1);
    if (job->formula == COPY) {
        copy_run(out, a);
        return;
    }
    double out_buffer[RUN], a_buffer[RUN], b_buffer[RUN];
    if (job->formula == MAP && job->map == PHI_MAP_ADD_PRODUCT) read_run(out, out_buffer);
    compute_run(job, count, is_contiguous_f64(out) ? out.values : out_buffer, read_run(a, a_buffer),
                read_run(phi_block(job->b, row, column, count, 1), b_buffer));
    if (!is_contiguous_f64(out)) write_run(out, out_buffer);
}

/* A few columns go together, so that an operand in the other order is read by whole cache lines. */
static void apply_to_share(void *argument, int part)
{
    const element_job *job = argument;
    phi_range rows = {0, job->out.rows}, columns = {0, job->out.columns};
    if (columns.end >= MIN_RUN * job->team.parts)
        columns = phi_share_of(&job->team, part, columns.end);
    else
        rows = phi_share_of(&job->team, part, rows.end);
    const bool strided = job->out.row_step > 1 || job->a.row_step > 1 || job->b.row_step > 1;
    const int64_t group = strided ? PHI_CACHE_LINE / sizeof(float) : 1;
    for (int64_t first = columns.first; first < columns.end; first += group) {
        for (int64_t i = rows.first; i < rows.end; i += RUN) {
            for (int64_t j = first; j < phi_min(first + group, columns.end); j++)
                apply_to_run(job, i, j, phi_min(RUN, rows.end - i));
        }
    }
}

/* Whether to walk along the rows instead of down the columns. */
static bool runs_along_rows(phi_array a)
{
    if (a.rows < MIN_RUN || a.columns < MIN_RUN) return a.columns > a.rows;
    return a.column_step < a.row_step;
}

static void apply(element_job job)
{
    if (runs_along_rows(job.out)) {
        job.out = phi_transposed(job.out);
        job.a = phi_transposed(job.a);
        job.b = phi_transposed(job.b);
    }
    phi_run_parts(&job.team, apply_to_share, &job);
}

static phi_team team_for(const phi_backend *backend, phi_array a)
{
    return (phi_team){.parts = phi_parts_for(backend, 2 * (double)a.rows * (double)a.columns)};
}

void phi_serial_copy(phi_array to, phi_array from)
{
    apply((element_job){.formula = COPY, .out = to, .a = from, .team = {.parts = 1}});
}

phi_status phi_host_copy(phi_backend *backend, phi_array to, phi_array from)
{
    apply((element_job){.formula = COPY, .out = to, .a = from, .team = team_for(backend, to)});
    return PHI_OK;
}

phi_status phi_host_fill(phi_backend *backend, phi_array out, double value)
{
    apply(
        (element_job){.formula = FILL, .beta = value, .out = out, .team = team_for(backend, out)});
    return PHI_OK;
}

phi_status phi_host_combine(phi_backend *backend, phi_array out, double alpha, phi_array a,
                            double beta, phi_array b)
{
    apply((element_job){.formula = COMBINE,
                        .alpha = alpha,
                        .beta = beta,
                        .out = out,
                        .a = a,
                        .b = b,
                        .team = team_for(backend, out)});
    return PHI_OK;
}

phi_status phi_host_map(phi_backend *backend, phi_map kind, phi_array out, phi_array a, phi_array b)
{
    if (kind == PHI_MAP_ROOT) b = phi_no_array();
    apply((element_job){
        .formula = MAP, .map = kind, .out = out, .a = a, .b = b, .team = team_for(backend, out)});
    return PHI_OK;
}

typedef struct dot_job {
    const phi_simd *simd;
    phi_array out, a, b;
    phi_team team;
    int64_t column;
    double *partial_sums;
} dot_job;

static double dot_rows(const dot_job *job, int64_t column, phi_range rows)
{
    double a_buffer[RUN], b_buffer[RUN], sum = 0;
    for (int64_t i = rows.first; i < rows.end; i += RUN) {
        const int64_t count = phi_min(RUN, rows.end - i);
        sum += job->simd->dot(read_run(phi_block(job->a, i, column, count, 1), a_buffer),
                              read_run(phi_block(job->b, i, column, count, 1), b_buffer), count);
    }
    return sum;
}

static void dot_some_columns(void *argument, int part)
{
    const dot_job *job = argument;
    const phi_range columns = phi_share_of(&job->team, part, job->a.columns);
    for (int64_t j = columns.first; j < columns.end; j++)
        phi_set_element(job->out, 0, j, dot_rows(job, j, (phi_range){0, job->a.rows}));
}

static void dot_some_rows(void *argument, int part)
{
    const dot_job *job = argument;
    job->partial_sums[part] =
        dot_rows(job, job->column, phi_share_of(&job->team, part, job->a.rows));
}

phi_status phi_host_dots(phi_backend *backend, phi_array out, phi_array a, phi_array b)
{
    double partial_sums[PHI_MAX_PARTS];
    dot_job job = {
        phi_host_simd(backend, PHI_F64), out, a, b, team_for(backend, a), 0, partial_sums};
    if (a.columns >= job.team.parts) {
        phi_run_parts(&job.team, dot_some_columns, &job);
        return PHI_OK;
    }
    for (; job.column < a.columns; job.column++) {
        phi_run_parts(&job.team, dot_some_rows, &job);
        phi_set_element(out, 0, job.column, job.simd->dot(partial_sums, NULL, job.team.parts));
    }
    return PHI_OK;
}

typedef struct upper_job {
    phi_array a;
    bool mirror;
    phi_team team;
} upper_job;

static void fill_some_upper_columns(void *argument, int part)
{
    const upper_job *job = argument;
    const phi_array a = job->a;
    for (int64_t first = part * MIRROR_TILE; first < a.columns;
         first += job->team.parts * MIRROR_TILE) {
        const int64_t end = phi_min(first + MIRROR_TILE, a.columns);
        for (int64_t top = 0; top < phi_min(end, a.rows); top += MIRROR_TILE) {
            for (int64_t j = first; j < end; j++) {
                const int64_t bottom = phi_min(phi_min(top + MIRROR_TILE, j), a.rows);
                for (int64_t i = top; i < bottom; i++)
                    phi_set_element(a, i, j, job->mirror ? phi_element(a, j, i) : 0);
            }
        }
    }
}

phi_status phi_host_fill_upper(phi_backend *backend, phi_array a, bool mirror)
{
    upper_job job = {a, mirror, team_for(backend, a)};
    phi_run_parts(&job.team, fill_some_upper_columns, &job);
    return PHI_OK;
}
