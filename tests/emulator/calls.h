// Entry into the emulator: takes the lock, counts the call site and injects faults.
#ifndef PHIRISK_EMULATOR_CALLS_H
#define PHIRISK_EMULATOR_CALLS_H

#include "controls.h"

#include <cuda_runtime_api.h>

namespace emulator
{

class Call
{
  public:
    Call(const char *function, const void *return_address);

    // True if an injected fault strikes this call, or a sticky one struck earlier.
    [[nodiscard]] bool fails() const
    {
        return failing;
    }

    // The runtime's status for this call; a fault that is not sticky is reported as `error`.
    [[nodiscard]] cudaError_t status(cudaError_t error = cudaErrorUnknown) const;

    // True if a test has asked that this site's waits do nothing.
    [[nodiscard]] bool drops_wait() const;

  private:
    std::lock_guard<std::mutex> guard;
    int site;
    bool failing;
};

// The name of the function that holds the lock, for messages.
extern const char *current_function;

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t report(cudaError_t error);

} // namespace emulator

#define EMULATOR_CALL emulator::Call(__func__, __builtin_return_address(0))

// Begins a runtime function that does nothing when it fails.
#define EMULATOR_ENTER()                                                                           \
    const emulator::Call call = EMULATOR_CALL;                                                     \
    if (call.fails()) return call.status()

#endif
