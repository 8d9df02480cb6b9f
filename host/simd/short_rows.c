/* Blocks of consecutive CSR rows that are short and of uneven lengths. A loop over each row's cells
 * would mostly pay for mispredicting its end, so the cells of a block go through one loop. */
#include "host/simd/cells.h"

#if IS_F64
enum {
    MOST_CELLS = 32 * BLOCK_ROWS,
    REACH = 4 * LANES, /* cells of every row that are handled whether it has them or not */
    TOGETHER = 4,
    LOOKAHEAD = 512
};

static phi_range cells_of_block(const phi_rows *rows)
{
    return (phi_range){phi_stored_cells(&rows->x, rows->first).first,
                       phi_stored_cells(&rows->x, rows->first + rows->count - 1).end};
}

bool are_short_rows(const phi_rows *rows)
{
    if (rows->list || rows->count != BLOCK_ROWS) return false;
    const phi_range cells = cells_of_block(rows);
    return cells.end - cells.first <= MOST_CELLS;
}

SPECIALISED void multiply_cells(const phi_matrix *x, phi_range cells, const double *coefficients,
                                double *products)
{
    enum { LINE = 8 };
    int64_t at = cells.first;
    for (; at + LINE <= cells.end; at += LINE, products += LINE) {
        prefetch_cell(x, at + LOOKAHEAD);
        UNROLLED for (int k = 0; k < LINE; k++) products[k] =
            phi_stored_value(x, at + k) * coefficients[column_of(x, at + k)];
    }
    for (; at < cells.end; at++)
        *products++ = phi_stored_value(x, at) * coefficients[column_of(x, at)];
    memset(products, 0, REACH * sizeof *products);
}

SPECIALISED real sum_row(const double *products, int64_t length)
{
    real sum = real_of(0), left = broadcast((double)length) - lane_numbers();
    int64_t at = 0;
    do {
        UNROLLED for (int k = 0; k < REACH; k += LANES) sum +=
            real_if(left > real_of(k), load(products + at + k), real_of(0));
        left -= real_of(REACH);
    } while ((at += REACH) < length);
    return sum;
}

SPECIALISED void score_block(phi_rows rows, const double *coefficients, double *scores)
{
    double products[MOST_CELLS + REACH];
    const phi_range block = cells_of_block(&rows);
    multiply_cells(&rows.x, block, coefficients, products);
    for (int64_t i = 0; i < BLOCK_ROWS; i += TOGETHER) {
        real sums[TOGETHER];
        UNROLLED for (int k = 0; k < TOGETHER; k++)
        {
            const phi_range cells = phi_stored_cells(&rows.x, rows.first + i + k);
            sums[k] = sum_row(products + (cells.first - block.first), cells.end - cells.first);
        }
        store_four_sums(scores + i, sums);
    }
}

SPECIALISED void add_block(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    const phi_range block = cells_of_block(&rows);
    double spread[MOST_CELLS + REACH]; /* each row overwrites what the last wrote past its end */
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        const phi_range cells = phi_stored_cells(x, rows.first + i);
        const real factor = broadcast(factors[i]);
        int64_t at = cells.first;
        do {
            UNROLLED for (int k = 0; k < REACH; k += LANES)
                store(spread + (at - block.first) + k, factor);
        } while ((at += REACH) < cells.end);
    }
#pragma GCC unroll 4
    for (int64_t at = block.first; at < block.end; at++)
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
