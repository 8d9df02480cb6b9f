/* Objectives at C = 1 on public data. Those of the peers were computed from the coefficients of
 * LIBLINEAR and of LIBSVM's linear kernel, each run to a tolerance of 1e-8 or less. */
#include "support/fixtures.h"

#include <phirisk/io.h>

TestSuite(real_data, .timeout = 300);

static phi_report fit_with(const char *name, const phi_fit_options *options)
{
    const char *path = test_data_path(name);
    phi_context *context = test_context(ON_CPU, 0);
    phi_reader *reader;
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_reader_open(path, NULL, &reader));
    ASSERT_OK(phi_reader_data(reader, context, &data));
    ASSERT_OK(phi_fit(data, options, &model));
    const phi_report report = test_report(model, 0);
    phi_model_free(model);
    phi_data_free(data);
    phi_reader_free(reader);
    phi_context_free(context);
    return report;
}

static phi_report fit_file(const char *name, phi_loss loss, int32_t intercept)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.intercept = intercept;
    options.penalty_kind = PHI_PENALTY_C;
    return fit_with(name, &options);
}

/* The peer's objective must also respect the lower bound that the gap proves. */
static void assert_agrees(const char *name, phi_loss loss, int32_t intercept, double peer)
{
    const phi_report report = fit_file(name, loss, intercept);
    ASSERT_NEAR(report.objective, peer, 1e-6 * peer);
    cr_assert_leq(report.objective * (1 - report.gap), peer * (1 + 1e-13), "%s", name);
}

Test(real_data, hinge_with_an_intercept)
{
    ASSERT_NEAR(fit_file("heart_scale/heart_scale", PHI_LOSS_HINGE, 1).objective, 0.342494, 2e-6);
    ASSERT_NEAR(fit_file("a9a/a9a.gz", PHI_LOSS_HINGE, 1).objective, 0.351137, 2e-6);
    ASSERT_NEAR(fit_file("german.numer/german.numer", PHI_LOSS_HINGE, 1).objective, 0.519722, 2e-6);
    ASSERT_NEAR(fit_file("svmguide1/svmguide1", PHI_LOSS_HINGE, 1).objective, 0.121844, 2e-6);
}

Test(real_data, liblinear_agrees)
{
    assert_agrees("heart_scale/heart_scale", PHI_LOSS_HINGE, 0, 0.35740102961415);
    assert_agrees("heart_scale/heart_scale", PHI_LOSS_SQUARED_HINGE, 0, 0.448647127543964);
    assert_agrees("heart_scale/heart_scale", PHI_LOSS_LOGISTIC, 0, 0.363802961141249);
    assert_agrees("reuters/reuters.trn.gz", PHI_LOSS_HINGE, 0, 0.0488707036881103);
    assert_agrees("reuters/reuters.trn.gz", PHI_LOSS_LOGISTIC, 0, 0.136466687609945);
    assert_agrees("w8a/w8a.gz", PHI_LOSS_LOGISTIC, 0, 0.126180686510514);
    assert_agrees("abalone/abalone_scale", PHI_LOSS_EPS_INSENSITIVE, 0, 1.55837991890441);
    assert_agrees("abalone/abalone_scale", PHI_LOSS_ABSOLUTE, 0, 1.65595108699974);
}

Test(real_data, libsvm_agrees)
{
    assert_agrees("heart_scale/heart_scale", PHI_LOSS_HINGE, 1, 0.342493990598573);
    assert_agrees("abalone/abalone_scale", PHI_LOSS_EPS_INSENSITIVE, 1, 1.47993004583447);
}

/* `least` has 10 decimals. */
static phi_report assert_l1_optimum(const char *name, phi_loss loss, double parameter, double l1,
                                    double least)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.loss_parameter = parameter;
    options.penalty = 0;
    options.l1 = l1;
    options.tolerance = 1e-11;
    const phi_report report = fit_with(name, &options);
    ASSERT_NEAR(report.objective, least, 1e-10 + 1e-10 * least);
    return report;
}

/* The optima are those of skglm, and of scikit-learn's linear programme for the quantiles. */
Test(real_data, l1_optima)
{
    const char *reuters = "reuters/reuters.trn.gz", *diabetes = "diabetes/diabetes.tab.txt";
    cr_assert_eq(
        assert_l1_optimum(reuters, PHI_LOSS_LOGISTIC, PHI_DEFAULT, 5e-5, 0.0580587190).nonzero,
        135);
    assert_l1_optimum(reuters, PHI_LOSS_SQUARE, PHI_DEFAULT, 2e-4, 0.0757467257);
    assert_l1_optimum("a9a/a9a.gz", PHI_LOSS_LOGISTIC, PHI_DEFAULT, 1e-3, 0.3468983524);
    assert_l1_optimum(diabetes, PHI_LOSS_QUANTILE, 0.9, 0.01, 9.8387345145);
    assert_l1_optimum(diabetes, PHI_LOSS_QUANTILE, 0.5, 0.1, 23.931005393);
}
