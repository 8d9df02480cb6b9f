// All devices share one arena of huge pages, so that locking it is one quick system call.
#include "device_memory.h"

#include "calls.h"
#include "fence.h"

#include <map>
#include <sys/mman.h>

namespace emulator
{

namespace
{

constexpr size_t arena_bytes = size_t(32) << 30;
constexpr size_t huge_page_bytes = size_t(2) << 20;
constexpr size_t allocation_alignment = 256;

using Regions = std::map<const char *, Region>;
Regions device_regions, pinned_regions;
size_t used_bytes[max_devices];
char *arena;
size_t touched_bytes; // whole huge pages, from the start of the arena

size_t round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

void reserve_arena()
{
    void *mapping = mmap(nullptr, arena_bytes + huge_page_bytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) die("no address space for device memory");
    const auto address = reinterpret_cast<uintptr_t>(mapping);
    arena = static_cast<char *>(mapping) + (round_up(address, huge_page_bytes) - address);
    madvise(arena, arena_bytes, MADV_HUGEPAGE);
}

void protect(int access)
{
    if (touched_bytes > 0 && mprotect(arena, touched_bytes, access) != 0)
        die("cannot change the protection of device memory");
}

// The first place with room for `bytes` and their fences.
size_t find_gap(size_t bytes)
{
    size_t offset = fence_bytes;
    for (const auto &[begin, region] : device_regions) {
        const auto start = size_t(begin - arena);
        if (offset + bytes + 2 * fence_bytes <= start) break;
        offset = round_up(start + region.bytes + 2 * fence_bytes, allocation_alignment);
    }
    return offset;
}

Region remove_region(Regions &regions, const void *pointer)
{
    const auto found = regions.find(static_cast<const char *>(pointer));
    if (found == regions.end())
        die("%s: %p is not the start of a live allocation", current_function, pointer);
    const Region region = found->second;
    regions.erase(found);
    return region;
}

} // namespace

bool is_device_address(const void *pointer)
{
    return arena != nullptr && pointer >= arena && pointer < arena + arena_bytes;
}

Region find_region(const void *pointer)
{
    const char *address = static_cast<const char *>(pointer);
    const bool on_device = is_device_address(pointer);
    const Regions &regions = on_device ? device_regions : pinned_regions;
    auto after = regions.upper_bound(address);
    if (after != regions.begin()) {
        const Region &region = (--after)->second;
        const char *end = region.begin + region.bytes;
        if (address < end || (on_device && address == end)) return region;
    }
    return {Space::pageable, -1, nullptr, 0};
}

Space checked_space(const void *pointer, size_t bytes, int device, const char *name)
{
    const Region region = find_region(pointer);
    if (region.space == Space::pageable) {
        if (pointer == nullptr) die("%s: %s is null", current_function, name);
        if (is_device_address(pointer))
            die("%s: %s is device memory that is not allocated", current_function, name);
        return Space::pageable;
    }
    const auto left = size_t(region.begin + region.bytes - static_cast<const char *>(pointer));
    if (bytes > left)
        die("%s: %s needs %zu bytes but has %zu", current_function, name, bytes, left);
    if (region.space == Space::device && region.device != device)
        die("%s: %s is on device %d, not %d", current_function, name, region.device, device);
    return region.space;
}

void require_device_memory(const void *pointer, size_t bytes, int device, const char *name)
{
    if (checked_space(pointer, bytes, device, name) != Space::device)
        die("%s: %s is a host pointer", current_function, name);
}

size_t free_device_bytes(int device)
{
    const auto capacity = size_t(settings().memory_bytes);
    return capacity > used_bytes[device] ? capacity - used_bytes[device] : 0;
}

void *allocate_device_memory(size_t bytes)
{
    if (bytes > free_device_bytes(current_device)) return nullptr;
    if (arena == nullptr) reserve_arena();
    const size_t offset = find_gap(bytes);
    const size_t end = round_up(offset + bytes + fence_bytes, huge_page_bytes);
    if (end > arena_bytes) return nullptr;
    if (end > touched_bytes) touched_bytes = end;

    char *data = arena + offset;
    const Unlocked unlocked;
    spoil_and_fence(data, bytes);
    device_regions[data] = {Space::device, current_device, data, bytes};
    used_bytes[current_device] += bytes;
    counters.allocations++;
    counters.live_bytes += int64_t(bytes);
    if (counters.live_bytes > counters.peak_bytes) counters.peak_bytes = counters.live_bytes;
    return data;
}

void release_device_memory(void *pointer)
{
    const Region region = remove_region(device_regions, pointer);
    notify(__asan_poison_memory_region, pointer, region.bytes);
    used_bytes[region.device] -= region.bytes;
    counters.live_bytes -= int64_t(region.bytes);
}

void pin(const void *pointer, size_t bytes)
{
    const char *begin = static_cast<const char *>(pointer);
    pinned_regions[begin] = {Space::pinned, current_device, begin, bytes};
    counters.allocations++;
    counters.live_pinned_bytes += int64_t(bytes);
}

void unpin(const void *pointer)
{
    counters.live_pinned_bytes -= int64_t(remove_region(pinned_regions, pointer).bytes);
}

Unlocked::Unlocked()
{
    protect(PROT_READ | PROT_WRITE);
}

Unlocked::~Unlocked()
{
    for (const auto &[begin, region] : device_regions)
        if (!fences_are_intact(begin, region.bytes))
            die("something wrote outside %zu bytes of device memory", region.bytes);
    protect(PROT_NONE);
}

} // namespace emulator
