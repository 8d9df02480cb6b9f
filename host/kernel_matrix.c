/* Operations on a kernel matrix K, whose tiles (kernel_tiles.h) are used while still in the cache:
 *
 *     kernel_tile      out = K
 *     kernel_product   out += K v
 *     kernel_normal    out += [K 1]' W ([K 1] v - targets)
 *
 * Sums are float64, except for short partial sums of float32 tiles. */
#include "core/scalar_math.h"
#include "host/kernel_tiles.h"

#include <limits.h>
#include <math.h>

enum {
    /* The most terms in a float32 sum. Fewer round less, but are converted to float64 more
     * often. */
    F32_TERMS = 2 * PHI_GEMM_KC + 64,
    /* Vectors converted at once. More repack a tile less often, but take scratch space. */
    F32_VECTORS = 128
};

typedef struct kernel_job kernel_job;

/* A tile and its position in K. */
typedef struct placed_tile {
    phi_array values;
    int64_t row, column;
} placed_tile;

struct kernel_job {
    phi_kernel_tiles plan;
    phi_team team;
    void (*consume)(const kernel_job *, const phi_kernel_tiles *, placed_tile, phi_array out);
    bool upper;      /* only tiles from the diagonal on are made */
    bool by_columns; /* the parts divide the column blocks, not the row blocks */
    bool own_sums;   /* each part adds to a copy of `out` */
    phi_array v, out;
    const double *weights;
    phi_array targets;
    int64_t tile_stride, tile_at, sums_at, residuals_at, squares_at;
    int64_t f32_at, f32_vectors; /* workspace for float32 vectors and products */
    phi_range rows, columns;     /* of the piece between two pauses */
};

static bool suits_gemm(const kernel_job *job, phi_array tile, phi_array v, phi_array out)
{
    return v.columns >= PHI_TILE_GEMM_COLUMNS && (tile.type == PHI_F64 || job->f32_vectors > 0) &&
           phi_max(phi_max(v.column_step, out.column_step), tile.row_step) <= INT_MAX;
}

/* to = from / unit, for a power of two that keeps it within float32's range. Returns the unit. */
static double scale_to_float32(float *to, const double *from, int64_t count)
{
    double largest = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) largest = fabs(from[i]) > largest ? fabs(from[i]) : largest;
    const double unit = isnormal(largest) ? ldexp(1, ilogb(largest)) : 1, factor = 1 / unit;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] = (float)(from[i] * factor);
    return unit;
}

/* out += a v, for a float32 a of at most F32_TERMS rows and columns. */
static void multiply_in_float32(const kernel_job *job, const phi_kernel_tiles *tiles, phi_array a,
                                phi_array v, phi_array out)
{
    float *workspace = (float *)(tiles->scratch + job->f32_at),
          *sums = workspace + v.rows * v.columns;
    double units[F32_VECTORS];
    for (int64_t k = 0; k < v.columns; k++)
        units[k] = scale_to_float32(workspace + k * v.rows, phi_doubles(v, 0, k), v.rows);
    const phi_product product = {
        .out = phi_array_of(PHI_MEMORY_HOST, PHI_F32, sums, out.rows, out.columns),
        .a = a,
        .b = phi_array_of(PHI_MEMORY_HOST, PHI_F32, workspace, v.rows, v.columns),
        .alpha = 1};
    phi_serial_product(tiles->simd, product, phi_tile_workspace(tiles));
    for (int64_t k = 0; k < v.columns; k++)
        tiles->simd->accumulate(phi_doubles(out, 0, k), units[k], sums + k * out.rows, out.rows);
}

