/* Scores and their adjoint on a span of rows of any layout, a block at a time. While a block of
 * rows is worked on, the next is prefetched at an even pace, so that memory is never idle. */
#include "host/simd/functions.h"

enum {
    TILE = PHI_TILE_ROWS,
    BLOCK_BYTES = 8192,
    HEAD_BYTES = 256,
    COLUMN_GROUP = BLOCK_ROWS,
    SMALL_SPAN_BYTES = 1 << 20 /* of columns, that the cache can hold the next span beside */
};

const double *span_values(const phi_span *span, const double *values, double *restrict buffer)
{
    const int64_t each = span->rows.count / TILE, strand = span->strand;
    if (strand == 0) return values;
    for (int64_t i = 0; i < each; i++) {
        UNROLLED for (int k = 0; k < TILE; k++) buffer[i * TILE + k] = values[k * strand + i];
    }
    return buffer;
}

void prefetch_span_values(const phi_span *span, const double *values, int64_t first, int64_t count)
{
    enum { LINE = PHI_CACHE_LINE / sizeof(double) };
    const phi_rows *rows = &span->rows;
    const int64_t end = phi_min(first + count, span->following);
    first += rows->count;
    if (rows->list) {
        for (int64_t i = first; i < rows->count + end; i++)
            __builtin_prefetch(values + rows->list[i]);
    } else if (span->strand) {
        for (int64_t i = phi_round_up(first, TILE * LINE); i < rows->count + end;
             i += TILE * LINE) {
            UNROLLED for (int k = 0; k < TILE; k++)
                __builtin_prefetch(values + rows->first + k * span->strand + i / TILE);
        }
    } else {
        for (int64_t i = first; i < rows->count + end; i += LINE)
            __builtin_prefetch(values + rows->first + i);
    }
}

void add_span_values(const phi_span *span, const double *values, double *out)
{
    const int64_t count = span->rows.count, strand = span->strand;
    for (int64_t i = 0; strand == 0 && i < count; i++) out[i] += values[i];
    for (int k = 0; strand > 0 && k < TILE; k++) {
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): all `count` values are set
        for (int64_t i = 0; i < count / TILE; i++) out[k * strand + i] += values[i * TILE + k];
    }
}

static void find_row_starts(span_reader *reader, int64_t row_bytes)
{
    const phi_span *span = reader->span;
    const phi_rows *rows = &span->rows;
    const int64_t wanted = phi_round_up(rows->count, TILE) + reader->block_rows + TILE;
    const int64_t known = phi_min(wanted, rows->count + span->following);
    const char *values = rows->x.values, **starts = reader->starts;
    if (rows->list) {
        for (int64_t i = 0; i < known; i++) starts[i] = values + rows->list[i] * row_bytes;
    } else {
        const int64_t apart = span->strand ? span->strand * row_bytes : row_bytes;
        const int64_t step = span->strand ? row_bytes : TILE * row_bytes;
        values += rows->first * row_bytes;
        for (int64_t i = 0; i < known; i += TILE, values += step) {
            UNROLLED for (int k = 0; k < TILE; k++) starts[i + k] = values + k * apart;
        }
    }
    for (int64_t i = known; i < wanted; i++) starts[i] = starts[known - 1];
}

