#include "sink.h"

#include "text.h"

#include <unistd.h>

bool cli_is_npy(const char *path)
{
    return path && cli_ends_with(path, ".npy");
}

double cli_element(const phi_matrix *matrix, int64_t row, int64_t column)
{
    const int64_t at = matrix->layout == PHI_ROW_MAJOR ? row * matrix->columns + column
                                                       : column * matrix->rows + row;
    if (matrix->type == PHI_F32) return ((const float *)matrix->values)[at];
    return ((const double *)matrix->values)[at];
}

cli_status cli_sink_open(cli_sink *sink, const char *path, bool npy, phi_type type, int64_t rows,
                         int64_t columns)
{
    if (path && cli_ends_with(path, npy ? ".gz" : ".npy.gz"))
        return cli_fail(CLI_USAGE, "%s: .npy files are written uncompressed; leave out .gz", path);
    if (!npy) return cli_output_open(&sink->text, path);
    if ((!path || cli_is_dash(path)) && isatty(STDOUT_FILENO))
        return cli_fail(CLI_USAGE, "a .npy file is not for a terminal; name one with --out");
    if (path) cli_catch_interrupts(); /* so that no unfinished file is left behind */
    return cli_check(phi_npy_writer_create(path ? path : "-", type, rows, columns, &sink->npy));
}

cli_status cli_sink_add(cli_sink *sink, const phi_matrix *rows)
{
    if (cli_interrupted()) return cli_fail(CLI_INTERRUPTED, "interrupted");
    if (sink->npy) return cli_check(phi_npy_writer_add(sink->npy, rows));
    for (int64_t i = 0; i < rows->rows; i++) {
        for (int64_t j = 0; j < rows->columns; j++)
            cli_csv_number(&sink->text, cli_element(rows, i, j));
        cli_csv_end_row(&sink->text);
    }
    return cli_output_check(&sink->text);
}

cli_status cli_sink_close(cli_sink *sink, cli_status status)
{
    if (!sink->npy) return cli_output_close(&sink->text, status);
    if (status == CLI_DONE) status = cli_check(phi_npy_writer_finish(sink->npy));
    phi_npy_writer_free(sink->npy);
    return status;
}

cli_status cli_write_by_output(const char *path, const phi_buffer *values)
{
    phi_matrix transposed = phi_dense(values->type, values->values, values->columns, values->rows);
    transposed.layout = PHI_COLUMN_MAJOR;
    cli_sink sink = {0};
    cli_status status = cli_sink_open(&sink, path, cli_is_npy(path), transposed.type,
                                      transposed.rows, values->rows > 1 ? values->rows : 0);
    if (status == CLI_DONE) status = cli_sink_add(&sink, &transposed);
    return cli_sink_close(&sink, status);
}
