/* How fast phi_risk gives the risk and its gradient, beside the memory's plain read rate. */
#include <phirisk/phirisk.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 1000000, COLUMNS = 128, TIMED_PASSES = 10 };

static const double giga = 1e9, mega = 1e6;
static const int64_t row_bytes = COLUMNS * sizeof(float);

static double seconds_now(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / giga;
}

/* Uniform on [-1, 1), by Knuth's linear congruential generator. */
static float next_uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (float)(*state >> 40) * 0x1p-23f - 1;
}

static void generate(float *values, float *labels, double *coefficients)
{
    uint64_t state = 1;
    for (int64_t i = 0; i < (int64_t)ROWS * COLUMNS; i++) values[i] = next_uniform(&state);
    for (int64_t i = 0; i < ROWS; i++) labels[i] = next_uniform(&state) > 0 ? 1.0f : -1.0f;
    for (int64_t j = 0; j <= COLUMNS; j++) coefficients[j] = next_uniform(&state);
}

static phi_status time_loss(phi_data *data, phi_loss loss, const double *coefficients)
{
    double value, slope[COLUMNS + 1];
    const phi_matrix w = phi_dense_f64(coefficients, 1, COLUMNS + 1);
    const phi_buffer risk = phi_buffer_f64(&value, 1, 1);
    const phi_buffer gradient = phi_buffer_f64(slope, 1, COLUMNS + 1);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.loss = loss;

    /* The first call allocates, so it is not timed. */
    phi_status status = phi_risk(data, &options, &w, &risk, &gradient);
    const double start = seconds_now();
    for (int pass = 0; pass < TIMED_PASSES && status == PHI_OK; pass++)
        status = phi_risk(data, &options, &w, &risk, &gradient);
    if (status != PHI_OK) return status;

    const double rows_per_second = (double)ROWS * TIMED_PASSES / (seconds_now() - start);
    printf("%-11s %7.1f GB/s %8.1f million rows/s\n", phi_loss_name(loss),
           rows_per_second * (double)row_bytes / giga, rows_per_second / mega);
    return PHI_OK;
}

static phi_status measure(float *values, float *labels)
{
    double coefficients[COLUMNS + 1], bandwidth;
    generate(values, labels, coefficients);
    const phi_matrix x = phi_dense_f32(values, ROWS, COLUMNS), y = phi_dense_f32(labels, ROWS, 1);
    printf("%d rows of %d float32 columns\n", ROWS, COLUMNS);

    phi_context *context = NULL;
    phi_data *data = NULL;
    phi_status status = phi_context_create(NULL, &context);
    if (status == PHI_OK) status = phi_context_bandwidth(context, ROWS * row_bytes, &bandwidth);
    if (status == PHI_OK) printf("%-11s %7.1f GB/s\n", "plain read", bandwidth / giga);
    if (status == PHI_OK) status = phi_data_create(context, &x, &y, NULL, &data);
    if (status == PHI_OK) status = time_loss(data, PHI_LOSS_HINGE, coefficients);
    if (status == PHI_OK) status = time_loss(data, PHI_LOSS_LOGISTIC, coefficients);
    if (status != PHI_OK) fprintf(stderr, "%s\n", phi_last_error());
    phi_data_free(data);
    phi_context_free(context);
    return status;
}

int main(void)
{
    float *values = malloc(ROWS * row_bytes), *labels = malloc(ROWS * sizeof *labels);
    phi_status status = PHI_ERROR_MEMORY;
    if (values && labels)
        status = measure(values, labels);
    else
        perror("the rows");
    free(labels);
    free(values);
    return status == PHI_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
