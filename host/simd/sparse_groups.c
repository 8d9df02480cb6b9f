/* Scores and adjoints of CSR rows for a group of vectors, in float64. The group is row-major, so
 * each stored cell takes one or two whole cache lines of it. */
#include "host/simd/csr.h"

#if IS_F64
enum {
    LINE = PHI_CACHE_LINE / sizeof(double),
    /* In cells: far enough to cover the latency of the L3 cache. */
    CELLS_AHEAD = 12
};

SPECIALISED void prefetch_group(const phi_matrix *x, int64_t cell, int64_t last,
                                const double *group, int width)
{
    const double *line = group + column_of(x, phi_min(cell + CELLS_AHEAD, last)) * width;
    UNROLLED for (int at = 0; at < width; at += LINE) __builtin_prefetch(line + at);
}

/* The last cell that may be read ahead from these. */
SPECIALISED int64_t last_cell(const phi_rows *rows, phi_range cells)
{
    return (rows->list ? cells.end : cells_of_block(rows).end) - 1;
}

SPECIALISED void score_rows(const phi_rows *rows, const phi_sparse_group *group, int width)
{
    const phi_array out = group->per_row;
    const double *slopes = group->values;
    for (int64_t i = 0; i < rows->count; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, phi_row_number(rows, i));
        const int64_t last = last_cell(rows, cells);
        real sums[PHI_SPARSE_GROUP / LANES] = {0};
        for (int64_t at = cells.first; at < cells.end; at++) {
            const double *line = slopes + column_of(&rows->x, at) * width;
            const real value = real_of(phi_stored_value(&rows->x, at));
            prefetch_group(&rows->x, at, last, slopes, width);
            UNROLLED for (int v = 0; v < width / LANES; v++) sums[v] +=
                value * load(line + v * LANES);
        }
        double scores[PHI_SPARSE_GROUP] = {0};
        UNROLLED for (int v = 0; v < width / LANES; v++)
            store(scores + v * LANES, sums[v] + load(slopes + rows->x.columns * width + v * LANES));
        for (int64_t j = 0; j < out.columns; j++)
            ((double *)out.values)[i + j * out.column_step] = scores[j];
    }
}

SPECIALISED void add_rows(const phi_rows *rows, const phi_sparse_group *group, int width)
{
    const phi_array given = group->per_row;
    double *sums = group->values, row[PHI_SPARSE_GROUP] = {0};
    for (int64_t i = 0; i < rows->count; i++) {
        const phi_range cells = phi_stored_cells(&rows->x, phi_row_number(rows, i));
        const int64_t last = last_cell(rows, cells);
        for (int64_t j = 0; j < given.columns; j++)
            row[j] = ((const double *)given.values)[i + j * given.column_step];
        real factors[PHI_SPARSE_GROUP / LANES];
        UNROLLED for (int v = 0; v < width / LANES; v++)
        {
            double *total = sums + rows->x.columns * width + v * LANES;
            factors[v] = load(row + v * LANES);
            store(total, load(total) + factors[v]);
        }
        for (int64_t at = cells.first; at < cells.end; at++) {
            double *line = sums + column_of(&rows->x, at) * width;
            const real value = real_of(phi_stored_value(&rows->x, at));
            prefetch_group(&rows->x, at, last, sums, width);
            UNROLLED for (int v = 0; v < width / LANES; v++)
                store(line + v * LANES, load(line + v * LANES) + value * factors[v]);
        }
    }
}

SPECIALISED void multiply_group(phi_rows rows, const phi_sparse_group *group, bool adjoint)
{
    if (group->width == LINE)
        adjoint ? add_rows(&rows, group, LINE) : score_rows(&rows, group, LINE);
    else
        adjoint ? add_rows(&rows, group, PHI_SPARSE_GROUP)
                : score_rows(&rows, group, PHI_SPARSE_GROUP);
}

void sparse_group_product(const phi_rows *rows, const phi_sparse_group *group, bool adjoint)
{
    WITH_TYPES(multiply_group, rows, group, adjoint);
}
#endif
