/* phi_predict, with a context and without. */
#include "core/model.h"
#include "core/samples.h"
#include "support/allocations.h"

#include <math.h>

TestSuite(predict, .timeout = 120);

enum { ROWS = 24, COLUMNS = 3 };

static phi_model *linear_model(phi_loss loss, const double *coefficients, int64_t columns)
{
    const phi_matrix w = phi_dense_f64(coefficients, 1, columns + 1);
    phi_model *model = NULL;
    ASSERT_OK(phi_model_create_linear(loss, PHI_DEFAULT, &w, NULL, &model));
    return model;
}

Test(predict, one_row_through_a_linear_model_allocates_nothing)
{
    enum { WIDE = 5000 };
    const sample row = make_sample(1, WIDE, 2);
    const double *w = test_normals(WIDE + 1, 5);
    double score = w[WIDE], got = 0;
    for (int j = 0; j < WIDE; j++) score += w[j] * row.cells[j];
    allocations_watch(0, NULL);
    phi_model *model = linear_model(PHI_LOSS_LOGISTIC, w, WIDE);
    const int64_t for_the_model = allocations_stop().asked;
    cr_assert_gt(for_the_model, 0);
    const double wanted[] = {copysign(1, score), score, 1 / (1 + exp(-score))};
    const phi_buffer out = phi_buffer_f64(&got, 1, 1);
    int32_t starts[] = {0, WIDE}, ascending[WIDE];
    for (int j = 0; j < WIDE; j++) ascending[j] = j;
    for (int form = 0; form < 6; form++) {
        phi_matrix x = test_convert(&row.x, (phi_layout)(form / 2 % 2), (phi_type)(form % 2));
        if (form >= 4) x = phi_csr(x.type, x.values, PHI_I32, starts, ascending, 1, WIDE);
        for (phi_output output = 0; output <= PHI_OUTPUT_PROBABILITIES; output++) {
            allocations_watch(0, NULL);
            const phi_status status = phi_predict(NULL, model, &x, output, &out);
            const int64_t made = allocations_stop().asked;
            ASSERT_OK(status);
            cr_assert_eq(made, 0, "form %d, output %d", form, output);
            ASSERT_NEAR(got, wanted[output], 1e-11);
        }
    }
    phi_model_free(model);
    model = linear_model(PHI_LOSS_HINGE, w, WIDE);
    model->link_slope = 0.01;
    model->link_offsets = (double[]){0.5};
    allocations_watch(0, NULL);
    const phi_status status = phi_predict(NULL, model, &row.x, PHI_OUTPUT_PROBABILITIES, &out);
    cr_assert(allocations_stop().asked == 0 && status == PHI_OK);
    ASSERT_NEAR(got, 1 / (1 + exp(-0.01 * score - 0.5)), 1e-11);
    phi_model_free(model);
}

