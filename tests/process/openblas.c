/* A pthreads build of OpenBLAS, whose one thread count belongs to the whole process. Installing
 * that build would change the system's BLAS, so its setting is imitated. */
#include "process/fits.h"

#include <cblas.h>
#include <pthread.h>
#include <stdatomic.h>

TestSuite(openblas, .init = draw_rows, .timeout = 240);

enum { HOSTS_COUNT = 7 };

static bool imitating;
static atomic_int shared_count = HOSTS_COUNT, solves, solves_on_several_threads;

__typeof__(openblas_get_parallel) __real_openblas_get_parallel, __wrap_openblas_get_parallel;
__typeof__(openblas_get_num_threads) __real_openblas_get_num_threads,
    __wrap_openblas_get_num_threads;
__typeof__(openblas_set_num_threads) __real_openblas_set_num_threads,
    __wrap_openblas_set_num_threads;
__typeof__(cblas_dtrsv) __real_cblas_dtrsv, __wrap_cblas_dtrsv;

int __wrap_openblas_get_parallel(void)
{
    return imitating ? OPENBLAS_THREAD : __real_openblas_get_parallel();
}

int __wrap_openblas_get_num_threads(void)
{
    return imitating ? shared_count : __real_openblas_get_num_threads();
}

void __wrap_openblas_set_num_threads(int count)
{
    if (imitating)
        shared_count = count;
    else
        __real_openblas_set_num_threads(count);
}

void __wrap_cblas_dtrsv(enum CBLAS_ORDER order, enum CBLAS_UPLO triangle,
                        enum CBLAS_TRANSPOSE transposition, enum CBLAS_DIAG diagonal, blasint n,
                        const double *a, blasint leading, double *x, blasint step)
{
    solves++;
    solves_on_several_threads += shared_count != 1;
    __real_cblas_dtrsv(order, triangle, transposition, diagonal, n, a, leading, x, step);
    solves_on_several_threads += shared_count != 1;
}

static void assert_held_and_restored(void)
{
    cr_assert_gt(solves, 0);
    cr_assert_eq(solves_on_several_threads, 0);
    cr_assert_eq(shared_count, HOSTS_COUNT);
}

Test(openblas, a_pthreads_build_keeps_to_the_contexts_threads)
{
    imitating = true;
    ASSERT_OK(fit_on_threads(1, KERNEL_RIDGE).status);
    assert_held_and_restored();
}

static void *fit_repeatedly(void *failures)
{
    for (int i = 0; i < 5; i++) *(int *)failures += fit_on_threads(2, NYSTROM).status != PHI_OK;
    return NULL;
}

Test(openblas, its_count_is_restored_after_contexts_that_overlap)
{
    enum { CALLERS = 3 };
    imitating = true;
    pthread_t threads[CALLERS];
    int failures[CALLERS] = {0};
    for (int i = 0; i < CALLERS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, fit_repeatedly, &failures[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        cr_assert_eq(pthread_join(threads[i], NULL), 0);
        cr_assert_eq(failures[i], 0);
    }
    assert_held_and_restored();
}
