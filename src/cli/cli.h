/* The entry to the command, for phirisk and for phirisk-mpi. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <phirisk/io.h>

/* The processes that share one command line. Every rank calls each hook at the same point. */
typedef struct cli_world {
    int rank, ranks;
    /* A context over all the ranks. */
    phi_status (*create_context)(void *state, const phi_context_options *options,
                                 phi_context **context);
    /* Through this the readers agree on their parts, and the ranks on how each step ended. */
    phi_gather_callback gather;
    void *state;
} cli_world;

/* Returns the exit status, which is the same on every rank.
 * @param world  NULL for a process on its own. */
int cli_run(int argc, char **argv, const cli_world *world);

#endif
