#include "io/cells.h"

#include "io/number.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* ---- Words that stand for numbers ------------------------------------------------------------ */

static int ascii_lower(char character)
{
    return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : (unsigned char)character;
}

/* Whether `text` is the start of `lower`, in any case. */
static bool abbreviates(phi_slice text, const char *lower)
{
    for (; text.begin < text.end; text.begin++)
        if (ascii_lower(*text.begin) != *lower++) return false;
    return true;
}

bool phi_equals_in_any_case(phi_slice text, const char *lower)
{
    return (size_t)phi_slice_length(text) == strlen(lower) && abbreviates(text, lower);
}

bool phi_is_missing_marker(phi_slice cell)
{
    static const char *const markers[] = {"NA",  "N/A",   "n/a",     "#N/A",    "<NA>", "NaN",
                                          "nan", "NAN",   "-nan",    "NULL",    "null", "\\N",
                                          "?",   "#NUM!", "#DIV/0!", "#VALUE!", "#REF!"};
    if (phi_slice_is_empty(cell) || phi_is_digit(cell.end[-1])) return false;
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (*cell.begin == *markers[i] && phi_slice_equals(cell, markers[i])) return true;
    return false;
}

bool phi_is_missing_number(phi_slice cell)
{
    return phi_slice_is_empty(cell) || phi_is_missing_marker(cell) ||
           phi_slice_equals(cell, "None") || phi_slice_equals(cell, ".");
}

bool phi_spells_infinity(phi_slice cell)
{
    cell.begin += phi_slice_starts_with(cell, "-") || phi_slice_starts_with(cell, "+");
    return phi_slice_equals(cell, "inf") || phi_slice_equals(cell, "Inf") ||
           phi_slice_equals(cell, "Infinity");
}

int phi_truth_of(phi_slice cell)
{
    if (phi_equals_in_any_case(cell, "true") || phi_equals_in_any_case(cell, "yes")) return 1;
    return phi_equals_in_any_case(cell, "false") || phi_equals_in_any_case(cell, "no") ? 0 : -1;
}

/* ---- Thousands separators -------------------------------------------------------------------- */

enum { GROUP_DIGITS = 3, LONGEST_GROUPED_NUMBER = 128 };

static phi_slice take_digits(phi_slice *rest)
{
    const char *begin = rest->begin;
    while (rest->begin < rest->end && phi_is_digit(*rest->begin)) rest->begin++;
    return (phi_slice){begin, rest->begin};
}

/* Take `prefix` from the start of `rest`, if it is there. */
static bool take(phi_slice *rest, const char *prefix)
{
    const bool found = phi_slice_starts_with(*rest, prefix);
    if (found) rest->begin += strlen(prefix);
    return found;
}

static void take_sign(phi_slice *rest)
{
    if (!take(rest, "-") && !take(rest, "+")) take(rest, "\u2212");
}

static const char *separator_at(phi_slice rest, char decimal_mark)
{
    static const char *const separators[] = {",",      ".",      " ", "\u00A0",
                                             "\u202F", "\u2009", "'", "\u2019"};
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (*separators[i] != decimal_mark && phi_slice_starts_with(rest, separators[i]))
            return separators[i];
    return NULL;
}

static char *append(char *to, phi_slice text)
{
    return mempcpy(to, text.begin, (size_t)phi_slice_length(text));
}

/* Groups have three digits. In India all but the last have two. */
bool phi_parse_grouped(phi_slice cell, char decimal_mark, double *value)
{
    if (phi_parse_number(cell, decimal_mark, value)) return true;
    phi_slice rest = cell;
    take_sign(&rest);
    phi_slice group = take_digits(&rest);
    const char *separator = separator_at(rest, decimal_mark);
    if (!separator || phi_slice_is_empty(group) || phi_slice_length(group) > GROUP_DIGITS ||
        *group.begin == '0' || phi_slice_length(cell) > LONGEST_GROUPED_NUMBER)
        return false;

    char plain[LONGEST_GROUPED_NUMBER];
    char *end = append(plain, (phi_slice){cell.begin, group.end});
    while (take(&rest, separator)) {
        group = take_digits(&rest);
        const bool indian = *separator == ',' && phi_slice_length(group) == GROUP_DIGITS - 1 &&
                            phi_slice_starts_with(rest, separator);
        if (phi_slice_length(group) != GROUP_DIGITS && !indian) return false;
        end = append(end, group);
    }
    end = append(end, rest);
    return phi_parse_number((phi_slice){plain, end}, decimal_mark, value);
}

int phi_marks_allowed(phi_slice cell)
{
    double value;
    return PHI_UNDER_POINT * phi_parse_grouped(cell, '.', &value) +
           PHI_UNDER_COMMA * phi_parse_grouped(cell, ',', &value);
}

/* ---- Words that are no categories ------------------------------------------------------------ */

static bool is_letter(char character)
{
    return ascii_lower(character) >= 'a' && ascii_lower(character) <= 'z';
}

static bool names_month(phi_slice word)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (size_t i = 0; phi_slice_length(word) >= 3 && i < COUNT_OF(months); i++)
        if (abbreviates(word, months[i])) return true;
    return false;
}

