/* Agreement among the processes that read parts of one data set. Every part makes the same calls
 * of `gather`, whatever has gone wrong on it, so none is left waiting. */
#include "io/reader.h"

#include <math.h>
#include <stdio.h>

typedef struct summary {
    phi_status status;
    phi_error error;
    phi_evidence evidence;
    int64_t file_bytes;
    phi_contents contents;
    int64_t word_count, name_count;
    int64_t text_bytes; /* of the words, and then the names of the columns and the targets */
} summary;

typedef struct agreement {
    const phi_reader_options *options;
    phi_reader *reader;
    phi_arena arena;
    phi_bytes text;     /* this part's */
    summary *summaries; /* one for each part */
    char *texts;        /* likewise, text_stride apart */
    int64_t text_stride;
    bool in_doubt;
} agreement;

static phi_status gather(const phi_reader_options *options, const void *mine, int64_t bytes,
                         void *all)
{
    const phi_status status = options->gather(options->gather_state, mine, bytes, all);
    return status == PHI_OK ? PHI_OK : phi_fail(status, "the parts cannot reach each other");
}

phi_status phi_agree_on_status(const phi_reader_options *options, phi_status status)
{
    const uint8_t mine = (uint8_t)status;
    uint8_t all[PHI_MAX_PARTS];
    PHI_TRY(gather(options, &mine, sizeof mine, all));
    for (int32_t part = 0; part < options->parts; part++) {
        const phi_status theirs = all[part];
        if (theirs == PHI_OK) continue;
        if (theirs == status) return status;
        return phi_fail(theirs, "rank %d cannot read its part: %s", part, phi_status_name(theirs));
    }
    return status;
}

static phi_status pack_names(const char *const *names, int64_t count, phi_bytes *text)
{
    for (int64_t i = 0; i < count; i++)
        PHI_TRY(phi_bytes_append(text, names[i], (int64_t)strlen(names[i]) + 1));
    return PHI_OK;
}

static phi_status summarise(const phi_reader *reader, summary *mine, phi_bytes *text)
{
    const phi_contents *contents = &reader->contents;
    mine->contents = *contents;
    mine->file_bytes = reader->input.file_bytes;
    if (reader->fixed_shape) return PHI_OK;
    mine->word_count = phi_words_count(&reader->words);
    PHI_TRY(phi_words_pack(&reader->words, text));
    if (reader->labels.column_names) {
        mine->name_count = contents->columns + contents->targets;
        PHI_TRY(pack_names(reader->labels.column_names, contents->columns, text));
        PHI_TRY(pack_names(reader->labels.target_names, contents->targets, text));
    }
    mine->text_bytes = text->size;
    return PHI_OK;
}

/* The evidence of two runs of rows, one after the other. */
static phi_evidence joined(phi_evidence above, phi_evidence below)
{
    phi_evidence both = above;
    both.cut_in_cell |= below.cut_in_cell;
    both.word_labels |= below.word_labels;
    both.numeric_labels |= below.numeric_labels;
    both.mark_certain |= below.mark_certain;
    if (!above.decimal_mark) both.decimal_mark = below.decimal_mark;
    if (above.rows == 0) both.lone_first_label = below.lone_first_label;
    if (below.rows > 0) both.last_first_feature = below.last_first_feature;
    both.rows += below.rows;
    both.first_feature_sum += below.first_feature_sum;
    return both;
}

/* Whether one process might read the table otherwise than its parts have. This errs towards yes:
 * table_doubts.c gives the verdict. */
static bool leaves_doubt(const agreement *work)
{
    phi_evidence all = {0};
    for (int32_t part = 0; part < work->options->parts; part++) {
        const phi_evidence theirs = work->summaries[part].evidence;
        all = joined(all, theirs);
        if (theirs.decimal_mark && theirs.decimal_mark != all.decimal_mark) return true;
    }
    const double above = all.first_feature_sum - all.last_first_feature;
    const bool like_totals =
        fabs(all.last_first_feature - above) < 2 * PHI_TOTALS_ROUNDING * fabs(above);
    return all.cut_in_cell || (all.decimal_mark && !all.mark_certain) ||
           (all.word_labels && all.numeric_labels) || all.lone_first_label || like_totals;
}

static bool all_say(const agreement *work, const summary *one)
{
    for (int32_t part = 0; part < work->options->parts; part++) {
        const summary *theirs = &work->summaries[part];
        if (theirs->status != one->status || strcmp(theirs->error.message, one->error.message) != 0)
            return false;
    }
    return true;
}

static phi_status exchange_summaries(agreement *work, phi_status status)
{
    const phi_reader_options *options = work->options;
    summary mine;
    memset(&mine, 0, sizeof mine);
    mine.status = status == PHI_OK ? summarise(work->reader, &mine, &work->text) : status;
    if (work->reader) mine.evidence = phi_part_evidence(work->reader);
    mine.error = *phi_thread_error();

    PHI_TRY(phi_agree_on_status(options,
                                PHI_ARENA_NEW(&work->arena, options->parts, &work->summaries)));
    PHI_TRY(gather(options, &mine, sizeof mine, work->summaries));
    work->in_doubt = leaves_doubt(work);
    for (int32_t part = 0; part < options->parts; part++) {
        const summary *theirs = &work->summaries[part];
        if (theirs->status != PHI_OK) {
            *phi_thread_error() = theirs->error;
            if (all_say(work, theirs)) return theirs->status;
            return phi_fail_wrapping(theirs->status, "rank %d: %s", part, phi_last_error());
        }
        if (phi_shares_file(options) && theirs->file_bytes != work->summaries[0].file_bytes)
            return phi_fail(PHI_ERROR_FILE, "%s is not the same file for ranks 0 and %d",
                            work->reader ? work->reader->input.name : "the data", part);
        work->text_stride = phi_max(work->text_stride, theirs->text_bytes);
    }
    return mine.status;
}

