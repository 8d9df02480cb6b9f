/* What the benchmarks share: a clock, the machine's limits, and an end to any run that fails. */
#ifndef PHI_BENCH_MEASURE_H
#define PHI_BENCH_MEASURE_H

#include <phirisk/phirisk.h>

/* Both print the cause and exit on a failure. The memory is aligned to a page. */
void bench_check(phi_status status);
void *bench_allocate(int64_t count, size_t size);

phi_context *bench_cpu_context(void);

double bench_seconds(void);

typedef struct bench_timing {
    double median, least, most; /* seconds */
} bench_timing;

/* Time up to 64 calls, after one that is not timed. */
bench_timing bench_time(void (*work)(void *state), void *state, int calls);

typedef struct bench_side {
    void (*work)(void *state);
    void *state;
    bench_timing time;
} bench_side;

/* The same for several sides. They take turns, so that a machine that drifts treats them alike. */
void bench_time_in_turn(bench_side *sides, int count, int calls);

/* Seeded values in [-1, 1). */
void bench_fill_uniform(void *values, phi_type type, int64_t count, uint64_t seed);

/* CSR rows with one cell in each run of `sparsity` columns. The caller frees their indices. */
phi_matrix bench_sparse_rows(phi_type type, const void *values, int64_t rows, int cells,
                             int sparsity);

/* The floating-point operations a second of the library's square GEMM on all of the CPU's cores, in
 * the instruction set that PHIRISK_ISA allows. */
double bench_gemm_rate(phi_type type);

const char *bench_type_name(phi_type type);

#endif
