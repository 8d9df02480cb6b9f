/* Criterion cannot start under ThreadSanitizer, so --plant runs one racy kernel without it. */
#include "device.h"

#include <string.h>

static planted_fault missing(const char *name)
{
    if (strcmp(name, "first-barrier") == 0) return NO_BARRIER_AFTER_CLEARING;
    if (strcmp(name, "second-barrier") == 0) return NO_BARRIER_BEFORE_SUMMING;
    if (strcmp(name, "syncwarp") == 0) return NO_SYNCWARP;
    return strcmp(name, "atomic") == 0 ? NO_ATOMIC : NO_FAULT;
}

/* Criterion looks this up by name in each process that it starts. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--plant") == 0)
        return sum_values(missing(argv[2])) == VALUE_SUM ? EXIT_SUCCESS : EXIT_FAILURE;
    struct criterion_test_set *tests = criterion_initialize();
    const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
