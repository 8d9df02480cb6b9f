// What every part of the emulator shares: its settings, its counters and its lock.
#ifndef PHIRISK_EMULATOR_CONTROLS_H
#define PHIRISK_EMULATOR_CONTROLS_H

#include "emulator.h"

#include <mutex>

namespace emulator
{

constexpr int max_devices = 16;

extern phi_emulator_counters counters;
extern std::mutex lock; // held throughout every entry point
extern thread_local int current_device;

const phi_emulator_settings &settings();

// Writes 0 to count - 1 in the order that the settings ask for.
void fill_in_order(unsigned *indices, unsigned count);

// For misuse that a GPU would punish later, or not at all.
[[noreturn]] void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

} // namespace emulator

#endif
