/* The state that we share with whatever else in the process uses OpenBLAS.
 *
 * Its builds have one soname, so the one that is loaded need not be the one that was linked. */
#include "host/host.h"

#include <cblas.h>
#include <pthread.h>

/* The pthreads build has one thread count for the whole process. The first of our calls to begin
 * sets it to 1, which is within every context's count, and the last to end restores it. */
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static int calls_running, hosts_count;

void phi_hold_shared_count(void)
{
    if (openblas_get_parallel() != OPENBLAS_THREAD) return;
    pthread_mutex_lock(&count_lock);
    if (calls_running++ == 0) {
        hosts_count = openblas_get_num_threads();
        if (hosts_count != 1) openblas_set_num_threads(1);
    }
    pthread_mutex_unlock(&count_lock);
}

void phi_restore_shared_count(void)
{
    if (openblas_get_parallel() != OPENBLAS_THREAD) return;
    pthread_mutex_lock(&count_lock);
    if (--calls_running == 0 && hosts_count != 1) openblas_set_num_threads(hosts_count);
    pthread_mutex_unlock(&count_lock);
}
