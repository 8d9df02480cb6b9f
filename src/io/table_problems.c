/* The columns that need the caller's decision. They are collected over the whole pass and reported
 * together, so that one refusal gives every option that the table needs. */
#include "io/table.h"

#include <stdarg.h>
#include <stdio.h>

/* A column is taken for identifiers if this share of its cells are different words. Each such word
 * would get a coefficient fitted to about one row. The least count spares tiny tables. */
static const double identifier_share = 0.8;
enum { FEWEST_IDENTIFIERS = 5 };
/* A few values such as "36 months" and "60 months" are categories. More are measurements. */
enum { MOST_CATEGORIES_WITH_UNITS = 12 };

/* ---- Cells ----------------------------------------------------------------------------------- */

typedef struct column_text {
    char text[sizeof(phi_excerpt) + sizeof "column -9223372036854775808 ()"];
} column_text;

/* As in "column 3 (rooms)". */
static column_text describe_column(const phi_table *table, int64_t column)
{
    column_text result;
    if (table->columns[column].unnamed)
        snprintf(result.text, sizeof result.text, "column %" PRId64, column + 1);
    else
        snprintf(result.text, sizeof result.text, "column %" PRId64 " (%s)", column + 1,
                 phi_excerpt_of(phi_slice_of(table->columns[column].name)).text);
    return result;
}

phi_status phi_table_refuse_at(phi_table *table, int64_t line, int64_t column, const char *cause)
{
    return phi_line_fail(table->records.lines, line, ", %s: %s",
                         describe_column(table, column).text, cause);
}

static phi_status note(phi_reader *reader, phi_table *table, int64_t column, phi_cell_fault fault,
                       phi_bad_cells **cells)
{
    if (table->read_only) return PHI_CANCELLED;
    const phi_records *records = &table->records;
    table->has_problems = true;
    if (!*cells) {
        PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, cells));
        **cells = (phi_bad_cells){
            .fault = fault, .text = phi_excerpt_of(records->cells[column]), .line = records->line};
    }
    (*cells)->count += (*cells)->last_line != records->line; /* a record may be read twice */
    (*cells)->last_line = records->line;
    return PHI_OK;
}

phi_status phi_table_note_unreadable(phi_reader *reader, phi_table *table, int64_t column,
                                     phi_cell_fault fault)
{
    return note(reader, table, column, fault, &table->columns[column].unreadable);
}

static bool can_take_mean(const phi_reader *reader, const phi_table_column *column)
{
    const phi_schema *schema = reader->labels.schema;
    return column->role == PHI_ROLE_FEATURE &&
           (!reader->options.model || (schema && schema->missing == PHI_MISSING_MEAN));
}

phi_status phi_table_note_missing(phi_reader *reader, phi_table *table, int64_t column)
{
    phi_table_column *own = &table->columns[column];
    const bool maybe_heading = !table->has_header && table->records.line == table->top_line &&
                               !phi_slice_is_empty(table->records.cells[column]);
    phi_cell_fault fault = {
        can_take_mean(reader, own) ? "drop such rows, or fill in the mean" : "drop such rows",
        PHI_OPTION_MISSING, maybe_heading ? PHI_OPTION_HEADER : PHI_OPTION_NONE};
    if (own->role == PHI_ROLE_TARGET && own->kind == PHI_COLUMN_CATEGORIES && !maybe_heading &&
        !reader->options.model && !phi_slice_is_empty(table->records.cells[column]))
        fault = (phi_cell_fault){"drop such rows, or take it as a label", PHI_OPTION_MISSING,
                                 PHI_OPTION_TARGET_KIND};
    return note(reader, table, column, fault, &own->missing);
}

/* ---- The report ------------------------------------------------------------------------------ */

typedef struct report {
    const phi_reader *reader;
    const phi_table *table;
    int64_t lines_above;          /* of this shard */
    int64_t column;               /* that is being judged */
    int64_t count;                /* of problems so far */
    int64_t columns, last_column; /* that have any */
    bool needs_correcting; /* the problem is in a few cells, which no option is sure to suit */
    phi_error error;       /* the first problem in full, then the other columns' names */
} report;

