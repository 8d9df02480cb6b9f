#include "harness.h"

#include "core/views.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void require(bool holds, const char *promise)
{
    if (holds) return;
    fprintf(stderr, "broken: %s\nlast message: %s\n", promise, phi_last_error());
    abort();
}

const char *file_of(const uint8_t *bytes, size_t size)
{
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) descriptor = memfd_create("input", 0);
    require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, bytes, size, 0) == (ssize_t)size,
            "the input can be stored");
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}

const phi_model *small_model(void)
{
    static phi_model *model;
    if (model) return model;
    const phi_matrix coefficients = phi_dense_f64((const double[]){1, 2, 3}, 1, 3);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = (const double[]){0, 1};
    labels.class_count = 2;
    labels.class_names = (const char *const[]){"no", "yes"};
    labels.column_names = (const char *const[]){"a", "b"};
    labels.target_names = (const char *const[]){"y"};
    require(phi_model_create_linear(PHI_LOSS_HINGE, PHI_DEFAULT, &coefficients, &labels, &model) ==
                PHI_OK,
            "a model can be made");
    return model;
}

static uint64_t mix(uint64_t digest, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (digest ^ bits) * UINT64_C(0x100000001b3) + 1;
}

static uint64_t mix_row(uint64_t digest, const phi_matrix *view, int64_t row)
{
    phi_matrix x;
    if (!view) return digest;
    require(phi_check_matrix(NULL, view, "a batch", &x) == PHI_OK, "matrices are well formed");
    if (x.layout != PHI_CSR) {
        for (int64_t j = 0; j < x.columns; j++)
            digest = mix(digest, phi_element(phi_matrix_array(&x), row, j));
        return digest;
    }
    const int64_t end = phi_index_at(x.row_starts, x.index_type, row + 1);
    for (int64_t at = phi_index_at(x.row_starts, x.index_type, row); at < end; at++) {
        const int64_t column = phi_index_at(x.column_indices, x.index_type, at);
        const double value = phi_element(phi_array_of(x.memory, x.type, x.values, end, 1), at, 0);
        require(column >= 0 && column < x.columns && isfinite(value), "pairs are in range");
        digest = mix(mix(digest, (double)column), value);
    }
    return digest;
}

static phi_status digest_rows(phi_reader *reader, int64_t kept_count, uint64_t *digest)
{
    phi_reader_batch batch = PHI_READER_BATCH_INIT;
    phi_status status;
    while ((status = phi_reader_next(reader, &batch)) == PHI_OK && batch.rows > 0)
        for (int64_t i = 0; i < batch.rows; i++) {
            *digest = mix_row(mix_row(mix_row(*digest, batch.x, i), batch.y, i), batch.weights, i);
            for (int64_t k = 0; k < kept_count; k++)
                *digest = mix(*digest, (double)strlen(batch.kept[i * kept_count + k]));
        }
    return status;
}

static phi_status digest_file(const char *path, const phi_reader_options *options, uint64_t *digest)
{
    phi_reader *reader;
    phi_status status = phi_reader_open(path, options, &reader);
    if (status == PHI_OK) status = digest_rows(reader, options->kept_count, digest);
    phi_reader_free(reader);
    return status;
}

void check_reader(const char *path, phi_reader_options options)
{
    uint64_t whole = 0, batches = 0, parts = 0;
    const phi_status status = digest_file(path, &options, &whole);
    require(status != PHI_ERROR_MEMORY, "a small file needs little memory");
    if (status != PHI_OK) return;

    options.memory_limit = 64;
    const phi_status batched = digest_file(path, &options, &batches);
    /* A zipped file in Fortran order has no batches. */
    require(batched == PHI_ERROR_MEMORY || (batched == PHI_OK && batches == whole),
            "batches give the rows of the whole file");

    options.parts = 2;
    for (options.part = 0; options.part < options.parts; options.part++)
        digest_file(path, &options, &parts);
}
