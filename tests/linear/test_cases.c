/* Small inputs with known answers, of kinds that have broken other solvers. */
#include "problems.h"

#include <math.h>
#include <sys/mman.h>

TestSuite(cases, .timeout = 300);

static phi_fit_options exact_options(phi_loss loss, double c)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.penalty_kind = PHI_PENALTY_C;
    options.penalty = c;
    options.tolerance = 1e-12;
    return options;
}

static const double *fitted(phi_context *context, const phi_matrix *x, const double *y,
                            const double *weights, const phi_fit_options *options)
{
    phi_model *model = test_fit(context, x, y, 1, weights, options);
    const double *coefficients = test_coefficients(model);
    phi_model_free(model);
    return coefficients;
}

TestOnDevices(cases, the_intercept_is_not_penalised)
{
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64((double[]){1.5, 2.5, 2.5, 1.5, 2.5, 2.5}, 3, 2);
    const double y[] = {1, 1, -1}, c[] = {10, 1}, slope[] = {-2, -0.5}, intercept[] = {9, 3};
    for (int k = 0; k < 2; k++) {
        const phi_fit_options options = exact_options(PHI_LOSS_HINGE, c[k]);
        const double *found = fitted(context, &x, y, NULL, &options);
        ASSERT_NEAR(found[0], slope[k], 1e-6);
        ASSERT_NEAR(found[1], slope[k], 1e-6);
        ASSERT_NEAR(found[2], intercept[k], 1e-5);
    }
    phi_context_free(context);
}

/* Each loss aims at its own score, so the best lines through one distribution differ. */
Test(cases, best_lines_of_a_known_distribution)
{
    phi_context *context = test_context(ON_CPU, 0);
    const phi_matrix x = phi_dense_f64((double[]){-3, -1, 0, 8, -3, -1, 0, 8}, 8, 1);
    const double y[] = {1, 1, 1, 1, -1, -1, -1, -1};
    const double weights[] = {0.1, 0.4, 0.8, 0.9, 0.9, 0.6, 0.2, 0.1};
    const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_HINGE, PHI_LOSS_SQUARE_MARGIN};
    const double lines[][2] = {
        {0.396248053810, 0.146288755042}, {2.0 / 3, 1}, {43.0 / 350, -4.0 / 175}};
    for (int k = 0; k < 3; k++) {
        const phi_fit_options options = exact_options(losses[k], 1e9);
        const double *found = fitted(context, &x, y, weights, &options);
        ASSERT_NEAR(found[0], lines[k][0], 1e-8);
        ASSERT_NEAR(found[1], lines[k][1], 1e-8);
    }
    phi_context_free(context);
}

Test(cases, a_weight_is_a_repeated_row)
{
    phi_context *context = test_context(ON_CPU, 0);
    const double values[] = {0, 1, 2, 2}, y[] = {0, 1, 4, 4};
    const phi_matrix three = phi_dense_f64(values, 3, 1), four = phi_dense_f64(values, 4, 1);
    const phi_matrix sparse = test_convert(&three, PHI_CSR, PHI_F64);
    phi_fit_options options = exact_options(PHI_LOSS_SQUARE, 0.5);
    for (int solver = PHI_SOLVER_NEWTON; solver <= PHI_SOLVER_COORDINATE_DESCENT; solver++) {
        options.solver = (phi_solver)solver;
        const double *found[] = {fitted(context, &three, y, (double[]){1, 1, 2}, &options),
                                 fitted(context, &sparse, y, (double[]){1, 1, 2}, &options),
                                 fitted(context, &four, y, NULL, &options)};
        for (int k = 0; k < 3; k++) {
            ASSERT_NEAR(found[k][0], 23.0 / 15, 1e-5);
            ASSERT_NEAR(found[k][1], 1.0 / 3, 1e-5);
        }
    }
    phi_context_free(context);
}

Test(cases, labels_and_row_order_do_not_matter)
{
    enum { ROWS = 60, COLUMNS = 3 };
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = make_problem(PHI_LOSS_HINGE, ROWS, COLUMNS, 0, 1);
    const phi_matrix x = phi_dense_f64(problem.x, ROWS, COLUMNS);
    const phi_fit_options options = exact_options(PHI_LOSS_HINGE, 1);
    const double *wanted = fitted(context, &x, problem.y, NULL, &options);
    const double labels[][2] = {{0, 1}, {1, 2}, {10, 50}};
    for (int k = 0; k < 3; k++) {
        double values[ROWS][COLUMNS], y[ROWS];
        for (int i = 0; i < ROWS; i++) {
            const int from = (7 * i + k) % ROWS;
            memcpy(values[i], problem.x + from * COLUMNS, sizeof values[i]);
            y[i] = labels[k][problem.y[from] > 0];
        }
        const phi_matrix shuffled = phi_dense_f64(values[0], ROWS, COLUMNS);
        const double *found = fitted(context, &shuffled, y, NULL, &options);
        for (int j = 0; j <= COLUMNS; j++) ASSERT_NEAR(found[j], wanted[j], 1e-5);
    }
    phi_context_free(context);
}

