#include "bench/support/measure.h"

#include "core/random.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PAGE_BYTES = 4096, MOST_CALLS = 64, GEMM_ORDER = 1536, GEMM_CALLS = 3 };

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

bench_timing bench_time(void (*work)(void *state), void *state, int calls)
{
    double seconds[MOST_CALLS] = {0};
    if (calls > MOST_CALLS) calls = MOST_CALLS;
    work(state);
    for (int call = 0; call < calls; call++) {
        const double start = bench_seconds();
        work(state);
        seconds[call] = bench_seconds() - start;
    }
    qsort(seconds, calls, sizeof *seconds, compare_doubles);
    return (bench_timing){seconds[calls / 2], seconds[0], seconds[calls - 1]};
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

typedef struct square_product {
    phi_type type;
    void *a, *out;
} square_product;

static void multiply(void *state)
{
    const square_product *product = state;
    const int n = GEMM_ORDER;
    if (product->type == PHI_F32)
        cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, product->a, n,
                    product->a, n, 0, product->out, n);
    else
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, product->a, n,
                    product->a, n, 0, product->out, n);
}

double bench_gemm_rate(phi_type type)
{
    const int64_t cells = (int64_t)GEMM_ORDER * GEMM_ORDER;
    square_product product = {type, bench_allocate(cells, sizeof(double)),
                              bench_allocate(cells, sizeof(double))};
    bench_fill_uniform(product.a, type, cells, 0);
    const double seconds = bench_time(multiply, &product, GEMM_CALLS).least;
    free(product.a);
    free(product.out);
    return 2.0 * GEMM_ORDER * (double)cells / seconds;
}

const char *bench_type_name(phi_type type)
{
    return type == PHI_F32 ? "f32" : "f64";
}
