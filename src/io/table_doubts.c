/* Tables that parse, but may not mean what they would be read as. */
#include "io/table.h"

#include <stdio.h>

enum { THOUSANDS_DIGITS = 3 };

/* ---- Words that stand for numbers ------------------------------------------------------------ */

bool phi_marks_missing_value(phi_span cell)
{
    static const char *const marks[] = {"NA",    "N/A",     "n/a",     "#N/A", "NaN",
                                        "nan",   "NULL",    "null",    "None", "?",
                                        "#NUM!", "#DIV/0!", "#VALUE!", "#REF!"};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (phi_span_equals(cell, marks[i])) return true;
    return false;
}

bool phi_spells_infinity(phi_span cell)
{
    cell.begin += phi_span_starts_with(cell, "-") || phi_span_starts_with(cell, "+");
    return phi_span_equals(cell, "inf") || phi_span_equals(cell, "Inf") ||
           phi_span_equals(cell, "Infinity");
}

/* ---- The decimal mark ------------------------------------------------------------------------ */

static const char *find_mark(phi_span cell)
{
    for (const char *at = cell.begin; at < cell.end; at++)
        if (*at == '.' || *at == ',') return at;
    return NULL;
}

/* Points separate thousands only where decimals take commas, and such tables use semicolons. */
static bool could_separate_thousands(const phi_table *table, phi_span cell, const char *mark)
{
    if (*mark == '.' && table->records.delimiter != ';') return false;
    int64_t number;
    const phi_span before = {cell.begin + (*cell.begin == '-' || *cell.begin == '+'), mark};
    const phi_span after = {mark + 1, cell.end};
    return phi_parse_count(before, &number) && *before.begin != '0' &&
           phi_span_length(before) <= THOUSANDS_DIGITS && phi_parse_count(after, &number) &&
           phi_span_length(after) == THOUSANDS_DIGITS;
}

/* The first mark in a number is the table's. It is in doubt until some number rules out that it
 * separates thousands. */
void phi_table_learn_mark(phi_table *table, int64_t column)
{
    const phi_span cell = table->records.cells[column];
    const char *mark = find_mark(cell);
    if (!mark || !phi_looks_numeric(cell)) return;
    if (!table->decimal_mark) {
        table->decimal_mark = *mark;
        table->doubt = (phi_doubtful_number){table->records.line, column, phi_excerpt_of(cell)};
    }
    table->mark_certain =
        *mark == table->decimal_mark && !could_separate_thousands(table, cell, mark);
}

static phi_status check_mark(phi_table *table)
{
    if (table->mark_certain || !table->decimal_mark) return PHI_OK;
    char cause[PHI_MESSAGE_BYTES];
    snprintf(cause, sizeof cause,
             "the mark in \"%s\" could start the decimals or separate thousands; if it starts the "
             "decimals say --decimal '%c', and if not, save the numbers without it",
             table->doubt.text.text, table->decimal_mark);
    return phi_table_refuse_at(table, table->doubt.line, table->doubt.column, cause);
}

/* ---- Rows that are not data ------------------------------------------------------------------ */

static bool says_total(phi_span cell)
{
    static const char *const words[] = {"Total", "total", "TOTAL", "Sum", "SUM"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (memmem(cell.begin, (size_t)phi_span_length(cell), words[i], strlen(words[i])))
            return true;
    return false;
}

void phi_table_watch_totals(phi_table *table, int64_t rows_above, double first_feature)
{
    const double sum = rows_above > 0 ? table->first_feature_sum : 0;
    table->first_feature_sum = sum + first_feature;
    table->last_first_feature = first_feature;
    table->totals_line = 0;
    if (rows_above < 2 || !(fabs(first_feature - sum) < PHI_TOTALS_ROUNDING * fabs(sum))) return;
    const phi_records *records = &table->records;
    for (int64_t i = 0; i < phi_min(records->count, table->width); i++)
        if (table->columns[i].role != PHI_COLUMN_TARGET && says_total(records->cells[i]))
            table->totals_line = records->line;
}

static phi_status check_last_row(const phi_reader *reader, phi_table *table)
{
    if (table->totals_line == 0) return PHI_OK;
    return phi_line_fail(table->records.lines, table->totals_line,
                         ": this is the total of the rows above it; remove the line, or stop "
                         "before it with --max-rows %" PRId64,
                         reader->next_row + reader->batch_rows - 1);
}

/* A header such as "400,410,420,species" reads as a row, whose label no other row has. */
static bool has_lone_first_label(const phi_reader *reader, const phi_table *table)
{
    const bool guessed = reader->options.header == PHI_HEADER_AUTO && !table->has_header;
    return guessed && !reader->words.classes && table->rows_of_first_label == 1;
}

static phi_status check_first_label(const phi_reader *reader, phi_table *table)
{
    const int64_t rows = reader->next_row + reader->batch_rows;
    const int64_t words = phi_words_count(&reader->words), rows_for_a_word = 3;
    if (reader->in_part || !has_lone_first_label(reader, table) || rows < rows_for_a_word * words)
        return PHI_OK;
    return phi_line_fail(table->records.lines, table->top_line,
                         ": no other row has this label, so the line could be headings or data; "
                         "say which with --header or --no-header");
}

phi_status phi_table_check_doubts(const phi_reader *reader, phi_table *table)
{
    if (reader->in_part && reader->options.gather) return PHI_OK; /* the parts judge together */
    PHI_TRY(check_mark(table));
    if (!reader->ended) return PHI_OK;
    PHI_TRY(check_first_label(reader, table));
    return check_last_row(reader, table);
}

phi_evidence phi_part_evidence(const phi_reader *reader)
{
    if (!reader->in_part || reader->whole_first || reader->contents.format != PHI_FORMAT_CSV)
        return (phi_evidence){0};
    const phi_table *table = ((const phi_text *)reader->format_state)->table;
    return (phi_evidence){.cut_in_cell = table->records.cut_in_cell,
                          .decimal_mark = table->decimal_mark,
                          .mark_certain = table->mark_certain,
                          .word_labels = table->rows_of_first_label > 0,
                          .numeric_labels = reader->contents.numeric_labels,
                          .lone_first_label = has_lone_first_label(reader, table),
                          .rows = reader->contents.rows,
                          .first_feature_sum = table->first_feature_sum,
                          .last_first_feature = table->last_first_feature};
}
