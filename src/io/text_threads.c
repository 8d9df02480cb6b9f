/* Parsing text on several threads.
 *
 * A block of text is cut at line ends into chunks. Each thread parses one with a read-only copy of
 * the reader, and gives up at anything that needs the original: an error, a new word, or a quoted
 * cell that crosses a cut. The chunks are then taken in order. One is appended only if it starts
 * where the rows so far end, and all else is read serially. So rows, batches and messages are the
 * same for any number of threads. */
#include "host/workers.h"
#include "io/table.h"

#include <omp.h>

/* Chunks of this size stay in a core's cache, and take far longer to parse than to hand out. */
enum { LARGEST_CHUNK_BYTES = 512 << 10, SMALLEST_CHUNK_BYTES = 32 << 10 };
/* The last rows are left to the original, which looks for a row of totals there. */
enum { SERIAL_TAIL_BYTES = 16 << 10 };
/* A block and its rows are extra memory, so a block's text is at most this share of the budget. */
enum { BLOCKS_IN_BUDGET = 8 };
enum { PAGE_BYTES = 4 << 10 }; /* the least in use */

struct phi_chunk {
    phi_reader reader;
    phi_text text;
    phi_table table;
    int64_t start, stop;
    phi_line_place end; /* of its last row; lines count from its start */
    bool parsed;
};

typedef struct block {
    const phi_reader *reader;
    int count;     /* of chunks */
    double growth; /* its text, as a share of the batch's so far */
} block;

int phi_parsing_threads(const phi_reader_options *options)
{
    const int64_t usual = omp_get_max_threads() / (options->gather ? options->parts : 1);
    return (int)phi_min(phi_max(options->threads ? options->threads : usual, 1), PHI_MAX_PARTS);
}

void phi_free_chunks(phi_text *text)
{
    for (int i = 0; text->chunks && i < text->threads; i++) {
        phi_chunk *chunk = &text->chunks[i];
        phi_store_free(&chunk->reader.store);
        phi_bytes_free(&chunk->text.sorted);
        phi_table_close(&chunk->table);
        memset(chunk, 0, sizeof *chunk);
    }
}

/* ---- One chunk ------------------------------------------------------------------------------- */

static void copy_table(phi_chunk *chunk, const phi_table *original)
{
    const phi_table own = chunk->table;
    phi_table *table = chunk->text.table = &chunk->table;
    *table = *original;
    table->read_only = true;
    table->word = own.word;
    table->records = own.records;
    if (!own.records.lines) phi_records_start(&table->records, &chunk->text.lines);
    table->records.delimiter = original->records.delimiter;
    table->records.keeps_empty_rows = original->records.keeps_empty_rows;
    table->rows_of_first_label = 0;
    table->sum = 0;
}

/* The copy shares the window and the words, and keeps its own buffers from block to block. */
static void copy_reader(phi_chunk *chunk, const phi_reader *original)
{
    const phi_text *text = original->format_state;
    const phi_row_store store = chunk->reader.store;
    const phi_bytes sorted = chunk->text.sorted;
    phi_reader *reader = &chunk->reader;
    *reader = *original;
    reader->store = store;
    reader->batch_rows = 0;
    reader->pass = (phi_row_counts){0};
    reader->input.offset = chunk->start;
    reader->input.ended = true; /* so that the window never moves */
    chunk->text = *text;
    chunk->text.sorted = sorted;
    chunk->text.lines = (phi_lines){.input = &reader->input, .stop = chunk->stop};
    chunk->end = phi_lines_place(&chunk->text.lines);
    if (text->table) copy_table(chunk, text->table);
}

static phi_status parse_rows(phi_chunk *chunk)
{
    phi_reader *reader = &chunk->reader;
    PHI_TRY(phi_store_empty(&reader->store));
    for (;;) {
        PHI_TRY(phi_text_read_row(reader, &chunk->text));
        if (reader->ended) return PHI_OK;
        chunk->end = phi_lines_place(&chunk->text.lines);
    }
}

/* Page faults can take as long as parsing does, and appending is serial. So each thread touches its
 * share of the memory that the block's rows are expected to fill. */
static void touch_share(const phi_bytes *array, double growth, int number, int count)
{
    const int64_t bytes = (int64_t)(growth * (double)array->size);
    const int64_t end = phi_shard_start(bytes, number + 1, count);
    for (int64_t at = phi_shard_start(bytes, number, count); at < end; at += PAGE_BYTES)
        array->data[array->size + at] = 0;
}

static void parse_chunk(void *job, int number)
{
    const block *work = job;
    const phi_text *text = work->reader->format_state;
    phi_chunk *chunk = &text->chunks[number];
    copy_reader(chunk, work->reader);
    chunk->parsed = parse_rows(chunk) == PHI_OK;
    touch_share(&work->reader->store.values, work->growth, number, work->count);
    touch_share(&work->reader->store.column_indices, work->growth, number, work->count);
}

static phi_status append_store(phi_row_store *to, const phi_row_store *from)
{
    const int32_t earlier = (int32_t)(to->column_indices.size / (int64_t)sizeof earlier);
    const int32_t *starts = (const void *)from->row_starts.data;
    for (int64_t i = 1; i < from->row_starts.size / (int64_t)sizeof earlier; i++) {
        const int32_t start = earlier + starts[i];
        PHI_TRY(phi_bytes_append(&to->row_starts, &start, sizeof start));
    }
    PHI_TRY(phi_bytes_join(&to->values, &from->values));
    PHI_TRY(phi_bytes_join(&to->column_indices, &from->column_indices));
    PHI_TRY(phi_bytes_join(&to->targets, &from->targets));
    PHI_TRY(phi_bytes_join(&to->weights, &from->weights));
    PHI_TRY(phi_bytes_join(&to->dropped, &from->dropped));
    return phi_bytes_join(&to->kept_text, &from->kept_text);
}

