/* Operations on a kernel matrix, whose values come a block at a time (kernel_blocks.h). */
#include "kernels/kernel_blocks.h"

/* The most terms in a float32 sum. Fewer round less, but take more launches. Such sums are added in
 * float64. */
enum { MAX_F32_TERMS = 1 << 13 };

typedef phi_status block_task(phi_backend *, gpu_kernel_matrix *, gpu_kernel_block, gpu_vectors);

static phi_status for_each_block(phi_backend *backend, const gpu_kernel_request *request,
                                 block_task *task, gpu_vectors arrays)
{
    gpu_kernel_matrix matrix;
    PHI_TRY(gpu_open_kernel_matrix(backend, request, &matrix));
    for (int64_t column = 0; column < request->right->count; column += matrix.right.block_rows)
        for (int64_t row = matrix.symmetric ? column : 0; row < request->left->count;
             row += matrix.left.block_rows)
            PHI_TRY(task(backend, &matrix, gpu_block_at(&matrix, row, column), arrays));
    return PHI_OK;
}

/* ---- Tiles */

static phi_status store_block(phi_backend *backend, gpu_kernel_matrix *matrix,
                              gpu_kernel_block block, gpu_vectors arrays)
{
    return gpu_make_block(
        backend, matrix, block,
        phi_block(arrays.out, block.row, block.column, block.rows, block.columns));
}

phi_status gpu_kernel_tile(phi_backend *backend, const phi_kernel_function *kernel,
                           const phi_rows *left, const phi_rows *right, bool lower, phi_array out)
{
    if (gpu_is_empty(out)) return PHI_OK;
    const gpu_kernel_request request = {.kernel = kernel,
                                        .left = left,
                                        .right = lower ? left : right,
                                        .arithmetic = out.type,
                                        .symmetric = lower || left == right};
    PHI_TRY(for_each_block(backend, &request, store_block, (gpu_vectors){.out = out}));
    return request.symmetric && !lower ? gpu_fill_upper(backend, out, true) : PHI_OK;
}

static phi_status squared_norms(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    if (rows->x.layout != PHI_CSR || !rows->shift)
        return gpu_row_norms(backend, rows, PHI_DOT_PRODUCT, out);
    const int64_t most =
        gpu_scratch_fit(backend, GPU_SCRATCH_VECTORS, 2 * sizeof(double), rows->count);
    phi_array zero_row, workspace;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, PHI_F64,
                              rows->x.columns + GPU_ZERO_ROW_SUMS, 1, &zero_row));
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, most, 2, &workspace));
    PHI_TRY(gpu_make_zero_row(backend, rows, zero_row.values));
    for (int64_t first = 0; first < rows->count; first += most) {
        const phi_rows some = phi_some_rows(*rows, first, phi_min(most, rows->count - first));
        const phi_array sums = phi_row_range(workspace, 0, some.count);
        PHI_TRY(gpu_shifted_products(backend, &some, zero_row.values, true, sums));
        PHI_TRY(gpu_copy_on_device(backend, phi_row_range(out, first, some.count),
                                   phi_column(sums, 0)));
    }
    return PHI_OK;
}

phi_status gpu_kernel_diagonal(phi_backend *backend, const phi_kernel_function *kernel,
                               const phi_rows *rows, phi_array out)
{
    const bool is_distance = phi_kernel_measure(kernel->kind) != PHI_DOT_PRODUCT;
    PHI_TRY(is_distance ? gpu_fill(backend, out, 0) : squared_norms(backend, rows, out));
    return gpu_apply_kernel(backend, kernel, out);
}

/* ---- Products */

/* Convert *v to the type of the arithmetic, in the scratch space of the side whose rows it
 * matches. */
static phi_status convert_vectors(phi_backend *backend, const gpu_kernel_side *side, phi_array *v)
{
    if (side->vectors.type == v->type) return PHI_OK;
    const phi_array original = *v;
    *v = phi_row_range(side->vectors, 0, original.rows);
    return gpu_copy_on_device(backend, *v, original);
}

/* out += values v, for a block of K; or, if `transposed`, out += values' v. */
static phi_status multiply_stored(phi_backend *backend, const gpu_kernel_matrix *matrix,
                                  phi_array values, bool transposed, gpu_vectors product)
{
    if (gpu_is_empty(values)) return PHI_OK;
    const phi_array a = transposed ? phi_transposed(values) : values, out = product.out;
    if (a.type == PHI_F64) return gpu_gemm(backend, out, 1, a, product.v, 1);
    const gpu_kernel_side *from = transposed ? &matrix->left : &matrix->right;
    const gpu_kernel_side *to = transposed ? &matrix->right : &matrix->left;
    const phi_array sums = phi_row_range(to->vectors, 0, out.rows);
    PHI_TRY(convert_vectors(backend, from, &product.v));
    for (int64_t first = 0; first < a.columns; first += MAX_F32_TERMS) {
        const int64_t terms = phi_min(MAX_F32_TERMS, a.columns - first);
        PHI_TRY(gpu_gemm(backend, sums, 1, phi_column_range(a, first, terms),
                         phi_row_range(product.v, first, terms), 0));
        PHI_TRY(gpu_combine(backend, out, 1, out, 1, sums));
    }
    return PHI_OK;
}

