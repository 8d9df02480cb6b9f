// The limits of the pretend card that no setting changes: those of sm_75, the oldest supported.
#ifndef PHIRISK_EMULATOR_CARD_H
#define PHIRISK_EMULATOR_CARD_H

#include <cstddef>
#include <cstdint>

namespace emulator
{

constexpr int capability_major = 7;
constexpr int capability_minor = 5;
constexpr unsigned max_block_threads = 1024;
constexpr unsigned max_block_depth = 64;
constexpr unsigned max_grid_width = INT32_MAX;
constexpr unsigned max_grid_height = UINT16_MAX; // and depth
constexpr int max_multiprocessor_threads = 1024;
constexpr int max_multiprocessor_blocks = 16;
constexpr size_t max_argument_bytes = 32764;
constexpr size_t max_pitch = INT32_MAX;
constexpr size_t default_shared_bytes = size_t(48) << 10; // without opting in to more

} // namespace emulator

#endif
