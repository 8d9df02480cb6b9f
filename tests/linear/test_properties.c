/* Every fit meets its tolerance, by the tests' own gap. */
#include "problems.h"

#include <stdlib.h>

TestSuite(properties, .timeout = 600);

/* PHIRISK_TEST_EFFORT multiplies the number of random problems. */
static uint64_t problem_count(uint64_t usual)
{
    const char *effort = getenv("PHIRISK_TEST_EFFORT");
    return usual * (effort ? strtoull(effort, NULL, 10) : 1);
}

static phi_report solve(phi_context *context, const linear_problem *problem)
{
    phi_model *model = fit_problem(context, problem, PHI_OK);
    assert_honest(problem, model);
    const phi_report report = test_report(model, 0);
    phi_model_free(model);
    return report;
}

static void solve_hard(phi_context *context, const linear_problem *problem)
{
    phi_model *model = fit_hard_problem(context, problem);
    assert_honest(problem, model);
    phi_model_free(model);
}

static bool can_fit(phi_solver solver, phi_loss loss)
{
    if (solver == PHI_SOLVER_LBFGS) return phi_loss_properties(loss) & PHI_LOSS_IS_SMOOTH;
    return solver != PHI_SOLVER_COORDINATE_DESCENT || loss != PHI_LOSS_EXPONENTIAL;
}

Test(properties, random_hard_problems)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < problem_count(500); seed++) {
        const linear_problem problem = random_problem(seed, 2000, 40);
        solve_hard(context, &problem);
    }
    phi_context_free(context);
}

Test(properties, each_hardship_at_both_ends_of_the_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < CONVEX_LOSSES; loss++) {
        for (int bit = 0; bit < HARDSHIPS; bit++) {
            const int64_t rows = 1U << bit == RARE_CLASS ? 2000 : 200;
            linear_problem problem =
                make_problem((phi_loss)loss, rows, 9, 1U << bit, (uint64_t)bit);
            problem.options.penalty = 1e-4;
            solve(context, &problem);
            problem.options.penalty = 1e4;
            solve(context, &problem);
        }
    }
    phi_context_free(context);
}

static void agree_with_newton(phi_context *context, linear_problem problem, phi_solver solver)
{
    if (!can_fit(solver, problem.options.loss)) return;
    problem.options.solver = PHI_SOLVER_NEWTON;
    const phi_report newton = solve(context, &problem);
    problem.options.solver = solver;
    const phi_report forced = solve(context, &problem);
    cr_assert_eq(newton.solver, PHI_SOLVER_NEWTON);
    cr_assert_eq(forced.solver, solver, "%s", phi_loss_name(problem.options.loss));
    ASSERT_NEAR(forced.objective, newton.objective, 1e-6 * newton.objective);
}

Test(properties, every_solver_reaches_the_same_objective)
{
    phi_context *context = test_context(ON_CPU, 0);
    const unsigned hardships[] = {0, SPARSE | WEIGHTS | EMPTY_ROWS, FEW_VALUES | DUPLICATE_COLUMNS};
    for (int loss = 0; loss < CONVEX_LOSSES; loss++) {
        for (int variant = 0; variant < 6; variant++) {
            linear_problem problem = make_problem((phi_loss)loss, variant < 3 ? 120 : 30,
                                                  variant < 3 ? 10 : 50, hardships[variant % 3], 7);
            problem.options.penalty = 0.1;
            problem.options.intercept = variant % 2;
            problem.options.standardize = variant == 1 || variant == 4 || variant == 5;
            agree_with_newton(context, problem, PHI_SOLVER_NEWTON_CG);
            agree_with_newton(context, problem, PHI_SOLVER_LBFGS);
            agree_with_newton(context, problem, PHI_SOLVER_COORDINATE_DESCENT);
        }
    }
    phi_context_free(context);
}

Test(properties, coordinate_descent_reads_every_storage)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 40, 70, FEW_VALUES | SPARSE, 3);
    for (int variant = 0; variant < 4; variant++) {
        problem.layout = variant % 2 ? PHI_CSR : PHI_ROW_MAJOR;
        problem.type = variant / 2 ? PHI_F32 : PHI_F64;
        agree_with_newton(context, problem, PHI_SOLVER_COORDINATE_DESCENT);
    }
    phi_context_free(context);
}

/* The emulator is slow, so its problems are tiny. */
TestOnDevices(properties, newton_on_every_loss)
{
    phi_context *context = test_context(device, 0);
    for (int loss = 0; loss < CONVEX_LOSSES; loss++) {
        const unsigned hardships = loss % 2 ? SPARSE | WEIGHTS : OFFSETS;
        const linear_problem problem =
            make_problem((phi_loss)loss, device == ON_EMULATOR ? 24 : 3000, 3, hardships, 11);
        cr_assert_eq(solve(context, &problem).solver, PHI_SOLVER_NEWTON);
    }
    phi_context_free(context);
}

