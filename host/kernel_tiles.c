/* Planning and filling tiles of a kernel matrix. Wide dense rows use GEMM, by
 *
 *     |a - b|^2 = |a|^2 + |b|^2 - 2 a.b,
 *
 * on centred rows. A distance in which that cancels is recomputed from differences. */
#include "host/kernel_tiles.h"

#include "core/distances.h"

#include <math.h>

enum {
    /* From so many columns, GEMM saves more arithmetic than its packing and the norms cost. */
    GEMM_DEPTH = 64,
    /* Density thresholds, as 1 / density. Sparse methods skip the zeros, but each stored cell costs
     * more. This one is for the inverted index. */
    SPARSE_RATIO = 10,
    /* For CSR rows against dense panels, up to MIXED_DEPTH columns. */
    MIXED_RATIO = 4,
    /* The widest rows of which a few panels fit the L2 cache. */
    MIXED_DEPTH = 2048,
    /* For CSR rows against dense panels that are wider. */
    WIDE_MIXED_RATIO = 9,
    /* A larger column block repacks the rows less often, but must stay in the L2 cache. */
    COLUMN_BLOCK_BYTES = 1 << 17,
    /* So much of a tile stays in the L1 cache until the kernel function is applied. */
    L1_TILE_BYTES = 1 << 14,
    /* Keeps the tiles of narrow rows in the cache. */
    MAX_BLOCK_COLUMNS = 1024,
    /* A multiple of the columns that measure_sparse.c holds in registers. */
    MIXED_SIDE = 64,
    /* A multiple of every MR and NR. Larger tiles pack less, but take more of the cache. */
    GEMM_SIDE = 288,
    /* More and shorter blocks of rows balance the parts better, and pack the columns more often. */
    BLOCKS_A_PART = 3,
    LEAST_SHARED_ROWS = 24
};

static bool is_sparse(phi_shape rows, int ratio)
{
    return rows.layout == PHI_CSR && ratio * rows.cells_a_row < (double)rows.columns;
}

bool phi_suits_sparse_tiles(phi_shape rows)
{
    return is_sparse(rows, rows.columns <= MIXED_DEPTH ? MIXED_RATIO : WIDE_MIXED_RATIO);
}

double phi_kernel_cycles(const phi_rows *rows, const phi_rows *columns)
{
    const double cells = phi_cells_per_row(&rows->x), packing = 8;
    return (2 + cells / 8) * ((double)rows->count + packing) * ((double)columns->count + packing);
}

static phi_tile_method dense_method(phi_measure measure, int64_t depth)
{
    return depth >= GEMM_DEPTH && measure != PHI_L1_DISTANCE ? PHI_TILE_GEMM : PHI_TILE_DIRECT;
}

phi_tile_method phi_tile_method_for(phi_measure measure, phi_shape rows, phi_shape columns)
{
    const int64_t depth = rows.columns;
    /* Expanding the columns into dense panels pays only over enough rows. */
    if (is_sparse(rows, SPARSE_RATIO) && is_sparse(columns, SPARSE_RATIO) &&
        (depth > MIXED_DEPTH || SPARSE_RATIO * rows.rows < depth))
        return PHI_TILE_SPARSE;
    return phi_suits_sparse_tiles(rows) ? PHI_TILE_MIXED : dense_method(measure, depth);
}

/* Sparse rows cannot be centred, so their distances would cancel in float32. */
static bool stays_sparse(const phi_kernel_tiles *plan)
{
    return plan->method == PHI_TILE_SPARSE || plan->method == PHI_TILE_MIXED;
}

/* A shift changes no distance, but would make the rows of a dot product dense. So it is deferred
 * until the products are summed, unless that cancels in the first, the middle or the last row. */
static void choose_method(phi_kernel_tiles *plan)
{
    const phi_rows *rows = &plan->rows;
    plan->method =
        phi_tile_method_for(plan->measure, phi_host_shape(rows), phi_host_shape(&plan->columns));
    if (!stays_sparse(plan) || plan->measure != PHI_DOT_PRODUCT || !rows->shift) return;
    plan->zero_row_square = phi_zero_row_square(rows);
    for (int half = 0; half <= 2; half++) {
        double square;
        if (phi_square_from_sums(
                phi_sums_unshifted(rows, rows->shift, (rows->count - 1) * half / 2),
                plan->zero_row_square, &square))
            continue;
        plan->method = dense_method(plan->measure, rows->x.columns);
        return;
    }
    plan->deferred_shift = rows->shift;
    plan->rows.shift = plan->columns.shift = NULL;
}

