#include "status.h"

#include "suggestions.h"
#include "text.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static const char *failure;
static _Atomic double interrupted_at; /* 0 until then */
static const char *_Atomic interrupt_notice;

cli_status cli_fail(cli_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!failure) failure = cli_vformat(format, arguments);
    va_end(arguments);
    return status;
}

const char *cli_failure(void)
{
    return failure;
}

void cli_forget_failure(void)
{
    failure = NULL;
}

const char *cli_library_error(void)
{
    return cli_format("%s%s", phi_last_error(), cli_suggestions());
}

cli_status cli_check(phi_status status)
{
    switch (status) {
    case PHI_OK: return CLI_DONE;
    case PHI_CANCELLED: return cli_fail(CLI_INTERRUPTED, "interrupted");
    case PHI_NOT_CONVERGED: return cli_fail(CLI_NOT_CONVERGED, "%s", cli_library_error());
    case PHI_ERROR_ARGUMENT:
    case PHI_ERROR_UNSUPPORTED: return cli_fail(CLI_USAGE, "%s", cli_library_error());
    default: return cli_fail(CLI_FAILED, "%s", cli_library_error());
    }
}

/* timeout(1) and some launchers deliver one interrupt twice, so an echo does not count. */
static void note_interrupt(int signal_number)
{
    (void)signal_number;
    const double echo_seconds = 1, now = cli_seconds();
    const char *notice = interrupt_notice;
    const int error_before = errno;
    if (!cli_interrupted()) {
        interrupted_at = now;
        if (notice && write(STDERR_FILENO, notice, strlen(notice)) < 0) errno = error_before;
    }
    if (now - interrupted_at > echo_seconds) _exit(CLI_INTERRUPTED);
}

void cli_catch_interrupts(void)
{
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
}

void cli_answer_interrupt(const char *notice)
{
    interrupt_notice = notice;
}

bool cli_interrupted(void)
{
    return interrupted_at != 0;
}
