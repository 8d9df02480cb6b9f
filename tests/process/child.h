/* Checks that need a process of their own. */
#ifndef PHI_TESTS_PROCESS_CHILD_H
#define PHI_TESTS_PROCESS_CHILD_H

#include <stdbool.h>

/* `check` must return true in a forked child, and neither crash nor hang. */
void assert_in_child(bool (*check)(void));

/* A number from /proc/self/status, by its key. */
long process_status(const char *key);

static inline long thread_count(void)
{
    return process_status("Threads:");
}

void skip_under_sanitizers(const char *reason);

#endif
