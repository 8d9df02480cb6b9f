/* Writing a .npy file a batch at a time. */
#include "core/views.h"
#include "io/npy.h"
#include "io/sink.h"

#include <inttypes.h>
#include <phirisk/io.h>
#include <stdio.h>
#include <stdlib.h>

/* Any shape fits in this header, so it can be written again once the rows are counted. */
enum { HEADER_BYTES = 128, PACKED_BYTES = 1 << 20 };

struct phi_npy_writer {
    phi_sink sink;
    phi_type type;
    int64_t promised_rows, rows, columns;
    phi_bytes packed;
    bool closed; /* finished, or failed in the middle of a write */
};

static phi_status write_header(phi_npy_writer *writer, int64_t rows)
{
    static const char version_1[] = PHI_NPY_SIGNATURE "\x01";
    const uint16_t length = HEADER_BYTES - sizeof version_1 - sizeof length;
    phi_bytes *header = &writer->packed;
    header->size = 0;
    PHI_TRY(phi_bytes_append(header, version_1, sizeof version_1));
    PHI_TRY(phi_bytes_append(header, &length, sizeof length));
    PHI_TRY(phi_bytes_print(header,
                            "{'descr': '<f%d', 'fortran_order': False, 'shape': (%" PRId64 ",",
                            (int)phi_type_bytes(writer->type), rows));
    if (writer->columns > 0) PHI_TRY(phi_bytes_print(header, " %" PRId64, writer->columns));
    PHI_TRY(phi_bytes_print(header, "%-*s\n", (int)(HEADER_BYTES - 1 - header->size), "), }"));
    return phi_sink_write(&writer->sink, header->data, header->size);
}

static phi_status start(phi_npy_writer *writer, const char *path)
{
    PHI_TRY(phi_sink_open(&writer->sink, path));
    if (writer->promised_rows == PHI_ALL_ROWS && !phi_sink_can_rewind(&writer->sink))
        return phi_fail(PHI_ERROR_FILE,
                        "%s is not a regular file, so the number of rows must be known ahead",
                        writer->sink.name.data);
    return write_header(writer, phi_max(writer->promised_rows, 0));
}

phi_status phi_npy_writer_create(const char *path, phi_type type, int64_t rows, int64_t columns,
                                 phi_npy_writer **writer)
{
    PHI_REQUIRE(writer);
    *writer = NULL;
    if (type != PHI_F64 && type != PHI_F32)
        return phi_fail(PHI_ERROR_ARGUMENT, "the type must be PHI_F64 or PHI_F32");
    if (rows < PHI_ALL_ROWS || columns < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "an array cannot be %" PRId64 " x %" PRId64, rows,
                        columns);
    phi_npy_writer *made = malloc(sizeof *made);
    if (!made) return phi_fail(PHI_ERROR_MEMORY, "not enough memory for a writer");
    *made = (phi_npy_writer){.type = type, .promised_rows = rows, .columns = columns};
    const phi_status status = start(made, path);
    if (status == PHI_OK)
        *writer = made;
    else
        phi_npy_writer_free(made);
    return status;
}

static phi_status write_rows(phi_npy_writer *writer, phi_array rows)
{
    const int64_t row_bytes = rows.columns * phi_type_bytes(writer->type);
    if (rows.type == writer->type && rows.column_step == 1 && rows.row_step == rows.columns)
        return phi_sink_write(&writer->sink, rows.values, rows.rows * row_bytes);

    const int64_t most = phi_max(PACKED_BYTES / row_bytes, 1);
    writer->packed.size = 0;
    PHI_TRY(phi_bytes_reserve(&writer->packed, phi_min(most, rows.rows) * row_bytes));
    for (int64_t first = 0; first < rows.rows; first += most) {
        const int64_t count = phi_min(most, rows.rows - first);
        const phi_array packed =
            phi_array_of(PHI_MEMORY_HOST, writer->type, writer->packed.data, rows.columns, count);
        for (int64_t i = 0; i < count; i++)
            for (int64_t j = 0; j < rows.columns; j++)
                phi_set_element(packed, j, i, phi_element(rows, first + i, j));
        PHI_TRY(phi_sink_write(&writer->sink, packed.values, count * row_bytes));
    }
    return PHI_OK;
}

/* `rows` is what the file would then hold, and `last` whether that would be all. */
static phi_status check_rows(const phi_npy_writer *writer, int64_t rows, bool last)
{
    if (writer->closed) return phi_fail(PHI_ERROR_ARGUMENT, "the writer has finished or failed");
    const int64_t promised = writer->promised_rows;
    if (promised == PHI_ALL_ROWS || rows == promised || (rows < promised && !last)) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "%s was promised %" PRId64 " rows, not %" PRId64,
                    writer->sink.name.data, promised, rows);
}

phi_status phi_npy_writer_add(phi_npy_writer *writer, const phi_matrix *rows)
{
    PHI_REQUIRE(writer);
    phi_array added;
    PHI_TRY(phi_check_dense(NULL, rows, "rows", PHI_ANY_SIZE, phi_max(writer->columns, 1), &added));
    PHI_TRY(check_rows(writer, writer->rows + added.rows, false));
    const phi_status status = write_rows(writer, added);
    writer->rows += added.rows;
    writer->closed = status != PHI_OK;
    return status;
}

phi_status phi_npy_writer_finish(phi_npy_writer *writer)
{
    PHI_REQUIRE(writer);
    PHI_TRY(check_rows(writer, writer->rows, true));
    writer->closed = true;
    if (writer->promised_rows == PHI_ALL_ROWS) {
        PHI_TRY(phi_sink_rewind(&writer->sink));
        PHI_TRY(write_header(writer, writer->rows));
    }
    return phi_sink_commit(&writer->sink);
}

void phi_npy_writer_free(phi_npy_writer *writer)
{
    if (!writer) return;
    phi_sink_close(&writer->sink);
    phi_bytes_free(&writer->packed);
    free(writer);
}
