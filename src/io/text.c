/* Batches and parts of a text file, in either format. */
#include "io/text.h"

enum {
    SKIMMING_BYTES = 1 << 20,
    /* Offsets into a sparse batch are 32-bit, and one more line must always fit. */
    MOST_SPARSE_VALUES = INT32_MAX - PHI_MAX_LINE_BYTES
};

static phi_status empty_store(phi_row_store *store)
{
    phi_bytes *const arrays[] = {&store->values,    &store->column_indices, &store->row_starts,
                                 &store->targets,   &store->weights,        &store->kept_text,
                                 &store->kept_cells};
    for (size_t i = 0; i < sizeof arrays / sizeof arrays[0]; i++) {
        arrays[i]->size = 0;
        PHI_TRY(phi_bytes_reserve(arrays[i], 0));
    }
    const int32_t first_start = 0;
    return phi_bytes_append(&store->row_starts, &first_start, sizeof first_start);
}

static bool is_full(const phi_row_store *store, int64_t budget)
{
    const int64_t bytes = store->values.size + store->column_indices.size + store->row_starts.size +
                          store->targets.size + store->weights.size + store->kept_text.size;
    return bytes > budget ||
           store->column_indices.size / (int64_t)sizeof(int32_t) > MOST_SPARSE_VALUES;
}

static phi_status read_rows(phi_reader *reader, int64_t budget)
{
    phi_text *text = reader->format_state;
    PHI_TRY(empty_store(&reader->store));
    reader->batch_rows = 0;
    do {
        PHI_TRY(text->table ? phi_table_read_row(reader, text->table)
                            : phi_libsvm_read_row(reader, text));
        reader->ended |= reader->next_row + reader->batch_rows == text->max_rows;
    } while (!reader->ended && !is_full(&reader->store, budget));

    const bool rows_leave = reader->ended || reader->options.single_pass;
    return text->table && rows_leave ? phi_table_check_doubts(reader, text->table) : PHI_OK;
}

static void present_sparse(phi_reader *reader)
{
    phi_row_store *store = &reader->store;
    int32_t *indices = (void *)store->column_indices.data;
    const int64_t count = store->column_indices.size / (int64_t)sizeof *indices;
    const int32_t base = (int32_t)reader->labels.index_base;
    for (int64_t i = 0; i < count; i++) indices[i] -= base;
    reader->x = phi_csr(reader->contents.type, store->values.data, PHI_I32, store->row_starts.data,
                        indices, reader->batch_rows, reader->contents.columns);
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
    if (contents->format == PHI_FORMAT_LIBSVM)
        present_sparse(reader);
    else
        reader->x = phi_dense(contents->type, store->values.data, rows, contents->columns);
    reader->y = phi_dense(PHI_F64, store->targets.data, rows, contents->targets);
    reader->weights = phi_dense(PHI_F64, store->weights.data, rows, 1);

    if (reader->words.classes && contents->format == PHI_FORMAT_CSV && contents->targets > 0) {
        double *labels = (void *)store->targets.data;
        for (int64_t i = 0; i < rows; i++) labels[i] = reader->words.classes[(int64_t)labels[i]];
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
    phi_table_close(text->table);
    phi_bytes_free(&text->sorted);
}

/* Judge all the rows as one process would, and keep only what they settle, such as the mark. */
static phi_status read_whole(phi_reader *reader, const phi_text *text, int64_t *end)
{
    for (; !reader->ended; reader->next_row += reader->batch_rows)
        PHI_TRY(read_rows(reader, SKIMMING_BYTES));
    *end = text->lines.input->offset;
    reader->next_row = reader->stored_values = reader->dropped_values = 0;
    reader->ended = false;
    return PHI_OK;
}

/* The bytes are shared out evenly, and a line belongs to the part in which it starts. */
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

static phi_status narrow_to_part(phi_reader *reader, phi_text *text)
{
    const phi_reader_options *options = &reader->options;
    /* Only reading shows where a limited number of rows ends, or whether rows have their numbers.
     * A single pass hands out rows before the parts could compare what they have seen. */
    reader->whole_first |= options->max_rows > 0 ||
                           (text->numbered_rows && text->checks_row_numbers) ||
                           (options->single_pass && options->gather);
    const int64_t top = text->first_row.offset;
    int64_t end;
    PHI_TRY(reader->whole_first ? read_whole(reader, text, &end)
                                : phi_input_length(text->lines.input, &end));
    reader->in_part = true;
    text->checks_row_numbers = false;
    const int64_t start = top + phi_part_start(end - top, options->part, options->parts);
    const int64_t stop = top + phi_part_start(end - top, options->part + 1, options->parts);
    if (reader->whole_first && text->table) return cut_at_records(reader, text, start, stop);
    const bool runs_to_end = options->part + 1 == options->parts && options->max_rows == 0;
    return cut_at_lines(reader, text, start, runs_to_end ? INT64_MAX : stop);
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
    PHI_TRY(phi_lines_start(&text->lines, &reader->input, options->skip_lines));

    reader->input.holding = true;
    bool is_libsvm = options->format == PHI_FORMAT_LIBSVM;
    if (options->format == PHI_FORMAT_AUTO)
        PHI_TRY(phi_libsvm_detect(reader, &text->lines, &is_libsvm));
    reader->contents.format = is_libsvm ? PHI_FORMAT_LIBSVM : PHI_FORMAT_CSV;
    PHI_TRY(is_libsvm ? phi_libsvm_open(reader, text) : phi_table_open(reader, text));
    reader->input.holding = false;

    text->first_row = phi_lines_place(&text->lines);
    return phi_shares_file(options) ? narrow_to_part(reader, text) : PHI_OK;
}
