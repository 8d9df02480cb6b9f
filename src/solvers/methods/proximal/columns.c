#include "solvers/methods/proximal/columns.h"

#include "core/views.h"
#include "solvers/driver/budget.h"

#include <math.h>

/* The cells of a block, where the copy is not held. More make fewer calls, and leave the cache. */
enum { BLOCK_CELLS = 1 << 20 };
/* A sparse copy gets this many times the cells that the moments suggest, and that many times more
 * whenever it overflows. More takes more memory, and is copied twice less often. */
static const double CELL_MARGIN = 3;

double phi_spare_bytes(const phi_context *context, phi_memory memory)
{
    const phi_backend *backend = &context->backend;
    if (memory != backend->traits.memory) return (double)phi_memory_left(backend->host) / 2;
    return fmax((double)phi_memory_left(backend) - (double)phi_scratch_limit(backend), 0) / 2;
}

phi_status phi_host_block(phi_arena *arena, phi_type type, int64_t count, void *pointer)
{
    if (arena->backend->traits.memory != PHI_MEMORY_HOST)
        return phi_arena_host(arena, count, (size_t)phi_type_bytes(type), pointer);
    phi_array array;
    PHI_TRY(phi_arena_array(arena, type, count, 1, &array));
    memcpy(pointer, (const void *)&array.values, sizeof array.values);
    return PHI_OK;
}

static phi_problem *problem_of(const phi_columns *columns)
{
    return columns->features->problem;
}

/* ---- Copying */

/* A host copy, in the scratch arena, of a range of a CSR matrix's starts, indices or values. */
static phi_status download(phi_context *context, phi_type type, int64_t count, const void **items)
{
    void *copy = NULL;
    PHI_TRY(phi_arena_host(&context->scratch, count, (size_t)phi_type_bytes(type), (void *)&copy));
    PHI_RUN(context, copy, phi_array_of(PHI_MEMORY_HOST, type, copy, count, 1),
            phi_array_of(PHI_MEMORY_DEVICE, type, *items, count, 1));
    *items = copy;
    return PHI_OK;
}

/* The sweep's block of CSR rows, in host memory. */
static phi_status host_rows(const phi_sweep *sweep, phi_rows *rows)
{
    const phi_data *data = sweep->data;
    *rows = phi_some_rows(phi_all_rows(data->read ? &sweep->source.x : &data->given.x),
                          sweep->position - sweep->source_origin, sweep->rows.count);
    phi_matrix *x = &rows->x;
    if (x->memory == PHI_MEMORY_HOST) return PHI_OK;
    const int64_t end = rows->first + rows->count;
    PHI_TRY(download(data->context, x->index_type, end + 1, &x->row_starts));
    const int64_t cells = phi_index_at(x->row_starts, x->index_type, end);
    PHI_TRY(download(data->context, x->index_type, cells, &x->column_indices));
    return download(data->context, x->type, cells, &x->values);
}

/* Every cell is written, and kept only if its column is chosen, so that no branch depends on it. */
static inline int32_t copy_row(const phi_columns *columns, phi_matrix x, int64_t row, int32_t next)
{
    const phi_array stored = phi_array_of(PHI_MEMORY_HOST, x.type, x.values, INT64_MAX, 1);
    const int64_t end = phi_index_at(x.row_starts, x.index_type, row + 1);
    const int32_t first = next, shifted = (int32_t)columns->shifted, *place = columns->place;
    int32_t *restrict indices = columns->indices;
    double *restrict values = columns->values;
    for (int32_t j = 0; j < shifted; j++) {
        indices[next] = j;
        values[next++] = 0;
    }
    for (int64_t at = phi_index_at(x.row_starts, x.index_type, row); at < end; at++) {
        const int32_t j = place[phi_index_at(x.column_indices, x.index_type, at)];
        indices[next] = j;
        values[next] = phi_element(stored, at, 0);
        if ((uint32_t)j < (uint32_t)shifted) values[first + j] = values[next];
        next += j >= shifted;
    }
    return next;
}

