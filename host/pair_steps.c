/* Sequential minimal optimisation (SMO) on a working set, on one thread. A step raises one dual
 * variable and lowers another, chosen by second-order selection (Fan, Chen and Lin 2005):
 *
 *     i = argmax rising_i,  j = argmax (rising_i + falling_j)^2 / (Q_ii + Q_jj - 2 Q_ij)
 *
 * Here rising and falling are the dual's slopes in each direction, and Q is minus its Hessian. */
#include "core/scalar_dual.h"
#include "host/host.h"

/* A search tests a batch of rows against the best so far with SIMD, and rescans it only if it may
 * hold a better row. Larger batches branch less, but are rescanned more. */
enum { BATCH = 32 };

/* The row with the largest slope in this direction. */
static int64_t most_violating_row(const pair_state *state, double direction, double *slope)
{
    const double *offsets = direction > 0 ? state->rising : state->falling;
    const double *scores = state->rows.scores;
    double steepest = -HUGE_VAL;
    int64_t best = 0;
    for (int64_t first = 0; first < state->rows.count; first += BATCH) {
        const int64_t end = phi_min(first + BATCH, state->rows.count);
        uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
        for (int64_t i = first; i < end; i++)
            signs |= real_bits(steepest - (offsets[i] - direction * scores[i]));
        for (int64_t i = first; (signs >> 63) && i < end; i++) {
            const double own = offsets[i] - direction * scores[i];
            if (own > steepest) best = i;
            steepest = real_max(steepest, own);
        }
    }
    *slope = steepest;
    return best;
}

/* The j of the equation above, ignoring its bounds; or -1. */
static int64_t second_order_partner(const pair_state *state, int64_t i, double slope)
{
    const double *falling = state->falling, *scores = state->rows.scores;
    const double *diagonal = state->diagonal, *column = kernel_column(state, i);
    const double own = diagonal[i];
    double best_gain = 0;
    int64_t best = -1;
    for (int64_t first = 0; first < state->rows.count; first += BATCH) {
        const int64_t end = phi_min(first + BATCH, state->rows.count);
        uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
        for (int64_t j = first; j < end; j++) {
            const double joint = slope + falling[j] + scores[j];
            signs |=
                real_bits(best_gain * (own + diagonal[j] - 2 * column[j]) - joint * fabs(joint));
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

static void update_scores(const pair_state *state, pair_step step)
{
    const double *first = kernel_column(state, step.first);
    const double *second = kernel_column(state, step.second);
    const int64_t count = state->rows.count;
    double *scores = state->rows.scores;
#pragma omp simd
    for (int64_t k = 0; k < count; k++)
        scores[k] += step.first_change * first[k] + step.second_change * second[k];
}

/* Both kinds of step return false if no variable can improve the dual. */
static bool step_pair(const pair_state *state)
{
    double slope;
    const int64_t i = most_violating_row(state, 1, &slope),
                  j = second_order_partner(state, i, slope);
    if (j >= 0) update_scores(state, move_pair(state, i, j));
    return j >= 0;
}

static bool step_single(const pair_state *state)
{
    double rising, falling;
    const int64_t riser = most_violating_row(state, 1, &rising);
    const int64_t faller = most_violating_row(state, -1, &falling);
    if (!(fmax(rising, falling) > 0)) return false;
    update_scores(state, move_alone(state, rising > falling ? riser : faller));
    return true;
}

/* Bisect for the intercept that minimises the duality gap, add it to the scores, and return it.
 * `cached` has the unsmoothed loss, and a direction of ones. */
static double fit_intercept(const phi_simd *simd, const pair_state *state,
                            const phi_cached_rows *cached)
{
    const phi_dual_problem *rows = &state->rows;
    double rising, falling;
    most_violating_row(state, 1, &rising);
    most_violating_row(state, -1, &falling);
    dual_piece range = shift_range(rising, falling);
    const double total = simd->dot(rows->costs, rows->duals, rows->count);
    for (int probe = 0; probe < INTERCEPT_PROBES; probe++) {
        const double middle = (range.low + range.high) / 2;
        *(total + simd->probe(cached, middle).slope < 0 ? &range.low : &range.high) = middle;
    }
    const double shift = (range.low + range.high) / 2;
    for (int64_t i = 0; i < rows->count; i++) rows->scores[i] += shift;
    return shift;
}

phi_status phi_host_pair_steps(phi_backend *backend, const phi_dual_problem *problem,
                               phi_array kernel, const phi_pair_goal *goal, double *workspace,
                               phi_pair_result *result)
{
    const phi_simd *simd = phi_host_simd(backend, PHI_F64);
    const int64_t count = problem->count;
    pair_state state = {*problem,  kernel.values,     kernel.column_step,
                        workspace, workspace + count, workspace + 2 * count};
    state.rows.loss = goal->aim;
    const phi_row_function function = phi_dual_function(problem);
    double *ones = workspace + 3 * count;
    const phi_cached_rows cached = {.function = &function,
                                    .scores = problem->scores,
                                    .direction = ones,
                                    .given = problem->duals,
                                    .end = count};
    *result = (phi_pair_result){.stuck = count == 0};
    for (int64_t i = 0; i < count; i++) {
        open_pair_row(&state, i);
        ones[i] = 1;
    }
    for (int64_t run = 0; run < goal->runs && !result->stuck; run++) {
        for (int k = 0; k < PHI_PAIR_RUN && !result->stuck; k++) {
            result->stuck = !(problem->has_intercept ? step_pair(&state) : step_single(&state));
            result->steps += !result->stuck;
        }
        if (problem->has_intercept) result->shift += fit_intercept(simd, &state, &cached);
        result->slack = simd->dual_sums(&cached, 1, 1).slack;
        if (!(result->slack > goal->slack)) break;
    }
    return PHI_OK;
}
