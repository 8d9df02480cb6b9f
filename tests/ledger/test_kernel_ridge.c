/* What exact and Nystrom fits ask of a GPU. */
#include "book.h"
#include "solvers/select/search.h"

#include <math.h>

TestSuite(kernel_ridge, .timeout = LEDGER_TIMEOUT);

enum { MEBIBYTE = 1 << 20 };

static phi_fit_options rbf_options(int64_t columns, int64_t landmarks)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_RBF;
    options.gamma = 1 / (double)columns;
    options.landmarks = landmarks;
    return options;
}

static phi_matrix normal_rows(int64_t rows, int64_t columns)
{
    return phi_dense_f64(test_normals(rows * columns, 1), rows, columns);
}

/* The report of a fit on the RTX 4090, whose objective must be the CPU's. */
static const json_t *fit_on_rtx4090(int64_t limit, const phi_matrix *x, int64_t targets,
                                    const phi_fit_options *options, phi_report *report)
{
    const double *y = test_normals(x->rows * targets, 2);
    phi_context *cpu = test_context(ON_CPU, 0), *gpu = ledger_context("rtx4090", limit);
    phi_model *expected = test_fit(cpu, x, y, targets, NULL, options);
    phi_model *model = test_fit(gpu, x, y, targets, NULL, options);
    *report = test_report(model, 0);
    ASSERT_NEAR(report->objective, test_report(expected, 0).objective, 1e-6 * report->objective);
    phi_model_free(model);
    phi_model_free(expected);
    phi_context_free(cpu);
    return ledger_finish(gpu);
}

/* The triangle alone takes n^2 d. */
Test(kernel_ridge, an_exact_fit_makes_its_float64_values_once)
{
    enum { ROWS = 600, COLUMNS = 784 };
    const phi_matrix x = normal_rows(ROWS, COLUMNS);
    const phi_fit_options options = rbf_options(COLUMNS, 0);
    phi_report report;
    const json_t *ledger = fit_on_rtx4090(0, &x, 1, &options, &report);
    cr_assert(report.passes >= 2 && report.gap <= 1e-20);
    cr_assert_eq(ledger_figure(ledger, "kernel_product", "f64_flops"), 0);
    cr_assert_leq(ledger_figure(ledger, NULL, "f64_flops"), 2.5 * ROWS * ROWS * COLUMNS);
}

/* A first fit of a path does not know that others follow, so the second makes K again. */
Test(kernel_ridge, a_path_shares_its_kernel_values)
{
    enum { ROWS = 400, COLUMNS = 784, FITS = 5 };
    const double alphas[FITS] = {100, 10, 1, 0.1, 0.01}, *y = test_normals(ROWS, 2);
    const phi_matrix x = normal_rows(ROWS, COLUMNS);
    phi_fit_options options = rbf_options(COLUMNS, 0);
    phi_context *context = ledger_context("rtx4090", 0);
    phi_data *data = test_data(context, &x, y, 1, NULL);
    phi_model *models[FITS];
    ASSERT_OK(phi_fit_path(data, &options, alphas, FITS, models));
    phi_data_free(data);
    cr_assert_leq(ledger_figure(ledger_finish(context), "kernel_tile", "f64_flops"),
                  2 * 2.0 * ROWS * ROWS * COLUMNS);
    context = test_context(ON_CPU, 0);
    options.penalty = alphas[FITS - 1];
    phi_model *single = test_fit(context, &x, y, 1, NULL, &options);
    ASSERT_NEAR(test_report(models[FITS - 1], 0).objective, test_report(single, 0).objective,
                1e-12);
    phi_model_free(single);
    for (int i = 0; i < FITS; i++) phi_model_free(models[i]);
    phi_context_free(context);
}

/* Whether leave-one-out would choose mu for so many rows. Nothing is fitted. */
static bool scores_exactly(phi_context *context, int64_t rows)
{
    const phi_matrix x = normal_rows(rows, 1);
    phi_fit_options options = rbf_options(1, 0);
    options.penalty_kind = PHI_PENALTY_AUTO;
    phi_data *data = test_data(context, &x, x.values, 1, NULL);
    phi_watch watch = phi_watch_of(context);
    phi_problem problem;
    ASSERT_OK(phi_enter(context));
    ASSERT_OK(phi_problem_prepare(data, &options, &watch, &problem));
    bool scores = false;
    ASSERT_OK(phi_prefers_closed_form(&problem, &scores));
    ASSERT_OK(phi_leave(context, PHI_OK));
    phi_data_free(data);
    phi_context_free(context);
    return scores;
}

/* In 1 GiB cuSOLVER's workspace does not fit, so the eigenvectors come from the host. */
Test(kernel_ridge, folds_choose_mu_where_eigenvectors_are_far_dearer)
{
    cr_assert(scores_exactly(ledger_context("h100", 0), 30000));
    cr_assert(scores_exactly(ledger_context("rtx4090", 0), 20000));
    for (int slow = 0; slow < 2; slow++) {
        phi_context *context = ledger_context("h100", 1024 * MEBIBYTE);
        context->host.traits.f64_flops = slow ? 1e10 : 1e12;
        context->host.memory_limit = 1024 * MEBIBYTE;
        cr_assert_eq(scores_exactly(context, 6000), !slow);
    }
}

