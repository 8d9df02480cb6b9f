/* The context, and the short forms through which solvers use it. */
#ifndef PHI_CORE_CONTEXT_H
#define PHI_CORE_CONTEXT_H

#include "core/batch.h"
#include "core/error.h"
#include "core/group.h"

/* The model that a context last predicted with, in the backend's memory. */
typedef struct phi_loaded_model {
    uint64_t identity; /* the model's; 0 if none is loaded */
    phi_arena arena;
    phi_array coefficients; /* (terms + 1) x outputs */
    const double *classes;
    phi_rows support;
    void *variance; /* the factor that variances need, made on first use in `arena` */
} phi_loaded_model;

/* Memory for the calls that must not allocate once they have run. */
typedef struct phi_call_buffers {
    phi_reusable coefficients, row_list, sums, results;
    phi_batch_store rows;
} phi_call_buffers;

struct phi_context {
    phi_backend backend;
    phi_backend host;  /* what a GPU backend has for its own `host`; else not open */
    phi_arena scratch; /* emptied at the end of every public call */
    phi_group group;
    phi_loaded_model loaded;
    phi_call_buffers buffers;
    phi_data *newest_data; /* the caller's handles, linked by `older` */
    bool retrying;         /* a call is being made again in less memory; see retry.h */
    int32_t device_number, gpu_count;
    bool busy; /* inside a public call, whose scratch memory another would free */
    char reason[PHI_MESSAGE_BYTES];
};

/* phi_context_create on the GPU `turn` places after the one asked for, going round if need be. */
phi_status phi_context_create_in_turn(const phi_context_options *options, int32_t turn,
                                      phi_context **context);

/* A context on the caller's stack that runs on its thread. Opening it allocates nothing. */
phi_status phi_context_open_local(phi_context *context);
void phi_context_close(phi_context *context);

void phi_unload_model(phi_context *context);

/* Load the CUDA module and open a GPU as the context's backend. */
phi_status phi_open_cuda(const phi_context_options *options, phi_context *context);

/* Bracket a public call. phi_leave frees the scratch arena and returns `status`; it is not called
 * if phi_enter fails. The _together forms are for calls that every rank makes. */
phi_status phi_enter(phi_context *context);
phi_status phi_leave(phi_context *context, phi_status status);
phi_status phi_enter_together(phi_context *context);
phi_status phi_leave_together(phi_context *context, phi_status status);

/* End such a call before it has been entered, with an error that the other ranks then get too. */
phi_status phi_refuse_together(phi_context *context, phi_status status);
#define PHI_REQUIRE_TOGETHER(context, argument)                                                    \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return phi_refuse_together(context,                                                    \
                                       phi_fail(PHI_ERROR_ARGUMENT, #argument " is NULL"));        \
    } while (0)

/* Run a backend operation, and return from the caller if it fails. */
#define PHI_RUN(context, operation, ...)                                                           \
    PHI_TRY((context)->backend.ops->operation(&(context)->backend, __VA_ARGS__))

/* From the scratch arena: zeroed host memory, and float64 arrays in the backend's memory. */
#define PHI_NEW_HOST(context, count, pointer) PHI_ARENA_NEW(&(context)->scratch, count, pointer)
phi_status phi_new_array(phi_context *context, int64_t rows, int64_t columns, phi_array *array);
phi_status phi_new_zeros(phi_context *context, int64_t rows, int64_t columns, phi_array *array);
/* A packed float64 copy of an array that may be on the host. */
phi_status phi_new_copy(phi_context *context, phi_array from, phi_array *array);

/* Copy between an array and packed, column-major doubles on the host. */
phi_status phi_upload(phi_context *context, phi_array to, const double *from);
phi_status phi_download(phi_context *context, double *to, phi_array from);

/* Refuse, before any work, a task whose arrays would pass the memory limit. The message reads
 * "<task> needs <bytes>, and <bytes> are free; <advice>", and the limit is suggested. The advice
 * may be NULL; phi_or_suggest adds other options. */
phi_status phi_require_memory(phi_context *context, double bytes, const char *task,
                              const char *advice);

/* Float64 values at `values` in the backend's memory, as one column. */
static inline phi_array phi_vector(const phi_context *context, const double *values, int64_t count)
{
    return phi_array_of(context->backend.traits.memory, PHI_F64, values, count, 1);
}

/* What an operation would cost on this rank. Ranks must agree before they act on a price. */
static inline phi_price phi_price_of(const phi_context *context, phi_work work)
{
    return context->backend.ops->price(&context->backend, &work);
}

/* A monotonic clock. */
double phi_seconds(void);

#endif
