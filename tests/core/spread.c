/* What a fit takes from the spread of its columns: which are constant, and the default gamma. */
#include "support/fixtures.h"

#include <math.h>

TestSuite(spread, .timeout = 120);

enum { ROWS = 60, COLUMNS = 2 };

typedef struct table {
    double x[ROWS * COLUMNS], y[ROWS], labels[ROWS];
} table;

/* The second column takes two values in turn, and the targets follow it a little. */
static table alternating(double even, double odd)
{
    table made;
    for (int64_t i = 0; i < ROWS; i++) {
        made.x[i * COLUMNS] = sin((double)i);
        made.x[i * COLUMNS + 1] = i % 2 ? odd : even;
        made.y[i] = 2 * sin((double)i) + 0.3 * cos(5 * (double)i) + 0.1 * (double)(i % 2);
        made.labels[i] = made.y[i] + (double)(i % 2) > 0.5;
    }
    return made;
}

static phi_matrix rows_of(const table *made, phi_layout layout, phi_type type)
{
    const phi_matrix x = phi_dense_f64(made->x, ROWS, COLUMNS);
    return test_convert(&x, layout, type);
}

static phi_model_info info_of(const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    return info;
}

TestOnDevices(spread, a_column_that_only_rounding_moves_gets_no_coefficient)
{
    const table made = alternating(0.3, 0.1 + 0.2);
    const phi_matrix x = rows_of(&made, PHI_ROW_MAJOR, PHI_F64);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.standardize = 1;
    phi_context *context = test_context(device, 0);
    phi_model *model = test_fit(context, &x, made.y, 1, NULL, &options);
    const double *got = test_coefficients(model);
    ASSERT_NEAR(got[0], 1.945900, 1e-6);
    cr_assert(got[1] == 0 && info_of(model).column_scales[1] == 1);
    ASSERT_NEAR(got[2], 0.057650, 1e-6);

    options.solver = PHI_SOLVER_NEWTON;
    options.warm_start = model;
    phi_model *again = test_fit(context, &x, made.y, 1, NULL, &options);
    ASSERT_NEAR(test_coefficients(again)[0], 1.945900, 1e-6);
    phi_model_free(again);
    phi_model_free(model);
    phi_context_free(context);
}

typedef struct method {
    phi_loss loss;
    phi_solver solver;
    phi_kernel kernel;
    int64_t landmarks;
    double alpha; /* or NaN, to choose it */
} method;

static const method methods[] = {
    {PHI_LOSS_SQUARE, PHI_SOLVER_AUTO, PHI_KERNEL_NONE, 0, 0},
    {PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_AUTO, PHI_KERNEL_RBF, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_AUTO, PHI_KERNEL_NONE, 0, NAN},
    {PHI_LOSS_SQUARE, PHI_SOLVER_CHOLESKY, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_QR, PHI_KERNEL_NONE, 0, 0},
    {PHI_LOSS_SQUARE, PHI_SOLVER_EIGEN, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_DUAL_CHOLESKY, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_CG, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_LOGISTIC, PHI_SOLVER_NEWTON_CG, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_LOGISTIC, PHI_SOLVER_LBFGS, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_HINGE, PHI_SOLVER_NEWTON, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_HINGE, PHI_SOLVER_COORDINATE_DESCENT, PHI_KERNEL_NONE, 0, 1},
    {PHI_LOSS_HINGE, PHI_SOLVER_AUTO, PHI_KERNEL_LAPLACIAN, 0, 1},
    {PHI_LOSS_SQUARE, PHI_SOLVER_AUTO, PHI_KERNEL_MATERN32, 10, 1},
};
enum { METHODS_ON_A_GPU = 3 };

static double *fitted_scores(phi_context *context, const table *made, const method *way,
                             phi_layout layout, phi_type type, bool standardize)
{
    const phi_matrix x = rows_of(made, layout, type);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = way->loss;
    options.solver = way->solver;
    options.kernel = way->kernel;
    options.landmarks = way->landmarks;
    options.penalty_kind = isnan(way->alpha) ? PHI_PENALTY_AUTO : PHI_PENALTY_ALPHA;
    options.penalty = isnan(way->alpha) ? 1 : way->alpha;
    options.standardize = standardize;
    options.tolerance = 1e-10;
    const double *y = way->loss == PHI_LOSS_SQUARE ? made->y : made->labels;
    phi_model *model = test_fit(context, &x, y, 1, NULL, &options);
    double *scores = test_predict(context, model, &x, PHI_OUTPUT_SCORES);
    phi_model_free(model);
    return scores;
}

