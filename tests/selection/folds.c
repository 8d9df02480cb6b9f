/* A candidate's score is its own, whatever the classes and the other candidates. */
#include "tables.h"

#include <math.h>

TestSuite(folds, .timeout = 120);

/* Twenty rows of class 0, twenty of class 1, and `rare` of class 2. */
static table with_rare_class(int64_t rare)
{
    const table data = normal_table(40 + rare, 2, 0);
    for (int64_t i = 0; i < data.rows; i++) {
        data.y[i] = (i >= 20) + (i >= 40);
        data.x[2 * i] = sin((double)i) + data.y[i];
        data.x[2 * i + 1] = cos(3 * (double)i);
    }
    return data;
}

/* The score of C = 1 must be the same alone and among others. */
static void assert_list_is_idle(phi_context *context, const table *data, phi_fit_options options,
                                double bound)
{
    options.grid_kind = PHI_PENALTY_C;
    options.criterion = PHI_CRITERION_RISK;
    options = among_powers(options, 0, 0, 1);
    const double alone = any_choice(context, data, &options).score;
    options = among_powers(options, -4, 2, 2);
    phi_model *model = fit_table(context, data, &options, NULL);
    ASSERT_NEAR(point_at(model, 2).score, alone, bound * alone);
    phi_model_free(model);
}

Test(folds, a_class_of_one_row_leaves_a_score_its_own)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = with_rare_class(1);
    for (int loss = PHI_LOSS_HINGE; loss <= PHI_LOSS_SQUARE_MARGIN; loss++) {
        for (int kind = 0; kind < 3; kind++) {
            phi_fit_options options =
                choosing((phi_loss)loss, kind ? PHI_KERNEL_RBF : PHI_KERNEL_NONE);
            options.landmarks = kind == 2 ? 10 : 0;
            options.folds = 5;
            options.tolerance = 1e-10;
            assert_list_is_idle(context, &data, options, 1e-4);
        }
    }
    phi_context_free(context);
}

Test(folds, a_fit_that_is_cut_short_leaves_a_score_its_own)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = with_rare_class(0);
    phi_fit_options options = choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE);
    options.max_passes = 2;
    assert_list_is_idle(context, &data, options, 0);
    phi_context_free(context);
}

/* With a fold for each row, the rare row's own fold is left with nothing to score. */
Test(folds, a_class_in_one_fold_is_scored_as_if_it_were_in_none)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int rare = 1; rare <= 2; rare++) {
        const table data = with_rare_class(rare);
        int32_t folds[42];
        for (int i = 0; i < data.rows; i++) folds[i] = rare == 1 ? 40 - i : i < 40 ? i % 3 : 1;
        phi_fit_options options =
            among_powers(choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE), -2, -2, 1);
        options.fold_of_row = folds;
        phi_model *model = fit_table(context, &data, &options, NULL);
        cr_assert_eq(info_of(model).unscored_class_count, 1);
        cr_assert_eq(info_of(model).unscored_classes[0], 2);
        for (int i = 0; i < data.rows; i++) folds[i] = i < 40 ? folds[i] - (rare == 1) : -1;
        const phi_curve_point spared = choice(context, &data, &options);
        ASSERT_NEAR(point_at(model, 0).risk, spared.risk, 0);
        ASSERT_NEAR(point_at(model, 0).standard_error, spared.standard_error, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* One fold in five would hold out the large class alone, which a constant gets right. */
Test(folds, landmarks_hold_out_every_class)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = normal_table(44, 1, 1);
    for (int64_t i = 0; i < data.rows; i++) {
        data.y[i] = i >= 41;
        data.x[i] = data.x[i] / 4 + 3 * data.y[i];
    }
    phi_fit_options options = choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF);
    options.landmarks = 44;
    phi_model *model = fit_table(context, &data, &options, NULL);
    ASSERT_NEAR(point_at(model, 0).error, 3.0 / 44, 1e-12);
    ASSERT_NEAR(test_report(model, 0).score, 0, 0);
    phi_model_free(model);
    phi_context_free(context);
}
