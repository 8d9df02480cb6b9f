#include "solvers/operators/kernel/matrix.h"

#include "solvers/operators/kernel/stored.h"

#include <float.h>
#include <math.h>

/* In sequential reads of a stored value: writing one to fresh pages; and using one, since tiles are
 * gathered and products read whole rows. Lower prices store K for shorter rows. */
static const double READS_TO_STORE = 12, READS_TO_USE = 4;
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

bool phi_matrix_is_read(const phi_training *training)
{
    return evaluator_of(training)->kernel.kind == PHI_KERNEL_PRECOMPUTED;
}

phi_status phi_subset_new(phi_context *context, int64_t capacity, phi_subset *subset)
{
    *subset = (phi_subset){0};
    return phi_arena_array(&context->scratch, PHI_I64, capacity, 2, &subset->room);
}

phi_status phi_support_new(phi_context *context, int64_t capacity, phi_support *support)
{
    PHI_TRY(phi_subset_new(context, capacity, &support->subset));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, capacity, 1, &support->list));
    PHI_TRY(PHI_NEW_HOST(context, capacity, &support->host_list));
    return PHI_NEW_HOST(context, capacity, &support->host_values);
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
    if (phi_matrix_is_read(training))
        PHI_RUN(context, take, points->columns, all->columns, positions);
    return PHI_OK;
}

static double seconds_of(const phi_training *training, phi_operation operation, int64_t rows,
                         int64_t others, int64_t vectors, phi_type arithmetic)
{
    const phi_context *context = training->problem->context;
    phi_work work = {.operation = operation,
                     .arithmetic = arithmetic,
                     .x = phi_rows_shape(&points_of(training)->rows),
                     .vectors = vectors,
                     .others = others,
                     .kernel = evaluator_of(training)->kernel.kind};
    work.x.rows = rows;
    return (phi_matrix_is_read(training) ? phi_stored_price(context, work)
                                         : phi_price_of(context, work))
        .seconds;
}

double phi_tile_seconds(const phi_training *training, int64_t count)
{
    return seconds_of(training, PHI_OP_KERNEL_TILE, count, count, 1, PHI_F64);
}

/* By symmetry, the columns of a stored matrix are read as rows. */
static double product_seconds(const phi_training *training, int64_t rows, int64_t columns,
                              int64_t vectors, phi_type arithmetic)
{
    return seconds_of(training, PHI_OP_KERNEL_PRODUCT,
                      phi_matrix_is_read(training) ? columns : rows, columns, vectors, arithmetic);
}

double phi_product_seconds(const phi_training *training, int64_t rows, int64_t columns,
                           phi_type arithmetic)
{
    return product_seconds(training, rows, columns, 1, arithmetic);
}

static phi_status spend(const phi_training *training, int64_t rows, int64_t columns, double seconds)
{
    const double pass = (double)training->size * (double)training->size * training->outputs;
    phi_kernel_setup *setup = training->problem->watch->setup;
    if (setup) setup->seconds_spent += seconds;
    return phi_spend_passes(training->problem, (double)rows * (double)columns / pass);
}

