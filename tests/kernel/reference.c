#include "reference.h"

#include <float.h>
#include <math.h>

kernel_case kernel_case_new(int64_t rows, int64_t columns, int64_t targets, bool weighted,
                            uint64_t seed)
{
    kernel_case problem = {.rows = rows,
                           .columns = columns,
                           .targets = targets,
                           .x = test_normals(rows * columns, seed),
                           .y = test_normals(rows * targets, seed + 1000),
                           .weights = weighted ? test_normals(rows, seed + 2000) : NULL,
                           .options = PHI_FIT_OPTIONS_INIT};
    for (int64_t at = 0; at < rows * columns; at++)
        problem.x[at] = fabs(problem.x[at]) < 0.25 ? 0 : round(256 * problem.x[at]) / 256;
    for (int64_t i = 0; i < rows; i++) {
        const double *row = problem.x + i * columns;
        for (int64_t k = 0; k < targets; k++)
            problem.y[i * targets + k] =
                0.2 * problem.y[i * targets + k] + sin(row[0] + k) * (1 + row[columns - 1]) + 3 * k;
        if (weighted) problem.weights[i] = i % 7 == 2 ? 0 : exp(problem.weights[i]);
    }
    problem.options.kernel = PHI_KERNEL_RBF;
    problem.options.gamma = 0.4;
    problem.options.penalty = 0.3;
    return problem;
}

kernel_case kernel_case_variant(int64_t rows, int variant)
{
    static const double length_scales[] = {0.5, 2, 1};
    kernel_case problem = kernel_case_new(rows, 3, 2, variant & 1, variant);
    const phi_kernel kernel = PHI_KERNEL_RBF + variant % KERNEL_KINDS;
    problem.options.intercept = (variant & 2) != 0;
    if (kernel == PHI_KERNEL_PRECOMPUTED) {
        problem.x = reference_kernel(&problem);
        problem.columns = rows;
        for (int64_t at = 0; at < rows * rows; at++) problem.x[at] = (float)problem.x[at];
    } else {
        problem.options.standardize = variant % 3 == 1;
        problem.options.length_scales = variant % 5 == 0 ? length_scales : NULL;
        problem.options.length_scale_count = variant % 5 == 0 ? 3 : 0;
    }
    problem.options.kernel = kernel;
    return problem;
}

phi_matrix kernel_case_x(const kernel_case *problem)
{
    return phi_dense_f64(problem->x, problem->rows, problem->columns);
}

phi_matrix kernel_case_x_variant(const kernel_case *problem, int variant)
{
    const phi_matrix dense = kernel_case_x(problem);
    return test_convert(&dense, (variant + variant / 3) % 3, variant % 5 < 2 ? PHI_F32 : PHI_F64);
}

phi_status kernel_case_try(phi_context *context, const kernel_case *problem, phi_model **model)
{
    const phi_matrix x = kernel_case_x(problem);
    phi_data *data = test_data(context, &x, problem->y, problem->targets, problem->weights);
    const phi_status status = phi_fit(data, &problem->options, model);
    phi_data_free(data);
    return status;
}

phi_model *kernel_case_fit(phi_context *context, const kernel_case *problem)
{
    phi_model *model = NULL;
    ASSERT_OK(kernel_case_try(context, problem, &model));
    return model;
}

double kernel_case_weight(const kernel_case *problem, int64_t row)
{
    return problem->weights ? problem->weights[row] : 1;
}

double kernel_case_total(const kernel_case *problem)
{
    double total = 0;
    for (int64_t i = 0; i < problem->rows; i++) total += kernel_case_weight(problem, i);
    return total;
}

phi_model_info model_info(const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    return info;
}

double *model_duals(const phi_model *model)
{
    const phi_model_info info = model_info(model);
    double *duals = test_allocate(info.outputs * info.dual_count, sizeof *duals);
    const phi_buffer out = phi_buffer_f64(duals, info.outputs, info.dual_count);
    ASSERT_OK(phi_model_duals(model, &out));
    return duals;
}

static double *scaled_rows(const kernel_case *problem)
{
    const int64_t rows = problem->rows, columns = problem->columns;
    const phi_fit_options *options = &problem->options;
    const double total = kernel_case_total(problem);
    double *z = test_allocate(rows * columns, sizeof *z);
    for (int64_t j = 0; j < columns; j++) {
        double mean = 0, variance = 0;
        for (int64_t i = 0; options->standardize && i < rows; i++)
            mean += kernel_case_weight(problem, i) * problem->x[i * columns + j] / total;
        for (int64_t i = 0; options->standardize && i < rows; i++)
            variance +=
                kernel_case_weight(problem, i) * pow(problem->x[i * columns + j] - mean, 2) / total;
        const double length = (variance > 0 ? sqrt(variance) : 1) *
                              (options->length_scales ? options->length_scales[j] : 1);
        for (int64_t i = 0; i < rows; i++)
            z[i * columns + j] = (problem->x[i * columns + j] - mean) / length;
    }
    return z;
}

