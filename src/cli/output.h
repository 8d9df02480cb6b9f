/* Files that the command writes, and CSV in them. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "status.h"

#include <stdio.h>

typedef struct cli_file cli_file;

/* A named file goes through the library's writer, so a failure leaves the old one. A name that ends
 * in .gz is compressed. */
typedef struct cli_output {
    FILE *stream;
    cli_file *file; /* NULL for standard output */
    bool terminal;  /* or another character device, which may be one */
    bool row_begun;
} cli_output;

/* @param path  NULL or "-" for standard output. */
cli_status cli_output_open(cli_output *output, const char *path);
/* Fail after a write error or Ctrl-C. Long writers call it after each batch. */
cli_status cli_output_check(const cli_output *output);
/* Keep the file if `status` is CLI_DONE, else discard it. Returns how it all ended. */
cli_status cli_output_close(cli_output *output, cli_status status);

/* Fail with the reason in errno. */
cli_status cli_cannot_write(const char *name);

/* Quotes text where CSV needs it, and puts an apostrophe before what a spreadsheet would
 * evaluate. */
void cli_csv_text(cli_output *output, const char *text);
/* At full precision. NaN is an empty cell. */
void cli_csv_number(cli_output *output, double value);
void cli_csv_end_row(cli_output *output);

#endif
