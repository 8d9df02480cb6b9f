/* The rows of a delimited table, stored raw (encoder.h). */
#include "io/table.h"

#include <stdio.h>

static phi_status choose_missing(phi_reader *reader)
{
    const phi_schema *schema = reader->labels.schema;
    const phi_missing usual = schema ? schema->missing : PHI_MISSING_REFUSE;
    const phi_missing wanted = reader->options.missing;
    reader->encoder.missing = wanted == PHI_MISSING_AUTO ? usual : wanted;
    if (!reader->options.model || wanted != PHI_MISSING_MEAN || usual == wanted) return PHI_OK;
    return phi_fail_suggesting(PHI_ERROR_ARGUMENT, PHI_OPTION_MISSING,
                               "the model has no means to fill in, as it was fitted without them; "
                               "drop the rows that have missing values, or fit it again");
}

phi_status phi_table_open(phi_reader *reader, phi_text *text)
{
    const phi_reader_options *options = &reader->options;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, &text->table));
    phi_table *table = text->table;
    phi_records_start(&table->records, &text->lines);
    table->decimal_mark = (char)options->decimal_mark;
    table->summed_column = -1;
    PHI_TRY(choose_missing(reader));
    if (options->model) PHI_TRY(phi_encoder_adopt_schema(reader));
    PHI_TRY(phi_table_find_layout(reader, table));
    if (table->width == 0) return PHI_OK;
    PHI_TRY(phi_refuse_option(reader, options->index_base != PHI_INDEX_BASE_AUTO,
                              PHI_OPTION_INDEX_BASE));
    PHI_TRY(phi_table_assign_columns(reader, table));
    if (!options->model && options->target_kind != PHI_TARGETS_NUMBERS &&
        reader->contents.targets > 1)
        return phi_fail_suggesting(PHI_ERROR_ARGUMENT, PHI_OPTION_TARGETS,
                                   "labels are one column, not %" PRId64, reader->contents.targets);
    /* A row whose values are all missing must have its prediction too. */
    table->records.keeps_empty_rows =
        options->mark_dropped && reader->encoder.missing != PHI_MISSING_REFUSE;
    return phi_table_find_types(reader, table);
}

void phi_table_close(phi_table *table)
{
    if (!table) return;
    phi_records_free(&table->records);
    phi_bytes_free(&table->word);
}

/* ---- Faults ---------------------------------------------------------------------------------- */

/* For faults that no option settles. */
static phi_status refuse_cell(phi_table *table, int64_t column, const char *cause)
{
    char text[PHI_MESSAGE_BYTES];
    snprintf(text, sizeof text, "\"%s\" %s", phi_excerpt_of(table->records.cells[column]).text,
             cause);
    return phi_table_refuse_at(table, table->records.line, column, text);
}

static phi_status refuse_heading(phi_table *table, int64_t column)
{
    return refuse_cell(table, column, "is the column's heading again; remove the line");
}

static bool is_first_row(const phi_table *table)
{
    return table->records.lines->uncounted_bytes == 0 &&
           table->records.line <= table->top_line + table->has_header;
}

static phi_cell_fault why_not_a_number(const phi_reader *reader, const phi_table *table,
                                       int64_t column)
{
    const phi_table_column *own = &table->columns[column];
    const phi_slice cell = table->records.cells[column];
    if (phi_spells_infinity(cell)) return (phi_cell_fault){.cause = "is not a finite number"};
    const bool labels = reader->contents.numeric_labels && own->role == PHI_ROLE_TARGET;
    if (is_first_row(table) && !table->has_header)
        return (phi_cell_fault){"is not a number; this line may be a header or a title",
                                PHI_OPTION_HEADER,
                                labels ? PHI_OPTION_TARGET_KIND : PHI_OPTION_SKIP_LINES};
    if (labels)
        return (phi_cell_fault){.cause = "is not a number, as other labels are; correct it, or "
                                         "take all the labels as words",
                                .option = PHI_OPTION_TARGET_KIND};
    if (own->role == PHI_ROLE_TARGET && !reader->options.model && own->number_cells == 0)
        return (phi_cell_fault){"is not a number; words can be labels only for a classifier's "
                                "loss, and the target can be another column",
                                PHI_OPTION_LOSS, PHI_OPTION_TARGETS};
    if (own->role != PHI_ROLE_FEATURE || reader->options.model)
        return (phi_cell_fault){.cause = "is not a number"};
    return (phi_cell_fault){"is not a number, as other cells of the column are; correct it, leave "
                            "the column out, or take it as categories",
                            PHI_OPTION_IGNORED, PHI_OPTION_CATEGORICAL};
}

