/* Checking that a precomputed matrix is a kernel's: no gap holds for one that is not. */
#include "core/random.h"
#include "solvers/cg.h"
#include "solvers/kernel/evaluator.h"

enum { MOST_FACTORED = 4096, CURVATURE_STEPS = 40 };

typedef struct kernel_check {
    const phi_evaluator *evaluator;
    const phi_points *points;
    double allowance; /* for an eigenvalue of the matrix's rounding errors */
    double *vector;   /* host: one for each point */
} kernel_check;

phi_status phi_check_square(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    if (problem->kernel.kind != PHI_KERNEL_PRECOMPUTED || data->columns == data->total_rows)
        return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT,
                    "a precomputed kernel matrix must be square, but this one has %lld rows and "
                    "%lld columns",
                    (long long)data->total_rows, (long long)data->columns);
}

static phi_status refuse_indefinite(void)
{
    return phi_fail(PHI_ERROR_DATA, "the precomputed kernel matrix is not positive semidefinite: "
                                    "it must hold inner products, not distances");
}

static phi_status upload_signs(const kernel_check *check, phi_array signs)
{
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i < signs.rows; i++)
        check->vector[i] = copysign(1 + phi_random_uniform(&random), phi_random_normal(&random));
    return phi_upload(check->evaluator->context, signs, check->vector);
}

/* (K - K') v is 0 for a random v only if K = K'. */
static phi_status check_symmetry(const kernel_check *check)
{
    const phi_evaluator *evaluator = check->evaluator;
    const phi_points *points = check->points;
    phi_context *context = evaluator->context;
    phi_array signs, difference;
    PHI_TRY(phi_new_array(context, points->rows.count, 1, &signs));
    PHI_TRY(phi_new_zeros(context, points->rows.count, 1, &difference));
    PHI_TRY(upload_signs(check, signs));
    PHI_TRY(phi_kernel_product(evaluator, &points->rows, points, signs, PHI_F64, difference));
    PHI_RUN(context, combine, signs, -1, signs, 0, phi_no_array());
    PHI_TRY(phi_kernel_adjoint(evaluator, &points->rows, points, signs, PHI_F64, difference));
    PHI_TRY(phi_download(context, check->vector, difference));
    for (int64_t i = 0; i < difference.rows; i++)
        if (!(fabs(check->vector[i]) <= check->allowance))
            return phi_fail(PHI_ERROR_DATA,
                            "the precomputed kernel matrix is not symmetric: row %lld (from 0) "
                            "differs from that column",
                            (long long)points->numbers[i]);
    return PHI_OK;
}

static phi_status factor_diagonal_blocks(const kernel_check *check, int64_t size)
{
    phi_context *context = check->evaluator->context;
    const phi_points *points = check->points;
    phi_array room;
    PHI_TRY(phi_new_array(context, size, size, &room));
    for (int64_t first = 0; first < points->rows.count; first += size) {
        const int64_t count = phi_min(size, points->rows.count - first);
        const phi_points some = {.rows = phi_some_rows(points->rows, first, count),
                                 .columns = phi_row_range(points->columns, first, count)};
        const phi_array block = phi_block(room, 0, 0, count, count), diagonal = phi_diagonal(block);
        bool factored = false;
        PHI_TRY(phi_kernel_tile(check->evaluator, &some.rows, &some, true, block));
        PHI_RUN(context, combine, diagonal, 1, diagonal, check->allowance, phi_no_array());
        PHI_RUN(context, cholesky, block, &factored);
        if (!factored) return refuse_indefinite();
    }
    return PHI_OK;
}

static phi_status apply_shifted(void *state, phi_array in, phi_array out)
{
    const kernel_check *check = state;
    PHI_RUN(check->evaluator->context, combine, out, check->allowance, in, 0, phi_no_array());
    return phi_kernel_product(check->evaluator, &check->points->rows, check->points, in, PHI_F64,
                              out);
}

static phi_status apply_identity(void *state, phi_array in, phi_array out)
{
    const kernel_check *check = state;
    PHI_RUN(check->evaluator->context, copy, out, in);
    return PHI_OK;
}

/* Conjugate gradients stop dead at the first direction of negative curvature. */
static phi_status search_curvature(kernel_check *check)
{
    const double exhausted = 1e-20;
    phi_cg cg;
    PHI_TRY(phi_cg_create(check->evaluator->context, check->points->rows.count, 1,
                          (phi_linear_map){apply_shifted, check},
                          (phi_linear_map){apply_identity, check}, &cg));
    PHI_TRY(upload_signs(check, cg.residual));
    PHI_TRY(phi_cg_start(&cg));
    for (int step = 0; step < CURVATURE_STEPS && cg.energy[0] > exhausted; step++) {
        PHI_TRY(phi_cg_step(&cg));
        if (cg.decrease[0] == 0) return refuse_indefinite();
    }
    return PHI_OK;
}

phi_status phi_check_kernel(const phi_evaluator *evaluator, const phi_points *points)
{
    const double entry_error = 4e-6; /* of values kept as float32, or printed to six digits */
    if (evaluator->kernel.kind != PHI_KERNEL_PRECOMPUTED) return PHI_OK;
    phi_context *context = evaluator->context;
    const phi_arena_block *mark = context->scratch.newest;
    int64_t size = phi_min(MOST_FACTORED, points->rows.count);
    while (size > 1 &&
           2 * size * size * (int64_t)sizeof(double) > phi_memory_left(&context->backend))
        size /= 2;
    PHI_TRY(phi_share_host(context, &size, sizeof size));

    kernel_check check = {.evaluator = evaluator, .points = points};
    double largest = 0;
    PHI_TRY(PHI_NEW_HOST(context, points->rows.count, &check.vector));
    PHI_TRY(phi_kernel_diagonal(evaluator, points, check.vector, &largest));
    check.allowance = entry_error * sqrt((double)points->rows.count) * largest;
    PHI_TRY(check_symmetry(&check));
    PHI_TRY(factor_diagonal_blocks(&check, size));
    if (size < points->rows.count) PHI_TRY(search_curvature(&check));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
