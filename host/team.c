/* Threads, and the scratch space that they work in. */
#include "host/host.h"

#include <omp.h>
#ifdef __SSE__
#include <pmmintrin.h>
#endif

/* A core prefetches around what it touches, and would take lines from a part too near its own. */
enum { STATE_BYTES = PHI_CACHE_LINE, GAP_BYTES = 8192 };
_Static_assert(sizeof(phi_host_state) <= STATE_BYTES, "the state heads the scratch block");

static const double LEAST_CYCLES = 2.5e4; /* several times what a fork and a join cost */

/* OpenMP ends the threads that a smaller team leaves out, and starts them again for a larger one.
 * So every team has as many as the context that last planned work on this thread. */
static _Thread_local int pool_threads;

int phi_parts_for(const phi_backend *backend, double cycles)
{
    const int64_t most = phi_min(backend->traits.threads, PHI_MAX_PARTS);
    pool_threads = (int)most;
    const double parts = cycles / LEAST_CYCLES;
    return (int)(parts < (double)most ? phi_max((int64_t)parts, 1) : most);
}

int64_t phi_scratch_budget(const phi_backend *backend)
{
    const phi_host_state *state = backend->state;
    const int64_t room = phi_memory_left(backend) + state->block_bytes;
    return phi_max(phi_min(phi_scratch_limit(backend), room) - STATE_BYTES, 0);
}

void phi_release_scratch(phi_backend *backend)
{
    phi_host_state *state = backend->state;
    if (state->block_bytes == 0) return;
    backend->state = (void *)state->constant;
    phi_release(backend, state, state->block_bytes);
}

phi_status phi_equip(phi_backend *backend, phi_team *team)
{
    if (team->part_bytes == 0) return PHI_OK;
    const int64_t fitting = phi_max(phi_scratch_budget(backend) / team->part_bytes, 1);
    team->parts = (int)phi_min(team->parts, fitting);
    const bool spaced = team->parts > 1 &&
                        team->parts * (team->part_bytes + GAP_BYTES) <= phi_scratch_budget(backend);
    team->part_step = team->part_bytes + (spaced ? GAP_BYTES : 0);
    const int64_t bytes = STATE_BYTES + team->parts * team->part_step;
    if (bytes > ((const phi_host_state *)backend->state)->block_bytes) {
        phi_release_scratch(backend);
        const phi_host_state *constant = backend->state;
        void *block;
        PHI_TRY(phi_allocate(backend, bytes, &block));
        *(phi_host_state *)block = (phi_host_state){constant->f32, constant->f64, bytes, constant};
        backend->state = block;
    }
    team->scratch = (char *)backend->state + STATE_BYTES;
    return PHI_OK;
}

/* Start or stop treating this thread's subnormal numbers as 0. Only x86 is slow on them. */
static void flush_subnormals(bool start)
{
#ifdef __SSE__
    static _Thread_local unsigned earlier_mode;
    if (start) earlier_mode = _mm_getcsr();
    _mm_setcsr(start ? earlier_mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : earlier_mode);
#else
    (void)start;
#endif
}

static void run_part(const phi_team *team, phi_task *task, void *job, int part)
{
    if (team->flush_subnormals) flush_subnormals(true);
    task(job, part);
    if (team->flush_subnormals) flush_subnormals(false);
}

void phi_run_parts(const phi_team *team, phi_task *task, void *job)
{
    if (team->parts == 1) {
        run_part(team, task, job, 0);
        return;
    }
#pragma omp parallel for schedule(static, 1) num_threads(phi_max(team->parts, pool_threads))
    for (int part = 0; part < team->parts; part++) run_part(team, task, job, part);
}

phi_range phi_share_of(const phi_team *team, int part, int64_t count)
{
    const int64_t each = count / team->parts, extra = count % team->parts;
    const int64_t first = part * each + phi_min(part, extra);
    return (phi_range){first, first + each + (part < extra)};
}

typedef struct sum_job {
    phi_team adders;
    const phi_team *team;
    int64_t offset;
    phi_array out;
} sum_job;

static void add_some_rows(void *argument, int adder)
{
    const sum_job *job = argument;
    const phi_array out = job->out;
    const phi_range rows = phi_share_of(&job->adders, adder, out.rows);
    for (int part = 0; part < job->team->parts; part++) {
        const double *terms = phi_scratch_of(job->team, part, job->offset);
        for (int64_t j = 0; j < out.columns; j++, terms += out.rows) {
            for (int64_t i = rows.first; i < rows.end; i++) *phi_doubles(out, i, j) += terms[i];
        }
    }
}

void phi_add_parts(const phi_backend *backend, const phi_team *team, int64_t offset, phi_array out)
{
    const double terms = (double)team->parts * (double)out.rows * (double)out.columns;
    sum_job job = {{.parts = phi_parts_for(backend, terms)}, team, offset, out};
    phi_run_parts(&job.adders, add_some_rows, &job);
}

/* OpenBLAS runs on the same pool of threads as we do. */
static void flush_in_pool(int threads, bool start)
{
#pragma omp parallel num_threads(threads)
    flush_subnormals(start);
}

phi_blas_call phi_begin_blas(int threads, bool flush)
{
    const phi_blas_call call = {omp_in_parallel() ? 1 : threads, omp_get_max_threads(), flush};
    if (call.threads != call.callers_threads) omp_set_num_threads(call.threads);
    phi_hold_shared_count();
    if (call.flushes) flush_in_pool(call.threads, true);
    return call;
}

void phi_end_blas(phi_blas_call call)
{
    if (call.flushes) flush_in_pool(call.threads, false);
    phi_restore_shared_count();
    if (call.threads != call.callers_threads) omp_set_num_threads(call.callers_threads);
}
