/* A "CUDA module" that is the CPU backend, but for a triangular solve that is slightly wrong. */
#include "core/backend.h"

static phi_backend_ops operations;

static phi_status solve_wrongly(phi_backend *backend, phi_array lower, bool transposed, phi_array b)
{
    const phi_backend_ops *right = backend->host->ops;
    const phi_status status = right->solve_triangular(backend, lower, transposed, b);
    return status == PHI_OK ? right->combine(backend, b, 1 + 1e-10, b, 0, phi_no_array()) : status;
}

PHI_API phi_cuda_open_function phi_cuda_open;

phi_status phi_cuda_open(int backend_version, const phi_context_options *options,
                         phi_backend *backend, int32_t *gpu_count)
{
    (void)backend_version, (void)options;
    phi_backend *host = backend->host;
    *gpu_count = 0;
    *backend = *host;
    backend->host = host;
    operations = *host->ops;
    operations.solve_triangular = solve_wrongly;
    backend->ops = &operations;
    return PHI_OK;
}
