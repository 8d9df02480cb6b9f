/* dual_math.h as device code, and the block-wide reductions that its kernels share. */
#ifndef PHI_KERNELS_DUAL_CUH
#define PHI_KERNELS_DUAL_CUH

#include "kernels/loops.cuh"

#include <float.h>

struct Dual : Math<double> {
    PHI_MATH uint64_t real_bits(double value)
    {
        return uint64_t(__double_as_longlong(value));
    }

#include "core/dual_math.h"
};

struct Plus {
    GPU_INLINE double operator()(double a, double b) const
    {
        return a + b;
    }
};

struct Max {
    template <class Value>
    GPU_INLINE Value operator()(Value a, Value b) const
    {
        return b > a ? b : a;
    }
};

/* Reduce over a block of whole warps, in a fixed order; every thread gets the result. `slots` has
 * one value for each warp, and may be reused only after another barrier. */
template <class Value, class Combine>
GPU_INLINE Value block_reduce(Value value, Combine combine, Value *slots)
{
    for (int distance = GPU_WARP / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(full_mask, value, distance));
    if (threadIdx.x % GPU_WARP == 0) slots[threadIdx.x / GPU_WARP] = value;
    __syncthreads();
    value = slots[0];
    for (unsigned warp = 1; warp < blockDim.x / GPU_WARP; warp++)
        value = combine(value, slots[warp]);
    return value;
}

/* A block size of whole warps, for about `rows_each` rows in each thread. */
inline int64_t threads_for(int64_t rows, int64_t rows_each, int64_t most)
{
    return gpu_clamp(gpu_round_up(gpu_divide_up(rows, rows_each), GPU_WARP), GPU_WARP, most);
}

#endif
