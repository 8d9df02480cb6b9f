/* phi_risk through the public API. tests/backend holds each loss's arithmetic to its reference. */
#include "core/samples.h"
#include "core/scalar_math.h"

#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(risk, .timeout = 120);

enum { ROWS = 61, COLUMNS = 5, WIDTH = COLUMNS + 1, MOST_CANDIDATES = 3, LOSSES = 13 };

typedef struct means {
    double risk[MOST_CANDIDATES], gradient[MOST_CANDIDATES * WIDTH];
} means;

static phi_status try_risk(phi_data *data, const phi_risk_options *options, const double *w,
                           int64_t candidates, means *found)
{
    const phi_matrix coefficients = phi_dense_f64(w, candidates, WIDTH);
    const phi_buffer risk = phi_buffer_f64(found->risk, candidates, 1);
    const phi_buffer gradient = phi_buffer_f64(found->gradient, candidates, WIDTH);
    return phi_risk(data, options, &coefficients, &risk, &gradient);
}

/* Check candidate k against plain loops. `y` holds targets, or labels as +1 and -1. */
static void check_candidate(const sample *rows, const double *y, phi_risk_options options,
                            const double *w, const means *found, int64_t k, double bound)
{
    ASSERT_OK(phi_loss_resolve(options.loss, &options.loss_parameter));
    const phi_loss_shape loss = phi_loss_shape_of(options.loss, options.loss_parameter);
    if (options.row_count == PHI_ALL_ROWS) options.row_count = ROWS - options.first_row;
    double total = 0, risk = 0, gradient[WIDTH] = {0};
    for (int64_t at = 0; at < options.row_count; at++) {
        const int64_t i = options.row_list ? options.row_list[at] : options.first_row + at;
        const double *row = rows->cells + i * COLUMNS, weight = rows->weights[i];
        double score = w[k * WIDTH + COLUMNS];
        for (int j = 0; j < COLUMNS; j++) score += row[j] * w[k * WIDTH + j];
        const row_terms terms = loss_terms(&loss, y[i], score, 0);
        total += weight;
        risk += weight * terms.value;
        for (int j = 0; j < WIDTH; j++)
            gradient[j] -= weight * terms.dual * (j < COLUMNS ? row[j] : 1);
    }
    risk /= total;
    for (int j = 0; j < WIDTH; j++) gradient[j] /= total;
    assert_all_near(&found->risk[k], &risk, 1, bound);
    assert_all_near(&found->gradient[k * WIDTH], gradient, WIDTH, bound);
}

static void check_risk(phi_data *data, const sample *rows, phi_risk_options options, double bound)
{
    const double *w = test_normals(MOST_CANDIDATES * WIDTH, 4);
    for (int64_t candidates = 1; candidates <= MOST_CANDIDATES; candidates += 2) {
        means found;
        ASSERT_OK(try_risk(data, &options, w, candidates, &found));
        for (int64_t k = 0; k < candidates; k++)
            check_candidate(rows, rows->labels, options, w, &found, k, bound);
    }
}

static void check_choices_of_rows(phi_data *data, const sample *rows, phi_loss loss, double bound)
{
    static const int64_t list[] = {60, 0, 17, 17, 3, 42, 5, 17, 33};
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = loss;
    check_risk(data, rows, options, bound);
    options.first_row = 9;
    check_risk(data, rows, options, bound);
    options.row_count = 23;
    check_risk(data, rows, options, bound);
    options.first_row = 0;
    options.row_list = list;
    options.row_count = sizeof list / sizeof *list;
    check_risk(data, rows, options, bound);
}

TestOnDevices(risk, every_loss_layout_type_and_choice_of_rows)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    for (int form = 0; form < 6; form++) {
        const phi_matrix x = test_convert(&rows.x, (phi_layout)(form / 2), (phi_type)(form % 2));
        phi_data *data = test_data(context, &x, rows.labels, 1, rows.weights);
        /* The emulator is slow, so there each loss meets one form. */
        const int step = device == ON_EMULATOR ? 6 : 1;
        for (int loss = form % step; loss < LOSSES; loss += step)
            check_choices_of_rows(data, &rows, (phi_loss)loss, x.type == PHI_F32 ? 1e-5 : 1e-13);
        phi_risk_options exact = PHI_RISK_OPTIONS_INIT;
        exact.force_f64 = 1;
        check_risk(data, &rows, exact, 1e-13);
        phi_data_free(data);
    }
    phi_context_free(context);
}

TestOnDevices(risk, streamed_rows_with_ranges_and_lists)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    test_stream stream = {rows.cells, rows.labels, rows.weights, ROWS, COLUMNS, 1, 16, 0};
    phi_data *data = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    check_choices_of_rows(data, &rows, PHI_LOSS_LOGISTIC, 1e-13);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(risk, each_class_or_target_is_an_output)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, MOST_CANDIDATES);
    const double *w = test_normals(MOST_CANDIDATES * WIDTH, 4);
    double signs[MOST_CANDIDATES][ROWS], targets[ROWS * MOST_CANDIDATES];
    for (int i = 0; i < ROWS; i++)
        for (int k = 0; k < MOST_CANDIDATES; k++)
            targets[i * MOST_CANDIDATES + k] = signs[k][i] = rows.labels[i] == k ? 1 : -1;
    for (int margin = 0; margin < 2; margin++) {
        phi_data *data = test_data(context, &rows.x, margin ? rows.labels : targets,
                                   margin ? 1 : MOST_CANDIDATES, rows.weights);
        phi_risk_options options = PHI_RISK_OPTIONS_INIT;
        options.loss = margin ? PHI_LOSS_SMOOTHED_HINGE : PHI_LOSS_HUBER;
        options.loss_parameter = 0.5;
        means found;
        ASSERT_OK(try_risk(data, &options, w, MOST_CANDIDATES, &found));
        for (int k = 0; k < MOST_CANDIDATES; k++)
            check_candidate(&rows, signs[k], options, w, &found, k, 1e-13);
        ASSERT_REFUSED(try_risk(data, &options, w, 2, &found), PHI_ERROR_ARGUMENT, "3 outputs");
        options.output = 2;
        ASSERT_OK(try_risk(data, &options, w, 2, &found));
        for (int k = 0; k < 2; k++) check_candidate(&rows, signs[2], options, w, &found, k, 1e-13);
        phi_data_free(data);
    }
    phi_context_free(context);
}

