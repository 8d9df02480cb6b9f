/* Making models, and reading what they hold. */
#include "core/model.h"

#include "core/error.h"
#include "core/views.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

static phi_status add_reports(phi_model *model)
{
    PHI_TRY(PHI_ARENA_NEW(&model->arena, model->outputs, &model->reports));
    for (int64_t output = 0; output < model->outputs; output++)
        model->reports[output] = (phi_report){.size = sizeof(phi_report),
                                              .mu = NAN,
                                              .objective = NAN,
                                              .risk = NAN,
                                              .gap = NAN,
                                              .stop = PHI_STOP_NOT_FITTED,
                                              .score = NAN,
                                              .degrees_of_freedom = NAN,
                                              .log_likelihood = NAN,
                                              .amplitude = NAN,
                                              .l1 = NAN};
    return PHI_OK;
}

phi_status phi_model_new(int64_t columns, int64_t outputs, phi_model **model)
{
    static atomic_uint_least64_t made;
    *model = malloc(sizeof **model);
    if (!*model) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a model");
    **model = (phi_model){.identity = ++made,
                          .columns = columns,
                          .outputs = outputs,
                          .labels.index_base = 1,
                          .support = phi_dense_f64(NULL, 0, columns)};
    return phi_model_keep_if(add_reports(*model), model);
}

void phi_model_detach(phi_model *model)
{
    if (!model) return;
    phi_arena_detach(&model->arena);
    phi_arena_detach(&model->dual_arena);
}

phi_status phi_model_keep_if(phi_status status, phi_model **model)
{
    if (phi_has_result(status)) return status;
    phi_model_free(*model);
    *model = NULL;
    return status;
}

void phi_model_free(phi_model *model)
{
    if (!model) return;
    phi_model_drop_duals(model);
    phi_arena_rewind(&model->arena, NULL);
    free(model);
}

phi_status phi_model_add_terms(phi_model *model, int64_t terms)
{
    model->terms = terms;
    return PHI_ARENA_NEW(&model->arena, (terms + 1) * model->outputs, &model->coefficients);
}

phi_status phi_model_add_duals(phi_model *model, int64_t count)
{
    model->dual_count = count;
    return PHI_ARENA_NEW(&model->dual_arena, count * model->outputs, &model->duals);
}

void phi_model_drop_duals(phi_model *model)
{
    phi_arena_rewind(&model->dual_arena, NULL);
    model->duals = NULL;
    model->dual_count = 0;
}

double phi_likeliest_amplitude(const phi_model *model, int64_t output)
{
    const phi_report *report = &model->reports[output];
    const int64_t degrees_of_freedom = model->terms - model->intercept;
    const double amplitude = report->objective / report->mu / (double)degrees_of_freedom;
    return degrees_of_freedom > 0 && isfinite(amplitude) && amplitude >= 0 ? amplitude : NAN;
}

phi_curve_point phi_blank_curve_point(void)
{
    return (phi_curve_point){sizeof(phi_curve_point),
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN,
                             NAN};
}

phi_status phi_model_add_curve(phi_model *model, phi_criterion criterion, int64_t length)
{
    PHI_TRY(PHI_ARENA_NEW(&model->arena, length * model->outputs, &model->curve));
    for (int64_t i = 0; i < length * model->outputs; i++) model->curve[i] = phi_blank_curve_point();
    model->criterion = criterion;
    model->curve_length = length;
    return PHI_OK;
}

static phi_status label_linear(phi_model *model, const phi_data_options *given)
{
    static const double signs[] = {-1, 1};
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(&options, given, "labels"));
    const bool classifies = phi_model_classifies(model);
    if (!classifies && options.class_count > 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "the %s loss has no classes",
                        phi_loss_name(model->loss));
    if (classifies && options.class_count == 0) {
        options.classes = signs;
        options.class_count = 2;
    }
    PHI_TRY(phi_labels_from_options(&model->arena, &options, model->columns,
                                    classifies ? 1 : model->outputs, &model->labels));
    if (!classifies) return PHI_OK;
    if (options.class_count < 2 || phi_class_outputs(&model->labels, model->loss) != model->outputs)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "%lld rows of coefficients do not suit %lld classes: each class takes a "
                        "row, but two share one unless the loss is softmax",
                        (long long)model->outputs, (long long)options.class_count);
    /* Sorting would separate the classes from their rows of coefficients, so require the order. */
    for (int64_t i = 0; model->outputs > 1 && i < options.class_count; i++)
        if (options.classes[i] != model->labels.classes[i])
            return phi_fail(PHI_ERROR_ARGUMENT, "the classes of a model must ascend");
    return PHI_OK;
}

static phi_status fill_linear(phi_model *model, phi_array coefficients,
                              const phi_data_options *labels)
{
    PHI_TRY(label_linear(model, labels));
    PHI_TRY(phi_model_add_terms(model, model->columns));
    double *next = model->coefficients;
    for (int64_t output = 0; output < coefficients.rows; output++)
        for (int64_t j = 0; j < coefficients.columns; j++)
            *next++ = phi_element(coefficients, output, j);
    return PHI_OK;
}

