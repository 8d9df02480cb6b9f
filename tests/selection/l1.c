/* Choosing l1, alone and together with mu. */
#include "tables.h"

#include <math.h>

TestSuite(l1, .timeout = 120);

static phi_fit_options choosing_l1(phi_loss loss)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.penalty = 0;
    options.select_l1 = 1;
    return options;
}

Test(l1, the_path_starts_where_the_first_column_enters_and_ends_past_the_best)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(60, 30, 1);
    double x = 0, y = 0, xy = 0;
    for (int64_t i = 0; i < data.rows; i++) {
        x += data.x[30 * i] / 60;
        y += data.y[i] / 60;
        xy += data.x[30 * i] * data.y[i] / 60;
    }
    const phi_fit_options options = choosing_l1(PHI_LOSS_SQUARE);
    phi_model *model = fit_table(context, &data, &options, NULL);
    const phi_report report = test_report(model, 0);
    cr_assert_eq(info_of(model).curve_length, 100);
    cr_assert_eq(info_of(model).criterion, PHI_CRITERION_RISK);
    ASSERT_NEAR(point_at(model, 0).l1, 2 * (xy - x * y), 1e-6);
    cr_assert_leq(point_at(model, 0).nonzero, 1);
    cr_assert_geq(point_at(model, 99).nonzero, 20);
    cr_assert(report.l1 < point_at(model, 0).l1 && report.l1 > point_at(model, 99).l1);
    cr_assert(report.nonzero >= 1 && report.nonzero <= 15 && report.mu == 0);
    ASSERT_NEAR(test_coefficients(model)[0], 2, 0.15);
    phi_model_free(model);
    phi_context_free(context);
}

static void assert_grid_matches(phi_context *context, const table *data, phi_loss loss,
                                bool with_mu)
{
    const double l1[] = {0.003, 0.1, 0.02};
    phi_fit_options fixed = choosing(loss, PHI_KERNEL_NONE);
    fixed.tolerance = 1e-10;
    phi_fit_options options = with_mu ? among_powers(fixed, -3, -1, 2) : choosing_l1(loss);
    options.tolerance = fixed.tolerance;
    options.select_l1 = 1;
    options.l1_grid = l1;
    options.l1_grid_count = 3;
    options.fold_of_row = three_folds(data->rows);
    phi_model *model = fit_table(context, data, &options, NULL);
    const phi_report report = test_report(model, 0);
    cr_assert_eq(info_of(model).curve_length, with_mu ? 6 : 3);
    int winners = 0;
    for (int64_t i = 0; i < info_of(model).curve_length; i++) {
        const phi_curve_point point = point_at(model, i);
        ASSERT_NEAR(point.l1, l1[(i + 1) % 3], 0);
        assert_matches_separate_fits(context, data, fixed, point, 1e-4);
        cr_assert_leq(report.score, point.score);
        winners += point.l1 == report.l1 && point.mu == report.mu && point.score == report.score;
    }
    cr_assert_eq(winners, 1);
    phi_model_free(model);
}

Test(l1, a_list_scores_each_value_as_separate_fits_do)
{
    static const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_LOGISTIC, PHI_LOSS_HUBER,
                                      PHI_LOSS_HINGE, PHI_LOSS_SOFTMAX};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 5; k++) {
        const bool margin = phi_loss_properties(losses[k]) & PHI_LOSS_IS_MARGIN;
        table data = margin ? clouds(90, 2 + k / 2, 1, 2) : normal_table(90, 6, 2);
        data.streamed = k == 1;
        data.sparse = k == 2;
        assert_grid_matches(context, &data, losses[k], k % 2);
    }
    phi_context_free(context);
}

/* The second target is noise. */
Test(l1, targets_share_it_and_each_gets_its_own_mu)
{
    enum { ROWS = 60, COLUMNS = 10 };
    const table data = normal_table(ROWS, COLUMNS, 3);
    double *y = test_normals(2 * (int64_t)ROWS, 4);
    for (int64_t i = 0; i < ROWS; i++) y[2 * i] = data.y[i];
    const phi_matrix x = phi_dense_f64(data.x, ROWS, COLUMNS);
    phi_fit_options options = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
    options.select_l1 = 1;
    options.folds = 3;
    phi_context *context = test_context(ON_CPU, 0);
    phi_model *model = test_fit(context, &x, y, 2, NULL, &options);
    const phi_report signal = test_report(model, 0), noise = test_report(model, 1);
    ASSERT_NEAR(signal.l1, noise.l1, 0);
    cr_assert_gt(noise.mu, 100 * signal.mu);
    cr_assert_leq(signal.score, 0.06);
    phi_model_free(model);
    phi_context_free(context);
}

/* The large column is noise, and enters nine decades before the one that matters. */
Test(l1, a_large_column_does_not_hide_the_others)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(60, 3, 5);
    scale_column(&data, 1, 1e9, 0);
    phi_fit_options options = choosing_l1(PHI_LOSS_SQUARE);
    options.folds = 3;
    cr_assert_leq(any_choice(context, &data, &options).risk, 0.06);
    phi_context_free(context);
}

TestOnDevices(l1, constant_columns_give_the_constant_model)
{
    phi_context *context = test_context(device, 0);
    const table data = normal_table(12, 2, 6);
    scale_column(&data, 0, 0, 1);
    scale_column(&data, 1, 0, 0);
    phi_fit_options options = choosing_l1(PHI_LOSS_SQUARE);
    options.folds = 2;
    const phi_curve_point chosen = choice(context, &data, &options);
    ASSERT_NEAR(chosen.nonzero, 0, 0);
    cr_assert_gt(chosen.l1, 0);
    phi_context_free(context);
}
