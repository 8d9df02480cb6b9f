#include "certificate.h"

#include <float.h>
#include <math.h>

const phi_loss machine_losses[MACHINE_LOSSES] = {
    PHI_LOSS_HINGE,    PHI_LOSS_SQUARED_HINGE,   PHI_LOSS_SMOOTHED_HINGE,
    PHI_LOSS_LOGISTIC, PHI_LOSS_EXPONENTIAL,     PHI_LOSS_SQUARE_MARGIN,
    PHI_LOSS_ABSOLUTE, PHI_LOSS_EPS_INSENSITIVE, PHI_LOSS_HUBER};

static bool is_margin(phi_loss loss)
{
    return (phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN) != 0;
}

kernel_case machine_case(kernel_case problem, phi_loss loss, double c, int64_t classes)
{
    problem.options.loss = loss;
    problem.options.penalty_kind = PHI_PENALTY_C;
    problem.options.penalty = c;
    problem.options.keep_duals = 1;
    if (!is_margin(loss)) return problem;
    double *labels = test_allocate(problem.rows, sizeof *labels);
    for (int64_t i = 0; i < problem.rows; i++) {
        const double level = floor(problem.y[i * problem.targets] + (double)classes / 2);
        /* Every class has a row, and some rows are on the wrong side. */
        labels[i] = i < 2 * classes || i % 16 == 0 ? (double)((i + i / 16) % classes)
                                                   : fmin(fmax(level, 0), (double)classes - 1);
    }
    problem.y = labels;
    problem.targets = 1;
    return problem;
}

kernel_case plain_case(int64_t rows, phi_kernel kernel, phi_loss loss, double c)
{
    kernel_case problem = machine_case(kernel_case_new(rows, 3, 1, false, 5), loss, c, 2);
    problem.options.kernel = kernel;
    return problem;
}

/* At a margin, or a residual. */
static long double loss_at(const phi_model_info *info, long double u)
{
    const long double p = info->loss_parameter, lack = fmaxl(1 - u, 0), size = fabsl(u);
    switch (info->loss) {
    case PHI_LOSS_HINGE: return lack;
    case PHI_LOSS_SQUARED_HINGE: return lack * lack;
    case PHI_LOSS_SMOOTHED_HINGE: return lack < p ? lack * lack / (2 * p) : lack - p / 2;
    case PHI_LOSS_LOGISTIC: return fmaxl(-u, 0) + log1pl(expl(-size));
    case PHI_LOSS_EXPONENTIAL: return expl(-u);
    case PHI_LOSS_SQUARE_MARGIN: return (1 - u) * (1 - u);
    case PHI_LOSS_ABSOLUTE: return size;
    case PHI_LOSS_QUANTILE: return fmaxl(p * u, (p - 1) * u);
    case PHI_LOSS_EPS_INSENSITIVE: return fmaxl(size - p, 0);
    default: return size < p ? u * u / 2 : p * (size - p / 2);
    }
}

long double reference_loss(const phi_model_info *info, double y, long double score)
{
    return loss_at(info, is_margin(info->loss) ? (2 * y - 1) * score : y - score);
}

static long double entropy(long double a)
{
    return a == 0 ? 0 : -a * logl(a);
}

/* A row's term of the dual objective; NaN outside its domain. */
static long double dual_term(const phi_model_info *info, long double y, long double dual)
{
    const long double p = info->loss_parameter, a = y * dual;
    switch (info->loss) {
    case PHI_LOSS_HINGE: return a >= 0 && a <= 1 ? a : NAN;
    case PHI_LOSS_SQUARED_HINGE: return a >= 0 ? a - a * a / 4 : NAN;
    case PHI_LOSS_SMOOTHED_HINGE: return a >= 0 && a <= 1 ? a - p * a * a / 2 : NAN;
    case PHI_LOSS_LOGISTIC: return entropy(a) + entropy(1 - a);
    case PHI_LOSS_EXPONENTIAL: return a + entropy(a);
    case PHI_LOSS_SQUARE_MARGIN: return a - a * a / 4;
    case PHI_LOSS_ABSOLUTE: return fabsl(dual) <= 1 ? a : NAN;
    case PHI_LOSS_QUANTILE: return dual >= (double)(p - 1) && dual <= p ? a : NAN;
    case PHI_LOSS_EPS_INSENSITIVE: return fabsl(dual) <= 1 ? a - p * fabsl(dual) : NAN;
    default: return fabsl(dual) <= p ? a - dual * dual / 2 : NAN;
    }
}

