/* The softmax, and classes against the rest as one block. Gaps are checked against the textbook's
 * dual objective, in extended precision. */
#include "core/random.h"
#include "problems.h"

#include <float.h>
#include <math.h>

typedef long double wide;

TestSuite(softmax, .timeout = 300);

/* The mean of a column, and its deviation; which is 0 if only rounding moves it. */
static void measure_column(const linear_problem *problem, int64_t j, wide *mean, wide *deviation)
{
    wide total = 0, sum = 0, squares = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        const wide weight = problem->weights ? problem->weights[i] : 1;
        total += weight;
        sum += weight * problem->x[i * problem->columns + j];
    }
    *mean = sum / total;
    for (int64_t i = 0; i < problem->rows; i++)
        squares += (problem->weights ? problem->weights[i] : 1) *
                   powl(problem->x[i * problem->columns + j] - *mean, 2);
    const wide rounding = problem->type == PHI_F32 ? 2 * FLT_EPSILON : 4 * DBL_EPSILON;
    *deviation = sqrtl(squares / total) > rounding * fabsl(*mean) ? sqrtl(squares / total) : 0;
}

/* Labels from 0 up: the largest of some linear scores. The first rows have one each. */
static void relabel(linear_problem *problem, int64_t classes, uint64_t seed)
{
    phi_random random = phi_random_of(seed, 2);
    const int64_t columns = problem->columns;
    const double noise = problem->hardships & SEPARABLE ? 0 : sqrt((double)columns) / 2;
    double *truth = test_normals(classes * columns, seed);
    wide *means = test_allocate(columns, sizeof *means), deviation;
    for (int64_t j = 0; j < columns; j++) {
        measure_column(problem, j, &means[j], &deviation);
        for (int64_t k = 0; k < classes; k++)
            truth[k * columns + j] *= deviation > 0 ? (double)(1 / deviation) : 0;
    }
    const int64_t common = classes - (problem->hardships & RARE_CLASS ? 1 : 0);
    for (int64_t i = 0; i < problem->rows; i++) {
        double best = -INFINITY;
        for (int64_t k = 0; k < common && i >= classes; k++) {
            double score = noise * phi_random_normal(&random);
            for (int64_t j = 0; j < columns; j++)
                score += truth[k * columns + j] * (double)(problem->x[i * columns + j] - means[j]);
            if (score > best) problem->y[i] = (double)k;
            best = fmax(best, score);
        }
        if (i < classes) problem->y[i] = (double)i;
        if (i < classes && problem->weights) problem->weights[i] = 1;
    }
}

static int64_t some_classes(int64_t rows, uint64_t seed)
{
    return 2 + (int64_t)(seed / 3) % (rows < 12 ? rows - 1 : 11);
}

static linear_problem many_classes(phi_loss loss, int64_t rows, int64_t columns, int64_t classes,
                                   unsigned hardships)
{
    linear_problem problem = make_problem(loss, rows, columns, hardships, 5);
    relabel(&problem, classes, 5);
    return problem;
}

/* Rows of one point for each class, on a circle, with some noise. */
static linear_problem separate_classes(int64_t rows, int64_t classes, double radius)
{
    linear_problem problem = make_problem(PHI_LOSS_SOFTMAX, rows, 2, 0, 1);
    for (int64_t i = 0; i < rows; i++) {
        problem.y[i] = (double)(i % classes);
        const double angle = 2 * acos(-1) * problem.y[i] / (double)classes;
        problem.x[2 * i] = radius * (cos(angle) + problem.x[2 * i] / 20);
        problem.x[2 * i + 1] = radius * (sin(angle) + problem.x[2 * i + 1] / 20);
    }
    return problem;
}

static double *duals_of(const phi_model *model, int64_t outputs, int64_t rows)
{
    double *duals = test_allocate(outputs * rows, sizeof *duals);
    const phi_buffer buffer = phi_buffer_f64(duals, outputs, rows);
    ASSERT_OK(phi_model_duals(model, &buffer));
    return duals;
}

typedef struct softmax_fit {
    const linear_problem *problem;
    int64_t classes;
    const double *coefficients, *duals;
    wide total_weight;
} softmax_fit;

