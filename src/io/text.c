/* Batches and shards of a text file, in either format. */
#include "io/text.h"

#include "io/cells.h"

/* The batches of a pass whose rows are not kept. */
enum { DISCARDED_BATCH_BYTES = 4 << 20 };

phi_status phi_store_empty(phi_row_store *store)
{
    phi_bytes *const arrays[] = {&store->values,    &store->column_indices, &store->row_starts,
                                 &store->targets,   &store->weights,        &store->dropped,
                                 &store->kept_text, &store->kept_cells};
    for (size_t i = 0; i < sizeof arrays / sizeof arrays[0]; i++) {
        arrays[i]->size = 0;
        PHI_TRY(phi_bytes_reserve(arrays[i], 0));
    }
    const int32_t first_start = 0;
    return phi_bytes_append(&store->row_starts, &first_start, sizeof first_start);
}

int64_t phi_stored_bytes(const phi_reader *reader)
{
    const phi_row_store *store = &reader->store;
    return store->values.size + store->column_indices.size + store->row_starts.size +
           store->targets.size + store->weights.size + store->dropped.size + store->kept_text.size +
           reader->batch_rows * reader->encoder.extra_row_bytes;
}

int64_t phi_sparse_values(const phi_reader *reader)
{
    if (reader->encoder.rewrites) return reader->batch_rows * reader->encoder.feature_count;
    return reader->store.column_indices.size / (int64_t)sizeof(int32_t);
}

static bool batch_is_complete(const phi_reader *reader, int64_t budget)
{
    return reader->ended ||
           (reader->batch_rows > 0 && (phi_stored_bytes(reader) > budget ||
                                       phi_sparse_values(reader) > PHI_MAX_BATCH_VALUES));
}

phi_status phi_read_serially(phi_reader *reader, int64_t budget, int64_t end)
{
    phi_text *text = reader->format_state;
    while (reader->input.offset < end && !batch_is_complete(reader, budget)) {
        PHI_TRY(phi_text_read_row(reader, text));
        reader->ended |= reader->pass.records == text->max_rows;
    }
    return PHI_OK;
}

static phi_status fill_batch(phi_reader *reader, phi_text *text, int64_t budget)
{
    PHI_TRY(phi_store_empty(&reader->store));
    reader->batch_rows = 0;
    text->batch_start = reader->input.offset;
    const bool serial = text->threads == 1 || (text->numbered_rows && text->checks_row_numbers);
    while (!batch_is_complete(reader, budget))
        PHI_TRY(serial ? phi_read_serially(reader, budget, INT64_MAX)
                       : phi_read_block(reader, text, budget));
    if (reader->ended) phi_free_chunks(text);
    phi_encoder_tally(reader);
    return PHI_OK;
}

static phi_status read_rows(phi_reader *reader, int64_t budget)
{
    phi_text *text = reader->format_state;
    PHI_TRY(fill_batch(reader, text, budget));
    /* A table that will be refused is read to its end, so that the report covers every column. */
    while (phi_table_has_problems(text->table) && !reader->ended && !reader->options.single_pass)
        PHI_TRY(fill_batch(reader, text, phi_min(budget, DISCARDED_BATCH_BYTES)));
    const bool must_check = phi_table_has_problems(text->table) ||
                            (!reader->surveyed && (reader->ended || reader->options.single_pass));
    return text->table && must_check ? phi_table_check_rows(reader, text->table) : PHI_OK;
}

phi_status phi_check_agreed_columns(const phi_reader *reader)
{
    const bool copied_shape = reader->options.file_per_part && reader->contents.rows == 0;
    if (reader->contents.format != PHI_FORMAT_CSV || copied_shape) return PHI_OK;
    return phi_table_check_columns(reader, ((const phi_text *)reader->format_state)->table);
}

static void count_indices_from_zero(phi_reader *reader)
{
    int32_t *indices = (void *)reader->store.column_indices.data;
    const int64_t count = reader->store.column_indices.size / (int64_t)sizeof *indices;
    const int32_t base = (int32_t)reader->labels.index_base;
    for (int64_t i = 0; i < count; i++) indices[i] -= base;
}

static phi_status point_at_kept_cells(phi_row_store *store)
{
    const char *end = phi_bytes_end(&store->kept_text);
    for (const char *cell = store->kept_text.data; cell < end; cell += strlen(cell) + 1)
        PHI_TRY(phi_bytes_append(&store->kept_cells, &cell, sizeof cell));
    return PHI_OK;
}

static phi_status present_rows(phi_reader *reader)
{
    const phi_contents *contents = &reader->contents;
    phi_row_store *store = &reader->store;
    const int64_t rows = reader->batch_rows;
    if (contents->format == PHI_FORMAT_LIBSVM) count_indices_from_zero(reader);
    PHI_TRY(phi_encode_batch(reader));
    if (contents->format == PHI_FORMAT_LIBSVM || reader->encoder.sparse)
        reader->x = phi_csr(contents->type, store->values.data, PHI_I32, store->row_starts.data,
                            store->column_indices.data, rows, contents->columns);
    else
        reader->x = phi_dense(contents->type, store->values.data, rows, contents->columns);
    reader->y = phi_dense(PHI_F64, store->targets.data, rows, contents->targets);
    reader->weights = phi_dense(PHI_F64, store->weights.data, rows, 1);

    const double *classes = reader->label_words.values;
    if (classes && contents->format == PHI_FORMAT_CSV && contents->targets > 0) {
        double *labels = (void *)store->targets.data;
        for (int64_t i = 0; i < rows; i++) labels[i] = classes[(int64_t)labels[i]];
    }
    return point_at_kept_cells(store);
}

