/* Reading the cells of CSR rows, in loops that are compiled for each of their types. */
#ifndef PHI_HOST_SIMD_CELLS_H
#define PHI_HOST_SIMD_CELLS_H

#include "host/simd/functions.h"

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

#define WITH_TYPES(loop, rows, in, out)                                                            \
    ((rows)->x.type == PHI_F32 ? WITH_INDEX_TYPE(loop, rows, PHI_F32, in, out)                     \
                               : WITH_INDEX_TYPE(loop, rows, PHI_F64, in, out))

#endif
