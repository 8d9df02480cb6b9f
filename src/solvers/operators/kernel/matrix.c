#include "solvers/operators/kernel/matrix.h"

#include "solvers/operators/kernel/stored.h"

#include <float.h>
#include <math.h>

/* Both in reads of a stored value. The first is the price of writing one to fresh pages. A value
 * that is made for less than the second saves too little time to be worth n^2 cells of memory. */
static const double READS_TO_STORE = 12, DEAR_READS = 8;
/* The terms that join a running sum for each time that it is rounded, in effect. Fewer would give
 * safer gaps, and stop more fits short of the tolerance. */
static const double TERMS_A_ROUNDING = 4096;

static const phi_kernel_setup *mirrored(const phi_training *training)
{
    const phi_kernel_setup *setup = training->problem->watch->setup;
    return setup && setup->mirrored ? setup : NULL;
}

static const phi_evaluator *evaluator_of(const phi_training *training)
{
    return mirrored(training) ? &mirrored(training)->evaluator : &training->evaluator;
}

static const phi_points *points_of(const phi_training *training)
{
    return mirrored(training) ? &mirrored(training)->points : &training->points;
}

static bool is_read(const phi_training *training)
{
    return evaluator_of(training)->kernel.kind == PHI_KERNEL_PRECOMPUTED;
}

phi_status phi_subset_new(phi_context *context, int64_t capacity, phi_subset *subset)
{
    *subset = (phi_subset){0};
    return phi_arena_array(&context->scratch, PHI_I64, capacity, 2, &subset->room);
}

phi_status phi_subset_pick(const phi_training *training, const int64_t *positions, int64_t count,
                           phi_subset *subset)
{
    phi_context *context = training->problem->context;
    const phi_points *all = points_of(training);
    phi_points *points = &subset->points;
    if (count == training->size) {
        *points = *all;
        return PHI_OK;
    }
    *points = (phi_points){.rows = all->rows,
                           .list = phi_block(subset->room, 0, 0, count, 1),
                           .columns = phi_block(subset->room, 0, 1, count, 1)};
    points->rows.count = count;
    points->rows.list = all->rows.list ? points->list.values : positions;
    if (all->rows.list) PHI_RUN(context, take, points->list, all->list, positions);
    if (is_read(training)) PHI_RUN(context, take, points->columns, all->columns, positions);
    return PHI_OK;
}

static double seconds_of(const phi_training *training, phi_operation operation, int64_t rows,
                         int64_t others, phi_type arithmetic)
{
    const phi_context *context = training->problem->context;
    phi_work work = {.operation = operation,
                     .arithmetic = arithmetic,
                     .x = phi_rows_shape(&points_of(training)->rows),
                     .vectors = 1,
                     .others = others,
                     .kernel = evaluator_of(training)->kernel.kind};
    work.x.rows = rows;
    return (is_read(training) ? phi_stored_price(context, work) : phi_price_of(context, work))
        .seconds;
}

double phi_tile_seconds(const phi_training *training, int64_t count)
{
    return seconds_of(training, PHI_OP_KERNEL_TILE, count, count, PHI_F64);
}

/* By symmetry, the columns of a stored matrix are read as rows. */
double phi_product_seconds(const phi_training *training, int64_t rows, int64_t columns,
                           phi_type arithmetic)
{
    return seconds_of(training, PHI_OP_KERNEL_PRODUCT, is_read(training) ? columns : rows, columns,
                      arithmetic);
}

static phi_status spend(const phi_training *training, int64_t rows, int64_t columns, double seconds)
{
    const double size = (double)training->size;
    phi_kernel_setup *setup = training->problem->watch->setup;
    if (setup) setup->seconds_spent += seconds;
    return phi_spend_passes(training->problem, (double)rows * (double)columns / size / size);
}

phi_status phi_matrix_tile(const phi_training *training, const phi_subset *subset, phi_array out)
{
    const phi_points *points = &subset->points;
    PHI_TRY(spend(training, out.rows, out.rows, phi_tile_seconds(training, out.rows)));
    return phi_kernel_tile(evaluator_of(training), &points->rows, points, false, out);
}

phi_status phi_matrix_product(const phi_training *training, const phi_subset *rows,
                              const phi_subset *columns, phi_array v, phi_type arithmetic,
                              phi_array out)
{
    if (v.rows == 0) return PHI_OK;
    PHI_TRY(spend(training, out.rows, v.rows,
                  phi_product_seconds(training, out.rows, v.rows, arithmetic)));
    return phi_kernel_adjoint(evaluator_of(training), &columns->points.rows, &rows->points, v,
                              arithmetic, out);
}

