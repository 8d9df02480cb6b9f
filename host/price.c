/* What the CPU backend's operations cost: the longer of their arithmetic, at a share of the nominal
 * rate, and their traffic with memory. */
#include "host/host.h"

#include <math.h>

/* Shares of the nominal rate. */
static const double gram_efficiency = 0.6;   /* it packs and shifts the rows too */
static const double lapack_efficiency = 0.6; /* half of a reduction is matrix-vector products */
/* The order at which Cholesky reaches half the rate, its panels being serial. */
static const double half_rate_order = 600;
/* An indexed load or store does not stream: it costs as much as reading so many bytes. */
static const double indexed_bytes = 24;
/* A product of two cells in a sparse Gram matrix, likewise. */
static const double sparse_product_bytes = 6;
/* Of a kernel's function or a smooth loss, and of a piecewise quadratic loss. */
static const double transcendental_flops = 60, piecewise_flops = 15;

typedef struct load {
    double flops, bytes;
    double efficiency; /* 0 for 1 */
    double workspace;
} load;

static double loss_flops(const phi_work *work)
{
    const bool piecewise = work->loss == PHI_FORM_KINKED || work->loss == PHI_FORM_QUADRATIC;
    return piecewise ? piecewise_flops : transcendental_flops;
}

/* One read of dense rows serves all the vectors. CSR rows index each vector in turn. */
static load pass_load(const phi_work *work, double flops_a_cell, double flops_a_row)
{
    const double cells = phi_shape_cells(work->x), rows = (double)work->x.rows;
    const double vectors = (double)phi_max(work->vectors, 1);
    const double bytes = work->x.layout == PHI_CSR
                             ? vectors * indexed_bytes * (cells + rows + (double)work->x.columns)
                             : phi_shape_bytes(work->x) + vectors * rows * sizeof(double);
    return (load){.flops = vectors * (flops_a_cell * cells + flops_a_row * rows), .bytes = bytes};
}

static load gram_load(const phi_work *work)
{
    const bool sparse = work->x.layout == PHI_CSR;
    const double width =
        (sparse ? work->x.cells_a_row : (double)work->x.columns) + 1 + (double)work->vectors;
    const double products = (double)work->x.rows * width * width;
    return (load){.flops = products,
                  .bytes =
                      phi_shape_bytes(work->x) + (sparse ? sparse_product_bytes * products : 0),
                  .efficiency = gram_efficiency};
}

static load kernel_load(const phi_work *work, double products)
{
    const double cells = phi_shape_cells(work->x) / (double)phi_max(work->x.rows, 1);
    const double pairs = (double)work->x.rows * (double)work->others;
    const double values = work->symmetric ? pairs / 2 : pairs;
    const double stored = products > 0 ? 0 : values * (double)phi_type_bytes(work->arithmetic);
    return (load){.flops = values * (2 * cells + transcendental_flops) +
                           2 * pairs * products * (double)work->vectors,
                  .bytes = phi_shape_bytes(work->x) + stored};
}

static load algebra_load(const phi_backend *backend, const phi_work *work)
{
    const double m = (double)work->x.rows, n = (double)work->x.columns, k = (double)work->vectors;
    const double cell = (double)phi_type_bytes(work->arithmetic), bytes = m * n * cell;
    switch (work->operation) {
    case PHI_OP_ELEMENTWISE: return (load){.flops = 3 * m * n, .bytes = 3 * bytes};
    case PHI_OP_DOTS: return (load){.flops = 2 * m * n, .bytes = 2 * bytes};
    case PHI_OP_GEMM: return (load){.flops = 2 * m * n * k, .bytes = bytes + (m + n) * k * cell};
    case PHI_OP_SYRK: return (load){.flops = m * m * n, .bytes = bytes + m * m * cell / 2};
    case PHI_OP_SYMM: return (load){.flops = 2 * m * m * k, .bytes = bytes / 2 + 2 * m * k * cell};
    case PHI_OP_SOLVE_TRIANGULAR:
        return (load){.flops = m * m * k, .bytes = bytes / 2 + 2 * m * k * cell};
    case PHI_OP_CHOLESKY: return (load){phi_cholesky_flops(m), bytes, m / (m + half_rate_order), 0};
    case PHI_OP_QR:
        return (load){phi_qr_flops(m, n), bytes, lapack_efficiency,
                      phi_lapack_workspace(backend, work)};
    case PHI_OP_EIGEN:
        return (load){phi_eigen_flops(m), bytes, lapack_efficiency,
                      phi_lapack_workspace(backend, work)};
    default:
        return (load){phi_svd_flops(m, n), bytes, lapack_efficiency,
                      phi_lapack_workspace(backend, work)};
    }
}

