/* How labels become classes, and come back. */
#include "core/samples.h"

#include <math.h>

TestSuite(labels, .timeout = 120);

enum { ROWS = 30, COLUMNS = 3 };

static phi_fit_options logistic(void)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.tolerance = 1e-14;
    return options;
}

TestOnDevices(labels, any_two_labels_in_any_order_give_the_same_scores)
{
    static const double codes[][2] = {{-1, 1}, {0, 1}, {1, 2}, {10, 50}, {-0.5, 0.25}};
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    const phi_fit_options options = logistic();
    const double *first_scores = NULL;
    for (int code = 0; code < 5; code++) {
        double cells[ROWS * COLUMNS], labels[ROWS];
        for (int i = 0; i < ROWS; i++) {
            const int from = (7 * i + code) % ROWS;
            memcpy(&cells[i * COLUMNS], &rows.cells[from * COLUMNS], sizeof(double[COLUMNS]));
            labels[i] = codes[code][rows.labels[from] > 0];
        }
        const phi_matrix x = phi_dense_f64(cells, ROWS, COLUMNS);
        phi_model *model = test_fit(context, &x, labels, 1, NULL, &options);
        const double *scores = test_predict(context, model, &rows.x, PHI_OUTPUT_SCORES);
        const double *predicted = test_predict(context, model, &rows.x, PHI_OUTPUT_LABELS);
        if (!first_scores) first_scores = scores;
        assert_all_near(scores, first_scores, ROWS, 1e-6);
        for (int i = 0; i < ROWS; i++) cr_assert_eq(predicted[i], codes[code][scores[i] > 0]);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(labels, one_class_continuous_targets_and_huge_labels_are_refused)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    double only_positive[ROWS], huge[ROWS];
    for (int i = 0; i < ROWS; i++) {
        only_positive[i] = rows.labels[i] > 0;
        huge[i] = -0x1p53 * only_positive[i];
    }
    const struct {
        const double *labels, *weights;
        const char *words;
    } cases[] = {{test_allocate(ROWS, sizeof(double)), NULL, "class"},
                 {rows.labels, only_positive, "class"},
                 {rows.weights, NULL, "continuous"},
                 {huge, NULL, "merge classes"}};
    for (int i = 0; i < 4; i++) {
        phi_data *data = test_data(context, &rows.x, cases[i].labels, 1, cases[i].weights);
        for (int kind = 0; kind < FIT_KINDS; kind++) {
            const phi_fit_options options = fit_of_kind(kind);
            phi_model *model = NULL;
            if (options.loss == PHI_LOSS_SQUARE) continue;
            ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_DATA, cases[i].words);
            cr_assert_null(model);
        }
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(labels, declared_classes_are_checked_sorted_and_kept_with_their_names)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 3);
    const phi_matrix y = phi_dense_f64(rows.labels, ROWS, 1);
    double classes[] = {2, 0, 2};
    phi_data_options declared = PHI_DATA_OPTIONS_INIT;
    declared.classes = classes;
    declared.class_count = 3;
    declared.class_names = (const char *const[]){"two", "ноль", "one"};
    phi_data *data = NULL;
    ASSERT_REFUSED(phi_data_create(context, &rows.x, &y, &declared, &data), PHI_ERROR_ARGUMENT,
                   "twice");
    classes[2] = 5;
    ASSERT_REFUSED(phi_data_create(context, &rows.x, &y, &declared, &data), PHI_ERROR_DATA,
                   "the label 1 at row");
    classes[2] = 1;
    ASSERT_OK(phi_data_create(context, &rows.x, &y, &declared, &data));
    const phi_fit_options options = logistic();
    phi_model *model = NULL;
    ASSERT_OK(phi_fit(data, &options, &model));
    phi_data_free(data);
    phi_context_free(context);

    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    cr_assert_eq(info.outputs, 3);
    for (int k = 0; k < 3; k++) cr_assert_eq(info.classes[k], k);
    cr_assert_str_eq(info.class_names[0], "ноль");
    cr_assert_str_eq(info.class_names[2], "two");
    phi_model_free(model);
}

TestOnDevices(labels, a_model_scores_data_by_its_own_classes)
{
    phi_context *context = test_context(device, 0);
    const double cells[] = {-1, 0, 2, 3}, weights[] = {1, 2, 3, 4}, slope[] = {1, 0};
    const phi_matrix x = phi_dense_f64(cells, 4, 1), w = phi_dense_f64(slope, 1, 2);
    phi_model *model = NULL;
    ASSERT_OK(phi_model_create_linear(PHI_LOSS_HINGE, PHI_DEFAULT, &w, NULL, &model));

    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    phi_data *data = test_data(context, &x, (const double[]){-1, -1, -1, -1}, 1, weights);
    ASSERT_OK(phi_model_risk(model, data, NULL, &evaluation));
    ASSERT_NEAR(evaluation.risk, 2.7, 1e-15);
    ASSERT_NEAR(evaluation.error, 0.7, 1e-15); /* a score of 0 predicts the smaller label */
    cr_assert(isnan(evaluation.rmse));
    phi_risk_options other = PHI_RISK_OPTIONS_INIT;
    other.loss = PHI_LOSS_ZERO_ONE;
    ASSERT_OK(phi_model_risk(model, data, &other, &evaluation));
    ASSERT_NEAR(evaluation.risk, 0.9, 1e-15);
    phi_data_free(data);

    data = test_data(context, &x, (const double[]){0, 0, 1, 1}, 1, NULL);
    ASSERT_REFUSED(phi_model_risk(model, data, NULL, &evaluation), PHI_ERROR_DATA, "the label 0");
    phi_data_free(data);
    phi_model_free(model);
    phi_context_free(context);
}
