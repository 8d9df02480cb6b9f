/* Links from held-out scores to probabilities. */
#include "tables.h"

#include <math.h>

TestSuite(probabilities, .timeout = 120);

static phi_fit_options with_link(phi_loss loss)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.probabilities = 1;
    return options;
}

/* Row-major, with a column for each class. */
static double *probabilities_of(phi_context *context, const phi_model *model, const table *data)
{
    const phi_matrix x = phi_dense_f64(data->x, data->rows, data->columns);
    double *given = test_predict(context, model, &x, PHI_OUTPUT_PROBABILITIES);
    if (info_of(model).outputs > 1) return given;
    double *both = test_allocate(2 * data->rows, sizeof *both);
    for (int64_t i = 0; i < data->rows; i++) {
        both[2 * i] = 1 - given[i];
        both[2 * i + 1] = given[i];
    }
    return both;
}

/* On new rows of `clouds`: the mean divergence from the true probabilities. */
static double excess_log_loss(phi_context *context, const phi_model *model, double distance)
{
    const int64_t classes = info_of(model).class_count;
    const table fresh = clouds(600, classes, distance, 99);
    const double *p = probabilities_of(context, model, &fresh);
    double excess = 0;
    for (int64_t i = 0; i < fresh.rows; i++) {
        double sum = 0;
        for (int64_t c = 0; c < classes; c++) sum += exp(distance * fresh.x[i * classes + c]);
        for (int64_t c = 0; c < classes; c++) {
            const double truth = exp(distance * fresh.x[i * classes + c]) / sum;
            excess += truth * log(truth / p[i * classes + c]) / (double)fresh.rows;
        }
    }
    return excess;
}

Test(probabilities, every_classifier_comes_near_the_truth_and_keeps_its_coefficients)
{
    static const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_SQUARE_MARGIN, PHI_LOSS_SOFTMAX};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 12; variant++) {
        table data = clouds(480, 2 + variant % 2, 1.5, 1);
        data.streamed = variant % 5 == 1;
        data.sparse = variant % 5 == 2;
        phi_fit_options options = with_link(losses[variant % 3]);
        options.penalty = 20; /* so that the softmax's own probabilities are too flat */
        if (variant >= 6) options.kernel = PHI_KERNEL_RBF;
        options.gamma = 0.05;
        if (variant >= 8) options.landmarks = 20;
        phi_model *linked = fit_table(context, &data, &options, NULL);
        cr_assert_leq(excess_log_loss(context, linked, 1.5), 0.03, "%d", variant);
        options.probabilities = 0;
        phi_model *plain = fit_table(context, &data, &options, NULL);
        ASSERT_NEAR(test_report(linked, 0).objective / test_report(plain, 0).objective, 1, 2e-6);
        cr_assert_null(info_of(plain).link_offsets);
        phi_model_free(plain);
        phi_model_free(linked);
    }
    phi_context_free(context);
}

Test(probabilities, the_shift_of_class_weights_is_undone)
{
    const double label = 1, weight = 10;
    phi_context *context = test_context(ON_CPU, 0);
    for (int64_t classes = 2; classes <= 3; classes++) {
        const table data = clouds(900, classes, 1.5, 2);
        phi_fit_options options = with_link(classes == 2 ? PHI_LOSS_LOGISTIC : PHI_LOSS_SOFTMAX);
        options.class_labels = &label;
        options.class_weights = &weight;
        options.class_weight_count = 1;
        for (; options.probabilities >= 0; options.probabilities--) {
            phi_model *model = fit_table(context, &data, &options, NULL);
            const double excess = excess_log_loss(context, model, 1.5);
            cr_assert(options.probabilities ? excess <= 0.02 : excess >= 0.1, "%g", excess);
            phi_model_free(model);
        }
    }
    phi_context_free(context);
}

/* The gradient of Platt's objective, on the scores of separate fits. */
TestOnDevices(probabilities, the_link_of_two_classes_is_platts)
{
    enum { ROWS = 36 };
    phi_context *context = test_context(device, 0);
    const table data = clouds(ROWS, 2, 1.5, 3);
    const phi_matrix x = phi_dense_f64(data.x, ROWS, 2);
    phi_fit_options options = with_link(PHI_LOSS_SQUARE_MARGIN), plain = options;
    options.fold_of_row = three_folds(ROWS);
    plain.probabilities = 0;
    phi_model *model = fit_table(context, &data, &options, NULL);
    const phi_model_info info = info_of(model);
    double gradient[] = {0, 0}, log_loss = 0, weights[ROWS];
    for (int fold = 0; fold < 3; fold++) {
        for (int i = 0; i < ROWS; i++) weights[i] = i % 3 != fold;
        phi_model *separate = test_fit(context, &x, data.y, 1, weights, &plain);
        const double *f = test_predict(context, separate, &x, PHI_OUTPUT_SCORES);
        for (int i = fold; i < ROWS; i += 3) {
            const double p = 1 / (1 + exp(-info.link_slope * f[i] - info.link_offsets[0]));
            const double residual = p - (data.y[i] > 0 ? 19.0 / 20 : 1.0 / 20);
            gradient[0] += residual / ROWS;
            gradient[1] += residual * f[i] / ROWS;
            log_loss -= log(data.y[i] > 0 ? p : 1 - p) / ROWS;
        }
        phi_model_free(separate);
    }
    ASSERT_NEAR(hypot(gradient[0], gradient[1]), 0, 1e-4);
    ASSERT_NEAR(point_at(model, 0).log_loss, log_loss, 1e-6);
    phi_model_free(model);
    phi_context_free(context);
}

