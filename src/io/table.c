/* The rows of a delimited table. */
#include "io/table.h"

#include <stdio.h>

phi_status phi_table_open(phi_reader *reader, phi_text *text)
{
    const phi_reader_options *options = &reader->options;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, &text->table));
    phi_table *table = text->table;
    phi_records_start(&table->records, &text->lines);
    table->decimal_mark = (char)options->decimal_mark;
    table->mark_certain = options->decimal_mark != 0;
    table->target_kind = options->target_kind;
    if (options->model)
        table->target_kind = reader->words.classes ? PHI_TARGETS_WORDS : PHI_TARGETS_NUMBERS;

    PHI_TRY(phi_table_find_layout(reader, table));
    if (table->width == 0) return PHI_OK;
    PHI_TRY(phi_refuse_option(reader, options->index_base != PHI_INDEX_BASE_AUTO,
                              PHI_OPTION_INDEX_BASE));
    PHI_TRY(phi_table_assign_columns(reader, table));
    if (table->target_kind == PHI_TARGETS_NUMBERS || reader->contents.targets <= 1) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "--target: labels are one column, not %" PRId64,
                    reader->contents.targets);
}

void phi_table_close(phi_table *table)
{
    if (table) phi_records_free(&table->records);
}

/* ---- Messages -------------------------------------------------------------------------------- */

phi_status phi_table_refuse_at(phi_table *table, int64_t line, int64_t column, const char *cause)
{
    if (column >= table->width || table->columns[column].unnamed)
        return phi_line_fail(table->records.lines, line, ", column %" PRId64 ": %s", column + 1,
                             cause);
    return phi_line_fail(table->records.lines, line, ", column %" PRId64 " (%s): %s", column + 1,
                         phi_excerpt_of(phi_span_of(table->columns[column].name)).text, cause);
}

/* Blame a cell of the current record. */
static phi_status refuse_cell(phi_table *table, int64_t column, const char *cause)
{
    const phi_span cell = table->records.cells[column];
    char text[PHI_MESSAGE_BYTES];
    snprintf(text, sizeof text, "\"%s\" %s", phi_excerpt_of(cell).text, cause);
    return phi_table_refuse_at(table, table->records.line, column,
                               phi_span_is_empty(cell) ? "the cell is empty" : text);
}

static bool is_near_top(const phi_table *table)
{
    return table->records.lines->uncounted_bytes == 0 &&
           table->records.line <= table->top_line + table->has_header;
}

static bool has_digit(phi_span cell)
{
    while (cell.begin < cell.end && !phi_is_digit(*cell.begin)) cell.begin++;
    return !phi_span_is_empty(cell);
}

static const char *why_not_a_number(const phi_table *table, int64_t column)
{
    const phi_span cell = table->records.cells[column];
    if (phi_marks_missing_value(cell))
        return is_near_top(table) && !table->has_header
                   ? "is not a number; fill in missing values, or remove their rows, and if this "
                     "line holds headings, say --header"
                   : "is not a number; fill in missing values, or remove their rows";
    if (phi_spells_infinity(cell)) return "is not a finite number";
    if (phi_looks_numeric(cell))
        return table->decimal_mark == ',' ? "has a point, but the decimal mark is a comma; see "
                                            "--decimal, or remove thousands separators"
                                          : "has a comma, but the decimal mark is a point; see "
                                            "--decimal, or remove thousands separators";
    if (has_digit(cell))
        return "is not a number as plain as -1234.5, with no thousands separators or units; "
               "--ignore leaves a column out";
    if (!is_near_top(table)) return "is not a number";
    if (!table->has_header)
        return "is not a number; if this line is a header or a title, say --header or "
               "--skip-lines, and to leave the column out, --ignore";
    if (table->columns[column].role == PHI_COLUMN_TARGET)
        return "is not a number; words can be labels only for a classifier's --loss, and "
               "--target names another column";
    return "is not a number; --ignore leaves a column out, --target makes it the labels, and "
           "--skip-lines passes over what is above a header";
}

static phi_status check_cell_count(phi_table *table)
{
    const phi_records *records = &table->records;
    int64_t count = records->count;
    while (count > table->width && phi_span_is_empty(records->cells[count - 1])) count--;
    if (count >= table->required_cells && count <= table->width) return PHI_OK;
    const char *advice = "";
    if (is_near_top(table))
        advice = table->has_header && count == table->width + 1
                     ? "; if each row starts with its name, as R writes it, say --ignore 1, and if "
                       "the table starts lower, --skip-lines"
                     : "; if the table starts lower or is split otherwise, see --skip-lines and "
                       "--delimiter";
    return phi_line_fail(records->lines, records->line,
                         ": %" PRId64 " cell%s in \"%s\", where line %" PRId64 " has %" PRId64 "%s",
                         count, count == 1 ? "" : "s", phi_excerpt_of(records->lines->line).text,
                         table->top_line, table->required_cells, advice);
}

/* ---- Cells ----------------------------------------------------------------------------------- */

static inline phi_status read_number(phi_table *table, int64_t column, phi_type type, double *value)
{
    if (!table->mark_certain) phi_table_learn_mark(table, column);
    const char mark = table->decimal_mark == ',' ? ',' : '.';
    if (!phi_parse_number(table->records.cells[column], mark, value))
        return refuse_cell(table, column, why_not_a_number(table, column));
    return phi_type_holds(type, *value) ? PHI_OK
                                        : refuse_cell(table, column, phi_too_large_for(type));
}

