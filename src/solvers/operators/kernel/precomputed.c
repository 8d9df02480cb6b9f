/* Every test is of S, the matrix scaled to a unit diagonal, so that large rows hide nothing in
 * small ones. Errors of u in its entries move its eigenvalues by about u sqrt(n). */
#include "solvers/operators/kernel/precomputed.h"

#include "core/random.h"
#include "solvers/linalg/cg.h"

#include <float.h>

/* The errors that are tried in turn: of float64 alone, and after cancellation; of float32,
 * likewise; and of six printed digits. */
static const double entry_errors[] = {0, 1e-11, 6e-8, 8e-7, 1e-5};
enum { PRECISIONS = sizeof entry_errors / sizeof *entry_errors };

/* The most that a fold's check factorises, and the least that any searches. */
enum { FOLD_BLOCK = 4096, LEAST_SEARCH_STEPS = 40 };

typedef struct kernel_check {
    const phi_evaluator *evaluator;
    const phi_points *points;
    double allowance;   /* for a negative eigenvalue of S */
    phi_array diagonal; /* by which S is scaled */
    double *roots;      /* host: of that diagonal */
    double *vector;     /* host: one for each point */
    phi_array room;     /* for the diagonal blocks that are factorised */
    int64_t search_steps;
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

/* The check's own float64 arithmetic needs some too. */
static double allowance_of(int precision, int64_t size)
{
    return fmax(entry_errors[precision] * sqrt((double)size),
                4 * DBL_EPSILON * (double)(size + 16));
}

/* A row whose diagonal is 0 must be 0 throughout, up to the rounding of the least of the others. */
static phi_status find_scales(kernel_check *check)
{
    phi_context *context = check->evaluator->context;
    const int64_t size = check->points->rows.count;
    double *diagonal = check->vector, least = 0;
    PHI_TRY(phi_kernel_diagonal(check->evaluator, check->points, diagonal, &least));
    for (int64_t i = 0; i < size; i++) {
        if (diagonal[i] > 0) least = fmin(least, diagonal[i]);
        if (diagonal[i] < 0)
            return phi_fail(PHI_ERROR_DATA,
                            "the precomputed kernel matrix is not positive semidefinite: row %lld "
                            "(from 0) has %g on the diagonal",
                            (long long)check->points->numbers[i], diagonal[i]);
    }
    for (int64_t i = 0; i < size; i++) {
        diagonal[i] = fmax(diagonal[i], fmax(DBL_EPSILON * least, DBL_MIN / DBL_EPSILON));
        check->roots[i] = sqrt(diagonal[i]);
    }
    return phi_new_copy(context, phi_host_array(diagonal, size, 1), &check->diagonal);
}

/* Random numbers of size 1 to 2, times the roots or over them. */
static phi_status upload_signs(const kernel_check *check, bool times_roots, phi_array signs)
{
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i < signs.rows; i++) {
        const double size = 1 + phi_random_uniform(&random);
        check->vector[i] = copysign(size, phi_random_normal(&random)) *
                           (times_roots ? check->roots[i] : 1 / check->roots[i]);
    }
    return phi_upload(check->evaluator->context, signs, check->vector);
}

/* The largest size of an element of a product with K, as one with S; a NaN is kept. */
static phi_status scaled_maximum(const kernel_check *check, phi_array product, double *largest,
                                 int64_t *place)
{
    PHI_TRY(phi_download(check->evaluator->context, check->vector, product));
    *largest = 0;
    *place = 0;
    for (int64_t i = 0; i < product.rows && !isnan(*largest); i++) {
        const double size = fabs(check->vector[i]) / check->roots[i];
        if (size <= *largest) continue;
        *largest = size;
        *place = i;
    }
    return PHI_OK;
}

/* (S - S') v is 0 for a random v only if S = S'. *asymmetry is its largest element. */
static phi_status check_symmetry(const kernel_check *check, double *asymmetry)
{
    const phi_evaluator *evaluator = check->evaluator;
    const phi_points *points = check->points;
    phi_context *context = evaluator->context;
    phi_array signs, difference;
    double size;
    int64_t place;
    PHI_TRY(phi_new_array(context, points->rows.count, 1, &signs));
    PHI_TRY(phi_new_zeros(context, points->rows.count, 1, &difference));
    PHI_TRY(upload_signs(check, false, signs));
    PHI_TRY(phi_kernel_product(evaluator, &points->rows, points, signs, PHI_F64, difference));
    PHI_TRY(scaled_maximum(check, difference, &size, &place));
    PHI_RUN(context, combine, signs, -1, signs, 0, phi_no_array());
    PHI_TRY(phi_kernel_adjoint(evaluator, &points->rows, points, signs, PHI_F64, difference));
    PHI_TRY(scaled_maximum(check, difference, asymmetry, &place));
    /* The products' own rounding shows where S is far from semidefinite, as distances are. */
    if (!(*asymmetry >
          allowance_of(PRECISIONS - 1, signs.rows) + allowance_of(0, signs.rows) * size))
        return PHI_OK;
    return phi_fail(PHI_ERROR_DATA,
                    "the precomputed kernel matrix is not symmetric: row %lld (from 0) "
                    "differs from that column",
                    (long long)points->numbers[place]);
}

