#include "io/lines.h"

#include "io/bounds.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF";

/* Measure the line ahead. It stops short at a zero byte, and once it is past the limit. */
static phi_status measure_line(phi_input *input, int64_t *length)
{
    for (*length = 0;;) {
        const phi_slice ahead = phi_input_ahead(input);
        *length += (int64_t)strcspn(ahead.begin + *length, "\r\n");
        /* Two more bytes show whether a CR is half of a CRLF. */
        const int64_t needed = *length + 2;
        if (needed <= phi_slice_length(ahead) || input->ended || *length > PHI_MAX_LINE_BYTES)
            return PHI_OK;
        PHI_TRY(phi_input_look_ahead(input, needed));
    }
}

/* Take a line without checking it. */
static phi_status take_line(phi_lines *lines)
{
    int64_t length;
    PHI_TRY(measure_line(lines->input, &length));
    const phi_slice ahead = phi_input_ahead(lines->input);
    if (phi_slice_is_empty(ahead)) {
        lines->line = (phi_slice){NULL, NULL};
        return PHI_OK;
    }
    const char *end = ahead.begin + length;
    const int ending_bytes = (end < ahead.end) + (end[0] == '\r' && end[1] == '\n');
    lines->line = (phi_slice){ahead.begin, end};
    lines->ending = (phi_slice){end, end + ending_bytes};
    lines->input->offset += length + ending_bytes;
    lines->number++;
    return PHI_OK;
}

phi_status phi_lines_next(phi_lines *lines)
{
    if (lines->input->offset >= lines->stop) {
        lines->line = (phi_slice){NULL, NULL};
        return PHI_OK;
    }
    PHI_TRY(take_line(lines));
    if (!lines->line.begin) return PHI_OK;
    if (phi_slice_length(lines->line) > PHI_MAX_LINE_BYTES)
        return phi_line_fail(lines, lines->number, ": longer than the limit of %d bytes",
                             PHI_MAX_LINE_BYTES);
    const bool has_zero = !phi_slice_is_empty(lines->ending) && *lines->ending.begin == '\0';
    if (!has_zero && phi_is_utf8(lines->line)) return PHI_OK;
    return phi_line_fail_suggesting(lines, lines->number, PHI_OPTION_ENCODING,
                                    ": this is not UTF-8 text%s; name its encoding, such as "
                                    "UTF-16 or windows-1252",
                                    has_zero ? ", as it has a zero byte" : "");
}

phi_status phi_lines_start(phi_lines *lines, phi_input *input, int64_t skipped)
{
    *lines = (phi_lines){.input = input, .stop = INT64_MAX};
    PHI_TRY(phi_input_look_ahead(input, sizeof byte_order_mark));
    if (phi_slice_starts_with(phi_input_ahead(input), byte_order_mark))
        input->offset += (int64_t)strlen(byte_order_mark);
    while (lines->number < skipped) {
        PHI_TRY(phi_lines_next(lines));
        if (!lines->line.begin) break;
    }
    return PHI_OK;
}

phi_status phi_lines_return(phi_lines *lines, phi_line_place place)
{
    lines->number = place.number;
    return phi_input_seek(lines->input, place.offset);
}

phi_status phi_lines_jump(phi_lines *lines, int64_t offset)
{
    PHI_TRY(phi_input_seek(lines->input, offset - 1));
    PHI_TRY(take_line(lines));
    lines->number = 0;
    lines->uncounted_bytes = lines->input->offset;
    return PHI_OK;
}

int64_t phi_lines_above(const phi_lines *lines)
{
    phi_lines counter = {.input = lines->input};
    if (lines->uncounted_bytes == 0 || phi_input_seek(lines->input, 0) != PHI_OK) return 0;
    while (lines->input->offset < lines->uncounted_bytes)
        if (take_line(&counter) != PHI_OK || !counter.line.begin) break;
    return counter.number;
}

void phi_lines_blame(phi_lines *lines, int64_t number, const char *format, ...)
{
    char cause[PHI_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    number += phi_lines_above(lines);
    phi_set_message("%s, line %" PRId64 "%s", lines->input->name, number, cause);
}
