/* Scores and their adjoint on a span of rows of any layout, a block at a time. While a block of
 * rows is worked on, the next is prefetched at an even pace, so that memory is never idle. */
#include "host/simd/functions.h"

enum { BLOCK_BYTES = 8192, COLUMN_GROUP = 64 };

static void find_row_starts(span_reader *reader, int64_t row_bytes)
{
    const phi_rows *rows = &reader->span->rows;
    const int64_t wanted = phi_round_up(rows->count, PHI_TILE_ROWS) + reader->block_rows;
    const int64_t known = phi_min(wanted, rows->count + reader->span->following);
    const char *values = rows->x.values;
    if (rows->list) {
        for (int64_t i = 0; i < known; i++) reader->starts[i] = values + rows->list[i] * row_bytes;
    } else {
        values += rows->first * row_bytes;
        for (int64_t i = 0; i < known; i++) reader->starts[i] = values + i * row_bytes;
    }
    for (int64_t i = known; i < wanted; i++) reader->starts[i] = reader->starts[known - 1];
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
    const int64_t cell_bytes = phi_type_bytes(x->type), row_bytes = cells.row_step * cell_bytes;
    const int64_t used_bytes = phi_max(x->columns, 1) * cell_bytes;
    reader->block_rows = BLOCK_ROWS;
    while (reader->block_rows > PHI_TILE_ROWS && reader->block_rows * used_bytes > BLOCK_BYTES)
        reader->block_rows /= 2;
    const bool streams =
        !span->cached && !span->rows.list && row_bytes < used_bytes + PHI_CACHE_LINE;
    reader->stream_bytes = streams ? row_bytes : 0;
    reader->rows = (lines){.length = x->columns,
                           .step = cells.column_step,
                           .narrow = x->type == PHI_F32,
                           .shift_along = span->shift};
    const int64_t vectors = phi_max(phi_divide_up(x->columns, LANES), 1) * (reads_twice ? 2 : 1);
    reader->rows.pace = phi_divide_up(PHI_TILE_ROWS * reader->stream_bytes, vectors);
    find_row_starts(reader, row_bytes);
}

static const lines *row_lines(span_reader *reader, int64_t first, int64_t count, bool second_read)
{
    const char *const *next = reader->starts + first + reader->block_rows;
    reader->rows.starts = reader->starts + first;
    reader->rows.count = count;
    reader->rows.stream = next[second_read ? reader->block_rows / 2 : 0];
    reader->rows.ahead = reader->stream_bytes || second_read || reader->span->cached ? NULL : next;
    return &reader->rows;
}

/* Up to COLUMN_GROUP columns of a column-major span. */
static lines column_lines(span_reader *reader, int64_t first, bool second_read)
{
    const phi_rows *rows = &reader->span->rows;
    const phi_array cells = phi_matrix_array(&rows->x);
    const scalar *shift = reader->span->shift;
    const int64_t count = phi_min(COLUMN_GROUP, cells.columns - first);
    for (int64_t j = 0; j < count + 2 * PHI_TILE_ROWS; j++) {
        const int64_t column = phi_min(first + j, cells.columns - 1);
        reader->starts[j] = phi_block(cells, rows->first, column, 1, 1).values;
    }
    return (lines){.starts = reader->starts,
                   .count = count,
                   .length = rows->count,
                   .step = 1,
                   .narrow = cells.type == PHI_F32,
                   .shift_across = shift ? shift + first : NULL,
                   .stream = reader->starts[0],
                   .ahead = second_read ? NULL : reader->starts + PHI_TILE_ROWS};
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
    open_span(&reader, span, false);
    for (int64_t first = 0; first < span->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, span->rows.count - first);
        double scores[PHI_SPAN_ROWS];
        block_scores(&reader, first, count, coefficients, scores);
        for (int64_t i = 0; i < count; i++) out[first + i] += scores[i];
    }
}

void span_adjoint(const phi_span *span, const double *factors, double *gradient)
{
    span_reader reader;
    open_span(&reader, span, false);
    for (int64_t first = 0; first < span->rows.count; first += reader.block_rows) {
        const int64_t count = phi_min(reader.block_rows, span->rows.count - first);
        block_adjoint(&reader, first, count, factors + first, gradient);
    }
}
#endif
