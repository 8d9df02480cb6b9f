/* How a table is written, told from a sample of its first records. */
#include "io/table.h"

#include <stdio.h>

enum {
    MOST_METADATA_CELLS = 2, /* as in "Exported, 2024" */
    SHORTEST_COUNTING_HEADER = 3,
    LEAST_NUMERIC_HEADING = 200
};

static const char comment_mark[] = "# ";

typedef struct record_profile {
    phi_line_place place;
    int64_t extent; /* cells up to the last that is not empty */
    int64_t filled, numeric, dates;
    int64_t missing; /* cells such as NA, nan and inf */
    bool starts_numeric, comment;
} record_profile;

typedef struct table_sample {
    char delimiter;
    record_profile records[PHI_SAMPLE_LINES];
    int64_t count;
    int64_t extent;                 /* the most common */
    int64_t filled, numeric, dates; /* cells in all */
    int64_t split;                  /* records of more than one cell */
    bool ragged;                    /* some record has another extent */
} table_sample;

/* NumPy writes its header as a comment. This drops the mark from the current record. */
static bool uncomment(phi_records *records)
{
    if (!phi_slice_starts_with(records->lines->line, comment_mark)) return false;
    phi_slice *first = (void *)records->cell_store.data;
    if (!phi_slice_starts_with(*first, "#")) return false;
    *first = phi_trimmed((phi_slice){first->begin + 1, first->end});
    if (records->delimiter == ' ') {
        records->cells++;
        records->count--;
    }
    return true;
}

static record_profile profile_of(phi_records *records, phi_line_place place)
{
    record_profile profile = {.place = place, .comment = uncomment(records)};
    for (int64_t i = 0; i < records->count; i++) {
        if (phi_slice_is_empty(records->cells[i])) continue;
        const bool numeric = phi_is_number(records->cells[i]);
        if (profile.filled++ == 0) profile.starts_numeric = numeric;
        profile.numeric += numeric;
        profile.dates += !numeric && phi_is_date(records->cells[i]);
        profile.missing += !numeric && (phi_is_missing_number(records->cells[i]) ||
                                        phi_spells_infinity(records->cells[i]));
        profile.extent = i + 1;
    }
    return profile;
}

/* A tie goes to the later record, which is less likely to be a title. */
static int64_t most_common_extent(const table_sample *sample)
{
    int64_t extent = 0, most = 0;
    for (int64_t i = 0; i < sample->count; i++) {
        int64_t alike = 0;
        for (int64_t j = 0; j <= i; j++)
            alike += !sample->records[j].comment &&
                     sample->records[j].extent == sample->records[i].extent;
        if (alike < most) continue;
        most = alike;
        extent = sample->records[i].extent;
    }
    return extent;
}

/* A malformed record just ends the sample: the delimiter may be wrong, and if it is right the
 * record is refused when its turn comes. */
static phi_status take_sample(phi_records *records, char delimiter, table_sample *sample)
{
    const phi_line_place top = phi_lines_place(records->lines);
    *sample = (table_sample){.delimiter = delimiter};
    records->delimiter = delimiter;
    while (sample->count < PHI_SAMPLE_LINES) {
        const phi_line_place place = phi_lines_place(records->lines);
        if (place.offset - top.offset > PHI_SAMPLE_BYTES && sample->count > 1) break;
        const phi_status status = phi_records_next(records);
        if (status == PHI_ERROR_FORMAT) break;
        PHI_TRY(status);
        if (records->count == 0) break;
        const record_profile profile = profile_of(records, place);
        sample->records[sample->count++] = profile;
        sample->filled += profile.filled;
        sample->numeric += profile.numeric;
        sample->dates += profile.dates;
        sample->split += records->count > 1;
    }
    sample->extent = most_common_extent(sample);
    for (int64_t i = 0; i < sample->count; i++)
        sample->ragged |=
            !sample->records[i].comment && sample->records[i].extent != sample->extent;
    return phi_lines_return(records->lines, top);
}

/* It has no numbers, and is not a row of missing numbers with at most one label. */
static bool is_all_text(const record_profile *profile)
{
    return profile->numeric == 0 &&
           (profile->missing == 0 || profile->missing + 1 < profile->filled);
}

static bool is_header_like(const table_sample *sample, int64_t record)
{
    const record_profile *profile = &sample->records[record];
    return is_all_text(profile) && profile->extent == sample->extent;
}

