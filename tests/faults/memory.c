/* Every job runs out of memory at each place where it can. */
#include "faults/faults.h"

TestSuite(memory, .timeout = FAULTS_TIMEOUT);

/* The call that fails is made again, and the job must then end as if nothing had happened. */
static void fail_allocation(const job *work, const job_result *clean, int64_t number)
{
    allocations_watch(number, NULL);
    const job_result result = job_run(work);
    const int64_t live = allocations_stop().live;
    if (result.failure == PHI_ERROR_MEMORY && *result.message && result.status == PHI_OK &&
        result.bits == clean->bits && !result.left_objects && !result.left_memory && live == 0)
        return;
    cr_assert_fail("%s, allocation %ld: %s (%s), then %s with %s bits; %ld blocks are left",
                   work->kind->name, number, phi_status_name(result.failure), result.message,
                   phi_status_name(result.status), result.bits == clean->bits ? "its" : "other",
                   live);
}

static job_result find_sites(const job *work, allocation_sites *met)
{
    allocations_watch(0, met);
    const job_result clean = job_run(work);
    const int64_t live = allocations_stop().live;
    cr_assert_eq(clean.failure, PHI_OK, "%s: %s", work->kind->name, clean.message);
    cr_assert(met->count > 0 && live == 0, "%s leaves %ld blocks", work->kind->name, live);
    return clean;
}

static void fail_site(const job *work, const job_result *clean, allocation_site site)
{
    fail_allocation(work, clean, site.first);
    if (site.last > site.first) fail_allocation(work, clean, site.last);
}

Test(memory, each_allocation_of_each_job_fails)
{
    static allocation_sites met;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        job *work = brief_job(kind, ON_CPU);
        work->retries = true;
        const job_result clean = find_sites(work, &met);
        for (int i = 0; i < met.count; i++) fail_site(work, &clean, met.sites[i]);
    }
}

/* Most sites are the CPU's too, and are left to the test above. */
Test(memory, each_host_allocation_beside_a_gpu_fails)
{
    static allocation_sites met, tried;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_suits_gpu(kind)) continue;
        for (test_device device = ON_CPU; device <= ON_EMULATOR; device++) {
            job *work = brief_job(kind, device);
            work->retries = true;
            const job_result clean = find_sites(work, &met);
            for (int i = 0; i < met.count; i++)
                if (allocation_sites_add(&tried, met.sites[i]) && device == ON_EMULATOR)
                    fail_site(work, &clean, met.sites[i]);
        }
        assert_card_is_empty();
    }
}

/* Under any limit a job either gives the right result, or says that memory is short. */
Test(memory, a_limit_never_changes_the_result)
{
    enum { ROWS = 40, LEAST_LIMIT = 64 };
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        job *work = job_prepare(kind, (job_shard){0, ROWS, ROWS});
        const job_result roomy = run_clean(work);
        int refusals = 0;
        for (int64_t limit = LEAST_LIMIT; limit <= MEBIBYTE; limit += limit / 2) {
            work->context_options.memory_limit = limit;
            allocations_watch(0, NULL);
            const job_result tight = job_run(work);
            const bool clean = allocations_stop().live == 0 && !tight.left_objects;
            const bool refused = tight.status == PHI_ERROR_MEMORY && *tight.message;
            const char *difference = refused ? NULL : job_difference(work, &tight, &roomy);
            cr_expect(clean && !difference, "%s in %ld bytes: %s differs (%s)", kind->name, limit,
                      clean ? difference : "the heap", tight.message);
            refusals += refused;
        }
        cr_assert_gt(refusals, 0, "%s", kind->name);
    }
}
