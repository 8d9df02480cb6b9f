/* Cholesky, QR, eigenvectors and the SVD, by cuSOLVER's 64-bit interface. */
#include "kernels/operations.h"

#include <cusolverDn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORKSPACE_ALIGNMENT = 256,
    /* cuSOLVER asks for up to 6.3 MiB however small the matrix, which no solver plans for. So much
     * comes from what is left for the libraries, outside the memory limit. */
    UNCOUNTED_WORKSPACE = 8 << 20
};

/* What a factorisation leaves on the device for the host to read. */
typedef struct outcome {
    int info;
    int not_finite;
} outcome;

typedef struct factorisation {
    phi_backend *backend;
    cusolverDnHandle_t solver;
    cusolverDnParams_t defaults;
    const char *name;
    outcome *outcome; /* on the device */
    double *vector;   /* likewise: eigenvalues, singular values or reflectors' scales */
    void *device, *host;
    size_t device_bytes, host_bytes;
} factorisation;

static phi_status check(const factorisation *job, cusolverStatus_t status)
{
    if (status == CUSOLVER_STATUS_SUCCESS) return PHI_OK;
    const bool no_memory = status == CUSOLVER_STATUS_ALLOC_FAILED;
    char cause[32];
    snprintf(cause, sizeof cause, "cuSOLVER's status is %d", (int)status);
    gpu_report_library(job->backend, job->name, no_memory ? "out of memory" : cause);
    return no_memory ? PHI_ERROR_MEMORY : PHI_ERROR_DEVICE;
}

/* Nothing can be done about a failure here. */
void gpu_close_solver(phi_backend *backend)
{
    gpu_state *gpu = gpu_of(backend);
    if (gpu->solver_defaults) (void)cusolverDnDestroyParams(gpu->solver_defaults);
    if (gpu->solver) (void)cusolverDnDestroy(gpu->solver);
}

static phi_status open_solver(factorisation *job)
{
    gpu_state *gpu = gpu_of(job->backend);
    job->solver = gpu->solver;
    job->defaults = gpu->solver_defaults;
    if (job->defaults) return PHI_OK;
    if (!job->solver) PHI_TRY(check(job, cusolverDnCreate(&job->solver)));
    gpu->solver = job->solver;
    PHI_TRY(check(job, cusolverDnSetStream(job->solver, gpu->stream)));
    PHI_TRY(check(job, cusolverDnCreateParams(&job->defaults)));
    gpu->solver_defaults = job->defaults;
    return PHI_OK;
}

static phi_status begin(phi_backend *backend, const char *name, int64_t vector_length,
                        factorisation *job)
{
    *job = (factorisation){.backend = backend, .name = name};
    PHI_TRY(open_solver(job));
    void *memory = NULL;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS,
                              WORKSPACE_ALIGNMENT + vector_length * (int64_t)sizeof(double),
                              &memory));
    job->outcome = memory;
    job->vector = (double *)memory + WORKSPACE_ALIGNMENT / sizeof(double);
    GPU_CALL(backend, cudaMemsetAsync, job->outcome, 0, sizeof(outcome), gpu_of(backend)->stream);
    return PHI_OK;
}

/* cuSOLVER does not say what it does with a NaN, and its iterations may not end. */
static phi_status require_finite(const factorisation *job, phi_array a, bool lower)
{
    outcome found;
    PHI_TRY(gpu_flag_not_finite(job->backend, a, lower, &job->outcome->not_finite));
    PHI_TRY(gpu_read(job->backend, &found, job->outcome, sizeof found));
    if (!found.not_finite) return PHI_OK;
    return gpu_fail(job->backend, PHI_ERROR_RANGE,
                    "the matrix for %s is not finite: the numbers leave the range of float64",
                    job->name);
}

static bool fits_scratch(const factorisation *job)
{
    return (int64_t)job->device_bytes <= gpu_scratch_budget(job->backend, GPU_SCRATCH_PARTIALS);
}

