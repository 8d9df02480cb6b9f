#include "solvers/budget.h"

double phi_with_scratch(const phi_context *context, double bytes)
{
    /* That space grows with the limit, so it is counted at the least limit that would do. */
    const phi_backend *backend = &context->backend;
    const double share = (double)phi_scratch_limit(backend) / (double)backend->memory_limit;
    return bytes + (bytes + (double)backend->memory_used) * share / (1 - share);
}

phi_status phi_require_arrays(const phi_context *context, double bytes, const char *task,
                              const char *advice)
{
    return phi_require_memory(context, phi_with_scratch(context, bytes), task, advice);
}

phi_status phi_admit(const phi_problem *problem, double bytes, const char *task, const char *advice)
{
    return problem->watch->admitted ? PHI_OK
                                    : phi_require_arrays(problem->context, bytes, task, advice);
}

/* An array that is never touched takes its place in the budget, and no memory. */
phi_status phi_problem_count_host(const phi_problem *problem, double bytes)
{
    const int64_t cells = (int64_t)(phi_problem_host_bytes(problem, bytes) / sizeof(double));
    phi_array untouched;
    return cells > 0 ? phi_new_array(problem->context, cells, 1, &untouched) : PHI_OK;
}
