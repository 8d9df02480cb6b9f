/* NumPy's .npy files: a header that is a Python dictionary, and then the elements. */
#ifndef PHI_IO_NPY_H
#define PHI_IO_NPY_H

#include "io/input.h"

#define PHI_NPY_SIGNATURE "\x93NUMPY"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as little-endian");

typedef struct phi_npy_header {
    int64_t rows, columns; /* an array of one dimension is one column */
    int64_t data_offset;
    char kind; /* NumPy's letter: f, i, u or b */
    int element_bytes;
    bool big_endian, by_columns;
} phi_npy_header;

/* Read and check a header, and where possible the file's length against it. */
phi_status phi_npy_read_header(phi_input *input, phi_npy_header *header);
/* After a read from a pipe or gzip data that may have taken the last element: check what follows,
 * which is gzip's checksum and may be another array. */
phi_status phi_npy_check_sequel(phi_input *input, const phi_npy_header *header);

/* Whether the elements are stored just as `type` is in memory. */
bool phi_npy_is_native(const phi_npy_header *header, phi_type type);

/* Append `count` stored elements to `values`, as `type`. */
phi_status phi_npy_convert(const phi_npy_header *header, const char *elements, int64_t count,
                           phi_type type, phi_bytes *values);

#endif
