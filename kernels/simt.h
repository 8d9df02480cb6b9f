/* The kernel language, spelled so that a host compiler can build the same source for the emulator
 * in tests/emulator. Kernels launch with simt_launch and declare shared memory with these macros;
 * the rest is plain CUDA C++. */
#ifndef PHIRISK_KERNELS_SIMT_H
#define PHIRISK_KERNELS_SIMT_H

#include <cuda_runtime.h>
#include <stdint.h>

#ifdef __CUDACC__

#define SIMT_SHARED(type, name, count) __shared__ __align__(16) type name[count]

#define SIMT_DYN_SHARED(type, name)                                                                \
    extern __shared__ __align__(16) unsigned char simt_dynamic_shared[];                           \
    type *name = reinterpret_cast<type *>(simt_dynamic_shared)

#define SIMT_UNROLL _Pragma("unroll")

/* This thread has done so many flops in that type. Only the emulator counts them. */
template <class Real>
__device__ __forceinline__ void simt_count(int64_t /*flops*/)
{
}

/* Unlike <<<>>> and cudaGetLastError, this never reports what an earlier call left behind. */
template <class... Parameters, class... Arguments>
cudaError_t simt_launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                        cudaStream_t stream, Arguments... arguments)
{
    const cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

#else
#include "simt_emulated.h"
#endif

#endif
