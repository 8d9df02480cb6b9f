/* A delimited table.
 *
 *   table_layout.c    its delimiter, title and header
 *   table_columns.c   what each column is for
 *   table_types.c     whether a column holds numbers or words, and the decimal mark
 *   table.c           its rows
 *   table_checks.c    lines that parse, but may not be data
 *   table_problems.c  the report of the columns that need a decision */
#ifndef PHI_IO_TABLE_H
#define PHI_IO_TABLE_H

#include "io/cells.h"
#include "io/records.h"
#include "io/text.h"

typedef enum phi_column_role {
    PHI_ROLE_UNASSIGNED = 0,
    PHI_ROLE_FEATURE,
    PHI_ROLE_TARGET,
    PHI_ROLE_WEIGHT,
    PHI_ROLE_IGNORED,
    PHI_ROLE_BLANK /* left by a stray delimiter: it must stay empty */
} phi_column_role;

/* Why a cell cannot be read, and the options that would help. */
typedef struct phi_cell_fault {
    const char *cause; /* follows the quoted cell */
    phi_option option, alternative;
} phi_cell_fault;

/* The cells of one column that share a problem, which is described by the first. */
typedef struct phi_bad_cells {
    phi_cell_fault fault;
    phi_excerpt text;
    int64_t line, last_line, count;
} phi_bad_cells;

typedef struct phi_table_column {
    const char *name;
    int64_t position; /* among the features, or the targets */
    phi_column_role role;
    phi_column_kind kind; /* how a cell is parsed; word labels are PHI_COLUMN_CATEGORIES */
    bool kept, unnamed;
    bool verbatim;     /* an option says that its cells are words, to be taken as they are */
    char decimal_mark; /* that one of its numbers proves, or 0 */
    bool has_point;    /* in a number such as 1.234, which makes a decimal point likely */
    int32_t number_cells, word_cells, boolean_cells; /* in the sample */
    phi_bad_cells *missing, *unreadable;             /* or NULL */
} phi_table_column;

struct phi_table {
    phi_records records;
    bool has_header;
    bool header_guessed;    /* from its text alone: no option or model names any of its cells */
    int64_t top_line;       /* of the header, or else of the first row */
    int64_t width;          /* 0 for a file with nothing in it */
    int64_t required_cells; /* up to the last column that is not blank */
    phi_table_column *columns;
    int64_t *kept; /* the number, from 0, of each of the reader's kept columns */

    char decimal_mark;       /* 0 until a number shows it */
    int64_t column_to_scan;  /* the current record needs a look ahead for this column; else -1 */
    phi_line_place scan_end; /* the look ahead has covered the rows up to here, */
    int64_t scanned_rows;    /* which are so many, */
    bool scanned_all;        /* and there are no more */

    /* This is a thread's copy. Where a row would change anything that the copies share, it gives
     * PHI_CANCELLED, and the row is left to the original. */
    bool read_only;
    phi_bytes word; /* the current cell, as a C string */

    bool has_problems;
    bool has_row_numbers;    /* the first column has no heading */
    int64_t line_past_limit; /* where the categories passed their limit; else 0 */

    int64_t rows_of_first_label;
    int64_t summed_column; /* the first feature of numbers, in which totals are sought; or -1 */
    double sum, last_term; /* of that column, over this pass */
    int64_t totals_line;   /* of the latest row, if it looks like a spreadsheet's totals; else 0 */
};

static inline bool phi_column_is_read(const phi_table_column *column)
{
    return column->role >= PHI_ROLE_FEATURE && column->role <= PHI_ROLE_WEIGHT;
}

/* The words of a column whose kind is PHI_COLUMN_CATEGORIES. */
static inline const phi_words *phi_column_words(const phi_reader *reader,
                                                const phi_table_column *column)
{
    return column->role == PHI_ROLE_TARGET ? &reader->label_words
                                           : reader->encoder.features[column->position].words;
}

/* Find the delimiter, pass over a title, read the header if there is one, and name the columns.
 * Leaves the lines at the first row. */
phi_status phi_table_find_layout(phi_reader *reader, phi_table *table);

/* Give every column its role, and the reader its shape and names. */
phi_status phi_table_assign_columns(phi_reader *reader, phi_table *table);

/* Give every column its kind, from the model or the first rows, and look for the decimal mark. */
phi_status phi_table_find_types(phi_reader *reader, phi_table *table);
/* Look ahead for what column_to_scan needs: the table's decimal mark, or else a number of its own
 * that proves it. Leaves the lines at `record`, which is the current one's start. */
phi_status phi_table_find_mark(phi_reader *reader, phi_table *table, phi_line_place record);
/* Whether a column's own numbers, or an option, show that the table's decimal mark is its own. */
bool phi_column_confirms_mark(const phi_reader *reader, const phi_table *table, int64_t column);

/* Add the current record's term to the sum of the rows, and note if it looks like their total. */
void phi_table_watch_totals(phi_table *table, int64_t rows_above, double term);

/* Note that a cell of the current record is missing, or is unreadable. Reading goes on, so that one
 * report covers every column. */
phi_status phi_table_note_missing(phi_reader *reader, phi_table *table, int64_t column);
phi_status phi_table_note_unreadable(phi_reader *reader, phi_table *table, int64_t column,
                                     phi_cell_fault fault);
/* Refuse the table if any column needs a decision. */
phi_status phi_table_report_problems(const phi_reader *reader, phi_table *table);
/* Refuse at once the cell in this line and column, counted from 0. */
phi_status phi_table_refuse_at(phi_table *table, int64_t line, int64_t column, const char *cause);

/* A column with no heading is called this, and then its number. */
#define PHI_UNNAMED_PREFIX "column "

/* Whether the columns of the reader's model came from a header. */
bool phi_model_has_headings(const phi_reader *reader);

#endif
