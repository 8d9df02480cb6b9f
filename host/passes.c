/* The passes over standardised rows Z = (X - shift) diag(scale), a batch of rows at a time:
 *
 *     scores    f = Z w + b
 *     adjoint   g += [Z 1]' r
 *     risk      f, the losses, and g for r_i = weight_i loss'(f_i), in one read
 *
 * The vector loops apply no scale, and subtract only the shift of dense rows, rounded to their
 * type. The scale and the remainder of the shift are folded into the coefficients before a pass,
 * and into the gradient after it. */
#include "host/panels.h"

#include <math.h>

enum {
    /* A longer batch has less overhead, but its float32 sums round more. */
    BATCH_ROWS = 512,
    /* A batch that is read for several vectors must stay in the L2 cache. */
    REUSED_BATCH_BYTES = 1 << 17
};

typedef struct pass {
    const phi_simd *simd;
    const phi_rows *rows;
    phi_type arithmetic;
    int64_t width, columns, batch_rows;
    phi_team team;
    phi_array coefficients; /* as given; optional */
    phi_array per_row;      /* the scores or the factors */
    const phi_row_function *function;
    bool gradient;
    int64_t sum_rows; /* of each column's sums; 0 if there are none */
    /* Offsets in a part's scratch space, or -1 */
    int64_t shift_at, slopes_at, intercepts_at, sums_at, partial_at;
} pass;

/* What one part works with. */
typedef struct pass_part {
    phi_range left;      /* its rows that are not yet done */
    int64_t stream_rows; /* as in phi_row_batch; 0 for the rows left after the streams */
    int64_t stream_end;
    const void *shift;
    phi_array slopes, intercepts; /* the coefficients, as the vector loops need them */
    phi_array sums;
} pass_part;

static int64_t batch_rows_for(const phi_rows *rows, int64_t columns)
{
    if (rows->x.layout == PHI_COLUMN_MAJOR && !rows->list) return PHI_BATCH_ROWS;
    if (columns == 1 || rows->x.layout == PHI_CSR) return BATCH_ROWS;
    const int64_t row_bytes = phi_max(rows->x.columns, 1) * phi_type_bytes(rows->x.type);
    return phi_min(BATCH_ROWS, phi_round_up(REUSED_BATCH_BYTES / row_bytes + 1, PHI_TILE_ROWS));
}

static pass pass_over(const phi_backend *backend, const phi_rows *rows, phi_type arithmetic,
                      int64_t columns)
{
    if (rows->x.layout == PHI_CSR || rows->x.type != PHI_F32) arithmetic = PHI_F64;
    return (pass){.simd = phi_host_simd(backend, arithmetic),
                  .rows = rows,
                  .arithmetic = arithmetic,
                  .width = rows->x.columns,
                  .columns = columns,
                  .batch_rows = batch_rows_for(rows, columns),
                  .team.parts = phi_parts_for_pass(backend, rows, columns)};
}

static int64_t reserve_if(pass *job, bool needed, int64_t count, phi_type type)
{
    return needed ? phi_reserve(&job->team, phi_max(count, 1) * phi_type_bytes(type)) : -1;
}

static phi_status run_pass(phi_backend *backend, pass *job, phi_task *task)
{
    const phi_rows *rows = job->rows;
    const bool is_f32 = job->arithmetic == PHI_F32, given = job->coefficients.values != NULL;
    const bool sparse_shift = rows->shift && rows->x.layout == PHI_CSR;
    const bool worth_aligning = rows->x.layout == PHI_ROW_MAJOR && rows->count >= BATCH_ROWS;
    const bool convert =
        is_f32 || rows->scale || job->coefficients.type != PHI_F64 || worth_aligning;
    job->shift_at = reserve_if(job, is_f32 && rows->shift, job->width, PHI_F32);
    job->slopes_at = reserve_if(job, given && convert, job->width * job->columns, job->arithmetic);
    job->intercepts_at = reserve_if(job, given && (convert || sparse_shift), job->columns, PHI_F64);
    job->sums_at = reserve_if(job, job->sum_rows > 0, job->sum_rows * job->columns, PHI_F64);
    job->partial_at = reserve_if(job, is_f32 && job->gradient, job->width, PHI_F32);
    PHI_TRY(phi_acquire_scratch(backend, &job->team));
    phi_run_parts(&job->team, task, job);
    return PHI_OK;
}

