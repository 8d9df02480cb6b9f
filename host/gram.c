/* Dense Gram matrices, a packed panel of rows at a time:
 *
 *     out += P' P,  P = diag(sqrt(w)) [Z 1 extra]
 *
 * Each part sums its own rows into a private triangle. For large orders, each part instead sums all
 * the rows into its own columns of the result. */
#include "host/gram.h"

#include <math.h>

enum {
    /* Up to here the result fits the L2 cache, and the micro-kernel reads the panel without a
     * second packing. level3.c compares this with OpenBLAS's syrk. */
    SMALL_ORDER = 320,
    /* More rows update the result less often, but take more of the cache beside it. */
    SMALL_PANEL_ROWS = 64,
    /* From here private triangles cost more memory traffic than packing the rows in every part. */
    LARGE_ORDER = 1536,
    /* The most rows in a float32 sum. Fewer round less, but are added to the float64 sums more
     * often. */
    FLOAT32_ROWS = 2048
};

typedef struct dense_job {
    phi_gram *gram;
    const phi_simd *simd;
    phi_type arithmetic;
    bool small, by_columns;
    /* A large triangle is computed in rounds. In each, every part takes one range of columns. */
    int64_t rounds, round;
    int64_t stride, panel_rows;
    int64_t panel_at, pending_at, workspace_at; /* offsets in a part's scratch space, or -1 */
} dense_job;

void phi_gram_reserve_sums(const phi_backend *backend, phi_gram *gram)
{
    phi_team *team = &gram->team;
    const int64_t bytes = gram->order * gram->order * (int64_t)sizeof(double);
    const int64_t fitting =
        phi_scratch_budget(backend) / (team->part_bytes + bytes + PHI_CACHE_LINE);
    team->parts = (int)phi_max(phi_min(team->parts, fitting), 1);
    if (team->parts > 1) gram->sums_at = phi_reserve(team, bytes);
}

phi_array phi_gram_open_sums(const phi_gram *gram, int part)
{
    if (gram->sums_at < 0) return gram->out;
    double *sums = phi_scratch_of(&gram->team, part, gram->sums_at);
    if (gram->piece.first == 0) memset(sums, 0, gram->order * gram->order * sizeof(double));
    return phi_host_array(sums, gram->order, gram->order);
}

phi_status phi_gram_run_pieces(phi_backend *backend, phi_gram *gram, double row_seconds,
                               int64_t min_rows, phi_task *task, void *job)
{
    const int64_t count = gram->rows->count;
    const int64_t fitting = (int64_t)fmin(PHI_PIECE_SECONDS / row_seconds, (double)count);
    const int64_t step = phi_round_up(phi_max(fitting, 1), min_rows);
    for (int64_t first = 0; first < count; first += step) {
        gram->piece = (phi_range){first, phi_min(first + step, count)};
        PHI_TRY(phi_pause(backend, row_seconds * (double)(gram->piece.end - first)));
        phi_run_parts(&gram->team, task, job);
    }
    return PHI_OK;
}

phi_range phi_gram_share(const phi_gram *gram, int part)
{
    const phi_range share = phi_share_of(&gram->team, part, gram->piece.end - gram->piece.first);
    return (phi_range){gram->piece.first + share.first, gram->piece.first + share.end};
}

/* The rows that go into one panel. */
typedef struct kept_rows {
    phi_rows rows;
    int64_t positions[PHI_GEMM_KC], numbers[PHI_GEMM_KC];
    double roots[PHI_GEMM_KC]; /* of their weights */
} kept_rows;

/* Take the next rows whose weight is not 0. */
static void choose_rows(const dense_job *job, phi_range *left, kept_rows *kept)
{
    const phi_rows rows = *job->gram->rows;
    const double *weights = job->gram->weights;
    const int64_t end = left->end, most = job->panel_rows;
    int64_t count = 0, at = left->first;
    if (weights) {
        for (; at < end && count < most; at++) {
            const int64_t row = kept->numbers[count] = phi_row_number(&rows, at);
            kept->positions[count] = at;
            kept->roots[count] = sqrt(weights[row]);
            count += weights[row] != 0;
        }
    } else {
        count = phi_min(most, end - at);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            kept->positions[i] = at + i;
            kept->roots[i] = 1;
        }
        at += count;
    }
    kept->rows = phi_some_rows(rows, left->first, count);
    if (at - left->first > count) kept->rows.list = kept->numbers;
    left->first = at;
}

