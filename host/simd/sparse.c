/* Scores and their adjoint on CSR rows, always in float64. */
#include "host/simd/cells.h"

#if IS_F64
enum {
    CHAINS = 4,      /* independent sums, to hide the latency of each */
    LOOKAHEAD = 512, /* cells */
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
    const int64_t ahead = rows.list ? 2 * CHAINS : LOOKAHEAD;
    for (int64_t i = 0; i < rows.count; i++) {
        const phi_range cells = cells_of_row(&rows, i);
        double sums[CHAINS] = {0};
        int64_t at = cells.first;
        for (; at + CHAINS <= cells.end; at += CHAINS) {
            prefetch_cell(x, at + ahead);
            UNROLLED for (int k = 0; k < CHAINS; k++) sums[k] +=
                phi_stored_value(x, at + k) * coefficients[column_of(x, at + k)];
        }
        UNROLLED for (int k = 0; k < CHAINS - 1; k++)
        {
            if (at + k < cells.end)
                sums[k] += phi_stored_value(x, at + k) * coefficients[column_of(x, at + k)];
        }
        scores[i] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
}

/* A row has no column twice, so a few cells are read before any is written. */
SPECIALISED void add_rows(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    const int64_t ahead = rows.list ? 2 * CHAINS : LOOKAHEAD;
    for (int64_t i = 0; i < rows.count; i++) {
        const double factor = factors[i];
        if (factor == 0) continue;
        const phi_range cells = cells_of_row(&rows, i);
        int64_t at = cells.first;
        for (; at + CHAINS <= cells.end; at += CHAINS) {
            double *places[CHAINS], sums[CHAINS];
            prefetch_cell(x, at + ahead);
            UNROLLED for (int k = 0; k < CHAINS; k++)
            {
                places[k] = gradient + column_of(x, at + k);
                sums[k] = *places[k] + factor * phi_stored_value(x, at + k);
            }
            UNROLLED for (int k = 0; k < CHAINS; k++) * places[k] = sums[k];
        }
        UNROLLED for (int k = 0; k < CHAINS - 1; k++)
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
