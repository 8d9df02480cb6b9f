/* Nystrom fits. */
#include "core/context.h"
#include "reference.h"
#include "solvers/linalg/triangle.h"

#include <math.h>

TestSuite(landmarks, .timeout = 120);

TestOnDevices(landmarks, every_kernel_matches_the_reference)
{
    phi_context *context = test_context(device, 0);
    const bool tiny = device == ON_EMULATOR;
    for (int variant = 0; variant < KERNEL_KINDS * (tiny ? 1 : 8); variant++) {
        kernel_case problem = kernel_case_variant(tiny ? 35 : 150, variant);
        problem.options.landmarks = tiny ? 5 : 13;
        problem.options.landmark_rule = variant / 4 % 2;
        problem.options.tolerance = 1e-18;
        problem.options.keep_duals = 1;
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model = test_fit(context, &x, problem.y, 2, problem.weights, &problem.options);
        const phi_model_info info = model_info(model);
        cr_assert_eq(info.terms, info.kernel == PHI_KERNEL_LINEAR ? 3 : problem.options.landmarks);
        for (int64_t t = 0; t < info.terms; t++)
            cr_assert(kernel_case_weight(&problem, info.support_indices[t]) > 0);
        assert_honest_ridge(&problem, model, 0);
        assert_best_ridge(&problem, model, 1, 1e-7);
        const double *scores = reference_evaluate(&problem, model, 1).scores;
        const double *duals = model_duals(model) + problem.rows;
        for (int64_t i = 0; i < problem.rows; i++)
            ASSERT_NEAR(duals[i],
                        kernel_case_weight(&problem, i) > 0 ? 2 * (problem.y[2 * i + 1] - scores[i])
                                                            : 0,
                        1e-9);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* So few landmarks that the preconditioner sees only a sample of the rows, and so small an alpha
 * that the duality gap is of little use. */
Test(landmarks, the_gap_is_true_wherever_cg_stops)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 3 * KERNEL_KINDS; variant++) {
        kernel_case problem = kernel_case_variant(400, variant);
        problem.options.landmarks = 3;
        problem.options.penalty = variant % 4 ? 1e-7 : 10;
        problem.options.max_passes = 2 + variant / KERNEL_KINDS / 2;
        problem.options.tolerance = 1e-60;
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED);
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
        cr_assert(test_report(model, 0).gap <= 0.9);
        assert_honest_ridge(&problem, model, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* Rare rows far out have features that no sample shows. */
Test(landmarks, heavy_tails_do_not_take_many_steps)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(40000, 4, 1, false, 6);
    for (int64_t at = 0; at < 4 * problem.rows; at++)
        problem.x[at] = problem.x[at] * fabs(problem.x[at]);
    problem.options.kernel = PHI_KERNEL_POLYNOMIAL;
    problem.options.degree = 5;
    problem.options.gamma = 0.05;
    problem.options.landmarks = 60;
    problem.options.penalty = 1e-2;
    phi_model *model = kernel_case_fit(context, &problem);
    cr_assert(test_report(model, 0).passes <= 30, "%g", test_report(model, 0).passes);
    phi_model_free(model);
    phi_context_free(context);
}

Test(landmarks, a_value_past_float32_is_left_to_float64)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(400, 1, 1, true, 7);
    problem.x[0] = 1e15;
    problem.weights[0] = 1e-100;
    problem.options.kernel = PHI_KERNEL_POLYNOMIAL;
    problem.options.landmarks = 2;
    phi_model *model = kernel_case_fit(context, &problem);
    assert_honest_ridge(&problem, model, 0);
    phi_model_free(model);
    phi_context_free(context);
}

TestOnDevices(landmarks, all_rows_give_the_exact_fit)
{
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < (device == ON_EMULATOR ? 2 : 2 * KERNEL_KINDS); variant++) {
        kernel_case problem = kernel_case_variant(device == ON_EMULATOR ? 12 : 60, variant);
        problem.options.tolerance = 1e-18;
        phi_model *exact = kernel_case_fit(context, &problem);
        problem.options.landmarks = problem.rows + variant;
        phi_model *model = kernel_case_fit(context, &problem);
        assert_same_scores(&problem, model, exact, 1e-7);
        phi_model_free(model);
        phi_model_free(exact);
    }
    phi_context_free(context);
}

