/* Little address space, no more threads, and the host's OpenMP settings. */
#include "process/child.h"
#include "process/fits.h"

#include <errno.h>
#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>

TestSuite(limits, .init = draw_rows, .timeout = 240);

enum { THREADS = 4 };

static int threads_left = -1; /* any number */
static long spare_mebibytes;

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;

/* `ulimit -u` does not bind root. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    if (threads_left == 0) return EAGAIN;
    if (threads_left > 0) threads_left--;
    return __real_pthread_create(thread, attributes, start, argument);
}

static outcome unlimited[FIT_KINDS];

static bool repeat_with_few_threads(void)
{
    const int allowed = threads_left;
    for (int kind = 0; kind < FIT_KINDS; kind += 2) {
        const outcome own = fit_on_threads(THREADS, kind);
        if (!same_outcome(&own, &unlimited[kind])) return false;
    }
    return thread_count() == 1 + allowed;
}

Test(limits, threads_that_cannot_be_started_change_no_bit)
{
    for (int kind = 0; kind < FIT_KINDS; kind += 2) unlimited[kind] = fit_on_threads(THREADS, kind);
    for (threads_left = 0; threads_left < 2; threads_left++)
        assert_in_child(repeat_with_few_threads);
    threads_left = -1;
}

static bool limit(int resource, const char *usage)
{
    const rlim_t bytes = 1024 * (process_status(usage) + 1024 * spare_mebibytes);
    return setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0;
}

static bool fits_or_is_refused(void)
{
    enum { BUFFER_MEBIBYTES = 128 };
    phi_context *context = context_of(THREADS);
    if (spare_mebibytes < BUFFER_MEBIBYTES) return !context && strstr(phi_last_error(), "ulimit");
    return fit_in(context, RIDGE_BY_QR_AND_SVD).status == PHI_OK &&
           fit_in(context, KERNEL_RIDGE_BY_EIGENVECTORS).status == PHI_OK;
}

static bool under_ulimit_v(void)
{
    return limit(RLIMIT_AS, "VmSize:") && fits_or_is_refused();
}

static bool under_ulimit_d(void)
{
    return limit(RLIMIT_DATA, "VmData:") && fits_or_is_refused();
}

/* With room for one buffer, the parts must take turns in OpenBLAS. */
Test(limits, openblas_never_waits_for_a_buffer_that_cannot_be_mapped)
{
    skip_under_sanitizers("they map memory as they go");
    for (spare_mebibytes = 60; spare_mebibytes <= 180; spare_mebibytes += 120) {
        assert_in_child(under_ulimit_v);
        assert_in_child(under_ulimit_d);
    }
}

static bool starts_no_thread(void)
{
    return fit_on_threads(1, KERNEL_RIDGE_BY_EIGENVECTORS).status == PHI_OK && thread_count() == 1;
}

Test(limits, one_thread_means_one)
{
    assert_in_child(starts_no_thread);
}

Test(limits, calls_from_an_openmp_region_stay_on_its_threads)
{
    int failures = 0;
    long before = 0;
    omp_set_max_active_levels(1);
#pragma omp parallel num_threads(2) reduction(+ : failures)
    {
#pragma omp single
        before = thread_count();
        failures += fit_on_threads(THREADS, KERNEL_RIDGE).status != PHI_OK;
    }
    cr_assert_eq(failures, 0);
    cr_assert_eq(thread_count(), before);
}
