#include "core/context.h"

#include <stdio.h>

static phi_status reduce(phi_group *group, double *values, int64_t count, phi_reduction reduction)
{
    group->bytes_exchanged += count * (int64_t)sizeof *values;
    if (group->transport.reduce(group->transport.state, values, count, reduction) == 0)
        return PHI_OK;
    group->failed = true;
    return phi_fail(PHI_ERROR_NETWORK, "rank %d: a reduction over the ranks failed", group->rank);
}

static phi_status broadcast(phi_group *group, void *bytes, int64_t count, int32_t root)
{
    group->bytes_exchanged += count;
    if (group->transport.broadcast(group->transport.state, bytes, count, root) == 0) return PHI_OK;
    group->failed = true;
    return phi_fail(PHI_ERROR_NETWORK, "rank %d: a broadcast to the ranks failed", group->rank);
}

/* Errors outrank a cancellation, which outranks non-convergence; among equals the lowest rank
 * speaks. One maximum settles all that. */
phi_status phi_agree(phi_context *context, phi_status status)
{
    phi_group *group = &context->group;
    if (group->ranks == 1 || group->failed) return status;
    double ballot = (double)status * group->ranks + (group->ranks - 1 - group->rank);
    PHI_TRY(reduce(group, &ballot, 1, PHI_REDUCE_MAX));
    const phi_status worst = (phi_status)((int64_t)ballot / group->ranks);
    const int speaker = group->ranks - 1 - (int)((int64_t)ballot % group->ranks);
    group->failed = !phi_has_result(worst);
    if (!group->failed) return worst;
    char message[PHI_MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "%s", phi_last_error());
    PHI_TRY(broadcast(group, message, sizeof message, speaker));
    return phi_fail(worst, "rank %d: %s", speaker, message);
}

phi_status phi_reduce_host(phi_context *context, double *values, int64_t count,
                           phi_reduction reduction)
{
    phi_group *group = &context->group;
    if (group->ranks == 1) return PHI_OK;
    PHI_TRY(phi_agree(context, PHI_OK));
    return reduce(group, values, count, reduction);
}

phi_status phi_share_host(phi_context *context, void *bytes, int64_t count)
{
    phi_group *group = &context->group;
    if (group->ranks == 1) return PHI_OK;
    PHI_TRY(phi_agree(context, PHI_OK));
    return broadcast(group, bytes, count, 0);
}

/* Arrays travel through the host, so that MPI need not know of GPUs. */
static phi_status exchange_array(phi_context *context, phi_array array, bool sum)
{
    if (context->group.ranks == 1) return PHI_OK;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t count = array.rows * array.columns;
    double *values = NULL;
    PHI_TRY(PHI_NEW_HOST(context, count, &values));
    PHI_TRY(phi_download(context, values, array));
    PHI_TRY(sum ? phi_reduce_host(context, values, count, PHI_REDUCE_SUM)
                : phi_share_host(context, values, count * (int64_t)sizeof *values));
    PHI_TRY(phi_upload(context, array, values));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

phi_status phi_sum_ranks(phi_context *context, phi_array array)
{
    return exchange_array(context, array, true);
}

phi_status phi_share(phi_context *context, phi_array array)
{
    return exchange_array(context, array, false);
}

phi_status phi_count_ranks(phi_context *context, int64_t count, int64_t *first, int64_t *total)
{
    const phi_group *group = &context->group;
    double *counts = NULL;
    PHI_TRY(PHI_NEW_HOST(context, group->ranks, &counts));
    counts[group->rank] = (double)count;
    PHI_TRY(phi_reduce_host(context, counts, group->ranks, PHI_REDUCE_SUM));
    *total = 0;
    for (int rank = 0; rank < group->ranks; rank++) {
        if (rank == group->rank) *first = *total;
        *total += (int64_t)counts[rank];
    }
    return PHI_OK;
}
