/* Exact kernel ridge by a Cholesky factor, of which only the lower triangle is ever touched. */
#include "solvers/methods/kernel_ridge/dual_ridge.h"

#include <float.h>
#include <math.h>

enum { INVERSE_COLUMNS = 256 };

typedef struct factorisation {
    phi_dual_ridge *ridge;
    phi_context *context;
    phi_cholesky inverse;
} factorisation;

static bool needs_diagonal(const phi_problem *problem)
{
    const phi_criterion criterion = problem->options.criterion;
    return criterion == PHI_CRITERION_LOO || criterion == PHI_CRITERION_GCV;
}

phi_price phi_dual_ridge_cholesky_price(phi_ridge_size size, phi_type type, bool *keeps)
{
    const phi_problem *problem = size.problem;
    const int64_t n = size.rows;
    const double products = type == PHI_F32 ? 6 : 3; /* that refinement usually takes */
    const int64_t inverted = needs_diagonal(problem) ? n : 0;
    phi_price price = phi_algebra_price(problem, PHI_OP_CHOLESKY, type, n, n, 0);
    price = phi_price_plus(
        price, 2 * products,
        phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, type, n, n, problem->outputs));
    if (inverted > 0) /* the zeros of the identity save two thirds */
        price = phi_price_plus(price, 1.0 / 3,
                               phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, type, n, n, n));
    price.workspace +=
        (double)phi_type_bytes(type) * (double)n * (double)(n + phi_min(INVERSE_COLUMNS, inverted));
    return phi_with_kernel_values(size, price, type, products, keeps);
}

static phi_status factor_f32(factorisation *system, double lambda, bool *factored)
{
    phi_context *context = system->context;
    PHI_TRY(phi_weighted_triangle(&system->ridge->matrix,
                                  PHI_F32_FLOOR * phi_dual_ridge_largest(system->ridge), lambda,
                                  system->inverse.factor));
    PHI_RUN(context, cholesky, system->inverse.factor, factored);
    return PHI_OK;
}

/* The diagonal of inverse(L L') holds the squared norms of the columns of inverse(L). */
static phi_status inverse_diagonal(const factorisation *system, phi_array diagonal)
{
    phi_context *context = system->context;
    const int64_t size = system->inverse.factor.rows;
    phi_array room;
    PHI_TRY(phi_new_array(context, size, phi_min(INVERSE_COLUMNS, size), &room));
    for (int64_t first = 0; first < size; first += room.columns) {
        const int64_t rows = size - first;
        const phi_array columns = phi_block(room, 0, 0, rows, phi_min(room.columns, rows));
        PHI_RUN(context, fill, columns, 0);
        PHI_RUN(context, fill, phi_diagonal(columns), 1);
        PHI_RUN(context, solve_triangular,
                phi_block(system->inverse.factor, first, first, rows, rows), false, columns);
        PHI_RUN(context, dots, phi_transposed(phi_row_range(diagonal, first, columns.columns)),
                columns, columns);
    }
    return PHI_OK;
}

/* The diagonal of Q, and the two sums that all outputs share. Spoils `along`. */
static phi_status measure_inverse(const factorisation *system, phi_array along, double curvature,
                                  phi_array *diagonal, phi_ridge_sums *sums)
{
    phi_context *context = system->context;
    const int64_t size = system->inverse.factor.rows;
    double *values = NULL;
    PHI_TRY(PHI_NEW_HOST(context, size, &values));
    PHI_TRY(phi_download(context, values, phi_diagonal(system->inverse.factor)));
    *sums = (phi_ridge_sums){.log_determinant = log(curvature), .trace = NAN};
    for (int64_t i = 0; i < size; i++) sums->log_determinant += 2 * log(values[i]);
    *diagonal = phi_no_array();
    if (!needs_diagonal(system->ridge->training.problem)) return PHI_OK;

    PHI_TRY(phi_new_array(context, size, 1, diagonal));
    PHI_TRY(inverse_diagonal(system, *diagonal));
    if (system->ridge->unit.values) {
        PHI_RUN(context, map, PHI_MAP_PRODUCT, along, along, along);
        PHI_RUN(context, combine, *diagonal, 1, *diagonal, -curvature, along);
    }
    PHI_TRY(phi_download(context, values, *diagonal));
    sums->trace = 0;
    for (int64_t i = 0; i < size; i++) sums->trace += values[i];
    return PHI_OK;
}

