#include "reference.h"

#include <math.h>

static int64_t row_number(const phi_rows *rows, int64_t position)
{
    return rows->list ? rows->list[position] : rows->first + position;
}

static double item(const void *items, phi_type type, int64_t position)
{
    return cell_of(phi_array_of(PHI_MEMORY_HOST, type, items, position + 1, 1), position, 0);
}

/* One row in full, with NaN for the cells that are not stored. */
static void read_row(const phi_matrix *x, int64_t row, double *cells)
{
    for (int64_t j = 0; j < x->columns; j++)
        cells[j] = x->layout == PHI_CSR ? NAN : cell_of(phi_matrix_array(x), row, j);
    if (x->layout != PHI_CSR) return;
    const int64_t end = (int64_t)item(x->row_starts, x->index_type, row + 1);
    for (int64_t k = (int64_t)item(x->row_starts, x->index_type, row); k < end; k++)
        cells[(int64_t)item(x->column_indices, x->index_type, k)] = item(x->values, x->type, k);
}

table reference_cells(const phi_rows *rows, bool shifted_first)
{
    const table z = zeros(rows->count, rows->x.columns);
    double *cells = scratch(z.columns, sizeof *cells);
    /* Kept apart, a cell and its shift each pass through a sum along a row or down a column. */
    const double steps_apart = (double)(z.rows + z.columns + 4);
    for (int64_t i = 0; i < z.rows; i++) {
        read_row(&rows->x, row_number(rows, i), cells);
        for (int64_t j = 0; j < z.columns; j++) {
            const long double x = isnan(cells[j]) ? 0 : cells[j];
            const double shift = rows->shift ? rows->shift[j] : 0;
            const double scale = rows->scale ? rows->scale[j] : 1;
            const long double value = (x - shift) * scale;
            const double apart = rounding(steps_apart, (fabsl(x) + fabs(shift)) * scale);
            *at(z, i, j) = (bounded){value, shifted_first ? rounding(2, value) : apart};
        }
    }
    return z;
}

table with_ones(table t)
{
    return side_by_side(t, constant(t.rows, 1, exactly(1)));
}

static table design(const phi_rows *rows)
{
    return with_ones(reference_cells(rows, rows->x.layout != PHI_CSR));
}

table weighted(const phi_rows *rows, const double *weights, table t)
{
    const table out = zeros(t.rows, t.columns);
    for (int64_t i = 0; i < t.rows; i++) {
        const double weight = weight_of(weights, row_number(rows, i));
        for (int64_t j = 0; j < t.columns && weight > 0; j++)
            *at(out, i, j) = times(exactly(weight), *at(t, i, j));
    }
    return out;
}

static void add_moments(running_sum *sums, double weight, long double deviation)
{
    const bounded first = times(exactly(weight), exactly(deviation));
    add_term(&sums[PHI_MOMENT_CELLS], exactly(1));
    add_term(&sums[PHI_MOMENT_WEIGHT], exactly(weight));
    add_term(&sums[PHI_MOMENT_FIRST], first);
    add_term(&sums[PHI_MOMENT_SECOND], times(first, exactly(deviation)));
}

table reference_moments(const phi_rows *rows, const double *weights)
{
    const table out = zeros(rows->x.columns, PHI_MOMENTS);
    running_sum *sums = scratch(out.rows * PHI_MOMENTS, sizeof *sums);
    double *cells = scratch(out.rows, sizeof *cells);
    for (int64_t i = 0; i < rows->count; i++) {
        const double weight = weight_of(weights, row_number(rows, i));
        read_row(&rows->x, row_number(rows, i), cells);
        for (int64_t j = 0; j < out.rows && weight > 0; j++) {
            const long double shift = rows->shift ? rows->shift[j] : 0;
            if (!isnan(cells[j])) add_moments(sums + j * PHI_MOMENTS, weight, cells[j] - shift);
        }
    }
    for (int64_t j = 0; j < out.rows; j++)
        for (int m = 0; m < PHI_MOMENTS; m++) *at(out, j, m) = total_of(sums[j * PHI_MOMENTS + m]);
    return out;
}

table reference_scores(const phi_rows *rows, table coefficients)
{
    return product(design(rows), coefficients);
}

table reference_adjoint(const phi_rows *rows, table factors)
{
    return product(transposed(design(rows)), factors);
}

table reference_gram(const phi_rows *rows, const double *weights, table extra)
{
    const table a = side_by_side(with_ones(reference_cells(rows, true)), extra);
    return product(transposed(a), weighted(rows, weights, a));
}

phi_row_function for_candidate(phi_row_function function, int64_t candidate)
{
    if (function.targets) function.targets += candidate * function.target_step;
    if (function.weights) function.weights += candidate * function.weight_step;
    if (function.multipliers) function.multipliers += candidate * function.multiplier_step;
    if (function.positives) function.positive = function.positives[candidate];
    return function;
}

table weighted_by_column(const phi_rows *rows, const phi_row_function *function, table t)
{
    const table out = zeros(t.rows, t.columns);
    for (int64_t k = 0; k < t.columns; k++) {
        const table given = {at(t, 0, k), t.rows, 1, t.row_step, t.column_step};
        const table column = weighted(rows, for_candidate(*function, k).weights, given);
        for (int64_t i = 0; i < t.rows; i++) *at(out, i, k) = *at(column, i, 0);
    }
    return out;
}

table reference_risk(const phi_rows *rows, const phi_row_function *function, table coefficients,
                     bool gradient)
{
    const table a = design(rows), scores = product(a, coefficients);
    const table values = zeros(scores.rows, scores.columns);
    const table slopes = zeros(scores.rows, scores.columns);
    const bool joint = function->loss.form == PHI_FORM_SOFTMAX;
    for (int64_t i = 0; i < scores.rows; i++) {
        const int64_t row = row_number(rows, i);
        const softmax_at_row all =
            joint ? reference_softmax(scores, i, function->positives, function->targets[row])
                  : (softmax_at_row){0};
        for (int64_t k = 0; k < scores.columns; k++) {
            const phi_row_function own = for_candidate(*function, k);
            const loss_at_row loss =
                joint ? (loss_at_row){k == 0 ? all.loss : exactly(0), .dual = *at(all.duals, 0, k)}
                      : reference_loss(&own, row, *at(scores, i, k));
            *at(values, i, k) = loss.value;
            if (gradient) *at(slopes, i, k) = negated(loss.dual);
        }
    }

    /* Each of these has a row for each candidate. */
    const table ones = constant(scores.rows, 1, exactly(1));
    const table all_ones = constant(scores.rows, scores.columns, exactly(1));
    const table gradients = product(transposed(weighted_by_column(rows, function, slopes)), a);
    const table losses = product(transposed(weighted_by_column(rows, function, values)), ones);
    const table totals = product(transposed(weighted_by_column(rows, function, all_ones)), ones);
    return transposed(side_by_side(side_by_side(gradients, losses), totals));
}
