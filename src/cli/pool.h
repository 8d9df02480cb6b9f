/* An arena that is freed when the command ends. When memory runs out these functions end the
 * process with a message; they never return NULL. */
#ifndef CLI_POOL_H
#define CLI_POOL_H

#include <stdarg.h>
#include <stddef.h>

#define CLI_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define CLI_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* Zeroed room for `count` items. */
__attribute__((returns_nonnull)) void *cli_allocate(size_t count, size_t item_size);
/* `items`, which holds `count`, with room for one more. Start from NULL and add one at a time. */
__attribute__((returns_nonnull)) void *cli_grow(void *items, size_t count, size_t item_size);
CLI_PRINTF(1, 2) char *cli_format(const char *format, ...);
CLI_PRINTF(1, 0) char *cli_vformat(const char *format, va_list arguments);
void cli_release_pool(void);

#endif