/* Under the limit the values cannot be kept. */
Test(kernel_ridge, landmarks_take_at_most_two_float64_passes)
{
    enum { ROWS = 2000, COLUMNS = 300, LANDMARKS = 100, TARGETS = 2 };
    const phi_matrix x = normal_rows(ROWS, COLUMNS);
    const phi_fit_options options = rbf_options(COLUMNS, LANDMARKS);
    const double pass = 2.0 * ROWS * LANDMARKS * COLUMNS;
    for (int64_t limit = 0; limit <= 12 * MEBIBYTE; limit += 12 * MEBIBYTE) {
        phi_report report;
        const json_t *ledger = fit_on_rtx4090(limit, &x, TARGETS, &options, &report);
        const double made = ledger_figure(ledger, "kernel_normal", "f32_flops") +
                            ledger_figure(ledger, "kernel_normal", "f64_flops");
        cr_assert(limit == 0 || made >= pass);
        cr_assert_leq(made, 1.3 * pass * report.passes);
        cr_assert_leq(ledger_figure(ledger, NULL, "f64_flops"), 2 * pass);
    }
}

Test(kernel_ridge, the_other_losses_keep_their_values)
{
    enum { ROWS = 1500, COLUMNS = 300, LANDMARKS = 60 };
    const phi_matrix x = normal_rows(ROWS, COLUMNS);
    phi_fit_options options = rbf_options(COLUMNS, LANDMARKS);
    options.loss = PHI_LOSS_ABSOLUTE;
    phi_report report;
    const json_t *ledger = fit_on_rtx4090(0, &x, 2, &options, &report);
    const char *const operations[] = {"kernel_tile", "kernel_product", "kernel_normal"};
    double made = 0;
    for (int i = 0; i < 3; i++)
        made += ledger_figure(ledger, operations[i], "f64_flops") +
                ledger_figure(ledger, operations[i], "f32_flops");
    cr_assert_geq(report.passes, 5);
    cr_assert_leq(made, 1.5 * 2 * ROWS * LANDMARKS * COLUMNS);
}

/* PHI_CRITERION_ERROR, which no regression has, stands for a refusal. */
static phi_criterion criterion_within(phi_context *context, const phi_matrix *x, const double *y,
                                      const phi_fit_options *options)
{
    phi_data *data = test_data(context, x, y, 1, NULL);
    phi_model *model = NULL;
    phi_model_info info = PHI_MODEL_INFO_INIT;
    const phi_status status = phi_fit(data, options, &model);
    cr_assert(status == PHI_OK || status == PHI_ERROR_MEMORY, "%s", phi_last_error());
    if (model) ASSERT_OK(phi_model_describe(model, &info));
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return status == PHI_OK ? info.criterion : PHI_CRITERION_ERROR;
}

Test(kernel_ridge, what_fits_on_the_cpu_fits_on_a_gpu_by_the_same_criterion)
{
    enum { ROWS = 200, COLUMNS = 3 };
    enum { ANY, FACTOR, EIGEN, CHOSEN, SCORED, LANDMARKS, PIVOTED, HUBER, KINDS };
    const phi_matrix x = normal_rows(ROWS, COLUMNS);
    const double *y = test_normals(ROWS, 2);
    for (int kind = 0; kind < KINDS; kind++) {
        phi_fit_options options = rbf_options(COLUMNS, kind >= LANDMARKS ? 50 : 0);
        options.penalty = 30;
        if (kind == FACTOR) options.solver = PHI_SOLVER_DUAL_CHOLESKY;
        if (kind == EIGEN) options.solver = PHI_SOLVER_EIGEN;
        if (kind == CHOSEN) options.penalty_kind = PHI_PENALTY_AUTO;
        if (kind == CHOSEN || kind == SCORED) options.criterion = PHI_CRITERION_LOO;
        if (kind == PIVOTED) options.landmark_rule = PHI_LANDMARKS_PIVOTED;
        if (kind == HUBER) options.loss = PHI_LOSS_HUBER;
        int fitted = 0, refused = 0;
        for (int64_t limit = 30000; fitted < 4; limit += limit / (fitted > 0 ? 3 : 20)) {
            const phi_criterion cpu =
                criterion_within(test_context(ON_CPU, limit), &x, y, &options);
            *(cpu == PHI_CRITERION_ERROR ? &refused : &fitted) += 1;
            if (cpu == PHI_CRITERION_ERROR) continue;
            phi_context *gpu = ledger_context("rtx4090", limit);
            cr_assert_eq(criterion_within(gpu, &x, y, &options), cpu, "kind %d under %ld: %s", kind,
                         limit, phi_last_error());
        }
        cr_assert_gt(refused, 0);
    }
}

/* Three matrices fit, as LAPACK needs, but not cuSOLVER's five and more. */
Test(kernel_ridge, leave_one_out_does_not_need_room_for_cusolver)
{
    enum { ROWS = 700 };
    const int64_t limit = 3.7 * sizeof(double) * ROWS * ROWS;
    const phi_matrix x = normal_rows(ROWS, 3);
    const double *y = test_normals(ROWS, 2);
    phi_fit_options options = rbf_options(3, 0);
    options.penalty_kind = PHI_PENALTY_AUTO;
    cr_assert_eq(criterion_within(ledger_context("rtx4090", limit), &x, y, &options),
                 PHI_CRITERION_LOO);
}

Test(kernel_ridge, a_precomputed_tile_is_taken_in_one_panel)
{
    enum { ROWS = 400 };
    double *values = test_allocate((int64_t)ROWS * ROWS, sizeof *values);
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < ROWS; j++) values[i * ROWS + j] = exp(-fabs((double)(i - j)) / 9);
    const phi_matrix x = phi_dense_f64(values, ROWS, ROWS);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.kernel = PHI_KERNEL_PRECOMPUTED;
    options.solver = PHI_SOLVER_DUAL_CHOLESKY;
    phi_report report;
    const json_t *ledger = fit_on_rtx4090(0, &x, 1, &options, &report);
    cr_assert_leq(ledger_figure(ledger, "gather", "calls"), 8);
}