/* GEMM packs its operands itself, so a copy before that serves only to change the cells. */
static bool needs_copy(const phi_kernel_tiles *plan, const phi_rows *rows)
{
    return plan->method != PHI_TILE_GEMM || plan->measure != PHI_DOT_PRODUCT || rows->list ||
           rows->shift || rows->scale || rows->x.layout != PHI_ROW_MAJOR ||
           rows->x.type != plan->type;
}

int64_t phi_tile_stride(const phi_kernel_tiles *plan, int64_t columns)
{
    return phi_round_up(columns, plan->simd->panel);
}

static int64_t tile_columns(const phi_kernel_tiles *plan, const phi_tile_request *request)
{
    return request->whole_rows ? plan->columns.count : plan->block_columns;
}

static int64_t workspace_bytes(const phi_kernel_tiles *plan, const phi_tile_request *request)
{
    const int64_t side = phi_max(plan->block_rows, plan->block_columns);
    const int64_t measuring = plan->method == PHI_TILE_GEMM
                                  ? phi_product_workspace(plan->simd, side, plan->rows.x.columns)
                                  : 0;
    if (request->product_columns == 0) return measuring;
    const int64_t longer = phi_max(plan->block_rows, tile_columns(plan, request));
    return phi_max(measuring, phi_product_workspace(
                                  plan->simd, phi_max(longer, request->product_columns), longer));
}

static void reserve(phi_kernel_tiles *plan, phi_team *team)
{
    const int64_t depth = plan->rows.x.columns, bytes = phi_type_bytes(plan->type);
    /* With GEMM, two rows of workspace for recompute_distances follow the centre. */
    const int64_t centre_rows = plan->method == PHI_TILE_GEMM ? 3 : 1;
    plan->centre_at = phi_reserve(team, centre_rows * depth * (int64_t)sizeof(double));
    plan->norms_at = phi_reserve(team, (plan->block_columns + plan->block_rows) * bytes);
    if (plan->method == PHI_TILE_SPARSE) {
        plan->column_block_at =
            phi_reserve(team, phi_sparse_index_bytes(&plan->columns, plan->block_columns));
        return;
    }
    const int64_t packed = plan->method == PHI_TILE_MIXED ? 1 : plan->block_rows;
    plan->row_block_at = phi_reserve(team, packed * depth * bytes);
    plan->column_block_at = phi_reserve(team, plan->block_columns * depth * bytes);
}

/* A part's bytes, with its tile but without GEMM's workspace. */
static int64_t bytes_needed(phi_kernel_tiles plan, const phi_tile_request *request)
{
    phi_team trial = {0};
    reserve(&plan, &trial);
    const int64_t width = tile_columns(&plan, request);
    phi_reserve(&trial,
                plan.block_rows * phi_tile_stride(&plan, width) * phi_type_bytes(plan.type));
    return trial.part_bytes;
}

