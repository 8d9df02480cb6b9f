/* A larger block takes fewer steps, but its factorisations cost more. */
#include "solvers/methods/decomposition/decomposition.h"

int64_t phi_ideal_block(const phi_subproblem *rows)
{
    const int64_t free_count = (int64_t)rows->survey.free_count;
    return phi_min(rows->count, free_count + phi_max(PHI_USUAL_BLOCK, free_count / 2));
}

/* Whether a block fits, and so many factorisations of it take no longer than the work so far. */
static bool is_affordable(const phi_machine *machine, int64_t size, double solves)
{
    const phi_problem *problem = machine->training.problem;
    const phi_context *context = problem->context;
    const double added =
        phi_block_bytes(context, size) - phi_block_bytes(context, machine->block.capacity);
    const double scratch =
        (double)phi_scratch_limit(&context->backend) + phi_block_workspace(problem, size);
    return added + scratch <= (double)phi_memory_left(&context->backend) &&
           (size <= PHI_USUAL_BLOCK ||
            solves * phi_block_solve_seconds(context, size) <= phi_machine_seconds(machine));
}

/* The ideal block is worth its cost much sooner than one that is merely larger. */
static int64_t choose_size(const phi_machine *machine)
{
    const double ideal_solves = 2, other_solves = 32;
    const int64_t ideal = phi_ideal_block(&machine->awake);
    if (is_affordable(machine, ideal, ideal_solves)) return ideal;
    int64_t size = phi_max(PHI_SMALLEST_BLOCK, machine->block.rows.count);
    while (size < ideal && is_affordable(machine, size + size / 16, other_solves))
        size += size / 16;
    return phi_min(size, ideal);
}

void phi_machine_drop_block(phi_machine *machine)
{
    machine->seconds += machine->block.seconds;
    machine->block = (phi_block_problem){0};
    phi_arena_rewind(&machine->training.problem->context->scratch, machine->before_block);
}

/* With some to spare, since new memory is slow to touch. */
static phi_status make_room(phi_machine *machine, int64_t size)
{
    if (size <= machine->block.capacity) return PHI_OK;
    const int64_t ample = phi_min(2 * size, machine->training.size);
    const int64_t capacity = is_affordable(machine, ample, 0) ? ample : size;
    phi_machine_drop_block(machine);
    return phi_block_new(&machine->training, machine->all.context, capacity, &machine->block);
}

phi_status phi_machine_size_block(phi_machine *machine, int64_t *size)
{
    *size = choose_size(machine);
    return make_room(machine, *size);
}
