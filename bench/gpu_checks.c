/* What only a real GPU can settle: how cuSOLVER takes bad matrices, sizes past 32 bits, whether
 * results repeat, and fork. A check that the card has no room for is left out, and says so. */
#include "gpu_bench.h"

#include <sys/wait.h>
#include <unistd.h>

/* ---- Bad matrices. Large ones take cuSOLVER's blocked path. */

/* All ones, plus `added` on the diagonal. */
static phi_array ones_plus_diagonal(phi_context *context, phi_type type, int64_t n, double added)
{
    const phi_array a = new_array(context, type, n, n);
    RUN(context, fill, a, 1);
    RUN(context, fill, phi_diagonal(a), 1 + added);
    return a;
}

static bool factors_with(phi_context *context, phi_type type, int64_t n, int64_t column,
                         double cell)
{
    const phi_array a = ones_plus_diagonal(context, type, n, 1);
    bool factored = false;
    RUN(context, fill, phi_block(a, n - 1, column, 1, 1), cell);
    RUN(context, cholesky, a, &factored);
    free_array(context, a);
    return factored;
}

static bool cholesky_refuses_bad_matrices(phi_context *context, int64_t n)
{
    const double bad_cells[] = {NAN, INFINITY, -10};
    bool right = true;
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        right = right && factors_with(context, type, n, 0, 1);
        for (size_t i = 0; i < sizeof bad_cells / sizeof *bad_cells; i++)
            right = right && !factors_with(context, type, n, 0, bad_cells[i]) &&
                    !factors_with(context, type, n, n - 1, bad_cells[i]);
    }
    return right;
}

static double cell_of(phi_context *context, phi_array a, int64_t row, int64_t column)
{
    double cell = NAN;
    RUN(context, copy, phi_host_array(&cell, 1, 1), phi_block(a, row, column, 1, 1));
    return cell;
}

static bool is_near(double got, double want, double relative_error)
{
    return fabs(got - want) <= relative_error * fabs(want);
}

static bool eigen_refuses_nan(phi_context *context, int64_t n)
{
    const phi_array a = ones_plus_diagonal(context, PHI_F64, n, NAN);
    const phi_array values = new_array(context, PHI_F64, n, 1);
    const phi_status status = context->backend.ops->eigen(&context->backend, a, values);
    free_array(context, values);
    free_array(context, a);
    return status == PHI_ERROR_RANGE;
}

/* ---- Large sizes */

/* (ones + n I) x = 2 n is solved by x = 1. */
static bool cholesky_solves(phi_context *context, phi_type type, int64_t n, double tolerance)
{
    const phi_array a = ones_plus_diagonal(context, type, n, (double)n);
    const phi_array x = new_array(context, type, n, 1);
    bool factored = false;
    RUN(context, fill, x, 2 * (double)n);
    RUN(context, cholesky, a, &factored);
    RUN(context, solve_triangular, a, false, x);
    RUN(context, solve_triangular, a, true, x);
    const bool right = factored && is_near(cell_of(context, x, 0, 0), 1, tolerance) &&
                       is_near(cell_of(context, x, n - 1, 0), 1, tolerance);
    free_array(context, x);
    free_array(context, a);
    return right;
}

static bool large_cholesky(phi_context *context, int64_t n)
{
    return cholesky_solves(context, PHI_F32, n, 1e-2) && cholesky_solves(context, PHI_F64, n, 1e-9);
}

/* ones - I is indefinite: its eigenvalues are -1 and, for the vector of equal cells, n - 1. */
static bool large_eigen(phi_context *context, int64_t n)
{
    const phi_array a = ones_plus_diagonal(context, PHI_F64, n, -1);
    const phi_array values = new_array(context, PHI_F64, n, 1);
    RUN(context, eigen, a, values);
    const bool right = is_near(cell_of(context, values, 0, 0), -1, 1e-6) &&
                       is_near(cell_of(context, values, n - 1, 0), (double)n - 1, 1e-9) &&
                       is_near(fabs(cell_of(context, a, n - 1, n - 1)), 1 / sqrt((double)n), 1e-9);
    free_array(context, values);
    free_array(context, a);
    return right;
}

/* The coefficients and then the intercept, for free(). */
static double *fitted(phi_context *context, const phi_matrix *x, const phi_matrix *y,
                      const phi_fit_options *options, int64_t terms)
{
    double *values = new_host(terms + 1, sizeof *values);
    const phi_buffer slopes = phi_buffer_f64(values, 1, terms);
    const phi_buffer intercept = phi_buffer_f64(values + terms, 1, 1);
    phi_data *data = NULL;
    phi_model *model = NULL;
    require(phi_data_create(context, x, y, NULL, &data));
    require(phi_fit(data, options, &model));
    require(phi_model_coefficients(model, &slopes, &intercept));
    phi_model_free(model);
    phi_data_free(data);
    return values;
}

