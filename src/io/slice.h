/* Slices of text: views that own nothing, compared without regard to the locale. */
#ifndef PHI_IO_SLICE_H
#define PHI_IO_SLICE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct phi_slice {
    const char *begin, *end;
} phi_slice;

static inline phi_slice phi_slice_of(const char *text)
{
    return (phi_slice){text, text + strlen(text)};
}

static inline int64_t phi_slice_length(phi_slice slice)
{
    return slice.end - slice.begin;
}

static inline bool phi_slice_is_empty(phi_slice slice)
{
    return slice.begin == slice.end;
}

static inline bool phi_slice_starts_with(phi_slice slice, const char *prefix)
{
    const size_t length = strlen(prefix);
    return (size_t)phi_slice_length(slice) >= length && memcmp(slice.begin, prefix, length) == 0;
}

static inline bool phi_slice_equals(phi_slice slice, const char *text)
{
    return (size_t)phi_slice_length(slice) == strlen(text) && phi_slice_starts_with(slice, text);
}

/* The first `character`, or NULL. */
static inline const char *phi_slice_find(phi_slice slice, char character)
{
    return memchr(slice.begin, character, (size_t)phi_slice_length(slice));
}

static inline bool phi_is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static inline bool phi_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline const char *phi_skip_blanks(const char *at, const char *end)
{
    while (at < end && phi_is_blank(*at)) at++;
    return at;
}

static inline phi_slice phi_trimmed(phi_slice slice)
{
    slice.begin = phi_skip_blanks(slice.begin, slice.end);
    while (slice.end > slice.begin && phi_is_blank(slice.end[-1])) slice.end--;
    return slice;
}

/* Take the next run of characters other than blanks from `rest`; it is empty at the end. */
static inline phi_slice phi_take_word(phi_slice *rest)
{
    phi_slice word = {phi_skip_blanks(rest->begin, rest->end), NULL};
    for (word.end = word.begin; word.end < rest->end && !phi_is_blank(*word.end);) word.end++;
    rest->begin = word.end;
    return word;
}

/* Take the next item from a list with commas; `rest` has a NULL beginning after the last. */
static inline phi_slice phi_take_item(phi_slice *rest)
{
    const char *comma = phi_slice_find(*rest, ',');
    const phi_slice item = {rest->begin, comma ? comma : rest->end};
    rest->begin = comma ? comma + 1 : NULL;
    return phi_trimmed(item);
}

bool phi_is_utf8(phi_slice slice);

/* The start of some text, safe to quote in a message. */
typedef struct phi_excerpt {
    char text[64];
} phi_excerpt;

phi_excerpt phi_excerpt_of(phi_slice slice);

#endif
