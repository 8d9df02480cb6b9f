/* Paths, and choosing the penalty on held-out rows. */
#include "problems.h"

#include <math.h>

TestSuite(selection, .timeout = 300);

enum { FOLDS = 3 };

static phi_curve_point point_at(const phi_model *model, int64_t output, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    ASSERT_OK(phi_model_curve(model, output, index, &point));
    return point;
}

static int64_t curve_length(const phi_model *model)
{
    int64_t count = 0;
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    while (phi_model_curve(model, 0, count, &point) == PHI_OK) count++;
    return count;
}

/* Every seventh row is never held out. */
static int32_t *own_folds(int64_t rows)
{
    int32_t *folds = test_allocate(rows, sizeof *folds);
    for (int64_t i = 0; i < rows; i++) folds[i] = i % 7 == 0 ? -1 : (int32_t)(i % FOLDS);
    return folds;
}

/* A copy of the rows in a fold, or of all the others. */
static linear_problem part_of(linear_problem whole, int32_t fold, bool inside)
{
    linear_problem part = make_problem(whole.options.loss, whole.rows, whole.columns, WEIGHTS, 0);
    part.rows = 0;
    for (int64_t i = 0; i < whole.rows; i++) {
        if ((whole.options.fold_of_row[i] == fold) != inside) continue;
        memcpy(part.x + part.rows * whole.columns, whole.x + i * whole.columns,
               (size_t)whole.columns * sizeof *part.x);
        part.y[part.rows] = whole.y[i];
        part.weights[part.rows++] = whole.weights[i];
    }
    part.options.standardize = whole.options.standardize;
    part.options.tolerance = whole.options.tolerance;
    return part;
}

/* The same C in every fold is the same S mu. */
static phi_evaluation refit_by_hand(phi_context *context, linear_problem problem, double c)
{
    phi_evaluation sums = {0};
    double total = 0;
    for (int32_t fold = 0; fold < FOLDS; fold++) {
        linear_problem training = part_of(problem, fold, false);
        const linear_problem held_out = part_of(problem, fold, true);
        training.options.penalty = c;
        phi_model *model = fit_problem(context, &training, PHI_OK);
        phi_data *data = problem_data(context, &held_out);
        phi_evaluation found = PHI_EVALUATION_INIT;
        ASSERT_OK(phi_model_risk(model, data, NULL, &found));
        for (int64_t i = 0; i < held_out.rows; i++) {
            sums.risk += held_out.weights[i] * found.risk;
            sums.error += held_out.weights[i] * found.error;
            total += held_out.weights[i];
        }
        phi_data_free(data);
        phi_model_free(model);
    }
    sums.risk /= total;
    sums.error /= total;
    return sums;
}

static void assert_curve_is_by_hand(phi_context *context, linear_problem problem)
{
    const double grid[] = {1, 1e-3, 0.03}, descending[] = {1e-3, 0.03, 1};
    const bool margin = phi_loss_properties(problem.options.loss) & PHI_LOSS_IS_MARGIN;
    problem.options.fold_of_row = own_folds(problem.rows);
    problem.options.tolerance = 1e-12;
    problem.options.penalty_kind = PHI_PENALTY_AUTO;
    problem.options.grid_kind = PHI_PENALTY_C;
    problem.options.grid = grid;
    problem.options.grid_count = 3;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    assert_honest(&problem, model);
    cr_assert_eq(curve_length(model), 3);
    const phi_report report = test_report(model, 0);
    bool chosen = false;
    for (int k = 0; k < 3; k++) {
        const phi_curve_point point = point_at(model, 0, k);
        const phi_evaluation wanted = refit_by_hand(context, problem, descending[k]);
        ASSERT_NEAR(point.risk, wanted.risk, 1e-4 * wanted.risk);
        if (margin) ASSERT_NEAR(point.error, wanted.error, 1e-12);
        ASSERT_NEAR(point.score, margin ? point.error : point.risk, 0);
        cr_assert_leq(report.score, point.score);
        chosen |= point.mu == report.mu && point.score == report.score;
    }
    cr_assert(chosen);
    phi_model_free(model);
}

Test(selection, the_curve_is_that_of_refitting_by_hand)
{
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = 0; loss < CONVEX_LOSSES; loss++) {
        linear_problem problem = make_problem((phi_loss)loss, 90, 5, WEIGHTS, 6);
        problem.options.solver = PHI_SOLVER_AUTO;
        problem.options.standardize = loss % 2;
        assert_curve_is_by_hand(context, problem);
    }
    linear_problem classes = make_problem(PHI_LOSS_LOGISTIC, 120, 4, WEIGHTS, 6);
    for (int64_t i = 0; i < classes.rows; i++) classes.y[i] += 4 * (classes.x[4 * i] > 0);
    assert_curve_is_by_hand(context, classes);
    phi_context_free(context);
}

static phi_curve_point cross_validate(phi_context *context, const linear_problem *problem)
{
    phi_model *model = fit_problem(context, problem, PHI_OK);
    cr_assert_eq(curve_length(model), 1);
    const phi_curve_point point = point_at(model, 0, 0);
    ASSERT_NEAR(point.mu, test_report(model, 0).mu, 0);
    phi_model_free(model);
    return point;
}