static double kernel_of(const phi_fit_options *options, const double *a, const double *b,
                        int64_t columns)
{
    double squares = 0, steps = 0, product = 0;
    for (int64_t j = 0; j < columns; j++) {
        squares += (a[j] - b[j]) * (a[j] - b[j]);
        steps += fabs(a[j] - b[j]);
        product += a[j] * b[j];
    }
    const double gamma = options->gamma, r3 = gamma * sqrt(3 * squares),
                 r5 = gamma * sqrt(5 * squares);
    switch (options->kernel) {
    case PHI_KERNEL_RBF: return exp(-gamma * squares);
    case PHI_KERNEL_LAPLACIAN: return exp(-gamma * steps);
    case PHI_KERNEL_POLYNOMIAL: return pow(gamma * product + options->coef0, options->degree);
    case PHI_KERNEL_MATERN32: return (1 + r3) * exp(-r3);
    case PHI_KERNEL_MATERN52: return (1 + r5 + r5 * r5 / 3) * exp(-r5);
    default: return product;
    }
}

double *reference_kernel(const kernel_case *problem)
{
    if (problem->options.kernel == PHI_KERNEL_PRECOMPUTED) return problem->x;
    const int64_t rows = problem->rows, columns = problem->columns;
    const double *z = scaled_rows(problem);
    double *k = test_allocate(rows * rows, sizeof *k);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j <= i; j++)
            k[i * rows + j] = k[j * rows + i] =
                kernel_of(&problem->options, z + i * columns, z + j * columns, columns);
    return k;
}

/* Cholesky with the largest pivot first, among the support alone. */
double *reference_features(const kernel_case *problem, const phi_model *model, int64_t *width)
{
    const phi_model_info info = model_info(model);
    const int64_t rows = problem->rows, terms = info.terms;
    const double *k = reference_kernel(problem);
    long double *factor = test_allocate(rows * terms, sizeof *factor);
    long double *left = test_allocate(rows, sizeof *left);
    double *features = test_allocate(rows * terms, sizeof *features);
    for (int64_t i = 0; i < rows; i++) left[i] = k[i * rows + i];
    for (int64_t column = 0; column < terms; column++) {
        int64_t pivot = info.support_indices[0];
        for (int64_t t = 1; t < terms; t++)
            if (left[info.support_indices[t]] > left[pivot]) pivot = info.support_indices[t];
        if (left[pivot] <= 1e-15 * k[pivot * rows + pivot]) break;
        const long double root = sqrtl(left[pivot]);
        for (int64_t i = 0; i < rows; i++) {
            long double value = k[i * rows + pivot];
            for (int64_t t = 0; t < column; t++)
                value -= factor[i * terms + t] * factor[pivot * terms + t];
            features[i * terms + column] = (double)(factor[i * terms + column] = value / root);
            left[i] -= value * value / (root * root);
        }
    }
    *width = terms;
    return features;
}

reference_fit reference_evaluate(const kernel_case *problem, const phi_model *model, int64_t output)
{
    const phi_model_info info = model_info(model);
    const double *k = reference_kernel(problem);
    const double *c = test_coefficients(model) + output * (info.terms + 1);
    reference_fit fit = {.scores = test_allocate(problem->rows, sizeof(double))};
    long double *sums = test_allocate(problem->rows, sizeof *sums), penalty = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        for (int64_t t = 0; t < info.terms; t++)
            sums[i] += (long double)k[i * problem->rows + info.support_indices[t]] * c[t];
        fit.scores[i] = (double)(sums[i] + c[info.terms]);
    }
    for (int64_t t = 0; t < info.terms; t++) penalty += c[t] * sums[info.support_indices[t]];
    fit.penalty = (double)penalty;
    return fit;
}

/* Gaussian elimination on size x (size + 1); the solution is left in the last column. No pivot of
 * these systems is 0. */
static void solve(long double *system, int64_t size)
{
    const int64_t step = size + 1;
    for (int64_t p = 0; p < size; p++) {
        for (int64_t j = size; j >= p; j--) system[p * step + j] /= system[p * step + p];
        for (int64_t i = 0; i < size; i++)
            for (int64_t j = size; i != p && j >= p; j--)
                system[i * step + j] -= system[i * step + p] * system[p * step + j];
    }
}

/* Row i reads s (K c + b - y) + alpha c = 0; the last, that c sums to 0, or that b is 0. */
static reference_fit exact_ridge(const kernel_case *problem, int64_t output, double alpha)
{
    const int64_t rows = problem->rows, step = rows + 2;
    const double *k = reference_kernel(problem);
    long double *system = test_allocate((rows + 1) * step, sizeof *system);
    for (int64_t i = 0; i < rows; i++) {
        const long double weight = kernel_case_weight(problem, i);
        for (int64_t j = 0; j < rows; j++) system[i * step + j] = weight * k[i * rows + j];
        system[i * step + i] += alpha;
        system[i * step + rows] = weight;
        system[i * step + rows + 1] = weight * problem->y[i * problem->targets + output];
        system[rows * step + i] = problem->options.intercept;
    }
    system[rows * step + rows] = !problem->options.intercept;
    solve(system, rows + 1);
    reference_fit fit = {.scores = test_allocate(rows, sizeof(double))};
    for (int64_t i = 0; i < rows; i++) {
        long double sum = 0;
        for (int64_t j = 0; j < rows; j++) sum += k[i * rows + j] * system[j * step + rows + 1];
        fit.penalty += (double)(sum * system[i * step + rows + 1]);
        fit.scores[i] = (double)(sum + system[rows * step + rows + 1]);
    }
    return fit;
}

