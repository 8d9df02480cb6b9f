/* The entry to the command, for phirisk and for phirisk-mpi. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <phirisk/io.h>

/* The processes that share one command line. Every rank calls each hook at the same point. */
typedef struct cli_communicator {
    int rank, ranks;
    /* A context over all the ranks. */
    phi_status (*create_context)(void *state, const phi_context_options *options,
                                 phi_context **context);
    /* Allgather: the readers use it to split a file, and cli_agree to share a status. */
    phi_gather_callback gather;
    void *state;
} cli_communicator;

/* Returns the exit status, which is the same on every rank. `communicator` is NULL without MPI. */
int cli_run(int argc, char **argv, const cli_communicator *communicator);

#endif
