/* A file being written: every output of the library and the command goes through here. A regular
 * file is built beside its path and renamed once it is on disk, so a full disk or a kill leaves the
 * old one whole. A pipe, a device or an open descriptor is written directly. */
#ifndef PHI_IO_SINK_H
#define PHI_IO_SINK_H

#include "io/bytes.h"

#include <stdbool.h>

/* Closed when zeroed. */
typedef struct phi_sink {
    phi_bytes name;      /* for messages */
    phi_bytes path;      /* with links followed */
    phi_bytes temporary; /* empty unless a file of that name has been made */
    int descriptor;
    bool open;
} phi_sink;

/* Close the sink afterwards, whether this succeeds or not. */
phi_status phi_sink_open(phi_sink *sink, const char *path);
phi_status phi_sink_write(phi_sink *sink, const void *bytes, int64_t count);

static inline bool phi_sink_can_rewind(const phi_sink *sink)
{
    return sink->temporary.size > 0;
}

phi_status phi_sink_rewind(phi_sink *sink);

/* Put the file in place. */
phi_status phi_sink_commit(phi_sink *sink);

/* Whatever was not committed is removed. */
void phi_sink_close(phi_sink *sink);

/* All of the above, for contents that are already in memory. */
phi_status phi_write_file(const char *path, const phi_bytes *contents);

#endif
