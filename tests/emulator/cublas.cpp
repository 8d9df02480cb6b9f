// cuBLAS over CBLAS, with the real prototypes and the conditions of NVIDIA's manual.
#include "handles.h"
#include "operands.h"
#include "simt_hooks.h"

#include <cblas.h>
#include <cstdlib>
#include <cstring>

using namespace emulator;

struct cublasContext : LibraryHandle {
    cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
    cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

namespace
{

Handles<cublasContext> handles;

// In host mode a scalar is read during the call; in device mode, when the work runs.
template <class Real>
class Scalar
{
  public:
    Scalar(cublasHandle_t handle, const Real *pointer)
    {
        if (handles.find(handle).pointer_mode == CUBLAS_POINTER_MODE_DEVICE) {
            require_device_memory(pointer, sizeof(Real), current_device, "a scalar in device mode");
            on_device = pointer;
        } else if (checked_space(pointer, sizeof(Real), current_device, "a scalar") ==
                   Space::device) {
            die("%s: a scalar is on the device in host pointer mode", current_function);
        } else {
            value = *pointer;
        }
    }

    Real operator*() const
    {
        return on_device != nullptr ? *on_device : value;
    }

  private:
    const Real *on_device = nullptr;
    Real value = 0;
};

CBLAS_TRANSPOSE to_cblas(cublasOperation_t operation)
{
    return operation == CUBLAS_OP_N ? CblasNoTrans : CblasTrans;
}

CBLAS_UPLO to_cblas(cublasFillMode_t fill)
{
    return fill == CUBLAS_FILL_MODE_LOWER ? CblasLower : CblasUpper;
}

CBLAS_SIDE to_cblas(cublasSideMode_t side)
{
    return side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight;
}

CBLAS_DIAG to_cblas(cublasDiagType_t diagonal)
{
    return diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit;
}

void require_apart(const Operand &output, std::initializer_list<Operand> inputs)
{
    for (const Operand &input : inputs)
        if (input.cells == output.cells && !input.is_empty() && !output.is_empty())
            die("%s: %s overlaps %s", current_function, output.name, input.name);
}

// The stand-ins always compute in full precision, so they refuse a call that cuBLAS might emulate.
template <class Real>
void require_native_arithmetic(cublasHandle_t handle)
{
    const char *variable =
        routine<Real>("CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATE_DOUBLE_PRECISION");
    const char *value = getenv(variable);
    if (handle->math_mode == CUBLAS_PEDANTIC_MATH) return;
    if (handle->math_mode != CUBLAS_DEFAULT_MATH || (value != nullptr && strcmp(value, "1") == 0))
        die("%s: the math mode or %s allows other arithmetic than IEEE 754", current_function,
            variable);
}

// Checks the operands, and queues the work unless the output is empty.
template <class Real>
cublasStatus_t submit(cublasHandle_t handle, const Operand &output,
                      std::initializer_list<Operand> inputs, std::function<void()> work)
{
    if (!are_valid({output}, sizeof(Real)) || !are_valid(inputs, sizeof(Real)))
        return CUBLAS_STATUS_INVALID_VALUE;
    require_apart(output, inputs);
    require_native_arithmetic<Real>(handle);
    if (!output.is_empty()) handle->enqueue(std::move(work));
    return CUBLAS_STATUS_SUCCESS;
}

template <class Real>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                    int64_t m, int64_t n, int64_t k, Scalar<Real> alpha, const Real *A, int64_t lda,
                    const Real *B, int64_t ldb, Scalar<Real> beta, Real *C, int64_t ldc)
{
    const Operand a = Operand{"A", A, m, k, lda}.before(transa);
    const Operand b = Operand{"B", B, k, n, ldb}.before(transb);
    return submit<Real>(handle, {"C", C, m, n, ldc}, {a, b}, [=] {
        count_flops(sizeof(Real), 2.0 * double(m * n * k));
        routine<Real>(cblas_sgemm, cblas_dgemm)(CblasColMajor, to_cblas(transa), to_cblas(transb),
                                                int(m), int(n), int(k), *alpha, A, int(lda), B,
                                                int(ldb), *beta, C, int(ldc));
    });
}

// As in BLAS, y is left alone when A is empty, whatever beta is.
template <class Real>
cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n,
                    Scalar<Real> alpha, const Real *A, int64_t lda, const Real *x, int64_t incx,
                    Scalar<Real> beta, Real *y, int64_t incy)
{
    const Operand input = {"x", x, 1, trans == CUBLAS_OP_N ? n : m, std::abs(incx)};
    const Operand output = {"y", y, 1, trans == CUBLAS_OP_N ? m : n, std::abs(incy)};
    return submit<Real>(handle, output, {{"A", A, m, n, lda}, input}, [=] {
        count_flops(sizeof(Real), 2.0 * double(m * n));
        routine<Real>(cblas_sgemv, cblas_dgemv)(CblasColMajor, to_cblas(trans), int(m), int(n),
                                                *alpha, A, int(lda), x, int(incx), *beta, y,
                                                int(incy));
    });
}

