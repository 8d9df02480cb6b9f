/* The caller's folds. Each row's value becomes a key, and a fold's number is the place of its key
 * among those of all the ranks. */
#include "fit_request.h"

#include "ranks.h"
#include "sink.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

static const double never_held_out = -1;

/* A number is its own key, and a word's is 53 bits of its FNV-1a hash. */
static double key_of(const char *text)
{
    double number;
    if (cli_read_number(text, &number)) return number;
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return (double)(hash >> 11);
}

static cli_status read_keys(phi_reader *reader, double *keys)
{
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    int64_t row = 0;
    do {
        CLI_TRY(cli_check(phi_reader_next(reader, &batch)));
        for (int64_t i = 0; i < batch.rows; i++, row++) {
            keys[row] = batch.kept ? key_of(batch.kept[i]) : cli_element(batch.x, i, 0);
            if (batch.kept ? !*batch.kept[i] : !isfinite(keys[row]))
                return cli_fail(CLI_FAILED, "--folds: row %s has no fold", cli_grouped(row + 1));
        }
    } while (batch.rows > 0);
    return cli_check(phi_reader_rewind(reader));
}

static cli_status read_keys_from_file(const cli_fit_request *request, const cli_input *data,
                                      cli_input *file, double *keys)
{
    phi_reader_options options = cli_part_options();
    options.target_kind = PHI_TARGETS_NONE;
    options.max_rows = request->reading.max_rows;
    CLI_TRY(cli_input_open(file, request->folds, &options));
    if (file->info.columns == 1 && file->info.rows == data->info.rows)
        return read_keys(file->reader, keys);
    return cli_fail(CLI_FAILED, "--folds: %s must hold one number for each of the %s",
                    request->folds, cli_counted(data->rows, "row"));
}

static int compare_keys(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Sort the keys and move those of distinct folds to the front. Returns their number. */
static int64_t keep_distinct(double *keys, int64_t count)
{
    qsort(keys, count, sizeof *keys, compare_keys);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (keys[i] != never_held_out && (kept == 0 || keys[i] != keys[kept - 1]))
            keys[kept++] = keys[i];
    return kept;
}

static cli_status list_folds(const double *keys, int64_t rows, double **folds, int64_t *count)
{
    double *own = memcpy(cli_allocate(rows, sizeof *own), keys, rows * sizeof *own);
    const int64_t own_count = keep_distinct(own, rows);
    int64_t room; /* enough for any one rank's */
    CLI_TRY(cli_sum_over_ranks(own_count, &room));
    if (room == 0) return cli_fail(CLI_FAILED, "--folds: every row is -1, so none is held out");
    double *padded = cli_allocate(room, sizeof *padded);
    for (int64_t i = 0; i < room; i++) padded[i] = i < own_count ? own[i] : never_held_out;
    void *gathered;
    CLI_TRY(cli_gather(padded, room * sizeof *padded, &gathered));
    *folds = gathered;
    *count = keep_distinct(*folds, room * cli_current_communicator()->ranks);
    return CLI_DONE;
}

cli_status cli_read_folds(const cli_fit_request *request, cli_input *data, phi_fit_options *options)
{
    const int64_t rows = data->info.rows;
    double *keys = cli_allocate(rows, sizeof *keys);
    cli_input file = {0};
    const cli_status status = cli_is_npy(request->folds)
                                  ? read_keys_from_file(request, data, &file, keys)
                                  : read_keys(data->reader, keys);
    cli_input_close(&file);
    CLI_TRY(cli_agree(status));
    double *folds = keys;
    int64_t count = 0;
    CLI_TRY(list_folds(keys, rows, &folds, &count));
    int32_t *fold_of_row = cli_allocate(rows, sizeof *fold_of_row);
    for (int64_t i = 0; i < rows; i++) {
        const double *fold = bsearch(&keys[i], folds, count, sizeof *folds, compare_keys);
        fold_of_row[i] = fold ? (int32_t)(fold - folds) : -1;
    }
    options->fold_of_row = fold_of_row;
    return CLI_DONE;
}