TestOnDevices(predict, every_form_of_rows_gives_what_no_context_gives)
{
    phi_context *cpu = test_context(ON_CPU, 0), *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 3);
    for (int kind = 0; kind < FIT_KINDS; kind++) {
        const phi_fit_options options = fit_of_kind(kind);
        const int outputs = options.loss == PHI_LOSS_SQUARE ? 1 : 3;
        phi_model *model = test_fit(cpu, &rows.x, rows.labels, 1, rows.weights, &options);
        const double *wanted = test_predict(NULL, model, &rows.x, PHI_OUTPUT_SCORES);
        for (int form = 0; form < 6; form++) {
            const phi_matrix x =
                test_convert(&rows.x, (phi_layout)(form / 2), (phi_type)(form % 2));
            assert_all_near(test_predict(context, model, &x, PHI_OUTPUT_SCORES), wanted,
                            ROWS * outputs, 1e-11);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
    phi_context_free(cpu);
}

TestOnDevices(predict, each_loss_has_its_own_link_or_says_that_it_has_none)
{
    phi_context *context = test_context(device, 0);
    const double scores[] = {-1000, 0, 0.5}, identity[] = {1, 0};
    const phi_matrix x = phi_dense_f64(scores, 3, 1);
    const struct {
        phi_loss loss;
        double at_a_half;
    } links[] = {{PHI_LOSS_LOGISTIC, 1 / (1 + exp(-0.5))},
                 {PHI_LOSS_EXPONENTIAL, 1 / (1 + exp(-1))},
                 {PHI_LOSS_SQUARE_MARGIN, 0.75},
                 {PHI_LOSS_SQUARED_HINGE, 0.75},
                 {PHI_LOSS_SMOOTHED_HINGE, 2.0 / 3}};
    for (int i = 0; i < 5; i++) {
        phi_model *model = linear_model(links[i].loss, identity, 1);
        assert_all_near(test_predict(context, model, &x, PHI_OUTPUT_PROBABILITIES),
                        (const double[]){0, 0.5, links[i].at_a_half}, 3, 1e-15);
        phi_model_free(model);
    }
    phi_model *hinge = linear_model(PHI_LOSS_HINGE, identity, 1);
    const phi_buffer out = phi_buffer_f64(test_allocate(3, sizeof(double)), 3, 1);
    ASSERT_REFUSED(phi_predict(context, hinge, &x, PHI_OUTPUT_PROBABILITIES, &out),
                   PHI_ERROR_UNSUPPORTED, "hinge loss gives no probabilities");
    ASSERT_REFUSED(phi_predict(context, hinge, &x, PHI_OUTPUT_VARIANCE, &out),
                   PHI_ERROR_UNSUPPORTED, "exact kernel ridge");
    phi_model_free(hinge);
    phi_context_free(context);
}

static phi_model *class_model(phi_loss loss, const double *coefficients, int64_t outputs)
{
    const phi_matrix w = phi_dense_f64(coefficients, outputs, 2);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = (const double[]){3, 5, 8};
    labels.class_count = outputs == 1 ? 2 : outputs;
    phi_model *model = NULL;
    ASSERT_OK(phi_model_create_linear(loss, PHI_DEFAULT, &w, &labels, &model));
    return model;
}

static void check_classes(phi_context *context, phi_model *model, const double *labels,
                          const double *probabilities)
{
    const phi_matrix x = phi_dense_f64((const double[]){1, 5000}, 2, 1);
    assert_all_near(test_predict(context, model, &x, PHI_OUTPUT_LABELS), labels, 2, 0);
    assert_all_near(test_predict(context, model, &x, PHI_OUTPUT_PROBABILITIES), probabilities,
                    2 * model->outputs, 1e-15);
    phi_model_free(model);
}

TestOnDevices(predict, a_softmax_has_a_probability_for_each_class)
{
    phi_context *context = test_context(device, 0);
    const double w[] = {0, log(3), log(2), 0, 0, 0};
    check_classes(context, class_model(PHI_LOSS_SOFTMAX, w, 2), (const double[]){3, 5},
                  (const double[]){0.6, 0.4, 0, 1});
    check_classes(context, class_model(PHI_LOSS_SOFTMAX, w, 3), (const double[]){3, 5},
                  (const double[]){0.5, 1.0 / 3, 1.0 / 6, 0, 1, 0});
    phi_context_free(context);
}

TestOnDevices(predict, labels_and_probabilities_follow_a_link_and_scores_do_not)
{
    phi_context *context = test_context(device, 0);
    const double w[] = {log(2), 0, 0, 0, 0, 0}, one = 1;
    const phi_matrix x = phi_dense_f64(&one, 1, 1);
    for (int64_t outputs = 1; outputs <= 3; outputs += 2) {
        phi_model *model = class_model(PHI_LOSS_HINGE, w, outputs);
        model->link_slope = 2;
        model->link_offsets = (double[]){-log(16), 0, -log(4)};
        cr_assert_eq(test_predict(context, model, &x, PHI_OUTPUT_SCORES)[0], log(2));
        if (outputs == 1)
            check_classes(context, model, (const double[]){3, 5}, (const double[]){0.2, 1});
        else
            check_classes(context, model, (const double[]){5, 3},
                          (const double[]){1.0 / 6, 2.0 / 3, 1.0 / 6, 1, 0, 0});
    }
    phi_context_free(context);
}

TestOnDevices(predict, bad_rows_and_shapes_are_refused)
{
    phi_context *context = test_context(device, 0);
    const double cells[] = {1, 2, 3, NAN};
    phi_model *model = linear_model(PHI_LOSS_SQUARE, cells, 2);
    double values[2] = {0};
    const phi_buffer one = phi_buffer_f64(values, 1, 1), two = phi_buffer_f64(values, 2, 1);
    const phi_matrix row = phi_dense_f64(cells, 1, 2), wide = phi_dense_f64(cells, 1, 3);
    const phi_matrix with_nan = phi_dense_f64(cells, 2, 2);
    ASSERT_REFUSED(phi_predict(context, model, &wide, PHI_OUTPUT_SCORES, &one), PHI_ERROR_ARGUMENT,
                   "x has 3 columns, and the model has 2");
    ASSERT_REFUSED(phi_predict(context, model, &row, PHI_OUTPUT_SCORES, &two), PHI_ERROR_ARGUMENT,
                   "out is 2 x 1");
    ASSERT_REFUSED(phi_predict(context, model, &with_nan, PHI_OUTPUT_SCORES, &two), PHI_ERROR_DATA,
                   "row 1, column 1");
    ASSERT_OK(phi_predict(context, model, &row, PHI_OUTPUT_SCORES, &one));
    cr_assert_eq(values[0], 8);
    phi_model_free(model);
    phi_context_free(context);
}

Test(predict, labels_that_float32_would_change_are_refused)
{
    const double pairs[][2] = {{0.1, 0.7}, {1, 16777216}, {1, 20260101}, {0.5, 0.5 + 1e-12}};
    const double identity[] = {1, 0};
    const phi_matrix w = phi_dense_f64(identity, 1, 2), x = phi_dense_f64(identity, 1, 1);
    float label = 0;
    const phi_buffer out = phi_buffer_f32(&label, 1, 1);
    for (int i = 0; i < 4; i++) {
        phi_data_options labels = PHI_DATA_OPTIONS_INIT;
        labels.classes = pairs[i];
        labels.class_count = 2;
        phi_model *model = NULL;
        ASSERT_OK(phi_model_create_linear(PHI_LOSS_HINGE, PHI_DEFAULT, &w, &labels, &model));
        const phi_status status = phi_predict(NULL, model, &x, PHI_OUTPUT_LABELS, &out);
        if (i < 2)
            cr_assert(status == PHI_OK && label == (float)pairs[i][1]);
        else
            ASSERT_REFUSED(status, PHI_ERROR_RANGE, "cannot hold the label");
        phi_model_free(model);
    }
}
