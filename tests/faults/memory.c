/* Every job runs out of memory at each place where it can. */
#include "faults/faults.h"

#include <stdlib.h>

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

/* Fail the sites of the second job that the first lacks, and that have not been tried. */
static int fail_further_sites(job *const jobs[2], allocation_sites *tried)
{
    static allocation_sites met;
    int count = 0;
    jobs[1]->retries = true;
    for (volatile int which = 0; which < 2; which++) { /* one call site, for stacks that match */
        const job_result clean = find_sites(jobs[which], &met);
        for (int i = 0; i < met.count; i++) {
            if (!allocation_sites_add(tried, met.sites[i]) || which == 0) continue;
            fail_site(jobs[1], &clean, met.sites[i]);
            count++;
        }
    }
    return count;
}

Test(memory, each_allocation_that_takes_many_rows_fails)
{
    static const struct {
        const char *name;
        int64_t rows;
    } cases[] = {{"logistic-sampled", 6000}, {"nystrom-ridge", 6000},  {"nystrom-hinge", 3000},
                 {"kernel-ridge", 700},      {"kernel-ridge-cg", 500}, {"kernel-hinge", 1200}};
    static allocation_sites tried;
    int count = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const job_kind *kind = job_kind_named(cases[i].name);
        job *const jobs[] = {brief_job(kind, ON_CPU),
                             job_prepare(kind, (job_shard){0, cases[i].rows, cases[i].rows})};
        jobs[1]->options.tolerance = jobs[0]->options.tolerance;
        count += fail_further_sites(jobs, &tried);
    }
    cr_assert_gt(count, 0);
}

static const phi_backend_ops *own_ops;

static phi_status allocate_watched(phi_backend *backend, int64_t bytes, void **block)
{
    void *volatile token = malloc(1);
    if (!token) return phi_fail(PHI_ERROR_MEMORY, "the backend has no more memory");
    free(token);
    return own_ops->allocate(backend, bytes, block);
}

/* A context in which the backend's allocations are watched like the host's. */
static phi_status open_watched(const phi_context_options *options, phi_context **context)
{
    static phi_backend_ops ops;
    PHI_TRY(phi_context_create(options, context));
    ops = *(own_ops = (*context)->backend.ops);
    ops.allocate = allocate_watched;
    (*context)->backend.ops = &ops;
    return PHI_OK;
}

Test(memory, each_allocation_that_takes_a_gpu_fails)
{
    static allocation_sites tried;
    int count = 0;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_suits_gpu(kind)) continue;
        job *const jobs[] = {brief_job(kind, ON_CPU), brief_job(kind, ON_EMULATOR)};
        jobs[0]->open = jobs[1]->open = open_watched;
        count += fail_further_sites(jobs, &tried);
        assert_card_is_empty();
    }
    cr_assert_gt(count, 10);
}

/* A race's timing of throughput, whose sites are those that the race has only with it. */
Test(memory, each_allocation_of_a_throughput_sweep_fails)
{
    static allocation_sites met[2];
    job *work = brief_job(job_kind_named("cells-race"), ON_CPU);
    for (volatile int with = 0; with < 2; with++) { /* one call site, or the stacks would differ */
        work->sweep_bytes = (int64_t)with * MEBIBYTE;
        find_sites(work, &met[with]);
    }
    cr_assert_gt(met[1].count, met[0].count);
    for (int i = 0; i < met[1].count; i++) {
        if (!allocation_sites_add(&met[0], met[1].sites[i])) continue;
        allocations_watch(met[1].sites[i].first, NULL);
        const job_result result = job_run(work);
        cr_assert(allocations_stop().live == 0 && result.status == PHI_ERROR_MEMORY &&
                      !result.left_objects,
                  "%s", result.message);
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
