/* Choosing the method for a kernel matrix, and dividing its scratch space. */
#include "kernels/kernel_blocks.h"

#include <math.h>

enum {
    /* Rows stay sparse if they store under 1 cell in so many. In float32 cuBLAS may be quicker a
     * little beyond this, but the arithmetic would grow with the empty columns. */
    SPARSE_RATIO = 8,
    /* Narrower rows are so often close together that many distances would cancel and be
     * recomputed. */
    MIN_GEMM_COLUMNS = 32,
    /* cuBLAS's fastest kernels need leading dimensions aligned to 16 bytes. */
    LINE_BYTES = 16,
    PIECES = 8 /* arrays in scratch space, each aligned likewise */
};

/* The share of cuBLAS's rate that the direct kernels are taken to reach. */
static const double direct_efficiency = 0.5;

static bool is_sparse(const phi_rows *rows)
{
    return SPARSE_RATIO * phi_rows_shape(rows).cells_a_row < (double)rows->x.columns;
}

/* Compare the methods' seconds for one value of dense rows. A stored value is written and read for
 * each step, which on narrow rows costs more than computing it again. */
static void choose_dense_method(const phi_backend *backend, const gpu_kernel_request *request,
                                gpu_kernel_matrix *matrix)
{
    const bool f32 = matrix->type == PHI_F32;
    const double rate = f32 ? backend->traits.f32_flops : backend->traits.f64_flops;
    const double library_rate = f32 ? rate : gpu_of(backend)->library_f64_flops;
    const double move = (double)phi_type_bytes(matrix->type) / backend->traits.bytes_per_second;
    const int64_t d = request->left->x.columns, k = request->vectors;

    const double direct = (double)gpu_direct_flops(matrix->measure, d) / direct_efficiency / rate;
    const double by_gemm = fmax(2 * (double)d / library_rate, move) +
                           fmax((double)gpu_direct_flops(matrix->measure, 0) / rate, 2 * move);
    const bool suits_gemm =
        matrix->measure != PHI_L1_DISTANCE && d >= MIN_GEMM_COLUMNS && by_gemm < fmax(direct, move);
    const double stored = (suits_gemm ? by_gemm : fmax(direct, move)) +
                          request->products * fmax(2 * (double)k / library_rate, move);
    const double fused = request->products * ((double)gpu_divide_up(k, GPU_FUSED_VECTORS) * direct +
                                              2 * (double)k / rate);
    matrix->fused = request->products > 0 && fused < stored;
    matrix->method = suits_gemm && !matrix->fused ? GPU_KERNEL_GEMM : GPU_KERNEL_DIRECT;
}

static bool is_shifted_sparse(const gpu_kernel_matrix *matrix)
{
    return matrix->method == GPU_KERNEL_SPARSE && matrix->measure == PHI_DOT_PRODUCT &&
           matrix->left.rows.shift;
}

static void choose_method(const phi_backend *backend, const gpu_kernel_request *request,
                          gpu_kernel_matrix *matrix)
{
    matrix->left.stays_sparse = is_sparse(request->left);
    matrix->right.stays_sparse = !matrix->left.stays_sparse && is_sparse(request->right);
    if (!matrix->left.stays_sparse && !matrix->right.stays_sparse) {
        choose_dense_method(backend, request, matrix);
        return;
    }
    matrix->method = GPU_KERNEL_SPARSE;
    /* A sparse row is shifted only after its products are summed. */
    if (is_shifted_sparse(matrix)) matrix->type = PHI_F64;
}

/* Distances do not depend on the origin. Where points are rounded or their norms are taken,
 * centring them limits cancellation. */
static bool needs_centre(const gpu_kernel_matrix *matrix)
{
    if (matrix->measure == PHI_DOT_PRODUCT || matrix->method == GPU_KERNEL_SPARSE) return false;
    const phi_rows *left = &matrix->left.rows, *right = &matrix->right.rows;
    const bool rounds_to_f32 =
        matrix->type == PHI_F32 && (left->x.type == PHI_F64 || right->x.type == PHI_F64);
    return right->count > 0 && (matrix->method == GPU_KERNEL_GEMM || left->scale || rounds_to_f32);
}

/* ---- Sizes */

