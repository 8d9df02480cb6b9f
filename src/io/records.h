/* The records of a delimited table, split into cells. A quoted cell may span lines. */
#ifndef PHI_IO_RECORDS_H
#define PHI_IO_RECORDS_H

#include "io/lines.h"

#include <csv.h>

typedef struct phi_records {
    phi_lines *lines;
    char delimiter;        /* ' ' stands for any run of spaces and tabs */
    bool keeps_empty_rows; /* a line of delimiters alone is a record */

    /* The current record, valid until the next. Blanks around its cells are gone. */
    const phi_slice *cells;
    int64_t count; /* 0 after the last record */
    int64_t line;  /* on which it starts */

    phi_bytes cell_store;
    struct csv_parser parser; /* for records with quotes */
    phi_bytes unquoted;       /* their cells, each with a zero byte after it */
    phi_status parser_status;
    bool parser_finished;
    bool cut_in_cell; /* the lines stopped inside a quoted cell */
} phi_records;

void phi_records_start(phi_records *records, phi_lines *lines);

/* Go to the next record that has something in it. */
phi_status phi_records_next(phi_records *records);

void phi_records_free(phi_records *records);

#endif
