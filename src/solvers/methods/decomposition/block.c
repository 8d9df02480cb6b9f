#include "solvers/methods/decomposition/block.h"

#include "solvers/linalg/cholesky.h"

/* The columns of a block's one array, after its kernel matrix and its factor. */
enum { PLACES, START_DUALS, START_SCORES, VECTORS, PANEL = VECTORS + PHI_PAIR_VECTORS };

static double seconds_of(const phi_context *context, phi_operation operation, int64_t rows,
                         int64_t columns)
{
    return phi_price_of(context, phi_algebra(operation, PHI_F64, rows, columns, 1)).seconds;
}

/* A panel stays in a cache, unless copying it would then cost less than the call. */
static int64_t panel_columns(const phi_context *context, int64_t capacity)
{
    const double call = seconds_of(context, PHI_OP_ELEMENTWISE, 1, 1);
    int64_t columns = 64;
    while (columns < capacity / 4 &&
           seconds_of(context, PHI_OP_ELEMENTWISE, capacity, columns) < 4 * call)
        columns *= 2;
    return phi_min(columns, (capacity + 1) / 2);
}

double phi_block_workspace(const phi_problem *problem, int64_t capacity)
{
    const int64_t rows = problem->moments.weighted_rows;
    const phi_price prices[] = {
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, capacity, capacity, 1, PHI_F64),
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, rows, rows, 1, PHI_F64),
        phi_algebra_price(problem, PHI_OP_CHOLESKY, PHI_F64, capacity, capacity, 0)};
    return fmax(prices[0].workspace, prices[1].workspace) + prices[2].workspace;
}

phi_status phi_block_new(const phi_training *training, phi_context *host, int64_t capacity,
                         phi_block_problem *block)
{
    phi_context *context = training->problem->context;
    const int64_t panel = panel_columns(context, capacity);
    phi_array room;
    PHI_TRY(phi_new_array(context, capacity, 2 * capacity + PANEL + panel, &room));
    const phi_array rest = phi_column_range(room, 2 * capacity, PANEL + panel);
    *block = (phi_block_problem){.training = training,
                                 .capacity = capacity,
                                 .places = phi_column(rest, PLACES).values,
                                 .start.duals = phi_column(rest, START_DUALS).values,
                                 .start.scores = phi_column(rest, START_SCORES).values,
                                 .kernel_room = phi_column_range(room, 0, capacity),
                                 .vectors = phi_column(rest, VECTORS).values,
                                 .factor = phi_column_range(room, capacity, capacity),
                                 .panel = phi_column_range(rest, PANEL, panel)};
    PHI_TRY(phi_subproblem_new(training->problem, context, capacity, &block->rows));
    PHI_TRY(phi_subproblem_new(training->problem, host, capacity, &block->copy));
    PHI_TRY(phi_subset_new(context, capacity, &block->subset));
    PHI_TRY(PHI_NEW_HOST(context, PHI_BLOCK_VECTORS * capacity, &block->work));
    return PHI_NEW_HOST(context, capacity, &block->chosen);
}

static phi_array packed(phi_array room, int64_t rows, int64_t columns)
{
    return phi_array_of(room.memory, PHI_F64, room.values, rows, columns);
}

static phi_status keep_start(phi_block_problem *block)
{
    const phi_subproblem *rows = &block->rows;
    phi_subproblem start = *rows;
    start.duals = block->start.duals;
    start.scores = block->start.scores;
    block->start = start;
    PHI_RUN(rows->context, copy, phi_for_rows(rows, start.duals), phi_for_rows(rows, rows->duals));
    PHI_RUN(rows->context, copy, phi_for_rows(rows, start.scores),
            phi_for_rows(rows, rows->scores));
    return PHI_OK;
}

phi_status phi_block_choose(phi_block_problem *block, const phi_subproblem *whole, int64_t count,
                            uint64_t seed)
{
    const phi_training *training = block->training;
    const phi_dual_problem dual = phi_dual_of(whole);
    PHI_RUN(whole->context, working_set, &dual, count,
            (int64_t)whole->survey.free_count <= phi_most_held(count), seed, whole->spare,
            block->places);
    PHI_TRY(phi_subproblem_gather(whole, block->places, count, &block->rows));
    PHI_TRY(keep_start(block));
    block->seconds += phi_subproblem_seconds(whole, PHI_OP_WORKING_SET, whole->count, 0);
    if (block->holds_all && count == training->size) return PHI_OK;
    block->holds_all = false;
    block->kernel = packed(block->kernel_room, count, count);
    block->seconds += phi_tile_seconds(training, count);
    PHI_TRY(phi_subset_pick(training, block->rows.positions, count, &block->subset));
    PHI_TRY(phi_matrix_tile(training, &block->subset, &block->kernel));
    block->holds_all = count == training->size;
    return PHI_OK;
}