static gpu_vectors some_vectors(gpu_vectors product, int64_t first)
{
    const int64_t count = phi_min(GPU_FUSED_VECTORS, product.v.columns - first);
    return (gpu_vectors){phi_column_range(product.v, first, count),
                         phi_column_range(product.out, first, count)};
}

/* The product with a block that is never stored. In a symmetric matrix, `mirror` is the product
 * with its transpose. */
static phi_status multiply_fused(phi_backend *backend, const gpu_kernel_matrix *matrix,
                                 const gpu_point_pairs *pairs, gpu_vectors product,
                                 gpu_vectors mirror)
{
    for (int64_t first = 0; first < product.v.columns; first += GPU_FUSED_VECTORS) {
        const gpu_vectors mirrored = matrix->symmetric ? some_vectors(mirror, first) : mirror;
        PHI_TRY(gpu_multiply_kernel(backend, pairs, some_vectors(product, first),
                                    matrix->symmetric ? &mirrored : NULL));
    }
    return PHI_OK;
}

/* The rows of v and out that a block of K touches, in out += K v. */
static gpu_vectors block_operands(gpu_vectors whole, gpu_kernel_block block)
{
    return (gpu_vectors){phi_row_range(whole.v, block.column, block.columns),
                         phi_row_range(whole.out, block.row, block.rows)};
}

/* The same, in out += K' v. */
static gpu_vectors transposed_block_operands(gpu_vectors whole, gpu_kernel_block block)
{
    return (gpu_vectors){phi_row_range(whole.v, block.row, block.rows),
                         phi_row_range(whole.out, block.column, block.columns)};
}

static phi_status fuse_block(phi_backend *backend, gpu_kernel_matrix *matrix,
                             gpu_kernel_block block, gpu_vectors whole)
{
    gpu_point_pairs pairs;
    gpu_vectors product = block_operands(whole, block), mirror = {phi_no_array(), phi_no_array()};
    PHI_TRY(gpu_load_pairs(backend, matrix, block, &pairs));
    PHI_TRY(convert_vectors(backend, &matrix->right, &product.v));
    if (matrix->symmetric) {
        mirror = transposed_block_operands(whole, block);
        PHI_TRY(convert_vectors(backend, &matrix->left, &mirror.v));
    }
    return multiply_fused(backend, matrix, &pairs, product, mirror);
}

/* A square on the diagonal is made whole. The rows below it also serve as their transpose. */
static phi_status multiply_block(phi_backend *backend, gpu_kernel_matrix *matrix,
                                 gpu_kernel_block block, gpu_vectors whole)
{
    if (matrix->fused) return fuse_block(backend, matrix, block, whole);
    const phi_array values = phi_block(matrix->tile, 0, 0, block.rows, block.columns);
    const int64_t top = block.lower ? block.columns : 0;
    PHI_TRY(gpu_make_block(backend, matrix, block, values));
    PHI_TRY(gpu_fill_upper(backend, phi_row_range(values, 0, top), true));
    PHI_TRY(multiply_stored(backend, matrix, values, false, block_operands(whole, block)));
    if (!matrix->symmetric) return PHI_OK;
    block.row += top;
    block.rows -= top;
    return multiply_stored(backend, matrix, phi_row_range(values, top, block.rows), true,
                           transposed_block_operands(whole, block));
}

phi_status gpu_kernel_product(phi_backend *backend, const phi_kernel_function *kernel,
                              const phi_rows *left, const phi_rows *right, phi_array v,
                              phi_type arithmetic, phi_array out)
{
    if (gpu_is_empty(out) || right->count == 0) return PHI_OK;
    const gpu_kernel_request request = {.kernel = kernel,
                                        .left = left,
                                        .right = right,
                                        .arithmetic = arithmetic,
                                        .symmetric = left == right,
                                        .products = 1,
                                        .vectors = v.columns};
    return for_each_block(backend, &request, multiply_block, (gpu_vectors){v, out});
}

/* ---- out += [K 1]' W ([K 1] v - targets), a block of whole rows of K at a time. The tile stores
 * them between the two products, unless recomputing a value is faster than reading it. */

typedef struct normal_job {
    gpu_kernel_matrix matrix;
    const double *weights;
    phi_array v, targets, out, squares;
    phi_array workspace; /* for a row block's residuals, and their two sums */
} normal_job;

static phi_array stored_block(const gpu_kernel_matrix *matrix, gpu_kernel_block block)
{
    return phi_block(matrix->tile, 0, block.column, block.rows, block.columns);
}

