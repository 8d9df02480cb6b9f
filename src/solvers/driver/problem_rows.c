/* A problem's rows and coordinates, as solvers use them. */
#include "solvers/driver/problem.h"

phi_sweep phi_problem_sweep(const phi_problem *problem)
{
    phi_sweep sweep = phi_sweep_of(problem->data);
    sweep.shift = problem->shift;
    sweep.scale = problem->scale;
    sweep.row_weights = problem->weights;
    sweep.row_targets = problem->targets;
    return sweep;
}

static phi_status collect_rows(phi_problem *problem)
{
    phi_context *context = problem->context;
    phi_data *data = problem->data;
    phi_array weights = phi_no_array();
    PHI_TRY(phi_new_array(context, data->rows, data->target_count, &problem->targets));
    if (data->weighted && !problem->weights) {
        PHI_TRY(phi_new_array(context, data->rows, 1, &weights));
        problem->weights = weights.values;
    }
    if (context->backend.counting) return PHI_OK;
    if (weights.values) PHI_RUN(context, fill, weights, 1);
    phi_sweep sweep = phi_sweep_of(data);
    while (phi_sweep_next(&sweep)) {
        PHI_RUN(context, copy, phi_sweep_part(&sweep, problem->targets), sweep.targets);
        if (weights.values && sweep.weights)
            PHI_RUN(context, copy, phi_sweep_part(&sweep, weights), sweep.loaded.weights);
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

phi_status phi_problem_hold_rows(phi_problem *problem)
{
    const phi_data *data = problem->data;
    const phi_batch *whole = &data->whole;
    if (problem->targets.values) return PHI_OK;
    if (!data->resident || data->rows == 0 || (data->weighted && !whole->weights.values))
        return collect_rows(problem);
    problem->targets = whole->targets;
    if (!problem->weights) problem->weights = whole->weights.values;
    return PHI_OK;
}

phi_row_function phi_problem_function(const phi_problem *problem, int64_t output)
{
    const bool margin = problem->loss.margin;
    return (phi_row_function){.loss = problem->loss,
                              .targets = phi_column(problem->targets, margin ? 0 : output).values,
                              .positive =
                                  margin ? phi_positive_class(&problem->data->labels, output) : 0,
                              .weights = problem->weights};
}

/* What the shift adds to every score. The terms may be large and cancel, hence the wider type. */
static long double shifted_score(const phi_problem *problem, const double *raw)
{
    long double sum = 0;
    for (int64_t j = 0; problem->host_shift && j < problem->data->columns; j++)
        sum += (long double)problem->host_shift[j] * raw[j];
    return sum;
}

void phi_problem_to_raw(const phi_problem *problem, const double *iterate, double *raw)
{
    const int64_t columns = problem->data->columns;
    for (int64_t j = 0; j < columns; j++) raw[j] = iterate[j] * phi_problem_scale(problem, j);
    raw[columns] = (double)(iterate[columns] - shifted_score(problem, raw));
}

void phi_problem_from_raw(const phi_problem *problem, const double *raw, double *iterate)
{
    const int64_t columns = problem->data->columns;
    iterate[columns] =
        problem->options.intercept ? (double)(raw[columns] + shifted_score(problem, raw)) : 0;
    for (int64_t j = 0; j < columns; j++) {
        const double scale = phi_problem_scale(problem, j);
        iterate[j] = scale > 0 ? raw[j] / scale : 0;
    }
}
