/* Copies between the host and the device. The host packs each piece into pinned memory, so the
 * caller's memory is free on return, and the copy itself is only queued. */
#include "kernels/operations.h"

enum { PIECE_ALIGNMENT = 64 };

/* On the context's threads, because one thread cannot saturate PCIe. */
static phi_status copy_on_host(const phi_backend *backend, phi_array to, phi_array from)
{
    return gpu_is_dry(backend) ? PHI_OK : backend->host->ops->copy(backend->host, to, from);
}

/* ---- Pinned memory */

static int64_t half_bytes(const phi_backend *backend)
{
    const int64_t budget = gpu_scratch_budget(backend, GPU_SCRATCH_TRANSFER);
    return phi_max(budget / PIECE_ALIGNMENT, 1) * PIECE_ALIGNMENT;
}

static phi_status open_event(phi_backend *backend, cudaEvent_t *event)
{
    cudaEvent_t made = *event;
    if (!made) GPU_CALL(backend, cudaEventCreateWithFlags, &made, cudaEventDisableTiming);
    *event = made;
    return PHI_OK;
}

static phi_status open_ring(phi_backend *backend, gpu_ring *ring)
{
    if (ring->memory) return PHI_OK;
    PHI_TRY(open_event(backend, &ring->emptied[0]));
    PHI_TRY(open_event(backend, &ring->emptied[1]));
    void *memory = gpu_dummy_pointer();
    GPU_CALL(backend, cudaMallocHost, &memory, (size_t)(2 * half_bytes(backend)));
    ring->memory = memory;
    return PHI_OK;
}

static int64_t bytes_of(phi_array a)
{
    return a.rows * a.columns * phi_type_bytes(a.type);
}

/* Allocate a packed array like `shape` in the ring, which always serves the same stream. This waits
 * only if the stream is a whole half behind. */
static phi_status take_pinned(phi_backend *backend, gpu_ring *ring, cudaStream_t stream,
                              phi_array shape, phi_array *pinned)
{
    PHI_TRY(open_ring(backend, ring));
    if (ring->used + bytes_of(shape) > half_bytes(backend)) {
        GPU_CALL(backend, cudaEventRecord, ring->emptied[ring->half], stream);
        gpu_count_wait(backend);
        GPU_CALL(backend, cudaEventSynchronize, ring->emptied[1 - ring->half]);
        ring->half = 1 - ring->half;
        ring->used = 0;
    }
    const char *memory = ring->memory + ring->half * half_bytes(backend) + ring->used;
    ring->used += gpu_round_up(bytes_of(shape), PIECE_ALIGNMENT);
    *pinned = phi_array_of(PHI_MEMORY_HOST, shape.type, memory, shape.rows, shape.columns);
    return PHI_OK;
}

/* ---- Pieces that fit half a ring */

typedef phi_status piece_mover(phi_backend *backend, phi_array device, phi_array host);

static phi_status send_packed(phi_backend *backend, gpu_ring *ring, cudaStream_t stream,
                              phi_array device, phi_array host)
{
    phi_array pinned;
    PHI_TRY(take_pinned(backend, ring, stream, device, &pinned));
    PHI_TRY(copy_on_host(backend, pinned, host));
    gpu_count_copy(backend, gpu_bytes_of(device));
    GPU_CALL(backend, cudaMemcpyAsync, device.values, pinned.values, (size_t)bytes_of(device),
             cudaMemcpyHostToDevice, stream);
    return PHI_OK;
}

/* `device` itself if it has no gaps, else scratch space of its shape. */
static phi_status contiguous_buffer(phi_backend *backend, phi_array device, phi_array *packed)
{
    *packed = device;
    if ((device.rows == 1 || device.row_step == 1) &&
        (device.columns == 1 || device.column_step == device.rows))
        return PHI_OK;
    return gpu_scratch_array(backend, GPU_SCRATCH_TRANSFER, device.type, device.rows,
                             device.columns, packed);
}

static phi_status upload_piece(phi_backend *backend, phi_array device, phi_array host)
{
    gpu_state *gpu = gpu_of(backend);
    phi_array packed;
    PHI_TRY(contiguous_buffer(backend, device, &packed));
    PHI_TRY(send_packed(backend, &gpu->ring, gpu->stream, packed, host));
    return packed.values == device.values ? PHI_OK : gpu_copy_on_device(backend, device, packed);
}

static phi_status download_piece(phi_backend *backend, phi_array device, phi_array host)
{
    gpu_state *gpu = gpu_of(backend);
    phi_array packed, pinned;
    PHI_TRY(contiguous_buffer(backend, device, &packed));
    if (packed.values != device.values) PHI_TRY(gpu_copy_on_device(backend, packed, device));
    PHI_TRY(take_pinned(backend, &gpu->ring, gpu->stream, packed, &pinned));
    gpu_count_copy(backend, gpu_bytes_of(packed));
    GPU_CALL(backend, cudaMemcpyAsync, pinned.values, packed.values, (size_t)bytes_of(packed),
             cudaMemcpyDeviceToHost, gpu->stream);
    PHI_TRY(gpu_fence(backend));
    return copy_on_host(backend, host, pinned);
}

