/* libphirisk-mpi, under the checks of tests/ranks and of worker/main.c. */
#include "mpi/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

LaunchSuite(library);

static void check(int ranks, const char *const *environments, const char *checks)
{
    const ending run = launch_ranks(ranks, environments, WORKER, checks);
    ASSERT_ENDED(run, 0);
    cr_assert_eq(strtol(run.out, NULL, 10), ranks, "%s", run.out);
}

static void use_two_pretend_gpus(void)
{
    phi_context_free(test_context(ON_EMULATOR, 0));
    setenv("PHIRISK_EMULATOR_DEVICES", "2", 1);
}

Test(library, one_rank)
{
    check(1, NULL, "cpu places uneven_shards");
}

Test(library, two_ranks)
{
    check(2, NULL, "cpu places uneven_shards empty_ranks refusals allocations");
}

Test(library, three_ranks)
{
    check(3, NULL, "cpu places uneven_shards bad_data bad_calls cancellation communicators");
}

/* Our own loops and the C library's exp and pow then round in one way on rank 0, and in another on
 * the rest. The last rank takes the widest instruction set, which may be that of the second. */
Test(library, ranks_that_round_differently)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        cr_skip_test("this processor has one instruction set");
    static const char *const environments[] = {
        "PHIRISK_ISA=baseline GLIBC_TUNABLES=glibc.cpu.hwcaps=-FMA,-AVX2", "PHIRISK_ISA=avx2",
        "PHIRISK_ISA="};
    check(3, environments, "cpu unlike_arithmetic uneven_shards many_rows stopping_early");
#else
    cr_skip_test("this processor has one instruction set");
#endif
}

Test(library, one_rank_on_a_gpu)
{
    use_two_pretend_gpus();
    check(1, NULL, "cuda places uneven_shards");
}

Test(library, two_ranks_on_two_gpus)
{
    use_two_pretend_gpus();
    check(2, NULL, "cuda places uneven_shards a_dying_gpu");
}

/* The cards differ too. */
Test(library, three_ranks_on_two_gpus)
{
    use_two_pretend_gpus();
    static const char *const environments[] = {"PHIRISK_EMULATOR_MULTIPROCESSORS=1", "",
                                               "PHIRISK_EMULATOR_FLOAT64_RATIO=64"};
    check(3, environments, "cuda places uneven_shards bad_data a_missing_gpu");
}

#ifdef EXAMPLE
Test(library, the_example)
{
    const ending one = launch_ranks(1, NULL, EXAMPLE, ""), two = launch_ranks(2, NULL, EXAMPLE, "");
    ASSERT_ENDED(one, 0);
    ASSERT_ENDED(two, 0);
    static const char label[] = "objective ";
    const char *alone = strstr(one.out, label), *shared = strstr(two.out, label);
    cr_assert(alone && shared && strstr(two.out, "2 ranks"), "%s", two.out);
    ASSERT_NEAR(strtod(shared + strlen(label), NULL), strtod(alone + strlen(label), NULL), 2e-6);
}
#endif

static bool links_mpi(const char *path)
{
    cr_assert_eq(symlink(path, "linked"), 0);
    const ending run = launch("ldd", "./linked");
    ASSERT_ENDED(run, 0);
    remove("linked");
    return strstr(run.out, "libmpi") != NULL;
}

Test(library, only_the_mpi_command_links_mpi)
{
    cr_assert(links_mpi(getenv("PHIRISK_TEST_MPI_COMMAND")));
    cr_assert_not(links_mpi(getenv("PHIRISK_TEST_COMMAND")));
    cr_assert_not(links_mpi(LIBRARY));
}