/* Copy the sweep's block to the rows from `to` on. *fits is false if its cells may not. */
static phi_status copy_sparse(phi_columns *columns, const phi_sweep *sweep, int64_t to, bool *fits)
{
    const phi_problem *problem = problem_of(columns);
    const phi_arena_block *mark = problem->context->scratch.newest;
    int32_t *starts = columns->starts + to;
    phi_rows rows;
    PHI_TRY(host_rows(sweep, &rows));
    int64_t i = 0;
    for (; i < rows.count && starts[i] + columns->count < columns->capacity; i++)
        starts[i + 1] = copy_row(columns, rows.x, rows.first + i, starts[i]);
    *fits = i == rows.count;
    phi_arena_rewind(&problem->context->scratch, mark);
    if (columns->shifted == 0 && !problem->host_scale) return PHI_OK;
    for (int32_t at = starts[0]; at < starts[i]; at++) {
        const int64_t j = columns->list[columns->indices[at]];
        if (columns->indices[at] < columns->shifted) columns->values[at] -= problem->host_shift[j];
        columns->values[at] *= phi_problem_scale(problem, j);
    }
    return PHI_OK;
}

static phi_status copy_block(phi_columns *columns, const phi_sweep *sweep, int64_t to, bool *fits)
{
    if (sweep->data->sparse) return copy_sparse(columns, sweep, to, fits);
    const phi_rows *rows = &sweep->rows;
    const phi_array from = phi_row_range(phi_matrix_array(&rows->x), rows->first, rows->count);
    PHI_RUN(sweep->data->context, take, phi_column_range(columns->dense, to, rows->count),
            phi_transposed(from), columns->backend_list.values);
    *fits = true;
    return PHI_OK;
}

/* columns->rows = the first `count` rows of the copy. On a GPU, CSR rows are placed in `arena`. */
static phi_status view_copy(phi_columns *columns, int64_t count, phi_arena *arena)
{
    phi_context *context = problem_of(columns)->context;
    phi_rows *rows = &columns->rows;
    if (!problem_of(columns)->data->sparse) {
        const phi_matrix x =
            phi_array_matrix(phi_transposed(phi_column_range(columns->dense, 0, count)));
        *rows = phi_all_rows(&x);
        rows->shift = columns->shift.values;
        rows->scale = columns->scale.values;
        return PHI_OK;
    }
    phi_matrix x = phi_dense_f64(columns->values, count, columns->count);
    x.layout = PHI_CSR;
    x.index_type = PHI_I32;
    x.row_starts = columns->starts;
    x.column_indices = columns->indices;
    PHI_TRY(phi_place_rows(context, &x, arena, rows));
    if (!columns->held || count == 0 || !context->backend.ops->index_bytes) return PHI_OK;
    const int64_t bytes =
        context->backend.ops->index_bytes(&context->backend, &rows->x, rows->cells);
    if (bytes == 0 || (double)bytes > phi_spare_bytes(context, rows->x.memory)) return PHI_OK;
    phi_array index;
    PHI_TRY(phi_arena_array(arena, PHI_I64, (bytes + 7) / 8, 1, &index));
    rows->index = index.values;
    PHI_RUN(context, index_rows, &rows->x, rows->cells, index.values);
    return PHI_OK;
}

/* ---- Choosing */

static void list_columns(phi_columns *columns, const bool *wanted)
{
    const phi_problem *problem = problem_of(columns);
    const double *shift = problem->data->sparse && !columns->whole ? problem->host_shift : NULL;
    const int64_t width = problem->data->columns;
    int64_t count = 0;
    for (int64_t j = 0; shift && j < width; j++)
        if (wanted[j] && shift[j] != 0) columns->list[count++] = j;
    columns->shifted = count;
    for (int64_t j = 0; j < width; j++)
        if (wanted[j] && !(shift && shift[j] != 0)) columns->list[count++] = j;
    memset(columns->place, -1, (size_t)width * sizeof *columns->place);
    for (int64_t j = 0; j < count; j++) columns->place[columns->list[j]] = (int32_t)j;
}

static phi_status take_chosen(phi_columns *columns, const double *all, phi_array *chosen)
{
    phi_context *context = problem_of(columns)->context;
    *chosen = phi_no_array();
    if (!all) return PHI_OK;
    PHI_TRY(phi_arena_array(columns->arena, PHI_F64, columns->count, 1, chosen));
    PHI_RUN(context, take, *chosen, phi_vector(context, all, columns->features->width),
            columns->backend_list.values);
    return PHI_OK;
}

static phi_status describe_dense(phi_columns *columns)
{
    const phi_problem *problem = problem_of(columns);
    PHI_TRY(phi_arena_array(columns->arena, PHI_I64, columns->count, 1, &columns->backend_list));
    PHI_RUN(problem->context, copy, columns->backend_list,
            phi_array_of(PHI_MEMORY_HOST, PHI_I64, columns->list, columns->count, 1));
    PHI_TRY(take_chosen(columns, problem->shift, &columns->shift));
    return take_chosen(columns, problem->scale, &columns->scale);
}

