#include "solvers/driver/block_proof.h"

#include <math.h>

phi_status phi_block_proof_create(const phi_task *task, phi_block_proof *room)
{
    const int64_t size = task->features->width + 1;
    double *coefficients = NULL;
    PHI_TRY(PHI_NEW_HOST(task->context, task->count, &room->bounds));
    PHI_TRY(PHI_NEW_HOST(task->context, size * task->count, &coefficients));
    room->coefficients = phi_host_array(coefficients, size, task->count);
    return phi_new_array(task->context, task->problem->data->rows, task->count, &room->duals);
}

phi_status phi_certify_each(phi_certify_output *certify, void *state, const phi_task *task,
                            const phi_block_proof *room, phi_proof *proof)
{
    phi_watch *watch = task->problem->watch;
    const double before = watch->passes;
    double most = before;
    for (int64_t k = 0; k < task->count; k++) {
        phi_task one = phi_task_part(task, k);
        phi_proof own = {.bounds = &room->bounds[k]};
        watch->passes = before;
        PHI_TRY(certify(state, &one, k, &own));
        most = fmax(most, watch->passes);
        proof->bounds[k] = room->bounds[k];
        if (own.coefficients.columns == 0) continue;
        PHI_RUN(task->context, copy, phi_column(room->coefficients, k), own.coefficients);
        PHI_RUN(task->context, copy, phi_column(room->duals, k), own.duals);
    }
    watch->passes = most;
    proof->coefficients = phi_column_range(room->coefficients, 0, task->count);
    proof->duals = phi_column_range(room->duals, 0, task->count);
    return PHI_OK;
}
