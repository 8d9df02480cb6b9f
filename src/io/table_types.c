/* Whether each column holds numbers or words, and the table's decimal mark.
 *
 * Both come from looking ahead from the first row of the file: over a sample, and further only
 * where that leaves a question open. So batches and shards all reach the same answers. */
#include "io/table.h"

/* ---- Evidence -------------------------------------------------------------------------------- */

/* Points separate thousands only where decimals take commas, and such tables use semicolons. So
 * with another delimiter 1.234 counts for a decimal point, unless a number proves otherwise. */
static void note_marks(const phi_table *table, phi_table_column *column, phi_slice cell, int marks)
{
    if (!column->decimal_mark && marks != PHI_UNDER_EITHER)
        column->decimal_mark = marks == PHI_UNDER_POINT ? '.' : ',';
    column->has_point |= table->records.delimiter != ';' && phi_slice_find(cell, '.');
}

static void note_cell(const phi_table *table, phi_table_column *column, phi_slice cell)
{
    const int marks = phi_marks_allowed(cell);
    if (marks) note_marks(table, column, cell, marks);
    if (phi_is_missing_number(cell) ||
        column->number_cells + column->word_cells >= PHI_SAMPLE_LINES)
        return;
    const bool number = marks || phi_spells_infinity(cell);
    column->number_cells += number;
    column->word_cells += !number;
    column->boolean_cells += phi_truth_of(cell) >= 0;
}

static bool holds_numbers(const phi_table_column *column)
{
    return phi_column_is_read(column) && column->kind == PHI_COLUMN_NUMBERS;
}

/* The mark that the first column of numbers to have one proves; else a likely point; else 0. */
static char mark_so_far(const phi_table *table)
{
    bool has_point = false;
    for (int64_t i = 0; i < table->width; i++) {
        const phi_table_column *column = &table->columns[i];
        if (!holds_numbers(column)) continue;
        if (column->decimal_mark) return column->decimal_mark;
        has_point |= column->has_point;
    }
    return has_point ? '.' : '\0';
}

bool phi_column_confirms_mark(const phi_reader *reader, const phi_table *table, int64_t column)
{
    const phi_table_column *own = &table->columns[column];
    return reader->options.decimal_mark ||
           (own->decimal_mark ? own->decimal_mark == table->decimal_mark
                              : own->has_point && table->decimal_mark == '.');
}

/* ---- Looking ahead --------------------------------------------------------------------------- */

typedef bool scan_goal(const phi_reader *reader, const phi_table *table);

/* A malformed record ends the scan, and is refused when its turn comes. */
static phi_status scan_records(const phi_reader *reader, phi_table *table, phi_records *records,
                               scan_goal *is_reached)
{
    PHI_TRY(phi_lines_return(records->lines, table->scan_end));
    while (!table->scanned_all && !is_reached(reader, table)) {
        const phi_status status = phi_records_next(records);
        if (status != PHI_ERROR_FORMAT) PHI_TRY(status);
        const int64_t count = status == PHI_OK ? phi_min(records->count, table->width) : 0;
        for (int64_t i = 0; count >= table->required_cells && i < count; i++)
            if (phi_column_is_read(&table->columns[i]))
                note_cell(table, &table->columns[i], records->cells[i]);
        table->scan_end = phi_lines_place(records->lines);
        table->scanned_all = count == 0 || ++table->scanned_rows == reader->options.max_rows;
    }
    return PHI_OK;
}

/* Go on from scan_end, past the end of any shard, and come back to `home`. A pipe keeps in memory
 * what is read meanwhile. */
static phi_status scan(const phi_reader *reader, phi_table *table, phi_line_place home,
                       scan_goal *is_reached)
{
    phi_input *input = table->records.lines->input;
    phi_lines lines = {.input = input, .stop = INT64_MAX};
    phi_records records;
    phi_records_start(&records, &lines);
    records.delimiter = table->records.delimiter;
    input->held_from = input->rewindable ? INT64_MAX : home.offset;
    const phi_status status = scan_records(reader, table, &records, is_reached);
    phi_records_free(&records);
    PHI_TRY(status);
    return phi_lines_return(table->records.lines, home);
}

