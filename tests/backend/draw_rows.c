#include "draw.h"

/* Every other column of far rows has the offset. In CSR such a column is full. */
static double offset_of(int64_t column, bool far)
{
    return far && column % 2 == 0 ? FAR_OFFSET : 0;
}

phi_type matrix_type(int variant)
{
    return (current.number + variant) % 2 ? PHI_F32 : PHI_F64;
}

static void view_matrix(test_matrix *matrix, phi_matrix shape)
{
    matrix->on_host = matrix->on_backend = shape;
    matrix->on_host.values = host_values_of(matrix->values);
    matrix->on_host.row_starts = host_values_of(matrix->row_starts);
    matrix->on_host.column_indices = host_values_of(matrix->column_indices);
    matrix->on_backend.values = values_of(matrix->values);
    matrix->on_backend.row_starts = values_of(matrix->row_starts);
    matrix->on_backend.column_indices = values_of(matrix->column_indices);
    matrix->on_backend.memory = current.backend->traits.memory;
}

static test_matrix draw_dense(extent size, phi_type type, phi_layout layout, bool far)
{
    const bool by_rows = layout == PHI_ROW_MAJOR;
    test_matrix matrix = {0};
    matrix.values =
        new_operand(INPUT, type, size.rows, size.columns, by_rows ? BY_ROWS : BY_COLUMNS);
    const phi_array cells = matrix.values->before;
    for (int64_t j = 0; j < size.columns && far; j++)
        for (int64_t i = 0; i < size.rows; i++)
            set_cell(cells, i, j, offset_of(j, far) + draw_uniform());

    phi_matrix shape = phi_dense(type, NULL, size.rows, size.columns);
    shape.layout = layout;
    shape.stride = by_rows ? cells.row_step : cells.column_step;
    describe(" %s stride %ld", by_rows ? "row-major" : "column-major", shape.stride);
    view_matrix(&matrix, shape);
    return matrix;
}

/* Writes the stored columns of one row, which may be empty or full, and returns their number. */
static int64_t draw_stored_columns(int64_t *stored, int64_t columns, int sparsity, bool far)
{
    const bool empty = one_in(10), full = one_in(20);
    int64_t count = 0;
    for (int64_t j = 0; j < columns; j++)
        if (offset_of(j, far) != 0 || full || (!empty && one_in(sparsity))) stored[count++] = j;
    return count;
}

static test_matrix draw_sparse(extent size, phi_type type, phi_type index_type, bool far)
{
    const int sparsities[] = {2, 5, 40}, sparsity = DRAW_FROM(sparsities);
    const bool sorted = one_in(2);
    const int64_t first = one_in(2) ? 0 : 5;
    int64_t *stored = scratch(first + size.rows * size.columns, sizeof *stored), end = first;
    test_matrix matrix = {.row_starts = new_operand(INPUT, index_type, size.rows + 1, 1, PACKED)};
    for (int64_t i = 0; i < size.rows; i++) {
        set_cell(matrix.row_starts->before, i, 0, (double)end);
        const int64_t count = draw_stored_columns(stored + end, size.columns, sparsity, far);
        if (!sorted) phi_shuffle(&current.random, stored + end, count);
        end += count;
    }
    set_cell(matrix.row_starts->before, size.rows, 0, (double)end);

    matrix.stored_cells = end - first;
    matrix.values = new_operand(INPUT, type, end, 1, PACKED);
    matrix.column_indices = new_operand(INPUT, index_type, end, 1, PACKED);
    for (int64_t k = 0; k < end; k++) {
        const double value = offset_of(stored[k], far) + draw_uniform();
        set_cell(matrix.values->before, k, 0, k < first ? NAN : value);
        set_cell(matrix.column_indices->before, k, 0, k < first ? -1 : (double)stored[k]);
    }
    describe(" CSR%ld%s from %ld", 8 * phi_type_bytes(index_type), sorted ? "" : " unsorted",
             first);
    view_matrix(&matrix, phi_csr(type, NULL, index_type, NULL, NULL, size.rows, size.columns));
    return matrix;
}

