/* This process among the ranks. On its own it is rank 0 of 1, and every step here is local. */
#ifndef CLI_WORLD_H
#define CLI_WORLD_H

#include "cli.h"
#include "status.h"

/* @param world  NULL to carry on alone. */
void cli_join(const cli_world *world);
const cli_world *cli_current_world(void);
/* Whether this is rank 0, which alone prints and writes. */
bool cli_leads(void);

/* The steps below are taken by all ranks together. */

/* Every rank leaves with the status and message of the first that failed, which is then named.
 * A step that may fail on one rank alone goes through here before the next that they share. */
cli_status cli_agree(cli_status status);
/* `*all` is the `bytes` bytes of each rank, in order, in the pool. */
cli_status cli_gather(const void *mine, size_t bytes, void **all);
cli_status cli_sum_over_ranks(int64_t mine, int64_t *sum);
cli_status cli_create_context(const phi_context_options *options, phi_context **context);

/* Say on standard error why --device auto took the CPU, if the machine has a GPU. No flag hides it,
 * and cli_create_context does it itself. */
void cli_warn_of_unused_gpu(const phi_context *context);

#endif