TestOnDevices(cases, equal_targets_are_predicted)
{
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64((double[]){1, 2, 7}, 3, 1);
    const double y[] = {0.1, 0.1, 0.1};
    for (int loss = PHI_LOSS_ABSOLUTE; loss <= PHI_LOSS_HUBER; loss++) {
        const phi_fit_options options = exact_options((phi_loss)loss, 1);
        const double *found = fitted(context, &x, y, (double[]){0.3, 1, 7}, &options);
        ASSERT_NEAR(found[0], 0, 0);
        ASSERT_NEAR(found[1], 0.1, 1e-16);
    }
    phi_context_free(context);
}

TestOnDevices(cases, targets_inside_the_tube_need_no_slope)
{
    phi_context *context = test_context(device, 0);
    const phi_matrix x = phi_dense_f64((double[]){0, 1, 2, 3}, 4, 1);
    /* The mean of the second list lies outside its tube. */
    const double targets[][4] = {{0.04, 0.04, 0.10, 0.16}, {0, 0, 0, 0.19}};
    const phi_fit_options options = exact_options(PHI_LOSS_EPS_INSENSITIVE, 1);
    for (int k = 0; k < 2; k++) {
        phi_model *model = test_fit(context, &x, targets[k], 1, NULL, &options);
        ASSERT_NEAR(test_coefficients(model)[0], 0, 0);
        ASSERT_NEAR(test_report(model, 0).risk, 0, 0);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static void fit_huge_cell(phi_context *context, phi_loss loss, phi_solver solver, double cell)
{
    double x[] = {0, cell}, y[] = {-1, 1};
    linear_problem problem = {
        .rows = 2, .columns = 1, .x = x, .y = y, .options = exact_options(loss, 1)};
    problem.options.tolerance = 1e-6;
    problem.options.solver = solver;
    const phi_matrix matrix = phi_dense_f64(x, 2, 1), targets = phi_dense_f64(y, 2, 1);
    phi_data *data;
    phi_model *model = NULL;
    phi_status status = phi_data_create(context, &matrix, &targets, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &problem.options, &model);
    if (status != PHI_ERROR_RANGE) {
        cr_assert(status == PHI_OK || status == PHI_NOT_CONVERGED, "%s", phi_last_error());
        const double *found = test_coefficients(model);
        cr_assert(isfinite(found[0]) && found[1] < 0 && found[0] * cell + found[1] > 0,
                  "%s by %s at %g", phi_loss_name(loss), phi_solver_name(solver), cell);
        cr_assert_leq(test_report(model, 0).passes, 2000);
    }
    phi_model_free(model);
    phi_data_free(data);
}

TestOnDevices(cases, a_huge_cell_gives_a_finite_model_or_a_range_error)
{
    phi_context *context = test_context(device, 0);
    fit_huge_cell(context, PHI_LOSS_LOGISTIC, PHI_SOLVER_AUTO, 1e100);
    for (int loss = PHI_LOSS_HINGE; device == ON_CPU && loss < CONVEX_LOSSES; loss++) {
        const double cells[] = {1e100, 1e153, 1e300};
        for (int k = 0; k < 3; k++) {
            fit_huge_cell(context, (phi_loss)loss, PHI_SOLVER_AUTO, cells[k]);
            fit_huge_cell(context, (phi_loss)loss, PHI_SOLVER_NEWTON_CG, cells[k]);
        }
    }
    phi_context_free(context);
}

Test(cases, an_overflowing_loss_is_a_range_error)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HUBER, 10, 2, 0, 1);
    problem.options.loss_parameter = 1e300;
    problem.options.intercept = 0;
    for (int64_t i = 0; i < problem.rows; i++) problem.y[i] = 1e200;
    cr_assert_null(fit_problem(context, &problem, PHI_ERROR_RANGE));
    phi_context_free(context);
}

