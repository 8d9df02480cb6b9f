/* phi_model_risk and phi_model_baseline, against scikit-learn's values and the definitions. */
#include "core/samples.h"

#include <math.h>

TestSuite(evaluate, .timeout = 120);

static phi_model *linear_model(phi_loss loss, double parameter, const double *coefficients,
                               int64_t outputs, int64_t columns, int64_t classes)
{
    const phi_matrix w = phi_dense_f64(coefficients, outputs, columns + 1);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = (const double[]){0, 1, 2, 3};
    labels.class_count = classes;
    phi_model *model = NULL;
    ASSERT_OK(phi_model_create_linear(loss, parameter, &w, &labels, &model));
    return model;
}

typedef struct figures {
    phi_evaluation model, baseline;
} figures;

/* Frees the model. */
static figures figures_of(phi_model *model, phi_data *data)
{
    figures got = {PHI_EVALUATION_INIT, PHI_EVALUATION_INIT};
    ASSERT_OK(phi_model_risk(model, data, NULL, &got.model));
    ASSERT_OK(phi_model_baseline(model, data, NULL, &got.baseline));
    phi_model_free(model);
    return got;
}

enum { FEW = 10 };
static const double few_x[FEW] = {-2, -1, -1, 0.5, 0.5, 0.5, 1, 2, 3, 50},
                    few_weights[FEW] = {1, 2, 0.5, 1, 3, 1, 0, 2, 1, 0.25};