/* Scaling changes nothing in a Cholesky factorisation but the shift of the diagonal. */
static phi_status factor_diagonal_blocks(const kernel_check *check, bool *factored)
{
    phi_context *context = check->evaluator->context;
    const phi_points *points = check->points;
    *factored = true;
    for (int64_t first = 0; *factored && first < points->rows.count; first += check->room.rows) {
        const int64_t count = phi_min(check->room.rows, points->rows.count - first);
        const phi_points some = {.rows = phi_some_rows(points->rows, first, count),
                                 .columns = phi_row_range(points->columns, first, count)};
        const phi_array block = phi_block(check->room, 0, 0, count, count),
                        diagonal = phi_diagonal(block);
        PHI_TRY(phi_kernel_tile(check->evaluator, &some.rows, &some, true, block));
        PHI_RUN(context, combine, diagonal, 1, diagonal, check->allowance,
                phi_row_range(check->diagonal, first, count));
        PHI_RUN(context, cholesky, block, factored);
    }
    return PHI_OK;
}

static phi_status apply_shifted(void *state, phi_array in, phi_array out)
{
    const kernel_check *check = state;
    phi_context *context = check->evaluator->context;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, in, check->diagonal);
    PHI_RUN(context, combine, out, check->allowance, out, 0, phi_no_array());
    return phi_kernel_product(check->evaluator, &check->points->rows, check->points, in, PHI_F64,
                              out);
}

static phi_status apply_scaling(void *state, phi_array in, phi_array out)
{
    const kernel_check *check = state;
    PHI_RUN(check->evaluator->context, map, PHI_MAP_QUOTIENT, out, in, check->diagonal);
    return PHI_OK;
}

/* Conjugate gradients stop dead at the first direction of negative curvature. Until then they leave
 * the residual's part along it no shorter, so one that vanishes shows that there is none. */