static load load_of(const phi_backend *backend, const phi_work *work)
{
    const double rows = (double)work->x.rows, row_values = 4 * rows * sizeof(double);
    switch (work->operation) {
    case PHI_OP_UPLOAD:
    case PHI_OP_DOWNLOAD:
    case PHI_OP_INDEX_ROWS: return (load){0};
    case PHI_OP_FIND_FAULT: return (load){.bytes = phi_shape_bytes(work->x)};
    case PHI_OP_MOMENTS: return pass_load(work, 5, 0);
    case PHI_OP_RISK:
    case PHI_OP_DUAL_SWEEP: return pass_load(work, 4, loss_flops(work));
    case PHI_OP_SCORES:
    case PHI_OP_ADJOINT:
    case PHI_OP_KERNEL_DIAGONAL: return pass_load(work, 2, 0);
    case PHI_OP_GRAM: return gram_load(work);
    case PHI_OP_GATHER:
        return (load){.bytes = phi_shape_bytes(work->x) +
                               rows * (double)(work->x.columns * phi_type_bytes(work->arithmetic))};
    case PHI_OP_ROW_MAP:
    case PHI_OP_LINE_PROBE:
    case PHI_OP_DUAL_SUMS:
        return (load){.flops = rows * loss_flops(work) * (double)phi_max(work->vectors, 1),
                      .bytes = row_values};
    case PHI_OP_SELECT: return (load){.bytes = row_values / 2};
    case PHI_OP_KERNEL_TILE: return kernel_load(work, 0);
    case PHI_OP_KERNEL_PRODUCT: return kernel_load(work, 1);
    case PHI_OP_KERNEL_NORMAL: return kernel_load(work, 2);
    default: return algebra_load(backend, work);
    }
}

/* A few vectors, or CSR rows, are bound by memory, and stay in float64. */
static bool runs_in_float32(const phi_work *work)
{
    const bool product = work->operation == PHI_OP_SCORES || work->operation == PHI_OP_ADJOINT;
    const bool by_panels = work->x.layout != PHI_CSR && work->vectors >= PHI_LEAST_PANEL_SIDE;
    return work->arithmetic == PHI_F32 && (!product || by_panels);
}

phi_price phi_host_price(const phi_backend *backend, const phi_work *work)
{
    const phi_traits *traits = &backend->traits;
    const load asked = load_of(backend, work);
    const bool narrow = runs_in_float32(work);
    const double rate = (narrow ? traits->f32_flops : traits->f64_flops) *
                        (asked.efficiency > 0 ? asked.efficiency : 1);
    /* Coordinate descent runs on one thread. */
    const double slowdown = work->operation == PHI_OP_DUAL_SWEEP ? (double)traits->threads : 1;
    const double busy = slowdown * fmax(asked.flops / rate, asked.bytes / traits->bytes_per_second);
    return (phi_price){.f32_flops = narrow ? asked.flops : 0,
                       .f64_flops = narrow ? 0 : asked.flops,
                       .bytes_read = asked.bytes,
                       .workspace = asked.workspace,
                       .seconds = isinf(asked.workspace) ? INFINITY : traits->call_seconds + busy};
}