/* A sparse column stores at least mean^2 / (mean^2 + deviation^2) of its cells. */
static double likely_cells(const phi_columns *columns)
{
    const phi_problem *problem = problem_of(columns);
    const double rows = (double)problem->data->rows;
    if (!problem->data->sparse) return rows * (double)columns->count;
    double share = 0;
    for (int64_t j = columns->shifted; j < columns->count; j++) {
        const double mean = problem->moments.means[columns->list[j]];
        if (mean != 0)
            share += 1 / (1 + pow(problem->moments.deviations[columns->list[j]] / mean, 2));
    }
    return rows * ((double)columns->shifted + CELL_MARGIN * share) + 2 * (double)columns->count + 1;
}

static phi_status make_room(phi_columns *columns, int64_t rows, int64_t cells)
{
    const phi_data *data = problem_of(columns)->data;
    if (!data->sparse)
        return phi_arena_array(columns->arena, data->type, columns->count, rows, &columns->dense);
    columns->capacity = cells;
    PHI_TRY(phi_host_block(columns->arena, PHI_I32, rows + 1, (void *)&columns->starts));
    columns->starts[0] = 0;
    PHI_TRY(phi_host_block(columns->arena, PHI_I32, cells, (void *)&columns->indices));
    return phi_host_block(columns->arena, PHI_F64, cells, (void *)&columns->values);
}

static phi_status copy_all(phi_columns *columns, int64_t cells)
{
    phi_data *data = problem_of(columns)->data;
    PHI_TRY(make_room(columns, data->rows, cells));
    phi_sweep sweep = phi_sweep_of(data);
    columns->held = true;
    while (columns->held && phi_sweep_next(&sweep))
        PHI_TRY(copy_block(columns, &sweep, sweep.position, &columns->held));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    double squares = 0;
    for (int64_t i = 0; data->sparse && columns->held && i < data->rows; i++)
        squares += pow(columns->starts[i + 1] - columns->starts[i], 2);
    columns->row_length = sqrt(squares / (double)phi_max(data->rows, 1));
    return columns->held ? view_copy(columns, data->rows, columns->arena) : PHI_OK;
}

static phi_status hold_if_room(phi_columns *columns)
{
    const phi_context *context = problem_of(columns)->context;
    const phi_data *data = problem_of(columns)->data;
    const double bytes =
        data->sparse ? sizeof(double) + sizeof(int32_t) : (double)phi_type_bytes(data->type);
    double most = fmin(phi_spare_bytes(context, context->backend.traits.memory),
                       data->sparse ? phi_spare_bytes(context, PHI_MEMORY_HOST) : INFINITY) /
                  bytes;
    if (data->sparse) most = fmin(most, INT32_MAX) - (double)data->rows;
    const phi_arena_block *mark = columns->arena->newest;
    double room = likely_cells(columns);
    while (room <= most) {
        PHI_TRY(copy_all(columns, (int64_t)room));
        if (columns->held) return PHI_OK;
        phi_arena_rewind(columns->arena, mark);
        room *= CELL_MARGIN;
    }
    const int64_t cells = (int64_t)fmin(most / 2, BLOCK_CELLS);
    const int64_t rows = phi_max(cells / (columns->count + 1), 1);
    return make_room(columns, rows, rows * (columns->count + 1));
}

phi_status phi_columns_choose(phi_columns *columns, const bool *wanted)
{
    const phi_problem *problem = problem_of(columns);
    const int64_t width = problem->data->columns;
    columns->count = 0;
    for (int64_t j = 0; j < width; j++) columns->count += wanted[j];
    PHI_TRY(phi_host_block(columns->arena, PHI_I64, columns->count, (void *)&columns->list));
    PHI_TRY(phi_host_block(columns->arena, PHI_I32, width, (void *)&columns->place));
    list_columns(columns, wanted);
    columns->copied = (problem->data->sparse && !columns->whole) || columns->count < width;
    columns->held = false;
    columns->share = 1;
    if (!columns->copied) return PHI_OK;
    const bool whole_pass = problem->data->sparse || columns->features->streamed;
    PHI_TRY(phi_spend_passes(problem, whole_pass ? 1 : (double)columns->count / (double)width));
    if (!problem->data->sparse) PHI_TRY(describe_dense(columns));
    PHI_TRY(hold_if_room(columns));
    double sums[] = {!columns->held,
                     columns->held ? phi_shape_cells(phi_rows_shape(&columns->rows)) : 0};
    PHI_TRY(phi_reduce_host(problem->context, sums, 2, PHI_REDUCE_SUM));
    if (sums[0] == 0) columns->share = fmin(sums[1] / problem->data->stored_cells, 1);
    return PHI_OK;
}

