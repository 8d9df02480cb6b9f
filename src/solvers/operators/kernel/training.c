#include "solvers/operators/kernel/training.h"

#include "solvers/operators/kernel/precomputed.h"
#include "solvers/operators/kernel/stored.h"

#include <math.h>

/* Rows that are not in the device's memory are copied there. */
static double copied_bytes(const phi_data *data)
{
    const double cell_bytes = (double)phi_type_bytes(data->type) + (data->sparse ? 4 : 0);
    return data->resident ? 0 : data->stored_cells * cell_bytes;
}

/* Download the weights and targets, and close up the rows of weight 0. */
static phi_status keep_weighted_rows(phi_training *training, int64_t *numbers)
{
    phi_problem *problem = training->problem;
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows, columns = phi_target_count(problem);
    PHI_TRY(phi_problem_hold_rows(problem));
    PHI_TRY(phi_download(context, training->targets, problem->targets));
    if (problem->weights)
        PHI_TRY(
            phi_download(context, training->weights, phi_vector(context, problem->weights, rows)));
    training->size = 0;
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

static phi_status allocate_training(phi_problem *problem, phi_training *training)
{
    phi_context *context = problem->context;
    const int64_t rows = problem->data->rows;
    if (context->group.ranks > 1)
        return phi_fail_suggesting(PHI_ERROR_UNSUPPORTED, PHI_OPTION_LANDMARKS,
                                   "an exact kernel fit cannot be shared among %d ranks",
                                   context->group.ranks);
    PHI_TRY(phi_check_square(problem));
    *training = (phi_training){.problem = problem, .size = problem->moments.weighted_rows};
    PHI_TRY(phi_evaluator_new(problem, &training->evaluator));
    PHI_TRY(PHI_NEW_HOST(context, rows, &training->weights));
    PHI_TRY(PHI_NEW_HOST(context, rows * phi_target_count(problem), &training->targets));
    PHI_TRY(PHI_NEW_HOST(context, rows, &training->points.numbers));
    return PHI_NEW_HOST(context, rows, &training->diagonal);
}

static phi_status open_training(phi_training *training)
{
    int64_t *numbers = training->points.numbers;
    phi_free_streaming_room(training->problem);
    PHI_TRY(keep_weighted_rows(training, numbers));
    PHI_TRY(find_points(training, numbers));
    PHI_TRY(phi_kernel_diagonal(&training->evaluator, &training->points, training->diagonal,
                                &training->largest));
    return phi_check_training_kernel(training);
}

void phi_spread_to_rows(const phi_training *training, const double *of_points, double *of_rows)
{
    memset(of_rows, 0, (size_t)training->problem->data->rows * sizeof *of_rows);
    for (int64_t i = 0; i < training->size; i++)
        of_rows[training->points.numbers[i]] = of_points[i];
}

/* What `open` allocates once it has seen the rows: their copy, their targets and weights in the
 * backend's memory, and the points. */
static phi_status count_points(phi_training *training)
{
    const phi_problem *problem = training->problem;
    const phi_data *data = problem->data;
    phi_context *context = problem->context;
    const phi_rows no_rows = {0};
    phi_array unused;
    PHI_TRY(phi_count_ahead(&context->scratch, copied_bytes(data)));
    if (!data->resident)
        PHI_TRY(phi_new_array(context, data->rows, phi_target_count(problem) + 2, &unused));
    if (problem->kernel.kind == PHI_KERNEL_PRECOMPUTED)
        PHI_TRY(PHI_NEW_HOST(context, data->rows, &training->problem->diagonal_lack));
    return phi_points_new(&context->scratch, &no_rows, training->size, &training->points);
}

static phi_status allocate(phi_operator *features)
{
    phi_problem *problem = features->problem;
    phi_training *training;
    PHI_TRY(PHI_NEW_HOST(problem->context, 1, &training));
    PHI_TRY(allocate_training(problem, training));
    const int64_t size = features->width = training->size;
    const bool checked = problem->kernel.kind == PHI_KERNEL_PRECOMPUTED;
    features->state = training;
    features->pass_seconds =
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, size, PHI_OWN_ROWS, 1, PHI_F64).seconds;
    features->workspace = (double)((checked ? PHI_CHECK_VECTORS : 1) * size) * sizeof(double);
    return problem->context->backend.counting ? count_points(training) : PHI_OK;
}

static phi_status open_kernel(phi_operator *features)
{
    phi_training *training = features->state;
    phi_model *model = features->model;
    PHI_TRY(open_training(training));
    PHI_TRY(phi_find_stored_points(training));
    features->width = training->size;
    PHI_TRY(phi_model_add_terms(model, training->size));
    return PHI_ARENA_COPY(&model->arena, training->points.numbers, training->size,
                          &model->support_indices);
}

/* Close up the terms whose coefficient is 0 in every output. */
static void drop_unused_terms(const phi_training *training, phi_model *model)
{
    const int64_t size = training->size;
    int64_t *kept = model->support_indices, count = 0;
    for (int64_t i = 0; i < size; i++) {
        int64_t output = 0;
        while (output < model->outputs && model->coefficients[output * (size + 1) + i] == 0)
            output++;
        if (output < model->outputs) kept[count++] = i;
    }
    double *to = model->coefficients;
    for (int64_t output = 0; output < model->outputs; output++) {
        const double *from = model->coefficients + output * (size + 1);
        for (int64_t k = 0; k < count; k++) *to++ = from[kept[k]];
        *to++ = from[size];
    }
    for (int64_t k = 0; k < count; k++) kept[k] = training->points.numbers[kept[k]];
    model->terms = count;
}

/* Posterior variances need every point, its weight, and the prior's amplitude. */
static phi_status describe_process(const phi_training *training, phi_model *model)
{
    const double amplitude = training->problem->options.amplitude;
    for (int64_t output = 0; output < model->outputs; output++)
        model->reports[output].amplitude =
            amplitude == PHI_DEFAULT ? phi_likeliest_amplitude(model, output) : amplitude;
    return PHI_ARENA_COPY(&model->arena, training->weights, training->size,
                          &model->support_weights);
}

static phi_status finish(phi_operator *features)
{
    const phi_training *training = features->state;
    phi_problem *problem = features->problem;
    phi_model *model = features->model;
    if (model->loss == PHI_LOSS_SQUARE)
        PHI_TRY(describe_process(training, model));
    else
        drop_unused_terms(training, model);
    phi_count_matrix_rounding(problem, model);

    if (!phi_model_has_support(model) || problem->indices_only) return PHI_OK;
    return phi_data_copy_rows(problem->data, model->support_indices, model->terms, &model->arena,
                              &model->support);
}

const phi_operator_class phi_kernel_class = {.kind = PHI_OPERATOR_KERNEL,
                                             .name = "an exact kernel model",
                                             .memory = "an exact kernel fit",
                                             .remedy = PHI_OPTION_LANDMARKS,
                                             .allocate = allocate,
                                             .open = open_kernel,
                                             .finish = finish};