/* At the larger size the rounding is as wide as the other column's whole spread. */
static void check_as_constant(phi_context *context, const method *way, phi_type type, bool large,
                              bool standardize)
{
    const double value = !large ? 0.3 : type == PHI_F32 ? 1.7e7 : -1.7e16;
    const double next = type == PHI_F32 ? nextafterf((float)value, 1) : nextafter(value, 1);
    const table rounded = alternating(value, next), empty = alternating(0, 0);
    const double *want = fitted_scores(context, &empty, way, PHI_ROW_MAJOR, type, standardize);
    for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_CSR; layout += PHI_CSR) {
        const double *got = fitted_scores(context, &rounded, way, layout, type, standardize);
        for (int i = 0; i < ROWS; i++)
            cr_assert(fabs(got[i] - want[i]) <= 1e-4,
                      "method %td, type %d, layout %d, at %g, standardize %d: %.9g, not %.9g",
                      way - methods, type, layout, value, standardize, got[i], want[i]);
    }
}

TestOnDevices(spread, every_method_takes_such_a_column_for_constant)
{
    phi_context *context = test_context(device, 0);
    const size_t count = device == ON_CPU ? sizeof methods / sizeof *methods : METHODS_ON_A_GPU;
    for (size_t i = 0; i < count; i++)
        for (phi_type type = PHI_F64; type <= PHI_F32; type++)
            for (int form = 0; form < 4; form++)
                if (device == ON_CPU || form == 1 + (int)type)
                    check_as_constant(context, &methods[i], type, form & 1, form & 2);
    phi_context_free(context);
}

/* Standardised, a column of two values is the same whatever they are. */
Test(spread, a_signal_on_a_large_offset_is_kept)
{
    const struct {
        phi_type type;
        double even, odd;
    } signals[] = {{PHI_F64, 1.7e9, 1.7e9 + 1},
                   {PHI_F64, 1.7e12, 1.7e12 + 1},
                   {PHI_F64, 1e-30, 2e-30},
                   {PHI_F32, 1e6, 1e6 + 1},
                   {PHI_F32, 1.7e9, 1.7e9 + 3600}};
    const table plain = alternating(0, 1);
    phi_context *context = test_context(ON_CPU, 0);
    for (size_t s = 0; s < sizeof signals / sizeof *signals; s++) {
        const table far = alternating(signals[s].even, signals[s].odd);
        const phi_type type = signals[s].type;
        const double *want = fitted_scores(context, &plain, &methods[2], PHI_CSR, type, true);
        const double *got = fitted_scores(context, &far, &methods[2], PHI_CSR, type, true);
        for (int i = 0; i < ROWS; i++) ASSERT_NEAR(got[i], want[i], 1e-6);
    }
    phi_context_free(context);
}

static double accumulated_slope(const table *made, phi_type type, int64_t batch)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_accumulator *all = NULL, *part = NULL;
    ASSERT_OK(phi_accumulator_create(context, COLUMNS, 1, &all));
    ASSERT_OK(phi_accumulator_create(context, COLUMNS, 1, &part));
    for (int64_t first = 0; first < ROWS; first += batch) {
        const phi_matrix cells = phi_dense_f64(made->x + first * COLUMNS, batch, COLUMNS);
        const phi_matrix x = test_convert(&cells, PHI_ROW_MAJOR, type);
        const phi_matrix y = phi_dense_f64(made->y + first, batch, 1);
        ASSERT_OK(phi_accumulator_add(part, &x, &y, NULL));
    }
    ASSERT_OK(phi_accumulator_merge(all, part));
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.standardize = 1;
    phi_model *model = NULL;
    ASSERT_OK(phi_accumulator_solve(all, &options, &model));
    const double slope = test_coefficients(model)[1];
    phi_model_free(model);
    phi_accumulator_free(all);
    phi_accumulator_free(part);
    phi_context_free(context);
    return slope;
}

