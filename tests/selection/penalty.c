/* Choosing mu on columns in raw units. */
#include "tables.h"

#include <math.h>

TestSuite(penalty, .timeout = 120);

/* Beside a column of 1e12, rounding can hold the gap of the best penalty just above 1e-6. */
static void assert_matches_wide_grid(phi_context *context, table data, phi_fit_options options,
                                     int variant)
{
    data = for_loss(data, options.loss);
    const phi_fit_options wide = among_powers(options, -8, 26, 2);
    assert_as_good(any_choice(context, &data, &options), any_choice(context, &data, &wide),
                   phi_loss_name(options.loss), variant);
}

static table timestamps(void)
{
    const table data = normal_table(200, 2, 0);
    for (int64_t i = 0; i < data.rows; i++) {
        data.x[2 * i] = 1.7e9 + 86400 * (double)i;
        data.x[2 * i + 1] = sin((double)i);
        data.y[i] = 3 * sin((double)i) + 0.1 * cos(7 * (double)i);
    }
    return data;
}

Test(penalty, a_timestamp_does_not_hide_the_other_column)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table values = timestamps(), labels = for_loss(values, PHI_LOSS_LOGISTIC);
    phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    options.folds = 5;
    cr_assert_leq(choice(context, &values, &options).risk, 0.0053);
    options = choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE);
    cr_assert_leq(choice(context, &labels, &options).error, 0.02);
    phi_context_free(context);
}

Test(penalty, every_loss_matches_a_wide_grid_on_scales_from_one_to_1e12)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 2 * (PHI_LOSS_SQUARE_MARGIN + 1); variant++) {
        table data = normal_table(80, 3, (uint64_t)variant);
        scale_column(&data, 1, 1e12, variant % 4 == 0 ? 3e12 : 0);
        scale_column(&data, 2, pow(10, variant % 13), 0);
        data.sparse = variant % 4 == 1;
        data.streamed = variant % 4 == 2;
        if (variant % 3 == 0) data.weights = test_normals(data.rows, 7);
        for (int64_t i = 0; data.weights && i < data.rows; i++)
            data.weights[i] = fmax(data.weights[i] + 1, 0);
        phi_fit_options options = choosing((phi_loss)(variant / 2), PHI_KERNEL_NONE);
        options.folds = 3;
        options.intercept = variant % 5 != 1;
        if (variant % 2) options.criterion = PHI_CRITERION_RISK;
        assert_matches_wide_grid(context, data, options, variant);
    }
    phi_context_free(context);
}

/* Every column has about the same variance, but the targets follow the difference of two. */
TestOnDevices(penalty, a_small_difference_of_large_columns_is_found)
{
    phi_context *context = test_context(device, 0);
    const table data = normal_table(24, 2, 1);
    scale_column(&data, 1, 1e5, 0);
    for (int64_t i = 0; i < data.rows; i++) data.x[2 * i] += data.x[2 * i + 1];
    phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    options.folds = 2;
    cr_assert_leq(choice(context, &data, &options).risk, 0.1);
    phi_context_free(context);
}

Test(penalty, outliers_do_not_set_the_range)
{
    phi_context *context = test_context(ON_CPU, 0);
    table data = normal_table(100, 1, 2);
    for (int64_t i = 0; i < data.rows; i++)
        if (data.x[i] > 1.5) data.x[i] = 1e9;
    assert_matches_wide_grid(context, data, choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE), 0);

    /* With as many columns as rows, these targets need a strong penalty. */
    data = normal_table(40, 30, 3);
    const phi_fit_options options = choosing(PHI_LOSS_ABSOLUTE, PHI_KERNEL_NONE);
    data.y[0] = 10;
    const double mu = choice(context, &data, &options).mu;
    data.y[0] = 1e6;
    ASSERT_NEAR(log10(choice(context, &data, &options).mu), log10(mu), 1);
    phi_context_free(context);
}

/* At every penalty that leaves the first column whole, that row's leverage rounds to 1. */
Test(penalty, a_row_alone_in_a_large_column_is_left_to_cross_validation)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(50, 2, 9);
    for (int64_t i = 0; i < data.rows; i++) data.x[2 * i + 1] = i == 7 ? 1e9 : 0;
    phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    cr_assert_leq(choice(context, &data, &options).risk, 0.1);
    const phi_fit_options listed = among_powers(options, -4, 8, 4);
    cr_assert_leq(choice(context, &data, &listed).risk, 0.1);
    options.criterion = PHI_CRITERION_LOO;
    assert_refused(context, &data, &options, PHI_ERROR_DATA, "try cross-validation");
    phi_context_free(context);
}

Test(penalty, scales_beyond_one_decomposition_are_left_to_cross_validation)
{
    phi_context *context = test_context(ON_CPU, 0);
    const phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    for (int power = 12; power <= 24; power += 4) {
        const table data = normal_table(100, 30, 10);
        scale_column(&data, 1, pow(10, power), 0);
        cr_assert_leq(choice(context, &data, &options).score, 0.1, "%d", power);
    }
    phi_context_free(context);
}

