/* Fit a support vector machine to six points, and classify a seventh. */
#include <phirisk/phirisk.h>
#include <stdio.h>

int main(void)
{
    const double rows[] = {1, 2, 2, 3, 3, 3, 2, 1, 3, 1, 4, 2}, labels[] = {1, 1, 1, 0, 0, 0};
    const phi_matrix x = phi_dense_f64(rows, 6, 2), y = phi_dense_f64(labels, 6, 1);
    double new_row[] = {1, 3}, label = 0;
    const phi_matrix x_new = phi_dense_f64(new_row, 1, 2);
    const phi_buffer out = phi_buffer_f64(&label, 1, 1);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_HINGE;

    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    const int failed = phi_context_create(NULL, &context) || /* a GPU if there is one */
                       phi_data_create(context, &x, &y, NULL, &data) ||
                       phi_fit(data, &options, &model) || phi_model_report(model, 0, &report) ||
                       phi_predict(context, model, &x_new, PHI_OUTPUT_LABELS, &out);
    if (failed)
        fprintf(stderr, "%s\n", phi_last_error());
    else
        printf("label %g; objective %g, gap %.1e\n", label, report.objective, report.gap);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return failed;
}