static void set_column(phi_array column, const double *values)
{
    const int64_t step = column.row_step;
    if (column.type == PHI_F32) {
        for (int64_t i = 0; i < column.rows; i++)
            ((float *)column.values)[i * step] = (float)values[i];
    } else {
        for (int64_t i = 0; i < column.rows; i++) ((double *)column.values)[i * step] = values[i];
    }
}

/* Pack the next rows of A, each times the root of its weight. */
static phi_array pack_panel(const dense_job *job, void *memory, phi_range *left)
{
    const phi_gram *gram = job->gram;
    kept_rows kept;
    choose_rows(job, left, &kept);
    const int64_t count = kept.rows.count, width = kept.rows.x.columns;
    const phi_array panel = phi_row_major(job->arithmetic, memory, count, gram->order, job->stride);
    job->simd->pack(&kept.rows, gram->weights ? kept.roots : NULL,
                    phi_column_range(panel, 0, width));
    set_column(phi_column(panel, width), kept.roots);
    for (int64_t k = 0; k < gram->extra.columns; k++) {
        double values[PHI_GEMM_KC];
        for (int64_t i = 0; i < count; i++)
            values[i] = kept.roots[i] * *phi_doubles(gram->extra, kept.positions[i], k);
        set_column(phi_column(panel, width + 1 + k), values);
    }
    return panel;
}

/* The lower triangle of sums += terms, which may be taller than they are wide. */
static void add_triangle(const phi_simd *simd, phi_array sums, phi_array terms)
{
    for (int64_t j = 0; j < sums.columns; j++) {
        if (terms.row_step == 1) {
            simd->accumulate(phi_doubles(sums, j, j), 1, phi_block(terms, j, j, 1, 1).values,
                             sums.rows - j);
            continue;
        }
        for (int64_t i = j; i < sums.rows; i++)
            *phi_doubles(sums, i, j) += phi_element(terms, i, j);
    }
}

/* For a row-major range, the next panel's rows are prefetched during this product. */
static void multiply_small(const dense_job *job, phi_array panel, phi_range left, void *out)
{
    const phi_rows *rows = job->gram->rows;
    phi_syrk_job syrk = {panel.values, out, panel.rows, panel.columns, job->stride, out, 0};
    if (rows->x.layout == PHI_ROW_MAJOR && !rows->list && left.first < left.end) {
        syrk.ahead = phi_row_range(phi_matrix_array(&rows->x), rows->first + left.first, 1).values;
        syrk.ahead_bytes = job->panel_rows * rows->x.stride * phi_type_bytes(rows->x.type);
    }
    if (panel.rows > 0) job->simd->small_syrk(&syrk);
}

/* A part's columns in a round. All such ranges have equal areas of the triangle. */
static phi_range columns_of(const dense_job *job, int64_t round, int part)
{
    const int64_t parts = job->gram->team.parts;
    const double order = (double)job->gram->order, shares = (double)(job->rounds * parts);
    const double share = (double)(round * parts + part);
    return (phi_range){(int64_t)(order * (1 - sqrt(1 - share / shares))),
                       (int64_t)(order * (1 - sqrt(1 - (share + 1) / shares)))};
}

/* Where products accumulate: a buffer for small orders and for float32, else the sums
 * themselves. */
static phi_array pending_array(const dense_job *job, int part, phi_array sums)
{
    if (job->pending_at < 0) return sums;
    void *values = phi_scratch_of(&job->gram->team, part, job->pending_at);
    return job->small ? phi_row_major(job->arithmetic, values, sums.rows, sums.rows, job->stride)
                      : phi_array_of(PHI_MEMORY_HOST, PHI_F32, values, sums.rows, sums.columns);
}

/* Add panels to `pending`, the trailing rows of some columns, until FLOAT32_ROWS or the last
 * row. */
