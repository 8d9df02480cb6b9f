/* Whole races. Nothing here depends on how long anything took. */
#include "theory/losses.h"

static phi_race_options small_race(phi_race_data data)
{
    phi_race_options options = PHI_RACE_OPTIONS_INIT;
    options.data = data;
    options.rows = 1500;
    options.columns = 6;
    options.evaluation_rows = 400;
    options.passes = 40;
    options.sweep_bytes = 0;
    return options;
}

static phi_race *hold(test_device device, const phi_race_options *options)
{
    phi_context *context = test_context(device, 0);
    phi_race *race = NULL;
    ASSERT_OK(phi_race_generated(context, options, &race));
    phi_context_free(context);
    return race;
}

static phi_race_info outcome_of(const phi_race *race)
{
    phi_race_info info = PHI_RACE_INFO_INIT;
    ASSERT_OK(phi_race_describe(race, &info));
    return info;
}

static phi_race_run run_of(const phi_race *race, int64_t index)
{
    phi_race_run run = PHI_RACE_RUN_INIT;
    ASSERT_OK(phi_race_run_at(race, index, &run));
    return run;
}

/* A negative index counts from the end. */
static phi_race_point point_of(const phi_race *race, int64_t run, int64_t index)
{
    phi_race_point point = PHI_RACE_POINT_INIT;
    if (index < 0) index += run_of(race, run).points;
    ASSERT_OK(phi_race_point_at(race, run, index, &point));
    return point;
}

static void check_trace(const phi_race *race, int64_t index)
{
    const phi_race_run run = run_of(race, index);
    const double bayes_error = outcome_of(race).bayes_error;
    phi_calibration *loss = by_closed_form(run.loss, PHI_DEFAULT);
    phi_race_point before = point_of(race, index, 0);
    cr_assert(before.passes == 0 && before.seconds == 0 && run.points > 1);
    ASSERT_NEAR(before.risk, margin_loss(run.loss, 1, 0), 1e-12);
    for (int64_t i = 0; i < run.points; i++) {
        const phi_race_point at = point_of(race, index, i);
        const double parts = run.approximation + run.estimation + at.optimisation;
        const bool sound = at.excess_error >= 0 && at.excess_error <= at.bound + 1e-12 &&
                           at.bound == bound_of(loss, at.excess_surrogate) &&
                           fabs(at.error - bayes_error - at.excess_error) <= 1e-12 &&
                           fabs(parts - at.excess_surrogate) <= 1e-12 * (1 + parts) &&
                           at.suboptimality >= 0 && at.passes >= before.passes &&
                           at.seconds >= before.seconds;
        cr_assert(sound, "%s by %s, point %ld", phi_loss_name(run.loss), run.method, i);
        before = at;
    }
    cr_assert_lt(before.suboptimality,
                 run.first_order ? point_of(race, index, 0).suboptimality / 2 : 1.1e-6);
    cr_assert(run.approximation >= 0 && run.estimation >= 0 && run.rows_per_second > 0);
    cr_assert_leq(run.passes_to_target, run.passes_to_guarantee);
    phi_calibration_free(loss);
}

static void check_and_free(phi_race *race)
{
    for (int64_t i = 0; i < outcome_of(race).runs; i++) check_trace(race, i);
    phi_race_free(race);
}

Test(race, the_bound_holds_at_every_point_for_every_loss)
{
    const phi_loss all[] = {PHI_LOSS_HINGE,    PHI_LOSS_SQUARED_HINGE, PHI_LOSS_SMOOTHED_HINGE,
                            PHI_LOSS_LOGISTIC, PHI_LOSS_EXPONENTIAL,   PHI_LOSS_SQUARE_MARGIN};
    for (int trial = 0; trial < 4; trial++) {
        phi_race_options options = small_race(trial % 2);
        options.losses = all;
        options.loss_count = 6;
        options.seed = trial;
        options.noise = trial / 2.0;
        if (trial >= 2) {
            options.batch = 128;
            options.passes = 4;
            options.type = PHI_F32;
        }
        check_and_free(hold(ON_CPU, &options));
    }
}

