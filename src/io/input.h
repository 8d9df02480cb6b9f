/* The bytes of a file or pipe, unzipped and decoded as need be, seen through a sliding window.
 * Offsets count the bytes after unzipping and decoding. */
#ifndef PHI_IO_INPUT_H
#define PHI_IO_INPUT_H

#include "io/bytes.h"
#include "io/slice.h"

#include <iconv.h>
#include <time.h>
#include <zlib.h>

/* Closed when zeroed. */
typedef struct phi_input {
    char *name; /* for messages */
    gzFile stream;
    int descriptor;           /* owned by the stream */
    bool regular;             /* a regular file */
    bool rewindable;          /* regular, and opened at its start */
    bool plain;               /* rewindable and not compressed, so it is read by position */
    int64_t file_bytes;       /* of a regular file, as stored when it was opened */
    struct timespec modified; /* likewise. Any read fails once either has changed */
    int64_t file_offset;      /* of the next read from a plain file */

    char *encoding; /* NULL: the bytes are taken as they are */
    iconv_t decoder;
    phi_bytes undecoded;

    phi_bytes window;  /* followed by a zero byte */
    int64_t origin;    /* the offset of the window's first byte */
    int64_t offset;    /* of the next byte to take; always within the window */
    int64_t held_from; /* the window keeps all from this offset, so that even a pipe can go back */
    bool ended;        /* nothing follows the window */
} phi_input;

/* Close the input afterwards, whether this succeeds or not. */
phi_status phi_input_open(phi_input *input, const char *path, const char *encoding);
void phi_input_close(phi_input *input);

/* The window from the offset on. It is valid until the window moves. */
static inline phi_slice phi_input_ahead(const phi_input *input)
{
    const phi_bytes *window = &input->window;
    return (phi_slice){window->data + (input->offset - input->origin), phi_bytes_end(window)};
}

/* Move the window until `count` bytes are ahead, or the input has ended. */
phi_status phi_input_look_ahead(phi_input *input, int64_t count);

/* Append the next `count` bytes, or all that are left. Memory grows only as they arrive, so a
 * count that a file merely claims costs nothing. */
phi_status phi_input_take(phi_input *input, int64_t count, phi_bytes *bytes);

/* Read `count` bytes of a plain file, past the window. */
phi_status phi_input_read_at(const phi_input *input, int64_t offset, int64_t count, void *bytes);

/* Go to an offset. Past the end, nothing is ahead. */
phi_status phi_input_seek(phi_input *input, int64_t offset);

/* The offset of the end, which may take reading up to it. */
phi_status phi_input_length(phi_input *input, int64_t *length);

#endif
