/* Scores and adjoints for blocks of short CSR rows of uneven lengths. A loop over each row would
 * mostly pay for mispredicted branches, so one loop runs over all the block's cells, and a
 * segmented sum or broadcast connects them to the rows. */
#include "host/simd/csr.h"

#if IS_F64
enum {
    /* In a block. For longer rows a mispredicted branch costs less than the extra buffer. */
    MAX_CELLS = 32 * BLOCK_ROWS,
    /* Every row is padded to so many cells. More padding wastes arithmetic, but branches less. */
    PADDED_CELLS = 4 * LANES,
    SHORT_PADDED_CELLS = PADDED_CELLS < 16 ? PADDED_CELLS : 16,
    UNROLL = 4,
    /* In cells: enough to cover the latency of memory. */
    PREFETCH_DISTANCE = 512
};

bool are_short_rows(const phi_rows *rows)
{
    if (rows->list || rows->count != BLOCK_ROWS) return false;
    const phi_range cells = cells_of_block(rows);
    return cells.end - cells.first <= MAX_CELLS;
}

SPECIALISED bool fits_short_padding(const phi_rows *rows)
{
    if (SHORT_PADDED_CELLS == PADDED_CELLS) return true;
    int longer = 0;
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, rows->first + i);
        longer += cells.end - cells.first > SHORT_PADDED_CELLS;
    }
    return longer == 0;
}

SPECIALISED void multiply_cells(const phi_matrix *x, phi_range cells, const double *coefficients,
                                double *products)
{
    enum { LINE = 8 };
    int64_t at = cells.first;
    for (; at + LINE <= cells.end; at += LINE, products += LINE) {
        prefetch_cell(x, at + PREFETCH_DISTANCE);
        UNROLLED for (int k = 0; k < LINE; k += QUAD) * (quad *)(products + k) =
            multiply_quad(x, at + k, coefficients);
    }
    for (; at < cells.end; at++)
        *products++ = phi_stored_value(x, at) * coefficients[column_of(x, at)];
    memset(products, 0, PADDED_CELLS * sizeof *products);
}

SPECIALISED real sum_row(const double *products, int64_t length, int padded_cells)
{
    real sum = real_of(0), left = broadcast((double)length) - lane_numbers();
    int64_t at = 0;
    do {
        UNROLLED for (int k = 0; k < padded_cells; k += LANES) sum +=
            real_if(left > real_of(k), load(products + at + k), real_of(0));
        left -= real_of(padded_cells);
    } while ((at += padded_cells) < length);
    return sum;
}

SPECIALISED void sum_rows(const phi_rows *rows, const double *products, int padded_cells,
                          double *scores)
{
    const int64_t first_cell = cells_of_block(rows).first;
    for (int64_t i = 0; i < BLOCK_ROWS; i += UNROLL) {
        real sums[UNROLL];
        UNROLLED for (int k = 0; k < UNROLL; k++)
        {
            const phi_range cells = phi_stored_cells(&rows->x, rows->first + i + k);
            sums[k] = sum_row(products + (cells.first - first_cell), cells.end - cells.first,
                              padded_cells);
        }
        store_four_sums(scores + i, sums);
    }
}

SPECIALISED void score_block(phi_rows rows, const double *coefficients, double *scores)
{
    double products[MAX_CELLS + PADDED_CELLS];
    multiply_cells(&rows.x, cells_of_block(&rows), coefficients, products);
    if (fits_short_padding(&rows))
        sum_rows(&rows, products, SHORT_PADDED_CELLS, scores);
    else
        sum_rows(&rows, products, PADDED_CELLS, scores);
}

/* Give each cell its row's factor. Each row overwrites the padding of the one before. */
SPECIALISED void spread_factors(const phi_rows *rows, const double *factors, int padded_cells,
                                double *spread)
{
    const int64_t first_cell = cells_of_block(rows).first;
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, rows->first + i);
        const real factor = broadcast(factors[i]);
        int64_t at = cells.first;
        do {
            UNROLLED for (int k = 0; k < padded_cells; k += LANES)
                store(spread + (at - first_cell) + k, factor);
        } while ((at += padded_cells) < cells.end);
    }
}

SPECIALISED void add_block(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    const phi_range block = cells_of_block(&rows);
    double spread[MAX_CELLS + PADDED_CELLS];
    if (fits_short_padding(&rows))
        spread_factors(&rows, factors, SHORT_PADDED_CELLS, spread);
    else
        spread_factors(&rows, factors, PADDED_CELLS, spread);
    int64_t at = block.first;
    for (; at + QUAD <= block.end; at += QUAD) {
        int64_t columns[QUAD];
        columns_of_quad(x, at, columns);
        prefetch_cell(x, at + (block.end - block.first)); /* for the next block's scores */
        const quad terms = *(const quad *)(spread + (at - block.first)) * values_of_quad(x, at);
        UNROLLED for (int k = 0; k < QUAD; k++) gradient[columns[k]] += terms[k];
    }
    for (; at < block.end; at++)
        gradient[column_of(x, at)] += spread[at - block.first] * phi_stored_value(x, at);
}

void short_row_scores(const phi_rows *rows, const double *coefficients, double *scores)
{
    WITH_TYPES(score_block, rows, coefficients, scores);
}

void short_row_adjoint(const phi_rows *rows, const double *factors, double *gradient)
{
    WITH_TYPES(add_block, rows, factors, gradient);
}
#endif
