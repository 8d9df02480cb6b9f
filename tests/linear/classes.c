/* Problems of several classes, and the softmax's gap by the textbook's dual objective, in extended
 * precision. */
#include "core/random.h"
#include "problems.h"

#include <float.h>
#include <math.h>

typedef long double wide;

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

void relabel(linear_problem *problem, int64_t classes, uint64_t seed)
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

int64_t some_classes(int64_t rows, uint64_t seed)
{
    return 2 + (int64_t)(seed / 3) % (rows < 12 ? rows - 1 : 11);
}

linear_problem many_classes(phi_loss loss, int64_t rows, int64_t columns, int64_t classes,
                            unsigned hardships)
{
    linear_problem problem = make_problem(loss, rows, columns, hardships, 5);
    relabel(&problem, classes, 5);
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

/* The entropy of Q = Y - shrink duals, or minus infinity off the simplex. */
static wide row_entropy(const softmax_fit *fit, int64_t i, wide shrink)
{
    wide entropy = 0, sum = 0, size = 0;
    for (int64_t k = 0; k < fit->classes; k++) {
        const wide dual = shrink * fit->duals[k * fit->problem->rows + i];
        const bool own = (double)k == fit->problem->y[i];
        if (!(own - dual >= 0)) return -INFINITY;
        if (own - dual > 0) entropy -= (own - dual) * (own ? log1pl(-dual) : logl(-dual));
        sum += dual;
        size += fabsl(dual);
    }
    return fabsl(sum) <= 1e-12 * size + DBL_MIN ? entropy : -INFINITY;
}

static wide mean_entropy(const softmax_fit *fit, wide shrink)
{
    wide mean = 0;
    for (int64_t i = 0; i < fit->problem->rows; i++)
        if (share_of(fit, i) > 0) mean += share_of(fit, i) * row_entropy(fit, i, shrink);
    return mean;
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
    const wide l1 = problem->options.l1;
    wide primal = 0, dual = mean_entropy(fit, 1), noise = 0, mass = 0, largest = 0, mean, deviation;
    for (int64_t i = 0; i < problem->rows; i++) {
        const wide share = share_of(fit, i);
        wide own_noise;
        if (share == 0) continue;
        primal += share * row_loss(fit, i, scores, &own_noise);
        noise += share * own_noise;
        mass += share * fit->duals[(int64_t)problem->y[i] * problem->rows + i];
    }
    for (int64_t j = 0; j < problem->columns; j++) {
        measure_column(problem, j, &mean, &deviation);
        const wide unit = problem->options.standardize && deviation > 0 ? deviation : 1;
        for (int64_t k = 0; k < fit->classes; k++) {
            const wide size = fabsl(fit->coefficients[k * (problem->columns + 1) + j] * unit);
            primal += (mu * size + l1) * size;
            if (intercept && deviation == 0) continue;
            const wide product = fabsl(correlation(fit, k, j, intercept ? mean : 0) / unit);
            if (product > l1) dual -= powl(product - l1, 2) / (4 * mu);
            largest = fmaxl(largest, product);
        }
    }
    if (l1 > 0 && largest > l1) dual = fmaxl(dual, mean_entropy(fit, l1 / largest));
    for (int64_t k = 0; intercept && k < fit->classes; k++)
        if (!(fabsl(correlation(fit, k, problem->columns, 0)) <= 1e-12 * mass)) dual = -INFINITY;
    return (verdict){(double)primal, (double)(1 - dual / primal), (double)(noise / primal)};
}

verdict assert_honest_softmax(const linear_problem *problem, const phi_model *model)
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

phi_report assert_fits(phi_context *context, const linear_problem *problem)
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
