#include "host/tiler.h"

#include "core/distances.h"

#include <math.h>

enum {
    GEMM_DEPTH = 64,       /* from here, GEMM */
    SPARSE_RATIO = 10,     /* the index wins if a row has under 1 cell in so many */
    MIXED_RATIO = 4,       /* and stored cells against panels, if it has under 1 in so many, */
    MIXED_DEPTH = 2048,    /* while a few panels fit in the cache, */
    WIDE_MIXED_RATIO = 9,  /* or under 1 in so many at any width */
    CHUNK_BYTES = 1 << 17, /* of a direct chunk: it stays in the second-level cache, */
    PIECE_BYTES = 1 << 14, /* and so much of a tile in the first, until its values are taken */
    MOST_CHUNK_COLUMNS = 1024,
    MIXED_SIDE = 64,
    GEMM_SIDE = 288 /* whole tiles of the products of every instruction set */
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
    /* Filling in the panels pays only over enough rows. */
    if (is_sparse(rows, SPARSE_RATIO) && is_sparse(columns, SPARSE_RATIO) &&
        (depth > MIXED_DEPTH || SPARSE_RATIO * rows.rows < depth))
        return PHI_TILE_SPARSE;
    return phi_suits_sparse_tiles(rows) ? PHI_TILE_MIXED : dense_method(measure, depth);
}

/* Such rows cannot be moved to the origin, so float32 would lose their digits. */
static bool keeps_zeros(const phi_tiler *plan)
{
    return plan->method == PHI_TILE_SPARSE || plan->method == PHI_TILE_MIXED;
}

/* A shift changes no distance, but it fills in the rows of a dot product. It waits until the
 * products are summed, unless that would cancel in the first, the middle or the last row. */
static void choose_method(phi_tiler *plan)
{
    const phi_rows *rows = &plan->rows;
    plan->method =
        phi_tile_method_for(plan->measure, phi_host_shape(rows), phi_host_shape(&plan->columns));
    if (!keeps_zeros(plan) || plan->measure != PHI_DOT_PRODUCT || !rows->shift) return;
    plan->background_square = phi_background_square(rows);
    for (int half = 0; half <= 2; half++) {
        double square;
        if (phi_square_from_sums(
                phi_sums_unshifted(rows, rows->shift, (rows->count - 1) * half / 2),
                plan->background_square, &square))
            continue;
        plan->method = dense_method(plan->measure, rows->x.columns);
        return;
    }
    plan->late_shift = rows->shift;
    plan->rows.shift = plan->columns.shift = NULL;
}

int64_t phi_tile_stride(const phi_tiler *plan, int64_t columns)
{
    return phi_round_up(columns, plan->simd->panel);
}

static int64_t tile_columns(const phi_tiler *plan, const phi_tile_request *request)
{
    return request->whole_rows ? plan->columns.count : plan->chunk_columns;
}

static int64_t room_bytes(const phi_tiler *plan, const phi_tile_request *request)
{
    const int64_t side = phi_max(plan->strip_rows, plan->chunk_columns);
    const int64_t measuring = plan->method == PHI_TILE_GEMM
                                  ? phi_product_room(plan->simd, side, plan->rows.x.columns)
                                  : 0;
    if (request->product_columns == 0) return measuring;
    const int64_t longer = phi_max(plan->strip_rows, tile_columns(plan, request));
    return phi_max(measuring,
                   phi_product_room(plan->simd, phi_max(longer, request->product_columns), longer));
}

static void reserve(phi_tiler *plan, phi_team *team)
{
    const int64_t depth = plan->rows.x.columns, bytes = phi_type_bytes(plan->type);
    /* With GEMM, two more rows follow the centre, to take a distance from the stored rows. */
    const int64_t centre_rows = plan->method == PHI_TILE_GEMM ? 3 : 1;
    plan->centre_at = phi_reserve(team, centre_rows * depth * (int64_t)sizeof(double));
    plan->norms_at = phi_reserve(team, (plan->chunk_columns + plan->strip_rows) * bytes);
    if (plan->method == PHI_TILE_SPARSE) {
        plan->chunk_at =
            phi_reserve(team, phi_sparse_chunk_bytes(&plan->columns, plan->chunk_columns));
        return;
    }
    const int64_t packed = plan->method == PHI_TILE_MIXED ? 1 : plan->strip_rows;
    plan->strip_at = phi_reserve(team, packed * depth * bytes);
    plan->chunk_at = phi_reserve(team, plan->chunk_columns * depth * bytes);
}

