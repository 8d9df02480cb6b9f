/* A fit, a fork, and a fit in the child. */
#include "process/child.h"
#include "process/fits.h"

#include <cblas.h>
#include <pthread.h>
#include <stdatomic.h>

TestSuite(forks, .init = draw_rows, .timeout = 240);

enum { THREADS = 3 };

static phi_context *inherited;
static outcome parents[FIT_KINDS];

static bool repeat_each_kind(void)
{
    for (int kind = 0; kind < FIT_KINDS; kind++) {
        const outcome old = fit_in(inherited, kind), fresh = fit_on_threads(THREADS, kind);
        if (!same_outcome(&old, &parents[kind]) || !same_outcome(&fresh, &old)) return false;
    }
    return thread_count() == THREADS;
}

/* As a host does: it leaves OpenMP's threads waiting, and the child has none of them. */
static void use_openblas(void)
{
    enum { ORDER = 300 };
    const double *a = test_normals(ORDER * ORDER, 3);
    double *square = test_allocate(ORDER * ORDER, sizeof *square);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, ORDER, ORDER, ORDER, 1, a, ORDER, a,
                ORDER, 0, square, ORDER);
}

Test(forks, the_child_gets_the_same_models_on_threads_of_its_own)
{
    use_openblas();
    inherited = context_of(THREADS);
    for (int kind = 0; kind < FIT_KINDS; kind++) parents[kind] = fit_in(inherited, kind);
    assert_in_child(repeat_each_kind);
    const outcome again = fit_in(inherited, RIDGE);
    cr_assert(same_outcome(&again, &parents[RIDGE]));
    phi_context_free(inherited);
}

static atomic_bool enough;

static void *fit_until_enough(void *unused)
{
    while (!enough) fit_on_threads(THREADS, KERNEL_RIDGE_BY_EIGENVECTORS);
    return unused;
}

static bool repeat_kernel_ridge(void)
{
    const outcome own = fit_on_threads(THREADS, KERNEL_RIDGE);
    return same_outcome(&own, &parents[KERNEL_RIDGE]);
}

Test(forks, another_thread_may_be_fitting)
{
    skip_under_sanitizers("their allocators' locks do not survive such a fork");
    parents[KERNEL_RIDGE] = fit_on_threads(THREADS, KERNEL_RIDGE);
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, fit_until_enough, NULL), 0);
    for (int i = 0; i < 8; i++) assert_in_child(repeat_kernel_ridge);
    enough = true;
    cr_assert_eq(pthread_join(other, NULL), 0);
}
