/* phi_risk, in one pass over the chosen rows:
 *
 *     risk = sum s_i loss(y_i, x_i.w + b) / S,    gradient = sum s_i loss'_i (x_i, 1) / S
 *
 * for each row of coefficients; or, for the softmax, once for them all. */
#include "core/data.h"
#include "core/views.h"

#include <math.h>

typedef struct risk_call {
    phi_data *data;
    phi_risk_options options;
    phi_row_function function; /* without the targets and weights, which are set for each block */
    phi_array coefficients;    /* (d + 1) x k, like the gradient */
    phi_array risk, gradient, sums;
    bool begun; /* the sums hold something */
} risk_call;

static bool is_joint(const risk_call *call)
{
    return call->function.loss.form == PHI_FORM_SOFTMAX;
}

static phi_status check_outputs(risk_call *call, const phi_buffer *risk, const phi_buffer *gradient)
{
    phi_backend *backend = &call->data->context->backend;
    const int64_t width = call->coefficients.rows, candidates = call->coefficients.columns;
    const int64_t risk_count = is_joint(call) ? 1 : candidates;
    phi_array risks = phi_no_array(), gradients = phi_no_array();
    if (risk) PHI_TRY(phi_check_buffer(backend, risk, "risk", risk_count, 1, &risks));
    if (gradient)
        PHI_TRY(phi_check_buffer(backend, gradient, "gradient", candidates, width, &gradients));
    call->risk = phi_transposed(risks);
    call->gradient = phi_transposed(gradients);
    return PHI_OK;
}

static phi_status take_coefficients(risk_call *call, const phi_matrix *coefficients)
{
    phi_context *context = call->data->context;
    phi_array given;
    PHI_TRY(phi_check_dense(&context->backend, coefficients, "coefficients", PHI_ANY_SIZE,
                            call->data->columns + 1, &given));
    if (given.rows == 0) return phi_fail(PHI_ERROR_ARGUMENT, "coefficients has no rows");
    if (given.memory == PHI_MEMORY_HOST) PHI_TRY(phi_check_finite(given, "coefficients"));
    call->coefficients = given = phi_transposed(given);
    if (given.memory == context->backend.traits.memory && given.row_step == 1 &&
        given.column_step >= given.rows)
        return PHI_OK;
    PHI_TRY(phi_reuse(&context->backend, &context->buffers.coefficients, PHI_F64, given.rows,
                      given.columns, &call->coefficients));
    PHI_RUN(context, copy, call->coefficients, given);
    return PHI_OK;
}

/* Decide what each candidate is scored against. */
static phi_status choose_outputs(risk_call *call)
{
    phi_data *data = call->data;
    int64_t outputs = data->target_count, *output = &call->options.output;
    if (call->function.loss.margin) {
        PHI_TRY(phi_data_find_classes(data));
        if (data->labels.class_count < 2)
            return phi_fail(
                PHI_ERROR_DATA,
                "every label is %.17g, which could be either class: declare the classes",
                data->labels.classes[0]);
        outputs = phi_class_outputs(&data->labels, call->options.loss);
    }
    if (is_joint(call) && *output != PHI_EACH_OUTPUT)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "the softmax is one loss of all the classes, so output cannot be %lld",
                        (long long)*output);
    if (is_joint(call) && call->coefficients.columns != outputs)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "the softmax needs a row of coefficients for each of the %lld classes, "
                        "but there are %lld",
                        (long long)outputs, (long long)call->coefficients.columns);
    if (*output == PHI_EACH_OUTPUT && outputs == 1) *output = 0;
    if (*output == PHI_EACH_OUTPUT && call->coefficients.columns != outputs)
        return phi_fail(
            PHI_ERROR_ARGUMENT,
            "the data has %lld outputs: give a row of coefficients for each, or set output",
            (long long)outputs);
    if (*output < PHI_EACH_OUTPUT || *output >= outputs)
        return phi_fail(PHI_ERROR_ARGUMENT, "output is %lld, but the data has %lld",
                        (long long)*output, (long long)outputs);
    if (!call->function.loss.margin) return PHI_OK;
    if (*output == PHI_EACH_OUTPUT)
        call->function.positives = data->backend_classes.block;
    else
        call->function.positive = phi_positive_class(&data->labels, *output);
    return PHI_OK;
}

