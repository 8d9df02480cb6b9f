/* Small inputs that have broken other solvers, and published tables. */
#include "reference.h"

#include <math.h>
#include <phirisk/io.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

TestSuite(known, .timeout = 120);

static void assert_fit(phi_context *context, const phi_matrix *x, const double *y,
                       const double *weights, int intercept, double alpha, const double *want,
                       double bound)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = intercept;
    options.penalty = alpha;
    phi_model *model = test_fit(context, x, y, 1, weights, &options);
    for (int64_t j = 0; j <= x->columns; j++)
        ASSERT_NEAR(test_coefficients(model)[j], want[j], bound);
    phi_model_free(model);
}

TestOnDevices(known, float32_far_from_the_origin)
{
    phi_context *context = test_context(device, 0);
    const float cells[] = {10000, 10001, 10002};
    const phi_matrix x = phi_dense_f32(cells, 3, 1);
    assert_fit(context, &x, (double[]){0, 1, 2}, NULL, 1, 1,
               (double[]){2.0 / 3, 1 - 10001 * 2.0 / 3}, 1e-11);
    phi_context_free(context);
}

TestOnDevices(known, more_columns_than_rows)
{
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64((double[]){1, 0, 0, 0, 2, 0}, 2, 3);
    assert_fit(context, &x, (double[]){1, 2}, NULL, 0, 1, (double[]){0.5, 0.8, 0, 0}, 1e-14);
    assert_fit(context, &x, (double[]){1, 2}, NULL, 0, 0, (double[]){1, 1, 0, 0}, 1e-14);
    phi_context_free(context);
}

TestOnDevices(known, a_weight_of_two_is_a_repeated_row)
{
    phi_context *context = test_context(device, 0);
    const double cells[] = {0, 1, 2, 2}, y[] = {0, 1, 4, 4}, weights[] = {1, 1, 2},
                 want[] = {23.0 / 15, 1.0 / 3};
    const phi_matrix dense = phi_dense_f64(cells, 3, 1),
                     sparse = test_convert(&dense, PHI_CSR, PHI_F64),
                     repeated = phi_dense_f64(cells, 4, 1);
    assert_fit(context, &dense, y, weights, 1, 1, want, 1e-14);
    assert_fit(context, &sparse, y, weights, 1, 1, want, 1e-14);
    assert_fit(context, &repeated, y, NULL, 1, 1, want, 1e-14);
    phi_context_free(context);
}

TestOnDevices(known, equal_targets_or_one_row_predict_that_value)
{
    phi_context *context = test_context(device, 0);
    const double y[] = {0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1};
    for (int64_t rows = 1; rows <= 7; rows += 3)
        for (int alpha = 0; alpha < 2; alpha++) {
            const phi_matrix x = phi_dense_f64(test_normals(21, 5), rows, 3);
            assert_fit(context, &x, y, NULL, 1, alpha, (double[]){0, 0, 0, 0.1}, 1e-16);
        }
    phi_context_free(context);
}

/* Untouched pages of the mapping are all the one page of zeros, so this takes little memory. */
Test(known, more_cells_than_32_bits_count)
{
    if (!getenv("PHIRISK_TEST_SLOW")) cr_skip_test("set PHIRISK_TEST_SLOW to run it");
    const int64_t rows = 2200000, columns = 1000;
    const size_t bytes = (size_t)(rows * columns) * sizeof(float);
    float *cells = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert_neq(cells, MAP_FAILED);
    double *y = test_allocate(rows, sizeof *y), *want = test_allocate(columns + 1, sizeof *want);
    cells[rows * columns - 1] = 1;
    y[rows - 1] = 1;
    want[columns - 1] = 0.5;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(NULL, &context));
    const phi_matrix x = phi_dense_f32(cells, rows, columns);
    assert_fit(context, &x, y, NULL, 0, 1, want, 1e-14);
    phi_context_free(context);
    munmap(cells, bytes);
}

/* Read the numbers at the start of `text`, and give how many there were. */
static int read_numbers(const char *text, double *numbers, int most)
{
    int count = 0;
    for (char *end = NULL; count < most; text = end, count++) {
        numbers[count] = strtod(text, &end);
        if (end == text) break;
    }
    return count;
}

/* A NIST file as a problem: with one predictor, its powers are the columns. */
static ridge_case read_nist(const char *name, double *certified)
{
    enum { FIRST_DATA_LINE = 61, MOST = 16 };
    char line[256];
    (void)snprintf(line, sizeof line, "nist_strd/%s.dat", name);
    FILE *file = fopen(test_data_path(line), "r");
    cr_assert_not_null(file);
    ridge_case problem = {.targets = 1,
                          .x = test_allocate(100L * MOST, sizeof(double)),
                          .y = test_allocate(100, sizeof(double))};
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        const char *text = line + strspn(line, " ");
        double values[MOST];
        if (text[0] == 'B' && read_numbers(text + 1, values, 2) == 2) {
            certified[(int)values[0]] = values[1];
            problem.intercept |= values[0] == 0;
            problem.columns = (int64_t)values[0];
        }
        const int count = number >= FIRST_DATA_LINE ? read_numbers(text, values, MOST) : 0;
        if (count < 2) continue;
        for (int j = 0; j < problem.columns; j++)
            problem.x[problem.rows * problem.columns + j] =
                count == 2 ? pow(values[1], j + 1) : values[j + 1];
        problem.y[problem.rows++] = values[0];
    }
    cr_assert_eq(fclose(file), 0);
    return problem;
}

