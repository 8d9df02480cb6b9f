/* The CUDA backend's state, and what all its operations share: checked calls and scratch space. */
#ifndef PHI_KERNELS_GPU_H
#define PHI_KERNELS_GPU_H

#include "core/backend.h"
#include "core/error.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An operation and its callees may use one block of each kind at a time. */
typedef enum gpu_scratch {
    GPU_SCRATCH_PARTIALS, /* partial sums, products of blocks, and cuSOLVER's workspace */
    GPU_SCRATCH_BLOCK,    /* blocks of rows, or a value for each row */
    GPU_SCRATCH_VECTORS,  /* residuals, and results on their way to the host */
    GPU_SCRATCH_TRANSFER, /* a packed piece of a copy from or to the host */
    GPU_SCRATCH_KINDS
} gpu_scratch;

typedef struct gpu_block {
    void *memory;
    int64_t bytes;
} gpu_block;

/* A double buffer in pinned memory: the host fills one half while a stream copies the other. */
typedef struct gpu_ring {
    char *memory;
    cudaEvent_t emptied[2];
    int half;
    int64_t used; /* bytes of that half */
} gpu_ring;

typedef struct gpu_staging {
    cudaStream_t stream;
    gpu_ring ring;
    cudaEvent_t queued[2]; /* the work that was queued when each slot was last staged */
    cudaEvent_t arrived;
} gpu_staging;

/* Handles, streams, events and pinned memory are made on first use. */
typedef struct gpu_state {
    int device;
    cudaStream_t stream; /* the caller's */
    int64_t multiprocessors, multiprocessor_threads, multiprocessor_blocks;
    int64_t multiprocessor_shared_bytes;
    /* Nominal, like the traits. */
    double library_f64_flops, link_bytes_per_second, launch_seconds;
    phi_price *dry_run;   /* see price.h; NULL when operations really run */
    int64_t dry_selected; /* the count that `select` gives in a dry run, which reads no values */

    int callers_device;
    int depth; /* of calls to enter, which nest when a callback uses the context */
    cudaError_t fatal_error;

    struct cublasContext *blas;
    struct cusolverDnContext *solver;
    struct cusolverDnParams *solver_defaults;
    gpu_block scratch[GPU_SCRATCH_KINDS];
    gpu_ring ring;
    gpu_staging staging;
} gpu_state;

static inline gpu_state *gpu_of(const phi_backend *backend)
{
    return (gpu_state *)backend->state;
}

static inline bool gpu_is_dry(const phi_backend *backend)
{
    return gpu_of(backend)->dry_run != NULL;
}

/* ---- Statuses */

#define gpu_fail(backend, status, ...) ((backend)->set_message(__VA_ARGS__), (status))

/* Call the CUDA runtime, unless this is a dry run, and return from the caller if that fails. */
#define GPU_CALL(backend, function, ...)                                                           \
    PHI_TRY(                                                                                       \
        gpu_check(backend, gpu_is_dry(backend) ? cudaSuccess : function(__VA_ARGS__), #function))

/* Mark the backend dead if `error` is sticky. Call it directly where no status can be returned. */
void gpu_note_error(phi_backend *backend, cudaError_t error);
void gpu_report(phi_backend *backend, cudaError_t error, const char *call);
/* The same for a call to cuBLAS or cuSOLVER, whose statuses hide a sticky error. */
void gpu_report_library(phi_backend *backend, const char *call, const char *cause);

static inline phi_status gpu_check(phi_backend *backend, cudaError_t error, const char *call)
{
    if (error == cudaSuccess) return PHI_OK;
    gpu_report(backend, error, call);
    return error == cudaErrorMemoryAllocation ? PHI_ERROR_MEMORY : PHI_ERROR_DEVICE;
}

/* Refuse a library that was built with another backend.h. */
phi_status gpu_check_version(const phi_backend *backend, int backend_version);

/* Whether this process is a fork of one that had used CUDA, and so must make no CUDA call. */
bool gpu_was_forked(void);

/* ---- Scratch space */

/* A kind's share of phi_scratch_limit(), and that share capped at the most that is useful. Neither
 * depends on the memory in use, so the order of a sum is reproducible. */
int64_t gpu_scratch_share(const phi_backend *backend, gpu_scratch kind);
int64_t gpu_scratch_budget(const phi_backend *backend, gpu_scratch kind);
/* How many items fit the budget: at least 1, and otherwise at most `wanted`. */
int64_t gpu_scratch_fit(const phi_backend *backend, gpu_scratch kind, int64_t item_bytes,
                        int64_t wanted);

/* Valid until the kind's next use. */
phi_status gpu_scratch_bytes(phi_backend *backend, gpu_scratch kind, int64_t bytes, void **memory);
phi_status gpu_scratch_array(phi_backend *backend, gpu_scratch kind, phi_type type, int64_t rows,
                             int64_t columns, phi_array *array);
void gpu_drop_scratch(phi_backend *backend, gpu_scratch kind);
/* At the start of a call: free what was allocated under a larger phi_scratch_limit(). */
void gpu_trim_scratch(phi_backend *backend);

/* ---- Sizes */

enum {
    GPU_WARP = 32,
    /* Larger blocks share more data, but fewer fit a multiprocessor to hide each other's
     * barriers. */
    GPU_BLOCK_THREADS = 256
};

static inline int64_t gpu_divide_up(int64_t count, int64_t part)
{
    return (count + part - 1) / part;
}

static inline int64_t gpu_round_up(int64_t count, int64_t multiple)
{
    return gpu_divide_up(count, multiple) * multiple;
}

static inline int64_t gpu_clamp(int64_t value, int64_t low, int64_t high)
{
    return phi_max(low, phi_min(value, high));
}

/* The least power of two that reaches `count`, or `limit` if that is less. */
static inline int64_t gpu_power_of_two(int64_t count, int64_t limit)
{
    int64_t power = 1;
    while (power < count && power < limit) power *= 2;
    return phi_min(power, limit);
}

/* How many such blocks the whole device runs at once, if registers and shared memory allow. */
static inline int64_t gpu_resident_blocks(const phi_backend *backend, int64_t threads)
{
    const gpu_state *gpu = gpu_of(backend);
    return gpu->multiprocessors *
           phi_min(gpu->multiprocessor_threads / threads, gpu->multiprocessor_blocks);
}

static inline bool gpu_is_empty(phi_array a)
{
    return a.rows == 0 || a.columns == 0;
}

/* Whether the stride down a column is the smaller one. */
static inline bool gpu_is_column_major(phi_array a)
{
    if (a.rows == 1 || a.columns == 1) return a.columns == 1;
    return a.row_step <= a.column_step;
}

static inline phi_array gpu_array(phi_type type, const void *values, int64_t rows, int64_t columns)
{
    return phi_array_of(PHI_MEMORY_DEVICE, type, values, rows, columns);
}

#ifdef __cplusplus
}
#endif

#endif
