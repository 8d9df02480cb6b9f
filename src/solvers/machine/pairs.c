/* Sequential minimal optimisation with second-order selection (Fan, Chen and Lin 2005). Its steps
 * are cheap, and enough where the kernel matrix is well conditioned or the goal is loose. */
#include "core/scalar_math.h"
#include "solvers/machine/methods.h"

#include <float.h>

/* Nominal: the host's time for one row of a step, and the work that Newton's method needs. */
static const double seconds_per_row = 2e-9, newton_solves = 4, newton_products = 32;

typedef struct pairs {
    phi_subproblem rows; /* the block's, with the loss aimed at */
    const double *kernel;
    /* A row's slopes are rising - score and falling + score. */
    double *rising, *falling;
    double *diagonal; /* of the dual's Hessian */
} pairs;

/* A search screens a run of rows by the sign bits of their shortfalls from the best so far, which
 * takes no branch, and looks closely only at a run that may hold a better. */
enum { RUN = 32 };

static inline uint64_t bits_of(double value)
{
    const union {
        double real;
        uint64_t bits;
    } both = {value};
    return both.bits;
}

static void set_offsets(const pairs *state, int64_t i)
{
    const phi_slopes slopes = phi_dual_slopes(&state->rows, i);
    state->rising[i] = slopes.rising + state->rows.scores[i];
    state->falling[i] = slopes.falling - state->rows.scores[i];
}

static const double *column_of(const pairs *state, int64_t i)
{
    return state->kernel + i * state->rows.count;
}

/* The row that gains fastest as it moves in this direction. */
static int64_t steepest_row(const pairs *state, double direction, double *slope)
{
    const double *offsets = direction > 0 ? state->rising : state->falling;
    const double *scores = state->rows.scores;
    double steepest = -HUGE_VAL;
    int64_t best = 0;
    for (int64_t first = 0; first < state->rows.count; first += RUN) {
        const int64_t end = phi_min(first + RUN, state->rows.count);
        uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
        for (int64_t i = first; i < end; i++)
            signs |= bits_of(steepest - (offsets[i] - direction * scores[i]));
        for (int64_t i = first; (signs >> 63) && i < end; i++) {
            const double own = offsets[i] - direction * scores[i];
            if (own > steepest) best = i;
            steepest = real_max(steepest, own);
        }
    }
    *slope = steepest;
    return best;
}

static inline double pair_curvature(const pairs *state, int64_t i, int64_t j)
{
    const double sum = state->diagonal[i] + state->diagonal[j];
    return real_max(sum - 2 * column_of(state, i)[j], DBL_EPSILON * sum + DBL_MIN);
}

/* The row whose fall gains the most beside the rise of row i, bounds aside; or -1. */
static int64_t best_partner(const pairs *state, int64_t i, double slope)
{
    const double *falling = state->falling, *scores = state->rows.scores;
    const double *diagonal = state->diagonal, *column = column_of(state, i), own = diagonal[i];
    double best_gain = 0;
    int64_t best = -1;
    for (int64_t first = 0; first < state->rows.count; first += RUN) {
        const int64_t end = phi_min(first + RUN, state->rows.count);
        uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
        for (int64_t j = first; j < end; j++) {
            const double joint = slope + falling[j] + scores[j];
            signs |= bits_of(best_gain * (own + diagonal[j] - 2 * column[j]) - joint * fabs(joint));
        }
        for (int64_t j = first; (signs >> 63) && j < end; j++) {
            const double joint = slope + falling[j] + scores[j];
            const double square = joint * fabs(joint), curvature = pair_curvature(state, i, j);
            if (square > best_gain * curvature && j != i) {
                best_gain = square / curvature;
                best = j;
            }
        }
    }
    return best;
}

/* Where a dual variable must stop as it moves in this direction. */
static double limit_of(const phi_subproblem *rows, int64_t i, double direction)
{
    const phi_piece piece =
        phi_dual_piece(rows, i, rows->duals[i] == 0 ? direction : rows->duals[i]);
    return direction > 0 ? piece.high : piece.low;
}

static double room_of(const phi_subproblem *rows, int64_t i, double direction)
{
    return rows->costs[i] * fabs(limit_of(rows, i, direction) - rows->duals[i]);
}

/* Move a coefficient by `length`; one that reaches its limit lands on it exactly. */
static void move(const phi_subproblem *rows, int64_t i, double direction, double length)
{
    const double limit = limit_of(rows, i, direction);
    const double moved = rows->duals[i] + direction * length / rows->costs[i];
    const bool stops = length >= room_of(rows, i, direction) || direction * (moved - limit) > 0;
    rows->duals[i] = stops ? limit : moved;
}

