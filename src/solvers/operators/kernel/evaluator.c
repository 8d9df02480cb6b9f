/* A precomputed matrix is ordinary data: its products with some columns are the passes over whole
 * rows, with zeros for the other columns. */
#include "solvers/operators/kernel/evaluator.h"

#include "solvers/operators/kernel/training.h"

#include <float.h>
#include <math.h>

enum { VECTORS_AT_ONCE = 32 };

static bool precomputed(const phi_evaluator *evaluator)
{
    return evaluator->kernel.kind == PHI_KERNEL_PRECOMPUTED;
}

/* Whole rows of a precomputed matrix are read, whichever columns are wanted. */
phi_price phi_stored_price(const phi_context *context, phi_work work)
{
    const phi_operation asked = work.operation;
    work.arithmetic = PHI_F64;
    work.operation = asked == PHI_OP_KERNEL_TILE ? PHI_OP_GATHER : PHI_OP_SCORES;
    const phi_price price = phi_price_of(context, work);
    if (asked != PHI_OP_KERNEL_NORMAL) return price;
    work.operation = PHI_OP_ADJOINT;
    return phi_price_plus(price, 1, phi_price_of(context, work));
}

phi_price phi_kernel_price(const phi_problem *problem, phi_operation operation, int64_t rows,
                           int64_t others, int64_t vectors, phi_type arithmetic)
{
    const phi_work work = {.operation = operation,
                           .arithmetic = arithmetic,
                           .x = phi_data_shape(problem->data, rows),
                           .vectors = vectors,
                           .others = others == PHI_OWN_ROWS ? rows : others,
                           .symmetric = others == PHI_OWN_ROWS,
                           .kernel = problem->kernel.kind};
    return work.kernel == PHI_KERNEL_PRECOMPUTED ? phi_stored_price(problem->context, work)
                                                 : phi_price_of(problem->context, work);
}

double phi_evaluator_bytes(int64_t columns, int64_t rows)
{
    return sizeof(double) * VECTORS_AT_ONCE *
           (double)(columns + 1 + 2 * phi_max(columns + 1, rows));
}

/* A tile takes three launches for each panel of rows, so a GPU's panels use memory that is spare.
 */
static int64_t panel_rows(const phi_backend *backend, int64_t columns)
{
    enum { MOST_BYTES = 256 << 20, SHARE_OF_FREE = 32 };
    if (backend->traits.memory == PHI_MEMORY_HOST) return VECTORS_AT_ONCE;
    const int64_t spare =
        phi_min(phi_scratch_limit(backend), phi_memory_left(backend) / SHARE_OF_FREE);
    const int64_t fitting =
        phi_min(spare, MOST_BYTES) / (2 * (columns + 1) * (int64_t)sizeof(double));
    return phi_max(phi_min(fitting, columns), VECTORS_AT_ONCE);
}

static phi_status add_spares(phi_arena *arena, phi_evaluator *evaluator, int64_t columns,
                             int64_t rows)
{
    phi_context *context = evaluator->context;
    const int64_t panel = rows > 0 ? VECTORS_AT_ONCE : panel_rows(&context->backend, columns);
    rows = phi_max(columns + 1, rows);
    PHI_TRY(phi_arena_array(arena, PHI_F64, columns + 1, panel, &evaluator->wide));
    PHI_TRY(phi_arena_array(arena, PHI_F64, rows, panel, &evaluator->first_spare));
    return phi_arena_array(arena, PHI_F64, rows, VECTORS_AT_ONCE, &evaluator->second_spare);
}

phi_status phi_evaluator_of_stored(phi_context *context, int64_t columns, int64_t rows,
                                   phi_evaluator *evaluator)
{
    *evaluator = (phi_evaluator){.context = context, .kernel.kind = PHI_KERNEL_PRECOMPUTED};
    return add_spares(&context->scratch, evaluator, columns, rows);
}

phi_status phi_evaluator_in(phi_arena *arena, phi_context *context, int64_t columns,
                            phi_evaluator *evaluator)
{
    *evaluator = (phi_evaluator){.context = context, .kernel.kind = PHI_KERNEL_PRECOMPUTED};
    return add_spares(arena, evaluator, columns, 0);
}