/* Whether a table that commas split is really split by blanks, with decimal commas. It is not if
 * the commas give a header or dates, or the blanks leave more cells that are no numbers. */
static bool commas_are_marks(const table_sample *by_commas, const table_sample *by_blanks)
{
    const bool header = is_header_like(by_commas, 0) && by_blanks->records[0].numeric == 0;
    return !header && by_commas->dates == 0 && by_blanks->extent > 1 &&
           by_blanks->numeric >= by_commas->numeric && by_blanks->numeric > 0 &&
           by_blanks->filled - by_blanks->numeric < by_commas->filled - by_commas->numeric;
}

/* A malformed record cuts a sample short, so a title alone must not pass. */
static bool splits_evenly(const table_sample *sample)
{
    return sample->count > 2 && sample->split == sample->count && !sample->ragged;
}

/* The delimiter that yields the most numbers wins, unless it misses records that an earlier one
 * splits evenly, as the commas of "3,7,9" miss the header. An even split wins a tie. Blanks occur
 * in any text, so they come last. They beat only commas that turn out to be decimal marks, and tabs
 * that are one blank among others. */
static phi_status choose_delimiter(phi_records *records, table_sample *best)
{
    table_sample sample;
    *best = (table_sample){.numeric = -1};
    for (const char *candidate = "\t;,|"; *candidate; candidate++) {
        PHI_TRY(take_sample(records, *candidate, &sample));
        const bool splits = sample.extent > 1 || sample.split == sample.count;
        const bool within_cells = splits_evenly(best) && sample.split < sample.count;
        const bool better = sample.numeric == best->numeric
                                ? splits_evenly(&sample) && !splits_evenly(best)
                                : sample.numeric > best->numeric;
        if (splits && !within_cells && better) *best = sample;
    }
    PHI_TRY(take_sample(records, ' ', &sample));
    const bool tabs_are_blanks = best->delimiter == '\t' && best->numeric == 0 && !sample.ragged &&
                                 2 * sample.numeric > sample.filled;
    if (!best->delimiter || tabs_are_blanks ||
        (best->delimiter == ',' && commas_are_marks(best, &sample)))
        *best = sample;
    records->delimiter = best->delimiter;
    return PHI_OK;
}

/* One cell of text, which is too few to be the header of rows of three or more. */
static bool is_title_like(const table_sample *sample, int64_t record)
{
    const record_profile *profile = &sample->records[record];
    return profile->filled == 1 && is_all_text(profile) && sample->extent > 2;
}

/* The record at which the table starts. What is above it is passed over only if it cannot be data:
 * comments, sparser lines of text above a header as wide as the rows, or, where there is no such
 * header and none is promised, lone cells of text. */
static int64_t find_top(const table_sample *sample, phi_header header)
{
    int64_t first = 0;
    while (first < sample->count && sample->records[first].comment) first++;
    if (first == sample->count) return 0;

    int64_t fullest = 0;
    for (int64_t i = first; i < sample->count; i++) {
        const record_profile *profile = &sample->records[i];
        if (profile->starts_numeric || (profile->numeric && profile->filled > MOST_METADATA_CELLS))
            break;
        const bool as_full_as_next =
            i + 1 == sample->count || profile->filled + 1 >= sample->records[i + 1].filled;
        if (is_header_like(sample, i) && profile->filled > fullest && as_full_as_next) return i;
        fullest = phi_max(fullest, profile->filled);
    }
    int64_t below = first;
    while (below + 1 < sample->count && is_title_like(sample, below)) below++;
    if (below > first && header == PHI_HEADER_AUTO && sample->records[below].numeric > 1)
        return below;
    return first > 0 && is_header_like(sample, first - 1) ? first - 1 : first;
}

static bool has_cell(const phi_records *records, phi_slice name)
{
    int64_t number;
    const int64_t length = phi_slice_length(name);
    if (length == 0 || phi_parse_count(name, &number)) return false;
    for (const phi_slice *cell = records->cells; cell < records->cells + records->count; cell++)
        if (phi_slice_length(*cell) == length && !memcmp(cell->begin, name.begin, (size_t)length))
            return true;
    return false;
}