TestOnDevices(race, a_tiny_race_matches_the_cpu)
{
    phi_race_options options = small_race(PHI_RACE_GAUSSIAN);
    options.rows = 48;
    options.columns = 3;
    options.evaluation_rows = 16;
    options.batch = 32;
    options.passes = 2;
    options.mu = 0.05;
    options.sweep_bytes = 512;
    phi_race *race = hold(device, &options), *reference = hold(ON_CPU, &options);
    cr_assert(outcome_of(race).timings == 2 && outcome_of(race).bandwidth > 0);
    for (int64_t i = 0; i < 4; i++)
        ASSERT_NEAR(point_of(race, i, -1).excess_surrogate,
                    point_of(reference, i, -1).excess_surrogate, i % 2 ? 1e-2 : 1e-10);
    check_and_free(race);
    phi_race_free(reference);
}

Test(race, on_cells_the_bound_closes)
{
    phi_race_options options = small_race(PHI_RACE_CELLS);
    options.rows = 40000;
    options.columns = 4;
    options.mu = 1e-7;
    options.passes = 4;
    phi_race *race = hold(ON_CPU, &options);
    ASSERT_NEAR(outcome_of(race).bayes_error, 0.275, 1e-15);
    ASSERT_NEAR(outcome_of(race).target_error, 0.305, 1e-15);
    const phi_race_run hinge = run_of(race, 1), logistic = run_of(race, 3);
    cr_assert(hinge.approximation == 0 && logistic.approximation == 0);
    cr_assert(hinge.bound_at_optimum <= 1e-6 && logistic.bound_at_optimum <= 0.025);
    cr_assert(isfinite(hinge.seconds_to_guarantee) && isfinite(logistic.seconds_to_guarantee));
    cr_assert_str_eq(run_of(race, 0).method, "averaged-subgradient");
    cr_assert_str_eq(run_of(race, 2).method, "accelerated-gradient");
    phi_race_free(race);
}

/* Linear scores cannot jump from -1 to 1 as the hinge loss would like, but they are nearly the
 * log-odds. With enough rows the optimum is as good as linear scores can be. */
Test(race, on_gaussian_columns_the_approximation_error_differs_by_loss)
{
    phi_race_options options = small_race(PHI_RACE_GAUSSIAN);
    options.rows = 20000;
    options.columns = 3;
    options.evaluation_rows = 3000;
    options.mu = 1e-6;
    options.passes = 2;
    phi_race *race = hold(ON_CPU, &options);
    ASSERT_NEAR(outcome_of(race).bayes_error, 0.275, 0.01);
    const phi_race_run hinge = run_of(race, 1), logistic = run_of(race, 3);
    ASSERT_NEAR(hinge.approximation, 0.085, 0.01);
    ASSERT_NEAR(logistic.approximation, 0.0005, 0.0003);
    cr_assert(hinge.estimation > 0 && hinge.estimation <= 1e-3 && logistic.estimation <= 1e-3);
    cr_assert(isinf(hinge.seconds_to_guarantee) && isfinite(hinge.seconds_to_target));
    phi_race_free(race);
}

enum { ROWS = 200, COLUMNS = 3 };

typedef struct sample {
    double *x, *y; /* the labels are 10 and 50 */
} sample;

static sample draw_sample(uint64_t seed)
{
    const sample drawn = {test_normals(ROWS * COLUMNS, seed), test_normals(ROWS, seed + 100)};
    for (int i = 0; i < ROWS; i++) {
        double *row = drawn.x + i * COLUMNS;
        drawn.y[i] = row[0] - row[1] + drawn.y[i] > 0 ? 50 : 10;
        row[0] = 100 * row[0] + 1000;
    }
    return drawn;
}

static phi_data *bind_sample(phi_context *context, sample rows, phi_layout layout,
                             const double *weights)
{
    const phi_matrix dense = phi_dense_f64(rows.x, ROWS, COLUMNS);
    const phi_matrix x = test_convert(&dense, layout, PHI_F64);
    return test_data(context, &x, rows.y, 1, weights);
}

