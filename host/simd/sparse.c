/* Scores and their adjoint on CSR rows, always in float64. */
#include "host/simd/functions.h"

#if IS_F64
enum {
    CHAINS = 4,      /* independent sums, to hide the latency of each */
    LOOKAHEAD = 512, /* cells */
    LISTED_AHEAD = 8 /* rows */
};

/* Hides a value from the vectoriser, whose gathers and shuffles are slower than plain loads. */
SPECIALISED int64_t column_of(const phi_matrix *x, int64_t cell)
{
    int64_t column = phi_stored_column(x, cell);
    __asm__("" : "+r"(column));
    return column;
}

SPECIALISED void prefetch_cell(const phi_matrix *x, int64_t cell)
{
    __builtin_prefetch((const char *)x->values + cell * phi_type_bytes(x->type));
    __builtin_prefetch((const char *)x->column_indices + cell * phi_type_bytes(x->index_type));
}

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

/* The same rows, with types that the compiler can see. */
SPECIALISED phi_rows typed(phi_rows rows, phi_type type, phi_type index_type)
{
    rows.x.type = type;
    rows.x.index_type = index_type;
    return rows;
}

#define WITH_INDEX_TYPE(loop, rows, type, in, out)                                                 \
    ((rows)->x.index_type == PHI_I32 ? loop(typed(*(rows), type, PHI_I32), in, out)                \
                                     : loop(typed(*(rows), type, PHI_I64), in, out))

void sparse_scores(const phi_rows *rows, const double *coefficients, double *scores)
{
    if (rows->x.type == PHI_F32)
        WITH_INDEX_TYPE(score_rows, rows, PHI_F32, coefficients, scores);
    else
        WITH_INDEX_TYPE(score_rows, rows, PHI_F64, coefficients, scores);
}

void sparse_adjoint(const phi_rows *rows, const double *factors, double *gradient)
{
    if (rows->x.type == PHI_F32)
        WITH_INDEX_TYPE(add_rows, rows, PHI_F32, factors, gradient);
    else
        WITH_INDEX_TYPE(add_rows, rows, PHI_F64, factors, gradient);
}
#endif
