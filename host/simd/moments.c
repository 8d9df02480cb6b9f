/* Weighted column sums, and sums of squares. A weight of 0 is multiplied like any other, so a cell
 * that is not finite always reaches the result. */
#include "host/simd/functions.h"

#if IS_F64
/* A taller block updates the sums less often, but must stay in the L1 cache. */
enum { BLOCK_BYTES = 4096, MIN_BLOCK_ROWS = 4 };

/* Some dense rows, their weights, and where their sums go. */
typedef struct moment_block {
    phi_rows rows;
    const double *weights;
    double *first, *second;
} moment_block;

/* A column's moments lie together, and take one addition. */
typedef double column_moments
    __attribute__((vector_size(PHI_MOMENTS * sizeof(double)), aligned(sizeof(double)), may_alias));
_Static_assert(PHI_MOMENT_CELLS == 0 && PHI_MOMENT_FIRST == 2 && PHI_MOMENT_SECOND == 3,
               "add_sparse lists them in order");

static void add_sparse(phi_rows rows, const double *weights, double *out)
{
    for (int64_t i = 0; i < rows.count; i++) {
        const int64_t row = phi_row_number(&rows, i);
        const double weight = weights ? weights[row] : 1;
        const column_moments factors = {weight > 0, weight, weight, weight};
        const phi_range cells = phi_stored_cells(&rows.x, row);
        for (int64_t at = cells.first; at < cells.end; at++) {
            const int64_t j = phi_stored_column(&rows.x, at);
            const double z = phi_stored_value(&rows.x, at) - (rows.shift ? rows.shift[j] : 0);
            ((column_moments *)out)[j] +=
                factors * (column_moments){1, 1, z, z} * (column_moments){1, 1, 1, z};
        }
    }
}

/* One column, from row `from` on. */
static void add_cells(const moment_block *block, int64_t column, int64_t from)
{
    const phi_rows *rows = &block->rows;
    const phi_array cells = phi_matrix_array(&rows->x);
    const double shift = rows->shift ? rows->shift[column] : 0;
    double first = 0, second = 0;
    for (int64_t i = from; i < rows->count; i++) {
        const int64_t at = phi_row_number(rows, i) * cells.row_step + column * cells.column_step;
        const double z = phi_value_at(cells.values, cells.type, at) - shift;
        first += block->weights[i] * z;
        second += block->weights[i] * z * z;
    }
    block->first[column] += first;
    block->second[column] += second;
}

/* Each lane is a column. */
SPECIALISED void add_row_major(const moment_block *block, bool is_f32)
{
    const phi_rows *rows = &block->rows;
    const int64_t cell_bytes = is_f32 ? sizeof(float) : sizeof(double);
    const char *starts[BLOCK_ROWS];
    for (int64_t i = 0; i < rows->count; i++)
        starts[i] =
            (const char *)rows->x.values + phi_row_number(rows, i) * rows->x.stride * cell_bytes;
    const char *stream = starts[rows->count - 1] + rows->x.stride * cell_bytes;
    int64_t j = 0;
    for (; LANES <= rows->x.columns && j < rows->x.columns; j += LANES) {
        const bool ragged = j + LANES > rows->x.columns; /* then it overlaps the vector before */
        if (ragged) j = rows->x.columns - LANES;
        const real shift = rows->shift ? load(rows->shift + j) : real_of(0);
        real first = real_of(0), second = real_of(0);
        for (int64_t i = 0; i < rows->count; i++, stream += LANES * cell_bytes) {
            __builtin_prefetch(stream);
            const real z = load_cells(starts[i], j, is_f32) - shift;
            const real weighted = broadcast(block->weights[i]) * z;
            first += weighted;
            second += weighted * z;
        }
        if (ragged) first = only_new_lanes(first, rows->x.columns);
        if (ragged) second = only_new_lanes(second, rows->x.columns);
        store(block->first + j, load(block->first + j) + first);
        store(block->second + j, load(block->second + j) + second);
    }
    for (; j < rows->x.columns; j++) add_cells(block, j, 0);
}

/* Each lane is a row. */
SPECIALISED void add_column_major(const moment_block *block, bool is_f32)
{
    const phi_rows *rows = &block->rows;
    const int64_t whole = rows->list ? 0 : rows->count / LANES * LANES;
    for (int64_t j = 0; j < rows->x.columns; j++) {
        const real shift = real_of(rows->shift ? rows->shift[j] : 0);
        const int64_t start = rows->first + j * rows->x.stride;
        real first = real_of(0), second = real_of(0);
        for (int64_t i = 0; i < whole; i += LANES) {
            const real z = load_cells(rows->x.values, start + i, is_f32) - shift;
            const real weighted = load(block->weights + i) * z;
            first += weighted;
            second += weighted * z;
        }
        block->first[j] += sum_lanes(first);
        block->second[j] += sum_lanes(second);
        add_cells(block, j, whole);
    }
}

static void add_dense(const moment_block *block)
{
    const bool is_f32 = block->rows.x.type == PHI_F32;
    if (block->rows.x.layout == PHI_ROW_MAJOR)
        is_f32 ? add_row_major(block, true) : add_row_major(block, false);
    else
        is_f32 ? add_column_major(block, true) : add_column_major(block, false);
}

void row_moments(const phi_rows *rows, const double *weights, double *out)
{
    const int64_t d = rows->x.columns;
    if (rows->x.layout == PHI_CSR) {
        add_sparse(*rows, weights, out);
        return;
    }
    const int64_t fitting = BLOCK_BYTES / (phi_max(d, 1) * phi_type_bytes(rows->x.type));
    const int64_t block_rows = rows->x.layout == PHI_ROW_MAJOR
                                   ? phi_min(phi_max(fitting, MIN_BLOCK_ROWS), BLOCK_ROWS)
                                   : PHI_BATCH_ROWS;
    double chosen[PHI_BATCH_ROWS], total = 0;
    int64_t counted = 0;
    moment_block block = {*rows, chosen, out + PHI_MOMENT_FIRST * d, out + PHI_MOMENT_SECOND * d};
    for (int64_t first = 0; first < rows->count; first += block_rows) {
        block.rows = phi_some_rows(*rows, first, phi_min(block_rows, rows->count - first));
        for (int64_t i = 0; i < block.rows.count; i++) {
            chosen[i] = weights ? weights[phi_row_number(&block.rows, i)] : 1;
            counted += chosen[i] > 0;
            total += chosen[i];
        }
        add_dense(&block);
    }
    for (int64_t j = 0; j < d; j++) {
        out[PHI_MOMENT_CELLS * d + j] += (double)counted;
        out[PHI_MOMENT_WEIGHT * d + j] += total;
    }
}
#endif
