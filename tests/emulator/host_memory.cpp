// The glue's calls of malloc and calloc come here, so that they can fail like those of CUDA.
#include "calls.h"

#include <cstdlib>

extern "C" void *emulated_malloc(size_t bytes)
{
    return EMULATOR_CALL.fails() ? nullptr : malloc(bytes);
}

extern "C" void *emulated_calloc(size_t count, size_t bytes)
{
    return EMULATOR_CALL.fails() ? nullptr : calloc(count, bytes);
}