/* A short list ends before the even pace gets going, so all its pages are looked up at once. */
static void prefetch_heads(const span_reader *reader, int64_t row_bytes)
{
    const int64_t head_bytes = phi_min(row_bytes, HEAD_BYTES);
    for (int64_t i = 0; i < reader->span->rows.count; i++) {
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

void open_span(span_reader *reader, const phi_span *span, bool reads_twice)
{
    const phi_matrix *x = &span->rows.x;
    reader->span = span;
    reader->reads_twice = reads_twice;
    reader->by_rows = x->layout != PHI_CSR && (x->layout == PHI_ROW_MAJOR || span->rows.list);
    reader->block_rows = x->layout == PHI_CSR ? BLOCK_ROWS : PHI_SPAN_ROWS;
    if (!reader->by_rows) return;

    const phi_array cells = phi_matrix_array(x);
    const int64_t cell_bytes = phi_type_bytes(x->type);
    reader->block_rows = block_rows_of(x, BLOCK_BYTES);
    reader->rows = (lines){.length = x->columns,
                           .step = cells.column_step,
                           .narrow = x->type == PHI_F32,
                           .shift_along = span->shift,
                           .fetched = reads_twice || span->cached ? TILE / 2 : TILE,
                           .scattered = span->rows.list != NULL};
    find_row_starts(reader, cells.row_step * cell_bytes);
    if (span->rows.list && span->following == 0 && !span->cached)
        prefetch_heads(reader, cells.row_step * cell_bytes);
}

static const lines *row_lines(span_reader *reader, int64_t first, int64_t count, bool second_read)
{
    reader->rows.starts = reader->starts + first;
    reader->rows.count = count;
    reader->rows.ahead = reader->rows.starts + (second_read ? TILE / 2 : 0);
    if (!reader->span->cached) reader->rows.ahead += reader->block_rows;
    return &reader->rows;
}

/* Up to COLUMN_GROUP columns of a column-major span. */
static lines column_lines(span_reader *reader, int64_t first, bool second_read)
{
    const phi_rows *rows = &reader->span->rows;
    const phi_array cells = phi_matrix_array(&rows->x);
    const scalar *shift = reader->span->shift;
    const int64_t count = phi_min(COLUMN_GROUP, cells.columns - first);
    const int64_t cell_bytes = phi_type_bytes(cells.type);
    const char **next = reader->starts + 2 * COLUMN_GROUP;
    for (int64_t j = 0; j < count + 2 * TILE; j++) {
        const int64_t column = phi_min(first + j, cells.columns - 1);
        reader->starts[j] = phi_block(cells, rows->first, column, 1, 1).values;
        next[j] = reader->starts[j] + rows->count * cell_bytes;
    }
    const bool both_reads_fetch =
        reader->reads_twice && rows->count * cells.columns * cell_bytes <= SMALL_SPAN_BYTES;
    return (lines){.starts = reader->starts,
                   .count = count,
                   .length = rows->count,
                   .step = 1,
                   .narrow = cells.type == PHI_F32,
                   .shift_across = shift ? shift + first : NULL,
                   .ahead =
                       both_reads_fetch ? next + TILE / 2 * second_read : reader->starts + TILE,
                   .fetched = both_reads_fetch || second_read ? TILE / 2 : TILE};
}

void block_scores(span_reader *reader, int64_t first, int64_t count, const scalar *coefficients,
                  scalar *scores)
{
    const phi_rows *rows = &reader->span->rows;
    if (reader->by_rows) {
        dot_lines(row_lines(reader, first, count, false), coefficients, scores);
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
        add_lines(&columns, coefficients + column, scores);
    }
}

#if IS_F64
static bool has_zero(const double *values, int64_t count)
{
    int64_t zeros = 0;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): strands are whole tiles
    for (int64_t i = 0; i < count; i++) zeros += values[i] == 0;
    return zeros > 0;
}
#endif

void block_adjoint(span_reader *reader, int64_t first, int64_t count, const scalar *factors,
                   scalar *gradient)
{
    const phi_rows *rows = &reader->span->rows;
    if (reader->by_rows) {
        add_lines(row_lines(reader, first, count, reader->reads_twice), factors, gradient);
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
        dot_lines(&columns, factors, dots);
        for (int64_t j = 0; j < columns.count; j++) gradient[column + j] += dots[j];
    }
}

#if IS_F64
void span_scores(const phi_span *span, const double *coefficients, double *out)
{
    span_reader reader;
    double scores[PHI_SPAN_ROWS];
    open_span(&reader, span, false);
    for (int64_t first = 0; first < span->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, span->rows.count - first);
        block_scores(&reader, first, count, coefficients, scores + first);
    }
    add_span_values(span, scores, out);
}

double span_adjoint(const phi_span *span, const double *factors, double *gradient)
{
    span_reader reader;
    double buffer[PHI_SPAN_ROWS];
    open_span(&reader, span, false);
    factors = span_values(span, factors, buffer);
    for (int64_t first = 0; first < span->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, span->rows.count - first);
        block_adjoint(&reader, first, count, factors + first, gradient);
    }
    return dot_product(factors, NULL, span->rows.count);
}
#endif
