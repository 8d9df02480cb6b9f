/* Checking the matrices and buffers that callers pass. `name` is the argument's, for messages.
 * `backend` is NULL where only host memory will do. */
#ifndef PHI_CORE_VIEWS_H
#define PHI_CORE_VIEWS_H

#include "core/backend.h"

enum { PHI_ANY_SIZE = -1 };

/* A copy of the caller's view, with its stride filled in. No value is read. */
phi_status phi_check_matrix(phi_backend *backend, const phi_matrix *view, const char *name,
                            phi_matrix *checked);

/* The same for a dense matrix or a buffer, which must have this shape. */
phi_status phi_check_dense(phi_backend *backend, const phi_matrix *view, const char *name,
                           int64_t rows, int64_t columns, phi_array *checked);
phi_status phi_check_buffer(phi_backend *backend, const phi_buffer *view, const char *name,
                            int64_t rows, int64_t columns, phi_array *checked);

phi_status phi_check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                             phi_type type, const char *name);

/* Refuse a host array that holds a NaN or an infinity. */
phi_status phi_check_finite(phi_array array, const char *name);

/* An element of a host array of floats. */
static inline double phi_element(phi_array array, int64_t row, int64_t column)
{
    const int64_t at = row * array.row_step + column * array.column_step;
    return array.type == PHI_F64 ? ((const double *)array.values)[at]
                                 : (double)((const float *)array.values)[at];
}

static inline void phi_set_element(phi_array array, int64_t row, int64_t column, double value)
{
    const int64_t at = row * array.row_step + column * array.column_step;
    if (array.type == PHI_F64)
        ((double *)array.values)[at] = value;
    else
        ((float *)array.values)[at] = (float)value;
}

/* An element of a host array of indices. */
static inline int64_t phi_index_at(const void *indices, phi_type type, int64_t at)
{
    return type == PHI_I64 ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
}

static inline void phi_set_index(void *indices, phi_type type, int64_t at, int64_t value)
{
    if (type == PHI_I64)
        ((int64_t *)indices)[at] = value;
    else
        ((int32_t *)indices)[at] = (int32_t)value;
}

#endif