enum { LONG_COLUMNS = 1000 };

/* Zeros but for a last cell and target of 1: ridge gives that column 0.5, and the others 0. */
static bool finds_the_last_cell(phi_context *context, int64_t rows)
{
    const phi_array cells = new_array(context, PHI_F32, rows, LONG_COLUMNS);
    double *targets = new_host(rows, sizeof *targets);
    RUN(context, fill, cells, 0);
    RUN(context, fill, phi_block(cells, rows - 1, LONG_COLUMNS - 1, 1, 1), 1);
    targets[rows - 1] = 1;

    const phi_matrix y = phi_dense_f64(targets, rows, 1);
    phi_matrix x = phi_dense_f32(cells.values, rows, LONG_COLUMNS);
    x.memory = PHI_MEMORY_DEVICE;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.intercept = 0;
    bool right = true;
    for (x.layout = PHI_ROW_MAJOR; x.layout <= PHI_COLUMN_MAJOR; x.layout++) {
        double *w = fitted(context, &x, &y, &options, LONG_COLUMNS);
        for (int64_t j = 0; j < LONG_COLUMNS; j++)
            right = right && fabs(w[j] - (j == LONG_COLUMNS - 1 ? 0.5 : 0)) <= 1e-9;
        free(w);
    }
    free(targets);
    free_array(context, cells);
    return right;
}

/* ---- Repeating, and fork */

static bool fit_repeats(phi_context *context, const phi_matrix *x, const phi_matrix *y,
                        const phi_fit_options *options, int64_t terms)
{
    double *first = fitted(context, x, y, options, terms);
    double *second = fitted(context, x, y, options, terms);
    bool same = true;
    for (int64_t i = 0; i <= terms; i++) same = same && first[i] == second[i];
    free(first);
    free(second);
    return same;
}

static bool fits_repeat(phi_context *context, int64_t rows)
{
    enum { COLUMNS = 20, MOST_KERNEL_ROWS = 5000 };
    problem made = generate(context, PHI_F32, rows, COLUMNS);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    bool same = fit_repeats(context, &made.x, &made.targets, &options, COLUMNS);
    options.loss = PHI_LOSS_HINGE;
    same = same && fit_repeats(context, &made.x, &made.labels, &options, COLUMNS);

    options.loss = PHI_LOSS_SQUARE;
    options.kernel = PHI_KERNEL_RBF;
    made.x.rows = made.targets.rows = phi_min(rows, MOST_KERNEL_ROWS);
    same = same && fit_repeats(context, &made.x, &made.targets, &options, made.x.rows);
    free_problem(context, &made);
    return same;
}

static bool fork_is_refused(phi_context *context, int64_t bytes)
{
    double rate = 0;
    int status = -1;
    require(phi_context_bandwidth(context, bytes, &rate));
    const pid_t child = fork();
    if (child == 0) _exit(phi_context_bandwidth(context, bytes, &rate) != PHI_ERROR_DEVICE);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0 &&
           phi_context_bandwidth(context, bytes, &rate) == PHI_OK;
}

static const struct {
    const char *name;
    bool (*holds)(phi_context *context, int64_t size);
    int64_t size, tiny_size;
    double gigabytes; /* that the full size needs */
} checks[] = {
    {"Cholesky refuses small bad matrices", cholesky_refuses_bad_matrices, 5, 5, 0},
    {"Cholesky refuses large bad matrices", cholesky_refuses_bad_matrices, 3000, 40, 0.2},
    {"The eigendecomposition refuses a NaN", eigen_refuses_nan, 300, 10, 0},
    {"Fits repeat bit for bit", fits_repeat, 1000000, 100, 2},
    {"A forked child is refused, and its parent goes on", fork_is_refused, 1024, 1024, 0},
    {"Ridge on rows of 1,000 cells finds the last", finds_the_last_cell, 2200000, 12, 11},
    {"Cholesky in both types", large_cholesky, 47000, 47, 20},
    {"The eigendecomposition of an indefinite matrix", large_eigen, 33000, 33, 45},
};

int main(int argc, char **argv)
{
    const bool tiny = wants_tiny_sizes(argc, argv);
    phi_context *context = open_gpu();
    int failures = 0;
    puts("| Check | Size | Result | Seconds |\n|---|---|---|---|");
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        const int64_t size = tiny ? checks[i].tiny_size : checks[i].size;
        const bool fits =
            tiny || 1e9 * checks[i].gigabytes <= (double)context->backend.memory_limit;
        printf("| %s | %lld | ", checks[i].name, (long long)size);
        fflush(stdout);
        const double start = seconds_now();
        const bool holds = !fits || checks[i].holds(context, size);
        const char *result = holds ? "yes" : "NO";
        printf("%s | %.1f |\n", fits ? result : "left out: too little memory",
               seconds_now() - start);
        failures += !holds;
    }
    phi_context_free(context);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
