/* What bench_gpu needs to set a real card's times beside the ledger's: the card as figures, which
 * PHIRISK_LEDGER_CARD takes with commas between, and the ledger's clock. */
#ifndef PHIRISK_LEDGER_FIGURES_H
#define PHIRISK_LEDGER_FIGURES_H

#include "ledger.h"

#include <stdio.h>

enum {
    CARD_MULTIPROCESSORS,
    CARD_THREADS, /* this and the next two are of one multiprocessor */
    CARD_BLOCKS,
    CARD_SHARED_BYTES,
    CARD_F32_FLOPS,
    CARD_F64_FLOPS,
    CARD_LIBRARY_F64_FLOPS,
    CARD_BYTES,
    CARD_BYTES_PER_SECOND,
    CARD_LINK_BYTES_PER_SECOND,
    CARD_FIGURES
};
typedef double ledger_card[CARD_FIGURES];

/* The setting under which the ledger presents this CUDA backend's card and memory limit. */
static inline void ledger_print_card(const phi_backend *backend)
{
    const gpu_state *gpu = gpu_of(backend);
    const ledger_card card = {[CARD_MULTIPROCESSORS] = (double)gpu->multiprocessors,
                              [CARD_THREADS] = (double)gpu->multiprocessor_threads,
                              [CARD_BLOCKS] = (double)gpu->multiprocessor_blocks,
                              [CARD_SHARED_BYTES] = (double)gpu->multiprocessor_shared_bytes,
                              [CARD_F32_FLOPS] = backend->traits.f32_flops,
                              [CARD_F64_FLOPS] = backend->traits.f64_flops,
                              [CARD_LIBRARY_F64_FLOPS] = gpu->library_f64_flops,
                              [CARD_BYTES] = (double)backend->memory_limit,
                              [CARD_BYTES_PER_SECOND] = backend->traits.bytes_per_second,
                              [CARD_LINK_BYTES_PER_SECOND] = gpu->link_bytes_per_second};
    for (int i = 0; i < CARD_FIGURES; i++)
        printf("%s%.17g", i == 0 ? "PHIRISK_LEDGER_CARD=" : ",", card[i]);
    putchar('\n');
}

/* Between operations, no other CUDA backend is in a dry run. */
static inline bool is_ledger(const phi_backend *backend)
{
    return gpu_is_dry(backend);
}

/* The device's time so far. */
static inline double ledger_seconds(const phi_backend *backend)
{
    double seconds = 0;
    for (int i = 0; i < LEDGER_ENTRIES; i++)
        seconds += ledger_of(backend)->entries[i].price.seconds;
    return seconds;
}

#endif
