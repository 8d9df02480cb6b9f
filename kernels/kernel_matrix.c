/* Operations on a kernel matrix. Both sides are gathered, a block at a time, into dense points in
 * the type of the arithmetic, so the tile kernels need not know of layouts, lists or scales. */
#include "kernels/kernel_tiles.h"

#include <math.h>

/* With more vectors than this, it pays to keep a tile of K and multiply it by cuBLAS. */
enum { MOST_FUSED_VECTORS = 2 * GPU_FUSED_VECTORS };

typedef struct kernel_matrix {
    phi_kernel_function kernel;
    phi_type arithmetic;
    phi_rows left, right;
    phi_array left_room, right_room; /* for a block of each side's points */
} kernel_matrix;

/* What to do with the block of K that starts at (row, column). */
typedef struct block_task block_task;
struct block_task {
    phi_status (*run)(phi_backend *, const block_task *, const gpu_point_pairs *, int64_t row,
                      int64_t column);
    bool lower;
    phi_array v, out;
};

/* Distances do not depend on the shift. Taking one of the rows for it keeps their digits when the
 * points are rounded to float32, however far they lie from the origin. */
static phi_status centre_on_a_row(phi_backend *backend, kernel_matrix *matrix, double *centre)
{
    phi_rows first = phi_some_rows(matrix->right, 0, 1);
    first.shift = first.scale = NULL;
    matrix->left.shift = matrix->right.shift = centre;
    return gpu_gather(backend, &first, gpu_array(PHI_F64, centre, 1, first.x.columns));
}

/* Share scratch space between the sides, of which neither is empty, and each has blocks of at most
 * `most_rows`. */
static phi_status prepare(phi_backend *backend, kernel_matrix *matrix, int64_t most_rows)
{
    const int64_t d = matrix->left.x.columns, point_bytes = d * phi_type_bytes(matrix->arithmetic);
    const int64_t centre_bytes = d * (int64_t)sizeof(double);
    const int64_t points =
        (gpu_scratch_budget(backend, GPU_SCRATCH_BLOCK) - centre_bytes) / phi_max(point_bytes, 1);
    const int64_t left_wanted = phi_min(matrix->left.count, most_rows);
    const int64_t right_rows = gpu_clamp(phi_max(points / 2, points - left_wanted), 1,
                                         phi_min(matrix->right.count, most_rows));
    const int64_t left_rows = gpu_clamp(points - right_rows, 1, left_wanted);

    void *memory = NULL;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK,
                              centre_bytes + (left_rows + right_rows) * point_bytes, &memory));
    const char *left = (char *)memory + centre_bytes;
    matrix->left_room = gpu_array(matrix->arithmetic, left, left_rows, d);
    matrix->right_room =
        gpu_array(matrix->arithmetic, left + left_rows * point_bytes, right_rows, d);
    if (phi_kernel_measure(matrix->kernel.kind) == PHI_DOT_PRODUCT) return PHI_OK;
    return centre_on_a_row(backend, matrix, memory);
}

static phi_status gather_points(phi_backend *backend, const phi_rows *rows, int64_t first,
                                phi_array room, phi_array *points)
{
    const phi_rows some = phi_some_rows(*rows, first, phi_min(room.rows, rows->count - first));
    *points = gpu_array(room.type, room.values, some.count, room.columns);
    return gpu_gather(backend, &some, *points);
}

static phi_status for_each_block(phi_backend *backend, const kernel_matrix *matrix,
                                 const block_task *task)
{
    gpu_point_pairs pairs = {.kernel = matrix->kernel,
                             .measure = phi_kernel_measure(matrix->kernel.kind)};
    for (int64_t column = 0; column < matrix->right.count; column += matrix->right_room.rows) {
        PHI_TRY(gather_points(backend, &matrix->right, column, matrix->right_room, &pairs.right));
        for (int64_t row = task->lower ? column : 0; row < matrix->left.count;
             row += matrix->left_room.rows) {
            PHI_TRY(gather_points(backend, &matrix->left, row, matrix->left_room, &pairs.left));
            PHI_TRY(task->run(backend, task, &pairs, row, column));
        }
    }
    return PHI_OK;
}

/* ---- Tiles */

static phi_status store_block(phi_backend *backend, const block_task *task,
                              const gpu_point_pairs *pairs, int64_t row, int64_t column)
{
    return gpu_store_kernel(backend, pairs, task->lower ? row - column : pairs->right.rows,
                            phi_block(task->out, row, column, pairs->left.rows, pairs->right.rows));
}

phi_status gpu_kernel_tile(phi_backend *backend, const phi_kernel_function *kernel,
                           const phi_rows *left, const phi_rows *right, bool lower, phi_array out)
{
    if (gpu_is_empty(out)) return PHI_OK;
    kernel_matrix matrix = {
        .kernel = *kernel, .arithmetic = out.type, .left = *left, .right = *right};
    const block_task task = {.run = store_block, .lower = lower, .out = out};
    PHI_TRY(prepare(backend, &matrix, INT64_MAX));
    return for_each_block(backend, &matrix, &task);
}