template <class Real>
cublasStatus_t syrk(cublasHandle_t handle, cublasFillMode_t uplo, cublasOperation_t trans,
                    int64_t n, int64_t k, Scalar<Real> alpha, const Real *A, int64_t lda,
                    Scalar<Real> beta, Real *C, int64_t ldc)
{
    if (!is_triangle(uplo)) return CUBLAS_STATUS_INVALID_VALUE;
    const Operand a = Operand{"A", A, n, k, lda}.before(trans);
    return submit<Real>(handle, {"C", C, n, n, ldc}, {a}, [=] {
        count_flops(sizeof(Real), double(n * n * k));
        routine<Real>(cblas_ssyrk, cblas_dsyrk)(CblasColMajor, to_cblas(uplo), to_cblas(trans),
                                                int(n), int(k), *alpha, A, int(lda), *beta, C,
                                                int(ldc));
    });
}

template <class Real>
cublasStatus_t symm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, int64_t m,
                    int64_t n, Scalar<Real> alpha, const Real *A, int64_t lda, const Real *B,
                    int64_t ldb, Scalar<Real> beta, Real *C, int64_t ldc)
{
    if (!is_triangle(uplo)) return CUBLAS_STATUS_INVALID_VALUE;
    const int64_t order = side == CUBLAS_SIDE_LEFT ? m : n;
    const Operand a = {"A", A, order, order, lda};
    return submit<Real>(handle, {"C", C, m, n, ldc}, {a, {"B", B, m, n, ldb}}, [=] {
        count_flops(sizeof(Real), 2.0 * double(m * n * order));
        routine<Real>(cblas_ssymm, cblas_dsymm)(CblasColMajor, to_cblas(side), to_cblas(uplo),
                                                int(m), int(n), *alpha, A, int(lda), B, int(ldb),
                                                *beta, C, int(ldc));
    });
}

template <class Real>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                    cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n,
                    Scalar<Real> alpha, const Real *A, int64_t lda, Real *B, int64_t ldb)
{
    if (!is_triangle(uplo)) return CUBLAS_STATUS_INVALID_VALUE;
    const int64_t order = side == CUBLAS_SIDE_LEFT ? m : n;
    return submit<Real>(handle, {"B", B, m, n, ldb}, {{"A", A, order, order, lda}}, [=] {
        count_flops(sizeof(Real), double(m * n * order));
        routine<Real>(cblas_strsm, cblas_dtrsm)(CblasColMajor, to_cblas(side), to_cblas(uplo),
                                                to_cblas(trans), to_cblas(diag), int(m), int(n),
                                                *alpha, A, int(lda), B, int(ldb));
    });
}

// One side of geam's sum. It is not read when its factor is zero, and may then be null.
template <class Real>
struct Term {
    cublasOperation_t operation;
    Scalar<Real> factor;
    const Real *cells;
    int64_t leading;

    [[nodiscard]] Real at(int64_t row, int64_t column) const
    {
        if (*factor == 0) return 0;
        const bool plain = operation == CUBLAS_OP_N;
        return *factor * cells[plain ? row + column * leading : column + row * leading];
    }

    [[nodiscard]] bool is_valid_for(const Operand &sum) const
    {
        if (cells == sum.cells) return operation == CUBLAS_OP_N && leading == sum.leading;
        Operand operand =
            Operand{"A or B", cells, sum.rows, sum.columns, leading}.before(operation);
        if (cells == nullptr) operand.columns = 0;
        return are_valid({operand}, sizeof(Real));
    }
};

template <class Real>
cublasStatus_t geam(cublasHandle_t handle, int64_t m, int64_t n, Term<Real> a, Term<Real> b,
                    Real *C, int64_t ldc)
{
    const Operand sum = {"C", C, m, n, ldc};
    if (!a.is_valid_for(sum) || !b.is_valid_for(sum)) return CUBLAS_STATUS_INVALID_VALUE;
    return submit<Real>(handle, sum, {}, [=] {
        for (int64_t column = 0; column < n; column++)
            for (int64_t row = 0; row < m; row++)
                C[row + column * ldc] = a.at(row, column) + b.at(row, column);
    });
}

} // namespace

