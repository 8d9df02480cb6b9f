// The sanitisers' hooks. They are weak, so each is null unless its sanitiser is in the process.
// The emulator itself is built without them.
#ifndef PHIRISK_EMULATOR_SANITIZERS_H
#define PHIRISK_EMULATOR_SANITIZERS_H

#include <sanitizer/asan_interface.h>
#include <sanitizer/tsan_interface.h>

extern "C" void AnnotateIgnoreWritesBegin(const char *file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char *file, int line);

#pragma weak AnnotateIgnoreWritesBegin
#pragma weak AnnotateIgnoreWritesEnd
#pragma weak __asan_poison_memory_region
#pragma weak __asan_unpoison_memory_region
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_create_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_release
#pragma weak __tsan_switch_to_fiber

namespace emulator
{

template <class... Parameters, class... Arguments>
inline void notify(void (*hook)(Parameters...), Arguments... arguments)
{
    if (hook != nullptr) hook(arguments...);
}

} // namespace emulator

#endif
