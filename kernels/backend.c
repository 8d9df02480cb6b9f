/* Finding, opening, entering and closing a GPU. */
#include "kernels/operations.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OLDEST_CAPABILITY = 75 };

/* The process that first used CUDA through this module, or 0. */
static _Atomic pid_t first_process;

bool gpu_was_forked(void)
{
    return first_process != 0 && first_process != getpid();
}

static phi_status refuse_fork(const phi_backend *backend)
{
    if (!gpu_was_forked()) return PHI_OK;
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "CUDA cannot be used after fork: the parent process had already used the GPU; "
                    "fork before making a context, or use the CPU in the child");
}

phi_status gpu_enter(phi_backend *backend)
{
    gpu_state *gpu = gpu_of(backend);
    PHI_TRY(refuse_fork(backend));
    if (backend->dead)
        return gpu_fail(backend, PHI_ERROR_DEVICE,
                        "the context is dead after a fault on GPU %d (%s); only a new process can "
                        "use this GPU",
                        gpu->device, cudaGetErrorString(gpu->fatal_error));
    if (gpu->depth == 0) {
        GPU_CALL(backend, cudaGetDevice, &gpu->callers_device);
        if (gpu->callers_device != gpu->device) GPU_CALL(backend, cudaSetDevice, gpu->device);
        gpu_trim_scratch(backend);
    }
    gpu->depth++;
    return PHI_OK;
}

void gpu_leave(phi_backend *backend)
{
    gpu_state *gpu = gpu_of(backend);
    if (gpu->depth == 0 || --gpu->depth > 0) return;
    if (gpu->callers_device != gpu->device)
        gpu_note_error(backend, cudaSetDevice(gpu->callers_device));
}

/* Unlike gpu_enter, this continues after a failure, and keeps the message of an earlier error. */
static void release_everything(phi_backend *backend)
{
    const gpu_state *gpu = gpu_of(backend);
    int callers_device = gpu->device;
    gpu_note_error(backend, cudaGetDevice(&callers_device));
    if (callers_device != gpu->device) gpu_note_error(backend, cudaSetDevice(gpu->device));
    for (int kind = 0; kind < GPU_SCRATCH_KINDS; kind++) gpu_drop_scratch(backend, kind);
    gpu_close_transfers(backend);
    gpu_close_blas(backend);
    gpu_close_solver(backend);
    if (callers_device != gpu->device) gpu_note_error(backend, cudaSetDevice(callers_device));
}

void gpu_close(phi_backend *backend)
{
    if (!gpu_was_forked()) release_everything(backend);
    free(backend->state);
    backend->state = NULL;
}

/* CUDA gives one error for an old driver and for none. Version 13.0 is written 13000. */
static phi_status explain_driver(const phi_backend *backend)
{
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return gpu_fail(backend, PHI_ERROR_DEVICE, "no GPU: no NVIDIA driver is installed");
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "the NVIDIA driver is too old: it supports CUDA %d.%d; install one for CUDA "
                    "%d.0 or later, or build phirisk with a toolkit that it supports (12.0 at the "
                    "least)",
                    version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
}

static phi_status find_device(const phi_backend *backend, int device, int32_t *gpu_count)
{
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver) return explain_driver(backend);
    if (error == cudaErrorNoDevice)
        return gpu_fail(backend, PHI_ERROR_DEVICE, "no GPU: %s", cudaGetErrorString(error));
    if (error != cudaSuccess)
        return gpu_fail(backend, PHI_ERROR_DEVICE,
                        "CUDA cannot start on any GPU: %s; if a new process fails too, restart the "
                        "machine or install the NVIDIA driver again",
                        cudaGetErrorString(error));
    first_process = getpid();
    *gpu_count = count;
    if (device >= 0 && device < count) return PHI_OK;
    return gpu_fail(backend, PHI_ERROR_DEVICE, "there is no GPU %d: %d found, numbered from 0",
                    device, count);
}

static int capability_of(const struct cudaDeviceProp *properties)
{
    return 10 * properties->major + properties->minor;
}

