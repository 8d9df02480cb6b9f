// The CUDA runtime's launches, kernel attributes and occupancy.
#include "calls.h"
#include "card.h"
#include "device_memory.h"
#include "scheduler.h"
#include "streams.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <sys/mman.h>
#include <unistd.h>

using namespace emulator;

namespace
{

// Opting in to more shared memory holds for one kernel on one device.
std::map<std::pair<const void *, int>, size_t> opted_shared_bytes;

size_t dynamic_shared_limit(const void *kernel)
{
    const auto opted = opted_shared_bytes.find({kernel, current_device});
    return opted == opted_shared_bytes.end() ? default_shared_bytes : opted->second;
}

size_t total_shared_limit(const void *kernel)
{
    const bool has_opted = opted_shared_bytes.count({kernel, current_device}) > 0;
    return has_opted ? size_t(settings().shared_bytes) : default_shared_bytes;
}

bool is_valid_shape(dim3 grid, dim3 block)
{
    const uint64_t threads = uint64_t(block.x) * block.y * block.z;
    return threads > 0 && threads <= max_block_threads && block.z <= max_block_depth &&
           grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.x <= max_grid_width &&
           grid.y <= max_grid_height && grid.z <= max_grid_height;
}

// Linux places programs, heaps and stacks this high, where no size or float64 is likely to lie.
bool is_host_address(char *word)
{
    constexpr uintptr_t lowest_address = 0x5500'0000'0000;
    const auto address = reinterpret_cast<uintptr_t>(word);
    if (address < lowest_address) return false;
    unsigned char is_resident = 0;
    return mincore(word - address % uintptr_t(getpagesize()), 1, &is_resident) == 0;
}

// Arguments may be structs, so every word that looks like a pointer is taken for one.
void require_device_pointers(const void *arguments, size_t bytes)
{
    for (size_t offset = 0; offset + sizeof(void *) <= bytes; offset += sizeof(void *)) {
        char *word = nullptr;
        memcpy(&word, static_cast<const char *>(arguments) + offset, sizeof word);
        if (is_device_address(word))
            require_device_memory(word, 0, current_device, "an argument");
        else if (find_region(word).space != Space::pinned && is_host_address(word))
            die("a kernel is given a host pointer, at byte %zu of its arguments", offset);
    }
}

int resident_blocks(int block_threads, size_t shared_bytes)
{
    const int warps = (block_threads + warpSize - 1) / warpSize;
    const int by_threads = max_multiprocessor_threads / warpSize / warps;
    const auto by_memory = int(size_t(settings().shared_bytes) / std::max(shared_bytes, size_t(1)));
    return std::min({by_threads, by_memory, max_multiprocessor_blocks});
}

cudaError_t occupancy(int *blocks, const void *kernel, int block_threads, size_t shared_bytes)
{
    if (block_threads <= 0) return report(cudaErrorInvalidValue);
    const bool fits = shared_bytes <= dynamic_shared_limit(kernel);
    *blocks = fits ? resident_blocks(block_threads, shared_bytes) : 0;
    return cudaSuccess;
}

} // namespace

cudaError_t emulator::launch(const Launch &launch, cudaStream_t stream, const void *arguments,
                             size_t bytes, const void *searched)
{
    EMULATOR_ENTER();
    if (!is_valid_shape(launch.grid, launch.block)) return report(cudaErrorInvalidConfiguration);
    if (launch.shared_bytes > dynamic_shared_limit(launch.kernel) || bytes > max_argument_bytes)
        return report(cudaErrorInvalidValue);
    if (searched != nullptr) require_device_pointers(searched, bytes);

    const char *first = static_cast<const char *>(arguments);
    find_current_stream(stream).enqueue(
        [launch, copy = std::vector<char>(first, first + bytes),
         limit = total_shared_limit(launch.kernel)] { run_kernel(launch, copy.data(), limit); });
    counters.launches++;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value)
{
    EMULATOR_ENTER();
    if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess; // a hint
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize)
        die("kernel attribute %d is not emulated", attr);
    if (value < 0 || value > settings().shared_bytes) return report(cudaErrorInvalidValue);
    opted_shared_bytes[{func, current_device}] = size_t(value);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void *func)
{
    EMULATOR_ENTER();
    *attr = {};
    attr->maxThreadsPerBlock = max_block_threads;
    attr->maxDynamicSharedSizeBytes = int(dynamic_shared_limit(func));
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func,
                                                          int blockSize, size_t dynamicSMemSize)
{
    EMULATOR_ENTER();
    return occupancy(numBlocks, func, blockSize, dynamicSMemSize);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned /*flags*/)
{
    EMULATOR_ENTER();
    return occupancy(numBlocks, func, blockSize, dynamicSMemSize);
}
