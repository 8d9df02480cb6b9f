/* The losses on cached scores. */
#include "host/host.h"

enum {
    /* About the cost of a loss, for choosing the number of parts. */
    CYCLES_PER_SCORE = 12,
    /* Sums are taken in blocks. Rounding grows with their length, and overhead with their
     * number. */
    SUMMED_ROWS = 2048,
    /* Parts take whole columns if each gets this many: fewer forks, but less even shares. */
    MIN_COLUMNS_A_PART = 4
};

/* An output's sums, whichever operation made them. */
typedef union cached_sums {
    phi_probe probe;
    phi_dual_sums duals;
    double fields[PHI_BLOCK_SUMS];
} cached_sums;
_Static_assert(sizeof(cached_sums) == PHI_BLOCK_SUMS * sizeof(double), "`fields` covers all");

/* An output is a column, or all of the softmax's. */
typedef struct cached_job cached_job;
typedef cached_sums cached_task(const cached_job *job, int64_t output, phi_range rows);

struct cached_job {
    cached_task *task;
    phi_softmax_rows block; /* the arrays, for any loss */
    const double *steps, *shrinks;
    const phi_softmax_dual *softmax_dual;
    void *results; /* `result_bytes` for each output */
    int64_t result_bytes;

    const phi_simd *simd;
    phi_team team;
    int64_t output;         /* whose rows are being shared */
    cached_sums *part_sums; /* of those shares */
};

static bool is_softmax(const cached_job *job)
{
    return job->block.function->loss.form == PHI_FORM_SOFTMAX;
}

static phi_softmax_rows softmax_rows(const cached_job *job, phi_range range)
{
    phi_softmax_rows rows = job->block;
    rows.first = range.first;
    rows.end = range.end;
    return rows;
}

static phi_cached_rows column_rows(const cached_job *job, int64_t j, phi_range range,
                                   phi_row_function *function)
{
    const phi_softmax_rows *block = &job->block;
    *function = phi_column_function(*block->function, j);
    return (phi_cached_rows){function,
                             phi_column(block->scores, j).values,
                             phi_column(block->direction, j).values,
                             phi_column(block->given, j).values,
                             phi_column(block->duals, j).values,
                             phi_column(block->weighted_duals, j),
                             phi_column(block->curvatures, j),
                             range.first,
                             range.end};
}

static cached_sums map_rows(const cached_job *job, int64_t output, phi_range range)
{
    cached_sums sums = {.fields = {0}};
    phi_row_function function;
    const phi_cached_rows rows = column_rows(job, output, range, &function);
    job->simd->row_map(&rows, job->results ? sums.fields : NULL);
    return sums;
}

static cached_sums probe_rows(const cached_job *job, int64_t output, phi_range range)
{
    const double step = job->block.direction.values ? job->steps[output] : 0;
    cached_sums sums = {.fields = {0}};
    if (is_softmax(job)) {
        const phi_softmax_rows rows = softmax_rows(job, range);
        sums.probe = job->simd->softmax_probe(&rows, step);
    } else {
        phi_row_function function;
        const phi_cached_rows rows = column_rows(job, output, range, &function);
        sums.probe = job->simd->probe(&rows, step);
    }
    return sums;
}

static cached_sums sum_duals_of_rows(const cached_job *job, int64_t output, phi_range range)
{
    if (is_softmax(job)) {
        const phi_softmax_rows rows = softmax_rows(job, range);
        return (cached_sums){.duals = job->simd->softmax_dual_sums(&rows, job->softmax_dual)};
    }
    static const double ones[] = {1, 1};
    const double *shrinks = job->shrinks ? job->shrinks + 2 * output : ones;
    phi_row_function function;
    const phi_cached_rows rows = column_rows(job, output, range, &function);
    return (cached_sums){.duals = job->simd->dual_sums(&rows, shrinks[0], shrinks[1])};
}

static void add_sums(cached_sums *sums, cached_sums terms)
{
    for (size_t n = 0; n < sizeof terms.fields / sizeof(double); n++)
        sums->fields[n] += terms.fields[n];
}

static cached_sums run_range(const cached_job *job, int64_t output, phi_range range)
{
    cached_sums sums = {.fields = {0}};
    for (int64_t first = range.first; first < range.end; first += SUMMED_ROWS)
        add_sums(&sums, job->task(job, output,
                                  (phi_range){first, phi_min(first + SUMMED_ROWS, range.end)}));
    return sums;
}

static void keep_result(const cached_job *job, int64_t output, cached_sums sums)
{
    if (job->results)
        memcpy((char *)job->results + output * job->result_bytes, &sums, job->result_bytes);
}

static void run_share_of_columns(void *argument, int part)
{
    const cached_job *job = argument;
    const phi_range columns = phi_share_of(&job->team, part, job->block.scores.columns);
    for (int64_t j = columns.first; j < columns.end; j++)
        keep_result(job, j, run_range(job, j, (phi_range){0, job->block.scores.rows}));
}

