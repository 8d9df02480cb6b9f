/* An optimiser of your own on phi_risk: logistic regression by minibatch gradient descent, checked
 * against the optimum that phi_fit proves. */
#include <phirisk/io.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, COLUMNS = 20, WIDTH = COLUMNS + 1, BATCH = 250, EPOCHS = 10 };

static const double mu = 1e-3;

/* The objective over some rows, and its gradient. The intercept, which comes last, is free. */
static phi_status evaluate(phi_data *data, int64_t first_row, int64_t row_count, const double *w,
                           double *objective, double *slope)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.first_row = first_row;
    options.row_count = row_count;
    const phi_matrix coefficients = phi_dense_f64(w, 1, WIDTH);
    const phi_buffer risk = phi_buffer_f64(objective, 1, 1);
    const phi_buffer gradient = phi_buffer_f64(slope, 1, WIDTH);
    const phi_status status = phi_risk(data, &options, &coefficients, &risk, &gradient);
    for (int j = 0; status == PHI_OK && j < COLUMNS; j++) {
        *objective += mu * w[j] * w[j];
        slope[j] += 2 * mu * w[j];
    }
    return status;
}

static phi_status descend(phi_data *data, double optimum)
{
    double w[WIDTH] = {0}, slope[WIDTH] = {0}, objective = 0;
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        phi_status status = PHI_OK;
        for (int64_t first = 0; status == PHI_OK && first < ROWS; first += BATCH) {
            status = evaluate(data, first, BATCH, w, &objective, slope);
            for (int j = 0; j < WIDTH; j++) w[j] -= slope[j] / epoch;
        }
        if (status == PHI_OK) status = evaluate(data, 0, PHI_ALL_ROWS, w, &objective, slope);
        if (status != PHI_OK) return status;
        printf("epoch %2d: %.1e above the optimum\n", epoch, objective - optimum);
    }
    return PHI_OK;
}

static phi_status find_optimum(phi_data *data, double *optimum)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = mu;
    options.tolerance = 1e-10;
    phi_model *model = NULL;
    phi_report report = PHI_REPORT_INIT;
    phi_status status = phi_fit(data, &options, &model);
    if (status == PHI_OK) status = phi_model_report(model, 0, &report);
    *optimum = report.objective;
    phi_model_free(model);
    return status;
}

int main(void)
{
    static float values[ROWS * COLUMNS], labels[ROWS];
    const phi_buffer new_x = phi_buffer_f32(values, ROWS, COLUMNS);
    const phi_buffer new_y = phi_buffer_f32(labels, ROWS, 1);
    const phi_matrix x = phi_dense_f32(values, ROWS, COLUMNS), y = phi_dense_f32(labels, ROWS, 1);
    phi_generate_options two_classes = PHI_GENERATE_OPTIONS_INIT;
    two_classes.classes = 2;

    phi_context *context = NULL;
    phi_data *data = NULL;
    double optimum = 0;
    phi_status status = phi_generate(&two_classes, 0, &new_x, &new_y);
    if (status == PHI_OK) status = phi_context_create(NULL, &context);
    if (status == PHI_OK) status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = find_optimum(data, &optimum);
    if (status == PHI_OK) status = descend(data, optimum);
    if (status != PHI_OK) fprintf(stderr, "%s\n", phi_last_error());
    phi_data_free(data);
    phi_context_free(context);
    return status == PHI_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
