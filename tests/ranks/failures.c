/* What goes wrong on one rank ends the call on all, with one status and that rank's name. */
#include "ranks/world.h"
#include "support/allocations.h"

#include <math.h>

static job *job_named(const char *name, phi_device device)
{
    return world_job(job_kind_named(name), world_shard(WORLD_ROWS, NO_EMPTY_RANK), device);
}

static void spoil_cells(phi_device device, int culprit)
{
    static const char *const names[] = {"ridge", "ridge-streamed", "hinge", "risk"};
    const bool mine = world_rank() == culprit;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        job *work = job_named(names[i], device);
        if (mine) work->cells[2 * work->x.columns + 1] = NAN;
        world_require_failure(work, PHI_ERROR_DATA, culprit, "row 2");
    }
    job *work = job_named("ridge-cg", device);
    if (mine) ((int32_t *)work->x.column_indices)[0] = 99;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "row 0");
    work = job_named("absolute", device);
    if (mine) work->weights[1] = -1;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "weights");
    work = job_named("huber", device);
    if (mine) work->targets[1] = INFINITY;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "y ");
    work = job_named("hinge-streamed", device);
    if (mine) work->targets[1] = 7;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "not a declared class");
}

static void spoil_shapes(phi_device device, int culprit)
{
    const bool mine = world_rank() == culprit;
    job *work = job_named("ridge", device);
    work->x.columns -= mine;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "columns");
    work = job_named("huber", device);
    work->y.columns -= mine;
    world_require_failure(work, PHI_ERROR_DATA, culprit, "targets");
    work = job_named("ridge", device);
    work->y.rows -= mine;
    world_require_failure(work, PHI_ERROR_ARGUMENT, culprit, "y ");
}

void check_bad_data(phi_device device)
{
    for (int culprit = 0; culprit < world_ranks(); culprit++) {
        spoil_cells(device, culprit);
        spoil_shapes(device, culprit);
    }
    const job_shard nothing = {0, 0, WORLD_ROWS}, one_class = {0, 2, WORLD_ROWS};
    world_require_failure(world_job(job_kind_named("ridge"), nothing, device), PHI_ERROR_DATA,
                          EVERY_RANK, "no rows");
    world_require_failure(world_job(job_kind_named("hinge"), one_class, device), PHI_ERROR_DATA,
                          EVERY_RANK, "two classes");
}

static void vary_options(phi_device device, int culprit)
{
    const bool mine = world_rank() == culprit;
    job *work = job_named("logistic", device);
    work->options.penalty += mine;
    world_require_failure(work, PHI_ERROR_ARGUMENT, culprit, "options differ");
    work = job_named("logistic", device);
    if (mine) work->options.tolerance = -1;
    world_require_failure(work, PHI_ERROR_ARGUMENT, culprit, "tolerance");
    work = job_named("hinge-streamed", device);
    if (mine) work->data_options = PHI_DATA_OPTIONS_INIT;
    world_require_failure(work, PHI_ERROR_ARGUMENT, culprit, "classes differ");
    work = job_named("ridge", device);
    if (mine) work->context_options.threads = -1;
    world_require_failure(work, PHI_ERROR_ARGUMENT, culprit, "threads");
}

#define REQUIRE_REFUSED(call, culprit, words)                                                      \
    do {                                                                                           \
        const phi_status got_ = (call);                                                            \
        world_require_message(got_, phi_last_error(), PHI_ERROR_ARGUMENT, culprit, words);         \
    } while (0)

static void vary_calls(const job *work, int culprit)
{
    const bool mine = world_rank() == culprit;
    const double penalties[] = {1, 1 + mine};
    phi_data *data = NULL;
    phi_model *models[2];
    phi_accumulator *accumulator = NULL;
    REQUIRE_REFUSED(phi_data_create(work->context, &work->x, &work->y, NULL, mine ? NULL : &data),
                    culprit, "data is NULL");
    REQUIRE_REFUSED(mine ? phi_data_create_streamed(work->context, NULL, NULL, NULL, &data)
                         : phi_data_create(work->context, &work->x, &work->y, NULL, &data),
                    culprit, "read is NULL");
    REQUIRE_REFUSED(phi_accumulator_create(work->context, !mine, 1, &accumulator), culprit,
                    "one column");
    REQUIRE(phi_data_create(work->context, &work->x, &work->y, NULL, &data) == PHI_OK, "%s",
            phi_last_error());
    REQUIRE_REFUSED(phi_fit(data, NULL, mine ? NULL : models), culprit, "model is NULL");
    REQUIRE_REFUSED(phi_fit_path(data, NULL, penalties, !mine, models), culprit, "one penalty");
    REQUIRE_REFUSED(phi_fit_path(data, NULL, penalties, 2, models), culprit, "penalties differ");
    REQUIRE_REFUSED(mine ? phi_fit(data, NULL, models)
                         : phi_data_update(data, &work->x, &work->y, NULL),
                    EVERY_RANK, "out of step");
    phi_data_free(data);
}

