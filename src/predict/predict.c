/* phi_predict. */
#include "predict/predict.h"

#include "core/retry.h"
#include "core/views.h"
#include "solvers/driver/solvers.h"

#include <math.h>

enum { MOST_SCORES_AT_ONCE = 1 << 22, SCORES_ON_STACK = 1024 };

/* A host array as the backend can use it: in place, or copied beside the loaded model. */
static phi_status place(phi_context *context, phi_array from, phi_array *placed)
{
    *placed = from;
    if (!from.values || context->backend.traits.memory == PHI_MEMORY_HOST) return PHI_OK;
    PHI_TRY(phi_arena_array(&context->loaded.arena, PHI_F64, from.rows, from.columns, placed));
    PHI_RUN(context, copy, *placed, from);
    return PHI_OK;
}

static phi_status place_vector(phi_context *context, const double *values, int64_t count,
                               const double **placed)
{
    phi_array array;
    PHI_TRY(place(context, phi_host_array(values, count, 1), &array));
    *placed = array.values;
    return PHI_OK;
}

phi_status phi_spread_over_columns(phi_arena *arena, const phi_model *model, int64_t columns,
                                   phi_array *spread)
{
    double *values = NULL;
    PHI_TRY(PHI_ARENA_NEW(arena, (columns + 1) * model->outputs, &values));
    *spread = phi_host_array(values, columns + 1, model->outputs);
    for (int64_t output = 0; output < model->outputs; output++)
        for (int64_t term = 0; term <= model->terms; term++)
            phi_set_element(*spread, term < model->terms ? model->support_indices[term] : columns,
                            output, phi_element(phi_model_array(model), term, output));
    return PHI_OK;
}

phi_status phi_load_model(phi_context *context, const phi_model *model)
{
    phi_loaded_model *loaded = &context->loaded;
    if (loaded->identity == model->identity) return PHI_OK;
    phi_unload_model(context);
    phi_array coefficients = phi_model_array(model);
    if (model->kernel.kind == PHI_KERNEL_PRECOMPUTED)
        PHI_TRY(phi_spread_over_columns(&loaded->arena, model, model->columns, &coefficients));
    PHI_TRY(place(context, coefficients, &loaded->coefficients));
    PHI_TRY(phi_upload_link(context, model, &loaded->arena, &loaded->classes));
    if (phi_model_has_support(model) && model->terms > 0) {
        PHI_TRY(phi_place_rows(context, &model->support, &loaded->arena, &loaded->support));
        PHI_TRY(place_vector(context, model->shift, model->columns, &loaded->support.shift));
        PHI_TRY(place_vector(context, model->scale, model->columns, &loaded->support.scale));
    }
    loaded->identity = model->identity;
    return PHI_OK;
}

static phi_rows as_kernel_sees(const phi_context *context, phi_rows rows)
{
    rows.shift = context->loaded.support.shift;
    rows.scale = context->loaded.support.scale;
    return rows;
}

phi_status phi_model_scores(phi_context *context, const phi_model *model, phi_rows rows,
                            phi_array out)
{
    const phi_loaded_model *loaded = &context->loaded;
    rows = as_kernel_sees(context, rows);
    if (!phi_model_has_support(model)) {
        PHI_RUN(context, scores, &rows, loaded->coefficients, PHI_F64, out);
        return PHI_OK;
    }
    const phi_array intercepts = phi_row_range(loaded->coefficients, model->terms, 1);
    PHI_RUN(context, combine, out, 1, phi_repeated(intercepts, out), 0, phi_no_array());
    if (model->terms > 0)
        PHI_RUN(context, kernel_product, &model->kernel, &rows, &loaded->support,
                phi_row_range(loaded->coefficients, 0, model->terms), PHI_F64, out);
    return PHI_OK;
}

int64_t phi_block_rows(const phi_context *context, int64_t width)
{
    const int64_t scores = phi_min(MOST_SCORES_AT_ONCE, phi_scratch_limit(&context->backend) / 32);
    return phi_max(scores / width, 1);
}

static phi_status check_output_kind(const phi_model *model, phi_output output)
{
    if ((unsigned)output > PHI_OUTPUT_VARIANCE)
        return phi_fail(PHI_ERROR_ARGUMENT, "there is no kind of output %d", (int)output);
    if (output == PHI_OUTPUT_PROBABILITIES && !phi_model_has_probabilities(model))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the %s loss gives no probabilities: %s",
                        phi_loss_name(model->loss),
                        phi_model_classifies(model)
                            ? "ask for them when fitting, or fit a smooth loss such as logistic"
                            : "it does not classify");
    if (output == PHI_OUTPUT_VARIANCE && !model->support_weights)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "only exact kernel ridge gives a variance: the "
                                               "square loss, with a kernel and no landmarks");
    return PHI_OK;
}

/* A fraction may be rounded, but no label may become another whole number, or another class's. */
static phi_status check_float32_labels(const phi_labels *labels)
{
    for (int64_t k = 0; k < labels->class_count; k++) {
        const double label = labels->classes[k];
        const float rounded = (float)label;
        if ((label == trunc(label) && rounded != label) ||
            (k > 0 && rounded == (float)labels->classes[k - 1]))
            return phi_fail(PHI_ERROR_RANGE,
                            "out is float32, which cannot hold the label %.17g: use float64",
                            label);
    }
    return PHI_OK;
}

