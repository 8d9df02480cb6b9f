/* Scratch files, and a reader's rows as text that a test can compare. */
#ifndef PHI_TESTS_IO_FILES_H
#define PHI_TESTS_IO_FILES_H

#include "io/bytes.h"
#include "support/fixtures.h"

#include <phirisk/io.h>
#include <stdbool.h>

/* Each test of such a suite runs in an empty folder of its own. */
#define FileSuite(name)                                                                            \
    TestSuite(name, .init = enter_scratch, .fini = leave_scratch, .timeout = 120)
void enter_scratch(void);
void leave_scratch(void);

/* Each gives back its path. */
const char *write_bytes(const char *path, const void *bytes, int64_t size);
const char *write_text(const char *path, const char *text);
const char *write_gzip(const char *path, const void *bytes, int64_t size);
/* A version 1 file with this header, and then these bytes. */
const char *write_npy(const char *path, const char *header, const void *bytes, int64_t size);

/* Standard input becomes a pipe that holds these bytes, fewer than 64 KiB. */
void pipe_to_standard_input(const void *bytes, int64_t size);

/* Run a command quietly, and give its wait status. The test is skipped if it is not installed. */
int run_program(const char *const *arguments);

/* The name of such a locale, made in the current folder. */
const char *decimal_comma_locale(void);

/* How many files an unfinished save has left in the current folder. */
size_t temporary_files(void);

/* The results of these last until the test ends. */
phi_bytes lasting(phi_bytes bytes);
phi_bytes read_file(const char *path);
phi_bytes model_bytes(const phi_model *model);

/* The remaining rows, as in "1 2 > 3; 4 5 > 6;". A weight follows a * and kept cells a |. */
const char *rows_of(phi_reader *reader);
/* The last message, and then each option that it suggests, as in " [header]". */
const char *last_error_text(void);
/* The rows of a whole file, or else the status and the text of its refusal. */
const char *outcome_of(const char *path, const phi_reader_options *options);

phi_reader *open_reader(const char *path, const phi_reader_options *options);
phi_reader_info info_of(const phi_reader *reader);

/* A model with zero coefficients, and the shape, classes and names of a file's rows. */
phi_model *model_for(const char *path, const phi_reader_options *options);

#define ASSERT_TEXT(got, want)                                                                     \
    do {                                                                                           \
        const char *got_text_ = (got), *want_text_ = (want);                                       \
        cr_assert(strcmp(got_text_, want_text_) == 0, "got\n%.600s\nnot\n%.600s", got_text_,       \
                  want_text_);                                                                     \
    } while (0)

/* What a file with this text must give: all of its rows, or some words of the refusal. */
typedef struct text_case {
    const char *text, *outcome;
} text_case;

/* The list ends with an empty case. Every file is called "data". */
void expect_rows(const text_case *cases, const phi_reader_options *options);
void expect_refusals(const text_case *cases, const phi_reader_options *options);
#define CASES(...) ((const text_case[]){__VA_ARGS__, {0}})

/* The default options with some fields set, as in OPTIONS(.max_rows = 2). */
#define OPTIONS(...)                                                                               \
    (&(phi_reader_options){.size = sizeof(phi_reader_options),                                     \
                           .index_base = PHI_INDEX_BASE_AUTO,                                      \
                           .parts = 1,                                                             \
                           __VA_ARGS__})
#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define TARGET(name) .targets = NAMES(name), .target_count = 1
#define IGNORE(name) .ignored = NAMES(name), .ignored_count = 1
#define CATEGORICAL(name) .categorical = NAMES(name), .categorical_count = 1
#define KEEP(name) .kept = NAMES(name), .kept_count = 1

#endif