/* What an option takes to name the column: its heading, unless another column has that too. */
static const char *name_for_options(const report *work, char *number, size_t bytes)
{
    const phi_table *table = work->table;
    const phi_table_column *own = &table->columns[work->column];
    enum { MOST_HEADINGS_COMPARED = 10000 }; /* every column may have a problem */
    bool usable = !own->unnamed && table->width <= MOST_HEADINGS_COMPARED;
    for (int64_t i = 0; usable && i < table->width; i++)
        usable = i == work->column || strcmp(table->columns[i].name, own->name) != 0;
    snprintf(number, bytes, "%" PRId64, work->column + 1);
    return usable ? own->name : number;
}

static void tell_caller(const report *work, const char *message, phi_option option,
                        phi_option alternative)
{
    const phi_reader *reader = work->reader;
    /* Shards that gather read the file again as a whole, and report then. */
    if (!reader->options.on_problem ||
        (reader->in_shard && reader->options.gather && !reader->whole_first))
        return;
    phi_column_problem problem = {
        .column = work->column + 1, .message = message, .options = {option, alternative}};
    char number[sizeof "-9223372036854775808"];
    if (!work->needs_correcting &&
        (option == PHI_OPTION_IGNORED || option == PHI_OPTION_CATEGORICAL))
        problem.value = name_for_options(work, number, sizeof number);
    if (option == PHI_OPTION_MISSING)
        problem.value = phi_missing_name(can_take_mean(reader, &work->table->columns[work->column])
                                             ? PHI_MISSING_MEAN
                                             : PHI_MISSING_DROP);
    reader->options.on_problem(reader->options.problem_state, &problem);
}

/* @param line  0 for a problem of the whole column. */
__attribute__((format(printf, 5, 6))) static void add_problem(report *work, int64_t line,
                                                              phi_option option,
                                                              phi_option alternative,
                                                              const char *format, ...)
{
    char cause[PHI_MESSAGE_BYTES], place[sizeof ", line -9223372036854775808"] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (line > 0) snprintf(place, sizeof place, ", line %" PRId64, work->lines_above + line);
    const column_text column = describe_column(work->table, work->column);
    phi_set_message("%s%s, %s: %s", work->reader->input.name, place, column.text, cause);
    const phi_error own = *phi_thread_error();
    tell_caller(work, own.message, option, alternative);

    *phi_thread_error() = work->count++ == 0 ? own : work->error;
    if (work->columns > 0 && work->column != work->last_column)
        phi_wrap_message("%s%s%s", phi_last_error(),
                         work->columns == 1 ? ". A decision is also needed on " : ", ",
                         column.text);
    work->columns += work->columns == 0 || work->column != work->last_column;
    work->last_column = work->column;
    phi_suggest(option);
    phi_suggest(alternative);
    work->error = *phi_thread_error();
}

static void report_cells(report *work, const phi_bad_cells *cells, bool missing)
{
    if (!cells) return;
    const phi_cell_fault *fault = &cells->fault;
    char count[sizeof " (-9223372036854775808 such cells)"] = "";
    if (cells->count > 1) snprintf(count, sizeof count, " (%" PRId64 " such cells)", cells->count);
    work->needs_correcting = fault->option == PHI_OPTION_IGNORED;
    if (!missing)
        add_problem(work, cells->line, fault->option, fault->alternative, "\"%s\"%s %s",
                    cells->text.text, count, fault->cause);
    else if (*cells->text.text)
        add_problem(work, cells->line, fault->option, fault->alternative,
                    "\"%s\" is a missing value%s; %s", cells->text.text, count, fault->cause);
    else
        add_problem(work, cells->line, fault->option, fault->alternative, "the cell is empty%s; %s",
                    count, fault->cause);
    work->needs_correcting = false;
}

/* ---- Whole columns --------------------------------------------------------------------------- */

static phi_excerpt excerpt_of_word(const phi_word *word)
{
    return phi_excerpt_of(phi_slice_of(word->text));
}

static void report_case_pair(report *work, const phi_word *const pair[2], bool labels)
{
    char first_line[sizeof " on line -9223372036854775808"] = "";
    if (pair[0]->line > 0)
        snprintf(first_line, sizeof first_line, " on line %" PRId64,
                 work->lines_above + pair[0]->line);
    add_problem(work, pair[1]->line, labels ? PHI_OPTION_TARGET_KIND : PHI_OPTION_CATEGORICAL,
                PHI_OPTION_NONE,
                "\"%s\" differs only in case or typography from \"%s\"%s; correct one, or take the "
                "%s as they are",
                excerpt_of_word(pair[1]).text, excerpt_of_word(pair[0]).text, first_line,
                labels ? "labels" : "categories");
}