phi_status phi_model_create_linear(phi_loss loss, double loss_parameter,
                                   const phi_matrix *coefficients, const phi_data_options *labels,
                                   phi_model **model)
{
    PHI_REQUIRE(model);
    *model = NULL;
    phi_array given;
    PHI_TRY(phi_loss_resolve(loss, &loss_parameter));
    PHI_TRY(
        phi_check_dense(NULL, coefficients, "coefficients", PHI_ANY_SIZE, PHI_ANY_SIZE, &given));
    if (given.rows < 1 || given.columns < 2)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "coefficients needs a row, of at least one column and the intercept");
    PHI_TRY(phi_check_finite(given, "coefficients"));
    PHI_TRY(phi_model_new(given.columns - 1, given.rows, model));
    (*model)->loss = loss;
    (*model)->loss_parameter = loss_parameter;
    (*model)->intercept = true;
    return phi_model_keep_if(fill_linear(*model, given, labels), model);
}

phi_status phi_model_describe(const phi_model *model, phi_model_info *info)
{
    PHI_REQUIRE(model);
    const phi_labels *labels = &model->labels;
    const phi_model_info ours = {.size = sizeof ours,
                                 .loss = model->loss,
                                 .kernel = model->kernel.kind,
                                 .loss_parameter = model->loss_parameter,
                                 .gamma = model->kernel.gamma,
                                 .coef0 = model->kernel.coef0,
                                 .degree = model->kernel.degree,
                                 .intercept = model->intercept,
                                 .standardize = model->standardize,
                                 .gap_of = model->gap_of,
                                 .rows = model->rows,
                                 .total_weight = model->total_weight,
                                 .columns = model->columns,
                                 .outputs = model->outputs,
                                 .terms = model->terms,
                                 .class_count = labels->class_count,
                                 .classes = labels->classes,
                                 .class_names = labels->class_names,
                                 .column_names = labels->column_names,
                                 .target_names = labels->target_names,
                                 .index_base = labels->index_base,
                                 .schema = labels->schema,
                                 .column_shifts = model->shift,
                                 .column_scales = model->scale,
                                 .column_deviations = model->deviations,
                                 .link_slope = model->link_offsets ? model->link_slope : NAN,
                                 .link_offsets = model->link_offsets,
                                 .support = phi_model_has_support(model) ? &model->support : NULL,
                                 .support_indices = model->support_indices,
                                 .dual_count = model->dual_count,
                                 .curve_length = model->curve_length,
                                 .criterion = model->criterion,
                                 .unscored_class_count = model->unscored_class_count,
                                 .unscored_classes = model->unscored_classes};
    return phi_write_struct(info, &ours, "info");
}

static phi_status check_index(int64_t index, int64_t count, const char *name)
{
    if (index >= 0 && index < count) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "there is no %s %lld: the model has %lld", name,
                    (long long)index, (long long)count);
}

phi_status phi_model_report(const phi_model *model, int64_t output, phi_report *report)
{
    PHI_REQUIRE(model);
    PHI_TRY(check_index(output, model->outputs, "output"));
    phi_report ours = model->reports[output];
    const double *w = model->coefficients + output * (model->terms + 1);
    ours.nonzero = 0;
    for (int64_t j = 0; j < model->terms; j++) ours.nonzero += w[j] != 0;
    return phi_write_struct(report, &ours, "report");
}

phi_status phi_model_curve(const phi_model *model, int64_t output, int64_t index,
                           phi_curve_point *point)
{
    PHI_REQUIRE(model);
    PHI_TRY(check_index(output, model->outputs, "output"));
    PHI_TRY(check_index(index, model->curve_length, "curve point"));
    return phi_write_struct(point, &model->curve[output * model->curve_length + index], "point");
}

/* The caller's buffer gets a row for each column of `from`. */
static phi_status copy_out(phi_array from, const phi_buffer *buffer, const char *name)
{
    phi_array to;
    PHI_TRY(phi_check_buffer(NULL, buffer, name, from.columns, from.rows, &to));
    for (int64_t row = 0; row < to.rows; row++)
        for (int64_t column = 0; column < to.columns; column++)
            phi_set_element(to, row, column, phi_element(phi_transposed(from), row, column));
    return PHI_OK;
}

phi_status phi_model_coefficients(const phi_model *model, const phi_buffer *coefficients,
                                  const phi_buffer *intercepts)
{
    PHI_REQUIRE(model);
    const phi_array all = phi_model_array(model);
    const bool whole = coefficients && coefficients->columns == all.rows;
    if (coefficients)
        PHI_TRY(copy_out(whole ? all : phi_row_range(all, 0, model->terms), coefficients,
                         "coefficients"));
    if (intercepts)
        PHI_TRY(copy_out(phi_row_range(all, model->terms, 1), intercepts, "intercepts"));
    return PHI_OK;
}

phi_status phi_model_duals(const phi_model *model, const phi_buffer *duals)
{
    PHI_REQUIRE(model);
    if (!model->duals)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "the model has no dual variables: fit it with keep_duals");
    return copy_out(phi_host_array(model->duals, model->dual_count, model->outputs), duals,
                    "duals");
}
