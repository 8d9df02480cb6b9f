#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNAL_STATUS = 128 };

__attribute__((format(printf, 1, 0))) static const char *text_from(const char *format,
                                                                   va_list arguments)
{
    phi_bytes text = {0};
    text.size = vasprintf(&text.data, format, arguments);
    cr_assert_geq(text.size, 0);
    return lasting(text).data;
}

#define FORMAT_INTO(text)                                                                          \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const char *(text) = text_from(format, arguments);                                             \
    va_end(arguments)

const char *text_of(const char *format, ...)
{
    FORMAT_INTO(text);
    return text;
}

void enter_shell(void)
{
    char *command = realpath(getenv("PHIRISK_TEST_COMMAND"), NULL);
    cr_assert_not_null(command, "PHIRISK_TEST_COMMAND names no file");
    enter_scratch();
    cr_assert_eq(mkdir("bin", ACCESSPERMS), 0);
    cr_assert_eq(symlink(command, "bin/phirisk"), 0);
    free(command);
    setenv("PATH", text_of("bin:%s", getenv("PATH")), 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("PHIRISK_CUDA_MODULE");
}

outcome shell(const char *format, ...)
{
    FORMAT_INTO(line);
    const int ending =
        run_program(NAMES("sh", "-c", text_of("{ %s\n} </dev/null >.out 2>.err", line), NULL));
    return (outcome){WIFEXITED(ending) ? WEXITSTATUS(ending) : SIGNAL_STATUS + WTERMSIG(ending),
                     read_file(".out").data, read_file(".err").data};
}

outcome expect_exit(int status, const char *words, const char *format, ...)
{
    FORMAT_INTO(line);
    const outcome got = shell("%s", line);
    cr_assert(got.status == status && strstr(got.err, words),
              "%s\nended with %d, not with %d and \"%s\":\n%.900s", line, got.status, status, words,
              got.err);
    return got;
}

const char *run(const char *format, ...)
{
    FORMAT_INTO(line);
    return expect_exit(DONE, "", "%s", line).out;
}

static void *allocate_for_json(size_t bytes)
{
    return test_allocate((int64_t)bytes, 1);
}

static void leave_allocated(void *memory)
{
    (void)memory;
}

const json_t *parse_json(const char *text)
{
    json_set_alloc_funcs(allocate_for_json, leave_allocated);
    json_error_t error;
    const json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    cr_assert_not_null(root, "%s in\n%.900s", error.text, text);
    return root;
}

const json_t *run_json(const char *format, ...)
{
    FORMAT_INTO(line);
    return parse_json(run("%s --json", line));
}

const json_t *member(const json_t *root, const char *path)
{
    char *rest = (char *)text_of("%s", path);
    while (rest) {
        const char *key = strsep(&rest, ".");
        root = json_is_array(root) ? json_array_get(root, strtoul(key, NULL, 10))
                                   : json_object_get(root, key);
        cr_assert_not_null(root, "there is no %s", path);
    }
    return root;
}

double number_at(const json_t *root, const char *path)
{
    cr_assert(json_is_number(member(root, path)), "%s is not a number", path);
    return json_number_value(member(root, path));
}

const char *text_at(const json_t *root, const char *path)
{
    cr_assert(json_is_string(member(root, path)), "%s is not text", path);
    return json_string_value(member(root, path));
}

numbers numbers_in(const char *text)
{
    double *values = test_allocate((int64_t)strlen(text) + 1, sizeof *values);
    int64_t count = 0;
    for (char *end; *(text += strspn(text, ", \n")); text = end) {
        values[count++] = strtod(text, &end);
        cr_assert_neq(end, text, "not a number: %.60s", text);
    }
    return (numbers){values, count};
}

void assert_numbers(const char *got, const char *want, double bound)
{
    const numbers a = numbers_in(got), b = numbers_in(want);
    cr_assert(a.count == b.count && a.count > 0, "got\n%.300s\nnot\n%.300s", got, want);
    for (int64_t i = 0; i < a.count; i++) ASSERT_NEAR(a.values[i], b.values[i], bound);
}

void skip_unless_installed(const char *program)
{
    if (shell("command -v %s", program).status != DONE)
        cr_skip_test("%s is not installed", program);
}

void skip_if_sanitised(void)
{
    if (strstr(shell("ldd bin/phirisk; nm bin/phirisk").out, "asan"))
        cr_skip_test("the command is built with a sanitiser");
}

void generate_values(void)
{
    run("phirisk generate regression --rows 60 --columns 4 --out values.csv");
}

void generate_classes(void)
{
    run("phirisk generate classes --rows 80 --columns 4 --out classes.svm");
}
