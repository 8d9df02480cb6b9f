#include "solvers/methods/decomposition/subset.h"

#include "solvers/methods/decomposition/subproblem.h"

phi_subset phi_subset_in(phi_array room)
{
    return (phi_subset){.list = room.values, .columns = phi_column(room, 1).values};
}

static bool is_precomputed(const phi_training *training)
{
    return training->evaluator.kernel.kind == PHI_KERNEL_PRECOMPUTED;
}

phi_status phi_subset_pick(const phi_training *training, const int64_t *positions, int64_t count,
                           phi_subset *subset)
{
    phi_context *context = training->problem->context;
    const phi_points *all = &training->points;
    phi_points *points = &subset->points;
    if (count == training->size) {
        *points = *all;
        return PHI_OK;
    }
    *points = (phi_points){.rows = all->rows,
                           .list = phi_positions(context, subset->list, count),
                           .columns = phi_positions(context, subset->columns, count)};
    points->rows.count = count;
    points->rows.list = all->rows.list ? subset->list : positions;
    if (all->rows.list) PHI_RUN(context, take, points->list, all->list, positions);
    if (is_precomputed(training)) PHI_RUN(context, take, points->columns, all->columns, positions);
    return PHI_OK;
}

/* The rows are the stored matrix's, once there is one. */
static phi_price price_of(const phi_training *training, phi_operation operation, int64_t rows,
                          int64_t others, phi_type arithmetic)
{
    const phi_context *context = training->problem->context;
    phi_work work = {.operation = operation,
                     .arithmetic = arithmetic,
                     .x = phi_rows_shape(&training->points.rows),
                     .vectors = 1,
                     .others = others,
                     .kernel = training->evaluator.kernel.kind};
    work.x.rows = rows;
    return is_precomputed(training) ? phi_stored_price(context, work) : phi_price_of(context, work);
}

phi_price phi_tile_price(const phi_training *training, int64_t count)
{
    return price_of(training, PHI_OP_KERNEL_TILE, count, count, PHI_F64);
}

/* By symmetry only the moved rows of a precomputed matrix are read. */
phi_price phi_product_price(const phi_training *training, int64_t scored, int64_t moved,
                            phi_type arithmetic)
{
    return price_of(training, PHI_OP_KERNEL_PRODUCT, is_precomputed(training) ? moved : scored,
                    moved, arithmetic);
}
