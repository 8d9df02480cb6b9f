/* Running a job, one public call after another. */
#include "support/job_steps.h"

#include "core/context.h"
#include "core/model.h"
#include "core/views.h"

#include <math.h>
#include <stdio.h>

enum { STREAM_BATCHES = 3, PREDICTED_ROWS = 3, MOST_COEFFICIENTS = 528 };

bool job_again(job_state *state, phi_status status, const void *made)
{
    job_result *result = &state->result;
    result->status = phi_has_result(status) ? PHI_OK : status;
    result->left_objects |= !phi_has_result(status) && made;
    result->left_memory |= state->context && state->context->scratch.newest;
    if (status != PHI_OK && phi_has_result(result->failure)) {
        result->failure = status;
        snprintf(result->message, sizeof result->message, "%s", phi_last_error());
    }
    if (phi_has_result(status) || !state->work->retries || state->has_retried) return false;
    return state->has_retried = true;
}

static void hash_items(job_state *state, const void *items, int64_t count, size_t item_bytes)
{
    if (items) state->result.bits = phi_hash(state->result.bits, items, (size_t)count * item_bytes);
}
#define HASH(state, items, count) hash_items(state, items, count, sizeof *(items))

void job_add_figures(job_state *state, const double *figures, int64_t count)
{
    for (int64_t i = 0; i < count && state->result.figure_count < JOB_MOST_FIGURES; i++)
        state->result.figures[state->result.figure_count++] = figures[i];
    HASH(state, figures, count);
}

static void hash_support(job_state *state, const phi_matrix *support)
{
    const int64_t cells =
        support->layout == PHI_CSR
            ? phi_index_at(support->row_starts, support->index_type, support->rows)
            : support->rows * support->columns;
    hash_items(state, support->values, cells, (size_t)phi_type_bytes(support->type));
}

/* All but the dual variables, which are a rank's own. */
static void hash_model(job_state *state, const phi_model *model)
{
    HASH(state, model->coefficients, (model->terms + 1) * model->outputs);
    HASH(state, model->reports, model->outputs);
    HASH(state, model->curve, model->curve_length * model->outputs);
    HASH(state, model->shift, model->columns);
    HASH(state, model->scale, model->columns);
    HASH(state, model->labels.classes, model->labels.class_count);
    HASH(state, model->support_indices, model->terms);
    HASH(state, &model->kernel.gamma, 1);
    HASH(state, &model->total_weight, 1);
    HASH(state, &model->rows, 1);
    if (phi_model_has_support(model) && model->terms > 0) hash_support(state, &model->support);
}

static phi_status make_data(job_state *state)
{
    const job *work = state->work;
    const phi_data_options *options = &work->data_options;
    if (!(work->kind->flags & JOB_STREAMED))
        return phi_data_create(state->context, &work->x, &work->y, options, &state->data);
    state->stream = (test_stream){.x = work->cells,
                                  .y = work->targets,
                                  .weights = work->weights,
                                  .rows = work->x.rows,
                                  .columns = work->x.columns,
                                  .targets = work->y.columns,
                                  .batch = work->x.rows / STREAM_BATCHES + 1};
    return phi_data_create_streamed(state->context, test_stream_read, &state->stream, options,
                                    &state->data);
}

/* On all rows; on all again, by a list; and after they have been put behind the handle anew. */
static phi_status evaluate_risks(job_state *state)
{
    const job *work = state->work;
    const bool margin = phi_loss_properties(work->kind->loss) & PHI_LOSS_IS_MARGIN;
    const int64_t count = margin && work->kind->flags & JOB_SEVERAL ? 3 : work->y.columns;
    const int64_t width = work->x.columns + 1;
    double theta[MOST_COEFFICIENTS], results[JOB_MOST_OUTPUTS + MOST_COEFFICIENTS];
    for (int i = 0; i < MOST_COEFFICIENTS; i++) theta[i] = (i % 7 - 3) / 8.0;
    const phi_matrix coefficients = phi_dense_f64(theta, count, width);
    const phi_buffer risk = phi_buffer_f64(results, count, 1);
    const phi_buffer gradient = phi_buffer_f64(results + count, count, width);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = work->kind->loss;
    STEP(state, phi_risk(state->data, &options, &coefficients, &risk, &gradient), NULL);
    job_add_figures(state, results, count + count * width);

    options.row_list = work->row_list;
    options.row_count = work->x.rows;
    STEP(state, phi_risk(state->data, &options, &coefficients, &risk, &gradient), NULL);
    job_add_figures(state, results, count + count * width);

    const phi_matrix *weights = work->weights ? &work->weight_view : NULL;
    STEP(state, phi_data_update(state->data, &work->x, &work->y, weights), NULL);
    STEP(state, phi_risk(state->data, &options, &coefficients, &risk, NULL), NULL);
    job_add_figures(state, results, count);
    return PHI_OK;
}

