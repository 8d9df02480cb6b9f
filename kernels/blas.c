/* Matrix products and triangular solves, by cuBLAS. To cuBLAS a row-major array is the transpose
 * of a column-major one. Scalars stay on the host, which is a new handle's pointer mode. */
#include "kernels/operations.h"

#include <cublas_v2.h>
#include <stdlib.h>

static phi_status check(phi_backend *backend, cublasStatus_t status, const char *call)
{
    if (status == CUBLAS_STATUS_SUCCESS) return PHI_OK;
    gpu_report_library(backend, call, cublasGetStatusString(status));
    return status == CUBLAS_STATUS_ALLOC_FAILED ? PHI_ERROR_MEMORY : PHI_ERROR_DEVICE;
}

void gpu_close_blas(phi_backend *backend)
{
    gpu_state *gpu = gpu_of(backend);
    if (gpu->blas) (void)cublasDestroy(gpu->blas); /* nothing can be done about a failure */
    gpu->blas = NULL;
}

/* These variables let the default math mode emulate floating point, with errors that no certificate
 * allows for. The pedantic mode prevents that, but may give up float64 tensor cores, so it is used
 * only if one is set. */
static cublasMath_t math_mode(void)
{
    static const char *const variables[] = {"CUBLAS_EMULATE_DOUBLE_PRECISION",
                                            "CUBLAS_EMULATE_SINGLE_PRECISION",
                                            "NVIDIA_TF32_OVERRIDE"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        if (value && strcmp(value, "0") != 0) return CUBLAS_PEDANTIC_MATH;
    }
    return CUBLAS_DEFAULT_MATH;
}

static phi_status open_blas(phi_backend *backend, cublasHandle_t *handle)
{
    gpu_state *gpu = gpu_of(backend);
    *handle = gpu->blas;
    if (*handle) return PHI_OK;
    PHI_TRY(check(backend, cublasCreate(handle), "cublasCreate"));
    gpu->blas = *handle;
    phi_status status = check(backend, cublasSetStream(*handle, gpu->stream), "cublasSetStream");
    if (status == PHI_OK)
        status = check(backend, cublasSetMathMode(*handle, math_mode()), "cublasSetMathMode");
    if (status != PHI_OK) gpu_close_blas(backend);
    return status;
}

