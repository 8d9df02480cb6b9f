#include "core/views.h"

#include "core/error.h"

#include <math.h>

/* Far more elements than any memory holds, and few enough that no byte count overflows. */
static const double max_elements = 0x1p56;

phi_status phi_check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                             phi_type type, const char *name)
{
    if (!pointer) return phi_fail(PHI_ERROR_ARGUMENT, "%s has a NULL pointer", name);
    if ((uintptr_t)pointer % (uintptr_t)phi_type_bytes(type) != 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s is not aligned for its type", name);
    if ((unsigned)memory > PHI_MEMORY_DEVICE)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s names no known kind of memory", name);
    if (memory == PHI_MEMORY_DEVICE && (!backend || backend->traits.memory != PHI_MEMORY_DEVICE))
        return phi_fail(PHI_ERROR_ARGUMENT, "%s is in device memory, but this call runs on the CPU",
                        name);
    return backend ? backend->ops->check_pointer(backend, pointer, memory, name) : PHI_OK;
}

static phi_status check_sparse(phi_backend *backend, const phi_matrix *x, const char *name)
{
    if (x->index_type != PHI_I64 && x->index_type != PHI_I32)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s must have indices of type PHI_I64 or PHI_I32",
                        name);
    if (x->rows == 0) return PHI_OK;
    PHI_TRY(phi_check_pointer(backend, x->row_starts, x->memory, x->index_type, name));
    if (!x->values && !x->column_indices) return PHI_OK; /* it may store no cells */
    PHI_TRY(phi_check_pointer(backend, x->column_indices, x->memory, x->index_type, name));
    return phi_check_pointer(backend, x->values, x->memory, x->type, name);
}

static phi_status check_strided(phi_backend *backend, phi_matrix *x, const char *name)
{
    const int64_t length = x->layout == PHI_ROW_MAJOR ? x->columns : x->rows;
    const int64_t lines = x->layout == PHI_ROW_MAJOR ? x->rows : x->columns;
    if (x->stride == 0) x->stride = length;
    if (x->stride < length)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s has stride %lld, and needs at least %lld", name,
                        (long long)x->stride, (long long)length);
    if ((double)lines * (double)x->stride > max_elements)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s is larger than any memory", name);
    if (length == 0 || lines == 0) return PHI_OK;
    return phi_check_pointer(backend, x->values, x->memory, x->type, name);
}

phi_status phi_check_matrix(phi_backend *backend, const phi_matrix *view, const char *name,
                            phi_matrix *checked)
{
    if (!view) return phi_fail(PHI_ERROR_ARGUMENT, "%s is NULL", name);
    *checked = phi_dense_f64(NULL, 0, 0);
    PHI_TRY(phi_read_struct(checked, view, name));
    if (phi_min(checked->rows, checked->columns) < 0 ||
        (double)phi_max(checked->rows, checked->columns) > max_elements)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s cannot be %lld x %lld", name,
                        (long long)checked->rows, (long long)checked->columns);
    if (checked->type != PHI_F64 && checked->type != PHI_F32)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s must be of type PHI_F64 or PHI_F32", name);
    if ((unsigned)checked->layout > PHI_CSR)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s names no known layout", name);
    return checked->layout == PHI_CSR ? check_sparse(backend, checked, name)
                                      : check_strided(backend, checked, name);
}

phi_status phi_check_dense(phi_backend *backend, const phi_matrix *view, const char *name,
                           int64_t rows, int64_t columns, phi_array *checked)
{
    phi_matrix x;
    PHI_TRY(phi_check_matrix(backend, view, name, &x));
    if (x.layout == PHI_CSR) return phi_fail(PHI_ERROR_ARGUMENT, "%s must be dense", name);
    if (rows == PHI_ANY_SIZE) rows = x.rows;
    if (columns == PHI_ANY_SIZE) columns = x.columns;
    if (x.rows != rows || x.columns != columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "%s is %lld x %lld, and must be %lld x %lld", name,
                        (long long)x.rows, (long long)x.columns, (long long)rows,
                        (long long)columns);
    *checked = phi_matrix_array(&x);
    return PHI_OK;
}

phi_status phi_check_buffer(phi_backend *backend, const phi_buffer *view, const char *name,
                            int64_t rows, int64_t columns, phi_array *checked)
{
    if (!view) return phi_fail(PHI_ERROR_ARGUMENT, "%s is NULL", name);
    phi_buffer buffer = phi_buffer_f64(NULL, 0, 0);
    PHI_TRY(phi_read_struct(&buffer, view, name));
    phi_matrix x = phi_dense(buffer.type, buffer.values, buffer.rows, buffer.columns);
    x.stride = buffer.stride;
    x.layout = buffer.layout;
    x.memory = buffer.memory;
    return phi_check_dense(backend, &x, name, rows, columns, checked);
}

phi_status phi_check_finite(phi_array array, const char *name)
{
    for (int64_t row = 0; row < array.rows; row++)
        for (int64_t column = 0; column < array.columns; column++)
            if (!isfinite(phi_element(array, row, column)))
                return phi_fail(PHI_ERROR_DATA,
                                "%s has a NaN or an infinity at row %lld, column %lld (from 0)",
                                name, (long long)row, (long long)column);
    return PHI_OK;
}
