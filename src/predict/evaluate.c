/* phi_model_risk: a model's mean loss and error on data. */
#include "predict/predict.h"

#include "solvers/operators/kernel/points.h"

#include <math.h>

/* The sums that follow one for each output's loss. */
enum { SUM_WEIGHT, SUM_MISSES, SUM_SQUARES, OTHER_SUMS };

typedef struct evaluator {
    phi_context *context;
    const phi_model *model;
    phi_loss_shape loss;
    phi_array scores, labels;
    phi_array list, listed_scores; /* only if rows of weight 0 are to be passed over */
    double *sums;
} evaluator;

static phi_status add_loss(const evaluator *state, phi_row_function function, phi_array scores,
                           double *sum)
{
    const double no_step = 0;
    phi_probe probe;
    PHI_RUN(state->context, line_probe, &function, scores.rows, scores.values, NULL, &no_step, 1,
            &probe);
    *sum += probe.value;
    return PHI_OK;
}

/* The weight of wrong labels is the square loss of hits against 1. */
static phi_status add_misses(const evaluator *state, phi_row_function square, phi_array scores,
                             phi_array targets)
{
    phi_context *context = state->context;
    const phi_array labels = phi_row_range(state->labels, 0, scores.rows);
    PHI_RUN(context, link, &state->loss, PHI_OUTPUT_LABELS, context->loaded.classes, scores,
            labels);
    PHI_RUN(context, map, PHI_MAP_EQUAL, labels, labels, targets);
    PHI_RUN(context, combine, labels, -1, labels, 1, phi_no_array());
    return add_loss(state, square, labels, &state->sums[state->model->outputs + SUM_MISSES]);
}

/* A kernel model's scores are dear, and a fold gives most rows weight 0. */
static phi_status score_block(const evaluator *state, const phi_sweep *sweep, phi_array scores)
{
    phi_context *context = state->context;
    if (!state->list.values) return phi_model_scores(context, state->model, sweep->rows, scores);
    phi_rows chosen;
    PHI_TRY(phi_select_rows(context, &sweep->rows, sweep->weights + sweep->rows.first, state->list,
                            &chosen));
    const phi_array listed = phi_row_range(state->listed_scores, 0, chosen.count);
    PHI_TRY(phi_model_scores(context, state->model, chosen, listed));
    PHI_RUN(context, fill, scores, 0);
    PHI_RUN(context, scatter, scores, listed, chosen.list);
    return PHI_OK;
}

static phi_status add_block(const evaluator *state, const phi_sweep *sweep)
{
    const phi_model *model = state->model;
    const phi_array scores = phi_row_range(state->scores, 0, sweep->rows.count);
    const phi_array targets = phi_sweep_targets(sweep);
    const bool classifies = phi_model_classifies(model);
    double *others = state->sums + model->outputs;
    PHI_TRY(score_block(state, sweep, scores));
    phi_row_function square = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                               .weights =
                                   sweep->weights ? sweep->weights + sweep->rows.first : NULL};
    if (classifies) PHI_TRY(add_misses(state, square, scores, targets));
    const phi_array ones = phi_row_range(state->labels, 0, scores.rows);
    PHI_RUN(state->context, fill, ones, 1);
    PHI_TRY(add_loss(state, square, ones, &others[SUM_WEIGHT]));
    for (int64_t output = 0; output < model->outputs; output++) {
        square.targets = phi_column(targets, classifies ? 0 : output).values;
        phi_row_function function = square;
        function.loss = state->loss;
        if (classifies) function.positive = phi_positive_class(&model->labels, output);
        PHI_TRY(add_loss(state, function, phi_column(scores, output), &state->sums[output]));
        if (!classifies)
            PHI_TRY(add_loss(state, square, phi_column(scores, output), &others[SUM_SQUARES]));
    }
    return PHI_OK;
}