/* Coordinate descent would stall on every candidate before it handed over. */
Test(penalty, wide_sparse_rows_beside_a_timestamp_go_straight_to_newton_cg)
{
    phi_context *context = test_context(ON_CPU, 0);
    table data = for_loss(normal_table(60, 3000, 5), PHI_LOSS_LOGISTIC);
    for (int64_t i = 0; i < data.rows * data.columns; i++)
        if (i % data.columns > 1 && i % 97) data.x[i] = 0;
    data.sparse = true;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.max_passes = 1000000; /* which rules out a fit in the span of the rows */
    for (int raw = 0; raw < 2; raw++) {
        if (raw) scale_column(&data, 1, 1e7, 1.7e9);
        phi_model *model = fit_table(context, &data, &options, NULL);
        const phi_report report = test_report(model, 0);
        cr_assert_eq(report.solver, raw ? PHI_SOLVER_NEWTON_CG : PHI_SOLVER_COORDINATE_DESCENT);
        cr_assert(report.stop == PHI_STOP_CONVERGED && report.iterations <= 100);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* A column of 1e3 is already all but unpenalised, so a larger one must not change the score. */
Test(penalty, wide_rows_lose_no_small_column)
{
    static const phi_criterion criteria[] = {PHI_CRITERION_LOO, PHI_CRITERION_GCV,
                                             PHI_CRITERION_RISK};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 9; variant++) {
        phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
        options.criterion = criteria[variant % 3];
        const bool common = variant / 3 == 2; /* the large part is in every column */
        phi_curve_point chosen[2];
        for (int k = 0; k < 2; k++) {
            table data = normal_table(30, variant / 3 == 1 ? 300 : 40, 4);
            data.sparse = variant % 2 && !common;
            const double scale = k == 0 ? 1e3 : common ? 1e8 : 1e11;
            for (double *row = data.x; row < data.x + data.rows * data.columns;
                 row += data.columns) {
                for (int j = 2; j < data.columns; j++) row[j] = j % 2 ? row[j] / 10 : row[0] / 3;
                row[1] *= scale;
                for (int j = 0; common && j < data.columns; j++) row[j] += j == 1 ? 0 : row[1];
            }
            chosen[k] = choice(context, &data, &options);
        }
        cr_assert_leq(chosen[0].score, 1, "%d", variant);
        assert_as_good(chosen[1], chosen[0], "wide", variant);
    }
    phi_context_free(context);
}

/* Two columns of `scale` are noise. The others follow the targets. */
static table wide_table(int64_t rows, double scale)
{
    const table data = normal_table(rows, 260, 4);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 1; j < data.columns; j++) {
            double *cell = data.x + i * data.columns + j;
            *cell = j == 100 || j == 200 ? *cell * scale : data.y[i] + *cell;
        }
    return data;
}

TestOnDevices(penalty, wide_rows_get_the_same_fit_however_large_a_column_is)
{
    phi_context *context = test_context(device, 0);
    static const double scales[] = {1e40, 1e20, 1e40, 1e20, 1e40, 1e20, 1e40, 1e13};
    double weights[] = {1, 2, 0, 3, 1, 1, 0.5, 1, 1, 4};
    for (int variant = 0; variant < (device == ON_CPU ? 8 : 1); variant++) {
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.intercept = variant != 3;
        options.solver = variant == 4 ? PHI_SOLVER_EIGEN : PHI_SOLVER_AUTO;
        double objectives[2];
        for (int k = 0; k < 2; k++) {
            table data = wide_table(10, k == 0 ? 1e6 : scales[variant]);
            data.sparse = variant == 1;
            data.streamed = variant == 2;
            if (variant == 5) data.weights = weights;
            for (int64_t i = 0; variant == 6 && i < data.rows; i++)
                data.x[i * data.columns + 101] = data.x[i * data.columns + 100];
            phi_status status = PHI_OK;
            phi_model *model = fit_table(context, &data, &options, &status);
            cr_assert_eq(status, PHI_OK, "%d", variant);
            objectives[k] = test_report(model, 0).objective;
            phi_model_free(model);
        }
        cr_assert_leq(fabs(objectives[1] / objectives[0] - 1), 1e-9, "%d", variant);
    }
    phi_context_free(context);
}

Test(penalty, wide_rows_get_the_same_scores_however_large_a_column_is)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table mild = wide_table(20, 1e5), large = wide_table(20, 1e12),
                huge = wide_table(20, 1e20);
    phi_fit_options options = among_powers(choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE), -6, 2, 1);
    options.criterion = PHI_CRITERION_LOO;
    phi_model *right = fit_table(context, &mild, &options, NULL);
    phi_model *model = fit_table(context, &large, &options, NULL);
    for (int64_t i = 0; i < info_of(model).curve_length; i++) {
        const double score = point_at(model, i).score;
        cr_assert(isinf(score) || fabs(score / point_at(right, i).score - 1) <= 0.02);
    }
    phi_model_free(right);
    phi_model_free(model);
    options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    options.folds = 2;
    assert_as_good(choice(context, &huge, &options), choice(context, &mild, &options), "wide", 0);
    phi_context_free(context);
}

