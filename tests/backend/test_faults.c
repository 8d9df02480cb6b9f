/* Finding the bad cells and indices of a matrix. */
#include "draw.h"

TestSuite(faults, .timeout = CONFORMANCE_TIMEOUT);

/* Far rows have a stored cell in every other column, so each row has at least two. */
static test_matrix draw_sound_matrix(void)
{
    extent size = draw_extent(current.work);
    size.rows += 1;
    size.columns += 3;
    const test_matrix matrix = draw_matrix(size, 0, true);
    const phi_array values = matrix.values->before;
    for (int64_t j = 0; j < values.columns; j++)
        for (int64_t i = 0; i < values.rows; i++)
            set_cell(values, i, j, one_in(9) ? -0.0 : fabs(cell_of(values, i, j)));
    return matrix;
}

static int64_t row_start(const test_matrix *matrix, int64_t row)
{
    return (int64_t)cell_of(matrix->row_starts->before, row, 0);
}

/* Returns the column. */
static int64_t plant_value(const test_matrix *matrix, int64_t row, double value)
{
    const phi_array cells = stored_row(matrix, row);
    const int64_t position = draw_below(cells.columns);
    set_cell(cells, 0, position, value);
    if (matrix->on_host.layout != PHI_CSR) return position;
    return (int64_t)cell_of(matrix->column_indices->before, row_start(matrix, row) + position, 0);
}

static double draw_not_finite(void)
{
    const double values[] = {NAN, INFINITY, -INFINITY};
    return DRAW_FROM(values);
}

static phi_fault plant(const test_matrix *matrix, phi_fault_kind kind, int64_t row)
{
    if (kind == PHI_FAULT_NEGATIVE) return (phi_fault){kind, row, plant_value(matrix, row, -1e-30)};
    if (kind == PHI_FAULT_NOT_FINITE)
        return (phi_fault){kind, row, plant_value(matrix, row, one_in(2) ? NAN : INFINITY)};

    const phi_array indices = matrix->column_indices->before;
    const double huge = indices.type == PHI_I64 ? 0x1p32 : INT32_MAX;
    const double bad_indices[] = {-1, (double)matrix->on_host.columns, huge};
    const double first_column = cell_of(indices, row_start(matrix, row), 0);
    const int64_t last = row_start(matrix, row + 1) - 1;
    if (kind == PHI_FAULT_REPEAT) set_cell(indices, last, 0, first_column);
    if (kind == PHI_FAULT_INDEX) set_cell(indices, last, 0, DRAW_FROM(bad_indices));
    if (kind == PHI_FAULT_ROW_STARTS)
        set_cell(matrix->row_starts->before, row, 0, one_in(2) ? -1 : huge);
    return (phi_fault){kind, row, (int64_t)first_column};
}

static phi_fault_kind draw_fault_kind(const test_matrix *matrix)
{
    if (matrix->on_host.layout == PHI_CSR && !one_in(4))
        return PHI_FAULT_ROW_STARTS + draw_below(3);
    return one_in(2) ? PHI_FAULT_NOT_FINITE : PHI_FAULT_NEGATIVE;
}

/* A bad start spoils the row that it ends too, and either may be blamed. */
static bool is_same_fault(phi_fault found, phi_fault planted)
{
    if (found.kind != planted.kind) return false;
    switch (planted.kind) {
    case PHI_FAULT_NONE: return true;
    case PHI_FAULT_ROW_STARTS: return found.row == planted.row || found.row == planted.row - 1;
    case PHI_FAULT_INDEX: return found.row == planted.row;
    default: return found.row == planted.row && found.column == planted.column;
    }
}

static phi_status find_planted(const test_matrix *matrix, bool refuse_negative, phi_fault planted)
{
    phi_fault found = {PHI_FAULT_NEGATIVE, -2, -2};
    const phi_status status = current.backend->ops->find_fault(current.backend, &matrix->on_backend,
                                                               refuse_negative, &found);
    REQUIRE(status != PHI_OK || is_same_fault(found, planted),
            "found fault %d at (%ld, %ld), not %d at (%ld, %ld)", found.kind, found.row,
            found.column, planted.kind, planted.row, planted.column);
    return status;
}

CONFORMANCE(faults, the_first_is_found, 72)
{
    const test_matrix matrix = draw_sound_matrix();
    const int64_t rows = matrix.on_host.rows, row = one_in(4) ? rows - 1 : draw_below(rows);
    const phi_fault_kind kind = draw_fault_kind(&matrix);
    const bool refuse_negative = kind == PHI_FAULT_NEGATIVE || one_in(2);
    if (!refuse_negative) plant_value(&matrix, 0, -1);

    phi_fault planted = {PHI_FAULT_NONE, 0, 0};
    if (!one_in(5)) {
        if (row + 1 < rows)
            plant_value(&matrix, row + 1 + draw_below(rows - row - 1), draw_not_finite());
        planted = plant(&matrix, kind, row);
    }
    ATTEMPT(find_planted(&matrix, refuse_negative, planted));
}

CONFORMANCE(faults, moments_show_a_cell_that_is_not_finite, 12)
{
    const test_matrix matrix = draw_sound_matrix();
    const phi_rows rows = phi_all_rows(&matrix.on_backend);
    const int64_t row = draw_below(rows.count);
    const int64_t column = plant_value(&matrix, row, draw_not_finite());
    const operand *weights = draw_weights(rows.count);
    if (weights) set_cell(weights->before, row, 0, 0);
    const operand *out = new_operand(UPDATED, PHI_F64, rows.x.columns, PHI_MOMENTS, BY_COLUMNS);

    RUN(moments, &rows, values_of(weights), out->array);

    for (int64_t j = 0; j < rows.x.columns; j++) {
        const double second = cell_of(out->after, j, PHI_MOMENT_SECOND);
        REQUIRE(!isfinite(second) == (j == column), "column %ld has %g; %ld is bad", j, second,
                column);
    }
}