test_matrix draw_matrix(extent size, int variant, bool far)
{
    /* Row-major comes most often: it has the most special paths. */
    static const phi_layout layouts[] = {PHI_ROW_MAJOR, PHI_CSR, PHI_COLUMN_MAJOR,
                                         PHI_ROW_MAJOR, PHI_CSR, PHI_ROW_MAJOR};
    const int turn = (current.number + variant) / 2 % (int)(sizeof layouts / sizeof *layouts);
    const phi_type type = matrix_type(variant);
    describe(" %s%s", type == PHI_F32 ? "f32" : "f64", far ? " far" : "");
    if (layouts[turn] != PHI_CSR) return draw_dense(size, type, layouts[turn], far);
    return draw_sparse(size, type, turn == 1 ? PHI_I32 : PHI_I64, far);
}

phi_array stored_row(const test_matrix *matrix, int64_t row)
{
    if (matrix->on_host.layout != PHI_CSR) return phi_row_range(matrix->values->before, row, 1);
    const int64_t start = (int64_t)cell_of(matrix->row_starts->before, row, 0);
    const int64_t end = (int64_t)cell_of(matrix->row_starts->before, row + 1, 0);
    return phi_transposed(phi_row_range(matrix->values->before, start, end - start));
}

static const void *make_index(const test_matrix *matrix)
{
    phi_backend *backend = current.backend;
    if (matrix->on_host.layout != PHI_CSR || !backend->ops->index_bytes) return NULL;
    const int64_t bytes =
        backend->ops->index_bytes(backend, &matrix->on_backend, matrix->stored_cells);
    if (bytes == 0) return NULL;
    describe(" indexed");
    void *index = new_opaque_block(bytes);
    upload_operands();
    SUCCEEDS(backend->ops->index_rows(backend, &matrix->on_backend, matrix->stored_cells, index));
    return index;
}

test_rows draw_rows(extent size, int variant, bool far)
{
    const bool listed = one_in(3);
    const int64_t spare = listed || one_in(2) ? 1 + draw_below(6) : 0;
    test_rows rows = {.matrix =
                          draw_matrix((extent){size.rows + spare, size.columns}, variant, far)};
    const bool indexed = !one_in(4);
    rows.on_host = phi_some_rows(phi_all_rows(&rows.matrix.on_host),
                                 listed ? 0 : draw_below(spare + 1), size.rows);
    rows.on_backend = rows.on_host;
    rows.on_backend.x = rows.matrix.on_backend;
    if (indexed) rows.on_backend.index = make_index(&rows.matrix);
    if (listed) {
        const operand *list = draw_list(size.rows, size.rows + spare, one_in(2));
        rows.on_host.list = host_values_of(list);
        rows.on_backend.list = values_of(list);
    }
    describe(" %s row %ld", listed ? "listed from" : "from", rows.on_host.first);
    return rows;
}

void draw_standardising(test_rows *rows, bool far)
{
    const int64_t columns = rows->on_host.x.columns;
    const operand *shift = far || one_in(2) ? new_vector(INPUT, columns) : NULL;
    const operand *scale = one_in(2) ? new_vector(INPUT, columns) : NULL;
    for (int64_t j = 0; j < columns; j++) {
        const double centre = offset_of(j, far) + (one_in(2) ? 0 : draw_uniform());
        /* Float32 arithmetic is not asked to carry the digits that a float32 shift would lack. */
        if (shift) set_cell(shift->before, j, 0, arithmetic() == PHI_F32 ? (float)centre : centre);
        if (scale) set_cell(scale->before, j, 0, 1 + draw_uniform() / 2);
    }
    describe("%s%s", shift ? " shift" : "", scale ? " scale" : "");
    rows->on_host.shift = host_values_of(shift);
    rows->on_host.scale = host_values_of(scale);
    rows->on_backend.shift = values_of(shift);
    rows->on_backend.scale = values_of(scale);
}
