#include "core/context.h"

static phi_status reduce(phi_group *group, double *values, int64_t count, phi_reduction reduction)
{
    group->bytes_exchanged += count * (int64_t)sizeof *values;
    if (group->transport.reduce(group->transport.state, values, count, reduction) == 0)
        return PHI_OK;
    group->failure = PHI_ERROR_NETWORK;
    return phi_fail(PHI_ERROR_NETWORK, "rank %d: a reduction over the ranks failed", group->rank);
}

static phi_status broadcast(phi_group *group, void *bytes, int64_t count, int32_t root)
{
    group->bytes_exchanged += count;
    if (group->transport.broadcast(group->transport.state, bytes, count, root) == 0) return PHI_OK;
    group->failure = PHI_ERROR_NETWORK;
    return phi_fail(PHI_ERROR_NETWORK, "rank %d: a broadcast to the ranks failed", group->rank);
}

/* As many bits of a hash as a double holds. */
static double hash_as_double(uint64_t hash)
{
    return (double)(hash >> 11);
}

static phi_status broadcast_failure(phi_group *group, int source)
{
    PHI_TRY(broadcast(group, phi_thread_error(), sizeof(phi_error), source));
    return phi_fail_wrapping(group->failure, "rank %d: %s", source, phi_last_error());
}

typedef enum step { STEP_END, STEP_AGREE, STEP_SHARE, STEP_SUM, STEP_MAX, STEPS } step;

/* One max-reduction of three numbers precedes every collective operation:
 *
 *     status * ranks + (ranks - 1 - rank)   gives the worst status, and the lowest rank that has it
 *     tag and -tag                          have opposite maxima only if all ranks gave one tag
 *
 * The tag encodes the next operation and its size or, after an error, the message's hash. Statuses
 * are ordered errors > cancelled > not converged > ok. */
static phi_status agree(phi_group *group, phi_status status, step next, int64_t count)
{
    if (group->ranks == 1) return status;
    if (group->failure != PHI_OK) return group->failure;
    const char *message = phi_last_error();
    const double tag = phi_has_result(status)
                           ? (double)(count * STEPS + next)
                           : hash_as_double(phi_hash(PHI_HASH_START, message, strlen(message)));
    double maxima[] = {(double)status * group->ranks + (group->ranks - 1 - group->rank), tag, -tag};
    PHI_TRY(reduce(group, maxima, 3, PHI_REDUCE_MAX));
    const phi_status worst = (phi_status)((int64_t)maxima[0] / group->ranks);
    const int source = group->ranks - 1 - (int)((int64_t)maxima[0] % group->ranks);
    const bool all_equal = maxima[1] == -maxima[2];
    if (phi_has_result(worst) && all_equal) return worst;
    if (phi_has_result(worst)) {
        group->failure = PHI_ERROR_ARGUMENT;
        return phi_fail(group->failure, "the ranks are out of step: each must make the same calls, "
                                        "in the same order and with the same options");
    }
    group->failure = worst;
    return all_equal ? worst : broadcast_failure(group, source);
}

phi_status phi_agree(phi_context *context, phi_status status)
{
    return agree(&context->group, status, STEP_AGREE, 0);
}

phi_status phi_agree_on_end(phi_context *context, phi_status status)
{
    return agree(&context->group, status, STEP_END, 0);
}

phi_status phi_reduce_host(phi_context *context, double *values, int64_t count,
                           phi_reduction reduction)
{
    phi_group *group = &context->group;
    if (group->ranks == 1) return PHI_OK;
    PHI_TRY(agree(group, PHI_OK, reduction == PHI_REDUCE_SUM ? STEP_SUM : STEP_MAX, count));
    return reduce(group, values, count, reduction);
}

phi_status phi_share_host(phi_context *context, void *bytes, int64_t count)
{
    phi_group *group = &context->group;
    if (group->ranks == 1) return PHI_OK;
    PHI_TRY(agree(group, PHI_OK, STEP_SHARE, count));
    return broadcast(group, bytes, count, 0);
}

phi_status phi_require_same(phi_context *context, uint64_t hash, const char *what)
{
    uint64_t first = hash;
    PHI_TRY(phi_share_host(context, &first, sizeof first));
    if (first == hash) return PHI_OK;
    return phi_fail(PHI_ERROR_ARGUMENT, "its %s differ from those of rank 0", what);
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
