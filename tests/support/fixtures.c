#include "support/fixtures.h"

#include "core/random.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

phi_context *test_context(test_device device, int64_t memory_limit)
{
    const char *emulator = getenv("PHIRISK_TEST_EMULATOR");
    if (device == ON_EMULATOR && !emulator) cr_skip_test("the emulator is not built");
    if (device == ON_EMULATOR) setenv("PHIRISK_CUDA_MODULE", emulator, 1);
    if (device == ON_GPU) unsetenv("PHIRISK_CUDA_MODULE");
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = device == ON_CPU ? PHI_DEVICE_CPU : PHI_DEVICE_CUDA;
    options.memory_limit = memory_limit;
    phi_context *context = NULL;
    const phi_status status = phi_context_create(&options, &context);
    if (device == ON_GPU && status == PHI_ERROR_DEVICE)
        cr_skip_test("no GPU: %s", phi_last_error());
    ASSERT_OK(status);
    return context;
}

typedef struct kept_block {
    struct kept_block *older;
    max_align_t payload[];
} kept_block;

void *test_allocate(int64_t count, size_t item_bytes)
{
    static _Atomic(kept_block *) newest;
    kept_block *block = calloc(1, sizeof *block + (size_t)count * item_bytes);
    if (!block) abort();
    block->older = atomic_exchange(&newest, block);
    return block->payload;
}

double *test_normals(int64_t count, uint64_t seed)
{
    double *values = test_allocate(count, sizeof *values);
    phi_random random = phi_random_of(seed, 0);
    for (int64_t i = 0; i < count; i++) values[i] = phi_random_normal(&random);
    return values;
}

phi_matrix test_convert(const phi_matrix *row_major_f64, phi_layout layout, phi_type type)
{
    const int64_t rows = row_major_f64->rows, columns = row_major_f64->columns;
    const double *from = row_major_f64->values;
    void *values = test_allocate(rows * columns, sizeof(double));
    int32_t *starts = test_allocate(rows + 1, sizeof *starts);
    int32_t *indices = test_allocate(rows * columns, sizeof *indices);
    for (int64_t i = 0; i < rows; i++) {
        starts[i + 1] = starts[i];
        for (int64_t j = columns - 1; j >= 0; j--) {
            const double value = from[i * columns + j];
            if (layout == PHI_CSR && value == 0) continue;
            int64_t at = layout == PHI_ROW_MAJOR ? i * columns + j : j * rows + i;
            if (layout == PHI_CSR) at = starts[i + 1]++;
            indices[at] = (int32_t)j;
            if (type == PHI_F64)
                ((double *)values)[at] = value;
            else
                ((float *)values)[at] = (float)value;
        }
    }
    if (layout == PHI_CSR) return phi_csr(type, values, PHI_I32, starts, indices, rows, columns);
    phi_matrix x = phi_dense(type, values, rows, columns);
    x.layout = layout;
    return x;
}

phi_status test_stream_read(void *stream, int64_t first_row, phi_matrix *x, phi_matrix *y,
                            phi_matrix *weights)
{
    test_stream *source = stream;
    const int64_t left = source->rows - first_row,
                  rows = left < source->batch ? left : source->batch;
    source->passes += first_row == 0;
    if (rows == 0) return PHI_OK;
    *x = phi_dense_f64(source->x + first_row * source->columns, rows, source->columns);
    *y = phi_dense_f64(source->y + first_row * source->targets, rows, source->targets);
    if (source->weights) *weights = phi_dense_f64(source->weights + first_row, rows, 1);
    return PHI_OK;
}

phi_data *test_data(phi_context *context, const phi_matrix *x, const double *y, int64_t targets,
                    const double *weights)
{
    const phi_matrix y_view = phi_dense_f64(y, x->rows, targets);
    const phi_matrix weight_view = phi_dense_f64(weights, x->rows, 1);
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    if (weights) options.weights = &weight_view;
    phi_data *data = NULL;
    ASSERT_OK(phi_data_create(context, x, &y_view, &options, &data));
    return data;
}

phi_model *test_fit(phi_context *context, const phi_matrix *x, const double *y, int64_t targets,
                    const double *weights, const phi_fit_options *options)
{
    phi_data *data = test_data(context, x, y, targets, weights);
    phi_model *model = NULL;
    ASSERT_OK(phi_fit(data, options, &model));
    phi_data_free(data);
    return model;
}

phi_report test_report(const phi_model *model, int64_t output)
{
    phi_report report = PHI_REPORT_INIT;
    ASSERT_OK(phi_model_report(model, output, &report));
    return report;
}

double *test_coefficients(const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    double *values = test_allocate(info.outputs * (info.terms + 1), sizeof *values);
    phi_buffer coefficients = phi_buffer_f64(values, info.outputs, info.terms);
    phi_buffer intercepts = phi_buffer_f64(values + info.terms, info.outputs, 1);
    coefficients.stride = intercepts.stride = info.terms + 1;
    ASSERT_OK(phi_model_coefficients(model, &coefficients, &intercepts));
    return values;
}

double *test_predict(phi_context *context, const phi_model *model, const phi_matrix *x,
                     phi_output output)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    const int64_t columns = output == PHI_OUTPUT_LABELS && info.class_count > 0 ? 1 : info.outputs;
    double *values = test_allocate(x->rows * columns, sizeof *values);
    const phi_buffer out = phi_buffer_f64(values, x->rows, columns);
    ASSERT_OK(phi_predict(context, model, x, output, &out));
    return values;
}

const char *test_data_path(const char *name)
{
    const char *folder = getenv("PHIRISK_DATA_DIR");
    if (!folder) cr_skip_test("PHIRISK_DATA_DIR is not set");
    const size_t size = strlen(folder) + strlen(name) + 2;
    char *path = test_allocate((int64_t)size, 1);
    (void)snprintf(path, size, "%s/%s", folder, name);
    if (access(path, R_OK) != 0) cr_skip_test("there is no %s", path);
    return path;
}
