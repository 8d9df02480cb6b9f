/* y += alpha S x for a symmetric S, in one read of its lower triangle.
 *
 * On one thread, OpenBLAS's symv takes 0.9 to 1.6 times as long (bench/algebra.c). But it takes
 * only a whole triangle, so dividing that among threads would need two GEMV reads of every other
 * block. */
#include "host/simd/functions.h"

enum { GROUP = 4 }; /* columns that share each load of x and y */

/* One vector of rows, from `row`, of a group of columns. Each cell also acts as its transpose. Rows
 * before `first` are masked. */
SPECIALISED void add_rows(phi_array group, int64_t row, int64_t first, const real *factors,
                          const scalar *x, scalar *y, real *sums)
{
    const real some_x = load(x + row);
    real some_y = load(y + row);
    UNROLLED for (int j = 0; j < GROUP; j++)
    {
        real cell = load((const scalar *)group.values + j * group.column_step + row);
        if (row < first)
            cell = real_if(lane_numbers() < broadcast((scalar)(first - row)), real_of(0), cell);
        sums[j] += cell * some_x;
        some_y += cell * factors[j];
    }
    store(y + row, some_y);
}

/* The rows from `first` down, of a group that is at least a vector tall. Vectors are aligned with
 * the top row, so that each group's stores to y can be forwarded to the next one's loads. */
SPECIALISED void add_below(phi_array group, int64_t first, const real *factors, const scalar *x,
                           scalar *y, scalar *dots)
{
    real sums[GROUP] = {0};
    int64_t i = first / LANES * LANES;
    if (i < first && i + LANES <= group.rows) {
        add_rows(group, i, first, factors, x, y, sums);
        i += LANES;
    }
    for (; i + LANES <= group.rows; i += LANES) add_rows(group, i, i, factors, x, y, sums);
    if (i < group.rows) add_rows(group, group.rows - LANES, phi_max(i, first), factors, x, y, sums);
    store_four_sums(dots, sums);
}

/* Column j from the diagonal down to row `end`. */
SPECIALISED void add_column(phi_array a, int64_t j, int64_t end, scalar alpha, const scalar *x,
                            scalar *y, scalar dot)
{
    const scalar *column = (const scalar *)a.values + j * a.column_step;
    for (int64_t i = j + 1; i < end; i++) {
        dot += column[i] * x[i];
        y[i] += column[i] * (alpha * x[j]);
    }
    y[j] += alpha * (dot + column[j] * x[j]);
}

void trapezoid_symv(phi_array trapezoid, double factor, const void *vector, void *sums)
{
    const scalar alpha = (scalar)factor, *x = vector;
    int64_t first = 0;
    for (; first + GROUP <= trapezoid.columns && trapezoid.rows >= LANES; first += GROUP) {
        real factors[GROUP];
        scalar dots[GROUP];
        UNROLLED for (int j = 0; j < GROUP; j++) factors[j] = broadcast(alpha * x[first + j]);
        add_below(phi_column_range(trapezoid, first, GROUP), first + GROUP, factors, x, sums, dots);
        UNROLLED for (int j = 0; j < GROUP; j++)
            add_column(trapezoid, first + j, first + GROUP, alpha, x, sums, dots[j]);
    }
    for (; first < trapezoid.columns; first++)
        add_column(trapezoid, first, trapezoid.rows, alpha, x, sums, 0);
}
