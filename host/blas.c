/* Dense products and triangular solves, by OpenBLAS. */
#include "host/host.h"

#include <cblas.h>
#include <limits.h>

/* Call the routine for the type. The arguments convert to float where it is float32. */
#define BLAS(type, routine, ...)                                                                   \
    do {                                                                                           \
        if ((type) == PHI_F32) {                                                                   \
            typedef float number __attribute__((unused));                                          \
            cblas_s##routine(CblasColMajor, __VA_ARGS__);                                          \
        } else {                                                                                   \
            typedef double number __attribute__((unused));                                         \
            cblas_d##routine(CblasColMajor, __VA_ARGS__);                                          \
        }                                                                                          \
    } while (0)

static int leading(phi_array a)
{
    return (int)phi_blas_view_of(a).leading;
}

static bool is_transposed(phi_array a)
{
    return phi_blas_view_of(a).transposed;
}

static enum CBLAS_TRANSPOSE transposition(bool transposed)
{
    return transposed ? CblasTrans : CblasNoTrans;
}

static int vector_step(phi_array column)
{
    return column.rows > 1 ? (int)column.row_step : 1;
}

phi_status phi_check_blas_size(phi_backend *backend, phi_array a)
{
    const int64_t largest = phi_max(phi_max(a.rows, a.columns), phi_blas_view_of(a).leading);
    if (largest <= INT_MAX) return PHI_OK;
    backend->set_message("a matrix has a side of %lld, and BLAS takes at most %d",
                         (long long)largest, INT_MAX);
    return PHI_ERROR_UNSUPPORTED;
}

static phi_status check_sizes(phi_backend *backend, phi_array out, phi_array a, phi_array b)
{
    PHI_TRY(phi_check_blas_size(backend, out));
    PHI_TRY(phi_check_blas_size(backend, a));
    return phi_check_blas_size(backend, b);
}

/* OpenBLAS's threads meet many times in a call, so they pay off later than ours. */
phi_blas_call phi_begin_algebra(const phi_backend *backend, phi_type type, double flops)
{
    const double flops_per_cycle = 16, meetings = 16;
    const double cycles = flops / flops_per_cycle / meetings;
    const bool threaded = phi_parts_for(backend, cycles) > 1, brief = cycles < 2500;
    /* Always all or one: OpenBLAS reallocates its buffers whenever the count changes. */
    const int threads = threaded ? (int)phi_min(backend->traits.threads, PHI_MAX_PARTS) : 1;
    return phi_begin_blas(threads, type == PHI_F32 && !brief);
}

/* Of a product with a matrix of this shape, where reading it costs as much as several columns. */
static double product_flops(phi_array a, int64_t columns)
{
    const int64_t reading = 16;
    return 2 * (double)a.rows * (double)a.columns * (double)(columns + reading);
}

static void gemv(phi_array out, double alpha, phi_array a, phi_array b, double beta)
{
    const phi_array stored = is_transposed(a) ? phi_transposed(a) : a;
    BLAS(out.type, gemv, transposition(is_transposed(a)), (int)stored.rows, (int)stored.columns,
         (number)alpha, a.values, leading(a), b.values, vector_step(b), (number)beta, out.values,
         vector_step(out));
}

static void gemm(phi_array out, double alpha, phi_array a, phi_array b, double beta)
{
    if (out.rows == 0 || out.columns == 0) return;
    if (out.columns > 1 && (out.rows == 1 || is_transposed(out))) {
        const phi_array first = phi_transposed(b);
        out = phi_transposed(out);
        b = phi_transposed(a);
        a = first;
    }
    if (out.columns == 1 && a.columns > 0) {
        gemv(out, alpha, a, b, beta);
    } else if (is_transposed(out)) {
        for (int64_t i = 0; i < out.rows; i++)
            phi_set_element(out, i, 0, beta == 0 ? 0 : beta * phi_element(out, i, 0));
    } else {
        BLAS(out.type, gemm, transposition(is_transposed(a)), transposition(is_transposed(b)),
             (int)out.rows, (int)out.columns, (int)a.columns, (number)alpha, a.values, leading(a),
             b.values, leading(b), (number)beta, out.values, leading(out));
    }
}

void phi_blas_product(const phi_product *product)
{
    const phi_array out = product->out, a = product->a;
    const int64_t top = product->lower ? out.columns : 0;
    if (top > 0)
        BLAS(out.type, syrk, CblasLower, transposition(is_transposed(a)), (int)top, (int)a.columns,
             (number)product->alpha, a.values, leading(a), (number)product->beta, out.values,
             leading(out));
    gemm(phi_row_range(out, top, out.rows - top), product->alpha,
         phi_row_range(a, top, out.rows - top), product->b, product->beta);
}

phi_status phi_multiply_by_blas(phi_backend *backend, const phi_product *product)
{
    const phi_array out = product->out;
    PHI_TRY(check_sizes(backend, out, product->a, product->b));
    const double flops = out.rows >= out.columns
                             ? product_flops(product->a, out.columns / (product->lower ? 2 : 1))
                             : product_flops(product->b, out.rows);
    const phi_blas_call call = phi_begin_algebra(backend, out.type, flops);
    phi_blas_product(product);
    phi_end_blas(call);
    return PHI_OK;
}

phi_status phi_symm_by_blas(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                            phi_array b, double beta)
{
    enum { FEW_COLUMNS = 3 }; /* symm packs the matrix, which costs more than reading it thrice */
    PHI_TRY(check_sizes(backend, out, symmetric, b));
    const phi_blas_call call =
        phi_begin_algebra(backend, out.type, product_flops(symmetric, out.columns));
    if (out.columns > FEW_COLUMNS) {
        BLAS(out.type, symm, CblasLeft, CblasLower, (int)out.rows, (int)out.columns, (number)alpha,
             symmetric.values, leading(symmetric), b.values, leading(b), (number)beta, out.values,
             leading(out));
    } else {
        for (int64_t j = 0; j < out.columns; j++)
            BLAS(out.type, symv, CblasLower, (int)out.rows, (number)alpha, symmetric.values,
                 leading(symmetric), phi_column(b, j).values, 1, (number)beta,
                 phi_column(out, j).values, 1);
    }
    phi_end_blas(call);
    return PHI_OK;
}

phi_status phi_solve_by_blas(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    PHI_TRY(check_sizes(backend, b, lower, lower));
    if (b.rows == 0 || b.columns == 0) return PHI_OK;
    const phi_blas_call call =
        phi_begin_algebra(backend, b.type, product_flops(lower, b.columns) / 2);
    if (b.columns == 1) {
        BLAS(b.type, trsv, CblasLower, transposition(transposed), CblasNonUnit, (int)b.rows,
             lower.values, leading(lower), b.values, vector_step(b));
    } else {
        /* A row-major b is solved from the right, as its transpose. */
        const bool right = is_transposed(b);
        const phi_array stored = right ? phi_transposed(b) : b;
        BLAS(b.type, trsm, right ? CblasRight : CblasLeft, CblasLower,
             transposition(transposed != right), CblasNonUnit, (int)stored.rows,
             (int)stored.columns, (number)1, lower.values, leading(lower), b.values, leading(b));
    }
    phi_end_blas(call);
    return PHI_OK;
}
