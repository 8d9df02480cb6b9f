#include "io/bytes.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_CAPACITY = 256 };

/* Large blocks are remapped rather than copied, and their spare pages are never touched. */
phi_status phi_bytes_grow(phi_bytes *bytes, int64_t extra)
{
    const int64_t capacity = bytes->size + bytes->size / 4 + extra + SMALLEST_CAPACITY;
    char *data = realloc(bytes->data, (size_t)capacity);
    if (!data) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate %" PRId64 " bytes", capacity);
    bytes->data = data;
    bytes->capacity = capacity;
    return PHI_OK;
}

phi_status phi_bytes_print(phi_bytes *bytes, const char *format, ...)
{
    for (int length = 0;;) {
        PHI_TRY(phi_bytes_reserve(bytes, length));
        const int64_t room = bytes->capacity - bytes->size;
        va_list arguments;
        va_start(arguments, format);
        length = vsnprintf(phi_bytes_end(bytes), (size_t)room, format, arguments);
        va_end(arguments);
        if (length < 0) return phi_fail(PHI_ERROR_MEMORY, "cannot format text");
        if (length < room) {
            bytes->size += length;
            return PHI_OK;
        }
    }
}

void phi_bytes_free(phi_bytes *bytes)
{
    free(bytes->data);
    *bytes = (phi_bytes){0};
}
