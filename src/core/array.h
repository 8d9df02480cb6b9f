/* Strided views of dense matrices. Transposing, slicing, broadcasting and taking a diagonal only
 * change the view, so backends need no operations or flags for them. */
#ifndef PHI_CORE_ARRAY_H
#define PHI_CORE_ARRAY_H

#include <phirisk/phirisk.h>
#include <stdbool.h>

/* Element (i, j) is values[i * row_step + j * column_step]. */
typedef struct phi_array {
    void *values; /* NULL: no array */
    int64_t rows, columns;
    int64_t row_step, column_step;
    phi_type type;
    phi_memory memory;
} phi_array;

static inline int64_t phi_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t phi_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The dot product of two host vectors. */
static inline double phi_dot(const double *a, const double *b, int64_t count)
{
    enum { CHAINS = 8 }; /* independent sums, to hide the latency of each */
    double sums[CHAINS] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        for (int k = 0; k < CHAINS; k++) sums[k] += a[i + k] * b[i + k];
    for (; i < count; i++) sum += a[i] * b[i];
    for (int k = 0; k < CHAINS; k++) sum += sums[k];
    return sum;
}

static inline int64_t phi_type_bytes(phi_type type)
{
    return type == PHI_F64 || type == PHI_I64 ? 8 : 4;
}

/* Packed and column-major: the order of every array that the library allocates. */
static inline phi_array phi_array_of(phi_memory memory, phi_type type, const void *values,
                                     int64_t rows, int64_t columns)
{
    const phi_array array = {(void *)values, rows, columns, 1, phi_max(rows, 1), type, memory};
    return array;
}

static inline phi_array phi_host_array(const double *values, int64_t rows, int64_t columns)
{
    return phi_array_of(PHI_MEMORY_HOST, PHI_F64, values, rows, columns);
}

static inline phi_array phi_no_array(void)
{
    return phi_host_array(NULL, 0, 0);
}

static inline phi_array phi_transposed(phi_array a)
{
    const phi_array t = {a.values, a.columns, a.rows, a.column_step, a.row_step, a.type, a.memory};
    return t;
}

static inline phi_array phi_block(phi_array a, int64_t row, int64_t column, int64_t rows,
                                  int64_t columns)
{
    const int64_t offset = row * a.row_step + column * a.column_step;
    if (a.values) a.values = (char *)a.values + offset * phi_type_bytes(a.type);
    a.rows = rows;
    a.columns = columns;
    return a;
}

static inline phi_array phi_row_range(phi_array a, int64_t first, int64_t count)
{
    return phi_block(a, first, 0, count, a.columns);
}

static inline phi_array phi_column_range(phi_array a, int64_t first, int64_t count)
{
    return phi_block(a, 0, first, a.rows, count);
}

static inline phi_array phi_column(phi_array a, int64_t column)
{
    return phi_column_range(a, column, 1);
}

/* The diagonal, as one column. */
static inline phi_array phi_diagonal(phi_array a)
{
    a.rows = phi_min(a.rows, a.columns);
    a.columns = 1;
    a.row_step += a.column_step;
    return a;
}

/* One row, column or element, repeated to the shape of `like`. For reading only. */
static inline phi_array phi_repeated(phi_array a, phi_array like)
{
    if (a.rows == 1) a.row_step = 0;
    if (a.columns == 1) a.column_step = 0;
    a.rows = like.rows;
    a.columns = like.columns;
    return a;
}

/* A dense matrix whose stride has been filled in. */
static inline phi_array phi_matrix_array(const phi_matrix *x)
{
    const phi_array by_rows = {(void *)x->values, x->rows,  x->columns, x->stride, 1,
                               x->type,           x->memory};
    phi_array by_columns = by_rows;
    by_columns.row_step = 1;
    by_columns.column_step = x->stride;
    return x->layout == PHI_ROW_MAJOR ? by_rows : by_columns;
}

/* How column-major BLAS sees an array that has a unit step in one direction. */
typedef struct phi_blas_view {
    bool transposed; /* the memory holds the array's transpose */
    int64_t leading;
} phi_blas_view;

static inline phi_blas_view phi_blas_view_of(phi_array a)
{
    const bool by_columns =
        (a.rows <= 1 || a.row_step == 1) && (a.columns <= 1 || a.column_step >= a.rows);
    const phi_array stored = by_columns ? a : phi_transposed(a);
    const int64_t leading = stored.columns <= 1 ? stored.rows : stored.column_step;
    const phi_blas_view view = {!by_columns, phi_max(leading, 1)};
    return view;
}

/* The same memory as a matrix. The array must have a unit step in one direction. */
static inline phi_matrix phi_array_matrix(phi_array a)
{
    const phi_blas_view view = phi_blas_view_of(phi_transposed(a));
    phi_matrix x = phi_dense(a.type, a.values, a.rows, a.columns);
    x.layout = view.transposed ? PHI_COLUMN_MAJOR : PHI_ROW_MAJOR;
    x.stride = view.leading;
    x.memory = a.memory;
    return x;
}

#endif
