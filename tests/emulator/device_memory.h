// Device memory, which the host cannot touch, and the record of which host memory is pinned.
#ifndef PHIRISK_EMULATOR_DEVICE_MEMORY_H
#define PHIRISK_EMULATOR_DEVICE_MEMORY_H

#include <cstddef>

namespace emulator
{

enum class Space { pageable, pinned, device };

struct Region {
    Space space;
    int device;
    const char *begin;
    size_t bytes;
};

// The region that holds `pointer` or ends at it. Memory that is not recorded is pageable.
Region find_region(const void *pointer);

// Whether `pointer` lies among the addresses of device memory, allocated or not.
bool is_device_address(const void *pointer);

// The space of `bytes` at `pointer`, which must not overrun a region or be another device's.
Space checked_space(const void *pointer, size_t bytes, int device, const char *name);

// The same, for memory that must be on the device.
void require_device_memory(const void *pointer, size_t bytes, int device, const char *name);

size_t free_device_bytes(int device);

// Null when the current device is full.
void *allocate_device_memory(size_t bytes);
void release_device_memory(void *pointer);

void pin(const void *pointer, size_t bytes);
void unpin(const void *pointer);

// Device memory is accessible only while one of these exists.
class Unlocked
{
  public:
    Unlocked();
    ~Unlocked();
    Unlocked(const Unlocked &) = delete;
    Unlocked &operator=(const Unlocked &) = delete;
};

} // namespace emulator

#endif
