/* Opening, describing and closing a context. */
#include "core/context.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 4096 };

static void blank_backend(phi_context *context)
{
    context->backend = (phi_backend){
        .host = &context->host, .set_message = phi_set_message, .suggest = phi_suggest};
}

static void blank_context(phi_context *context)
{
    *context = (phi_context){.host = {.set_message = phi_set_message, .suggest = phi_suggest},
                             .group.ranks = 1};
    context->scratch.backend = context->loaded.arena.backend = &context->backend;
    blank_backend(context);
}

static phi_status check_options(const phi_context_options *options)
{
    if ((unsigned)options->device > PHI_DEVICE_CUDA)
        return phi_fail(PHI_ERROR_ARGUMENT, "there is no kind of device %d", (int)options->device);
    if (options->device_number < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "the device number is negative");
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return phi_fail(PHI_ERROR_ARGUMENT, "threads must be from 0 to %d, not %lld", MAX_THREADS,
                        (long long)options->threads);
    if (options->memory_limit < 0)
        return phi_fail(PHI_ERROR_ARGUMENT, "the memory limit is negative");
    return PHI_OK;
}

/* Open GPU (device_number + turn) modulo the number of GPUs, which only the first attempt
 * reveals. */
static phi_status open_gpu(phi_context_options options, int32_t turn, phi_context *context)
{
    const phi_context_options host_options = {.threads = options.threads};
    PHI_TRY(phi_host_open(&host_options, &context->host));
    const int32_t first = options.device_number;
    options.device_number = (int32_t)phi_min((int64_t)first + turn, INT32_MAX);
    const phi_status status = phi_open_cuda(&options, context);
    if (status == PHI_OK || first >= context->gpu_count ||
        options.device_number < context->gpu_count)
        return status;
    options.device_number %= context->gpu_count;
    blank_backend(context);
    return phi_open_cuda(&options, context);
}

static phi_status open_backend(const phi_context_options *options, int32_t turn,
                               phi_context *context)
{
    if (options->device != PHI_DEVICE_CPU) {
        const phi_status status = open_gpu(*options, turn, context);
        if (status == PHI_OK || options->device == PHI_DEVICE_CUDA) return status;
        (void)snprintf(context->reason, sizeof context->reason, "%s", phi_last_error());
        blank_backend(context);
    }
    return phi_host_open(options, &context->backend);
}

phi_status phi_context_create(const phi_context_options *options, phi_context **context)
{
    return phi_context_create_in_turn(options, 0, context);
}

phi_status phi_context_create_in_turn(const phi_context_options *options, int32_t turn,
                                      phi_context **context)
{
    PHI_REQUIRE(context);
    *context = NULL;
    phi_context_options chosen = PHI_CONTEXT_OPTIONS_INIT;
    PHI_TRY(phi_read_struct(&chosen, options, "options"));
    PHI_TRY(check_options(&chosen));
    phi_context *made = malloc(sizeof *made);
    if (!made) return phi_fail(PHI_ERROR_MEMORY, "cannot allocate a context");
    blank_context(made);
    const phi_status status = open_backend(&chosen, turn, made);
    if (status == PHI_OK)
        *context = made;
    else
        free(made);
    return status;
}

phi_status phi_context_open_local(phi_context *context)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.threads = 1;
    options.memory_limit = INT64_MAX / 2;
    blank_context(context);
    return phi_host_open(&options, &context->backend);
}

void phi_unload_model(phi_context *context)
{
    phi_arena_rewind(&context->loaded.arena, NULL);
    context->loaded = (phi_loaded_model){.arena = context->loaded.arena};
}

void phi_context_close(phi_context *context)
{
    phi_backend *backend = &context->backend;
    phi_call_buffers *buffers = &context->buffers;
    phi_unload_model(context);
    phi_reusable_free(backend, &buffers->coefficients);
    phi_reusable_free(backend, &buffers->row_list);
    phi_reusable_free(backend, &buffers->sums);
    phi_reusable_free(backend, &buffers->results);
    phi_batch_store_free(backend, &buffers->rows);
    backend->ops->close(backend);
    if (context->host.ops) context->host.ops->close(&context->host);
    if (context->group.transport.close)
        context->group.transport.close(context->group.transport.state);
}

void phi_context_free(phi_context *context)
{
    if (!context) return;
    phi_context_close(context);
    free(context);
}

phi_status phi_context_describe(const phi_context *context, phi_context_info *info)
{
    PHI_REQUIRE(context);
    const phi_backend *backend = &context->backend;
    const phi_context_info ours = {
        .size = sizeof ours,
        .device = backend->traits.memory == PHI_MEMORY_DEVICE ? PHI_DEVICE_CUDA : PHI_DEVICE_CPU,
        .device_number = context->device_number,
        .name = backend->traits.name,
        .reason = context->reason,
        .threads = backend->traits.threads,
        .memory_limit = backend->memory_limit,
        .memory_used = backend->memory_used,
        .memory_peak = backend->memory_peak,
        .gpu_count = context->gpu_count,
        .dead = backend->dead,
        .rank = context->group.rank,
        .ranks = context->group.ranks,
        .bytes_exchanged = context->group.bytes_exchanged};
    return phi_write_struct(info, &ours, "info");
}

phi_status phi_enter(phi_context *context)
{
    if (context->busy)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "the context is in use by another call: a callback, or another thread, "
                        "needs a context of its own");
    PHI_TRY(context->backend.ops->enter(&context->backend));
    context->busy = true;
    return PHI_OK;
}

phi_status phi_leave(phi_context *context, phi_status status)
{
    phi_arena_rewind(&context->scratch, NULL);
    context->backend.ops->leave(&context->backend);
    context->busy = false;
    return status;
}

phi_status phi_refuse_together(phi_context *context, phi_status status)
{
    if (context->busy) return status; /* the other ranks are in the outer call */
    context->group.failure = PHI_OK;
    return phi_agree_on_end(context, status);
}

phi_status phi_enter_together(phi_context *context)
{
    const phi_status status = phi_enter(context);
    if (status != PHI_OK) return phi_refuse_together(context, status);
    context->group.failure = PHI_OK;
    return PHI_OK;
}

phi_status phi_leave_together(phi_context *context, phi_status status)
{
    return phi_leave(context, phi_agree_on_end(context, status));
}

double phi_seconds(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static phi_status time_reads(phi_context *context, int64_t bytes, double *bytes_per_second)
{
    enum { READS = 7 };
    phi_array block;
    PHI_TRY(phi_new_array(context, (bytes + 7) / 8, 1, &block));
    PHI_RUN(context, fill, block, 1);
    double best = INFINITY;
    for (int read = 0; read < READS; read++) {
        PHI_TRY(context->backend.ops->fence(&context->backend));
        const double start = phi_seconds();
        PHI_RUN(context, touch, block.values, 8 * block.rows);
        PHI_TRY(context->backend.ops->fence(&context->backend));
        best = fmin(best, phi_seconds() - start);
    }
    *bytes_per_second = 8 * (double)block.rows / best;
    return PHI_OK;
}

phi_status phi_context_bandwidth(phi_context *context, int64_t bytes, double *bytes_per_second)
{
    PHI_REQUIRE(context);
    PHI_REQUIRE(bytes_per_second);
    if (bytes <= 0 || bytes > INT64_MAX / 2)
        return phi_fail(PHI_ERROR_ARGUMENT, "cannot read %lld bytes", (long long)bytes);
    PHI_TRY(phi_enter(context));
    return phi_leave(context, time_reads(context, bytes, bytes_per_second));
}
