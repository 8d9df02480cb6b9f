#include "solvers/driver/budget.h"

#include <math.h>

phi_status phi_count_bytes_of(const phi_problem *problem, phi_status (*allocate)(void *state),
                              void *state, double *bytes)
{
    phi_backend *backend = &problem->context->backend;
    phi_arena *scratch = &problem->context->scratch, *kept = &problem->watch->kept;
    const phi_arena_block *scratch_mark = scratch->newest, *kept_mark = kept->newest;
    const phi_backend before = *backend;
    void *setup = problem->watch->setup;
    backend->counting = true;
    backend->memory_peak = backend->memory_used;
    const phi_status status = allocate(state);
    *bytes = (double)(backend->memory_peak - before.memory_used);
    phi_arena_rewind(scratch, scratch_mark);
    phi_arena_rewind(kept, kept_mark);
    problem->watch->setup = setup;
    backend->counting = before.counting;
    backend->memory_peak = before.memory_peak;
    return status;
}

phi_status phi_allocate_if_room(const phi_problem *problem, phi_status (*allocate)(void *state),
                                void *state, double reserved, bool *allocated)
{
    phi_context *context = problem->context;
    double bytes;
    *allocated = false;
    if (context->backend.counting) return PHI_OK;
    PHI_TRY(phi_count_bytes_of(problem, allocate, state, &bytes));
    double lacking =
        phi_with_scratch(context, bytes + reserved) - (double)phi_memory_left(&context->backend);
    PHI_TRY(phi_reduce_host(context, &lacking, 1, PHI_REDUCE_MAX));
    *allocated = lacking <= 0;
    return *allocated ? allocate(state) : PHI_OK;
}

phi_status phi_count_ahead(phi_arena *arena, double bytes)
{
    phi_array unused;
    if (!arena->backend->counting) return PHI_OK;
    return phi_arena_array(arena, PHI_F64, (int64_t)ceil(bytes / sizeof(double)), 1, &unused);
}

double phi_with_scratch(const phi_context *context, double bytes)
{
    /* That space grows with the limit, so it is counted at the least limit that would do. */
    const phi_backend *backend = &context->backend;
    const double share = (double)phi_scratch_limit(backend) / (double)backend->memory_limit;
    const double taken = (double)backend->scratch_used;
    const double arrays = bytes + (double)backend->memory_used - taken;
    return bytes + fmax(arrays * share / (1 - share) - taken, 0);
}

phi_status phi_require_arrays(phi_context *context, double bytes, const char *task,
                              const char *advice)
{
    return phi_require_memory(context, phi_with_scratch(context, bytes), task, advice);
}

/* Any row may become a support row. Sparse ones are taken to be as long as the mean. */
static double term_bytes(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const phi_fit_options *options = &problem->options;
    const double each = (double)problem->outputs * sizeof(double);
    if (options->kernel == PHI_KERNEL_NONE) return each * (double)(data->columns + 1);
    const double rows = (double)data->total_rows;
    const double terms = options->landmarks > 0 ? fmin((double)options->landmarks, rows) : rows;
    const bool copied = options->kernel != PHI_KERNEL_PRECOMPUTED && !problem->indices_only;
    const double row = copied ? phi_shape_bytes(phi_data_shape(data, 1)) : 0;
    return (terms + 1) * (each + row + sizeof(int64_t) + sizeof(double));
}

static double dual_bytes(const phi_problem *problem)
{
    const double count = (double)problem->data->rows * (double)problem->outputs;
    return problem->options.keep_duals ? count * sizeof(double) : 0;
}

/* Each column's deviation, shift and scale, which a model has from its start. */
static double column_bytes(const phi_problem *problem)
{
    const phi_fit_options *options = &problem->options;
    const int vectors = (options->kernel == PHI_KERNEL_NONE) + (options->standardize != 0) +
                        (options->standardize || options->length_scales);
    return vectors * (double)problem->data->columns * sizeof(double);
}

double phi_model_bytes(const phi_problem *problem)
{
    return phi_problem_host_bytes(problem, column_bytes(problem) + term_bytes(problem) +
                                               dual_bytes(problem));
}

phi_status phi_set_aside_model(const phi_problem *problem, phi_model *model)
{
    const double bytes = phi_problem_host_bytes(problem, term_bytes(problem) + dual_bytes(problem));
    const phi_status status = phi_require_memory(problem->context, bytes, "the model",
                                                 problem->options.kernel == PHI_KERNEL_NONE
                                                     ? "try fewer columns or outputs"
                                                     : "it holds its support rows");
    PHI_TRY(problem->options.kernel == PHI_KERNEL_NONE
                ? status
                : phi_or_suggest(status, PHI_OPTION_LANDMARKS));
    PHI_TRY(phi_arena_prepay(&model->arena, (int64_t)term_bytes(problem)));
    return phi_arena_prepay(&model->dual_arena, (int64_t)dual_bytes(problem));
}