TestOnDevices(landmarks, repeated_points_give_the_exact_fit)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(100, 2, 1, false, 1);
    for (int64_t at = 10; at < 200; at++) problem.x[at] = problem.x[at % 10];
    phi_model *exact = kernel_case_fit(context, &problem);
    problem.options.landmarks = 50;
    problem.options.tolerance = 1e-18;
    for (int rule = 0; rule < 2; rule++) {
        problem.options.landmark_rule = rule;
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert_eq(model_info(model).terms, 5);
        assert_same_scores(&problem, model, exact, 1e-8);
        phi_model_free(model);
    }
    phi_model_free(exact);
    phi_context_free(context);
}

Test(landmarks, pivots_find_the_rare_rows_and_the_seed_picks_the_rest)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(500, 1, 1, false, 2);
    for (int64_t i = 0; i < 500; i++) problem.x[i] = i < 497 ? problem.x[i] / 1000 : 10.0 * i;
    problem.options.landmarks = 6;
    int64_t firsts[3];
    problem.options.landmark_rule = PHI_LANDMARKS_PIVOTED;
    for (int run = 0; run < 3; run++) {
        problem.options.seed = run / 2;
        phi_model *model = kernel_case_fit(context, &problem);
        const int64_t *rows = model_info(model).support_indices;
        for (int t = 3; t < 6; t++) cr_assert_eq(rows[t], 494 + t);
        firsts[run] = rows[0];
        phi_model_free(model);
    }
    cr_assert(firsts[0] == firsts[1] && firsts[1] != firsts[2]);
    phi_context_free(context);
}

static int cancel_at_once(const phi_progress *progress, void *first)
{
    *(phi_progress *)first = *progress;
    return 1;
}

Test(landmarks, the_set_up_can_be_cancelled)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int pivoted = 0; pivoted < 2; pivoted++) {
        kernel_case problem = kernel_case_new(pivoted ? 1100 : 8000, 8, 1, false, 3);
        phi_progress first;
        problem.options.landmarks = pivoted ? 1000 : 3500;
        problem.options.landmark_rule = pivoted ? PHI_LANDMARKS_PIVOTED : PHI_LANDMARKS_UNIFORM;
        problem.options.progress = cancel_at_once;
        problem.options.progress_state = &first;
        phi_model *model = NULL;
        ASSERT_STATUS(kernel_case_try(context, &problem, &model), PHI_CANCELLED);
        cr_assert(isnan(first.gap) && first.passes == 0);
        cr_assert(test_report(model, 0).iterations == 0 && test_report(model, 0).gap <= 1);
        if (pivoted) cr_assert(model_info(model).terms < 1000);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(landmarks, a_refusal_does_not_blame_the_landmarks_for_the_rows)
{
    kernel_case problem = kernel_case_new(2000, 2, 1, false, 1);
    phi_context *context = test_context(ON_CPU, 100000);
    problem.options.landmarks = 5;
    problem.options.loss = PHI_LOSS_HUBER;
    phi_model *model = NULL;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "fewer rows");
    phi_context_free(context);
}

TestOnDevices(landmarks, what_cannot_be_done_is_refused)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = kernel_case_new(20, 2, 1, false, 3);
    phi_model *model = NULL;
    problem.options.landmarks = 512000;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "bytes");
    cr_assert(test_suggests(PHI_OPTION_LANDMARKS));
    problem.options.landmarks = INT64_MAX;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_MEMORY, "landmarks");
    problem.options.landmarks = 5;
    problem.options.solver = PHI_SOLVER_EIGEN;
    ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_ERROR_UNSUPPORTED, "cg");
    problem.options.solver = PHI_SOLVER_AUTO;
    model = kernel_case_fit(context, &problem);
    const phi_matrix x = kernel_case_x(&problem);
    const phi_buffer out = phi_buffer_f64(problem.y, 20, 1);
    ASSERT_REFUSED(phi_predict(context, model, &x, PHI_OUTPUT_VARIANCE, &out),
                   PHI_ERROR_UNSUPPORTED, "exact");
    phi_model_free(model);
    phi_context_free(context);
}