/* The last class has `rare` rows. With two classes, one row cannot be held out. */
Test(probabilities, separable_and_tiny_classes_leave_some_doubt)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 12; variant++) {
        const int64_t classes = 2 + variant % 2, rare = (int64_t[]){1, 2, 30}[variant / 2 % 3];
        table data = clouds(30 * classes, classes, 1e3, 4);
        data.weights = test_allocate(data.rows, sizeof *data.weights);
        for (int64_t i = 0, seen = 0; i < data.rows; i++)
            data.weights[i] = data.y[i] < (double)(classes - 1) || seen++ < rare;
        const phi_fit_options options = with_link(variant < 6 ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC);
        phi_model *model = fit_table(context, &data, &options, NULL);
        const double *p = probabilities_of(context, model, &data);
        for (int64_t i = 0; i < data.rows; i++) {
            const double own = p[i * classes + (int64_t)data.y[i]];
            cr_assert(own >= 0.5 && own <= 0.999, "%d: row %d has %g", variant, (int)i, own);
        }
        cr_assert_eq(info_of(model).curve_length, classes == 2 && rare == 1 ? 0 : 1);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(probabilities, scores_that_tell_nothing_give_the_classes_shares)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = clouds(101, 2, 0, 5);
    scale_column(&data, 0, 0, 1);
    scale_column(&data, 1, 0, 0);
    for (int64_t i = 0; i < data.rows; i++) data.y[i] = i % 5 == 0;
    for (int k = 0; k < 2; k++) {
        const phi_fit_options options = with_link(k ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC);
        phi_model *model = fit_table(context, &data, &options, NULL);
        ASSERT_NEAR(probabilities_of(context, model, &data)[1], 21.0 / 101, 0.01);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Under the limit, the candidates' scores are kept a few at a time. */
Test(probabilities, a_search_gives_the_link_of_its_winner)
{
    const table data = clouds(3000, 3, 1, 6);
    for (int limited = 0; limited < 2; limited++) {
        phi_context *context = test_context(ON_CPU, limited ? 2 << 20 : 0);
        phi_fit_options fixed = with_link(PHI_LOSS_SQUARE_MARGIN);
        phi_fit_options options = among_powers(fixed, -4, 2, 1);
        options.penalty_kind = PHI_PENALTY_AUTO;
        options.criterion = PHI_CRITERION_RISK;
        phi_model *chosen = fit_table(context, &data, &options, NULL);
        fixed.penalty_kind = PHI_PENALTY_MU;
        fixed.penalty = test_report(chosen, 0).mu;
        cr_assert_lt(fixed.penalty, 0.1);
        phi_model *alone = fit_table(context, &data, &fixed, NULL);
        ASSERT_NEAR(info_of(chosen).link_slope, info_of(alone).link_slope, 1e-3);
        for (int k = 0; k < 3; k++)
            ASSERT_NEAR(info_of(chosen).link_offsets[k], info_of(alone).link_offsets[k], 1e-3);
        phi_model_free(alone);
        phi_model_free(chosen);
        phi_context_free(context);
    }
}

Test(probabilities, a_class_of_no_weight_gets_none)
{
    phi_context *context = test_context(ON_CPU, 0);
    table data = clouds(90, 3, 2, 1);
    data.weights = test_allocate(data.rows, sizeof *data.weights);
    for (int64_t i = 0; i < data.rows; i++) data.weights[i] = data.y[i] != 1;
    for (int k = 0; k < 2; k++) {
        const phi_fit_options options = with_link(k ? PHI_LOSS_HINGE : PHI_LOSS_SOFTMAX);
        phi_model *model = fit_table(context, &data, &options, NULL);
        const double *p = probabilities_of(context, model, &data);
        for (int64_t i = 0; i < data.rows; i++) ASSERT_NEAR(p[3 * i + 1], 0, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}