static phi_status check_case(report *work, const phi_table_column *column)
{
    const phi_words *words = phi_column_words(work->reader, column);
    if (phi_words_are_booleans(words)) return PHI_OK;
    const phi_word *pair[2];
    PHI_TRY(phi_words_find_case_pair(words, pair));
    if (!pair[0] && column->role == PHI_ROLE_FEATURE)
        PHI_TRY(phi_words_find_stop_pair(words, pair));
    if (pair[0]) report_case_pair(work, pair, column->role == PHI_ROLE_TARGET);
    return PHI_OK;
}

/* What a feature's words are, if they make no categories; else NULL. */
static const char *why_no_categories(const phi_feature *feature)
{
    const int64_t count = phi_words_count(feature->words);
    int64_t dates = 0, amounts = 0;
    for (int64_t i = 0; i < count; i++) {
        const phi_slice word = phi_slice_of(phi_word_at(feature->words, i)->text);
        const phi_unit unit = phi_unit_of(word);
        dates += phi_is_date(word);
        amounts += unit == PHI_UNIT_SIGN || (unit && count > MOST_CATEGORIES_WITH_UNITS);
    }
    if (2 * dates > count) return "dates or times";
    if (2 * amounts > count) return "numbers with units";
    const bool identifiers = count >= FEWEST_IDENTIFIERS &&
                             (double)count >= identifier_share * (double)feature->tally.count;
    return identifiers ? "words that are nearly all different" : NULL;
}

static bool has_most_categories(const phi_encoder *encoder, const phi_feature *feature)
{
    for (const phi_feature *other = encoder->features;
         other < encoder->features + encoder->feature_count; other++) {
        if (!other->words) continue;
        const int64_t lead = phi_words_count(other->words) - phi_words_count(feature->words);
        if (lead > 0 || (lead == 0 && other < feature)) return false;
    }
    return true;
}

/* Report a feature that is best left out. Its cells' problems then do not matter. */
static bool report_unusable(report *work, const phi_table_column *column)
{
    const phi_encoder *encoder = &work->reader->encoder;
    const phi_feature *feature = &encoder->features[column->position];
    const int64_t before = work->count, limit_line = work->table->line_past_limit;
    const char *words = feature->words && !column->verbatim ? why_no_categories(feature) : NULL;
    if (!feature->has_value && work->table->scanned_rows > 0)
        add_problem(work, 0, PHI_OPTION_IGNORED, PHI_OPTION_NONE,
                    "every value is missing; leave it out");
    else if (limit_line > 0 && feature->words && has_most_categories(encoder, feature))
        add_problem(work, limit_line, PHI_OPTION_IGNORED, PHI_OPTION_NONE,
                    "with its %" PRId64
                    " values so far, the table passes the limit of " PHI_CATEGORY_LIMITS
                    "; leave it out",
                    phi_words_count(feature->words));
    else if (words)
        add_problem(work, phi_word_at(feature->words, 0)->line, PHI_OPTION_IGNORED,
                    PHI_OPTION_CATEGORICAL,
                    "it holds %s, such as \"%s\"; leave it out, or take it as categories", words,
                    excerpt_of_word(phi_word_at(feature->words, 0)).text);
    return work->count > before;
}

static phi_status judge_column(report *work)
{
    const phi_table_column *column = &work->table->columns[work->column];
    const bool training = !work->reader->options.model;
    if (work->column == 0 && work->table->has_row_numbers)
        add_problem(work, 0, PHI_OPTION_IGNORED, PHI_OPTION_HEADER,
                    "it has no heading; if it numbers the rows, leave it out, and if it is data, "
                    "say that the file has a header");
    if (training && column->role == PHI_ROLE_FEATURE && report_unusable(work, column))
        return PHI_OK;
    report_cells(work, column->unreadable, false);
    report_cells(work, column->missing, true);
    const bool has_words = training && column->kind == PHI_COLUMN_CATEGORIES;
    return has_words && !column->verbatim ? check_case(work, column) : PHI_OK;
}

phi_status phi_table_report_problems(const phi_reader *reader, phi_table *table)
{
    report work = {.reader = reader, .table = table};
    if (reader->in_shard && !reader->options.gather && !reader->whole_first)
        work.lines_above = phi_lines_above(table->records.lines);
    for (; work.column < table->width; work.column++) PHI_TRY(judge_column(&work));
    return work.count > 0 ? PHI_ERROR_FORMAT : PHI_OK;
}
