/* Formatting and printing for the terminal. Returned strings live in the pool. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "pool.h"

#include <stdbool.h>
#include <stdint.h>

/* `text`, with each byte of a control character, or of what is not UTF-8, written as \xNN. */
const char *cli_printable(const char *text);
/* The terminal cells that printable text takes. */
int cli_text_width(const char *text);
bool cli_ends_with(const char *text, const char *ending);
/* Whether a path, which may be NULL, is "-": standard input or output. */
bool cli_is_dash(const char *path);
/* The pieces of `text` between commas. */
const char **cli_split(const char *text, int *count);

/* A line on standard output, and one on standard error. Both are made printable. */
CLI_PRINTF(1, 2) void cli_line(const char *format, ...);
CLI_PRINTF(1, 2) void cli_note(const char *format, ...);
void cli_blank_line(void);

enum { CLI_NUMBER_SIZE = 32 };
/* The fewest digits that read back as `value`. Returns `buffer`. */
const char *cli_exact(double value, char buffer[CLI_NUMBER_SIZE]);

const char *cli_figure_text(double value);                /* 6 digits; "-" for NaN */
const char *cli_digits_text(double value, int digits);    /* with its last zeros: "0.250" */
const char *cli_percent_text(double share);               /* "15.02%" */
const char *cli_grouped(int64_t count);                   /* "32,561" */
const char *cli_counted(int64_t count, const char *noun); /* "1 row", "2 passes" */
const char *cli_duration_text(double seconds);            /* "12 ms", "3.4 s", "17 min" */
const char *cli_bytes_text(double bytes);                 /* "1.5 GiB" */

/* Seconds on a clock that never goes back. */
double cli_seconds(void);

#endif
