/* Choosing mu and gamma, and scoring them. */
#include "reference.h"

#include <math.h>

TestSuite(selection, .timeout = 120);

static phi_curve_point curve_point(const phi_model *model, int64_t output, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    ASSERT_OK(phi_model_curve(model, output, index, &point));
    return point;
}

static phi_curve_point least_point(const phi_model *model, int64_t output)
{
    phi_curve_point least = curve_point(model, output, 0);
    for (int64_t i = 1; i < model_info(model).curve_length; i++)
        if (curve_point(model, output, i).score < least.score)
            least = curve_point(model, output, i);
    return least;
}

/* The leave-one-out error by refitting; each row's leverage follows from its two residuals. */
static phi_curve_point by_refitting(const kernel_case *problem, int64_t output, double alpha)
{
    kernel_case rest = *problem;
    rest.x = reference_kernel(problem);
    rest.options.kernel = PHI_KERNEL_PRECOMPUTED;
    rest.weights = test_allocate(problem->rows, sizeof(double));
    for (int64_t i = 0; i < problem->rows; i++) rest.weights[i] = kernel_case_weight(problem, i);
    const double *fitted = reference_ridge(&rest, NULL, output, alpha).scores;
    const double total = kernel_case_total(problem);
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    double weighted_rows = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        const double weight = rest.weights[i], y = problem->y[i * problem->targets + output];
        rest.weights[i] = 0;
        const double error = y - reference_ridge(&rest, NULL, output, alpha).scores[i];
        rest.weights[i] = weight;
        point.loo += weight * error * error / total;
        point.gcv += weight * pow(y - fitted[i], 2) / total;
        point.degrees_of_freedom += 1 - (y - fitted[i]) / error;
        weighted_rows += weight > 0;
    }
    point.gcv /= pow(1 - point.degrees_of_freedom / weighted_rows, 2);
    return point;
}

