/* Scores X w and adjoints X' r on a batch of rows of any layout, a block at a time. The next block
 * is prefetched evenly during the work on this one, so that memory is never idle. */
#include "host/simd/functions.h"

enum {
    TILE = PHI_TILE_ROWS,
    /* A larger block has less overhead, but it and the next must stay in the L1 cache. */
    BLOCK_BYTES = 8192,
    /* Of each listed row, prefetched at once. The hardware follows from there. */
    HEAD_BYTES = 256,
    COLUMN_GROUP = BLOCK_ROWS,
    /* Up to here, the cache holds a column-major batch and the next one together. */
    SMALL_BATCH_BYTES = 1 << 20
};

const double *batch_values(const phi_row_batch *batch, const double *values,
                           double *restrict buffer)
{
    const int64_t each = batch->rows.count / TILE, stream_rows = batch->stream_rows;
    if (stream_rows == 0) return values;
    for (int64_t i = 0; i < each; i++) {
        UNROLLED for (int k = 0; k < TILE; k++) buffer[i * TILE + k] = values[k * stream_rows + i];
    }
    return buffer;
}

void prefetch_batch_values(const phi_row_batch *batch, const double *values, int64_t first,
                           int64_t count)
{
    enum { LINE = PHI_CACHE_LINE / sizeof(double) };
    const phi_rows *rows = &batch->rows;
    const int64_t end = phi_min(first + count, batch->following);
    first += rows->count;
    if (rows->list) {
        for (int64_t i = first; i < rows->count + end; i++)
            __builtin_prefetch(values + rows->list[i]);
    } else if (batch->stream_rows) {
        for (int64_t i = phi_round_up(first, TILE * LINE); i < rows->count + end;
             i += TILE * LINE) {
            UNROLLED for (int k = 0; k < TILE; k++)
                __builtin_prefetch(values + rows->first + k * batch->stream_rows + i / TILE);
        }
    } else {
        for (int64_t i = first; i < rows->count + end; i += LINE)
            __builtin_prefetch(values + rows->first + i);
    }
}

void add_batch_values(const phi_row_batch *batch, const double *values, double *out)
{
    const int64_t count = batch->rows.count, stream_rows = batch->stream_rows;
    for (int64_t i = 0; stream_rows == 0 && i < count; i++) out[i] += values[i];
    for (int k = 0; stream_rows > 0 && k < TILE; k++) {
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): all `count` values are set
        for (int64_t i = 0; i < count / TILE; i++) out[k * stream_rows + i] += values[i * TILE + k];
    }
}

static void find_row_starts(batch_reader *reader, int64_t row_bytes)
{
    const phi_row_batch *batch = reader->batch;
    const phi_rows *rows = &batch->rows;
    const int64_t wanted = phi_round_up(rows->count, TILE) + reader->block_rows + TILE;
    const int64_t known = phi_min(wanted, rows->count + batch->following);
    const char *values = rows->x.values, **starts = reader->starts;
    if (rows->list) {
        for (int64_t i = 0; i < known; i++) starts[i] = values + rows->list[i] * row_bytes;
    } else {
        const int64_t apart = batch->stream_rows ? batch->stream_rows * row_bytes : row_bytes;
        const int64_t step = batch->stream_rows ? row_bytes : TILE * row_bytes;
        values += rows->first * row_bytes;
        for (int64_t i = 0; i < known; i += TILE, values += step) {
            UNROLLED for (int k = 0; k < TILE; k++) starts[i + k] = values + k * apart;
        }
    }
    for (int64_t i = known; i < wanted; i++) starts[i] = starts[known - 1];
}

/* A short list ends before the even prefetching has any effect, so the start of every row is
 * prefetched at once, which also overlaps their TLB misses. */
static void prefetch_heads(const batch_reader *reader, int64_t row_bytes)
{
    const int64_t head_bytes = phi_min(row_bytes, HEAD_BYTES);
    for (int64_t i = 0; i < reader->batch->rows.count; i++) {
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): every row has its start
        const char *start = reader->starts[i];
        for (int64_t at = 0; at < head_bytes; at += PHI_CACHE_LINE)
            __builtin_prefetch(start + at, 0, 2);
    }
}

int64_t block_rows_of(const phi_matrix *x, int64_t bytes)
{
    int64_t rows = BLOCK_ROWS;
    while (rows > TILE && rows * x->columns * phi_type_bytes(x->type) > bytes) rows /= 2;
    return rows;
}

void open_batch(batch_reader *reader, const phi_row_batch *batch, bool reads_twice)
{
    const phi_matrix *x = &batch->rows.x;
    reader->batch = batch;
    reader->reads_twice = reads_twice;
    reader->by_rows = x->layout != PHI_CSR && (x->layout == PHI_ROW_MAJOR || batch->rows.list);
    reader->block_rows = x->layout == PHI_CSR ? BLOCK_ROWS : PHI_BATCH_ROWS;
    if (!reader->by_rows) return;

    const phi_array cells = phi_matrix_array(x);
    const int64_t cell_bytes = phi_type_bytes(x->type);
    reader->block_rows = block_rows_of(x, BLOCK_BYTES);
    reader->rows = (lines){.length = x->columns,
                           .step = cells.column_step,
                           .is_f32 = x->type == PHI_F32,
                           .shift_along = batch->shift,
                           .fetched = reads_twice || batch->cached ? TILE / 2 : TILE,
                           .scattered = batch->rows.list != NULL};
    find_row_starts(reader, cells.row_step * cell_bytes);
    if (batch->rows.list && batch->following == 0 && !batch->cached)
        prefetch_heads(reader, cells.row_step * cell_bytes);
}

