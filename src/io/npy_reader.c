/* Rows from .npy files: one for x, and one each for the targets and the weights. */
#include "core/views.h"
#include "io/npy.h"
#include "io/reader.h"

#include <math.h>
#include <sys/mman.h>

enum { CONVERTED_ELEMENTS = 8192, SMALLEST_BULK_BYTES = 16 << 20 };
enum { X_FILE, TARGET_FILE, WEIGHT_FILE, FILE_COUNT };

typedef struct npy_file {
    phi_input *input; /* NULL if there is no such file */
    phi_npy_header header;
    phi_type type; /* that it is read as */
    phi_bytes *values;
    phi_matrix *matrix;
} npy_file;

typedef struct npy_reader {
    npy_file files[FILE_COUNT];
    phi_input side_inputs[FILE_COUNT];
    int64_t first_row, rows; /* of this shard */
    int64_t row_bytes;       /* in memory, over all the files */
    void *bulk;
    size_t bulk_bytes;
} npy_reader;

/* Append `count` elements, from the one with this number in the file's order. */
static phi_status read_elements(const npy_file *file, int64_t first, int64_t count)
{
    const phi_npy_header *header = &file->header;
    phi_input *input = file->input;
    const int64_t start = header->data_offset + first * header->element_bytes;
    const int64_t end = start + count * header->element_bytes;
    PHI_TRY(phi_input_seek(input, start));
    if (phi_npy_is_native(header, file->type))
        PHI_TRY(phi_input_take(input, end - start, file->values));

    while (input->offset < end) {
        const int64_t bytes =
            phi_min(end - input->offset, CONVERTED_ELEMENTS * header->element_bytes);
        PHI_TRY(phi_input_look_ahead(input, bytes));
        const phi_slice ahead = phi_input_ahead(input);
        if (phi_slice_length(ahead) < bytes)
            return phi_fail(PHI_ERROR_FORMAT, "%s is cut short: it has less than its header claims",
                            input->name);
        PHI_TRY(phi_npy_convert(header, ahead.begin, bytes / header->element_bytes, file->type,
                                file->values));
        input->offset += bytes;
    }
    return PHI_OK;
}

static void point_at(const npy_file *file, const void *values, int64_t rows, int64_t column_stride)
{
    const phi_npy_header *header = &file->header;
    *file->matrix = phi_dense(file->type, values, rows, header->columns);
    file->matrix->layout = header->by_columns ? PHI_COLUMN_MAJOR : PHI_ROW_MAJOR;
    file->matrix->stride = header->by_columns ? column_stride : header->columns;
}

static phi_status copy_rows(const npy_file *file, int64_t first, int64_t rows)
{
    const phi_npy_header *header = &file->header;
    file->values->size = 0;
    PHI_TRY(phi_bytes_reserve(file->values, 0));
    if (!header->by_columns)
        PHI_TRY(read_elements(file, first * header->columns, rows * header->columns));
    for (int64_t j = 0; header->by_columns && rows > 0 && j < header->columns; j++)
        PHI_TRY(read_elements(file, j * header->rows + first, rows));
    point_at(file, file->values->data, rows, rows);
    return phi_npy_check_sequel(file->input, header);
}

/* Many resident rows that need no conversion are read straight into a mapping of their own. */
static bool is_bulk(const phi_reader *reader, const npy_reader *npy, int64_t rows)
{
    const npy_file *x = &npy->files[X_FILE];
    return !reader->options.single_pass && !reader->streamed && x->input->plain &&
           phi_npy_is_native(&x->header, x->type) && rows * npy->row_bytes >= SMALLEST_BULK_BYTES;
}

/* Mapping the file itself would save this copy, but then saving the file again would kill the
 * process, and editing it would change the rows under a fit. Huge pages spare most page faults. */