phi_status phi_evaluate(const phi_model *model, phi_data *data, const phi_loss_shape *loss,
                        const double *row_weights, double *risks, phi_evaluation *evaluation)
{
    phi_context *context = data->context;
    const phi_arena_block *mark = context->scratch.newest;
    evaluator state = {.context = context, .model = model, .loss = *loss};
    phi_sweep sweep = phi_sweep_of(data);
    sweep.row_weights = row_weights;
    sweep.max_rows = phi_min(phi_rows_to_score(context, model), data->total_rows);
    PHI_TRY(phi_load_model(context, model));
    PHI_TRY(phi_new_array(context, sweep.max_rows, model->outputs, &state.scores));
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &state.labels));
    if (row_weights && phi_model_has_support(model)) {
        PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, sweep.max_rows, 1, &state.list));
        PHI_TRY(phi_new_array(context, sweep.max_rows, model->outputs, &state.listed_scores));
    }
    PHI_TRY(PHI_NEW_HOST(context, model->outputs + OTHER_SUMS, &state.sums));
    while (phi_sweep_next(&sweep)) PHI_TRY(add_block(&state, &sweep));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    PHI_TRY(phi_reduce_host(context, state.sums, model->outputs + OTHER_SUMS, PHI_REDUCE_SUM));

    const double *others = state.sums + model->outputs, weight = others[SUM_WEIGHT];
    *evaluation = (phi_evaluation){.size = sizeof *evaluation, .error = NAN, .rmse = NAN};
    for (int64_t output = 0; output < model->outputs; output++) {
        risks[output] = state.sums[output] / weight;
        evaluation->risk += risks[output];
    }
    if (phi_model_classifies(model))
        evaluation->error = others[SUM_MISSES] / weight;
    else
        evaluation->rmse = sqrt(others[SUM_SQUARES] / weight / (double)model->outputs);
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* Among many classes a new one is just a miss; beside two, it means that the labels are coded
 * another way. */
static phi_status check_labels(const phi_model *model, phi_data *data)
{
    PHI_TRY(phi_data_find_classes(data));
    const double *known = model->labels.classes;
    for (int64_t i = 0; model->outputs == 1 && i < data->labels.class_count; i++)
        if (phi_class_index(&model->labels, data->labels.classes[i]) < 0)
            return phi_fail(PHI_ERROR_DATA,
                            "the data has the label %.17g, but the model's are %.17g and %.17g",
                            data->labels.classes[i], known[0], known[1]);
    return PHI_OK;
}

static phi_status choose_loss(const phi_model *model, const phi_risk_options *given,
                              phi_loss_shape *loss)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = model->loss;
    options.loss_parameter = model->loss_parameter;
    PHI_TRY(phi_read_struct(&options, given, "options"));
    if (options.row_list || options.first_row != 0 || options.row_count != PHI_ALL_ROWS ||
        options.output != PHI_EACH_OUTPUT)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "a model is scored on all rows and all outputs");
    PHI_TRY(phi_loss_resolve(options.loss, &options.loss_parameter));
    *loss = phi_loss_shape_of(options.loss, options.loss_parameter);
    if (loss->margin != phi_model_classifies(model))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the %s loss cannot score a %s",
                        phi_loss_name(options.loss),
                        loss->margin ? "regression model" : "classifier");
    return PHI_OK;
}

static phi_status score_model(const phi_model *model, phi_data *data,
                              const phi_risk_options *options, phi_evaluation *evaluation)
{
    PHI_REQUIRE(model);
    phi_loss_shape loss;
    PHI_TRY(choose_loss(model, options, &loss));
    const int64_t targets = loss.margin ? 1 : model->outputs;
    if (data->columns != model->columns || data->target_count != targets)
        return phi_fail(
            PHI_ERROR_ARGUMENT,
            "the data has %lld columns and %lld targets, but the model has %lld and %lld",
            (long long)data->columns, (long long)data->target_count, (long long)model->columns,
            (long long)targets);
    if (loss.margin) PHI_TRY(check_labels(model, data));
    double *risks = NULL;
    phi_evaluation ours;
    PHI_TRY(PHI_NEW_HOST(data->context, model->outputs, &risks));
    PHI_TRY(phi_evaluate(model, data, &loss, NULL, risks, &ours));
    return phi_write_struct(evaluation, &ours, "evaluation");
}

phi_status phi_model_risk(const phi_model *model, phi_data *data, const phi_risk_options *options,
                          phi_evaluation *evaluation)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, score_model(model, data, options, evaluation));
}