static void multiply_panels(const dense_job *job, int part, phi_range *left, phi_array pending)
{
    const phi_team *team = &job->gram->team;
    void *workspace = job->workspace_at < 0 ? NULL : phi_scratch_of(team, part, job->workspace_at);
    const int64_t most = job->arithmetic == PHI_F32 ? FLOAT32_ROWS : INT64_MAX;
    for (int64_t done = 0; left->first < left->end && done <= most - job->panel_rows;) {
        const phi_array panel = pack_panel(job, phi_scratch_of(team, part, job->panel_at), left);
        const phi_array a = phi_column_range(panel, panel.columns - pending.rows, pending.rows);
        const phi_product product = {.out = pending,
                                     .a = phi_transposed(a),
                                     .b = phi_column_range(a, 0, pending.columns),
                                     .alpha = 1,
                                     .beta = done > 0 || job->pending_at < 0,
                                     .lower = true};
        if (job->small)
            multiply_small(job, panel, *left, pending.values);
        else
            phi_serial_product(job->simd, product, workspace);
        done += panel.rows;
    }
}

static void add_dense_share(void *argument, int part)
{
    const dense_job *job = argument;
    const phi_gram *gram = job->gram;
    const phi_range own =
        job->by_columns ? columns_of(job, job->round, part) : (phi_range){0, gram->order};
    phi_range left = job->by_columns ? gram->piece : phi_gram_share(gram, part);
    if (own.first == own.end) return;
    const phi_array sums = phi_block(phi_gram_open_sums(gram, part), own.first, own.first,
                                     gram->order - own.first, own.end - own.first);
    const phi_array pending = pending_array(job, part, sums);
    const int64_t row_bytes = job->stride * phi_type_bytes(job->arithmetic);
    memset(phi_scratch_of(&gram->team, part, job->panel_at), 0,
           phi_min(job->panel_rows, left.end - left.first) * row_bytes);
    while (left.first < left.end) {
        if (job->small)
            memset(pending.values, 0, phi_round_up(gram->order, PHI_GEMM_MAX_NR) * row_bytes);
        multiply_panels(job, part, &left, pending);
        if (job->pending_at >= 0) add_triangle(job->simd, sums, pending);
    }
}

/* The size of the buffer of pending_array. */
static int64_t pending_cells(const dense_job *job)
{
    const phi_gram *gram = job->gram;
    if (job->small) return phi_round_up(gram->order, PHI_GEMM_MAX_NR) * job->stride;
    if (!job->by_columns) return gram->order * gram->order;
    int64_t most = 0;
    const int parts = gram->team.parts;
    for (int64_t share = 0; share < job->rounds * parts; share++) {
        const phi_range own = columns_of(job, share / parts, (int)(share % parts));
        most = phi_max(most, (gram->order - own.first) * (own.end - own.first));
    }
    return most;
}

static double row_seconds(const phi_backend *backend, const dense_job *job)
{
    const double order = (double)job->gram->order;
    return phi_gram_row_seconds(backend, job->arithmetic, order, order) / (double)job->rounds;
}

/* Enough rounds that a part's float32 buffer fits `bytes`, and that FLOAT32_ROWS rows do not delay
 * a pause. Every round packs the rows again, so time alone never narrows a part below 2 KC
 * columns. */
static void choose_rounds(const phi_backend *backend, dense_job *job, int64_t bytes)
{
    const int64_t order = job->gram->order, parts = job->gram->team.parts;
    const double pieces = FLOAT32_ROWS * row_seconds(backend, job) / (2 * PHI_PIECE_SECONDS);
    job->rounds = phi_max(phi_min((int64_t)pieces, order / (2 * PHI_GEMM_KC * parts)), 1);
    while (job->arithmetic == PHI_F32 && job->rounds * parts < order &&
           pending_cells(job) * (int64_t)sizeof(float) > bytes)
        job->rounds += job->rounds / 4 + 1;
}