/* out += a v, where a is a tile or its transpose. */
static void multiply_by_gemm(const kernel_job *job, const phi_kernel_tiles *tiles, phi_array a,
                             phi_array v, phi_array out)
{
    if (a.type == PHI_F64) {
        phi_serial_product(tiles->simd, (phi_product){out, a, v, 1, 1, false},
                           phi_tile_workspace(tiles));
        return;
    }
    for (int64_t k = 0; k < v.columns; k += job->f32_vectors) {
        const int64_t vectors = phi_min(job->f32_vectors, v.columns - k);
        for (int64_t i = 0; i < a.rows; i += F32_TERMS) {
            for (int64_t j = 0; j < a.columns; j += F32_TERMS) {
                const phi_array block = phi_block(a, i, j, phi_min(F32_TERMS, a.rows - i),
                                                  phi_min(F32_TERMS, a.columns - j));
                multiply_in_float32(job, tiles, block, phi_block(v, j, k, block.columns, vectors),
                                    phi_block(out, i, k, block.rows, vectors));
            }
        }
    }
}

static phi_row_batch batch_of(phi_array tile)
{
    phi_row_batch batch = {.rows = {.x = phi_dense(tile.type, tile.values, tile.rows, tile.columns),
                                    .count = tile.rows},
                           .cached = true};
    batch.rows.x.stride = tile.row_step;
    return batch;
}

/* out += tile v. */
static void multiply(const kernel_job *job, const phi_kernel_tiles *tiles, phi_array tile,
                     phi_array v, phi_array out)
{
    if (suits_gemm(job, tile, v, out)) {
        multiply_by_gemm(job, tiles, tile, v, out);
        return;
    }
    const phi_row_batch batch = batch_of(tile);
    for (int64_t k = 0; k < v.columns; k++)
        tiles->simd_f64->scores(&batch, phi_doubles(v, 0, k), phi_doubles(out, 0, k));
}

/* out += tile' v. */
static void multiply_transposed(const kernel_job *job, const phi_kernel_tiles *tiles,
                                phi_array tile, phi_array v, phi_array out)
{
    if (suits_gemm(job, tile, v, out)) {
        multiply_by_gemm(job, tiles, phi_transposed(tile), v, out);
        return;
    }
    const phi_row_batch batch = batch_of(tile);
    for (int64_t k = 0; k < v.columns; k++) {
        if (tile.type == PHI_F32)
            tiles->simd->tile_adjoint(tile, phi_doubles(v, 0, k), phi_doubles(out, 0, k));
        else
            tiles->simd_f64->adjoint(&batch, phi_doubles(v, 0, k), phi_doubles(out, 0, k));
    }
}

/* A part's sums, which are zeroed unless they carry on from an earlier piece. */
static phi_array sums_of(const kernel_job *job, int part, int64_t offset, int64_t rows,
                         int64_t columns, bool carried)
{
    void *values = phi_scratch_of(&job->team, part, offset);
    if (!carried) memset(values, 0, rows * columns * sizeof(double));
    return phi_host_array(values, rows, columns);
}

static bool is_resumed(const kernel_job *job)
{
    return job->rows.first > 0 || job->columns.first > 0;
}

static phi_array tile_of(const kernel_job *job, int part, int64_t rows, int64_t columns)
{
    return phi_row_major(job->plan.type, phi_scratch_of(&job->team, part, job->tile_at), rows,
                         columns, job->tile_stride);
}

/* Blocks are assigned to parts cyclically, which balances a triangle. */
static void sweep_tiles(void *argument, int part)
{
    const kernel_job *job = argument;
    phi_kernel_tiles tiles = phi_begin_tiles(&job->plan, &job->team, part);
    const phi_array out = job->own_sums ? sums_of(job, part, job->sums_at, job->out.rows,
                                                  job->out.columns, is_resumed(job))
                                        : job->out;
    const int64_t row_block = tiles.block_rows, column_block = tiles.block_columns;
    const int column_parts = job->by_columns ? job->team.parts : 1;
    const int row_parts = job->by_columns ? 1 : job->team.parts;
    for (int64_t column = job->columns.first + part % column_parts * column_block;
         column < job->columns.end; column += column_parts * column_block) {
        const int64_t width = phi_min(column_block, tiles.columns.count - column);
        const int64_t end = phi_min(job->rows.end, job->upper ? column + width : INT64_MAX);
        phi_load_columns(&tiles, column, width);
        for (int64_t row = job->rows.first + part % row_parts * row_block; row < end;
             row += row_parts * row_block) {
            const int64_t skip = job->upper ? phi_max(row - column, 0) : 0;
            const phi_array tile =
                tile_of(job, part, phi_min(row_block, tiles.rows.count - row), width);
            phi_fill_tile(&tiles, row, skip, tile);
            job->consume(
                job, &tiles,
                (placed_tile){phi_column_range(tile, skip, width - skip), row, column + skip}, out);
        }
    }
}