static phi_cell_fault why_marks_fail(const phi_table *table, int marks)
{
    phi_cell_fault fault = {.option = PHI_OPTION_DECIMAL_MARK};
    if (marks == PHI_UNDER_EITHER)
        fault.cause = "has a mark that could start the decimals or separate thousands, and no "
                      "number in the column shows which; give the decimal mark";
    else if (table->decimal_mark == ',')
        fault.cause = "has a point, but the decimal mark is a comma";
    else
        fault.cause = "has a comma, but the decimal mark is a point";
    return fault;
}

static phi_status check_cell_count(phi_table *table)
{
    const phi_records *records = &table->records;
    int64_t count = records->count;
    while (count > table->width && phi_slice_is_empty(records->cells[count - 1])) count--;
    if (count >= table->required_cells && count <= table->width) return PHI_OK;
    const bool first = is_first_row(table);
    const bool row_names = first && table->has_header && count == table->width + 1;
    phi_lines_blame(records->lines, records->line,
                    ": %" PRId64 " cell%s in \"%s\", where line %" PRId64 " has %" PRId64 "%s",
                    count, count == 1 ? "" : "s", phi_excerpt_of(records->lines->line).text,
                    table->top_line, table->required_cells,
                    row_names ? "; if each row starts with its name, as R writes it, ignore column "
                                "1; or the table may start lower"
                    : first   ? "; the table may start lower, or have another delimiter"
                              : "");
    if (row_names) phi_suggest(PHI_OPTION_IGNORED);
    if (first) phi_suggest(PHI_OPTION_SKIP_LINES);
    if (first && !row_names) phi_suggest(PHI_OPTION_DELIMITER);
    return PHI_ERROR_FORMAT;
}

/* ---- Missing values -------------------------------------------------------------------------- */

static bool is_missing(const phi_table_column *column, phi_slice cell)
{
    if (column->kind != PHI_COLUMN_CATEGORIES) return phi_is_missing_number(cell);
    const bool markers_are_labels = column->role == PHI_ROLE_TARGET && column->verbatim;
    return phi_slice_is_empty(cell) || (!markers_are_labels && phi_is_missing_marker(cell));
}

/* Means stand in only for features, so a row with no target or weight is dropped either way. */
static bool is_dropped(const phi_reader *reader, const phi_table *table)
{
    const phi_missing missing = reader->encoder.missing;
    for (int64_t i = 0; missing != PHI_MISSING_REFUSE && i < table->required_cells; i++) {
        const phi_table_column *column = &table->columns[i];
        const bool filled = missing == PHI_MISSING_MEAN && column->role == PHI_ROLE_FEATURE;
        if (phi_column_is_read(column) && !filled && is_missing(column, table->records.cells[i]))
            return true;
    }
    return false;
}

static phi_status read_missing(phi_reader *reader, phi_table *table, int64_t column)
{
    if (reader->encoder.missing == PHI_MISSING_REFUSE)
        return phi_table_note_missing(reader, table, column);
    reader->pass.filled_values++;
    return PHI_OK;
}

/* ---- Cells. Each reader leaves `*value` NaN where there is none. ----------------------------- */

/* For a cell that is no plain number under the table's mark, which may not be known yet. */
static phi_status read_unusual_number(phi_reader *reader, phi_table *table, int64_t column,
                                      double *value)
{
    const phi_slice cell = table->records.cells[column];
    *value = NAN;
    if (phi_is_missing_number(cell)) return read_missing(reader, table, column);
    const int marks = phi_marks_allowed(cell);
    if (!marks && table->has_header && phi_slice_equals(cell, table->columns[column].name))
        return refuse_heading(table, column);
    if (!marks)
        return phi_table_note_unreadable(reader, table, column,
                                         why_not_a_number(reader, table, column));

    const bool has_mark = phi_slice_find(cell, '.') || phi_slice_find(cell, ',');
    const bool settled = marks == PHI_UNDER_EITHER ? phi_column_confirms_mark(reader, table, column)
                                                   : table->decimal_mark != 0;
    if ((settled || !has_mark) &&
        phi_parse_grouped(cell, table->decimal_mark == ',' ? ',' : '.', value))
        return PHI_OK;
    *value = NAN;
    const bool scan_could_settle =
        !table->decimal_mark || (!settled && !table->columns[column].decimal_mark);
    if (table->scanned_all || !scan_could_settle)
        return phi_table_note_unreadable(reader, table, column, why_marks_fail(table, marks));
    table->column_to_scan = column;
    return table->read_only ? PHI_CANCELLED : PHI_OK;
}

