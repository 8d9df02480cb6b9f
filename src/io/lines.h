/* The lines of a text file, ended by LF, CRLF or CR, and checked to be UTF-8. */
#ifndef PHI_IO_LINES_H
#define PHI_IO_LINES_H

#include "io/input.h"

typedef struct phi_line_place {
    int64_t offset; /* of the next line */
    int64_t number; /* of the line before it */
} phi_line_place;

typedef struct phi_lines {
    phi_input *input;
    phi_slice line; /* the current one, valid until the next; NULL pointers after the last */
    phi_slice ending;
    int64_t number; /* of the current line, from 1 */
    int64_t stop;   /* lines that start at this offset or later are left to others */
    /* After a jump to this offset, numbers count from it. The lines above are only counted for a
     * message. */
    int64_t uncounted_bytes;
} phi_lines;

/* Start at the top, past a byte order mark and `skipped` lines. */
phi_status phi_lines_start(phi_lines *lines, phi_input *input, int64_t skipped);
phi_status phi_lines_next(phi_lines *lines);

static inline phi_line_place phi_lines_place(const phi_lines *lines)
{
    return (phi_line_place){lines->input->offset, lines->number};
}

phi_status phi_lines_return(phi_lines *lines, phi_line_place place);

/* Go to the first line that starts at `offset` or later, which is more than 0. */
phi_status phi_lines_jump(phi_lines *lines, int64_t offset);

/* The lines that a jump passed over. Nothing more can be read until the lines return to a place. */
int64_t phi_lines_above(const phi_lines *lines);

/* Set the message to "file, line N" and the formatted text. Nothing more can be read until the
 * lines return to a place. */
__attribute__((format(printf, 3, 4))) void phi_lines_blame(phi_lines *lines, int64_t number,
                                                           const char *format, ...);

#define phi_line_fail(lines, number, ...)                                                          \
    (phi_lines_blame(lines, number, __VA_ARGS__), PHI_ERROR_FORMAT)

#define phi_line_fail_suggesting(lines, number, option, ...)                                       \
    (phi_lines_blame(lines, number, __VA_ARGS__), phi_suggest(option), PHI_ERROR_FORMAT)

#endif
