// The CUDA runtime's devices, versions and error texts.
#include "calls.h"
#include "card.h"
#include "simt_hooks.h"

#include <cstdio>

using namespace emulator;

namespace
{

constexpr int clock_kilohertz = 1'000'000;
constexpr int memory_bus_bits = 256;
constexpr int multiprocessor_registers = 65536;
constexpr int level2_cache_bytes = 4 << 20;

bool exists(int device)
{
    return device >= 0 && device < settings().devices;
}

int attribute_value(cudaDeviceAttr attribute)
{
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return capability_major;
    case cudaDevAttrComputeCapabilityMinor: return capability_minor;
    case cudaDevAttrComputeMode: return cudaComputeModeDefault;
    case cudaDevAttrMultiProcessorCount: return settings().multiprocessors;
    case cudaDevAttrSingleToDoublePrecisionPerfRatio: return settings().float64_ratio;
    case cudaDevAttrWarpSize: return warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return max_block_threads;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return max_multiprocessor_threads;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return max_multiprocessor_blocks;
    case cudaDevAttrMaxSharedMemoryPerBlock: return default_shared_bytes;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return int(settings().shared_bytes);
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return clock_kilohertz;
    case cudaDevAttrGlobalMemoryBusWidth: return memory_bus_bits;
    case cudaDevAttrL2CacheSize: return level2_cache_bytes;
    case cudaDevAttrMaxPitch: return max_pitch;
    default: die("device attribute %d is not emulated", attribute);
    }
}

struct ErrorText {
    cudaError_t error;
    const char *name, *description;
};

const ErrorText &error_text(cudaError_t error)
{
    static const ErrorText unknown = {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"};
    static const ErrorText texts[] = {
        {cudaSuccess, "cudaSuccess", "no error"},
        {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
        {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
        {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration",
         "invalid configuration argument"},
        {cudaErrorInvalidPitchValue, "cudaErrorInvalidPitchValue", "invalid pitch argument"},
        {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
        {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
        {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle",
         "invalid resource handle"},
        {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
        {cudaErrorIllegalAddress, "cudaErrorIllegalAddress",
         "an illegal memory access was encountered"},
    };
    for (const ErrorText &text : texts)
        if (text.error == error) return text;
    return unknown;
}

} // namespace

cudaError_t cudaGetDeviceCount(int *count)
{
    EMULATOR_ENTER();
    *count = settings().devices;
    return *count > 0 ? cudaSuccess : report(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int *device)
{
    EMULATOR_ENTER();
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    EMULATOR_ENTER();
    if (!exists(device)) return report(cudaErrorInvalidDevice);
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device)
{
    EMULATOR_ENTER();
    if (!exists(device)) return report(cudaErrorInvalidDevice);
    *value = attribute_value(attr);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device)
{
    EMULATOR_ENTER();
    if (!exists(device)) return report(cudaErrorInvalidDevice);
    *prop = {};
    (void)snprintf(prop->name, sizeof prop->name, "emulator");
    prop->major = capability_major;
    prop->minor = capability_minor;
    prop->totalGlobalMem = size_t(settings().memory_bytes);
    prop->multiProcessorCount = settings().multiprocessors;
    prop->warpSize = warpSize;
    prop->maxThreadsPerBlock = max_block_threads;
    prop->maxThreadsPerMultiProcessor = max_multiprocessor_threads;
    prop->maxBlocksPerMultiProcessor = max_multiprocessor_blocks;
    prop->maxGridSize[0] = max_grid_width;
    prop->maxGridSize[1] = prop->maxGridSize[2] = max_grid_height;
    prop->regsPerBlock = prop->regsPerMultiprocessor = multiprocessor_registers;
    prop->sharedMemPerBlock = default_shared_bytes;
    prop->sharedMemPerBlockOptin = size_t(settings().shared_bytes);
    prop->sharedMemPerMultiprocessor = size_t(settings().shared_bytes);
    prop->memoryBusWidth = memory_bus_bits;
    prop->l2CacheSize = level2_cache_bytes;
    prop->memPitch = max_pitch;
    prop->unifiedAddressing = 1;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error)
{
    return error_text(error).name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error_text(error).description;
}