static const lines *row_lines(batch_reader *reader, int64_t first, int64_t count, bool second_read)
{
    reader->rows.starts = reader->starts + first;
    reader->rows.count = count;
    reader->rows.ahead = reader->rows.starts + (second_read ? TILE / 2 : 0);
    if (!reader->batch->cached) reader->rows.ahead += reader->block_rows;
    return &reader->rows;
}

/* Up to COLUMN_GROUP columns of a column-major batch. */
static lines column_lines(batch_reader *reader, int64_t first, bool second_read)
{
    const phi_rows *rows = &reader->batch->rows;
    const phi_array cells = phi_matrix_array(&rows->x);
    const scalar *shift = reader->batch->shift;
    const int64_t count = phi_min(COLUMN_GROUP, cells.columns - first);
    const int64_t cell_bytes = phi_type_bytes(cells.type);
    const char **next = reader->starts + 2 * COLUMN_GROUP;
    for (int64_t j = 0; j < count + 2 * TILE; j++) {
        const int64_t column = phi_min(first + j, cells.columns - 1);
        reader->starts[j] = phi_block(cells, rows->first, column, 1, 1).values;
        next[j] = reader->starts[j] + rows->count * cell_bytes;
    }
    const bool both_reads_fetch =
        reader->reads_twice && rows->count * cells.columns * cell_bytes <= SMALL_BATCH_BYTES;
    return (lines){.starts = reader->starts,
                   .count = count,
                   .length = rows->count,
                   .step = 1,
                   .is_f32 = cells.type == PHI_F32,
                   .shift_across = shift ? shift + first : NULL,
                   .ahead =
                       both_reads_fetch ? next + TILE / 2 * second_read : reader->starts + TILE,
                   .fetched = both_reads_fetch || second_read ? TILE / 2 : TILE};
}

void block_scores(batch_reader *reader, int64_t first, int64_t count, const scalar *coefficients,
                  scalar *scores)
{
    const phi_rows *rows = &reader->batch->rows;
    if (reader->by_rows) {
        gemv_dotxf(row_lines(reader, first, count, false), coefficients, scores);
        return;
    }
#if IS_F64
    if (rows->x.layout == PHI_CSR) {
        const phi_rows block = phi_some_rows(*rows, first, count);
        /* A prediction's rounding must not depend on the rows around it. */
        if (reader->reads_twice && are_short_rows(&block))
            short_row_scores(&block, coefficients, scores);
        else
            sparse_scores(&block, coefficients, scores);
        return;
    }
#endif
    memset(scores, 0, count * sizeof(scalar));
    for (int64_t column = 0; column < rows->x.columns; column += COLUMN_GROUP) {
        const lines columns = column_lines(reader, column, false);
        gemv_axpyf(&columns, coefficients + column, scores);
    }
}

#if IS_F64
static bool has_zero(const double *values, int64_t count)
{
    int64_t zeros = 0;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): streams are whole tiles
    for (int64_t i = 0; i < count; i++) zeros += values[i] == 0;
    return zeros > 0;
}
#endif

void block_adjoint(batch_reader *reader, int64_t first, int64_t count, const scalar *factors,
                   scalar *gradient)
{
    const phi_rows *rows = &reader->batch->rows;
    if (reader->by_rows) {
        gemv_axpyf(row_lines(reader, first, count, reader->reads_twice), factors, gradient);
        return;
    }
#if IS_F64
    if (rows->x.layout == PHI_CSR) {
        const phi_rows block = phi_some_rows(*rows, first, count);
        if (are_short_rows(&block) && !has_zero(factors, count))
            short_row_adjoint(&block, factors, gradient);
        else
            sparse_adjoint(&block, factors, gradient);
        return;
    }
#endif
    for (int64_t column = 0; column < rows->x.columns; column += COLUMN_GROUP) {
        const lines columns = column_lines(reader, column, reader->reads_twice);
        scalar dots[COLUMN_GROUP];
        gemv_dotxf(&columns, factors, dots);
        for (int64_t j = 0; j < columns.count; j++) gradient[column + j] += dots[j];
    }
}

#if IS_F64
void batch_scores(const phi_row_batch *batch, const double *coefficients, double *out)
{
    batch_reader reader;
    double scores[PHI_BATCH_ROWS];
    open_batch(&reader, batch, false);
    for (int64_t first = 0; first < batch->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, batch->rows.count - first);
        block_scores(&reader, first, count, coefficients, scores + first);
    }
    add_batch_values(batch, scores, out);
}

double batch_adjoint(const phi_row_batch *batch, const double *factors, double *gradient)
{
    batch_reader reader;
    double buffer[PHI_BATCH_ROWS];
    open_batch(&reader, batch, false);
    factors = batch_values(batch, factors, buffer);
    for (int64_t first = 0; first < batch->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, batch->rows.count - first);
        block_adjoint(&reader, first, count, factors + first, gradient);
    }
    return dot_product(factors, NULL, batch->rows.count);
}
#endif
