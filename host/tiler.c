#include "host/tiler.h"

#include <math.h>

enum {
    GEMM_DEPTH = 64,       /* from here, GEMM */
    SPARSE_RATIO = 10,     /* the index wins if a row has under 1 cell in so many */
    CHUNK_BYTES = 1 << 17, /* of a direct chunk: it stays in the second-level cache, */
    PIECE_BYTES = 1 << 14, /* and so much of a tile in the first, until its values are taken */
    MOST_CHUNK_COLUMNS = 1024,
    GEMM_SIDE = 256
};

static bool is_sparse(const phi_rows *rows)
{
    return rows->x.layout == PHI_CSR &&
           SPARSE_RATIO * phi_cells_per_row(&rows->x) < (double)rows->x.columns;
}

double phi_kernel_cycles(const phi_rows *rows, const phi_rows *columns)
{
    const double cells = phi_cells_per_row(&rows->x), packing = 8;
    return (2 + cells / 8) * ((double)rows->count + packing) * ((double)columns->count + packing);
}

static phi_tile_method method_for(const phi_tiler *plan)
{
    /* A shift changes no distance, but it fills in the rows of a dot product. */
    const bool filled_in = plan->measure == PHI_DOT_PRODUCT && plan->rows.shift;
    if (is_sparse(&plan->rows) && is_sparse(&plan->columns) && !filled_in) return PHI_TILE_SPARSE;
    const bool long_rows = plan->rows.x.columns >= GEMM_DEPTH;
    return long_rows && plan->measure != PHI_L1_DISTANCE ? PHI_TILE_GEMM : PHI_TILE_DIRECT;
}

int64_t phi_tile_stride(const phi_tiler *plan, int64_t columns)
{
    return phi_round_up(columns, plan->simd->panel);
}

static void reserve(phi_tiler *plan, phi_team *team)
{
    const int64_t depth = plan->rows.x.columns, bytes = phi_type_bytes(plan->type);
    plan->centre_at = phi_reserve(team, depth * (int64_t)sizeof(double));
    plan->norms_at = phi_reserve(team, (plan->chunk_columns + plan->strip_rows) * bytes);
    if (plan->method == PHI_TILE_SPARSE) {
        plan->chunk_at =
            phi_reserve(team, phi_sparse_chunk_bytes(&plan->columns, plan->chunk_columns));
        return;
    }
    plan->strip_at = phi_reserve(team, plan->strip_rows * depth * bytes);
    plan->chunk_at = phi_reserve(team, plan->chunk_columns * depth * bytes);
}

static bool fits(phi_tiler plan, const phi_tile_request *request)
{
    phi_team trial = {0};
    reserve(&plan, &trial);
    const int64_t width = request->whole_rows ? plan.columns.count : plan.chunk_columns;
    phi_reserve(&trial,
                plan.strip_rows * phi_tile_stride(&plan, width) * phi_type_bytes(plan.type));
    return trial.part_bytes <= request->bytes;
}

static void choose_sizes(phi_tiler *plan, const phi_tile_request *request)
{
    const int64_t row_bytes = phi_max(plan->rows.x.columns, 1) * phi_type_bytes(plan->type);
    int64_t strip = 2 * PHI_TILE_ROWS, chunk = MOST_CHUNK_COLUMNS;
    if (plan->method == PHI_TILE_GEMM) {
        strip = request->whole_rows ? GEMM_SIDE / 2 : GEMM_SIDE;
        chunk = 2 * GEMM_SIDE;
    } else if (plan->method == PHI_TILE_DIRECT && CHUNK_BYTES / row_bytes < chunk) {
        strip = 8 * PHI_TILE_ROWS;
        chunk = phi_max(CHUNK_BYTES / row_bytes, GEMM_SIDE);
    }
    if (request->whole_rows || chunk > plan->columns.count) chunk = plan->columns.count;
    plan->chunk_columns = phi_tile_stride(plan, phi_max(chunk, 1));
    plan->strip_rows = phi_min(strip, phi_round_up(plan->rows.count, PHI_TILE_ROWS));
    while (!fits(*plan, request)) {
        const bool can_narrow = plan->chunk_columns > plan->simd->panel;
        const bool can_shorten = plan->strip_rows > PHI_TILE_ROWS;
        if (can_shorten &&
            (!can_narrow || request->whole_rows || plan->strip_rows > plan->chunk_columns))
            plan->strip_rows = phi_round_up(plan->strip_rows / 2, PHI_TILE_ROWS);
        else if (can_narrow)
            plan->chunk_columns = phi_tile_stride(plan, plan->chunk_columns / 2);
        else
            return;
    }
}

