/* Opens the CPU backend: chooses the instruction set, and describes it. */
#include "host/baseline.h"
#include "host/host.h"

#include <omp.h>
#include <stdlib.h>

typedef struct instruction_set {
    const char *name;
    phi_host_state state;
    double f64_flops; /* nominal, for one core */
} instruction_set;

/* From the narrowest. A processor that has one has those before it. */
static const instruction_set instruction_sets[] = {
    {"baseline", {.f32 = &phi_simd_baseline_f32, .f64 = &phi_simd_baseline_f64}, 12e9},
#ifdef PHI_HAVE_X86_SIMD
    {"avx2", {.f32 = &phi_simd_avx2_f32, .f64 = &phi_simd_avx2_f64}, 40e9},
    {"avx512", {.f32 = &phi_simd_avx512_f32, .f64 = &phi_simd_avx512_f64}, 50e9},
#endif
};
enum { INSTRUCTION_SETS = sizeof instruction_sets / sizeof *instruction_sets };

static int widest_supported(void)
{
#ifdef PHI_HAVE_X86_SIMD
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return avx512 ? 2 : 1;
#else
    return 0;
#endif
}

static phi_status choose_instruction_set(phi_backend *backend, const instruction_set **chosen)
{
    const int widest = widest_supported();
    *chosen = &instruction_sets[widest];
    const char *name = getenv("PHIRISK_ISA");
    if (!name || !*name) return PHI_OK;
    int named = 0;
    while (named < INSTRUCTION_SETS && strcmp(name, instruction_sets[named].name) != 0) named++;
    if (named == INSTRUCTION_SETS) {
        backend->set_message(
            "PHIRISK_ISA is \"%s\"; it must be baseline or, on x86-64, avx2 or avx512", name);
        return PHI_ERROR_ARGUMENT;
    }
    if (named > widest) {
        backend->set_message("PHIRISK_ISA is \"%s\", but this processor supports at most %s", name,
                             (*chosen)->name);
        return PHI_ERROR_UNSUPPORTED;
    }
    *chosen = &instruction_sets[named];
    return PHI_OK;
}

static void describe(const instruction_set *set, int64_t threads, phi_traits *traits)
{
    const double bytes_per_core = 15e9, bytes_per_socket = 150e9;
    const double cores = (double)threads, bytes = cores * bytes_per_core;
    memcpy(traits->name, set->name, strlen(set->name) + 1);
    traits->memory = PHI_MEMORY_HOST;
    traits->threads = threads;
    traits->f64_flops = cores * set->f64_flops;
    traits->f32_flops = 2 * traits->f64_flops;
    traits->bytes_per_second = bytes < bytes_per_socket ? bytes : bytes_per_socket;
    traits->call_seconds = 2e-7;
}

phi_status phi_host_open(const phi_context_options *options, phi_backend *backend)
{
    const instruction_set *set;
    PHI_TRY(choose_instruction_set(backend, &set));
    describe(set, options->threads > 0 ? options->threads : omp_get_max_threads(),
             &backend->traits);
    PHI_TRY(phi_open_blas(backend));
    backend->ops = &phi_host_operations;
    backend->state = (void *)&set->state;
    backend->memory_limit =
        options->memory_limit > 0 ? options->memory_limit : phi_host_free_memory();
    return PHI_OK;
}

void phi_host_use_baseline(phi_backend *backend)
{
    describe(&instruction_sets[0], backend->traits.threads, &backend->traits);
    backend->state = (void *)&instruction_sets[0].state;
}
