#include "core/arena.h"

#include "core/error.h"

#include <stdlib.h>

/* Host memory follows its block's header; an array's memory is the backend's. */
struct phi_arena_block {
    phi_arena_block *older;
    phi_reusable array;
    int64_t counted; /* host bytes, against the backend's limit */
    int64_t prepaid; /* counted so far, and left for newer blocks to take */
    max_align_t payload[];
};

static bool counts_host_memory(const phi_arena *arena)
{
    return arena->backend && arena->backend->traits.memory == PHI_MEMORY_HOST;
}

/* A count takes no room for vectors of numbers or pairs, which may be far beyond the limit. */
static bool only_counts(const phi_arena *arena, int64_t count, size_t item_bytes)
{
    return arena->backend && arena->backend->counting && count > 1 &&
           item_bytes <= 2 * sizeof(double);
}

/* With `advance` bytes counted for newer blocks. */
static phi_status push_block(phi_arena *arena, int64_t count, size_t item_bytes, int64_t advance)
{
    int64_t bytes = 0, counted = 0, prepaid = arena->newest ? arena->newest->prepaid : 0;
    const bool too_large =
        __builtin_mul_overflow(count, item_bytes, &bytes) || bytes < 0 || bytes > PTRDIFF_MAX / 2;
    if (!too_large && counts_host_memory(arena)) {
        counted = advance + phi_max(bytes - prepaid, 0);
        prepaid += counted - bytes;
        PHI_TRY(phi_check_room(arena->backend, counted));
    }
    if (only_counts(arena, count, item_bytes)) bytes = 0;
    phi_arena_block *block = too_large ? NULL : calloc(1, sizeof *block + bytes);
    if (!block)
        return phi_fail(PHI_ERROR_MEMORY, "cannot allocate %.0f bytes of host memory",
                        (double)count * (double)item_bytes);
    if (counted > 0) phi_count_bytes(arena->backend, counted);
    block->older = arena->newest;
    block->array = (phi_reusable){NULL, 0};
    block->counted = counted;
    block->prepaid = prepaid;
    arena->newest = block;
    return PHI_OK;
}

phi_status phi_arena_prepay(phi_arena *arena, int64_t bytes)
{
    return counts_host_memory(arena) && bytes > 0 ? push_block(arena, 0, 0, bytes) : PHI_OK;
}

void phi_arena_detach(phi_arena *arena)
{
    for (phi_arena_block *block = arena->newest; block; block = block->older) {
        if (block->counted > 0) phi_count_bytes(arena->backend, -block->counted);
        block->counted = block->prepaid = 0;
    }
    arena->backend = NULL;
}

phi_status phi_arena_host(phi_arena *arena, int64_t count, size_t item_bytes, void *pointer)
{
    PHI_TRY(push_block(arena, count, item_bytes, 0));
    /* Not NULL, and never mapped: to touch it faults at once. */
    void *nowhere = (void *)sizeof(max_align_t); // NOLINT(performance-no-int-to-ptr)
    void *payload = only_counts(arena, count, item_bytes) ? nowhere : arena->newest->payload;
    memcpy(pointer, &payload, sizeof payload);
    return PHI_OK;
}

phi_status phi_arena_copy(phi_arena *arena, const void *items, int64_t count, size_t item_bytes,
                          void *pointer)
{
    void *copy = NULL;
    if (items) {
        PHI_TRY(phi_arena_host(arena, count, item_bytes, &copy));
        if (!only_counts(arena, count, item_bytes)) memcpy(copy, items, (size_t)count * item_bytes);
    }
    memcpy(pointer, &copy, sizeof copy);
    return PHI_OK;
}

phi_status phi_arena_strings(phi_arena *arena, const char *const *strings, int64_t count,
                             const char *const **copy)
{
    *copy = NULL;
    if (!strings) return PHI_OK;
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++) bytes += (int64_t)strlen(strings[i]) + 1;
    const char **starts = NULL;
    char *text = NULL;
    PHI_TRY(PHI_ARENA_NEW(arena, count, &starts));
    PHI_TRY(PHI_ARENA_NEW(arena, bytes, &text));
    for (int64_t i = 0; i < count; i++) {
        starts[i] = text;
        text = stpcpy(text, strings[i]) + 1;
    }
    *copy = starts;
    return PHI_OK;
}

/* The array's values are not NULL, and must not be touched. */
static phi_status count_array(phi_arena *arena, phi_type type, int64_t rows, int64_t columns,
                              phi_array *array)
{
    const double most = 0x1p56; /* so that the counts of a whole fit cannot overflow */
    const double bytes = (double)phi_max(rows, 1) * (double)columns * (double)phi_type_bytes(type);
    arena->newest->counted = (int64_t)(bytes < most ? bytes : most);
    phi_count_bytes(arena->backend, arena->newest->counted);
    *array = phi_array_of(arena->backend->traits.memory, type, arena->newest, rows, columns);
    return PHI_OK;
}

phi_status phi_arena_array(phi_arena *arena, phi_type type, int64_t rows, int64_t columns,
                           phi_array *array)
{
    PHI_TRY(push_block(arena, 0, 0, 0));
    if (arena->backend->counting) return count_array(arena, type, rows, columns, array);
    return phi_reuse(arena->backend, &arena->newest->array, type, rows, columns, array);
}

void phi_arena_rewind(phi_arena *arena, const phi_arena_block *mark)
{
    while (arena->newest != mark) {
        phi_arena_block *block = arena->newest;
        arena->newest = block->older;
        phi_reusable_free(arena->backend, &block->array);
        if (block->counted > 0) phi_count_bytes(arena->backend, -block->counted);
        free(block);
    }
}

phi_status phi_reuse(phi_backend *backend, phi_reusable *reusable, phi_type type, int64_t rows,
                     int64_t columns, phi_array *array)
{
    int64_t bytes = 0;
    /* Even with no rows, each column starts inside the block. */
    if (__builtin_mul_overflow(rows == 0 ? 1 : rows, columns, &bytes) ||
        __builtin_mul_overflow(bytes, phi_type_bytes(type), &bytes))
        return phi_fail(PHI_ERROR_MEMORY, "an array of %lld x %lld is too large to allocate",
                        (long long)rows, (long long)columns);
    if (!reusable->block || reusable->bytes < bytes) {
        phi_reusable_free(backend, reusable);
        PHI_TRY(phi_allocate(backend, bytes, &reusable->block));
        reusable->bytes = bytes;
    }
    *array = phi_array_of(backend->traits.memory, type, reusable->block, rows, columns);
    return PHI_OK;
}

void phi_reusable_free(phi_backend *backend, phi_reusable *reusable)
{
    phi_release(backend, reusable->block, reusable->bytes);
    *reusable = (phi_reusable){NULL, 0};
}