phi_tiler phi_plan_tiles(const phi_backend *backend, const phi_tile_request *request,
                         phi_team *team)
{
    phi_tiler plan = {.kernel = *request->kernel,
                      .measure = phi_kernel_measure(request->kernel->kind),
                      .rows = *request->rows,
                      .columns = *request->columns};
    plan.method = method_for(&plan);
    plan.type = plan.method == PHI_TILE_SPARSE ? PHI_F64 : request->arithmetic;
    plan.simd = phi_host_simd(backend, plan.type);
    plan.wide = phi_host_simd(backend, PHI_F64);
    choose_sizes(&plan, request);
    reserve(&plan, team);
    team->flush_subnormals = plan.type == PHI_F32;
    return plan;
}

/* Distances are the same from any origin. Where packing rounds, or norms are taken, the origin
 * moves among the rows: to the median of three of them, which one outlier does not spoil. */
static void choose_origin(phi_tiler *tiler)
{
    const bool rounds =
        tiler->rows.scale || (tiler->type == PHI_F32 &&
                              (tiler->rows.x.type == PHI_F64 || tiler->columns.x.type == PHI_F64));
    tiler->rows.shift = tiler->columns.shift = NULL;
    if (!rounds && tiler->method != PHI_TILE_GEMM) return;
    const int64_t depth = tiler->columns.x.columns, count = tiler->columns.count;
    double *origin = (double *)(tiler->scratch + tiler->centre_at);
    const phi_matrix *x = &tiler->columns.x;
    const int64_t picked[] = {phi_row_number(&tiler->columns, 0),
                              phi_row_number(&tiler->columns, count / 2),
                              phi_row_number(&tiler->columns, count - 1)};
    /* The chunk is still free, and holds at least two rows of doubles. */
    double *second = (double *)(tiler->scratch + tiler->chunk_at), *third = second + depth;
    double *const samples[] = {origin, second, third};
    for (int i = 0; i < 3; i++) {
        const phi_rows one = {.x = *x, .first = picked[i], .count = 1};
        tiler->wide->pack(&one, NULL, phi_row_major(PHI_F64, samples[i], 1, depth, depth));
    }
    for (int64_t j = 0; j < depth; j++)
        origin[j] = fmax(fmin(origin[j], second[j]), fmin(fmax(origin[j], second[j]), third[j]));
    tiler->rows.shift = tiler->columns.shift = origin;
}

phi_tiler phi_open_tiler(const phi_tiler *plan, const phi_team *team, int part)
{
    phi_tiler tiler = *plan;
    tiler.scratch = phi_scratch_of(team, part, 0);
    if (tiler.method == PHI_TILE_SPARSE) {
        phi_open_sparse_tiler(&tiler);
        return tiler;
    }
    if (tiler.measure != PHI_DOT_PRODUCT) choose_origin(&tiler);
    /* Whole tiles are computed, so what pads the rows and their norms must be ordinary numbers. */
    memset(tiler.scratch + tiler.norms_at, 0, tiler.chunk_at - tiler.norms_at);
    return tiler;
}

static phi_array packed_rows(const phi_tiler *tiler, int64_t offset, int64_t count)
{
    const int64_t depth = tiler->rows.x.columns;
    return phi_row_major(tiler->type, tiler->scratch + offset, count, depth, depth);
}

/* The chunk's norms come first, then the strip's. */
static void *norms_from(const phi_tiler *tiler, int64_t first)
{
    return tiler->scratch + tiler->norms_at + first * phi_type_bytes(tiler->type);
}

static void *panel_from(const phi_tiler *tiler, int64_t column)
{
    return phi_row_range(packed_rows(tiler, tiler->chunk_at, 0), column, 0).values;
}

static void pack_panels(const phi_tiler *tiler, const phi_rows *chunk)
{
    const int64_t width = tiler->simd->panel, depth = chunk->x.columns;
    for (int64_t first = 0; first < chunk->count; first += width) {
        const phi_rows rows = phi_some_rows(*chunk, first, phi_min(width, chunk->count - first));
        const phi_array panel =
            phi_array_of(PHI_MEMORY_HOST, tiler->type, panel_from(tiler, first), width, depth);
        if (rows.count < width)
            memset(panel.values, 0, width * depth * phi_type_bytes(tiler->type));
        tiler->simd->pack(&rows, NULL, phi_row_range(panel, 0, rows.count));
    }
}

