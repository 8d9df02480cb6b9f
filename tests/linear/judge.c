#include "problems.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

typedef long double wide;

/* Rounding in the library's own sums, relative to the objective. */
static const double SUM_NOISE = 1e-9;

static wide parameter_of(const phi_fit_options *options)
{
    if (options->loss_parameter != PHI_DEFAULT) return options->loss_parameter;
    if (options->loss == PHI_LOSS_QUANTILE) return 0.5;
    return options->loss == PHI_LOSS_EPS_INSENSITIVE ? 0.1 : 1;
}

/* Of the margin, or of the residual. */
static wide loss_at(phi_loss loss, wide parameter, wide u)
{
    const wide shortfall = fmaxl(1 - u, 0);
    switch (loss) {
    case PHI_LOSS_SQUARE: return u * u;
    case PHI_LOSS_ABSOLUTE: return fabsl(u);
    case PHI_LOSS_EPS_INSENSITIVE: return fmaxl(fabsl(u) - parameter, 0);
    case PHI_LOSS_HUBER:
        return fabsl(u) < parameter ? u * u / 2 : parameter * (fabsl(u) - parameter / 2);
    case PHI_LOSS_QUANTILE: return fmaxl(parameter * u, (parameter - 1) * u);
    case PHI_LOSS_HINGE: return shortfall;
    case PHI_LOSS_SQUARED_HINGE: return shortfall * shortfall;
    case PHI_LOSS_SMOOTHED_HINGE:
        return shortfall < parameter ? shortfall * shortfall / (2 * parameter)
                                     : shortfall - parameter / 2;
    case PHI_LOSS_LOGISTIC: return fmaxl(-u, 0) + log1pl(expl(-fabsl(u)));
    case PHI_LOSS_EXPONENTIAL: return expl(-u);
    default: return (1 - u) * (1 - u);
    }
}

static wide within(wide v, wide low, wide high, wide value)
{
    return v >= low && v <= high ? value : INFINITY;
}

static wide conjugate(phi_loss loss, wide parameter, wide v)
{
    const wide entropy = v < 0 ? -v * logl(-v) : 0;
    switch (loss) {
    case PHI_LOSS_SQUARE: return v * v / 4;
    case PHI_LOSS_ABSOLUTE: return within(v, -1, 1, 0);
    case PHI_LOSS_EPS_INSENSITIVE: return within(v, -1, 1, parameter * fabsl(v));
    case PHI_LOSS_HUBER: return within(v, -parameter, parameter, v * v / 2);
    case PHI_LOSS_QUANTILE: return within(v, (double)(parameter - 1), parameter, 0);
    case PHI_LOSS_HINGE: return within(v, -1, 0, v);
    case PHI_LOSS_SQUARED_HINGE: return within(v, -INFINITY, 0, v + v * v / 4);
    case PHI_LOSS_SMOOTHED_HINGE: return within(v, -1, 0, v + parameter * v * v / 2);
    case PHI_LOSS_LOGISTIC: return within(v, -1, 0, entropy + (v > -1 ? (1 + v) * log1pl(v) : 0));
    case PHI_LOSS_EXPONENTIAL: return within(v, -INFINITY, 0, v + entropy);
    default: return v + v * v / 4;
    }
}

static wide weight_of(const linear_problem *problem, int64_t i)
{
    return problem->weights ? problem->weights[i] : 1;
}

/* A unit in the last place of each term of a raw score. */
static wide score_error(const linear_problem *problem, int64_t i, const double *coefficients)
{
    wide size = fabs(problem->y[i]) + fabs(coefficients[problem->columns]);
    for (int64_t j = 0; j < problem->columns; j++)
        size += fabs(problem->x[i * problem->columns + j] * coefficients[j]);
    return DBL_EPSILON * size;
}

/* Weighted means over the rows. */
typedef struct row_means {
    wide total_weight;
    wide loss, loss_at_zero, dual_term;
    wide dual, dual_size;
    wide noise;
} row_means;

static row_means average_rows(const linear_problem *problem, double positive,
                              const double *coefficients, const double *duals)
{
    const phi_loss loss = problem->options.loss;
    const bool margin = phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN;
    const wide parameter = parameter_of(&problem->options);
    row_means means = {0};
    for (int64_t i = 0; i < problem->rows; i++) means.total_weight += weight_of(problem, i);
    for (int64_t i = 0; i < problem->rows; i++) {
        const wide share = weight_of(problem, i) / means.total_weight, dual = duals[i];
        if (share == 0) continue;
        const wide label = problem->y[i] == positive ? 1 : -1, y = problem->y[i];
        wide score = coefficients[problem->columns];
        for (int64_t j = 0; j < problem->columns; j++)
            score += (wide)problem->x[i * problem->columns + j] * coefficients[j];
        const wide u = margin ? label * score : y - score, value = loss_at(loss, parameter, u);
        const wide error = score_error(problem, i, coefficients);
        means.loss += share * value;
        means.noise += share * (fmaxl(loss_at(loss, parameter, u + error),
                                      loss_at(loss, parameter, u - error)) -
                                value);
        means.loss_at_zero += share * loss_at(loss, parameter, margin ? 0 : y);
        means.dual_term += share * (margin ? -conjugate(loss, parameter, -label * dual)
                                           : y * dual - conjugate(loss, parameter, dual));
        means.dual += share * dual;
        means.dual_size += share * fabsl(dual);
    }
    return means;
}

