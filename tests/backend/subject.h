/* The backend under test, and the seeded cases that every backend goes through. */
#ifndef PHI_TESTS_SUBJECT_H
#define PHI_TESTS_SUBJECT_H

#include "core/backend.h"
#include "core/random.h"

#include <criterion/criterion.h>

typedef struct current_case {
    phi_backend *backend;
    int number;
    int64_t work; /* about how many cells, or products of cells, the case should have */
    phi_random random;
    char description[1024];
} current_case;

extern current_case current;

/* Add to what a failure says about the case. */
__attribute__((format(printf, 1, 2))) void describe(const char *format, ...);

__attribute__((format(printf, 1, 2))) _Noreturn void fail_case(const char *format, ...);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail_case(__VA_ARGS__))
#define SUCCEEDS(call) REQUIRE((call) == PHI_OK, "%s: %s", #call, phi_last_error())

/* Each call is made several times, and must give the same bits. The emulator takes another order of
 * threads and streams each time. False when there are no more attempts. */
bool prepare_attempt(int attempt);

typedef void case_function(void);

/* A subject is an instruction set, "emulator" or "gpu", and begins the names of its tests. This
 * gives NULL for one that can be tested here. */
const char *why_absent(const char *subject);

void run_cases(const char *subject, case_function *body, int count);

/* A few cases of each listed function, small enough for ThreadSanitizer and compute-sanitizer. */
void run_tiny_cases(const char *subject);
void list_for_races(case_function *body);

#define ON_BACKEND(subject, suite, name, body, count)                                              \
    Test(suite, subject##_##name)                                                                  \
    {                                                                                              \
        run_cases(#subject, body, count);                                                          \
    }

#define ON_EACH_BACKEND(suite, name, body, count)                                                  \
    ON_BACKEND(baseline, suite, name, body, count)                                                 \
    ON_BACKEND(avx2, suite, name, body, count)                                                     \
    ON_BACKEND(avx512, suite, name, body, count)                                                   \
    ON_BACKEND(emulator, suite, name, body, count)                                                 \
    ON_BACKEND(gpu, suite, name, body, count)

/* Defines the function for one case, and a test of `count` cases on each backend. */
#define CONFORMANCE(suite, name, count)                                                            \
    static void check_##name(void);                                                                \
    __attribute__((constructor)) static void list_##name(void)                                     \
    {                                                                                              \
        list_for_races(check_##name);                                                              \
    }                                                                                              \
    ON_EACH_BACKEND(suite, name, check_##name, count)                                              \
    static void check_##name(void)

enum { CONFORMANCE_TIMEOUT = 300 };

#endif
