// The CUDA runtime's allocations, copies and fills.
#include "calls.h"
#include "card.h"
#include "device_memory.h"
#include "fence.h"
#include "streams.h"

#include <cstdlib>

using namespace emulator;

namespace
{

// Rows of bytes. A plain copy or fill is one row.
struct Rectangle {
    size_t width, height;

    [[nodiscard]] bool is_empty() const
    {
        return width == 0 || height == 0;
    }

    [[nodiscard]] size_t span(size_t pitch) const
    {
        return (height - 1) * pitch + width;
    }

    [[nodiscard]] bool allows(size_t pitch) const
    {
        return pitch >= width && pitch <= max_pitch;
    }
};

struct Copy {
    void *to;
    size_t to_pitch;
    const void *from;
    size_t from_pitch;
    Rectangle shape;

    void operator()() const
    {
        for (size_t row = 0; row < shape.height; row++)
            memcpy(static_cast<char *>(to) + row * to_pitch,
                   static_cast<const char *>(from) + row * from_pitch, shape.width);
    }
};

enum class Host { waits, continues };

cudaMemcpyKind direction(Space to, Space from)
{
    if (from == Space::device)
        return to == Space::device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
    return to == Space::device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

void count_bytes(cudaMemcpyKind kind, Rectangle shape)
{
    const auto bytes = int64_t(shape.width * shape.height);
    if (kind == cudaMemcpyHostToDevice) counters.bytes_to_device += bytes;
    if (kind == cudaMemcpyDeviceToHost) counters.bytes_to_host += bytes;
    if (kind == cudaMemcpyDeviceToDevice) counters.bytes_within_device += bytes;
}

void require_no_overlap(const Copy &copy)
{
    const auto to = reinterpret_cast<uintptr_t>(copy.to);
    const auto from = reinterpret_cast<uintptr_t>(copy.from);
    if ((to > from ? to - from : from - to) < copy.shape.width)
        die("%s: the source and the destination overlap", current_function);
}

// Pageable memory is read before the call returns, but may reach the device later.
void enqueue_staged(Stream &stream, const Copy &copy)
{
    std::vector<char> staged(copy.shape.width * copy.shape.height);
    Copy{staged.data(), copy.shape.width, copy.from, copy.from_pitch, copy.shape}();
    stream.enqueue([copy, staged = std::move(staged)] {
        Copy{copy.to, copy.to_pitch, staged.data(), copy.shape.width, copy.shape}();
    });
}

void wait_for(Stream &stream)
{
    counters.synchronisations++;
    stream.enqueue(nullptr);
    finish(stream.end());
}

// Waits no more than "API synchronization behavior" in the runtime's manual promises.
cudaError_t start_copy(const Copy &copy, cudaMemcpyKind kind, cudaStream_t handle, Host host)
{
    if (copy.shape.is_empty()) return cudaSuccess;
    Stream &stream = find_current_stream(handle);
    const Space to =
        checked_space(copy.to, copy.shape.span(copy.to_pitch), stream.device, "the destination");
    const Space from =
        checked_space(copy.from, copy.shape.span(copy.from_pitch), stream.device, "the source");
    const cudaMemcpyKind actual = direction(to, from);
    if (kind != actual && kind != cudaMemcpyDefault)
        die("%s: the direction does not match the pointers", current_function);
    require_no_overlap(copy);
    count_bytes(actual, copy.shape);

    if (from == Space::pageable && to == Space::device) {
        if (host == Host::waits) wait_for(stream);
        enqueue_staged(stream, copy);
        return cudaSuccess;
    }
    stream.enqueue(copy);
    if (actual == cudaMemcpyHostToHost ||
        (host == Host::waits && actual != cudaMemcpyDeviceToDevice))
        wait_for(stream);
    return cudaSuccess;
}

cudaError_t start_2d_copy(const Copy &copy, cudaMemcpyKind kind, cudaStream_t handle, Host host)
{
    if (!copy.shape.allows(copy.to_pitch) || !copy.shape.allows(copy.from_pitch))
        return report(cudaErrorInvalidPitchValue);
    return start_copy(copy, kind, handle, host);
}

cudaError_t start_fill(void *to, size_t pitch, int value, Rectangle shape, cudaStream_t handle)
{
    if (shape.is_empty()) return cudaSuccess;
    Stream &stream = find_current_stream(handle);
    require_device_memory(to, shape.span(pitch), stream.device, "the destination");
    stream.enqueue([=] {
        for (size_t row = 0; row < shape.height; row++)
            memset(static_cast<char *>(to) + row * pitch, value, shape.width);
    });
    return cudaSuccess;
}

cudaError_t allocate_pinned(const Call &call, void **pointer, size_t bytes)
{
    constexpr size_t alignment = 256;
    if (call.fails()) return call.status(cudaErrorMemoryAllocation);
    *pointer = nullptr;
    if (bytes == 0) return cudaSuccess;
    if (posix_memalign(pointer, alignment, bytes) != 0) return report(cudaErrorMemoryAllocation);
    spoil(*pointer, bytes);
    pin(*pointer, bytes);
    return cudaSuccess;
}

// Releasing memory waits for all the work that might use it.
void wait_before_release()
{
    counters.synchronisations++;
    finish_all_devices();
}

} // namespace

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    const Call call = EMULATOR_CALL;
    if (call.fails()) return call.status(cudaErrorMemoryAllocation);
    *devPtr = size == 0 ? nullptr : allocate_device_memory(size);
    return size == 0 || *devPtr != nullptr ? cudaSuccess : report(cudaErrorMemoryAllocation);
}