TestOnDevices(known, nist_certified_coefficients)
{
    const struct {
        const char *name;
        double digits;
    } sets[] = {{"Norris", 9},   {"Pontius", 9},  {"NoInt1", 9},    {"NoInt2", 9},
                {"Longley", 9},  {"Filip", 7},    {"Wampler1", 14}, {"Wampler2", 9},
                {"Wampler3", 9}, {"Wampler4", 9}, {"Wampler5", 7.5}};
    (void)test_data_path("nist_strd");
    phi_context *context = test_context(device, 0);
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        double certified[16] = {0}, least = INFINITY;
        const ridge_case problem = read_nist(sets[i].name, certified);
        const phi_fit_options options = ridge_case_options(&problem, 0);
        phi_model *model = ridge_case_fit(context, &problem, &options);
        const double *got = test_coefficients(model);
        for (int64_t j = !problem.intercept; j <= problem.columns; j++) {
            const double error = fabs(got[j == 0 ? problem.columns : j - 1] / certified[j] - 1);
            cr_expect(error <= pow(10, -sets[i].digits), "%s B%d has %.1f digits", sets[i].name,
                      (int)j, -log10(error));
            least = fmin(least, -log10(error));
        }
        cr_log_info("%s: %.1f digits", sets[i].name, least);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Table 3.3 of The Elements of Statistical Learning, 2nd edition. */
Test(known, prostate_table)
{
    enum { ROWS = 97, COLUMNS = 8 };
    double x[ROWS][COLUMNS], y[ROWS], training[ROWS], testing[ROWS];
    char line[256];
    FILE *file = fopen(test_data_path("prostate/prostate.data"), "r");
    cr_assert(file && fgets(line, sizeof line, file));
    for (int i = 0; i < ROWS; i++) {
        double values[COLUMNS + 2];
        cr_assert(fgets(line, sizeof line, file) &&
                  read_numbers(line, values, COLUMNS + 2) == COLUMNS + 2);
        memcpy(x[i], values + 1, sizeof x[i]);
        y[i] = values[COLUMNS + 1];
        training[i] = strchr(line, 'T') != NULL;
        testing[i] = 1 - training[i];
    }
    cr_assert_eq(fclose(file), 0);
    for (int j = 0; j < COLUMNS; j++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < ROWS; i++) mean += x[i][j] / ROWS;
        for (int i = 0; i < ROWS; i++) variance += pow(x[i][j] - mean, 2) / (ROWS - 1);
        for (int i = 0; i < ROWS; i++) x[i][j] = (x[i][j] - mean) / sqrt(variance);
    }
    const double alphas[] = {0, 24}, test_errors[] = {0.521, 0.490}, printed = 5.1e-4;
    const double table[][COLUMNS + 1] = {
        {0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267, 2.465},
        {0.421, 0.239, -0.048, 0.162, 0.227, 0.000, 0.041, 0.132, 2.464}};
    phi_context *context = test_context(ON_CPU, 0);
    const phi_matrix rows = phi_dense_f64(x[0], ROWS, COLUMNS);
    phi_data *held_out = test_data(context, &rows, y, 1, testing);
    for (int fit = 0; fit < 2; fit++) {
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.penalty = alphas[fit];
        phi_model *model = test_fit(context, &rows, y, 1, training, &options);
        for (int j = 0; j <= COLUMNS; j++)
            ASSERT_NEAR(test_coefficients(model)[j], table[fit][j], printed);
        phi_evaluation evaluation = PHI_EVALUATION_INIT;
        ASSERT_OK(phi_model_risk(model, held_out, NULL, &evaluation));
        ASSERT_NEAR(evaluation.risk, test_errors[fit], printed);
        phi_model_free(model);
    }
    phi_data_free(held_out);
    phi_context_free(context);
}

/* The predictions at rows 0, 500 and 1000 of scikit-learn's Ridge(alpha=1), fitted on the raw
 * columns of the first 5,000 rows at most. */
Test(known, predictions_equal_scikit_learn)
{
    const struct {
        const char *file, *target;
        double predictions[3];
    } sets[] = {
        {"wine_quality/winequality-red.csv", "quality", {5.043233441, 5.181280579, 6.141233688}},
        {"wine_quality/winequality-white.csv", "quality", {5.599630356, 5.763729726, 5.542278173}},
        {"casp/CASP.csv.gz", "RMSD", {6.897632690, 9.807441856, 9.578620998}},
        {"kin40k/data.csv.gz", "9", {-0.014795734, -0.014886017, 0.027172031}}};
    (void)test_data_path(sets[0].file);
    phi_context *context = test_context(ON_CPU, 0);
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        phi_reader_options options = PHI_READER_OPTIONS_INIT;
        options.targets = &sets[i].target;
        options.target_count = 1;
        options.max_rows = 5000;
        phi_reader *reader = NULL;
        phi_reader_batch batch = PHI_READER_BATCH_INIT;
        ASSERT_OK(phi_reader_open(test_data_path(sets[i].file), &options, &reader));
        ASSERT_OK(phi_reader_next(reader, &batch));
        phi_data *data = NULL;
        phi_model *model = NULL;
        ASSERT_OK(phi_data_create(context, batch.x, batch.y, NULL, &data));
        ASSERT_OK(phi_fit(data, NULL, &model));
        const double *got = test_predict(NULL, model, batch.x, PHI_OUTPUT_LABELS);
        for (int64_t k = 0; k < 3; k++) ASSERT_NEAR(got[500 * k], sets[i].predictions[k], 1e-6);
        phi_model_free(model);
        phi_data_free(data);
        phi_reader_free(reader);
    }
    phi_context_free(context);
}