static phi_status read_in_bulk(npy_reader *npy)
{
    const npy_file *x = &npy->files[X_FILE];
    const phi_npy_header *header = &x->header;
    const int64_t bytes = npy->rows * header->columns * header->element_bytes;
    char *cells =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (cells == MAP_FAILED)
        return phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
                                   "cannot allocate %" PRId64
                                   " bytes for %s; under a memory limit it is read in batches",
                                   bytes, x->input->name);
    npy->bulk = cells;
    npy->bulk_bytes = (size_t)bytes;
    madvise(cells, npy->bulk_bytes, MADV_HUGEPAGE); /* only a hint */

    const int64_t runs = header->by_columns ? header->columns : 1, run_bytes = bytes / runs;
    const int64_t first = npy->first_row * (header->by_columns ? 1 : header->columns);
    for (int64_t j = 0; j < runs; j++)
        PHI_TRY(phi_input_read_at(
            x->input, header->data_offset + (first + j * header->rows) * header->element_bytes,
            run_bytes, cells + j * run_bytes));
    point_at(x, cells, npy->rows, npy->rows);
    return PHI_OK;
}

static phi_status check_finite(const npy_file *file, int64_t first_row)
{
    const phi_array values = phi_matrix_array(file->matrix);
    for (int64_t i = 0; i < values.rows; i++)
        for (int64_t j = 0; j < values.columns; j++)
            if (!isfinite(phi_element(values, i, j)))
                return phi_fail(PHI_ERROR_DATA,
                                "%s, row %" PRId64 ", column %" PRId64 ": not a finite number",
                                file->input->name, first_row + i + 1, j + 1);
    return PHI_OK;
}

static phi_status read_rows(phi_reader *reader, int64_t budget)
{
    npy_reader *npy = reader->format_state;
    const int64_t first = npy->first_row + reader->next_row, left = npy->rows - reader->next_row;
    const int64_t rows = phi_min(left, phi_max(budget / npy->row_bytes, 1));
    for (int i = 0; i < FILE_COUNT; i++) {
        const npy_file *file = &npy->files[i];
        if (!file->input) continue;
        PHI_TRY(i == X_FILE && is_bulk(reader, npy, rows) ? read_in_bulk(npy)
                                                          : copy_rows(file, first, rows));
        /* A phi_data checks its own rows. phi_predict would too, but cannot give the file's row. */
        if (reader->options.single_pass) PHI_TRY(check_finite(file, first));
    }
    reader->batch_rows = rows;
    reader->ended = rows == left;
    return PHI_OK;
}

/* Each read goes to its own place, and points the matrices itself. */
static phi_status do_nothing(phi_reader *reader)
{
    (void)reader;
    return PHI_OK;
}

static void close_files(phi_reader *reader)
{
    npy_reader *npy = reader->format_state;
    if (npy->bulk) munmap(npy->bulk, npy->bulk_bytes);
    for (int i = 0; i < FILE_COUNT; i++) phi_input_close(&npy->side_inputs[i]);
}

/* ---- Opening --------------------------------------------------------------------------------- */

static phi_status check_options(const phi_reader *reader)
{
    const phi_reader_options *options = &reader->options;
    PHI_TRY(phi_refuse_table_options(reader));
    PHI_TRY(phi_refuse_option(reader, options->encoding, PHI_OPTION_ENCODING));
    PHI_TRY(phi_refuse_option(reader, options->skip_lines, PHI_OPTION_SKIP_LINES));
    PHI_TRY(phi_refuse_option(reader, options->index_base != PHI_INDEX_BASE_AUTO,
                              PHI_OPTION_INDEX_BASE));
    if (options->target_kind == PHI_TARGETS_NONE || options->target_count == 1) return PHI_OK;
    return phi_fail_suggesting(PHI_ERROR_ARGUMENT, PHI_OPTION_TARGETS,
                               "%s is a .npy file, so its targets must be in one other .npy file",
                               reader->input.name);
}

static phi_status open_side_file(npy_reader *npy, int which, const char *path)
{
    npy_file *file = &npy->files[which];
    const npy_file *x = &npy->files[X_FILE];
    file->input = &npy->side_inputs[which];
    PHI_TRY(phi_input_open(file->input, path, NULL));
    PHI_TRY(phi_npy_read_header(file->input, &file->header));
    npy->row_bytes += file->header.columns * phi_type_bytes(file->type);
    if (file->header.rows == x->header.rows) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT, "%s has %" PRId64 " rows, but %s has %" PRId64,
                    file->input->name, file->header.rows, x->input->name, x->header.rows);
}

