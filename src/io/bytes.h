/* Host memory that grows at its end, for contents whose size is not known ahead. */
#ifndef PHI_IO_BYTES_H
#define PHI_IO_BYTES_H

#include "core/error.h"

#include <stdbool.h>

/* Empty when zeroed. */
typedef struct phi_bytes {
    char *data;
    int64_t size, capacity;
} phi_bytes;

phi_status phi_bytes_grow(phi_bytes *bytes, int64_t extra);

/* Make room for more than `extra` bytes past the size. The data is never NULL afterwards. */
static inline phi_status phi_bytes_reserve(phi_bytes *bytes, int64_t extra)
{
    const bool fits = bytes->data && extra < bytes->capacity - bytes->size;
    return fits ? PHI_OK : phi_bytes_grow(bytes, extra);
}

static inline void *phi_bytes_end(const phi_bytes *bytes)
{
    return bytes->data + bytes->size;
}

/* A zero byte follows the contents, outside the size, so that text is a C string. */
static inline phi_status phi_bytes_append(phi_bytes *bytes, const void *data, int64_t count)
{
    PHI_TRY(phi_bytes_reserve(bytes, count));
    if (count > 0) memcpy(phi_bytes_end(bytes), data, (size_t)count);
    bytes->size += count;
    bytes->data[bytes->size] = '\0';
    return PHI_OK;
}

static inline phi_status phi_bytes_join(phi_bytes *bytes, const phi_bytes *more)
{
    return phi_bytes_append(bytes, more->data, more->size);
}

__attribute__((format(printf, 2, 3))) phi_status phi_bytes_print(phi_bytes *bytes,
                                                                 const char *format, ...);
void phi_bytes_free(phi_bytes *bytes);

#endif