static void choose_sizes(phi_kernel_tiles *plan, const phi_tile_request *request, int parts)
{
    const int64_t row_bytes = phi_max(plan->rows.x.columns, 1) * phi_type_bytes(plan->type);
    int64_t row_block = 2 * PHI_TILE_ROWS, column_block = MAX_BLOCK_COLUMNS;
    if (plan->method == PHI_TILE_GEMM) {
        row_block = request->whole_rows ? GEMM_SIDE / 2 : GEMM_SIDE;
        column_block = 2 * GEMM_SIDE;
    } else if (request->product_columns > 0) {
        row_block = GEMM_SIDE / 2;
        column_block = GEMM_SIDE;
    } else if (plan->method == PHI_TILE_MIXED) {
        row_block = request->whole_rows ? GEMM_SIDE : 16 * PHI_TILE_ROWS;
        column_block = phi_max(COLUMN_BLOCK_BYTES / row_bytes / MIXED_SIDE, 1) * MIXED_SIDE;
    } else if (plan->method == PHI_TILE_DIRECT && COLUMN_BLOCK_BYTES / row_bytes < column_block) {
        row_block = 8 * PHI_TILE_ROWS;
        column_block = phi_max(COLUMN_BLOCK_BYTES / row_bytes, GEMM_SIDE);
    }
    /* For whole rows, pack all the columns once if they fit. Otherwise every row block packs them
     * again, so it should be tall. */
    const bool all_columns =
        request->whole_rows && (plan->method == PHI_TILE_SPARSE ||
                                plan->columns.count * row_bytes <= request->bytes / 4 * 3);
    if (request->whole_rows && !all_columns) row_block = 4 * GEMM_SIDE;
    if (all_columns || column_block > plan->columns.count) column_block = plan->columns.count;
    plan->block_columns = phi_tile_stride(plan, phi_max(column_block, 1));
    /* Few rows are still shared among the parts, in blocks that follow a triangle. */
    const int64_t blocks = request->shares_rows ? BLOCKS_A_PART * parts : 1;
    const int64_t even = phi_max(phi_divide_up(plan->rows.count, blocks), LEAST_SHARED_ROWS);
    plan->block_rows =
        phi_min(row_block, phi_round_up(phi_min(even, plan->rows.count), PHI_TILE_ROWS));
    while (bytes_needed(*plan, request) > request->bytes) {
        const bool can_narrow = plan->block_columns > plan->simd->panel;
        const bool can_shorten = plan->block_rows > PHI_TILE_ROWS;
        const bool tall_block = request->whole_rows
                                    ? 2 * plan->block_columns * row_bytes <= request->bytes
                                    : plan->block_rows > plan->block_columns;
        if (can_shorten && (!can_narrow || all_columns || tall_block))
            plan->block_rows = phi_round_up(plan->block_rows / 2, PHI_TILE_ROWS);
        else if (can_narrow)
            plan->block_columns = phi_tile_stride(plan, plan->block_columns / 2);
        else
            return;
    }
}

phi_kernel_tiles phi_plan_tiles(const phi_backend *backend, const phi_tile_request *request,
                                phi_team *team)
{
    phi_kernel_tiles plan = {.kernel = *request->kernel,
                             .measure = phi_kernel_measure(request->kernel->kind),
                             .rows = *request->rows,
                             .columns = *request->columns};
    choose_method(&plan);
    plan.type = stays_sparse(&plan) ? PHI_F64 : request->arithmetic;
    plan.simd = phi_host_simd(backend, plan.type);
    plan.simd_f64 = phi_host_simd(backend, PHI_F64);
    choose_sizes(&plan, request, team->parts);
    reserve(&plan, team);
    /* Without a workspace, products go to OpenBLAS. */
    const int64_t workspace = workspace_bytes(&plan, request);
    plan.workspace_bytes =
        bytes_needed(plan, request) + workspace <= request->bytes / 2 ? workspace : 0;
    plan.workspace_at = phi_reserve(team, plan.workspace_bytes);
    team->flush_subnormals = plan.type == PHI_F32;
    return plan;
}

/* out = (a chosen row - shift) * scale, in float64; both are optional. */
static void read_row(const phi_kernel_tiles *tiles, const phi_rows *rows, int64_t position,
                     const double *shift, const double *scale, double *out)
{
    phi_rows row = phi_some_rows(*rows, position, 1);
    row.shift = shift;
    row.scale = scale;
    tiles->simd_f64->pack(&row, NULL, phi_row_major(PHI_F64, out, 1, row.x.columns, row.x.columns));
}

/* Larger groups give a better centre, but every part reads them again. */
enum { GROUPS = 3, MAX_GROUP_ROWS = 8 };

/* The mean of an evenly spaced sample of `columns`. All groups together read at most 1/16 of
 * them. */