phi_status phi_support_product(phi_training *training, const phi_subset *rows, phi_array c,
                               phi_array out)
{
    phi_context *context = training->problem->context;
    int64_t *list = training->support_list.values, count = 0;
    PHI_RUN(context, select, c.values, training->size, list, &count);
    if (count == 0) return PHI_OK;
    const phi_array v = phi_row_range(training->support_values, 0, count);
    PHI_RUN(context, take, v, c, list);
    PHI_TRY(phi_subset_pick(training, list, count, &training->support));
    /* The same points on both sides let the backend use symmetry. */
    const bool whole = count == training->size && out.rows == count;
    const phi_subset *support = whole ? rows : &training->support;
    if (training->problem->kernel.kind != PHI_KERNEL_PRECOMPUTED)
        return phi_matrix_product(training, rows, support, v, PHI_F64, out);
    /* The caller's matrix is symmetric only up to rounding, so it is read as predictions read it.
     */
    PHI_TRY(spend(training, out.rows, count, 0));
    return phi_kernel_product(&training->evaluator, &rows->points.rows, &support->points, v,
                              PHI_F64, out);
}

phi_status phi_consider_storing(const phi_training *training, phi_type arithmetic)
{
    const phi_problem *problem = training->problem;
    const int64_t size = training->size;
    phi_kernel_setup *setup;
    if (is_read(training)) return PHI_OK;
    PHI_TRY(phi_kernel_setup_of(problem, &setup));
    phi_work reading = phi_algebra(PHI_OP_KERNEL_PRODUCT, PHI_F64, size, size, 1);
    reading.x.layout = PHI_ROW_MAJOR;
    const double read = phi_stored_price(problem->context, reading).seconds;
    const phi_price tile =
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, size, PHI_OWN_ROWS, 1, PHI_F64);
    if (!(phi_product_seconds(training, size, size, arithmetic) > DEAR_READS * read &&
          setup->seconds_spent > tile.seconds + READS_TO_STORE * read))
        return PHI_OK;
    double bytes;
    PHI_TRY(phi_count_mirrored_kernel(training, &bytes));
    /* The other half is for blocks to grow into. */
    const bool fits =
        bytes + tile.workspace <= (double)phi_memory_left(&problem->context->backend) / 2;
    return fits ? phi_mirror_kernel(training) : PHI_OK;
}

/* The errors of a score's terms are independent. So are those of its running sum, which grows large
 * where the rows are sorted by their labels. */
double phi_length_of_terms(const phi_training *training, const double *c)
{
    double squares = 0, running = 0;
    for (int64_t j = 0; j < training->size; j++) {
        if (c[j] == 0) continue;
        const double term = c[j] * sqrt(fabs(training->diagonal[j]));
        running += term;
        squares += term * term + running * running / TERMS_A_ROUNDING;
    }
    return sqrt(squares);
}

static phi_status scores(phi_operator *features, phi_array coefficients, phi_array out)
{
    phi_training *training = features->state;
    const phi_subset all = {.points = *points_of(training)};
    PHI_RUN(training->problem->context, copy, out,
            phi_repeated(phi_row_range(coefficients, training->size, 1), out));
    for (int64_t k = 0; k < out.columns; k++)
        PHI_TRY(phi_support_product(training, &all, phi_block(coefficients, 0, k, out.rows, 1),
                                    phi_column(out, k)));
    return PHI_OK;
}

/* Each kernel value is off by about a unit of sqrt(K_ii K_jj), which matters once large
 * coefficients cancel. `out` must be on the host. A constant is exact. */
static phi_status rounding(phi_operator *features, const double *point, double *usual,
                           phi_array out)
{
    const phi_training *training = features->state;
    const double length = phi_length_of_terms(training, point);
    const double unit = phi_kernel_rounding(training->problem) * length;
    const double shared = length > 0 ? DBL_EPSILON / 2 * fabs(point[training->size]) : 0;
    double *errors = out.values;
    *usual = unit * sqrt(training->largest) + shared;
    for (int64_t i = 0; errors && i < training->size; i++)
        errors[i] = unit * sqrt(fabs(training->diagonal[i])) + shared;
    return PHI_OK;
}

const phi_operator_ops phi_kernel_ops = {.scores = scores, .rounding = rounding};
