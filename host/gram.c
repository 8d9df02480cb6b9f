/* Weighted Gram matrices of A = [Z 1 extra]. Each part sums its own rows into its own triangle:
 * dense rows a packed panel at a time, and sparse ones by outer products. */
#include "host/host.h"

#include <math.h>

enum {
    PANEL_ROWS = 256,
    SMALL_PANEL_ROWS = 128,
    SMALL_ORDER = 160,   /* up to here our register tiles beat syrk, which packs the panel again */
    LARGE_ORDER = 2048,  /* from here the threads share one triangle, inside syrk */
    FLOAT32_ROWS = 2048, /* the most that are summed in float32 */
    SPARSE_RATIO = 4     /* outer products win if a row has under 1 cell in so many */
};

typedef struct entry {
    int64_t column;
    double value;
} entry;

typedef struct gram_job {
    const phi_simd *simd;
    const phi_rows *rows;
    const double *weights;
    phi_array extra, out;
    phi_type arithmetic;
    int64_t order, stride, panel_rows;
    int blas_threads;
    phi_team team;
    int64_t sums_at, panel_at, product_at; /* offsets in a part's scratch space */
} gram_job;

static double weight_of(const gram_job *job, int64_t row)
{
    return job->weights ? job->weights[row] : 1;
}

/* A lone part adds straight to the result. */
static phi_array open_sums(const gram_job *job, int part)
{
    if (job->team.parts == 1) return job->out;
    double *sums = phi_scratch_of(&job->team, part, job->sums_at);
    return phi_host_array(memset(sums, 0, job->order * job->order * sizeof(double)), job->order,
                          job->order);
}

/* ---- Sparse rows */

/* Insert among entries that ascend by column. Most rows come in order. */
static void insert(entry *entries, int64_t count, entry added)
{
    for (; count > 0 && entries[count - 1].column > added.column; count--)
        entries[count] = entries[count - 1];
    entries[count] = added;
}

/* Room for one row of A, without its zeros. */
typedef struct sparse_row {
    entry *entries;
    int64_t *shifted, shifted_count; /* the columns whose shift is not 0 */
    double *dense; /* a cell for each column; only the shifted are used, and are left 0 */
} sparse_row;

static int64_t list_entries(const gram_job *job, int64_t position, const sparse_row *row)
{
    const phi_rows *rows = job->rows;
    const phi_range cells = phi_stored_cells(&rows->x, phi_row_number(rows, position));
    int64_t count = 0;
    for (int64_t at = cells.first; at < cells.end; at++) {
        const entry cell = {phi_stored_column(&rows->x, at), phi_stored_value(&rows->x, at)};
        if (rows->shift && rows->shift[cell.column] != 0)
            row->dense[cell.column] = cell.value;
        else
            insert(row->entries, count++, cell);
    }
    for (int64_t i = 0; rows->shift && i < row->shifted_count; i++) {
        const int64_t column = row->shifted[i];
        insert(row->entries, count++, (entry){column, row->dense[column] - rows->shift[column]});
        row->dense[column] = 0;
    }
    for (int64_t i = 0; rows->scale && i < count; i++)
        row->entries[i].value *= rows->scale[row->entries[i].column];
    row->entries[count++] = (entry){rows->x.columns, 1};
    for (int64_t k = 0; k < job->extra.columns; k++)
        row->entries[count++] =
            (entry){rows->x.columns + 1 + k, phi_element(job->extra, position, k)};
    return count;
}

/* Two columns at a time share each load of an entry. */
static void add_outer_product(phi_array sums, const entry *entries, int64_t count, double weight)
{
    int64_t a = 0;
    for (; a + 1 < count; a += 2) {
        double *first = phi_doubles(sums, 0, entries[a].column);
        double *second = phi_doubles(sums, 0, entries[a + 1].column);
        const double first_factor = weight * entries[a].value,
                     second_factor = weight * entries[a + 1].value;
        first[entries[a].column] += first_factor * entries[a].value;
        for (int64_t b = a + 1; b < count; b++) {
            const entry other = entries[b];
            first[other.column] += first_factor * other.value;
            second[other.column] += second_factor * other.value;
        }
    }
    if (a < count)
        *phi_doubles(sums, entries[a].column, entries[a].column) +=
            weight * entries[a].value * entries[a].value;
}

