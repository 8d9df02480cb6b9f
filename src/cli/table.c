#include "table.h"

#include "text.h"

#include <stdio.h>
#include <string.h>

enum { GUTTER = 2, FIELD_NAME_WIDTH = 10 };

void cli_table_text(cli_table *table, const char *text)
{
    table->cells = cli_grow(table->cells, table->count, sizeof *table->cells);
    table->cells[table->count++] = cli_printable(text);
}

void cli_table_cell(cli_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cli_table_text(table, cli_vformat(format, arguments));
    va_end(arguments);
}

void cli_table_number(cli_table *table, double value)
{
    cli_table_text(table, cli_figure_text(value));
}

static void print_row(const char *const *cells, const char *alignment, const int *widths)
{
    int pending = 0; /* spaces are held back until text follows, so that no line ends in them */
    for (size_t column = 0; alignment[column]; column++) {
        const int padding = widths[column] - cli_text_width(cells[column]);
        if (alignment[column] == 'r') pending += padding;
        if (*cells[column]) {
            printf("%*s%s", pending, "", cells[column]);
            pending = 0;
        }
        pending += GUTTER + (alignment[column] == 'r' ? 0 : padding);
    }
    putchar('\n');
}

void cli_table_print(const cli_table *table)
{
    const size_t columns = strlen(table->alignment);
    int *widths = cli_allocate(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        const int width = cli_text_width(table->cells[i]);
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    for (size_t first = 0; first + columns <= table->count; first += columns)
        print_row(table->cells + first, table->alignment, widths);
}

void cli_field(const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cli_line("%-*s %s", FIELD_NAME_WIDTH, name, cli_vformat(format, arguments));
    va_end(arguments);
}