TestOnDevices(landmarks, rows_larger_than_the_card_stream_through_it)
{
    enum { LIMIT = 1 << 18 };
    kernel_case problem = kernel_case_new(1100, 32, 1, true, 4);
    cr_assert(problem.rows * problem.columns * sizeof(double) > LIMIT);
    problem.options.landmarks = 4;
    problem.options.gamma = 0.02;
    problem.options.tolerance = 1e-12;
    phi_context *small = test_context(device, LIMIT), *large = test_context(ON_CPU, 0);
    phi_model *streamed = kernel_case_fit(small, &problem);
    phi_model *resident = kernel_case_fit(large, &problem);
    assert_same_scores(&problem, streamed, resident, 1e-5);
    phi_model_free(streamed);
    phi_model_free(resident);
    phi_context_free(small);
    phi_context_free(large);
}

Test(landmarks, memory_does_not_grow_with_the_rows)
{
    kernel_case problem = kernel_case_new(60000, 2, 1, false, 5);
    problem.options.landmarks = 16;
    phi_context *context = test_context(ON_CPU, 1 << 18);
    phi_model *model = kernel_case_fit(context, &problem);
    cr_assert(test_report(model, 0).passes <= 20);
    phi_model_free(model);
    phi_context_free(context);
}

/* ---- The other losses */

static kernel_case loss_case(int64_t rows, int variant, phi_loss loss, int classes)
{
    kernel_case problem = kernel_case_variant(rows, variant);
    problem.options.loss = loss;
    problem.options.landmarks = rows / 5;
    if (!(phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN)) return problem;
    problem.targets = 1;
    for (int64_t i = 0; i < rows; i++)
        problem.y[i] = classes == 3 && problem.y[2 * i] > 0.5 ? 3 : problem.y[2 * i] > 0 ? 1 : -1;
    return problem;
}

static void assert_equals_linear_fit(const kernel_case *problem, const phi_model *model)
{
    int64_t width = 0;
    const double *features = reference_features(problem, model, &width);
    const phi_matrix x = phi_dense_f64(features, problem->rows, width);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = problem->options.loss;
    options.loss_parameter = problem->options.loss_parameter;
    options.intercept = problem->options.intercept;
    options.penalty = problem->options.penalty;
    phi_context *context = test_context(ON_CPU, 0);
    phi_model *linear =
        test_fit(context, &x, problem->y, problem->targets, problem->weights, &options);
    const phi_matrix rows = kernel_case_x(problem);
    phi_data *data = test_data(context, &rows, problem->y, problem->targets, problem->weights);
    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    ASSERT_OK(phi_model_risk(model, data, NULL, &evaluation));
    double risk = 0;
    for (int64_t output = 0; output < model_info(model).outputs; output++) {
        const phi_report report = test_report(model, output);
        const double penalty = reference_evaluate(problem, model, output).penalty;
        ASSERT_NEAR(report.objective, test_report(linear, output).objective,
                    1e-6 * report.objective);
        ASSERT_NEAR(report.objective, report.risk + report.mu * penalty, 1e-10);
        risk += report.risk;
    }
    ASSERT_NEAR(evaluation.risk, risk, 1e-10);
    phi_data_free(data);
    phi_model_free(linear);
    phi_context_free(context);
}

