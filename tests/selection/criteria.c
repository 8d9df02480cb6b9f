/* The figures of a held-out curve, and choosing by each of them. */
#include "tables.h"

#include <math.h>

TestSuite(criteria, .timeout = 120);

static double score_by(phi_criterion criterion, phi_curve_point point)
{
    switch (criterion) {
    case PHI_CRITERION_AUC: return 1 - point.auc;
    case PHI_CRITERION_LOG_LOSS: return point.log_loss;
    case PHI_CRITERION_BALANCED_ERROR: return point.balanced_error;
    default: return 1 - point.r2;
    }
}

Test(criteria, each_is_the_mean_over_the_folds_and_the_least_wins)
{
    static const struct {
        phi_criterion criterion;
        phi_loss loss;
        int64_t classes;
    } cases[] = {{PHI_CRITERION_AUC, PHI_LOSS_HINGE, 2},
                 {PHI_CRITERION_AUC, PHI_LOSS_SQUARED_HINGE, 3},
                 {PHI_CRITERION_LOG_LOSS, PHI_LOSS_LOGISTIC, 2},
                 {PHI_CRITERION_LOG_LOSS, PHI_LOSS_SOFTMAX, 4},
                 {PHI_CRITERION_BALANCED_ERROR, PHI_LOSS_LOGISTIC, 3},
                 {PHI_CRITERION_BALANCED_ERROR, PHI_LOSS_SOFTMAX, 2},
                 {PHI_CRITERION_R2, PHI_LOSS_SQUARE, 0},
                 {PHI_CRITERION_R2, PHI_LOSS_QUANTILE, 0}};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < (int)(sizeof cases / sizeof *cases); k++) {
        table data =
            cases[k].classes ? clouds(100, cases[k].classes, 1.5, 1) : normal_table(100, 3, 1);
        data.weights = test_normals(data.rows, 2);
        for (int64_t i = 0; i < data.rows; i++) data.weights[i] = fmax(data.weights[i] + 1, 0);
        data.streamed = k % 3 == 0;
        data.sparse = k % 3 == 1;
        phi_fit_options fixed = choosing(cases[k].loss, PHI_KERNEL_NONE);
        fixed.tolerance = 1e-12;
        phi_fit_options options = among_powers(fixed, -3, -1, 1);
        options.criterion = cases[k].criterion;
        options.fold_of_row = three_folds(data.rows);
        phi_model *model = fit_table(context, &data, &options, NULL);
        double least = INFINITY;
        for (int64_t i = 0; i < 3; i++) {
            const phi_curve_point point = point_at(model, i);
            assert_matches_separate_fits(context, &data, fixed, point, 1e-4);
            ASSERT_NEAR(point.score, score_by(options.criterion, point), 0);
            cr_assert_gt(point.standard_error, 0);
            least = fmin(least, point.score);
        }
        ASSERT_NEAR(test_report(model, 0).score, least, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Two positive rows leave three of five folds with one class. */
Test(criteria, folds_that_do_not_define_one_are_passed_over)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(20, 1, 3);
    for (int64_t i = 0; i < data.rows; i++) {
        data.y[i] = i < 2;
        data.x[i] += 10 * data.y[i];
    }
    phi_fit_options options = among_powers(choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE), -2, 0, 2);
    options.criterion = PHI_CRITERION_AUC;
    ASSERT_NEAR(choice(context, &data, &options).auc, 1, 0);
    options.folds = data.rows;
    assert_refused(context, &data, &options, PHI_ERROR_DATA, "no fold defines the criterion auc");
    options.loss = PHI_LOSS_SQUARE;
    options.criterion = PHI_CRITERION_R2;
    assert_refused(context, &data, &options, PHI_ERROR_DATA, "no fold defines the criterion r2");
    phi_context_free(context);
}

Test(criteria, log_loss_needs_probabilities)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = clouds(90, 2, 2, 4);
    phi_fit_options options = among_powers(choosing(PHI_LOSS_HINGE, PHI_KERNEL_NONE), -3, 1, 2);
    options.criterion = PHI_CRITERION_LOG_LOSS;
    assert_refused(context, &data, &options, PHI_ERROR_UNSUPPORTED, "needs probabilities");
    cr_assert(test_suggests(PHI_OPTION_PROBABILITIES));
    options.probabilities = 1;
    const phi_curve_point chosen = choice(context, &data, &options);
    ASSERT_NEAR(chosen.score, chosen.log_loss, 0);
    ASSERT_NEAR(chosen.log_loss, 0.2, 0.1); /* that of the true probabilities is 0.19 */
    phi_context_free(context);
}

Test(criteria, the_library_finds_the_penalty_of_a_softmax_and_of_a_quantile)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 4; variant++) {
        const bool softmax = variant < 2;
        const table data = softmax ? clouds(90, 2 + 2 * variant, 2, 5) : normal_table(90, 20, 5);
        scale_column(&data, 0, 1e-3, 0);
        phi_fit_options options =
            choosing(softmax ? PHI_LOSS_SOFTMAX : PHI_LOSS_QUANTILE, PHI_KERNEL_NONE);
        if (!softmax) options.loss_parameter = variant == 2 ? 0.05 : 0.9;
        options.criterion = PHI_CRITERION_RISK;
        options.folds = 3;
        const phi_fit_options wide = among_powers(options, -12, 2, 1);
        assert_as_good(choice(context, &data, &options), any_choice(context, &data, &wide),
                       phi_loss_name(options.loss), variant);
    }
    phi_context_free(context);
}
