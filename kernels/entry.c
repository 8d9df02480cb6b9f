/* The module's one export. */
#include "kernels/operations.h"

PHI_API phi_cuda_open_function phi_cuda_open;

phi_status phi_cuda_open(int backend_version, const phi_context_options *options,
                         phi_backend *backend, int32_t *gpu_count)
{
    *gpu_count = 0;
    PHI_TRY(gpu_check_version(backend, backend_version));
    return gpu_open(options, backend, gpu_count);
}
