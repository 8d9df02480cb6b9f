/* Scores X w and adjoints X' r on CSR rows, always in float64. */
#include "host/simd/csr.h"

#if IS_F64
enum {
    /* Far enough to cover the latency of memory: in cells for a range, and in rows for a list. */
    PREFETCH_DISTANCE = 512,
    LISTED_AHEAD = 8 /* rows */
};

SPECIALISED phi_range cells_of_row(const phi_rows *rows, int64_t i)
{
    if (rows->list && i + LISTED_AHEAD < rows->count)
        prefetch_cell(&rows->x, phi_stored_cells(&rows->x, rows->list[i + LISTED_AHEAD]).first);
    return phi_stored_cells(&rows->x, phi_row_number(rows, i));
}

SPECIALISED void score_rows(phi_rows rows, const double *coefficients, double *scores)
{
    const phi_matrix *x = &rows.x;
    const int64_t ahead = rows.list ? 2 * QUAD : PREFETCH_DISTANCE;
    for (int64_t i = 0; i < rows.count; i++) {
        const phi_range cells = cells_of_row(&rows, i);
        quad sums = {0};
        double rest = 0;
        int64_t at = cells.first;
        for (; at + QUAD <= cells.end; at += QUAD) {
            prefetch_cell(x, at + ahead);
            sums += multiply_quad(x, at, coefficients);
        }
        UNROLLED for (int k = 0; k < QUAD - 1; k++)
        {
            if (at + k < cells.end)
                rest += phi_stored_value(x, at + k) * coefficients[column_of(x, at + k)];
        }
        scores[i] = ((sums[0] + sums[2]) + (sums[1] + sums[3])) + rest;
    }
}

/* A row has no column twice, so a few cells are read before any is written. */
SPECIALISED void add_rows(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    /* These rows are usually still cached from their scores, so prefetch the next block instead. */
    const phi_range block = rows.list ? (phi_range){0, 2 * QUAD} : cells_of_block(&rows);
    const int64_t ahead = block.end - block.first;
    for (int64_t i = 0; i < rows.count; i++) {
        const double factor = factors[i];
        if (factor == 0) continue;
        const phi_range cells = cells_of_row(&rows, i);
        int64_t at = cells.first;
        for (; at + QUAD <= cells.end; at += QUAD) {
            int64_t columns[QUAD];
            prefetch_cell(x, at + ahead);
            columns_of_quad(x, at, columns);
            const quad sums = gather_quad(gradient, columns) + factor * values_of_quad(x, at);
            UNROLLED for (int k = 0; k < QUAD; k++) gradient[columns[k]] = sums[k];
        }
        UNROLLED for (int k = 0; k < QUAD - 1; k++)
        {
            if (at + k < cells.end)
                gradient[column_of(x, at + k)] += factor * phi_stored_value(x, at + k);
        }
    }
}

void sparse_scores(const phi_rows *rows, const double *coefficients, double *scores)
{
    WITH_TYPES(score_rows, rows, coefficients, scores);
}

void sparse_adjoint(const phi_rows *rows, const double *factors, double *gradient)
{
    WITH_TYPES(add_rows, rows, factors, gradient);
}
#endif
