/* Opening a data file, and handing out its rows whole or in batches. */
#include "io/reader.h"

#include "io/cells.h"
#include "io/npy.h"

#include <stdlib.h>

enum {
    LARGEST_BATCH_BYTES = 16 << 20,
    BATCHES_IN_LIMIT = 4, /* the rest of the limit is left for the work on a batch */
    LONGEST_SIGNATURE = 8
};

const char *phi_format_name(phi_format format)
{
    static const char *const names[] = {"auto", "libsvm", "csv", "npy"};
    return (size_t)format < sizeof names / sizeof *names ? names[format] : NULL;
}

/* ---- Options --------------------------------------------------------------------------------- */

static phi_status require(bool holds, const char *what)
{
    return holds ? PHI_OK : phi_fail(PHI_ERROR_ARGUMENT, "%s", what);
}

static bool is_list(const char *const *names, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!names || !names[i]) return false;
    return count >= 0;
}

static bool can_delimit(int32_t character)
{
    return character == '\t' ||
           (character >= ' ' && character <= '~' && !strchr("\"0123456789.+-eE", character));
}

static phi_status require_option(bool holds, phi_option option, const char *what)
{
    if (holds) return PHI_OK;
    return phi_fail_suggesting(PHI_ERROR_ARGUMENT, option, "%s must be %s", phi_option_name(option),
                               what);
}

static phi_status check_text_options(const phi_reader_options *options)
{
    PHI_TRY(require_option((unsigned)options->header <= PHI_HEADER_ABSENT, PHI_OPTION_HEADER,
                           "a phi_header"));
    PHI_TRY(
        require_option(phi_missing_name(options->missing), PHI_OPTION_MISSING, "a phi_missing"));
    PHI_TRY(require_option(!options->delimiter || can_delimit(options->delimiter),
                           PHI_OPTION_DELIMITER,
                           "an ASCII character, and no quote or part of a number"));
    PHI_TRY(require_option(!options->decimal_mark || options->decimal_mark == '.' ||
                               options->decimal_mark == ',',
                           PHI_OPTION_DECIMAL_MARK, "a point or a comma"));
    PHI_TRY(require_option(options->index_base >= PHI_INDEX_BASE_AUTO && options->index_base <= 1,
                           PHI_OPTION_INDEX_BASE, "0 or 1"));
    PHI_TRY(require_option(options->skip_lines >= 0, PHI_OPTION_SKIP_LINES, "at least 0"));
    return require(options->threads >= 0, "threads must be at least 0");
}

static phi_status check_options(const phi_reader_options *options)
{
    PHI_TRY(require(phi_format_name(options->format), "there is no such format"));
    PHI_TRY(require_option(options->type == PHI_F64 || options->type == PHI_F32, PHI_OPTION_TYPE,
                           "PHI_F64 or PHI_F32"));
    PHI_TRY(require((unsigned)options->target_kind <= PHI_TARGETS_NONE, "no such kind of target"));
    PHI_TRY(check_text_options(options));
    PHI_TRY(require_option(options->max_rows >= 0, PHI_OPTION_MAX_ROWS, "at least 0"));
    PHI_TRY(require_option(options->memory_limit >= 0, PHI_OPTION_MEMORY_LIMIT, "at least 0"));
    PHI_TRY(require(is_list(options->targets, options->target_count) &&
                        is_list(options->ignored, options->ignored_count) &&
                        is_list(options->categorical, options->categorical_count) &&
                        is_list(options->kept, options->kept_count),
                    "a list of columns has a NULL in it, or a negative count"));
    PHI_TRY(require(!options->mark_dropped ||
                        (options->model && options->target_kind == PHI_TARGETS_NONE),
                    "mark_dropped needs a model, and PHI_TARGETS_NONE"));
    return require(!options->single_pass || options->model, "single_pass needs a model");
}

static phi_status check_part(const phi_reader_options *options)
{
    if (options->part >= 0 && options->part < options->parts && options->parts <= PHI_MAX_SHARDS)
        return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "there is no part %d of %d; the most parts is %d",
                    options->part, options->parts, PHI_MAX_SHARDS);
}

phi_status phi_refuse_option(const phi_reader *reader, bool given, phi_option option)
{
    if (!given) return PHI_OK;
    static const char *const kinds[] = {"", "LIBSVM text", "a table", "a .npy file"};
    return phi_fail_suggesting(
        PHI_ERROR_ARGUMENT, option, "the option \"%s\" does not apply to %s, which is %s",
        phi_option_name(option), reader->input.name, kinds[reader->contents.format]);
}