static phi_status read_rates(phi_backend *backend, const struct cudaDeviceProp *properties)
{
    const int device = gpu_of(backend)->device;
    int kilohertz = 0, memory_kilohertz = 0, f32_over_f64 = 0;
    GPU_CALL(backend, cudaDeviceGetAttribute, &kilohertz, cudaDevAttrClockRate, device);
    GPU_CALL(backend, cudaDeviceGetAttribute, &memory_kilohertz, cudaDevAttrMemoryClockRate,
             device);
    GPU_CALL(backend, cudaDeviceGetAttribute, &f32_over_f64,
             cudaDevAttrSingleToDoublePrecisionPerfRatio, device);

    /* Each lane does a fused multiply-add in a cycle, and memory has a double data rate. */
    const double lanes = capability_of(properties) <= 80 ? 64 : 128;
    phi_traits *traits = &backend->traits;
    traits->f32_flops = 2 * lanes * properties->multiProcessorCount * 1e3 * kilohertz;
    traits->f64_flops = traits->f32_flops / (double)phi_max(f32_over_f64, 1);
    traits->bytes_per_second = 2 * 1e3 * memory_kilohertz * properties->memoryBusWidth / 8;
    traits->call_seconds = 1e-5;

    /* The A100 and H100 double their float64 rate in cuBLAS, on tensor cores. The link is taken to
     * be 16 lanes of PCIe 5 from the H100 on, and of PCIe 4 before it. */
    gpu_state *gpu = gpu_of(backend);
    const int capability = capability_of(properties);
    gpu->library_f64_flops = traits->f64_flops * (capability == 80 || capability == 90 ? 2 : 1);
    gpu->link_bytes_per_second = capability >= 90 ? 50e9 : 25e9;
    gpu->launch_seconds = 4e-6;
    return PHI_OK;
}

static phi_status read_properties(phi_backend *backend)
{
    gpu_state *gpu = gpu_of(backend);
    struct cudaDeviceProp properties = {0};
    GPU_CALL(backend, cudaGetDeviceProperties, &properties, gpu->device);
    if (capability_of(&properties) < OLDEST_CAPABILITY)
        return gpu_fail(backend, PHI_ERROR_DEVICE,
                        "GPU %d (%s) is too old: its compute capability is %d.%d, and phirisk "
                        "needs 7.5",
                        gpu->device, properties.name, properties.major, properties.minor);
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->multiprocessor_threads = properties.maxThreadsPerMultiProcessor;
    gpu->multiprocessor_blocks = properties.maxBlocksPerMultiProcessor;
    gpu->multiprocessor_shared_bytes = (int64_t)properties.sharedMemPerMultiprocessor;
    snprintf(backend->traits.name, sizeof backend->traits.name, "%s", properties.name);
    backend->traits.memory = PHI_MEMORY_DEVICE;
    backend->traits.threads = backend->host->traits.threads;
    return read_rates(backend, &properties);
}

/* Recording an event fails on another GPU's stream. cudaStreamGetDevice would need CUDA 12.8. */
static phi_status check_stream(phi_backend *backend)
{
    const gpu_state *gpu = gpu_of(backend);
    if (!gpu->stream) return PHI_OK;
    cudaEvent_t event = NULL;
    GPU_CALL(backend, cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    const cudaError_t error = cudaEventRecord(event, gpu->stream);
    gpu_note_error(backend, cudaEventDestroy(event));
    if (error != cudaErrorInvalidResourceHandle)
        return gpu_check(backend, error, "cudaEventRecord");
    (void)cudaGetLastError(); /* or a later launch would report it */
    return gpu_fail(backend, PHI_ERROR_ARGUMENT,
                    "the stream does not belong to GPU %d, which device_number names", gpu->device);
}

static phi_status set_memory_limit(phi_backend *backend, int64_t asked)
{
    size_t free_bytes = 0, total_bytes = 0;
    GPU_CALL(backend, cudaMemGetInfo, &free_bytes, &total_bytes);
    backend->memory_limit = gpu_memory_limit((int64_t)free_bytes, asked);
    return PHI_OK;
}

static phi_status start_device(phi_backend *backend, int64_t memory_limit)
{
    PHI_TRY(read_properties(backend));
    PHI_TRY(gpu_enter(backend));
    phi_status status = set_memory_limit(backend, memory_limit);
    if (status == PHI_OK) status = check_stream(backend);
    if (status == PHI_OK) status = gpu_check_code(backend);
    gpu_leave(backend);
    return status;
}

phi_status gpu_open(const phi_context_options *options, phi_backend *backend, int32_t *gpu_count)
{
    PHI_TRY(refuse_fork(backend));
    PHI_TRY(find_device(backend, options->device_number, gpu_count));

    gpu_state *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return gpu_fail(backend, PHI_ERROR_MEMORY, "out of host memory for the GPU's state");
    gpu->device = options->device_number;
    gpu->stream = options->stream;
    backend->state = gpu;
    const phi_status status = start_device(backend, options->memory_limit);
    if (status != PHI_OK) {
        free(gpu);
        *backend = (phi_backend){.host = backend->host,
                                 .set_message = backend->set_message,
                                 .suggest = backend->suggest};
        return status;
    }
    backend->ops = &gpu_operations;
    return PHI_OK;
}
