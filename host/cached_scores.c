/* Operations on cached scores, and on lists of rows. */
#include "core/scalar_math.h"
#include "host/host.h"

enum {
    /* About the cost of a loss, for choosing the number of parts. */
    CYCLES_PER_ROW = 12,
    /* Sums are taken in blocks. Rounding grows with their length, and overhead with their
     * number. */
    SUMMED_ROWS = 2048
};

typedef union part_sums {
    phi_probe probes[PHI_MAX_PROBES];
    phi_dual_sums duals;
} part_sums;

typedef struct cached_job {
    const phi_simd *simd;
    phi_cached_rows rows;
    phi_team team;
    const double *steps;
    int step_count;
    double shrink_positive, shrink_negative;
    part_sums *sums; /* one for each part */
} cached_job;

static cached_job job_for(const phi_backend *backend, phi_cached_rows rows)
{
    return (cached_job){.simd = phi_host_simd(backend, PHI_F64),
                        .rows = rows,
                        .team.parts = phi_parts_for(backend, CYCLES_PER_ROW * (double)rows.end)};
}

static phi_cached_rows rows_between(const cached_job *job, int64_t first, int64_t end)
{
    phi_cached_rows rows = job->rows;
    rows.first = first;
    rows.end = end;
    return rows;
}

static void map_share(void *argument, int part)
{
    const cached_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows.end);
    const phi_cached_rows rows = rows_between(job, share.first, share.end);
    job->simd->row_map(&rows);
}

phi_status phi_host_row_map(phi_backend *backend, const phi_row_function *function, int64_t count,
                            const double *scores, const double *direction, double *duals,
                            double *weighted_duals, double *curvatures)
{
    cached_job job = job_for(backend, (phi_cached_rows){function, scores, direction, duals,
                                                        weighted_duals, curvatures, 0, count});
    phi_run_parts(&job.team, map_share, &job);
    return PHI_OK;
}

static void add_probe(phi_probe *sum, phi_probe term)
{
    sum->value += term.value;
    sum->slope += term.slope;
    sum->curvature += term.curvature;
}

static void probe_share(void *argument, int part)
{
    const cached_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows.end);
    part_sums sums = {0};
    for (int64_t first = share.first; first < share.end; first += SUMMED_ROWS) {
        const phi_cached_rows rows =
            rows_between(job, first, phi_min(first + SUMMED_ROWS, share.end));
        for (int k = 0; k < job->step_count; k++)
            add_probe(&sums.probes[k], job->simd->probe(&rows, job->steps[k]));
    }
    job->sums[part] = sums;
}

phi_status phi_host_line_probe(phi_backend *backend, const phi_row_function *function,
                               int64_t count, const double *scores, const double *direction,
                               const double *steps, int step_count, phi_probe *probes)
{
    part_sums sums[PHI_MAX_PARTS];
    cached_job job = job_for(
        backend, (phi_cached_rows){
                     .function = function, .scores = scores, .direction = direction, .end = count});
    job.steps = steps;
    job.step_count = step_count;
    job.sums = sums;
    phi_run_parts(&job.team, probe_share, &job);
    for (int k = 0; k < step_count; k++) {
        probes[k] = (phi_probe){0};
        for (int part = 0; part < job.team.parts; part++)
            add_probe(&probes[k], sums[part].probes[k]);
    }
    return PHI_OK;
}

static void add_dual_sums(phi_dual_sums *sum, phi_dual_sums term)
{
    sum->loss += term.loss;
    sum->slack += term.slack;
    sum->positive += term.positive;
    sum->negative += term.negative;
}

static void sum_duals_of_share(void *argument, int part)
{
    const cached_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows.end);
    phi_dual_sums sums = {0};
    for (int64_t first = share.first; first < share.end; first += SUMMED_ROWS) {
        const phi_cached_rows rows =
            rows_between(job, first, phi_min(first + SUMMED_ROWS, share.end));
        add_dual_sums(&sums,
                      job->simd->dual_sums(&rows, job->shrink_positive, job->shrink_negative));
    }
    job->sums[part].duals = sums;
}

phi_status phi_host_dual_sums(phi_backend *backend, const phi_row_function *function, int64_t count,
                              const double *scores, double *duals, double shrink_positive,
                              double shrink_negative, double *weighted_duals, phi_dual_sums *sums)
{
    part_sums parts[PHI_MAX_PARTS];
    cached_job job = job_for(
        backend, (phi_cached_rows){function, scores, NULL, duals, weighted_duals, NULL, 0, count});
    job.shrink_positive = shrink_positive;
    job.shrink_negative = shrink_negative;
    job.sums = parts;
    phi_run_parts(&job.team, sum_duals_of_share, &job);
    *sums = (phi_dual_sums){0};
    for (int part = 0; part < job.team.parts; part++) add_dual_sums(sums, parts[part].duals);
    return PHI_OK;
}