static void add_counts(phi_row_counts *to, const phi_row_counts *from)
{
    to->records += from->records;
    to->stored_values += from->stored_values;
    to->dropped_values += from->dropped_values;
    to->dropped_rows += from->dropped_rows;
    to->filled_values += from->filled_values;
    to->unseen_values += from->unseen_values;
}

static phi_status append_chunk(phi_reader *reader, phi_text *text, const phi_chunk *chunk)
{
    const phi_reader *copy = &chunk->reader;
    phi_contents *contents = &reader->contents;
    PHI_TRY(append_store(&reader->store, &copy->store));
    reader->batch_rows += copy->batch_rows;
    add_counts(&reader->pass, &copy->pass);
    contents->least_index = phi_min(contents->least_index, copy->contents.least_index);
    contents->greatest_index = phi_max(contents->greatest_index, copy->contents.greatest_index);
    if (text->table) {
        text->table->rows_of_first_label += chunk->table.rows_of_first_label;
        text->table->sum += chunk->table.sum;
        text->table->totals_line = 0;
    }
    return phi_lines_return(
        &text->lines, (phi_line_place){chunk->end.offset, text->lines.number + chunk->end.number});
}

/* ---- A block --------------------------------------------------------------------------------- */

/* The text that the batch has room for, judged by the text and the rows that it has so far. Never
 * more than that text, so that little is parsed in vain where only a few rows are wanted. */
static int64_t block_bytes(const phi_reader *reader, const phi_text *text, int64_t budget)
{
    const double read = (double)(reader->input.offset - text->batch_start);
    const double used = (double)phi_stored_bytes(reader) + 1;
    const double room = read * fmin(((double)budget - used) / used, 1);
    return phi_min(phi_min((int64_t)room, budget / BLOCKS_IN_BUDGET),
                   (int64_t)text->threads * LARGEST_CHUNK_BYTES);
}

/* Cut about `bytes` of the window into chunks that end with a line. Gives their number. */
static int cut_block(const phi_reader *reader, phi_text *text, int64_t bytes)
{
    const int64_t offset = reader->input.offset;
    const phi_slice ahead = phi_input_ahead(&reader->input);
    bytes = phi_min(bytes, phi_min(phi_slice_length(ahead), text->lines.stop - offset) -
                               SERIAL_TAIL_BYTES);
    const int64_t wanted = phi_min(text->threads, bytes / SMALLEST_CHUNK_BYTES);
    int count = 0;
    for (int64_t i = 1, start = 0; i <= wanted; i++) {
        const char *end = memrchr(ahead.begin + start, '\n', (size_t)(bytes * i / wanted - start));
        if (!end) continue;
        text->chunks[count].start = offset + start;
        start = end + 1 - ahead.begin;
        text->chunks[count++].stop = offset + start;
    }
    return count;
}

static phi_status parse_block(phi_reader *reader, const phi_text *text, int count)
{
    const int64_t start = reader->input.offset;
    block work = {reader, count,
                  (double)(text->chunks[count - 1].stop - start) /
                      (double)(start - text->batch_start)};
    phi_bytes *values = &reader->store.values, *indices = &reader->store.column_indices;
    PHI_TRY(phi_bytes_reserve(values, (int64_t)(work.growth * (double)values->size)));
    PHI_TRY(phi_bytes_reserve(indices, (int64_t)(work.growth * (double)indices->size)));
    phi_run_on_workers(count, parse_chunk, &work);
    return PHI_OK;
}

static bool can_append(const phi_reader *reader, const phi_text *text, const phi_chunk *chunk,
                       int64_t budget)
{
    return chunk->parsed && chunk->start == reader->input.offset && !reader->ended &&
           reader->pass.records + chunk->reader.pass.records < text->max_rows &&
           phi_stored_bytes(reader) + phi_stored_bytes(&chunk->reader) <= budget &&
           phi_sparse_values(reader) + phi_sparse_values(&chunk->reader) <= PHI_MAX_BATCH_VALUES;
}

phi_status phi_read_block(phi_reader *reader, phi_text *text, int64_t budget)
{
    const int64_t bytes = block_bytes(reader, text, budget);
    const int64_t end = reader->input.offset + phi_max(bytes, SMALLEST_CHUNK_BYTES);
    if (bytes < (int64_t)2 * SMALLEST_CHUNK_BYTES) return phi_read_serially(reader, budget, end);
    if (!text->chunks) PHI_TRY(PHI_ARENA_NEW(&reader->arena, text->threads, &text->chunks));
    PHI_TRY(phi_input_look_ahead(&reader->input, bytes + SERIAL_TAIL_BYTES));
    const int count = cut_block(reader, text, bytes);
    if (count < 2) return phi_read_serially(reader, budget, end);

    PHI_TRY(parse_block(reader, text, count));
    for (const phi_chunk *chunk = text->chunks; chunk < text->chunks + count; chunk++) {
        if (can_append(reader, text, chunk, budget)) PHI_TRY(append_chunk(reader, text, chunk));
        PHI_TRY(phi_read_serially(reader, budget, chunk->stop));
    }
    return PHI_OK;
}
