/* As OpenBLAS is loaded it maps a buffer for each core, and it retries a mapping that fails for
 * ever. So under a limit on address space, a timer runs while the libraries are initialised. */
#include "status.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Of processor time, which load on the machine does not use up. They usually take 2 ms. */
static const struct itimerspec allowed = {.it_value.tv_nsec = 500000000};

static bool timing;
static timer_t timer;
static struct sigaction earlier_action;

static void give_up(int signal_number)
{
    (void)signal_number;
    static const char message[] = "phirisk: OpenBLAS cannot map 128 MiB for each core as it is "
                                  "loaded: raise ulimit -v or -d, "
                                  "or set OMP_NUM_THREADS=1 and give --threads\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(CLI_FAILED);
}

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static void start_timer(void)
{
    if (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA)) return;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU};
    timing = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0;
    if (!timing) return;
    sigaction(SIGXCPU, &(struct sigaction){.sa_handler = give_up}, &earlier_action);
    timer_settime(timer, 0, &allowed, NULL);
}

/* A program's preinit array runs before the libraries' constructors, and its own after them. */
__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = start_timer;

__attribute__((constructor)) static void stop_timer(void)
{
    if (!timing) return;
    timer_delete(timer);
    sigaction(SIGXCPU, &earlier_action, NULL);
}