static phi_status check_row_list(const risk_call *call)
{
    const phi_risk_options *options = &call->options;
    if (options->row_count < 0 || options->first_row != 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "a row_list needs a row_count, and takes no first_row");
    PHI_TRY(phi_check_pointer(&call->data->context->backend, options->row_list,
                              options->row_list_memory, PHI_I64, "row_list"));
    for (int64_t i = 0; options->row_list_memory == PHI_MEMORY_HOST && i < options->row_count; i++)
        if (options->row_list[i] < 0 || options->row_list[i] >= call->data->rows)
            return phi_fail(PHI_ERROR_ARGUMENT, "row_list[%lld] is %lld, but there are %lld rows",
                            (long long)i, (long long)options->row_list[i],
                            (long long)call->data->rows);
    return PHI_OK;
}

/* Streamed blocks are matched against the list on the host. */
static phi_status bring_list_to_host(risk_call *call)
{
    phi_context *context = call->data->context;
    phi_risk_options *options = &call->options;
    int64_t *list = NULL;
    PHI_TRY(PHI_NEW_HOST(context, options->row_count, &list));
    PHI_RUN(context, copy, phi_array_of(PHI_MEMORY_HOST, PHI_I64, list, options->row_count, 1),
            phi_array_of(PHI_MEMORY_DEVICE, PHI_I64, options->row_list, options->row_count, 1));
    options->row_list = list;
    options->row_list_memory = PHI_MEMORY_HOST;
    return check_row_list(call);
}

static phi_status check_rows(risk_call *call)
{
    phi_risk_options *options = &call->options;
    const int64_t rows = call->data->rows;
    if (options->row_list) {
        PHI_TRY(check_row_list(call));
        if (!call->data->resident && options->row_list_memory == PHI_MEMORY_DEVICE)
            PHI_TRY(bring_list_to_host(call));
    } else {
        const int64_t left = options->first_row < 0 ? -1 : rows - options->first_row;
        if (options->row_count == PHI_ALL_ROWS) options->row_count = left;
        if (options->row_count < 0 || options->row_count > left)
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "the range of rows from %lld does not lie within the %lld there are",
                            (long long)options->first_row, (long long)rows);
    }
    if (options->row_count == 0 && call->data->context->group.ranks == 1)
        return phi_fail(PHI_ERROR_ARGUMENT, "no rows are chosen");
    return PHI_OK;
}

/* Narrow a block to the listed rows that lie in it. */
static phi_status choose_listed(risk_call *call, const phi_sweep *sweep, phi_rows *rows)
{
    phi_context *context = call->data->context;
    const phi_risk_options *options = &call->options;
    phi_array list =
        phi_array_of(options->row_list_memory, PHI_I64, options->row_list, options->row_count, 1);
    const phi_arena_block *mark = context->scratch.newest;
    if (!call->data->resident) {
        int64_t *inside = NULL, count = 0;
        PHI_TRY(PHI_NEW_HOST(context, list.rows, &inside));
        for (int64_t i = 0; i < list.rows; i++) {
            const int64_t row = options->row_list[i] - sweep->origin;
            if (row >= 0 && row < rows->x.rows) inside[count++] = row;
        }
        list = phi_array_of(PHI_MEMORY_HOST, PHI_I64, inside, count, 1);
    }
    if (!call->data->resident || list.memory != context->backend.traits.memory) {
        const phi_array source = list;
        PHI_TRY(phi_reuse(&context->backend, &context->buffers.row_list, PHI_I64, source.rows, 1,
                          &list));
        PHI_RUN(context, copy, list, source);
    }
    phi_arena_rewind(&context->scratch, mark);
    rows->list = list.values;
    rows->count = list.rows;
    return PHI_OK;
}