static void add_sparse_share(void *argument, int part)
{
    const gram_job *job = argument;
    const phi_rows *rows = job->rows;
    sparse_row row = {.entries = phi_scratch_of(&job->team, part, job->panel_at)};
    row.shifted = (int64_t *)(row.entries + job->order);
    row.dense = memset(row.shifted + job->order, 0, job->order * sizeof(double));
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++) {
        if (rows->shift[j] != 0) row.shifted[row.shifted_count++] = j;
    }
    const phi_array sums = open_sums(job, part);
    const phi_range share = phi_share_of(&job->team, part, rows->count);
    for (int64_t i = share.first; i < share.end; i++) {
        const double weight = weight_of(job, phi_row_number(rows, i));
        if (weight != 0) add_outer_product(sums, row.entries, list_entries(job, i, &row), weight);
    }
}

/* ---- Dense panels */

/* Pack the next rows of A whose weight is not 0, each times the root of its weight. */
static phi_array pack_panel(const gram_job *job, void *memory, phi_range *left)
{
    int64_t numbers[PANEL_ROWS], count = 0;
    double roots[PANEL_ROWS];
    phi_array panel = phi_row_major(job->arithmetic, memory, 0, job->order, job->stride);
    const int64_t width = job->rows->x.columns;
    for (; left->first < left->end && count < job->panel_rows; left->first++) {
        numbers[count] = phi_row_number(job->rows, left->first);
        const double weight = weight_of(job, numbers[count]);
        if (weight == 0) continue;
        const double root = roots[count] = job->weights ? sqrt(weight) : 1;
        phi_set_element(panel, count, width, root);
        for (int64_t k = 0; k < job->extra.columns; k++)
            phi_set_element(panel, count, width + 1 + k,
                            root * phi_element(job->extra, left->first, k));
        count++;
    }
    phi_rows kept = *job->rows;
    kept.list = numbers;
    kept.count = panel.rows = count;
    job->simd->pack(&kept, job->weights ? roots : NULL, phi_column_range(panel, 0, width));
    return panel;
}

static void multiply_in_registers(const gram_job *job, phi_array panel, phi_array product)
{
    const int64_t step = job->simd->panel;
    for (int64_t first = 0; first < job->order; first += step) {
        const phi_measure_job tiles = {.measure = PHI_DOT_PRODUCT,
                                       .rows = phi_min(first + step, job->order),
                                       .columns = phi_min(step, job->order - first),
                                       .depth = panel.rows,
                                       .a = panel.values,
                                       .b = phi_column(panel, first).values,
                                       .a_row_step = 1,
                                       .a_depth_step = job->stride,
                                       .b_depth_step = job->stride,
                                       .out = phi_row_range(product, first, 1).values,
                                       .out_row_step = job->stride};
        job->simd->measure(&tiles);
    }
}

static void add_triangle(const phi_simd *simd, phi_array sums, phi_array terms)
{
    for (int64_t j = 0; j < sums.columns; j++)
        simd->accumulate(phi_doubles(sums, j, j), 1, phi_block(terms, j, j, 1, 1).values,
                         sums.rows - j);
}

static void add_by_syrk(const gram_job *job, phi_array sums, phi_array panel, double beta)
{
    const bool shared = job->blas_threads > 1;
    const phi_blas_call call =
        phi_begin_blas(job->blas_threads, shared && job->arithmetic == PHI_F32);
    phi_blas_syrk(sums, 1, phi_transposed(panel), beta);
    phi_end_blas(call);
}

static void add_dense_share(void *argument, int part)
{
    const gram_job *job = argument;
    const phi_array sums = open_sums(job, part);
    const phi_array product = phi_transposed(
        phi_row_major(job->arithmetic, phi_scratch_of(&job->team, part, job->product_at),
                      job->order, job->order, job->stride));
    void *memory = phi_scratch_of(&job->team, part, job->panel_at);
    phi_range left = phi_share_of(&job->team, part, job->rows->count);
    memset(memory, 0,
           phi_min(job->panel_rows, left.end - left.first) * job->stride *
               phi_type_bytes(job->arithmetic));
    for (int64_t pending = 0; left.first < left.end;) {
        const phi_array panel = pack_panel(job, memory, &left);
        if (job->order <= SMALL_ORDER) {
            multiply_in_registers(job, panel, product);
            add_triangle(job->simd, sums, product);
        } else if (job->arithmetic == PHI_F64) {
            add_by_syrk(job, sums, panel, 1);
        } else {
            add_by_syrk(job, product, panel, pending > 0);
            pending += panel.rows;
            if (pending + job->panel_rows <= FLOAT32_ROWS && left.first < left.end) continue;
            add_triangle(job->simd, sums, product);
            pending = 0;
        }
    }
}