static wide share_of(const softmax_fit *fit, int64_t i)
{
    return (fit->problem->weights ? fit->problem->weights[i] : 1) / fit->total_weight;
}

/* A row's loss; and how far a unit in the last place of each term of its scores may move that. */
static wide row_loss(const softmax_fit *fit, int64_t i, wide *scores, wide *noise)
{
    const int64_t columns = fit->problem->columns, label = (int64_t)fit->problem->y[i];
    wide size = 0, largest = -INFINITY, others = 0;
    for (int64_t k = 0; k < fit->classes; k++) {
        const double *w = fit->coefficients + k * (columns + 1);
        wide own_size = fabsl(scores[k] = w[columns]);
        for (int64_t j = 0; j < columns; j++) {
            scores[k] += (wide)w[j] * fit->problem->x[i * columns + j];
            own_size += fabs(w[j] * fit->problem->x[i * columns + j]);
        }
        size = fmaxl(size, own_size);
        largest = fmaxl(largest, scores[k]);
    }
    for (int64_t k = 0; k < fit->classes; k++)
        if (k != label) others += expl(scores[k] - largest);
    const wide loss = largest - scores[label] + log1pl(others + expm1l(scores[label] - largest));
    *noise = 2 * DBL_EPSILON * size * fminl(loss, 1);
    return loss;
}

/* The entropy of Q = Y - duals, or minus infinity off the simplex. */
static wide row_entropy(const softmax_fit *fit, int64_t i)
{
    wide entropy = 0, sum = 0, size = 0;
    for (int64_t k = 0; k < fit->classes; k++) {
        const wide dual = fit->duals[k * fit->problem->rows + i];
        const bool own = (double)k == fit->problem->y[i];
        if (!(own - dual >= 0)) return -INFINITY;
        if (own - dual > 0) entropy -= (own - dual) * (own ? log1pl(-dual) : logl(-dual));
        sum += dual;
        size += fabsl(dual);
    }
    return fabsl(sum) <= 1e-12 * size + DBL_MIN ? entropy : -INFINITY;
}

/* sum p dual (x_j - centre); for the column after the last, x is 1. */
static wide correlation(const softmax_fit *fit, int64_t k, int64_t j, wide centre)
{
    const linear_problem *problem = fit->problem;
    wide sum = 0;
    for (int64_t i = 0; i < problem->rows; i++)
        sum += share_of(fit, i) * fit->duals[k * problem->rows + i] *
               (j < problem->columns ? problem->x[i * problem->columns + j] - centre : 1);
    return sum;
}

static verdict judge_softmax(const softmax_fit *fit, double mu)
{
    const linear_problem *problem = fit->problem;
    const bool intercept = problem->options.intercept;
    wide *scores = test_allocate(fit->classes, sizeof *scores);
    wide primal = 0, dual = 0, noise = 0, mass = 0, mean, deviation;
    for (int64_t i = 0; i < problem->rows; i++) {
        const wide share = share_of(fit, i);
        wide own_noise;
        if (share == 0) continue;
        primal += share * row_loss(fit, i, scores, &own_noise);
        noise += share * own_noise;
        dual += share * row_entropy(fit, i);
        mass += share * fit->duals[(int64_t)problem->y[i] * problem->rows + i];
    }
    for (int64_t j = 0; j < problem->columns; j++) {
        measure_column(problem, j, &mean, &deviation);
        const wide unit = problem->options.standardize && deviation > 0 ? deviation : 1;
        for (int64_t k = 0; k < fit->classes; k++) {
            primal += mu * powl(fit->coefficients[k * (problem->columns + 1) + j] * unit, 2);
            if (intercept && deviation == 0) continue;
            dual -= powl(correlation(fit, k, j, intercept ? mean : 0) / unit, 2) / (4 * mu);
        }
    }
    for (int64_t k = 0; intercept && k < fit->classes; k++)
        if (!(fabsl(correlation(fit, k, problem->columns, 0)) <= 1e-12 * mass)) dual = -INFINITY;
    return (verdict){(double)primal, (double)(1 - dual / primal), (double)(noise / primal)};
}

