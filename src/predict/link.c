/* From a classifier's scores to its labels and probabilities. */
#include "predict/predict.h"

phi_status phi_upload_link(phi_context *context, const phi_model *model, phi_arena *arena,
                           const double **copy)
{
    const int64_t classes = model->labels.class_count;
    const int64_t offsets = model->link_offsets ? model->outputs : 0;
    *copy = NULL;
    if (context->backend.traits.memory == PHI_MEMORY_HOST || classes == 0) return PHI_OK;
    phi_array both;
    PHI_TRY(phi_arena_array(arena, PHI_F64, classes + offsets, 1, &both));
    *copy = both.values;
    if (offsets > 0)
        PHI_TRY(phi_upload(context, phi_row_range(both, classes, offsets), model->link_offsets));
    return phi_upload(context, phi_row_range(both, 0, classes), model->labels.classes);
}

phi_link phi_link_of(const phi_model *model, const double *copy)
{
    phi_link link = {.slope = model->link_slope, .classes = copy ? copy : model->labels.classes};
    phi_loss loss = model->loss;
    if (model->link_offsets) {
        link.offsets = copy ? copy + model->labels.class_count : model->link_offsets;
        loss = model->outputs == 1 ? PHI_LOSS_LOGISTIC : PHI_LOSS_SOFTMAX;
    }
    link.loss = phi_loss_shape_of(loss, model->loss_parameter);
    return link;
}

/* Labels follow the offsets too, so that the label is always the most probable class. */
phi_status phi_apply_link(phi_context *context, const phi_link *link, phi_output output,
                          phi_array scores, phi_array linked, phi_array out)
{
    if (link->offsets) {
        const phi_array offsets = phi_vector(context, link->offsets, scores.columns);
        PHI_RUN(context, combine, linked, link->slope, scores, 1,
                phi_repeated(phi_transposed(offsets), scores));
        scores = linked;
    }
    PHI_RUN(context, link, &link->loss, output, link->classes, scores, out);
    return PHI_OK;
}
