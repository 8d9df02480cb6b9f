/* Reading the cells of CSR rows, in loops that are compiled for each of their types. */
#ifndef PHI_HOST_SIMD_CSR_H
#define PHI_HOST_SIMD_CSR_H

#include "host/simd/functions.h"

/* Hides a value from the vectoriser, whose gathers and shuffles are slower than plain loads. */
SPECIALISED int64_t opaque(int64_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

SPECIALISED int64_t column_of(const phi_matrix *x, int64_t cell)
{
    return opaque(phi_stored_column(x, cell));
}

/* These loops are bound by loads, so values and indices are loaded for four cells at once. */
enum { QUAD = 4 };
typedef double quad __attribute__((vector_size(QUAD * sizeof(double)), aligned(8), may_alias));

SPECIALISED void columns_of_quad(const phi_matrix *x, int64_t cell, int64_t *columns)
{
    UNROLLED for (int k = 0; k < QUAD; k += 2)
    {
        if (x->index_type == PHI_I32 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
            uint64_t pair;
            memcpy(&pair, (const int32_t *)x->column_indices + cell + k, sizeof pair);
            columns[k] = opaque((uint32_t)pair);
            columns[k + 1] = opaque((int64_t)(pair >> 32));
        } else {
            columns[k] = column_of(x, cell + k);
            columns[k + 1] = column_of(x, cell + k + 1);
        }
    }
}

SPECIALISED quad values_of_quad(const phi_matrix *x, int64_t cell)
{
    if (x->type == PHI_F64) return *(const quad *)((const double *)x->values + cell);
    const float *values = (const float *)x->values + cell;
    return (quad){values[0], values[1], values[2], values[3]};
}

SPECIALISED quad gather_quad(const double *from, const int64_t *columns)
{
    return (quad){from[columns[0]], from[columns[1]], from[columns[2]], from[columns[3]]};
}

/* Four cells, each times its column's coefficient. */
SPECIALISED quad multiply_quad(const phi_matrix *x, int64_t cell, const double *coefficients)
{
    int64_t columns[QUAD];
    columns_of_quad(x, cell, columns);
    return values_of_quad(x, cell) * gather_quad(coefficients, columns);
}

/* The stored cells of a range of rows. */
SPECIALISED phi_range cells_of_block(const phi_rows *rows)
{
    return (phi_range){phi_stored_cells(&rows->x, rows->first).first,
                       phi_stored_cells(&rows->x, rows->first + rows->count - 1).end};
}

SPECIALISED void prefetch_cell(const phi_matrix *x, int64_t cell)
{
    __builtin_prefetch((const char *)x->values + cell * phi_type_bytes(x->type));
    __builtin_prefetch((const char *)x->column_indices + cell * phi_type_bytes(x->index_type));
}

/* The same rows, with their types as compile-time constants. */
SPECIALISED phi_rows typed(phi_rows rows, phi_type type, phi_type index_type)
{
    rows.x.type = type;
    rows.x.index_type = index_type;
    return rows;
}

#define WITH_INDEX_TYPE(loop, rows, type, in, out)                                                 \
    ((rows)->x.index_type == PHI_I32 ? loop(typed(*(rows), type, PHI_I32), in, out)                \
                                     : loop(typed(*(rows), type, PHI_I64), in, out))

#define WITH_TYPES(loop, rows, in, out)                                                            \
    ((rows)->x.type == PHI_F32 ? WITH_INDEX_TYPE(loop, rows, PHI_F32, in, out)                     \
                               : WITH_INDEX_TYPE(loop, rows, PHI_F64, in, out))

#endif
