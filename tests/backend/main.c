/* Criterion cannot start under ThreadSanitizer, so --races runs the tiny cases without it. */
#include "subject.h"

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

/* Criterion looks this up by name in each process that it starts. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--races") == 0) {
        under_criterion = false;
        run_tiny_cases("emulator");
        return EXIT_SUCCESS;
    }
    struct criterion_test_set *tests = criterion_initialize();
    const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
