#include "card.h"

#include "core/random.h"

#include <dlfcn.h>

static const char *emulator_path(void)
{
    const char *path = getenv("PHIRISK_TEST_EMULATOR");
    if (!path) cr_skip_test("the emulator is not built");
    return path;
}

void *card_function(const char *name)
{
    static void *module;
    if (!module) module = dlopen(emulator_path(), RTLD_NOW);
    void *function = module ? dlsym(module, name) : NULL;
    if (!function) cr_assert_fail("%s", dlerror());
    return function;
}

phi_emulator_settings card_settings(void)
{
    phi_emulator_settings settings;
    CARD(phi_emulator_get_settings)(&settings);
    return settings;
}

phi_emulator_counters card_counters(void)
{
    phi_emulator_counters counters;
    CARD(phi_emulator_get_counters)(&counters);
    return counters;
}

void assert_card_is_empty(void)
{
    const phi_emulator_counters counters = card_counters();
    cr_assert(counters.live_bytes == 0 && counters.live_pinned_bytes == 0 &&
                  counters.live_handles == 0,
              "%ld bytes, %ld pinned bytes and %ld handles are left", counters.live_bytes,
              counters.live_pinned_bytes, counters.live_handles);
}

bool may_fail_quietly(const char *function)
{
    return strstr(function, "Free") || strstr(function, "Destroy") ||
           strcmp(function, "cudaSetDevice") == 0 || strcmp(function, "cudaGetDevice") == 0;
}

bool is_a_wait(const phi_emulator_site *site)
{
    return strcmp(site->function, "cudaStreamWaitEvent") == 0 ||
           strcmp(site->function, "cudaEventSynchronize") == 0;
}

phi_context_options card_options(void)
{
    setenv("PHIRISK_CUDA_MODULE", emulator_path(), 1);
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CUDA;
    return options;
}

/* Float32 holds these cells exactly. */
sample make_sample(int64_t rows, int64_t columns, int64_t sparsity)
{
    double *x = test_allocate(rows * columns, sizeof *x), *y = test_allocate(rows, sizeof *y);
    phi_random random = phi_random_of(1, 0);
    for (int64_t i = 0; i < rows; i++) {
        double score = phi_random_normal(&random);
        for (int64_t j = 0; j < columns; j++) {
            if (phi_random_below(&random, sparsity) > 0) continue;
            x[i * columns + j] = (float)phi_random_normal(&random);
            score += x[i * columns + j] / (double)(j + 1);
        }
        y[i] = i == 0 || (i > 1 && score > 0) ? 1 : -1;
    }
    return (sample){phi_dense_f64(x, rows, columns), y};
}

static const void *items_to_device(phi_arena *arena, phi_type type, const void *items,
                                   int64_t count)
{
    phi_array copy;
    ASSERT_OK(phi_arena_array(arena, type, count, 1, &copy));
    ASSERT_OK(arena->backend->ops->copy(arena->backend, copy,
                                        phi_array_of(PHI_MEMORY_HOST, type, items, count, 1)));
    return copy.values;
}

phi_matrix to_device(phi_arena *arena, phi_matrix host)
{
    phi_matrix x = host;
    int64_t cells = x.rows * x.columns;
    if (x.layout == PHI_CSR) {
        cells = ((const int32_t *)x.row_starts)[x.rows];
        x.row_starts = items_to_device(arena, PHI_I32, host.row_starts, x.rows + 1);
        x.column_indices = items_to_device(arena, PHI_I32, host.column_indices, cells);
    }
    x.values = items_to_device(arena, x.type, host.values, cells);
    x.memory = PHI_MEMORY_DEVICE;
    return x;
}

phi_buffer device_buffer(phi_arena *arena, phi_type type, int64_t rows, int64_t columns)
{
    phi_array room;
    ASSERT_OK(phi_arena_array(arena, type, rows, columns, &room));
    phi_buffer buffer = phi_buffer_of(type, room.values, rows, columns);
    buffer.memory = PHI_MEMORY_DEVICE;
    return buffer;
}

double *logistic_risk(const sample *rows, const double *coefficients, const int64_t *list,
                      int64_t count)
{
    const int64_t d = rows->x.columns;
    double *risk = test_allocate(d + 2, sizeof *risk), *gradient = risk + 1;
    for (int64_t position = 0; position < count; position++) {
        const int64_t row = list ? list[position] : position;
        const double *x = (const double *)rows->x.values + row * d, y = rows->y[row];
        double score = coefficients[d];
        for (int64_t j = 0; j < d; j++) score += x[j] * coefficients[j];
        const double slope = -y / (1 + exp(y * score)) / (double)count;
        *risk += log1p(exp(-y * score)) / (double)count;
        for (int64_t j = 0; j < d; j++) gradient[j] += slope * x[j];
        gradient[d] += slope;
    }
    return risk;
}

double *logistic_risks_of(phi_data *data, phi_risk_options options, const phi_matrix *coefficients)
{
    const int64_t candidates = coefficients->rows, width = coefficients->columns + 1;
    double *results = test_allocate(candidates * width, sizeof *results);
    phi_buffer risk = phi_buffer_f64(results, candidates, 1);
    phi_buffer gradient = phi_buffer_f64(results + 1, candidates, width - 1);
    risk.stride = gradient.stride = width;
    options.loss = PHI_LOSS_LOGISTIC;
    ASSERT_OK(phi_risk(data, &options, coefficients, &risk, &gradient));
    return results;
}

double largest_difference(const double *a, const double *b, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count && !isnan(largest); i++)
        if (!(fabs(a[i] - b[i]) <= largest)) largest = fabs(a[i] - b[i]);
    return largest;
}
