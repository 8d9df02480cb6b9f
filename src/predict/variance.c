/* The posterior variance of exact kernel ridge as a Gaussian process. With L L' = W K W + lambda I,
 * z = inverse(L) W k_x and h = inverse(L) W 1, it is the output's amplitude times
 *
 *     k(x, x) - z.z,   and an intercept adds   (1 - h.z)^2 / h.h. */
#include "solvers/driver/solvers.h"
#include "solvers/operators/kernel/training.h"
#include "solvers/operators/kernel/weighted.h"

#include <math.h>

enum { ROWS_AT_ONCE = 256 };
enum { PRIOR, TERM, ZERO, BLOCK_VECTORS };

typedef struct posterior {
    phi_evaluator evaluator;
    phi_points support;
    phi_weighted_kernel matrix;
    double largest; /* element of W K W */
    double mu;      /* that the factor is for; NaN if none */
    phi_array factor;
    phi_array ones; /* h */
    double ones_norm;
    phi_array columns, vectors; /* work space for a block of rows */
} posterior;

static phi_status find_largest(const phi_model *model, posterior *process)
{
    phi_context *context = process->evaluator.context;
    double *diagonal = NULL, unweighted = 0;
    process->support.numbers = model->support_indices;
    PHI_TRY(PHI_NEW_HOST(context, model->terms, &diagonal));
    PHI_TRY(phi_kernel_diagonal(&process->evaluator, &process->support, diagonal, &unweighted));
    for (int64_t i = 0; i < model->terms; i++)
        process->largest = fmax(process->largest, diagonal[i] * model->support_weights[i]);
    return PHI_OK;
}

static phi_status load(phi_context *context, const phi_model *model, posterior **loaded)
{
    phi_arena *arena = &context->loaded.arena;
    const int64_t size = model->terms, block = phi_min(ROWS_AT_ONCE, phi_max(size, 1));
    double arrays = sizeof(double) * (double)size * (double)(size + block + 2);
    /* A GPU holds the support rows beside them, so the CPU counts those too. */
    if (context->backend.traits.memory == PHI_MEMORY_HOST && size > 0)
        arrays += phi_shape_bytes(phi_rows_shape(&context->loaded.support));
    const phi_work factor = phi_algebra(PHI_OP_CHOLESKY, PHI_F64, size, size, 0);
    PHI_TRY(phi_require_arrays(context, arrays + phi_price_of(context, factor).workspace,
                               "the factor behind variances", "fit fewer rows"));
    posterior *process = NULL;
    PHI_TRY(PHI_ARENA_NEW(arena, 1, &process));
    process->evaluator = (phi_evaluator){.context = context, .kernel = model->kernel};
    process->support.rows = context->loaded.support;
    process->mu = NAN;
    PHI_TRY(phi_weighted_kernel_new(&process->evaluator, &process->support, model->support_weights,
                                    arena, &process->matrix));
    PHI_TRY(find_largest(model, process));
    PHI_TRY(phi_arena_array(arena, PHI_F64, size, size, &process->factor));
    PHI_TRY(phi_arena_array(arena, PHI_F64, size, 1, &process->ones));
    PHI_TRY(phi_arena_array(arena, PHI_F64, size, block, &process->columns));
    PHI_TRY(phi_arena_array(arena, PHI_F64, block, BLOCK_VECTORS, &process->vectors));
    PHI_RUN(context, fill, process->vectors, 0);
    *loaded = process;
    return PHI_OK;
}

static phi_status factorise(posterior *process, const phi_model *model, double mu)
{
    phi_context *context = process->evaluator.context;
    const phi_array square = phi_block(process->vectors, 0, TERM, 1, 1);
    double jitter = 0;
    if (process->mu == mu) return PHI_OK;
    process->mu = NAN;
    PHI_TRY(phi_weighted_factor(&process->matrix, mu * model->total_weight, process->largest,
                                process->factor, &jitter));
    PHI_RUN(context, copy, process->ones, process->matrix.roots);
    PHI_RUN(context, solve_triangular, process->factor, false, process->ones);
    PHI_RUN(context, dots, square, process->ones, process->ones);
    PHI_TRY(phi_download(context, &process->ones_norm, square));
    process->ones_norm = sqrt(process->ones_norm);
    process->mu = mu;
    return PHI_OK;
}