static phi_status squared_norms(phi_backend *backend, const phi_rows *rows, phi_array out)
{
    const int64_t d = rows->x.columns;
    const int64_t most =
        gpu_scratch_fit(backend, GPU_SCRATCH_BLOCK, d * (int64_t)sizeof(double), rows->count);
    phi_array room, points;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, PHI_F64, most, d, &room));
    for (int64_t first = 0; first < rows->count; first += most) {
        PHI_TRY(gather_points(backend, rows, first, room, &points));
        PHI_TRY(gpu_dots(backend, phi_transposed(phi_row_range(out, first, points.rows)),
                         phi_transposed(points), phi_transposed(points)));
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

static phi_status multiply_fused(phi_backend *backend, const block_task *task,
                                 const gpu_point_pairs *pairs, int64_t row, int64_t column)
{
    for (int64_t first = 0; first < task->v.columns; first += GPU_FUSED_VECTORS) {
        const int64_t count = phi_min(GPU_FUSED_VECTORS, task->v.columns - first);
        PHI_TRY(gpu_multiply_kernel(backend, pairs,
                                    phi_block(task->v, column, first, pairs->right.rows, count),
                                    phi_block(task->out, row, first, pairs->left.rows, count)));
    }
    return PHI_OK;
}

static phi_status multiply_by_gemm(phi_backend *backend, const block_task *task,
                                   const gpu_point_pairs *pairs, int64_t row, int64_t column)
{
    phi_array tile;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_PARTIALS, PHI_F64, pairs->left.rows,
                              pairs->right.rows, &tile));
    PHI_TRY(gpu_store_kernel(backend, pairs, tile.columns, tile));
    return gpu_gemm(backend, phi_row_range(task->out, row, tile.rows), 1, tile,
                    phi_row_range(task->v, column, tile.columns), 1);
}

static phi_status prepare_product(phi_backend *backend, kernel_matrix *matrix, int64_t vectors)
{
    if (vectors <= MOST_FUSED_VECTORS) return prepare(backend, matrix, INT64_MAX);
    const int64_t cells = gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, sizeof(double), INT64_MAX);
    return prepare(backend, matrix, (int64_t)sqrt((double)cells));
}

static phi_status multiply(phi_backend *backend, const kernel_matrix *matrix, phi_array v,
                           phi_array out)
{
    const block_task task = {.run = v.columns <= MOST_FUSED_VECTORS ? multiply_fused
                                                                    : multiply_by_gemm,
                             .v = v,
                             .out = out};
    return gpu_is_empty(out) ? PHI_OK : for_each_block(backend, matrix, &task);
}

phi_status gpu_kernel_product(phi_backend *backend, const phi_kernel_function *kernel,
                              const phi_rows *left, const phi_rows *right, phi_array v,
                              phi_type arithmetic, phi_array out)
{
    if (gpu_is_empty(out) || right->count == 0) return PHI_OK;
    kernel_matrix matrix = {
        .kernel = *kernel, .arithmetic = arithmetic, .left = *left, .right = *right};
    PHI_TRY(prepare_product(backend, &matrix, v.columns));
    return multiply(backend, &matrix, v, out);
}

/* ---- The normal equations: K v, then K' times the weighted residuals, each with K made anew */

static kernel_matrix transposed(kernel_matrix matrix)
{
    const kernel_matrix swapped = {matrix.kernel, matrix.arithmetic, matrix.right,
                                   matrix.left,   matrix.right_room, matrix.left_room};
    return swapped;
}

/* out (1 x k) += a column of sums. */
static phi_status add_row(phi_backend *backend, phi_array out, phi_array sums)
{
    return out.values ? gpu_combine(backend, out, 1, out, 1, phi_transposed(sums)) : PHI_OK;
}

static phi_status add_normal(phi_backend *backend, const kernel_matrix *matrix,
                             const double *weights, phi_array v, phi_array targets, phi_array out,
                             phi_array squares)
{
    const int64_t count = matrix->left.count, m = matrix->right.count, k = v.columns;
    phi_array room;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, k, count + 2, &room));
    const phi_array residuals = gpu_array(PHI_F64, room.values, count, k);
    const phi_array sums = phi_column_range(room, count, 2);

    PHI_TRY(gpu_copy(backend, residuals, phi_repeated(phi_row_range(v, m, 1), residuals)));
    PHI_TRY(multiply(backend, matrix, phi_row_range(v, 0, m), residuals));
    PHI_TRY(gpu_weigh_residuals(backend, &matrix->left, weights, targets, residuals, sums));
    const kernel_matrix adjoint = transposed(*matrix);
    PHI_TRY(multiply(backend, &adjoint, residuals, phi_row_range(out, 0, m)));
    PHI_TRY(add_row(backend, phi_row_range(out, m, 1), phi_column(sums, 0)));
    return add_row(backend, squares, phi_column(sums, 1));
}

phi_status gpu_kernel_normal(phi_backend *backend, const phi_kernel_function *kernel,
                             const phi_rows *left, const phi_rows *right, const double *weights,
                             phi_array v, phi_array targets, phi_type arithmetic, phi_array out,
                             phi_array squares)
{
    if (left->count == 0 || v.columns == 0) return PHI_OK;
    const int64_t room = gpu_scratch_fit(backend, GPU_SCRATCH_VECTORS,
                                         v.columns * (int64_t)sizeof(double), INT64_MAX);
    const int64_t most = phi_max(room - 2, 1); /* the sums take two rows */
    kernel_matrix whole = {
        .kernel = *kernel, .arithmetic = arithmetic, .left = *left, .right = *right};
    if (right->count > 0) PHI_TRY(prepare_product(backend, &whole, v.columns));
    for (int64_t first = 0; first < left->count; first += most) {
        kernel_matrix part = whole;
        part.left = phi_some_rows(whole.left, first, phi_min(most, left->count - first));
        PHI_TRY(add_normal(backend, &part, weights, v,
                           phi_row_range(targets, first, part.left.count), out, squares));
    }
    return PHI_OK;
}
