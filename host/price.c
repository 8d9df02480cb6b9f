/* The cost model of the CPU backend:
 *
 *     seconds = max(flops / (efficiency * nominal rate), bytes / bandwidth) + call overhead
 */
#include "host/gram.h"
#include "host/kernel_tiles.h"
#include "host/panels.h"

#include <math.h>

/* Efficiencies, as fractions of the nominal rate. */
static const double gram_efficiency = 0.6;   /* it packs and shifts the rows too */
static const double lapack_efficiency = 0.6; /* half of a reduction is matrix-vector products */
/* The order at which Cholesky reaches half the rate, its panels being serial. */
static const double half_rate_order = 600;
/* An indexed load or store does not stream: it costs as much as reading so many bytes. */
static const double indexed_bytes = 24;
/* The flops of one kernel function or smooth loss, and of one piecewise quadratic loss. */
static const double transcendental_flops = 60, piecewise_flops = 15;

/* Equivalent flops of: packing a cell; a kernel value from norms and products; one from an inverted
 * index; and each column that two sparse rows share. */
static const double packing_flops = 24, gemm_value_flops = 80, sparse_value_flops = 120,
                    shared_cell_flops = 30;

typedef struct op_cost {
    double flops, bytes;
    double efficiency; /* 0 for 1 */
    double workspace;
} op_cost;

static double loss_flops(const phi_work *work)
{
    const bool piecewise = work->loss == PHI_FORM_KINKED || work->loss == PHI_FORM_QUADRATIC;
    return piecewise ? piecewise_flops : transcendental_flops;
}

/* One read of dense rows serves all the vectors. CSR rows index a few vectors in turn, and more by
 * groups, which saves about half. */
static op_cost pass_cost(const phi_work *work, double flops_a_cell, double flops_a_row)
{
    const double cells = phi_shape_cells(work->x), rows = (double)work->x.rows;
    const double vectors = (double)phi_max(work->vectors, 1);
    const double indexed = work->vectors >= PHI_MIN_PANEL_COLUMNS ? fmax(vectors / 2, 3) : vectors;
    const double bytes = work->x.layout == PHI_CSR
                             ? indexed * indexed_bytes * (cells + rows + (double)work->x.columns)
                             : phi_shape_bytes(work->x) + vectors * rows * sizeof(double);
    return (op_cost){.flops = vectors * (flops_a_cell * cells + flops_a_row * rows),
                     .bytes = bytes};
}

/* The softmax cannot take its vectors a few at a time. */
static op_cost risk_cost(const phi_backend *backend, const phi_work *work)
{
    op_cost cost = pass_cost(work, 4, loss_flops(work));
    if (work->loss == PHI_FORM_SOFTMAX)
        cost.workspace = fmax(
            phi_block_pass_bytes(work->x, work->vectors) - (double)phi_scratch_limit(backend), 0);
    return cost;
}

/* Rows come in random order, so each waits for memory. */
static op_cost sweep_cost(const phi_work *work)
{
    const double visit_bytes = 700;
    op_cost cost = pass_cost(work, 4, loss_flops(work));
    cost.bytes += visit_bytes * (double)work->x.rows;
    return cost;
}

static op_cost dense_gram_row(double order)
{
    return (op_cost){.flops = order * (order + packing_flops), .efficiency = gram_efficiency};
}

/* Each product is a scattered update of the triangle, which slows as that outgrows the caches. It
 * is always float64. */
static op_cost sparse_gram_row(double entries, double order)
{
    const double cached_efficiency = 0.04, cached_order = 500, max_slowdown = 5;
    return (op_cost){.flops = entries * entries,
                     .efficiency =
                         cached_efficiency / fmin(fmax(order / cached_order, 1), max_slowdown)};
}

bool phi_gram_stays_sparse(phi_type arithmetic, double entries, double order)
{
    const op_cost sparse = sparse_gram_row(entries, order), dense = dense_gram_row(order);
    return entries < order && sparse.flops / sparse.efficiency <
                                  dense.flops / dense.efficiency / (arithmetic == PHI_F32 ? 2 : 1);
}

static op_cost gram_row_cost(phi_type arithmetic, double entries, double order)
{
    return phi_gram_stays_sparse(arithmetic, entries, order) ? sparse_gram_row(entries, order)
                                                             : dense_gram_row(order);
}

static double gram_order(const phi_work *work)
{
    return (double)(work->x.columns + 1 + work->vectors);
}

static double gram_entries(const phi_work *work)
{
    const bool sparse = work->x.layout == PHI_CSR;
    return sparse ? work->x.cells_a_row + (double)(1 + work->vectors) : gram_order(work);
}

static op_cost gram_cost(const phi_work *work)
{
    const double order = gram_order(work), rows = (double)work->x.rows;
    op_cost cost = gram_row_cost(work->arithmetic, gram_entries(work), order);
    cost.flops *= rows;
    cost.bytes = phi_shape_bytes(work->x) + order * order * sizeof(double);
    return cost;
}

static phi_tile_method tile_method(const phi_work *work)
{
    return phi_tile_method_for(phi_kernel_measure(work->kernel), work->x, work->x);
}