/* A part's bytes, with its tile but without the room. */
static int64_t bytes_needed(phi_tiler plan, const phi_tile_request *request)
{
    phi_team trial = {0};
    reserve(&plan, &trial);
    const int64_t width = tile_columns(&plan, request);
    phi_reserve(&trial,
                plan.strip_rows * phi_tile_stride(&plan, width) * phi_type_bytes(plan.type));
    return trial.part_bytes;
}

static void choose_sizes(phi_tiler *plan, const phi_tile_request *request)
{
    const int64_t row_bytes = phi_max(plan->rows.x.columns, 1) * phi_type_bytes(plan->type);
    int64_t strip = 2 * PHI_TILE_ROWS, chunk = MOST_CHUNK_COLUMNS;
    if (plan->method == PHI_TILE_GEMM) {
        strip = request->whole_rows ? GEMM_SIDE / 2 : GEMM_SIDE;
        chunk = 2 * GEMM_SIDE;
    } else if (request->product_columns > 0) {
        strip = GEMM_SIDE / 2;
        chunk = GEMM_SIDE;
    } else if (plan->method == PHI_TILE_MIXED) {
        strip = request->whole_rows ? GEMM_SIDE : 16 * PHI_TILE_ROWS;
        chunk = phi_max(CHUNK_BYTES / row_bytes / MIXED_SIDE, 1) * MIXED_SIDE;
    } else if (plan->method == PHI_TILE_DIRECT && CHUNK_BYTES / row_bytes < chunk) {
        strip = 8 * PHI_TILE_ROWS;
        chunk = phi_max(CHUNK_BYTES / row_bytes, GEMM_SIDE);
    }
    /* Whole rows load all the columns once if they can, and else once for each long strip. */
    const bool one_chunk =
        request->whole_rows && (plan->method == PHI_TILE_SPARSE ||
                                plan->columns.count * row_bytes <= request->bytes / 4 * 3);
    if (request->whole_rows && !one_chunk) strip = 4 * GEMM_SIDE;
    if (one_chunk || chunk > plan->columns.count) chunk = plan->columns.count;
    plan->chunk_columns = phi_tile_stride(plan, phi_max(chunk, 1));
    plan->strip_rows = phi_min(strip, phi_round_up(plan->rows.count, PHI_TILE_ROWS));
    while (bytes_needed(*plan, request) > request->bytes) {
        const bool can_narrow = plan->chunk_columns > plan->simd->panel;
        const bool can_shorten = plan->strip_rows > PHI_TILE_ROWS;
        const bool long_strip = request->whole_rows
                                    ? 2 * plan->chunk_columns * row_bytes <= request->bytes
                                    : plan->strip_rows > plan->chunk_columns;
        if (can_shorten && (!can_narrow || one_chunk || long_strip))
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
    choose_method(&plan);
    plan.type = keeps_zeros(&plan) ? PHI_F64 : request->arithmetic;
    plan.simd = phi_host_simd(backend, plan.type);
    plan.wide = phi_host_simd(backend, PHI_F64);
    choose_sizes(&plan, request);
    reserve(&plan, team);
    /* Without room, products are left to BLAS. */
    const int64_t room = room_bytes(&plan, request);
    plan.room_bytes = bytes_needed(plan, request) + room <= request->bytes / 2 ? room : 0;
    plan.room_at = phi_reserve(team, plan.room_bytes);
    team->flush_subnormals = plan.type == PHI_F32;
    return plan;
}

/* out = (a chosen row - shift) * scale, in float64; both are optional. */
static void read_row(const phi_tiler *tiler, const phi_rows *rows, int64_t position,
                     const double *shift, const double *scale, double *out)
{
    phi_rows row = phi_some_rows(*rows, position, 1);
    row.shift = shift;
    row.scale = scale;
    tiler->wide->pack(&row, NULL, phi_row_major(PHI_F64, out, 1, row.x.columns, row.x.columns));
}

enum { GROUPS = 3, MOST_GROUP_ROWS = 8 };

/* The mean of a group of the columns' rows. The groups are spread evenly, and take no more than a
 * sixteenth of the time that packing does. */
static void group_mean(const phi_tiler *tiler, int group, double *spare, double *mean)
{
    const int64_t count = tiler->columns.count, depth = tiler->columns.x.columns;
    const int64_t size = phi_max(phi_min(count / (16 * GROUPS), MOST_GROUP_ROWS), 1);
    memset(mean, 0, depth * sizeof *mean);
    for (int64_t n = 0; n < size; n++) {
        read_row(tiler, &tiler->columns, (n * GROUPS + group) * count / (GROUPS * size), NULL, NULL,
                 spare);
        tiler->wide->accumulate(mean, 1 / (double)size, spare, depth);
    }
}

/* Distances are the same from any origin. Where packing rounds, or norms are taken, the origin
 * moves among the rows: to the median of three means, which one outlier does not spoil. */
static void choose_origin(phi_tiler *tiler)
{
    const bool rounds =
        tiler->rows.scale || (tiler->type == PHI_F32 &&
                              (tiler->rows.x.type == PHI_F64 || tiler->columns.x.type == PHI_F64));
    tiler->rows.shift = tiler->columns.shift = NULL;
    if (keeps_zeros(tiler) || (!rounds && tiler->method != PHI_TILE_GEMM)) return;
    const int64_t depth = tiler->columns.x.columns;
    double *origin = (double *)(tiler->scratch + tiler->centre_at);
    /* The chunk is still free, and holds at least four rows of doubles. */
    double *second = (double *)(tiler->scratch + tiler->chunk_at), *third = second + depth;
    double *const means[GROUPS] = {origin, second, third};
    for (int group = 0; group < GROUPS; group++)
        group_mean(tiler, group, third + depth, means[group]);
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

void *phi_product_room_of(const phi_tiler *tiler)
{
    return tiler->room_bytes > 0 ? tiler->scratch + tiler->room_at : NULL;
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
    const int64_t row_bytes = tiler->rows.x.columns * phi_type_bytes(tiler->type);
    return tiler->scratch + tiler->chunk_at + column * row_bytes;
}

/* For the columns of `tile`, which start at column `first` of the chunk. */
static phi_measure_job measure_job(const phi_tiler *tiler, int64_t first, phi_array tile)
{
    return (phi_measure_job){.measure = tiler->measure,
                             .rows = tile.rows,
                             .columns = tile.columns,
                             .depth = tiler->rows.x.columns,
                             .a = tiler->scratch + tiler->strip_at,
                             .b = panel_from(tiler, first),
                             .out = tile.values,
                             .out_row_step = tile.row_step};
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
    } else if (tiler->method == PHI_TILE_MIXED) {
        const phi_measure_job from_origin =
            measure_job(tiler, 0, phi_row_major(PHI_F64, norms_from(tiler, 0), 1, count, count));
        pack_panels(tiler, &chunk);
        tiler->simd->measure(&from_origin);
    } else {
        const phi_array packed = packed_rows(tiler, tiler->chunk_at, count);
        tiler->simd->pack(&chunk, NULL, packed);
        tiler->simd->norms(packed.values, count, packed.columns, norms_from(tiler, 0));
    }
    tiler->chunk = chunk;
    double *terms = norms_from(tiler, 0); /* a dot product has no norms */
    for (int64_t j = 0; tiler->late_shift && j < count; j++)
        terms[j] = phi_sums_unshifted(&chunk, tiler->late_shift, j).with_background;
}

static void take_values(const phi_tiler *tiler, phi_array tile)
{
    for (int64_t i = 0; i < tile.rows; i++)
        tiler->simd->values(&tiler->kernel, phi_row_range(tile, i, 1).values,
                            phi_tile_stride(tiler, tile.columns));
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

/* Take each distance that is marked in a row of the tile again, from the rows as they are stored.
 */
static void mend_distances(const phi_tiler *tiler, int64_t row, int64_t skip, phi_array line)
{
    const int64_t depth = tiler->rows.x.columns;
    double *own = (double *)(tiler->scratch + tiler->centre_at) + depth, *difference = own + depth;
    read_row(tiler, &tiler->rows, row, NULL, NULL, own);
    for (int64_t j = 0; j < line.columns; j++) {
        if (!(phi_element(line, 0, j) < 0)) continue;
        read_row(tiler, &tiler->chunk, skip + j, own, tiler->rows.scale, difference);
        phi_set_element(line, 0, j, tiler->wide->dot(difference, difference, depth));
    }
}

static void take_distances(const phi_tiler *tiler, int64_t first, int64_t skip, phi_array piece)
{
    const double far = phi_far_lengths(&tiler->kernel);
    const phi_array strip = packed_rows(tiler, tiler->strip_at, piece.rows);
    tiler->simd->norms(strip.values, strip.rows, strip.columns,
                       norms_from(tiler, tiler->chunk_columns));
    for (int64_t i = 0; i < piece.rows; i++) {
        const phi_array line = phi_row_range(piece, i, 1);
        phi_measure_job job = measure_job(tiler, skip, line);
        job.a = phi_row_range(strip, i, 1).values;
        if (tiler->simd->distances(&job, norms_from(tiler, tiler->chunk_columns + i),
                                   norms_from(tiler, skip), far))
            mend_distances(tiler, first + i, skip, line);
    }
}

/* Whole panels are read, and a product writes no padding. */
static void clear_padding(const phi_tiler *tiler, phi_array piece)
{
    const int64_t cells = phi_tile_stride(tiler, piece.columns) - piece.columns;
    const int64_t bytes = phi_type_bytes(piece.type);
    for (int64_t i = 0; cells > 0 && i < piece.rows; i++)
        memset((char *)piece.values + (i * piece.row_step + piece.columns) * bytes, 0,
               cells * bytes);
}

static void fill_by_gemm(const phi_tiler *tiler, int64_t first, int64_t skip, phi_array tile)
{
    const phi_array strip = packed_rows(tiler, tiler->strip_at, tile.rows);
    const phi_array chunk = packed_rows(tiler, tiler->chunk_at, tile.columns);
    const phi_array piece = phi_column_range(tile, skip, tile.columns - skip);
    const bool distances = tiler->measure != PHI_DOT_PRODUCT;
    const phi_array right = phi_transposed(phi_row_range(chunk, skip, piece.columns));
    phi_serial_product(tiler->simd,
                       (phi_product){piece, strip, right, distances ? -2 : 1, 0, false},
                       phi_product_room_of(tiler));
    clear_padding(tiler, piece);
    if (distances) take_distances(tiler, first, skip, piece);
    take_values(tiler, piece);
}

static void add_late_shift(const phi_tiler *tiler, const phi_rows *strip, int64_t skip,
                           phi_array piece)
{
    const double *column_terms = norms_from(tiler, skip);
    for (int64_t i = 0; i < piece.rows; i++) {
        const double row_term = phi_sums_unshifted(strip, tiler->late_shift, i).with_background +
                                tiler->background_square;
        double *line = phi_doubles(piece, i, 0);
        for (int64_t j = 0; j < piece.columns; j++) line[j] += row_term + column_terms[j];
    }
}

static void measure_mixed(const phi_tiler *tiler, const phi_rows *strip, int64_t skip,
                          phi_array piece)
{
    const phi_measure_job job = measure_job(tiler, skip, piece);
    tiler->simd->measure_sparse(&job, strip, norms_from(tiler, skip),
                                (double *)(tiler->scratch + tiler->strip_at));
}

void phi_fill_tile(const phi_tiler *tiler, int64_t first, int64_t skip, phi_array tile)
{
    const phi_rows strip = phi_some_rows(tiler->rows, first, tile.rows);
    skip -= skip % tiler->simd->panel;
    if (keeps_zeros(tiler)) {
        const phi_array piece = phi_column_range(tile, skip, tile.columns - skip);
        if (tiler->method == PHI_TILE_SPARSE)
            phi_measure_sparse(tiler, &strip, tile);
        else
            measure_mixed(tiler, &strip, skip, piece);
        if (tiler->late_shift) add_late_shift(tiler, &strip, skip, piece);
        take_values(tiler, piece);
        return;
    }
    tiler->simd->pack(&strip, NULL, packed_rows(tiler, tiler->strip_at, tile.rows));
    if (tiler->method == PHI_TILE_DIRECT)
        fill_directly(tiler, skip, tile);
    else
        fill_by_gemm(tiler, first, skip, tile);
}
