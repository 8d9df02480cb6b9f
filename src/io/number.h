/* Decimal numbers in text, correctly rounded and read alike in every locale. */
#ifndef PHI_IO_NUMBER_H
#define PHI_IO_NUMBER_H

#include "io/slice.h"

/* Read the number that `text` starts with: an optional sign, digits with at most one decimal
 * `mark`, and an optional exponent. One too large for float64 gives an infinity.
 * Returns where it ends, or NULL if there is none. */
const char *phi_scan_number(phi_slice text, char mark, double *value);

/* Whether all of `text` is a number. */
static inline bool phi_parse_number(phi_slice text, char mark, double *value)
{
    return phi_scan_number(text, mark, value) == text.end;
}

/* Whether all of `text` is a number, under either decimal mark. */
static inline bool phi_looks_numeric(phi_slice text)
{
    double value;
    return phi_parse_number(text, '.', &value) || phi_parse_number(text, ',', &value);
}

/* Above every limit, and the most that phi_scan_count gives. */
#define PHI_HUGE_COUNT INT64_C(100000000000000000)

/* Read the digits that `text` starts with. Returns where they end: at its start if it has none. */
static inline const char *phi_scan_count(phi_slice text, int64_t *count)
{
    int64_t value = 0;
    const char *at = text.begin;
    for (; at < text.end && phi_is_digit(*at); at++) {
        value = value * 10 + (*at - '0');
        if (value > PHI_HUGE_COUNT) value = PHI_HUGE_COUNT;
    }
    *count = value;
    return at;
}

/* Whether `text` is digits and nothing else. */
static inline bool phi_parse_count(phi_slice text, int64_t *count)
{
    return phi_scan_count(text, count) == text.end && !phi_slice_is_empty(text);
}

#endif