static phi_status add_rows(job_state *state, int64_t first, int64_t count)
{
    const job *work = state->work;
    const int64_t columns = work->x.columns, targets = work->y.columns;
    const phi_matrix x = phi_dense_f64(work->cells + first * columns, count, columns);
    const phi_matrix y = phi_dense_f64(work->targets + first * targets, count, targets);
    const phi_matrix weights =
        phi_dense_f64(work->weights ? work->weights + first : NULL, count, 1);
    STEP(state, phi_accumulator_add(state->accumulator, &x, &y, work->weights ? &weights : NULL),
         NULL);
    return PHI_OK;
}

static phi_status accumulate(job_state *state)
{
    const job *work = state->work;
    const int64_t half = work->x.rows / 2;
    STEP(state,
         phi_accumulator_create(state->context, work->x.columns, work->y.columns,
                                &state->accumulator),
         state->accumulator);
    PHI_TRY(add_rows(state, 0, half));
    PHI_TRY(add_rows(state, half, work->x.rows - half));
    STEP(state, phi_accumulator_solve(state->accumulator, &work->options, state->models),
         state->models[0]);
    return PHI_OK;
}

static phi_status predict(job_state *state, const phi_model *model, phi_output output)
{
    const job *work = state->work;
    double values[PREDICTED_ROWS * JOB_MOST_OUTPUTS];
    const bool labels = output == PHI_OUTPUT_LABELS && phi_model_classifies(model);
    const phi_matrix x = phi_dense_f64(work->cells, PREDICTED_ROWS, work->x.columns);
    const phi_buffer out = phi_buffer_f64(values, x.rows, labels ? 1 : model->outputs);
    STEP(state, phi_predict(state->context, model, &x, output, &out), NULL);
    HASH(state, values, out.rows * out.columns);
    return PHI_OK;
}

/* Counts of errors are left out, since rounding can change a label. */
static void add_evaluation(job_state *state, const phi_evaluation *evaluation)
{
    const double figures[] = {evaluation->risk, evaluation->auc, evaluation->log_loss,
                              evaluation->r2};
    for (int i = 0; i < 4; i++)
        if (!isnan(figures[i])) job_add_figures(state, &figures[i], 1);
}

static phi_status use_model(job_state *state, const phi_model *model)
{
    state->result.outputs = model->outputs;
    memcpy(state->result.reports, model->reports, (size_t)model->outputs * sizeof(phi_report));
    if (state->work->only_fits) return PHI_OK;
    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    STEP(state, phi_model_risk(model, state->data, NULL, &evaluation), NULL);
    add_evaluation(state, &evaluation);
    STEP(state, phi_model_baseline(model, state->data, NULL, &evaluation), NULL);
    add_evaluation(state, &evaluation);
    if (state->context->group.ranks > 1) return PHI_OK; /* predictions are a rank's own */
    PHI_TRY(predict(state, model, PHI_OUTPUT_LABELS));
    if (phi_loss_properties(model->loss) & PHI_LOSS_HAS_PROBABILITIES)
        PHI_TRY(predict(state, model, PHI_OUTPUT_PROBABILITIES));
    const bool has_variance = model->support_weights && phi_model_has_support(model);
    return has_variance ? predict(state, model, PHI_OUTPUT_VARIANCE) : PHI_OK;
}

static phi_status certify(job_state *state)
{
    phi_fit_options other = state->work->options;
    other.penalty *= 4;
    other.tolerance = 1e-10;
    phi_model **models = state->models;
    STEP(state, phi_fit(state->data, &other, &models[0]), models[0]);
    STEP(state, phi_certify(state->data, &state->work->options, models[0], &models[1]), models[1]);
    return PHI_OK;
}

