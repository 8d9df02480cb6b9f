/* Products and triangular solves by OpenBLAS, for what level3.c does not take. Each part makes one
 * serial call for its rows or columns. */
#include "host/host.h"

#include <cblas.h>
#include <limits.h>

/* Call the routine for the type. The arguments convert to float where it is float32. */
#define BLAS(type, routine, ...)                                                                   \
    do {                                                                                           \
        const phi_blas_call call = phi_begin_blas();                                               \
        if ((type) == PHI_F32) {                                                                   \
            typedef float number __attribute__((unused));                                          \
            cblas_s##routine(CblasColMajor, __VA_ARGS__);                                          \
        } else {                                                                                   \
            typedef double number __attribute__((unused));                                         \
            cblas_d##routine(CblasColMajor, __VA_ARGS__);                                          \
        }                                                                                          \
        phi_end_blas(call);                                                                        \
    } while (0)

/* Rows or columns for a part. Fewer would not fill OpenBLAS's register tiles. */
enum { MIN_SHARE = 4 };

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

phi_team phi_algebra_team(const phi_backend *backend, phi_type type, double flops, int64_t most)
{
    const double flops_per_cycle = type == PHI_F32 ? 32 : 16;
    const int parts = phi_parts_for(backend, flops / flops_per_cycle);
    return (phi_team){.parts = (int)phi_max(phi_min(parts, most), 1),
                      .flush_subnormals = type == PHI_F32};
}

/* The cost in flops of a product with `a`. Reading it costs as much as three more columns. */
static double product_flops(phi_array a, int64_t columns)
{
    const int64_t reading = 3;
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

/* For a solve, `a` is the triangle and `out` the right sides. */
typedef struct blas_job {
    phi_team team;
    phi_product product;
    bool transposed;
} blas_job;

static phi_array own_columns(const phi_team *team, int part, phi_array a)
{
    const phi_range share = phi_share_of(team, part, a.columns);
    return phi_column_range(a, share.first, share.end - share.first);
}

static phi_array own_rows(const phi_team *team, int part, phi_array a)
{
    return phi_transposed(own_columns(team, part, phi_transposed(a)));
}

static void multiply_share(void *argument, int part)
{
    const blas_job *job = argument;
    phi_product own = job->product;
    if (own.lower) {
        const phi_range share = phi_lower_share_of(&job->team, part, own.out.rows, own.out.columns);
        const int64_t rows = own.out.rows - share.first, columns = share.end - share.first;
        own.out = phi_block(own.out, share.first, share.first, rows, columns);
        own.a = phi_row_range(own.a, share.first, rows);
        own.b = phi_column_range(own.b, share.first, columns);
    } else if (own.out.rows >= own.out.columns) {
        own.out = own_rows(&job->team, part, own.out);
        own.a = own_rows(&job->team, part, own.a);
    } else {
        own.out = own_columns(&job->team, part, own.out);
        own.b = own_columns(&job->team, part, own.b);
    }
    phi_blas_product(&own);
}

phi_status phi_multiply_by_blas(phi_backend *backend, const phi_product *product)
{
    const phi_array out = product->out;
    PHI_TRY(check_sizes(backend, out, product->a, product->b));
    const double flops = out.rows >= out.columns
                             ? product_flops(product->a, out.columns / (product->lower ? 2 : 1))
                             : product_flops(product->b, out.rows);
    const int64_t most = phi_max(out.rows, out.columns) / MIN_SHARE;
    blas_job job = {phi_algebra_team(backend, out.type, flops, most), *product, false};
    phi_run_parts(&job.team, multiply_share, &job);
    return PHI_OK;
}

static void symm_share(void *argument, int part)
{
    const blas_job *job = argument;
    const phi_product *whole = &job->product;
    const phi_array out = own_columns(&job->team, part, whole->out);
    const phi_array b = own_columns(&job->team, part, whole->b);
    BLAS(out.type, symm, CblasLeft, CblasLower, (int)out.rows, (int)out.columns,
         (number)whole->alpha, whole->a.values, leading(whole->a), b.values, leading(b),
         (number)whole->beta, out.values, leading(out));
}

phi_status phi_symm_by_blas(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                            phi_array b, double beta)
{
    PHI_TRY(check_sizes(backend, out, symmetric, b));
    const double flops = product_flops(symmetric, out.columns);
    blas_job job = {phi_algebra_team(backend, out.type, flops, out.columns / MIN_SHARE),
                    {out, symmetric, b, alpha, beta, false},
                    false};
    phi_run_parts(&job.team, symm_share, &job);
    return PHI_OK;
}

static void solve_share(void *argument, int part)
{
    const blas_job *job = argument;
    const phi_array lower = job->product.a, b = own_columns(&job->team, part, job->product.out);
    if (b.columns == 1) {
        BLAS(b.type, trsv, CblasLower, transposition(job->transposed), CblasNonUnit, (int)b.rows,
             lower.values, leading(lower), b.values, vector_step(b));
        return;
    }
    /* A row-major b is solved from the right, as its transpose. */
    const bool right = is_transposed(b);
    const phi_array stored = right ? phi_transposed(b) : b;
    BLAS(b.type, trsm, right ? CblasRight : CblasLeft, CblasLower,
         transposition(job->transposed != right), CblasNonUnit, (int)stored.rows,
         (int)stored.columns, (number)1, lower.values, leading(lower), b.values, leading(b));
}

phi_status phi_solve_by_blas(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    PHI_TRY(check_sizes(backend, b, lower, lower));
    if (b.rows == 0 || b.columns == 0) return PHI_OK;
    const double flops = product_flops(lower, b.columns) / 2;
    blas_job job = {phi_algebra_team(backend, b.type, flops, b.columns / 2),
                    {.out = b, .a = lower},
                    transposed};
    phi_run_parts(&job.team, solve_share, &job);
    return PHI_OK;
}
