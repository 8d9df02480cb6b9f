/* Calling OpenBLAS in a process that may use it too. Every call runs on one thread, and the pool of
 * workers.c supplies the parallelism: OpenBLAS's own threads spin, and those of its OpenMP build do
 * not survive a fork.
 *
 * All its builds have one soname, so the threading model is detected at run time. */
#include "host/host.h"

#include <cblas.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* Exported by OpenBLAS, but in none of its installed headers. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

/* Each call in progress takes a buffer from OpenBLAS's table of 128, half of which its own threads
 * may hold. It maps a buffer on first use, and retries a failed mapping for ever, so the buffers
 * are mapped in advance. */
enum { BUFFER_BYTES = 128 << 20, MAX_BUFFERS = 64 };

static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static int buffers; /* that are mapped for our calls; under the lock */
static atomic_int_fast64_t threads_open, threads_provided_for; /* of all backends together */
static atomic_bool buffers_scarce; /* there are fewer buffers than threads, so calls wait for one */
static sem_t free_buffers;

/* The pthreads build has one thread count for the whole process. The first of our calls to begin
 * sets it to 1, and the last to end restores it. */
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static int calls_running, application_threads;

static void hold_shared_count(void)
{
    pthread_mutex_lock(&count_lock);
    if (calls_running++ == 0) {
        application_threads = openblas_get_num_threads();
        if (application_threads != 1) openblas_set_num_threads(1);
    }
    pthread_mutex_unlock(&count_lock);
}

static void restore_shared_count(void)
{
    pthread_mutex_lock(&count_lock);
    if (--calls_running == 0 && application_threads != 1)
        openblas_set_num_threads(application_threads);
    pthread_mutex_unlock(&count_lock);
}

static void take_buffer(void)
{
    while (sem_wait(&free_buffers) != 0) continue;
}

phi_blas_call phi_begin_blas(void)
{
    const phi_blas_call call = {omp_get_max_threads(), buffers_scarce};
    if (call.buffers_scarce) take_buffer();
    if (call.callers_threads != 1) omp_set_num_threads(1);
    if (openblas_get_parallel() == OPENBLAS_THREAD) hold_shared_count();
    return call;
}

void phi_end_blas(phi_blas_call call)
{
    if (openblas_get_parallel() == OPENBLAS_THREAD) restore_shared_count();
    if (call.callers_threads != 1) omp_set_num_threads(call.callers_threads);
    if (call.buffers_scarce) sem_post(&free_buffers);
}

static bool can_map(int count)
{
    const size_t bytes = (size_t)count * BUFFER_BYTES;
    void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block != MAP_FAILED && munmap(block, bytes) == 0;
}

/* Holding `wanted` buffers at once makes OpenBLAS map them. It never unmaps one. */
static void map_buffers(int wanted)
{
    const int before = buffers;
    void *taken[MAX_BUFFERS];
    int count = 0;
    for (int i = 0; i < before; i++) take_buffer();
    while (count < wanted && (count < before || can_map(1))) taken[count++] = blas_memory_alloc(0);
    for (int i = 0; i < count; i++) blas_memory_free(taken[i]);
    for (int i = 0; i < count; i++) sem_post(&free_buffers);
    buffers = count;
}

static void provide_for(int64_t threads)
{
    /* A sequential build may have no lock on its table. */
    const int64_t most = openblas_get_parallel() == OPENBLAS_SEQUENTIAL ? 1 : MAX_BUFFERS;
    /* Under a limit, the buffers after the first leave three quarters of the space to the fits. */
    const int64_t available = phi_host_address_space();
    const int64_t affordable = phi_max((available / BUFFER_BYTES + buffers) / 4, 1);
    const int64_t wanted = phi_min(phi_min(threads, most), affordable);
    if (wanted > buffers) map_buffers((int)wanted);
    if (buffers == 0) return;
    if (buffers < threads) buffers_scarce = true;
    threads_provided_for = threads;
}

phi_status phi_open_blas(phi_backend *backend)
{
    threads_open += backend->traits.threads;
    if (threads_open <= threads_provided_for) return PHI_OK;
    pthread_mutex_lock(&buffers_lock);
    const int64_t threads = threads_open;
    if (threads > threads_provided_for) provide_for(threads);
    const bool usable = buffers > 0;
    pthread_mutex_unlock(&buffers_lock);
    if (usable) return PHI_OK;
    phi_close_blas(backend);
    backend->set_message("OpenBLAS needs %d MiB more address space than it took on loading: raise "
                         "ulimit -v or -d, or set OMP_NUM_THREADS=1, with which it takes the least",
                         BUFFER_BYTES >> 20);
    return PHI_ERROR_MEMORY;
}

void phi_close_blas(const phi_backend *backend)
{
    threads_open -= backend->traits.threads;
}

/* Calls that other threads were in never end in a forked child, and their buffers stay taken. */
static void forget_calls(void)
{
    pthread_mutex_init(&buffers_lock, NULL);
    pthread_mutex_init(&count_lock, NULL);
    if (calls_running > 0) openblas_set_num_threads(application_threads);
    calls_running = 0;
    int left = 0;
    sem_getvalue(&free_buffers, &left);
    sem_init(&free_buffers, 0, (unsigned)left);
    buffers = left;
    threads_provided_for = 0;
    if (left == 0) buffers_scarce = false; /* no call would ever post one */
}

__attribute__((constructor)) static void prepare_calls(void)
{
    sem_init(&free_buffers, 0, 0);
    (void)pthread_atfork(NULL, NULL, forget_calls);
}