static phi_status rewind_text(phi_reader *reader)
{
    phi_text *text = reader->format_state;
    return phi_lines_return(&text->lines, text->first_row);
}

static void close_text(phi_reader *reader)
{
    phi_text *text = reader->format_state;
    phi_free_chunks(text);
    phi_table_close(text->table);
    phi_bytes_free(&text->sorted);
}

/* Check all the rows as one process would. Only their words and tallies are kept. */
static phi_status read_whole(phi_reader *reader, const phi_text *text, int64_t *end)
{
    for (; !reader->ended; reader->next_row += reader->batch_rows)
        PHI_TRY(read_rows(reader, DISCARDED_BATCH_BYTES));
    *end = text->lines.input->offset;
    reader->next_row = 0;
    reader->pass = (phi_row_counts){0};
    reader->encoder.tallied = true;
    reader->ended = false;
    return PHI_OK;
}

/* The bytes are shared out evenly, and a line belongs to the shard in which it starts. */
static phi_status cut_at_lines(phi_reader *reader, phi_text *text, int64_t start, int64_t stop)
{
    PHI_TRY(start > text->first_row.offset ? phi_lines_jump(&text->lines, start)
                                           : rewind_text(reader));
    text->first_row = phi_lines_place(&text->lines);
    text->lines.stop = stop;
    return PHI_OK;
}

/* The same for records, which may span lines, and so can be found only from the top. */
static phi_status cut_at_records(phi_reader *reader, phi_text *text, int64_t start, int64_t stop)
{
    PHI_TRY(rewind_text(reader));
    PHI_TRY(phi_table_skip_to(text->table, start));
    text->first_row = phi_lines_place(&text->lines);
    PHI_TRY(phi_table_skip_to(text->table, stop));
    text->lines.stop = text->lines.input->offset;
    return rewind_text(reader);
}

static phi_status narrow_to_shard(phi_reader *reader, phi_text *text)
{
    const phi_reader_options *options = &reader->options;
    /* The whole file must be read to find where max_rows ends, and to check the row numbers of a
     * kernel matrix. A single pass would hand out rows before the shards could agree. */
    reader->whole_first |= options->max_rows > 0 ||
                           (text->numbered_rows && text->checks_row_numbers) ||
                           (options->single_pass && options->gather);
    const int64_t top = text->first_row.offset;
    int64_t end;
    PHI_TRY(reader->whole_first ? read_whole(reader, text, &end)
                                : phi_input_length(text->lines.input, &end));
    reader->in_shard = true;
    text->checks_row_numbers = false;
    const int64_t start = top + phi_shard_start(end - top, options->part, options->parts);
    const int64_t stop = top + phi_shard_start(end - top, options->part + 1, options->parts);
    if (reader->whole_first && text->table) return cut_at_records(reader, text, start, stop);
    const bool runs_to_end = options->part + 1 == options->parts && options->max_rows == 0;
    return cut_at_lines(reader, text, start, runs_to_end ? INT64_MAX : stop);
}

/* Weka's files start with "@relation", after any lines of comments. */
static phi_status refuse_arff(phi_lines *lines)
{
    const phi_line_place top = phi_lines_place(lines);
    phi_slice word;
    do {
        PHI_TRY(phi_lines_next(lines));
        phi_slice rest = lines->line.begin ? lines->line : phi_slice_of("");
        word = phi_take_word(&rest);
    } while (lines->line.begin && (phi_slice_is_empty(word) || *word.begin == '%') &&
             lines->input->offset - top.offset < PHI_SAMPLE_BYTES);
    if (!phi_equals_in_any_case(word, "@relation")) return phi_lines_return(lines, top);
    return phi_fail(PHI_ERROR_FORMAT, "%s is an ARFF file, which is not read; save it as CSV",
                    lines->input->name);
}

phi_status phi_open_text(phi_reader *reader)
{
    static const phi_format_reader format = {read_rows, present_rows, rewind_text, close_text};
    const phi_reader_options *options = &reader->options;
    phi_text *text;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, &text));
    reader->format = &format;
    reader->format_state = text;
    text->max_rows = options->max_rows ? options->max_rows : INT64_MAX;
    text->threads = phi_parsing_threads(options);
    PHI_TRY(phi_lines_start(&text->lines, &reader->input, options->skip_lines));

    reader->input.held_from = reader->input.offset;
    if (options->format == PHI_FORMAT_AUTO) PHI_TRY(refuse_arff(&text->lines));
    bool is_libsvm = options->format == PHI_FORMAT_LIBSVM;
    if (options->format == PHI_FORMAT_AUTO)
        PHI_TRY(phi_libsvm_detect(reader, &text->lines, &is_libsvm));
    reader->contents.format = is_libsvm ? PHI_FORMAT_LIBSVM : PHI_FORMAT_CSV;
    PHI_TRY(is_libsvm ? phi_libsvm_open(reader, text) : phi_table_open(reader, text));
    reader->input.held_from = INT64_MAX;

    text->first_row = phi_lines_place(&text->lines);
    return phi_shares_file(options) ? narrow_to_shard(reader, text) : PHI_OK;
}
