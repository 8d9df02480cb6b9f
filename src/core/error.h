/* Statuses, the per-thread message, and the structs that callers pass. */
#ifndef PHI_CORE_ERROR_H
#define PHI_CORE_ERROR_H

#include <phirisk/phirisk.h>

enum { PHI_MESSAGE_BYTES = 1024, PHI_MAX_SUGGESTIONS = 6 };

/* An error as plain bytes, to keep for later or to send to another rank. */
typedef struct phi_error {
    char message[PHI_MESSAGE_BYTES];
    phi_option options[PHI_MAX_SUGGESTIONS]; /* best first; PHI_OPTION_NONE after the last */
} phi_error;

/* This thread's error. Assign to it to restore one. */
phi_error *phi_thread_error(void);

/* Return the status of `call` unless it is PHI_OK. Memory comes from arenas (arena.h), so an early
 * return leaks nothing. */
#define PHI_TRY(call)                                                                              \
    do {                                                                                           \
        const phi_status tried_ = (call);                                                          \
        if (tried_ != PHI_OK) return tried_;                                                       \
    } while (0)

/* Start a new error on this thread, with no options suggested. A message may name the library's
 * fields, but never a flag of the command. */
__attribute__((format(printf, 1, 2))) void phi_set_message(const char *format, ...);

/* Replace the message, and keep the suggestions. The arguments may include phi_last_error(). */
__attribute__((format(printf, 1, 2))) void phi_wrap_message(const char *format, ...);

/* Add an option that would help to the error just set. Repeats and PHI_OPTION_NONE are dropped. The
 * memory limit stays last, since it often cannot be raised. */
void phi_suggest(phi_option option);

/* Set the message and give `status`. A macro, so that analysers see which status comes back. */
#define phi_fail(status, ...) (phi_set_message(__VA_ARGS__), (status))

#define phi_fail_suggesting(status, option, ...)                                                   \
    (phi_set_message(__VA_ARGS__), phi_suggest(option), (status))

/* For a message that quotes phi_last_error(), whose suggestions still hold. */
#define phi_fail_wrapping(status, ...) (phi_wrap_message(__VA_ARGS__), (status))

/* Give `status` back, after suggesting `option` unless it is PHI_OK. */
static inline phi_status phi_or_suggest(phi_status status, phi_option option)
{
    if (status != PHI_OK) phi_suggest(option);
    return status;
}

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