static bool has_any_cell(const phi_records *records, const char *const *names, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        phi_slice rest = phi_slice_of(names[i]);
        if (has_cell(records, rest)) return true;
        while (rest.begin)
            if (has_cell(records, phi_take_item(&rest))) return true;
    }
    return false;
}

/* Whether the record has the name of a column that is asked for, or is the model's headings. */
static bool names_columns(const phi_records *records, const phi_reader *reader)
{
    const phi_reader_options *options = &reader->options;
    if (has_any_cell(records, options->targets, options->target_count) ||
        has_any_cell(records, options->ignored, options->ignored_count) ||
        has_any_cell(records, options->categorical, options->categorical_count) ||
        has_any_cell(records, options->kept, options->kept_count) ||
        has_any_cell(records, &options->weights, options->weights != NULL))
        return true;
    if (!phi_model_has_headings(reader)) return false;
    int64_t found = 0;
    for (int64_t i = 0; i < records->count && found < reader->model_column_count; i++)
        found += phi_slice_equals(records->cells[i], reader->model_column_names[found]);
    return found == reader->model_column_count;
}

/* Whether the record has a word that a model with no headings knows, which makes it a row. */
static phi_status has_known_word(const phi_reader *reader, phi_table *table, bool *known)
{
    const phi_schema *schema = phi_model_has_headings(reader) ? NULL : reader->labels.schema;
    *known = false;
    for (int64_t i = 0; schema && !*known && i < table->records.count; i++) {
        const phi_slice cell = table->records.cells[i];
        table->word.size = 0;
        PHI_TRY(phi_bytes_append(&table->word, cell.begin, phi_slice_length(cell)));
        for (int64_t j = 0; !*known && j < schema->column_count; j++) {
            const phi_words *words = reader->encoder.features[j].words;
            *known =
                words ? phi_words_find(words, table->word.data) >= 0
                      : schema->columns[j].kind == PHI_COLUMN_BOOLEANS && phi_truth_of(cell) >= 0;
        }
    }
    return PHI_OK;
}

/* Whether the current record, the table's first, is a header. */
static phi_status choose_header(const phi_reader *reader, phi_table *table,
                                const record_profile *top)
{
    const phi_header wanted = reader->options.header;
    table->has_header = wanted == PHI_HEADER_AUTO ? names_columns(&table->records, reader)
                                                  : wanted == PHI_HEADER_PRESENT;
    if (wanted != PHI_HEADER_AUTO || table->has_header || !is_all_text(top)) return PHI_OK;
    bool is_row;
    PHI_TRY(has_known_word(reader, table, &is_row));
    table->has_header = table->header_guessed = !is_row;
    return PHI_OK;
}

/* The cells of a record that count up from 0, as pandas's default headings do, or from a year or a
 * wavelength. Only cells that are no numbers may come before them, and one cell after. */
typedef struct counting_run {
    int64_t first, count, start;
} counting_run;

static counting_run counting_cells(const phi_records *records)
{
    counting_run run = {0};
    int64_t number;
    while (run.first < records->count && !phi_is_number(records->cells[run.first])) run.first++;
    while (run.first + run.count < records->count &&
           phi_parse_count(records->cells[run.first + run.count], &number)) {
        if (run.count == 0 && number >= LEAST_NUMERIC_HEADING) run.start = number;
        if (number - run.count != run.start) break;
        run.count++;
    }
    if (run.first + run.count + 1 < records->count) run.count = 0;
    return run;
}

static bool lists_first_column(const char *const *names, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        for (phi_slice rest = phi_slice_of(names[i]); rest.begin;)
            if (phi_slice_equals(phi_take_item(&rest), "1")) return true;
    return false;
}

/* @param without_cell  Columns at the left that the current record has no cell for. */
static phi_status name_columns(phi_reader *reader, phi_table *table, int64_t without_cell)
{
    const phi_records *records = &table->records;
    table->width = without_cell + records->count;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, table->width, &table->columns));

    const int64_t number_bytes = sizeof PHI_UNNAMED_PREFIX "-9223372036854775808";
    int64_t bytes = table->width * number_bytes;
    for (int64_t i = 0; i < records->count; i++) bytes += phi_slice_length(records->cells[i]);
    char *name;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, bytes, &name));

    for (int64_t i = 0; i < table->width; i++, name += strlen(name) + 1) {
        const phi_slice cell =
            i < without_cell ? phi_slice_of("") : records->cells[i - without_cell];
        phi_table_column *column = &table->columns[i];
        column->name = name;
        column->unnamed = !table->has_header || phi_slice_is_empty(cell);
        if (column->unnamed)
            snprintf(name, number_bytes, PHI_UNNAMED_PREFIX "%" PRId64, i + 1);
        else
            memcpy(name, cell.begin, (size_t)phi_slice_length(cell));
    }
    return PHI_OK;
}

