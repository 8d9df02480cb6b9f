/* Criterion cannot start under ThreadSanitizer, so --races runs the tiny cases without it. */
#include "subject.h"

#include <criterion/internal/ordered-set.h>
#include <stdarg.h>
#include <stdio.h>

static bool under_criterion = true;

void fail_case(const char *format, ...)
{
    char message[sizeof current.description];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (under_criterion)
        cr_assert_fail("%s [case %d:%s]", message, current.number, current.description);
    fprintf(stderr, "%s [case %d:%s]\n", message, current.number, current.description);
    abort();
}

static void disable(const struct criterion_test_set *tests, const char *subject)
{
    FOREACH_SET(const struct criterion_suite_set *suite, tests->suites)
    {
        FOREACH_SET(struct criterion_test * test, suite->tests)
        {
            if (strncmp(test->name, subject, strlen(subject)) == 0) test->data->disabled = true;
        }
    }
}

/* Skipping in each test would start a process for nothing, and say so only when asked. */
static void skip_absent_subjects(const struct criterion_test_set *tests)
{
    static const char *const subjects[] = {"avx2", "avx512", "emulator", "gpu"};
    for (size_t k = 0; k < sizeof subjects / sizeof *subjects; k++) {
        const char *reason = why_absent(subjects[k]);
        if (!reason) continue;
        fprintf(stderr, "[SKIP] */%s*: %s\n", subjects[k], reason);
        disable(tests, subjects[k]);
    }
}

/* Criterion looks this up by name in each process that it starts. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--races") == 0) {
        under_criterion = false;
        run_tiny_cases("emulator");
        return EXIT_SUCCESS;
    }
    struct criterion_test_set *tests = criterion_initialize();
    const bool runs = criterion_handle_args(argc, argv, true);
    if (runs) skip_absent_subjects(tests);
    const bool passed = !runs || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
