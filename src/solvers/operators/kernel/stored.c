#include "solvers/operators/kernel/stored.h"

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

phi_status phi_store_kernel(const phi_training *training)
{
    const phi_problem *problem = training->problem;
    const phi_points *points = &training->points;
    phi_kernel_setup *setup;
    phi_array matrix;
    PHI_TRY(phi_kernel_setup_of(problem, &setup));
    if (setup->matrix.values) return PHI_OK;
    PHI_TRY(
        phi_arena_array(&problem->watch->kept, PHI_F64, training->size, training->size, &matrix));
    if (problem->context->backend.counting) return PHI_OK;
    PHI_TRY(phi_spend_passes(problem, 1));
    PHI_TRY(phi_kernel_tile(&training->evaluator, &points->rows, points, true, matrix));
    setup->matrix = matrix;
    return PHI_OK;
}

/* A count stops before the work. */
static phi_status mirror(void *state)
{
    const phi_training *training = state;
    phi_context *context = training->problem->context;
    phi_arena *kept = &training->problem->watch->kept;
    const int64_t size = training->size;
    phi_kernel_setup *setup;
    PHI_TRY(phi_kernel_setup_of(training->problem, &setup));
    if (setup->mirrored) return PHI_OK;
    PHI_TRY(phi_store_kernel(training));
    const phi_matrix matrix = phi_array_matrix(phi_transposed(setup->matrix));
    const phi_rows rows = phi_all_rows(&matrix);
    PHI_TRY(phi_evaluator_in(kept, context, size, &setup->evaluator));
    PHI_TRY(phi_points_new(kept, &rows, size, &setup->points));
    if (context->backend.counting) return PHI_OK;
    PHI_RUN(context, fill_upper, setup->matrix, true);
    for (int64_t i = 0; i < size; i++) setup->points.places[i] = setup->points.numbers[i] = i;
    PHI_TRY(phi_points_commit(context, &setup->points, size));
    setup->mirrored = true;
    return PHI_OK;
}

phi_status phi_mirror_kernel(const phi_training *training)
{
    return mirror((void *)training);
}

phi_status phi_count_mirrored_kernel(const phi_training *training, double *bytes)
{
    return phi_count_bytes_of(training->problem, mirror, (void *)training, bytes);
}