#define CUBLAS_ENTER()                                                                             \
    const Call call = EMULATOR_CALL;                                                               \
    if (call.fails()) return CUBLAS_STATUS_EXECUTION_FAILED

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    const Call call = EMULATOR_CALL;
    if (call.fails()) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = handles.create();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    const Call call = EMULATOR_CALL;
    finish_device(handles.find(handle).device);
    handles.destroy(handle);
    return call.fails() ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    CUBLAS_ENTER();
    handles.find(handle).stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode)
{
    CUBLAS_ENTER();
    handles.find(handle).pointer_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    CUBLAS_ENTER();
    handles.find(handle).math_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE: return "an unsupported value or parameter was passed";
    default: return "the function failed to launch on the GPU";
    }
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                              const float *alpha, const float *A, int64_t lda, const float *B,
                              int64_t ldb, const float *beta, float *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return gemm<float>(handle, transa, transb, m, n, k, {handle, alpha}, A, lda, B, ldb,
                       {handle, beta}, C, ldc);
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                              const double *alpha, const double *A, int64_t lda, const double *B,
                              int64_t ldb, const double *beta, double *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return gemm<double>(handle, transa, transb, m, n, k, {handle, alpha}, A, lda, B, ldb,
                        {handle, beta}, C, ldc);
}

cublasStatus_t cublasSgemv_64(cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n,
                              const float *alpha, const float *A, int64_t lda, const float *x,
                              int64_t incx, const float *beta, float *y, int64_t incy)
{
    CUBLAS_ENTER();
    return gemv<float>(handle, trans, m, n, {handle, alpha}, A, lda, x, incx, {handle, beta}, y,
                       incy);
}

cublasStatus_t cublasDgemv_64(cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n,
                              const double *alpha, const double *A, int64_t lda, const double *x,
                              int64_t incx, const double *beta, double *y, int64_t incy)
{
    CUBLAS_ENTER();
    return gemv<double>(handle, trans, m, n, {handle, alpha}, A, lda, x, incx, {handle, beta}, y,
                        incy);
}

cublasStatus_t cublasSsyrk_64(cublasHandle_t handle, cublasFillMode_t uplo, cublasOperation_t trans,
                              int64_t n, int64_t k, const float *alpha, const float *A, int64_t lda,
                              const float *beta, float *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return syrk<float>(handle, uplo, trans, n, k, {handle, alpha}, A, lda, {handle, beta}, C, ldc);
}

cublasStatus_t cublasDsyrk_64(cublasHandle_t handle, cublasFillMode_t uplo, cublasOperation_t trans,
                              int64_t n, int64_t k, const double *alpha, const double *A,
                              int64_t lda, const double *beta, double *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return syrk<double>(handle, uplo, trans, n, k, {handle, alpha}, A, lda, {handle, beta}, C, ldc);
}

cublasStatus_t cublasSsymm_64(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                              int64_t m, int64_t n, const float *alpha, const float *A, int64_t lda,
                              const float *B, int64_t ldb, const float *beta, float *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return symm<float>(handle, side, uplo, m, n, {handle, alpha}, A, lda, B, ldb, {handle, beta}, C,
                       ldc);
}

cublasStatus_t cublasDsymm_64(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                              int64_t m, int64_t n, const double *alpha, const double *A,
                              int64_t lda, const double *B, int64_t ldb, const double *beta,
                              double *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return symm<double>(handle, side, uplo, m, n, {handle, alpha}, A, lda, B, ldb, {handle, beta},
                        C, ldc);
}

cublasStatus_t cublasStrsm_64(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                              cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n,
                              const float *alpha, const float *A, int64_t lda, float *B,
                              int64_t ldb)
{
    CUBLAS_ENTER();
    return trsm<float>(handle, side, uplo, trans, diag, m, n, {handle, alpha}, A, lda, B, ldb);
}

cublasStatus_t cublasDtrsm_64(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,
                              cublasOperation_t trans, cublasDiagType_t diag, int64_t m, int64_t n,
                              const double *alpha, const double *A, int64_t lda, double *B,
                              int64_t ldb)
{
    CUBLAS_ENTER();
    return trsm<double>(handle, side, uplo, trans, diag, m, n, {handle, alpha}, A, lda, B, ldb);
}

cublasStatus_t cublasSgeam_64(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int64_t m, int64_t n, const float *alpha,
                              const float *A, int64_t lda, const float *beta, const float *B,
                              int64_t ldb, float *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return geam<float>(handle, m, n, {transa, {handle, alpha}, A, lda},
                       {transb, {handle, beta}, B, ldb}, C, ldc);
}

cublasStatus_t cublasDgeam_64(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int64_t m, int64_t n, const double *alpha,
                              const double *A, int64_t lda, const double *beta, const double *B,
                              int64_t ldb, double *C, int64_t ldc)
{
    CUBLAS_ENTER();
    return geam<double>(handle, m, n, {transa, {handle, alpha}, A, lda},
                        {transb, {handle, beta}, B, ldb}, C, ldc);
}