static phi_status check_width(const npy_file *file, int64_t columns, const char *whose)
{
    if (!file->input || file->header.columns == columns) return PHI_OK;
    return phi_fail(PHI_ERROR_FORMAT, "%s has %" PRId64 " columns, but %s %" PRId64,
                    file->input->name, file->header.columns, whose, columns);
}

static phi_status open_files(phi_reader *reader, npy_reader *npy)
{
    const phi_reader_options *options = &reader->options;
    npy_file *x = &npy->files[X_FILE];
    PHI_TRY(phi_npy_read_header(x->input, &x->header));
    if (x->header.kind == 'f' && x->header.element_bytes >= (int)sizeof(float))
        x->type = x->header.element_bytes == sizeof(float) ? PHI_F32 : PHI_F64;
    npy->row_bytes = x->header.columns * phi_type_bytes(x->type);

    if (options->target_kind != PHI_TARGETS_NONE)
        PHI_TRY(open_side_file(npy, TARGET_FILE, options->targets[0]));
    if (options->weights) PHI_TRY(open_side_file(npy, WEIGHT_FILE, options->weights));
    PHI_TRY(check_width(&npy->files[WEIGHT_FILE], 1, "weights take"));
    if (!options->model) return PHI_OK;
    PHI_TRY(check_width(x, options->model->columns, "the model takes"));
    return check_width(&npy->files[TARGET_FILE], phi_model_targets(options->model),
                       "the model's targets take");
}

static void choose_rows(const phi_reader_options *options, npy_reader *npy)
{
    const int64_t stored = npy->files[X_FILE].header.rows;
    npy->rows = options->max_rows ? phi_min(stored, options->max_rows) : stored;
    if (!phi_shares_file(options)) return;
    npy->first_row = phi_shard_start(npy->rows, options->part, options->parts);
    npy->rows = phi_shard_start(npy->rows, options->part + 1, options->parts) - npy->first_row;
}

/* In Fortran order a batch is a piece of every column, which takes reading by position. */
static phi_status choose_batches(phi_reader *reader, const npy_reader *npy)
{
    const int64_t limit = reader->options.memory_limit, bytes = npy->rows * npy->row_bytes;
    const bool too_large = limit > 0 && bytes > limit;
    for (int i = 0; i < FILE_COUNT; i++) {
        const npy_file *file = &npy->files[i];
        if (!file->input || !file->header.by_columns || file->input->plain) continue;
        reader->options.single_pass = false;
        if (too_large)
            return phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
                                       "%s needs %" PRId64
                                       " bytes, more than the memory limit, and in Fortran order "
                                       "only a plain file can be read in batches; unzip it to one",
                                       file->input->name, bytes);
    }
    if (too_large && !reader->options.single_pass) {
        reader->streamed = reader->surveyed = true;
        reader->contents.rows = npy->rows;
    }
    return PHI_OK;
}

phi_status phi_open_npy(phi_reader *reader)
{
    static const phi_format_reader format = {read_rows, do_nothing, do_nothing, close_files};
    reader->contents.format = PHI_FORMAT_NPY;
    PHI_TRY(check_options(reader));
    npy_reader *npy;
    PHI_TRY(PHI_ARENA_NEW(&reader->arena, 1, &npy));
    reader->format = &format;
    reader->format_state = npy;

    phi_row_store *store = &reader->store;
    npy->files[X_FILE] =
        (npy_file){&reader->input, {0}, reader->options.type, &store->values, &reader->x};
    npy->files[TARGET_FILE] = (npy_file){NULL, {0}, PHI_F64, &store->targets, &reader->y};
    npy->files[WEIGHT_FILE] = (npy_file){NULL, {0}, PHI_F64, &store->weights, &reader->weights};
    PHI_TRY(open_files(reader, npy));
    reader->contents.type = npy->files[X_FILE].type;
    reader->contents.columns = npy->files[X_FILE].header.columns;
    reader->contents.targets = npy->files[TARGET_FILE].header.columns;
    choose_rows(&reader->options, npy);
    return choose_batches(reader, npy);
}
