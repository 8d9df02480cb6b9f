/* Gram matrices of sparse rows, by outer products: out += sum_i w_i a_i a_i'. */
#include "host/gram.h"

/* Columns of the result that share each load of an entry. More would spill registers. */
enum { UNROLL = 4 };

typedef struct entry {
    int64_t column;
    double value;
} entry;

/* Insert among entries that ascend by column. Most rows come in order. */
static void insert(entry *entries, int64_t count, entry added)
{
    for (; count > 0 && entries[count - 1].column > added.column; count--)
        entries[count] = entries[count - 1];
    entries[count] = added;
}

/* Workspace for the nonzeros of one row of A. */
typedef struct sparse_row {
    entry *entries;
    int64_t *shifted, shifted_count; /* the columns whose shift is not 0 */
    double *dense; /* a cell for each column; only the shifted are used, and are left 0 */
} sparse_row;

static int64_t list_entries(const phi_gram *gram, int64_t position, const sparse_row *row)
{
    const phi_rows own = *gram->rows, *rows = &own; /* a local copy, free of aliasing */
    const phi_range cells = phi_stored_cells(&rows->x, phi_row_number(rows, position));
    int64_t count = 0;
    for (int64_t at = cells.first; at < cells.end; at++) {
        const entry cell = {phi_stored_column(&rows->x, at), phi_stored_value(&rows->x, at)};
        if (rows->shift && rows->shift[cell.column] != 0)
            row->dense[cell.column] = cell.value;
        else
            insert(row->entries, count++, cell);
    }
    for (int64_t i = 0; rows->shift && i < row->shifted_count; i++) {
        const int64_t column = row->shifted[i];
        insert(row->entries, count++, (entry){column, row->dense[column] - rows->shift[column]});
        row->dense[column] = 0;
    }
    for (int64_t i = 0; rows->scale && i < count; i++)
        row->entries[i].value *= rows->scale[row->entries[i].column];
    row->entries[count++] = (entry){rows->x.columns, 1};
    for (int64_t k = 0; k < gram->extra.columns; k++)
        row->entries[count++] =
            (entry){rows->x.columns + 1 + k, phi_element(gram->extra, position, k)};
    return count;
}

/* Add the outer product's columns for the first `together` entries. */
static inline void add_columns(phi_array sums, const entry *entries, int64_t count, double weight,
                               int together)
{
    double *columns[UNROLL], factors[UNROLL];
#pragma GCC unroll 4
    for (int a = 0; a < together; a++) {
        columns[a] = phi_doubles(sums, 0, entries[a].column);
        factors[a] = weight * entries[a].value;
#pragma GCC unroll 4
        for (int b = a; b < together; b++)
            columns[a][entries[b].column] += factors[a] * entries[b].value;
    }
    for (int64_t b = together; b < count; b++) {
        const entry other = entries[b];
#pragma GCC unroll 4
        for (int a = 0; a < together; a++) columns[a][other.column] += factors[a] * other.value;
    }
}

static void add_outer_product(phi_array sums, const entry *entries, int64_t count, double weight)
{
    for (; count >= UNROLL; count -= UNROLL, entries += UNROLL)
        add_columns(sums, entries, count, weight, UNROLL);
    for (; count > 0; count--, entries++) add_columns(sums, entries, count, weight, 1);
}

static void add_sparse_share(void *argument, int part)
{
    const phi_gram *gram = argument;
    const phi_rows *rows = gram->rows;
    sparse_row row = {.entries = phi_scratch_of(&gram->team, part, 0)};
    row.shifted = (int64_t *)(row.entries + gram->order);
    row.dense = memset(row.shifted + gram->order, 0, gram->order * sizeof(double));
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++) {
        if (rows->shift[j] != 0) row.shifted[row.shifted_count++] = j;
    }
    const phi_array sums = phi_gram_open_sums(gram, part);
    const phi_range share = phi_gram_share(gram, part);
    for (int64_t i = share.first; i < share.end; i++) {
        const double weight = gram->weights ? gram->weights[phi_row_number(rows, i)] : 1;
        if (weight != 0) add_outer_product(sums, row.entries, list_entries(gram, i, &row), weight);
    }
}

double phi_gram_entries(const phi_gram *gram)
{
    const phi_rows *rows = gram->rows;
    double entries = phi_cells_per_row(&rows->x) + 1 + (double)gram->extra.columns;
    for (int64_t j = 0; rows->shift && j < rows->x.columns; j++) entries += rows->shift[j] != 0;
    return entries;
}

phi_status phi_gram_of_sparse(phi_backend *backend, phi_gram *gram)
{
    phi_reserve(&gram->team,
                gram->order * (int64_t)(sizeof(entry) + sizeof(int64_t) + sizeof(double)));
    phi_gram_reserve_sums(backend, gram);
    PHI_TRY(phi_acquire_scratch(backend, &gram->team));
    const double seconds =
        phi_gram_row_seconds(backend, PHI_F64, phi_gram_entries(gram), (double)gram->order);
    return phi_gram_run_pieces(backend, gram, seconds, 1, add_sparse_share, gram);
}