TestOnDevices(landmarks, every_loss_equals_the_linear_fit_on_the_features)
{
    enum { LOSSES = PHI_LOSS_SQUARE_MARGIN + 1 };
    const phi_solver solvers[] = {PHI_SOLVER_NEWTON, PHI_SOLVER_NEWTON_CG, PHI_SOLVER_AUTO,
                                  PHI_SOLVER_LBFGS};
    phi_context *context = test_context(device, 0);
    const bool tiny = device == ON_EMULATOR;
    for (int variant = 0; variant < (tiny ? 1 : 8) * LOSSES; variant++) {
        const phi_loss loss = variant % LOSSES;
        kernel_case problem =
            loss_case(tiny ? 15 : 80, variant, loss, 2 + (!tiny && variant % 3 == 0));
        problem.options.solver = solvers[(variant + variant / LOSSES) %
                                         (phi_loss_properties(loss) & PHI_LOSS_IS_SMOOTH ? 4 : 3)];
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model =
            test_fit(context, &x, problem.y, problem.targets, problem.weights, &problem.options);
        cr_assert_eq(model_info(model).gap_of, PHI_GAP_OF_LANDMARKS);
        assert_equals_linear_fit(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(landmarks, quantiles_equal_a_linear_fit_on_the_features)
{
    const double levels[] = {0.9, 1e-4, 0.3, 1 - 1e-4};
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 8; variant++) {
        kernel_case problem = loss_case(120, variant, PHI_LOSS_QUANTILE, 2);
        problem.options.loss_parameter = levels[variant % 4];
        const phi_matrix x = kernel_case_x_variant(&problem, variant);
        phi_model *model =
            test_fit(context, &x, problem.y, problem.targets, problem.weights, &problem.options);
        assert_equals_linear_fit(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(landmarks, the_duals_of_a_streamed_hinge_fit_prove_its_gap)
{
    phi_context *context = test_context(device, 0);
    kernel_case problem = loss_case(device == ON_EMULATOR ? 20 : 200, 7, PHI_LOSS_HINGE, 2);
    problem.options.keep_duals = 1;
    test_stream stream = {problem.x, problem.y, problem.weights, problem.rows, 3, 1, .batch = 16};
    phi_data *data = NULL;
    phi_model *model = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));

    int64_t width = 0;
    const double *features = reference_features(&problem, model, &width);
    const double *duals = model_duals(model), mu = test_report(model, 0).mu;
    const reference_fit fit = reference_evaluate(&problem, model, 0);
    double *w = test_allocate(width, sizeof *w), primal = mu * fit.penalty, dual = 0, balance = 0;
    for (int64_t i = 0; i < problem.rows; i++) {
        const double share = problem.weights[i] / kernel_case_total(&problem), y = problem.y[i];
        cr_assert(y * duals[i] >= 0 && y * duals[i] <= 1);
        primal += share * fmax(1 - y * fit.scores[i], 0);
        dual += share * y * duals[i];
        balance += share * duals[i];
        for (int64_t j = 0; j < width; j++) w[j] += share * duals[i] * features[i * width + j];
    }
    for (int64_t j = 0; j < width; j++) dual -= w[j] * w[j] / (4 * mu);
    ASSERT_NEAR(balance, 0, 1e-14);
    ASSERT_NEAR(dual, primal, 1e-6 * primal);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

/* Kernel values of 2e12 are known to 2e-4, so no score that cancels them is known any better. */
Test(landmarks, a_gap_allows_for_rounded_kernel_values)
{
    const double cells[] = {1e6 + 0.1, 1e6 + 1.3, 1e6 + 3.7, 1e6 - 0.9, 1e6 - 2.2, 1e6 + 0.6};
    const double targets[] = {1, -2, 0.5};
    const phi_matrix x = phi_dense_f64(cells, 3, 2);
    phi_context *context = test_context(ON_CPU, 0);
    phi_data *data = test_data(context, &x, targets, 1, NULL);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_ABSOLUTE;
    options.kernel = PHI_KERNEL_LINEAR;
    options.landmarks = 3;
    phi_model *model = NULL;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_NOT_CONVERGED, "rounding");
    cr_assert(test_report(model, 0).gap >= 1e-5, "%g", test_report(model, 0).gap);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

/* The targets follow the first column, which is lost beside the offset of the second. */
Test(landmarks, a_direction_lost_to_rounding_is_not_converged)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 4; k++) {
        kernel_case problem = kernel_case_new(40, 2, 1, false, k);
        for (int64_t i = 0; i < problem.rows; i++) {
            problem.y[i] = problem.x[2 * i];
            problem.x[2 * i + 1] += k < 2 ? 1e7 : 1e5;
        }
        problem.options.kernel = k < 2 ? PHI_KERNEL_LINEAR : PHI_KERNEL_POLYNOMIAL;
        problem.options.loss = k % 2 ? PHI_LOSS_HUBER : PHI_LOSS_SQUARE;
        problem.options.landmarks = 20;
        phi_model *model = NULL;
        ASSERT_REFUSED(kernel_case_try(context, &problem, &model), PHI_NOT_CONVERGED,
                       "standardise");
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_ROUNDING);
        problem.options.standardize = 1;
        phi_model *scaled = kernel_case_fit(context, &problem);
        cr_assert(model_info(model).terms < model_info(scaled).terms);
        phi_model_free(model);
        phi_model_free(scaled);
    }
    phi_context_free(context);
}

/* Landmarks that are dropped because the columns repeat take nothing with them. */
Test(landmarks, large_repeated_columns_converge)
{
    phi_context *context = test_context(ON_CPU, 0);
    kernel_case problem = kernel_case_new(40, 2, 1, false, 1);
    for (int64_t i = 0; i < problem.rows; i++) problem.x[2 * i + 1] = problem.x[2 * i] *= 1e6;
    problem.options.kernel = PHI_KERNEL_LINEAR;
    problem.options.landmarks = 20;
    phi_model *model = kernel_case_fit(context, &problem);
    cr_assert_eq(model_info(model).terms, 1);
    phi_model_free(model);
    phi_context_free(context);
}

/* A wave too fast for the kernel lies in the directions that float64 barely holds. */
static kernel_case fast_wave(phi_kernel kernel, phi_loss loss)
{
    kernel_case problem = kernel_case_new(60, 1, 1, false, 1);
    for (int64_t i = 0; i < problem.rows; i++) {
        problem.x[i] = (double)i / 64;
        problem.y[i] = sin(20 * problem.x[i]);
        if (loss == PHI_LOSS_LOGISTIC) problem.y[i] = problem.y[i] > 0;
    }
    problem.options.kernel = kernel;
    problem.options.loss = loss;
    problem.options.gamma = kernel == PHI_KERNEL_MATERN52 ? 0.02 : 1;
    problem.options.degree = 16;
    if (kernel != PHI_KERNEL_PRECOMPUTED) return problem;
    problem.options.kernel = PHI_KERNEL_RBF;
    problem.x = reference_kernel(&problem);
    problem.columns = problem.rows;
    problem.options.kernel = kernel;
    problem.options.gamma = PHI_DEFAULT;
    return problem;
}

/* Every row is a landmark, so the gap must cover the distance to the exact fit. */
TestOnDevices(landmarks, dropped_landmarks_count_in_the_gap)
{
    const phi_kernel kernels[] = {PHI_KERNEL_RBF, PHI_KERNEL_MATERN52, PHI_KERNEL_POLYNOMIAL,
                                  PHI_KERNEL_PRECOMPUTED};
    const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_HUBER, PHI_LOSS_LOGISTIC};
    phi_context *context = test_context(device, 0);
    for (int variant = 0; variant < (device == ON_EMULATOR ? 1 : 12); variant++) {
        kernel_case problem = fast_wave(kernels[variant % 4], losses[variant / 4]);
        problem.options.penalty = problem.options.kernel == PHI_KERNEL_POLYNOMIAL ? 1e-7 : 1e-10;
        phi_model *exact = NULL, *model = NULL;
        cr_assert(kernel_case_try(context, &problem, &exact) <= PHI_NOT_CONVERGED);
        problem.options.landmarks = problem.rows;
        problem.options.landmark_rule = variant % 2;
        const phi_status status = kernel_case_try(context, &problem, &model);
        cr_assert(status == PHI_NOT_CONVERGED, "variant %d: %s", variant, phi_last_error());
        if (variant % 4 != 2) cr_assert_not_null(strstr(phi_last_error(), "dropped"));
        const phi_report report = test_report(model, 0);
        const double distance = 1 - test_report(exact, 0).objective / report.objective;
        cr_assert(distance <= report.gap, "variant %d: %g, %g", variant, distance, report.gap);
        phi_model_free(model);
        phi_model_free(exact);
    }
    phi_context_free(context);
}

