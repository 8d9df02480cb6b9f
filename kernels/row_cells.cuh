/* One row's stored cells, whatever the layout. A dense row stores every column. */
#ifndef PHI_KERNELS_ROW_CELLS_CUH
#define PHI_KERNELS_ROW_CELLS_CUH

#include "kernels/device.cuh"

struct RowCells {
    const phi_matrix &x;
    int64_t row;
    Span span; /* the cells' positions */

    GPU_INLINE RowCells(const phi_rows &rows, int64_t position)
        : x(rows.x), row(row_number(rows, position)),
          span(x.layout == PHI_CSR ? span_of(x, row) : Span{0, x.columns})
    {
    }

    [[nodiscard]] GPU_INLINE int64_t column(int64_t at) const
    {
        return x.layout == PHI_CSR ? stored_column(x, at) : at;
    }

    [[nodiscard]] GPU_INLINE double value(int64_t at) const
    {
        return stored_value(x, x.layout == PHI_CSR ? at : dense_place(x, row, at));
    }

    /* The position of a column's cell, or -1. `ascending` says that the columns are in order. */
    [[nodiscard]] GPU_INLINE int64_t find(int64_t wanted, bool ascending) const
    {
        if (x.layout != PHI_CSR) return wanted;
        Span range = span;
        while (ascending && range.end - range.begin > 1) {
            const int64_t middle = (range.begin + range.end) / 2;
            range = stored_column(x, middle) <= wanted ? Span{middle, range.end}
                                                       : Span{range.begin, middle};
        }
        for (int64_t at = range.begin; at < range.end; at++)
            if (stored_column(x, at) == wanted) return at;
        return -1;
    }
};

/* What one column's difference adds to a distance. */
GPU_INLINE double length_of(phi_measure measure, double difference)
{
    return measure == PHI_L1_DISTANCE ? fabs(difference) : difference * difference;
}

#endif