TestOnDevices(selection, leave_one_out_equals_refitting)
{
    phi_context *context = test_context(device, 0);
    const double alphas[] = {3, 0.1, 0.001};
    for (int variant = 0; variant < (device == ON_EMULATOR ? 4 : 4 * KERNEL_KINDS); variant++) {
        kernel_case problem = kernel_case_variant(15, variant);
        const bool one_factor = variant % 3 == 0;
        problem.options.criterion = variant % 5 ? PHI_CRITERION_LOO : PHI_CRITERION_GCV;
        problem.options.penalty = alphas[0];
        if (!one_factor) {
            problem.options.penalty_kind = PHI_PENALTY_AUTO;
            problem.options.grid_kind = PHI_PENALTY_ALPHA;
            problem.options.grid = alphas;
            problem.options.grid_count = 3;
        }
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert_eq(model_info(model).curve_length, one_factor ? 1 : 3);
        for (int64_t output = 0; output < 2; output++) {
            for (int64_t i = 0; i < model_info(model).curve_length; i++) {
                const phi_curve_point got = curve_point(model, output, i);
                const phi_curve_point want = by_refitting(&problem, output, alphas[i]);
                ASSERT_NEAR(got.loo, want.loo, 1e-8 * want.loo);
                ASSERT_NEAR(got.gcv, want.gcv, 1e-8 * want.gcv);
                ASSERT_NEAR(got.degrees_of_freedom, want.degrees_of_freedom, 1e-8);
                cr_assert_eq(got.score, variant % 5 ? got.loo : got.gcv);
            }
            cr_assert_eq(test_report(model, output).mu, least_point(model, output).mu);
            assert_best_ridge(&problem, model, output, 1e-8);
        }
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(selection, each_target_gets_its_own_mu)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(30, 1, 2, false, 1);
    const double *noise = test_normals(30, 2);
    for (int64_t i = 0; i < 30; i++) {
        problem.y[2 * i] = sin(problem.x[i]);
        problem.y[2 * i + 1] = noise[i];
    }
    problem.options.penalty_kind = PHI_PENALTY_AUTO;
    phi_model *model = kernel_case_fit(context, &problem);
    cr_assert_eq(model_info(model).criterion, PHI_CRITERION_LOO);
    cr_assert(1000 * test_report(model, 0).mu < test_report(model, 1).mu);
    assert_honest_ridge(&problem, model, 1);
    phi_model_free(model);
    phi_context_free(context);
}

/* The targets wiggle too fast for the width that the search starts from. */
Test(selection, gamma_follows_the_targets)
{
    const phi_criterion criteria[] = {PHI_CRITERION_AUTO, PHI_CRITERION_LIKELIHOOD,
                                      PHI_CRITERION_GCV, PHI_CRITERION_RISK, PHI_CRITERION_AUTO};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 10; variant++) {
        kernel_case problem = kernel_case_new(70, 1, 1, false, 3);
        for (int64_t i = 0; i < 70; i++) {
            problem.x[i] = (double)i / 20;
            problem.y[i] = sin(7 * problem.x[i]) + problem.y[i] / 10;
        }
        problem.options.gamma = PHI_DEFAULT;
        problem.options.select_gamma = 1;
        problem.options.penalty = 0.01;
        problem.options.criterion = criteria[variant / 2];
        problem.options.landmarks = variant / 2 == 4 ? 30 : 0;
        if (variant & 1) problem.options.penalty_kind = PHI_PENALTY_AUTO;
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_curve_point least = least_point(model, 0);
        problem.options.gamma = model_info(model).gamma;
        cr_assert(least.gamma >= (variant & 1 ? 0.5 : 2) && least.gamma <= 40, "%d: %g", variant,
                  least.gamma);
        cr_assert_eq(problem.options.gamma, least.gamma);
        cr_assert_eq(test_report(model, 0).mu, least.mu);
        cr_assert_eq(test_report(model, 0).score, least.score);
        cr_assert(test_report(model, 0).risk <= 0.02);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(selection, landmarks_choose_mu_by_held_out_error)
{
    enum { ROWS = 24 };
    phi_context *context = test_context(device, 0);
    const double alphas[] = {100, 0.1, 1e-4};
    int32_t folds[ROWS];
    kernel_case problem = kernel_case_new(ROWS, 2, 1, false, 4), fold = problem;
    problem.options.landmarks = fold.options.landmarks = 8;
    problem.options.tolerance = fold.options.tolerance = 1e-14;
    fold.weights = test_allocate(ROWS, sizeof(double));
    for (int i = 0; i < ROWS; i++) {
        folds[i] = i % 4 ? -1 : 0;
        fold.weights[i] = i % 4 != 0;
    }
    problem.options.penalty_kind = PHI_PENALTY_AUTO;
    problem.options.grid_kind = PHI_PENALTY_ALPHA;
    problem.options.grid = alphas;
    problem.options.grid_count = 3;
    problem.options.fold_of_row = folds;
    phi_model *model = kernel_case_fit(context, &problem), *part = kernel_case_fit(context, &fold);
    cr_assert_eq(model_info(model).criterion, PHI_CRITERION_RISK);
    for (int a = 0; a < 3; a++) {
        const double *scores = reference_ridge(&fold, part, 0, alphas[a]).scores;
        double risk = 0;
        for (int i = 0; i < ROWS; i += 4) risk += pow(problem.y[i] - scores[i], 2) * 4 / ROWS;
        ASSERT_NEAR(curve_point(model, 0, a).risk, risk, 1e-5 * risk);
    }
    cr_assert_eq(test_report(model, 0).mu, least_point(model, 0).mu);
    assert_honest_ridge(&problem, model, 0);
    phi_model_free(model);
    phi_model_free(part);
    phi_context_free(context);
}

Test(selection, likelihood_chooses_alike_in_any_units)
{
    phi_context *context = test_context(ON_CPU, 0);
    const double units[] = {1, 1e5, 1e-5};
    double mu = 0, gamma = 0;
    for (int k = 0; k < 3; k++) {
        kernel_case problem = kernel_case_new(60, 2, 1, true, 3);
        for (int64_t i = 0; i < problem.rows; i++) problem.y[i] *= units[k];
        problem.options.gamma = PHI_DEFAULT;
        problem.options.select_gamma = 1;
        problem.options.penalty_kind = PHI_PENALTY_AUTO;
        problem.options.criterion = PHI_CRITERION_LIKELIHOOD;
        phi_model *model = kernel_case_fit(context, &problem);
        const phi_report report = test_report(model, 0);
        if (k == 0) mu = report.mu, gamma = model_info(model).gamma;
        ASSERT_NEAR(report.mu, mu, 1e-9 * mu);
        cr_assert(model_info(model).gamma == gamma && report.degrees_of_freedom > 3);
        cr_assert_eq(report.score, -report.log_likelihood);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static int refuse_progress(const phi_progress *progress, void *state)
{
    (void)state;
    cr_expect_fail("work began, at a gap of %g", progress->gap);
    return 1;
}

Test(selection, what_fits_only_the_folds_is_refused_at_once)
{
    for (int forced = 0; forced < 2; forced++) {
        kernel_case problem = kernel_case_new(400, 2, 1, false, 3);
        phi_context *context = test_context(ON_CPU, forced ? 8 * 400 * 400 : 50000);
        if (forced) problem.options.solver = PHI_SOLVER_DUAL_CHOLESKY;
        problem.options.folds = 2;
        problem.options.progress = refuse_progress;
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "needs");
        cr_assert(test_suggests(PHI_OPTION_MEMORY_LIMIT));
        phi_context_free(context);
    }
}

/* Every gamma up to a hundred times the first calls these targets noise. */
Test(selection, gamma_crosses_a_plateau_of_noise)
{
    const phi_criterion criteria[] = {PHI_CRITERION_LOO, PHI_CRITERION_LIKELIHOOD};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 2; k++) {
        kernel_case problem = kernel_case_new(160, 1, 1, false, 3);
        for (int64_t i = 0; i < problem.rows; i++) {
            problem.x[i] = (double)i / 64;
            problem.y[i] = sin(60 * problem.x[i]) + problem.y[i] / 10;
        }
        problem.options.gamma = PHI_DEFAULT;
        problem.options.select_gamma = 1;
        problem.options.penalty_kind = PHI_PENALTY_AUTO;
        problem.options.criterion = criteria[k];
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert(test_report(model, 0).risk <= 0.02, "gamma %g", model_info(model).gamma);
        phi_model_free(model);
    }
    phi_context_free(context);
}
