/* A world of threads, joined through transport.h. It needs no MPI, and suits the sanitizers. */
#include "ranks/world.h"

#include <math.h>
#include <phirisk/transport.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

static struct {
    int ranks;
    world_check *check;
    phi_device device;
    pthread_mutex_t lock;
    pthread_cond_t done;
    int arrived;
    int64_t exchanges;
    struct offer {
        void *bytes;
        int64_t count;
    } offers[MOST_RANKS];
} world = {.lock = PTHREAD_MUTEX_INITIALIZER, .done = PTHREAD_COND_INITIALIZER};
static _Thread_local int own_rank;

int world_rank(void)
{
    return own_rank;
}

int world_ranks(void)
{
    return world.ranks;
}

/* The last rank to arrive gets true, does the work for all, and then releases the others. */
static bool offer(void *bytes, int64_t count)
{
    pthread_mutex_lock(&world.lock);
    world.offers[own_rank] = (struct offer){bytes, count};
    const int64_t exchange = world.exchanges;
    const bool last = ++world.arrived == world.ranks;
    while (!last && world.exchanges == exchange) pthread_cond_wait(&world.done, &world.lock);
    pthread_mutex_unlock(&world.lock);
    for (int rank = 0; last && rank < world.ranks; rank++)
        REQUIRE(world.offers[rank].count == count, "an exchange has two sizes");
    return last;
}

static void release(void)
{
    pthread_mutex_lock(&world.lock);
    world.arrived = 0;
    world.exchanges++;
    pthread_mutex_unlock(&world.lock);
    pthread_cond_broadcast(&world.done);
}

static void copy_from(int root, int64_t bytes)
{
    for (int rank = 0; rank < world.ranks; rank++)
        if (rank != root && bytes > 0)
            memcpy(world.offers[rank].bytes, world.offers[root].bytes, (size_t)bytes);
}

void world_broadcast(void *bytes, int64_t count, int root)
{
    if (!offer(bytes, count)) return;
    copy_from(root, count);
    release();
}

static int broadcast(void *state, void *bytes, int64_t count, int32_t root)
{
    (void)state;
    world_broadcast(bytes, count, root);
    return 0;
}

static void combine(double *into, const double *other, int64_t count, phi_reduction reduction)
{
    for (int64_t i = 0; i < count; i++)
        into[i] = reduction == PHI_REDUCE_SUM ? into[i] + other[i] : fmax(into[i], other[i]);
}

static int reduce(void *state, double *values, int64_t count, phi_reduction reduction)
{
    (void)state;
    if (!offer(values, count)) return 0;
    for (int rank = 1; rank < world.ranks; rank++)
        combine(world.offers[0].bytes, world.offers[rank].bytes, count, reduction);
    copy_from(0, count * (int64_t)sizeof *values);
    release();
    return 0;
}

static phi_transport transport_of(int rank, int ranks)
{
    phi_transport transport = PHI_TRANSPORT_INIT;
    transport.rank = transport.local_rank = rank;
    transport.ranks = transport.local_ranks = ranks;
    transport.reduce = reduce;
    transport.broadcast = broadcast;
    return transport;
}

phi_status world_join(const phi_context_options *options, phi_context **context)
{
    const phi_transport transport = transport_of(own_rank, world.ranks);
    return phi_context_create_joined(options, &transport, context);
}

static void *run_rank(void *rank)
{
    own_rank = *(const int *)rank;
    world.check(world.device);
    return NULL;
}

/* Ranks mostly wait for each other, and waking one on another core takes ten times as long. */
static void keep_to_one_core(void)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    cr_assert_eq(sched_setaffinity(0, sizeof cores, &cores), 0);
}

static void run(world_check *check, int ranks, phi_device device)
{
    static const int numbers[MOST_RANKS] = {0, 1, 2};
    setenv("PHIRISK_EMULATOR_DEVICES", "2", 1);
    if (device == PHI_DEVICE_CUDA) phi_context_free(test_context(ON_EMULATOR, 0));
    if (check != check_places) keep_to_one_core();
    world.ranks = ranks;
    world.check = check;
    world.device = device;
    pthread_t threads[MOST_RANKS];
    for (int rank = 0; rank < ranks; rank++)
        cr_assert_eq(pthread_create(&threads[rank], NULL, run_rank, (void *)&numbers[rank]), 0);
    for (int rank = 0; rank < ranks; rank++) pthread_join(threads[rank], NULL);
}

TestSuite(cpu, .timeout = 300);
TestSuite(emulator, .timeout = 300);

#define ON_THE_CPU(name, ranks)                                                                    \
    Test(cpu, name##_on_##ranks)                                                                   \
    {                                                                                              \
        run(check_##name, ranks, PHI_DEVICE_CPU);                                                  \
    }
#define ON_THE_EMULATOR(name, ranks)                                                               \
    Test(emulator, name##_on_##ranks)                                                              \
    {                                                                                              \
        run(check_##name, ranks, PHI_DEVICE_CUDA);                                                 \
    }

ON_THE_CPU(places, 2)
ON_THE_CPU(uneven_shards, 1)
ON_THE_CPU(uneven_shards, 3)
ON_THE_CPU(empty_ranks, 3)
ON_THE_CPU(uneven_memory, 2)
ON_THE_CPU(many_rows, 3)
ON_THE_CPU(stopping_early, 2)
ON_THE_CPU(bytes, 2)
ON_THE_CPU(bad_data, 3)
ON_THE_CPU(bad_calls, 3)
ON_THE_CPU(refusals, 2)
ON_THE_CPU(cancellation, 3)
ON_THE_CPU(allocations, 2)

ON_THE_EMULATOR(places, 3)
ON_THE_EMULATOR(empty_ranks, 2)
ON_THE_EMULATOR(uneven_memory, 2)
ON_THE_EMULATOR(bad_data, 2)
