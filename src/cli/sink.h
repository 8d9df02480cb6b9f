/* Writes rows of numbers to a file: as .npy if its name ends so, and otherwise as CSV. */
#ifndef CLI_SINK_H
#define CLI_SINK_H

#include "output.h"

#include <phirisk/io.h>

/* Start from {0}; cli_sink_close() is safe after any failure. */
typedef struct cli_sink {
    phi_npy_writer *npy; /* or NULL, and then `text` is open */
    cli_output text;
} cli_sink;

bool cli_is_npy(const char *path);

/* @param rows     PHI_ALL_ROWS if not known yet.
 * @param columns  0 for a vector. */
cli_status cli_sink_open(cli_sink *sink, const char *path, bool npy, phi_type type, int64_t rows,
                         int64_t columns);
/* Dense rows. */
cli_status cli_sink_add(cli_sink *sink, const phi_matrix *rows);
/* Keep the file if `status` is CLI_DONE, else discard it. Returns how it all ended. */
cli_status cli_sink_close(cli_sink *sink, cli_status status);

/* Write `values`, which has a row for each output, with a column for each output. */
cli_status cli_write_by_output(const char *path, const phi_buffer *values);

/* An element of a packed dense matrix. */
double cli_element(const phi_matrix *matrix, int64_t row, int64_t column);

#endif