phi_status phi_refuse_table_options(const phi_reader *reader)
{
    const phi_reader_options *options = &reader->options;
    PHI_TRY(phi_refuse_option(reader, options->delimiter, PHI_OPTION_DELIMITER));
    PHI_TRY(phi_refuse_option(reader, options->decimal_mark, PHI_OPTION_DECIMAL_MARK));
    PHI_TRY(phi_refuse_option(reader, options->header != PHI_HEADER_AUTO, PHI_OPTION_HEADER));
    PHI_TRY(phi_refuse_option(reader, options->ignored_count, PHI_OPTION_IGNORED));
    PHI_TRY(phi_refuse_option(reader, options->kept_count, PHI_OPTION_KEPT));
    PHI_TRY(phi_refuse_option(reader, options->categorical_count && !options->model,
                              PHI_OPTION_CATEGORICAL));
    PHI_TRY(phi_refuse_option(reader, options->missing > PHI_MISSING_REFUSE && !options->model,
                              PHI_OPTION_MISSING));
    return phi_refuse_option(reader, options->target_kind == PHI_TARGETS_WORDS,
                             PHI_OPTION_TARGET_KIND);
}

/* ---- Opening --------------------------------------------------------------------------------- */

/* Binary formats, which would otherwise be refused for not being UTF-8. */
static phi_status refuse_other_formats(const phi_input *input)
{
    static const struct {
        const char *signature, *advice;
    } formats[] = {
        {"BZh91AY&", "compressed by bzip2; unpack it, or pipe it in through bzcat"},
        {"\xFD\x37zXZ", "compressed by xz; unpack it, or pipe it in through xzcat"},
        {"\x28\xB5\x2F\xFD", "compressed by zstd; unpack it, or pipe it in through zstdcat"},
        {"PAR1\x15", "a Parquet file; save it as CSV or .npy"},
        {"\x89HDF", "an HDF5 file; save it as CSV or .npy"},
        {"\xD0\xCF\x11\xE0", "an .xls workbook; save it as CSV"},
        {"PK\x03\x04", "a zip archive, as .npz and .xlsx files are; unpack it, or save it as CSV"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (phi_slice_starts_with(phi_input_ahead(input), formats[i].signature))
            return phi_fail(PHI_ERROR_FORMAT, "%s is %s", input->name, formats[i].advice);
    return PHI_OK;
}

static phi_status open_format(phi_reader *reader, const char *path)
{
    const phi_reader_options *options = &reader->options;
    phi_input *input = &reader->input;
    PHI_TRY(phi_input_open(input, path, options->encoding));
    if (phi_shares_file(options) && !input->rewindable)
        return phi_fail(PHI_ERROR_FILE, "%s is not a regular file, so it cannot be read in parts",
                        input->name);
    PHI_TRY(phi_input_look_ahead(input, LONGEST_SIGNATURE));
    PHI_TRY(refuse_other_formats(input));
    const bool is_npy = options->format == PHI_FORMAT_AUTO
                            ? phi_slice_starts_with(phi_input_ahead(input), PHI_NPY_SIGNATURE)
                            : options->format == PHI_FORMAT_NPY;
    return is_npy ? phi_open_npy(reader) : phi_open_text(reader);
}

static phi_status list_model_columns(phi_reader *reader)
{
    const phi_schema *schema = reader->labels.schema;
    reader->model_column_names = reader->labels.column_names;
    reader->model_column_count = schema ? schema->column_count : reader->contents.columns;
    if (!schema) return PHI_OK;
    const char **names;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, schema->column_count, &names));
    for (int64_t j = 0; j < schema->column_count; j++) names[j] = schema->columns[j].name;
    reader->model_column_names = names;
    return PHI_OK;
}

static phi_status adopt_model(phi_reader *reader, const phi_model *model)
{
    phi_labels *labels = &reader->labels;
    reader->fixed_shape = true;
    reader->contents.columns = model->columns;
    PHI_TRY(phi_labels_copy(&reader->arena, &model->labels, model->columns,
                            phi_model_targets(model), labels));
    PHI_TRY(list_model_columns(reader));
    if (labels->class_names)
        return phi_words_adopt(&reader->label_words, &reader->arena, labels->class_names,
                               labels->classes, labels->class_count);
    phi_forget_classes(labels);
    return PHI_OK;
}

