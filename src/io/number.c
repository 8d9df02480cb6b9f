/* A number is significand * 10^exponent. Each of three routes rounds exactly once: one operation
 * on exact doubles for short numbers, 128-bit integers up to 19 digits, and strtod for the rest. */
#include "io/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

__extension__ typedef unsigned __int128 uint128;

enum {
    WORD_DIGITS = 19,     /* so many digits always fit in 64 bits */
    EXACT_TENS = 22,      /* the largest power of 10 that a double holds exactly */
    WORD_FIVES = 27,      /* the largest power of 5 that fits in 63 bits */
    DECIDING_DIGITS = 768 /* later digits matter only by not all being zero */
};

static const double powers_of_ten[EXACT_TENS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                     1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                     1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static uint64_t power_of_five(int exponent)
{
    static const uint64_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t high[] = {1, 390625, 152587890625, 59604644775390625};
    return low[exponent % 8] * high[exponent / 8];
}

/* For exponents of normal doubles. */
static double power_of_two(int exponent)
{
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static double round_by_integers(uint64_t significand, int exponent)
{
    const uint64_t fives = power_of_five(abs(exponent));
    if (exponent >= 0) return (double)((uint128)significand * fives) * power_of_two(exponent);

    /* The quotient gets 62 or 63 bits, and its last one records any remainder. */
    const int shift = __builtin_clzll(significand) - __builtin_clzll(fives) + 62;
    const uint128 dividend = (uint128)significand << shift;
    const uint64_t quotient = (uint64_t)(dividend / fives);
    const bool inexact = (uint128)quotient * fives != dividend;
    return (double)(int64_t)(quotient | inexact) * power_of_two(exponent - shift);
}

/* The digits are rewritten with no decimal mark, the one part of strtod that a locale changes. */
static double round_by_library(phi_slice digits, int64_t exponent)
{
    char text[DECIDING_DIGITS + sizeof "1e-9223372036854775808"];
    size_t length = 0;
    bool inexact = false;
    for (const char *at = digits.begin; at < digits.end; at++) {
        if (!phi_is_digit(*at) || (length == 0 && *at == '0')) continue;
        if (length < DECIDING_DIGITS) {
            text[length++] = *at;
        } else {
            inexact |= *at != '0';
            exponent++;
        }
    }
    snprintf(text + length, sizeof text - length, "%de%" PRId64, inexact, exponent - 1);
    return strtod(text, NULL);
}

static bool fits_in_word(phi_slice digits, int64_t count)
{
    for (const char *at = digits.begin; count > WORD_DIGITS; at++) {
        if (*at == '0')
            count--;
        else if (phi_is_digit(*at))
            return false;
    }
    return true;
}

static double round_number(phi_slice digits, int64_t count, uint64_t significand, int64_t exponent)
{
    if (!fits_in_word(digits, count) || llabs(exponent) > WORD_FIVES)
        return round_by_library(digits, exponent);
    if (significand == 0) return 0;
    if (significand > UINT64_C(1) << 53 || llabs(exponent) > EXACT_TENS)
        return round_by_integers(significand, (int)exponent);
    const double exact = (double)(int64_t)significand;
    return exponent < 0 ? exact / powers_of_ten[-exponent] : exact * powers_of_ten[exponent];
}

static inline const char *scan_sign(const char *at, const char *end, bool *negative)
{
    const int first = at < end ? *at : 0;
    *negative = first == '-';
    return at + *negative + (first == '+');
}

/* The significand wraps around past 19 digits, and is then not used. */
static inline const char *scan_digits(const char *at, const char *end, uint64_t *significand)
{
    uint64_t value = *significand;
    for (; at < end && phi_is_digit(*at); at++) value = value * 10 + (uint64_t)(*at - '0');
    *significand = value;
    return at;
}

/* Fractions are long, so they are taken eight digits at a time, each step joining neighbours. */
static inline const char *scan_fraction(const char *at, const char *end, uint64_t *significand)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    for (uint64_t word; end - at >= (int)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word ^= '0' * each_byte;
        if ((word | (word + 6 * each_byte)) & 0xF0 * each_byte) break; /* some byte is above 9 */
        word = (word * 10 + (word >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
        word = (word * 100 + (word >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
        *significand = *significand * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    return scan_digits(at, end, significand);
}

static const char *scan_exponent(const char *at, const char *end, int64_t *exponent)
{
    *exponent = 0;
    if (at == end || (*at != 'e' && *at != 'E')) return at;
    bool negative;
    const char *digits = scan_sign(at + 1, end, &negative);
    const char *after = phi_scan_count((phi_slice){digits, end}, exponent);
    if (negative) *exponent = -*exponent;
    return after == digits ? at : after;
}

const char *phi_scan_number(phi_slice text, char mark, double *value)
{
    static const char minus_sign[] = "\xE2\x88\x92"; /* U+2212, as Nordic locales write it */
    bool negative;
    uint64_t significand = 0;
    phi_slice digits = {scan_sign(text.begin, text.end, &negative), NULL};
    if (phi_slice_starts_with(text, minus_sign)) {
        negative = true;
        digits.begin += strlen(minus_sign);
    }
    digits.end = scan_digits(digits.begin, text.end, &significand);
    const int64_t whole_digits = phi_slice_length(digits);

    int64_t fraction_digits = 0;
    if (digits.end < text.end && *digits.end == mark) {
        const char *fraction = digits.end + 1;
        digits.end = scan_fraction(fraction, text.end, &significand);
        fraction_digits = digits.end - fraction;
    }
    const int64_t count = whole_digits + fraction_digits;
    if (count == 0) return NULL;

    int64_t exponent;
    const char *after = scan_exponent(digits.end, text.end, &exponent);
    const double magnitude = round_number(digits, count, significand, exponent - fraction_digits);
    *value = magnitude * (1 - 2 * negative); /* a branch on the sign would be mispredicted */
    return after;
}