static phi_status add_block(risk_call *call, const phi_sweep *sweep)
{
    const phi_risk_options *options = &call->options;
    phi_rows rows = sweep->rows;
    if (options->row_list) {
        PHI_TRY(choose_listed(call, sweep, &rows));
    } else {
        const int64_t first = options->first_row - sweep->origin;
        rows.first = phi_max(first, 0);
        rows.count = phi_min(first + options->row_count, rows.count) - rows.first;
    }
    if (rows.count <= 0) return PHI_OK;
    phi_row_function function = call->function;
    const bool own_target = !function.loss.margin && options->output != PHI_EACH_OUTPUT;
    function.targets = phi_column(sweep->targets, own_target ? options->output : 0).values;
    if (!function.loss.margin && !own_target) function.target_step = sweep->targets.column_step;
    function.weights = sweep->weights;
    PHI_RUN(call->data->context, risk, &rows, &function, call->coefficients,
            options->force_f64 ? PHI_F64 : rows.x.type, call->gradient.values != NULL, call->begun,
            call->sums, phi_no_array());
    call->begun = true;
    return PHI_OK;
}

static phi_status sum_rows(risk_call *call)
{
    phi_context *context = call->data->context;
    PHI_TRY(phi_reuse(&context->backend, &context->buffers.sums, PHI_F64,
                      call->data->columns + PHI_EXTRA_SUMS, call->coefficients.columns,
                      &call->sums));
    phi_sweep sweep = phi_sweep_of(call->data);
    while (phi_sweep_next(&sweep)) PHI_TRY(add_block(call, &sweep));
    if (!call->begun) PHI_RUN(context, fill, call->sums, 0);
    return phi_sweep_end(&sweep, call->sums);
}

/* Refuse rows of total weight 0 if the call synchronises anyway. Otherwise the results are NaN. */
static phi_status check_weight(const risk_call *call)
{
    const bool all_on_device =
        (!call->risk.values || call->risk.memory == PHI_MEMORY_DEVICE) &&
        (!call->gradient.values || call->gradient.memory == PHI_MEMORY_DEVICE);
    if (all_on_device || (!call->data->weighted && call->options.row_count > 0)) return PHI_OK;
    double weight = 0;
    PHI_TRY(phi_download(call->data->context, &weight,
                         phi_block(call->sums, call->data->columns + PHI_SUM_WEIGHT, 0, 1, 1)));
    return weight == 0 ? phi_fail(PHI_ERROR_DATA, "the chosen rows carry no weight") : PHI_OK;
}

static phi_status deliver(const risk_call *call)
{
    phi_context *context = call->data->context;
    const phi_array wanted[] = {call->risk, call->gradient};
    phi_array means[] = {call->risk, call->gradient}, buffer = phi_no_array();
    for (int i = 0; i < 2; i++) {
        if (!wanted[i].values || wanted[i].memory == call->sums.memory) continue;
        PHI_TRY(phi_reuse(&context->backend, &context->buffers.results, PHI_F64, call->sums.rows,
                          call->sums.columns, &buffer));
        means[i] = phi_block(buffer, i, 0, wanted[i].rows, wanted[i].columns);
    }
    PHI_RUN(context, risk_means, call->sums, means[0], means[1]);
    for (int i = 0; i < 2; i++)
        if (means[i].values != wanted[i].values) PHI_RUN(context, copy, wanted[i], means[i]);
    return PHI_OK;
}

static phi_status evaluate(phi_data *data, const phi_risk_options *options,
                           const phi_matrix *coefficients, const phi_buffer *risk,
                           const phi_buffer *gradient)
{
    risk_call call = {.data = data, .options = PHI_RISK_OPTIONS_INIT};
    PHI_TRY(phi_read_struct(&call.options, options, "options"));
    PHI_TRY(phi_loss_resolve(call.options.loss, &call.options.loss_parameter));
    call.function.loss = phi_loss_shape_of(call.options.loss, call.options.loss_parameter);
    PHI_TRY(take_coefficients(&call, coefficients));
    PHI_TRY(check_outputs(&call, risk, gradient));
    PHI_TRY(choose_outputs(&call));
    PHI_TRY(check_rows(&call));
    PHI_TRY(sum_rows(&call));
    PHI_TRY(check_weight(&call));
    PHI_TRY(deliver(&call));
    const bool queued_only =
        data->resident && coefficients->memory == PHI_MEMORY_DEVICE &&
        (!call.options.row_list || call.options.row_list_memory == PHI_MEMORY_DEVICE);
    return queued_only ? PHI_OK : data->context->backend.ops->fence(&data->context->backend);
}

phi_status phi_risk(phi_data *data, const phi_risk_options *options, const phi_matrix *coefficients,
                    const phi_buffer *risk, const phi_buffer *gradient)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, evaluate(data, options, coefficients, risk, gradient));
}
