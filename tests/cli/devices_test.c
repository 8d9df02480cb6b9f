/* A GPU that cannot be used is reported, and one that computes wrongly is found out. */
#include "cli/command.h"

#include <libgen.h>
#include <stdlib.h>

CommandSuite(devices);

static const char *mocks(void)
{
    return text_of("%s/../mocks", dirname((char *)text_of("%s", getenv("PHIRISK_TEST_COMMAND"))));
}

static const char *with_driver(int status, const char *module)
{
    return text_of("LD_LIBRARY_PATH='%s':$LD_LIBRARY_PATH MOCK_DRIVER_STATUS=%d "
                   "PHIRISK_CUDA_MODULE='%s'",
                   mocks(), status, module);
}

enum { STARTS = 0, NO_DEVICE = 100, DRIVER_MISMATCH = 803 };

Test(devices, a_gpu_that_cannot_be_used_is_reported_even_with_json)
{
    static const char *const commands[] = {"fit values.csv --json --quiet --model model",
                                           "predict model values.csv",
                                           "risk model values.csv --json", "devices --json"};
    generate_values();
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        const outcome got = expect_exit(DONE, "GPU cannot be used", "%s phirisk %s",
                                        with_driver(STARTS, "./absent.so"), commands[i]);
        ASSERT_HAS(got.err, "build phirisk with a CUDA toolkit");
        cr_assert_eq(strchr(got.err, '\n')[1], '\0', "it is said more than once:\n%s", got.err);
    }
    run("echo text >broken.so");
    expect_exit(DONE, "LD_LIBRARY_PATH", "%s phirisk fit values.csv --json",
                with_driver(DRIVER_MISMATCH, "./broken.so"));
}

Test(devices, nothing_is_said_without_a_gpu_or_when_the_cpu_is_asked_for)
{
    generate_values();
    const char *fit = "phirisk fit values.csv --json";
    cr_assert_str_empty(shell("%s %s", with_driver(NO_DEVICE, "./absent.so"), fit).err);
    cr_assert_str_empty(shell("%s %s --device cpu", with_driver(STARTS, "./absent.so"), fit).err);
}

Test(devices, the_check_passes_on_the_cpu)
{
    const char *table = run("phirisk devices --check");
    ASSERT_HAS(table, "\nfit: kernel SVM ");
    ASSERT_HAS(table, ": 0 went wrong\n");
    expect_exit(USAGE, "--check", "phirisk devices --device cpu");
}

Test(devices, the_check_names_a_wrong_operation_and_fails)
{
    const outcome got = expect_exit(
        FAILED, "went wrong",
        "PHIRISK_CUDA_MODULE='%s/libfaulty_module.so' phirisk devices --check --json", mocks());
    const json_t *report = parse_json(got.out), *check;
    cr_assert_geq(number_at(report, "failures"), 1);
    size_t i;
    json_array_foreach(member(report, "checks"), i, check)
    {
        if (strcmp(text_at(check, "kind"), "operation") == 0)
            cr_assert_eq(strcmp(text_at(check, "outcome"), "different") == 0,
                         strcmp(text_at(check, "name"), "solve_triangular") == 0, "%s",
                         text_at(check, "name"));
    }
}
