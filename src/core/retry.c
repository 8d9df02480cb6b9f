#include "core/retry.h"

#include "core/data.h"

#include <math.h>

enum { HALVINGS_AT_ONCE = 3, LEAST_SCRATCH_BYTES = 1024 };

static bool caches_rows(const phi_context *context)
{
    for (const phi_data *data = context->newest_data; data; data = data->older)
        if (phi_data_is_cached(data)) return true;
    return false;
}

/* At best all that is in use is freed, with the room for scratch space and two blocks of rows.
 * An infinite price does not say how much was lacking. */
static bool can_make_room(const phi_context *context)
{
    const phi_backend *backend = &context->backend;
    const int64_t scratch = phi_scratch_limit(backend);
    const bool in_reach = isinf(backend->shortfall) ||
                          backend->shortfall <= (double)backend->memory_used + 2 * (double)scratch;
    return backend->traits.memory == PHI_MEMORY_DEVICE && backend->shortfall > 0 && in_reach &&
           (caches_rows(context) || scratch > LEAST_SCRATCH_BYTES);
}

/* Rows go first, since a stream of large blocks costs less than work in small pieces. */
static void make_room(phi_context *context)
{
    phi_backend *backend = &context->backend;
    if (!caches_rows(context)) backend->scratch_halvings += HALVINGS_AT_ONCE;
    for (phi_data *data = context->newest_data; data; data = data->older) phi_data_evict(data);
    phi_batch_store_free(backend, &context->buffers.rows);
    phi_reusable_free(backend, &context->buffers.sums);
    phi_reusable_free(backend, &context->buffers.results);
    /* A factor for variances is too dear to make again, and the CPU keeps it too. */
    if (!context->loaded.variance) phi_unload_model(context);
}

static bool settle(phi_context *context, bool again)
{
    if (again && can_make_room(context)) make_room(context);
    if (!again) context->backend.scratch_halvings = 0;
    context->backend.shortfall = 0;
    return context->retrying = again;
}

bool phi_retries(phi_context *context, phi_status status)
{
    if (context->busy) return false; /* the call was refused inside another */
    return settle(context, status == PHI_ERROR_MEMORY && can_make_room(context));
}

bool phi_retries_together(phi_context *context, phi_status *status)
{
    if (context->busy || *status != PHI_ERROR_MEMORY) return phi_retries(context, *status);
    double can = can_make_room(context);
    context->group.failure = PHI_OK;
    const phi_status agreed = phi_reduce_host(context, &can, 1, PHI_REDUCE_MAX);
    if (agreed != PHI_OK) *status = agreed;
    return settle(context, agreed == PHI_OK && can > 0);
}
