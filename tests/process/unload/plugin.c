/* A plug-in that fits on several threads, through the shared or the static library. */
#include <phirisk/phirisk.h>

enum { ROWS = 300, COLUMNS = 20 };

__attribute__((visibility("default"))) phi_status fit(void);

phi_status fit(void)
{
    static double cells[ROWS * COLUMNS], targets[ROWS];
    for (int i = 0; i < ROWS * COLUMNS; i++) cells[i] = (i * i % 101) / 100.0;
    for (int i = 0; i < ROWS; i++) targets[i] = i % 7;
    const phi_matrix x = phi_dense_f64(cells, ROWS, COLUMNS), y = phi_dense_f64(targets, ROWS, 1);
    phi_context_options where = PHI_CONTEXT_OPTIONS_INIT;
    where.device = PHI_DEVICE_CPU;
    where.threads = 3;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_RBF;
    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_status status = phi_context_create(&where, &context);
    if (status == PHI_OK) status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return status;
}
