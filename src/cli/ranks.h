/* The command over several ranks. Without MPI there is one rank, and nothing here communicates. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "cli.h"
#include "status.h"

/* @param communicator  NULL for this process alone. */
void cli_use_communicator(const cli_communicator *communicator);
const cli_communicator *cli_current_communicator(void);
/* Whether this is rank 0, which alone prints and writes. */
bool cli_is_root(void);

/* The functions below are collective: all ranks call them together. */

/* Give every rank the status and message of the first that failed, prefixed with its number. Call
 * it after any step that can fail on one rank only, before the next collective call. */
cli_status cli_agree(cli_status status);
/* `*all` is the `bytes` bytes of each rank, in order, in the pool. */
cli_status cli_gather(const void *mine, size_t bytes, void **all);
cli_status cli_sum_over_ranks(int64_t mine, int64_t *sum);
cli_status cli_create_context(const phi_context_options *options, phi_context **context);

/* Say on standard error why --device auto took the CPU, if the machine has a GPU. No flag hides it,
 * and cli_create_context does it itself. */
void cli_warn_of_unused_gpu(const phi_context *context);

#endif
