/* Measures between wide CSR rows, at a cost that grows only with the columns that they share.
 *
 * A distance is the two rows' distances from the origin, less what their shared columns overcount.
 * Where that cancels it is taken again, directly. */
#include "host/tiler.h"

#include <math.h>

/* The chunk's cells, grouped by column. */
typedef struct posting {
    int64_t row;
    double value;
} posting;

typedef struct chunk_index {
    phi_range *columns; /* each column's postings; all empty for an empty chunk */
    posting *postings;
    double *norms;
    double *dense; /* a cell for each column, and all 0 between uses */
} chunk_index;

static chunk_index index_of(const phi_tiler *tiler)
{
    phi_range *columns = (phi_range *)(tiler->scratch + tiler->chunk_at);
    return (chunk_index){columns, (posting *)(columns + tiler->rows.x.columns),
                         (double *)(tiler->scratch + tiler->norms_at),
                         (double *)(tiler->scratch + tiler->centre_at)};
}

static phi_range cells_of(const phi_rows *rows, int64_t position)
{
    return phi_stored_cells(&rows->x, phi_row_number(rows, position));
}

static double scale_of(const phi_rows *rows, int64_t column)
{
    return rows->scale ? rows->scale[column] : 1;
}

static double length_of(phi_measure measure, double difference)
{
    return measure == PHI_L1_DISTANCE ? fabs(difference) : difference * difference;
}

int64_t phi_sparse_chunk_bytes(const phi_rows *columns, int64_t chunk_columns)
{
    int64_t most = 0, cells = 0;
    for (int64_t i = 0; i < columns->count; i++) {
        const phi_range row = cells_of(columns, i);
        cells = (i % chunk_columns ? cells : 0) + row.end - row.first;
        most = phi_max(most, cells);
    }
    return columns->x.columns * (int64_t)sizeof(phi_range) + most * (int64_t)sizeof(posting);
}

void phi_open_sparse_tiler(const phi_tiler *tiler)
{
    const chunk_index index = index_of(tiler);
    memset(index.columns, 0, tiler->rows.x.columns * sizeof(phi_range));
    memset(index.dense, 0, tiler->rows.x.columns * sizeof(double));
}

static void forget(const chunk_index *index, const phi_rows *chunk)
{
    for (int64_t i = 0; i < chunk->count; i++) {
        const phi_range cells = cells_of(chunk, i);
        for (int64_t at = cells.first; at < cells.end; at++)
            index->columns[phi_stored_column(&chunk->x, at)] = (phi_range){0, 0};
    }
}

/* A counting sort that visits only the columns in use. Until a column is placed, its `first` is
 * minus its number of cells. */
void phi_index_chunk(const phi_tiler *tiler, const phi_rows *chunk)
{
    const chunk_index index = index_of(tiler);
    forget(&index, &tiler->chunk);
    for (int64_t i = 0; i < chunk->count; i++) {
        const phi_range cells = cells_of(chunk, i);
        for (int64_t at = cells.first; at < cells.end; at++)
            index.columns[phi_stored_column(&chunk->x, at)].first--;
    }
    for (int64_t i = 0, placed = 0; i < chunk->count; i++) {
        const phi_range cells = cells_of(chunk, i);
        index.norms[i] = 0;
        for (int64_t at = cells.first; at < cells.end; at++) {
            const int64_t column = phi_stored_column(&chunk->x, at);
            const double value = phi_stored_value(&chunk->x, at) * scale_of(chunk, column);
            phi_range *postings = &index.columns[column];
            if (postings->first < 0) {
                const int64_t count = -postings->first;
                *postings = (phi_range){placed, placed};
                placed += count;
            }
            index.postings[postings->end++] = (posting){i, value};
            index.norms[i] += length_of(tiler->measure, value);
        }
    }
}

/* Sets `out` to the dot products, or to what the shared columns overcount; gives the row's norm. */
static double sum_shared_columns(const phi_tiler *tiler, const phi_rows *strip, phi_range cells,
                                 double *out)
{
    const chunk_index index = index_of(tiler);
    double norm = 0;
    memset(out, 0, phi_tile_stride(tiler, tiler->chunk.count) * sizeof(double));
    for (int64_t at = cells.first; at < cells.end; at++) {
        const int64_t column = phi_stored_column(&strip->x, at);
        const double value = phi_stored_value(&strip->x, at) * scale_of(strip, column);
        const posting *other = index.postings + index.columns[column].first;
        const posting *end = index.postings + index.columns[column].end;
        norm += length_of(tiler->measure, value);
        if (tiler->measure == PHI_L1_DISTANCE) {
            for (; other < end; other++)
                out[other->row] += fabs(value) + fabs(other->value) - fabs(value - other->value);
        } else {
            const double factor = tiler->measure == PHI_DOT_PRODUCT ? value : 2 * value;
            for (; other < end; other++) out[other->row] += factor * other->value;
        }
    }
    return norm;
}

/* The distance that `dense` holds in a row's columns, which are then cleared. */
static double collect(const phi_tiler *tiler, const phi_rows *rows, phi_range cells, double *dense)
{
    double sum = 0;
    for (int64_t at = cells.first; at < cells.end; at++) {
        const int64_t column = phi_stored_column(&rows->x, at);
        sum += length_of(tiler->measure, dense[column] * scale_of(rows, column));
        dense[column] = 0;
    }
    return sum;
}

static double direct_distance(const phi_tiler *tiler, const phi_rows *strip, phi_range cells,
                              int64_t other)
{
    const phi_rows *chunk = &tiler->chunk;
    const phi_range others = cells_of(chunk, other);
    double *dense = index_of(tiler).dense;
    for (int64_t at = cells.first; at < cells.end; at++)
        dense[phi_stored_column(&strip->x, at)] = phi_stored_value(&strip->x, at);
    for (int64_t at = others.first; at < others.end; at++)
        dense[phi_stored_column(&chunk->x, at)] -= phi_stored_value(&chunk->x, at);
    const double sum = collect(tiler, strip, cells, dense);
    return sum + collect(tiler, chunk, others, dense);
}

void phi_measure_sparse(const phi_tiler *tiler, const phi_rows *strip, phi_array tile)
{
    const double *other_norms = index_of(tiler).norms;
    for (int64_t i = 0; i < strip->count; i++) {
        const phi_range cells = cells_of(strip, i);
        double *out = phi_doubles(tile, i, 0);
        const double norm = sum_shared_columns(tiler, strip, cells, out);
        for (int64_t j = 0; tiler->measure != PHI_DOT_PRODUCT && j < tile.columns; j++) {
            const double norms = norm + other_norms[j], distance = norms - out[j];
            out[j] = distance > PHI_TRUSTED_SHARE * norms ? distance
                                                          : direct_distance(tiler, strip, cells, j);
        }
    }
}