/* Give a side's arrays their types and widths. */
static void shape_side(const gpu_kernel_matrix *matrix, int64_t vectors, gpu_kernel_side *side)
{
    const int64_t line =
        matrix->method == GPU_KERNEL_GEMM ? LINE_BYTES / phi_type_bytes(matrix->type) : 1;
    const int64_t width = side->stays_sparse ? 0 : gpu_round_up(side->rows.x.columns, line);
    const bool has_norms =
        matrix->method != GPU_KERNEL_DIRECT && matrix->measure != PHI_DOT_PRODUCT;
    const bool has_offsets = is_shifted_sparse(matrix) && !side->stays_sparse;
    side->points = gpu_array(matrix->type, NULL, 1, width);
    side->sums = gpu_array(matrix->type, NULL, 1, has_offsets ? 2 : has_norms);
    side->vectors = gpu_array(matrix->type, NULL, 1, matrix->type == PHI_F32 ? vectors : 0);
}

static int64_t row_bytes(const gpu_kernel_side *side)
{
    const int64_t cells = side->points.columns + side->sums.columns + side->vectors.columns;
    return phi_max(cells, 1) * phi_type_bytes(side->points.type);
}

/* Whole tiles, unless that is all the rows or none. */
static int64_t block_rows(const gpu_kernel_side *side, int64_t fitting)
{
    if (fitting >= side->rows.count) return phi_max(side->rows.count, 1);
    return fitting < GPU_TILE_SIDE ? phi_max(fitting, 1) : fitting - fitting % GPU_TILE_SIDE;
}

static double value_flops(const gpu_kernel_request *request, const gpu_kernel_matrix *matrix)
{
    const phi_rows *traversed = matrix->right.stays_sparse ? request->right : request->left;
    const int64_t cells = matrix->method == GPU_KERNEL_SPARSE
                              ? (int64_t)phi_rows_shape(traversed).cells_a_row
                              : traversed->x.columns;
    const phi_measure measure =
        matrix->method == GPU_KERNEL_GEMM ? PHI_DOT_PRODUCT : matrix->measure;
    const int64_t passes = matrix->fused ? gpu_divide_up(request->vectors, GPU_FUSED_VECTORS) : 1;
    return (double)(passes * gpu_direct_flops(measure, cells) + 2 * request->vectors);
}

/* The most values in a block, so that it ends within PHI_PIECE_SECONDS. */
static int64_t piece_values(const phi_backend *backend, const gpu_kernel_matrix *matrix)
{
    const phi_traits *traits = &backend->traits;
    const double rate = matrix->type == PHI_F32 ? traits->f32_flops : traits->f64_flops;
    return (int64_t)(PHI_PIECE_SECONDS * rate / matrix->value_flops) + 1;
}

/* The most values for which scratch space holds the tile, or the transposed product's partial
 * sums. */
static int64_t fitting_values(const phi_backend *backend, const gpu_kernel_request *request,
                              const gpu_kernel_matrix *matrix, int64_t tile_bytes)
{
    if (tile_bytes > 0) return tile_bytes / phi_type_bytes(matrix->type);
    if (!matrix->fused || !matrix->symmetric) return INT64_MAX;
    const int64_t sum_bytes =
        phi_min(request->vectors, GPU_FUSED_VECTORS) * (int64_t)sizeof(double);
    return gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, 2 * sum_bytes, INT64_MAX) * GPU_TILE_SIDE;
}

/* A tile takes half of `bytes`. Each side may take half the rest, and what the other leaves. */
static void choose_sizes(const phi_backend *backend, const gpu_kernel_request *request,
                         int64_t bytes, gpu_kernel_matrix *matrix)
{
    gpu_kernel_side *left = &matrix->left, *right = &matrix->right;
    const bool has_tile = request->products > 0 && !matrix->fused;
    const bool whole_rows = has_tile && request->products == 2;
    const int64_t tile_bytes = has_tile ? phi_max(bytes / 2, 1) : 0, rest = bytes - tile_bytes;
    const int64_t values = phi_min(fitting_values(backend, request, matrix, tile_bytes),
                                   piece_values(backend, matrix));
    int64_t left_wanted = left->rows.count;
    if (request->max_left_rows > 0) left_wanted = phi_min(left_wanted, request->max_left_rows);
    if (whole_rows) left_wanted = gpu_clamp(values / phi_max(right->rows.count, 1), 1, left_wanted);

    const int64_t right_bytes = phi_max(rest / 2, rest - left_wanted * row_bytes(left));
    const int64_t widest = phi_max((int64_t)sqrt((double)values), values / left_wanted);
    right->block_rows = block_rows(right, phi_min(right_bytes / row_bytes(right), widest));
    const int64_t fitting = (rest - right->block_rows * row_bytes(right)) / row_bytes(left);
    left->block_rows =
        block_rows(left, phi_min(phi_min(fitting, left_wanted), values / right->block_rows));
    /* The diagonal must pass through one block in each column of blocks. */
    if (matrix->symmetric) right->block_rows = phi_min(right->block_rows, left->block_rows);

    const int64_t tile_columns = whole_rows ? right->rows.count : right->block_rows;
    matrix->tile = gpu_array(matrix->type, NULL, left->block_rows, has_tile ? tile_columns : 0);
}

