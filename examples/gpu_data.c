/* Rows that are already on the GPU, and work that is ordered on the program's own stream.
 *
 * phirisk reads the rows in place. With every argument on the device, phi_risk and phi_predict only
 * queue their kernels, so they fit between the program's own with no wait. */
#include <cuda_runtime_api.h>
#include <phirisk/phirisk.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 4096, COLUMNS = 8, BATCH_ROWS = 1024, BATCHES = ROWS / BATCH_ROWS };

/* One of these is on the host and one on the GPU. */
typedef struct arrays {
    float x[ROWS][COLUMNS], y[ROWS];
    float coefficients[COLUMNS + 1];
    float batch_risks[BATCHES], labels[ROWS];
} arrays;

static void check(phi_status status)
{
    if (status == PHI_OK) return;
    fprintf(stderr, "phirisk: %s\n", phi_last_error());
    exit(EXIT_FAILURE);
}

static void check_cuda(cudaError_t error)
{
    if (error == cudaSuccess) return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

static phi_matrix device_matrix(const float *values, int64_t rows, int64_t columns)
{
    phi_matrix matrix = phi_dense_f32(values, rows, columns);
    matrix.memory = PHI_MEMORY_DEVICE;
    return matrix;
}

static phi_buffer device_buffer(float *values, int64_t rows, int64_t columns)
{
    phi_buffer buffer = phi_buffer_f32(values, rows, columns);
    buffer.memory = PHI_MEMORY_DEVICE;
    return buffer;
}

/* The label says which of the first two columns is larger. */
static void make_rows(arrays *host)
{
    uint32_t random = 1;
    for (int i = 0; i < ROWS; i++) {
        for (int j = 0; j < COLUMNS; j++) {
            random = random * 1664525 + 1013904223;
            host->x[i][j] = (float)random * 0x1p-32f;
        }
        host->y[i] = host->x[i][0] > host->x[i][1] ? 1.0f : -1.0f;
    }
}

/* A fit is complete when it returns, and its model is on the host. */
static phi_model *fit(phi_data *data, arrays *host)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    phi_model *model = NULL;
    check(phi_fit(data, &options, &model));
    const phi_buffer slopes = phi_buffer_f32(host->coefficients, 1, COLUMNS);
    const phi_buffer intercept = phi_buffer_f32(&host->coefficients[COLUMNS], 1, 1);
    check(phi_model_coefficients(model, &slopes, &intercept));
    return model;
}

static void queue_batch_risks(phi_data *data, arrays *device)
{
    const phi_matrix coefficients = device_matrix(device->coefficients, 1, COLUMNS + 1);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    options.row_count = BATCH_ROWS;
    for (int batch = 0; batch < BATCHES; batch++) {
        const phi_buffer risk = device_buffer(&device->batch_risks[batch], 1, 1);
        options.first_row = batch * BATCH_ROWS;
        check(phi_risk(data, &options, &coefficients, &risk, NULL));
    }
}

static int report(const arrays *host)
{
    int wrong = 0;
    for (int i = 0; i < ROWS; i++) wrong += host->labels[i] != host->y[i];
    for (int batch = 0; batch < BATCHES; batch++)
        printf("risk of batch %d: %.4f\n", batch, (double)host->batch_risks[batch]);
    printf("%d of %d labels are wrong\n", wrong, ROWS);
    return wrong <= ROWS / 50 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(void)
{
    static arrays host;
    arrays *device = NULL;
    cudaStream_t stream = NULL;
    make_rows(&host);
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaMalloc((void **)&device, sizeof *device));
    check_cuda(cudaMemcpyAsync(device, &host, sizeof host, cudaMemcpyHostToDevice, stream));

    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CUDA;
    options.stream = stream;
    phi_context *context = NULL;
    check(phi_context_create(&options, &context));

    const phi_matrix x = device_matrix(device->x[0], ROWS, COLUMNS);
    const phi_matrix y = device_matrix(device->y, ROWS, 1);
    phi_data *data = NULL;
    check(phi_data_create(context, &x, &y, NULL, &data));
    phi_model *model = fit(data, &host);

    /* All of this is queued, and the program waits once. */
    const phi_buffer labels = device_buffer(device->labels, ROWS, 1);
    check_cuda(cudaMemcpyAsync(device->coefficients, host.coefficients, sizeof host.coefficients,
                               cudaMemcpyHostToDevice, stream));
    check(phi_predict(context, model, &x, PHI_OUTPUT_LABELS, &labels));
    queue_batch_risks(data, device);
    check_cuda(cudaMemcpyAsync(&host, device, sizeof host, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));

    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    check_cuda(cudaFree(device));
    check_cuda(cudaStreamDestroy(stream));
    return report(&host);
}
