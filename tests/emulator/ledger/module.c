/* Opening and closing the ledger, as one of the cards that it knows. */
#include "ledger.h"

#include <stdio.h>
#include <stdlib.h>

/* The rates are the makers' peaks. */
typedef struct card {
    const char *name;
    int64_t multiprocessors, multiprocessor_threads, multiprocessor_blocks, shared_bytes;
    double f32_flops, f64_flops, library_f64_flops;
    double memory_bytes, bytes_per_second, link_bytes_per_second;
} card;

static const card cards[] = {
    {"h100", 132, 2048, 32, 228 << 10, 67e12, 34e12, 67e12, 80e9, 3.35e12, 50e9},
    {"rtx4090", 128, 1536, 24, 100 << 10, 82e12, 1.3e12, 1.3e12, 24e9, 1e12, 25e9},
};

/* Assumed, for both. */
static const double launch_seconds = 4e-6, wait_seconds = 1e-5;

static phi_status find_card(const phi_backend *backend, const card **found)
{
    const char *name = getenv("PHIRISK_LEDGER_CARD");
    for (size_t i = 0; i < sizeof cards / sizeof *cards; i++) {
        *found = &cards[i];
        if (!name || strcmp(name, cards[i].name) == 0) return PHI_OK;
    }
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "PHIRISK_LEDGER_CARD is \"%s\"; it must be h100 or rtx4090", name);
}

static void present(const card *chosen, int64_t memory_limit, phi_backend *backend)
{
    ledger *book = ledger_of(backend);
    book->gpu = (gpu_state){.multiprocessors = chosen->multiprocessors,
                            .multiprocessor_threads = chosen->multiprocessor_threads,
                            .multiprocessor_blocks = chosen->multiprocessor_blocks,
                            .multiprocessor_shared_bytes = chosen->shared_bytes,
                            .library_f64_flops = chosen->library_f64_flops,
                            .link_bytes_per_second = chosen->link_bytes_per_second,
                            .launch_seconds = launch_seconds,
                            .dry_run = &book->between};
    backend->traits = (phi_traits){.memory = PHI_MEMORY_DEVICE,
                                   .threads = backend->host->traits.threads,
                                   .f32_flops = chosen->f32_flops,
                                   .f64_flops = chosen->f64_flops,
                                   .bytes_per_second = chosen->bytes_per_second,
                                   .call_seconds = wait_seconds};
    (void)snprintf(backend->traits.name, sizeof backend->traits.name, "ledger of %s", chosen->name);
    backend->memory_limit = gpu_memory_limit((int64_t)chosen->memory_bytes, memory_limit);
    backend->ops = &ledger_operations;
}

PHI_API phi_cuda_open_function phi_cuda_open;

phi_status phi_cuda_open(int backend_version, const phi_context_options *options,
                         phi_backend *backend, int32_t *gpu_count)
{
    *gpu_count = 1;
    PHI_TRY(gpu_check_version(backend, backend_version));
    const card *chosen = NULL;
    PHI_TRY(find_card(backend, &chosen));
    if (options->device_number != 0)
        return gpu_fail(backend, PHI_ERROR_DEVICE, "the ledger has only GPU 0");
    backend->state = calloc(1, sizeof(ledger));
    if (!backend->state) return gpu_fail(backend, PHI_ERROR_MEMORY, "no memory for the ledger");
    present(chosen, options->memory_limit, backend);
    return PHI_OK;
}

void ledger_close(phi_backend *backend)
{
    ledger_report(backend);
    for (int kind = 0; kind < GPU_SCRATCH_KINDS; kind++) gpu_drop_scratch(backend, kind);
    free(backend->state);
    backend->state = NULL;
}