static void run_share_of_rows(void *argument, int part)
{
    const cached_job *job = argument;
    job->part_sums[part] =
        run_range(job, job->output, phi_share_of(&job->team, part, job->block.scores.rows));
}

static phi_status run(const phi_backend *backend, cached_job job)
{
    const phi_array scores = job.block.scores;
    const int64_t outputs = is_softmax(&job) ? 1 : scores.columns;
    const double cycles = CYCLES_PER_SCORE * (double)scores.rows * (double)scores.columns;
    job.simd = phi_host_simd(backend, PHI_F64);
    job.team.parts = phi_parts_for(backend, cycles);
    if (outputs >= (int64_t)MIN_COLUMNS_A_PART * job.team.parts) {
        phi_run_parts(&job.team, run_share_of_columns, &job);
        return PHI_OK;
    }
    cached_sums part_sums[PHI_MAX_PARTS];
    job.part_sums = part_sums;
    job.team.parts = phi_parts_for(backend, cycles / (double)phi_max(outputs, 1));
    for (job.output = 0; job.output < outputs; job.output++) {
        phi_run_parts(&job.team, run_share_of_rows, &job);
        for (int part = 1; part < job.team.parts; part++) add_sums(part_sums, part_sums[part]);
        keep_result(&job, job.output, part_sums[0]);
    }
    return PHI_OK;
}

static void map_softmax_share(void *argument, int part)
{
    const cached_job *job = argument;
    const phi_softmax_rows rows =
        softmax_rows(job, phi_share_of(&job->team, part, job->block.scores.rows));
    double *sums = job->results ? phi_scratch_of(&job->team, part, 0) : NULL;
    if (sums) memset(sums, 0, job->team.part_bytes);
    job->simd->softmax_map(&rows, sums);
}

/* Unlike its other operations, this has sums for each column. */
static phi_status map_softmax(phi_backend *backend, cached_job job, phi_array sums)
{
    const phi_array scores = job.block.scores;
    if (scores.columns == 0) return PHI_OK;
    job.simd = phi_host_simd(backend, PHI_F64);
    job.team.parts =
        phi_parts_for(backend, CYCLES_PER_SCORE * (double)scores.rows * (double)scores.columns);
    if (sums.values) phi_reserve(&job.team, job.result_bytes * scores.columns);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, map_softmax_share, &job);
    if (!sums.values) return PHI_OK;
    memset(sums.values, 0, job.result_bytes * scores.columns);
    phi_add_parts(backend, &job.team, 0, sums);
    return PHI_OK;
}

phi_status phi_host_block_map(phi_backend *backend, const phi_row_function *function,
                              phi_array scores, phi_array direction, phi_array duals,
                              phi_array weighted_duals, phi_array curvatures, phi_array sums)
{
    const cached_job job = {.task = map_rows,
                            .block = {.function = function,
                                      .scores = scores,
                                      .direction = direction,
                                      .duals = duals,
                                      .weighted_duals = weighted_duals,
                                      .curvatures = curvatures},
                            .results = sums.values,
                            .result_bytes = sizeof(cached_sums)};
    return is_softmax(&job) ? map_softmax(backend, job, sums) : run(backend, job);
}

phi_status phi_host_block_probe(phi_backend *backend, const phi_row_function *function,
                                phi_array scores, phi_array direction, const double *steps,
                                phi_probe *probes)
{
    return run(
        backend,
        (cached_job){.task = probe_rows,
                     .block = {.function = function, .scores = scores, .direction = direction},
                     .steps = steps,
                     .results = probes,
                     .result_bytes = sizeof *probes});
}

static cached_job dual_sums_job(const phi_row_function *function, phi_array scores, phi_array duals,
                                phi_array weighted_duals, phi_dual_sums *sums)
{
    return (cached_job){.task = sum_duals_of_rows,
                        .block = {.function = function,
                                  .scores = scores,
                                  .duals = duals,
                                  .weighted_duals = weighted_duals},
                        .results = sums,
                        .result_bytes = sizeof *sums};
}

phi_status phi_host_block_dual_sums(phi_backend *backend, const phi_row_function *function,
                                    phi_array scores, phi_array given, const double *shrinks,
                                    phi_array duals, phi_array weighted_duals, phi_dual_sums *sums)
{
    cached_job job = dual_sums_job(function, scores, duals, weighted_duals, sums);
    job.block.given = given;
    job.shrinks = shrinks;
    return run(backend, job);
}

phi_status phi_host_softmax_dual_sums(phi_backend *backend, const phi_row_function *function,
                                      phi_array scores, const phi_softmax_dual *dual,
                                      phi_array duals, phi_array weighted_duals,
                                      phi_dual_sums *sums)
{
    cached_job job = dual_sums_job(function, scores, duals, weighted_duals, sums);
    job.softmax_dual = dual;
    return run(backend, job);
}