static void group_mean(const phi_kernel_tiles *tiles, int group, double *spare, double *mean)
{
    const int64_t count = tiles->columns.count, depth = tiles->columns.x.columns;
    const int64_t size = phi_max(phi_min(count / (16 * GROUPS), MAX_GROUP_ROWS), 1);
    memset(mean, 0, depth * sizeof *mean);
    for (int64_t n = 0; n < size; n++) {
        read_row(tiles, &tiles->columns, (n * GROUPS + group) * count / (GROUPS * size), NULL, NULL,
                 spare);
        tiles->simd_f64->accumulate(mean, 1 / (double)size, spare, depth);
    }
}

/* Distances do not depend on the origin. Where packing rounds, or norms are taken, centring the
 * rows limits cancellation. The centre is the median of three means, which resists an outlier. */
static void choose_origin(phi_kernel_tiles *tiles)
{
    const bool rounds =
        tiles->rows.scale || (tiles->type == PHI_F32 &&
                              (tiles->rows.x.type == PHI_F64 || tiles->columns.x.type == PHI_F64));
    tiles->rows.shift = tiles->columns.shift = NULL;
    if (stays_sparse(tiles) || (!rounds && tiles->method != PHI_TILE_GEMM)) return;
    const int64_t depth = tiles->columns.x.columns;
    double *origin = (double *)(tiles->scratch + tiles->centre_at);
    /* The column block is not yet in use, and holds at least four rows of doubles. */
    double *second = (double *)(tiles->scratch + tiles->column_block_at), *third = second + depth;
    double *const means[GROUPS] = {origin, second, third};
    for (int group = 0; group < GROUPS; group++)
        group_mean(tiles, group, third + depth, means[group]);
    for (int64_t j = 0; j < depth; j++)
        origin[j] = fmax(fmin(origin[j], second[j]), fmin(fmax(origin[j], second[j]), third[j]));
    tiles->rows.shift = tiles->columns.shift = origin;
}

phi_kernel_tiles phi_begin_tiles(const phi_kernel_tiles *plan, const phi_team *team, int part)
{
    phi_kernel_tiles tiles = *plan;
    tiles.scratch = phi_scratch_of(team, part, 0);
    if (tiles.method == PHI_TILE_SPARSE) {
        phi_begin_sparse_tiles(&tiles);
        return tiles;
    }
    if (tiles.measure != PHI_DOT_PRODUCT) choose_origin(&tiles);
    /* Padding is computed on too, so it must hold no NaN or subnormal number. */
    const int64_t end = tiles.method == PHI_TILE_GEMM ? tiles.row_block_at : tiles.column_block_at;
    memset(tiles.scratch + tiles.norms_at, 0, end - tiles.norms_at);
    return tiles;
}

void *phi_tile_workspace(const phi_kernel_tiles *tiles)
{
    return tiles->workspace_bytes > 0 ? tiles->scratch + tiles->workspace_at : NULL;
}

static phi_array packed_rows(const phi_kernel_tiles *tiles, int64_t offset, int64_t count)
{
    const int64_t depth = tiles->rows.x.columns;
    return phi_row_major(tiles->type, tiles->scratch + offset, count, depth, depth);
}

static phi_array operand(const phi_kernel_tiles *tiles, const phi_rows *rows, int64_t offset)
{
    return needs_copy(tiles, rows)
               ? packed_rows(tiles, offset, rows->count)
               : phi_row_range(phi_matrix_array(&rows->x), rows->first, rows->count);
}

/* The column block's norms come first, then the row block's. */
static void *norms_from(const phi_kernel_tiles *tiles, int64_t first)
{
    return tiles->scratch + tiles->norms_at + first * phi_type_bytes(tiles->type);
}

static void *panel_from(const phi_kernel_tiles *tiles, int64_t column)
{
    const int64_t row_bytes = tiles->rows.x.columns * phi_type_bytes(tiles->type);
    return tiles->scratch + tiles->column_block_at + column * row_bytes;
}

/* For the columns of `tile`, which start at column `first` of the block. */
static phi_measure_job measure_job(const phi_kernel_tiles *tiles, int64_t first, phi_array tile)
{
    return (phi_measure_job){.measure = tiles->measure,
                             .rows = tile.rows,
                             .columns = tile.columns,
                             .depth = tiles->rows.x.columns,
                             .a = tiles->scratch + tiles->row_block_at,
                             .b = panel_from(tiles, first),
                             .out = tile.values,
                             .out_row_step = tile.row_step};
}