/* The part of a column's shift that the vector loops do not subtract. */
static double shift_remainder(const pass *job, int64_t column)
{
    const double shift = job->rows->shift[column];
    if (job->rows->x.layout == PHI_CSR) return shift;
    return job->arithmetic == PHI_F32 ? shift - (float)shift : 0;
}

static phi_array scratch_array(const pass *job, int part, int64_t offset, phi_type type,
                               int64_t rows)
{
    return phi_array_of(PHI_MEMORY_HOST, type, phi_scratch_of(&job->team, part, offset), rows,
                        job->columns);
}

static void convert_coefficients(const pass *job, int part, pass_part *own)
{
    const phi_array given = job->coefficients;
    const double *scale = job->rows->scale;
    own->slopes = phi_row_range(given, 0, job->width);
    own->intercepts = phi_row_range(given, job->width, 1);
    if (job->slopes_at >= 0) {
        own->slopes = scratch_array(job, part, job->slopes_at, job->arithmetic, job->width);
        for (int64_t k = 0; k < job->columns; k++) {
            for (int64_t j = 0; j < job->width; j++)
                phi_set_element(own->slopes, j, k,
                                phi_element(given, j, k) * (scale ? scale[j] : 1));
        }
    }
    if (job->intercepts_at < 0) return;
    own->intercepts = scratch_array(job, part, job->intercepts_at, PHI_F64, 1);
    for (int64_t k = 0; k < job->columns; k++) {
        double offset = 0;
        for (int64_t j = 0; job->rows->shift && j < job->width; j++)
            offset += shift_remainder(job, j) * phi_element(own->slopes, j, k);
        *phi_doubles(own->intercepts, 0, k) = phi_element(given, job->width, k) - offset;
    }
}

/* An odd length keeps long streams out of each other's cache sets. */
static int64_t stream_rows_for(int64_t count)
{
    const int64_t most = count / PHI_TILE_ROWS;
    return most > BATCH_ROWS ? (most - 1) | 1 : most;
}

static pass_part open_part(const pass *job, int part)
{
    pass_part own = {.left = phi_share_of(&job->team, part, job->rows->count),
                     .shift = job->rows->shift};
    if (job->rows->x.layout == PHI_ROW_MAJOR && !job->rows->list)
        own.stream_rows = stream_rows_for(own.left.end - own.left.first);
    own.stream_end = own.left.first + own.stream_rows;
    if (job->shift_at >= 0) {
        float *shift = phi_scratch_of(&job->team, part, job->shift_at);
        for (int64_t j = 0; j < job->width; j++) shift[j] = (float)job->rows->shift[j];
        own.shift = shift;
    }
    if (job->sums_at >= 0) {
        own.sums = scratch_array(job, part, job->sums_at, PHI_F64, job->sum_rows);
        memset(own.sums.values, 0, job->sum_rows * job->columns * sizeof(double));
    }
    return own;
}

/* From the vector loops' sums to Z' r: g_j = scale_j (g_j - remainder_j sum r). */
static void finish_gradients(const pass *job, phi_array sums)
{
    const phi_rows *rows = job->rows;
    for (int64_t k = 0; k < job->columns; k++) {
        double *gradient = phi_doubles(sums, 0, k);
        for (int64_t j = 0; rows->shift && j < job->width; j++) {
            const double shift = shift_remainder(job, j);
            if (shift != 0) gradient[j] -= shift * gradient[job->width];
        }
        for (int64_t j = 0; rows->scale && j < job->width; j++) gradient[j] *= rows->scale[j];
    }
}

/* Remove the next batch from a part's rows. Returns the position of its first row. */
static int64_t next_batch(const pass *job, pass_part *own, phi_row_batch *batch)
{
    const int64_t first = own->left.first, ways = own->stream_rows ? PHI_TILE_ROWS : 1;
    const int64_t available = ((own->stream_rows ? own->stream_end : own->left.end) - first) * ways;
    const int64_t count = phi_min(job->batch_rows, available);
    *batch = (phi_row_batch){phi_some_rows(*job->rows, first, count), own->stream_rows,
                             available - count, own->shift, false};
    own->left.first += count / ways;
    if (count == available) {
        own->left.first += (ways - 1) * own->stream_rows;
        own->stream_rows = 0;
    }
    return first;
}