/* Folds would each need the rows' root, at every candidate. */
Test(penalty, few_sparse_rows_beside_a_large_column_are_diagonalised_once)
{
    phi_context *context = test_context(ON_CPU, 0);
    table data = normal_table(12, 5000, 5);
    scale_column(&data, 1, 1e9, 0);
    data.sparse = true;
    const phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    phi_model *model = fit_table(context, &data, &options, NULL);
    cr_assert_eq(info_of(model).criterion, PHI_CRITERION_LOO);
    phi_model_free(model);
    phi_context_free(context);
}

Test(penalty, a_covariance_that_does_not_fit_is_not_needed)
{
    phi_context *context = test_context(ON_CPU, 1 << 20);
    table data = normal_table(60, 1000, 5);
    for (int64_t i = 0; i < data.rows * data.columns; i++)
        if (i % data.columns > 1 && i % 97) data.x[i] = 0;
    for (int64_t j = 2; j < data.columns; j++) scale_column(&data, j, 0.1, 0);
    scale_column(&data, 1, 1e12, 0);
    data.sparse = true;
    const phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    cr_assert_leq(any_choice(context, &data, &options).score, 0.2);
    phi_context_free(context);
}

Test(penalty, kernels_reach_a_small_column)
{
    static const phi_kernel kernels[] = {PHI_KERNEL_RBF, PHI_KERNEL_LINEAR, PHI_KERNEL_POLYNOMIAL,
                                         PHI_KERNEL_MATERN52};
    static const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_LOGISTIC, PHI_LOSS_HINGE};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 12; variant++) {
        phi_fit_options options = choosing(losses[variant % 3], kernels[variant % 4]);
        const table data = for_loss(normal_table(60, 2, (uint64_t)variant), options.loss);
        scale_column(&data, 0, 1e3, 0);
        scale_column(&data, 1, 1e6, 0);
        options.gamma = options.kernel == PHI_KERNEL_MATERN52 ? 3e-8 : 1e-14;
        options.landmarks = variant % 5 == 0 ? 40 : 0;
        options.folds = variant == 0 || variant == 9 ? 0 : 3;
        const phi_curve_point chosen = any_choice(context, &data, &options);
        cr_assert_leq(chosen.score, options.loss == PHI_LOSS_SQUARE ? 0.2 : 0.15, "%d", variant);
    }
    phi_context_free(context);
}

Test(penalty, a_precomputed_kernel_may_have_any_scale)
{
    enum { ROWS = 60 };
    phi_context *context = test_context(ON_CPU, 0);
    const table rows = for_loss(normal_table(ROWS, 2, 6), PHI_LOSS_LOGISTIC);
    scale_column(&rows, 1, 1e4, 0);
    for (int power = -12; power <= 12; power += 24) {
        table data = normal_table(ROWS, ROWS, 0);
        data.y = rows.y;
        for (int64_t i = 0; i < ROWS; i++)
            for (int64_t j = 0; j < ROWS; j++)
                data.x[i * ROWS + j] = pow(10, power) * (rows.x[2 * i] * rows.x[2 * j] +
                                                         rows.x[2 * i + 1] * rows.x[2 * j + 1]);
        const phi_fit_options options = choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_PRECOMPUTED);
        cr_assert_leq(choice(context, &data, &options).error, 0.1, "%d", power);
    }
    phi_context_free(context);
}

/* Its products keep nothing of the column that the targets follow. */
Test(penalty, a_linear_kernel_that_loses_a_column_does_not_pass_for_converged)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = timestamps();
    phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_LINEAR);
    phi_status status = PHI_OK;
    phi_model_free(fit_table(context, &data, &options, &status));
    cr_assert_eq(status, PHI_NOT_CONVERGED);
    cr_assert_not_null(strstr(phi_last_error(), "no kernel"), "%s", phi_last_error());
    options.criterion = PHI_CRITERION_GCV;
    assert_refused(context, &data, &options, PHI_ERROR_RANGE, "no kernel");
    phi_context_free(context);
}

/* Not even a column that is the sum of the others, but for rounding, lengthens the search. */
Test(penalty, well_scaled_columns_take_few_candidates)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(200, 4, 7);
    const double *noise = test_normals(data.rows, 8);
    for (int64_t i = 0; i < data.rows; i++) {
        double *row = data.x + 4 * i;
        row[3] = (float)(row[0] + row[1] + row[2]);
        data.y[i] = data.y[i] + 2 * noise[i] > 0;
    }
    for (int kernel = 0; kernel < 2; kernel++) {
        const phi_fit_options options =
            choosing(PHI_LOSS_LOGISTIC, kernel ? PHI_KERNEL_RBF : PHI_KERNEL_NONE);
        phi_model *model = fit_table(context, &data, &options, NULL);
        cr_assert_leq(info_of(model).curve_length, 14);
        phi_model_free(model);
    }
    phi_context_free(context);
}
