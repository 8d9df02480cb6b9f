#include "solvers/machine/block.h"

enum { PANEL_COLUMNS = 64, VECTOR_COLUMNS = 3 };

double phi_block_bytes(int64_t capacity)
{
    const int64_t lists = 3, panel = phi_min(PANEL_COLUMNS, capacity);
    return (double)capacity * (double)(2 * capacity + panel + VECTOR_COLUMNS + lists) *
           sizeof(double);
}

double phi_least_tile_bytes(const phi_problem *problem)
{
    const int64_t rows = 32, widest_filled_in = 2048, columns = problem->data->columns;
    const int64_t width = problem->data->sparse ? phi_min(columns, widest_filled_in) : columns;
    return (double)rows * (double)width * sizeof(double);
}

phi_status phi_block_new(const phi_training *training, phi_context *host, int64_t capacity,
                         phi_block_problem *block)
{
    phi_context *context = training->problem->context;
    *block = (phi_block_problem){.training = training, .capacity = capacity};
    PHI_TRY(phi_subproblem_new(training->problem, host, capacity, &block->rows));
    PHI_TRY(phi_points_new(&context->scratch, &training->points.rows, capacity, &block->points));
    PHI_TRY(phi_new_array(context, capacity, capacity, &block->kernel));
    PHI_TRY(phi_new_array(context, capacity, capacity, &block->factor));
    PHI_TRY(phi_new_array(context, capacity, phi_min(PANEL_COLUMNS, capacity), &block->panel));
    PHI_TRY(phi_new_array(context, capacity, VECTOR_COLUMNS, &block->vectors));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, capacity, 1, &block->list));
    for (int k = 0; k < PHI_BLOCK_VECTORS; k++)
        PHI_TRY(PHI_NEW_HOST(context, 2 * capacity, &block->work[k]));
    return PHI_NEW_HOST(context, capacity, &block->chosen);
}

static phi_array packed(phi_array room, int64_t rows, int64_t columns)
{
    return phi_array_of(room.memory, PHI_F64, room.values, rows, columns);
}

phi_status phi_block_load(phi_block_problem *block, const phi_subproblem *whole,
                          const int64_t *places, int64_t count)
{
    const phi_training *training = block->training;
    const bool known = count == training->size && count == block->points.rows.count;
    phi_subproblem_gather(whole, places, count, &block->rows);
    if (known) return PHI_OK;
    PHI_TRY(phi_points_pick(training->problem->context, &training->points, block->rows.positions,
                            count, &block->points));
    block->kernel = packed(block->kernel, count, count);
    block->seconds +=
        phi_kernel_seconds(&training->evaluator, (double)count * (double)count, PHI_F64);
    return phi_kernel_tile(&training->evaluator, &block->points.rows, &block->points, false,
                           block->kernel);
}

double phi_block_product_seconds(const phi_backend *backend, int64_t count)
{
    const double bytes = (double)count * (double)count / 2 * sizeof(double);
    return bytes / backend->traits.bytes_per_second + 2 * backend->traits.call_seconds;
}

phi_status phi_block_product(phi_block_problem *block, const double *v, double *out)
{
    phi_context *context = block->training->problem->context;
    const int64_t count = block->rows.count;
    const phi_array both = packed(block->vectors, count, 2);
    PHI_TRY(phi_upload(context, phi_column(both, 0), v));
    PHI_RUN(context, symm, phi_column(both, 1), 1, block->kernel, phi_column(both, 0), 0);
    block->seconds += phi_block_product_seconds(&context->backend, count);
    return phi_download(context, out, phi_column(both, 1));
}

/* The lower triangle of `to` = the chosen rows and columns of the kernel matrix. */
static phi_status take_chosen(const phi_block_problem *block, phi_array to)
{
    phi_context *context = block->training->problem->context;
    const int64_t *list = block->list.values, count = to.rows;
    PHI_TRY(phi_upload_numbers(context, block->list, block->chosen, count));
    for (int64_t first = 0; first < count; first += PANEL_COLUMNS) {
        const int64_t width = phi_min(PANEL_COLUMNS, count - first), top = block->chosen[first];
        const int64_t height = block->rows.count - top;
        const phi_array panel = packed(block->panel, block->rows.count, width);
        PHI_RUN(context, take, phi_transposed(phi_row_range(panel, top, height)),
                phi_transposed(phi_row_range(block->kernel, top, height)), list + first);
        PHI_RUN(context, take, phi_block(to, first, first, count - first, width), panel,
                list + first);
    }
    return PHI_OK;
}

double phi_block_solve_seconds(const phi_backend *backend, int64_t count)
{
    const phi_traits *traits = &backend->traits;
    const double order = (double)count, bytes_per_cell = 32, calls = 8 + order / 8;
    return order * order *
               (order / 3 / traits->f64_flops + bytes_per_cell / traits->bytes_per_second) +
           calls * traits->call_seconds;
}

phi_status phi_block_solve(phi_block_problem *block, int64_t count, const double *shifts,
                           phi_array sides, bool *solved)
{
    phi_context *context = block->training->problem->context;
    const phi_array factor = packed(block->factor, count, count);
    const phi_array vectors = packed(block->vectors, count, VECTOR_COLUMNS);
    const phi_array added = phi_column(vectors, sides.columns);
    PHI_TRY(take_chosen(block, factor));
    PHI_TRY(phi_upload(context, added, shifts));
    PHI_RUN(context, combine, phi_diagonal(factor), 1, phi_diagonal(factor), 1, added);
    PHI_RUN(context, cholesky, factor, solved);
    block->seconds += phi_block_solve_seconds(&context->backend, count);
    if (!*solved) return PHI_OK;
    const phi_array solutions = phi_column_range(vectors, 0, sides.columns);
    PHI_RUN(context, copy, solutions, sides);
    for (int64_t k = 0; k < sides.columns; k++) {
        PHI_RUN(context, solve_triangular, factor, false, phi_column(solutions, k));
        PHI_RUN(context, solve_triangular, factor, true, phi_column(solutions, k));
    }
    PHI_RUN(context, copy, sides, solutions);
    return PHI_OK;
}
