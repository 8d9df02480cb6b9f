/* A world of MPI processes, which runs the checks that its arguments name:
 *
 *     mpi_worker cpu|cuda CHECK... */
#include "gpu/card.h"
#include "ranks/world.h"

#include <phirisk/distributed.h>
#include <stdio.h>
#include <stdlib.h>

static int own_rank, all_ranks;

int world_rank(void)
{
    return own_rank;
}

int world_ranks(void)
{
    return all_ranks;
}

phi_status world_join(const phi_context_options *options, phi_context **context)
{
    return phi_context_create_mpi(MPI_COMM_WORLD, options, context);
}

void world_broadcast(void *bytes, int64_t count, int root)
{
    MPI_Bcast(bytes, (int)count, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void require_no_context(MPI_Comm communicator)
{
    phi_context *context = NULL;
    const phi_status status = phi_context_create_mpi(communicator, NULL, &context);
    REQUIRE(status == PHI_ERROR_NETWORK && !context && strstr(phi_last_error(), "initialised"),
            "joining gave %s: %s", phi_status_name(status), phi_last_error());
}

static phi_status join_own_half(const phi_context_options *options, phi_context **context)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, own_rank % 2, 0, &half);
    const phi_status status = phi_context_create_mpi(half, options, context);
    MPI_Comm_free(&half); /* the context has its own copy */
    return status;
}

/* The even ranks and the odd ones fit different problems at once. */
static void check_communicators(phi_device device)
{
    require_no_context(MPI_COMM_NULL);
    const int members = (all_ranks + 1 - own_rank % 2) / 2, each = WORLD_ROWS / members;
    job *work = world_job(job_kind_named(own_rank % 2 ? "ridge" : "hinge"),
                          (job_shard){own_rank / 2 * each, each, WORLD_ROWS}, device);
    work->open = join_own_half;
    const job_result result = job_run(work);
    world_require_as_alone(work, &result, WORLD_ROWS);
}

/* The last rank alone has been told to find no GPU. */
static void check_a_missing_gpu(phi_device device)
{
    job *work = world_job(job_kinds, world_shard(WORLD_ROWS, NO_EMPTY_RANK), device);
    if (own_rank == all_ranks - 1) setenv("PHIRISK_CUDA_MODULE", "/no/such/module", 1);
    world_require_failure(work, PHI_ERROR_DEVICE, all_ranks - 1, "/no/such/module");
    work->context_options.device = PHI_DEVICE_AUTO;
    world_require_failure(work, PHI_ERROR_DEVICE, all_ranks - 1, "only some ranks found a GPU");
    card_options(); /* puts the emulator back */
}

static int kill_own_gpu(const phi_progress *progress, void *state)
{
    (void)progress;
    (void)state;
    phi_emulator_site site, busiest = {0};
    for (int number = 0; CARD(phi_emulator_get_site)(number, &site); number++) {
        if (site.uses <= busiest.uses) continue;
        busiest = site;
        CARD(phi_emulator_fail)(number, site.uses + 1, true);
    }
    return 0;
}

/* The GPU of the last rank dies in the middle of a fit, and every later call says so. */
static void check_a_dying_gpu(phi_device device)
{
    const int culprit = all_ranks - 1;
    job *work = world_job(job_kind_named("hinge"), world_shard(WORLD_ROWS, NO_EMPTY_RANK), device);
    CARD(phi_emulator_reset)();
    if (own_rank == culprit) work->options.progress = kill_own_gpu;
    REQUIRE(world_join(&work->context_options, &work->context) == PHI_OK, "%s", phi_last_error());
    world_require_failure(work, PHI_ERROR_DEVICE, culprit, "dead");
    world_require_failure(work, PHI_ERROR_DEVICE, culprit, "dead");
    phi_context_free(work->context);
    CARD(phi_emulator_reset)();
}

/* The launcher has given each rank other arithmetic, which this makes sure of. */
static void check_unlike_arithmetic(phi_device device)
{
    const job_shard all = {0, WORLD_ROWS, WORLD_ROWS};
    const uint64_t own = job_run(job_prepare(job_kind_named("logistic"), all)).bits;
    uint64_t first = own;
    world_broadcast(&first, sizeof first, 0);
    REQUIRE(device == PHI_DEVICE_CPU && (own_rank == 0 || own != first),
            "it rounds as rank 0 does");
}

#define NAMED(name)                                                                                \
    {                                                                                              \
#name, check_##name                                                                        \
    }
static const struct {
    const char *name;
    world_check *run;
} checks[] = {
    NAMED(places),        NAMED(uneven_shards),  NAMED(empty_ranks),  NAMED(uneven_memory),
    NAMED(many_rows),     NAMED(stopping_early), NAMED(bytes),        NAMED(bad_data),
    NAMED(bad_calls),     NAMED(refusals),       NAMED(cancellation), NAMED(allocations),
    NAMED(communicators), NAMED(a_missing_gpu),  NAMED(a_dying_gpu),  NAMED(unlike_arithmetic)};

static world_check *check_named(const char *name)
{
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
        if (strcmp(name, checks[i].name) == 0) return checks[i].run;
    world_fail("there is no check %s", name);
}

int main(int argc, char **argv)
{
    require_no_context(MPI_COMM_WORLD);
    int thread_level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &all_ranks);
    REQUIRE(argc > 2, "name a device and some checks");
    const phi_device device = strcmp(argv[1], "cuda") == 0 ? PHI_DEVICE_CUDA : PHI_DEVICE_CPU;
    for (int i = 2; i < argc; i++) check_named(argv[i])(device);
    MPI_Finalize();
    require_no_context(MPI_COMM_WORLD);
    if (own_rank == 0) printf("%d ranks passed\n", all_ranks);
    return 0;
}
