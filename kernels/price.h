/* Pricing by a dry run: an operation runs its own planning code, with every CUDA call counted
 * instead of made. A price therefore always matches the launches. */
#ifndef PHI_KERNELS_PRICE_H
#define PHI_KERNELS_PRICE_H

#include "kernels/gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What one launch or library call asks of the device. A conversion to or from float64 takes the
 * place of a multiply-add in the float64 units, so it counts as two of their flops. */
typedef struct gpu_work {
    double f32_flops, f64_flops;
    double bytes; /* of device memory, read or written; what a cache serves counts once */
} gpu_work;

static inline gpu_work gpu_work_of(phi_type arithmetic, double flops, double bytes)
{
    const gpu_work work = {arithmetic == PHI_F32 ? flops : 0, arithmetic == PHI_F32 ? 0 : flops,
                           bytes};
    return work;
}

static inline double gpu_bytes_of(phi_array a)
{
    return (double)a.rows * (double)a.columns * (double)phi_type_bytes(a.type);
}

/* In a dry run, these count a call and return true, and the caller skips that call. Otherwise they
 * do nothing and return false. */
bool gpu_count_launch(const phi_backend *backend, gpu_work work);
/* A matrix product or factorisation, whose float64 may run on tensor cores. */
bool gpu_count_library_call(const phi_backend *backend, gpu_work work);
bool gpu_count_copy(const phi_backend *backend, double bytes);
bool gpu_count_wait(const phi_backend *backend);
/* Time that no count shows: the CPU's work for the GPU, or a kernel's waits for memory. */
bool gpu_count_seconds(const phi_backend *backend, double seconds);

/* phi_pause before so much work. A dry run never pauses. */
phi_status gpu_pause(phi_backend *backend, gpu_work work);

/* The extra time of a kernel of one thread block, which uses one multiprocessor and pays the
 * latency of memory after each barrier. */
void gpu_count_one_block(const phi_backend *backend, gpu_work work, double barriers);

/* A pointer that is not NULL, for the arrays of a dry run, which are never read. */
void *gpu_dummy_pointer(void);

#ifdef __cplusplus
}
#endif

#endif
