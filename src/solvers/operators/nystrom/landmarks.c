#include "solvers/operators/nystrom/landmarks.h"

#include "solvers/driver/budget.h"
#include "solvers/linalg/pivoted.h"
#include "solvers/operators/kernel/precomputed.h"

#include <float.h>
#include <math.h>

/* Pivots are drawn from a uniform pool, since their factor has a row for each candidate. */
enum { POOL_FACTOR = 4, LEAST_POOL = 1024, INVERSE_ITERATIONS = 2 };

/* Past this, the plain factor is taken to hold directions that are only rounding. */
static const double worst_inverse_norm = 1e11;

static int64_t pool_size(const phi_problem *problem)
{
    const int64_t rows = problem->moments.weighted_rows;
    const int64_t wanted = phi_min(problem->options.landmarks, rows);
    if (problem->options.landmark_rule == PHI_LANDMARKS_UNIFORM) return wanted;
    return phi_min(phi_max(POOL_FACTOR * wanted, LEAST_POOL), rows);
}

phi_status phi_count_landmarks(const phi_problem *problem)
{
    phi_arena *kept = &problem->watch->kept, *scratch = &problem->context->scratch;
    const int64_t pool = pool_size(problem), most = phi_min(problem->options.landmarks, pool);
    phi_points points;
    phi_array array;
    PHI_TRY(phi_count_ahead(kept, phi_shape_bytes(phi_data_shape(problem->data, pool))));
    PHI_TRY(phi_points_new(kept, &(phi_rows){0}, pool + most, &points));
    PHI_TRY(phi_triangle_new(kept, PHI_F64, most, most, &array));
    const phi_arena_block *mark = scratch->newest;
    if (pool > most) PHI_TRY(phi_triangle_new(scratch, PHI_F64, pool, most, &array));
    PHI_TRY(phi_count_pivots(problem->context, pool, array.columns));
    phi_arena_rewind(scratch, mark);
    /* So that the refusal of a number of landmarks does not depend on the rows. */
    PHI_TRY(phi_triangle_new(scratch, PHI_F32, problem->options.landmarks,
                             problem->options.landmarks, &array));
    phi_arena_rewind(scratch, mark);
    return PHI_OK;
}

static phi_status estimate_inverse_norm(phi_context *context, phi_landmarks *landmarks)
{
    const int64_t size = landmarks->lower.rows;
    phi_random random = phi_random_of(0, 0);
    phi_array probe;
    double *values = NULL, norm = 1;
    PHI_TRY(PHI_NEW_HOST(context, size, &values));
    PHI_TRY(phi_new_array(context, size, 1, &probe));
    for (int64_t i = 0; i < size; i++) values[i] = phi_random_normal(&random) / sqrt((double)size);
    for (int round = 0; round < INVERSE_ITERATIONS; round++) {
        for (int64_t i = 0; i < size; i++) values[i] *= landmarks->largest / norm;
        PHI_TRY(phi_upload(context, probe, values));
        PHI_TRY(phi_solve_factored(context, landmarks->lower, probe));
        PHI_TRY(phi_download(context, values, probe));
        norm = 0;
        for (int64_t i = 0; i < size; i++) norm += values[i] * values[i];
        norm = sqrt(norm);
    }
    landmarks->inverse_norm = norm / landmarks->largest;
    return PHI_OK;
}

/* Take the whole pool, if it is safely independent. */
static phi_status factor_pool(const phi_evaluator *evaluator, phi_landmarks *landmarks, bool *taken)
{
    phi_context *context = evaluator->context;
    const phi_points *pool = &landmarks->points;
    const phi_array lower = landmarks->lower;
    for (int64_t first = 0; first < lower.rows; first += lower.columns) {
        const phi_array panel = phi_panel(lower, first), below = phi_panel_below(panel);
        const phi_points own = phi_some_points(pool, first, panel.columns);
        const phi_rows later = phi_some_rows(pool->rows, first + panel.columns, below.rows);
        PHI_TRY(phi_kernel_tile(evaluator, &own.rows, &own, true, phi_panel_top(panel)));
        if (below.rows > 0) PHI_TRY(phi_kernel_tile(evaluator, &later, &own, false, below));
    }
    PHI_TRY(phi_triangle_cholesky(context, lower, taken));
    if (*taken) PHI_TRY(estimate_inverse_norm(context, landmarks));
    *taken = *taken && landmarks->inverse_norm * landmarks->largest < worst_inverse_norm;
    return phi_share_host(context, taken, sizeof *taken);
}