/* Follow a change of coefficient i, and one of coefficient j. */
static void follow(const pairs *state, int64_t i, double first_change, int64_t j,
                   double second_change)
{
    const double *first = column_of(state, i), *second = column_of(state, j);
    const int64_t count = state->rows.count;
    double *scores = state->rows.scores;
#pragma omp simd
    for (int64_t k = 0; k < count; k++)
        scores[k] += first_change * first[k] + second_change * second[k];
    set_offsets(state, i);
    set_offsets(state, j);
}

/* Each kind of step gives false if there is nothing to gain. */
static bool step_pair(const pairs *state)
{
    double slope;
    const int64_t i = steepest_row(state, 1, &slope), j = best_partner(state, i, slope);
    if (j < 0) return false;
    slope += state->falling[j] + state->rows.scores[j];
    const double length = fmin(slope / pair_curvature(state, i, j),
                               fmin(room_of(&state->rows, i, 1), room_of(&state->rows, j, -1)));
    move(&state->rows, i, 1, length);
    move(&state->rows, j, -1, length);
    follow(state, i, length, j, -length);
    return true;
}

static bool step_alone(const pairs *state)
{
    double rising, falling;
    const int64_t riser = steepest_row(state, 1, &rising);
    const int64_t faller = steepest_row(state, -1, &falling);
    const int64_t i = rising > falling ? riser : faller;
    const double direction = rising > falling ? 1 : -1, slope = fmax(rising, falling);
    if (!(slope > 0)) return false;
    const double length = fmin(slope / state->diagonal[i], room_of(&state->rows, i, direction));
    move(&state->rows, i, direction, length);
    follow(state, i, direction * length, i, 0);
    return true;
}

/* The whole kernel matrix on the host: in place, or in the scratch arena. */
static phi_status open_pairs(phi_block_problem *block, const phi_block_goal *goal, pairs *state)
{
    phi_context *context = block->training->problem->context;
    const phi_subproblem *rows = &block->rows;
    *state = (pairs){*rows, block->kernel.values, block->work[0], block->work[1], block->work[2]};
    state->rows.loss = goal->aim;
    if (block->kernel.memory != PHI_MEMORY_HOST) {
        double *copy = NULL;
        PHI_TRY(PHI_NEW_HOST(context, rows->count * rows->count, &copy));
        PHI_TRY(phi_download(context, copy, block->kernel));
        state->kernel = copy;
    }
    for (int64_t i = 0; i < rows->count; i++) {
        state->diagonal[i] = column_of(state, i)[i] + rows->loss.smoothing / rows->costs[i];
        set_offsets(state, i);
    }
    return PHI_OK;
}

static double newton_seconds(const phi_block_problem *block)
{
    const phi_backend *backend = &block->training->problem->context->backend;
    const int64_t count = block->rows.count;
    int64_t free_count = 0;
    for (int64_t i = 0; i < count; i++) free_count += phi_is_free(&block->rows, i);
    return newton_solves * phi_block_solve_seconds(backend, (free_count + count) / 2) +
           newton_products * phi_block_product_seconds(backend, count);
}

static phi_status take_steps(phi_block_problem *block, const pairs *state,
                             const phi_block_goal *goal, bool *reached)
{
    enum { STEPS_BETWEEN_CHECKS = 128 };
    phi_subproblem *rows = &block->rows;
    const phi_row_function function = phi_subproblem_function(rows);
    const double started = block->seconds;
    double told = started;
    bool gains = true;
    do {
        for (int k = 0; k < STEPS_BETWEEN_CHECKS && gains; k++)
            gains = rows->has_intercept ? step_pair(state) : step_alone(state);
        block->seconds += STEPS_BETWEEN_CHECKS * seconds_per_row * (double)rows->count;
        phi_dual_sums sums;
        PHI_TRY(phi_subproblem_centre(rows, &function, goal->slack / 16));
        PHI_TRY(phi_subproblem_sums(rows, &sums));
        PHI_TRY(phi_block_pulse(block, goal, &told));
        *reached = sums.slack <= goal->slack;
    } while (gains && !*reached && block->seconds - started < newton_seconds(block) &&
             !block->training->problem->watch->cancelled);
    return PHI_OK;
}

phi_status phi_improve_by_pairs(phi_block_problem *block, const phi_block_goal *goal, bool *reached)
{
    phi_arena *scratch = &block->training->problem->context->scratch;
    const phi_arena_block *mark = scratch->newest;
    const double cells = (double)block->rows.count * (double)block->rows.count;
    *reached = false;
    /* A fast device may finish before the host has fetched the matrix and read it once. */
    if (block->kernel.memory != PHI_MEMORY_HOST &&
        newton_seconds(block) < 2 * seconds_per_row * cells)
        return PHI_OK;
    pairs state;
    PHI_TRY(open_pairs(block, goal, &state));
    PHI_TRY(take_steps(block, &state, goal, reached));
    phi_arena_rewind(scratch, mark);
    return PHI_OK;
}
