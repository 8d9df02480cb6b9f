// Runs a kernel: blocks one after another, and each thread of a block on a fiber.
#ifndef PHIRISK_EMULATOR_SCHEDULER_H
#define PHIRISK_EMULATOR_SCHEDULER_H

#include "simt_hooks.h"

namespace emulator
{

// `shared_limit` bounds static and dynamic shared memory together.
void run_kernel(const Launch &launch, const void *arguments, size_t shared_limit);

} // namespace emulator

#endif
