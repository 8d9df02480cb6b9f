/* A sink, for callers that have bytes of their own to write. */
#include "io/sink.h"

#include <phirisk/io.h>
#include <stdlib.h>

struct phi_file_writer {
    phi_sink sink;
    bool closed; /* finished, or failed in the middle of a write */
};

phi_status phi_file_writer_create(const char *path, phi_file_writer **writer)
{
    PHI_REQUIRE(writer);
    *writer = NULL;
    phi_file_writer *made = calloc(1, sizeof *made);
    if (!made) return phi_fail(PHI_ERROR_MEMORY, "not enough memory for a writer");
    const phi_status status = phi_sink_open(&made->sink, path);
    if (status == PHI_OK)
        *writer = made;
    else
        phi_file_writer_free(made);
    return status;
}

static phi_status require_open(const phi_file_writer *writer)
{
    PHI_REQUIRE(writer);
    return writer->closed ? phi_fail(PHI_ERROR_ARGUMENT, "the writer has finished or failed")
                          : PHI_OK;
}

phi_status phi_file_writer_add(phi_file_writer *writer, const void *bytes, int64_t count)
{
    PHI_TRY(require_open(writer));
    if (count < 0) return phi_fail(PHI_ERROR_ARGUMENT, "the count is negative");
    if (count > 0) PHI_REQUIRE(bytes);
    const phi_status status = phi_sink_write(&writer->sink, bytes, count);
    writer->closed = status != PHI_OK;
    return status;
}

phi_status phi_file_writer_finish(phi_file_writer *writer)
{
    PHI_TRY(require_open(writer));
    writer->closed = true;
    return phi_sink_commit(&writer->sink);
}

void phi_file_writer_free(phi_file_writer *writer)
{
    if (!writer) return;
    phi_sink_close(&writer->sink);
    free(writer);
}