/* Every output has the whole objective, and a gap that the duals prove. The intercepts sum to 0. */
static verdict assert_honest_softmax(const linear_problem *problem, const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    cr_assert_eq(info.outputs, info.class_count);
    softmax_fit fit = {problem, info.outputs, test_coefficients(model),
                       duals_of(model, info.outputs, problem->rows), info.total_weight};
    const verdict found = judge_softmax(&fit, test_report(model, 0).mu);
    double sum = 0, size = 0;
    for (int64_t k = 0; k < info.outputs; k++) {
        const phi_report report = test_report(model, k);
        cr_assert(found.gap <= report.gap * (1 + 1e-9) + 1e-12 + found.noise,
                  "%ld x %ld, %ld classes, hardships %#x: the duals prove a gap of %g, not %g",
                  (long)problem->rows, (long)problem->columns, (long)info.outputs,
                  problem->hardships, found.gap, report.gap);
        ASSERT_NEAR(report.objective, found.objective, (1e-12 + found.noise) * found.objective);
        sum += fit.coefficients[(k + 1) * (problem->columns + 1) - 1];
        size += fabs(fit.coefficients[(k + 1) * (problem->columns + 1) - 1]);
    }
    ASSERT_NEAR(sum, 0, 1e-13 * size);
    return found;
}

/* Gives the report of the first output. */
static phi_report assert_fits(phi_context *context, const linear_problem *problem)
{
    phi_model *model = fit_problem(context, problem, PHI_OK);
    const phi_report report = test_report(model, 0);
    if (problem->options.loss == PHI_LOSS_SOFTMAX)
        assert_honest_softmax(problem, model);
    else
        assert_honest(problem, model);
    phi_model_free(model);
    return report;
}

TestOnDevices(softmax, dense_and_sparse_rows_with_weights)
{
    phi_context *context = test_context(device, 0);
    for (unsigned sparse = 0; sparse <= SPARSE; sparse += SPARSE) {
        linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 60, 4, 3, WEIGHTS | sparse);
        problem.options.penalty = 0.01;
        cr_assert_eq(assert_fits(context, &problem).solver, PHI_SOLVER_LBFGS);
    }
    phi_context_free(context);
}

Test(softmax, random_problems_have_true_gaps)
{
    const uint64_t count = 150;
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < count; seed++) {
        linear_problem problem = random_problem(seed * CONVEX_LOSSES + PHI_LOSS_LOGISTIC, 500, 40);
        problem.options.loss = PHI_LOSS_SOFTMAX;
        relabel(&problem, some_classes(problem.rows, seed), seed);
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        assert_honest_softmax(&problem, model);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(softmax, two_classes_are_the_logistic_loss_at_half_the_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 200, 5, 2, WEIGHTS);
    problem.options.tolerance = 1e-13;
    phi_model *joint = fit_problem(context, &problem, PHI_OK);
    problem.options.loss = PHI_LOSS_LOGISTIC;
    problem.options.penalty *= 2;
    phi_model *single = fit_problem(context, &problem, PHI_OK);
    ASSERT_NEAR(test_report(joint, 1).objective, test_report(single, 0).objective, 1e-12);
    const double *both = test_coefficients(joint), *difference = test_coefficients(single);
    for (int64_t j = 0; j <= problem.columns; j++)
        ASSERT_NEAR(both[problem.columns + 1 + j] - both[j], difference[j], 1e-5);
    phi_model_free(joint);
    phi_model_free(single);
    phi_context_free(context);
}

