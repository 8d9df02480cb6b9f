/* Checks of the operations on the dual problem of dual.h. */
#include "check/checks.h"

enum { ROWS = 1100, BLOCK_ROWS = 130 };

/* The duals are those of other scores, so they are feasible and leave some slack. */
static phi_dual_problem draw_problem(phi_trial *trial, phi_loss loss, int64_t count)
{
    trial->input = phi_loss_name(loss);
    const phi_dual_problem problem = {.loss = phi_loss_shape_of(loss, 1),
                                      .has_intercept = true,
                                      .count = count,
                                      .targets = (double *)phi_trial_labels(trial, count),
                                      .costs = phi_trial_between(trial, count, 1, 0.5, 2).values,
                                      .duals = phi_trial_array(trial, PHI_F64, count, 1).values,
                                      .scores = phi_trial_between(trial, count, 1, -3, 3).values};
    const phi_row_function function = {
        .loss = problem.loss, .targets = problem.targets, .positive = 1};
    const double *other_scores = phi_trial_between(trial, count, 1, -3, 3).values;
    TRIAL_RUN(trial, row_map, &function, count, other_scores, NULL, problem.duals, NULL, NULL);
    return problem;
}

static const phi_loss losses[] = {PHI_LOSS_HINGE, PHI_LOSS_HUBER, PHI_LOSS_LOGISTIC};
enum { LOSSES = sizeof losses / sizeof *losses };

static void check_dual_survey(phi_trial *trial)
{
    for (int i = 0; i < LOSSES; i++) {
        const phi_dual_problem problem = draw_problem(trial, losses[i], ROWS);
        const phi_array slopes = phi_trial_array(trial, PHI_F64, ROWS, 1);
        phi_dual_survey found = {0};
        TRIAL_RUN(trial, dual_survey, &problem, slopes.values, &found);
        const double numbers[] = {found.slack,        found.total,         found.size,
                                  found.free_count,   found.support_count, found.violation,
                                  found.largest_score};
        phi_trial_show_numbers(trial, numbers, sizeof numbers / sizeof *numbers,
                               phi_trial_bound(PHI_F64));
        phi_trial_show(trial, slopes, phi_trial_bound(PHI_F64));
    }
}

/* The working set is compared through the scores of its rows. */
static void check_working_set(phi_trial *trial)
{
    enum { SIZE = ROWS / 2 };
    for (int i = 0; i < LOSSES; i++) {
        const phi_dual_problem problem = draw_problem(trial, losses[i], ROWS);
        int64_t *list = (int64_t *)phi_trial_list(trial, SIZE, ROWS);
        void *room = phi_trial_array(trial, PHI_F32, ROWS, 1).values;
        const phi_array taken = phi_trial_array(trial, PHI_F64, SIZE, 1);
        TRIAL_RUN(trial, working_set, &problem, SIZE, losses[i] == PHI_LOSS_HUBER, 1, room, list);
        TRIAL_RUN(trial, take, taken, phi_vector(trial->context, problem.scores, ROWS), list);
        phi_trial_show(trial, taken, 0);
    }
}

/* Backends may take different steps, but this dual has one maximum, which both come close to. */
static void check_pair_steps(phi_trial *trial)
{
    enum { RANK = 4, RUNS = 6 };
    const double closeness = 1e-6;
    const phi_dual_problem problem = draw_problem(trial, PHI_LOSS_HUBER, BLOCK_ROWS);
    const phi_array root = phi_trial_between(trial, BLOCK_ROWS, RANK, -0.1, 0.1);
    const phi_array kernel = phi_trial_array(trial, PHI_F64, BLOCK_ROWS, BLOCK_ROWS);
    double *room = phi_trial_array(trial, PHI_F64, BLOCK_ROWS, PHI_PAIR_VECTORS).values;
    const phi_pair_goal goal = {problem.loss, -1, RUNS};
    phi_pair_result result;
    TRIAL_RUN(trial, gemm, kernel, 1, root, phi_transposed(root), 0);
    TRIAL_RUN(trial, pair_steps, &problem, kernel, &goal, room, &result);
    phi_trial_show(trial, phi_vector(trial->context, problem.duals, BLOCK_ROWS), closeness);
    phi_trial_show(trial, phi_vector(trial->context, problem.scores, BLOCK_ROWS), closeness);
}

const phi_check phi_dual_checks[] = {
    PHI_CHECK_OF(dual_survey), PHI_CHECK_OF(working_set), PHI_CHECK_OF(pair_steps), {0}};
