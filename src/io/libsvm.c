/* LIBSVM text: "label [qid:number] index:value ... [# comment]". */
#include "io/text.h"

#include <stdlib.h>

/* Detection looks far, since a file may start with thousands of rows that have only a label. */
enum { DETECTION_LINES = 100 * PHI_SAMPLE_LINES, SHORTEST_PAIR = sizeof "1:1" };

static const char query_prefix[] = "qid:";

static phi_slice without_comment(phi_slice line)
{
    const char *comment = phi_slice_find(line, '#');
    if (comment) line.end = comment;
    return phi_trimmed(line);
}

/* ---- Telling it from a table ----------------------------------------------------------------- */

/* With one colon, unlike a time of day with seconds. */
static bool looks_like_pair(phi_slice word)
{
    const char *colon = phi_slice_find(word, ':');
    if (!colon || phi_slice_find((phi_slice){colon + 1, word.end}, ':')) return false;
    return phi_slice_starts_with(word, query_prefix) ||
           phi_looks_numeric((phi_slice){word.begin, colon});
}

static bool is_whole_pair(phi_slice word)
{
    double value;
    return looks_like_pair(word) &&
           phi_parse_number((phi_slice){phi_slice_find(word, ':') + 1, word.end}, '.', &value);
}

/* 1 for a line of LIBSVM text, -1 for a line of a table, and 0 for one that could be either. */
static int vote_of(phi_slice line)
{
    double label;
    const phi_slice first = phi_take_word(&line), second = phi_take_word(&line);
    const bool labelled = phi_parse_number(first, '.', &label);
    if (phi_slice_is_empty(first) || (labelled && phi_slice_is_empty(second))) return 0;
    if (labelled) return looks_like_pair(second) ? 1 : -1;

    const phi_slice third = phi_take_word(&line);
    const bool only_pairs = is_whole_pair(phi_slice_is_empty(second) ? first : second) &&
                            (phi_slice_is_empty(third) || looks_like_pair(third));
    return only_pairs ? 1 : -1;
}

phi_status phi_libsvm_detect(const phi_reader *reader, phi_lines *lines, bool *is_libsvm)
{
    const phi_line_place top = phi_lines_place(lines);
    int votes = 0, balance = 0;
    while (votes < PHI_SAMPLE_LINES && lines->number - top.number < DETECTION_LINES &&
           lines->input->offset - top.offset < PHI_SAMPLE_BYTES) {
        PHI_TRY(phi_lines_next(lines));
        if (!lines->line.begin) break;
        const int vote = vote_of(without_comment(lines->line));
        votes += vote != 0;
        balance += vote;
    }
    /* Lone numbers are rows of zeros, unless a model was fitted on a table or wants one column. */
    const phi_model *model = reader->options.model;
    const bool one_column =
        model && (model->labels.column_names ||
                  (model->columns == 1 && reader->options.target_kind == PHI_TARGETS_NONE));
    const bool empty = lines->number == top.number;
    *is_libsvm = votes > 0 ? balance >= 0 : !one_column && !empty;
    return phi_lines_return(lines, top);
}