/* `wanted` rounded down to whole units: at least one, and no more than cover `count`. */
static int64_t whole_units(double wanted, int64_t unit, int64_t count)
{
    return unit *
           phi_max((int64_t)fmin(wanted / (double)unit, (double)phi_divide_up(count, unit)), 1);
}

/* Run the task over K in pieces, with phi_pause between them. A piece has equally many blocks for
 * each part. */
static phi_status run_pieces(phi_backend *backend, kernel_job *job, phi_task *task, bool whole_rows)
{
    const phi_kernel_tiles *plan = &job->plan;
    const int64_t n = plan->rows.count, m = phi_max(plan->columns.count, 1),
                  parts = job->team.parts;
    const double seconds = phi_value_seconds(backend, plan, job->v.columns);
    const double values = PHI_PIECE_SECONDS / seconds;
    const int64_t width = whole_rows
                              ? m
                              : whole_units(values / (double)n,
                                            plan->block_columns * (job->by_columns ? parts : 1), m);
    const int64_t height = whole_units(values / (double)phi_min(width, m),
                                       plan->block_rows * (job->by_columns ? 1 : parts), n);
    for (int64_t column = 0; column < m; column += width) {
        job->columns = (phi_range){column, phi_min(column + width, m)};
        for (int64_t row = 0; row < (job->upper ? job->columns.end : n); row += height) {
            job->rows = (phi_range){row, phi_min(row + height, n)};
            PHI_TRY(phi_pause(backend, seconds * (double)(job->rows.end - row) *
                                           (double)(job->columns.end - column)));
            phi_run_parts(&job->team, task, job);
        }
    }
    return PHI_OK;
}

static int parts_for(const phi_backend *backend, const phi_tile_request *request)
{
    return phi_parts_for(backend, phi_kernel_cycles(request->rows, request->columns));
}

/* Plan the tiles within what remains of each part's scratch budget. */
static void plan_job(const phi_backend *backend, kernel_job *job, phi_tile_request request)
{
    const int64_t share = phi_scratch_budget(backend) / job->team.parts;
    request.product_columns = job->v.columns >= PHI_TILE_GEMM_COLUMNS ? job->v.columns : 0;
    if (request.arithmetic == PHI_F32) {
        const int64_t column_bytes = 2 * F32_TERMS * (int64_t)sizeof(float);
        job->f32_vectors =
            phi_min(phi_min(request.product_columns, F32_VECTORS), share / 4 / column_bytes);
        job->f32_at = phi_reserve(&job->team, job->f32_vectors * column_bytes);
    }
    request.shares_rows = !request.whole_rows && !job->by_columns;
    request.bytes = share - job->team.part_bytes;
    job->plan = phi_plan_tiles(backend, &request, &job->team);
    const phi_kernel_tiles *plan = &job->plan;
    job->tile_stride =
        phi_tile_stride(plan, request.whole_rows ? plan->columns.count : plan->block_columns);
    job->tile_at =
        phi_reserve(&job->team, plan->block_rows * job->tile_stride * phi_type_bytes(plan->type));
}

