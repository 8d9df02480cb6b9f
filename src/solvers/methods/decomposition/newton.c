/* Newton's method on the block's primal, c' K c / 2 + sum cost loss(f) + b total. With a the
 * coefficients that the loss's derivatives call for, and D its curvatures, the step is
 *
 *     a - c + z,  where (K + 1 / D) z + (the step in b) = -K (a - c) on the rows with D > 0.
 *
 * The iterate need not be a feasible dual point. The end of each full step, clipped, is. */
#include "solvers/methods/decomposition/block.h"
#include "solvers/objective/line_search.h"

/* More steps solve a hard block better, where another block might have gained more. */
enum { MOST_STEPS = 100, MOST_IDLE_STEPS = 4 };

typedef struct newton {
    phi_block_problem *block;
    const phi_block_goal *goal;
    int64_t count;
    phi_subproblem start, iterate, trial; /* they share the block's targets and costs */
    double best_gain;
    phi_row_function function; /* the smooth loss, with the Lagrangian's multipliers */
    double width;              /* of the Lagrangian's quadratic part */
    double jitter;
    double *coefficients, *multipliers, *wanted, *curvatures;
    double *step, *score_step, intercept_step;
    double *product, *vector; /* the last has two columns */
} newton;

static double sum_of(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i];
    return sum;
}

static double *next_vector(double **work, int64_t count)
{
    return (*work += count) - count;
}

static phi_subproblem copy_of(const phi_subproblem *rows, double **work)
{
    const size_t bytes = (size_t)rows->count * sizeof(double);
    phi_subproblem copy = *rows;
    copy.duals = memcpy(next_vector(work, rows->count), rows->duals, bytes);
    copy.scores = memcpy(next_vector(work, rows->count), rows->scores, bytes);
    return copy;
}

static phi_status sum_slack(const phi_subproblem *part, phi_dual_sums *sums)
{
    const phi_scored_rows rows = phi_subproblem_rows(part);
    return phi_sum_slack(&rows, sums);
}

/* A loss that is at least so smooth needs no Lagrangian. */
static void set_width(newton *state, double width)
{
    const phi_loss_shape *aim = &state->goal->aim;
    state->width = width;
    state->function.loss = width > aim->smoothing && has_quadratic_dual(aim)
                               ? phi_loss_augmented(*aim, width - aim->smoothing)
                               : *aim;
}

/* One at which the steepest slope moves a dual variable by a small part of the largest, so that the
 * free ones stay free: a line search wins them back only a few at a time. */
static double first_width(const phi_subproblem *rows)
{
    const double part = 0.1;
    if (!has_quadratic_dual(&rows->loss)) return 0;
    double largest = 0;
    for (int64_t i = 0; i < rows->count; i++) largest = real_max(largest, fabs(rows->duals[i]));
    if (largest == 0) largest = phi_largest_dual(&rows->loss);
    return fmax(rows->survey.violation / largest / part, DBL_EPSILON * DBL_EPSILON);
}

static phi_status open_newton(phi_block_problem *block, const phi_block_goal *goal, newton *state)
{
    const phi_subproblem *rows = &block->copy;
    double *work = block->work;
    *state = (newton){.block = block, .goal = goal, .count = rows->count, .jitter = 1e-14};
    state->start = copy_of(rows, &work);
    state->iterate = copy_of(rows, &work);
    state->trial = copy_of(rows, &work);
    state->start.loss = state->trial.loss = goal->aim;
    double **const vectors[] = {&state->coefficients, &state->multipliers, &state->wanted,
                                &state->curvatures,   &state->step,        &state->score_step,
                                &state->product,      &state->vector};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = next_vector(&work, rows->count);
    for (int64_t i = 0; i < rows->count; i++) {
        state->coefficients[i] = rows->costs[i] * rows->duals[i];
        state->multipliers[i] = rows->duals[i];
    }
    state->function = phi_subproblem_function(rows);
    state->function.multipliers = state->multipliers;
    PHI_TRY(phi_subproblem_survey(&state->start, NULL));
    set_width(state, first_width(&state->start));
    state->best_gain = -goal->noise;
    return PHI_OK;
}

/* Set the step to a - c. *mismatch bounds how far the smooth objective can still fall. */
static phi_status linearise(newton *state, double *mismatch)
{
    phi_subproblem *iterate = &state->iterate;
    PHI_TRY(phi_subproblem_centre(iterate, &state->function, 0));
    PHI_RUN(iterate->context, row_map, &state->function, state->count, iterate->scores, NULL,
            iterate->duals, state->wanted, state->curvatures);
    for (int64_t i = 0; i < state->count; i++)
        state->step[i] = state->wanted[i] - state->coefficients[i];
    PHI_TRY(phi_block_product(state->block, state->step, state->score_step));
    *mismatch = phi_dot(state->step, state->score_step, state->count) / 2;
    return PHI_OK;
}