double phi_block_product_seconds(const phi_context *context, int64_t count)
{
    return seconds_of(context, PHI_OP_UPLOAD, count, 1) +
           seconds_of(context, PHI_OP_SYMM, count, count) +
           seconds_of(context, PHI_OP_DOWNLOAD, count, 1);
}

phi_status phi_block_product(phi_block_problem *block, const double *v, double *out)
{
    phi_context *context = block->rows.context;
    const phi_array given = phi_block_vector(block, 0), product = phi_block_vector(block, 1);
    PHI_TRY(phi_upload(context, given, v));
    PHI_RUN(context, symm, product, 1, block->kernel, given, 0);
    block->seconds += phi_block_product_seconds(context, block->rows.count);
    return phi_download(context, out, product);
}

/* The lower triangle of `to` = the chosen rows and columns of the kernel matrix. */
static phi_status take_chosen(const phi_block_problem *block, phi_array to)
{
    phi_context *context = block->rows.context;
    const int64_t *list = phi_block_vector(block, 0).values, count = to.rows;
    PHI_TRY(phi_upload_numbers(context, phi_positions(context, list, count), block->chosen, count));
    for (int64_t first = 0; first < count; first += block->panel.columns) {
        const int64_t width = phi_min(block->panel.columns, count - first);
        const int64_t top = block->chosen[first], height = block->rows.count - top;
        const phi_array panel = packed(block->panel, block->rows.count, width);
        PHI_RUN(context, take, phi_transposed(phi_row_range(panel, top, height)),
                phi_transposed(phi_row_range(block->kernel, top, height)), list + first);
        PHI_RUN(context, take, phi_block(to, first, first, count - first, width), panel,
                list + first);
    }
    return PHI_OK;
}

/* Each panel is copied twice, and is half of a column high on average. */
double phi_block_solve_seconds(const phi_context *context, int64_t count)
{
    const int64_t width = panel_columns(context, count);
    const double panels = (double)count / (double)phi_max(width, 1), triangular_solves = 4;
    return 2 * panels * seconds_of(context, PHI_OP_ELEMENTWISE, count / 2, width) +
           seconds_of(context, PHI_OP_CHOLESKY, count, count) +
           triangular_solves * seconds_of(context, PHI_OP_SOLVE_TRIANGULAR, count, count) +
           seconds_of(context, PHI_OP_DOWNLOAD, count, 2);
}

typedef struct shifted_block {
    phi_block_problem *block;
    const double *shifts;
} shifted_block;

static phi_status form_shifted(void *state, phi_array lower)
{
    const shifted_block *system = state;
    phi_block_problem *block = system->block;
    phi_context *context = block->rows.context;
    const phi_array added = phi_row_range(phi_block_vector(block, 0), 0, lower.rows);
    block->seconds += phi_block_solve_seconds(context, lower.rows);
    PHI_TRY(take_chosen(block, lower));
    PHI_TRY(phi_upload(context, added, system->shifts));
    PHI_RUN(context, combine, phi_diagonal(lower), 1, phi_diagonal(lower), 1, added);
    return PHI_OK;
}

phi_status phi_block_solve(phi_block_problem *block, const double *shifts, phi_array sides,
                           double *jitter)
{
    phi_context *context = block->rows.context;
    const phi_array factor = packed(block->factor, sides.rows, sides.rows);
    const phi_array solutions = packed(phi_block_vector(block, 0), sides.rows, sides.columns);
    const phi_factor_request request = {.form = form_shifted,
                                        .state = &(shifted_block){block, shifts},
                                        .first_jitter = *jitter,
                                        .most_jitter = 1,
                                        .alone = true};
    PHI_TRY(phi_factorise(context, &request, factor, jitter));
    if (isinf(*jitter)) return PHI_OK;
    PHI_RUN(context, copy, solutions, sides);
    for (int64_t k = 0; k < sides.columns; k++)
        PHI_TRY(phi_solve_factored(context, factor, phi_column(solutions, k)));
    PHI_RUN(context, copy, sides, solutions);
    return PHI_OK;
}