/* With few rows, packing the columns is most of the work, so parts should not each repeat it. */
static bool prefers_column_split(const kernel_job *job, const phi_tile_request *request)
{
    enum { FEW_ROWS = 256 };
    return request->rows->count < FEW_ROWS * job->team.parts &&
           request->columns->count > 4 * request->rows->count;
}

/* ---- kernel_tile. A row-major tile of K' is a column-major one of K. */

static void store_tile(const kernel_job *job, const phi_kernel_tiles *tiles, placed_tile tile,
                       phi_array out)
{
    (void)job;
    (void)tiles;
    const phi_array values = phi_transposed(tile.values);
    phi_serial_copy(phi_block(out, tile.column, tile.row, values.rows, values.columns), values);
}

/* Whether `one` must be the plan's `rows`, the only side that can stay sparse on its own. */
static bool is_sparser(const phi_rows *one, const phi_rows *other)
{
    return phi_suits_sparse_tiles(phi_host_shape(one)) &&
           !phi_suits_sparse_tiles(phi_host_shape(other));
}

phi_status phi_host_kernel_tile(phi_backend *backend, const phi_kernel_function *kernel,
                                const phi_rows *left, const phi_rows *right, bool lower,
                                phi_array out)
{
    /* For rows with fewer cells, computing a value is faster than copying it across the
     * diagonal. */
    enum { CELLS_OF_A_COPY = 48 };
    if (left->count == 0 || right->count == 0) return PHI_OK;
    const bool mirrored = !lower && left == right && phi_cells_per_row(&left->x) > CELLS_OF_A_COPY;
    const bool swapped = is_sparser(left, right);
    const phi_tile_request request = {.kernel = kernel,
                                      .rows = swapped ? left : right,
                                      .columns = swapped ? right : left,
                                      .arithmetic = out.type};
    kernel_job job = {.team.parts = parts_for(backend, &request),
                      .consume = store_tile,
                      .upper = lower || mirrored,
                      .out = swapped ? phi_transposed(out) : out};
    job.by_columns = prefers_column_split(&job, &request);
    plan_job(backend, &job, request);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    PHI_TRY(run_pieces(backend, &job, sweep_tiles, false));
    return mirrored ? phi_host_fill_upper(backend, out, true) : PHI_OK;
}

/* ---- kernel_product */

static void add_product(const kernel_job *job, const phi_kernel_tiles *tiles, placed_tile tile,
                        phi_array out)
{
    multiply(job, tiles, tile.values, phi_row_range(job->v, tile.column, tile.values.columns),
             phi_row_range(out, tile.row, tile.values.rows));
}

static void add_transposed_product(const kernel_job *job, const phi_kernel_tiles *tiles,
                                   placed_tile tile, phi_array out)
{
    multiply_transposed(job, tiles, tile.values, phi_row_range(job->v, tile.row, tile.values.rows),
                        phi_row_range(out, tile.column, tile.values.columns));
}

/* The square on the diagonal is computed whole. The rest of the tile also serves as its
 * transpose. */
static void add_symmetric_product(const kernel_job *job, const phi_kernel_tiles *tiles,
                                  placed_tile tile, phi_array out)
{
    add_product(job, tiles, tile, out);
    const int64_t square = phi_max(tile.row + tile.values.rows - tile.column, 0);
    if (square >= tile.values.columns) return;
    tile.values = phi_column_range(tile.values, square, tile.values.columns - square);
    tile.column += square;
    add_transposed_product(job, tiles, tile, out);
}

