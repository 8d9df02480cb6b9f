#include "shared_memory.h"

#include "card.h"
#include "controls.h"
#include "fence.h"
#include "simt_hooks.h"

#include <vector>

namespace emulator
{

namespace
{

SharedArray dynamic_array;
std::vector<SharedArray *> arrays_in_use;
size_t bytes_left;

void allocate(SharedArray &array)
{
    if (array.bytes > bytes_left) die("a kernel uses more shared memory than its block may have");
    bytes_left -= array.bytes;
    char *block = new char[fence_bytes + array.bytes + fence_bytes];
    array.data = block + fence_bytes;
    spoil_and_fence(block + fence_bytes, array.bytes);
    arrays_in_use.push_back(&array);
}

} // namespace

void open_shared_memory(size_t dynamic_bytes, size_t total_limit)
{
    bytes_left = total_limit;
    dynamic_array.bytes = dynamic_bytes;
    allocate(dynamic_array);
}

void spoil_shared_memory()
{
    for (const SharedArray *array : arrays_in_use) spoil(array->data, array->bytes);
}

void close_shared_memory()
{
    for (SharedArray *array : arrays_in_use) {
        char *data = static_cast<char *>(array->data);
        if (!fences_are_intact(data, array->bytes))
            die("a kernel wrote outside %zu bytes of shared memory", array->bytes);
        remove_fences(data, array->bytes);
        delete[](data - fence_bytes);
        array->data = nullptr;
    }
    arrays_in_use.clear();
}

void *static_shared(SharedArray &array)
{
    if (array.data != nullptr) return array.data;
    if (array.bytes > default_shared_bytes) die("a static shared array is over 48 KB");

    // The first thread to get here must not seem to have written the array.
    notify(AnnotateIgnoreWritesBegin, __FILE__, __LINE__);
    allocate(array);
    notify(AnnotateIgnoreWritesEnd, __FILE__, __LINE__);
    return array.data;
}

void *dynamic_shared()
{
    return dynamic_array.data;
}

} // namespace emulator