/* residuals += the block times its rows of v. */
static phi_status add_scores(phi_backend *backend, normal_job *job, gpu_kernel_block block,
                             phi_array residuals)
{
    gpu_kernel_matrix *matrix = &job->matrix;
    gpu_vectors product = {phi_row_range(job->v, block.column, block.columns), residuals};
    if (!matrix->fused) {
        PHI_TRY(gpu_make_block(backend, matrix, block, stored_block(matrix, block)));
        return multiply_stored(backend, matrix, stored_block(matrix, block), false, product);
    }
    gpu_point_pairs pairs;
    PHI_TRY(gpu_load_pairs(backend, matrix, block, &pairs));
    PHI_TRY(convert_vectors(backend, &matrix->right, &product.v));
    return multiply_fused(backend, matrix, &pairs, product, product);
}

/* The block's rows of out += its transpose times the residuals. */
static phi_status add_adjoint(phi_backend *backend, normal_job *job, gpu_kernel_block block,
                              phi_array residuals)
{
    gpu_kernel_matrix *matrix = &job->matrix;
    gpu_vectors product = {residuals, phi_row_range(job->out, block.column, block.columns)};
    if (!matrix->fused)
        return multiply_stored(backend, matrix, stored_block(matrix, block), true, product);
    gpu_point_pairs pairs;
    PHI_TRY(gpu_load_pairs(backend, matrix, block, &pairs));
    const gpu_point_pairs swapped = {pairs.kernel, pairs.measure, pairs.right, pairs.left, false};
    PHI_TRY(convert_vectors(backend, &matrix->left, &product.v));
    return multiply_fused(backend, matrix, &swapped, product, product);
}

/* out (1 x k) += a column of sums. */
static phi_status add_row(phi_backend *backend, phi_array out, phi_array sums)
{
    return out.values ? gpu_combine(backend, out, 1, out, 1, phi_transposed(sums)) : PHI_OK;
}

static phi_status add_row_block(phi_backend *backend, normal_job *job, int64_t row)
{
    const gpu_kernel_matrix *matrix = &job->matrix;
    const int64_t count = gpu_block_at(matrix, row, 0).rows, m = matrix->right.rows.count;
    const phi_rows rows = phi_some_rows(matrix->left.rows, row, count);
    const phi_array residuals = gpu_array(PHI_F64, job->workspace.values, count, job->v.columns);
    const phi_array sums = phi_column_range(job->workspace, count, 2);

    PHI_TRY(gpu_copy(backend, residuals, phi_repeated(phi_row_range(job->v, m, 1), residuals)));
    for (int64_t column = 0; column < m; column += matrix->right.block_rows)
        PHI_TRY(add_scores(backend, job, gpu_block_at(matrix, row, column), residuals));
    PHI_TRY(gpu_weight_residuals(backend, &rows, job->weights,
                                 phi_row_range(job->targets, row, count), residuals, sums));
    /* Only a dot product's kernel can overflow. */
    if (job->weights && matrix->measure == PHI_DOT_PRODUCT)
        PHI_TRY(gpu_drop_unweighted(backend, &rows, job->weights,
                                    phi_row_range(matrix->tile, 0, count)));
    for (int64_t column = 0; column < m; column += matrix->right.block_rows)
        PHI_TRY(add_adjoint(backend, job, gpu_block_at(matrix, row, column), residuals));
    PHI_TRY(add_row(backend, phi_row_range(job->out, m, 1), phi_column(sums, 0)));
    return add_row(backend, job->squares, phi_column(sums, 1));
}

phi_status gpu_kernel_normal(phi_backend *backend, const phi_kernel_function *kernel,
                             const phi_rows *left, const phi_rows *right, const double *weights,
                             phi_array v, phi_array targets, phi_type arithmetic, phi_array out,
                             phi_array squares)
{
    if (left->count == 0 || v.columns == 0) return PHI_OK;
    const int64_t fitting = gpu_scratch_fit(backend, GPU_SCRATCH_VECTORS,
                                            v.columns * (int64_t)sizeof(double), INT64_MAX);
    const gpu_kernel_request request = {.kernel = kernel,
                                        .left = left,
                                        .right = right,
                                        .arithmetic = arithmetic,
                                        .products = 2,
                                        .vectors = v.columns,
                                        .max_left_rows = phi_max(fitting - 2, 1)};
    normal_job job = {
        .weights = weights, .v = v, .targets = targets, .out = out, .squares = squares};
    PHI_TRY(gpu_open_kernel_matrix(backend, &request, &job.matrix));
    const int64_t block_rows = job.matrix.left.block_rows;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, v.columns, block_rows + 2,
                              &job.workspace));
    for (int64_t row = 0; row < left->count; row += block_rows)
        PHI_TRY(add_row_block(backend, &job, row));
    return PHI_OK;
}
