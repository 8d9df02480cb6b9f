/* The one place where ranks meet. With a single rank every function here does nothing, so solvers
 * call them without asking.
 *
 * Each exchange begins by agreeing on a status. A rank that fails simply returns; its public call
 * then ends with phi_agree, which meets the others at the start of their next exchange, and all
 * return the same error. Solvers owe two things: every rank makes the same exchanges in the same
 * order, so a decision taken on a rank's own rounding must be shared before it is acted on; and an
 * error from an exchange is returned, never handled. */
#ifndef PHI_CORE_GROUP_H
#define PHI_CORE_GROUP_H

#include "core/array.h"

#include <phirisk/transport.h>

typedef struct phi_group {
    phi_transport transport; /* unused by a lone rank */
    int32_t rank, ranks;
    bool failed; /* an error of this call is already known to every rank */
    int64_t bytes_exchanged;
} phi_group;

/* The worst status of any rank; an error's message then names the rank. */
phi_status phi_agree(phi_context *context, phi_status status);

/* Reduce over the ranks, in place. */
phi_status phi_reduce_host(phi_context *context, double *values, int64_t count,
                           phi_reduction reduction);
phi_status phi_sum_ranks(phi_context *context, phi_array array);

/* Where this rank's `count` items start among those of all ranks, and how many there are. */
phi_status phi_count_ranks(phi_context *context, int64_t count, int64_t *first, int64_t *total);

/* Replace every rank's values by those of rank 0. */
phi_status phi_share_host(phi_context *context, void *bytes, int64_t count);
phi_status phi_share(phi_context *context, phi_array array);

#endif
