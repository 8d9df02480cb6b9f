/* What cross-validation asks of a GPU, beside the fits themselves. */
#include "book.h"

TestSuite(selection, .timeout = LEDGER_TIMEOUT);

Test(selection, the_penalties_of_a_ridge_fold_share_one_gram_matrix)
{
    enum { ROWS = 20000, COLUMNS = 40, FOLDS = 2 };
    const phi_matrix x = phi_dense_f64(test_normals(ROWS * COLUMNS, 1), ROWS, COLUMNS);
    const double *y = test_normals(ROWS, 2);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    const double one = ledger_figure(ledger_of_fit("h100", &x, y, 1, &options), "gram", "calls");
    options.penalty_kind = PHI_PENALTY_AUTO;
    options.folds = FOLDS;
    const json_t *report = ledger_of_fit("h100", &x, y, 1, &options);
    cr_assert_gt(one, 0);
    /* One more gives the range of penalties, and one the last fit. */
    cr_assert_leq(ledger_figure(report, "gram", "calls"), (FOLDS + 2) * one);
}

static double product_flops(const phi_matrix *x, const double *y, const phi_fit_options *options)
{
    const json_t *report = ledger_of_fit("h100", x, y, 1, options);
    return ledger_figure(report, "kernel_product", "f64_flops");
}

/* A fit on landmarks reads all rows whatever is held out, so only the scoring differs. */
Test(selection, a_kernel_model_scores_only_the_rows_that_are_held_out)
{
    enum { ROWS = 4000, COLUMNS = 4 };
    const phi_matrix x = phi_dense_f64(test_normals(ROWS * COLUMNS, 1), ROWS, COLUMNS);
    const double *y = test_normals(ROWS, 2);
    int32_t *folds = test_allocate(ROWS, sizeof *folds);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_RBF;
    options.landmarks = 64;
    const double plain = product_flops(&x, y, &options);
    options.fold_of_row = folds;
    for (int i = 0; i < ROWS; i++) folds[i] = i % 2 ? 0 : -1;
    const double half = product_flops(&x, y, &options) - 2 * plain;
    for (int i = 0; i < ROWS; i++) folds[i] = i % 8 ? -1 : 0;
    const double eighth = product_flops(&x, y, &options) - 2 * plain;
    cr_assert_gt(half, 0);
    cr_assert_leq(eighth, half / 2);
}