static double *read_only_copy(const double *values, int64_t count)
{
    const size_t bytes = (size_t)count * sizeof *values;
    double *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(copy, MAP_FAILED);
    memcpy(copy, values, bytes);
    cr_assert_eq(mprotect(copy, bytes, PROT_READ), 0);
    return copy;
}

Test(cases, the_inputs_are_only_read)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = make_problem(PHI_LOSS_SMOOTHED_HINGE, 80, 4, WEIGHTS, 1);
    const phi_matrix x = phi_dense_f64(read_only_copy(problem.x, 80 * 4), 80, 4);
    const double *y = read_only_copy(problem.y, 80), *weights = read_only_copy(problem.weights, 80);
    phi_fit_options options = problem.options;
    options.loss_parameter = 0.1;
    options.penalty = 0.01;
    for (int solver = PHI_SOLVER_NEWTON; solver <= PHI_SOLVER_COORDINATE_DESCENT; solver++) {
        options.solver = (phi_solver)solver;
        phi_model_free(test_fit(context, &x, y, 1, weights, &options));
    }
    phi_context_free(context);
}

static void assert_refused(phi_context *context, linear_problem problem, phi_solver solver,
                           const char *words)
{
    problem.options.solver = solver;
    cr_assert_null(fit_problem(context, &problem, PHI_ERROR_UNSUPPORTED));
    cr_assert_not_null(strstr(phi_last_error(), words), "%s", phi_last_error());
}

TestOnDevices(cases, a_solver_that_cannot_apply_says_why)
{
    phi_context *context = test_context(device, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 10, 2, 0, 1);
    assert_refused(context, problem, PHI_SOLVER_LBFGS, "smooth");
    assert_refused(context, problem, PHI_SOLVER_QR, "loss");
    assert_refused(context, problem, PHI_SOLVER_DECOMPOSITION, "kernel");
    if (device == ON_CPU) {
        problem.layout = PHI_COLUMN_MAJOR;
        assert_refused(context, problem, PHI_SOLVER_COORDINATE_DESCENT, "row-major");
        problem = make_problem(PHI_LOSS_EXPONENTIAL, 10, 2, 0, 1);
        assert_refused(context, problem, PHI_SOLVER_COORDINATE_DESCENT, "exponential");
    } else {
        assert_refused(context, problem, PHI_SOLVER_COORDINATE_DESCENT, "CPU");
    }
    phi_context_free(context);
}

Test(cases, a_forced_factor_that_does_not_fit_is_refused)
{
    phi_context *context = test_context(ON_CPU, 4 << 20);
    linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, 20, 900, 0, 1);
    phi_model_free(fit_problem(context, &problem, PHI_OK));
    problem.options.solver = PHI_SOLVER_NEWTON;
    cr_assert_null(fit_problem(context, &problem, PHI_ERROR_MEMORY));
    cr_assert_not_null(strstr(phi_last_error(), "a Newton factor needs"), "%s", phi_last_error());
    phi_context_free(context);
}

/* A uniform pilot sample would often hold no row of the rare class. */
Test(cases, a_rare_class_takes_few_steps)
{
    enum { ROWS = 6000 };
    static const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_EXPONENTIAL,
                                      PHI_LOSS_SQUARED_HINGE, PHI_LOSS_SMOOTHED_HINGE,
                                      PHI_LOSS_HINGE};
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < 8; seed++) {
        for (int k = 0; k < 5; k++) {
            linear_problem problem = make_problem(losses[k], ROWS, 2, seed % 2 ? SPARSE : 0, seed);
            for (int64_t i = 0; i < ROWS; i++) problem.y[i] = i % 1000 == 37 * seed ? 1 : -1;
            phi_model *model = fit_problem(context, &problem, PHI_OK);
            cr_assert_lt(test_report(model, 0).iterations, losses[k] == PHI_LOSS_HINGE ? 50 : 15,
                         "%s, seed %d", phi_loss_name(losses[k]), seed);
            phi_model_free(model);
        }
    }
    phi_context_free(context);
}

Test(cases, a_pilot_sample_may_be_separable_when_the_rows_are_not)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int seed = 0; seed < 6; seed++) {
        const phi_loss loss = seed % 2 ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC;
        linear_problem problem = make_problem(loss, 10000, 5, SEPARABLE, seed);
        problem.y[3] *= -1;
        problem.y[10] *= -1;
        problem.options.penalty = 1e8;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        cr_assert_lt(test_report(model, 0).iterations, seed % 2 ? 80 : 25, "seed %d", seed);
        phi_model_free(model);
    }
    phi_context_free(context);
}