/* A column's mean, its deviation, and its centred product with the duals. */
typedef struct column_means {
    wide mean, deviation, product;
} column_means;

static column_means average_column(const linear_problem *problem, int64_t j, wide total_weight,
                                   const double *duals)
{
    int64_t first = 0;
    while (weight_of(problem, first) == 0) first++;
    const wide origin = problem->x[first * problem->columns + j];
    column_means means = {0};
    for (int64_t i = 0; i < problem->rows; i++)
        means.mean += weight_of(problem, i) * (problem->x[i * problem->columns + j] - origin);
    means.mean = origin + means.mean / total_weight;
    for (int64_t i = 0; i < problem->rows; i++) {
        const wide share = weight_of(problem, i) / total_weight;
        const wide cell = problem->x[i * problem->columns + j], centred = cell - means.mean;
        means.deviation += share * centred * centred;
        means.product += share * duals[i] * (problem->options.intercept ? centred : cell);
    }
    means.deviation = sqrtl(means.deviation);
    /* A column that only rounding moves is fitted as a constant. */
    const wide rounding = problem->type == PHI_F32 ? 2 * FLT_EPSILON : 4 * DBL_EPSILON;
    if (means.deviation > rounding * fabsl(means.mean)) return means;
    means.deviation = 0;
    if (problem->options.intercept) means.product = 0;
    return means;
}

verdict judge(const linear_problem *problem, double positive, double mu, const double *coefficients,
              const double *duals)
{
    const row_means rows = average_rows(problem, positive, coefficients, duals);
    const wide l1 = problem->options.l1;
    wide primal = rows.loss, dual = rows.dual_term, largest = 0;
    for (int64_t j = 0; j < problem->columns; j++) {
        const column_means column = average_column(problem, j, rows.total_weight, duals);
        const wide unit =
            problem->options.standardize && column.deviation > 0 ? column.deviation : 1;
        const wide product = fabsl(column.product / unit);
        primal += mu * powl(coefficients[j] * unit, 2) + l1 * fabsl(coefficients[j] * unit);
        if (product > l1) dual -= powl(product - l1, 2) / (4 * mu);
        largest = fmaxl(largest, product);
    }
    /* Duals that are scaled until no product passes l1 cost the penalty nothing. */
    if (l1 > 0 && largest > l1) {
        double *scaled = test_allocate(problem->rows, sizeof *scaled);
        for (int64_t i = 0; i < problem->rows; i++) scaled[i] = (double)(duals[i] * l1 / largest);
        dual = fmaxl(dual, average_rows(problem, positive, coefficients, scaled).dual_term);
    }
    const bool balanced = fabsl(rows.dual) <= 1e-12 * rows.dual_size;
    if (problem->options.intercept ? !balanced : coefficients[problem->columns] != 0)
        dual = -INFINITY;
    const wide scale = fmaxl(primal, DBL_EPSILON * rows.loss_at_zero);
    return (verdict){(double)primal, primal == dual ? 0 : (double)((primal - dual) / scale),
                     rows.noise == 0 ? 0 : (double)(rows.noise / scale)};
}

verdict judge_model(const linear_problem *problem, const phi_model *model, int64_t output)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    double *duals = test_allocate(info.outputs * problem->rows, sizeof *duals);
    const phi_buffer buffer = phi_buffer_f64(duals, info.outputs, problem->rows);
    ASSERT_OK(phi_model_duals(model, &buffer));
    const double positive = info.classes ? info.classes[info.class_count == 2 ? 1 : output] : 0;
    return judge(problem, positive, test_report(model, output).mu,
                 test_coefficients(model) + output * (problem->columns + 1),
                 duals + output * problem->rows);
}

void assert_honest(const linear_problem *problem, const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    for (int64_t output = 0; output < info.outputs; output++) {
        const phi_report report = test_report(model, output);
        const verdict found = judge_model(problem, model, output);
        const char *name = phi_loss_name(problem->options.loss);
        cr_assert(found.gap <= report.gap * (1 + SUM_NOISE) + SUM_NOISE + found.noise,
                  "%s, %ld x %ld, hardships %#x: the duals prove a gap of %g, not %g", name,
                  (long)problem->rows, (long)problem->columns, problem->hardships, found.gap,
                  report.gap);
        ASSERT_NEAR(report.objective, found.objective,
                    (SUM_NOISE + found.noise) * found.objective + 1e-25);
        cr_assert_eq(report.stop == PHI_STOP_CONVERGED, report.gap <= problem->options.tolerance);
    }
}