cudaError_t cudaFree(void *devPtr)
{
    const Call call = EMULATOR_CALL;
    if (devPtr == nullptr) return call.status();
    wait_before_release();
    release_device_memory(devPtr);
    return call.status();
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return allocate_pinned(EMULATOR_CALL, ptr, size);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned /*flags*/)
{
    return allocate_pinned(EMULATOR_CALL, pHost, size);
}

cudaError_t cudaFreeHost(void *ptr)
{
    const Call call = EMULATOR_CALL;
    if (ptr == nullptr) return call.status();
    wait_before_release();
    unpin(ptr);
    free(ptr);
    return call.status();
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    EMULATOR_ENTER();
    *free = free_device_bytes(current_device);
    *total = size_t(settings().memory_bytes);
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr)
{
    EMULATOR_ENTER();
    const Region region = find_region(ptr);
    *attributes = {};
    attributes->type = cudaMemoryTypeUnregistered;
    attributes->device = cudaInvalidDeviceId;
    if (region.space != Space::device) attributes->hostPointer = const_cast<void *>(ptr);
    if (region.space == Space::pageable) return cudaSuccess;
    attributes->type = region.space == Space::device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    attributes->device = region.device;
    attributes->devicePointer = const_cast<void *>(ptr);
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind)
{
    EMULATOR_ENTER();
    return start_copy({dst, count, src, count, {count, 1}}, kind, nullptr, Host::waits);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    EMULATOR_ENTER();
    return start_copy({dst, count, src, count, {count, 1}}, kind, stream, Host::continues);
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind)
{
    EMULATOR_ENTER();
    return start_2d_copy({dst, dpitch, src, spitch, {width, height}}, kind, nullptr, Host::waits);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream)
{
    EMULATOR_ENTER();
    return start_2d_copy({dst, dpitch, src, spitch, {width, height}}, kind, stream,
                         Host::continues);
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    EMULATOR_ENTER();
    return start_fill(devPtr, count, value, {count, 1}, nullptr);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    EMULATOR_ENTER();
    return start_fill(devPtr, count, value, {count, 1}, stream);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream)
{
    EMULATOR_ENTER();
    if (pitch < width) return report(cudaErrorInvalidValue);
    return start_fill(devPtr, pitch, value, {width, height}, stream);
}