phi_status phi_matrix_tile(const phi_training *training, const phi_subset *subset, phi_array *out)
{
    const phi_points *points = &subset->points;
    if (mirrored(training) && mirrored(training)->matrix.rows == out->rows) {
        *out = mirrored(training)->matrix;
        return PHI_OK;
    }
    PHI_TRY(spend(training, out->rows, out->rows, phi_tile_seconds(training, out->rows)));
    /* A stored matrix is symmetric, and is quicker to copy by rows. */
    return phi_kernel_tile(evaluator_of(training), &points->rows, points, false,
                           mirrored(training) ? phi_transposed(*out) : *out);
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

/* List on the host the points where any of so many vectors is not 0. */
static int64_t list_support(const phi_training *training, const double *const *c, int64_t vectors)
{
    int64_t count = 0;
    for (int64_t i = 0; i < training->size; i++) {
        bool used = false;
        for (int64_t k = 0; k < vectors && !used; k++) used = c[k][i] != 0;
        training->support.host_list[count] = i;
        count += used;
    }
    return count;
}

static phi_status shared_product(phi_training *training, const phi_subset *rows,
                                 const double *const *c, phi_array room, phi_array out)
{
    phi_context *context = training->problem->context;
    phi_support *support = &training->support;
    const int64_t count = list_support(training, c, out.columns);
    const phi_array v = phi_block(room, 0, 0, count, out.columns);
    if (count == 0) return PHI_OK;
    for (int64_t k = 0; k < out.columns; k++) {
        for (int64_t i = 0; i < count; i++) support->host_values[i] = c[k][support->host_list[i]];
        PHI_TRY(phi_upload(context, phi_column(v, k), support->host_values));
    }
    PHI_TRY(phi_upload_numbers(context, support->list, support->host_list, count));
    PHI_TRY(phi_subset_pick(training, support->list.values, count, &support->subset));
    /* The same points on both sides let the backend use symmetry. */
    const bool whole = count == training->size && out.rows == count;
    const phi_subset *columns = whole ? rows : &support->subset;
    if (training->problem->kernel.kind != PHI_KERNEL_PRECOMPUTED)
        return phi_matrix_product(training, rows, columns, v, PHI_F64, out);
    /* The caller's matrix is symmetric only up to rounding. Read it as predictions do. */
    PHI_TRY(spend(training, out.rows, count, 0));
    return phi_kernel_product(&training->evaluator, &rows->points.rows, &columns->points, v,
                              PHI_F64, out);
}

static bool sharing_pays(const phi_training *training, const double *const *c, phi_array out)
{
    if (out.columns == 1 || training->problem->kernel.kind == PHI_KERNEL_PRECOMPUTED) return true;
    double apart = 0;
    for (int64_t k = 0; k < out.columns; k++)
        apart += phi_product_seconds(training, out.rows, list_support(training, c + k, 1), PHI_F64);
    const int64_t shared = list_support(training, c, out.columns);
    return product_seconds(training, out.rows, shared, out.columns, PHI_F64) <= apart;
}

phi_status phi_support_product(phi_training *training, const phi_subset *rows,
                               const double *const *c, phi_array room, phi_array out)
{
    if (sharing_pays(training, c, out)) return shared_product(training, rows, c, room, out);
    for (int64_t k = 0; k < out.columns; k++)
        PHI_TRY(shared_product(training, rows, c + k, room, phi_column(out, k)));
    return PHI_OK;
}

phi_status phi_consider_storing(const phi_training *training, phi_type arithmetic,
                                double foreseen_passes)
{
    const phi_problem *problem = training->problem;
    const int64_t size = phi_mirrored_rows(training);
    phi_kernel_setup *setup;
    if (phi_matrix_is_read(training)) return PHI_OK;
    PHI_TRY(phi_kernel_setup_of(problem, &setup));
    phi_work reading = phi_algebra(PHI_OP_KERNEL_PRODUCT, PHI_F64, size, size, 1);
    reading.x.layout = PHI_ROW_MAJOR;
    const double read = phi_stored_price(problem->context, reading).seconds;
    const double saving =
        1 - READS_TO_USE * read / phi_product_seconds(training, size, size, arithmetic);
    const double pass = phi_product_seconds(training, training->size, training->size, PHI_F64);
    const phi_price tile =
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, size, PHI_OWN_ROWS, 1, PHI_F64);
    if (!(saving * fmax(setup->seconds_spent, foreseen_passes * pass) >
          tile.seconds + READS_TO_STORE * read))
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

/* Each kernel value is off by about a unit of sqrt(K_ii K_jj), which matters once large
 * coefficients cancel. */
void phi_score_errors(const phi_training *training, const double *point, double *errors)
{
    const double unit =
        phi_kernel_rounding(training->problem) * phi_length_of_terms(training, point);
    const double shared = DBL_EPSILON / 2 * fabs(point[training->size]);
    for (int64_t i = 0; i < training->size; i++)
        errors[i] = unit * sqrt(fabs(training->diagonal[i])) + shared;
}
