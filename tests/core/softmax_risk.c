/* phi_risk with the softmax. tests/backend holds its arithmetic to the reference. */
#include "core/samples.h"

#include <math.h>

TestSuite(softmax_risk, .timeout = 120);

enum { ROWS = 150, COLUMNS = 5, WIDTH = COLUMNS + 1, CLASSES = 4 };

typedef struct joint_means {
    double risk, gradient[CLASSES * WIDTH];
} joint_means;

static phi_risk_options softmax_options(void)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_SOFTMAX;
    return options;
}

static phi_status try_risk(phi_data *data, const phi_risk_options *options, const double *w,
                           int64_t classes, joint_means *found)
{
    const phi_matrix coefficients = phi_dense_f64(w, classes, WIDTH);
    const phi_buffer risk = phi_buffer_f64(&found->risk, 1, 1);
    const phi_buffer gradient = phi_buffer_f64(found->gradient, classes, WIDTH);
    return phi_risk(data, options, &coefficients, &risk, &gradient);
}

static void add_row(const sample *rows, int64_t i, const double *w, double share, joint_means *sums)
{
    double cells[WIDTH] = {[COLUMNS] = 1}, odds[CLASSES], total = 0;
    memcpy(cells, rows->cells + i * COLUMNS, COLUMNS * sizeof(double));
    for (int k = 0; k < CLASSES; k++) {
        double score = 0;
        for (int j = 0; j < WIDTH; j++) score += cells[j] * w[k * WIDTH + j];
        total += odds[k] = exp(score);
    }
    sums->risk -= share * log(odds[(int)rows->labels[i]] / total);
    for (int k = 0; k < CLASSES; k++)
        for (int j = 0; j < WIDTH; j++)
            sums->gradient[k * WIDTH + j] +=
                share * (odds[k] / total - (rows->labels[i] == k)) * cells[j];
}

static void check_risk(phi_data *data, const sample *rows, phi_risk_options options, double bound)
{
    const double *w = test_normals(CLASSES * WIDTH, 4);
    joint_means found, wanted = {0};
    ASSERT_OK(try_risk(data, &options, w, CLASSES, &found));
    const int64_t count = options.row_list ? options.row_count : ROWS - options.first_row;
    int64_t chosen[ROWS];
    double total = 0;
    for (int64_t at = 0; at < count; at++) {
        chosen[at] = options.row_list ? options.row_list[at] : options.first_row + at;
        total += rows->weights[chosen[at]];
    }
    for (int64_t at = 0; at < count; at++)
        add_row(rows, chosen[at], w, rows->weights[chosen[at]] / total, &wanted);
    assert_all_near(&found.risk, &wanted.risk, 1, bound);
    assert_all_near(found.gradient, wanted.gradient, CLASSES * WIDTH, bound);
}

static void check_choices_of_rows(phi_data *data, const sample *rows, double bound)
{
    static const int64_t list[] = {149, 0, 17, 17, 3, 42, 5, 17, 133};
    phi_risk_options options = softmax_options();
    check_risk(data, rows, options, bound);
    options.first_row = 9;
    check_risk(data, rows, options, bound);
    options.first_row = 0;
    options.row_list = list;
    options.row_count = sizeof list / sizeof *list;
    check_risk(data, rows, options, bound);
    phi_data_free(data);
}

/* The weights are beyond the range of float32. */
TestOnDevices(softmax_risk, every_layout_type_and_choice_of_rows)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, CLASSES);
    for (int i = 0; i < ROWS; i++) rows.weights[i] *= 1e60;
    for (int form = 0; form < 6; form++) {
        const phi_matrix x = test_convert(&rows.x, (phi_layout)(form / 2), (phi_type)(form % 2));
        check_choices_of_rows(test_data(context, &x, rows.labels, 1, rows.weights), &rows,
                              x.type == PHI_F32 && x.layout != PHI_CSR ? 1e-5 : 1e-13);
    }
    phi_context_free(context);
}

TestOnDevices(softmax_risk, streamed_rows_and_a_small_memory_limit)
{
    phi_context *context = test_context(device, 48 << 10);
    const sample rows = make_sample(ROWS, COLUMNS, CLASSES);
    const phi_matrix sparse = test_convert(&rows.x, PHI_CSR, PHI_F64);
    test_stream stream = {rows.cells, rows.labels, rows.weights, ROWS, COLUMNS, 1, 70, 0};
    phi_data *data = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    check_choices_of_rows(data, &rows, 1e-13);
    check_choices_of_rows(test_data(context, &sparse, rows.labels, 1, rows.weights), &rows, 1e-13);
    phi_context_free(context);
}

Test(softmax_risk, of_two_classes_is_the_logistic_loss_of_their_difference)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, rows.weights);
    double *w = test_normals(2 * WIDTH, 4), difference[WIDTH];
    for (int j = 0; j < 2 * WIDTH; j++) w[j] *= 1000;
    for (int j = 0; j < WIDTH; j++) difference[j] = w[WIDTH + j] - w[j];
    phi_risk_options options = softmax_options();
    joint_means joint, single;
    ASSERT_OK(try_risk(data, &options, w, 2, &joint));
    options.loss = PHI_LOSS_LOGISTIC;
    ASSERT_OK(try_risk(data, &options, difference, 1, &single));
    ASSERT_NEAR(joint.risk / single.risk, 1, 1e-13);
    assert_all_near(joint.gradient + WIDTH, single.gradient, WIDTH, 1e-11);
    phi_data_free(data);
    phi_context_free(context);
}

Test(softmax_risk, needs_every_class_and_gives_one_risk)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, CLASSES);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, NULL);
    const phi_matrix w = phi_dense_f64(test_normals(CLASSES * WIDTH, 4), CLASSES, WIDTH);
    phi_risk_options options = softmax_options();
    joint_means found;
    const phi_buffer risks = phi_buffer_f64(found.gradient, CLASSES, 1);
    ASSERT_REFUSED(phi_risk(data, &options, &w, &risks, NULL), PHI_ERROR_ARGUMENT, "risk");
    ASSERT_REFUSED(try_risk(data, &options, w.values, 1, &found), PHI_ERROR_ARGUMENT, "4 classes");
    options.output = 1;
    ASSERT_REFUSED(try_risk(data, &options, w.values, CLASSES, &found), PHI_ERROR_ARGUMENT,
                   "output");
    phi_data_free(data);
    phi_context_free(context);
}