/* `reports` has one for each column of `out`. */
static phi_status block_variances(const posterior *process, const phi_model *model,
                                  const phi_report *reports, const phi_rows *rows, phi_array out)
{
    phi_context *context = process->evaluator.context;
    const phi_array z = phi_column_range(process->columns, 0, rows->count);
    const phi_array vectors = phi_row_range(process->vectors, 0, rows->count);
    const phi_array variances = phi_column(vectors, PRIOR), term = phi_column(vectors, TERM);
    PHI_RUN(context, kernel_tile, &model->kernel, &process->support.rows, rows, false, z);
    PHI_TRY(phi_weigh_rows(&process->matrix, z));
    PHI_RUN(context, solve_triangular, process->factor, false, z);
    PHI_RUN(context, kernel_diagonal, &model->kernel, rows, variances);
    PHI_RUN(context, dots, phi_transposed(term), z, z);
    PHI_RUN(context, combine, variances, 1, variances, -1, term);
    PHI_RUN(context, map, PHI_MAP_MAXIMUM, variances, variances, phi_column(vectors, ZERO));
    if (model->intercept) {
        const double scale = 1 / process->ones_norm;
        PHI_RUN(context, dots, phi_transposed(term), z, phi_repeated(process->ones, z));
        PHI_RUN(context, combine, term, -scale, term, scale, phi_no_array());
        PHI_RUN(context, map, PHI_MAP_ADD_PRODUCT, variances, term, term);
    }
    for (int64_t k = 0; k < out.columns; k++)
        PHI_RUN(context, combine, phi_column(out, k), reports[k].amplitude, variances, 0,
                phi_no_array());
    return PHI_OK;
}

/* The number of outputs from `first` on that have its mu. */
static int64_t same_mu_run(const phi_model *model, int64_t first)
{
    int64_t end = first + 1;
    while (end < model->outputs && model->reports[end].mu == model->reports[first].mu) end++;
    return end - first;
}

phi_status phi_kernel_variances(phi_context *context, const phi_model *model, const phi_rows *rows,
                                phi_array out)
{
    if (model->kernel.kind == PHI_KERNEL_PRECOMPUTED)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "a precomputed kernel gives no variance: the model has neither the "
                        "training matrix nor the new rows' values with themselves");
    for (int64_t output = 0; output < model->outputs; output++)
        if (isnan(model->reports[output].amplitude))
            return phi_fail_suggesting(
                PHI_ERROR_UNSUPPORTED, PHI_OPTION_AMPLITUDE,
                "the model's training rows do not tell the size of its variances: fit "
                "more rows, or give the amplitude");
    posterior *process = context->loaded.variance;
    if (!process) {
        const phi_arena_block *mark = context->loaded.arena.newest;
        const phi_status status = load(context, model, &process);
        if (status != PHI_OK) phi_arena_rewind(&context->loaded.arena, mark);
        PHI_TRY(status);
        context->loaded.variance = process;
    }
    for (int64_t output = 0, run = 0; output < model->outputs; output += run) {
        run = same_mu_run(model, output);
        PHI_TRY(factorise(process, model, model->reports[output].mu));
        for (int64_t first = 0; first < rows->count; first += process->columns.columns) {
            const phi_rows some =
                phi_some_rows(*rows, first, phi_min(process->columns.columns, rows->count - first));
            PHI_TRY(block_variances(process, model, model->reports + output, &some,
                                    phi_block(out, first, output, some.count, run)));
        }
    }
    return PHI_OK;
}
