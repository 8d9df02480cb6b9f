// Memory that nothing has written is all ones: NaN in either type, and -1 as an index. Fences of
// the same lie on both sides of every array. ASan reports any access to one as it happens;
// without it a read gives NaN, and a write is found afterwards.
#ifndef PHIRISK_EMULATOR_FENCE_H
#define PHIRISK_EMULATOR_FENCE_H

#include "sanitizers.h"

#include <climits>
#include <cstring>

namespace emulator
{

constexpr size_t fence_bytes = 256;

inline void spoil(void *data, size_t bytes)
{
    memset(data, UCHAR_MAX, bytes);
}

inline void spoil_and_fence(char *data, size_t bytes)
{
    notify(__asan_unpoison_memory_region, data - fence_bytes, bytes + 2 * fence_bytes);
    spoil(data - fence_bytes, bytes + 2 * fence_bytes);
    notify(__asan_poison_memory_region, data - fence_bytes, fence_bytes);
    notify(__asan_poison_memory_region, data + bytes, fence_bytes);
}

inline void remove_fences(char *data, size_t bytes)
{
    notify(__asan_unpoison_memory_region, data - fence_bytes, bytes + 2 * fence_bytes);
}

inline bool fences_are_intact(const char *data, size_t bytes)
{
    const char *before = data - fence_bytes;
    const char *after = data + bytes;
    unsigned char common_bits = UCHAR_MAX;
    for (size_t i = 0; i < fence_bytes; i++)
        common_bits &= static_cast<unsigned char>(before[i] & after[i]);
    return common_bits == UCHAR_MAX;
}

} // namespace emulator

#endif