static void pack_panels(const phi_kernel_tiles *tiles, const phi_rows *column_block)
{
    const int64_t width = tiles->simd->panel, depth = column_block->x.columns;
    for (int64_t first = 0; first < column_block->count; first += width) {
        const phi_rows rows =
            phi_some_rows(*column_block, first, phi_min(width, column_block->count - first));
        const phi_array panel =
            phi_array_of(PHI_MEMORY_HOST, tiles->type, panel_from(tiles, first), width, depth);
        if (rows.count < width)
            memset(panel.values, 0, width * depth * phi_type_bytes(tiles->type));
        tiles->simd->pack(&rows, NULL, phi_row_range(panel, 0, rows.count));
    }
}

void phi_load_columns(phi_kernel_tiles *tiles, int64_t first, int64_t count)
{
    const phi_rows column_block = phi_some_rows(tiles->columns, first, count);
    if (tiles->method == PHI_TILE_SPARSE) {
        phi_index_columns(tiles, &column_block);
    } else if (tiles->method == PHI_TILE_DIRECT) {
        pack_panels(tiles, &column_block);
    } else if (tiles->method == PHI_TILE_MIXED) {
        const phi_measure_job from_origin =
            measure_job(tiles, 0, phi_row_major(PHI_F64, norms_from(tiles, 0), 1, count, count));
        pack_panels(tiles, &column_block);
        tiles->simd->measure(&from_origin);
    } else if (needs_copy(tiles, &column_block)) {
        const phi_array packed = packed_rows(tiles, tiles->column_block_at, count);
        tiles->simd->pack(&column_block, NULL, packed);
        if (tiles->measure != PHI_DOT_PRODUCT)
            tiles->simd->norms(packed.values, count, packed.columns, norms_from(tiles, 0));
    }
    tiles->column_block = column_block;
    double *terms = norms_from(tiles, 0); /* a dot product has no norms */
    for (int64_t j = 0; tiles->deferred_shift && j < count; j++)
        terms[j] = phi_sums_unshifted(&column_block, tiles->deferred_shift, j).dot_zero_row;
}

static void apply_kernel(const phi_kernel_tiles *tiles, phi_array tile)
{
    for (int64_t i = 0; i < tile.rows; i++)
        tiles->simd->values(&tiles->kernel, phi_row_range(tile, i, 1).values,
                            phi_tile_stride(tiles, tile.columns));
}

static void fill_directly(const phi_kernel_tiles *tiles, int64_t skip, phi_array tile)
{
    const int64_t piece_columns =
        phi_tile_stride(tiles, L1_TILE_BYTES / tiles->block_rows / phi_type_bytes(tiles->type));
    for (int64_t first = skip; first < tile.columns; first += piece_columns) {
        const phi_array piece =
            phi_column_range(tile, first, phi_min(piece_columns, tile.columns - first));
        const phi_measure_job job = measure_job(tiles, first, piece);
        tiles->simd->measure(&job);
        apply_kernel(tiles, piece);
    }
}

/* Recompute each distance marked -1 in a row of the tile, in float64 from the stored rows. */
static void recompute_distances(const phi_kernel_tiles *tiles, int64_t row, int64_t skip,
                                phi_array line)
{
    const int64_t depth = tiles->rows.x.columns;
    double *own = (double *)(tiles->scratch + tiles->centre_at) + depth, *difference = own + depth;
    read_row(tiles, &tiles->rows, row, NULL, NULL, own);
    for (int64_t j = 0; j < line.columns; j++) {
        if (!(phi_element(line, 0, j) < 0)) continue;
        read_row(tiles, &tiles->column_block, skip + j, own, tiles->rows.scale, difference);
        phi_set_element(line, 0, j, tiles->simd_f64->dot(difference, difference, depth));
    }
}

