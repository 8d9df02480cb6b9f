#include "solvers/operators/kernel/stored.h"

#include <math.h>

phi_status phi_kernel_setup_of(const phi_problem *problem, phi_kernel_setup **setup)
{
    phi_watch *watch = problem->watch;
    *setup = watch->setup;
    if (!*setup) PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, setup));
    /* A count rewinds the arena after each method. */
    if (!problem->context->backend.counting) watch->setup = *setup;
    return PHI_OK;
}

void phi_watch_reweighed(const phi_problem *problem)
{
    if (!phi_kernel_of_all_rows(problem).values) phi_watch_forget(problem->watch);
}

static phi_status store(const phi_training *training, const phi_points *points)
{
    const phi_problem *problem = training->problem;
    const int64_t size = points->rows.count;
    phi_kernel_setup *setup;
    phi_array matrix;
    PHI_TRY(phi_kernel_setup_of(problem, &setup));
    if (setup->matrix.values) return PHI_OK;
    PHI_TRY(phi_arena_array(&problem->watch->kept, PHI_F64, size, size, &matrix));
    if (problem->context->backend.counting) return PHI_OK;
    PHI_TRY(phi_spend_passes(problem, 1 / fmax(training->outputs, 1)));
    PHI_TRY(phi_kernel_tile(&training->evaluator, &points->rows, points, true, matrix));
    setup->matrix = matrix;
    return PHI_OK;
}

phi_status phi_store_kernel(const phi_training *training)
{
    phi_points points = training->points;
    points.rows.count = training->size; /* for a count, before the operator is open */
    return store(training, &points);
}

/* A fold's scales may come from its own rows, and K with them. */
static bool is_same_in_every_fold(const phi_problem *problem)
{
    return problem->data->resident && !problem->shift && !problem->scale;
}

static bool stores_all_rows(const phi_problem *problem)
{
    return problem->watch->selecting && is_same_in_every_fold(problem);
}

int64_t phi_mirrored_rows(const phi_training *training)
{
    return stores_all_rows(training->problem) ? training->problem->data->rows : training->size;
}

static phi_status place_points(const phi_training *training, phi_kernel_setup *setup)
{
    for (int64_t i = 0; i < training->size; i++)
        setup->points.places[i] = setup->points.numbers[i] =
            setup->of_all_rows ? training->points.numbers[i] : i;
    return phi_points_commit(training->problem->context, &setup->points, training->size);
}

phi_status phi_find_stored_points(const phi_training *training)
{
    const phi_problem *problem = training->problem;
    if (!phi_kernel_of_all_rows(problem).values) return PHI_OK;
    if (is_same_in_every_fold(problem)) return place_points(training, problem->watch->setup);
    phi_watch_forget(problem->watch);
    return PHI_OK;
}

/* A count stops before the work. */
static phi_status mirror(void *state)
{
    const phi_training *training = state;
    phi_context *context = training->problem->context;
    phi_arena *kept = &training->problem->watch->kept;
    const int64_t size = phi_mirrored_rows(training);
    phi_kernel_setup *setup;
    PHI_TRY(phi_kernel_setup_of(training->problem, &setup));
    if (setup->mirrored) return PHI_OK;
    phi_points stored = training->points;
    if (size > training->size) stored.rows.list = NULL;
    stored.rows.count = size;
    PHI_TRY(store(training, &stored));
    const phi_matrix matrix = phi_array_matrix(phi_transposed(setup->matrix));
    const phi_rows rows = phi_all_rows(&matrix);
    PHI_TRY(phi_evaluator_in(kept, context, size, &setup->evaluator));
    PHI_TRY(phi_points_new(kept, &rows, size, &setup->points));
    if (context->backend.counting) return PHI_OK;
    PHI_RUN(context, fill_upper, setup->matrix, true);
    setup->mirrored = true;
    setup->of_all_rows = stores_all_rows(training->problem);
    return place_points(training, setup);
}

phi_status phi_mirror_kernel(const phi_training *training)
{
    return mirror((void *)training);
}

phi_status phi_count_mirrored_kernel(const phi_training *training, double *bytes)
{
    return phi_count_bytes_of(training->problem, mirror, (void *)training, bytes);
}