/* A workspace too large for scratch space lasts for the one call. */
static phi_status take_device_workspace(factorisation *job)
{
    phi_backend *backend = job->backend;
    const int64_t bytes = (int64_t)job->device_bytes;
    if (fits_scratch(job))
        return gpu_scratch_bytes(backend, GPU_SCRATCH_PARTIALS, bytes, &job->device);
    const int64_t counted = phi_max(bytes - UNCOUNTED_WORKSPACE, 0);
    if (counted > phi_memory_left(backend)) gpu_drop_scratch(backend, GPU_SCRATCH_PARTIALS);
    if (counted > phi_memory_left(backend))
        return gpu_fail(backend, PHI_ERROR_MEMORY,
                        "%s on the GPU needs %lld more bytes, and %lld are left under the memory "
                        "limit of %lld",
                        job->name, (long long)counted, (long long)phi_memory_left(backend),
                        (long long)backend->memory_limit);
    PHI_TRY(gpu_allocate(backend, bytes, &job->device));
    backend->memory_peak = phi_max(backend->memory_peak, backend->memory_used + counted);
    return PHI_OK;
}

static void release_workspaces(const factorisation *job)
{
    free(job->host);
    if (!fits_scratch(job)) gpu_release(job->backend, job->device);
}

/* After this succeeds, `end` must follow. */
static phi_status take_workspaces(factorisation *job, cusolverStatus_t size_query)
{
    PHI_TRY(check(job, size_query));
    PHI_TRY(take_device_workspace(job));
    job->host = malloc(job->host_bytes + 1);
    if (job->host) return PHI_OK;
    release_workspaces(job);
    return gpu_fail(job->backend, PHI_ERROR_MEMORY, "out of host memory for the GPU's %s",
                    job->name);
}

/* Wait for the outcome, with the finiteness of `result`, and give back the workspaces. */
static phi_status end(factorisation *job, cusolverStatus_t solved, phi_array result, outcome *found)
{
    phi_backend *backend = job->backend;
    phi_status status = check(job, solved);
    if (status == PHI_OK)
        status = gpu_flag_not_finite(backend, result, false, &job->outcome->not_finite);
    if (status == PHI_OK) status = gpu_read(backend, found, job->outcome, sizeof *found);
    /* Queued work may still use the host's workspace. */
    if (status != PHI_OK) gpu_note(backend, cudaStreamSynchronize(gpu_of(backend)->stream));
    release_workspaces(job);
    if (status != PHI_OK || found->info >= 0) return status;
    return gpu_fail(backend, PHI_ERROR_DEVICE, "cuSOLVER refused argument %d of %s", -found->info,
                    job->name);
}

static phi_status end_with_success(factorisation *job, cusolverStatus_t solved, phi_array result)
{
    outcome found;
    PHI_TRY(end(job, solved, result, &found));
    if (found.info == 0 && !found.not_finite) return PHI_OK;
    return gpu_fail(job->backend, PHI_ERROR_RANGE, "%s %s", job->name,
                    found.info > 0 ? "did not converge" : "left the range of float64");
}

/* A cell that is not finite spreads to the factor's diagonal, where `info` may miss it. */
phi_status gpu_cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    *factored = a.rows == 0;
    if (a.rows == 0) return PHI_OK;
    const cudaDataType type = a.type == PHI_F32 ? CUDA_R_32F : CUDA_R_64F;
    const int64_t leading = phi_blas_view_of(a).leading;
    factorisation job;
    PHI_TRY(begin(backend, "the Cholesky factorisation", 0, &job));
    PHI_TRY(take_workspaces(&job, cusolverDnXpotrf_bufferSize(job.solver, job.defaults,
                                                              CUBLAS_FILL_MODE_LOWER, a.rows, type,
                                                              a.values, leading, type,
                                                              &job.device_bytes, &job.host_bytes)));
    const cusolverStatus_t solved = cusolverDnXpotrf(
        job.solver, job.defaults, CUBLAS_FILL_MODE_LOWER, a.rows, type, a.values, leading, type,
        job.device, job.device_bytes, job.host, job.host_bytes, &job.outcome->info);
    outcome found;
    PHI_TRY(end(&job, solved, phi_diagonal(a), &found));
    *factored = found.info == 0 && !found.not_finite;
    return PHI_OK;
}

