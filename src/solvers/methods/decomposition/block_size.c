/* A larger block takes fewer steps, but its tile and its factorisations cost more. */
#include "solvers/methods/decomposition/decomposition.h"

/* Bounds on the rows of a block beyond the free ones. Up to the second, a block is always cheap. */
enum { FEWEST_ROWS = 128, MOST_ROWS = 1024 };
/* Their tile may cost this many choices of a working set, which stand for a step's other work. */
static const double TILE_CHOICES = 4;
/* A block may grow once the work so far would have paid for it so many times. The ideal block is
 * worth its cost much sooner than one that is merely larger. */
static const double IDEAL_PAYMENTS = 2, OTHER_PAYMENTS = 32;

int64_t phi_usual_block(const phi_training *training)
{
    const phi_problem *problem = training->problem;
    if (!has_quadratic_dual(&problem->loss)) return MOST_ROWS;
    const double choice =
        phi_algebra_price(problem, PHI_OP_WORKING_SET, PHI_F64, training->size, 1, 0).seconds;
    int64_t rows = MOST_ROWS;
    while (rows > FEWEST_ROWS && phi_tile_seconds(training, rows) > TILE_CHOICES * choice)
        rows -= rows / 8;
    return rows;
}

int64_t phi_ideal_block(const phi_ascent *ascent)
{
    const int64_t free_count = (int64_t)ascent->active.survey.free_count;
    const int64_t size = free_count + phi_max(ascent->usual_rows, free_count / 2);
    /* A block of all the rows keeps its tile for every step and output. */
    const bool whole = ascent->active.count == ascent->all.count && 2 * size > ascent->all.count;
    return whole ? ascent->all.count : phi_min(ascent->active.count, size);
}

typedef struct trial_blocks {
    const phi_decomposition *self;
    int count;
    int64_t capacity;
} trial_blocks;

static phi_status allocate_trial(void *state)
{
    const trial_blocks *trial = state;
    phi_worker unused[PHI_MOST_KERNEL_OUTPUTS];
    for (int i = 0; i < trial->count; i++) unused[i].own = NULL;
    return phi_equip_workers(trial->self, unused, trial->count, trial->capacity);
}

static bool has_blocks(const phi_decomposition *self, int count, int64_t capacity)
{
    return count <= self->blocks && capacity <= self->workers->block.capacity &&
           (count == 1 || self->blocks_read == phi_matrix_is_read(self->training));
}

/* Whether so many blocks fit in place of the present ones. */
static phi_status check_room(const phi_decomposition *self, int count, int64_t capacity, bool *fit)
{
    const phi_problem *problem = self->training->problem;
    const phi_backend *backend = &problem->context->backend;
    double bytes;
    *fit = has_blocks(self, count, capacity);
    if (*fit) return PHI_OK;
    PHI_TRY(phi_count_bytes_of(problem, allocate_trial, &(trial_blocks){self, count, capacity},
                               &bytes));
    const double scratch =
        (double)phi_scratch_limit(backend) + count * phi_block_workspace(problem, capacity);
    /* Several leave as much again, since each thread has its own scratch space. */
    *fit = (count > 1 ? 2 : 1) * (bytes + scratch) - self->block_bytes <=
           (double)phi_memory_left(backend);
    return PHI_OK;
}

/* The size that time allows. Where pair steps are enough, a block costs little but its tile. */
static int64_t affordable_size(const phi_training *training, const phi_ascent *ascent)
{
    const phi_context *context = training->problem->context;
    const int64_t ideal = phi_ideal_block(ascent);
    const double seconds = ascent->pairs_sufficed
                               ? phi_tile_seconds(training, ideal) / training->outputs
                               : phi_block_solve_seconds(context, ideal);
    if (IDEAL_PAYMENTS * seconds <= ascent->seconds) return ideal;
    int64_t size = phi_max(MOST_ROWS, ascent->block_rows);
    while (size < ideal &&
           OTHER_PAYMENTS * phi_block_solve_seconds(context, size + size / 16) <= ascent->seconds)
        size += size / 16;
    return phi_min(size, ideal);
}

/* Lower *capacity until one block fits. The smallest was counted before the fit began. */
static phi_status fit_in_memory(const phi_decomposition *self, int64_t *capacity)
{
    const int64_t least = phi_max(PHI_SMALLEST_BLOCK, self->workers->block.capacity);
    for (bool fits; *capacity > least; *capacity = phi_max(*capacity - *capacity / 16, least)) {
        PHI_TRY(check_room(self, 1, *capacity, &fits));
        if (fits) break;
    }
    return PHI_OK;
}

/* Each allocation makes a GPU wait, so there a block gets room to grow. */
static phi_status add_headroom(const phi_decomposition *self, int64_t *capacity)
{
    const phi_training *training = self->training;
    const int64_t roomy = phi_min(*capacity + MOST_ROWS, training->size);
    bool fits = false;
    if (training->problem->context->backend.traits.memory == PHI_MEMORY_DEVICE)
        PHI_TRY(check_room(self, 1, roomy, &fits));
    if (fits) *capacity = roomy;
    return PHI_OK;
}

phi_status phi_size_blocks(phi_decomposition *self, int *workers)
{
    const phi_training *training = self->training;
    phi_context *context = training->problem->context;
    int64_t outputs = 0, capacity = 0;
    double seconds = 0;
    for (phi_ascent *ascent = self->ascents; ascent < self->ascents + self->count; ascent++) {
        if (ascent->phase != PHI_ASCENT_IN_ROUND) continue;
        const int64_t size = ascent->block_rows = affordable_size(training, ascent);
        outputs++;
        capacity = phi_max(capacity, size);
        seconds += ascent->has_long_blocks
                       ? INFINITY
                       : phi_product_seconds(training, ascent->active.count, size, PHI_F64);
    }
    /* A long step must let the caller cancel, and its products fill the threads anyway. */
    *workers = seconds < 2 * PHI_CHECKPOINT_SECONDS ? phi_useful_workers(self, outputs) : 1;
    bool fit = false;
    if (*workers > 1) PHI_TRY(check_room(self, *workers, capacity, &fit));
    if (!fit) {
        *workers = 1;
        PHI_TRY(fit_in_memory(self, &capacity));
    }
    for (phi_ascent *ascent = self->ascents; ascent < self->ascents + self->count; ascent++)
        ascent->block_rows = phi_min(ascent->block_rows, capacity);
    if (has_blocks(self, *workers, capacity)) return PHI_OK;
    PHI_TRY(add_headroom(self, &capacity));
    phi_arena_rewind(&context->scratch, self->before_blocks);
    const int64_t used = context->backend.memory_used;
    PHI_TRY(phi_equip_workers(self, self->workers, *workers, capacity));
    self->blocks = *workers;
    self->block_bytes = (double)(context->backend.memory_used - used);
    self->blocks_read = phi_matrix_is_read(training);
    return PHI_OK;
}
