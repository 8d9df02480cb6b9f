/* Agreement among the processes that read shards of one data set. Every shard makes the same calls
 * of `gather`, whatever has gone wrong on it, so none is left waiting. */
#include "io/reader.h"

#include <math.h>
#include <stdio.h>

typedef struct summary {
    phi_status status;
    phi_error error;
    phi_shard_evidence evidence;
    int64_t file_bytes;
    phi_contents contents;
    int64_t word_count, name_count;
    /* Its text holds its labels, the names of its columns and targets, and its packed encoder. */
    int64_t encoder_start, text_bytes;
} summary;

typedef struct exchange {
    const phi_reader_options *options;
    phi_reader *reader;
    phi_arena arena;
    phi_bytes text;     /* this shard's */
    summary *summaries; /* one for each shard */
    char *texts;        /* likewise, text_stride apart */
    int64_t text_stride;
    phi_agreement *result;
} exchange;

static phi_status gather(const phi_reader_options *options, const void *mine, int64_t bytes,
                         void *all)
{
    const phi_status status = options->gather(options->gather_state, mine, bytes, all);
    return status == PHI_OK ? PHI_OK : phi_fail(status, "the ranks cannot reach each other");
}

phi_status phi_agree_on_status(const phi_reader_options *options, phi_status status)
{
    const uint8_t mine = (uint8_t)status;
    uint8_t all[PHI_MAX_SHARDS];
    PHI_TRY(gather(options, &mine, sizeof mine, all));
    for (int32_t shard = 0; shard < options->parts; shard++) {
        const phi_status theirs = all[shard];
        if (theirs == PHI_OK) continue;
        if (theirs == status) return status;
        return phi_fail(theirs, "rank %d cannot read its part: %s", shard, phi_status_name(theirs));
    }
    return status;
}

static phi_status pack_names(const char *const *names, int64_t count, phi_bytes *text)
{
    for (int64_t i = 0; i < count; i++)
        PHI_TRY(phi_bytes_append(text, names[i], (int64_t)strlen(names[i]) + 1));
    return PHI_OK;
}

static phi_status summarise(phi_reader *reader, summary *mine, phi_bytes *text)
{
    const phi_contents *contents = &reader->contents;
    mine->contents = *contents;
    mine->file_bytes = reader->input.file_bytes;
    if (reader->fixed_shape) return PHI_OK;
    mine->word_count = phi_words_count(&reader->label_words);
    PHI_TRY(phi_words_pack(&reader->label_words, text));
    if (reader->labels.column_names) {
        mine->name_count = contents->columns + contents->targets;
        PHI_TRY(pack_names(reader->labels.column_names, contents->columns, text));
        PHI_TRY(pack_names(reader->labels.target_names, contents->targets, text));
    }
    mine->encoder_start = text->size;
    if (!reader->encoder.tallied) PHI_TRY(phi_encoder_pack(reader, text));
    mine->text_bytes = text->size;
    return PHI_OK;
}

/* Whether one process might refuse the table, or read it otherwise than its shards have. This errs
 * towards yes: table_checks.c decides, once the table has been read whole. */
static bool must_read_whole(const exchange *work)
{
    int64_t rows = 0;
    double sum = 0, last_term = 0;
    for (int32_t shard = 0; shard < work->options->parts; shard++) {
        const phi_shard_evidence *theirs = &work->summaries[shard].evidence;
        if (theirs->cut_in_cell || theirs->has_problems || (rows == 0 && theirs->lone_first_words))
            return true;
        if (theirs->rows > 0) last_term = theirs->last_term;
        rows += theirs->rows;
        sum += theirs->sum;
    }
    const double above = sum - last_term;
    return fabs(last_term - above) < 2 * PHI_TOTALS_ROUNDING * fabs(above);
}

static bool all_have_error(const exchange *work, const summary *one)
{
    for (int32_t shard = 0; shard < work->options->parts; shard++) {
        const summary *theirs = &work->summaries[shard];
        if (theirs->status != one->status || strcmp(theirs->error.message, one->error.message) != 0)
            return false;
    }
    return true;
}

static phi_status exchange_summaries(exchange *work, phi_status status)
{
    const phi_reader_options *options = work->options;
    summary mine;
    memset(&mine, 0, sizeof mine);
    mine.status = status == PHI_OK ? summarise(work->reader, &mine, &work->text) : status;
    if (work->reader) mine.evidence = phi_evidence_of_shard(work->reader);
    mine.error = *phi_thread_error();

    PHI_TRY(phi_agree_on_status(options,
                                PHI_ARENA_NEW(&work->arena, options->parts, &work->summaries)));
    PHI_TRY(gather(options, &mine, sizeof mine, work->summaries));
    work->result->must_read_whole = must_read_whole(work);
    for (int32_t shard = 0; shard < options->parts; shard++) {
        const summary *theirs = &work->summaries[shard];
        if (theirs->status != PHI_OK) {
            *phi_thread_error() = theirs->error;
            if (all_have_error(work, theirs)) return theirs->status;
            return phi_fail_wrapping(theirs->status, "rank %d: %s", shard, phi_last_error());
        }
        if (phi_shares_file(options) && theirs->file_bytes != work->summaries[0].file_bytes)
            return phi_fail(PHI_ERROR_FILE, "%s is not the same file for ranks 0 and %d",
                            work->reader ? work->reader->input.name : "the data", shard);
        work->text_stride = phi_max(work->text_stride, theirs->text_bytes);
    }
    return mine.status;
}

