#include "process/child.h"

#include "support/fixtures.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void assert_in_child(bool (*check)(void))
{
    enum { HUNG_SECONDS = 120 };
    const pid_t child = fork();
    if (child == 0) {
        alarm(HUNG_SECONDS);
        const bool passed = check();
        if (!passed) fprintf(stderr, "the child's last error: %s\n", phi_last_error());
        _exit(!passed);
    }
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0, "the child's status is %#x", status);
}

long process_status(const char *key)
{
    char line[256];
    long number = -1;
    FILE *file = fopen("/proc/self/status", "re");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) number = strtol(line + strlen(key), NULL, 10);
    }
    if (file) fclose(file);
    return number;
}

/* Any sanitizer's runtime defines it. */
__attribute__((weak)) void __sanitizer_set_report_path(const char *path);

void skip_under_sanitizers(const char *reason)
{
    if (__sanitizer_set_report_path) cr_skip_test("not under sanitizers: %s", reason);
}