Test(softmax, a_class_of_no_weight_has_probability_zero_and_changes_nothing)
{
    enum { ROWS = 120, CLASSES = 4 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, ROWS, 5, CLASSES, WEIGHTS);
    problem.options.tolerance = 1e-10;
    const double full = assert_fits(context, &problem).objective;
    linear_problem lacking = problem;
    lacking.options.class_labels = (double[]){CLASSES - 1};
    lacking.options.class_weights = (double[]){0};
    lacking.options.class_weight_count = 1;
    phi_model *model = fit_problem(context, &lacking, PHI_OK);

    /* Where the class is back, that model is no start to be trapped in. */
    problem.options.warm_start = model;
    const phi_report again = assert_fits(context, &problem);
    ASSERT_NEAR(again.objective, full, 1e-9);
    cr_assert_leq(again.iterations, 60);
    problem.options.warm_start = NULL;

    const phi_matrix x = phi_dense_f64(problem.x, ROWS, problem.columns);
    const double *chances = test_predict(context, model, &x, PHI_OUTPUT_PROBABILITIES);
    for (int64_t i = 0; i < ROWS; i++) {
        cr_assert_eq(chances[i * CLASSES + CLASSES - 1], 0);
        if (problem.y[i] == CLASSES - 1) problem.weights[i] = 0;
    }
    assert_honest_softmax(&problem, model);
    for (int64_t i = 0; i < ROWS; i++) problem.y[i] = fmin(problem.y[i], CLASSES - 2);
    ASSERT_NEAR(assert_fits(context, &problem).objective, test_report(model, 0).objective, 1e-9);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, a_class_with_one_row_among_many)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 5000, 6, 4, RARE_CLASS);
    cr_assert_leq(assert_fits(context, &problem).iterations, 60);
    phi_context_free(context);
}

Test(softmax, separable_classes_with_almost_no_penalty)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = separate_classes(100, 5, 1000);
    problem.options.penalty = 1e8;
    cr_assert_leq(assert_fits(context, &problem).objective, 1e-11);
    phi_context_free(context);
}

Test(softmax, scores_in_the_thousands)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = separate_classes(100, 5, 1);
    for (int64_t cell = 0; cell < 2 * 10; cell++) problem.x[cell] *= 2000;
    problem.options.tolerance = 1e-10;
    phi_model *model = fit_problem(context, &problem, PHI_OK);
    const phi_matrix x = phi_dense_f64(problem.x, 1, 2);
    cr_assert_geq(test_predict(context, model, &x, PHI_OUTPUT_SCORES)[0], 2000);
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, more_classes_than_own_factors_fit_for)
{
    phi_context *context = test_context(ON_CPU, 4 << 20);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 400, 64, 100, COLUMN_SCALES);
    problem.options.standardize = 1;
    problem.options.penalty = 0.1;
    assert_fits(context, &problem);
    phi_context_free(context);
}

Test(softmax, scores_that_do_not_fit_are_refused)
{
    phi_context *context = test_context(ON_CPU, 100 << 20);
    const linear_problem problem = separate_classes(10000, 10000, 1);
    phi_data *data = problem_data(context, &problem);
    phi_fit_options options = problem.options;
    phi_model *model;
    options.keep_duals = 0;
    ASSERT_REFUSED(phi_fit(data, &options, &model), PHI_ERROR_MEMORY, "needs");
    phi_data_free(data);
    phi_context_free(context);
}

Test(softmax, wide_sparse_rows_in_raw_units)
{
    phi_context *context = test_context(ON_CPU, 16 << 20);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 80, 2000, 5, SPARSE);
    for (int64_t cell = 0; cell < problem.rows * problem.columns; cell++)
        problem.x[cell] *= cell % 2000 < 3 ? 1e4 : 0.1;
    assert_fits(context, &problem);
    phi_context_free(context);
}