/* Nine in ten are dropped, and some rows lie beyond them all. */
Test(landmarks, dropped_landmarks_are_harmless_at_usual_penalties)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int variant = 0; variant < 4; variant++) {
        kernel_case problem = kernel_case_new(5000, 1, 1, variant & 1, variant);
        problem.options.loss = variant < 2 ? PHI_LOSS_SQUARE : PHI_LOSS_ABSOLUTE;
        problem.options.landmarks = 300;
        problem.options.penalty = 1e-3;
        phi_model *model = kernel_case_fit(context, &problem);
        cr_assert(model_info(model).terms < 50);
        phi_model_free(model);
    }
    phi_context_free(context);
}

/* The rate of float64 decides whether the kernel's values are kept. */
TestOnDevices(landmarks, kept_values_give_the_same_fit)
{
    const phi_loss losses[] = {PHI_LOSS_SQUARE, PHI_LOSS_HINGE, PHI_LOSS_HUBER};
    const bool tiny = device == ON_EMULATOR;
    for (int variant = 0; variant < (tiny ? 2 : 3 * KERNEL_KINDS); variant++) {
        kernel_case problem = loss_case(tiny ? 20 : 120, variant, losses[variant % 3], 2);
        if (variant % 4 == 2 && variant % 3 > 0) problem.options.solver = PHI_SOLVER_NEWTON_CG;
        problem.options.keep_duals = 1;
        test_stream stream = {problem.x,       problem.y,       problem.weights, problem.rows,
                              problem.columns, problem.targets, .batch = 16};
        phi_context *context = test_context(device, 0);
        context->backend.traits.f64_flops = context->backend.traits.f32_flops = 1e3;
        phi_data *data = NULL;
        phi_model *model = NULL;
        ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
        ASSERT_OK(phi_fit(data, &problem.options, &model));
        cr_assert(stream.passes <= 10, "variant %d: %ld passes", variant, stream.passes);
        assert_equals_linear_fit(&problem, model);
        phi_model_free(model);
        phi_data_free(data);
        phi_context_free(context);
    }
}