phi_status phi_host_select(phi_backend *backend, const double *values, int64_t count, int64_t *list,
                           int64_t *selected)
{
    (void)backend;
    /* The branch-free loop writes every position, selected or not. Trimming the trailing zeros
     * keeps those writes within the list. */
    while (count > 0 && values[count - 1] == 0) count--;
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        list[found] = i;
        found += values[i] != 0;
    }
    *selected = found;
    return PHI_OK;
}

/* Row out_list[i] of out = row from_list[i] of from, where no list stands for 0, 1, 2... */
typedef struct move_job {
    phi_array out, from;
    const int64_t *out_list, *from_list;
    int64_t count;
    phi_team team;
} move_job;

static void move_share(void *argument, int part)
{
    const move_job job = *(const move_job *)argument;
    const phi_range share = phi_share_of(&job.team, part, job.count);
    const bool words =
        job.out.type == job.from.type && phi_type_bytes(job.out.type) == sizeof(int64_t);
    for (int64_t j = 0; j < job.out.columns; j++) {
        const phi_array out = phi_column(job.out, j), from = phi_column(job.from, j);
        for (int64_t i = share.first; i < share.end; i++) {
            const int64_t target = job.out_list ? job.out_list[i] : i;
            const int64_t source = job.from_list ? job.from_list[i] : i;
            if (words)
                memcpy(phi_doubles(out, target, 0), phi_doubles(from, source, 0), sizeof(int64_t));
            else if (out.type == PHI_I32)
                ((int32_t *)out.values)[target * out.row_step] =
                    ((const int32_t *)from.values)[source * from.row_step];
            else
                phi_set_element(out, target, 0, phi_element(from, source, 0));
        }
    }
}

static phi_status move_rows(const phi_backend *backend, move_job job)
{
    job.team.parts = phi_parts_for(backend, 4 * (double)job.count * (double)job.out.columns);
    phi_run_parts(&job.team, move_share, &job);
    return PHI_OK;
}

phi_status phi_host_take(phi_backend *backend, phi_array out, phi_array from, const int64_t *list)
{
    return move_rows(backend,
                     (move_job){.out = out, .from = from, .from_list = list, .count = out.rows});
}

phi_status phi_host_scatter(phi_backend *backend, phi_array out, phi_array from,
                            const int64_t *list)
{
    return move_rows(backend,
                     (move_job){.out = out, .from = from, .out_list = list, .count = from.rows});
}

typedef struct link_job {
    const phi_loss_shape *loss;
    phi_output kind;
    const double *classes;
    phi_array scores, out;
    phi_team team;
} link_job;

/* The column of a row's first largest score; or of a NaN, if it has one. */
static int64_t best_of(phi_array scores, int64_t row)
{
    int64_t best = 0;
    for (int64_t k = 1; k < scores.columns; k++) {
        const double score = phi_element(scores, row, k);
        if (score > phi_element(scores, row, best) || isnan(score)) best = k;
    }
    return best;
}

static double label_of(const link_job *job, int64_t row)
{
    const int64_t best = best_of(job->scores, row);
    const double largest = phi_element(job->scores, row, best);
    if (isnan(largest)) return NAN;
    return job->classes[job->scores.columns == 1 ? largest > 0 : best];
}

static void write_probabilities(const link_job *job, int64_t row)
{
    const phi_array scores = job->scores;
    const int64_t outputs = scores.columns;
    const double largest = phi_element(scores, row, best_of(scores, row));
    if (outputs == 1) {
        phi_set_element(job->out, row, 0, isnan(largest) ? NAN : loss_share(job->loss, largest, 0));
        return;
    }
    double total = isnan(largest) ? NAN : 0, ties = 0;
    for (int64_t k = 0; k < outputs; k++) {
        total += loss_share(job->loss, phi_element(scores, row, k), largest);
        ties += phi_element(scores, row, k) == largest;
    }
    for (int64_t k = 0; k < outputs; k++) {
        const double score = phi_element(scores, row, k);
        phi_set_element(job->out, row, k,
                        total == 0 ? (score == largest) / ties
                                   : loss_share(job->loss, score, largest) / total);
    }
}

static void link_share(void *argument, int part)
{
    const link_job *job = argument;
    const phi_range rows = phi_share_of(&job->team, part, job->scores.rows);
    for (int64_t row = rows.first; row < rows.end; row++) {
        if (job->kind == PHI_OUTPUT_LABELS)
            phi_set_element(job->out, row, 0, label_of(job, row));
        else
            write_probabilities(job, row);
    }
}

phi_status phi_host_link(phi_backend *backend, const phi_loss_shape *loss, phi_output kind,
                         const double *classes, phi_array scores, phi_array out)
{
    if (kind != PHI_OUTPUT_LABELS && kind != PHI_OUTPUT_PROBABILITIES)
        return phi_host_copy(backend, out, scores);
    const double cycles = CYCLES_PER_ROW * (double)scores.rows * (double)scores.columns;
    link_job job = {loss, kind, classes, scores, out, {.parts = phi_parts_for(backend, cycles)}};
    phi_run_parts(&job.team, link_share, &job);
    return PHI_OK;
}