TestOnDevices(properties, solvers_without_a_factor)
{
    phi_context *context = test_context(device, 0);
    const int64_t rows = device == ON_EMULATOR ? 16 : 3000;
    linear_problem hinge = make_problem(PHI_LOSS_HINGE, rows, 2, 0, 5);
    hinge.options.solver = PHI_SOLVER_NEWTON_CG;
    cr_assert_eq(solve(context, &hinge).solver, PHI_SOLVER_NEWTON_CG);
    linear_problem logistic = make_problem(PHI_LOSS_LOGISTIC, rows, 4, SPARSE | WEIGHTS, 5);
    for (int solver = PHI_SOLVER_NEWTON_CG; solver <= PHI_SOLVER_LBFGS; solver++) {
        logistic.options.solver = (phi_solver)solver;
        cr_assert_eq(solve(context, &logistic).solver, solver);
    }
    phi_context_free(context);
}

/* Enough rows and columns for the Hessian to come from a sample. */
Test(properties, tall_dense_rows)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, 8000, 200, 0, 1);
    cr_assert_leq(solve(context, &problem).passes, 30);
    problem.options.loss = PHI_LOSS_HINGE;
    problem.options.penalty = 0.01;
    solve(context, &problem);
    phi_context_free(context);
}

/* Enough rows for a pilot sample, whose weights stand for the rest. */
Test(properties, many_rows_take_few_passes)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = PHI_LOSS_ABSOLUTE; loss < CONVEX_LOSSES; loss++) {
        const unsigned hardships = loss % 2 ? SPARSE | WEIGHTS : OFFSETS;
        const linear_problem problem = make_problem((phi_loss)loss, 20000, 6, hardships, 3);
        cr_assert_leq(solve(context, &problem).passes, 40, "%s", phi_loss_name((phi_loss)loss));
    }
    phi_context_free(context);
}

/* Any limit on the passes rules out a fit in the span of the rows. */
enum { NO_ROW_SPACE = 1000000 };

Test(properties, random_wide_problems)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < problem_count(200); seed++) {
        const linear_problem problem = random_problem(seed, 60, 400);
        solve_hard(context, &problem);
    }
    phi_context_free(context);
}

/* Offsets with no intercept make the rows all but parallel, which takes other methods thousands. */
TestOnDevices(properties, wide_rows_take_few_passes)
{
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC, PHI_LOSS_SOFTMAX, PHI_LOSS_HUBER};
    phi_context *context = test_context(device, 0);
    for (int k = 0; k < 4; k++) {
        const unsigned hardships = WEIGHTS | EMPTY_ROWS;
        linear_problem problem = k < 3 ? many_classes(losses[k], 12, 2000, 3, hardships)
                                       : make_problem(losses[k], 12, 2000, hardships, 1);
        for (int64_t cell = 0; cell < 10 * problem.columns; cell++) problem.x[cell] += 30;
        problem.options.intercept = k % 2;
        problem.options.standardize = k == 1;
        problem.options.tolerance = k == 1 ? 1e-8 : 1e-6;
        const double most = device == ON_CPU ? 30 : 200;
        const double passes = assert_fits(context, &problem).passes;
        cr_assert_leq(passes, most, "%s takes %g", phi_loss_name(losses[k]), passes);
    }
    phi_context_free(context);
}

static int32_t cancel_at_third_output(const phi_progress *progress, void *state)
{
    (void)state;
    return progress->output == 2;
}

Test(properties, a_cancelled_fit_of_wide_rows_keeps_its_finished_outputs)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_HINGE, 12, 3000, 4, 0);
    problem.options.progress = cancel_at_third_output;
    phi_model *model = fit_problem(context, &problem, PHI_CANCELLED);
    assert_honest(&problem, model);
    for (int64_t k = 0; k < 2; k++) cr_assert_leq(test_report(model, k).gap, 1e-6);
    phi_model_free(model);
    phi_context_free(context);
}

/* The augmented Lagrangian alone takes 51. */
TestOnDevices(properties, a_kink_on_many_columns_takes_few_factors)
{
    phi_context *context = test_context(device, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 400, 80, OFFSETS, 5);
    problem.options.penalty = 100;
    cr_assert_leq(solve(context, &problem).iterations, 22);
    phi_context_free(context);
}

Test(properties, random_kinks_on_many_columns)
{
    const phi_loss losses[] = {PHI_LOSS_HINGE,         PHI_LOSS_ABSOLUTE, PHI_LOSS_QUANTILE,
                               PHI_LOSS_SQUARED_HINGE, PHI_LOSS_HUBER,    PHI_LOSS_SMOOTHED_HINGE};
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < problem_count(60); seed++) {
        const linear_problem like = random_problem(seed, 4, 1);
        const int64_t columns = 30 + (int64_t)(seed % 7) * 10,
                      rows = columns * (1 + (int64_t)(seed % 5));
        /* CSR rows lose the digits of an offset, and rounding would decide whether they converge.
         */
        const unsigned hardships =
            like.hardships & (like.hardships & SPARSE ? ~(unsigned)OFFSETS : ~0U);
        linear_problem problem = make_problem(losses[seed % 6], rows, columns, hardships, seed);
        problem.options.penalty = like.options.penalty;
        problem.options.intercept = like.options.intercept;
        solve_hard(context, &problem);
    }
    phi_context_free(context);
}