/* With every row a landmark the fit is the exact one, whose matrix is not stored in panels. A wide
 * kernel makes landmarks dependent, so that they are pivoted and some are dropped. */
Test(landmarks, a_factor_in_panels_gives_the_exact_fit)
{
    enum { ROWS = 600 };
    const double gammas[] = {2, 0.03};
    phi_context *context = test_context(ON_CPU, 0);
    cr_assert_lt(phi_panel_width(&context->backend, ROWS), ROWS / 2);
    for (int variant = 0; variant < 4; variant++) {
        kernel_case problem = kernel_case_new(ROWS, 5, 1, false, 11);
        problem.options.gamma = gammas[variant % 2];
        problem.options.loss = variant < 2 ? PHI_LOSS_SQUARE : PHI_LOSS_HUBER;
        problem.options.intercept = variant != 0;
        problem.options.tolerance = 1e-11;
        phi_model *exact = kernel_case_fit(context, &problem);
        problem.options.landmarks = ROWS;
        problem.options.tolerance = 1e-9;
        phi_model *model = kernel_case_fit(context, &problem);
        const int64_t terms = model_info(model).terms;
        cr_assert(variant % 2 ? terms > ROWS / 2 && terms < ROWS : terms == ROWS, "%ld", terms);
        const double best = test_report(exact, 0).objective;
        ASSERT_NEAR(test_report(model, 0).objective, best, 1.1e-9 * best);
        assert_same_scores(&problem, model, exact, 1e-4);
        phi_model_free(model);
        phi_model_free(exact);
    }
    phi_context_free(context);
}

/* The least memory leaves no copy of the sample's sum, and only a float32 factor. */
Test(landmarks, ridge_in_the_least_memory_reaches_the_same_gap)
{
    enum { LANDMARKS = 1024 };
    const double penalties[] = {0.3, 1e-7};
    for (int variant = 0; variant < 2; variant++) {
        kernel_case problem = kernel_case_new(4000, 6, 1, true, 12);
        const phi_matrix x = kernel_case_x(&problem);
        problem.options.landmarks = LANDMARKS;
        problem.options.gamma = 0.1;
        problem.options.penalty = penalties[variant];
        phi_context *roomy = test_context(ON_CPU, 0);
        phi_model *usual = kernel_case_fit(roomy, &problem);
        /* 7.5 M^2 at this size, an eighth for work space, and what grows only with M. */
        phi_context *tight = test_context(ON_CPU, 13 * LANDMARKS * LANDMARKS + (1 << 19));
        phi_model *model = test_fit(tight, &x, problem.y, 1, problem.weights, &problem.options);
        const phi_report got = test_report(model, 0), want = test_report(usual, 0);
        ASSERT_NEAR(got.objective, want.objective, 1e-6 * want.objective);
        cr_assert(got.passes <= want.passes + 5, "%g against %g", got.passes, want.passes);
        phi_model_free(model);
        phi_model_free(usual);
        phi_context_free(tight);
        phi_context_free(roomy);
    }
}
