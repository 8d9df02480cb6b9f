/* Small kernels that are right unless asked for a fault. */
#ifndef PHIRISK_TESTS_PLANTED_H
#define PHIRISK_TESTS_PLANTED_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum planted_fault {
    NO_FAULT,
    NO_BARRIER_AFTER_CLEARING,
    NO_BARRIER_BEFORE_SUMMING,
    NO_SYNCWARP,
    NO_ATOMIC,
    READ_PAST_INPUT,
    WRITE_PAST_OUTPUT,
    WRITE_PAST_STATIC_SHARED,
    SHORT_DYNAMIC_SHARED,
    MISALIGNED_VECTOR,
    SHUFFLE_IN_BRANCH,
    RETURN_BEFORE_BARRIER,
    BARRIERS_IN_TWO_BRANCHES
} planted_fault;

/* Adds the sum of `count` values, a multiple of 4, to *total. */
cudaError_t launch_sum(planted_fault fault, const float *values, int count, float *total,
                       unsigned blocks, cudaStream_t stream);

typedef struct lane_results {
    int down, up, flipped, broadcast, in_half_warp, votes_in_block;
    unsigned ballot, match;
} lane_results;

/* Each of 64 threads offers its number to every kind of exchange. */
cudaError_t launch_exchanges(lane_results *results);

/* Writes the last of `bytes` of dynamic shared memory, and copies it out. */
cudaError_t launch_with_shared(size_t bytes, char *last);
cudaError_t allow_shared(int bytes);
cudaError_t resident_blocks(int *blocks, int threads, size_t shared_bytes);

#ifdef __cplusplus
}
#endif

#endif
