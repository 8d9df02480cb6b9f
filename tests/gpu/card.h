/* The emulator's pretend card, and problems whose arrays lie on a GPU. */
#ifndef PHI_TESTS_GPU_CARD_H
#define PHI_TESTS_GPU_CARD_H

#include "core/context.h"
#include "emulator/emulator.h"
#include "support/fixtures.h"

enum { GPU_TIMEOUT = 120, MEBIBYTE = 1 << 20 };

/* The emulator's function of that name. Where there is no emulator, the test is skipped. */
#define CARD(function) (__extension__(__typeof__(function) *) card_function(#function))
void *card_function(const char *name);

/* As much of the CUDA runtime as these tests call, since they also build without its headers. */
int cudaGetDevice(int *device);
int cudaSetDevice(int device);
int cudaMalloc(void **block, size_t bytes);
int cudaFree(void *block);
int cudaStreamCreateWithFlags(void **stream, unsigned flags);
int cudaStreamSynchronize(void *stream);
int cudaStreamDestroy(void *stream);
int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int direction, void *stream);
enum { STREAM_NON_BLOCKING = 1, TO_DEVICE = 1, TO_HOST = 2 };

phi_emulator_settings card_settings(void);
phi_emulator_counters card_counters(void);
void assert_card_is_empty(void);

/* Calls that give something back, or restore the caller's device, have no status to return. */
bool may_fail_quietly(const char *function);
bool is_a_wait(const phi_emulator_site *site);

/* Options for the emulator, which phi_context_create will now load. */
phi_context_options card_options(void);

/* Seeded normal rows, of which one cell in `sparsity` is not 0, and noisy labels of +1 and -1. */
typedef struct sample {
    phi_matrix x; /* row-major float64 */
    const double *y;
} sample;
sample make_sample(int64_t rows, int64_t columns, int64_t sparsity);

/* A copy of a packed host matrix in the arena's backend. */
phi_matrix to_device(phi_arena *arena, phi_matrix host);
phi_buffer device_buffer(phi_arena *arena, phi_type type, int64_t rows, int64_t columns);

/* The mean logistic loss and then its gradient, by plain loops. `list` may be NULL. */
double *logistic_risk(const sample *rows, const double *coefficients, const int64_t *list,
                      int64_t count);
/* The same by phi_risk, for each of the candidates in turn. */
double *logistic_risks_of(phi_data *data, phi_risk_options options, const phi_matrix *coefficients);
/* NaN if any difference is. */
double largest_difference(const double *a, const double *b, int64_t count);

#endif