/* ---- Passes */

typedef struct column_pass {
    phi_columns *columns;
    phi_sweep sweep;
    const phi_arena_block *mark;
    phi_rows rows;
    int64_t origin; /* of row 0 of rows.x among the rank's */
} column_pass;

static phi_status begin_pass(phi_columns *columns, column_pass *pass)
{
    const phi_problem *problem = problem_of(columns);
    *pass = (column_pass){.columns = columns,
                          .sweep = phi_problem_sweep(problem),
                          .mark = problem->context->scratch.newest};
    if (columns->copied && !columns->held)
        pass->sweep.max_rows = problem->data->sparse ? columns->capacity / (columns->count + 1)
                                                     : columns->dense.columns;
    return phi_spend_passes(problem, columns->share);
}

static bool next_block(column_pass *pass)
{
    phi_columns *columns = pass->columns;
    phi_sweep *sweep = &pass->sweep;
    if (columns->held) {
        const bool first = pass->rows.count == 0;
        pass->rows = columns->rows;
        return first && pass->rows.count > 0;
    }
    phi_arena *scratch = &sweep->data->context->scratch;
    phi_arena_rewind(scratch, pass->mark);
    if (!phi_sweep_next(sweep)) return false;
    pass->rows = sweep->rows;
    pass->origin = sweep->origin;
    if (!columns->copied) return true;
    bool fits;
    sweep->status = copy_block(columns, sweep, 0, &fits);
    if (sweep->status == PHI_OK) sweep->status = view_copy(columns, sweep->rows.count, scratch);
    pass->rows = columns->rows;
    pass->origin = sweep->position;
    return sweep->status == PHI_OK;
}

static phi_array block_part(const column_pass *pass, phi_array whole)
{
    return phi_row_range(whole, pass->sweep.position, pass->rows.count);
}

phi_status phi_columns_scores(phi_columns *columns, phi_array coefficients, phi_array out)
{
    phi_context *context = problem_of(columns)->context;
    column_pass pass;
    PHI_TRY(begin_pass(columns, &pass));
    while (next_block(&pass))
        PHI_RUN(context, scores, &pass.rows, coefficients, PHI_F64, block_part(&pass, out));
    return phi_sweep_end(&pass.sweep, phi_no_array());
}

phi_status phi_columns_adjoint(phi_columns *columns, phi_array factors, phi_array out)
{
    phi_context *context = problem_of(columns)->context;
    column_pass pass;
    PHI_TRY(begin_pass(columns, &pass));
    PHI_RUN(context, fill, out, 0);
    while (next_block(&pass))
        PHI_RUN(context, adjoint, &pass.rows, block_part(&pass, factors), PHI_F64, out);
    return phi_sweep_end(&pass.sweep, out);
}

phi_status phi_columns_gram(phi_columns *columns, const double *weights, phi_type arithmetic,
                            phi_array out)
{
    phi_context *context = problem_of(columns)->context;
    column_pass pass;
    PHI_TRY(begin_pass(columns, &pass));
    PHI_RUN(context, fill, out, 0);
    while (next_block(&pass))
        PHI_RUN(context, gram, &pass.rows, weights + pass.origin, phi_no_array(), arithmetic, out);
    return phi_sweep_end(&pass.sweep, out);
}

phi_status phi_columns_moments(phi_columns *columns, const double *weights, phi_array out)
{
    phi_context *context = problem_of(columns)->context;
    column_pass pass;
    PHI_TRY(begin_pass(columns, &pass));
    PHI_RUN(context, fill, out, 0);
    while (next_block(&pass)) PHI_RUN(context, moments, &pass.rows, weights + pass.origin, out);
    return phi_sweep_end(&pass.sweep, out);
}

double phi_columns_seconds(const phi_columns *columns, phi_operation operation, phi_type arithmetic,
                           int64_t vectors)
{
    const phi_data *data = problem_of(columns)->data;
    phi_work work = {.operation = operation,
                     .arithmetic = arithmetic,
                     .x = phi_data_shape(data, data->rows),
                     .vectors = vectors};
    if (!columns->copied) return phi_sweep_price(data, work).seconds;
    work.x.columns = columns->count;
    work.x.cells_a_row = fmin(work.x.cells_a_row, (double)columns->count);
    if (columns->held && data->rows > 0) work.x = phi_rows_shape(&columns->rows);
    if (columns->held && operation == PHI_OP_GRAM) work.x.cells_a_row = columns->row_length;
    return phi_price_of(data->context, work).seconds +
           (columns->held ? 0 : columns->features->pass_seconds);
}
