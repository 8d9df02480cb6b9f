/* Packing for gemm.c. A micro-panel holds MR rows of an array, column-major:
 *
 *     panel[k MR + i] = array(first + i, k)
 */
#include "host/simd/functions.h"

#define EXCHANGE(square, bit)                                                                      \
    UNROLLED for (int i = 0; i < LANES; i++)                                                       \
    {                                                                                              \
        if (i & (bit)) continue;                                                                   \
        const real a = (square)[i], b = (square)[i | (bit)];                                       \
        (square)[i] = SHUFFLE(a, b, EACH_LANE(LOWER_OF_PAIR, bit));                                \
        (square)[i | (bit)] = SHUFFLE(a, b, EACH_LANE(UPPER_OF_PAIR, bit));                        \
    }

SPECIALISED void transpose_square(scalar *to, int64_t to_step, const scalar *from,
                                  int64_t from_step)
{
    real square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(from + i * from_step);
    EXCHANGE(square, 1)
#if LANES > 2
    EXCHANGE(square, 2)
#endif
#if LANES > 4
    EXCHANGE(square, 4)
#endif
#if LANES > 8
    EXCHANGE(square, 8)
#endif
    UNROLLED for (int i = 0; i < LANES; i++) store(to + i * to_step, square[i]);
}

/* to[j to_step + i] = from[i from_step + j]. */
static void transpose(scalar *to, int64_t to_step, const scalar *from, int64_t from_step,
                      int64_t rows, int64_t columns)
{
    const int64_t whole_rows = rows / LANES * LANES, whole_columns = columns / LANES * LANES;
    for (int64_t i = 0; i < whole_rows; i += LANES) {
        for (int64_t j = 0; j < whole_columns; j += LANES)
            transpose_square(to + j * to_step + i, to_step, from + i * from_step + j, from_step);
    }
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; j++)
            to[j * to_step + i] = from[i * from_step + j];
    }
}

SPECIALISED void copy_step(scalar *to, const scalar *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) store(to + i, load(from + i));
    for (; i < count; i++) to[i] = from[i];
}

/* Columns are copied in groups, so that both reads and writes are sequential. A larger group
 * lengthens the writes, but needs more prefetch streams. */
static void pack_by_columns(phi_array array, scalar *panels)
{
    enum { GROUP = 8 };
    const int64_t depth = array.columns, step = array.column_step;
    for (int64_t first = 0; first < depth; first += GROUP) {
        for (int64_t i = 0; i < array.rows; i += MR) {
            for (int64_t k = first; k < phi_min(first + GROUP, depth); k++) {
                const scalar *from = (const scalar *)array.values + k * step + i;
                scalar *to = panels + i * depth + k * MR;
                UNROLLED for (int at = 0; at < MR; at += PHI_CACHE_LINE / sizeof(scalar))
                    __builtin_prefetch(from + GROUP * step + at, 0, 2);
                if (i + MR <= array.rows)
                    copy_step(to, from, MR);
                else
                    copy_step(to, from, array.rows - i);
            }
        }
    }
}

void pack_micro_panels(phi_array array, scalar *panels)
{
    const int64_t depth = array.columns, whole = array.rows / MR * MR;
    if (whole < array.rows) memset(panels + whole * depth, 0, MR * depth * sizeof(scalar));
    if (array.row_step == 1) {
        pack_by_columns(array, panels);
        return;
    }
    for (int64_t i = 0; i < array.rows; i += MR)
        transpose(panels + i * depth, MR, (const scalar *)array.values + i * array.row_step,
                  array.row_step, phi_min(MR, array.rows - i), depth);
}

void unpack_micro_panel(const scalar *panel, phi_array array)
{
    if (array.row_step != 1) {
        transpose(array.values, array.row_step, panel, MR, array.columns, array.rows);
        return;
    }
    for (int64_t k = 0; k < array.columns; k++)
        copy_step((scalar *)array.values + k * array.column_step, panel + k * MR, array.rows);
}