static void products_to_distances(const phi_kernel_tiles *tiles, int64_t first, int64_t skip,
                                  phi_array piece)
{
    const double far = phi_squared_norm_limit(&tiles->kernel);
    const phi_array row_block = packed_rows(tiles, tiles->row_block_at, piece.rows);
    tiles->simd->norms(row_block.values, row_block.rows, row_block.columns,
                       norms_from(tiles, tiles->block_columns));
    for (int64_t i = 0; i < piece.rows; i++) {
        const phi_array line = phi_row_range(piece, i, 1);
        phi_measure_job job = measure_job(tiles, skip, line);
        job.a = phi_row_range(row_block, i, 1).values;
        if (tiles->simd->distances(&job, norms_from(tiles, tiles->block_columns + i),
                                   norms_from(tiles, skip), far))
            recompute_distances(tiles, first + i, skip, line);
    }
}

/* Later steps read whole panels, and GEMM does not write the padding. */
static void clear_padding(const phi_kernel_tiles *tiles, phi_array piece)
{
    const int64_t cells = phi_tile_stride(tiles, piece.columns) - piece.columns;
    const int64_t bytes = phi_type_bytes(piece.type);
    for (int64_t i = 0; cells > 0 && i < piece.rows; i++)
        memset((char *)piece.values + (i * piece.row_step + piece.columns) * bytes, 0,
               cells * bytes);
}

static void fill_by_gemm(const phi_kernel_tiles *tiles, int64_t first, int64_t skip, phi_array tile)
{
    const phi_rows rows = phi_some_rows(tiles->rows, first, tile.rows);
    const phi_array row_block = operand(tiles, &rows, tiles->row_block_at);
    const phi_array column_block = operand(tiles, &tiles->column_block, tiles->column_block_at);
    const phi_array piece = phi_column_range(tile, skip, tile.columns - skip);
    const bool distances = tiles->measure != PHI_DOT_PRODUCT;
    const phi_array right = phi_transposed(phi_row_range(column_block, skip, piece.columns));
    phi_serial_product(tiles->simd,
                       (phi_product){piece, row_block, right, distances ? -2 : 1, 0, false},
                       phi_tile_workspace(tiles));
    clear_padding(tiles, piece);
    if (distances) products_to_distances(tiles, first, skip, piece);
    apply_kernel(tiles, piece);
}

static void add_deferred_shift(const phi_kernel_tiles *tiles, const phi_rows *row_block,
                               int64_t skip, phi_array piece)
{
    const double *column_terms = norms_from(tiles, skip);
    for (int64_t i = 0; i < piece.rows; i++) {
        const double row_term =
            phi_sums_unshifted(row_block, tiles->deferred_shift, i).dot_zero_row +
            tiles->zero_row_square;
        double *line = phi_doubles(piece, i, 0);
        for (int64_t j = 0; j < piece.columns; j++) line[j] += row_term + column_terms[j];
    }
}

static void measure_mixed(const phi_kernel_tiles *tiles, const phi_rows *row_block, int64_t skip,
                          phi_array piece)
{
    const phi_measure_job job = measure_job(tiles, skip, piece);
    tiles->simd->measure_sparse(&job, row_block, norms_from(tiles, skip),
                                (double *)(tiles->scratch + tiles->row_block_at));
}

void phi_fill_tile(const phi_kernel_tiles *tiles, int64_t first, int64_t skip, phi_array tile)
{
    const phi_rows row_block = phi_some_rows(tiles->rows, first, tile.rows);
    skip -= skip % tiles->simd->panel;
    if (stays_sparse(tiles)) {
        const phi_array piece = phi_column_range(tile, skip, tile.columns - skip);
        if (tiles->method == PHI_TILE_SPARSE)
            phi_measure_sparse(tiles, &row_block, tile);
        else
            measure_mixed(tiles, &row_block, skip, piece);
        if (tiles->deferred_shift) add_deferred_shift(tiles, &row_block, skip, piece);
        apply_kernel(tiles, piece);
        return;
    }
    if (needs_copy(tiles, &row_block))
        tiles->simd->pack(&row_block, NULL, packed_rows(tiles, tiles->row_block_at, tile.rows));
    if (tiles->method == PHI_TILE_DIRECT)
        fill_directly(tiles, skip, tile);
    else
        fill_by_gemm(tiles, first, skip, tile);
}
