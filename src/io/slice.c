#include "io/slice.h"

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static const char *skip_ascii(const char *at, const char *end)
{
    const uint64_t high_bits = UINT64_C(0x8080808080808080);
    for (uint64_t word; end - at >= (int)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        if (word & high_bits) break;
    }
    while (at < end && (unsigned char)*at < 0x80) at++;
    return at;
}

/* The length of the character of several bytes at `at`, or 0 if it is malformed. */
static int character_length(const char *at, const char *end)
{
    static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char lead = (unsigned char)*at;
    if (lead < 0xC0 || lead >= 0xF8) return 0;
    const int length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    if (end - at < length) return 0;

    uint32_t code = lead & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if (!is_continuation(at[i])) return 0;
        code = code << 6 | ((unsigned char)at[i] & 0x3FU);
    }
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= least_of_length[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

bool phi_is_utf8(phi_slice slice)
{
    for (const char *at = skip_ascii(slice.begin, slice.end); at < slice.end;) {
        const int length = character_length(at, slice.end);
        if (length == 0) return false;
        at = skip_ascii(at + length, slice.end);
    }
    return true;
}

phi_excerpt phi_excerpt_of(phi_slice slice)
{
    static const char ellipsis[] = "...";
    phi_excerpt excerpt = {{0}};
    const int64_t room = sizeof excerpt.text - sizeof ellipsis;
    int64_t length = phi_slice_length(slice);
    if (length > room) {
        for (length = room; length > 0 && is_continuation(slice.begin[length]);) length--;
        memcpy(excerpt.text + length, ellipsis, sizeof ellipsis);
    }
    const bool valid = phi_is_utf8((phi_slice){slice.begin, slice.begin + length});
    for (int64_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)slice.begin[i];
        const bool printable = byte >= ' ' && (byte < 0x7F || (byte > 0x7F && valid));
        excerpt.text[i] = (char)(printable ? byte : byte == '\t' ? ' ' : '?');
    }
    return excerpt;
}
