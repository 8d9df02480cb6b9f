// A stack and a saved place in it. Each CUDA thread of a block runs on one.
#ifndef PHIRISK_EMULATOR_FIBER_H
#define PHIRISK_EMULATOR_FIBER_H

#include <cstddef>

namespace emulator
{

class Fiber
{
  public:
    // Gives the fiber a stack, on which the first switch to it calls `entry`. That must begin with
    // Fiber::arrive() and never return.
    void create(void (*entry)());

    // Makes this the fiber of the calling host thread.
    void adopt_thread();

    [[nodiscard]] bool exists() const
    {
        return stack != nullptr;
    }

    // Suspends this fiber, which is the one running, until another switches back to it.
    void switch_to(Fiber &next);

    static void arrive(void *fake_stack = nullptr);

  private:
    void *saved = nullptr; // where the suspended fiber's registers are
    const void *stack = nullptr;
    size_t stack_bytes = 0;
    void *race_detector_state = nullptr;
};

} // namespace emulator

#endif
