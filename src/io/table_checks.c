/* Lines of a table that parse, but may not be what they were read as: a row of totals, a header
 * that was taken for a row, and a row that was taken for a header. */
#include "io/table.h"

/* ---- Totals ---------------------------------------------------------------------------------- */

static bool says_total(phi_slice cell)
{
    static const char *const words[] = {"Total", "total", "TOTAL", "Sum", "SUM"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (memmem(cell.begin, (size_t)phi_slice_length(cell), words[i], strlen(words[i])))
            return true;
    return false;
}

void phi_table_watch_totals(phi_table *table, int64_t rows_above, double term)
{
    const phi_records *records = &table->records;
    const double above = rows_above > 0 ? table->sum : 0;
    table->sum = above + term;
    table->last_term = term;
    table->totals_line = 0;
    if (rows_above < 2 || !(fabs(term - above) < PHI_TOTALS_ROUNDING * fabs(above))) return;
    for (int64_t i = 0; i < phi_min(records->count, table->width); i++)
        if (table->columns[i].role != PHI_ROLE_TARGET && says_total(records->cells[i]))
            table->totals_line = records->line;
}

static phi_status check_last_row(const phi_reader *reader, phi_table *table)
{
    if (table->totals_line == 0) return PHI_OK;
    return phi_line_fail_suggesting(table->records.lines, table->totals_line, PHI_OPTION_MAX_ROWS,
                                    ": this is the total of the rows above it; remove the line, or "
                                    "read only the first %" PRId64 " rows",
                                    reader->pass.records - 1);
}

/* ---- The first line -------------------------------------------------------------------------- */

/* A header such as "400,410,species" or "region,2019,2021" reads as a row, whose words no other row
 * has. If the first row is like that, this gives the fewest words that one of their columns holds;
 * else 0. Where the labels are words, they alone decide. */
static int64_t words_beside_lone_first(const phi_reader *reader, const phi_table *table)
{
    if (reader->options.header != PHI_HEADER_AUTO || table->has_header || reader->options.model)
        return 0;
    const int64_t labels = phi_words_count(&reader->label_words);
    if (labels > 0) return table->rows_of_first_label == 1 ? labels : 0;
    int64_t fewest = 0;
    for (int64_t j = 0; j < reader->encoder.feature_count; j++) {
        const phi_feature *feature = &reader->encoder.features[j];
        const int64_t count = feature->words ? phi_words_count(feature->words) : 0;
        if (count == 0) continue;
        const phi_word *first = phi_word_at(feature->words, 0);
        if (feature->rows_of_first_word != 1 || first->line != table->top_line) return 0;
        if (!phi_is_number(phi_slice_of(first->text)) && (fewest == 0 || count < fewest))
            fewest = count;
    }
    return fewest;
}

static phi_status check_first_row(const phi_reader *reader, phi_table *table)
{
    enum { ROWS_FOR_A_WORD = 3 }; /* with fewer, a word of one row is no surprise */
    const int64_t words = reader->in_shard ? 0 : words_beside_lone_first(reader, table);
    if (words == 0 || reader->pass.records < ROWS_FOR_A_WORD * words) return PHI_OK;
    return phi_line_fail_suggesting(
        table->records.lines, table->top_line, PHI_OPTION_HEADER,
        ": no other row has %s, so the line could be headings or data; say which",
        phi_words_count(&reader->label_words) > 0 ? "this label" : "any of its words");
}

/* A row of words alone reads as a header. It is one for certain if a word stands above numbers. */
static phi_status check_header(const phi_reader *reader, phi_table *table)
{
    int64_t repeated = -1;
    for (int64_t i = table->width - 1; table->header_guessed && i >= 0; i--) {
        const phi_table_column *column = &table->columns[i];
        const phi_slice heading = phi_slice_of(column->name);
        if (column->unnamed || phi_is_missing_number(heading)) continue;
        if (column->kind == PHI_COLUMN_NUMBERS && column->number_cells > 0) return PHI_OK;
        if (column->kind == PHI_COLUMN_CATEGORIES
                ? phi_words_find(phi_column_words(reader, column), column->name) >= 0
                : column->kind == PHI_COLUMN_BOOLEANS && phi_truth_of(heading) >= 0)
            repeated = i;
    }
    if (repeated < 0) return PHI_OK;
    return phi_line_fail_suggesting(
        table->records.lines, table->top_line - phi_lines_above(table->records.lines),
        PHI_OPTION_HEADER,
        ": \"%s\" is also a value of its column, so the line could be "
        "headings or data; say which",
        phi_excerpt_of(phi_slice_of(table->columns[repeated].name)).text);
}

/* ---- The whole table ------------------------------------------------------------------------- */

phi_status phi_table_check_columns(const phi_reader *reader, phi_table *table)
{
    PHI_TRY(check_header(reader, table));
    return phi_table_report_problems(reader, table);
}

phi_status phi_table_check_rows(const phi_reader *reader, phi_table *table)
{
    const bool gathers = reader->options.gather != NULL;
    if (reader->in_shard && gathers) /* the shards judge together */
        return table->has_problems ? phi_table_report_problems(reader, table) : PHI_OK;
    if (reader->ended) {
        PHI_TRY(check_first_row(reader, table));
        PHI_TRY(check_last_row(reader, table));
    }
    const bool sees_all_words = !gathers || phi_shares_file(&reader->options);
    return sees_all_words || table->has_problems ? phi_table_check_columns(reader, table) : PHI_OK;
}

bool phi_table_has_problems(const phi_table *table)
{
    return table && table->has_problems;
}

phi_shard_evidence phi_evidence_of_shard(const phi_reader *reader)
{
    if (!reader->in_shard || reader->whole_first || reader->contents.format != PHI_FORMAT_CSV)
        return (phi_shard_evidence){0};
    const phi_table *table = ((const phi_text *)reader->format_state)->table;
    return (phi_shard_evidence){.cut_in_cell = table->records.cut_in_cell,
                                .has_problems = table->has_problems,
                                .lone_first_words = words_beside_lone_first(reader, table) > 0,
                                .rows = reader->counts.records,
                                .sum = table->sum,
                                .last_term = table->last_term};
}
