/* Watching this thread's allocations, and making one fail. The program must be linked with
 * phirisk_watch_allocations(). */
#ifndef PHI_TESTS_ALLOCATIONS_H
#define PHI_TESTS_ALLOCATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Nearly all memory comes from arenas, so a site is the last few calls that lead to it; under
 * PHIRISK_TEST_SLOW, all of them. */
typedef struct allocation_site {
    uint64_t stack;      /* a hash of the return addresses */
    int64_t first, last; /* its uses, among all allocations, from 1 */
} allocation_site;

enum { MOST_ALLOCATION_SITES = 4096 };

typedef struct allocation_sites {
    int count;
    allocation_site sites[MOST_ALLOCATION_SITES];
} allocation_sites;

/* Start counting. Allocation number `failing` fails, if that is above 0. `sites` may be NULL. */
void allocations_watch(int64_t failing, allocation_sites *sites);

typedef struct allocation_counts {
    int64_t asked, live;
} allocation_counts;

/* Stop, and say what happened meanwhile. */
allocation_counts allocations_stop(void);

/* Add a site to a set, and say whether it was new there. */
bool allocation_sites_add(allocation_sites *set, allocation_site site);

#endif
