/* Scores and their adjoint on CSR rows, always in float64. */
#include "host/simd/functions.h"

#if IS_F64
enum { CHAINS = 4 }; /* independent sums, to hide the latency of each */

SPECIALISED void score_rows(phi_rows rows, const double *coefficients, double *scores)
{
    const phi_matrix *x = &rows.x;
    for (int64_t i = 0; i < rows.count; i++) {
        const phi_range cells = phi_stored_cells(x, phi_row_number(&rows, i));
        double sums[CHAINS] = {0};
        int64_t at = cells.first;
        for (; at + CHAINS <= cells.end; at += CHAINS) {
            UNROLLED for (int k = 0; k < CHAINS; k++) sums[k] +=
                phi_stored_value(x, at + k) * coefficients[phi_stored_column(x, at + k)];
        }
        for (; at < cells.end; at++)
            sums[0] += phi_stored_value(x, at) * coefficients[phi_stored_column(x, at)];
        scores[i] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
}

SPECIALISED void add_rows(phi_rows rows, const double *factors, double *gradient)
{
    const phi_matrix *x = &rows.x;
    for (int64_t i = 0; i < rows.count; i++) {
        const double factor = factors[i];
        if (factor == 0) continue;
        const phi_range cells = phi_stored_cells(x, phi_row_number(&rows, i));
        _Pragma("GCC unroll 4") for (int64_t at = cells.first; at < cells.end; at++)
            gradient[phi_stored_column(x, at)] += factor * phi_stored_value(x, at);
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