Test(race, on_given_rows_both_methods_end_at_the_fit)
{
    phi_context *context = test_context(ON_CPU, 0);
    double *weights = test_normals(ROWS, 3);
    for (int i = 0; i < ROWS; i++) weights[i] = fmax(weights[i] + 1, 0);
    phi_data *data = bind_sample(context, draw_sample(1), PHI_CSR, weights);
    phi_data *test = bind_sample(context, draw_sample(2), PHI_ROW_MAJOR, NULL);
    phi_race_options options = small_race(PHI_RACE_CELLS);
    options.standardize = 1;
    options.passes = 400;
    phi_race *race = NULL;
    ASSERT_OK(phi_race_on(data, test, &options, &race));
    for (int64_t i = 0; i < 4; i++) {
        phi_fit_options fit = PHI_FIT_OPTIONS_INIT;
        fit.loss = run_of(race, i).loss;
        fit.standardize = 1;
        fit.penalty_kind = PHI_PENALTY_MU;
        fit.penalty = run_of(race, i).mu;
        phi_model *model = NULL;
        phi_evaluation held_out = PHI_EVALUATION_INIT;
        ASSERT_OK(phi_fit(data, &fit, &model));
        ASSERT_OK(phi_model_risk(model, test, NULL, &held_out));
        const phi_race_point last = point_of(race, i, -1);
        ASSERT_NEAR(point_of(race, i, 0).suboptimality,
                    margin_loss(fit.loss, 1, 0) - test_report(model, 0).objective, 1e-6);
        ASSERT_NEAR(last.suboptimality, 0, i == 0 ? 1e-3 : 1e-6);
        ASSERT_NEAR(last.risk, held_out.risk, 5e-3);
        ASSERT_NEAR(last.error, held_out.error, 0.011);
        cr_assert(isnan(last.bound) && isnan(last.excess_error) && isnan(last.excess_surrogate));
        cr_assert(isinf(run_of(race, i).seconds_to_guarantee));
        phi_model_free(model);
    }
    cr_assert_not_null(strstr(outcome_of(race).verdict, "no bound is claimed"));
    phi_race_free(race);
    phi_data_free(test);
    phi_data_free(data);
    phi_context_free(context);
}

/* Batches of one row would lose its weight, and batches of all but one leave a noisy remainder. */
Test(race, mu_suits_a_small_column_beside_a_timestamp)
{
    double cells[ROWS][2], labels[ROWS];
    for (int i = 0; i < ROWS; i++) {
        cells[i][0] = 1.7e9 + 86400.0 * i;
        cells[i][1] = sin(i);
        labels[i] = 3 * sin(i) + 0.1 * cos(7 * i) > 0;
    }
    phi_context *context = test_context(ON_CPU, 0);
    const phi_matrix x = phi_dense_f64(cells[0], ROWS, 2);
    phi_data *data = test_data(context, &x, labels, 1, NULL);
    const phi_race_options options = small_race(PHI_RACE_CELLS);
    phi_race *race = NULL;
    ASSERT_OK(phi_race_on(data, NULL, &options, &race));
    cr_assert(point_of(race, 1, -1).error <= 0.05 && point_of(race, 3, -1).error <= 0.05);
    phi_race_free(race);
    phi_data_free(data);
    phi_context_free(context);
}

/* One fit's labels or scores on the held-out rows, by the run's loss and mu. */
static const double *predict_with(const phi_race *race, int64_t run, phi_data *data, sample rows,
                                  phi_output output, bool balanced)
{
    phi_fit_options fit = PHI_FIT_OPTIONS_INIT;
    fit.loss = run_of(race, run).loss;
    fit.standardize = 1;
    fit.tolerance = 1e-9;
    fit.balance_classes = balanced;
    fit.penalty_kind = PHI_PENALTY_MU;
    fit.penalty = run_of(race, run).mu;
    phi_model *model = NULL;
    ASSERT_OK(phi_fit(data, &fit, &model));
    const phi_matrix x = phi_dense_f64(rows.x, ROWS, COLUMNS);
    const phi_buffer out = phi_buffer_f64(test_allocate(ROWS, sizeof(double)), ROWS, 1);
    ASSERT_OK(phi_predict(NULL, model, &x, output, &out));
    phi_model_free(model);
    return out.values;
}

