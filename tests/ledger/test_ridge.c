/* What ridge asks of a GPU. */
#include "book.h"

TestSuite(ridge, .timeout = LEDGER_TIMEOUT);

enum { ROWS = 4000, COLUMNS = 300, TARGETS = 64, CELLS = ROWS * COLUMNS, ANSWERS = ROWS * TARGETS };

static phi_fit_options by_cg(void)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.solver = PHI_SOLVER_CG;
    options.tolerance = 1e-9;
    return options;
}

Test(ridge, steps_for_many_targets_are_float32_on_a_consumer_card)
{
    const phi_matrix x = phi_dense_f64(test_normals(CELLS, 1), ROWS, COLUMNS);
    const phi_fit_options options = by_cg();
    const json_t *report =
        ledger_of_fit("rtx4090", &x, test_normals(ANSWERS, 2), TARGETS, &options);
    const double pass = 4.0 * CELLS * TARGETS;
    cr_assert(ledger_figure(report, NULL, "f32_flops") >= 5 * pass);
    cr_assert(ledger_figure(report, NULL, "f64_flops") <= 4 * pass);
}

Test(ridge, steps_go_on_in_float64_where_float32_overflows)
{
    double *values = test_normals(CELLS, 1);
    for (int64_t i = 0; i < CELLS; i++) values[i] *= 1e60;
    const phi_matrix x = phi_dense_f64(values, ROWS, COLUMNS);
    phi_fit_options options = by_cg();
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = 1e120;
    phi_context *context = ledger_context("rtx4090", 0);
    phi_model *model = test_fit(context, &x, test_normals(ANSWERS, 2), TARGETS, NULL, &options);
    for (int64_t k = 0; k < TARGETS; k++) cr_assert(test_report(model, k).gap <= 1e-9);
    phi_model_free(model);
    cr_assert(ledger_figure(ledger_finish(context), NULL, "f32_flops") > 0);
}