/* The flops of one kernel value. Loads and subtractions count as the flops that take as long. */
static double value_flops(phi_tile_method method, phi_measure measure, phi_shape x)
{
    const double d = (double)x.columns, cells = x.cells_a_row;
    switch (method) {
    case PHI_TILE_GEMM: return 2 * d + gemm_value_flops;
    case PHI_TILE_DIRECT:
        return (measure == PHI_DOT_PRODUCT ? 2.5 : 4.5) * d + transcendental_flops;
    case PHI_TILE_MIXED: return (measure == PHI_L1_DISTANCE ? 8 : 4) * cells + gemm_value_flops;
    /* Rows share more columns than they would by chance, since some columns are common. */
    default: return sparse_value_flops + shared_cell_flops * cells * fmax(cells / d, 0.1);
    }
}

/* Of a value's product with each vector. */
static double product_flops(int64_t vectors)
{
    return (vectors >= PHI_TILE_GEMM_COLUMNS ? 2.5 : 6) * (double)vectors;
}

/* The bytes by which the smallest tile exceeds the scratch limit: a panel, a row block and the
 * centre. An inverted index takes a range for each column instead. */
static double tile_workspace(const phi_backend *backend, const phi_work *work)
{
    const double panel = (double)phi_host_simd(backend, PHI_F64)->panel,
                 d = (double)work->x.columns;
    const double rows = panel + PHI_TILE_ROWS + 3;
    const double cells =
        tile_method(work) == PHI_TILE_SPARSE ? 3 * d + 2 * rows * work->x.cells_a_row : rows * d;
    return fmax((cells + rows * panel) * sizeof(double) - (double)phi_scratch_limit(backend), 0);
}

static op_cost kernel_cost(const phi_backend *backend, const phi_work *work, double products)
{
    const phi_tile_method method = tile_method(work);
    const double pairs = (double)work->x.rows * (double)work->others;
    const double values = work->symmetric ? pairs / 2 : pairs;
    const double stored = products > 0 ? 0 : values * (double)phi_type_bytes(work->arithmetic);
    const double packed =
        (double)(work->x.rows + work->others) *
        (method == PHI_TILE_SPARSE ? work->x.cells_a_row : (double)work->x.columns);
    return (op_cost){.flops =
                         values * value_flops(method, phi_kernel_measure(work->kernel), work->x) +
                         pairs * products * product_flops(work->vectors) + packed * packing_flops,
                     .bytes = phi_shape_bytes(work->x) + 2 * stored,
                     .workspace = tile_workspace(backend, work)};
}

/* These are bound by branches and searches. Their time is given as equivalent bytes for each
 * row. */
static op_cost dual_cost(const phi_work *work)
{
    const double survey_bytes = 100, key_bytes = 250, step_bytes = 30;
    const double rows = (double)work->x.rows, steps = PHI_PAIR_RUN * (double)work->vectors;
    switch (work->operation) {
    case PHI_OP_DUAL_SURVEY:
        return (op_cost){.flops = rows * loss_flops(work), .bytes = rows * survey_bytes};
    case PHI_OP_WORKING_SET:
        return (op_cost){.flops = rows * loss_flops(work), .bytes = rows * key_bytes};
    default:
        return (op_cost){.flops = rows * steps * piecewise_flops,
                         .bytes = rows * steps * step_bytes};
    }
}

static op_cost algebra_cost(const phi_backend *backend, const phi_work *work)
{
    const double m = (double)work->x.rows, n = (double)work->x.columns, k = (double)work->vectors;
    const double cell = (double)phi_type_bytes(work->arithmetic), bytes = m * n * cell;
    switch (work->operation) {
    case PHI_OP_ELEMENTWISE: return (op_cost){.flops = 3 * m * n, .bytes = 3 * bytes};
    case PHI_OP_DOTS: return (op_cost){.flops = 2 * m * n, .bytes = 2 * bytes};
    case PHI_OP_GEMM: return (op_cost){.flops = 2 * m * n * k, .bytes = bytes + (m + n) * k * cell};
    case PHI_OP_SYRK: return (op_cost){.flops = m * m * n, .bytes = bytes + m * m * cell / 2};
    case PHI_OP_SYMM:
        return (op_cost){.flops = 2 * m * m * k, .bytes = bytes / 2 + 2 * m * k * cell};
    case PHI_OP_SOLVE_TRIANGULAR:
        return (op_cost){.flops = m * m * k, .bytes = bytes / 2 + 2 * m * k * cell};
    case PHI_OP_CHOLESKY:
        return (op_cost){phi_cholesky_flops(m), bytes, m / (m + half_rate_order), 0};
    case PHI_OP_CHOLESKY_EACH:
        return (op_cost){k * phi_cholesky_flops(m), k * bytes, m / (m + half_rate_order), 0};
    case PHI_OP_SOLVE_EACH: return (op_cost){.flops = 2 * m * m * k, .bytes = k * bytes};
    case PHI_OP_QR:
        return (op_cost){phi_qr_flops(m, n), bytes, lapack_efficiency,
                         phi_lapack_workspace(backend, work)};
    case PHI_OP_EIGEN:
        return (op_cost){phi_eigen_flops(m), bytes, lapack_efficiency,
                         phi_lapack_workspace(backend, work)};
    default:
        return (op_cost){phi_svd_flops(m, n), bytes, lapack_efficiency,
                         phi_lapack_workspace(backend, work)};
    }
}