/* A score by its definition, with AUC over every pair of rows. */
static double weighted_score(phi_criterion criterion, const double *predicted, const double *y,
                             const double *weights)
{
    double wrong[2] = {0, 0}, totals[2] = {0, 0}, inverted = 0;
    for (int i = 0; i < ROWS; i++) {
        wrong[y[i] == 50] += weights[i] * (predicted[i] != y[i]);
        totals[y[i] == 50] += weights[i];
        for (int j = 0; j < ROWS; j++)
            if (y[i] > y[j])
                inverted += weights[i] * weights[j] *
                            ((predicted[i] < predicted[j]) + (predicted[i] == predicted[j]) / 2.0);
    }
    if (criterion == PHI_CRITERION_AUC) return inverted / (totals[0] * totals[1]);
    if (criterion == PHI_CRITERION_ERROR) return (wrong[0] + wrong[1]) / (totals[0] + totals[1]);
    return (wrong[0] / totals[0] + wrong[1] / totals[1]) / 2;
}

/* A row's influence is the derivative of the score in the logarithm of its weight. */
Test(race, the_paired_standard_error_is_that_of_numerical_influences)
{
    const phi_criterion criteria[] = {PHI_CRITERION_ERROR, PHI_CRITERION_BALANCED_ERROR,
                                      PHI_CRITERION_AUC};
    phi_context *context = test_context(ON_CPU, 0);
    const sample training = draw_sample(1), rows = draw_sample(2);
    double weights[ROWS];
    for (int i = 0; i < ROWS; i++) weights[i] = 1 + i % 3;
    memcpy(rows.x + COLUMNS * ROWS / 2, rows.x, 20 * COLUMNS * sizeof *rows.x); /* tied scores */
    phi_data *data = bind_sample(context, training, PHI_ROW_MAJOR, NULL);
    phi_data *test = bind_sample(context, rows, PHI_CSR, weights);
    for (int trial = 0; trial < 3; trial++) {
        phi_race_options options = small_race(PHI_RACE_CELLS);
        const phi_criterion criterion = options.criterion = criteria[trial];
        options.standardize = options.passes = 1;
        options.mu = 0.001;
        phi_race *race = NULL;
        ASSERT_OK(phi_race_on(data, test, &options, &race));
        const phi_output output =
            criterion == PHI_CRITERION_AUC ? PHI_OUTPUT_SCORES : PHI_OUTPUT_LABELS;
        const double *hinge = predict_with(race, 1, data, rows, output, trial == 1);
        const double *logistic = predict_with(race, 3, data, rows, output, trial == 1);
        const double step = 1e-6, difference = weighted_score(criterion, hinge, rows.y, weights) -
                                               weighted_score(criterion, logistic, rows.y, weights);
        double variance = 0;
        for (int i = 0; i < ROWS; i++) {
            const double weight = weights[i];
            weights[i] *= 1 + step;
            const double moved = weighted_score(criterion, hinge, rows.y, weights) -
                                 weighted_score(criterion, logistic, rows.y, weights);
            variance += pow((moved - difference) / step, 2) * ROWS / (ROWS - 1);
            weights[i] = weight;
        }
        const phi_race_info info = outcome_of(race);
        cr_assert_gt(variance, 0);
        ASSERT_NEAR(info.accuracy_difference, fabs(difference), 1e-12);
        ASSERT_NEAR(info.accuracy_standard_error / sqrt(variance), 1, 1e-5);
        cr_assert_eq(info.accuracy_winner, fabs(difference) <= sqrt(variance) ? PHI_NO_WINNER
                                           : difference < 0                   ? 1
                                                                              : 3);
        cr_assert(run_of(race, 1).beats_constant && info.target_error < info.constant_score);
        phi_race_free(race);
    }
    phi_data_free(test);
    phi_data_free(data);
    phi_context_free(context);
}