static void plan_dense(const phi_backend *backend, gram_job *job)
{
    const int64_t budget = phi_scratch_budget(backend), order = job->order;
    if (order > SMALL_ORDER && order * order * (int64_t)sizeof(float) > budget / 2)
        job->arithmetic = PHI_F64;
    job->simd = phi_host_simd(backend, job->arithmetic);
    /* An odd number of cache lines in a row spreads a column over the whole cache. */
    const int64_t bytes = phi_type_bytes(job->arithmetic);
    const int64_t lines =
        phi_divide_up(phi_round_up(order, job->simd->panel) * bytes, PHI_CACHE_LINE) | 1;
    job->stride = lines * PHI_CACHE_LINE / bytes;
    const int64_t fitting = phi_max(budget / 4 / job->team.parts / (job->stride * bytes), 1);
    job->panel_rows = phi_min(order <= SMALL_ORDER ? SMALL_PANEL_ROWS : PANEL_ROWS, fitting);
    job->panel_at = phi_reserve(&job->team, job->panel_rows * job->stride * bytes);
    if (order <= SMALL_ORDER || job->arithmetic == PHI_F32)
        job->product_at =
            phi_reserve(&job->team, phi_round_up(order, PHI_TILE_ROWS) * job->stride * bytes);
}

/* ---- Both */

static double entries_per_row(const gram_job *job)
{
    const phi_rows *rows = job->rows;
    double entries = phi_cells_per_row(&rows->x) + 1 + (double)job->extra.columns;
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++) entries += rows->shift[j] != 0;
    return entries;
}

/* Give each part a triangle; or, if they are too large, leave one part, whose syrk has threads. */
static void plan_parts(const phi_backend *backend, gram_job *job, bool sparse)
{
    phi_team *team = &job->team;
    const int64_t sums_bytes =
        phi_round_up(job->order * job->order * (int64_t)sizeof(double), PHI_CACHE_LINE);
    const int64_t fitting = phi_scratch_budget(backend) / (team->part_bytes + sums_bytes);
    const bool share_one = !sparse && job->order > SMALL_ORDER && team->parts > 1 &&
                           (job->order >= LARGE_ORDER || fitting < team->parts);
    job->blas_threads = share_one ? (int)phi_min(backend->traits.threads, PHI_MAX_PARTS) : 1;
    team->parts = share_one ? 1 : (int)phi_max(phi_min(team->parts, fitting), 1);
    team->flush_subnormals = !sparse && !share_one && job->arithmetic == PHI_F32;
    if (team->parts > 1) job->sums_at = phi_reserve(team, sums_bytes);
}

phi_status phi_host_gram(phi_backend *backend, const phi_rows *rows, const double *weights,
                         phi_array extra, phi_type arithmetic, phi_array out)
{
    PHI_TRY(phi_check_blas_size(backend, out));
    if (rows->count == 0) return PHI_OK;
    gram_job job = {.rows = rows,
                    .weights = weights,
                    .extra = extra.values ? extra : phi_no_array(),
                    .out = out,
                    .arithmetic = arithmetic,
                    .order = out.rows};
    const double order = (double)job.order, entries = entries_per_row(&job);
    const bool sparse = rows->x.layout == PHI_CSR && SPARSE_RATIO * entries < order;
    const double cycles =
        (double)rows->count * (sparse ? entries * entries : order * (order / 16 + 2));
    /* A part must do more than clear its triangle and add it to the others. */
    const int64_t worthwhile = (int64_t)fmin(cycles / (2 * order * order), PHI_MAX_PARTS);
    job.team.parts = (int)phi_max(phi_min(phi_parts_for(backend, cycles), worthwhile), 1);
    if (sparse)
        job.panel_at = phi_reserve(
            &job.team, job.order * (int64_t)(sizeof(entry) + sizeof(int64_t) + sizeof(double)));
    else
        plan_dense(backend, &job);
    plan_parts(backend, &job, sparse);
    PHI_TRY(phi_equip(backend, &job.team));
    phi_run_parts(&job.team, sparse ? add_sparse_share : add_dense_share, &job);
    for (int part = 0; job.team.parts > 1 && part < job.team.parts; part++) {
        const double *sums = phi_scratch_of(&job.team, part, job.sums_at);
        add_triangle(phi_host_simd(backend, PHI_F64), out,
                     phi_host_array(sums, job.order, job.order));
    }
    return PHI_OK;
}
