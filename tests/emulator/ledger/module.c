/* Opening and closing the ledger, as a card that it knows or is told of. */
#include "figures.h"

#include <stdio.h>
#include <stdlib.h>

/* The rates are the makers' peaks. */
static const struct {
    const char *name;
    ledger_card figures;
} known_cards[] = {
    {"h100", {132, 2048, 32, 228 << 10, 67e12, 34e12, 67e12, 80e9, 3.35e12, 50e9}},
    {"rtx4090", {128, 1536, 24, 100 << 10, 82e12, 1.3e12, 1.3e12, 24e9, 1e12, 25e9}},
};

/* Assumed, for every card. */
static const double launch_seconds = 4e-6, wait_seconds = 1e-5;

static bool read_figures(const char *text, ledger_card figures)
{
    for (int i = 0; i < CARD_FIGURES; i++) {
        char *end;
        figures[i] = strtod(text, &end);
        if (!(figures[i] >= 1 && figures[i] < 1e18) || *end != (i + 1 < CARD_FIGURES ? ',' : '\0'))
            return false;
        text = end + 1;
    }
    return true;
}

static phi_status find_card(const phi_backend *backend, const char **name, ledger_card figures)
{
    const char *asked = getenv("PHIRISK_LEDGER_CARD");
    for (size_t i = 0; i < sizeof known_cards / sizeof *known_cards; i++) {
        if (asked && strcmp(asked, known_cards[i].name) != 0) continue;
        *name = known_cards[i].name;
        memcpy(figures, known_cards[i].figures, sizeof(ledger_card));
        figures[CARD_BYTES] = (double)gpu_memory_limit((int64_t)figures[CARD_BYTES], 0);
        return PHI_OK;
    }
    *name = "the given card";
    if (read_figures(asked, figures)) return PHI_OK;
    return gpu_fail(backend, PHI_ERROR_DEVICE,
                    "PHIRISK_LEDGER_CARD is \"%s\"; it must be h100, rtx4090, or the figures that "
                    "bench_gpu prints",
                    asked);
}

static void present(const char *name, const ledger_card card, int64_t memory_limit,
                    phi_backend *backend)
{
    ledger *book = ledger_of(backend);
    book->gpu = (gpu_state){.multiprocessors = (int64_t)card[CARD_MULTIPROCESSORS],
                            .multiprocessor_threads = (int64_t)card[CARD_THREADS],
                            .multiprocessor_blocks = (int64_t)card[CARD_BLOCKS],
                            .multiprocessor_shared_bytes = (int64_t)card[CARD_SHARED_BYTES],
                            .library_f64_flops = card[CARD_LIBRARY_F64_FLOPS],
                            .link_bytes_per_second = card[CARD_LINK_BYTES_PER_SECOND],
                            .launch_seconds = launch_seconds,
                            .dry_run = &book->between};
    backend->traits = (phi_traits){.memory = PHI_MEMORY_DEVICE,
                                   .threads = backend->host->traits.threads,
                                   .f32_flops = card[CARD_F32_FLOPS],
                                   .f64_flops = card[CARD_F64_FLOPS],
                                   .bytes_per_second = card[CARD_BYTES_PER_SECOND],
                                   .call_seconds = wait_seconds};
    (void)snprintf(backend->traits.name, sizeof backend->traits.name, "ledger of %s", name);
    const int64_t usable = (int64_t)card[CARD_BYTES];
    backend->memory_limit = memory_limit > 0 ? phi_min(memory_limit, usable) : usable;
    backend->ops = &ledger_operations;
}

PHI_API phi_cuda_open_function phi_cuda_open;

phi_status phi_cuda_open(int backend_version, const phi_context_options *options,
                         phi_backend *backend, int32_t *gpu_count)
{
    *gpu_count = 1;
    PHI_TRY(gpu_check_version(backend, backend_version));
    const char *name = NULL;
    ledger_card card = {0};
    PHI_TRY(find_card(backend, &name, card));
    if (options->device_number != 0)
        return gpu_fail(backend, PHI_ERROR_DEVICE, "the ledger has only GPU 0");
    backend->state = calloc(1, sizeof(ledger));
    if (!backend->state) return gpu_fail(backend, PHI_ERROR_MEMORY, "no memory for the ledger");
    present(name, card, options->memory_limit, backend);
    return PHI_OK;
}

void ledger_close(phi_backend *backend)
{
    ledger_report(backend);
    for (int kind = 0; kind < GPU_SCRATCH_KINDS; kind++) gpu_drop_scratch(backend, kind);
    free(backend->state);
    backend->state = NULL;
}