TestOnDevices(risk, either_output_alone_in_any_form)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, NULL);
    const double *w = rows.cells;
    means both;
    ASSERT_OK(try_risk(data, NULL, w, 2, &both));

    const phi_matrix plain = phi_dense_f64(w, 2, WIDTH);
    const phi_matrix coefficients = test_convert(&plain, PHI_COLUMN_MAJOR, PHI_F32);
    float risks[2], padded[WIDTH][3] = {{0}};
    const phi_buffer risk = phi_buffer_f32(risks, 2, 1);
    phi_buffer gradient = phi_buffer_f32(padded[0], 2, WIDTH);
    gradient.layout = PHI_COLUMN_MAJOR;
    gradient.stride = 3;
    ASSERT_OK(phi_risk(data, NULL, &coefficients, &risk, NULL));
    ASSERT_OK(phi_risk(data, NULL, &coefficients, NULL, &gradient));
    for (int k = 0; k < 2; k++) cr_assert_eq(risks[k], (float)both.risk[k]);
    for (int j = 0; j < WIDTH; j++)
        for (int k = 0; k < 3; k++)
            cr_assert_eq(padded[j][k], k < 2 ? (float)both.gradient[k * WIDTH + j] : 0);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(risk, bad_choices_of_rows_are_refused)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, rows.weights);
    static const int64_t list[] = {3, 10, ROWS};
    static const struct {
        int64_t first, count;
        const int64_t *list;
        phi_status status;
        const char *words;
    } cases[] = {{-1, 2, NULL, PHI_ERROR_ARGUMENT, "range"},
                 {ROWS - 1, 2, NULL, PHI_ERROR_ARGUMENT, "range"},
                 {1, INT64_MAX, NULL, PHI_ERROR_ARGUMENT, "range"},
                 {0, 0, NULL, PHI_ERROR_ARGUMENT, "no rows"},
                 {0, PHI_ALL_ROWS, list, PHI_ERROR_ARGUMENT, "row_count"},
                 {0, 3, list, PHI_ERROR_ARGUMENT, "row_list[2] is 61"},
                 {0, 2, list, PHI_ERROR_DATA, "no weight"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        phi_risk_options options = PHI_RISK_OPTIONS_INIT;
        options.first_row = cases[i].first;
        options.row_count = cases[i].count;
        options.row_list = cases[i].list;
        means found;
        ASSERT_REFUSED(try_risk(data, &options, rows.cells, 1, &found), cases[i].status,
                       cases[i].words);
    }
    check_risk(data, &rows, PHI_RISK_OPTIONS_INIT, 1e-13);
    phi_data_free(data);
    phi_context_free(context);
}

/* A line of the oracle: loss, parameter, margin or residual, value, and derivative in that. */
static void check_oracle_line(phi_data *data, char *line)
{
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    const char *name = strsep(&line, ",");
    while (strcmp(phi_loss_name(options.loss), name) != 0) options.loss++;
    options.loss_parameter = strtod(strsep(&line, ","), NULL);
    const double sign = phi_loss_properties(options.loss) & PHI_LOSS_IS_MARGIN ? 1 : -1;
    const double w[WIDTH] = {sign * strtod(strsep(&line, ","), NULL)};
    const double value = strtod(strsep(&line, ","), NULL), slope = sign * strtod(line, NULL);
    means found;
    ASSERT_OK(try_risk(data, &options, w, 1, &found));
    ASSERT_NEAR(found.risk[0], value, 8 * DBL_EPSILON * fabs(value));
    ASSERT_NEAR(found.gradient[0], slope, 8 * DBL_EPSILON * fabs(slope));
}

TestOnDevices(risk, one_row_gives_the_oracles_values)
{
    phi_context *context = test_context(device, 0);
    const double row[COLUMNS] = {1}, classes[] = {-1, 0}; /* so 0 is target and positive label */
    const phi_matrix x = phi_dense_f64(row, 1, COLUMNS), y = phi_dense_f64(&classes[1], 1, 1);
    phi_data_options declared = PHI_DATA_OPTIONS_INIT;
    declared.classes = classes;
    declared.class_count = 2;
    phi_data *data = NULL;
    ASSERT_OK(phi_data_create(context, &x, &y, &declared, &data));

    char text[PATH_MAX], extreme[] = "logistic,,-1000,1000,-1";
    snprintf(text, sizeof text, "%s/tests/oracle/loss_values.csv",
             getenv("PHIRISK_TEST_SOURCE_DIR"));
    FILE *file = fopen(text, "r");
    cr_assert_not_null(file);
    int lines = 0;
    while (fgets(text, sizeof text, file))
        if (lines++ > 0) check_oracle_line(data, text);
    fclose(file);
    cr_assert_gt(lines, 200);
    check_oracle_line(data, extreme);
    phi_data_free(data);
    phi_context_free(context);
}