phi_status phi_host_kernel_product(phi_backend *backend, const phi_kernel_function *kernel,
                                   const phi_rows *left, const phi_rows *right, phi_array v,
                                   phi_type arithmetic, phi_array out)
{
    /* So few columns would leave SIMD lanes idle, so the two sides are swapped. */
    enum { TOO_FEW_FOR_VECTORS = 64 };
    if (left->count == 0 || right->count == 0 || v.columns == 0) return PHI_OK;
    phi_tile_request request = {
        .kernel = kernel, .rows = left, .columns = right, .arithmetic = arithmetic};
    kernel_job job = {
        .team.parts = parts_for(backend, &request), .consume = add_product, .v = v, .out = out};
    const int64_t sums_bytes = out.rows * out.columns * (int64_t)sizeof(double);
    const bool alone = job.team.parts == 1;
    const bool sums_fit = alone || job.team.parts * sums_bytes <= phi_scratch_budget(backend) / 2;
    if (left == right && sums_fit) {
        job.consume = add_symmetric_product;
        job.upper = true;
        job.own_sums = !alone;
    } else if (is_sparser(right, left) ||
               (right->count < TOO_FEW_FOR_VECTORS && left->count > right->count &&
                !is_sparser(left, right))) {
        request.rows = right;
        request.columns = left;
        job.consume = add_transposed_product;
        job.by_columns = true;
    } else {
        job.own_sums = job.by_columns = !alone && sums_fit && prefers_column_split(&job, &request);
    }
    if (job.own_sums) job.sums_at = phi_reserve(&job.team, sums_bytes);
    plan_job(backend, &job, request);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    PHI_TRY(run_pieces(backend, &job, sweep_tiles, false));
    if (job.own_sums) phi_add_parts(backend, &job.team, job.sums_at, out);
    return PHI_OK;
}

/* ---- kernel_normal. Whole rows of K are kept between their two products. */

static void fill_whole_rows(phi_kernel_tiles *tiles, int64_t row, phi_array tile)
{
    for (int64_t column = 0; column < tile.columns; column += tiles->block_columns) {
        const int64_t width = phi_min(tiles->block_columns, tile.columns - column);
        if (tiles->column_block.count != tile.columns) phi_load_columns(tiles, column, width);
        phi_fill_tile(tiles, row, 0, phi_column_range(tile, column, width));
    }
}

/* Turn K v into weighted residuals, and add them to the intercept's sums and to the squares. */
static void weight_residuals(const kernel_job *job, int64_t row, phi_array residuals,
                             phi_array sums, phi_array squares)
{
    const int64_t last = job->v.rows - 1;
    for (int64_t k = 0; k < residuals.columns; k++) {
        for (int64_t i = 0; i < residuals.rows; i++) {
            const double weight =
                job->weights ? job->weights[phi_row_number(&job->plan.rows, row + i)] : 1;
            const double target = job->targets.values ? phi_element(job->targets, row + i, k) : 0;
            double *entry = phi_doubles(residuals, i, k);
            const double residual =
                weight == 0 ? 0 : *entry + phi_element(job->v, last, k) - target;
            *entry = weight * residual;
            *phi_doubles(sums, last, k) += *entry;
            *phi_doubles(squares, 0, k) += *entry * residual;
        }
    }
}

static void normal_of_share(void *argument, int part)
{
    const kernel_job *job = argument;
    const int64_t width = job->plan.columns.count, columns = job->v.columns;
    phi_kernel_tiles tiles = width > 0 ? phi_begin_tiles(&job->plan, &job->team, part) : job->plan;
    const phi_array sums = sums_of(job, part, job->sums_at, width + 1, columns, is_resumed(job));
    const phi_array squares = sums_of(job, part, job->squares_at, 1, columns, is_resumed(job));
    const phi_range share = phi_share_of(&job->team, part, job->rows.end - job->rows.first);
    const int64_t end = job->rows.first + share.end;
    for (int64_t row = job->rows.first + share.first; row < end; row += tiles.block_rows) {
        const phi_array tile = tile_of(job, part, phi_min(tiles.block_rows, end - row), width);
        const phi_array residuals =
            sums_of(job, part, job->residuals_at, tile.rows, columns, false);
        fill_whole_rows(&tiles, row, tile);
        multiply(job, &tiles, tile, phi_row_range(job->v, 0, width), residuals);
        weight_residuals(job, row, residuals, sums, squares);
        for (int64_t i = 0; job->weights && i < tile.rows; i++) {
            if (job->weights[phi_row_number(&tiles.rows, row + i)] == 0)
                memset(phi_row_range(tile, i, 1).values, 0, width * phi_type_bytes(tile.type));
        }
        multiply_transposed(job, &tiles, tile, residuals, phi_row_range(sums, 0, width));
    }
}