Test(softmax, streamed_rows_give_the_same_fit)
{
    phi_context *context = test_context(ON_CPU, 0);
    const linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 5, 4, WEIGHTS | OFFSETS);
    test_stream stream = {problem.x, problem.y, problem.weights, problem.rows, 5, 1, 37, 0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

/* With every row a landmark, the linear kernel spans the same functions. */
Test(softmax, landmarks_of_the_linear_kernel_give_the_linear_fit)
{
    static const phi_loss losses[] = {PHI_LOSS_SOFTMAX, PHI_LOSS_LOGISTIC};
    phi_context *context = test_context(ON_CPU, 0);
    for (int i = 0; i < 2; i++) {
        linear_problem problem = many_classes(losses[i], 40, 50, 4, WEIGHTS);
        problem.options.solver = PHI_SOLVER_LBFGS;
        const double linear = assert_fits(context, &problem).objective;
        problem.options.kernel = PHI_KERNEL_POLYNOMIAL;
        problem.options.degree = 1;
        problem.options.gamma = 1;
        problem.options.coef0 = 0;
        problem.options.landmarks = problem.rows;
        phi_model *model = fit_problem(context, &problem, PHI_OK);
        ASSERT_NEAR(test_report(model, 0).objective, linear, 2e-6 * linear);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static int cancel_third(const phi_progress *progress, void *calls)
{
    (void)progress;
    return ++*(int *)calls >= 3;
}

Test(softmax, a_fit_that_is_cut_short_has_a_true_gap)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 8, 5, WEIGHTS);
    problem.options.penalty = 0.01;
    for (int64_t passes = 1; passes < 12; passes += 2) {
        problem.options.max_passes = passes;
        phi_model *model = fit_problem(context, &problem, PHI_NOT_CONVERGED);
        cr_assert_eq(test_report(model, 0).stop, PHI_STOP_MAX_PASSES);
        /* A proof takes two passes. A point that is no better than the constant gets a second. */
        const phi_report report = test_report(model, 0);
        cr_assert_leq(report.passes, (double)passes + (report.iterations > 0 ? 3 : 4));
        assert_honest_softmax(&problem, model);
        phi_model_free(model);
    }
    int calls = 0;
    problem.options.max_passes = 0;
    problem.options.progress = cancel_third;
    problem.options.progress_state = &calls;
    phi_model *model = fit_problem(context, &problem, PHI_CANCELLED);
    assert_honest_softmax(&problem, model);
    phi_model_free(model);
    phi_context_free(context);
}

Test(softmax, a_warm_start_saves_the_steps_and_certify_finds_its_distance)
{
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_SOFTMAX, 300, 8, 5, OFFSETS);
    problem.options.tolerance = 1e-10;
    phi_model *model = fit_problem(context, &problem, PHI_OK), *certified;
    problem.options.tolerance = 1e-6;
    problem.options.warm_start = model;
    cr_assert_eq(assert_fits(context, &problem).iterations, 0);

    problem.options.warm_start = NULL;
    problem.options.penalty = 0.1;
    const double least = assert_fits(context, &problem).objective;
    phi_data *data = problem_data(context, &problem);
    ASSERT_OK(phi_certify(data, &problem.options, model, &certified));
    const phi_report report = test_report(certified, 4);
    const double distance = 1 - least / report.objective;
    cr_assert(distance > 0.01 && distance <= report.gap && report.gap <= 1.1 * distance,
              "the gap is %g, and the distance %g", report.gap, distance);
    phi_model_free(certified);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(softmax, classes_against_the_rest_advance_together)
{
    phi_context *context = test_context(device, 0);
    linear_problem problem = many_classes(PHI_LOSS_LOGISTIC, 60, 4, 4, WEIGHTS | RARE_CLASS);
    problem.options.solver = PHI_SOLVER_LBFGS;
    problem.options.penalty = 0.01;
    assert_fits(context, &problem);
    phi_context_free(context);
}

Test(softmax, a_block_reads_the_rows_once_for_all_its_classes)
{
    enum { CLASSES = 12 };
    phi_context *context = test_context(ON_CPU, 0);
    linear_problem problem = many_classes(PHI_LOSS_LOGISTIC, 2000, 100, CLASSES, 0);
    problem.options.penalty = 1e-3;
    test_stream stream = {problem.x, problem.y, NULL, problem.rows, problem.columns, 1, 500, 0};
    phi_data *data;
    phi_model *model;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    ASSERT_OK(phi_fit(data, &problem.options, &model));
    assert_honest(&problem, model);
    cr_assert_leq(stream.passes, 2 * CLASSES);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
}

Test(softmax, random_blocks_against_the_rest_have_true_gaps)
{
    static const phi_loss losses[] = {PHI_LOSS_LOGISTIC, PHI_LOSS_SQUARED_HINGE,
                                      PHI_LOSS_EXPONENTIAL};
    const uint64_t count = 90;
    phi_context *context = test_context(ON_CPU, 0);
    for (uint64_t seed = 0; seed < count; seed++) {
        linear_problem problem = random_problem(seed * CONVEX_LOSSES + losses[seed % 3], 500, 40);
        relabel(&problem, some_classes(problem.rows, seed), seed);
        assert_fits(context, &problem);
    }
    phi_context_free(context);
}
