/* Distances and dot products of wide CSR rows, by an inverted index. With sums over only the
 * columns that both rows store,
 *
 *     |a - b|^2 = |a|^2 + |b|^2 - 2 sum a_j b_j
 *     |a - b|_1 = |a|_1 + |b|_1 - sum (|a_j| + |b_j| - |a_j - b_j|)
 *
 * A distance in which that cancels is recomputed from differences. */
#include "host/kernel_tiles.h"

#include <math.h>

/* A stored cell of the column block. */
typedef struct posting {
    int64_t row;
    double value;
} posting;

typedef struct inverted_index {
    phi_range *columns; /* each column's range of postings */
    posting *postings;
    double *norms;
    double *dense; /* a cell for each column, and all 0 between uses */
} inverted_index;

static inverted_index index_of(const phi_kernel_tiles *tiles)
{
    phi_range *columns = (phi_range *)(tiles->scratch + tiles->column_block_at);
    return (inverted_index){columns, (posting *)(columns + tiles->rows.x.columns),
                            (double *)(tiles->scratch + tiles->norms_at),
                            (double *)(tiles->scratch + tiles->centre_at)};
}

static phi_range cells_of(const phi_rows *rows, int64_t position)
{
    return phi_stored_cells(&rows->x, phi_row_number(rows, position));
}

static double scale_of(const phi_rows *rows, int64_t column)
{
    return rows->scale ? rows->scale[column] : 1;
}

static double distance_term(phi_measure measure, double difference)
{
    return measure == PHI_L1_DISTANCE ? fabs(difference) : difference * difference;
}

int64_t phi_sparse_index_bytes(const phi_rows *columns, int64_t block_columns)
{
    int64_t most = 0, cells = 0;
    for (int64_t i = 0; i < columns->count; i++) {
        const phi_range row = cells_of(columns, i);
        cells = (i % block_columns ? cells : 0) + row.end - row.first;
        most = phi_max(most, cells);
    }
    return columns->x.columns * (int64_t)sizeof(phi_range) + most * (int64_t)sizeof(posting);
}

void phi_begin_sparse_tiles(const phi_kernel_tiles *tiles)
{
    const inverted_index index = index_of(tiles);
    memset(index.columns, 0, tiles->rows.x.columns * sizeof(phi_range));
    memset(index.dense, 0, tiles->rows.x.columns * sizeof(double));
}

static void clear_index(const inverted_index *index, const phi_rows *column_block)
{
    for (int64_t i = 0; i < column_block->count; i++) {
        const phi_range cells = cells_of(column_block, i);
        for (int64_t at = cells.first; at < cells.end; at++)
            index->columns[phi_stored_column(&column_block->x, at)] = (phi_range){0, 0};
    }
}

/* A counting sort that visits only the columns in use. Until a column is placed, its `first` is
 * minus its number of cells. */
void phi_index_columns(const phi_kernel_tiles *tiles, const phi_rows *column_block)
{
    const inverted_index index = index_of(tiles);
    clear_index(&index, &tiles->column_block);
    for (int64_t i = 0; i < column_block->count; i++) {
        const phi_range cells = cells_of(column_block, i);
        for (int64_t at = cells.first; at < cells.end; at++)
            index.columns[phi_stored_column(&column_block->x, at)].first--;
    }
    for (int64_t i = 0, placed = 0; i < column_block->count; i++) {
        const phi_range cells = cells_of(column_block, i);
        index.norms[i] = 0;
        for (int64_t at = cells.first; at < cells.end; at++) {
            const int64_t column = phi_stored_column(&column_block->x, at);
            const double value =
                phi_stored_value(&column_block->x, at) * scale_of(column_block, column);
            phi_range *postings = &index.columns[column];
            if (postings->first < 0) {
                const int64_t count = -postings->first;
                *postings = (phi_range){placed, placed};
                placed += count;
            }
            index.postings[postings->end++] = (posting){i, value};
            index.norms[i] += distance_term(tiles->measure, value);
        }
    }
}

/* out = the dot products, or the sums that are subtracted above. Returns the row's norm. */
static double sum_shared_columns(const phi_kernel_tiles *tiles, const phi_rows *row_block,
                                 phi_range cells, double *out)
{
    const inverted_index index = index_of(tiles);
    double norm = 0;
    memset(out, 0, phi_tile_stride(tiles, tiles->column_block.count) * sizeof(double));
    for (int64_t at = cells.first; at < cells.end; at++) {
        const int64_t column = phi_stored_column(&row_block->x, at);
        const double value = phi_stored_value(&row_block->x, at) * scale_of(row_block, column);
        const posting *other = index.postings + index.columns[column].first;
        const posting *end = index.postings + index.columns[column].end;
        norm += distance_term(tiles->measure, value);
        if (tiles->measure == PHI_L1_DISTANCE) {
            for (; other < end; other++)
                out[other->row] += fabs(value) + fabs(other->value) - fabs(value - other->value);
        } else {
            const double factor = tiles->measure == PHI_DOT_PRODUCT ? value : 2 * value;
            for (; other < end; other++) out[other->row] += factor * other->value;
        }
    }
    return norm;
}

/* Sum the distance terms of `dense` over a row's columns, and clear them. */
static double collect(const phi_kernel_tiles *tiles, const phi_rows *rows, phi_range cells,
                      double *dense)
{
    double sum = 0;
    for (int64_t at = cells.first; at < cells.end; at++) {
        const int64_t column = phi_stored_column(&rows->x, at);
        sum += distance_term(tiles->measure, dense[column] * scale_of(rows, column));
        dense[column] = 0;
    }
    return sum;
}

static double direct_distance(const phi_kernel_tiles *tiles, const phi_rows *row_block,
                              phi_range cells, int64_t other)
{
    const phi_rows *column_block = &tiles->column_block;
    const phi_range others = cells_of(column_block, other);
    double *dense = index_of(tiles).dense;
    for (int64_t at = cells.first; at < cells.end; at++)
        dense[phi_stored_column(&row_block->x, at)] = phi_stored_value(&row_block->x, at);
    for (int64_t at = others.first; at < others.end; at++)
        dense[phi_stored_column(&column_block->x, at)] -= phi_stored_value(&column_block->x, at);
    const double sum = collect(tiles, row_block, cells, dense);
    return sum + collect(tiles, column_block, others, dense);
}

void phi_measure_sparse(const phi_kernel_tiles *tiles, const phi_rows *row_block, phi_array tile)
{
    const double *other_norms = index_of(tiles).norms;
    for (int64_t i = 0; i < row_block->count; i++) {
        const phi_range cells = cells_of(row_block, i);
        double *out = phi_doubles(tile, i, 0);
        const double norm = sum_shared_columns(tiles, row_block, cells, out);
        for (int64_t j = 0; tiles->measure != PHI_DOT_PRODUCT && j < tile.columns; j++) {
            const double norms = norm + other_norms[j], distance = norms - out[j];
            out[j] = distance > PHI_CANCELLATION_RATIO * norms
                         ? distance
                         : direct_distance(tiles, row_block, cells, j);
        }
    }
}
