/* Solving with a Cholesky factor of either type, for one float64 vector. */
#include "host/simd/functions.h"

#if IS_F64
SPECIALISED void substitute(phi_array lower, bool is_f32, double *restrict b)
{
    const int64_t n = lower.rows;
    const phi_type type = is_f32 ? PHI_F32 : PHI_F64;
    const char *first = lower.values;
    const int64_t step = lower.column_step * phi_type_bytes(type);
    for (int64_t j = 0; j < n; j++) {
        const void *column = first + j * step;
        const double x = b[j] /= phi_value_at(column, type, j);
        /* Whole vectors lie where the last column's did, so that stores forward to loads. */
        int64_t i = n;
        for (; i - LANES > j; i -= LANES)
            store(b + i - LANES,
                  load(b + i - LANES) - real_of(x) * load_cells(column, i - LANES, is_f32));
        while (--i > j) b[i] -= x * phi_value_at(column, type, i);
    }
    for (int64_t j = n - 1; j >= 0; j--) {
        const void *column = first + j * step;
        real even = real_of(0), odd = even;
        int64_t i = n;
        for (; i - 2 * LANES > j; i -= 2 * LANES) {
            even += load(b + i - LANES) * load_cells(column, i - LANES, is_f32);
            odd += load(b + i - 2 * LANES) * load_cells(column, i - 2 * LANES, is_f32);
        }
        double sum = sum_lanes(even + odd);
        while (--i > j) sum += b[i] * phi_value_at(column, type, i);
        b[j] = (b[j] - sum) / phi_value_at(column, type, j);
    }
}

void substitute_both_ways(phi_array lower, double *b)
{
    if (lower.type == PHI_F32)
        substitute(lower, true, b);
    else
        substitute(lower, false, b);
}
#endif