phi_status gpu_qr(phi_backend *backend, phi_array a)
{
    if (gpu_is_empty(a)) return PHI_OK;
    const int64_t leading = phi_blas_view_of(a).leading;
    factorisation job;
    PHI_TRY(begin(backend, "the QR factorisation", a.columns, &job));
    const cusolverStatus_t sized = cusolverDnXgeqrf_bufferSize(
        job.solver, job.defaults, a.rows, a.columns, CUDA_R_64F, a.values, leading, CUDA_R_64F,
        job.vector, CUDA_R_64F, &job.device_bytes, &job.host_bytes);
    PHI_TRY(take_workspaces(&job, sized));
    const cusolverStatus_t solved =
        cusolverDnXgeqrf(job.solver, job.defaults, a.rows, a.columns, CUDA_R_64F, a.values, leading,
                         CUDA_R_64F, job.vector, CUDA_R_64F, job.device, job.device_bytes, job.host,
                         job.host_bytes, &job.outcome->info);
    return end_with_success(&job, solved, phi_row_range(a, 0, a.columns));
}

phi_status gpu_eigen(phi_backend *backend, phi_array a, phi_array values)
{
    if (a.rows == 0) return PHI_OK;
    const int64_t leading = phi_blas_view_of(a).leading;
    factorisation job;
    PHI_TRY(begin(backend, "the eigendecomposition", a.rows, &job));
    PHI_TRY(require_finite(&job, a, true));
    const cusolverStatus_t sized = cusolverDnXsyevd_bufferSize(
        job.solver, job.defaults, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, a.rows,
        CUDA_R_64F, a.values, leading, CUDA_R_64F, job.vector, CUDA_R_64F, &job.device_bytes,
        &job.host_bytes);
    PHI_TRY(take_workspaces(&job, sized));
    const cusolverStatus_t solved = cusolverDnXsyevd(
        job.solver, job.defaults, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, a.rows,
        CUDA_R_64F, a.values, leading, CUDA_R_64F, job.vector, CUDA_R_64F, job.device,
        job.device_bytes, job.host, job.host_bytes, &job.outcome->info);
    const phi_array found = gpu_array(PHI_F64, job.vector, a.rows, 1);
    PHI_TRY(end_with_success(&job, solved, found));
    return gpu_copy_on_device(backend, values, found);
}

phi_status gpu_svd(phi_backend *backend, phi_array a, phi_array u, phi_array values, phi_array vt)
{
    if (gpu_is_empty(a)) return PHI_OK;
    const signed char thin = 'S';
    const int64_t a_leading = phi_blas_view_of(a).leading, u_leading = phi_blas_view_of(u).leading;
    const int64_t vt_leading = phi_blas_view_of(vt).leading;
    factorisation job;
    PHI_TRY(begin(backend, "the singular value decomposition", a.columns, &job));
    PHI_TRY(require_finite(&job, a, false));
    const cusolverStatus_t sized = cusolverDnXgesvd_bufferSize(
        job.solver, job.defaults, thin, thin, a.rows, a.columns, CUDA_R_64F, a.values, a_leading,
        CUDA_R_64F, job.vector, CUDA_R_64F, u.values, u_leading, CUDA_R_64F, vt.values, vt_leading,
        CUDA_R_64F, &job.device_bytes, &job.host_bytes);
    PHI_TRY(take_workspaces(&job, sized));
    const cusolverStatus_t solved = cusolverDnXgesvd(
        job.solver, job.defaults, thin, thin, a.rows, a.columns, CUDA_R_64F, a.values, a_leading,
        CUDA_R_64F, job.vector, CUDA_R_64F, u.values, u_leading, CUDA_R_64F, vt.values, vt_leading,
        CUDA_R_64F, job.device, job.device_bytes, job.host, job.host_bytes, &job.outcome->info);
    const phi_array found = gpu_array(PHI_F64, job.vector, a.columns, 1);
    PHI_TRY(end_with_success(&job, solved, found));
    return gpu_copy_on_device(backend, values, found);
}