/* Once the smooth problem is solved about as finely as the multipliers are known, renew them. */
static phi_status renew_multipliers(newton *state, double *mismatch)
{
    /* Larger, and smaller, values renew sooner and narrow faster, and make each problem harder. */
    const double inexactness = 5, narrowing = 0.2;
    const phi_subproblem *iterate = &state->iterate;
    double moved = 0;
    for (int64_t i = 0; i < state->count; i++) {
        const double change = iterate->duals[i] - state->multipliers[i];
        moved += iterate->costs[i] * change * change;
    }
    if (!(*mismatch < inexactness * state->function.loss.tau * moved)) return PHI_OK;
    memcpy(state->multipliers, iterate->duals, (size_t)state->count * sizeof(double));
    set_width(state, narrowing * state->width);
    return linearise(state, mismatch);
}

/* List the rows with D > 0, where 1 / D is finite. */
static int64_t choose_curved(const newton *state)
{
    int64_t count = 0;
    for (int64_t i = 0; i < state->count; i++)
        if (state->curvatures[i] >= DBL_MIN) state->block->chosen[count++] = i;
    return count;
}

/* Solve for z as `sides`, with a second column for a unit step in b. */
static phi_status solve_curved(newton *state, phi_array sides, bool *solved)
{
    double *values = sides.values, *shifts = state->product;
    for (int64_t k = 0; k < sides.rows; k++) {
        const int64_t i = state->block->chosen[k];
        shifts[k] = 1 / state->curvatures[i];
        values[k] = -state->score_step[i];
        values[sides.rows + k] = -1;
    }
    if (isfinite(state->jitter))
        PHI_TRY(phi_block_solve(state->block, shifts, sides, &state->jitter));
    *solved = isfinite(state->jitter);
    return PHI_OK;
}

static phi_status complete_step(newton *state)
{
    const phi_block_problem *block = state->block;
    const bool intercept = block->copy.has_intercept;
    const int64_t count = choose_curved(state);
    const double *z = state->vector, *unit = z + count;
    bool solved = false;
    state->intercept_step = 0;
    if (count > 0) PHI_TRY(solve_curved(state, phi_host_array(z, count, 1 + intercept), &solved));
    if (!solved) return PHI_OK;
    if (intercept) {
        const double lack = block->copy.total - sum_of(state->wanted, state->count);
        state->intercept_step = (lack - sum_of(z, count)) / sum_of(unit, count);
    }
    for (int64_t k = 0; k < count; k++)
        state->step[block->chosen[k]] += z[k] + state->intercept_step * unit[k];
    PHI_TRY(phi_block_product(state->block, state->step, state->score_step));
    for (int64_t i = 0; i < state->count; i++) state->score_step[i] += state->intercept_step;
    return PHI_OK;
}

/* Share what the coefficients lack of their total among the free ones; false if they cannot. */
static bool restore_total(phi_subproblem *rows)
{
    const phi_dual_problem dual = phi_dual_of(rows);
    double lack = rows->total, size = 0, room = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        lack -= rows->costs[i] * rows->duals[i];
        size += rows->costs[i] * fabs(rows->duals[i]);
    }
    for (int64_t i = 0; i < rows->count; i++) {
        const dual_piece piece = piece_of(&dual, i, rows->duals[i]);
        const double reach = fabs((lack > 0 ? piece.high : piece.low) - rows->duals[i]) / 2;
        rows->spare[i] = is_free(&dual, i) ? fmin(reach, fabs(lack) / rows->costs[i]) : 0;
        room += rows->costs[i] * rows->spare[i];
    }
    if (room == 0 || !(room >= fabs(lack))) return fabs(lack) <= 16 * DBL_EPSILON * size;
    for (int64_t i = 0; i < rows->count; i++) rows->duals[i] += lack / room * rows->spare[i];
    return true;
}