static void fill_batch(const phi_row_batch *batch, double *values, double value)
{
    const int64_t ways = batch->stream_rows ? PHI_TILE_ROWS : 1, count = batch->rows.count / ways;
    for (int64_t k = 0; k < ways; k++, values += batch->stream_rows) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) values[i] = value;
    }
}

static phi_candidate candidate_of(const pass *job, const pass_part *own, int64_t k, int64_t first)
{
    phi_candidate candidate = {.function = phi_column_function(*job->function, k),
                               .coefficients = phi_column(own->slopes, k).values,
                               .intercept = phi_element(own->intercepts, 0, k),
                               .gradient = job->gradient ? phi_doubles(own->sums, 0, k) : NULL,
                               .sums = phi_doubles(own->sums, job->sum_rows - PHI_EXTRA_SUMS, k),
                               .scores = phi_block(job->per_row, first, k, 1, 1).values};
    return candidate;
}

static void risk_of_share(void *argument, int part)
{
    const pass *job = argument;
    pass_part own = open_part(job, part);
    convert_coefficients(job, part, &own);
    float *partial =
        job->partial_at >= 0 ? phi_scratch_of(&job->team, part, job->partial_at) : NULL;
    for (phi_row_batch batch; own.left.first < own.left.end;) {
        const int64_t first = next_batch(job, &own, &batch);
        for (int64_t k = 0; k < job->columns; k++, batch.cached = true) {
            phi_candidate candidate = candidate_of(job, &own, k, first);
            if (candidate.scores) fill_batch(&batch, candidate.scores, 0);
            if (partial) candidate.gradient = memset(partial, 0, job->width * sizeof(float));
            const double unit = job->simd->risk(&batch, &candidate);
            if (partial)
                job->simd->accumulate(phi_doubles(own.sums, 0, k), unit, partial, job->width);
        }
    }
    if (job->gradient) finish_gradients(job, own.sums);
}

static bool lists_a_missing_row(const phi_rows *rows)
{
    bool missing = false;
    for (int64_t i = 0; rows->list && i < rows->count; i++)
        missing |= (uint64_t)rows->list[i] >= (uint64_t)rows->x.rows;
    return missing;
}

phi_status phi_host_risk(phi_backend *backend, const phi_rows *rows,
                         const phi_row_function *function, phi_array coefficients,
                         phi_type arithmetic, bool gradient, bool accumulate, phi_array sums,
                         phi_array scores)
{
    if (!accumulate) PHI_TRY(phi_host_fill(backend, sums, 0));
    if (rows->count == 0 || sums.columns == 0) return PHI_OK;
    if (lists_a_missing_row(rows))
        return phi_host_fill(backend, phi_row_range(sums, rows->x.columns + PHI_SUM_LOSS, 2), NAN);
    const int64_t width = rows->x.columns;
    const phi_block_pass block = {.rows = rows,
                                  .arithmetic = arithmetic,
                                  .columns = sums.columns,
                                  .coefficients = coefficients,
                                  .scores = scores,
                                  .function = function,
                                  .gradient =
                                      gradient ? phi_row_range(sums, 0, width + 1) : phi_no_array(),
                                  .totals = phi_row_range(sums, width + PHI_SUM_LOSS, 2)};
    if (phi_suits_block_pass(backend, &block)) return phi_run_block_pass(backend, &block);
    pass job = pass_over(backend, rows, arithmetic, sums.columns);
    job.coefficients = coefficients;
    job.per_row = scores;
    job.function = function;
    job.gradient = gradient;
    job.sum_rows = (gradient ? job.width : 0) + PHI_EXTRA_SUMS;
    PHI_TRY(run_pass(backend, &job, risk_of_share));
    phi_add_parts(backend, &job.team, job.sums_at,
                  phi_row_range(sums, sums.rows - job.sum_rows, job.sum_rows));
    return PHI_OK;
}