static bool has_mark(const phi_reader *reader, const phi_table *table)
{
    (void)reader;
    return mark_so_far(table) != 0;
}

static bool column_has_mark(const phi_reader *reader, const phi_table *table)
{
    return table->columns[table->column_to_scan].decimal_mark ||
           phi_column_confirms_mark(reader, table, table->column_to_scan);
}

phi_status phi_table_find_mark(phi_reader *reader, phi_table *table, phi_line_place record)
{
    if (!reader->input.rewindable && table->scan_end.offset < record.offset) {
        table->scan_end = record;
        table->scanned_rows = reader->pass.records;
    }
    PHI_TRY(scan(reader, table, record, table->decimal_mark ? column_has_mark : has_mark));
    if (!table->decimal_mark) table->decimal_mark = mark_so_far(table);
    return PHI_OK;
}

/* ---- Kinds ----------------------------------------------------------------------------------- */

static bool has_value(const phi_table_column *column)
{
    return column->number_cells + column->word_cells > 0;
}

static bool sample_is_enough(const phi_reader *reader, const phi_table *table)
{
    if (table->scanned_rows < PHI_SAMPLE_LINES &&
        (table->scanned_rows == 0 || table->scan_end.offset < PHI_SAMPLE_BYTES))
        return false;
    for (int64_t i = 0; !reader->options.model && i < table->width; i++)
        if (phi_column_is_read(&table->columns[i]) && !has_value(&table->columns[i])) return false;
    return true;
}

/* A mixed column is refused either way. The majority only decides which cells are blamed. */
static bool has_mostly_words(const phi_table_column *column)
{
    return column->word_cells > column->number_cells;
}

static bool has_class_like_missing(const phi_labels *labels)
{
    for (int64_t k = 0; k < labels->class_count; k++)
        if (phi_is_missing_marker(phi_slice_of(labels->class_names[k]))) return true;
    return false;
}

static void choose_target_kind(phi_reader *reader, phi_table_column *column)
{
    const phi_reader_options *options = &reader->options;
    const bool labels = !options->model && options->target_kind == PHI_TARGETS_LABELS;
    const bool named_classes = options->model && reader->labels.class_names;
    column->verbatim = options->model ? named_classes && has_class_like_missing(&reader->labels)
                                      : options->target_kind == PHI_TARGETS_WORDS;
    if (named_classes || column->verbatim || (labels && has_mostly_words(column)))
        column->kind = PHI_COLUMN_CATEGORIES;
    else if (has_mostly_words(column) && column->boolean_cells == column->word_cells)
        column->kind = PHI_COLUMN_BOOLEANS;
    reader->contents.numeric_labels = labels && column->kind == PHI_COLUMN_NUMBERS;
}

static phi_status choose_feature_kind(phi_reader *reader, phi_table_column *column)
{
    phi_feature *feature = &reader->encoder.features[column->position];
    feature->has_value = has_value(column);
    feature->categorical = column->verbatim;
    if (!column->verbatim && !has_mostly_words(column)) return PHI_OK;
    column->kind = PHI_COLUMN_CATEGORIES;
    return phi_encoder_expect_words(reader, feature);
}

phi_status phi_table_find_types(phi_reader *reader, phi_table *table)
{
    const phi_schema *schema = reader->labels.schema; /* a model's */
    table->scan_end = phi_lines_place(table->records.lines);
    PHI_TRY(scan(reader, table, table->scan_end, sample_is_enough));
    for (int64_t i = 0; i < table->width; i++) {
        phi_table_column *column = &table->columns[i];
        if (column->role == PHI_ROLE_TARGET) choose_target_kind(reader, column);
        if (column->role != PHI_ROLE_FEATURE) continue;
        if (!reader->options.model) PHI_TRY(choose_feature_kind(reader, column));
        if (schema) column->kind = schema->columns[column->position].kind;
        if (table->summed_column < 0 && holds_numbers(column)) table->summed_column = i;
    }
    if (!table->decimal_mark) table->decimal_mark = mark_so_far(table);
    return PHI_OK;
}
