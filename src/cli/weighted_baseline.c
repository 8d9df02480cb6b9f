/* The best constant classifier under class weights, which cross-validation applies too. */
#include "score.h"

#include "ranks.h"
#include "sink.h"

#include <stdlib.h>

static int ascending(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Of this rank's rows. */
static cli_status add_up_classes(const cli_input *input, const phi_model_info *info, double *totals)
{
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    CLI_TRY(cli_check(phi_reader_rewind(input->reader)));
    do {
        CLI_TRY(cli_check(phi_reader_next(input->reader, &batch)));
        for (int64_t i = 0; i < batch.rows; i++) {
            const double label = cli_element(batch.y, i, 0);
            const double *found =
                bsearch(&label, info->classes, info->class_count, sizeof label, ascending);
            if (found)
                totals[found - info->classes] +=
                    batch.weights ? cli_element(batch.weights, i, 0) : 1;
        }
    } while (batch.rows > 0);
    return CLI_DONE;
}

static cli_status weigh_classes(const cli_input *input, const phi_model_info *info,
                                const phi_fit_options *options, double *totals)
{
    const int64_t classes = info->class_count;
    void *gathered;
    CLI_TRY(cli_agree(add_up_classes(input, info, totals)));
    CLI_TRY(cli_gather(totals, classes * sizeof *totals, &gathered));
    for (int64_t k = 0; k < classes; k++) {
        totals[k] = 0;
        for (int rank = 0; rank < cli_current_communicator()->ranks; rank++)
            totals[k] += ((const double *)gathered)[rank * classes + k];
        if (options->balance_classes) totals[k] = totals[k] > 0;
        for (int64_t i = 0; i < options->class_weight_count; i++)
            if (options->class_labels[i] == info->classes[k])
                totals[k] *= options->class_weights[i];
    }
    return CLI_DONE;
}

/* A constant's figures depend only on the classes' total weights, so one empty row stands for each.
 */
cli_status cli_weighted_baseline(const phi_model *model, const cli_input *input,
                                 const phi_fit_options *options, phi_evaluation *baseline)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    phi_model_describe(model, &info);
    double *totals = cli_allocate(info.class_count, sizeof *totals);
    CLI_TRY(weigh_classes(input, &info, options, totals));
    const int64_t *starts = cli_allocate(info.class_count + 1, sizeof *starts);
    const phi_matrix x =
        phi_csr(PHI_F64, totals, PHI_I64, starts, starts, info.class_count, info.columns);
    const phi_matrix y = phi_dense_f64(info.classes, info.class_count, 1);
    const phi_matrix weights = phi_dense_f64(totals, info.class_count, 1);
    phi_data_options weighted = PHI_DATA_OPTIONS_INIT;
    weighted.weights = &weights;
    phi_context_options cpu = PHI_CONTEXT_OPTIONS_INIT;
    cpu.device = PHI_DEVICE_CPU;
    cpu.threads = 1;
    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_status status = phi_context_create(&cpu, &context);
    if (status == PHI_OK) status = phi_data_create(context, &x, &y, &weighted, &data);
    if (status == PHI_OK) status = phi_model_baseline(model, data, NULL, baseline);
    const cli_status outcome = cli_check(status);
    phi_data_free(data);
    phi_context_free(context);
    return cli_agree(outcome);
}