static cublasOperation_t operation(bool transposed)
{
    return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

static int64_t leading(phi_array a)
{
    return phi_blas_view_of(a).leading;
}

static bool is_row_major(phi_array a)
{
    return phi_blas_view_of(a).transposed;
}

static double cells_of(phi_array a)
{
    return (double)a.rows * (double)a.columns;
}

static bool counted(const phi_backend *backend, double flops, double input_bytes, phi_array out)
{
    return gpu_count_library_call(backend,
                                  gpu_work_of(out.type, flops, input_bytes + gpu_bytes_of(out)));
}

phi_status gpu_gemm(phi_backend *backend, phi_array out, double alpha, phi_array a, phi_array b,
                    double beta)
{
    if (gpu_is_empty(out)) return PHI_OK;
    if (a.columns == 0)
        return beta == 0 ? gpu_fill(backend, out, 0)
                         : gpu_combine(backend, out, beta, out, 0, phi_no_array());
    if (is_row_major(out)) { /* out' = b' a' */
        const phi_array first = phi_transposed(b);
        b = phi_transposed(a);
        a = first;
        out = phi_transposed(out);
    }
    if (counted(backend, 2 * (double)a.columns * cells_of(out), gpu_bytes_of(a) + gpu_bytes_of(b),
                out))
        return PHI_OK;
    cublasHandle_t blas;
    PHI_TRY(open_blas(backend, &blas));
    const cublasOperation_t on_a = operation(is_row_major(a)), on_b = operation(is_row_major(b));
    const float alpha_32 = (float)alpha, beta_32 = (float)beta;
    const cublasStatus_t status =
        out.type == PHI_F32
            ? cublasSgemm_64(blas, on_a, on_b, out.rows, out.columns, a.columns, &alpha_32,
                             a.values, leading(a), b.values, leading(b), &beta_32, out.values,
                             leading(out))
            : cublasDgemm_64(blas, on_a, on_b, out.rows, out.columns, a.columns, &alpha, a.values,
                             leading(a), b.values, leading(b), &beta, out.values, leading(out));
    return check(backend, status, "cuBLAS's gemm");
}

phi_status gpu_syrk(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta)
{
    if (gpu_is_empty(a)) return gpu_add_lower(backend, out, beta, phi_no_array());
    if (counted(backend, (double)a.columns * cells_of(out), gpu_bytes_of(a), out)) return PHI_OK;
    cublasHandle_t blas;
    PHI_TRY(open_blas(backend, &blas));
    const cublasOperation_t on_a = operation(is_row_major(a));
    const float alpha_32 = (float)alpha, beta_32 = (float)beta;
    const cublasStatus_t status =
        out.type == PHI_F32
            ? cublasSsyrk_64(blas, CUBLAS_FILL_MODE_LOWER, on_a, a.rows, a.columns, &alpha_32,
                             a.values, leading(a), &beta_32, out.values, leading(out))
            : cublasDsyrk_64(blas, CUBLAS_FILL_MODE_LOWER, on_a, a.rows, a.columns, &alpha,
                             a.values, leading(a), &beta, out.values, leading(out));
    return check(backend, status, "cuBLAS's syrk");
}

phi_status gpu_symm(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                    phi_array b, double beta)
{
    if (gpu_is_empty(out)) return PHI_OK;
    if (counted(backend, 2 * (double)out.rows * cells_of(out),
                gpu_bytes_of(symmetric) / 2 + gpu_bytes_of(b), out))
        return PHI_OK;
    cublasHandle_t blas;
    PHI_TRY(open_blas(backend, &blas));
    const float alpha_32 = (float)alpha, beta_32 = (float)beta;
    const cublasStatus_t status =
        out.type == PHI_F32
            ? cublasSsymm_64(blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, out.rows, out.columns,
                             &alpha_32, symmetric.values, leading(symmetric), b.values, leading(b),
                             &beta_32, out.values, leading(out))
            : cublasDsymm_64(blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, out.rows, out.columns,
                             &alpha, symmetric.values, leading(symmetric), b.values, leading(b),
                             &beta, out.values, leading(out));
    return check(backend, status, "cuBLAS's symm");
}

phi_status gpu_solve_triangular(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    if (gpu_is_empty(b)) return PHI_OK;
    if (counted(backend, (double)b.rows * cells_of(b), gpu_bytes_of(lower) / 2 + gpu_bytes_of(b),
                b))
        return PHI_OK;
    cublasHandle_t blas;
    PHI_TRY(open_blas(backend, &blas));
    /* For a row-major b, solve x' L' = b' in place of L x = b. */
    const bool from_right = is_row_major(b);
    if (from_right) b = phi_transposed(b);
    const cublasSideMode_t side = from_right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
    const cublasOperation_t on_lower = operation(transposed != from_right);
    const float one_32 = 1;
    const double one = 1;
    const cublasStatus_t status =
        b.type == PHI_F32 ? cublasStrsm_64(blas, side, CUBLAS_FILL_MODE_LOWER, on_lower,
                                           CUBLAS_DIAG_NON_UNIT, b.rows, b.columns, &one_32,
                                           lower.values, leading(lower), b.values, leading(b))
                          : cublasDtrsm_64(blas, side, CUBLAS_FILL_MODE_LOWER, on_lower,
                                           CUBLAS_DIAG_NON_UNIT, b.rows, b.columns, &one,
                                           lower.values, leading(lower), b.values, leading(b));
    return check(backend, status, "cuBLAS's trsm");
}
