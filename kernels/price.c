/* The `price` operation: a dry run on arrays that have a shape and no memory. */
#include "kernels/operations.h"

#include <math.h>

static phi_array array_of(phi_type type, int64_t rows, int64_t columns)
{
    return gpu_array(type, gpu_dummy_pointer(), rows, columns);
}

static phi_array doubles(int64_t rows, int64_t columns)
{
    return array_of(PHI_F64, rows, columns);
}

static phi_rows rows_of(phi_backend *dry, phi_shape shape)
{
    phi_matrix x = phi_dense(shape.type, gpu_dummy_pointer(), shape.rows, shape.columns);
    x.layout = shape.layout;
    x.memory = PHI_MEMORY_DEVICE;
    x.stride = shape.layout == PHI_COLUMN_MAJOR ? shape.rows : shape.columns;
    phi_rows rows = phi_all_rows(&x);
    if (shape.layout != PHI_CSR) return rows;
    rows.x.row_starts = rows.x.column_indices = gpu_dummy_pointer();
    rows.x.index_type = PHI_I32;
    rows.cells = (int64_t)ceil(phi_shape_cells(shape));
    if (gpu_index_bytes(dry, &rows.x, rows.cells) > 0) rows.index = gpu_dummy_pointer();
    return rows;
}

static phi_status run_copy(phi_backend *dry, const phi_work *work)
{
    const int64_t words = (int64_t)ceil(phi_shape_bytes(work->x) / sizeof(int32_t));
    const phi_array device = array_of(PHI_I32, words, 1);
    const phi_array host = phi_array_of(PHI_MEMORY_HOST, PHI_I32, gpu_dummy_pointer(), words, 1);
    return work->operation == PHI_OP_UPLOAD ? gpu_copy(dry, device, host)
                                            : gpu_copy(dry, host, device);
}

static phi_status run_pass(phi_backend *dry, const phi_work *work)
{
    const phi_rows rows = rows_of(dry, work->x);
    const phi_row_function function = {.loss.form = work->loss, .targets = gpu_dummy_pointer()};
    const int64_t n = rows.count, d = rows.x.columns, k = work->vectors;
    const phi_type arithmetic = work->arithmetic;
    phi_fault fault;
    switch (work->operation) {
    case PHI_OP_FIND_FAULT: return gpu_find_fault(dry, &rows.x, false, &fault);
    case PHI_OP_INDEX_ROWS: return gpu_index_rows(dry, &rows.x, rows.cells, gpu_dummy_pointer());
    case PHI_OP_MOMENTS: return gpu_moments(dry, &rows, NULL, doubles(d, PHI_MOMENTS));
    case PHI_OP_RISK:
        return gpu_risk(dry, &rows, &function, doubles(d + 1, k), arithmetic, true, false,
                        doubles(d + PHI_EXTRA_SUMS, k), phi_no_array());
    case PHI_OP_SCORES: return gpu_scores(dry, &rows, doubles(d + 1, k), arithmetic, doubles(n, k));
    case PHI_OP_ADJOINT:
        return gpu_adjoint(dry, &rows, doubles(n, k), arithmetic, doubles(d + 1, k));
    case PHI_OP_GRAM:
        return gpu_gram(dry, &rows, NULL, k > 0 ? doubles(n, k) : phi_no_array(), arithmetic,
                        doubles(d + 1 + k, d + 1 + k));
    case PHI_OP_GATHER: return gpu_gather(dry, &rows, array_of(arithmetic, n, d));
    default: return PHI_ERROR_UNSUPPORTED;
    }
}

static phi_status run_on_scores(phi_backend *dry, const phi_work *work)
{
    double *values = gpu_dummy_pointer();
    const phi_row_function function = {.loss.form = work->loss, .targets = values};
    const phi_array block = doubles(work->x.rows, phi_max(work->vectors, 1)), none = phi_no_array();
    const phi_softmax_dual dual = {.shrink = 1};
    int64_t selected = 0;
    switch (work->operation) {
    case PHI_OP_ROW_MAP:
        return gpu_block_map(dry, &function, block, none, block, none, block, none);
    case PHI_OP_LINE_PROBE: return gpu_block_probe(dry, &function, block, block, NULL, NULL);
    case PHI_OP_DUAL_SUMS:
        return work->loss == PHI_FORM_SOFTMAX
                   ? gpu_softmax_dual_sums(dry, &function, block, &dual, none, block, NULL)
                   : gpu_block_dual_sums(dry, &function, block, block, NULL, block, none, NULL);
    default: return gpu_select(dry, values, block.rows, gpu_dummy_pointer(), &selected);
    }
}

static phi_status run_kernel(phi_backend *dry, const phi_work *work)
{
    const phi_kernel_function kernel = {.kind = work->kernel, .degree = 3, .gamma = 1};
    phi_shape other_shape = work->x;
    other_shape.rows = work->others;
    const phi_rows left = rows_of(dry, work->x), others = rows_of(dry, other_shape);
    const phi_rows *right = work->symmetric ? &left : &others;
    const int64_t n = left.count, m = right->count, k = work->vectors;
    const phi_type arithmetic = work->arithmetic;
    switch (work->operation) {
    case PHI_OP_KERNEL_TILE:
        return gpu_kernel_tile(dry, &kernel, &left, right, work->symmetric,
                               array_of(arithmetic, n, m));
    case PHI_OP_KERNEL_DIAGONAL: return gpu_kernel_diagonal(dry, &kernel, &left, doubles(n, 1));
    case PHI_OP_KERNEL_PRODUCT:
        return gpu_kernel_product(dry, &kernel, &left, right, doubles(m, k), arithmetic,
                                  doubles(n, k));
    default:
        return gpu_kernel_normal(dry, &kernel, &left, right, NULL, doubles(m + 1, k),
                                 phi_no_array(), arithmetic, doubles(m + 1, k), phi_no_array());
    }
}

