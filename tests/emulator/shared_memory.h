// A block's shared memory: NaN when the block starts, fenced, and limited as on a GPU.
#ifndef PHIRISK_EMULATOR_SHARED_MEMORY_H
#define PHIRISK_EMULATOR_SHARED_MEMORY_H

#include <cstddef>

namespace emulator
{

// A launch opens and closes it, and spoils it before each block.
void open_shared_memory(size_t dynamic_bytes, size_t total_limit);
void spoil_shared_memory();
void close_shared_memory();

} // namespace emulator

#endif