static op_cost cost_of(const phi_backend *backend, const phi_work *work)
{
    const double rows = (double)work->x.rows, row_values = 4 * rows * sizeof(double);
    switch (work->operation) {
    case PHI_OP_UPLOAD:
    case PHI_OP_DOWNLOAD:
    case PHI_OP_INDEX_ROWS: return (op_cost){0};
    case PHI_OP_FIND_FAULT: return (op_cost){.bytes = phi_shape_bytes(work->x)};
    case PHI_OP_MOMENTS: return pass_cost(work, 5, 0);
    case PHI_OP_RISK: return risk_cost(backend, work);
    case PHI_OP_DUAL_SWEEP: return sweep_cost(work);
    case PHI_OP_SCORES:
    case PHI_OP_ADJOINT:
    case PHI_OP_KERNEL_DIAGONAL: return pass_cost(work, 2, 0);
    case PHI_OP_GRAM: return gram_cost(work);
    case PHI_OP_GATHER:
        return (op_cost){.bytes =
                             phi_shape_bytes(work->x) +
                             rows * (double)(work->x.columns * phi_type_bytes(work->arithmetic))};
    case PHI_OP_ROW_MAP:
    case PHI_OP_LINE_PROBE:
    case PHI_OP_DUAL_SUMS:
        return (op_cost){.flops = rows * loss_flops(work) * (double)phi_max(work->vectors, 1),
                         .bytes = row_values * (double)phi_max(work->vectors, 1)};
    case PHI_OP_SELECT: return (op_cost){.bytes = row_values / 2};
    case PHI_OP_KERNEL_TILE: return kernel_cost(backend, work, 0);
    case PHI_OP_KERNEL_PRODUCT: return kernel_cost(backend, work, 1);
    case PHI_OP_KERNEL_NORMAL: return kernel_cost(backend, work, 2);
    case PHI_OP_DUAL_SURVEY:
    case PHI_OP_WORKING_SET:
    case PHI_OP_PAIR_STEPS: return dual_cost(work);
    default: return algebra_cost(backend, work);
    }
}

/* A few vectors, or CSR rows, are bound by memory, and stay in float64. */
static bool runs_in_float32(const phi_work *work)
{
    if (work->arithmetic != PHI_F32) return false;
    switch (work->operation) {
    case PHI_OP_SCORES:
    case PHI_OP_ADJOINT: return work->x.layout != PHI_CSR && work->vectors >= PHI_MIN_PANEL_COLUMNS;
    case PHI_OP_GRAM: return !phi_gram_stays_sparse(PHI_F32, gram_entries(work), gram_order(work));
    case PHI_OP_KERNEL_TILE:
    case PHI_OP_KERNEL_PRODUCT:
    case PHI_OP_KERNEL_NORMAL: return !phi_suits_sparse_tiles(work->x);
    default: return true;
    }
}

static double seconds_of(const phi_traits *traits, op_cost cost, bool is_f32)
{
    const double rate = (is_f32 ? traits->f32_flops : traits->f64_flops) *
                        (cost.efficiency > 0 ? cost.efficiency : 1);
    return fmax(cost.flops / rate, cost.bytes / traits->bytes_per_second);
}

double phi_gram_row_seconds(const phi_backend *backend, phi_type arithmetic, double entries,
                            double order)
{
    return seconds_of(&backend->traits, gram_row_cost(arithmetic, entries, order),
                      arithmetic == PHI_F32);
}

double phi_value_seconds(const phi_backend *backend, const phi_kernel_tiles *plan, int64_t vectors)
{
    const op_cost cost = {
        .flops = value_flops(plan->method, plan->measure, phi_host_shape(&plan->rows)) +
                 product_flops(vectors)};
    return seconds_of(&backend->traits, cost, plan->type == PHI_F32);
}

phi_price phi_host_price(const phi_backend *backend, const phi_work *work)
{
    const phi_traits *traits = &backend->traits;
    const op_cost cost = cost_of(backend, work);
    const bool is_f32 = runs_in_float32(work);
    /* Coordinate descent, and the work on a kernel machine's dual, run on one thread. */
    const bool serial =
        work->operation == PHI_OP_DUAL_SWEEP ||
        (work->operation >= PHI_OP_DUAL_SURVEY && work->operation <= PHI_OP_PAIR_STEPS);
    const double slowdown = serial ? (double)traits->threads : 1;
    const double busy = slowdown * seconds_of(traits, cost, is_f32);
    return (phi_price){.f32_flops = is_f32 ? cost.flops : 0,
                       .f64_flops = is_f32 ? 0 : cost.flops,
                       .bytes_read = cost.bytes,
                       .workspace = cost.workspace,
                       .seconds = isinf(cost.workspace) ? INFINITY : traits->call_seconds + busy};
}