static phi_status read_number(phi_reader *reader, phi_table *table, int64_t column, phi_type type,
                              double *value)
{
    if (!phi_parse_number(table->records.cells[column], table->decimal_mark, value))
        PHI_TRY(read_unusual_number(reader, table, column, value));
    if (phi_type_holds(type, *value) || isnan(*value)) return PHI_OK;
    return phi_or_suggest(refuse_cell(table, column, phi_too_large_for(type)),
                          phi_option_for_range(type));
}

static phi_status count_unseen(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    *value = PHI_UNSEEN_WORD;
    reader->pass.unseen_values++;
    if (reader->first_unseen.size > 0) return PHI_OK;
    if (table->read_only) return PHI_CANCELLED;
    return phi_bytes_print(&reader->first_unseen, "%s=%s",
                           phi_excerpt_of(phi_slice_of(table->columns[column].name)).text,
                           phi_excerpt_of(table->records.cells[column]).text);
}

static phi_status read_boolean(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    const phi_slice cell = table->records.cells[column];
    *value = phi_truth_of(cell);
    const bool numbers_allowed = reader->options.model != NULL;
    if (*value >= 0 ||
        (numbers_allowed && phi_parse_number(cell, '.', value) && (*value == 0 || *value == 1)))
        return PHI_OK;
    *value = NAN;
    if (phi_is_missing_number(cell)) return read_missing(reader, table, column);
    if (numbers_allowed && table->columns[column].role == PHI_ROLE_FEATURE &&
        !phi_is_number(cell) && !phi_slice_equals(cell, table->columns[column].name)) {
        PHI_TRY(count_unseen(reader, table, column, value));
        *value = 0; /* it is not the one value that has a column */
        return PHI_OK;
    }
    return phi_table_note_unreadable(reader, table, column,
                                     (phi_cell_fault){.cause = "is not true, false, yes or no"});
}

static phi_status add_category(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    const phi_table_column *own = &table->columns[column];
    if (!own->verbatim && phi_is_number(table->records.cells[column]))
        return phi_table_note_unreadable(
            reader, table, column,
            (phi_cell_fault){"is a number, but other cells of the column are words; correct it, "
                             "take all of them as categories, or leave the column out",
                             PHI_OPTION_CATEGORICAL, PHI_OPTION_IGNORED});
    if (table->read_only) return PHI_CANCELLED;
    const int64_t number = phi_words_count(phi_column_words(reader, own));
    bool added;
    PHI_TRY(
        phi_encoder_add_word(reader, own->position, table->word.data, table->records.line, &added));
    if (added) {
        *value = (double)number;
    } else {
        table->line_past_limit = table->records.line;
        table->has_problems = true;
    }
    return PHI_OK;
}

static phi_status add_label(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    phi_words *labels = &reader->label_words;
    if (!table->columns[column].verbatim && phi_is_number(table->records.cells[column]))
        return phi_table_note_unreadable(
            reader, table, column,
            (phi_cell_fault){"is a number, but other labels are words; correct it, or take all "
                             "the labels as words",
                             PHI_OPTION_TARGET_KIND,
                             is_first_row(table) ? PHI_OPTION_HEADER : PHI_OPTION_NONE});
    if (table->read_only) return PHI_CANCELLED;
    if (phi_words_count(labels) == PHI_MAX_CLASSES)
        return refuse_cell(table, column, "is one label too many: the limit is 65,536");
    *value = (double)phi_words_count(labels);
    return phi_words_add(labels, table->word.data, table->records.line);
}

