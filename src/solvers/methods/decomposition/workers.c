/* Outputs side by side. The step of a small block is mostly serial work, so on the CPU each thread
 * takes whole outputs. It has a backend of one thread, and copies of whatever a step would write.
 */
#include "host/workers.h"
#include "solvers/methods/decomposition/decomposition.h"

#include <stdatomic.h>

typedef struct phi_thread_state {
    phi_problem problem;
    phi_watch watch;
    phi_kernel_setup setup;
    phi_training training;
    phi_support support;
    phi_evaluator reader; /* its spare vectors, where kernel values are read */
    phi_status status;
    phi_error error;
} phi_thread_state;

typedef struct shared_job {
    phi_decomposition *self;
    phi_output_task *task;
    atomic_int next;
} shared_job;

phi_status phi_workers_new(phi_decomposition *self, int64_t outputs)
{
    phi_context *context = self->training->problem->context;
    const phi_traits *traits = &context->backend.traits;
    self->worker_count =
        traits->memory == PHI_MEMORY_HOST ? (int)phi_min(traits->threads, outputs) : 1;
    PHI_TRY(PHI_NEW_HOST(context, self->worker_count, &self->workers));
    for (int i = 0; self->worker_count > 1 && i < self->worker_count; i++)
        PHI_TRY(PHI_NEW_HOST(context, 1, &self->workers[i].own));
    return PHI_OK;
}

phi_status phi_equip_workers(const phi_decomposition *self, phi_worker *workers, int count,
                             int64_t capacity)
{
    const phi_training *training = self->training;
    phi_context *context = training->problem->context;
    for (int i = 0; i < count; i++) {
        phi_worker *worker = &workers[i];
        PHI_TRY(phi_subset_new(context, training->size, &worker->active_points));
        PHI_TRY(phi_block_new(training, &worker->host, capacity, &worker->block));
        if (count == 1) break;
        phi_thread_state unused, *own = worker->own ? worker->own : &unused;
        PHI_TRY(phi_support_new(context, training->size, &own->support));
        if (phi_matrix_is_read(training))
            PHI_TRY(phi_evaluator_in(&context->scratch, context, training->problem->data->rows,
                                     &own->reader));
    }
    return PHI_OK;
}

int phi_useful_workers(const phi_decomposition *self, int64_t outputs)
{
    const int64_t threads = self->training->problem->context->backend.traits.threads;
    return 2 * outputs > threads ? (int)phi_min(outputs, self->worker_count) : 1;
}

static phi_status run_task(phi_worker *worker, phi_ascent *ascent, phi_output_task *task)
{
    worker->ascent = ascent;
    worker->block.training = worker->training;
    ascent->all.context = ascent->output->rows.context = worker->block.copy.context = &worker->host;
    ascent->active.context = worker->block.rows.context = worker->training->problem->context;
    return task(worker);
}

/* A thread cannot ask the caller whether to go on, so it gives up a block that takes that long. */
static int give_up(const phi_progress *progress, void *state)
{
    (void)progress;
    (void)state;
    return 1;
}

static void copy_state(const phi_training *training, int workers, phi_worker *worker)
{
    const phi_problem *problem = training->problem;
    const phi_backend *shared = &problem->context->backend;
    phi_backend *backend = &worker->host.backend;
    phi_thread_state *own = worker->own;
    backend->memory_limit = shared->memory_limit / workers;
    backend->memory_peak = backend->memory_used =
        backend->memory_limit - phi_memory_left(shared) / workers;
    own->reader.context = &worker->host;
    own->setup = *(const phi_kernel_setup *)problem->watch->setup;
    own->setup.evaluator = own->reader;
    own->setup.seconds_spent = 0;
    own->watch = *problem->watch;
    own->watch.setup = &own->setup;
    own->watch.passes_told = INFINITY;
    own->problem = *problem;
    own->problem.context = &worker->host;
    own->problem.watch = &own->watch;
    own->problem.options.progress = give_up;
    own->training = *training;
    own->training.problem = &own->problem;
    own->training.support = own->support;
    if (problem->kernel.kind == PHI_KERNEL_PRECOMPUTED) own->training.evaluator = own->reader;
    own->training.evaluator.context = &worker->host;
    own->status = PHI_OK;
    worker->training = &own->training;
}

static void take_outputs(void *argument, int part)
{
    shared_job *job = argument;
    phi_decomposition *self = job->self;
    phi_worker *worker = &self->workers[part];
    phi_thread_state *own = worker->own;
    const bool cancelled = own->watch.cancelled;
    while (own->status == PHI_OK) {
        const int k = job->next++;
        if (k >= self->count) return;
        own->status = run_task(worker, &self->ascents[k], job->task);
        if (own->watch.cancelled == cancelled) continue;
        self->ascents[k].has_long_blocks = true;
        own->watch.cancelled = false;
        own->watch.passes_told = INFINITY;
        own->status = PHI_OK;
    }
    own->error = *phi_thread_error();
}

static phi_status run_side_by_side(phi_decomposition *self, int workers, phi_output_task *task)
{
    const phi_problem *problem = self->training->problem;
    phi_backend *backend = &problem->context->backend;
    phi_kernel_setup *setup = problem->watch->setup;
    const double passes = problem->watch->passes;
    shared_job job = {.self = self, .task = task};
    for (int i = 0; i < workers; i++) copy_state(self->training, workers, &self->workers[i]);
    phi_run_on_workers(workers, take_outputs, &job);
    phi_status status = PHI_OK;
    int64_t scratch = 0;
    for (const phi_worker *worker = self->workers; worker < self->workers + workers; worker++) {
        problem->watch->passes += worker->own->watch.passes - passes;
        setup->seconds_spent += worker->own->setup.seconds_spent / workers;
        scratch += worker->host.backend.scratch_used;
        if (status != PHI_OK || worker->own->status == PHI_OK) continue;
        status = worker->own->status;
        if (status != PHI_CANCELLED) *phi_thread_error() = worker->own->error;
    }
    backend->memory_peak = phi_max(backend->memory_peak, backend->memory_used + scratch);
    return status;
}

static phi_status run_in_turn(phi_decomposition *self, phi_output_task *task)
{
    self->workers->training = self->training;
    for (int64_t k = 0; k < self->count; k++)
        PHI_TRY(run_task(self->workers, &self->ascents[k], task));
    return PHI_OK;
}

phi_status phi_for_each_output(phi_decomposition *self, int workers, phi_output_task *task)
{
    phi_status status = PHI_OK;
    int opened = 0;
    while (opened < workers && status == PHI_OK) {
        status = phi_context_open_local(&self->workers[opened].host);
        opened += status == PHI_OK;
    }
    if (status == PHI_OK)
        status = workers > 1 ? run_side_by_side(self, workers, task) : run_in_turn(self, task);
    while (opened > 0) phi_context_close(&self->workers[--opened].host);
    return status;
}