Test(spread, an_accumulator_judges_a_column_by_all_its_batches)
{
    const table wide = alternating(0.3, 0.1 + 0.2), narrow = alternating(0.3, nextafterf(0.3F, 1));
    for (int64_t batch = 1; batch <= ROWS; batch *= 6)
        if (ROWS % batch == 0)
            cr_assert(accumulated_slope(&wide, PHI_F64, batch) == 0 &&
                      accumulated_slope(&narrow, PHI_F32, batch) == 0);

    table rising = wide; /* constant but for rounding in each batch of 4 */
    for (int64_t i = 0; i < ROWS; i++) {
        rising.x[i * COLUMNS] = (float)wide.x[i * COLUMNS];
        rising.x[i * COLUMNS + 1] = 1e7 + (double)i;
    }
    const double whole = accumulated_slope(&rising, PHI_F64, ROWS);
    cr_assert(whole != 0);
    ASSERT_NEAR(accumulated_slope(&rising, PHI_F32, 4), whole, 1e-6 * fabs(whole));
}

/* ---- The default gamma */

static double gamma_of(phi_data *data, phi_fit_options options, phi_kernel kernel)
{
    phi_model *model = NULL;
    options.kernel = kernel;
    options.landmarks = 2;
    ASSERT_OK(phi_fit(data, &options, &model));
    const double gamma = info_of(model).gamma;
    phi_model_free(model);
    return gamma;
}

/* With these weights the columns' variances are 3, 0, 27, and 0 but for rounding. */
Test(spread, the_default_gamma_follows_the_weighted_variances)
{
    const double cells[] = {4, 7, 0, 0.3, 0, 7, 12, 0.1 + 0.2, 0, 7, 12, 0.3, 99, 99, 99, 99};
    const double y[] = {1, 2, 3, 4}, weights[] = {1, 2, 1, 0}, lengths[] = {1, 2, 3, 4};
    const phi_matrix dense = phi_dense_f64(cells, 4, 4),
                     csr = test_convert(&dense, PHI_CSR, PHI_F32);
    test_stream stream = {cells, y, weights, 4, 4, 1, 1, 0};
    phi_context *context = test_context(ON_CPU, 0);
    phi_data *forms[] = {test_data(context, &dense, y, 1, weights),
                         test_data(context, &csr, y, 1, weights), NULL};
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &forms[2]));
    for (int i = 0; i < 3; i++) {
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_RBF), 1.0 / 60, 1e-15);
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_POLYNOMIAL), 1.0 / 60, 1e-15);
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_LAPLACIAN), 0.25 / sqrt(15), 1e-15);
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_MATERN52), 0.25 / sqrt(15), 1e-15);
        options.standardize = 1;
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_RBF), 0.25, 0);
        options.standardize = 0;
        options.length_scales = lengths;
        options.length_scale_count = 4;
        ASSERT_NEAR(gamma_of(forms[i], options, PHI_KERNEL_RBF), 0.25, 0);
        phi_data_free(forms[i]);
    }
    phi_context_free(context);
}

TestOnDevices(spread, a_default_svm_classifies_columns_in_raw_units)
{
    enum { FITTED = 300, TESTED = 100 };
    double cells[FITTED + TESTED][2], labels[FITTED + TESTED];
    for (int i = 0; i < FITTED + TESTED; i++) {
        cells[i][0] = 3000 + 1000 * sin(i);
        cells[i][1] = 500 * cos(1.7 * i);
        labels[i] = cells[i][0] + cells[i][1] > 3000;
    }
    const phi_matrix fitted = phi_dense_f64(cells[0], FITTED, 2);
    const phi_matrix tested = phi_dense_f64(cells[FITTED], TESTED, 2);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_HINGE;
    options.kernel = PHI_KERNEL_RBF;
    phi_context *context = test_context(device, 0);
    phi_model *model = test_fit(context, &fitted, labels, 1, NULL, &options);
    const double *got = test_predict(context, model, &tested, PHI_OUTPUT_LABELS);
    int errors = 0;
    for (int i = 0; i < TESTED; i++) errors += got[i] != labels[FITTED + i];
    cr_assert_leq(errors, 5);
    phi_model_free(model);
    phi_context_free(context);
}
