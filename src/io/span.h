/* Pieces of text, looked at without regard to the locale. */
#ifndef PHI_IO_SPAN_H
#define PHI_IO_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct phi_span {
    const char *begin, *end;
} phi_span;

static inline phi_span phi_span_of(const char *text)
{
    return (phi_span){text, text + strlen(text)};
}

static inline int64_t phi_span_length(phi_span span)
{
    return span.end - span.begin;
}

static inline bool phi_span_is_empty(phi_span span)
{
    return span.begin == span.end;
}

static inline bool phi_span_starts_with(phi_span span, const char *prefix)
{
    const size_t length = strlen(prefix);
    return (size_t)phi_span_length(span) >= length && memcmp(span.begin, prefix, length) == 0;
}

static inline bool phi_span_equals(phi_span span, const char *text)
{
    return (size_t)phi_span_length(span) == strlen(text) && phi_span_starts_with(span, text);
}

/* The first `character`, or NULL. */
static inline const char *phi_span_find(phi_span span, char character)
{
    return memchr(span.begin, character, (size_t)phi_span_length(span));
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

static inline phi_span phi_trimmed(phi_span span)
{
    span.begin = phi_skip_blanks(span.begin, span.end);
    while (span.end > span.begin && phi_is_blank(span.end[-1])) span.end--;
    return span;
}

/* Take the next run of characters other than blanks from `rest`; it is empty at the end. */
static inline phi_span phi_take_word(phi_span *rest)
{
    phi_span word = {phi_skip_blanks(rest->begin, rest->end), NULL};
    for (word.end = word.begin; word.end < rest->end && !phi_is_blank(*word.end);) word.end++;
    rest->begin = word.end;
    return word;
}

/* Take the next item from a list with commas; `rest` has a NULL beginning after the last. */
static inline phi_span phi_take_item(phi_span *rest)
{
    const char *comma = phi_span_find(*rest, ',');
    const phi_span item = {rest->begin, comma ? comma : rest->end};
    rest->begin = comma ? comma + 1 : NULL;
    return phi_trimmed(item);
}

bool phi_is_utf8(phi_span span);

/* The start of some text, safe to quote in a message. */
typedef struct phi_excerpt {
    char text[64];
} phi_excerpt;

phi_excerpt phi_excerpt_of(phi_span span);

#endif