reference_fit reference_ridge(const kernel_case *problem, const phi_model *model, int64_t output,
                              double alpha)
{
    if (!model) return exact_ridge(problem, output, alpha);
    int64_t width = 0;
    const double *features = reference_features(problem, model, &width);
    const int64_t step = width + 2;
    long double *system = test_allocate((width + 1) * step, sizeof *system);
    long double *row = test_allocate(step, sizeof *row);
    for (int64_t i = 0; i < problem->rows; i++) {
        for (int64_t j = 0; j < width; j++) row[j] = features[i * width + j];
        row[width] = problem->options.intercept;
        row[width + 1] = problem->y[i * problem->targets + output];
        for (int64_t a = 0; a <= width; a++)
            for (int64_t b = 0; b < step; b++)
                system[a * step + b] += kernel_case_weight(problem, i) * row[a] * row[b];
    }
    for (int64_t j = 0; j < width + !problem->options.intercept; j++) system[j * step + j] += alpha;
    solve(system, width + 1);
    reference_fit fit = {.scores = test_allocate(problem->rows, sizeof(double))};
    for (int64_t j = 0; j <= width; j++) {
        const double w = (double)system[j * step + width + 1];
        fit.penalty += j < width ? w * w : 0;
        for (int64_t i = 0; i < problem->rows; i++)
            fit.scores[i] += j < width ? w * features[i * width + j] : w;
    }
    return fit;
}

static double ridge_objective(const kernel_case *problem, reference_fit fit, int64_t output,
                              double mu)
{
    double loss = 0;
    for (int64_t i = 0; i < problem->rows; i++)
        loss += kernel_case_weight(problem, i) *
                pow(problem->y[i * problem->targets + output] - fit.scores[i], 2);
    return loss / kernel_case_total(problem) + mu * fit.penalty;
}

static reference_fit best_for(const kernel_case *problem, const phi_model *model, int64_t output)
{
    const bool restricted = problem->options.landmarks > 0;
    cr_assert_eq(model_info(model).gap_of, restricted ? PHI_GAP_OF_LANDMARKS : PHI_GAP_OF_EXACT);
    return reference_ridge(problem, restricted ? model : NULL, output,
                           test_report(model, output).mu * kernel_case_total(problem));
}

/* How far the objective moves if every term of every score is off by a few roundings. */
static double score_rounding(const kernel_case *problem, const phi_model *model, int64_t output,
                             double objective)
{
    const phi_model_info info = model_info(model);
    const double *k = reference_kernel(problem);
    const double *c = test_coefficients(model) + output * (info.terms + 1);
    double size = 0;
    for (int64_t t = 0; t < info.terms; t++)
        size += fabs(c[t]) * sqrt(k[info.support_indices[t] * (problem->rows + 1)]);
    const double unit = 4 * DBL_EPSILON, mu = test_report(model, output).mu;
    return unit * (2 * sqrt(objective) * (size + fabs(c[info.terms])) + mu * size * size);
}

void assert_honest_ridge(const kernel_case *problem, const phi_model *model, int64_t output)
{
    const phi_report report = test_report(model, output);
    const reference_fit fit = reference_evaluate(problem, model, output);
    const double objective = ridge_objective(problem, fit, output, report.mu);
    const double least =
        ridge_objective(problem, best_for(problem, model, output), output, report.mu);
    const double rounding = 1e-12 + score_rounding(problem, model, output, objective) / objective;
    ASSERT_NEAR(report.objective, objective, rounding * objective);
    ASSERT_NEAR(report.risk, ridge_objective(problem, fit, output, 0), rounding * objective);
    cr_assert(objective - least <= (report.gap + rounding) * objective,
              "the gap is given as %g, and is %g", report.gap, 1 - least / objective);
}

void assert_best_ridge(const kernel_case *problem, const phi_model *model, int64_t output,
                       double bound)
{
    const phi_matrix x = kernel_case_x(problem);
    const double *got = test_predict(NULL, model, &x, PHI_OUTPUT_SCORES);
    const double *want = best_for(problem, model, output).scores;
    for (int64_t i = 0; i < problem->rows; i++)
        ASSERT_NEAR(got[i * problem->targets + output], want[i], bound);
}

void assert_same_scores(const kernel_case *problem, const phi_model *a, const phi_model *b,
                        double bound)
{
    const phi_matrix x = kernel_case_x(problem);
    const double *first = test_predict(NULL, a, &x, PHI_OUTPUT_SCORES);
    const double *second = test_predict(NULL, b, &x, PHI_OUTPUT_SCORES);
    for (int64_t at = 0; at < problem->rows * model_info(a).outputs; at++)
        ASSERT_NEAR(first[at], second[at], bound);
}