static double target_of(const kernel_case *problem, const phi_model_info *info, int64_t output,
                        int64_t row)
{
    if (!is_margin(info->loss)) return problem->y[row * problem->targets + output];
    return problem->y[row] == info->classes[info->outputs == 1 ? 1 : output] ? 1 : -1;
}

typedef struct evidence {
    const kernel_case *problem;
    phi_model_info info;
    const double *kernel, *coefficients, *duals;
} evidence;

/* (K c)[row], and in *size what its rounding is relative to. */
static long double row_product(const evidence *given, const double *c, int64_t row, double *size)
{
    const double *values = given->kernel + row * given->problem->rows;
    double sum = *size = 0;
    for (int64_t j = 0; j < given->problem->rows; j++) {
        sum += values[j] * c[j];
        *size += fabs(values[j] * c[j]);
    }
    return sum;
}

static void check_output(const evidence *given, int64_t output, phi_report report)
{
    const kernel_case *problem = given->problem;
    const phi_model_info *info = &given->info;
    const double total = kernel_case_total(problem), mu = report.mu;
    const double *terms = given->coefficients + output * (info->terms + 1), b = terms[info->terms];
    const double *duals = given->duals + output * problem->rows;
    double *c = test_allocate(problem->rows, sizeof *c), *implied = test_allocate(problem->rows, 8);
    for (int64_t k = 0; k < info->terms; k++) c[info->support_indices[k]] = terms[k];
    for (int64_t i = 0; i < problem->rows; i++)
        implied[i] = kernel_case_weight(problem, i) / total * duals[i] / (2 * mu);

    long double risk = 0, penalty = 0, dual = 0, balance = 0, mass = 0, rounding = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        const double p = kernel_case_weight(problem, i) / total;
        const double y = target_of(problem, info, output, i);
        cr_assert(p > 0 || c[i] == 0, "row %ld has no weight, but a coefficient", i);
        if (p == 0) continue;
        double size, implied_size;
        const long double f = row_product(given, c, i, &size);
        risk += p * loss_at(info, is_margin(info->loss) ? y * (f + b) : y - f - b);
        penalty += mu * c[i] * f;
        dual += p * dual_term(info, y, duals[i]) -
                mu * implied[i] * row_product(given, implied, i, &implied_size);
        balance += p * duals[i];
        mass += p * fabs(duals[i]);
        rounding += 8 * DBL_EPSILON * p * (1 + fabs(duals[i])) * (size + implied_size + fabs(b));
    }
    const double objective = (double)(risk + penalty), noise = 1e-13 * objective + (double)rounding;
    cr_assert(info->intercept ? fabsl(balance) <= 1e-12 * mass : b == 0, "%Lg", balance);
    ASSERT_NEAR(report.risk, (double)risk, noise);
    ASSERT_NEAR(report.objective, objective, noise);
    cr_assert(isfinite(dual), "the duals are not feasible");
    cr_assert(fminl(objective - dual, objective) <= report.gap * objective + noise,
              "%s: the gap is %Lg, not %g", phi_loss_name(info->loss), 1 - dual / objective,
              report.gap);
}

void assert_certified(const kernel_case *problem, const phi_model *model)
{
    const evidence given = {problem, model_info(model), reference_kernel(problem),
                            test_coefficients(model), model_duals(model)};
    const int64_t terms = given.info.terms;
    for (int64_t k = 0; k < terms; k++) {
        bool used = false;
        for (int64_t output = 0; output < given.info.outputs; output++)
            used |= given.coefficients[output * (terms + 1) + k] != 0;
        cr_assert(used, "support row %ld has no coefficient", k);
    }
    for (int64_t output = 0; output < given.info.outputs; output++)
        check_output(&given, output, test_report(model, output));
}

phi_report assert_solved(phi_context *context, const kernel_case *problem)
{
    phi_model *model = NULL;
    const phi_fit_options *options = &problem->options;
    cr_assert_eq(kernel_case_try(context, problem, &model), PHI_OK, "%s, %s, C = %g: %s",
                 phi_loss_name(options->loss), phi_kernel_name(options->kernel), options->penalty,
                 phi_last_error());
    assert_certified(problem, model);
    const phi_report report = test_report(model, 0);
    cr_assert(report.gap <= options->tolerance);
    cr_assert_eq(report.solver, PHI_SOLVER_DECOMPOSITION);
    phi_model_free(model);
    return report;
}
