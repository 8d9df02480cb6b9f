#include "reference.h"

#include <math.h>

ridge_case ridge_case_new(int64_t rows, int64_t columns, int64_t targets, bool weighted,
                          uint64_t seed)
{
    ridge_case problem = {rows,
                          columns,
                          targets,
                          test_normals(rows * columns, seed),
                          test_normals(rows * targets, seed + 1000),
                          NULL,
                          true};
    const double *truth = test_normals(columns * targets, seed + 2000),
                 *gate = test_normals(rows * columns, seed + 3000);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            double *cell = &problem.x[i * columns + j];
            *cell = j % 3 != 2 && gate[i * columns + j] < 0
                        ? 0
                        : (float)(*cell * (double)(1 + j % 4) + (j % 3 == 2 ? 20 : 0));
            for (int64_t k = 0; k < targets; k++)
                problem.y[i * targets + k] += *cell * truth[k * columns + j] / (double)(1 + 9 * k);
        }
    if (weighted) problem.weights = test_normals(rows, seed + 4000);
    for (int64_t i = 0; weighted && i < rows; i++)
        problem.weights[i] = i % 7 == 3 ? 0 : exp(problem.weights[i]);
    return problem;
}

phi_matrix ridge_case_x(const ridge_case *problem)
{
    return phi_dense_f64(problem->x, problem->rows, problem->columns);
}

phi_fit_options ridge_case_options(const ridge_case *problem, double alpha)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = problem->intercept;
    options.penalty = alpha;
    return options;
}

phi_model *ridge_case_fit(phi_context *context, const ridge_case *problem,
                          const phi_fit_options *options)
{
    const phi_matrix x = ridge_case_x(problem);
    return test_fit(context, &x, problem->y, problem->targets, problem->weights, options);
}

static double weight_of(const ridge_case *problem, int64_t row)
{
    return problem->weights ? problem->weights[row] : 1;
}

/* The cell of [X 1 y]. */
static long double cell_of(const ridge_case *problem, int64_t target, int64_t row, int64_t column)
{
    if (column < problem->columns) return problem->x[row * problem->columns + column];
    return column == problem->columns ? problem->intercept
                                      : problem->y[row * problem->targets + target];
}

double *reference_ridge(const ridge_case *problem, int64_t target, double alpha)
{
    const int64_t size = problem->columns + 1, width = size + 1;
    long double *system = test_allocate(size * width, sizeof *system);
    for (int64_t a = 0; a < size; a++) {
        system[a * width + a] = a < problem->columns ? alpha : !problem->intercept;
        for (int64_t b = 0; b < width; b++)
            for (int64_t i = 0; i < problem->rows; i++)
                system[a * width + b] += weight_of(problem, i) * cell_of(problem, target, i, a) *
                                         cell_of(problem, target, i, b);
    }
    for (int64_t pivot = 0; pivot < size; pivot++)
        for (int64_t a = 0; a < size; a++) {
            const long double factor = system[a * width + pivot] / system[pivot * width + pivot];
            for (int64_t b = pivot; a != pivot && b < width; b++)
                system[a * width + b] -= factor * system[pivot * width + b];
        }
    double *solution = test_allocate(size, sizeof *solution);
    for (int64_t a = 0; a < size; a++)
        solution[a] = (double)(system[a * width + size] / system[a * width + a]);
    return solution;
}

double reference_score(const ridge_case *problem, const double *coefficients, int64_t row)
{
    long double score = coefficients[problem->columns];
    for (int64_t j = 0; j < problem->columns; j++)
        score += cell_of(problem, 0, row, j) * coefficients[j];
    return (double)score;
}

double reference_objective(const ridge_case *problem, int64_t target, double alpha,
                           const double *coefficients)
{
    long double sum = 0, total = 0;
    for (int64_t i = 0; i < problem->rows; i++) {
        const long double residual = cell_of(problem, target, i, problem->columns + 1) -
                                     reference_score(problem, coefficients, i);
        sum += weight_of(problem, i) * residual * residual;
        total += weight_of(problem, i);
    }
    for (int64_t j = 0; j < problem->columns; j++) sum += alpha * coefficients[j] * coefficients[j];
    return (double)(sum / total);
}

void assert_matches_reference(const ridge_case *problem, const phi_model *model, int64_t target,
                              double alpha, double bound)
{
    const double *want = reference_ridge(problem, target, alpha);
    const double *got = test_coefficients(model) + target * (problem->columns + 1);
    for (int64_t j = 0; j <= problem->columns; j++)
        ASSERT_NEAR(got[j], want[j], bound * (1 + fabs(want[j])));
    const phi_report report = test_report(model, target);
    const double reached = reference_objective(problem, target, alpha, got);
    const double least = reference_objective(problem, target, alpha, want),
                 rounding = 1e-11 * reached;
    ASSERT_NEAR(report.objective, reached, rounding);
    cr_assert(reached - least <= report.gap * reached + rounding, "the gap %g is not a bound",
              report.gap);
}

static phi_price (*true_price)(const phi_backend *, const phi_work *);
static repricer *current_repricer;

static phi_price repriced(const phi_backend *backend, const phi_work *work)
{
    phi_price price = true_price(backend, work);
    price.seconds = current_repricer(work, price.seconds);
    return price;
}

phi_context *context_with_prices(test_device device, repricer *reprice)
{
    static phi_backend_ops operations;
    phi_context *context = test_context(device, 0);
    operations = *context->backend.ops;
    true_price = operations.price;
    current_repricer = reprice;
    operations.price = repriced;
    context->backend.ops = &operations;
    return context;
}
