#include "text.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

enum { LAST_CODE_POINT = 0x10ffff, ESCAPE_LENGTH = sizeof "\\xNN" - 1 };

/* These reorder the text after them, and so can disguise the rest of a line. */
static bool changes_direction(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The bytes in the first character of `text` if it is fit to show, else 0. */
static size_t printable_length(const char *text, wchar_t *character)
{
    mbstate_t state = {0};
    const size_t available = strnlen(text, MB_CUR_MAX);
    const size_t length = mbrtowc(character, text, available, &state);
    if (length > available || *character > LAST_CODE_POINT) return 0;
    return iswcntrl((wint_t)*character) || changes_direction(*character) ? 0 : length;
}

static bool is_printable(const char *text)
{
    wchar_t character;
    for (size_t length; *text; text += length)
        if ((length = printable_length(text, &character)) == 0) return false;
    return true;
}

const char *cli_printable(const char *text)
{
    if (is_printable(text)) return text;
    char *const result = cli_allocate(strlen(text) + 1, ESCAPE_LENGTH), *end = result;
    while (*text) {
        wchar_t character;
        const size_t length = printable_length(text, &character);
        if (length > 0) {
            end = mempcpy(end, text, length);
            text += length;
        } else {
            end += snprintf(end, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text++);
        }
    }
    return result;
}

int cli_text_width(const char *text)
{
    int width = 0;
    wchar_t character;
    for (size_t length; (length = printable_length(text, &character)) > 0; text += length)
        width += abs(wcwidth(character)); /* -1 for an unknown character, which takes one cell */
    return width;
}

bool cli_ends_with(const char *text, const char *ending)
{
    const size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcasecmp(text + length - tail, ending) == 0;
}

bool cli_is_dash(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

const char **cli_split(const char *text, int *count)
{
    const char **pieces = NULL;
    char *rest = cli_format("%s", text);
    *count = 0;
    do {
        pieces = cli_grow(pieces, *count, sizeof *pieces);
        pieces[(*count)++] = strsep(&rest, ",");
    } while (rest);
    return pieces;
}

void cli_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    puts(cli_printable(cli_vformat(format, arguments)));
    va_end(arguments);
}

void cli_blank_line(void)
{
    putchar('\n');
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout); /* keeps the order when both streams go to one file */
    fprintf(stderr, "phirisk: %s\n", cli_printable(cli_vformat(format, arguments)));
    va_end(arguments);
}

const char *cli_exact(double value, char buffer[CLI_NUMBER_SIZE])
{
    if (fabs(value) < INT32_MAX && value == (int32_t)value) { /* the quick way for labels */
        snprintf(buffer, CLI_NUMBER_SIZE, "%d", (int32_t)value);
        return buffer;
    }
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(buffer, CLI_NUMBER_SIZE, "%.*g", digits, value);
        if (digits == DBL_DECIMAL_DIG || strtod(buffer, NULL) == value) break;
    }
    return buffer;
}

const char *cli_figure_text(double value)
{
    return isnan(value) ? "-" : cli_format("%.6g", value);
}

const char *cli_digits_text(double value, int digits)
{
    const char *text = cli_format("%#.*g", digits, value);
    return cli_ends_with(text, ".") ? cli_format("%.*g", digits, value) : text;
}

const char *cli_percent_text(double share)
{
    return isnan(share) ? "-" : cli_format("%.2f%%", 100 * share);
}

const char *cli_grouped(int64_t count)
{
    const char *digits = cli_format("%" PRId64, count);
    char *const result = cli_allocate(strlen(digits), 2), *end = result;
    for (; *digits; digits++) {
        *end++ = *digits;
        if (isdigit((unsigned char)*digits) && digits[1] && strlen(digits + 1) % 3 == 0)
            *end++ = ',';
    }
    return result;
}

const char *cli_counted(int64_t count, const char *noun)
{
    const char *plural = cli_ends_with(noun, "s") ? "es" : "s";
    return cli_format("%s %s%s", cli_grouped(count), noun, count == 1 ? "" : plural);
}

const char *cli_duration_text(double seconds)
{
    const double minute = 60, hour = 60 * minute, day = 24 * hour;
    if (seconds < 0.01) return cli_format("%.2g ms", 1e3 * seconds);
    if (seconds < 1) return cli_format("%.0f ms", 1e3 * seconds);
    if (seconds < 2 * minute) return cli_format("%.1f s", seconds);
    if (seconds < 2 * hour) return cli_format("%.0f min", seconds / minute);
    if (seconds < 2 * day) return cli_format("%.1f hours", seconds / hour);
    return cli_format("%.0f days", seconds / day);
}

const char *cli_bytes_text(double bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < CLI_COUNT(units); unit++) bytes /= 1024;
    return cli_format("%.*f %s", unit > 0 && bytes < 100, bytes, units[unit]);
}

double cli_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
