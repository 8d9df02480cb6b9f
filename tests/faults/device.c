/* In the middle of every job, the calls to CUDA, cuBLAS and cuSOLVER fail. */
#include "faults/faults.h"

TestSuite(device, .timeout = FAULTS_TIMEOUT);

enum { MOST_SITES = 1024 };

typedef struct fault {
    int number;
    phi_emulator_site site;
    int64_t use;
    bool sticky;
} fault;

static job_result run_with(job *work, const fault *planted)
{
    CARD(phi_emulator_reset)();
    CARD(phi_emulator_fail)(planted->number, planted->use, planted->sticky);
    work->retries = true;
    allocations_watch(0, NULL);
    const job_result result = job_run(work);
    const int64_t live = allocations_stop().live;
    const bool reported =
        (result.failure == PHI_ERROR_DEVICE || result.failure == PHI_ERROR_MEMORY) &&
        strstr(result.message, "GPU");
    const bool quiet = result.failure == PHI_OK && may_fail_quietly(planted->site.function);
    cr_assert(CARD(phi_emulator_has_failed)() && (reported || quiet) && live == 0 &&
                  !result.left_objects && !result.left_memory,
              "%s, use %ld of %s: %s (%s), and %ld blocks are left", work->kind->name, planted->use,
              planted->site.function, phi_status_name(result.failure), result.message, live);
    assert_card_is_empty();
    return result;
}

/* The call that failed is made again, and the job ends as if nothing had happened. */
static void fail_once(job *work, const job_result *clean, fault planted)
{
    const job_result result = run_with(work, &planted);
    cr_assert(result.status == PHI_OK && result.bits == clean->bits && !result.dead,
              "%s went wrong after use %ld of %s: %s", work->kind->name, planted.use,
              planted.site.function, phi_last_error());
}

/* The call is made again here too, and now must say that the context is dead. */
static void fail_for_good(job *work, fault planted)
{
    const job_result result = run_with(work, &planted);
    if (result.failure == PHI_OK || !result.opened) return;
    cr_assert(result.status == PHI_ERROR_DEVICE && result.dead && strstr(phi_last_error(), "dead"),
              "%s is not dead after use %ld of %s: %s", work->kind->name, planted.use,
              planted.site.function, phi_last_error());
}

static int list_sites(phi_emulator_site *sites)
{
    int count = 0;
    while (CARD(phi_emulator_get_site)(count, &sites[count])) cr_assert_lt(++count, MOST_SITES);
    return count;
}

/* Each site fails in the first job that meets it, and in one of every STRIDE after that. */
Test(device, each_call_fails_at_its_first_use_and_its_last)
{
    enum { STRIDE = 23 };
    static phi_emulator_site sites[MOST_SITES];
    int known = 0, turn = 0;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_suits_gpu(kind)) continue;
        job *work = brief_job(kind, ON_EMULATOR);
        const job *on_cpu = brief_job(kind, ON_CPU);
        const uint64_t cpu_bits = run_clean(on_cpu).bits;
        CARD(phi_emulator_reset)();
        const job_result clean = run_clean(work);
        const int count = list_sites(sites);
        for (int number = 0; number < count; number++) {
            const phi_emulator_site site = sites[number];
            if (site.uses == 0) continue;
            if (number < known && ++turn % STRIDE != 0 && !tries_everything()) continue;
            fail_once(work, &clean, (fault){number, site, 1, false});
            if (site.uses > 1 && tries_everything())
                fail_once(work, &clean, (fault){number, site, site.uses, false});
            fail_for_good(work, (fault){number, site, site.uses, true});
            cr_assert_eq(run_clean(on_cpu).bits, cpu_bits);
        }
        known = count;
    }
    cr_assert_gt(known, 50);
}