/* Give the block the feasible point nearest to the full step, if that is the best yet. */
static phi_status try_full_step(newton *state, bool *improved, bool *reached)
{
    phi_subproblem *trial = &state->trial, *rows = &state->block->copy;
    const phi_subproblem *start = &state->start;
    const phi_dual_problem dual = phi_dual_of(trial);
    *improved = *reached = false;
    for (int64_t i = 0; i < state->count; i++) {
        const dual_piece piece = piece_of(&dual, i, state->wanted[i]);
        const double end = (state->coefficients[i] + state->step[i]) / trial->costs[i];
        trial->duals[i] = state->curvatures[i] > 0 ? real_clip(end, piece.low, piece.high)
                                                   : state->iterate.duals[i];
    }
    if (trial->has_intercept && !restore_total(trial)) return PHI_OK;
    for (int64_t i = 0; i < state->count; i++)
        state->vector[i] = trial->costs[i] * (trial->duals[i] - start->duals[i]);
    PHI_TRY(phi_block_product(state->block, state->vector, state->product));

    /* The gain is the slack taken up at the old scores, less what moving them costs. */
    phi_subproblem moved = *start;
    phi_dual_sums sums;
    moved.duals = trial->duals;
    PHI_TRY(sum_slack(&moved, &sums));
    const double gain =
        start->survey.slack - sums.slack - phi_dot(state->vector, state->product, state->count) / 2;
    if (!(gain >= state->best_gain - state->goal->noise)) return PHI_OK;
    *improved = gain > state->best_gain + state->goal->noise;
    state->best_gain = fmax(gain, state->best_gain);
    rows->intercept = state->iterate.intercept + state->intercept_step;
    for (int64_t i = 0; i < state->count; i++) {
        rows->duals[i] = trial->duals[i];
        rows->scores[i] =
            start->scores[i] + state->product[i] + (rows->intercept - start->intercept);
    }
    PHI_TRY(sum_slack(rows, &sums));
    *reached = sums.slack <= state->goal->slack;
    return PHI_OK;
}

/* A step beyond its full length multiplies the part of the coefficients that K hardly sees. Their
 * rounding must not swamp the scores. */
static double longest_step(const newton *state)
{
    const double score_error = 1e-9;
    const double size = sqrt(phi_dot(state->step, state->step, state->count));
    return fmax(score_error / (DBL_EPSILON * state->block->training->largest * size), 1);
}

/* *fall is the rate at which the objective fell at first, times the length of the step. */
static phi_status take_step(newton *state, double *fall)
{
    const double slope_accuracy = 1e-2; /* less costs probes, and saves factorisations */
    phi_subproblem *iterate = &state->iterate;
    const int64_t count = state->count;
    const double *change = state->score_step, shift = state->intercept_step;
    double slope = shift * iterate->total, curvature = 0;
    for (int64_t i = 0; i < count; i++) {
        slope += state->coefficients[i] * (change[i] - shift);
        curvature += state->step[i] * (change[i] - shift);
    }
    const phi_line line = {&state->function, phi_host_array(iterate->scores, count, 1), change,
                           slope, fmax(curvature, 0)};
    const phi_line_goal goal = {slope - phi_dot(state->wanted, change, count), 1, slope_accuracy,
                                0};
    double length = 0, loss;
    if (goal.start_slope < 0)
        PHI_TRY(phi_line_search(iterate->context, &line, goal, &length, &loss));
    length = fmin(length, longest_step(state));
    *fall = -goal.start_slope * length;
    for (int64_t i = 0; i < count; i++) {
        state->coefficients[i] += length * state->step[i];
        iterate->scores[i] += length * change[i];
    }
    iterate->intercept += length * shift;
    return PHI_OK;
}

static phi_status take_steps(newton *state)
{
    phi_block_problem *block = state->block;
    const phi_block_goal *goal = state->goal;
    double checked = block->seconds;
    for (int steps = 0, idle = 0; steps < MOST_STEPS && idle < MOST_IDLE_STEPS; steps++) {
        double mismatch, fall;
        bool improved, reached;
        PHI_TRY(phi_block_checkpoint(block, &checked));
        PHI_TRY(linearise(state, &mismatch));
        if (steps > 0 && state->function.loss.tau > 0) PHI_TRY(renew_multipliers(state, &mismatch));
        if (!isfinite(mismatch)) break;
        PHI_TRY(complete_step(state));
        PHI_TRY(try_full_step(state, &improved, &reached));
        if (reached) break;
        PHI_TRY(take_step(state, &fall));
        idle = improved || fall > goal->noise ? 0 : idle + 1;
    }
    return PHI_OK;
}

phi_status phi_improve_by_newton(phi_block_problem *block, const phi_block_goal *goal)
{
    phi_subproblem *copy = &block->copy;
    newton state;
    PHI_TRY(phi_subproblem_copy(block->rows.context, &block->rows, copy));
    PHI_TRY(open_newton(block, goal, &state));
    PHI_TRY(take_steps(&state));
    PHI_TRY(phi_subproblem_settle(copy, 1.0 / 16, goal->slack, NULL));
    return phi_subproblem_copy(block->rows.context, copy, &block->rows);
}