phi_status phi_host_kernel_normal(phi_backend *backend, const phi_kernel_function *kernel,
                                  const phi_rows *left, const phi_rows *right,
                                  const double *weights, phi_array v, phi_array targets,
                                  phi_type arithmetic, phi_array out, phi_array squares)
{
    if (left->count == 0 || v.columns == 0) return PHI_OK;
    const phi_tile_request request = {.kernel = kernel,
                                      .rows = left,
                                      .columns = right,
                                      .arithmetic = arithmetic,
                                      .whole_rows = true};
    kernel_job job = {
        .team.parts = parts_for(backend, &request), .v = v, .weights = weights, .targets = targets};
    const int64_t row_bytes = v.columns * (int64_t)sizeof(double);
    job.sums_at = phi_reserve(&job.team, v.rows * row_bytes);
    job.squares_at = phi_reserve(&job.team, row_bytes);
    plan_job(backend, &job, request);
    job.residuals_at = phi_reserve(&job.team, job.plan.block_rows * row_bytes);
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    PHI_TRY(run_pieces(backend, &job, normal_of_share, true));
    phi_add_parts(backend, &job.team, job.sums_at, out);
    if (squares.values) phi_add_parts(backend, &job.team, job.squares_at, squares);
    return PHI_OK;
}

/* ---- kernel_diagonal */

/* `dense` is a workspace of one row, which unshifted CSR rows do not need. */
static double squared_norm(const phi_simd *simd, const phi_rows *row, double zero_row_square,
                           double *dense)
{
    const int64_t width = row->x.columns;
    double square = 0;
    if (row->x.layout == PHI_CSR &&
        (phi_square_from_sums(phi_sums_unshifted(row, row->shift, 0), zero_row_square, &square) ||
         !row->shift))
        return square;
    simd->pack(row, NULL, phi_row_major(PHI_F64, dense, 1, width, width));
    return simd->dot(dense, dense, width);
}

typedef struct diagonal_job {
    const phi_simd *simd;
    const phi_kernel_function *kernel;
    const phi_rows *rows;
    double zero_row_square;
    phi_array out;
    phi_team team;
} diagonal_job;

static void diagonal_of_share(void *argument, int part)
{
    const diagonal_job *job = argument;
    const phi_range share = phi_share_of(&job->team, part, job->rows->count);
    double *dense = job->team.part_bytes > 0 ? phi_scratch_of(&job->team, part, 0) : NULL;
    for (int64_t i = share.first; i < share.end; i++) {
        const phi_rows row = phi_some_rows(*job->rows, i, 1);
        const double norm = squared_norm(job->simd, &row, job->zero_row_square, dense);
        phi_set_element(job->out, i, 0, kernel_value(job->kernel, norm));
    }
}

phi_status phi_host_kernel_diagonal(phi_backend *backend, const phi_kernel_function *kernel,
                                    const phi_rows *rows, phi_array out)
{
    if (phi_kernel_measure(kernel->kind) != PHI_DOT_PRODUCT)
        return phi_host_fill(backend, out, kernel_value(kernel, 0));
    diagonal_job job = {
        phi_host_simd(backend, PHI_F64), kernel, rows,
        phi_zero_row_square(rows),       out,    {.parts = phi_parts_for_pass(backend, rows, 1)}};
    if (rows->x.layout != PHI_CSR || rows->shift)
        phi_reserve(&job.team, (rows->x.columns + 1) * (int64_t)sizeof(double));
    PHI_TRY(phi_acquire_scratch(backend, &job.team));
    phi_run_parts(&job.team, diagonal_of_share, &job);
    return PHI_OK;
}
