/* Splitting work into parts, and allocating their scratch space. */
#include "host/host.h"

#include <math.h>
#ifdef __SSE__
#include <pmmintrin.h>
#endif

/* The gap between parts costs memory, but stops hardware prefetches from causing false sharing. */
enum { STATE_BYTES = PHI_CACHE_LINE, GAP_BYTES = 8192 };
_Static_assert(sizeof(phi_host_state) <= STATE_BYTES, "the state heads the scratch block");

/* The least work for a part: several times the cost of a fork and a join. */
static const double MIN_CYCLES = 2.5e4;

int phi_parts_for(const phi_backend *backend, double cycles)
{
    const int64_t most = phi_min(backend->traits.threads, PHI_MAX_PARTS);
    const double parts = cycles / MIN_CYCLES;
    return (int)(parts < (double)most ? phi_max((int64_t)parts, 1) : most);
}

int64_t phi_scratch_budget(const phi_backend *backend)
{
    const phi_host_state *state = backend->state;
    const int64_t available = phi_memory_left(backend) + state->block_bytes;
    return phi_max(phi_min(phi_scratch_limit(backend), available) - STATE_BYTES, 0);
}

void phi_release_scratch(phi_backend *backend)
{
    phi_host_state *state = backend->state;
    if (state->block_bytes == 0) return;
    backend->state = (void *)state->constant;
    backend->scratch_used = 0;
    phi_release(backend, state, state->block_bytes);
}

phi_status phi_acquire_scratch(phi_backend *backend, phi_team *team)
{
    if (team->part_bytes == 0) return PHI_OK;
    const int64_t shared = phi_round_up(team->shared_bytes, PHI_CACHE_LINE);
    const int64_t budget = phi_scratch_budget(backend) - shared;
    team->parts = (int)phi_min(team->parts, phi_max(budget / team->part_bytes, 1));
    const bool spaced = team->parts > 1 && team->parts * (team->part_bytes + GAP_BYTES) <= budget;
    team->part_step = team->part_bytes + (spaced ? GAP_BYTES : 0);
    const int64_t bytes = STATE_BYTES + shared + team->parts * team->part_step;
    if (bytes > ((const phi_host_state *)backend->state)->block_bytes) {
        phi_release_scratch(backend);
        const phi_host_state *constant = backend->state;
        void *block;
        PHI_TRY(phi_allocate(backend, bytes, &block));
        *(phi_host_state *)block = (phi_host_state){constant->f32, constant->f64, bytes, constant};
        backend->state = block;
        backend->scratch_used = bytes;
    }
    team->shared = (char *)backend->state + STATE_BYTES;
    team->scratch = team->shared + shared;
    return PHI_OK;
}

typedef struct parts_job {
    phi_task *task;
    void *job;
    unsigned mode;
} parts_job;

/* Every part runs in the caller's rounding mode. Subnormal numbers are flushed only on x86, where
 * they are slow. */
static void run_part(void *argument, int part)
{
    const parts_job *parts = argument;
#ifdef __SSE__
    const unsigned earlier_mode = _mm_getcsr();
    const bool differs = (earlier_mode ^ parts->mode) & ~_MM_EXCEPT_MASK;
    if (differs) _mm_setcsr(parts->mode);
    parts->task(parts->job, part);
    if (differs) _mm_setcsr(earlier_mode);
#else
    parts->task(parts->job, part);
#endif
}

void phi_run_parts(const phi_team *team, phi_task *task, void *job)
{
    parts_job parts = {task, job, 0};
#ifdef __SSE__
    parts.mode = _mm_getcsr();
    if (team->flush_subnormals) parts.mode |= _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
#endif
    if (team->parts == 1) run_part(&parts, 0);
    if (team->parts > 1) phi_run_on_workers(team->parts, run_part, &parts);
}

phi_range phi_share_of(const phi_team *team, int part, int64_t count)
{
    const int64_t each = count / team->parts, extra = count % team->parts;
    const int64_t first = part * each + phi_min(part, extra);
    return (phi_range){first, first + each + (part < extra)};
}

/* The first column of a part: the root c of c (2m - c) = n (2m - n) part / parts. */
static int64_t lower_boundary(const phi_team *team, int part, int64_t rows, int64_t columns)
{
    enum { UNIT = 8 }; /* a multiple of the kernels' column unrolling */
    if (part == team->parts) return columns;
    const double m = (double)rows, n = (double)columns;
    const double boundary = m - sqrt(m * m - n * (2 * m - n) * part / team->parts);
    return phi_min(lround(boundary / UNIT) * UNIT, columns);
}

phi_range phi_lower_share_of(const phi_team *team, int part, int64_t rows, int64_t columns)
{
    return (phi_range){lower_boundary(team, part, rows, columns),
                       lower_boundary(team, part + 1, rows, columns)};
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
