/* Memory that is freed together. Whoever owns an arena frees it on every path, so the code that
 * allocates from it can return at the first error. */
#ifndef PHI_CORE_ARENA_H
#define PHI_CORE_ARENA_H

#include "core/backend.h"

typedef struct phi_arena_block phi_arena_block;

/* A zeroed arena is empty and gives host memory; set `backend` for arrays too. If that is
 * the CPU, host memory counts against its limit as well. */
typedef struct phi_arena {
    phi_backend *backend;
    phi_arena_block *newest;
} phi_arena;

/* Zeroed host memory for `count` items of `item_bytes`. `pointer` is the address of any pointer. */
phi_status phi_arena_host(phi_arena *arena, int64_t count, size_t item_bytes, void *pointer);
#define PHI_ARENA_NEW(arena, count, pointer)                                                       \
    phi_arena_host(arena, count, sizeof **(pointer), (void *)(pointer))
/* The same for a struct for each row. Like a vector of numbers, it takes no room in a count. */
#define PHI_ARENA_RECORDS(arena, count, pointer)                                                   \
    phi_arena_host(arena, (count) * (int64_t)sizeof **(pointer), 1, (void *)(pointer))

/* A host copy of `count` items; NULL gives NULL. */
phi_status phi_arena_copy(phi_arena *arena, const void *items, int64_t count, size_t item_bytes,
                          void *pointer);
#define PHI_ARENA_COPY(arena, items, count, pointer)                                               \
    phi_arena_copy(arena, items, count, sizeof **(pointer), (void *)(pointer))

/* A host copy of `count` strings; NULL gives NULL. */
phi_status phi_arena_strings(phi_arena *arena, const char *const *strings, int64_t count,
                             const char *const **copy);

/* An uninitialised, packed, column-major array in the backend's memory. */
phi_status phi_arena_array(phi_arena *arena, phi_type type, int64_t rows, int64_t columns,
                           phi_array *array);

/* Count host memory ahead of its use, so that choices made meanwhile leave room for it. The arena's
 * next allocations draw on it. */
phi_status phi_arena_prepay(phi_arena *arena, int64_t bytes);

/* Let an arena with no arrays outlive its backend. Its memory stops counting. */
void phi_arena_detach(phi_arena *arena);

/* Free everything allocated since `mark` was read from arena->newest; NULL frees it all. */
void phi_arena_rewind(phi_arena *arena, const phi_arena_block *mark);

/* A block of the backend's memory that is reused from call to call, and only grows. */
typedef struct phi_reusable {
    void *block;
    int64_t bytes;
} phi_reusable;

/* An array in that block, whose old contents are lost. */
phi_status phi_reuse(phi_backend *backend, phi_reusable *reusable, phi_type type, int64_t rows,
                     int64_t columns, phi_array *array);
void phi_reusable_free(phi_backend *backend, phi_reusable *reusable);

#endif
