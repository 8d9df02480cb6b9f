#include "io/files.h"

#include <math.h>

TestSuite(generate, .timeout = 60);

typedef struct sample {
    double *x, *y;
} sample;

static sample generate(const phi_generate_options *options, int64_t first, int64_t rows,
                       int64_t columns)
{
    const sample made = {test_allocate(rows * columns, sizeof(double)),
                         test_allocate(rows, sizeof(double))};
    const phi_buffer x = phi_buffer_f64(made.x, rows, columns), y = phi_buffer_f64(made.y, rows, 1);
    ASSERT_OK(phi_generate(options, first, &x, &y));
    return made;
}

static double score(const double *row, const double *w, int64_t columns)
{
    double sum = 0;
    for (int64_t j = 0; j < columns; j++) sum += row[j] * w[j];
    return sum;
}

Test(generate, a_row_depends_only_on_its_number_and_seed)
{
    phi_generate_options options = PHI_GENERATE_OPTIONS_INIT;
    const sample all = generate(&options, 0, 20000, 5);
    options.threads = 1;
    const sample tail = generate(&options, 15000, 5000, 5);
    cr_assert_arr_eq(tail.x, all.x + 15000 * 5, 5000 * 5 * sizeof(double));
    cr_assert_arr_eq(tail.y, all.y + 15000, 5000 * sizeof(double));

    float narrow[2 * 5], targets[2];
    phi_buffer x = phi_buffer_f32(narrow, 2, 5), y = phi_buffer_f32(targets, 2, 1);
    x.layout = PHI_COLUMN_MAJOR;
    ASSERT_OK(phi_generate(&options, 0, &x, &y));
    cr_assert(narrow[1] == (float)all.x[5] && targets[1] == (float)all.y[1]);

    options.seed = 1;
    cr_assert_neq(generate(&options, 0, 1, 5).x[0], all.x[0]);
}

Test(generate, columns_are_standard_normal_into_the_tail)
{
    enum { COUNT = 2000000 };
    const double *values = generate(NULL, 0, COUNT / 10, 10).x;
    for (int half = -8; half <= 8; half++) {
        const double edge = half / 2.0, want = erfc(-edge / sqrt(2)) / 2;
        int64_t below = 0;
        for (int64_t i = 0; i < COUNT; i++) below += values[i] < edge;
        ASSERT_NEAR((double)below / COUNT, want, 4 * sqrt(want * (1 - want) / COUNT));
    }
}

Test(generate, targets_follow_the_true_coefficients)
{
    enum { ROWS = 20000, COLUMNS = 4 };
    phi_generate_options options = PHI_GENERATE_OPTIONS_INIT;
    double w[COLUMNS], squares = 0;
    const phi_buffer truth = phi_buffer_f64(w, 1, COLUMNS);
    ASSERT_OK(phi_generate_truth(&options, &truth));
    ASSERT_NEAR(score(w, w, COLUMNS), 1, 1e-15);

    const sample values = generate(&options, 0, ROWS, COLUMNS);
    options.classes = 2;
    const sample signs = generate(&options, 0, ROWS, COLUMNS);
    int64_t agreeing = 0;
    for (int64_t i = 0; i < ROWS; i++) {
        squares += pow(values.y[i] - score(values.x + i * COLUMNS, w, COLUMNS), 2);
        agreeing += signs.y[i] == copysign(1, values.y[i]);
    }
    ASSERT_NEAR(sqrt(squares / ROWS), options.noise, 4 * options.noise / sqrt(2 * ROWS));
    cr_assert_eq(agreeing, ROWS);
}

Test(generate, a_class_is_the_largest_score)
{
    enum { ROWS = 100, COLUMNS = 4, CLASSES = 3 };
    const phi_generate_options options = {.size = sizeof options, .classes = CLASSES};
    double w[CLASSES][COLUMNS];
    const phi_buffer truth = phi_buffer_f64(w[0], CLASSES, COLUMNS);
    ASSERT_OK(phi_generate_truth(&options, &truth));
    const sample made = generate(&options, 0, ROWS, COLUMNS);
    for (int64_t i = 0; i < ROWS; i++) {
        const double *row = made.x + i * COLUMNS;
        for (int other = 0; other < CLASSES; other++)
            cr_assert_geq(score(row, w[(int)made.y[i] - 1], COLUMNS),
                          score(row, w[other], COLUMNS));
    }
}

Test(generate, bad_arguments_are_refused)
{
    double cells[4];
    const phi_buffer x = phi_buffer_f64(cells, 2, 1), y = phi_buffer_f64(cells + 2, 1, 1);
    phi_generate_options options = PHI_GENERATE_OPTIONS_INIT;
    ASSERT_REFUSED(phi_generate(&options, 0, &x, &y), PHI_ERROR_ARGUMENT, "y is 1 x 1");
    ASSERT_REFUSED(phi_generate(&options, -1, &y, &y), PHI_ERROR_ARGUMENT, "first_row");
    options.classes = 1;
    ASSERT_REFUSED(phi_generate(&options, 0, &y, &y), PHI_ERROR_ARGUMENT, "classes");
}
