/* The risk of ridge on a fixed design: by hand, from real fits, and by simulation. */
#include "support/fixtures.h"

#include <math.h>
#include <phirisk/theory.h>

static phi_ridge_risk *study(phi_context *context, const phi_matrix *x, const double *truth,
                             double noise, bool intercept)
{
    phi_ridge_risk_options options = PHI_RIDGE_RISK_OPTIONS_INIT;
    options.noise = noise;
    options.intercept = intercept;
    const phi_matrix coefficients = phi_dense_f64(truth, 1, x->columns);
    phi_ridge_risk *risk = NULL;
    ASSERT_OK(phi_ridge_risk_create(context, x, &coefficients, &options, &risk));
    return risk;
}

static phi_ridge_risk_info summary_of(phi_ridge_risk *risk)
{
    phi_ridge_risk_info info = PHI_RIDGE_RISK_INFO_INIT;
    ASSERT_OK(phi_ridge_risk_describe(risk, &info));
    return info;
}

/* The summary alone, on the CPU. */
static phi_ridge_risk_info summarise(const phi_matrix x, const double *truth, double noise,
                                     bool intercept)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_ridge_risk *risk = study(context, &x, truth, noise, intercept);
    const phi_ridge_risk_info info = summary_of(risk);
    phi_ridge_risk_free(risk);
    phi_context_free(context);
    return info;
}

static phi_ridge_risk_point point_of(const phi_ridge_risk *risk, double mu)
{
    phi_ridge_risk_point point = PHI_RIDGE_RISK_POINT_INIT;
    ASSERT_OK(phi_ridge_risk_at(risk, mu, &point));
    return point;
}

Test(ridge_risk, the_bound_of_the_rule_can_be_met)
{
    const double x[] = {0.5, -0.5, 0.5, -0.5}, truth = 1;
    for (int intercept = 0; intercept < 2; intercept++) {
        const phi_ridge_risk_info info = summarise(phi_dense_f64(x, 4, 1), &truth, 1, intercept);
        ASSERT_NEAR(info.mu_rule, 0.25, 1e-15);
        ASSERT_NEAR(info.mu_best, 0.25, 1e-14);
        ASSERT_NEAR(info.excess_rule, 0.125 + 0.25 * intercept, 1e-15);
        ASSERT_NEAR(info.bound, 0.125 + 0.25 * intercept, 1e-15);
        ASSERT_NEAR(info.least_squares, 0.25 + 0.25 * intercept, 1e-15);
    }
}

/* Fitted values are linear in the targets. So fitting the signal gives the bias, and fitting each
 * unit vector a column of the matrix whose squares sum to the variance. */
static void compare_with_fits(phi_context *context, const phi_matrix *x, const double *dense,
                              bool intercept)
{
    const int64_t n = x->rows, d = x->columns;
    const double noise = 0.7, mu = 0.3, *truth = test_normals(d, 9);
    double *y = test_allocate(n * (n + 1), sizeof *y);
    for (int64_t i = 0; i < n; i++) {
        y[i * (n + 1) + i] = 1;
        for (int64_t j = 0; j < d; j++) y[i * (n + 1) + n] += dense[i * d + j] * truth[j];
    }
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = intercept;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = mu;
    const phi_matrix rows = phi_dense_f64(dense, n, d);
    phi_context *cpu = test_context(ON_CPU, 0);
    phi_model *model = test_fit(cpu, &rows, y, n + 1, NULL, &options);
    const double *fitted = test_predict(cpu, model, &rows, PHI_OUTPUT_SCORES);
    double bias = 0, variance = 0;
    for (int64_t k = 0; k < n * (n + 1); k++) {
        if (k % (n + 1) == n)
            bias += pow(fitted[k] - y[k], 2) / (double)n;
        else
            variance += pow(noise * fitted[k], 2) / (double)n;
    }
    phi_ridge_risk *risk = study(context, x, truth, noise, intercept);
    ASSERT_NEAR(point_of(risk, mu).bias, bias, 1e-10);
    ASSERT_NEAR(point_of(risk, mu).variance, variance, 1e-10);
    cr_assert_leq(point_of(risk, mu).excess, point_of(risk, mu).bound);
    cr_assert_eq(summary_of(risk).rank, d < n ? d : n - intercept);
    phi_ridge_risk_free(risk);
    phi_model_free(model);
    phi_context_free(cpu);
}

TestOnDevices(ridge_risk, bias_and_variance_are_those_of_the_fits)
{
    phi_context *context = test_context(device, 0);
    double *values = test_normals(17 * 6, 1);
    for (int i = 0; i < 17 * 6; i++) values[i] = i % 5 ? values[i] + 2 : 0;
    for (int shape = 0; shape < 2; shape++) {
        const phi_matrix dense = phi_dense_f64(values, shape ? 6 : 17, shape ? 17 : 6);
        for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_CSR; layout++) {
            const phi_matrix x = test_convert(&dense, layout, PHI_F64);
            compare_with_fits(context, &x, values, false);
            compare_with_fits(context, &x, values, true);
        }
    }
    phi_context_free(context);
}

Test(ridge_risk, least_squares_counts_the_rank_whatever_the_units)
{
    enum { ROWS = 5000, COLUMNS = 5 };
    double *x = test_normals(ROWS * COLUMNS, 2);
    for (double *row = x; row < x + ROWS * COLUMNS; row += COLUMNS) {
        row[0] *= 1e-6;
        row[1] *= 1e6;
        row[3] = 2 * row[2];
        row[4] = 0.1;
    }
    const phi_matrix design = phi_dense_f64(x, ROWS, COLUMNS);
    for (int intercept = 0; intercept < 2; intercept++) {
        const phi_ridge_risk_info info = summarise(design, test_normals(COLUMNS, 3), 2, intercept);
        cr_assert_eq(info.rank, 4 - intercept);
        ASSERT_NEAR(info.least_squares, 4.0 * 4 / ROWS, 1e-15);
        ASSERT_NEAR(info.largest_eigenvalue, 1e12, 1e11);
        ASSERT_NEAR(info.least_eigenvalue, 1e-12, 1e-13);
    }
}

