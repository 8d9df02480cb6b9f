#include "bench/support/measure.h"

#include "core/context.h"
#include "core/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PAGE_BYTES = 4096, MOST_CALLS = 64, GEMM_ORDER = 1536, GEMM_CALLS = 5 };

void bench_check(phi_status status)
{
    if (status == PHI_OK) return;
    fprintf(stderr, "%s: %s\n", phi_status_name(status), phi_last_error());
    exit(EXIT_FAILURE);
}

void *bench_allocate(int64_t count, size_t size)
{
    void *block = NULL;
    if (posix_memalign(&block, PAGE_BYTES, count * size) == 0) return block;
    fprintf(stderr, "no memory for %lld values\n", (long long)count);
    exit(EXIT_FAILURE);
}

double bench_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int compare_doubles(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

void bench_time_in_turn(bench_side *sides, int count, int calls)
{
    double(*seconds)[MOST_CALLS] = bench_allocate(count, sizeof *seconds);
    if (calls > MOST_CALLS) calls = MOST_CALLS;
    for (int k = 0; k < count; k++) sides[k].work(sides[k].state);
    for (int call = 0; call < calls; call++) {
        for (int k = 0; k < count; k++) {
            const double start = bench_seconds();
            sides[k].work(sides[k].state);
            seconds[k][call] = bench_seconds() - start;
        }
    }
    for (int k = 0; k < count; k++) {
        qsort(seconds[k], calls, sizeof(double), compare_doubles);
        sides[k].time = (bench_timing){seconds[k][calls / 2], seconds[k][0], seconds[k][calls - 1]};
    }
    free(seconds);
}

bench_timing bench_time(void (*work)(void *state), void *state, int calls)
{
    bench_side side = {.work = work, .state = state};
    bench_time_in_turn(&side, 1, calls);
    return side.time;
}

void bench_fill_uniform(void *values, phi_type type, int64_t count, uint64_t seed)
{
    enum { RUN = 1 << 16 }; /* values from one stream, whichever thread makes them */
#pragma omp parallel for
    for (int64_t first = 0; first < count; first += RUN) {
        phi_random random = phi_random_of(seed, first);
        for (int64_t i = first; i < count && i < first + RUN; i++) {
            const double value = 2 * phi_random_uniform(&random) - 1;
            if (type == PHI_F32)
                ((float *)values)[i] = (float)value;
            else
                ((double *)values)[i] = value;
        }
    }
}

phi_matrix bench_sparse_rows(phi_type type, const void *values, int64_t rows, int cells,
                             int sparsity)
{
    int32_t *starts = bench_allocate(rows + 1, sizeof *starts);
    int32_t *columns = bench_allocate(rows * cells, sizeof *columns);
    phi_random random = phi_random_of(0, 0);
    for (int64_t i = 0; i <= rows; i++) starts[i] = (int32_t)(i * cells);
    for (int64_t at = 0; at < rows * cells; at++)
        columns[at] = (int32_t)(at % cells * sparsity + phi_random_below(&random, sparsity));
    return phi_csr(type, values, PHI_I32, starts, columns, rows, (int64_t)cells * sparsity);
}

typedef struct square_product {
    phi_backend *backend;
    phi_array a, out;
} square_product;

static void multiply(void *state)
{
    const square_product *product = state;
    bench_check(
        product->backend->ops->gemm(product->backend, product->out, 1, product->a, product->a, 0));
}

phi_context *bench_cpu_context(void)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CPU;
    phi_context *context = NULL;
    bench_check(phi_context_create(&options, &context));
    return context;
}

double bench_gemm_rate(phi_type type)
{
    const int64_t n = GEMM_ORDER;
    phi_context *context = bench_cpu_context();
    void *a = bench_allocate(n * n, sizeof(double)), *out = bench_allocate(n * n, sizeof(double));
    square_product product = {&context->backend, phi_array_of(PHI_MEMORY_HOST, type, a, n, n),
                              phi_array_of(PHI_MEMORY_HOST, type, out, n, n)};
    bench_fill_uniform(a, type, n * n, 0);
    const double seconds = bench_time(multiply, &product, GEMM_CALLS).least;
    free(a);
    free(out);
    phi_context_free(context);
    return 2 * (double)(n * n * n) / seconds;
}

const char *bench_type_name(phi_type type)
{
    return type == PHI_F32 ? "f32" : "f64";
}