static phi_status fit(job_state *state)
{
    static const double path[PATH_LENGTH] = {4, 1};
    const job *work = state->work;
    phi_model **models = state->models;
    if (work->kind->task == JOB_ACCUMULATE) return accumulate(state);
    if (work->kind->task == JOB_CERTIFY) return certify(state);
    STEP(state,
         work->kind->task == JOB_PATH
             ? phi_fit_path(state->data, &work->options, path, PATH_LENGTH, models)
             : phi_fit(state->data, &work->options, models),
         models[0] ? models[0] : models[1]);
    return PHI_OK;
}

static phi_status carry_out(job_state *state)
{
    const job *work = state->work;
    if (!state->context)
        STEP(state, work->open(&work->context_options, &state->context), state->context);
    if (work->kind->task == JOB_ANALYSE) return job_analyse(state);
    STEP(state, make_data(state), state->data);
    if (work->kind->task >= JOB_RACE) return job_race(state);
    if (work->kind->task == JOB_RISK) return evaluate_risks(state);
    PHI_TRY(fit(state));
    const int made = state->models[1] ? PATH_LENGTH : 1;
    for (int i = 0; i < made; i++) hash_model(state, state->models[i]);
    return use_model(state, state->models[made - 1]);
}

job_result job_run(const job *work)
{
    job_state state = {.work = work, .context = work->context, .result.bits = PHI_HASH_START};
    carry_out(&state);
    for (int i = 0; i < PATH_LENGTH; i++) phi_model_free(state.models[i]);
    phi_calibration_free(state.calibration);
    phi_ridge_risk_free(state.ridge_risk);
    phi_race_free(state.race);
    phi_accumulator_free(state.accumulator);
    phi_data_free(state.data);
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    if (state.context) phi_context_describe(state.context, &info);
    state.result.opened = state.context != NULL;
    state.result.dead = info.dead;
    if (!work->context) phi_context_free(state.context);
    return state.result;
}

static const double rounding = 1e-11;

/* The least objective moves by no larger a share than mu does. */
static const char *report_difference(const phi_report *a, const phi_report *b)
{
    const double mu_change = a->mu == b->mu ? 0 : fabs(a->mu / b->mu - 1);
    if (!(mu_change <= 1e-6)) return "mu";
    const double allowed = fmax(a->gap, b->gap) + mu_change + rounding;
    if (!(fabs(a->objective - b->objective) <= allowed * fmax(a->objective, b->objective)))
        return "the objective";
    /* Other folds would move it by far more than solvers that stop within their gaps do. */
    if (fabs(a->score - b->score) > 1e-2 * fabs(a->score)) return "the criterion's score";
    return NULL;
}

/* A model's risk, on the rows and weights that it was fitted on, is the one that it reports. */
static bool risk_is_as_reported(const job *work, const job_result *result)
{
    double reported = 0;
    const bool joint = phi_loss_properties(work->kind->loss) & PHI_LOSS_IS_JOINT;
    for (int64_t output = 0; output < (joint ? 1 : result->outputs); output++)
        reported += result->reports[output].risk;
    return work->kind->flags & JOB_CLASS_WEIGHTS ||
           fabs(result->figures[0] - reported) <= 1e3 * rounding * reported;
}

const char *job_difference(const job *work, const job_result *a, const job_result *b)
{
    if (a->status != b->status || a->failure != b->failure) return "the status";
    if (a->outputs != b->outputs || a->figure_count != b->figure_count) return "the shape";
    for (int64_t output = 0; output < a->outputs; output++) {
        const char *difference = report_difference(&a->reports[output], &b->reports[output]);
        if (difference) return difference;
    }
    for (int64_t k = 0; work->kind->task == JOB_CERTIFY && k < a->outputs; k++)
        if (!(fabs(log(a->reports[k].gap / b->reports[k].gap)) <= log(1.1))) return "the gap";
    if (a->outputs > 0)
        return risk_is_as_reported(work, a) && risk_is_as_reported(work, b) ? NULL : "the risk";
    for (int64_t i = 0; i < a->figure_count; i++)
        if (!(fabs(a->figures[i] - b->figures[i]) <= rounding)) return "a figure";
    return NULL;
}
