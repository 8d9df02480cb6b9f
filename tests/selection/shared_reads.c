/* Searches whose folds share their reads of the rows score what separate fits do. */
#include "tables.h"

#include <math.h>

TestSuite(shared_reads, .timeout = 120);

static int32_t note_solver(const phi_progress *progress, void *used)
{
    if (progress->selecting) *(unsigned *)used |= 1U << progress->solver;
    return 0;
}

static void assert_curve_matches(phi_context *context, const table *data, phi_fit_options fixed,
                                 const phi_model *model, int64_t stride)
{
    for (int64_t i = 0; i < info_of(model).curve_length; i += stride)
        assert_matches_separate_fits(context, data, fixed, point_at(model, i), 1e-4);
}

Test(shared_reads, the_folds_of_wide_dense_rows_step_as_a_block)
{
    phi_context *context = test_context(ON_CPU, 0);
    const table data = for_loss(normal_table(900, 600, 1), PHI_LOSS_LOGISTIC);
    phi_fit_options fixed = choosing(PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE);
    fixed.tolerance = 1e-12;
    phi_fit_options options = among_powers(fixed, -2, 0, 1);
    unsigned used = 0;
    options.fold_of_row = three_folds(data.rows);
    options.progress = note_solver;
    options.progress_state = &used;
    phi_model *model = fit_table(context, &data, &options, NULL);
    cr_assert(used & 1U << PHI_SOLVER_LBFGS);
    assert_curve_matches(context, &data, fixed, model, 1);
    phi_model_free(model);
    phi_context_free(context);
}

/* Raw units and a constant column, with and without weights and an intercept. */
Test(shared_reads, a_lasso_path_on_condensed_folds_has_the_same_scores)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 4; variant++) {
        table data = normal_table(6000, 8, 2);
        scale_column(&data, 1, 30, 200);
        scale_column(&data, 2, 0, 5);
        if (variant % 2) data.weights = test_normals(data.rows, 3);
        for (int64_t i = 0; data.weights && i < data.rows; i++)
            data.weights[i] = fabs(data.weights[i]);
        phi_fit_options fixed = choosing(PHI_LOSS_SQUARE, PHI_KERNEL_NONE);
        fixed.intercept = variant < 2;
        fixed.standardize = variant == 1;
        fixed.tolerance = 1e-8;
        phi_fit_options options = fixed;
        options.penalty_kind = PHI_PENALTY_MU;
        options.penalty = 0;
        options.select_l1 = 1;
        options.fold_of_row = three_folds(data.rows);
        phi_model *model = fit_table(context, &data, &options, NULL);
        assert_curve_matches(context, &data, fixed, model, 11);
        phi_model_free(model);
    }
    phi_context_free(context);
}
