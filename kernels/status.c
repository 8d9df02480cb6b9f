/* CUDA's errors as messages, and which of them are sticky. */
#include "kernels/gpu.h"

/* The errors after which, says driver_types.h, the process must be relaunched. */
static bool is_sticky(cudaError_t error)
{
    switch (error) {
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorContextIsDestroyed:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorMpsClientTerminated:
#if CUDART_VERSION >= 12080
    case cudaErrorContained:
    case cudaErrorTensorMemoryLeak:
#endif
    case cudaErrorExternalDevice: return true;
    default: return false;
    }
}

void gpu_note_error(phi_backend *backend, cudaError_t error)
{
    if (backend->dead || !is_sticky(error)) return;
    backend->dead = true;
    gpu_of(backend)->fatal_error = error;
}

static void set_message(const phi_backend *backend, const char *call, const char *cause)
{
    backend->set_message("GPU %d failed in %s: %s%s", gpu_of(backend)->device, call, cause,
                         backend->dead ? "; the context is dead, and only a new process can use "
                                         "this GPU"
                                       : "");
}

void gpu_report(phi_backend *backend, cudaError_t error, const char *call)
{
    gpu_note_error(backend, error);
    set_message(backend, call, cudaGetErrorString(error));
}

void gpu_report_library(phi_backend *backend, const char *call, const char *cause)
{
    gpu_note_error(backend, cudaStreamQuery(gpu_of(backend)->stream));
    set_message(backend, call,
                backend->dead ? cudaGetErrorString(gpu_of(backend)->fatal_error) : cause);
}

phi_status gpu_check_version(const phi_backend *backend, int backend_version)
{
    if (backend_version == PHI_BACKEND_VERSION) return PHI_OK;
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "the CUDA module is from another release of phirisk: its version is %d, "
                    "and the library's is %d",
                    PHI_BACKEND_VERSION, backend_version);
}
