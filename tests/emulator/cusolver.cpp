// cuSOLVER's 64-bit API over LAPACKE, with the real prototypes and the conditions of NVIDIA's
// manual. Whatever the manual says is destroyed, workspaces included, comes back as NaN.
#include "core/price.h"
#include "fence.h"
#include "handles.h"
#include "operands.h"
#include "simt_hooks.h"

#include <algorithm>
#include <cusolverDn.h>
#include <lapacke.h>

using namespace emulator;

struct cusolverDnContext : LibraryHandle {
};

struct cusolverDnParams {
};

namespace
{

Handles<cusolverDnContext> handles;
Handles<cusolverDnParams> parameter_sets;

// The manual gives no sizes. These follow the answers of cuSOLVER 12.0.4, whose overheads and
// squares decide what fits a memory limit. A pretend card far smaller than any real one has only
// the squares to bear.
size_t overhead(size_t bytes, size_t for_each_column, size_t n)
{
    constexpr int64_t smallest_real_card = int64_t(256) << 20;
    if (settings().memory_bytes < smallest_real_card) return n * sizeof(double);
    return bytes + for_each_column * n;
}

size_t squares(size_t count, size_t n)
{
    return count * n * n * sizeof(double);
}

size_t cholesky_bytes(size_t /*rows*/, size_t n)
{
    return 160 + n * n / 256;
}

size_t qr_bytes(size_t /*rows*/, size_t n)
{
    return overhead(4 << 20, 8192, std::max(n, size_t(256))) + 128;
}

size_t eigen_bytes(size_t /*rows*/, size_t n)
{
    return overhead(530'000, 4096, n) + squares(4, n);
}

using Sizer = size_t (*)(size_t rows, size_t columns);

size_t device_workspace_bytes(Sizer sizer, const Operand &matrix)
{
    return sizer(size_t(matrix.rows), size_t(matrix.columns));
}

size_t host_workspace_bytes(const Operand &matrix)
{
    return size_t(matrix.columns + 1) * sizeof(double);
}

struct Workspace {
    Sizer sizer;
    void *on_device;
    size_t device_bytes;
    void *on_host;
    size_t host_bytes;

    [[nodiscard]] bool is_enough_for(const Operand &matrix) const
    {
        if (device_bytes < device_workspace_bytes(sizer, matrix)) return false;
        if (host_bytes < host_workspace_bytes(matrix)) return false;
        require_device_memory(on_device, device_bytes, current_device, "bufferOnDevice");
        if (checked_space(on_host, host_bytes, current_device, "bufferOnHost") == Space::device)
            die("%s: bufferOnHost is on the device", current_function);
        return true;
    }
};

// One call: its first operand is the matrix, and all its types must be the same real type.
struct Problem {
    cusolverDnHandle_t handle;
    bool options_are_valid;
    std::initializer_list<cudaDataType> types;
    std::initializer_list<Operand> operands;

    [[nodiscard]] bool is_single() const
    {
        return *types.begin() == CUDA_R_32F;
    }

    [[nodiscard]] bool is_supported() const
    {
        handles.find(handle);
        const cudaDataType expected = is_single() ? CUDA_R_32F : CUDA_R_64F;
        return options_are_valid &&
               size_t(std::count(types.begin(), types.end(), expected)) == types.size();
    }
};

// The query does not look at memory.
cusolverStatus_t query(Sizer sizer, const Problem &problem, size_t *device_bytes,
                       size_t *host_bytes)
{
    const Operand &matrix = *problem.operands.begin();
    if (!problem.is_supported() || !matrix.has_valid_shape()) return CUSOLVER_STATUS_INVALID_VALUE;
    *device_bytes = device_workspace_bytes(sizer, matrix);
    *host_bytes = host_workspace_bytes(matrix);
    return CUSOLVER_STATUS_SUCCESS;
}

// `solve` takes a zero of the problem's type, and returns LAPACK's info.
template <class Solve>
cusolverStatus_t submit(const Problem &problem, const Workspace *workspace, int *info, Solve solve)
{
    const bool is_single = problem.is_single();
    if (!problem.is_supported() ||
        !are_valid(problem.operands, is_single ? sizeof(float) : sizeof(double)))
        return CUSOLVER_STATUS_INVALID_VALUE;
    require_device_memory(info, sizeof *info, current_device, "info");
    if (workspace != nullptr) {
        if (!workspace->is_enough_for(*problem.operands.begin()))
            return CUSOLVER_STATUS_INVALID_VALUE;
        spoil(workspace->on_host, workspace->host_bytes);
    }
    const Workspace used = workspace != nullptr ? *workspace : Workspace{};
    problem.handle->enqueue([=] {
        if (used.on_device != nullptr) spoil(used.on_device, used.device_bytes);
        *info = is_single ? solve(0.0F) : solve(0.0);
    });
    return CUSOLVER_STATUS_SUCCESS;
}

template <class Real>
void spoil_matrix(void *cells, int64_t rows, int64_t columns, int64_t leading)
{
    for (int64_t column = 0; column < columns; column++)
        spoil(static_cast<Real *>(cells) + column * leading, size_t(rows) * sizeof(Real));
}

// LAPACKE refuses a matrix that holds NaN; cuSOLVER promises nothing, not even a non-zero info.
template <class Real>
int tolerate_nan(int info, void *output, int64_t rows, int64_t columns, int64_t leading)
{
    if (info >= 0) return info;
    spoil_matrix<Real>(output, rows, columns, leading);
    return 0;
}

char to_lapack(cublasFillMode_t fill)
{
    return fill == CUBLAS_FILL_MODE_LOWER ? 'L' : 'U';
}

bool is_valid_eigen(cublasFillMode_t fill, int64_t n)
{
    return is_triangle(fill) && n <= settings().largest_eigen;
}

} // namespace

#define CUSOLVER_ENTER()                                                                           \
    const Call call = EMULATOR_CALL;                                                               \
    if (call.fails()) return CUSOLVER_STATUS_INTERNAL_ERROR

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle)
{
    CUSOLVER_ENTER();
    *handle = handles.create();
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle)
{
    const Call call = EMULATOR_CALL;
    handles.destroy(handle);
    return call.fails() ? CUSOLVER_STATUS_NOT_INITIALIZED : CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t streamId)
{
    CUSOLVER_ENTER();
    handles.find(handle).stream = streamId;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *params)
{
    CUSOLVER_ENTER();
    *params = parameter_sets.create();
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params)
{
    const Call call = EMULATOR_CALL;
    parameter_sets.destroy(params);
    return call.fails() ? CUSOLVER_STATUS_NOT_INITIALIZED : CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t handle,
                                             cusolverDnParams_t /*params*/, cublasFillMode_t uplo,
                                             int64_t n, cudaDataType dataTypeA, const void *A,
                                             int64_t lda, cudaDataType computeType,
                                             size_t *workspaceInBytesOnDevice,
                                             size_t *workspaceInBytesOnHost)
{
    CUSOLVER_ENTER();
    return query(cholesky_bytes,
                 {handle, is_triangle(uplo), {dataTypeA, computeType}, {{"A", A, n, n, lda}}},
                 workspaceInBytesOnDevice, workspaceInBytesOnHost);
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/,
                                  cublasFillMode_t uplo, int64_t n, cudaDataType dataTypeA, void *A,
                                  int64_t lda, cudaDataType computeType, void *bufferOnDevice,
                                  size_t workspaceInBytesOnDevice, void *bufferOnHost,
                                  size_t workspaceInBytesOnHost, int *info)
{
    CUSOLVER_ENTER();
    const Problem problem = {
        handle, is_triangle(uplo), {dataTypeA, computeType}, {{"A", A, n, n, lda}}};
    const Workspace workspace = {cholesky_bytes, bufferOnDevice, workspaceInBytesOnDevice,
                                 bufferOnHost, workspaceInBytesOnHost};
    return submit(problem, &workspace, info, [=](auto zero) {
        using Real = decltype(zero);
        count_flops(sizeof(Real), phi_cholesky_flops(double(n)));
        return routine<Real>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work)(
            LAPACK_COL_MAJOR, to_lapack(uplo), int(n), static_cast<Real *>(A), int(lda));
    });
}

