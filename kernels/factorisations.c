/* Cholesky, QR and eigenvectors, by cuSOLVER's 64-bit interface. Where cuSOLVER refuses the size,
 * or its workspace does not fit, the last two go to the host. */
#include "kernels/operations.h"

#include <cusolverDn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORKSPACE_ALIGNMENT = 256,
    /* cuSOLVER asks for up to 6.3 MiB however small the matrix. So much is taken from the reserve
     * of gpu_memory_limit, outside the memory limit. */
    UNCOUNTED_WORKSPACE = 8 << 20,
    /* About the largest order that Xsyevd takes before CUDA 13. */
    LARGEST_EIGEN_OF_CUDA_12 = 32700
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
    double *vector;   /* likewise: eigenvalues, or reflectors' scales */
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
    if (job->defaults || gpu_is_dry(job->backend)) return PHI_OK;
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
static phi_status require_finite(const factorisation *job, phi_array a)
{
    outcome found;
    PHI_TRY(gpu_flag_not_finite(job->backend, a, true, &job->outcome->not_finite));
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

static int64_t counted_bytes(const factorisation *job)
{
    return fits_scratch(job) ? 0 : phi_max((int64_t)job->device_bytes - UNCOUNTED_WORKSPACE, 0);
}

/* This counts on freeing the partial sums' scratch space. */
static bool workspace_fits(const factorisation *job)
{
    const int64_t spare = gpu_of(job->backend)->scratch[GPU_SCRATCH_PARTIALS].bytes;
    return counted_bytes(job) <= phi_max(phi_memory_left(job->backend) + spare, 0);
}

/* A workspace too large for scratch space lasts for the one call. */
static phi_status take_device_workspace(factorisation *job)
{
    phi_backend *backend = job->backend;
    const int64_t bytes = (int64_t)job->device_bytes, counted = counted_bytes(job);
    if (fits_scratch(job))
        return gpu_scratch_bytes(backend, GPU_SCRATCH_PARTIALS, bytes, &job->device);
    if (!workspace_fits(job)) {
        backend->shortfall = (double)(counted - phi_memory_left(backend));
        return gpu_fail(backend, PHI_ERROR_MEMORY,
                        "%s on the GPU needs %lld more bytes, and %lld are left under the memory "
                        "limit of %lld",
                        job->name, (long long)counted, (long long)phi_memory_left(backend),
                        (long long)backend->memory_limit);
    }
    if (counted > phi_memory_left(backend)) gpu_drop_scratch(backend, GPU_SCRATCH_PARTIALS);
    PHI_TRY(gpu_allocate(backend, bytes, &job->device));
    backend->memory_peak = phi_max(backend->memory_peak, backend->memory_used + counted);
    if (gpu_is_dry(backend)) gpu_of(backend)->dry_run->workspace = (double)counted;
    return PHI_OK;
}

static void release_workspaces(const factorisation *job)
{
    free(job->host);
    if (fits_scratch(job)) return;
    gpu_count_wait(job->backend);
    gpu_release(job->backend, job->device);
}

/* After this succeeds, `end` must follow. */
static phi_status take_workspaces(factorisation *job, cusolverStatus_t size_query)
{
    PHI_TRY(check(job, size_query));
    PHI_TRY(take_device_workspace(job));
    if (gpu_is_dry(job->backend)) return PHI_OK;
    job->host = malloc(job->host_bytes + 1);
    if (job->host) return PHI_OK;
    release_workspaces(job);
    return gpu_fail(job->backend, PHI_ERROR_MEMORY, "out of host memory for the GPU's %s",
                    job->name);
}

/* In a dry run, use cuSOLVER 12.0.4's answer in place of the size query. */
static bool assume_workspace(factorisation *job, double bytes)
{
    job->device_bytes = (size_t)bytes;
    return gpu_is_dry(job->backend);
}

static bool must_go_to_host(const factorisation *job, cusolverStatus_t size_query)
{
    if (size_query == CUSOLVER_STATUS_SUCCESS) return !workspace_fits(job);
    return size_query == CUSOLVER_STATUS_INVALID_VALUE ||
           size_query == CUSOLVER_STATUS_NOT_SUPPORTED;
}

/* Wait for `info` and for whether `result` is finite, and free the workspaces. */
static phi_status end(factorisation *job, cusolverStatus_t solved, phi_array result, outcome *found)
{
    phi_backend *backend = job->backend;
    phi_status status = check(job, solved);
    if (status == PHI_OK)
        status = gpu_flag_not_finite(backend, result, false, &job->outcome->not_finite);
    if (status == PHI_OK) status = gpu_read(backend, found, job->outcome, sizeof *found);
    /* Queued work may still use the host's workspace. */
    if (status != PHI_OK && !gpu_is_dry(backend))
        gpu_note_error(backend, cudaStreamSynchronize(gpu_of(backend)->stream));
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

/* ---- Cholesky */

static cudaDataType type_of(phi_array a)
{
    return a.type == PHI_F32 ? CUDA_R_32F : CUDA_R_64F;
}

static int64_t leading(phi_array a)
{
    return phi_blas_view_of(a).leading;
}

static cusolverStatus_t size_cholesky(factorisation *job, phi_array a)
{
    if (assume_workspace(job, 160 + (double)a.rows * (double)a.rows / 256))
        return CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXpotrf_bufferSize(job->solver, job->defaults, CUBLAS_FILL_MODE_LOWER, a.rows,
                                       type_of(a), a.values, leading(a), type_of(a),
                                       &job->device_bytes, &job->host_bytes);
}

static cusolverStatus_t call_cholesky(const factorisation *job, phi_array a)
{
    const gpu_work work = gpu_work_of(a.type, phi_cholesky_flops((double)a.rows), gpu_bytes_of(a));
    if (gpu_count_library_call(job->backend, work)) return CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXpotrf(job->solver, job->defaults, CUBLAS_FILL_MODE_LOWER, a.rows, type_of(a),
                            a.values, leading(a), type_of(a), job->device, job->device_bytes,
                            job->host, job->host_bytes, &job->outcome->info);
}

/* A cell that is not finite spreads to the factor's diagonal, where `info` may miss it. */
phi_status gpu_cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    *factored = a.rows == 0;
    if (a.rows == 0) return PHI_OK;
    factorisation job;
    PHI_TRY(begin(backend, "the Cholesky factorisation", 0, &job));
    PHI_TRY(take_workspaces(&job, size_cholesky(&job, a)));
    outcome found;
    PHI_TRY(end(&job, call_cholesky(&job, a), phi_diagonal(a), &found));
    *factored = found.info == 0 && !found.not_finite;
    return PHI_OK;
}

/* ---- QR */

static cusolverStatus_t size_qr(factorisation *job, phi_array a)
{
    if (assume_workspace(job, (4 << 20) + 128 + 8192 * (double)phi_max(a.columns, 256)))
        return CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXgeqrf_bufferSize(job->solver, job->defaults, a.rows, a.columns, CUDA_R_64F,
                                       a.values, leading(a), CUDA_R_64F, job->vector, CUDA_R_64F,
                                       &job->device_bytes, &job->host_bytes);
}

static cusolverStatus_t call_qr(const factorisation *job, phi_array a)
{
    const gpu_work work = {0, phi_qr_flops((double)a.rows, (double)a.columns), 2 * gpu_bytes_of(a)};
    if (gpu_count_library_call(job->backend, work)) return CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXgeqrf(job->solver, job->defaults, a.rows, a.columns, CUDA_R_64F, a.values,
                            leading(a), CUDA_R_64F, job->vector, CUDA_R_64F, job->device,
                            job->device_bytes, job->host, job->host_bytes, &job->outcome->info);
}

phi_status gpu_qr(phi_backend *backend, phi_array a)
{
    if (gpu_is_empty(a)) return PHI_OK;
    factorisation job;
    PHI_TRY(begin(backend, "the QR factorisation", a.columns, &job));
    const cusolverStatus_t sized = size_qr(&job, a);
    if (must_go_to_host(&job, sized)) return gpu_qr_on_host(backend, a);
    PHI_TRY(take_workspaces(&job, sized));
    return end_with_success(&job, call_qr(&job, a), phi_row_range(a, 0, a.columns));
}

/* ---- Eigenvectors */

static cusolverStatus_t size_eigen(factorisation *job, phi_array a)
{
    if (assume_workspace(job, 530000 + 4096 * (double)a.rows + 4 * gpu_bytes_of(a)))
        return CUDART_VERSION < 13000 && a.rows > LARGEST_EIGEN_OF_CUDA_12
                   ? CUSOLVER_STATUS_INVALID_VALUE
                   : CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXsyevd_bufferSize(job->solver, job->defaults, CUSOLVER_EIG_MODE_VECTOR,
                                       CUBLAS_FILL_MODE_LOWER, a.rows, CUDA_R_64F, a.values,
                                       leading(a), CUDA_R_64F, job->vector, CUDA_R_64F,
                                       &job->device_bytes, &job->host_bytes);
}

/* The reduction to tridiagonal form reads what is left of the triangle for each column. */
static cusolverStatus_t call_eigen(const factorisation *job, phi_array a)
{
    const double n = (double)a.rows;
    const gpu_work work = {0, phi_eigen_flops(n), n * gpu_bytes_of(a) / 6};
    if (gpu_count_library_call(job->backend, work)) return CUSOLVER_STATUS_SUCCESS;
    return cusolverDnXsyevd(job->solver, job->defaults, CUSOLVER_EIG_MODE_VECTOR,
                            CUBLAS_FILL_MODE_LOWER, a.rows, CUDA_R_64F, a.values, leading(a),
                            CUDA_R_64F, job->vector, CUDA_R_64F, job->device, job->device_bytes,
                            job->host, job->host_bytes, &job->outcome->info);
}

phi_status gpu_eigen(phi_backend *backend, phi_array a, phi_array values)
{
    if (a.rows == 0) return PHI_OK;
    factorisation job;
    PHI_TRY(begin(backend, "the eigendecomposition", a.rows, &job));
    PHI_TRY(require_finite(&job, a));
    const cusolverStatus_t sized = size_eigen(&job, a);
    if (must_go_to_host(&job, sized)) return gpu_eigen_on_host(backend, a, values);
    PHI_TRY(take_workspaces(&job, sized));
    const phi_array found = gpu_array(PHI_F64, job.vector, a.rows, 1);
    PHI_TRY(end_with_success(&job, call_eigen(&job, a), found));
    return gpu_copy_on_device(backend, values, found);
}