/* With a fold for each row, cross-validation is what ridge computes in closed form. */
Test(selection, as_many_folds_as_rows_leave_one_out)
{
    phi_context *context = test_context(ON_CPU, 0);
    double x[] = {0, 1, 2, 3}, y[] = {0, 1, 1, 3};
    linear_problem problem = {
        .rows = 4, .columns = 1, .x = x, .y = y, .options = PHI_FIT_OPTIONS_INIT};
    problem.options.folds = 4;
    ASSERT_NEAR(cross_validate(context, &problem).risk, 0.924644, 1e-6);
    problem.options.folds = 5;
    cr_assert_null(fit_problem(context, &problem, PHI_ERROR_DATA));
    cr_assert_not_null(strstr(phi_last_error(), "5 folds"), "%s", phi_last_error());
    phi_context_free(context);
}

/* Unless they are stratified, two folds often get both rows of the rare class, or neither. */
Test(selection, folds_are_seeded_and_stratified)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_LOGISTIC, 1000, 3, RARE_CLASS, 2);
    problem.options.folds = 2;
    double earlier = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        problem.options.seed = seed;
        const double risk = cross_validate(context, &problem).risk;
        ASSERT_NEAR(cross_validate(context, &problem).risk, risk, 0);
        cr_assert_neq(risk, earlier);
        earlier = risk;
    }
    int32_t *folds = test_allocate(problem.rows, sizeof *folds);
    for (int64_t i = 0; i < problem.rows; i++) folds[i] = problem.y[i] > 0 || i % 2;
    problem.options.folds = 0;
    problem.options.fold_of_row = folds;
    cr_assert_null(fit_problem(context, &problem, PHI_ERROR_DATA));
    cr_assert_not_null(strstr(phi_last_error(), "fold 1"), "%s", phi_last_error());
    phi_context_free(context);
}

/* With nearly as many columns as rows, both too much penalty and too little do harm. */
Test(selection, the_own_grid_brackets_the_best_penalty_at_any_scale)
{
    const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_HINGE, PHI_LOSS_HUBER,
                               PHI_LOSS_ABSOLUTE};
    phi_context *context = test_context(ON_CPU, 0);
    for (int k = 0; k < 4; k++) {
        linear_problem problem = make_problem(losses[k], 80, 30, 0, 3);
        problem.options.penalty_kind = PHI_PENALTY_AUTO;
        problem.options.criterion = PHI_CRITERION_RISK;
        int32_t *folds = test_allocate(problem.rows, sizeof *folds);
        for (int32_t i = 0; i < problem.rows; i++) folds[i] = i % 5;
        problem.options.fold_of_row = folds;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        const phi_report best = test_report(model, 0);
        assert_honest(&problem, model);
        cr_assert_lt(best.score, 0.95 * point_at(model, 0, 0).score);
        cr_assert_lt(best.score, 0.95 * point_at(model, 0, curve_length(model) - 1).score);
        for (int64_t i = 0; i < problem.rows * problem.columns; i++) problem.x[i] *= 1e3;
        phi_model *scaled = fit_problem(context, &problem, PHI_OK);
        ASSERT_NEAR(test_report(scaled, 0).mu, 1e6 * best.mu, best.mu);
        phi_model_free(scaled);
        phi_model_free(model);
    }
    phi_context_free(context);
}

TestOnDevices(selection, folds_score_alike_on_every_device)
{
    phi_context *context = test_context(device, 0), *cpu = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_SQUARED_HINGE, 16, 2, WEIGHTS, 1);
    problem.options.fold_of_row = own_folds(problem.rows);
    problem.options.tolerance = 1e-10;
    const double wanted = refit_by_hand(cpu, problem, 1).risk;
    ASSERT_NEAR(cross_validate(context, &problem).risk, wanted, 1e-4 * wanted);
    phi_context_free(cpu);
    phi_context_free(context);
}

static int cancel_at_zero(const phi_progress *progress, void *calls_left)
{
    (void)progress;
    return --*(int *)calls_left == 0;
}

Test(selection, cancelling_gives_a_model_with_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = make_problem(PHI_LOSS_HINGE, 100, 4, 0, 1);
    problem.options.penalty_kind = PHI_PENALTY_AUTO;
    problem.options.progress = cancel_at_zero;
    for (int calls = 1; calls < 300; calls *= 4) {
        int calls_left = calls;
        problem.options.progress_state = &calls_left;
        phi_model *model = fit_problem(context, &problem, PHI_CANCELLED);
        assert_honest(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(selection, a_path_equals_single_fits_in_fewer_passes)
{
    enum { COUNT = 8 };
    const double penalties[COUNT] = {0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1};
    phi_context *context = test_context(ON_CPU, 0);
    for (int loss = PHI_LOSS_ABSOLUTE; loss < PHI_LOSS_SQUARE_MARGIN; loss++) {
        linear_problem problem = make_problem((phi_loss)loss, 500, 10, SPARSE, 8);
        phi_data *data = problem_data(context, &problem);
        phi_model *models[COUNT];
        ASSERT_OK(phi_fit_path(data, &problem.options, penalties, COUNT, models));
        double warm = 0, cold = 0;
        for (int k = 0; k < COUNT; k++) {
            problem.options.penalty = penalties[k];
            phi_model *single = fit_problem(context, &problem, PHI_OK);
            const phi_report along = test_report(models[k], 0), alone = test_report(single, 0);
            assert_honest(&problem, models[k]);
            ASSERT_NEAR(along.objective, alone.objective, 1e-6 * alone.objective);
            warm += along.passes;
            cold += alone.passes;
            phi_model_free(single);
            phi_model_free(models[k]);
        }
        cr_assert_lt(warm, cold, "%s: %g against %g", phi_loss_name((phi_loss)loss), warm, cold);
        phi_data_free(data);
    }
    phi_context_free(context);
}