static int64_t batch_budget(const phi_reader *reader)
{
    const int64_t limit = reader->options.memory_limit;
    return limit ? phi_min(limit / BATCHES_IN_LIMIT, LARGEST_BATCH_BYTES) : LARGEST_BATCH_BYTES;
}

static phi_status read_batch(phi_reader *reader, int64_t budget)
{
    reader->failed = true;
    PHI_TRY(reader->format->read(reader, budget));
    reader->failed = false;
    reader->next_row += reader->batch_rows;
    if (reader->surveyed) return PHI_OK;
    reader->contents.rows = reader->next_row;
    reader->counts = reader->pass;
    reader->surveyed = reader->ended;
    return PHI_OK;
}

void phi_store_free(phi_row_store *store)
{
    phi_bytes_free(&store->values);
    phi_bytes_free(&store->column_indices);
    phi_bytes_free(&store->row_starts);
    phi_bytes_free(&store->targets);
    phi_bytes_free(&store->weights);
    phi_bytes_free(&store->dropped);
    phi_bytes_free(&store->kept_text);
    phi_bytes_free(&store->kept_cells);
}

/* Give up the rows that are held, finish the first pass in batches, and go back to the start. */
static phi_status start_streaming(phi_reader *reader)
{
    reader->streamed = true;
    if (!reader->input.rewindable)
        return phi_fail_suggesting(
            PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
            "the rows of %s pass the limit of %" PRId64 " bytes, and a pipe cannot be "
            "read again in every pass; save them to a file, or raise the limit",
            reader->input.name, reader->options.memory_limit);
    phi_store_free(&reader->store);
    while (!reader->surveyed) PHI_TRY(read_batch(reader, batch_budget(reader)));
    return phi_reader_rewind(reader);
}

/* Read every row if they fit. If not, go on in batches only to learn what the file holds. */
static phi_status make_first_pass(phi_reader *reader)
{
    const int64_t limit = reader->options.memory_limit;
    if (reader->options.single_pass) {
        PHI_TRY(read_batch(reader, batch_budget(reader)));
        reader->streamed = !reader->ended;
        return PHI_OK;
    }
    if (!reader->streamed) PHI_TRY(read_batch(reader, limit ? limit : INT64_MAX));
    return reader->ended ? PHI_OK : start_streaming(reader);
}

static phi_status open_shard(const char *path, const phi_reader_options *options, bool whole_first,
                             phi_reader **result)
{
    PHI_TRY(check_options(options));
    phi_reader *reader = *result = calloc(1, sizeof *reader);
    if (!reader) return phi_fail(PHI_ERROR_MEMORY, "not enough memory for a reader");
    reader->options = *options;
    reader->whole_first = whole_first;
    reader->contents =
        (phi_contents){.type = options->type, .least_index = 1, .greatest_index = -1};
    reader->labels.index_base = 1;
    if (options->model) PHI_TRY(adopt_model(reader, options->model));
    if (options->index_base != PHI_INDEX_BASE_AUTO) reader->labels.index_base = options->index_base;
    PHI_TRY(open_format(reader, path));
    return make_first_pass(reader);
}

/* All spellings of true are one class and all of false another, named by the first in `names`. */
static phi_status merge_boolean_classes(phi_reader *reader, const char **names, double *classes)
{
    const char *spellings[2] = {NULL, NULL};
    for (int64_t i = reader->labels.class_count - 1; i >= 0; i--)
        spellings[phi_truth_of(phi_slice_of(names[i])) == 1] = names[i];
    reader->labels.class_count = 0;
    for (int truth = 0; truth <= 1; truth++) {
        if (!spellings[truth]) continue;
        names[reader->labels.class_count] = spellings[truth];
        classes[reader->labels.class_count++] = truth;
    }
    return phi_words_close_booleans(&reader->label_words, &reader->arena);
}

/* Word labels become the classes 0, 1, ... in byte order. */
static phi_status fix_classes(phi_reader *reader)
{
    phi_labels *labels = &reader->labels;
    const char **names;
    double *classes;
    labels->class_count = phi_words_count(&reader->label_words);
    if (labels->class_count == 0) return PHI_OK;
    PHI_TRY(phi_words_close(&reader->label_words, &reader->arena, &names));
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, labels->class_count, &classes));
    for (int64_t i = 0; i < labels->class_count; i++) classes[i] = (double)i;
    labels->classes = classes;
    labels->class_names = names;
    const bool booleans = reader->options.target_kind != PHI_TARGETS_WORDS &&
                          phi_words_are_booleans(&reader->label_words);
    return booleans ? merge_boolean_classes(reader, names, classes) : PHI_OK;
}

