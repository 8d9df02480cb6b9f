/* An MPI communicator as a transport. */
#include <phirisk/distributed.h>
#include <phirisk/transport.h>
#include <sched.h>

/* MPI counts in ints. */
enum { LARGEST_MESSAGE = 1 << 27 };

/* The state is the communicator's Fortran handle, so that nothing is allocated: a rank whose
 * allocation failed would leave the others waiting. */
static MPI_Comm communicator_of(void *state)
{
    return MPI_Comm_f2c((MPI_Fint)(intptr_t)state);
}

static int message_size(int64_t left)
{
    return left < LARGEST_MESSAGE ? (int)left : LARGEST_MESSAGE;
}

static int broadcast(void *state, void *bytes, int64_t count, int32_t root)
{
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < count && error == MPI_SUCCESS; done += LARGEST_MESSAGE)
        error = MPI_Bcast((char *)bytes + done, message_size(count - done), MPI_BYTE, root,
                          communicator_of(state));
    return error != MPI_SUCCESS;
}

/* MPI_Allreduce may round a sum differently on each rank, so reduce to rank 0 and broadcast. */
static int reduce_message(MPI_Comm communicator, double *values, int count, phi_reduction reduction)
{
    if (reduction == PHI_REDUCE_MAX)
        return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, communicator);
    int rank = 0;
    int error = MPI_Comm_rank(communicator, &rank);
    if (error == MPI_SUCCESS)
        error = MPI_Reduce(rank == 0 ? MPI_IN_PLACE : values, rank == 0 ? values : NULL, count,
                           MPI_DOUBLE, MPI_SUM, 0, communicator);
    return error == MPI_SUCCESS ? MPI_Bcast(values, count, MPI_DOUBLE, 0, communicator) : error;
}

static int reduce(void *state, double *values, int64_t count, phi_reduction reduction)
{
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < count && error == MPI_SUCCESS; done += LARGEST_MESSAGE)
        error = reduce_message(communicator_of(state), values + done, message_size(count - done),
                               reduction);
    return error != MPI_SUCCESS;
}

static void close_communicator(void *state)
{
    int finalised = 0;
    if (MPI_Finalized(&finalised) != MPI_SUCCESS || finalised) return;
    MPI_Comm communicator = communicator_of(state);
    MPI_Comm_free(&communicator);
}

/* The size of the union of the affinity masks on one node. A launcher may bind each rank to its own
 * cores, or restrict all to the same few. */
static int count_cores(MPI_Comm node, int64_t *cores)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) CPU_ZERO(&allowed);
    const int error =
        MPI_Allreduce(MPI_IN_PLACE, &allowed, sizeof allowed, MPI_BYTE, MPI_BOR, node);
    *cores = CPU_COUNT(&allowed);
    return error;
}

static int describe_ranks(MPI_Comm communicator, phi_transport *transport)
{
    MPI_Comm node = MPI_COMM_NULL;
    const int failed =
        MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN) ||
        MPI_Comm_rank(communicator, &transport->rank) ||
        MPI_Comm_size(communicator, &transport->ranks) ||
        MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) ||
        MPI_Comm_rank(node, &transport->local_rank) ||
        MPI_Comm_size(node, &transport->local_ranks) || count_cores(node, &transport->local_cores);
    if (node != MPI_COMM_NULL) MPI_Comm_free(&node);
    return failed;
}

static int is_running(void)
{
    int begun = 0, ended = 0;
    return MPI_Initialized(&begun) == MPI_SUCCESS && MPI_Finalized(&ended) == MPI_SUCCESS &&
           begun && !ended;
}

phi_status phi_context_create_mpi(MPI_Comm communicator, const phi_context_options *options,
                                  phi_context **context)
{
    /* A transport with no ranks is refused, with a message that says what to check. */
    phi_transport transport = PHI_TRANSPORT_INIT;
    MPI_Comm own = MPI_COMM_NULL;
    if (!is_running() || communicator == MPI_COMM_NULL ||
        MPI_Comm_dup(communicator, &own) != MPI_SUCCESS)
        return phi_context_create_joined(options, &transport, context);
    if (describe_ranks(own, &transport)) transport.ranks = 0;
    transport.state =
        (void *)(intptr_t)MPI_Comm_c2f(own); // NOLINT(performance-no-int-to-ptr): a handle
    transport.reduce = reduce;
    transport.broadcast = broadcast;
    transport.close = close_communicator;
    const phi_status status = phi_context_create_joined(options, &transport, context);
    if (status != PHI_OK) MPI_Comm_free(&own);
    return status;
}