phi_status phi_evaluator_new(const phi_problem *problem, phi_evaluator *evaluator)
{
    phi_context *context = problem->context;
    const phi_data *data = problem->data;
    *evaluator = (phi_evaluator){.context = context, .kernel = problem->kernel};
    if (!precomputed(evaluator)) return PHI_OK;
    return add_spares(&context->scratch, evaluator, data->columns, 0);
}

double phi_kernel_rounding(const phi_problem *problem)
{
    const double cells_a_rounding = 8; /* of the sum over the columns */
    const phi_kernel_function *kernel = &problem->kernel;
    if (kernel->kind == PHI_KERNEL_PRECOMPUTED) return DBL_EPSILON; /* of a product with it */
    const double cells = problem->data->stored_cells / (double)problem->data->total_rows;
    const double power = kernel->kind == PHI_KERNEL_POLYNOMIAL ? kernel->degree : 1;
    return DBL_EPSILON * fmax(power * sqrt(1 + cells / cells_a_rounding) / 2, 1);
}

/* *taken = the transpose of a panel's values in these columns, in `first_spare`. */
static phi_status take_panel(const phi_evaluator *evaluator, const phi_rows *panel,
                             phi_array columns, phi_array *taken)
{
    const phi_array whole_rows = phi_block(evaluator->wide, 0, 0, panel->x.columns, panel->count);
    *taken = phi_block(evaluator->first_spare, 0, 0, columns.rows, panel->count);
    PHI_RUN(evaluator->context, gather, panel, phi_transposed(whole_rows));
    PHI_RUN(evaluator->context, take, *taken, whole_rows, columns.values);
    return PHI_OK;
}

/* Where a call costs little, only the wanted cells of each row are read. */
static phi_status take_by_rows(phi_context *context, const phi_rows *left, const phi_points *right,
                               phi_array out)
{
    const phi_array rows = phi_transposed(phi_matrix_array(&left->x));
    for (int64_t i = 0; i < left->count; i++)
        PHI_RUN(context, take, phi_column(phi_transposed(out), i),
                phi_column(rows, left->list ? left->list[i] : left->first + i),
                right->columns.values);
    return PHI_OK;
}

phi_status phi_kernel_tile(const phi_evaluator *evaluator, const phi_rows *left,
                           const phi_points *right, bool lower, phi_array out)
{
    phi_context *context = evaluator->context;
    if (!precomputed(evaluator)) {
        if (out.row_step == 1)
            PHI_RUN(context, kernel_tile, &evaluator->kernel, left, &right->rows, lower, out);
        else
            PHI_RUN(context, kernel_tile, &evaluator->kernel, &right->rows, left, false,
                    phi_transposed(out));
        return PHI_OK;
    }
    if (!lower && right->numbered_in_order && out.columns == left->x.columns) {
        PHI_RUN(context, gather, left, out);
        return PHI_OK;
    }
    if (out.memory == PHI_MEMORY_HOST && left->x.layout == PHI_ROW_MAJOR && out.column_step == 1 &&
        !lower)
        return take_by_rows(context, left, right, out);
    const int64_t panel = evaluator->wide.columns;
    for (int64_t first = 0; first < left->count; first += panel) {
        const phi_rows some = phi_some_rows(*left, first, phi_min(panel, left->count - first));
        const int64_t width = lower ? first + some.count : out.columns;
        phi_array taken;
        PHI_TRY(take_panel(evaluator, &some, phi_row_range(right->columns, 0, width), &taken));
        PHI_RUN(context, copy, phi_block(out, first, 0, some.count, width), phi_transposed(taken));
    }
    return PHI_OK;
}

static phi_status precomputed_diagonal(const phi_evaluator *evaluator, const phi_points *points,
                                       phi_array out)
{
    const int64_t panel = evaluator->wide.columns;
    for (int64_t first = 0; first < out.rows; first += panel) {
        const int64_t count = phi_min(panel, out.rows - first);
        const phi_rows some = phi_some_rows(points->rows, first, count);
        phi_array square;
        PHI_TRY(
            take_panel(evaluator, &some, phi_row_range(points->columns, first, count), &square));
        PHI_RUN(evaluator->context, copy, phi_row_range(out, first, count), phi_diagonal(square));
    }
    return PHI_OK;
}