static phi_status read_word(phi_reader *reader, phi_table *table, int64_t column, double *label)
{
    const phi_span cell = table->records.cells[column];
    int64_t number = -1;
    if (!phi_span_is_empty(cell)) PHI_TRY(phi_words_number(&reader->words, cell, &number));
    *label = (double)number;
    table->rows_of_first_label += number == 0;
    if (number >= 0) return PHI_OK;
    return refuse_cell(table, column,
                       reader->words.classes ? "is not one of the model's classes"
                                             : "is one label too many: the limit is 65,536");
}

static phi_status read_target(phi_reader *reader, phi_table *table, int64_t column, double *target)
{
    if (table->target_kind == PHI_TARGETS_WORDS) return read_word(reader, table, column, target);
    if (table->target_kind == PHI_TARGETS_NUMBERS)
        return read_number(table, column, PHI_F64, target);

    const bool numeric = phi_looks_numeric(table->records.cells[column]);
    if (numeric && phi_words_count(&reader->words) > 0)
        return refuse_cell(table, column,
                           "is a number, but the labels above it are words; --word-labels reads "
                           "them all as words, and --header takes the first line as headings");
    if (!numeric && reader->contents.numeric_labels)
        return refuse_cell(table, column,
                           "is not a number, as the labels above it are; --word-labels reads them "
                           "all as words");
    reader->contents.numeric_labels = numeric;
    return numeric ? read_number(table, column, PHI_F64, target)
                   : read_word(reader, table, column, target);
}

static phi_status read_weight(phi_table *table, int64_t column, phi_bytes *weights)
{
    double weight;
    PHI_TRY(read_number(table, column, PHI_F64, &weight));
    if (weight < 0) return refuse_cell(table, column, "is negative, which a weight cannot be");
    return phi_bytes_append(weights, &weight, sizeof weight);
}

static inline phi_status read_feature(phi_reader *reader, phi_table *table, int64_t column)
{
    double value;
    PHI_TRY(read_number(table, column, reader->contents.type, &value));
    void *row = phi_bytes_end(&reader->store.values);
    const int64_t position = table->columns[column].position;
    if (reader->contents.type == PHI_F64)
        ((double *)row)[position] = value;
    else
        ((float *)row)[position] = (float)value;
    if (position == 0) phi_table_watch_totals(table, reader->next_row + reader->batch_rows, value);
    return PHI_OK;
}

static inline phi_status read_cell(phi_reader *reader, phi_table *table, int64_t column)
{
    double *targets = phi_bytes_end(&reader->store.targets);
    switch (table->columns[column].role) {
    case PHI_COLUMN_FEATURE: return read_feature(reader, table, column);
    case PHI_COLUMN_TARGET:
        return read_target(reader, table, column, targets + table->columns[column].position);
    case PHI_COLUMN_WEIGHT: return read_weight(table, column, &reader->store.weights);
    case PHI_COLUMN_BLANK:
        if (phi_span_is_empty(table->records.cells[column])) return PHI_OK;
        return refuse_cell(table, column, "is in a column whose cell in the first row is empty");
    default: return PHI_OK;
    }
}

static phi_status keep_cells(phi_reader *reader, const phi_table *table)
{
    phi_bytes *text = &reader->store.kept_text;
    for (int64_t i = 0; i < reader->kept_count; i++) {
        const phi_span cell = table->records.cells[table->kept[i]];
        PHI_TRY(phi_bytes_append(text, cell.begin, phi_span_length(cell)));
        text->size++; /* keeps the zero byte */
    }
    return PHI_OK;
}

phi_status phi_table_read_row(phi_reader *reader, phi_table *table)
{
    const int64_t next_line = table->records.lines->number + 1;
    if (table->width > 0) PHI_TRY(phi_records_next(&table->records));
    reader->ended = table->records.count == 0;
    if (reader->ended) return PHI_OK;
    /* Passing over it would put every later prediction on the wrong line. */
    if (table->width == 1 && reader->options.model && table->records.line > next_line)
        return phi_table_refuse_at(table, next_line, 0,
                                   "the cell is empty; fill it in, or remove the line");
    PHI_TRY(check_cell_count(table));

    phi_row_store *store = &reader->store;
    const int64_t value_bytes = reader->contents.columns * phi_type_bytes(reader->contents.type);
    const int64_t target_bytes = reader->contents.targets * (int64_t)sizeof(double);
    PHI_TRY(phi_bytes_reserve(&store->values, value_bytes));
    PHI_TRY(phi_bytes_reserve(&store->targets, target_bytes));
    const int64_t count = phi_min(table->records.count, table->width);
    for (int64_t column = 0; column < count; column++) PHI_TRY(read_cell(reader, table, column));
    PHI_TRY(keep_cells(reader, table));
    store->values.size += value_bytes;
    store->targets.size += target_bytes;
    reader->batch_rows++;
    return PHI_OK;
}

phi_status phi_table_skip_to(phi_table *table, int64_t offset)
{
    phi_records *records = &table->records;
    while (records->lines->input->offset < offset) {
        PHI_TRY(phi_records_next(records));
        if (records->count == 0) break;
    }
    return PHI_OK;
}
