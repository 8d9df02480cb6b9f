/* The header and the element types of .npy files. */
#include "io/npy.h"

#include "core/views.h"
#include "io/bounds.h"
#include "io/number.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

enum {
    VERSION_OFFSET = sizeof PHI_NPY_SIGNATURE - 1,
    LENGTH_OFFSET = VERSION_OFFSET + 2,
    NEWEST_VERSION = 3,
    GREATEST_GZIP_RATIO = 1032
};

/* ---- The header ------------------------------------------------------------------------------ */

/* Take `token`, after any blanks, from the start of `rest`. */
static bool take(phi_slice *rest, const char *token)
{
    rest->begin = phi_skip_blanks(rest->begin, rest->end);
    if (!phi_slice_starts_with(*rest, token)) return false;
    rest->begin += strlen(token);
    return true;
}

static bool take_string(phi_slice *rest, phi_slice *text)
{
    if (!take(rest, "'") && !take(rest, "\"")) return false;
    *text = (phi_slice){rest->begin, phi_slice_find(*rest, rest->begin[-1])};
    if (text->end) rest->begin = text->end + 1;
    return text->end != NULL;
}

typedef struct dictionary {
    phi_slice descr;
    int64_t shape[2];
    int dimensions;
    bool fortran_order, has_order, has_shape;
} dictionary;

static bool take_shape(phi_slice *rest, dictionary *entries)
{
    if (!take(rest, "(")) return false;
    for (entries->dimensions = 0; !take(rest, ")"); entries->dimensions++) {
        int64_t extent;
        const char *after = phi_scan_count(*rest, &extent);
        if (after == rest->begin) return false;
        rest->begin = after;
        if (entries->dimensions < 2) entries->shape[entries->dimensions] = extent;
        take(rest, "L"); /* as Python 2 wrote long integers */
        take(rest, ",");
    }
    entries->has_shape = true;
    return true;
}

static bool take_entry(phi_slice *rest, dictionary *entries)
{
    phi_slice key;
    if (!take_string(rest, &key) || !take(rest, ":")) return false;
    if (phi_slice_equals(key, "descr")) return take_string(rest, &entries->descr);
    if (phi_slice_equals(key, "shape")) return take_shape(rest, entries);
    entries->has_order = true;
    entries->fortran_order = take(rest, "True");
    return phi_slice_equals(key, "fortran_order") &&
           (entries->fortran_order || take(rest, "False"));
}

static bool parse_dictionary(phi_slice rest, dictionary *entries)
{
    if (!take(&rest, "{")) return false;
    for (; !take(&rest, "}"); take(&rest, ","))
        if (!take_entry(&rest, entries)) return false;
    return entries->descr.begin && entries->has_order && entries->has_shape;
}

static bool parse_element_type(phi_slice descr, phi_npy_header *header)
{
    static const char *const known[] = {"f2", "f4", "f8", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8", "b1"};
    header->big_endian = take(&descr, ">");
    if (!header->big_endian && !take(&descr, "<") && !take(&descr, "|")) take(&descr, "=");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        header->kind = known[i][0];
        header->element_bytes = known[i][1] - '0';
        if (phi_slice_equals(descr, known[i])) return true;
    }
    return false;
}

static phi_status parse_header(const char *name, phi_slice text, phi_npy_header *header)
{
    dictionary entries = {.shape = {1, 1}};
    if (!parse_dictionary(text, &entries))
        return phi_fail(PHI_ERROR_FORMAT, "%s: the .npy header is malformed, or describes records",
                        name);
    if (!parse_element_type(entries.descr, header))
        return phi_fail(PHI_ERROR_FORMAT,
                        "%s holds elements of type \"%s\"; only floats of up to 64 bits, integers "
                        "and booleans are read",
                        name, phi_excerpt_of(entries.descr).text);
    if (entries.dimensions != 1 && entries.dimensions != 2)
        return phi_fail(PHI_ERROR_FORMAT, "%s has %d dimensions; reshape it to rows and columns",
                        name, entries.dimensions);
    header->rows = entries.shape[0];
    header->columns = entries.shape[1];
    header->by_columns = entries.fortran_order && header->columns > 1;
    return PHI_OK;
}

/* Saving several times to one open file leaves arrays one after another. */
static bool starts_array(const phi_input *input, int64_t offset)
{
    char start[sizeof PHI_NPY_SIGNATURE - 1];
    return input->plain && pread(input->descriptor, start, sizeof start, offset) == sizeof start &&
           memcmp(start, PHI_NPY_SIGNATURE, sizeof start) == 0;
}

static phi_status refuse_several_arrays(const phi_input *input)
{
    return phi_fail(PHI_ERROR_FORMAT,
                    "%s holds several arrays, one after another; concatenate and save them as one",
                    input->name);
}

static int64_t end_of_array(const phi_npy_header *header)
{
    return header->data_offset + header->rows * header->columns * header->element_bytes;
}

phi_status phi_npy_check_sequel(phi_input *input, const phi_npy_header *header)
{
    if (input->plain || input->offset < end_of_array(header)) return PHI_OK;
    PHI_TRY(phi_input_look_ahead(input, sizeof PHI_NPY_SIGNATURE));
    const bool more = phi_slice_starts_with(phi_input_ahead(input), PHI_NPY_SIGNATURE);
    return more ? refuse_several_arrays(input) : PHI_OK;
}

