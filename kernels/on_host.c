/* Factorisations that the CPU does for the GPU, on a copy in host memory.
 *
 * The SVD always runs here. Its input is a small factor to which the GPU has already reduced the
 * rows, and LAPACK's divide and conquer is faster than cuSOLVER's QR iteration. */
#include "kernels/operations.h"

#include <math.h>

enum { MAX_ARRAYS = 4 };

/* The first array is the input. Results come back from `first_result` on. */
typedef struct host_job {
    phi_operation operation;
    int count, first_result;
    phi_array arrays[MAX_ARRAYS];
} host_job;

static phi_status factorise(const phi_backend *backend, phi_operation operation,
                            const phi_array *arrays, double held)
{
    phi_backend *host = backend->host;
    phi_work work = phi_algebra(operation, PHI_F64, arrays[0].rows, arrays[0].columns, 0);
    work.held = held;
    const phi_price price = host->ops->price(host, &work);
    const bool fits = held + price.workspace <= (double)host->memory_limit;
    if (gpu_count_seconds(backend, fits ? price.seconds : INFINITY)) return PHI_OK;
    if (operation == PHI_OP_QR) return host->ops->qr(host, arrays[0]);
    if (operation == PHI_OP_EIGEN) return host->ops->eigen(host, arrays[0], arrays[1]);
    return host->ops->svd(host, arrays[0], arrays[1], arrays[2], arrays[3]);
}

static phi_status run_in(phi_backend *backend, const host_job *job, char *memory, double bytes)
{
    phi_array copies[MAX_ARRAYS] = {{0}};
    for (int i = 0; i < job->count; i++) {
        copies[i] = phi_array_of(PHI_MEMORY_HOST, PHI_F64, memory, job->arrays[i].rows,
                                 job->arrays[i].columns);
        memory += (int64_t)gpu_bytes_of(copies[i]);
    }
    PHI_TRY(gpu_copy(backend, copies[0], job->arrays[0]));
    PHI_TRY(factorise(backend, job->operation, copies, bytes));
    for (int i = job->first_result; i < job->count; i++)
        PHI_TRY(gpu_copy(backend, job->arrays[i], copies[i]));
    return PHI_OK;
}

static phi_status run(phi_backend *backend, const host_job *job)
{
    double bytes = 0;
    for (int i = 0; i < job->count; i++) bytes += gpu_bytes_of(job->arrays[i]);
    if (gpu_is_dry(backend)) return run_in(backend, job, gpu_dummy_pointer(), bytes);
    void *memory = NULL;
    PHI_TRY(phi_allocate(backend->host, (int64_t)bytes, &memory));
    const phi_status status = run_in(backend, job, memory, bytes);
    phi_release(backend->host, memory, (int64_t)bytes);
    return status;
}

phi_status gpu_qr_on_host(phi_backend *backend, phi_array a)
{
    return run(backend, &(host_job){PHI_OP_QR, 1, 0, {a}});
}

phi_status gpu_eigen_on_host(phi_backend *backend, phi_array a, phi_array values)
{
    return run(backend, &(host_job){PHI_OP_EIGEN, 2, 0, {a, values}});
}

phi_status gpu_svd(phi_backend *backend, phi_array a, phi_array u, phi_array values, phi_array vt)
{
    return gpu_is_empty(a) ? PHI_OK
                           : run(backend, &(host_job){PHI_OP_SVD, 4, 1, {a, u, values, vt}});
}
