// What compiled kernels ask of the emulator.
#ifndef PHIRISK_EMULATOR_SIMT_HOOKS_H
#define PHIRISK_EMULATOR_SIMT_HOOKS_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator
{

// A line of source, by which the emulator sees that threads wait at different places.
using Line = int;

enum class Exchange { synchronise, shuffle, ballot, match };

extern unsigned current_lane;

// Waits for the lanes in `mask`, and gives this lane its result. Only a shuffle has a source.
uint64_t exchange(Exchange kind, unsigned mask, uint64_t value, unsigned source, Line line);

// Waits for the block, and returns how many of its threads voted true.
int barrier(bool vote, Line line);

// Adds to the counter of the type that has that size.
void count_flops(size_t real_bytes, double flops);

[[noreturn]] void die_misaligned(const void *address);

// One SIMT_SHARED declaration.
struct SharedArray {
    size_t bytes;
    void *data; // null outside launches that use it
};

void *static_shared(SharedArray &array);
void *dynamic_shared();

struct Launch {
    void *kernel;
    dim3 grid, block;
    size_t shared_bytes;
    void (*body)(void *kernel, const void *arguments);
};

// Queues a kernel with a copy of its arguments. `searched`, if given, is another copy with zeros
// for padding, which is searched for pointers that the device could not follow.
cudaError_t launch(const Launch &launch, cudaStream_t stream, const void *arguments, size_t bytes,
                   const void *searched);

} // namespace emulator

#pragma GCC visibility pop

#endif