phi_status phi_kernel_diagonal(const phi_evaluator *evaluator, const phi_points *points,
                               double *diagonal, double *largest)
{
    phi_context *context = evaluator->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_array values;
    PHI_TRY(phi_new_array(context, points->rows.count, 1, &values));
    if (precomputed(evaluator))
        PHI_TRY(precomputed_diagonal(evaluator, points, values));
    else
        PHI_RUN(context, kernel_diagonal, &evaluator->kernel, &points->rows, values);
    PHI_TRY(phi_download(context, diagonal, values));
    phi_arena_rewind(&context->scratch, mark);
    *largest = 0;
    for (int64_t i = 0; i < points->rows.count; i++) {
        if (!isfinite(diagonal[i] * diagonal[i]))
            return phi_fail_suggesting(PHI_ERROR_RANGE, PHI_OPTION_STANDARDIZE,
                                       "the kernel of row %lld with itself is too large, at %g: "
                                       "rescale or standardise the data",
                                       (long long)points->numbers[i], diagonal[i]);
        *largest = fmax(*largest, diagonal[i]);
    }
    if (*largest == 0) *largest = 1; /* callers use it as a scale */
    return PHI_OK;
}

/* ---- Products with a precomputed matrix, for a few vectors */

/* wide = v, spread over the points' columns. A row of v beyond them is the intercept. */
static phi_status spread(const phi_evaluator *evaluator, const phi_points *right, phi_array v,
                         phi_array wide)
{
    const int64_t count = right->rows.count;
    PHI_RUN(evaluator->context, fill, wide, 0);
    PHI_RUN(evaluator->context, scatter, wide, phi_row_range(v, 0, count), right->columns.values);
    if (v.rows > count)
        PHI_RUN(evaluator->context, copy, phi_row_range(wide, wide.rows - 1, 1),
                phi_row_range(v, count, 1));
    return PHI_OK;
}

/* out += [K 1]' v, less the last row if `out` lacks it. Spoils `wide` and `first_spare`. */
static phi_status add_adjoint(const phi_evaluator *evaluator, const phi_rows *left,
                              const phi_points *right, phi_array v, phi_array out)
{
    phi_context *context = evaluator->context;
    const int64_t count = right->rows.count;
    const phi_array wide = phi_column_range(evaluator->wide, 0, v.columns);
    const phi_array taken = phi_block(evaluator->first_spare, 0, 0, count + 1, v.columns);
    PHI_RUN(context, fill, wide, 0);
    PHI_RUN(context, adjoint, left, v, PHI_F64, wide);
    PHI_RUN(context, take, phi_row_range(taken, 0, count), wide, right->columns.values);
    PHI_RUN(context, copy, phi_row_range(taken, count, 1), phi_row_range(wide, wide.rows - 1, 1));
    PHI_RUN(context, combine, out, 1, out, 1, phi_row_range(taken, 0, out.rows));
    return PHI_OK;
}

/* *scores = [K 1] v, in `first_spare`. */
static phi_status spare_scores(const phi_evaluator *evaluator, const phi_rows *left,
                               const phi_points *right, phi_array v, phi_array *scores)
{
    const phi_array wide = phi_column_range(evaluator->wide, 0, v.columns);
    *scores = phi_block(evaluator->first_spare, 0, 0, left->count, v.columns);
    PHI_TRY(spread(evaluator, right, v, wide));
    PHI_RUN(evaluator->context, scores, left, wide, PHI_F64, *scores);
    return PHI_OK;
}

static phi_array few_columns(phi_array a, int64_t first)
{
    return phi_column_range(a, first, phi_min(VECTORS_AT_ONCE, a.columns - first));
}

/* As many rows from `first` on as the spares have room for. */
static phi_rows few_rows(const phi_evaluator *evaluator, const phi_rows *rows, int64_t first)
{
    return phi_some_rows(*rows, first, phi_min(evaluator->first_spare.rows, rows->count - first));
}

