/* Device memory: allocation, scratch space, and checks of a caller's pointers. */
#include "kernels/operations.h"

enum { KIBIBYTE = 1 << 10, MEBIBYTE = 1 << 20, MIN_SCRATCH = 64 * KIBIBYTE };

/* Each kind's share, and its cap. A larger cap would save a few launches, but leave less memory for
 * the rows. */
static const struct {
    int64_t eighths; /* of phi_scratch_limit() */
    int64_t enough_bytes;
} scratch_rules[GPU_SCRATCH_KINDS] = {
    [GPU_SCRATCH_PARTIALS] = {2, 64 * MEBIBYTE},
    [GPU_SCRATCH_BLOCK] = {4, 256 * MEBIBYTE},
    [GPU_SCRATCH_VECTORS] = {1, 32 * MEBIBYTE},
    [GPU_SCRATCH_TRANSFER] = {1, 4 * MEBIBYTE},
};

/* cuBLAS, cuSOLVER and the code that loads on first use take memory that no limit counts. */
int64_t gpu_memory_limit(int64_t free_bytes, int64_t asked)
{
    const int64_t max_reserved = INT64_C(1) << 30;
    const int64_t usable = free_bytes - phi_min(free_bytes / 16, max_reserved);
    return asked > 0 ? phi_min(asked, usable) : usable;
}

phi_status gpu_allocate(phi_backend *backend, int64_t bytes, void **block)
{
    *block = gpu_dummy_pointer();
    if (gpu_is_dry(backend)) return PHI_OK;
    const cudaError_t error = cudaMalloc(block, (size_t)bytes);
    if (error != cudaSuccess) *block = NULL;
    if (error != cudaErrorMemoryAllocation) return gpu_check(backend, error, "cudaMalloc");
    return gpu_fail(backend, PHI_ERROR_MEMORY,
                    "GPU %d is out of memory: %lld more bytes were refused, with %lld in use",
                    gpu_of(backend)->device, (long long)bytes, (long long)backend->memory_used);
}

/* cudaFree synchronises the device, so no queued work still uses the block. */
void gpu_release(phi_backend *backend, void *block)
{
    if (!gpu_is_dry(backend) && !gpu_was_forked()) gpu_note_error(backend, cudaFree(block));
}

phi_status gpu_check_pointer(phi_backend *backend, const void *pointer, phi_memory memory,
                             const char *name)
{
    if (!pointer) return PHI_OK;
    struct cudaPointerAttributes found = {0};
    GPU_CALL(backend, cudaPointerGetAttributes, &found, pointer);
    if (found.type == cudaMemoryTypeManaged) return PHI_OK;

    const bool on_device = found.type == cudaMemoryTypeDevice;
    if (on_device != (memory == PHI_MEMORY_DEVICE))
        return gpu_fail(backend, PHI_ERROR_ARGUMENT, "%s is in %s memory, but is marked as %s",
                        name, on_device ? "device" : "host",
                        on_device ? "PHI_MEMORY_HOST" : "PHI_MEMORY_DEVICE");
    if (on_device && found.device != gpu_of(backend)->device)
        return gpu_fail(backend, PHI_ERROR_ARGUMENT, "%s is on GPU %d, but the context uses GPU %d",
                        name, found.device, gpu_of(backend)->device);
    return PHI_OK;
}

int64_t gpu_scratch_share(const phi_backend *backend, gpu_scratch kind)
{
    return phi_scratch_limit(backend) / 8 * scratch_rules[kind].eighths;
}

int64_t gpu_scratch_budget(const phi_backend *backend, gpu_scratch kind)
{
    return phi_min(gpu_scratch_share(backend, kind), scratch_rules[kind].enough_bytes);
}

int64_t gpu_scratch_fit(const phi_backend *backend, gpu_scratch kind, int64_t item_bytes,
                        int64_t wanted)
{
    return gpu_clamp(gpu_scratch_budget(backend, kind) / phi_max(item_bytes, 1), 1, wanted);
}

void gpu_drop_scratch(phi_backend *backend, gpu_scratch kind)
{
    gpu_block *block = &gpu_of(backend)->scratch[kind];
    phi_release(backend, block->memory, block->bytes);
    backend->scratch_used -= block->bytes;
    *block = (gpu_block){NULL, 0};
}

void gpu_trim_scratch(phi_backend *backend)
{
    for (int kind = 0; kind < GPU_SCRATCH_KINDS && backend->scratch_halvings > 0; kind++)
        gpu_drop_scratch(backend, kind);
}

phi_status gpu_scratch_bytes(phi_backend *backend, gpu_scratch kind, int64_t bytes, void **memory)
{
    gpu_block *block = &gpu_of(backend)->scratch[kind];
    if (!block->memory || block->bytes < bytes) {
        gpu_drop_scratch(backend, kind);
        /* Round up to a power of two, so that slowly growing sizes seldom reallocate. */
        const int64_t ample =
            gpu_power_of_two(phi_max(bytes, MIN_SCRATCH), gpu_scratch_budget(backend, kind));
        const int64_t taken = ample <= phi_memory_left(backend) ? phi_max(ample, bytes) : bytes;
        PHI_TRY(phi_allocate(backend, taken, &block->memory));
        block->bytes = taken;
        backend->scratch_used += taken;
    }
    *memory = block->memory;
    return PHI_OK;
}

phi_status gpu_scratch_array(phi_backend *backend, gpu_scratch kind, phi_type type, int64_t rows,
                             int64_t columns, phi_array *array)
{
    *array = gpu_array(type, NULL, rows, columns);
    return gpu_scratch_bytes(backend, kind, rows * columns * phi_type_bytes(type), &array->values);
}
