/* Sequential minimal optimisation (SMO) on a working set, on one thread. A step raises one dual
 * variable and lowers another, chosen by second-order selection (Fan, Chen and Lin 2005):
 *
 *     i = argmax rising_i,  j = argmax (rising_i + falling_j)^2 / (Q_ii + Q_jj - 2 Q_ij)
 *
 * Here rising and falling are the dual's slopes in each direction, and Q is minus its Hessian. */
#include "core/scalar_dual.h"
#include "host/host.h"

/* A row that would move, and its slope; with no row, -1 and minus infinity. */
typedef struct candidate {
    int64_t row;
    double slope;
} candidate;

static const pair_step NO_STEP = {0};

/* Bring the scores up to date with a step, and find the largest slope in this direction. */
static candidate most_violating(const phi_simd *simd, const pair_state *state, pair_step step,
                                double direction)
{
    const phi_slope_search search = {
        .count = state->rows.count,
        .scores = state->rows.scores,
        .columns = {kernel_column(state, step.first), kernel_column(state, step.second)},
        .offsets = direction > 0 ? state->rising : state->falling,
        .changes = {step.first_change, step.second_change},
        .direction = direction};
    const int64_t row = simd->steepest(search);
    return (candidate){row,
                       row < 0 ? -HUGE_VAL : search.offsets[row] - direction * search.scores[row]};
}

/* The j of the equation above, ignoring its bounds; or -1. */
static int64_t second_order_partner(const phi_simd *simd, const pair_state *state, candidate riser)
{
    if (riser.row < 0) return -1;
    /* Rounding could make the row seem its own best partner. */
    const double own = state->falling[riser.row];
    state->falling[riser.row] = -HUGE_VAL;
    const int64_t partner =
        simd->partner((phi_partner_search){.count = state->rows.count,
                                           .scores = state->rows.scores,
                                           .falling = state->falling,
                                           .diagonal = state->diagonal,
                                           .column = kernel_column(state, riser.row),
                                           .slope = riser.slope,
                                           .own_diagonal = state->diagonal[riser.row]});
    state->falling[riser.row] = own;
    return partner;
}

/* Both kinds of run give their steps, which are fewer than PHI_PAIR_RUN if no variable can improve
 * the dual. */
static int run_of_pairs(const phi_simd *simd, const pair_state *state)
{
    candidate riser = most_violating(simd, state, NO_STEP, 1);
    for (int steps = 0; steps < PHI_PAIR_RUN; steps++) {
        const int64_t partner = second_order_partner(simd, state, riser);
        if (partner < 0) return steps;
        riser = most_violating(simd, state, move_pair(state, riser.row, partner), 1);
    }
    return PHI_PAIR_RUN;
}

static int run_of_singles(const phi_simd *simd, const pair_state *state)
{
    candidate riser = most_violating(simd, state, NO_STEP, 1);
    for (int steps = 0; steps < PHI_PAIR_RUN; steps++) {
        const candidate faller = most_violating(simd, state, NO_STEP, -1);
        const candidate best = riser.slope > faller.slope ? riser : faller;
        if (!(best.slope > 0)) return steps;
        riser = most_violating(simd, state, move_alone(state, best.row), 1);
    }
    return PHI_PAIR_RUN;
}

/* Bisect for the intercept that minimises the duality gap, add it to the scores, and return it.
 * `cached` has the unsmoothed loss, and a direction of ones. */
static double fit_intercept(const phi_simd *simd, const pair_state *state,
                            const phi_cached_rows *cached)
{
    const phi_dual_problem *rows = &state->rows;
    dual_piece range = shift_range(most_violating(simd, state, NO_STEP, 1).slope,
                                   most_violating(simd, state, NO_STEP, -1).slope);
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
        const int steps =
            problem->has_intercept ? run_of_pairs(simd, &state) : run_of_singles(simd, &state);
        result->stuck = steps < PHI_PAIR_RUN;
        result->steps += steps;
        if (problem->has_intercept) result->shift += fit_intercept(simd, &state, &cached);
        result->slack = simd->dual_sums(&cached, 1, 1).slack;
        if (!(result->slack > goal->slack)) break;
    }
    return PHI_OK;
}