/* One weak direction with a strong signal, and four strong ones with hardly any. */
Test(ridge_risk, the_best_mu_is_the_lower_of_two_minima)
{
    enum { SIZE = 5 };
    double x[SIZE * SIZE] = {0.01};
    const double truth[SIZE] = {100, 0.1, 0.1, 0.1, 0.1};
    for (int j = 1; j < SIZE; j++) x[j * SIZE + j] = 3;
    phi_context *context = test_context(ON_CPU, 0);
    const phi_matrix design = phi_dense_f64(x, SIZE, SIZE);
    phi_ridge_risk *risk = study(context, &design, truth, 1, false);
    const phi_ridge_risk_info info = summary_of(risk);
    cr_assert_lt(point_of(risk, 2e-5).excess,
                 fmin(info.least_squares, point_of(risk, 5e-3).excess));
    cr_assert_gt(info.mu_best, 1);
    for (int i = -160; i < 100; i++)
        cr_assert_leq(info.excess_best, point_of(risk, pow(10, i / 20.0)).excess);
    phi_ridge_risk_free(risk);
    phi_context_free(context);
}

Test(ridge_risk, without_noise_or_without_signal)
{
    const phi_matrix x = phi_dense_f64(test_normals(30, 4), 10, 3);
    const double zeros[3] = {0};
    const phi_ridge_risk_info clean = summarise(x, test_normals(3, 5), 0, true);
    cr_assert(clean.mu_best == 0 && clean.mu_rule == 0 && clean.bound == 0);
    cr_assert(clean.excess_best == 0 && clean.least_squares == 0);
    const phi_ridge_risk_info empty = summarise(x, zeros, 1, true);
    cr_assert(isinf(empty.mu_best) && isinf(empty.mu_rule));
    cr_assert(empty.excess_best == 0.1 && empty.bound == 0.1);
    const phi_ridge_risk_info flat = summarise(phi_dense_f64(zeros, 3, 1), zeros, 3, true);
    cr_assert(flat.rank == 0 && flat.least_squares == 3 && flat.excess_best == 3);
}

TestOnDevices(ridge_risk, simulation_is_within_four_standard_errors)
{
    enum { ROWS = 24, COLUMNS = 10, COUNT = 4 };
    const int64_t draws = device == ON_EMULATOR ? 24 : 2000;
    const double mu[COUNT] = {0, 0.05, 1, 30};
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64(test_normals(ROWS * COLUMNS, 6), ROWS, COLUMNS);
    for (int intercept = 0; intercept < 2; intercept++) {
        phi_ridge_risk *risk = study(context, &x, test_normals(COLUMNS, 7), 2, intercept);
        double excess[COUNT], error[COUNT];
        ASSERT_OK(phi_ridge_risk_simulate(risk, mu, COUNT, draws, 1, excess, error));
        for (int i = 0; i < COUNT; i++)
            ASSERT_NEAR(excess[i], point_of(risk, mu[i]).excess, 4 * error[i]);
        /* At mu = 0 the excess is a chi-squared variable, whose spread is known. */
        const double spread = 4.0 / ROWS * sqrt(2.0 * (COLUMNS + intercept) / (double)draws);
        ASSERT_NEAR(error[0] / spread, 1, 4 / sqrt((double)draws));
        phi_ridge_risk_free(risk);
    }
    phi_context_free(context);
}

Test(ridge_risk, bad_arguments_are_named)
{
    phi_context *context = test_context(ON_CPU, 0);
    const double values[] = {1, 2, 3, NAN};
    const phi_matrix x = phi_dense_f64(values, 3, 1), truth = phi_dense_f64(values, 1, 1);
    const phi_matrix bad_x = phi_dense_f64(values, 4, 1), wide = phi_dense_f64(values, 1, 2);
    phi_ridge_risk *risk = NULL;
    ASSERT_REFUSED(phi_ridge_risk_create(context, &x, &wide, NULL, &risk), PHI_ERROR_ARGUMENT,
                   "truth");
    ASSERT_REFUSED(phi_ridge_risk_create(context, &bad_x, &truth, NULL, &risk), PHI_ERROR_DATA,
                   "row");
    phi_ridge_risk_options options = PHI_RIDGE_RISK_OPTIONS_INIT;
    options.noise = -1;
    ASSERT_REFUSED(phi_ridge_risk_create(context, &x, &truth, &options, &risk), PHI_ERROR_ARGUMENT,
                   "noise");
    options.noise = 1e200;
    ASSERT_REFUSED(phi_ridge_risk_create(context, &x, &truth, &options, &risk), PHI_ERROR_RANGE,
                   "rescale");
    ASSERT_OK(phi_ridge_risk_create(context, &x, &truth, NULL, &risk));
    phi_ridge_risk_point point = PHI_RIDGE_RISK_POINT_INIT;
    ASSERT_REFUSED(phi_ridge_risk_at(risk, -1, &point), PHI_ERROR_ARGUMENT, "mu");
    double mean, error;
    ASSERT_REFUSED(phi_ridge_risk_simulate(risk, values, 1, 1, 0, &mean, &error),
                   PHI_ERROR_ARGUMENT, "two draws");
    phi_ridge_risk_free(risk);
    phi_context_free(context);
}