static phi_status check_size(const phi_input *input, const phi_npy_header *header)
{
    const int64_t most_cells = INT64_MAX / 4 / (int64_t)sizeof(double);
    if (header->columns == 0) return phi_fail(PHI_ERROR_FORMAT, "%s has no columns", input->name);
    if (header->rows > PHI_MAX_ROWS || header->columns > PHI_MAX_COLUMNS ||
        header->rows > most_cells / header->columns)
        return phi_fail(PHI_ERROR_FORMAT,
                        "%s claims a shape past the limits of %" PRId64 " rows and %d columns",
                        input->name, PHI_MAX_ROWS, PHI_MAX_COLUMNS);

    const int64_t bytes = end_of_array(header);
    if (starts_array(input, bytes)) return refuse_several_arrays(input);
    const int64_t least_stored = input->plain ? bytes : bytes / GREATEST_GZIP_RATIO;
    if (!input->rewindable || least_stored <= input->file_bytes) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT,
                    "%s is cut short: its header claims %" PRId64 " bytes, and it has %" PRId64,
                    input->name, bytes, input->file_bytes);
}

phi_status phi_npy_read_header(phi_input *input, phi_npy_header *header)
{
    uint32_t length = 0;
    PHI_TRY(phi_input_look_ahead(input, LENGTH_OFFSET + sizeof length));
    phi_slice ahead = phi_input_ahead(input);
    if (!phi_slice_starts_with(ahead, PHI_NPY_SIGNATURE) ||
        phi_slice_length(ahead) < LENGTH_OFFSET + (int64_t)sizeof length)
        return phi_fail(PHI_ERROR_FORMAT, "%s is not a .npy file", input->name);
    const int version = (unsigned char)ahead.begin[VERSION_OFFSET];
    if (version < 1 || version > NEWEST_VERSION)
        return phi_fail(PHI_ERROR_FORMAT, "%s is of .npy version %d, which is not known",
                        input->name, version);

    const int length_bytes = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, ahead.begin + LENGTH_OFFSET, (size_t)length_bytes);
    if (length > PHI_MAX_NPY_HEADER_BYTES)
        return phi_fail(PHI_ERROR_FORMAT, "%s claims a header past the limit of %d bytes",
                        input->name, PHI_MAX_NPY_HEADER_BYTES);
    header->data_offset = LENGTH_OFFSET + length_bytes + (int64_t)length;
    PHI_TRY(phi_input_look_ahead(input, header->data_offset));
    ahead = phi_input_ahead(input);
    if (phi_slice_length(ahead) < header->data_offset)
        return phi_fail(PHI_ERROR_FORMAT, "%s is cut short in its header", input->name);

    const char *end = ahead.begin + header->data_offset;
    PHI_TRY(parse_header(input->name, (phi_slice){end - length, end}, header));
    return check_size(input, header);
}

/* ---- Elements -------------------------------------------------------------------------------- */

bool phi_npy_is_native(const phi_npy_header *header, phi_type type)
{
    return header->kind == 'f' && header->element_bytes == phi_type_bytes(type) &&
           !header->big_endian;
}

static double half_value(uint64_t bits)
{
    const int fraction_bits = 10, bias = 15, top_exponent = 31, unit = 1 << fraction_bits;
    const int exponent = (int)(bits >> fraction_bits) & top_exponent;
    const int fraction = (int)bits & (unit - 1);
    double magnitude = ldexp(fraction, 1 - bias - fraction_bits);
    if (exponent > 0) magnitude = ldexp(unit + fraction, exponent - bias - fraction_bits);
    if (exponent == top_exponent) magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static double float_value(uint64_t bits, int bytes)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } stored = {bits};
    if (bytes == sizeof(double)) return stored.wide;
    return bytes == sizeof(float) ? stored.narrow : half_value(bits);
}

static inline double element_value(const phi_npy_header *header, const char *element)
{
    const int spare_bits = 64 - 8 * header->element_bytes;
    uint64_t bits = 0;
    for (int i = 0; i < header->element_bytes; i++)
        bits |= (uint64_t)(unsigned char)element[i] << 8 * i;
    if (header->big_endian) bits = __builtin_bswap64(bits) >> spare_bits;
    switch (header->kind) {
    case 'f': return float_value(bits, header->element_bytes);
    case 'i': return (double)((int64_t)(bits << spare_bits) >> spare_bits);
    case 'u': return (double)bits;
    default: return bits != 0;
    }
}

phi_status phi_npy_convert(const phi_npy_header *header, const char *elements, int64_t count,
                           phi_type type, phi_bytes *values)
{
    PHI_TRY(phi_bytes_reserve(values, count * phi_type_bytes(type)));
    const phi_array added = phi_array_of(PHI_MEMORY_HOST, type, phi_bytes_end(values), count, 1);
    for (int64_t i = 0; i < count; i++)
        phi_set_element(added, i, 0, element_value(header, elements + i * header->element_bytes));
    values->size += count * phi_type_bytes(type);
    return PHI_OK;
}