phi_status phi_host_risk_means(phi_backend *backend, phi_array sums, phi_array risk,
                               phi_array gradient)
{
    (void)backend;
    const int64_t width = sums.rows - PHI_EXTRA_SUMS;
    for (int64_t k = 0; k < sums.columns; k++) {
        const double *column = phi_doubles(sums, 0, k), weight = column[width + PHI_SUM_WEIGHT];
        if (risk.values && k < risk.columns)
            phi_set_element(risk, 0, k, column[width + PHI_SUM_LOSS] / weight);
        for (int64_t j = 0; gradient.values && j <= width; j++)
            phi_set_element(gradient, j, k, column[j] / weight);
    }
    return PHI_OK;
}

static void scores_of_share(void *argument, int part)
{
    const pass *job = argument;
    pass_part own = open_part(job, part);
    convert_coefficients(job, part, &own);
    for (phi_row_batch batch; own.left.first < own.left.end;) {
        const int64_t first = next_batch(job, &own, &batch);
        for (int64_t k = 0; k < job->columns; k++, batch.cached = true) {
            double *scores = phi_doubles(job->per_row, first, k);
            fill_batch(&batch, scores, phi_element(own.intercepts, 0, k));
            job->simd->scores(&batch, phi_doubles(own.slopes, 0, k), scores);
        }
    }
}

static void adjoint_of_share(void *argument, int part)
{
    const pass *job = argument;
    pass_part own = open_part(job, part);
    for (phi_row_batch batch; own.left.first < own.left.end;) {
        const int64_t first = next_batch(job, &own, &batch);
        for (int64_t k = 0; k < job->columns; k++, batch.cached = true) {
            const double *factors = phi_doubles(job->per_row, first, k);
            double *gradient = phi_doubles(own.sums, 0, k);
            gradient[job->width] += job->simd->adjoint(&batch, factors, gradient);
        }
    }
    finish_gradients(job, own.sums);
}

/* The most vectors for which each part's copies fit the scratch budget. */
static int64_t columns_at_once(const phi_backend *backend, const pass *job)
{
    const int64_t column_bytes = (job->width + PHI_CACHE_LINE) * (int64_t)sizeof(double);
    return phi_max(phi_scratch_budget(backend) / job->team.parts / column_bytes, 1);
}

phi_status phi_host_scores(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                           phi_type arithmetic, phi_array out)
{
    if (rows->count == 0) return PHI_OK;
    const phi_block_pass block = {rows, arithmetic, out.columns, .coefficients = coefficients,
                                  .scores = out};
    if (phi_suits_block_pass(backend, &block)) return phi_run_block_pass(backend, &block);
    pass whole = pass_over(backend, rows, PHI_F64, out.columns);
    whole.coefficients = coefficients;
    whole.per_row = out;
    const int64_t group = columns_at_once(backend, &whole);
    for (int64_t first = 0; first < out.columns; first += group) {
        pass job = whole;
        job.columns = phi_min(group, out.columns - first);
        job.coefficients = phi_column_range(coefficients, first, job.columns);
        job.per_row = phi_column_range(out, first, job.columns);
        PHI_TRY(run_pass(backend, &job, scores_of_share));
    }
    return PHI_OK;
}

phi_status phi_host_adjoint(phi_backend *backend, const phi_rows *rows, phi_array factors,
                            phi_type arithmetic, phi_array out)
{
    if (rows->count == 0) return PHI_OK;
    const phi_block_pass block = {rows, arithmetic, out.columns, .factors = factors,
                                  .gradient = out};
    if (phi_suits_block_pass(backend, &block)) return phi_run_block_pass(backend, &block);
    pass whole = pass_over(backend, rows, PHI_F64, out.columns);
    whole.per_row = factors;
    const int64_t group = columns_at_once(backend, &whole);
    for (int64_t first = 0; first < out.columns; first += group) {
        pass job = whole;
        job.columns = phi_min(group, out.columns - first);
        job.per_row = phi_column_range(factors, first, job.columns);
        job.sum_rows = job.width + 1;
        PHI_TRY(run_pass(backend, &job, adjoint_of_share));
        phi_add_parts(backend, &job.team, job.sums_at, phi_column_range(out, first, job.columns));
    }
    return PHI_OK;
}
