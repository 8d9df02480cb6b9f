#include "solvers/operators/kernel/training.h"

#include "solvers/operators/kernel/precomputed.h"

#include "solvers/operators/operator.h"

#include <math.h>

phi_status phi_refuse_solver(const phi_problem *problem, const char *fit, const char *solvers)
{
    return phi_fail(PHI_ERROR_UNSUPPORTED, "the solver %s does not fit %s: use auto, %s",
                    phi_solver_name(problem->options.solver), fit, solvers);
}

phi_status phi_pulse(const phi_problem *problem, int64_t output, const phi_report *report)
{
    phi_report pulse = *report;
    pulse.objective = pulse.gap = NAN;
    return phi_problem_progress(problem, output, &pulse, NULL);
}

/* Rows that are not in the device's memory are copied there. */
static double copied_bytes(const phi_data *data)
{
    const double cell_bytes = (double)phi_type_bytes(data->type) + (data->sparse ? 4 : 0);
    return data->resident ? 0 : data->stored_cells * cell_bytes;
}

/* Weights, targets, row numbers and the diagonal, and about what a solver adds to them. */
static double host_vector_bytes(const phi_problem *problem)
{
    const double vectors = 10 + (double)problem->data->target_count;
    return vectors * (double)problem->data->rows * sizeof(double);
}

double phi_training_bytes(const phi_problem *problem, int64_t vectors)
{
    return copied_bytes(problem->data) +
           phi_problem_host_bytes(problem, host_vector_bytes(problem)) +
           (double)vectors * phi_rows_answered_for(problem) * sizeof(double);
}

/* Download the weights and targets, and close up the rows of weight 0. */
static phi_status keep_weighted_rows(phi_training *training, int64_t *numbers)
{
    phi_problem *problem = training->problem;
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows, columns = problem->data->target_count;
    PHI_TRY(phi_problem_hold_rows(problem));
    PHI_TRY(PHI_NEW_HOST(context, rows, &training->weights));
    PHI_TRY(PHI_NEW_HOST(context, rows * columns, &training->targets));
    PHI_TRY(phi_download(context, training->targets, problem->targets));
    if (problem->weights)
        PHI_TRY(
            phi_download(context, training->weights, phi_vector(context, problem->weights, rows)));
    for (int64_t i = 0; i < rows; i++) {
        const double weight = problem->weights ? training->weights[i] : 1;
        if (weight == 0) continue;
        training->weights[training->size] = weight;
        numbers[training->size++] = i;
    }
    for (int64_t k = 0; k < columns; k++)
        for (int64_t i = 0; i < training->size; i++)
            training->targets[k * training->size + i] = training->targets[k * rows + numbers[i]];
    return PHI_OK;
}

static phi_status find_points(phi_training *training, const int64_t *numbers)
{
    const phi_problem *problem = training->problem;
    phi_context *context = problem->context;
    phi_points *points = &training->points;
    if (!problem->data->resident)
        return phi_points_copy(problem, numbers, training->size, &context->scratch, points);
    phi_sweep sweep = phi_problem_sweep(problem);
    if (!phi_sweep_next(&sweep)) PHI_TRY(sweep.status);
    PHI_TRY(phi_points_new(&context->scratch, &sweep.rows, training->size, points));
    for (int64_t i = 0; i < training->size; i++)
        points->places[i] = points->numbers[i] = numbers[i];
    return phi_points_commit(context, points, training->size);
}

phi_status phi_training_new(phi_problem *problem, int64_t vectors, phi_training *training)
{
    phi_context *context = problem->context;
    if (context->group.ranks > 1)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "an exact kernel fit cannot be shared among %d ranks: use --landmarks",
                        context->group.ranks);
    PHI_TRY(phi_check_square(problem));
    *training = (phi_training){.problem = problem};
    phi_free_streaming_room(problem);
    PHI_TRY(phi_evaluator_new(problem, &training->evaluator));
    PHI_TRY(phi_admit(problem, phi_training_bytes(problem, vectors), "an exact kernel fit",
                      "try --landmarks, or a larger --memory"));
    PHI_TRY(
        phi_problem_count_host(problem, copied_bytes(problem->data) + host_vector_bytes(problem)));
    int64_t *numbers = NULL;
    PHI_TRY(PHI_NEW_HOST(context, problem->data->rows, &numbers));
    PHI_TRY(keep_weighted_rows(training, numbers));
    PHI_TRY(find_points(training, numbers));
    PHI_TRY(PHI_NEW_HOST(context, training->size, &training->diagonal));
    PHI_TRY(phi_training_set_gamma(training, problem->kernel.gamma));
    return phi_check_training_kernel(training);
}

phi_status phi_training_set_gamma(phi_training *training, double gamma)
{
    training->evaluator.kernel.gamma = gamma;
    return phi_kernel_diagonal(&training->evaluator, &training->points, training->diagonal,
                               &training->largest);
}

double phi_validation_fits(const phi_fit_options *options)
{
    const double usual_folds = 5, usual_grid = 16, warm_share = 0.5;
    const double folds = options->folds > 0 ? (double)options->folds : usual_folds;
    const double grid = options->grid ? (double)options->grid_count : usual_grid;
    const double later = options->penalty_kind == PHI_PENALTY_AUTO ? grid - 1 : 0;
    return (folds + 1) * (1 + warm_share * later);
}

phi_status phi_training_announce(const phi_training *training, phi_solver solver, double seconds)
{
    const double worth_mentioning = 1;
    const phi_problem *problem = training->problem;
    phi_watch *watch = problem->watch;
    if (watch->selecting) seconds *= phi_validation_fits(&problem->options);
    if (seconds < worth_mentioning || watch->announced) return PHI_OK;
    watch->announced = true;
    return phi_problem_announce(problem, solver, seconds);
}

const phi_operator_class phi_kernel_class = {.kind = PHI_OPERATOR_KERNEL,
                                             .name = "an exact kernel model",
                                             .memory = "an exact kernel fit",
                                             .advice = "try landmarks"};
