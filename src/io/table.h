/* A delimited table: how it is written (table_layout.c), what each column is for
 * (table_columns.c), its rows (table.c), and what is in doubt about them (table_doubts.c). */
#ifndef PHI_IO_TABLE_H
#define PHI_IO_TABLE_H

#include "io/records.h"
#include "io/text.h"

typedef enum phi_column_role {
    PHI_COLUMN_UNASSIGNED = 0,
    PHI_COLUMN_FEATURE,
    PHI_COLUMN_TARGET,
    PHI_COLUMN_WEIGHT,
    PHI_COLUMN_IGNORED,
    PHI_COLUMN_BLANK /* left by a stray delimiter: it must stay empty */
} phi_column_role;

typedef struct phi_table_column {
    const char *name;
    phi_column_role role;
    bool kept, unnamed;
    int64_t position; /* among the features, or the targets */
} phi_table_column;

/* The first number whose mark could also separate thousands, as in 1,234. */
typedef struct phi_doubtful_number {
    int64_t line, column; /* line is 0 if there is none */
    phi_excerpt text;
} phi_doubtful_number;

struct phi_table {
    phi_records records;
    bool has_header;
    int64_t top_line;       /* of the header, or else of the first row */
    int64_t width;          /* 0 for a file with nothing in it */
    int64_t required_cells; /* up to the last column that is not blank */
    phi_table_column *columns;
    int64_t *kept; /* the number, from 0, of each of the reader's kept columns */

    phi_targets target_kind;
    char decimal_mark; /* 0 until a number has one */
    bool mark_certain;
    phi_doubtful_number doubt;
    int64_t rows_of_first_label;
    double first_feature_sum, last_first_feature; /* over this pass */
    int64_t totals_line; /* of the latest row, if it looks like a spreadsheet's totals; else 0 */
};

/* Find the delimiter, pass over a title, read the header if there is one, and name the columns.
 * Leaves the lines at the first row. */
phi_status phi_table_find_layout(phi_reader *reader, phi_table *table);

/* Give every column its role, and the reader its shape and names. */
phi_status phi_table_assign_columns(phi_reader *reader, phi_table *table);

/* Blame the cell in this line and column, counted from 0. */
phi_status phi_table_refuse_at(phi_table *table, int64_t line, int64_t column, const char *cause);

bool phi_marks_missing_value(phi_span cell);
bool phi_spells_infinity(phi_span cell);

/* These two look at the current record. */
void phi_table_learn_mark(phi_table *table, int64_t column);
void phi_table_watch_totals(phi_table *table, int64_t rows_above, double first_feature);

/* A column with no heading is called this, and then its number. */
#define PHI_UNNAMED_PREFIX "column "

/* Whether a model's columns came from a header. */
bool phi_model_has_headings(const phi_model *model);

#endif