static phi_status stage_piece(phi_backend *backend, phi_array device, phi_array host)
{
    gpu_staging *staging = &gpu_of(backend)->staging;
    return send_packed(backend, &staging->ring, staging->stream, device, host);
}

/* Pieces follow the device array's order: parts of one line, or several whole lines. */
static phi_status move_in_pieces(phi_backend *backend, phi_array device, phi_array host,
                                 piece_mover *move)
{
    if (!gpu_is_column_major(device)) {
        device = phi_transposed(device);
        host = phi_transposed(host);
    }
    const int64_t cells = half_bytes(backend) / phi_type_bytes(device.type);
    const int64_t max_rows = gpu_clamp(device.rows, 1, cells), max_columns = cells / max_rows;
    for (int64_t j = 0; j < device.columns; j += max_columns) {
        const int64_t columns = phi_min(max_columns, device.columns - j);
        for (int64_t i = 0; i < device.rows; i += max_rows) {
            const int64_t rows = phi_min(max_rows, device.rows - i);
            PHI_TRY(move(backend, phi_block(device, i, j, rows, columns),
                         phi_block(host, i, j, rows, columns)));
        }
    }
    return PHI_OK;
}

/* ---- Operations */

phi_status gpu_fence(phi_backend *backend)
{
    gpu_count_wait(backend);
    GPU_CALL(backend, cudaStreamSynchronize, gpu_of(backend)->stream);
    gpu_of(backend)->ring.used = 0; /* every copy through it has ended */
    return PHI_OK;
}

phi_status gpu_copy(phi_backend *backend, phi_array to, phi_array from)
{
    const bool to_device = to.memory == PHI_MEMORY_DEVICE;
    const bool from_device = from.memory == PHI_MEMORY_DEVICE;
    if (gpu_is_empty(to)) return PHI_OK;
    if (to_device && from_device) return gpu_copy_on_device(backend, to, from);
    if (to_device) return move_in_pieces(backend, to, from, upload_piece);
    if (from_device) return move_in_pieces(backend, from, to, download_piece);
    return copy_on_host(backend, to, from);
}

phi_status gpu_read(phi_backend *backend, void *to, const void *from, int64_t bytes)
{
    const int64_t words = bytes / phi_type_bytes(PHI_I32);
    if (gpu_is_dry(backend) && to) memset(to, 0, (size_t)bytes);
    return gpu_copy(backend, phi_array_of(PHI_MEMORY_HOST, PHI_I32, to, words, 1),
                    gpu_array(PHI_I32, from, words, 1));
}

/* A stream that is not marked non-blocking would wait for all work on the default stream. */
static phi_status open_staging(phi_backend *backend, gpu_staging *staging)
{
    if (staging->stream) return PHI_OK;
    PHI_TRY(open_event(backend, &staging->queued[0]));
    PHI_TRY(open_event(backend, &staging->queued[1]));
    PHI_TRY(open_event(backend, &staging->arrived));
    for (int slot = 0; slot < 2; slot++)
        GPU_CALL(backend, cudaEventRecord, staging->queued[slot], gpu_of(backend)->stream);
    cudaStream_t stream = NULL;
    GPU_CALL(backend, cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    staging->stream = stream;
    return PHI_OK;
}

phi_status gpu_stage(phi_backend *backend, int slot, phi_array to, phi_array from)
{
    gpu_state *gpu = gpu_of(backend);
    gpu_staging *staging = &gpu->staging;
    PHI_TRY(open_staging(backend, staging));
    GPU_CALL(backend, cudaEventRecord, staging->queued[slot], gpu->stream);
    /* Whatever reads this slot's old contents was queued before the other slot was staged. */
    GPU_CALL(backend, cudaStreamWaitEvent, staging->stream, staging->queued[1 - slot], 0);
    PHI_TRY(move_in_pieces(backend, to, from, stage_piece));
    GPU_CALL(backend, cudaEventRecord, staging->arrived, staging->stream);
    GPU_CALL(backend, cudaStreamWaitEvent, gpu->stream, staging->arrived, 0);
    return PHI_OK;
}

static void close_event(phi_backend *backend, cudaEvent_t event)
{
    if (event) gpu_note_error(backend, cudaEventDestroy(event));
}

static void close_ring(phi_backend *backend, const gpu_ring *ring)
{
    if (ring->memory) gpu_note_error(backend, cudaFreeHost(ring->memory));
    close_event(backend, ring->emptied[0]);
    close_event(backend, ring->emptied[1]);
}

void gpu_close_transfers(phi_backend *backend)
{
    const gpu_state *gpu = gpu_of(backend);
    const gpu_staging *staging = &gpu->staging;
    close_ring(backend, &gpu->ring);
    close_ring(backend, &staging->ring);
    close_event(backend, staging->queued[0]);
    close_event(backend, staging->queued[1]);
    close_event(backend, staging->arrived);
    if (staging->stream) gpu_note_error(backend, cudaStreamDestroy(staging->stream));
}