static void plan_dense(const phi_backend *backend, dense_job *job)
{
    phi_team *team = &job->gram->team;
    const int64_t order = job->gram->order, share = phi_scratch_budget(backend) / team->parts;
    const int64_t square_bytes = order * order * (int64_t)sizeof(double);
    job->small = order <= SMALL_ORDER && 4 * square_bytes <= share;
    job->by_columns = !job->small && (order >= LARGE_ORDER || 3 * square_bytes > share);
    if (job->by_columns) choose_rounds(backend, job, share / 2);
    job->simd = phi_host_simd(backend, job->arithmetic);
    team->flush_subnormals = job->arithmetic == PHI_F32;

    /* A stride of an odd number of cache lines avoids conflict misses down a column. */
    const int64_t bytes = phi_type_bytes(job->arithmetic);
    const int64_t row_bytes = (phi_divide_up(order * bytes, PHI_CACHE_LINE) | 1) * PHI_CACHE_LINE;
    job->stride = row_bytes / bytes;
    const int64_t wanted = job->small ? SMALL_PANEL_ROWS : PHI_GEMM_KC;
    job->panel_rows = phi_min(wanted, phi_max(share / 6 / row_bytes, 1));
    job->panel_at = phi_reserve(team, job->panel_rows * row_bytes);
    if (job->small || job->arithmetic == PHI_F32)
        job->pending_at = phi_reserve(team, pending_cells(job) * bytes);
    const int64_t workspace =
        job->small ? 0 : phi_product_workspace(job->simd, order, job->panel_rows);
    if (workspace > 0 && workspace <= share / 4) job->workspace_at = phi_reserve(team, workspace);
    if (!job->by_columns) phi_gram_reserve_sums(backend, job->gram);
}

static phi_status gram_of_dense(phi_backend *backend, phi_gram *gram, phi_type arithmetic)
{
    dense_job job = {
        .gram = gram, .arithmetic = arithmetic, .rounds = 1, .pending_at = -1, .workspace_at = -1};
    /* Limit the parts now: dropping one later would widen the others' columns and their buffers. */
    const int64_t min_bytes = 8 * (gram->order + PHI_CACHE_LINE) * (int64_t)sizeof(double);
    gram->team.parts =
        (int)phi_max(phi_min(gram->team.parts, phi_scratch_budget(backend) / min_bytes), 1);
    plan_dense(backend, &job);
    PHI_TRY(phi_acquire_scratch(backend, &gram->team));
    const int64_t min_rows = job.by_columns ? FLOAT32_ROWS : job.panel_rows * gram->team.parts;
    for (job.round = 0; job.round < job.rounds; job.round++)
        PHI_TRY(phi_gram_run_pieces(backend, gram, row_seconds(backend, &job), min_rows,
                                    add_dense_share, &job));
    return PHI_OK;
}

phi_status phi_host_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                         phi_array extra, phi_type arithmetic, phi_array out)
{
    PHI_TRY(phi_check_blas_size(backend, out));
    if (rows->count == 0) return PHI_OK;
    phi_gram gram = {.rows = rows,
                     .weights = weights,
                     .extra = extra.values ? extra : phi_no_array(),
                     .out = out,
                     .order = out.rows,
                     .sums_at = -1};
    const double order = (double)gram.order, entries = phi_gram_entries(&gram);
    const bool sparse =
        rows->x.layout == PHI_CSR && phi_gram_stays_sparse(arithmetic, entries, order);
    const double cycles =
        (double)rows->count * (sparse ? entries * entries : order * (order / 24 + 1) + 16);
    /* A part's work must exceed the cost of clearing and adding its private triangle. */
    const int64_t worthwhile = (int64_t)fmin(cycles / (2 * order * order), PHI_MAX_PARTS);
    gram.team.parts = (int)phi_max(phi_min(phi_parts_for(backend, cycles), worthwhile), 1);
    PHI_TRY(sparse ? phi_gram_of_sparse(backend, &gram)
                   : gram_of_dense(backend, &gram, arithmetic));
    for (int part = 0; gram.sums_at >= 0 && part < gram.team.parts; part++) {
        const double *sums = phi_scratch_of(&gram.team, part, gram.sums_at);
        add_triangle(phi_host_simd(backend, PHI_F64), out,
                     phi_host_array(sums, gram.order, gram.order));
    }
    return PHI_OK;
}