static phi_status search_curvature(kernel_check *check, bool *convex)
{
    const double vanished = 1e-20;
    phi_context *context = check->evaluator->context;
    const phi_arena_block *mark = context->scratch.newest;
    phi_cg cg;
    PHI_TRY(phi_cg_create(context, check->points->rows.count, 1,
                          (phi_linear_map){apply_shifted, check},
                          (phi_linear_map){apply_scaling, check}, &cg));
    PHI_TRY(upload_signs(check, true, cg.residual));
    PHI_TRY(phi_cg_start(&cg));
    *convex = true;
    for (int64_t step = 0; *convex && step < check->search_steps && cg.energy[0] > vanished;
         step++) {
        PHI_TRY(phi_cg_step(&cg));
        *convex = cg.decrease[0] > 0;
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

static phi_price cholesky_price(const phi_context *context, int64_t size)
{
    return phi_price_of(context, phi_algebra(PHI_OP_CHOLESKY, PHI_F64, size, size, 0));
}

/* The whole matrix is factorised if it fits. Else its diagonal blocks are, and the search gets as
 * long as the whole would have taken. A fold, whose model is only scored, gets less of each. */
static phi_status plan_check(kernel_check *check, bool for_fold)
{
    const double search_vectors = 8;
    phi_context *context = check->evaluator->context;
    const phi_backend *backend = &context->backend;
    const int64_t rows = check->points->rows.count;
    const double left = (double)(phi_memory_left(backend) - phi_scratch_limit(backend)) -
                        search_vectors * (double)rows * sizeof(double);
    int64_t size = for_fold ? phi_min(FOLD_BLOCK, rows) : rows;
    while (size > 1 &&
           (double)size * (double)size * sizeof(double) + cholesky_price(context, size).workspace >
               left)
        size = (size + 1) / 2;
    const phi_work product = {.operation = PHI_OP_KERNEL_PRODUCT,
                              .x = phi_rows_shape(&check->points->rows),
                              .vectors = 1};
    const double steps =
        cholesky_price(context, rows).seconds / phi_stored_price(context, product).seconds;
    int64_t plan[] = {size,
                      LEAST_SEARCH_STEPS + (for_fold ? 0 : (int64_t)fmin(steps, (double)rows))};
    PHI_TRY(phi_share_host(context, plan, sizeof plan));
    check->search_steps = plan[1];
    return phi_new_array(context, plan[0], plan[0], &check->room);
}

/* *precision is the first with whose allowance S is symmetric and positive definite. */
static phi_status find_precision(kernel_check *check, bool for_fold, int *precision)
{
    phi_context *context = check->evaluator->context;
    const int64_t size = check->points->rows.count;
    double asymmetry;
    PHI_TRY(PHI_NEW_HOST(context, size, &check->vector));
    PHI_TRY(PHI_NEW_HOST(context, size, &check->roots));
    PHI_TRY(find_scales(check));
    PHI_TRY(check_symmetry(check, &asymmetry));
    PHI_TRY(plan_check(check, for_fold));
    for (*precision = 0; *precision < PRECISIONS; ++*precision) {
        check->allowance = allowance_of(*precision, size);
        bool passes = asymmetry <= check->allowance;
        if (passes) PHI_TRY(factor_diagonal_blocks(check, &passes));
        PHI_TRY(phi_share_host(context, &passes, sizeof passes));
        if (passes && check->room.rows < size) PHI_TRY(search_curvature(check, &passes));
        if (passes) return PHI_OK;
    }
    return phi_fail(PHI_ERROR_DATA,
                    "the precomputed kernel matrix is not positive semidefinite: it "
                    "must hold inner products, not distances, to six significant digits or more");
}

static phi_status check_points(const phi_evaluator *evaluator, const phi_points *points,
                               bool for_fold, int *precision)
{
    phi_arena *scratch = &evaluator->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    kernel_check check = {.evaluator = evaluator, .points = points};
    const phi_status status = find_precision(&check, for_fold, precision);
    phi_arena_rewind(scratch, mark);
    return status;
}

phi_status phi_check_kernel(const phi_evaluator *evaluator, const phi_points *points)
{
    int precision = 0;
    if (evaluator->kernel.kind != PHI_KERNEL_PRECOMPUTED) return PHI_OK;
    return check_points(evaluator, points, false, &precision);
}

phi_status phi_check_training_kernel(const phi_training *training)
{
    phi_problem *problem = training->problem;
    phi_watch *watch = problem->watch;
    if (problem->kernel.kind != PHI_KERNEL_PRECOMPUTED) return PHI_OK;
    /* Candidates that start from one another share their rows, which the first has checked. */
    if (watch->selecting ? !problem->warm_start : !watch->matrix_checked) {
        bool abandoned = false;
        PHI_TRY(PHI_INTERRUPTIBLE(problem,
                                  check_points(&training->evaluator, &training->points,
                                               watch->selecting, &watch->matrix_precision),
                                  &abandoned));
        if (abandoned) watch->matrix_precision = PRECISIONS - 1;
        watch->matrix_checked = !watch->selecting;
    }
    if (watch->matrix_precision == 0) return PHI_OK;
    const double allowance = allowance_of(watch->matrix_precision, training->size);
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->data->rows, &problem->diagonal_lack));
    for (int64_t i = 0; i < training->size; i++)
        problem->diagonal_lack[training->points.numbers[i]] =
            allowance * fabs(training->diagonal[i]);
    return PHI_OK;
}

/* Making up the lack would add a share x to the objective. Errors that are independent of the
 * coefficients add about x / sqrt(n), and fitting them takes about x^2 off. Little is let pass, as
 * the matrix is all that is known of the kernel. */
void phi_count_matrix_rounding(const phi_problem *problem, phi_model *model)
{
    const double little = 1e-3;
    for (int64_t output = 0; problem->diagonal_lack && output < model->outputs; output++) {
        phi_report *report = &model->reports[output];
        const double *c = model->coefficients + output * (model->terms + 1);
        double added = 0;
        for (int64_t k = 0; k < model->terms; k++)
            added += report->mu * problem->diagonal_lack[model->support_indices[k]] * c[k] * c[k];
        const double share = added / report->objective;
        const double doubt = share / sqrt((double)problem->moments.weighted_rows) + share * share;
        if (!(doubt > little)) continue;
        report->gap = fmax(report->gap, fmin(report->gap + doubt, 1));
        if (report->stop == PHI_STOP_CONVERGED && report->gap > problem->options.tolerance)
            report->stop = PHI_STOP_ROUNDING;
    }
}
