/* The thread pool.
 *
 * A caller offers each part but the first to an idle worker, runs its own, and then takes back
 * every offer that has not been accepted. Unlike an OpenMP barrier, it never waits for a thread
 * that has not been scheduled, and it does all the parts itself if no thread can be started. */
#include "host/host.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

enum {
    /* Enough for a few contexts that run at once. */
    MAX_WORKERS = 4 * PHI_MAX_PARTS,
    /* Holds the row buffers of host/simd/, and takes less address space than the default. */
    STACK_BYTES = 2 << 20
};

/* These trade processor time for latency: waking a sleeping thread costs about 50 us. An idle
 * worker polls across the serial steps of a fit, yielding its core to any thread that wants it. A
 * caller could lose a whole time slice by yielding, so it spins briefly and then sleeps. */
static const double worker_spin_seconds = 2e-6, worker_yield_seconds = 2e-3;
static const double caller_spin_seconds = 1e-4;
static const double retry_seconds = 1; /* after the system has refused a thread */

typedef struct shared_job {
    phi_task *task;
    void *argument;
    int parts;
    atomic_int next; /* the first part that is offered to no worker, and not yet taken */
} shared_job;

typedef struct sleeper {
    atomic_bool asleep;
    sem_t semaphore;
} sleeper;

/* A worker goes from OFFERED through RUNNING to DONE. Its caller makes all other transitions. */
enum { IDLE, CLAIMED, OFFERED, RUNNING, DONE, STOPPED };

typedef struct worker {
    _Alignas(2 * PHI_CACHE_LINE) atomic_int state;
    int part;
    shared_job *job;
    sleeper self, caller;
    pthread_t thread;
} worker;

static worker workers[MAX_WORKERS];
static atomic_int worker_count;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static double retry_time; /* under start_lock */
static bool passive;      /* OMP_WAIT_POLICY forbids spinning */

static double seconds(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool transition(worker *one, int from, int to)
{
    return one->state == from && atomic_compare_exchange_strong(&one->state, &from, to);
}

/* ---- Waiting. `wanted` has a bit for each state that ends the wait. */

static bool is_in(const worker *one, unsigned wanted)
{
    return wanted >> one->state & 1;
}

static bool spin_for(const worker *one, unsigned wanted, double limit, bool yield)
{
    if (passive) return is_in(one, wanted);
    double start = 0;
    for (unsigned turn = 1; !is_in(one, wanted); turn++) {
        if (yield) sched_yield();
#ifdef __SSE__
        __builtin_ia32_pause();
#endif
        if (turn % 16 != 0) continue;
        const double now = seconds();
        if (start == 0) start = now;
        if (now - start > limit) return false;
    }
    return true;
}

static void sleep_for(const worker *one, unsigned wanted, sleeper *who)
{
    who->asleep = true;
    /* If a waker cleared the flag first, it has posted the semaphore, which must be consumed. */
    if (is_in(one, wanted) && atomic_exchange(&who->asleep, false)) return;
    while (sem_wait(&who->semaphore) != 0) continue;
}

static void wake(sleeper *who)
{
    if (who->asleep && atomic_exchange(&who->asleep, false)) sem_post(&who->semaphore);
}

/* ---- A worker */

static void run_unoffered_parts(shared_job *job)
{
    while (job->next < job->parts) {
        const int part = job->next++;
        if (part < job->parts) job->task(job->argument, part);
    }
}

static void *work(void *argument)
{
    worker *self = argument;
    const unsigned called = 1U << OFFERED | 1U << STOPPED;
    while (self->state != STOPPED) {
        if (!spin_for(self, called, worker_spin_seconds, false) &&
            !spin_for(self, called, worker_yield_seconds, true))
            sleep_for(self, called, &self->self);
        if (!transition(self, OFFERED, RUNNING)) continue;
        self->job->task(self->job->argument, self->part);
        run_unoffered_parts(self->job);
        self->state = DONE;
        wake(&self->caller);
    }
    return NULL;
}

/* ---- Starting and ending workers */

/* OMP_PROC_BIND pins the first thread to one place, which a new thread would inherit. */
static void allow_all_places(pthread_t thread)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int numbers[CPU_SETSIZE];
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) return;
        omp_get_place_proc_ids(place, numbers);
        for (int i = 0; i < count; i++) CPU_SET(numbers[i], &cores);
    }
    (void)pthread_setaffinity_np(thread, sizeof cores, &cores);
}

