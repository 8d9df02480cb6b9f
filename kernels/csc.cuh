/* The index of a wide CSR matrix: a compressed sparse column (CSC) copy, with ascending rows. */
#ifndef PHI_KERNELS_CSC_CUH
#define PHI_KERNELS_CSC_CUH

#include "kernels/device.cuh"

/* In memory, the three arrays follow each other in this order. */
struct Csc {
    int64_t *starts; /* one for each column, then the number of cells */
    void *values;    /* of the matrix's type, padded to 8 bytes */
    void *rows;
    phi_type row_type;
};

__host__ __device__ inline phi_type row_number_type(const phi_matrix &x)
{
    return x.rows > INT32_MAX ? PHI_I64 : PHI_I32;
}

/* The 8-byte words that come before the row numbers. */
__host__ __device__ inline int64_t words_before_rows(const phi_matrix &x, int64_t cells)
{
    return x.columns + 1 + (x.type == PHI_F32 ? (cells + 1) / 2 : cells);
}

GPU_INLINE Csc csc_at(const phi_matrix &x, const void *index)
{
    auto *starts = static_cast<int64_t *>(const_cast<void *>(index));
    return {starts, starts + x.columns + 1, starts + words_before_rows(x, starts[x.columns]),
            row_number_type(x)};
}

/* The first cell of the range whose row is `row` or later. */
GPU_INLINE int64_t find_row(const Csc &csc, Range range, int64_t row)
{
    while (range.begin < range.end) {
        const int64_t middle = range.begin + (range.end - range.begin) / 2;
        if (integer_at(csc.rows, csc.row_type, middle) < row)
            range.begin = middle + 1;
        else
            range.end = middle;
    }
    return range.begin;
}

GPU_INLINE Range chosen_cells(const phi_rows &rows, const Csc &csc, int64_t column)
{
    if (column >= rows.x.columns) return {0, 0};
    const Range whole = {csc.starts[column], csc.starts[column + 1]};
    if (rows.count == rows.x.rows) return whole;
    return {find_row(csc, whole, rows.first), find_row(csc, whole, rows.first + rows.count)};
}

#endif