phi_status phi_libsvm_open(phi_reader *reader, phi_text *text)
{
    const phi_reader_options *options = &reader->options;
    PHI_TRY(phi_refuse_table_options(reader));
    PHI_TRY(phi_refuse_option(reader, options->target_count, PHI_OPTION_TARGETS));
    PHI_TRY(phi_refuse_option(reader, options->weights, PHI_OPTION_WEIGHTS));
    const bool precomputed = options->model ? options->model->kernel.kind == PHI_KERNEL_PRECOMPUTED
                                            : options->precomputed;
    text->numbered_rows = precomputed && reader->labels.index_base == 1;
    text->checks_row_numbers = !options->model && (options->parts == 1 || !options->file_per_part);
    reader->contents.targets = options->target_kind != PHI_TARGETS_NONE;
    if (options->model && reader->contents.targets && phi_model_targets(options->model) > 1)
        return phi_fail(PHI_ERROR_FORMAT, "%s has one target, but the model has %" PRId64,
                        reader->input.name, options->model->outputs);
    return PHI_OK;
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* Refuse the word that `rest` starts with. Columns count bytes from 1. */
static phi_status refuse_word(phi_lines *lines, phi_slice rest, const char *cause)
{
    const phi_slice word = phi_take_word(&rest);
    return phi_line_fail(lines, lines->number, ", column %td: \"%s\" %s",
                         word.begin - lines->line.begin + 1, phi_excerpt_of(word).text, cause);
}

static phi_status read_label(phi_reader *reader, phi_lines *lines, phi_slice *rest)
{
    const phi_slice start = *rest, word = phi_take_word(rest);
    double label;
    const bool numeric = phi_parse_number(word, '.', &label);
    if (!numeric && looks_like_pair(word)) {
        *rest = start;
        if (reader->contents.targets == 0) return PHI_OK;
        return refuse_word(lines, start,
                           "has no label before it; multi-label rows and rows with no label "
                           "cannot be fitted or scored");
    }
    if (reader->contents.targets == 0) return PHI_OK;
    if (!numeric && phi_slice_find(word, ',') && phi_is_digit(word.end[-1]))
        return refuse_word(lines, start, "is a list of labels; multi-label rows are not supported");
    if (!numeric)
        return refuse_word(lines, start, "is not a number, as a label in LIBSVM text must be");
    if (!phi_type_holds(PHI_F64, label))
        return refuse_word(lines, start, phi_too_large_for(PHI_F64));
    return phi_bytes_append(&reader->store.targets, &label, sizeof label);
}

static void skip_query(phi_slice *rest)
{
    rest->begin = phi_skip_blanks(rest->begin, rest->end);
    if (phi_slice_starts_with(*rest, query_prefix)) phi_take_word(rest);
}

/* LIBSVM starts each row of a kernel matrix with its number, which for a test row is anything. */
static phi_status skip_row_number(const phi_reader *reader, phi_text *text, phi_slice *rest)
{
    const phi_slice start = phi_trimmed(*rest);
    if (!phi_slice_starts_with(start, "0:")) return PHI_OK;
    const phi_slice word = phi_take_word(rest), digits = {word.begin + strlen("0:"), word.end};
    double number;
    if (!text->checks_row_numbers ||
        (phi_parse_number(digits, '.', &number) &&
         number == (double)(reader->next_row + reader->batch_rows + 1)))
        return PHI_OK;
    return phi_or_suggest(
        refuse_word(&text->lines, start,
                    "is not this row's number, as LIBSVM's precomputed kernels have it; if it "
                    "is a kernel value, the index base is 0"),
        PHI_OPTION_INDEX_BASE);
}

/* Read "index:value" from the start of `rest`. Returns where it ends, or NULL. */
static inline const char *scan_pair(phi_slice rest, int64_t *index, double *value)
{
    const char *colon = phi_scan_count(rest, index);
    if (colon == rest.begin || colon == rest.end || *colon != ':') return NULL;
    const char *after = phi_scan_number((phi_slice){colon + 1, rest.end}, '.', value);
    return after && (after == rest.end || phi_is_blank(*after)) ? after : NULL;
}

static phi_status refuse_pair(const phi_reader *reader, phi_lines *lines, phi_slice rest)
{
    int64_t index;
    double value;
    if (!scan_pair(rest, &index, &value))
        return refuse_word(lines, rest, "is not index:value, a whole number and a finite number");
    if (index > PHI_MAX_COLUMNS)
        return refuse_word(lines, rest, "has an index past the limit of 100,000,000 columns");
    if (!phi_type_holds(reader->contents.type, value))
        return phi_or_suggest(refuse_word(lines, rest, phi_too_large_for(reader->contents.type)),
                              phi_option_for_range(reader->contents.type));
    const bool by_model =
        reader->options.model && reader->options.index_base == PHI_INDEX_BASE_AUTO;
    const char *cause =
        by_model ? "has index 0, but the model counts its columns from 1; if its training file "
                   "also counted from 0, fit again with an index base of 0, and if only this one "
                   "does, give that base here"
                 : "has index 0, but the columns are counted from 1; if this file counts from 0, "
                   "give an index base of 0";
    return phi_or_suggest(refuse_word(lines, rest, cause), PHI_OPTION_INDEX_BASE);
}

static int compare_indices(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static phi_status refuse_repeats(phi_text *text, const int32_t *indices, int64_t count)
{
    text->sorted.size = 0;
    PHI_TRY(phi_bytes_append(&text->sorted, indices, count * (int64_t)sizeof *indices));
    int32_t *sorted = (void *)text->sorted.data;
    qsort(sorted, (size_t)count, sizeof *sorted, compare_indices);
    for (int64_t i = 1; i < count; i++)
        if (sorted[i] == sorted[i - 1])
            return phi_line_fail(&text->lines, text->lines.number, ": index %d comes twice",
                                 sorted[i]);
    return PHI_OK;
}

/* The pairs of one row, as they are written past the end of the store. */
typedef struct sparse_row {
    int32_t *indices;
    void *values;
    int64_t count, dropped;
} sparse_row;

static phi_status scan_pairs(const phi_reader *reader, phi_lines *lines, phi_slice rest,
                             sparse_row *row)
{
    const phi_type type = reader->contents.type;
    const bool base_known =
        reader->fixed_shape || reader->options.index_base != PHI_INDEX_BASE_AUTO;
    const int64_t least = base_known ? reader->labels.index_base : 0;
    const int64_t unused = reader->fixed_shape ? least + reader->contents.columns : INT64_MAX;

    while ((rest.begin = phi_skip_blanks(rest.begin, rest.end)) < rest.end) {
        int64_t index;
        double value;
        const char *after = scan_pair(rest, &index, &value);
        if (!after || index < least || index > PHI_MAX_COLUMNS || !phi_type_holds(type, value))
            return refuse_pair(reader, lines, rest);
        rest.begin = after;
        if (index >= unused) {
            row->dropped++;
            continue;
        }
        phi_store_value(row->values, type, row->count, value);
        row->indices[row->count++] = (int32_t)index;
    }
    return PHI_OK;
}

static phi_status note_indices(phi_contents *contents, phi_text *text, const sparse_row *row)
{
    bool ascending = true;
    int64_t least = contents->least_index, greatest = -1;
    for (int64_t i = 0; i < row->count; i++) {
        ascending &= row->indices[i] > greatest;
        least = phi_min(least, row->indices[i]);
        greatest = phi_max(greatest, row->indices[i]);
    }
    contents->least_index = least;
    contents->greatest_index = phi_max(contents->greatest_index, greatest);
    return ascending ? PHI_OK : refuse_repeats(text, row->indices, row->count);
}

static phi_status read_pairs(phi_reader *reader, phi_text *text, phi_slice rest)
{
    phi_row_store *store = &reader->store;
    const int64_t value_bytes = phi_type_bytes(reader->contents.type);
    const int64_t index_bytes = sizeof(int32_t), most = phi_slice_length(rest) / SHORTEST_PAIR + 1;
    PHI_TRY(phi_bytes_reserve(&store->values, most * value_bytes));
    PHI_TRY(phi_bytes_reserve(&store->column_indices, most * index_bytes));

    sparse_row row = {phi_bytes_end(&store->column_indices), phi_bytes_end(&store->values), 0, 0};
    PHI_TRY(scan_pairs(reader, &text->lines, rest, &row));
    PHI_TRY(note_indices(&reader->contents, text, &row));
    store->values.size += row.count * value_bytes;
    store->column_indices.size += row.count * index_bytes;
    reader->pass.stored_values += row.count;
    reader->pass.dropped_values += row.dropped;
    const int32_t next_start = (int32_t)(store->column_indices.size / index_bytes);
    return phi_bytes_append(&store->row_starts, &next_start, sizeof next_start);
}

static bool has_label(phi_slice line)
{
    return !looks_like_pair(phi_take_word(&line));
}

phi_status phi_libsvm_read_row(phi_reader *reader, phi_text *text)
{
    phi_slice rest;
    int64_t empty_line = 0;
    do {
        PHI_TRY(phi_lines_next(&text->lines));
        reader->ended = !text->lines.line.begin;
        if (reader->ended) return PHI_OK;
        rest = without_comment(text->lines.line);
        if (phi_slice_is_empty(phi_trimmed(text->lines.line))) empty_line = text->lines.number;
    } while (phi_slice_is_empty(rest));

    /* Passing over a row of zeros would put every later prediction on the wrong line. */
    if (empty_line > 0 && reader->contents.targets == 0 && !has_label(rest))
        return phi_line_fail(&text->lines, empty_line,
                             ": among rows with no label, an empty line could be a row of zeros; "
                             "if it is, write it as 0, and if not, remove it");
    PHI_TRY(read_label(reader, &text->lines, &rest));
    skip_query(&rest);
    if (text->numbered_rows) PHI_TRY(skip_row_number(reader, text, &rest));
    PHI_TRY(read_pairs(reader, text, rest));
    reader->batch_rows++;
    reader->pass.records++;
    return PHI_OK;
}
