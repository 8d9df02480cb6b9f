/* Aligned text on standard output. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "pool.h"

typedef struct cli_table {
    const char *alignment; /* an 'l' or an 'r' for each column */
    const char **cells;
    size_t count;
} cli_table;

/* Add the next cell: they fill the table row by row, headings first. */
CLI_PRINTF(2, 3) void cli_table_cell(cli_table *table, const char *format, ...);
void cli_table_text(cli_table *table, const char *text);
/* Six digits, or "-" for NaN. */
void cli_table_number(cli_table *table, double value);
void cli_table_print(const cli_table *table);

/* A line of a summary: a short name in the margin, then its value. */
CLI_PRINTF(2, 3) void cli_field(const char *name, const char *format, ...);

#endif
