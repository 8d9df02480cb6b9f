/* sums += tile' factors, for a float32 tile of kernel values. Converting each value to float64
 * would cost nearly as much as its exponential, so groups of rows are first summed in float32. */
#include "host/simd/functions.h"

#if !IS_F64
/* A larger group converts less often, but rounds more. */
enum { GROUP = 8 };

SPECIALISED void add_group(const float *cells, int64_t step, int64_t columns, const double *factors,
                           double *sums, int rows)
{
    /* The factors are scaled into the range of float32. */
    double unit = 0;
    for (int i = 0; i < rows; i++) unit += fabs(factors[i]);
    if (unit == 0) return;
    float scaled[GROUP];
    for (int i = 0; i < rows; i++) scaled[i] = (float)(factors[i] / unit);
#pragma omp simd
    for (int64_t j = 0; j < columns; j++) {
        float sum = 0;
        UNROLLED for (int i = 0; i < rows; i++) sum += scaled[i] * cells[i * step + j];
        sums[j] += unit * sum;
    }
}

void mixed_precision_adjoint(phi_array tile, const double *factors, double *sums)
{
    const float *cells = tile.values;
    const int64_t step = tile.row_step;
    int64_t i = 0;
    for (; i + GROUP <= tile.rows; i += GROUP)
        add_group(cells + i * step, step, tile.columns, factors + i, sums, GROUP);
    for (; i < tile.rows; i++)
        add_group(cells + i * step, step, tile.columns, factors + i, sums, 1);
}
#endif