/* A model whose two classes are true and false takes them in any spelling. */
static phi_status match_label(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    const phi_words *labels = &reader->label_words;
    const int truth = phi_truth_of(table->records.cells[column]);
    const bool booleans = phi_words_count(labels) == 2 && phi_words_are_booleans(labels) &&
                          phi_word_at(labels, 0)->truth != phi_word_at(labels, 1)->truth;
    if (!booleans || truth < 0)
        return phi_table_note_unreadable(
            reader, table, column, (phi_cell_fault){.cause = "is not one of the model's classes"});
    *value = phi_word_at(labels, 1)->truth == truth;
    return PHI_OK;
}

/* As where files were joined. If the header was only guessed, table_checks.c doubts it instead. */
static bool repeats_header(const phi_table *table)
{
    if (!table->has_header || table->header_guessed || table->required_cells < 2) return false;
    for (int64_t i = 0; i < table->required_cells; i++) {
        const phi_table_column *column = &table->columns[i];
        if (!column->unnamed && !phi_slice_equals(table->records.cells[i], column->name))
            return false;
    }
    return true;
}

static phi_status read_word(phi_reader *reader, phi_table *table, int64_t column, double *value)
{
    const phi_table_column *own = &table->columns[column];
    const phi_slice cell = table->records.cells[column];
    const phi_words *words = phi_column_words(reader, own);
    table->word.size = 0;
    PHI_TRY(phi_bytes_append(&table->word, cell.begin, phi_slice_length(cell)));
    *value = (double)phi_words_find(words, table->word.data);
    if (*value >= 0) return PHI_OK;
    *value = NAN;
    if (is_missing(own, cell)) return read_missing(reader, table, column);
    if (!own->unnamed && repeats_header(table)) return refuse_heading(table, column);
    if (own->role == PHI_ROLE_TARGET)
        return (words->values ? match_label : add_label)(reader, table, column, value);
    return (words->values ? count_unseen : add_category)(reader, table, column, value);
}

static phi_status read_value(phi_reader *reader, phi_table *table, int64_t column, phi_type type,
                             double *value)
{
    const phi_column_kind kind = table->columns[column].kind;
    if (kind == PHI_COLUMN_NUMBERS) return read_number(reader, table, column, type, value);
    return (kind == PHI_COLUMN_BOOLEANS ? read_boolean : read_word)(reader, table, column, value);
}

/* ---- Rows. A row is written past the end of the store, and joins it once it is whole. -------- */

static phi_status read_cell(phi_reader *reader, phi_table *table, int64_t column)
{
    const phi_table_column *own = &table->columns[column];
    if (own->role == PHI_ROLE_BLANK && !phi_slice_is_empty(table->records.cells[column]))
        return refuse_cell(table, column, "is in a column whose cell in the first row is empty");
    if (!phi_column_is_read(own)) return PHI_OK;
    phi_row_store *store = &reader->store;
    const bool feature = own->role == PHI_ROLE_FEATURE, weight = own->role == PHI_ROLE_WEIGHT;
    const phi_type type = feature ? reader->contents.type : PHI_F64;
    double value;
    PHI_TRY(read_value(reader, table, column, type, &value));
    if (weight && value < 0)
        return refuse_cell(table, column, "is negative, which a weight cannot be");
    const phi_bytes *array = feature ? &store->values : weight ? &store->weights : &store->targets;
    phi_store_value(phi_bytes_end(array), type, own->position, value);
    return PHI_OK;
}

static phi_status read_cells(phi_reader *reader, phi_table *table)
{
    const phi_type type = reader->contents.type;
    const char mark = table->decimal_mark;
    const phi_slice *cells = table->records.cells;
    const phi_table_column *own = table->columns;
    void *row = phi_bytes_end(&reader->store.values);
    const int64_t count = phi_min(table->records.count, table->width);
    for (int64_t column = 0; column < count; column++, own++) {
        double value; /* Most cells are plain numbers, and take the short way. */
        if (own->role == PHI_ROLE_FEATURE && own->kind == PHI_COLUMN_NUMBERS &&
            phi_parse_number(cells[column], mark, &value) && phi_type_holds(type, value))
            phi_store_value(row, type, own->position, value);
        else
            PHI_TRY(read_cell(reader, table, column));
    }
    return PHI_OK;
}