/* Turn a block's scores, or variances, into the caller's `out`. */
static phi_status deliver(phi_context *context, const phi_model *model, phi_output output,
                          phi_array values, phi_array out)
{
    if (output == PHI_OUTPUT_LABELS || output == PHI_OUTPUT_PROBABILITIES) {
        phi_array linked = out;
        if (out.memory != values.memory)
            PHI_TRY(phi_reuse(&context->backend, &context->buffers.results, PHI_F64, out.rows,
                              out.columns, &linked));
        const phi_link link = phi_link_of(model, context->loaded.classes);
        PHI_TRY(phi_apply_link(context, &link, output, values, values, linked));
        if (out.memory == values.memory) return PHI_OK;
        values = linked;
    }
    PHI_RUN(context, copy, out, values);
    return PHI_OK;
}

static phi_status predict_rows(phi_context *context, const phi_model *model, phi_rows rows,
                               bool checked, phi_output output, phi_array out)
{
    double nearby[SCORES_ON_STACK]; /* spares a few rows an allocation */
    phi_array values = phi_host_array(nearby, rows.count, model->outputs);
    if (context->backend.traits.memory != PHI_MEMORY_HOST ||
        rows.count * model->outputs > SCORES_ON_STACK)
        PHI_TRY(phi_reuse(&context->backend, &context->buffers.sums, PHI_F64, rows.count,
                          model->outputs, &values));
    if (output == PHI_OUTPUT_VARIANCE) {
        rows = as_kernel_sees(context, rows);
        PHI_TRY(phi_kernel_variances(context, model, &rows, values));
    } else {
        PHI_TRY(phi_model_scores(context, model, rows, values));
    }
    /* A linear model's scores show a fault by themselves, which saves a launch. */
    if (!checked && phi_model_has_support(model)) PHI_RUN(context, mark_faults, &rows, values);
    return deliver(context, model, output, values, out);
}

static phi_status predict_batch(phi_context *context, const phi_model *model, const phi_batch *all,
                                phi_output output, phi_array out)
{
    phi_backend *backend = &context->backend;
    const bool queued_only = all->x.memory == PHI_MEMORY_DEVICE && out.memory == PHI_MEMORY_DEVICE;
    const int64_t step = phi_rows_to_score(context, model);
    for (int64_t done = 0; done < all->x.rows;) {
        phi_batch block = phi_batch_block(backend, all, done), loaded;
        PHI_TRY(phi_batch_load(backend, &context->buffers.rows, PHI_NO_SLOT, &block, &loaded));
        if (!queued_only) PHI_TRY(phi_check_cells(backend, &loaded.x, "x", done, false));
        for (int64_t first = 0; first < loaded.x.rows; first += step) {
            const int64_t count = phi_min(step, loaded.x.rows - first);
            PHI_TRY(predict_rows(context, model,
                                 phi_some_rows(phi_all_rows(&loaded.x), first, count), !queued_only,
                                 output, phi_row_range(out, done + first, count)));
        }
        done += loaded.x.rows;
    }
    return queued_only ? PHI_OK : backend->ops->fence(backend);
}

static phi_status predict(phi_context *context, const phi_model *model, const phi_matrix *x,
                          phi_output output, const phi_buffer *buffer)
{
    PHI_TRY(check_output_kind(model, output));
    if (output == PHI_OUTPUT_LABELS && !phi_model_classifies(model)) output = PHI_OUTPUT_SCORES;
    phi_batch batch;
    PHI_TRY(phi_batch_view(&context->backend, x, NULL, NULL, &batch));
    if (batch.x.layout == PHI_CSR) batch.x.columns = phi_max(batch.x.columns, model->columns);
    if (batch.x.columns != model->columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "x has %lld columns, and the model has %lld",
                        (long long)batch.x.columns, (long long)model->columns);
    phi_array out;
    PHI_TRY(phi_check_buffer(&context->backend, buffer, "out", batch.x.rows,
                             output == PHI_OUTPUT_LABELS ? 1 : model->outputs, &out));
    if (output == PHI_OUTPUT_LABELS && out.type == PHI_F32)
        PHI_TRY(check_float32_labels(&model->labels));
    PHI_TRY(phi_load_model(context, model));
    return predict_batch(context, model, &batch, output, out);
}

static phi_status predict_in(phi_context *context, const phi_model *model, const phi_matrix *x,
                             phi_output output, const phi_buffer *out)
{
    phi_status status;
    do {
        status = phi_enter(context);
        if (status == PHI_OK) status = phi_leave(context, predict(context, model, x, output, out));
    } while (phi_retries(context, status));
    return status;
}

phi_status phi_predict(phi_context *context, const phi_model *model, const phi_matrix *x,
                       phi_output output, const phi_buffer *out)
{
    PHI_REQUIRE(model);
    if (context) return predict_in(context, model, x, output, out);
    phi_context local;
    PHI_TRY(phi_context_open_local(&local));
    const phi_status status = predict_in(&local, model, x, output, out);
    phi_context_close(&local);
    return status;
}