cusolverStatus_t cusolverDnXpotrs(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/,
                                  cublasFillMode_t uplo, int64_t n, int64_t nrhs,
                                  cudaDataType dataTypeA, const void *A, int64_t lda,
                                  cudaDataType dataTypeB, void *B, int64_t ldb, int *info)
{
    CUSOLVER_ENTER();
    const Problem problem = {handle,
                             is_triangle(uplo),
                             {dataTypeA, dataTypeB},
                             {{"A", A, n, n, lda}, {"B", B, n, nrhs, ldb}}};
    return submit(problem, nullptr, info, [=](auto zero) {
        using Real = decltype(zero);
        return routine<Real>(LAPACKE_spotrs_work, LAPACKE_dpotrs_work)(
            LAPACK_COL_MAJOR, to_lapack(uplo), int(n), int(nrhs), static_cast<const Real *>(A),
            int(lda), static_cast<Real *>(B), int(ldb));
    });
}

cusolverStatus_t cusolverDnXtrtri_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t uplo,
                                             cublasDiagType_t /*diag*/, int64_t n,
                                             cudaDataType dataTypeA, void *A, int64_t lda,
                                             size_t *workspaceInBytesOnDevice,
                                             size_t *workspaceInBytesOnHost)
{
    CUSOLVER_ENTER();
    return query(cholesky_bytes, {handle, is_triangle(uplo), {dataTypeA}, {{"A", A, n, n, lda}}},
                 workspaceInBytesOnDevice, workspaceInBytesOnHost);
}