static phi_status make_room_for_texts(exchange *work)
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

static phi_slice names_of(const exchange *work, int32_t shard)
{
    const summary *theirs = &work->summaries[shard];
    const char *text = work->texts + shard * work->text_stride;
    return (phi_slice){skip_strings(text, theirs->word_count), text + theirs->encoder_start};
}

static bool has_encoder(const summary *one)
{
    return one->text_bytes > one->encoder_start;
}

/* What differs between two shards that have rows, or NULL. */
static const char *difference(const exchange *work, int32_t first, int32_t second)
{
    const phi_contents *a = &work->summaries[first].contents;
    const phi_contents *b = &work->summaries[second].contents;
    if (a->format != b->format) return "formats";
    if (a->type != b->type) return "types of number";
    if (a->columns != b->columns) return "numbers of columns";
    if (a->targets != b->targets) return "numbers of targets";
    if (a->numeric_labels != b->numeric_labels) return "kinds of label, numbers and words";
    const phi_slice a_names = names_of(work, first), b_names = names_of(work, second);
    const bool same_names =
        phi_slice_length(a_names) == phi_slice_length(b_names) &&
        !memcmp(a_names.begin, b_names.begin, (size_t)phi_slice_length(a_names));
    if (!same_names) return "headings";
    const bool same_kinds =
        has_encoder(&work->summaries[first]) == has_encoder(&work->summaries[second]);
    return same_kinds ? NULL : "kinds of column, numbers and words";
}

static phi_status refuse_difference(const exchange *work, int32_t first, int32_t second)
{
    const char *different = difference(work, first, second);
    if (!different) return PHI_OK;
    const bool labels_differ = work->summaries[first].contents.numeric_labels !=
                               work->summaries[second].contents.numeric_labels;
    return phi_fail_suggesting(
        PHI_ERROR_FORMAT, labels_differ ? PHI_OPTION_TARGET_KIND : PHI_OPTION_NONE,
        "the rows of ranks %d and %d have different %s", first, second, different);
}

static phi_status merge_shard(exchange *work, int32_t shard)
{
    const summary *theirs = &work->summaries[shard];
    phi_contents *contents = &work->reader->contents;
    contents->least_index = phi_min(contents->least_index, theirs->contents.least_index);
    contents->greatest_index = phi_max(contents->greatest_index, theirs->contents.greatest_index);

    phi_words *labels = &work->reader->label_words;
    const char *text = work->texts + shard * work->text_stride, *word = text;
    for (int64_t i = 0; i < theirs->word_count; i++, word = skip_strings(word, 1)) {
        if (phi_words_find(labels, word) >= 0) continue;
        if (phi_words_count(labels) == PHI_MAX_CLASSES)
            return phi_fail(PHI_ERROR_FORMAT, "the ranks' rows have more than %d different labels",
                            PHI_MAX_CLASSES);
        PHI_TRY(phi_words_add(labels, word, 0));
    }
    return has_encoder(theirs) ? phi_encoder_merge(work->reader, text + theirs->encoder_start)
                               : PHI_OK;
}

/* A shard with no rows takes its shape and its names from one that has some. */
static phi_status copy_shape_of(exchange *work, int32_t shard)
{
    phi_reader *reader = work->reader;
    const summary *theirs = &work->summaries[shard];
    reader->contents = theirs->contents;
    reader->contents.rows = 0;
    if (reader->fixed_shape) return PHI_OK;
    if (work->options->file_per_part)
        PHI_TRY(phi_encoder_start(reader, has_encoder(theirs) ? theirs->contents.columns : 0));
    reader->labels.column_names = reader->labels.target_names = NULL;
    if (theirs->name_count == 0) return PHI_OK;

    const phi_slice packed = names_of(work, shard);
    const char *text, **names;
    PHI_TRY(PHI_ARENA_COPY(&reader->arena, packed.begin, phi_slice_length(packed), &text));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, theirs->name_count, &names));
    for (int64_t i = 0; i < theirs->name_count; i++, text = skip_strings(text, 1)) names[i] = text;
    reader->labels.column_names = names;
    reader->labels.target_names = names + reader->contents.columns;
    return PHI_OK;
}

static phi_status agree(exchange *work, phi_status status)
{
    PHI_TRY(exchange_summaries(work, status));
    if (work->result->must_read_whole) return PHI_OK;
    work->result->all_read = true;
    PHI_TRY(phi_agree_on_status(work->options, make_room_for_texts(work)));
    PHI_TRY(gather(work->options, work->text.data, work->text_stride, work->texts));

    int32_t first = -1;
    for (int32_t shard = 0; shard < work->options->parts; shard++) {
        const int64_t rows = work->summaries[shard].contents.rows;
        if (rows == 0) continue;
        work->result->total_rows += rows;
        if (first < 0) first = shard;
        if (first == shard && work->reader->contents.rows == 0) PHI_TRY(copy_shape_of(work, shard));
        PHI_TRY(refuse_difference(work, first, shard));
        PHI_TRY(merge_shard(work, shard));
    }
    return PHI_OK;
}

phi_status phi_agree_on_contents(const phi_reader_options *options, phi_reader *reader,
                                 phi_status status, phi_agreement *result)
{
    exchange work = {.options = options, .reader = reader, .result = result};
    status = agree(&work, status);
    phi_bytes_free(&work.text);
    phi_arena_rewind(&work.arena, NULL);
    return status;
}
