/* Statuses, the per-thread message, and the structs that callers pass. */
#ifndef PHI_CORE_ERROR_H
#define PHI_CORE_ERROR_H

#include <phirisk/phirisk.h>

enum { PHI_MESSAGE_BYTES = 1024 };

/* Return the status of `call` unless it is PHI_OK. Memory comes from arenas (arena.h), so an early
 * return leaks nothing. */
#define PHI_TRY(call)                                                                              \
    do {                                                                                           \
        const phi_status tried_ = (call);                                                          \
        if (tried_ != PHI_OK) return tried_;                                                       \
    } while (0)

/* Set this thread's message. The arguments may include phi_last_error(). */
__attribute__((format(printf, 1, 2))) void phi_set_message(const char *format, ...);

/* Set the message and give `status`. A macro, so that analysers see which status comes back. */
#define phi_fail(status, ...) (phi_set_message(__VA_ARGS__), (status))

/* Refuse an argument that is NULL, by its name. */
#define PHI_REQUIRE(argument)                                                                      \
    do {                                                                                           \
        if (!(argument)) return phi_fail(PHI_ERROR_ARGUMENT, #argument " is NULL");                \
    } while (0)

/* Whether a status still comes with a result. */
static inline int phi_has_result(phi_status status)
{
    return status == PHI_OK || status == PHI_NOT_CONVERGED || status == PHI_CANCELLED;
}

/* Lay a caller's struct, which may be older and shorter, over ours, which holds the defaults.
 * NULL leaves the defaults. `name` is the argument's, for the message. */
phi_status phi_read_struct(void *ours, const void *theirs, const char *name);

/* Fill as much of a caller's struct as it has. */
phi_status phi_write_struct(void *theirs, const void *ours, const char *name);

#endif