static phi_status run_on_dual(phi_backend *dry, const phi_work *work)
{
    const int64_t n = work->x.rows;
    const phi_dual_problem problem = {.loss.form = work->loss, .has_intercept = true, .count = n};
    const phi_pair_goal goal = {.aim = problem.loss, .runs = work->vectors};
    phi_dual_survey survey;
    phi_pair_result result;
    switch (work->operation) {
    case PHI_OP_DUAL_SURVEY: return gpu_dual_survey(dry, &problem, NULL, &survey);
    case PHI_OP_WORKING_SET:
        return gpu_working_set(dry, &problem, n, true, 0, gpu_dummy_pointer(), gpu_dummy_pointer());
    default:
        return gpu_pair_steps(dry, &problem, doubles(n, n), &goal, gpu_dummy_pointer(), &result);
    }
}

static phi_status run_algebra(phi_backend *dry, const phi_work *work)
{
    const phi_type type = work->arithmetic;
    const int64_t m = work->x.rows, n = work->x.columns, k = work->vectors;
    const phi_array a = array_of(type, m, n), b = array_of(type, n, k), out = array_of(type, m, k);
    bool factored = false;
    switch (work->operation) {
    case PHI_OP_ELEMENTWISE: return gpu_combine(dry, a, 1, a, 1, a);
    case PHI_OP_DOTS: return gpu_dots(dry, doubles(1, n), a, a);
    case PHI_OP_GEMM: return gpu_gemm(dry, out, 1, a, b, 0);
    case PHI_OP_SYRK: return gpu_syrk(dry, array_of(type, m, m), 1, a, 0);
    case PHI_OP_SYMM: return gpu_symm(dry, out, 1, a, b, 0);
    case PHI_OP_CHOLESKY: return gpu_cholesky(dry, a, &factored);
    case PHI_OP_SOLVE_TRIANGULAR: return gpu_solve_triangular(dry, a, false, b);
    case PHI_OP_CHOLESKY_EACH: return gpu_cholesky_each(dry, array_of(type, m, m * k), NULL);
    case PHI_OP_SOLVE_EACH: return gpu_solve_each(dry, a, gpu_dummy_pointer(), doubles(m, k));
    case PHI_OP_QR: return gpu_qr(dry, a);
    case PHI_OP_EIGEN: return gpu_eigen(dry, a, doubles(m, 1));
    case PHI_OP_SVD: return gpu_svd(dry, a, a, doubles(n, 1), doubles(n, n));
    default: return PHI_ERROR_UNSUPPORTED;
    }
}

/* Dispatch on the operation's family. */
static phi_status run(phi_backend *dry, const phi_work *work)
{
    switch (work->operation) {
    case PHI_OP_UPLOAD:
    case PHI_OP_DOWNLOAD: return run_copy(dry, work);
    case PHI_OP_FIND_FAULT:
    case PHI_OP_INDEX_ROWS:
    case PHI_OP_MOMENTS:
    case PHI_OP_RISK:
    case PHI_OP_SCORES:
    case PHI_OP_ADJOINT:
    case PHI_OP_GRAM:
    case PHI_OP_GATHER: return run_pass(dry, work);
    case PHI_OP_ROW_MAP:
    case PHI_OP_LINE_PROBE:
    case PHI_OP_DUAL_SUMS:
    case PHI_OP_SELECT: return run_on_scores(dry, work);
    case PHI_OP_KERNEL_TILE:
    case PHI_OP_KERNEL_DIAGONAL:
    case PHI_OP_KERNEL_PRODUCT:
    case PHI_OP_KERNEL_NORMAL: return run_kernel(dry, work);
    case PHI_OP_DUAL_SURVEY:
    case PHI_OP_WORKING_SET:
    case PHI_OP_PAIR_STEPS: return run_on_dual(dry, work);
    default: return run_algebra(dry, work);
    }
}

/* Pricing must not overwrite the thread's error message. */
static void keep_message(const char *format, ...)
{
    (void)format;
}

/* The memory in use during a dry run. Only QR and eigenvectors choose their method by it. */
static int64_t planned_use(const phi_backend *backend, const phi_work *work)
{
    if (work->operation != PHI_OP_QR && work->operation != PHI_OP_EIGEN) return 0;
    const double used = (double)(backend->memory_used - backend->scratch_used) + work->held;
    return (int64_t)fmin(used, (double)(backend->memory_limit - phi_scratch_limit(backend)));
}

phi_price gpu_price(const phi_backend *backend, const phi_work *work)
{
    phi_price price = {0};
    gpu_state gpu = *gpu_of(backend);
    gpu.dry_run = &price;
    gpu.ring.used = 0;
    memset(gpu.scratch, 0, sizeof gpu.scratch);
    phi_backend dry = *backend;
    dry.ops = &gpu_operations;
    dry.state = &gpu;
    dry.scratch_used = 0;
    dry.memory_used = planned_use(backend, work);
    dry.set_message = keep_message;
    dry.suggest = NULL;
    if (run(&dry, work) != PHI_OK || isinf(price.seconds))
        return (phi_price){.workspace = INFINITY, .seconds = INFINITY};
    /* Scratch space passes its limit only where the least piece of work is larger. */
    price.workspace += (double)phi_max(dry.scratch_used - phi_scratch_limit(backend), 0);
    return price;
}