/* The context then still works. */
void check_bad_calls(phi_device device)
{
    const int culprit = world_ranks() - 1;
    vary_options(device, culprit);
    job *work = job_named("ridge", device);
    REQUIRE(world_join(&work->context_options, &work->context) == PHI_OK, "%s", phi_last_error());
    vary_calls(work, culprit);
    const job_result result = world_run(work);
    world_require_as_alone(work, &result, WORLD_ROWS);
    phi_context_free(work->context);
}

static void starve_one_rank(phi_device device)
{
    const int culprit = world_ranks() - 1;
    job *work = job_named("ridge", device);
    if (world_rank() == culprit) work->context_options.memory_limit = 8;
    world_require_failure(work, PHI_ERROR_MEMORY, culprit, "memory limit");
    REQUIRE(phi_last_error_option(0) == PHI_OPTION_MEMORY_LIMIT, "the suggestion did not travel");
}

void check_refusals(phi_device device)
{
    starve_one_rank(device);
    for (const job_kind *kind = job_kinds; kind->name; kind++)
        if (!job_can_be_shared(kind))
            world_require_failure(job_named(kind->name, device), PHI_ERROR_UNSUPPORTED, EVERY_RANK,
                                  kind->kernel == PHI_KERNEL_NONE ? "one process" : "kernel fit");
    job *work = job_named("ridge-wide", device);
    work->options.solver = PHI_SOLVER_DUAL_CHOLESKY;
    world_require_failure(work, PHI_ERROR_UNSUPPORTED, EVERY_RANK, "ranks");
}

static int count_down(const phi_progress *progress, void *reports_left)
{
    (void)progress;
    return --*(int64_t *)reports_left == 0;
}

/* Only the rank that cancels has a callback. */
static job_result cancel_at(const job_kind *kind, phi_device device, int culprit, int64_t *reports)
{
    job *work = job_named(kind->name, device);
    if (world_rank() == culprit) work->options.progress = count_down;
    work->options.progress_state = reports;
    const job_result result = world_run(work);
    world_broadcast(reports, sizeof *reports, culprit);
    return result;
}

/* At the first report of progress, at one in the middle, and at the last. */
void check_cancellation(phi_device device)
{
    int turn = 0;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_can_be_shared(kind) || kind->task == JOB_RISK) continue;
        int64_t left = 0;
        const job_result whole = cancel_at(kind, device, 0, &left);
        const int64_t reports[] = {1, (1 - left) / 2, -left};
        for (int i = 0; i < 3; i++) {
            const int culprit = turn++ % world_ranks();
            left = reports[i];
            const job_result cut = cancel_at(kind, device, culprit, &left);
            world_require_message(cut.failure, cut.message, PHI_CANCELLED, culprit, "cancelled");
            const phi_report *best = &whole.reports[0], *got = &cut.reports[0];
            REQUIRE(cut.status == PHI_OK &&
                        (got->mu != best->mu ||
                         got->objective * (1 - got->gap) <= best->objective * (1 + 1e-12)),
                    "%s: the gap %g is not true", kind->name, got->gap);
        }
        turn++;
    }
}

/* The call that failed is made again, and the job must then end as if nothing had happened. */
static void fail_allocation(const job *work, const job_result *clean, int culprit, int64_t number)
{
    allocations_watch(world_rank() == culprit ? number : 0, NULL);
    const job_result result = world_run(work);
    const allocation_counts counts = allocations_stop();
    world_require_message(result.failure, result.message, PHI_ERROR_MEMORY, culprit, "");
    REQUIRE(result.status == PHI_OK && result.bits == clean->bits && counts.live == 0,
            "%s, after allocation %ld failed: %s, and %ld blocks are left", work->kind->name,
            number, phi_status_name(result.status), counts.live);
}

/* Each site fails in the first job that meets it, at its first use and at its last. */
void check_allocations(phi_device device)
{
    allocation_sites *met = test_allocate(1, sizeof *met), *tried = test_allocate(1, sizeof *tried);
    int turn = 0;
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_can_be_shared(kind)) continue;
        const int culprit = turn++ % world_ranks();
        job *work = job_named(kind->name, device);
        work->retries = true;
        work->options.tolerance = 1e-2;
        allocations_watch(0, met);
        const job_result clean = world_run(work);
        allocations_stop();
        world_broadcast(met, sizeof *met, culprit);
        for (int i = 0; i < met->count; i++) {
            const allocation_site site = met->sites[i];
            if (!allocation_sites_add(tried, site)) continue;
            fail_allocation(work, &clean, culprit, site.first);
            if (site.last > site.first) fail_allocation(work, &clean, culprit, site.last);
        }
    }
    REQUIRE(tried->count > 100, "only %d sites were found", tried->count);
}
