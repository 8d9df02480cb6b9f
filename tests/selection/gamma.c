/* Choosing gamma on columns in raw units. */
#include "tables.h"

#include <math.h>

TestSuite(gamma, .timeout = 120);

static phi_fit_options choosing_gamma(phi_loss loss, phi_kernel kernel)
{
    phi_fit_options options = choosing(loss, kernel);
    options.select_gamma = 1;
    return options;
}

/* The targets bend with the first column. The second has two levels, or is 0 but for an outlier. */
static table beside_levels(int64_t rows, bool outlier, uint64_t seed)
{
    const table data = normal_table(rows, 2, seed);
    for (int64_t i = 0; i < rows; i++) {
        data.y[i] += 2 * sin(3 * data.x[2 * i]) - 2 * data.x[2 * i];
        data.x[2 * i + 1] = 1e12 * (outlier ? i == 0 : i % 2);
    }
    return data;
}

Test(gamma, a_plateau_of_any_length_is_crossed)
{
    static const struct {
        phi_loss loss;
        phi_kernel kernel;
        phi_criterion criterion;
        int64_t landmarks;
    } cases[] = {{PHI_LOSS_SQUARE, PHI_KERNEL_RBF, PHI_CRITERION_LOO, 0},
                 {PHI_LOSS_SQUARE, PHI_KERNEL_MATERN32, PHI_CRITERION_GCV, 0},
                 {PHI_LOSS_SQUARE, PHI_KERNEL_RBF, PHI_CRITERION_LIKELIHOOD, 0},
                 {PHI_LOSS_SQUARE, PHI_KERNEL_RBF, PHI_CRITERION_RISK, 30},
                 {PHI_LOSS_HINGE, PHI_KERNEL_LAPLACIAN, PHI_CRITERION_ERROR, 0},
                 {PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF, PHI_CRITERION_RISK, 30}};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < (int)(sizeof cases / sizeof *cases); k++) {
        table data = for_loss(beside_levels(60, k % 2, (uint64_t)k), cases[k].loss);
        data.sparse = k == 2;
        data.streamed = k == 3;
        phi_fit_options options = choosing_gamma(cases[k].loss, cases[k].kernel);
        options.criterion = cases[k].criterion;
        options.landmarks = cases[k].landmarks;
        options.folds = options.criterion >= PHI_CRITERION_RISK ? 3 : 0;
        const phi_curve_point chosen = choice(context, &data, &options);
        options = among_powers(options, -6, 0, 1);
        options.select_gamma = 0;
        for (int power = -1; power <= 1; power++) {
            options.gamma = pow(10, power);
            assert_as_good(chosen, any_choice(context, &data, &options),
                           phi_kernel_name(options.kernel), k);
        }
    }
    phi_context_free(context);
}

TestOnDevices(gamma, a_fixed_penalty_gets_its_gamma_too)
{
    phi_context *context = test_context(device, 0);
    const table data = beside_levels(24, true, 1);
    phi_fit_options options = choosing_gamma(PHI_LOSS_SQUARE, PHI_KERNEL_RBF);
    options.penalty_kind = PHI_PENALTY_ALPHA;
    options.penalty = 0.01;
    ASSERT_NEAR(log10(choice(context, &data, &options).gamma), 0, 1);
    phi_context_free(context);
}

/* At the typical gamma, the powers of the large column all come before the small one. */
Test(gamma, a_small_column_is_found_far_below_the_typical_gamma)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(40, 2, 2);
    scale_column(&data, 1, 1e4, 0);
    const phi_fit_options options = choosing_gamma(PHI_LOSS_SQUARE, PHI_KERNEL_RBF);
    cr_assert_leq(any_choice(context, &data, &options).score, 0.1);
    phi_context_free(context);
}

Test(gamma, the_choice_follows_the_units_and_takes_few_trials)
{
    static const phi_kernel kernels[] = {PHI_KERNEL_RBF, PHI_KERNEL_POLYNOMIAL,
                                         PHI_KERNEL_LAPLACIAN};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 3; k++) {
        const table data = normal_table(80, 3, 3);
        for (int64_t i = 0; i < data.rows; i++) data.y[i] = sin(data.y[i]);
        const phi_fit_options options = choosing_gamma(PHI_LOSS_SQUARE, kernels[k]);
        phi_model *plain = fit_table(context, &data, &options, NULL);
        for (int j = 0; j < 3; j++) scale_column(&data, j, 1e12, 0);
        phi_model *raw = fit_table(context, &data, &options, NULL);
        const double unit = kernels[k] == PHI_KERNEL_LAPLACIAN ? 1e12 : 1e24;
        ASSERT_NEAR(info_of(raw).gamma * unit / info_of(plain).gamma, 1, 1e-9);
        cr_assert_leq(info_of(plain).curve_length, 16, "%d", k);
        phi_model_free(raw);
        phi_model_free(plain);
    }
    phi_context_free(context);
}

/* Wide rows are scored from the stored K, and standardised folds each need their own. */
Test(gamma, a_list_scores_each_pair_as_separate_fits_do)
{
    static const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_SQUARE, PHI_LOSS_LOGISTIC};
    const double gammas[] = {0.02, 0.002, 0.02};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 5; variant++) {
        const phi_loss loss = losses[variant % 3];
        table data = for_loss(normal_table(90, variant == 2 ? 3 : 200, 5), loss);
        for (int64_t i = 0; variant == 0 && i < data.rows; i += 7) data.y[i] = 2;
        data.streamed = variant == 4;
        phi_fit_options fixed = choosing(loss, PHI_KERNEL_RBF);
        fixed.standardize = variant == 3;
        fixed.tolerance = 1e-11;
        phi_fit_options options = among_powers(fixed, -4, -2, 2);
        options.select_gamma = 1;
        options.gamma_grid = gammas;
        options.gamma_grid_count = 3;
        options.fold_of_row = three_folds(data.rows);
        phi_model *model = fit_table(context, &data, &options, NULL);
        cr_assert_eq(info_of(model).curve_length, 4);
        for (int64_t i = 0; i < 4; i++) {
            const phi_curve_point point = point_at(model, i);
            ASSERT_NEAR(point.gamma, gammas[i < 2], 0);
            assert_matches_separate_fits(context, &data, fixed, point, 1e-4);
            cr_assert_leq(test_report(model, 0).score, point.score);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(gamma, a_closed_form_takes_a_list_of_any_length)
{
    enum { COUNT = 45 };
    double gammas[COUNT];
    for (int i = 0; i < COUNT; i++) gammas[i] = pow(0.8, i);
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(30, 2, 6);
    phi_fit_options fixed = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_RBF), options = fixed;
    options.select_gamma = 1;
    options.gamma_grid = gammas;
    options.gamma_grid_count = COUNT;
    phi_model *model = fit_table(context, &data, &options, NULL);
    cr_assert_eq(info_of(model).criterion, PHI_CRITERION_LOO);
    cr_assert_eq(info_of(model).curve_length, COUNT);
    for (int i = 0; i < COUNT; i++) {
        fixed.gamma = gammas[COUNT - 1 - i];
        const double alone = any_choice(context, &data, &fixed).score;
        ASSERT_NEAR(point_at(model, i).score, alone, 1e-9);
        cr_assert_leq(test_report(model, 0).score, alone + 1e-9);
    }
    phi_model_free(model);
    phi_context_free(context);
}
