#include "support/allocations.h"

#include "core/group.h"

#include <errno.h>
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>

enum { SITE_FRAMES = 7, DEEPEST_STACK = 64 };

static _Thread_local struct {
    bool on;
    int64_t failing;
    allocation_sites *sites;
    allocation_counts counts;
} watch;

void allocations_watch(int64_t failing, allocation_sites *sites)
{
    if (sites) sites->count = 0;
    watch.on = true;
    watch.failing = failing;
    watch.sites = sites;
    watch.counts = (allocation_counts){0, 0};
}

allocation_counts allocations_stop(void)
{
    watch.on = false;
    return watch.counts;
}

bool allocation_sites_add(allocation_sites *set, allocation_site site)
{
    for (int i = 0; i < set->count; i++) {
        if (set->sites[i].stack != site.stack) continue;
        set->sites[i].last = site.last;
        return false;
    }
    if (set->count == MOST_ALLOCATION_SITES) abort();
    set->sites[set->count++] = site;
    return true;
}

static void record_site(int64_t number)
{
    void *frames[DEEPEST_STACK];
    const size_t depth =
        (size_t)backtrace(frames, getenv("PHIRISK_TEST_SLOW") ? DEEPEST_STACK : SITE_FRAMES);
    const uint64_t stack = phi_hash(PHI_HASH_START, (const void *)frames, depth * sizeof *frames);
    allocation_sites_add(watch.sites, (allocation_site){stack, number, number});
}

static bool is_granted(void)
{
    if (!watch.on) return true;
    const int64_t number = ++watch.counts.asked;
    if (watch.sites) record_site(number);
    watch.counts.live += number != watch.failing;
    if (number == watch.failing) errno = ENOMEM;
    return number != watch.failing;
}

/* The linker sends the library's calls through these. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(strdup) __real_strdup, __wrap_strdup;
__typeof__(posix_memalign) __real_posix_memalign, __wrap_posix_memalign;
__typeof__(free) __real_free, __wrap_free;

void *__wrap_malloc(size_t bytes)
{
    return is_granted() ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_granted() ? __real_calloc(count, bytes) : NULL;
}

void *__wrap_realloc(void *old, size_t bytes)
{
    if (!is_granted()) return NULL;
    watch.counts.live -= watch.on && old;
    return __real_realloc(old, bytes);
}

char *__wrap_strdup(const char *text)
{
    return is_granted() ? __real_strdup(text) : NULL;
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes)
{
    return is_granted() ? __real_posix_memalign(block, alignment, bytes) : ENOMEM;
}

void __wrap_free(void *block)
{
    watch.counts.live -= watch.on && block;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
