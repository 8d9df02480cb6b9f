/* The stand-ins for cuBLAS and cuSOLVER give known answers, and refuse what the real ones do. */
#include "device.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <math.h>

static cublasHandle_t blas;
static cusolverDnHandle_t solver;
static double *matrix, *output; /* 2 x 2 */
static int *info;
static const double one = 1, zero = 0;

enum { DEVICE_WORKSPACE = 7 << 20 };
static char host_workspace[1024];
static void *device_workspace;
static size_t device_bytes, host_bytes;
#define WORKSPACES device_workspace, device_bytes, host_workspace, host_bytes

static const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
static const cublasOperation_t plain = CUBLAS_OP_N, transposed = CUBLAS_OP_T;
static const cudaDataType f64 = CUDA_R_64F;

static void open_libraries(void)
{
    SUCCEEDS(cublasCreate(&blas));
    SUCCEEDS(cusolverDnCreate(&solver));
    matrix = upload((double[]){4, 2, -1, 10}, 4 * sizeof(double));
    SUCCEEDS(cudaMalloc((void **)&output, 4 * sizeof(double)));
    SUCCEEDS(cudaMalloc((void **)&info, sizeof *info));
    SUCCEEDS(cudaMalloc(&device_workspace, DEVICE_WORKSPACE));
}

TestSuite(libraries, .init = open_libraries, .timeout = 60);

static void expect_cells(const double *on_device, int count, const double *expected)
{
    double cells[4];
    download(cells, on_device, count * sizeof *cells);
    for (int i = 0; i < count; i++)
        cr_assert(fabs(cells[i] - expected[i]) <= 1e-13, "cell %d is %g", i, cells[i]);
}

static int download_info(void)
{
    int value = 0;
    download(&value, info, sizeof value);
    return value;
}

Test(libraries, cublas_is_column_major)
{
    SUCCEEDS(cublasDgemm_64(blas, transposed, plain, 2, 2, 2, &one, matrix, 2, matrix, 2, &zero,
                            output, 2));
    expect_cells(output, 4, (double[]){20, 16, 16, 101});
    SUCCEEDS(cublasDsyrk_64(blas, lower, plain, 2, 2, &one, matrix, 2, &zero, output, 2));
    expect_cells(output, 4, (double[]){17, -2, 16, 104});
    SUCCEEDS(cublasDgemv_64(blas, plain, 2, 2, &one, matrix, 2, matrix, 2, &zero, output, 1));
    expect_cells(output, 2, (double[]){17, -2});
    SUCCEEDS(cublasDsymm_64(blas, CUBLAS_SIDE_LEFT, lower, 2, 1, &one, matrix, 2, matrix, 2, &zero,
                            output, 2));
    expect_cells(output, 2, (double[]){20, 28});
    SUCCEEDS(cublasDtrsm_64(blas, CUBLAS_SIDE_LEFT, lower, plain, CUBLAS_DIAG_NON_UNIT, 2, 1, &one,
                            matrix, 2, output, 2));
    expect_cells(output, 2, (double[]){5, 1.8});
    SUCCEEDS(
        cublasDgeam_64(blas, transposed, plain, 2, 2, &one, matrix, 2, &zero, NULL, 2, output, 2));
    expect_cells(output, 4, (double[]){4, -1, 2, 10});
    cr_assert_eq(read_counters().library_calls, 6);
}

static cublasStatus_t square(int64_t order, const double *alpha, const double *a, int64_t lda)
{
    return cublasDsyrk_64(blas, lower, plain, order, 2, alpha, a, lda, alpha, output, order);
}

static void square_host_matrix(void)
{
    square(2, &one, (double[4]){0}, 2);
}

static void square_past_the_end(void)
{
    square(2, &one, matrix, 3);
}

static void square_with_device_scalar(void)
{
    square(2, matrix, matrix, 2);
}

static void square_with_host_scalar_in_device_mode(void)
{
    cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
    square(2, &one, matrix, 2);
}

static void square_in_place(void)
{
    square(2, &one, output, 2);
}

Test(libraries, cublas_checks_its_arguments)
{
    cr_assert_eq(square(2, &one, matrix, 1), CUBLAS_STATUS_INVALID_VALUE);
    cr_assert_eq(square(0, &one, matrix, 0), CUBLAS_STATUS_INVALID_VALUE);
    expect_death(square_host_matrix, "A is a host pointer");
    expect_death(square_past_the_end, "A needs 40 bytes but has 32");
    expect_death(square_with_device_scalar, "host pointer mode");
    expect_death(square_with_host_scalar_in_device_mode, "a scalar in device mode");
    expect_death(square_in_place, "C overlaps A");
}

static cusolverStatus_t factor(size_t bytes_short, int *where)
{
    SUCCEEDS(cusolverDnXpotrf_bufferSize(solver, NULL, lower, 2, f64, matrix, 2, f64, &device_bytes,
                                         &host_bytes));
    device_bytes -= bytes_short;
    return cusolverDnXpotrf(solver, NULL, lower, 2, f64, matrix, 2, f64, WORKSPACES, where);
}

static void factor_with_info_on_the_host(void)
{
    factor(0, &(int){0});
}

Test(libraries, cholesky_solves_and_reports_in_info)
{
    cr_assert_eq(factor(1, info), CUSOLVER_STATUS_INVALID_VALUE);
    expect_death(factor_with_info_on_the_host, "info is a host pointer");
    SUCCEEDS(factor(0, info));
    cr_assert_eq(download_info(), 0);
    expect_cells(matrix, 4, (double[]){2, 1, -1, 3});

    double *side = upload((double[]){6, 12}, 2 * sizeof(double));
    SUCCEEDS(cusolverDnXpotrs(solver, NULL, lower, 2, 1, f64, matrix, 2, f64, side, 2, info));
    expect_cells(side, 2, (double[]){1, 1});

    SUCCEEDS(cusolverDnXtrtri_bufferSize(solver, lower, CUBLAS_DIAG_NON_UNIT, 2, f64, matrix, 2,
                                         &device_bytes, &host_bytes));
    SUCCEEDS(
        cusolverDnXtrtri(solver, lower, CUBLAS_DIAG_NON_UNIT, 2, f64, matrix, 2, WORKSPACES, info));
    expect_cells(matrix, 4, (double[]){0.5, -1.0 / 6, -1, 1.0 / 3});

    matrix = upload((double[]){1, 2, 2, 1}, 4 * sizeof(double));
    SUCCEEDS(factor(0, info));
    cr_assert_eq(download_info(), 2);
}

Test(libraries, eigenvalues_ascend)
{
    const cusolverEigMode_t job = CUSOLVER_EIG_MODE_VECTOR;
    SUCCEEDS(cusolverDnXsyevd_bufferSize(solver, NULL, job, lower, 2, f64, matrix, 2, f64, output,
                                         f64, &device_bytes, &host_bytes));
    SUCCEEDS(cusolverDnXsyevd(solver, NULL, job, lower, 2, f64, matrix, 2, f64, output, f64,
                              WORKSPACES, info));
    expect_cells(output, 2, (double[]){7 - sqrt(13), 7 + sqrt(13)});
}

Test(libraries, qr_leaves_r_in_place)
{
    SUCCEEDS(cusolverDnXgeqrf_bufferSize(solver, NULL, 4, 1, f64, matrix, 4, f64, output, f64,
                                         &device_bytes, &host_bytes));
    SUCCEEDS(
        cusolverDnXgeqrf(solver, NULL, 4, 1, f64, matrix, 4, f64, output, f64, WORKSPACES, info));
    expect_cells(matrix, 1, (double[]){-11});
}
