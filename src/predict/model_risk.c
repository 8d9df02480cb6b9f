/* phi_model_risk and phi_model_baseline: their arguments. */
#include "predict/predict.h"

/* Among many classes a new one is just a miss; beside two, it means that the labels are coded
 * another way. */
static phi_status check_labels(const phi_model *model, phi_data *data)
{
    PHI_TRY(phi_data_find_classes(data));
    const double *known = model->labels.classes;
    for (int64_t i = 0; model->labels.class_count == 2 && i < data->labels.class_count; i++)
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
    if (loss->form == PHI_FORM_SOFTMAX && model->outputs == 1)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the softmax loss needs a score for each class, and "
                                               "the model has one for two: use logistic");
    return PHI_OK;
}

static phi_status score_model(const phi_model *model, phi_data *data,
                              const phi_risk_options *options, bool baseline,
                              phi_evaluation *evaluation)
{
    PHI_REQUIRE(model);
    PHI_REQUIRE(evaluation);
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
    /* A caller's struct may end before the dearer figures. */
    const unsigned wanted = evaluation->size > offsetof(phi_evaluation, auc) ? PHI_WANT_ALL : 0;
    PHI_TRY(PHI_NEW_HOST(data->context, model->outputs, &risks));
    PHI_TRY(baseline ? phi_evaluate_baseline(model, data, &loss, &ours)
                     : phi_evaluate_figures(model, data, &loss, NULL, wanted, risks, NULL, &ours));
    return phi_write_struct(evaluation, &ours, "evaluation");
}

phi_status phi_model_risk(const phi_model *model, phi_data *data, const phi_risk_options *options,
                          phi_evaluation *evaluation)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, score_model(model, data, options, false, evaluation));
}

phi_status phi_model_baseline(const phi_model *model, phi_data *data,
                              const phi_risk_options *options, phi_evaluation *evaluation)
{
    PHI_TRY(phi_enter_data(data));
    return phi_leave_together(data->context, score_model(model, data, options, true, evaluation));
}