static phi_status score(factorisation *system, int64_t first, int64_t count)
{
    phi_context *context = system->context;
    phi_dual_ridge *ridge = system->ridge;
    const phi_arena_block *mark = context->scratch.newest;
    const phi_array targets = phi_column_range(ridge->targets, first, count);
    phi_array u, along, diagonal;
    phi_ridge_sums *sums = NULL;
    double curvature = 0;
    PHI_TRY(phi_new_array(context, targets.rows, count, &u));
    PHI_TRY(phi_new_array(context, targets.rows, 1, &along));
    PHI_TRY(PHI_NEW_HOST(context, count, &sums));
    PHI_TRY(phi_dual_ridge_constraint(ridge, (phi_linear_map){phi_cholesky_solve, &system->inverse},
                                      along, &curvature));
    PHI_TRY(phi_cholesky_solve(&system->inverse, targets, u));
    PHI_TRY(phi_dual_ridge_project(ridge, along, u));
    PHI_TRY(measure_inverse(system, along, curvature, &diagonal, &sums[0]));
    for (int64_t k = 1; k < count; k++) sums[k] = sums[0];
    PHI_TRY(phi_dual_ridge_sums(ridge, targets, u, diagonal, sums));
    for (int64_t k = 0; k < count; k++) {
        const phi_curve_point point =
            phi_dual_ridge_point(ridge, ridge->model->reports[first + k].mu, &sums[k]);
        PHI_TRY(phi_dual_ridge_choose(ridge, first + k, &point, 1));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* Whether refinement ended well short of what a float64 factor reaches. */
static bool fell_short(const phi_dual_ridge *ridge, int64_t first, int64_t count)
{
    const double refined_gap = 1e-16;
    const phi_problem *problem = ridge->training.problem;
    for (int64_t output = first; output < first + count; output++) {
        phi_report report = ridge->model->reports[output];
        const bool short_of_it = report.gap > fmin(refined_gap, problem->options.tolerance);
        report.gap = INFINITY;
        if (short_of_it && !phi_problem_finished(problem, &report)) return true;
    }
    return false;
}

phi_status phi_dual_ridge_by_cholesky(phi_dual_ridge *ridge, phi_type type, int64_t first,
                                      int64_t count, bool *stalled)
{
    const double most_f32_steps = 50;
    phi_context *context = ridge->training.problem->context;
    const int64_t size = ridge->training.size;
    const double lambda = phi_dual_ridge_lambda(ridge, first);
    factorisation system = {.ridge = ridge, .context = context};
    bool factored = true, keeps = false;
    double jitter = 0;
    phi_dual_ridge_cholesky_price(phi_dual_ridge_size(ridge), type, &keeps);
    PHI_TRY(phi_dual_ridge_keep(ridge, keeps));
    PHI_TRY(phi_cholesky_new(context, type, size, count, &system.inverse));
    if (type == PHI_F32)
        PHI_TRY(factor_f32(&system, lambda, &factored));
    else
        PHI_TRY(phi_weighted_factor(&ridge->matrix, lambda, phi_dual_ridge_largest(ridge),
                                    system.inverse.factor, &jitter));
    *stalled = !factored;
    if (!factored) return PHI_OK;
    if (type == PHI_F64 && jitter == 0) PHI_TRY(score(&system, first, count));
    const phi_ridge_plan plan = {.first = first,
                                 .count = count,
                                 .inverse = {phi_cholesky_solve, &system.inverse},
                                 .exact_inverse = true,
                                 .affordable_steps = type == PHI_F32 ? most_f32_steps : 0};
    PHI_TRY(phi_dual_ridge_refine(ridge, &plan, NULL));
    *stalled = type == PHI_F32 && fell_short(ridge, first, count);
    return PHI_OK;
}