Test(race, several_classes_race_the_hinge_against_softmax)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = draw_sample(7);
    for (int i = 0; i < ROWS; i++)
        if (rows.x[i * COLUMNS + 2] > 0.5) rows.y[i] = 30;
    phi_data *data = bind_sample(context, rows, PHI_ROW_MAJOR, NULL);
    phi_race_options options = small_race(PHI_RACE_CELLS);
    options.standardize = 1;
    options.mu = 0.01;
    options.passes = 300;
    options.sweep_bytes = 4096;
    phi_race *race = NULL;
    ASSERT_OK(phi_race_on(data, data, &options, &race));
    cr_assert(outcome_of(race).classes == 3 && outcome_of(race).timings == 0);
    cr_assert(run_of(race, 0).loss == PHI_LOSS_HINGE && run_of(race, 2).loss == PHI_LOSS_SOFTMAX);
    for (int64_t i = 0; i < 4; i++) {
        ASSERT_NEAR(point_of(race, i, 0).risk, i < 2 ? 3 : log(3), 1e-12);
        ASSERT_NEAR(point_of(race, i, -1).suboptimality, 0, i == 0 ? 3e-3 : 3e-6);
        ASSERT_NEAR(point_of(race, i, -1).error, run_of(race, i).error_at_optimum, 0.011);
        cr_assert(run_of(race, i).points > 2 && isfinite(run_of(race, i).seconds_to_target));
        for (int64_t at = 1; at < run_of(race, i).points; at++)
            cr_assert_gt(point_of(race, i, at).passes, point_of(race, i, at - 1).passes);
    }
    phi_race_free(race);
    phi_data_free(data);
    phi_context_free(context);
}

Test(race, batches_descend_on_the_weighted_objective)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = draw_sample(6);
    double weights[ROWS];
    for (int i = 0; i < ROWS; i++) weights[i] = rows.y[i] == 50 ? 10 : 1;
    for (int trial = 0; trial < 2; trial++) {
        phi_data *data = bind_sample(context, rows, PHI_ROW_MAJOR, trial ? NULL : weights);
        phi_race_options options = small_race(PHI_RACE_CELLS);
        options.standardize = 1;
        options.mu = 0.01;
        options.batch = trial ? ROWS - 1 : 1;
        options.passes = trial ? 30 : 8;
        phi_race *race = NULL;
        ASSERT_OK(phi_race_on(data, data, &options, &race));
        for (int64_t i = 0; i < 4; i += 2)
            ASSERT_NEAR(point_of(race, i, -1).suboptimality, 0, trial ? 1e-3 : 2e-2);
        phi_race_free(race);
        phi_data_free(data);
    }
    phi_context_free(context);
}

TestOnDevices(race, a_share_of_each_class_is_held_out)
{
    phi_context *context = test_context(device, 0);
    const sample rows = draw_sample(4);
    for (int i = 0; i < ROWS; i++) rows.y[i] = i < 40 ? 50 : 10;
    phi_data *data = bind_sample(context, rows, PHI_COLUMN_MAJOR, NULL);
    const phi_loss loss = PHI_LOSS_LOGISTIC;
    phi_race_options options = small_race(PHI_RACE_CELLS);
    options.losses = &loss;
    options.loss_count = options.passes = 1;
    options.mu = 1;
    phi_race *race = NULL;
    ASSERT_OK(phi_race_on(data, NULL, &options, &race));
    cr_assert(outcome_of(race).rows == 150 && outcome_of(race).evaluation_rows == 50);
    ASSERT_NEAR(point_of(race, 0, 0).error, 0.2, 1e-15);
    phi_race_free(race);
    phi_data_free(data);
    phi_context_free(context);
}

typedef struct watcher {
    int calls, cancel_at;
} watcher;

static int watch(const char *stage, const char *loss, void *state)
{
    (void)stage;
    (void)loss;
    watcher *seen = state;
    return ++seen->calls == seen->cancel_at;
}

