#include "problems.h"

#include "core/random.h"

static double log_uniform(phi_random *random, double low, double high)
{
    return low * pow(high / low, phi_random_uniform(random));
}

static bool one_in(phi_random *random, int64_t count)
{
    return phi_random_below(random, count) == 0;
}

static void draw_cells(linear_problem *problem, phi_random *random)
{
    const unsigned hardships = problem->hardships;
    for (int64_t i = 0; i < problem->rows; i++) {
        double *row = problem->x + i * problem->columns;
        if ((hardships & EMPTY_ROWS) && one_in(random, 10)) continue;
        for (int64_t j = 0; j < problem->columns; j++) {
            if ((hardships & SPARSE) && !one_in(random, 5)) continue;
            row[j] = hardships & FEW_VALUES ? one_in(random, 2) : phi_random_normal(random);
            if ((hardships & DUPLICATE_COLUMNS) && j % 3 == 1) row[j] = row[j - 1];
        }
    }
}

static int compare_doubles(const void *a, const void *b)
{
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Rows above a quantile of y are +1. The first two rows make sure of both classes. */
static void turn_into_labels(linear_problem *problem)
{
    const int64_t rows = problem->rows;
    double *sorted = test_allocate(rows, sizeof *sorted);
    memcpy(sorted, problem->y, (size_t)rows * sizeof *sorted);
    qsort(sorted, (size_t)rows, sizeof *sorted, compare_doubles);
    const int64_t above = problem->hardships & RARE_CLASS ? 1 + rows / 1000 : rows / 2;
    const double threshold = sorted[rows - above - 1];
    for (int64_t i = 0; i < rows; i++) problem->y[i] = problem->y[i] > threshold ? 1 : -1;
    if (threshold == sorted[rows - 1]) problem->y[0] = 1;
}

static void draw_targets(linear_problem *problem, phi_random *random, bool margin)
{
    double *truth = test_allocate(problem->columns, sizeof *truth);
    for (int64_t j = 0; j < problem->columns; j++)
        truth[j] = phi_random_normal(random) / sqrt((double)problem->columns);
    const double noise = problem->hardships & SEPARABLE ? 1e-6 * !margin : 0.5;
    for (int64_t i = 0; i < problem->rows; i++) {
        problem->y[i] = noise * phi_random_normal(random);
        for (int64_t j = 0; j < problem->columns; j++)
            problem->y[i] += truth[j] * problem->x[i * problem->columns + j];
        if (!margin && (problem->hardships & RARE_CLASS) && one_in(random, 50))
            problem->y[i] += 1e3;
    }
    if (margin) turn_into_labels(problem);
}

static void distort_columns(linear_problem *problem, phi_random *random)
{
    const unsigned hardships = problem->hardships;
    for (int64_t j = 0; j < problem->columns; j++) {
        const bool constant = (hardships & CONSTANT_COLUMNS) && j % 4 == 2;
        const double scale = hardships & COLUMN_SCALES ? log_uniform(random, 1e-6, 1e6) : 1;
        const double offset = (hardships & OFFSETS) && one_in(random, 2) ? 1e6 : 0;
        for (int64_t i = 0; i < problem->rows; i++) {
            double *cell = &problem->x[i * problem->columns + j];
            *cell = offset + scale * (constant ? 1 : *cell);
        }
    }
}

/* Each class keeps some weight. */
static void draw_weights(linear_problem *problem, phi_random *random)
{
    problem->weights = test_allocate(problem->rows, sizeof *problem->weights);
    for (int64_t i = 0; i < problem->rows; i++) {
        const bool spare = i > 0 && problem->y[i] == problem->y[i - 1];
        const bool dropped = (spare || fabs(problem->y[i]) != 1) && i > 0 && one_in(random, 8);
        problem->weights[i] = dropped ? 0 : log_uniform(random, 1e-2, 1e2);
    }
    problem->weights[0] = 1;
}

linear_problem make_problem(phi_loss loss, int64_t rows, int64_t columns, unsigned hardships,
                            uint64_t seed)
{
    linear_problem problem = {.rows = rows,
                              .columns = columns,
                              .hardships = hardships,
                              .x = test_allocate(rows * columns, sizeof(double)),
                              .y = test_allocate(rows, sizeof(double)),
                              .layout = hardships & SPARSE ? PHI_CSR : PHI_ROW_MAJOR,
                              .options = PHI_FIT_OPTIONS_INIT};
    problem.options.loss = loss;
    problem.options.penalty_kind = PHI_PENALTY_C;
    problem.options.keep_duals = 1;
    if (loss == PHI_LOSS_SQUARE) problem.options.solver = PHI_SOLVER_NEWTON;

    phi_random random = phi_random_of(seed, 1);
    draw_cells(&problem, &random);
    draw_targets(&problem, &random, phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN);
    distort_columns(&problem, &random);
    if (hardships & WEIGHTS) draw_weights(&problem, &random);
    return problem;
}

linear_problem random_problem(uint64_t seed, int64_t most_rows, int64_t most_columns)
{
    phi_random random = phi_random_of(seed, 0);
    const phi_loss loss = (phi_loss)(seed % CONVEX_LOSSES);
    const int64_t rows = (int64_t)log_uniform(&random, 4, (double)most_rows);
    const int64_t columns = (int64_t)log_uniform(&random, 1, (double)most_columns);
    unsigned hardships = 0;
    for (int bit = 0; bit < HARDSHIPS; bit++) hardships |= (unsigned)one_in(&random, 4) << bit;

    linear_problem problem = make_problem(loss, rows, columns, hardships, seed);
    problem.options.penalty = log_uniform(&random, 1e-4, 1e4);
    problem.options.intercept = (hardships & OFFSETS) || !one_in(&random, 3);
    problem.options.standardize = one_in(&random, 6);
    if ((phi_loss_properties(loss) & PHI_LOSS_HAS_PARAMETER) && one_in(&random, 2))
        problem.options.loss_parameter = log_uniform(&random, 1e-6, 10);
    if (problem.layout != PHI_CSR && one_in(&random, 4)) problem.layout = PHI_COLUMN_MAJOR;
    if (one_in(&random, 4)) {
        problem.type = PHI_F32;
        for (int64_t k = 0; k < rows * columns; k++) problem.x[k] = (float)problem.x[k];
    }
    return problem;
}

phi_data *problem_data(phi_context *context, const linear_problem *problem)
{
    const phi_matrix plain = phi_dense_f64(problem->x, problem->rows, problem->columns);
    const phi_matrix x = test_convert(&plain, problem->layout, problem->type);
    return test_data(context, &x, problem->y, 1, problem->weights);
}

static phi_status try_fit(phi_context *context, const linear_problem *problem, phi_model **model)
{
    phi_data *data = problem_data(context, problem);
    const phi_status status = phi_fit(data, &problem->options, model);
    phi_data_free(data);
    return status;
}

static void assert_status(const linear_problem *problem, phi_status status, phi_status expected)
{
    cr_assert_eq(status, expected, "%s, %ld x %ld, hardships %#x, penalty %g, solver %s: %s: %s",
                 phi_loss_name(problem->options.loss), (long)problem->rows, (long)problem->columns,
                 problem->hardships, problem->options.penalty,
                 phi_solver_name(problem->options.solver), phi_status_name(status),
                 phi_last_error());
}

phi_model *fit_problem(phi_context *context, const linear_problem *problem, phi_status expected)
{
    phi_model *model;
    assert_status(problem, try_fit(context, problem, &model), expected);
    return model;
}

phi_model *fit_hard_problem(phi_context *context, const linear_problem *problem)
{
    phi_model *model;
    const phi_status status = try_fit(context, problem, &model);
    const bool excused = status == PHI_NOT_CONVERGED &&
                         test_report(model, 0).stop == PHI_STOP_ROUNDING &&
                         test_report(model, 0).gap <= 10 * judge_model(problem, model, 0).noise;
    if (!excused) assert_status(problem, status, PHI_OK);
    return model;
}
