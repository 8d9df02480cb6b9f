/* phirisk-mpi: the same command, run by every rank of MPI_COMM_WORLD together. */
#include "cli.h"

#include <limits.h>
#include <phirisk/distributed.h>

static phi_status create_context(void *state, const phi_context_options *options,
                                 phi_context **context)
{
    (void)state;
    return phi_context_create_mpi(MPI_COMM_WORLD, options, context);
}

static phi_status gather(void *state, const void *mine, int64_t bytes, void *all)
{
    (void)state;
    if (bytes > INT_MAX) return PHI_ERROR_NETWORK;
    const int error =
        MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD);
    return error == MPI_SUCCESS ? PHI_OK : PHI_ERROR_NETWORK;
}

/* MPI's default handler ends the job at an error in any of its calls here. */
int main(int argc, char **argv)
{
    int thread_level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
    cli_communicator communicator = {.create_context = create_context, .gather = gather};
    MPI_Comm_rank(MPI_COMM_WORLD, &communicator.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &communicator.ranks);
    const int status = cli_run(argc, argv, &communicator);
    /* mpirun kills the job when a rank exits with a failure, so none leaves before rank 0 has said
     * why. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return status;
}
