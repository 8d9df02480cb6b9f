/* One row's stored cells, whatever the layout. A dense row stores every column. */
#ifndef PHI_KERNELS_ROW_CELLS_CUH
#define PHI_KERNELS_ROW_CELLS_CUH

#include "kernels/device.cuh"

struct RowCells {
    const phi_matrix &x;
    int64_t row;
    Range range; /* the cells' positions */

    GPU_INLINE RowCells(const phi_rows &rows, int64_t position)
        : x(rows.x), row(row_number(rows, position)),
          range(x.layout == PHI_CSR ? stored_range(x, row) : Range{0, x.columns})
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
        Range rest = range;
        while (ascending && rest.end - rest.begin > 1) {
            const int64_t middle = (rest.begin + rest.end) / 2;
            rest = stored_column(x, middle) <= wanted ? Range{middle, rest.end}
                                                      : Range{rest.begin, middle};
        }
        for (int64_t at = rest.begin; at < rest.end; at++)
            if (stored_column(x, at) == wanted) return at;
        return -1;
    }
};

/* One column's term of a distance. */
GPU_INLINE double distance_term(phi_measure measure, double difference)
{
    return measure == PHI_L1_DISTANCE ? fabs(difference) : difference * difference;
}

#endif
