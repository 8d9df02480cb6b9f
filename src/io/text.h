/* What the two text formats share: each turns lines into rows of the reader's store. */
#ifndef PHI_IO_TEXT_H
#define PHI_IO_TEXT_H

#include "io/number.h"
#include "io/reader.h"

#include <float.h>
#include <math.h>

typedef struct phi_table phi_table;
typedef struct phi_chunk phi_chunk;

typedef struct phi_text {
    phi_lines lines;
    phi_line_place first_row; /* of this shard */
    int64_t max_rows;
    phi_table *table;                       /* NULL for LIBSVM text */
    phi_bytes sorted;                       /* a LIBSVM row whose indices are out of order */
    bool numbered_rows, checks_row_numbers; /* of a kernel matrix in LIBSVM text */
    int64_t batch_start;                    /* the offset of the batch's text */
    int threads;
    phi_chunk *chunks; /* one for each thread, once they are needed */
} phi_text;

/* How much of a file is looked at to tell how it is written. */
enum { PHI_SAMPLE_LINES = 100, PHI_SAMPLE_BYTES = 4 << 20 };

/* Each _open leaves the lines at the first row. Each _read_row reads the next row and counts it in
 * pass.records, or sets `ended`. Unless it is dropped, it is stored and counted in batch_rows. */

phi_status phi_libsvm_detect(const phi_reader *reader, phi_lines *lines, bool *is_libsvm);
phi_status phi_libsvm_open(phi_reader *reader, phi_text *text);
phi_status phi_libsvm_read_row(phi_reader *reader, phi_text *text);

phi_status phi_table_open(phi_reader *reader, phi_text *text);
phi_status phi_table_read_row(phi_reader *reader, phi_table *table);
/* Whether the table is sure to be refused. NULL is not. */
bool phi_table_has_problems(const phi_table *table);
/* Refuse the rows so far if the first or last line may not be data, or a column needs a decision.
 * What hangs on other shards waits for phi_table_check_columns, once they have agreed. */
phi_status phi_table_check_rows(const phi_reader *reader, phi_table *table);
phi_status phi_table_check_columns(const phi_reader *reader, phi_table *table);
/* Pass over records until the next line starts at `offset` or later. */
phi_status phi_table_skip_to(phi_table *table, int64_t offset);
void phi_table_close(phi_table *table);

static inline phi_status phi_text_read_row(phi_reader *reader, phi_text *text)
{
    return text->table ? phi_table_read_row(reader, text->table)
                       : phi_libsvm_read_row(reader, text);
}

/* The values that the batch would have as CSR. */
int64_t phi_sparse_values(const phi_reader *reader);
/* Add rows to the batch until they end, pass `budget` bytes, or reach the offset `end`. */
phi_status phi_read_serially(phi_reader *reader, int64_t budget, int64_t end);
/* The same for the next block of text, on several threads. */
phi_status phi_read_block(phi_reader *reader, phi_text *text, int64_t budget);
int phi_parsing_threads(const phi_reader_options *options);
void phi_free_chunks(phi_text *text);

static inline bool phi_type_holds(phi_type type, double value)
{
    const double rounds_past_float = 0x1.ffffffp127;
    return type == PHI_F64 ? fabs(value) <= DBL_MAX : fabs(value) < rounds_past_float;
}

static inline const char *phi_too_large_for(phi_type type)
{
    return type == PHI_F64 ? "is too large for float64" : "is too large for float32";
}

static inline phi_option phi_option_for_range(phi_type type)
{
    return type == PHI_F64 ? PHI_OPTION_NONE : PHI_OPTION_TYPE;
}

#endif