void phi_load_chunk(phi_tiler *tiler, int64_t first, int64_t count)
{
    const phi_rows chunk = phi_some_rows(tiler->columns, first, count);
    if (tiler->method == PHI_TILE_SPARSE) {
        phi_index_chunk(tiler, &chunk);
    } else if (tiler->method == PHI_TILE_DIRECT) {
        pack_panels(tiler, &chunk);
    } else {
        const phi_array packed = packed_rows(tiler, tiler->chunk_at, count);
        tiler->simd->pack(&chunk, NULL, packed);
        tiler->simd->norms(packed.values, count, packed.columns, norms_from(tiler, 0));
    }
    tiler->chunk = chunk;
}

static void take_values(const phi_tiler *tiler, phi_array tile)
{
    for (int64_t i = 0; i < tile.rows; i++)
        tiler->simd->values(&tiler->kernel, phi_row_range(tile, i, 1).values,
                            phi_tile_stride(tiler, tile.columns));
}

/* For the columns of `tile`, which start at column `first` of the chunk. */
static phi_measure_job measure_job(const phi_tiler *tiler, int64_t first, phi_array tile)
{
    const int64_t depth = tiler->rows.x.columns, width = tiler->simd->panel;
    return (phi_measure_job){.measure = tiler->measure,
                             .rows = tile.rows,
                             .columns = tile.columns,
                             .depth = depth,
                             .a = tiler->scratch + tiler->strip_at,
                             .b = panel_from(tiler, first),
                             .a_row_step = depth,
                             .a_depth_step = 1,
                             .b_depth_step = width,
                             .b_panel_step = width * depth,
                             .out = tile.values,
                             .out_row_step = tile.row_step};
}

static void fill_directly(const phi_tiler *tiler, int64_t skip, phi_array tile)
{
    const int64_t piece_columns =
        phi_tile_stride(tiler, PIECE_BYTES / tiler->strip_rows / phi_type_bytes(tiler->type));
    for (int64_t first = skip; first < tile.columns; first += piece_columns) {
        const phi_array piece =
            phi_column_range(tile, first, phi_min(piece_columns, tile.columns - first));
        const phi_measure_job job = measure_job(tiler, first, piece);
        tiler->simd->measure(&job);
        take_values(tiler, piece);
    }
}

static void fill_by_gemm(const phi_tiler *tiler, int64_t skip, phi_array tile)
{
    const phi_array strip = packed_rows(tiler, tiler->strip_at, tile.rows);
    const phi_array chunk = packed_rows(tiler, tiler->chunk_at, tile.columns);
    const phi_array piece = phi_column_range(tile, skip, tile.columns - skip);
    const bool distances = tiler->measure != PHI_DOT_PRODUCT;
    phi_serial_gemm(piece, distances ? -2 : 1, strip,
                    phi_transposed(phi_row_range(chunk, skip, piece.columns)), 0);
    if (distances) {
        void *strip_norms = norms_from(tiler, tiler->chunk_columns);
        const phi_measure_job job = measure_job(tiler, skip, piece);
        tiler->simd->norms(strip.values, strip.rows, strip.columns, strip_norms);
        tiler->simd->distances(&job, strip_norms, norms_from(tiler, skip));
    }
    take_values(tiler, piece);
}

void phi_fill_tile(const phi_tiler *tiler, int64_t first, int64_t skip, phi_array tile)
{
    const phi_rows strip = phi_some_rows(tiler->rows, first, tile.rows);
    skip -= skip % tiler->simd->panel;
    if (tiler->method == PHI_TILE_SPARSE) {
        phi_measure_sparse(tiler, &strip, tile);
        take_values(tiler, phi_column_range(tile, skip, tile.columns - skip));
        return;
    }
    tiler->simd->pack(&strip, NULL, packed_rows(tiler, tiler->strip_at, tile.rows));
    if (tiler->method == PHI_TILE_DIRECT)
        fill_directly(tiler, skip, tile);
    else
        fill_by_gemm(tiler, skip, tile);
}
