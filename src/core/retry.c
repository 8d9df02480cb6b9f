#include "core/retry.h"

#include "core/data.h"

#include <math.h>

enum { HALVINGS_AT_ONCE = 3, MIN_SCRATCH_BYTES = 1024 };

static bool caches_rows(const phi_context *context)
{
    for (const phi_data *data = context->newest_data; data; data = data->older)
        if (phi_data_is_cached(data)) return true;
    return false;
}

/* Whether freeing could cover the shortfall. At best it frees all memory in use, plus what is
 * reserved for scratch space and two blocks of rows. An infinite shortfall is one of unknown
 * size. */
static bool can_make_room(const phi_context *context)
{
    const phi_backend *backend = &context->backend;
    const int64_t scratch = phi_scratch_limit(backend);
    const bool coverable = isinf(backend->shortfall) ||
                           backend->shortfall <= (double)backend->memory_used + 2 * (double)scratch;
    return backend->traits.memory == PHI_MEMORY_DEVICE && backend->shortfall > 0 && coverable &&
           (caches_rows(context) || scratch > MIN_SCRATCH_BYTES);
}

/* Evict cached rows first: streaming large blocks costs less than working in little scratch
 * space. */
static void make_room(phi_context *context)
{
    phi_backend *backend = &context->backend;
    if (!caches_rows(context)) backend->scratch_halvings += HALVINGS_AT_ONCE;
    for (phi_data *data = context->newest_data; data; data = data->older) phi_data_evict(data);
    phi_batch_store_free(backend, &context->buffers.rows);
    phi_reusable_free(backend, &context->buffers.sums);
    phi_reusable_free(backend, &context->buffers.results);
    /* Keep the Cholesky factor for variances, which costs O(n^3) to make again. */
    if (!context->loaded.variance) phi_unload_model(context);
}

static bool prepare_retry(phi_context *context, bool again)
{
    if (again && can_make_room(context)) make_room(context);
    if (!again) context->backend.scratch_halvings = 0;
    context->backend.shortfall = 0;
    return context->retrying = again;
}

bool phi_retries(phi_context *context, phi_status status)
{
    if (context->busy) return false; /* the call was refused inside another */
    return prepare_retry(context, status == PHI_ERROR_MEMORY && can_make_room(context));
}

bool phi_retries_together(phi_context *context, phi_status *status)
{
    if (context->busy || *status != PHI_ERROR_MEMORY) return phi_retries(context, *status);
    double can = can_make_room(context);
    context->group.failure = PHI_OK;
    const phi_status agreed = phi_reduce_host(context, &can, 1, PHI_REDUCE_MAX);
    if (agreed != PHI_OK) *status = agreed;
    return prepare_retry(context, agreed == PHI_OK && can > 0);
}
