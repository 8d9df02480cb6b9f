#include "pool.h"

#include "status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *previous;
    max_align_t contents[];
} block;

static block *newest;

void *cli_allocate(size_t count, size_t item_size)
{
    block *fresh = NULL;
    if (count <= (SIZE_MAX - sizeof(block)) / item_size)
        fresh = calloc(1, sizeof(block) + count * item_size);
    if (!fresh) {
        fprintf(stderr, "phirisk: out of memory for %zu items of %zu bytes\n", count, item_size);
        exit(CLI_FAILED);
    }
    fresh->previous = newest;
    newest = fresh;
    return fresh->contents;
}

void *cli_grow(void *items, size_t count, size_t item_size)
{
    if (count == 0) return cli_allocate(1, item_size);
    const bool full = (count & (count - 1)) == 0; /* the room is always a power of two */
    if (!full) return items;
    return memcpy(cli_allocate(2 * count, item_size), items, count * item_size);
}

char *cli_vformat(const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, copy) + 1;
    va_end(copy);
    char *text = cli_allocate(size, 1);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *cli_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = cli_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void cli_release_pool(void)
{
    while (newest) {
        block *previous = newest->previous;
        free(newest);
        newest = previous;
    }
}