static phi_status fix_shape(phi_reader *reader)
{
    phi_contents *contents = &reader->contents;
    reader->fixed_shape = true;
    if (contents->format == PHI_FORMAT_LIBSVM) {
        reader->labels.index_base = phi_min(reader->labels.index_base, contents->least_index);
        contents->columns = phi_max(contents->greatest_index + 1 - reader->labels.index_base, 0);
    }
    PHI_TRY(fix_classes(reader));
    PHI_TRY(phi_encoder_fix_schema(reader));
    const int64_t limit = reader->options.memory_limit;
    const bool outgrown =
        reader->encoder.extra_row_bytes > 0 && limit > 0 && phi_stored_bytes(reader) > limit;
    return outgrown && !reader->streamed ? start_streaming(reader) : PHI_OK;
}

static phi_status refuse_no_rows(const phi_reader *reader)
{
    if (reader->counts.dropped_rows == 0)
        return phi_fail(PHI_ERROR_FORMAT, "%s has no rows of data", reader->input.name);
    return phi_or_suggest(
        phi_fail_suggesting(PHI_ERROR_FORMAT, PHI_OPTION_MISSING,
                            "every row of %s has a missing value, so none is left",
                            reader->input.name),
        PHI_OPTION_IGNORED);
}

static phi_status finish_opening(phi_reader *reader, int64_t total_rows)
{
    const phi_reader_options *options = &reader->options;
    const bool sees_all = options->parts == 1 || options->gather;
    if (options->gather) PHI_TRY(phi_check_agreed_columns(reader));
    if (total_rows == 0 && sees_all) return refuse_no_rows(reader);
    if (!reader->fixed_shape) PHI_TRY(fix_shape(reader));
    if (reader->contents.columns == 0 && options->kept_count == 0 && sees_all)
        return phi_fail(PHI_ERROR_FORMAT, "%s has no columns to learn from, only targets",
                        reader->input.name);
    reader->options.on_problem = NULL;
    reader->waiting = !reader->streamed || options->single_pass;
    return reader->waiting ? reader->format->present(reader) : PHI_OK;
}

/* Sets `*whole_first`, for every shard alike, if they must try again in that way; else clears it.
 */
static phi_status try_opening(const char *path, const phi_reader_options *options,
                              bool *whole_first, phi_reader **reader)
{
    phi_status status = open_shard(path, options, *whole_first, reader);
    if (!options->gather)
        return status == PHI_OK ? finish_opening(*reader, (*reader)->contents.rows) : status;
    phi_agreement agreement = {0};
    status = phi_agree_on_contents(options, *reader, status, &agreement);
    *whole_first = agreement.must_read_whole;
    if (*whole_first) return status;
    if (!*reader) return phi_agree_on_status(options, status);
    if (status == PHI_OK) status = finish_opening(*reader, agreement.total_rows);
    status = phi_agree_on_status(options, status);
    /* Only a reading of the whole table knows the lines of the words in its message. */
    *whole_first = status == PHI_ERROR_FORMAT && agreement.all_read && phi_shares_file(options) &&
                   (*reader)->contents.format == PHI_FORMAT_CSV && !(*reader)->whole_first;
    return status;
}

phi_status phi_reader_open(const char *path, const phi_reader_options *caller_options,
                           phi_reader **result)
{
    PHI_REQUIRE(result);
    *result = NULL;
    phi_reader_options options = PHI_READER_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(&options, caller_options, "options"));
    PHI_TRY(check_part(&options));

    phi_reader *reader = NULL;
    phi_status status;
    bool whole_first = false;
    do {
        phi_reader_free(reader);
        reader = NULL;
        status = try_opening(path, &options, &whole_first, &reader);
    } while (whole_first);
    if (status == PHI_OK)
        *result = reader;
    else
        phi_reader_free(reader);
    return status;
}

void phi_reader_free(phi_reader *reader)
{
    if (!reader) return;
    if (reader->format) reader->format->close(reader);
    phi_store_free(&reader->store);
    phi_words_free(&reader->label_words);
    phi_encoder_free(&reader->encoder);
    phi_bytes_free(&reader->first_unseen);
    phi_input_close(&reader->input);
    phi_arena_rewind(&reader->arena, NULL);
    free(reader);
}

/* ---- Rows ------------------------------------------------------------------------------------ */

