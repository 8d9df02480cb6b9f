/* Running the built command as a user does: from a shell, in an empty folder. */
#ifndef PHI_TESTS_CLI_COMMAND_H
#define PHI_TESTS_CLI_COMMAND_H

#include "io/files.h"

#include <jansson.h>
#include <sys/types.h>

/* In such a suite, `phirisk` is the command under test and sees no GPU. */
#define CommandSuite(name)                                                                         \
    TestSuite(name, .init = enter_shell, .fini = leave_scratch, .timeout = 120)
void enter_shell(void);

enum { DONE = 0, FAILED = 1, USAGE = 2, NOT_CONVERGED = 3, INTERRUPTED = 130 };

typedef struct outcome {
    int status; /* as the shell gives it */
    const char *out, *err;
} outcome;

#define LIKE_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* What these return lasts until the test ends. */
LIKE_PRINTF(1) const char *text_of(const char *format, ...);
LIKE_PRINTF(1) outcome shell(const char *format, ...);
/* The line must succeed. Gives its standard output, as text or parsed. */
LIKE_PRINTF(1) const char *run(const char *format, ...);
LIKE_PRINTF(1) const json_t *run_json(const char *format, ...);
const json_t *parse_json(const char *text);

/* The line must end with this status, and say these words on standard error. */
LIKE_PRINTF(3) outcome expect_exit(int status, const char *words, const char *format, ...);

/* The member at a path such as "outputs.0.gap", which must be there and of that type. */
const json_t *member(const json_t *root, const char *path);
double number_at(const json_t *root, const char *path);
const char *text_at(const json_t *root, const char *path);

typedef struct numbers {
    const double *values;
    int64_t count;
} numbers;

/* `text` must be numbers, between commas or white space. */
numbers numbers_in(const char *text);
/* Both hold equally many numbers, at least one, and no pair differs by more than `bound`. */
void assert_numbers(const char *got, const char *want, double bound);

#define ASSERT_HAS(text, words)                                                                    \
    do {                                                                                           \
        const char *text_ = (text), *words_ = (words);                                             \
        cr_assert_not_null(strstr(text_, words_), "\"%s\" is not in\n%.900s", words_, text_);      \
    } while (0)

void skip_unless_installed(const char *program);
/* A sanitiser needs far more memory than the command does. */
void skip_if_sanitised(void);

/* values.csv: x1 to x4 and y, 60 rows. classes.svm: 4 columns, labels -1 and 1, 80 rows. */
void generate_values(void);
void generate_classes(void);

#endif