/* A factor would take 144 MB, and the rows 2 MB. */
Test(properties, wide_rows_need_no_square_matrix)
{
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC, PHI_LOSS_EXPONENTIAL};
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 80, 3000, SPARSE, 2);
    problem.options.max_passes = NO_ROW_SPACE;
    for (int k = 0; k < 3; k++) {
        problem.options.loss = losses[k];
        cr_assert_neq(solve(context, &problem).solver, PHI_SOLVER_NEWTON);
    }
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    cr_assert_lt(info.memory_peak, 4 << 20);
    phi_context_free(context);
}

/* Coordinate descent sees no shifts, so offsets stall it. */
Test(properties, coordinate_descent_hands_over)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 20, 3000, OFFSETS, 2);
    problem.options.max_passes = NO_ROW_SPACE;
    cr_assert_eq(solve(context, &problem).solver, PHI_SOLVER_NEWTON_CG);
    phi_context_free(context);
}

/* The pilot sample and the rows near the kink are copied, so their steps read nothing. */
TestOnDevices(properties, streamed_rows_are_read_less_often_than_steps_are_taken)
{
    phi_context *context = test_context(device, 0);
    const linear_problem problem = make_problem(PHI_LOSS_HINGE, 6000, 3, WEIGHTS | OFFSETS, 4);
    test_stream stream = {problem.x, problem.y, problem.weights, problem.rows, problem.columns, 1,
                          1700,      0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    assert_honest(&problem, model);
    cr_assert_lt(stream.passes, test_report(model, 0).iterations);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(properties, streamed_equals_resident)
{
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_LOGISTIC, PHI_LOSS_ABSOLUTE,
                               PHI_LOSS_HUBER};
    const bool tiny = device == ON_EMULATOR;
    phi_context *context = test_context(device, 0);
    for (int k = 0; k < (tiny ? 2 : 8); k++) {
        linear_problem problem =
            make_problem(losses[k % 4], tiny ? 14 : 500, 3, WEIGHTS | OFFSETS, 9);
        problem.options.solver = k < 4 ? PHI_SOLVER_AUTO : PHI_SOLVER_NEWTON_CG;
        test_stream stream = {problem.x, problem.y, problem.weights, problem.rows,
                              3,         1,         tiny ? 9 : 77,   0};
        phi_data *data;
        phi_model *model;
        ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
        ASSERT_OK(phi_fit(data, &problem.options, &model));
        assert_honest(&problem, model);
        const double objective = test_report(model, 0).objective;
        ASSERT_NEAR(solve(context, &problem).objective, objective, 1e-6 * objective);
        phi_model_free(model);
        phi_data_free(data);
    }
    phi_context_free(context);
}

Test(properties, each_class_is_fitted_against_the_rest)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = PHI_LOSS_HINGE; loss < CONVEX_LOSSES; loss++) {
        linear_problem problem = make_problem((phi_loss)loss, 150, 6, WEIGHTS, 4);
        for (int64_t i = 0; i < problem.rows; i++) problem.y[i] += 4 * (problem.x[6 * i] > 0);
        const double penalties[] = {1, 1, 0.01, 100};
        problem.options.penalties = penalties;
        problem.options.penalty_count = 4;
        solve(context, &problem);
        problem.options.penalties = NULL;
        problem.options.penalty_count = 0;
        problem.options.penalty = 0.05;
        if (can_fit(PHI_SOLVER_COORDINATE_DESCENT, (phi_loss)loss))
            agree_with_newton(context, problem, PHI_SOLVER_COORDINATE_DESCENT);
    }
    phi_context_free(context);
}

/* The judge must be able to fail. */
Test(properties, the_judge_sees_wrong_answers)
{
    double x[] = {1, -1}, y[] = {1, -1};
    linear_problem problem = {
        .rows = 2, .columns = 1, .x = x, .y = y, .options = PHI_FIT_OPTIONS_INIT};
    problem.options.loss = PHI_LOSS_HINGE;
    const double mu = 0.25, best[] = {1, 0}, worse[] = {2, 0};
    ASSERT_NEAR(judge(&problem, 1, mu, best, (double[]){0.5, -0.5}).gap, 0, 0);
    ASSERT_NEAR(judge(&problem, 1, mu, worse, (double[]){0.5, -0.5}).gap, 0.75, 0);
    cr_assert_gt(judge(&problem, 1, mu, best, (double[]){0.6, -0.4}).gap, 1e300);
    cr_assert_gt(judge(&problem, 1, mu, best, (double[]){2, -2}).gap, 1e300);
}
