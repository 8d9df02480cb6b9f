/* How the command ends: its exit status, and the one message that explains a failure. */
#ifndef CLI_STATUS_H
#define CLI_STATUS_H

#include "pool.h"

#include <phirisk/phirisk.h>
#include <stdbool.h>

typedef enum cli_status {
    CLI_DONE = 0,
    CLI_FAILED = 1, /* bad data, or a failure */
    CLI_USAGE = 2,
    CLI_NOT_CONVERGED = 3,
    CLI_INTERRUPTED = 130
} cli_status;

#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        const cli_status tried_ = (call);                                                          \
        if (tried_ != CLI_DONE) return tried_;                                                     \
    } while (0)

/* Whether there is no result. A fit that is interrupted or not converged still has one. */
static inline bool cli_is_failure(cli_status status)
{
    return status == CLI_FAILED || status == CLI_USAGE;
}

/* Keep a message, to be printed when the command ends, and return `status`. The first is kept. */
CLI_PRINTF(2, 3) cli_status cli_fail(cli_status status, const char *format, ...);
/* The message kept, or NULL. */
const char *cli_failure(void);
void cli_forget_failure(void);

/* The library's last message, followed by the flags that would help. */
const char *cli_library_error(void);
/* The outcome of a library call. A failure keeps its message, with the flags that bear on it. */
cli_status cli_check(phi_status status);

/* From now on Ctrl-C only sets cli_interrupted(); a later one ends the process. */
void cli_catch_interrupts(void);
/* What the first Ctrl-C prints at once on standard error; NULL for nothing. */
void cli_answer_interrupt(const char *notice);
bool cli_interrupted(void);

#endif
