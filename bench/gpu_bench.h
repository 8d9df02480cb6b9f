/* What the GPU programs share. They reach device memory through the backend rather than the CUDA
 * runtime, so that they also run on the emulator. */
#ifndef PHI_BENCH_GPU_BENCH_H
#define PHI_BENCH_GPU_BENCH_H

#include "core/context.h"
#include "core/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define RUN(context, operation, ...)                                                               \
    require((context)->backend.ops->operation(&(context)->backend, __VA_ARGS__))

static inline void require(phi_status status)
{
    if (status == PHI_OK) return;
    fprintf(stderr, "%s: %s\n", phi_status_name(status), phi_last_error());
    exit(EXIT_FAILURE);
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline bool wants_tiny_sizes(int argc, char **argv)
{
    if (argc == 1 || (argc == 2 && strcmp(argv[1], "--tiny") == 0)) return argc == 2;
    fprintf(stderr, "usage: %s [--tiny]\n", argv[0]);
    exit(2);
}

/* Where there is no GPU this says why, and ends the program. */
static inline phi_context *open_gpu(void)
{
    phi_context *context = NULL;
    require(phi_context_create(NULL, &context));
    if (context->backend.traits.memory == PHI_MEMORY_DEVICE) return context;
    printf("Nothing was run: %s\n", context->reason);
    phi_context_free(context);
    exit(EXIT_SUCCESS);
}

static inline phi_array new_array(phi_context *context, phi_type type, int64_t rows,
                                  int64_t columns)
{
    phi_array array = phi_array_of(PHI_MEMORY_DEVICE, type, NULL, rows, columns);
    require(phi_allocate(&context->backend, rows * columns * phi_type_bytes(type), &array.values));
    return array;
}

static inline void free_array(phi_context *context, phi_array array)
{
    phi_release(&context->backend, array.values,
                array.rows * array.columns * phi_type_bytes(array.type));
}

static inline void *new_host(int64_t count, size_t item_bytes)
{
    void *items = calloc((size_t)count, item_bytes);
    if (items) return items;
    fputs("out of host memory\n", stderr);
    exit(EXIT_FAILURE);
}

/* Uniform, with mean 0 and variance 1. */
static inline double random_cell(phi_random *random)
{
    return sqrt(12) * (phi_random_uniform(random) - 0.5);
}

/* Row-major rows on the device, and for each a noisy linear target and its sign. */
typedef struct problem {
    phi_array cells; /* a column for each row */
    phi_matrix x, targets, labels;
} problem;

/* Returns the row's target. */
static inline double generate_row(float *row, int64_t columns, int64_t number)
{
    phi_random random = phi_random_of(0, (uint64_t)number);
    double score = 0;
    for (int64_t j = 0; j < columns; j++) {
        row[j] = (float)random_cell(&random);
        score += row[j];
    }
    return score / sqrt((double)columns) + random_cell(&random) / 2;
}

static inline problem generate(phi_context *context, phi_type type, int64_t rows, int64_t columns)
{
    const int64_t block_rows = phi_min(rows, (1 << 24) / columns);
    const phi_array cells = new_array(context, type, columns, rows);
    float *block = new_host(block_rows * columns, sizeof *block);
    double *y = new_host(2 * rows, sizeof *y);
    for (int64_t first = 0; first < rows; first += block_rows) {
        const int64_t count = phi_min(block_rows, rows - first);
#pragma omp parallel for
        for (int64_t i = first; i < first + count; i++) {
            y[i] = generate_row(block + (i - first) * columns, columns, i);
            y[rows + i] = y[i] > 0 ? 1 : -1;
        }
        RUN(context, copy, phi_column_range(cells, first, count),
            phi_array_of(PHI_MEMORY_HOST, PHI_F32, block, columns, count));
    }
    free(block);
    return (problem){cells, phi_array_matrix(phi_transposed(cells)), phi_dense_f64(y, rows, 1),
                     phi_dense_f64(y + rows, rows, 1)};
}

static inline void free_problem(phi_context *context, const problem *made)
{
    free_array(context, made->cells);
    free((void *)made->targets.values);
}

#endif
