/* Holding a fit to the memory limit, and refusing it before any work if it cannot be. */
#ifndef PHI_SOLVERS_BUDGET_H
#define PHI_SOLVERS_BUDGET_H

#include "solvers/driver/problem.h"

/* The most bytes that `allocate` holds at once, in the scratch arena and the watch's. It gets real
 * structs, but vectors and arrays with nothing behind them. So it must not touch those, nor run any
 * backend operation but those of phi_new_zeros and phi_new_copy. All of it is then given back. */
phi_status phi_count_bytes_of(const phi_problem *problem, phi_status (*allocate)(void *state),
                              void *state, double *bytes);

/* Run `allocate`, for memory that only saves time, if every rank then still has `reserved` bytes.
 * During a count it is not run. */
phi_status phi_allocate_if_room(const phi_problem *problem, phi_status (*allocate)(void *state),
                                void *state, double reserved, bool *allocated);

/* During a count, add bytes that work will take later, in amounts that depend on the data. */
phi_status phi_count_ahead(phi_arena *arena, double bytes);

/* These bytes of arrays, and the room that they must leave the backend for its scratch space. */
double phi_with_scratch(const phi_context *context, double bytes);
/* phi_require_memory for that. */
phi_status phi_require_arrays(phi_context *context, double bytes, const char *task,
                              const char *advice);

/* The most that the problem's model takes of the limit. */
double phi_model_bytes(const phi_problem *problem);
/* Count that from the start, so that the solver leaves room for it. */
phi_status phi_set_aside_model(const phi_problem *problem, phi_model *model);

/* What host vectors take of the limit. */
static inline double phi_problem_host_bytes(const phi_problem *problem, double bytes)
{
    return problem->context->backend.traits.memory == PHI_MEMORY_HOST ? bytes : 0;
}

#endif