phi_status phi_reader_describe(const phi_reader *reader, phi_reader_info *caller_info)
{
    PHI_REQUIRE(reader);
    const phi_contents *contents = &reader->contents;
    const phi_row_counts *counts = &reader->counts;
    const bool libsvm = contents->format == PHI_FORMAT_LIBSVM;
    phi_reader_info info = PHI_READER_INFO_INIT;
    info.format = contents->format;
    info.type = contents->type;
    info.streamed = reader->streamed;
    info.rows = contents->rows;
    info.columns = contents->columns;
    info.targets = contents->targets;
    info.sparse = libsvm || reader->encoder.sparse;
    info.stored_values =
        libsvm ? counts->stored_values
               : contents->rows * (info.sparse ? reader->encoder.feature_count : contents->columns);
    info.dropped_values = counts->dropped_values;
    info.dropped_rows = counts->dropped_rows;
    info.filled_values = counts->filled_values;
    info.unseen_values = counts->unseen_values;
    info.first_unseen = reader->first_unseen.data;
    info.schema = reader->labels.schema;
    info.skipped_lines = reader->skipped_lines;
    info.index_base = reader->labels.index_base;
    info.class_count = reader->labels.class_count;
    info.classes = reader->labels.classes;
    info.class_names = reader->labels.class_names;
    info.column_names = reader->labels.column_names;
    info.target_names = reader->labels.target_names;
    info.kept_names = reader->kept_names;
    info.kept_count = reader->kept_count;
    return phi_write_struct(caller_info, &info, "info");
}

static phi_reader_batch current_batch(const phi_reader *reader)
{
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    batch.rows = reader->batch_rows;
    batch.x = &reader->x;
    if (reader->contents.targets > 0) batch.y = &reader->y;
    if (reader->options.weights) batch.weights = &reader->weights;
    if (reader->kept_names) batch.kept = (const void *)reader->store.kept_cells.data;
    if (reader->store.dropped.size > 0) batch.dropped = (const void *)reader->store.dropped.data;
    return batch;
}

phi_status phi_reader_next(phi_reader *reader, phi_reader_batch *caller_batch)
{
    PHI_REQUIRE(reader);
    PHI_TRY(require(!reader->failed, "the reader has failed, and must be rewound"));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    PHI_TRY(phi_write_struct(caller_batch, &batch, "batch"));
    if (!reader->waiting) {
        if (reader->ended) return PHI_OK;
        PHI_TRY(read_batch(reader, batch_budget(reader)));
        PHI_TRY(reader->format->present(reader));
    }
    reader->waiting = false;
    batch = current_batch(reader);
    return phi_write_struct(caller_batch, &batch, "batch");
}

phi_status phi_reader_rewind(phi_reader *reader)
{
    PHI_REQUIRE(reader);
    if (!reader->streamed) reader->waiting = true;
    if (reader->waiting) return PHI_OK;
    PHI_TRY(reader->format->rewind(reader));
    reader->pass = (phi_row_counts){0};
    reader->next_row = 0;
    reader->ended = reader->failed = false;
    return PHI_OK;
}

phi_status phi_reader_callback(void *reader, int64_t first_row, phi_matrix *x, phi_matrix *y,
                               phi_matrix *weights)
{
    if (first_row == 0) PHI_TRY(phi_reader_rewind(reader));
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    PHI_TRY(phi_reader_next(reader, &batch));
    if (batch.rows == 0) return PHI_OK;
    *x = *batch.x;
    if (batch.y) *y = *batch.y;
    if (batch.weights) *weights = *batch.weights;
    return PHI_OK;
}

phi_status phi_reader_data(phi_reader *reader, phi_context *context, phi_data **data)
{
    if (data) *data = NULL;
    PHI_REQUIRE(reader);
    PHI_TRY(require(reader->contents.targets > 0, "the reader was opened without targets"));
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    options.classes = reader->labels.classes;
    options.class_count = reader->labels.class_count;
    options.class_names = reader->labels.class_names;
    options.column_names = reader->labels.column_names;
    options.target_names = reader->labels.target_names;
    options.index_base = reader->labels.index_base;
    options.schema = reader->labels.schema;
    if (reader->streamed)
        return phi_data_create_streamed(context, phi_reader_callback, reader, &options, data);
    const phi_reader_batch batch = current_batch(reader);
    options.weights = batch.weights;
    return phi_data_create(context, batch.x, batch.y, &options, data);
}