/* Mark the columns that stray delimiters leave, with the first row current. Without a header, they
 * can only be at its end. The first `filled` columns have values in other rows, and are spared. */
static void mark_blank_columns(phi_table *table, int64_t filled)
{
    const phi_records *records = &table->records;
    for (int64_t i = table->width - 1; i >= 0; i--) {
        const bool empty = i >= records->count || phi_slice_is_empty(records->cells[i]);
        const bool at_end = table->required_cells == 0;
        if (table->columns[i].unnamed && empty && i >= filled && (table->has_header || at_end))
            table->columns[i].role = PHI_ROLE_BLANK;
        else if (at_end)
            table->required_cells = i + 1;
    }
}

/* Refuse a first record that counts up, if the current one has decimals there, or if the first is
 * like "country,2019,2020,2021" and the current one is not. */
static phi_status refuse_counting_header(phi_table *table, counting_run run)
{
    phi_records *records = &table->records;
    bool doubtful = run.first > 0 && run.start > 0 && records->count > 0 &&
                    counting_cells(records).count < run.count;
    for (int64_t i = run.first; i < phi_min(run.first + run.count, records->count); i++) {
        const phi_slice cell = records->cells[i];
        doubtful |=
            phi_looks_numeric(cell) && (phi_slice_find(cell, '.') || phi_slice_find(cell, ','));
    }
    if (!doubtful) return PHI_OK;
    return phi_line_fail_suggesting(records->lines, table->top_line, PHI_OPTION_HEADER,
                                    ": numbers that count up could be headings or data; say which");
}

/* Name the columns, with the table's first record current. */
static phi_status read_top(phi_reader *reader, phi_table *table, const record_profile *top,
                           int64_t row_extent)
{
    const phi_reader_options *options = &reader->options;
    phi_records *records = &table->records;
    const bool guessing = options->header == PHI_HEADER_AUTO;
    table->top_line = records->line;
    PHI_TRY(choose_header(reader, table, top));
    /* R gives the rows' names no cell in the header. Only an option tells that from a lost heading.
     */
    const bool row_names = table->has_header && records->count + 1 == row_extent &&
                           (lists_first_column(options->ignored, options->ignored_count) ||
                            lists_first_column(options->kept, options->kept_count));
    PHI_TRY(name_columns(reader, table, row_names));

    const phi_line_place first_row =
        table->has_header ? phi_lines_place(records->lines) : top->place;
    const counting_run counting =
        guessing && !table->has_header ? counting_cells(records) : (counting_run){0};
    if (!table->has_header) mark_blank_columns(table, row_extent);
    PHI_TRY(phi_records_next(records));
    if (table->has_header) mark_blank_columns(table, 0);
    if (counting.count >= SHORTEST_COUNTING_HEADER)
        PHI_TRY(refuse_counting_header(table, counting));
    return phi_lines_return(records->lines, first_row);
}

phi_status phi_table_find_layout(phi_reader *reader, phi_table *table)
{
    const phi_reader_options *options = &reader->options;
    phi_records *records = &table->records;
    table_sample sample;
    PHI_TRY(options->delimiter ? take_sample(records, (char)options->delimiter, &sample)
                               : choose_delimiter(records, &sample));

    const int64_t lines_above = records->lines->number;
    int64_t top = find_top(&sample, options->header);
    if (options->header == PHI_HEADER_ABSENT)
        for (top = 0; top + 1 < sample.count && sample.records[top].comment;) top++;
    if (top > 0) PHI_TRY(phi_lines_return(records->lines, sample.records[top].place));

    const phi_line_place place = phi_lines_place(records->lines);
    PHI_TRY(phi_records_next(records));
    if (records->count == 0) return PHI_OK;
    if (top > 0) reader->skipped_lines = records->line - 1 - lines_above;
    const record_profile profile = profile_of(records, place);
    return records->count > 0 ? read_top(reader, table, &profile, sample.extent) : PHI_OK;
}
