/* Copies rows of any layout and type into dense reals. They are shifted and scaled in float64
 * first, so that rounding to float32 loses nothing to an offset. */
#include "host/simd/functions.h"

enum {
    /* Rows transposed together. More lengthen the writes, but their cache lines must stay in L1. */
    ROW_GROUP = 32,
    /* Far enough ahead to cover the latency of memory. */
    PREFETCH_ROWS = 8,
    /* Of each row. The hardware follows from there. */
    PREFETCH_BYTES = 1024
};

SPECIALISED scalar packed_value(const phi_rows *rows, double cell, int64_t column, double factor)
{
    if (rows->shift) cell -= rows->shift[column];
    if (rows->scale) cell *= rows->scale[column];
    return (scalar)(cell * factor);
}

static void pack_sparse(const phi_rows *rows, const double *factors, phi_array out)
{
    for (int64_t i = 0; i < rows->count; i++) {
        scalar *to = (scalar *)out.values + i * out.row_step;
        const double factor = factors ? factors[i] : 1;
        if (!rows->shift && out.column_step == 1) {
            memset(to, 0, out.columns * sizeof(scalar));
        } else {
            for (int64_t j = 0; j < out.columns; j++)
                to[j * out.column_step] = rows->shift ? packed_value(rows, 0, j, factor) : 0;
        }
        const phi_range cells = phi_stored_cells(&rows->x, phi_row_number(rows, i));
        for (int64_t at = cells.first; at < cells.end; at++) {
            const int64_t j = phi_stored_column(&rows->x, at);
            to[j * out.column_step] = packed_value(rows, phi_stored_value(&rows->x, at), j, factor);
        }
    }
}

/* Row-major to row-major. */
SPECIALISED void pack_by_rows(phi_rows rows, const double *factors, phi_array out, phi_type type)
{
    const char *values = rows.x.values;
    const int64_t row_bytes = rows.x.stride * phi_type_bytes(type);
    const int64_t head = phi_min(out.columns * phi_type_bytes(type), PREFETCH_BYTES);
    for (int64_t i = 0; i < rows.count; i++) {
        const int64_t ahead = phi_row_number(&rows, phi_min(i + PREFETCH_ROWS, rows.count - 1));
        for (int64_t at = 0; at < head; at += PHI_CACHE_LINE)
            __builtin_prefetch(values + ahead * row_bytes + at);
        const char *from = values + phi_row_number(&rows, i) * row_bytes;
        scalar *to = (scalar *)out.values + i * out.row_step;
        const double factor = factors ? factors[i] : 1;
#pragma omp simd
        for (int64_t j = 0; j < out.columns; j++)
            to[j] = packed_value(&rows, phi_value_at(from, type, j), j, factor);
    }
}

SPECIALISED void pack_by_columns(phi_rows rows, const double *factors, phi_array out, phi_type type)
{
    const phi_array cells = phi_matrix_array(&rows.x);
    for (int64_t first = 0; first < rows.count; first += ROW_GROUP) {
        const int64_t count = phi_min(ROW_GROUP, rows.count - first);
        int64_t offsets[ROW_GROUP];
        for (int64_t i = 0; i < count; i++)
            offsets[i] = phi_row_number(&rows, first + i) * cells.row_step;
        for (int64_t j = 0; j < out.columns; j++) {
            scalar *to = (scalar *)out.values + first * out.row_step + j * out.column_step;
            const double shift = rows.shift ? rows.shift[j] : 0,
                         scale = rows.scale ? rows.scale[j] : 1;
            for (int64_t i = 0; i < count; i++) {
                const double cell =
                    phi_value_at(cells.values, type, offsets[i] + j * cells.column_step);
                to[i * out.row_step] =
                    (scalar)((cell - shift) * scale * (factors ? factors[first + i] : 1));
            }
        }
    }
}

void pack_rows(const phi_rows *rows, const double *factors, phi_array out)
{
    const bool is_f32 = rows->x.type == PHI_F32;
    if (out.columns == 0) return;
    if (rows->x.layout == PHI_CSR)
        pack_sparse(rows, factors, out);
    else if (rows->x.layout == PHI_ROW_MAJOR && out.column_step == 1)
        is_f32 ? pack_by_rows(*rows, factors, out, PHI_F32)
               : pack_by_rows(*rows, factors, out, PHI_F64);
    else
        is_f32 ? pack_by_columns(*rows, factors, out, PHI_F32)
               : pack_by_columns(*rows, factors, out, PHI_F64);
}