/* Replace the pool by the pivots that are drawn from it. Rank 0's draw stands. */
static phi_status pivot(const phi_problem *problem, const phi_evaluator *evaluator,
                        phi_arena *arena, phi_landmarks *landmarks)
{
    phi_context *context = problem->context;
    const phi_points *pool = &landmarks->pool;
    const int64_t size = pool->rows.count, most = landmarks->lower.rows;
    phi_array factor = landmarks->lower;
    int64_t *order = NULL, rank = 0;
    if (size > most) PHI_TRY(phi_triangle_new(&context->scratch, PHI_F64, size, most, &factor));
    PHI_TRY(PHI_NEW_HOST(context, size, &order));
    PHI_TRY(phi_draw_pivots(problem, evaluator, pool, most, factor, order, &rank));
    if (size > most)
        PHI_TRY(phi_triangle_copy(context, phi_leading(landmarks->lower, rank),
                                  phi_leading(factor, rank)));
    PHI_TRY(phi_share_host(context, &rank, sizeof rank));
    PHI_TRY(phi_share_host(context, order, rank * (int64_t)sizeof *order));
    landmarks->lower = phi_leading(landmarks->lower, rank);
    PHI_TRY(phi_points_new(arena, &pool->rows, rank, &landmarks->points));
    return phi_points_pick(context, pool, order, rank, &landmarks->points);
}

static phi_status share_factor(phi_context *context, phi_array lower)
{
    for (int64_t first = 0; first < lower.rows; first += lower.columns) {
        PHI_RUN(context, fill_upper, phi_panel_top(phi_panel(lower, first)), false);
        PHI_TRY(phi_share(context, phi_panel(lower, first)));
    }
    return PHI_OK;
}

static phi_status draw_pool(const phi_problem *problem, const phi_evaluator *evaluator,
                            phi_arena *arena, phi_landmarks *landmarks)
{
    const int64_t size = pool_size(problem);
    int64_t *numbers = NULL;
    double *diagonal = NULL;
    PHI_TRY(PHI_NEW_HOST(problem->context, size, &numbers));
    PHI_TRY(PHI_NEW_HOST(problem->context, size, &diagonal));
    PHI_TRY(phi_draw_rows(problem, size, numbers));
    PHI_TRY(phi_points_copy(problem, numbers, size, arena, &landmarks->points));
    PHI_TRY(phi_kernel_diagonal(evaluator, &landmarks->points, diagonal, &landmarks->largest));
    return phi_check_kernel(evaluator, &landmarks->points);
}

static int32_t degree_of(const phi_kernel_function *kernel)
{
    return kernel->kind == PHI_KERNEL_POLYNOMIAL ? kernel->degree
                                                 : kernel->kind == PHI_KERNEL_LINEAR;
}

/* Only linear and polynomial kernels have a known, finite number. */
static double count_features(const phi_problem *problem)
{
    const int32_t degree = degree_of(&problem->kernel);
    if (degree == 0) return INFINITY;
    const phi_moments *moments = &problem->moments;
    double variables = problem->kernel.kind == PHI_KERNEL_POLYNOMIAL && problem->kernel.coef0 > 0;
    for (int64_t j = 0; j < problem->data->columns; j++)
        variables +=
            moments->deviations[j] > 0 || (moments->means[j] != 0 && !problem->options.standardize);
    double count = 1;
    for (int32_t k = 1; k <= degree && isfinite(count); k++) count *= (variables + k - 1) / k;
    return round(count);
}

/* With those kernels a column may vary so little, beside the length of a row, that the values keep
 * no trace of its features, however much they matter. */
static double lost_feature(const phi_problem *problem, const phi_landmarks *landmarks)
{
    const phi_kernel_function *kernel = &problem->kernel;
    const int32_t degree = degree_of(kernel);
    if (degree == 0) return 0;
    const double unit = (kernel->kind == PHI_KERNEL_POLYNOMIAL ? kernel->gamma : 1) /
                        pow(landmarks->largest, 1.0 / degree);
    double lost = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double share =
            unit * pow(problem->moments.deviations[j] * phi_problem_scale(problem, j), 2);
        if (pow(share, degree) < PHI_NULL_SHARE)
            lost = fmax(lost, fmin(degree * share, DBL_EPSILON));
    }
    return lost * landmarks->largest;
}

phi_status phi_choose_landmarks(const phi_problem *problem, const phi_evaluator *evaluator,
                                phi_arena *arena, phi_landmarks *landmarks)
{
    phi_context *context = problem->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t pool = pool_size(problem), most = phi_min(problem->options.landmarks, pool);
    bool taken = false;
    PHI_TRY(draw_pool(problem, evaluator, arena, landmarks));
    landmarks->pool = landmarks->points;
    PHI_TRY(phi_triangle_new(arena, PHI_F64, most, most, &landmarks->lower));
    if (pool == most) PHI_TRY(factor_pool(evaluator, landmarks, &taken));
    if (!taken) PHI_TRY(pivot(problem, evaluator, arena, landmarks));
    PHI_TRY(share_factor(context, landmarks->lower));
    if (!taken) PHI_TRY(estimate_inverse_norm(context, landmarks));
    PHI_TRY(phi_share_host(context, &landmarks->inverse_norm, sizeof landmarks->inverse_norm));
    PHI_TRY(phi_share_host(context, &landmarks->largest, sizeof landmarks->largest));
    landmarks->dropped =
        (double)landmarks->lower.rows < fmin((double)most, count_features(problem));
    landmarks->lost = landmarks->dropped ? lost_feature(problem, landmarks) : 0;
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
