/* Ranks get what one process gets, and the same bits as each other. */
#include "ranks/world.h"

#include <sched.h>
#include <stdlib.h>

enum { MEBIBYTE = 1 << 20 };

static void check_job(const job *work, int64_t rows)
{
    const job_result result = world_run(work);
    world_require_as_alone(work, &result, rows);
}

static void check_each_kind(phi_device device, job_shard shard)
{
    for (const job_kind *kind = job_kinds; kind->name; kind++)
        if (job_can_be_shared(kind)) check_job(world_job(kind, shard, device), shard.total);
    /* So few rows for each column that the interior-point method takes over. */
    const job_kind interior = {"interior", .loss = PHI_LOSS_HINGE, .columns = 64};
    check_job(world_job(&interior, shard, device), shard.total);
}

void check_uneven_shards(phi_device device)
{
    check_each_kind(device, world_shard(WORLD_ROWS, NO_EMPTY_RANK));
}

void check_empty_ranks(phi_device device)
{
    check_each_kind(device, world_shard(WORLD_ROWS, 0));
    if (device == PHI_DEVICE_CPU) check_each_kind(device, world_shard(WORLD_ROWS, 1));
}

static bool is_one_of(const job_kind *kind, const char *const *names)
{
    while (*names && strcmp(*names, kind->name) != 0) names++;
    return *names;
}

/* On a GPU the rows of rank 1, and only those, are then too many to stay there. */
void check_uneven_memory(phi_device device)
{
    enum { ROWS = 1500, SMALL = 180 << 10 };
    static const char *const names[] = {"risk",        "ridge",         "ridge-loo", "logistic",
                                        "l1-quantile", "nystrom-ridge", NULL};
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!is_one_of(kind, names)) continue;
        job *work = world_job(kind, world_shard(ROWS, NO_EMPTY_RANK), device);
        if (world_rank() == 1) work->context_options.memory_limit = SMALL;
        check_job(work, ROWS);
    }
    /* One rank's GPU must give up its rows for the factor, and then all fit again. */
    enum { FEW_ROWS = 150, CROWDED = 160 << 10 };
    const job_kind factored = {"factored", .solver = PHI_SOLVER_CHOLESKY, .columns = 64};
    job *work = world_job(&factored, world_shard(FEW_ROWS, NO_EMPTY_RANK), device);
    if (world_rank() == 1) work->context_options.memory_limit = CROWDED;
    check_job(work, FEW_ROWS);
}

/* Enough for solvers to sample rows and narrow down to some, on unequal numbers of threads. */
void check_many_rows(phi_device device)
{
    enum { ROWS = 20000 };
    static const char *const names[] = {"ridge-qr",
                                        "ridge-loo",
                                        "absolute",
                                        "hinge",
                                        "logistic-sampled",
                                        "logistic",
                                        "nystrom-ridge",
                                        "nystrom-hinge",
                                        "nystrom-ridge-cg",
                                        "l1-quantile",
                                        NULL};
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!is_one_of(kind, names)) continue;
        job *work = world_job(kind, world_shard(ROWS, NO_EMPTY_RANK), device);
        work->context_options.threads = 1 + world_rank() % 2;
        check_job(work, ROWS);
    }
}

/* Where passes run out, or rounding alone ends the search, the ranks must still stop together. */
void check_stopping_early(phi_device device)
{
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_can_be_shared(kind) || kind->task == JOB_RISK) continue;
        for (int64_t passes = 0; passes <= 6; passes += 3) {
            job *work = world_job(kind, world_shard(WORLD_ROWS, NO_EMPTY_RANK), device);
            work->options.max_passes = passes;
            work->options.tolerance = 1e-300;
            const job_result result = world_run(work);
            REQUIRE(result.status == PHI_OK, "%s: %s", kind->name, result.message);
        }
    }
}

typedef struct traffic {
    int64_t largest; /* of the bytes between two reports of progress */
    int64_t so_far;
    phi_context *context;
} traffic;

static void note_traffic(traffic *seen)
{
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    phi_context_describe(seen->context, &info);
    if (info.bytes_exchanged - seen->so_far > seen->largest)
        seen->largest = info.bytes_exchanged - seen->so_far;
    seen->so_far = info.bytes_exchanged;
}

static int on_progress(const phi_progress *progress, void *state)
{
    (void)progress;
    note_traffic(state);
    return 0;
}

static traffic traffic_of(const job_kind *kind, int64_t rows, phi_device device)
{
    job *work = world_job(kind, world_shard(rows, NO_EMPTY_RANK), device);
    REQUIRE(world_join(&work->context_options, &work->context) == PHI_OK, "%s", phi_last_error());
    traffic seen = {.context = work->context};
    work->options.progress = on_progress;
    work->options.progress_state = &seen;
    work->only_fits = true; /* an AUC exchanges a score for each row */
    const job_result result = world_run(work);
    REQUIRE(result.failure == PHI_OK, "%s: %s", kind->name, result.message);
    note_traffic(&seen);
    phi_context_free(work->context);
    return seen;
}

/* The probes of a line search and the steps of CG vary in number, but not a hundredfold. */
void check_bytes(phi_device device)
{
    enum { FEW = 100, MANY = 100 * FEW, PIVOT_CANDIDATES = 1024 };
    for (const job_kind *kind = job_kinds; kind->name; kind++) {
        if (!job_can_be_shared(kind) || kind->flags & JOB_WIDE || kind->columns > 0) continue;
        const int rows = kind->flags & JOB_PIVOTED ? PIVOT_CANDIDATES : FEW;
        const traffic few = traffic_of(kind, rows, device), many = traffic_of(kind, MANY, device);
        const bool fixed = kind->task == JOB_RISK;
        REQUIRE(few.largest > 0 &&
                    (fixed ? many.so_far == few.so_far : many.largest <= 2 * few.largest),
                "%s: an iteration exchanges up to %ld bytes for %d rows, and %ld for %d",
                kind->name, few.largest, rows, many.largest, MANY);
    }
}

/* Each rank takes the next of the two pretend GPUs, or its share of the cores, and of memory. */
void check_places(phi_device device)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = device;
    phi_context *joined = NULL, *alone = NULL;
    phi_context_info info = PHI_CONTEXT_INFO_INIT, whole = PHI_CONTEXT_INFO_INIT;
    REQUIRE(phi_context_create(&options, &alone) == PHI_OK, "%s", phi_last_error());
    REQUIRE(world_join(&options, &joined) == PHI_OK, "%s", phi_last_error());
    phi_context_describe(alone, &whole);
    phi_context_describe(joined, &info);
    REQUIRE(info.rank == world_rank() && info.ranks == world_ranks() && info.device == device,
            "the context is rank %d of %d", info.rank, info.ranks);
    const int devices = device == PHI_DEVICE_CUDA ? 2 : 1;
    const int sharers = (world_ranks() + devices - 1) / devices;
    const double share = (double)info.memory_limit / (double)whole.memory_limit * sharers;
    REQUIRE(share > 0.8 && share < 1.2, "its memory is %g of a fair share", share);
    if (device == PHI_DEVICE_CUDA) {
        REQUIRE(info.device_number == world_rank() % devices, "it took GPU %d", info.device_number);
    } else {
        cpu_set_t cores;
        sched_getaffinity(0, sizeof cores, &cores);
        REQUIRE(info.threads == 1 || info.threads * world_ranks() <= CPU_COUNT(&cores),
                "it took %ld threads", info.threads);
    }
    phi_context_free(alone);
    phi_context_free(joined);
}
