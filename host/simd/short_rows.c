/* Blocks of consecutive CSR rows that are short and of uneven lengths. A loop over each row's cells
 * would mostly pay for mispredicting its end, so the cells of a block go through one loop. */
#include "host/simd/cells.h"

#if IS_F64
enum {
    MOST_CELLS = 32 * BLOCK_ROWS,
    /* So many cells of every row are handled, whether it has them or not. */
    REACH = 4 * LANES,
    SHORT_REACH = REACH < 16 ? REACH : 16,
    TOGETHER = 4,
    LOOKAHEAD = 512
};

bool are_short_rows(const phi_rows *rows)
{
    if (rows->list || rows->count != BLOCK_ROWS) return false;
    const phi_range cells = cells_of_block(rows);
    return cells.end - cells.first <= MOST_CELLS;
}

SPECIALISED bool short_reach_covers(const phi_rows *rows)
{
    if (SHORT_REACH == REACH) return true;
    int longer = 0;
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, rows->first + i);
        longer += cells.end - cells.first > SHORT_REACH;
    }
    return longer == 0;
}

SPECIALISED void multiply_cells(const phi_matrix *x, phi_range cells, const double *coefficients,
                                double *products)
{
    enum { LINE = 8 };
    int64_t at = cells.first;
    for (; at + LINE <= cells.end; at += LINE, products += LINE) {
        prefetch_cell(x, at + LOOKAHEAD);
        UNROLLED for (int k = 0; k < LINE; k += QUAD) * (quad *)(products + k) =
            multiply_quad(x, at + k, coefficients);
    }
    for (; at < cells.end; at++)
        *products++ = phi_stored_value(x, at) * coefficients[column_of(x, at)];
    memset(products, 0, REACH * sizeof *products);
}

SPECIALISED real sum_row(const double *products, int64_t length, int reach)
{
    real sum = real_of(0), left = broadcast((double)length) - lane_numbers();
    int64_t at = 0;
    do {
        UNROLLED for (int k = 0; k < reach; k += LANES) sum +=
            real_if(left > real_of(k), load(products + at + k), real_of(0));
        left -= real_of(reach);
    } while ((at += reach) < length);
    return sum;
}

SPECIALISED void sum_rows(const phi_rows *rows, const double *products, int reach, double *scores)
{
    const int64_t first_cell = cells_of_block(rows).first;
    for (int64_t i = 0; i < BLOCK_ROWS; i += TOGETHER) {
        real sums[TOGETHER];
        UNROLLED for (int k = 0; k < TOGETHER; k++)
        {
            const phi_range cells = phi_stored_cells(&rows->x, rows->first + i + k);
            sums[k] =
                sum_row(products + (cells.first - first_cell), cells.end - cells.first, reach);
        }
        store_four_sums(scores + i, sums);
    }
}

SPECIALISED void score_block(phi_rows rows, const double *coefficients, double *scores)
{
    double products[MOST_CELLS + REACH];
    multiply_cells(&rows.x, cells_of_block(&rows), coefficients, products);
    if (short_reach_covers(&rows))
        sum_rows(&rows, products, SHORT_REACH, scores);
    else
        sum_rows(&rows, products, REACH, scores);
}

/* Give each cell its row's factor. Each row overwrites what the last wrote past its end. */
SPECIALISED void spread_factors(const phi_rows *rows, const double *factors, int reach,
                                double *spread)
{
    const int64_t first_cell = cells_of_block(rows).first;
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, rows->first + i);
        const real factor = broadcast(factors[i]);
        int64_t at = cells.first;
        do {
            UNROLLED for (int k = 0; k < reach; k += LANES)
                store(spread + (at - first_cell) + k, factor);
        } while ((at += reach) < cells.end);
    }
}

SPECIALISED void add_block(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    const phi_range block = cells_of_block(&rows);
    double spread[MOST_CELLS + REACH];
    if (short_reach_covers(&rows))
        spread_factors(&rows, factors, SHORT_REACH, spread);
    else
        spread_factors(&rows, factors, REACH, spread);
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
