#include "planted.h"

#include "kernels/simt.h"

namespace
{

constexpr unsigned warps = 2;
constexpr unsigned threads = warps * 32;
constexpr unsigned all_lanes = ~0U;

// A struct, to show that pointers are checked inside one.
struct Input {
    planted_fault fault;
    const float *values;
    int count;
};

__device__ float sum_for_thread(const Input &input)
{
    const float *start = input.values + (input.fault == MISALIGNED_VECTOR ? 1 : 0);
    const int vectors = input.count / 4 + (input.fault == READ_PAST_INPUT ? 1 : 0);
    float sum = 0;
    for (int i = int(blockIdx.x * threads + threadIdx.x); i < vectors;
         i += int(gridDim.x * threads)) {
        const float4 four = __ldg(reinterpret_cast<const float4 *>(start) + i);
        sum += four.x + four.y + four.z + four.w;
    }
    return sum;
}

// Passes each value to the next lane through shared memory, then adds them by shuffles.
__device__ float sum_for_warp(planted_fault fault, float value)
{
    SIMT_DYN_SHARED(float, passed);
    passed[threadIdx.x] = value;
    if (fault != NO_SYNCWARP) __syncwarp();
    float sum = passed[threadIdx.x ^ 1];
    if (fault == SHUFFLE_IN_BRANCH && threadIdx.x % 32 >= 20) return 0;
    for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(all_lanes, sum, distance);
    return sum;
}

__global__ void sum(Input input, float *total)
{
    SIMT_SHARED(float, warp_sums, warps);
    const planted_fault fault = input.fault;
    const unsigned warp = threadIdx.x / 32;
    if (threadIdx.x < warps) warp_sums[threadIdx.x] = 0;
    if (fault != NO_BARRIER_AFTER_CLEARING) __syncthreads();

    const float warp_sum = sum_for_warp(fault, sum_for_thread(input));
    if (threadIdx.x % 32 == 0) warp_sums[warp] += warp_sum;
    if (fault == WRITE_PAST_STATIC_SHARED) warp_sums[warp + 1] = 0;
    if (fault == RETURN_BEFORE_BARRIER && warp == 1) return;
    if (fault == BARRIERS_IN_TWO_BRANCHES && warp == 1) __syncthreads();
    if (fault != NO_BARRIER_BEFORE_SUMMING) __syncthreads();

    if (threadIdx.x >= warps) return;
    if (fault == NO_ATOMIC)
        *total += warp_sums[threadIdx.x];
    else
        atomicAdd(total, warp_sums[threadIdx.x]);
    if (fault == WRITE_PAST_OUTPUT) total[1] = 0;
}

__global__ void exchanges(lane_results *results)
{
    const int number = int(threadIdx.x);
    lane_results &mine = results[number];
    mine.down = __shfl_down_sync(all_lanes, number, 3, 8);
    mine.up = __shfl_up_sync(all_lanes, number, 2);
    mine.flipped = int(__shfl_xor_sync(all_lanes, double(number), 5));
    mine.broadcast = __shfl_sync(all_lanes, number, 1, 4);
    mine.ballot = __ballot_sync(all_lanes, number % 3 == 0);
    mine.match = __match_any_sync(all_lanes, number / 4);
    mine.in_half_warp = __shfl_sync(number % 32 < 16 ? 0xffffU : 0xffff0000U, number, 0, 16);
    mine.votes_in_block = __syncthreads_count(number < 40);
}

__global__ void use_shared(size_t bytes, char *last)
{
    SIMT_DYN_SHARED(char, memory);
    memory[bytes - 1] = 'x';
    *last = memory[bytes - 1];
}

} // namespace

cudaError_t launch_sum(planted_fault fault, const float *values, int count, float *total,
                       unsigned blocks, cudaStream_t stream)
{
    const size_t shared_bytes = (threads - (fault == SHORT_DYNAMIC_SHARED ? 1 : 0)) * sizeof(float);
    return simt_launch(sum, blocks, threads, shared_bytes, stream, Input{fault, values, count},
                       total);
}

cudaError_t launch_exchanges(lane_results *results)
{
    return simt_launch(exchanges, 1, threads, 0, nullptr, results);
}

cudaError_t launch_with_shared(size_t bytes, char *last)
{
    return simt_launch(use_shared, 1, 1, bytes, nullptr, bytes, last);
}

cudaError_t allow_shared(int bytes)
{
    return cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

cudaError_t resident_blocks(int *blocks, int threads, size_t shared_bytes)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, use_shared, threads, shared_bytes);
}