static phi_status keep_cells(phi_reader *reader, const phi_table *table)
{
    phi_bytes *text = &reader->store.kept_text;
    for (int64_t i = 0; i < reader->kept_count; i++) {
        const phi_slice cell = table->records.cells[table->kept[i]];
        PHI_TRY(phi_bytes_append(text, cell.begin, phi_slice_length(cell)));
        text->size++; /* keeps the zero byte */
    }
    return PHI_OK;
}

static phi_status store_record(phi_reader *reader, phi_table *table, bool dropped)
{
    phi_row_store *store = &reader->store;
    const int64_t value_bytes =
        reader->encoder.feature_count * phi_type_bytes(reader->contents.type);
    const int64_t target_bytes = reader->contents.targets * (int64_t)sizeof(double);
    const int64_t weight_bytes = reader->options.weights ? sizeof(double) : 0;
    PHI_TRY(phi_bytes_reserve(&store->values, value_bytes));
    PHI_TRY(phi_bytes_reserve(&store->targets, target_bytes));
    PHI_TRY(phi_bytes_reserve(&store->weights, weight_bytes));
    if (dropped) {
        memset(phi_bytes_end(&store->values), 0, (size_t)value_bytes);
        memset(phi_bytes_end(&store->weights), 0, (size_t)weight_bytes);
    } else {
        PHI_TRY(read_cells(reader, table));
    }
    if (table->column_to_scan >= 0) return PHI_OK;

    PHI_TRY(keep_cells(reader, table));
    const uint8_t mark = dropped;
    if (reader->options.mark_dropped) PHI_TRY(phi_bytes_append(&store->dropped, &mark, 1));
    if (target_bytes > 0 && phi_words_count(&reader->label_words) > 0)
        table->rows_of_first_label += *(const double *)phi_bytes_end(&store->targets) == 0;
    store->values.size += value_bytes;
    store->targets.size += target_bytes;
    store->weights.size += weight_bytes;
    reader->batch_rows++;
    return PHI_OK;
}

/* The current record's number in the summed column, or 0. A total counts dropped rows too. */
static double term_of_sum(const phi_reader *reader, const phi_table *table, bool dropped)
{
    if (table->summed_column < 0) return 0;
    double term;
    if (dropped)
        return phi_parse_grouped(table->records.cells[table->summed_column], table->decimal_mark,
                                 &term)
                   ? term
                   : 0;
    term = phi_stored_value(reader->store.values.data, reader->contents.type,
                            (reader->batch_rows - 1) * reader->encoder.feature_count +
                                table->columns[table->summed_column].position);
    return isnan(term) ? 0 : term;
}

/* Stores nothing if it sets column_to_scan. */
static phi_status read_record(phi_reader *reader, phi_table *table)
{
    const int64_t next_line = table->records.lines->number + 1;
    table->column_to_scan = -1;
    if (table->width > 0) PHI_TRY(phi_records_next(&table->records));
    reader->ended = table->records.count == 0;
    if (reader->ended) return PHI_OK;
    /* Passing over it would put every later prediction on the wrong line. */
    if (table->width == 1 && reader->options.model && table->records.line > next_line)
        return phi_table_refuse_at(table, next_line, 0,
                                   "the cell is empty; fill it in, write NA, or remove the line");
    PHI_TRY(check_cell_count(table));

    const bool dropped = is_dropped(reader, table);
    if (!dropped || reader->options.mark_dropped) PHI_TRY(store_record(reader, table, dropped));
    if (table->column_to_scan >= 0) return PHI_OK;
    phi_table_watch_totals(table, reader->pass.records++, term_of_sum(reader, table, dropped));
    reader->pass.dropped_rows += dropped;
    reader->ended = table->line_past_limit > 0;
    return PHI_OK;
}

phi_status phi_table_read_row(phi_reader *reader, phi_table *table)
{
    phi_input *input = table->records.lines->input;
    const phi_line_place record = phi_lines_place(table->records.lines);
    const phi_row_counts before = reader->pass;
    input->held_from = record.offset;
    PHI_TRY(read_record(reader, table));
    while (table->column_to_scan >= 0) {
        reader->pass = before;
        PHI_TRY(phi_table_find_mark(reader, table, record));
        input->held_from = record.offset;
        PHI_TRY(read_record(reader, table));
    }
    input->held_from = INT64_MAX;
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