Test(race, it_can_be_cancelled_at_any_stage)
{
    phi_context *context = test_context(ON_CPU, 0);
    watcher seen = {0};
    phi_race_options options = small_race(PHI_RACE_GAUSSIAN);
    options.rows = options.evaluation_rows = 40;
    options.passes = 3;
    options.sweep_bytes = 256;
    options.progress = watch;
    options.progress_state = &seen;
    phi_race *race = NULL;
    ASSERT_OK(phi_race_generated(context, &options, &race));
    phi_race_free(race);
    for (int at = seen.calls, step = 1; at > 0; at -= step, step += 4) {
        seen = (watcher){.cancel_at = at};
        ASSERT_REFUSED(phi_race_generated(context, &options, &race), PHI_CANCELLED, "cancelled");
        cr_assert(!race && seen.calls == at);
    }
    phi_context_free(context);
}

Test(race, the_sweep_covers_widths_batches_and_losses)
{
    phi_race_options options = small_race(PHI_RACE_CELLS);
    options.rows = 50;
    options.mu = options.passes = 1;
    options.sweep_bytes = 1024 * 128;
    phi_race *race = hold(ON_CPU, &options);
    const int64_t shapes[][2] = {{16, 64}, {16, 1024}, {128, 64}, {128, 128}, {1024, 16}};
    phi_race_timing timing = PHI_RACE_TIMING_INIT;
    for (int64_t i = 0; i < 10; i++) {
        ASSERT_OK(phi_race_timing_at(race, i, &timing));
        cr_assert(timing.columns == shapes[i / 2][0] && timing.batch == shapes[i / 2][1]);
        cr_assert_eq(timing.loss, i % 2 ? PHI_LOSS_LOGISTIC : PHI_LOSS_HINGE);
        ASSERT_NEAR(timing.bytes_per_second / timing.rows_per_second, 8.0 * timing.columns, 1e-9);
    }
    ASSERT_REFUSED(phi_race_timing_at(race, 10, &timing), PHI_ERROR_ARGUMENT, "no timing 10");
    phi_race_free(race);
}

#define ASSERT_RACE_REFUSED(change, status, words)                                                 \
    do {                                                                                           \
        phi_race_options options = small_race(PHI_RACE_CELLS);                                     \
        change;                                                                                    \
        ASSERT_REFUSED(phi_race_generated(context, &options, &race), status, words);               \
    } while (0)

Test(race, bad_options_are_named)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_race *race = NULL;
    const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_HINGE, PHI_LOSS_RAMP};
    ASSERT_RACE_REFUSED((options.losses = losses, options.loss_count = 2), PHI_ERROR_ARGUMENT,
                        "twice");
    ASSERT_RACE_REFUSED((options.losses = losses + 1, options.loss_count = 2), PHI_ERROR_ARGUMENT,
                        "ramp loss is not a convex");
    ASSERT_RACE_REFUSED(options.mu = 0, PHI_ERROR_ARGUMENT, "mu");
    ASSERT_RACE_REFUSED(options.noise = NAN, PHI_ERROR_ARGUMENT, "noise");
    ASSERT_RACE_REFUSED(options.target_error = 2, PHI_ERROR_ARGUMENT, "target error");
    ASSERT_RACE_REFUSED(options.columns = 1, PHI_ERROR_ARGUMENT, "2 columns");
    ASSERT_RACE_REFUSED(options.criterion = PHI_CRITERION_R2, PHI_ERROR_ARGUMENT, "scored by");
    ASSERT_RACE_REFUSED(options.criterion = PHI_CRITERION_AUC, PHI_ERROR_UNSUPPORTED, "generated");
    ASSERT_RACE_REFUSED(options.batch = -1, PHI_ERROR_ARGUMENT, "batch");
    ASSERT_RACE_REFUSED(options.rows = INT64_MAX, PHI_ERROR_MEMORY, "fewer rows");
    const sample rows = draw_sample(5);
    rows.y[7] = 30;
    phi_data *data = bind_sample(context, rows, PHI_ROW_MAJOR, NULL);
    phi_race_options ranked = small_race(PHI_RACE_CELLS);
    ranked.criterion = PHI_CRITERION_AUC;
    ASSERT_REFUSED(phi_race_on(data, NULL, &ranked, &race), PHI_ERROR_UNSUPPORTED, "two classes");
    phi_data_free(data);
    phi_context_free(context);
}