static phi_status make_room_for_texts(agreement *work)
{
    const int64_t padding = work->text_stride - work->text.size;
    PHI_TRY(phi_bytes_reserve(&work->text, padding));
    memset(phi_bytes_end(&work->text), 0, (size_t)padding);
    return PHI_ARENA_NEW(&work->arena, work->text_stride * work->options->parts, &work->texts);
}

static const char *skip_strings(const char *text, int64_t count)
{
    for (int64_t i = 0; i < count; i++) text += strlen(text) + 1;
    return text;
}

static phi_span names_of(const agreement *work, int32_t part)
{
    const summary *theirs = &work->summaries[part];
    const char *text = work->texts + part * work->text_stride;
    return (phi_span){skip_strings(text, theirs->word_count), text + theirs->text_bytes};
}

/* What differs between two parts that have rows, or NULL. */
static const char *difference(const agreement *work, int32_t first, int32_t second)
{
    const phi_contents *a = &work->summaries[first].contents;
    const phi_contents *b = &work->summaries[second].contents;
    if (a->format != b->format) return "formats";
    if (a->type != b->type) return "types of number";
    if (a->columns != b->columns) return "numbers of columns";
    if (a->targets != b->targets) return "numbers of targets";
    if (a->numeric_labels != b->numeric_labels)
        return "kinds of label, numbers and words; --word-labels reads them all as words";
    const phi_span a_names = names_of(work, first), b_names = names_of(work, second);
    const bool same_names = phi_span_length(a_names) == phi_span_length(b_names) &&
                            !memcmp(a_names.begin, b_names.begin, (size_t)phi_span_length(a_names));
    return same_names ? NULL : "headings";
}

static phi_status merge_part(agreement *work, int32_t part)
{
    const summary *theirs = &work->summaries[part];
    phi_contents *contents = &work->reader->contents;
    contents->least_index = phi_min(contents->least_index, theirs->contents.least_index);
    contents->greatest_index = phi_max(contents->greatest_index, theirs->contents.greatest_index);

    const char *word = work->texts + part * work->text_stride;
    for (int64_t i = 0; i < theirs->word_count; i++, word = skip_strings(word, 1)) {
        int64_t number;
        PHI_TRY(phi_words_number(&work->reader->words, phi_span_of(word), &number));
        if (number < 0)
            return phi_fail(PHI_ERROR_FORMAT, "the parts have more than %d different labels",
                            PHI_MAX_CLASSES);
    }
    return PHI_OK;
}

/* A part with no rows takes its shape and its names from one that has some. */
static phi_status imitate_part(agreement *work, int32_t part)
{
    phi_reader *reader = work->reader;
    const summary *theirs = &work->summaries[part];
    reader->contents = theirs->contents;
    reader->contents.rows = 0;
    if (reader->fixed_shape) return PHI_OK;
    reader->labels.column_names = reader->labels.target_names = NULL;
    if (theirs->name_count == 0) return PHI_OK;

    const phi_span packed = names_of(work, part);
    const char *text, **names;
    PHI_TRY(PHI_ARENA_COPY(&reader->arena, packed.begin, phi_span_length(packed), &text));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, theirs->name_count, &names));
    for (int64_t i = 0; i < theirs->name_count; i++, text = skip_strings(text, 1)) names[i] = text;
    reader->labels.column_names = names;
    reader->labels.target_names = names + reader->contents.columns;
    return PHI_OK;
}

static phi_status agree(agreement *work, phi_status status, int64_t *total_rows)
{
    PHI_TRY(exchange_summaries(work, status));
    if (work->in_doubt) return PHI_OK;
    PHI_TRY(phi_agree_on_status(work->options, make_room_for_texts(work)));
    PHI_TRY(gather(work->options, work->text.data, work->text_stride, work->texts));

    int32_t first = -1;
    *total_rows = 0;
    for (int32_t part = 0; part < work->options->parts; part++) {
        const int64_t rows = work->summaries[part].contents.rows;
        if (rows == 0) continue;
        *total_rows += rows;
        if (first < 0) first = part;
        if (first == part && work->reader->contents.rows == 0) PHI_TRY(imitate_part(work, part));
        const char *different = difference(work, first, part);
        if (different)
            return phi_fail(PHI_ERROR_FORMAT, "the rows of ranks %d and %d have different %s",
                            first, part, different);
        PHI_TRY(merge_part(work, part));
    }
    return PHI_OK;
}

phi_status phi_agree_on_contents(const phi_reader_options *options, phi_reader *reader,
                                 phi_status status, int64_t *total_rows, bool *in_doubt)
{
    agreement work = {.options = options, .reader = reader};
    status = agree(&work, status, total_rows);
    *in_doubt = work.in_doubt;
    phi_bytes_free(&work.text);
    phi_arena_rewind(&work.arena, NULL);
    return status;
}
