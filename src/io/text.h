/* What the two text formats share: each turns lines into rows of the reader's store. */
#ifndef PHI_IO_TEXT_H
#define PHI_IO_TEXT_H

#include "io/number.h"
#include "io/reader.h"

#include <float.h>
#include <math.h>

typedef struct phi_table phi_table;

typedef struct phi_text {
    phi_lines lines;
    phi_line_place first_row; /* of this part */
    int64_t max_rows;
    phi_table *table;                       /* NULL for LIBSVM text */
    phi_bytes sorted;                       /* a LIBSVM row whose indices are out of order */
    bool numbered_rows, checks_row_numbers; /* of a kernel matrix in LIBSVM text */
} phi_text;

/* How much of a file is looked at to tell how it is written. */
enum { PHI_SAMPLE_LINES = 100, PHI_SAMPLE_BYTES = 4 << 20 };

/* Each _open leaves the lines at the first row. Each _read_row adds the next row to the store and
 * counts it in batch_rows, or sets `ended`. */

phi_status phi_libsvm_detect(const phi_reader *reader, phi_lines *lines, bool *is_libsvm);
phi_status phi_libsvm_open(phi_reader *reader, phi_text *text);
phi_status phi_libsvm_read_row(phi_reader *reader, phi_text *text);

phi_status phi_table_open(phi_reader *reader, phi_text *text);
phi_status phi_table_read_row(phi_reader *reader, phi_table *table);
/* Refuse the rows so far if they leave the decimal mark, the header or the last row in doubt. */
phi_status phi_table_check_doubts(const phi_reader *reader, phi_table *table);
/* Pass over records until the next line starts at `offset` or later. */
phi_status phi_table_skip_to(phi_table *table, int64_t offset);
void phi_table_close(phi_table *table);

static inline bool phi_type_holds(phi_type type, double value)
{
    const double rounds_past_float = 0x1.ffffffp127;
    return type == PHI_F64 ? fabs(value) <= DBL_MAX : fabs(value) < rounds_past_float;
}

static inline const char *phi_too_large_for(phi_type type)
{
    return type == PHI_F64 ? "is too large for float64"
                           : "is too large for float32; use --precision f64";
}

#endif
