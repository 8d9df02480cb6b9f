/* The emulator's controls. Tests find these, and CUDA's own functions, in the emulated module with
 * dlsym. docs/emulator.md lists the environment variables that give the first settings. */
#ifndef PHIRISK_EMULATOR_H
#define PHIRISK_EMULATOR_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The order of blocks, warps, lanes and streams, none of which CUDA promises. */
typedef enum phi_emulator_order {
    PHI_EMULATOR_FORWARD,
    PHI_EMULATOR_BACKWARD,
    PHI_EMULATOR_SHUFFLED
} phi_emulator_order;

typedef struct phi_emulator_settings {
    phi_emulator_order order;
    int devices;
    int multiprocessors;
    int float64_ratio;     /* float32 rate over float64 rate */
    int64_t shared_bytes;  /* the most that a block may opt in to */
    int64_t memory_bytes;  /* of each device */
    int64_t largest_eigen; /* the order past which Xsyevd refuses, as it does in CUDA 12 */
    int64_t seed;          /* of the shuffled order */
} phi_emulator_settings;

void phi_emulator_get_settings(phi_emulator_settings *settings);
void phi_emulator_set_settings(const phi_emulator_settings *settings);

typedef struct phi_emulator_counters {
    int64_t launches;
    int64_t library_calls;    /* cuBLAS and cuSOLVER computations */
    int64_t synchronisations; /* calls that make the host wait, blocking copies included */
    int64_t allocations;      /* of device or pinned memory */
    int64_t bytes_to_device, bytes_to_host, bytes_within_device;
    double f32_flops, f64_flops; /* of the work that has run: the libraries', and simt_count's */
    int64_t peak_bytes;          /* of device memory */

    /* What is alive now; a reset leaves these. */
    int64_t live_bytes;
    int64_t live_pinned_bytes;
    int64_t live_handles; /* streams, events and library handles */
} phi_emulator_counters;

void phi_emulator_get_counters(phi_emulator_counters *counters);

/* Zero the counters and each site's uses, and forget any fault, sticky or not. */
void phi_emulator_reset(void);

/* A place that has called CUDA, cuBLAS or cuSOLVER. Sites keep their numbers for good. */
typedef struct phi_emulator_site {
    const char *function;
    const void *return_address;
    int64_t uses;
} phi_emulator_site;

/* False past the last site. */
bool phi_emulator_get_site(int number, phi_emulator_site *site);

/* Make a site fail once, at its `use`th call since the reset, counting from 1. A sticky fault also
 * fails every later call. Calls that release something still do so. */
void phi_emulator_fail(int site, int64_t use, bool sticky);

/* Whether the fault asked for has happened. */
bool phi_emulator_has_failed(void);

/* Until the reset, that site's cudaStreamWaitEvent or cudaEventSynchronize succeeds and does
 * nothing: a planted missing wait, in code that is not changed. */
void phi_emulator_drop_waits(int site);

#ifdef __cplusplus
}
#endif

#endif