phi_status phi_kernel_product(const phi_evaluator *evaluator, const phi_rows *left,
                              const phi_points *right, phi_array v, phi_type arithmetic,
                              phi_array out)
{
    phi_context *context = evaluator->context;
    if (!precomputed(evaluator)) {
        PHI_RUN(context, kernel_product, &evaluator->kernel, left, &right->rows, v, arithmetic,
                out);
        return PHI_OK;
    }
    for (int64_t row = 0; row < left->count; row += evaluator->first_spare.rows) {
        const phi_rows some = few_rows(evaluator, left, row);
        for (int64_t first = 0; first < v.columns; first += VECTORS_AT_ONCE) {
            const phi_array sums = phi_row_range(few_columns(out, first), row, some.count);
            phi_array scores;
            PHI_TRY(spare_scores(evaluator, &some, right, few_columns(v, first), &scores));
            PHI_RUN(context, combine, sums, 1, sums, 1, scores);
        }
    }
    return PHI_OK;
}

phi_status phi_kernel_adjoint(const phi_evaluator *evaluator, const phi_rows *left,
                              const phi_points *right, phi_array v, phi_type arithmetic,
                              phi_array out)
{
    if (!precomputed(evaluator)) {
        PHI_RUN(evaluator->context, kernel_product, &evaluator->kernel, &right->rows, left, v,
                arithmetic, out);
        return PHI_OK;
    }
    for (int64_t first = 0; first < v.columns; first += VECTORS_AT_ONCE)
        PHI_TRY(
            add_adjoint(evaluator, left, right, few_columns(v, first), few_columns(out, first)));
    return PHI_OK;
}

static phi_status weigh(const phi_evaluator *evaluator, const phi_rows *left, const double *weights,
                        phi_array residuals, phi_array weighted)
{
    phi_context *context = evaluator->context;
    if (!weights) {
        PHI_RUN(context, copy, weighted, residuals);
        return PHI_OK;
    }
    const phi_array all = phi_vector(context, weights, left->x.rows);
    phi_array own = weighted;
    if (left->list)
        PHI_RUN(context, take, own, phi_repeated(all, phi_host_array(NULL, all.rows, own.columns)),
                left->list);
    else
        own = phi_repeated(phi_row_range(all, left->first, left->count), residuals);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weighted, residuals, own);
    return PHI_OK;
}

/* For rows that the spares have room for. */
static phi_status add_normal(const phi_evaluator *evaluator, const phi_rows *left,
                             const phi_points *right, const double *weights, phi_array v,
                             phi_array targets, phi_array out, phi_array squares)
{
    phi_context *context = evaluator->context;
    for (int64_t first = 0; first < v.columns; first += VECTORS_AT_ONCE) {
        phi_array residuals;
        PHI_TRY(spare_scores(evaluator, left, right, few_columns(v, first), &residuals));
        if (targets.values)
            PHI_RUN(context, combine, residuals, 1, residuals, -1, few_columns(targets, first));
        const phi_array weighted =
            phi_block(evaluator->second_spare, 0, 0, left->count, residuals.columns);
        PHI_TRY(weigh(evaluator, left, weights, residuals, weighted));
        if (squares.values) {
            const phi_array sums = few_columns(squares, first);
            const phi_array added = phi_block(evaluator->wide, 0, 0, 1, sums.columns);
            PHI_RUN(context, dots, added, residuals, weighted);
            PHI_RUN(context, combine, sums, 1, sums, 1, added);
        }
        PHI_TRY(add_adjoint(evaluator, left, right, weighted, few_columns(out, first)));
    }
    return PHI_OK;
}

phi_status phi_kernel_normal(const phi_evaluator *evaluator, const phi_rows *left,
                             const phi_points *right, const double *weights, phi_array v,
                             phi_array targets, phi_type arithmetic, phi_array out,
                             phi_array squares)
{
    phi_context *context = evaluator->context;
    if (!precomputed(evaluator)) {
        PHI_RUN(context, kernel_normal, &evaluator->kernel, left, &right->rows, weights, v, targets,
                arithmetic, out, squares);
        return PHI_OK;
    }
    for (int64_t row = 0; row < left->count; row += evaluator->first_spare.rows) {
        const phi_rows some = few_rows(evaluator, left, row);
        PHI_TRY(add_normal(evaluator, &some, right, weights, v,
                           phi_row_range(targets, row, some.count), out, squares));
    }
    return PHI_OK;
}
