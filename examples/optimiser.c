/* An optimiser of your own on phi_risk: logistic regression by minibatch gradient descent, which
 * checks its progress with phi_certify. */
#include <phirisk/io.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, COLUMNS = 20, WIDTH = COLUMNS + 1, BATCH = 250, EPOCHS = 10 };

static const double mu = 1e-3;

/* The objective's gradient over one batch. The intercept, which comes last, is free. */
static phi_status find_gradient(phi_data *data, int64_t first_row, const double *w, double *slope)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.first_row = first_row;
    options.row_count = BATCH;
    const phi_matrix coefficients = phi_dense_f64(w, 1, WIDTH);
    const phi_buffer gradient = phi_buffer_f64(slope, 1, WIDTH);
    const phi_status status = phi_risk(data, &options, &coefficients, NULL, &gradient);
    for (int j = 0; status == PHI_OK && j < COLUMNS; j++) slope[j] += 2 * mu * w[j];
    return status;
}

/* Prove how far the coefficients are from the optimum. */
static phi_status certify(phi_data *data, const double *w, phi_report *report)
{
    phi_fit_options objective = PHI_FIT_OPTIONS_INIT;
    objective.loss = PHI_LOSS_LOGISTIC;
    objective.penalty_kind = PHI_PENALTY_MU;
    objective.penalty = mu;
    const phi_matrix coefficients = phi_dense_f64(w, 1, WIDTH);
    phi_model *model = NULL, *certified = NULL;
    phi_status status =
        phi_model_create_linear(objective.loss, PHI_DEFAULT, &coefficients, NULL, &model);
    if (status == PHI_OK) status = phi_certify(data, &objective, model, &certified);
    if (status == PHI_OK) status = phi_model_report(certified, 0, report);
    phi_model_free(certified);
    phi_model_free(model);
    return status;
}

static phi_status descend(phi_data *data)
{
    double w[WIDTH] = {0}, slope[WIDTH] = {0};
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        phi_status status = PHI_OK;
        for (int64_t first = 0; status == PHI_OK && first < ROWS; first += BATCH) {
            status = find_gradient(data, first, w, slope);
            for (int j = 0; j < WIDTH; j++) w[j] -= slope[j] / epoch;
        }
        phi_report report = PHI_REPORT_INIT;
        if (status == PHI_OK) status = certify(data, w, &report);
        if (status != PHI_OK) return status;
        printf("epoch %2d: objective %.6f, at most %.1e of it above the optimum\n", epoch,
               report.objective, report.gap);
    }
    return PHI_OK;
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
    phi_status status = phi_generate(&two_classes, 0, &new_x, &new_y);
    if (status == PHI_OK) status = phi_context_create(NULL, &context);
    if (status == PHI_OK) status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = descend(data);
    if (status != PHI_OK) fprintf(stderr, "%s\n", phi_last_error());
    phi_data_free(data);
    phi_context_free(context);
    return status == PHI_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
