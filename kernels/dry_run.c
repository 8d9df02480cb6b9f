/* Adding up a dry run, and turning its counts into seconds at the card's nominal rates. */
#include "kernels/price.h"

#include <math.h>

static bool count(const phi_backend *backend, gpu_work work, double f64_rate)
{
    const gpu_state *gpu = gpu_of(backend);
    const phi_traits *traits = &backend->traits;
    phi_price *price = gpu->dry_run;
    if (!price) return false;
    price->f32_flops += work.f32_flops;
    price->f64_flops += work.f64_flops;
    price->bytes_read += work.bytes;
    price->launches++;
    /* The two kinds of arithmetic have their own units, and overlap each other and the loads. */
    const double arithmetic = fmax(work.f32_flops / traits->f32_flops, work.f64_flops / f64_rate);
    price->seconds += gpu->launch_seconds + fmax(arithmetic, work.bytes / traits->bytes_per_second);
    return true;
}

bool gpu_count_launch(const phi_backend *backend, gpu_work work)
{
    return count(backend, work, backend->traits.f64_flops);
}

bool gpu_count_library_call(const phi_backend *backend, gpu_work work)
{
    return count(backend, work, gpu_of(backend)->library_f64_flops);
}

void gpu_count_one_block(const phi_backend *backend, gpu_work work, double barriers)
{
    /* Assumed: the latency of the L2 cache, and the rate at which one multiprocessor reads it. */
    const double barrier_seconds = 3e-7, bytes_per_second = 1e11;
    const gpu_state *gpu = gpu_of(backend);
    if (!gpu->dry_run) return;
    const double arithmetic = work.f64_flops / backend->traits.f64_flops;
    gpu->dry_run->seconds +=
        barriers * barrier_seconds +
        fmax((double)(gpu->multiprocessors - 1) * arithmetic, work.bytes / bytes_per_second);
}

bool gpu_count_copy(const phi_backend *backend, double bytes)
{
    const gpu_state *gpu = gpu_of(backend);
    if (!gpu->dry_run) return false;
    gpu->dry_run->bytes_copied += bytes;
    gpu->dry_run->seconds += bytes / gpu->link_bytes_per_second;
    return true;
}

bool gpu_count_wait(const phi_backend *backend)
{
    phi_price *price = gpu_of(backend)->dry_run;
    if (!price) return false;
    price->waits++;
    price->seconds += backend->traits.call_seconds;
    return true;
}

bool gpu_count_seconds(const phi_backend *backend, double seconds)
{
    phi_price *price = gpu_of(backend)->dry_run;
    if (price) price->seconds += seconds;
    return price != NULL;
}

phi_status gpu_pause(phi_backend *backend, gpu_work work)
{
    const phi_traits *traits = &backend->traits;
    if (gpu_is_dry(backend)) return PHI_OK;
    return phi_pause(backend, work.f32_flops / traits->f32_flops +
                                  work.f64_flops / traits->f64_flops +
                                  work.bytes / traits->bytes_per_second);
}

/* Aligned like device memory, so that a dry run chooses the same kernels as a real one. */
void *gpu_dummy_pointer(void)
{
    static _Alignas(256) char dummy;
    return &dummy;
}