TestOnDevices(evaluate, two_classes_score_as_in_scikit_learn)
{
    const double y[FEW] = {0, 0, 1, 0, 1, 1, 0, 1, 1, 0};
    const phi_matrix x = phi_dense_f64(few_x, FEW, 1);
    phi_context *context = test_context(device, 0);
    phi_data *data = test_data(context, &x, y, 1, few_weights);
    const double w[] = {-0.5, 0, 0.5, 0, 1, 0};
    for (int joint = 0; joint < 2; joint++) {
        const figures got =
            figures_of(linear_model(joint ? PHI_LOSS_SOFTMAX : PHI_LOSS_LOGISTIC, PHI_DEFAULT,
                                    joint ? w : w + 4, 1 + joint, 1, 2),
                       data);
        ASSERT_NEAR(got.model.auc, 0.8470588235294118, 1e-14);
        ASSERT_NEAR(got.model.log_loss, 1.1569211805683437, 1e-14);
        ASSERT_NEAR(got.model.risk, 1.4538647254807446, 1e-14);
        ASSERT_NEAR(got.model.balanced_error, 0.18039215686274512, 1e-14);
        cr_assert(got.model.predicted_classes == 2 && isnan(got.model.r2));
        ASSERT_NEAR(got.baseline.log_loss, 0.6543912549266472, 1e-14);
        ASSERT_NEAR(got.baseline.risk, got.baseline.log_loss, 1e-14);
        ASSERT_NEAR(got.baseline.error, 4.25 / 11.75, 1e-14);
        cr_assert(got.baseline.auc == 0.5 && got.baseline.balanced_error == 0.5);
    }
    /* A constant model. */
    const figures hinge = figures_of(
        linear_model(PHI_LOSS_HINGE, PHI_DEFAULT, (const double[]){0, 1}, 1, 1, 2), data);
    cr_assert(hinge.model.predicted_classes == 1 && hinge.model.auc == 0.5);
    cr_assert(isnan(hinge.model.log_loss) && isnan(hinge.baseline.log_loss));
    ASSERT_NEAR(hinge.baseline.risk, 2 * 4.25 / 11.75, 1e-14);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(evaluate, three_classes_score_as_in_scikit_learn)
{
    const double y[FEW] = {0, 0, 1, 0, 1, 2, 0, 1, 2, 2}, w[] = {-1, 0, 0, 0.6, 0.4, -0.3};
    const phi_matrix x = phi_dense_f64(few_x, FEW, 1);
    phi_context *context = test_context(device, 0);
    phi_data *data = test_data(context, &x, y, 1, few_weights);
    figures got = figures_of(linear_model(PHI_LOSS_SOFTMAX, PHI_DEFAULT, w, 3, 1, 3), data);
    ASSERT_NEAR(got.model.auc, 0.8180910405698182, 1e-14);
    ASSERT_NEAR(got.model.log_loss, 0.7446164257156658, 1e-14);
    ASSERT_NEAR(got.model.risk, got.model.log_loss, 1e-14);
    ASSERT_NEAR(got.model.balanced_error, 0.2617845117845118, 1e-14);
    ASSERT_NEAR(got.baseline.risk, 1.038671543715475, 1e-14);
    got = figures_of(linear_model(PHI_LOSS_HINGE, PHI_DEFAULT, w, 3, 1, 3), data);
    ASSERT_NEAR(got.model.auc, 0.7386971011758788, 1e-14);
    cr_assert_eq(got.model.predicted_classes, 3);
    phi_data_free(data);

    const double with_a_new_class[FEW] = {0, 0, 1, 0, 1, 2, 0, 1, 3, 2};
    data = test_data(context, &x, with_a_new_class, 1, few_weights);
    got = figures_of(linear_model(PHI_LOSS_SOFTMAX, PHI_DEFAULT, w, 3, 1, 3), data);
    cr_assert(got.model.risk == INFINITY && got.model.log_loss < 5);
    phi_data_free(data);
    phi_context_free(context);
}

/* The least mean loss of a constant, over the places where a piecewise linear one can bend. */
static double least_at_a_kink(const double *y, double low, double high, double epsilon)
{
    double least = INFINITY;
    for (int kink = 0; kink < 2 * FEW; kink++) {
        double sum = 0;
        for (int i = 0; i < FEW; i++) {
            const double r = y[i] - y[kink / 2] - (kink % 2 ? epsilon : -epsilon);
            sum += few_weights[i] * fmax(0, fmax(low * (r + epsilon), high * (r - epsilon)));
        }
        least = fmin(least, sum / 11.75);
    }
    return least;
}

TestOnDevices(evaluate, regressions_score_as_in_scikit_learn)
{
    const double y[FEW] = {-3, 0, -1, 1, 0.25, 2, 9, 2.5, 2, 40}, w[] = {0.8, 0.1};
    const phi_matrix x = phi_dense_f64(few_x, FEW, 1);
    phi_context *context = test_context(device, 0);
    phi_data *data = test_data(context, &x, y, 1, few_weights);
    figures got = figures_of(linear_model(PHI_LOSS_QUANTILE, 0.99, w, 1, 1, 0), data);
    ASSERT_NEAR(got.model.r2, 0.9815331789036366, 1e-14);
    ASSERT_NEAR(got.model.risk, 0.42376595744680845, 1e-14);
    ASSERT_NEAR(got.baseline.risk, least_at_a_kink(y, -0.01, 0.99, 0), 1e-13);
    ASSERT_NEAR(got.baseline.rmse, 5.877204661321126, 1e-13);
    cr_assert(got.baseline.r2 == 0 && isnan(got.model.auc) && got.model.predicted_classes == 0);
    got = figures_of(linear_model(PHI_LOSS_EPS_INSENSITIVE, 1.5, w, 1, 1, 0), data);
    ASSERT_NEAR(got.baseline.risk, least_at_a_kink(y, -1, 1, 1.5), 1e-13);
    got = figures_of(linear_model(PHI_LOSS_HUBER, 1, w, 1, 1, 0), data);
    ASSERT_NEAR(got.baseline.risk, 1.577127659574468, 1e-13);
    phi_data_free(data);

    const double constant[FEW] = {0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 7, 0.1, 0.1, 0.1};
    data = test_data(context, &x, constant, 1, few_weights);
    got = figures_of(linear_model(PHI_LOSS_ABSOLUTE, 0, w, 1, 1, 0), data);
    cr_assert(got.model.r2 == 0 && got.baseline.r2 == 1 && got.baseline.risk == 0);
    phi_data_free(data);
    phi_context_free(context);
}

static double auc_by_pairs(const sample *rows, const double *scores, int64_t outputs)
{
    double mean = 0;
    for (int64_t k = 0; k < outputs; k++) {
        double wins = 0, pairs = 0;
        for (int64_t i = 0; i < rows->x.rows; i++)
            for (int64_t j = 0; rows->labels[i] == (double)k && j < rows->x.rows; j++) {
                const double a = scores[i * outputs + k], b = scores[j * outputs + k];
                const double weight =
                    rows->labels[j] == (double)k ? 0 : rows->weights[i] * rows->weights[j];
                wins += weight * ((a > b) + 0.5 * (a == b));
                pairs += weight;
            }
        mean += wins / pairs / (double)outputs;
    }
    return mean;
}

/* The limit is too small to list all the rows at once. The model lacks the last class. */
TestOnDevices(evaluate, streamed_rows_in_little_memory_give_the_same_figures)
{
    enum { ROWS = 2000, COLUMNS = 2, CLASSES = 3 };
    const sample rows = make_sample(ROWS, COLUMNS, CLASSES);
    rows.labels[1] = CLASSES;
    const double *w = test_normals(CLASSES * (COLUMNS + 1), 3);
    test_stream stream = {rows.cells, rows.labels, rows.weights, ROWS, COLUMNS, 1, 300, 0};
    figures got[2];
    for (int streamed = 0; streamed < 2; streamed++) {
        phi_context *context = test_context(device, streamed ? 64 << 10 : 0);
        phi_data *data =
            streamed ? NULL : test_data(context, &rows.x, rows.labels, 1, rows.weights);
        if (streamed)
            ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
        phi_model *model = linear_model(PHI_LOSS_HINGE, PHI_DEFAULT, w, CLASSES, COLUMNS, CLASSES);
        const double *scores = test_predict(NULL, model, &rows.x, PHI_OUTPUT_SCORES);
        got[streamed] = figures_of(model, data);
        ASSERT_NEAR(got[streamed].model.auc, auc_by_pairs(&rows, scores, CLASSES), 1e-12);
        phi_data_free(data);
        phi_context_free(context);
    }
    ASSERT_NEAR(got[1].model.risk, got[0].model.risk, 1e-12);
    ASSERT_NEAR(got[1].model.balanced_error, got[0].model.balanced_error, 1e-12);
    ASSERT_NEAR(got[1].baseline.risk, got[0].baseline.risk, 1e-12);
    cr_assert_eq(got[1].baseline.balanced_error, 0.75);
}