cusolverStatus_t cusolverDnXtrtri(cusolverDnHandle_t handle, cublasFillMode_t uplo,
                                  cublasDiagType_t diag, int64_t n, cudaDataType dataTypeA, void *A,
                                  int64_t lda, void *bufferOnDevice,
                                  size_t workspaceInBytesOnDevice, void *bufferOnHost,
                                  size_t workspaceInBytesOnHost, int *devInfo)
{
    CUSOLVER_ENTER();
    const Problem problem = {handle, is_triangle(uplo), {dataTypeA}, {{"A", A, n, n, lda}}};
    const Workspace workspace = {cholesky_bytes, bufferOnDevice, workspaceInBytesOnDevice,
                                 bufferOnHost, workspaceInBytesOnHost};
    return submit(problem, &workspace, devInfo, [=](auto zero) {
        using Real = decltype(zero);
        return routine<Real>(LAPACKE_strtri_work, LAPACKE_dtrtri_work)(
            LAPACK_COL_MAJOR, to_lapack(uplo), diag == CUBLAS_DIAG_UNIT ? 'U' : 'N', int(n),
            static_cast<Real *>(A), int(lda));
    });
}

cusolverStatus_t cusolverDnXgeqrf_bufferSize(cusolverDnHandle_t handle,
                                             cusolverDnParams_t /*params*/, int64_t m, int64_t n,
                                             cudaDataType dataTypeA, const void *A, int64_t lda,
                                             cudaDataType dataTypeTau, const void * /*tau*/,
                                             cudaDataType computeType,
                                             size_t *workspaceInBytesOnDevice,
                                             size_t *workspaceInBytesOnHost)
{
    CUSOLVER_ENTER();
    return query(qr_bytes,
                 {handle, true, {dataTypeA, dataTypeTau, computeType}, {{"A", A, m, n, lda}}},
                 workspaceInBytesOnDevice, workspaceInBytesOnHost);
}

