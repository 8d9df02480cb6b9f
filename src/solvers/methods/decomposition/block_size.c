/* A larger block takes fewer steps, but its factorisations cost more. */
#include "solvers/methods/decomposition/decomposition.h"

/* A block may grow once the work so far would have paid for so many of its factorisations. The
 * ideal block is worth its cost much sooner than one that is merely larger. */
static const double IDEAL_SOLVES = 2, OTHER_SOLVES = 32;

int64_t phi_ideal_block(const phi_subproblem *rows)
{
    const int64_t free_count = (int64_t)rows->survey.free_count;
    return phi_min(rows->count, free_count + phi_max(PHI_USUAL_BLOCK, free_count / 2));
}

typedef struct trial_block {
    phi_decomposition *self;
    int64_t capacity;
} trial_block;

static phi_status allocate_trial(void *state)
{
    const trial_block *trial = state;
    phi_block_problem unused;
    return phi_block_new(trial->self->training, &trial->self->host, trial->capacity, &unused);
}

/* Whether such a block fits in place of the present one. */
static bool fits(phi_decomposition *self, int64_t capacity)
{
    const phi_problem *problem = self->training->problem;
    const phi_backend *backend = &problem->context->backend;
    double bytes;
    if (capacity <= self->block.capacity) return true;
    if (phi_count_bytes_of(problem, allocate_trial, &(trial_block){self, capacity}, &bytes) !=
        PHI_OK)
        return false;
    const double scratch =
        (double)phi_scratch_limit(backend) + phi_block_workspace(problem, capacity);
    return bytes - self->block.bytes + scratch <= (double)phi_memory_left(backend);
}

static bool is_affordable(phi_decomposition *self, int64_t size, double solves)
{
    const phi_context *context = self->training->problem->context;
    return (size <= PHI_USUAL_BLOCK ||
            solves * phi_block_solve_seconds(context, size) <= phi_ascent_seconds(self)) &&
           fits(self, size);
}

static int64_t choose_size(phi_decomposition *self)
{
    const int64_t ideal = phi_ideal_block(&self->iterate.active);
    if (is_affordable(self, ideal, IDEAL_SOLVES)) return ideal;
    int64_t size = phi_max(PHI_SMALLEST_BLOCK, self->block.rows.count);
    while (size < ideal && is_affordable(self, size + size / 16, OTHER_SOLVES)) size += size / 16;
    return phi_min(size, ideal);
}

phi_status phi_size_block(phi_decomposition *self, int64_t *size)
{
    *size = choose_size(self);
    if (*size <= self->block.capacity) return PHI_OK;
    self->ascent.seconds += self->block.seconds;
    phi_arena_rewind(&self->training->problem->context->scratch, self->before_block);
    return phi_block_new(self->training, &self->host, *size, &self->block);
}