/* ---- Scratch space */

static phi_status take_scratch(phi_backend *backend, gpu_kernel_matrix *matrix, phi_array *origin)
{
    gpu_kernel_side *left = &matrix->left, *right = &matrix->right;
    const struct {
        phi_array *array;
        int64_t rows;
    } pieces[PIECES] = {{origin, origin->rows},
                        {&matrix->tile, left->block_rows},
                        {&left->points, left->block_rows},
                        {&left->sums, left->block_rows},
                        {&left->vectors, left->block_rows},
                        {&right->points, right->block_rows},
                        {&right->sums, right->block_rows},
                        {&right->vectors, right->block_rows}};
    int64_t offsets[PIECES + 1] = {0};
    for (int i = 0; i < PIECES; i++) {
        phi_array *array = pieces[i].array;
        *array = gpu_array(array->type, NULL, pieces[i].rows, array->columns);
        offsets[i + 1] = offsets[i] + gpu_round_up((int64_t)gpu_bytes_of(*array), LINE_BYTES);
    }
    void *memory = NULL;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK, offsets[PIECES], &memory));
    for (int i = 0; i < PIECES; i++) pieces[i].array->values = (char *)memory + offsets[i];
    return PHI_OK;
}

/* Points for GEMM are row-major. Points of sparse rows start as the zero row, and only their stored
 * cells are written and erased. */
static phi_status prepare_points(phi_backend *backend, const gpu_kernel_matrix *matrix,
                                 gpu_kernel_side *side)
{
    const phi_array workspace = side->points;
    const int64_t d = side->rows.x.columns;
    if (matrix->method == GPU_KERNEL_GEMM)
        side->points = phi_transposed(phi_row_range(
            gpu_array(workspace.type, workspace.values, workspace.columns, workspace.rows), 0, d));
    if (matrix->method != GPU_KERNEL_SPARSE || side->rows.x.layout != PHI_CSR) return PHI_OK;
    if (!matrix->zero_row) return gpu_fill(backend, workspace, 0);
    return gpu_copy_on_device(backend, workspace,
                              phi_repeated(gpu_array(PHI_F64, matrix->zero_row, 1, d), workspace));
}

phi_status gpu_open_kernel_matrix(phi_backend *backend, const gpu_kernel_request *request,
                                  gpu_kernel_matrix *matrix)
{
    *matrix = (gpu_kernel_matrix){.kernel = *request->kernel,
                                  .measure = phi_kernel_measure(request->kernel->kind),
                                  .type = request->arithmetic,
                                  .symmetric = request->symmetric,
                                  .left.rows = *request->left,
                                  .right.rows = *request->right};
    choose_method(backend, request, matrix);
    matrix->value_flops = value_flops(request, matrix);
    shape_side(matrix, request->vectors, &matrix->left);
    shape_side(matrix, request->vectors, &matrix->right);
    const bool centred = needs_centre(matrix), shifted = is_shifted_sparse(matrix);
    phi_array origin =
        gpu_array(PHI_F64, NULL, request->left->x.columns + GPU_ZERO_ROW_SUMS, centred || shifted);
    const int64_t bytes = gpu_scratch_budget(backend, GPU_SCRATCH_BLOCK) -
                          (int64_t)gpu_bytes_of(origin) - (int64_t)PIECES * LINE_BYTES;
    choose_sizes(backend, request, phi_max(bytes, 0), matrix);
    PHI_TRY(take_scratch(backend, matrix, &origin));

    if (centred) PHI_TRY(gpu_find_centre(backend, request->right, origin.values));
    if (matrix->measure != PHI_DOT_PRODUCT)
        matrix->left.rows.shift = matrix->right.rows.shift = centred ? origin.values : NULL;
    if (shifted) {
        matrix->zero_row = origin.values;
        PHI_TRY(gpu_make_zero_row(backend, request->left, matrix->zero_row));
    }
    PHI_TRY(prepare_points(backend, matrix, &matrix->left));
    return prepare_points(backend, matrix, &matrix->right);
}
