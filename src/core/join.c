/* The context of one rank among several. Ranks on one machine divide its cores, GPUs and memory. */
#include "core/context.h"

#include <omp.h>

static phi_status open_rank(const phi_context_options *given, const phi_transport *joined,
                            phi_context **context)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(&options, given, "options"));
    const int64_t cores = joined->local_cores > 0 ? joined->local_cores : omp_get_num_procs();
    if (options.threads == 0)
        options.threads = phi_max(phi_min(omp_get_max_threads(), cores / joined->local_ranks), 1);
    PHI_TRY(phi_context_create_in_turn(&options, joined->local_rank, context));
    phi_backend *backend = &(*context)->backend;
    const int64_t devices = backend->traits.memory == PHI_MEMORY_DEVICE ? (*context)->gpu_count : 1;
    if (options.memory_limit == 0)
        backend->memory_limit /= (joined->local_ranks + devices - 1) / devices;
    return PHI_OK;
}

/* Solvers choose by prices, which come from these rates, and must all choose alike. */
static phi_status agree_on_traits(phi_context *context)
{
    phi_traits *traits = &context->backend.traits, first = *traits;
    PHI_TRY(phi_share_host(context, &first, sizeof first));
    if (first.memory != traits->memory)
        return phi_fail(PHI_ERROR_DEVICE, "only some ranks found a GPU: ask for the CPU on all. %s",
                        context->reason);
    traits->f32_flops = first.f32_flops;
    traits->f64_flops = first.f64_flops;
    traits->bytes_per_second = first.bytes_per_second;
    traits->call_seconds = first.call_seconds;
    return PHI_OK;
}

phi_status phi_context_create_joined(const phi_context_options *options,
                                     const phi_transport *transport, phi_context **context)
{
    PHI_REQUIRE(context);
    *context = NULL;
    PHI_REQUIRE(transport);
    phi_transport joined = PHI_TRANSPORT_INIT;
    PHI_TRY(phi_read_struct(&joined, transport, "transport"));
    if (joined.rank < 0 || joined.rank >= joined.ranks || joined.local_rank < 0 ||
        joined.local_rank >= joined.local_ranks || !joined.reduce || !joined.broadcast)
        return phi_fail(
            PHI_ERROR_NETWORK,
            "the ranks cannot be joined: is MPI initialised, and the communicator valid?");
    phi_context *made = NULL,
                group_only = {
                    .group = {.transport = joined, .rank = joined.rank, .ranks = joined.ranks}};
    phi_status status = phi_agree(&group_only, open_rank(options, &joined, &made));
    if (status == PHI_OK && made) {
        made->group = group_only.group;
        status = phi_agree_on_end(made, agree_on_traits(made));
        if (status != PHI_OK) made->group.transport.close = NULL;
    }
    if (status == PHI_OK)
        *context = made;
    else
        phi_context_free(made);
    return status;
}