/* Workers block all signals but their own faults, so the application's threads receive them. */
static bool start_thread(worker *one)
{
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const bool started = pthread_create(&one->thread, &attributes, work, one) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (started && omp_get_proc_bind() != omp_proc_bind_false) allow_all_places(one->thread);
    return started;
}

/* A new worker, already claimed; or NULL. */
static worker *start_worker(void)
{
    worker *one = NULL;
    pthread_mutex_lock(&start_lock);
    if (worker_count < MAX_WORKERS && seconds() >= retry_time) {
        one = &workers[worker_count];
        one->state = CLAIMED;
        one->self.asleep = one->caller.asleep = false;
        sem_init(&one->self.semaphore, 0, 0);
        sem_init(&one->caller.semaphore, 0, 0);
        if (start_thread(one)) {
            worker_count++;
        } else {
            one = NULL;
            retry_time = seconds() + retry_seconds;
        }
    }
    pthread_mutex_unlock(&start_lock);
    return one;
}

/* A forked child has none of its parent's threads. */
static void forget_workers(void)
{
    worker_count = 0;
    pthread_mutex_init(&start_lock, NULL);
}

__attribute__((constructor)) static void prepare_workers(void)
{
    const char *policy = getenv("OMP_WAIT_POLICY");
    passive = policy && strcasecmp(policy, "passive") == 0;
    (void)pthread_atfork(NULL, NULL, forget_workers);
}

/* Workers must stop before the library is unloaded. One can be busy only if the process is
 * exiting. */
__attribute__((destructor)) static void stop_workers(void)
{
    for (int i = 0; i < worker_count; i++) {
        if (!transition(&workers[i], IDLE, STOPPED)) continue;
        wake(&workers[i].self);
        pthread_join(workers[i].thread, NULL);
    }
}

/* ---- A caller */

/* The application's OpenMP limits apply to the pool too. */
static int helpers_allowed(void)
{
    const bool nested_too_deep = omp_get_active_level() >= omp_get_max_active_levels();
    return nested_too_deep ? 0 : omp_get_thread_limit() - 1;
}

/* Always in the same order, so that a part finds its rows in the same core's cache. */
static int claim_workers(int wanted, worker **claimed)
{
    int count = 0;
    for (int i = 0; count < wanted && i < worker_count; i++) {
        if (transition(&workers[i], IDLE, CLAIMED)) claimed[count++] = &workers[i];
    }
    while (count < wanted && (claimed[count] = start_worker())) count++;
    return count;
}

void phi_run_on_workers(int parts, phi_task *task, void *argument)
{
    worker *helpers[PHI_MAX_PARTS];
    const int count =
        claim_workers((int)phi_min(phi_min(parts, PHI_MAX_PARTS) - 1, helpers_allowed()), helpers);
    shared_job job = {task, argument, parts, count + 1};
    for (int i = 0; i < count; i++) {
        helpers[i]->job = &job;
        helpers[i]->part = i + 1;
        helpers[i]->state = OFFERED;
        wake(&helpers[i]->self);
    }
    task(argument, 0);
    run_unoffered_parts(&job);
    for (int i = count - 1; i >= 0; i--) {
        if (!transition(helpers[i], OFFERED, IDLE)) continue;
        helpers[i] = NULL;
        task(argument, i + 1);
    }
    for (int i = 0; i < count; i++) {
        worker *one = helpers[i];
        if (!one) continue;
        while (!spin_for(one, 1U << DONE, caller_spin_seconds, false))
            sleep_for(one, 1U << DONE, &one->caller);
        atomic_store_explicit(&one->state, IDLE, memory_order_release);
    }
}