static bool has_month_and_digit(phi_slice cell)
{
    bool month = false, digit = false;
    while (cell.begin < cell.end) {
        phi_slice word = {cell.begin, cell.begin};
        while (word.end < cell.end && is_letter(*word.end)) word.end++;
        month |= names_month(word);
        digit |= phi_is_digit(*cell.begin);
        cell.begin = word.end + phi_slice_is_empty(word);
    }
    return month && digit;
}

static bool starts_with_numeric_date(phi_slice rest)
{
    enum { YEAR_DIGITS = 4 };
    const int64_t first = phi_slice_length(take_digits(&rest));
    if (first == 0 || first == 3 || first > YEAR_DIGITS || phi_slice_is_empty(rest)) return false;
    if (first == YEAR_DIGITS && phi_slice_starts_with(rest, "\u5E74")) return true;
    const char separator[] = {*rest.begin++, '\0'};
    const int64_t second = phi_slice_length(take_digits(&rest));
    if (!strchr("-/.:", *separator) || second == 0) return false;
    if (second == YEAR_DIGITS) return first <= 2 && *separator == '/';
    if (second > 2) return false;
    if (first == YEAR_DIGITS || (*separator == ':' && second == 2)) return true;
    return take(&rest, separator) && phi_slice_length(take_digits(&rest)) >= 2;
}

bool phi_is_date(phi_slice cell)
{
    enum { LONGEST_DATE = 64 };
    return phi_slice_length(cell) <= LONGEST_DATE &&
           (starts_with_numeric_date(cell) || has_month_and_digit(cell));
}

static bool take_unit_sign(phi_slice *rest)
{
    static const char *const signs[] = {"%", "$", "\u20AC", "\u00A3", "\u00A5", "\u20B9"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (take(rest, signs[i])) return true;
    return false;
}

phi_unit phi_unit_of(phi_slice cell)
{
    const bool bracketed = take(&cell, "("); /* as accounts write negative numbers */
    take_sign(&cell);
    const bool leading_sign = take_unit_sign(&cell);
    phi_slice number = {phi_skip_blanks(cell.begin, cell.end), cell.end};
    while (number.end > number.begin && !phi_is_digit(number.end[-1])) number.end--;
    if (!phi_is_number(number)) return PHI_UNIT_NONE;

    phi_slice rest = {number.end, cell.end};
    const bool spaced = take(&rest, " ") || take(&rest, "\u00A0") || take(&rest, "\u202F");
    if (bracketed || leading_sign || take_unit_sign(&rest)) return PHI_UNIT_SIGN;
    int64_t whole; /* "12A" is more often a code than an amount */
    return spaced || !phi_parse_count(number, &whole) ? PHI_UNIT_WORD : PHI_UNIT_NONE;
}

/* ---- Case ------------------------------------------------------------------------------------ */

/* The next character of UTF-8 text. One of four bytes, or a malformed one, goes byte by byte. */
static int take_character(const char **text)
{
    const unsigned char *bytes = (const unsigned char *)*text;
    const int length = bytes[0] >> 5 == 0x6 ? 2 : bytes[0] >> 4 == 0xE ? 3 : 1;
    int code = length == 1 ? bytes[0] : bytes[0] & (0x7F >> length), taken = 1;
    for (; taken < length && bytes[taken] >> 6 == 0x2; taken++)
        code = code << 6 | (bytes[taken] & 0x3F);
    *text += taken;
    return length == 1 && code >= 0x80 ? 0x10000 + code : code;
}

/* A small letter and the combining accent after it, as macOS writes them, become one of Latin-1. */
static int compose(int letter, const char **text)
{
    /* For U+00E0 to U+00FF. The accents are U+0300 to U+0327, whose UTF-8 is CC and these. */
    static const char letters[] = "aaaaaa?ceeeeiiii?nooooo??uuuuy?y";
    static const char accents[] = "\x80\x81\x82\x83\x88\x8A?\xA7\x80\x81\x82\x88\x80\x81\x82\x88"
                                  "?\x83\x80\x81\x82\x83\x88??\x80\x81\x82\x88\x81?\x88";
    for (int i = 0; **text == '\xCC' && letters[i]; i++) {
        if (letters[i] != letter || accents[i] != (*text)[1]) continue;
        *text += 2;
        return 0xE0 + i;
    }
    return letter;
}

/* The C library's folding depends on the locale. */
static int take_folded(const char **text)
{
    int code = take_character(text);
    if (code >= 0xFF01 && code <= 0xFF5E) code -= 0xFF01 - '!'; /* full-width ASCII */
    if (code == ' ' || code == 0xA0) {
        while (**text == ' ') (*text)++;
        return ' ';
    }
    if (code == 0) return 0;
    if (code < 0x80) return compose(ascii_lower((char)code), text);
    if (code >= 0x400 && code <= 0x40F) return code + 0x50;
    const bool capital = (code >= 0xC0 && code <= 0xDE && code != 0xD7) ||
                         (code >= 0x391 && code <= 0x3A9) || (code >= 0x410 && code <= 0x42F);
    return capital ? code + 0x20 : code;
}

int phi_compare_folded(const char *a, const char *b)
{
    for (;;) {
        const int left = take_folded(&a), right = take_folded(&b);
        if (left != right || left == 0) return left - right;
    }
}