cusolverStatus_t cusolverDnXgeqrf(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/,
                                  int64_t m, int64_t n, cudaDataType dataTypeA, void *A,
                                  int64_t lda, cudaDataType dataTypeTau, void *tau,
                                  cudaDataType computeType, void *bufferOnDevice,
                                  size_t workspaceInBytesOnDevice, void *bufferOnHost,
                                  size_t workspaceInBytesOnHost, int *info)
{
    CUSOLVER_ENTER();
    const Problem problem = {handle,
                             true,
                             {dataTypeA, dataTypeTau, computeType},
                             {{"A", A, m, n, lda}, {"tau", tau, 1, std::min(m, n), 1}}};
    const Workspace workspace = {qr_bytes, bufferOnDevice, workspaceInBytesOnDevice, bufferOnHost,
                                 workspaceInBytesOnHost};
    return submit(problem, &workspace, info, [=](auto zero) {
        using Real = decltype(zero);
        count_flops(sizeof(Real), phi_qr_flops(double(m), double(n)));
        const int result = routine<Real>(LAPACKE_sgeqrf, LAPACKE_dgeqrf)(
            LAPACK_COL_MAJOR, int(m), int(n), static_cast<Real *>(A), int(lda),
            static_cast<Real *>(tau));
        return tolerate_nan<Real>(result, A, m, n, lda);
    });
}

cusolverStatus_t
cusolverDnXsyevd_bufferSize(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/,
                            cusolverEigMode_t /*jobz*/, cublasFillMode_t uplo, int64_t n,
                            cudaDataType dataTypeA, const void *A, int64_t lda,
                            cudaDataType dataTypeW, const void * /*W*/, cudaDataType computeType,
                            size_t *workspaceInBytesOnDevice, size_t *workspaceInBytesOnHost)
{
    CUSOLVER_ENTER();
    return query(eigen_bytes,
                 {handle,
                  is_valid_eigen(uplo, n),
                  {dataTypeA, dataTypeW, computeType},
                  {{"A", A, n, n, lda}}},
                 workspaceInBytesOnDevice, workspaceInBytesOnHost);
}

cusolverStatus_t cusolverDnXsyevd(cusolverDnHandle_t handle, cusolverDnParams_t /*params*/,
                                  cusolverEigMode_t jobz, cublasFillMode_t uplo, int64_t n,
                                  cudaDataType dataTypeA, void *A, int64_t lda,
                                  cudaDataType dataTypeW, void *W, cudaDataType computeType,
                                  void *bufferOnDevice, size_t workspaceInBytesOnDevice,
                                  void *bufferOnHost, size_t workspaceInBytesOnHost, int *info)
{
    CUSOLVER_ENTER();
    const Problem problem = {handle,
                             is_valid_eigen(uplo, n),
                             {dataTypeA, dataTypeW, computeType},
                             {{"A", A, n, n, lda}, {"W", W, 1, n, 1}}};
    const Workspace workspace = {eigen_bytes, bufferOnDevice, workspaceInBytesOnDevice,
                                 bufferOnHost, workspaceInBytesOnHost};
    const bool wants_vectors = jobz == CUSOLVER_EIG_MODE_VECTOR;
    return submit(problem, &workspace, info, [=](auto zero) {
        using Real = decltype(zero);
        count_flops(sizeof(Real), phi_eigen_flops(double(n)));
        const int result = routine<Real>(LAPACKE_ssyevd, LAPACKE_dsyevd)(
            LAPACK_COL_MAJOR, wants_vectors ? 'V' : 'N', to_lapack(uplo), int(n),
            static_cast<Real *>(A), int(lda), static_cast<Real *>(W));
        if (!wants_vectors) spoil_matrix<Real>(A, n, n, lda);
        return tolerate_nan<Real>(result, W, n, 1, n);
    });
}
