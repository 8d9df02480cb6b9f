/* Pair steps are cheap, and enough where the kernel matrix is well conditioned or the goal loose.
 */
#include "solvers/methods/decomposition/block.h"

/* About what Newton's method needs: dense algebra, and passes over the block's scores on the host,
 * most of them in line searches. */
static double newton_seconds(const phi_block_problem *block)
{
    const double solves = 4, products = 32, host_passes = 1024;
    const phi_subproblem *rows = &block->rows;
    const int64_t curved = ((int64_t)rows->survey.free_count + rows->count) / 2;
    return solves * phi_block_solve_seconds(rows->context, curved) +
           products * phi_block_product_seconds(rows->context, rows->count) +
           host_passes * phi_subproblem_seconds(&block->copy, PHI_OP_LINE_PROBE, rows->count, 1);
}

/* Take steps for at most about so long. */
static phi_status take_steps(phi_block_problem *block, const phi_block_goal *goal, double seconds,
                             phi_pair_result *result)
{
    phi_subproblem *rows = &block->rows;
    const phi_dual_problem dual = phi_dual_of(rows);
    const double run_seconds = phi_subproblem_seconds(rows, PHI_OP_PAIR_STEPS, rows->count, 1);
    const phi_pair_goal limits = {goal->aim, goal->slack, 1 + (int64_t)(seconds / run_seconds)};
    PHI_RUN(rows->context, pair_steps, &dual, block->kernel, &limits, block->vectors, result);
    block->seconds += run_seconds * ceil((double)result->steps / PHI_PAIR_RUN);
    rows->intercept += result->shift;
    return phi_subproblem_survey(rows, NULL);
}

phi_status phi_improve_by_pairs(phi_block_problem *block, const phi_block_goal *goal, bool *reached)
{
    const double started = block->seconds;
    double checked = started, left = newton_seconds(block);
    phi_pair_result result;
    do {
        PHI_TRY(take_steps(block, goal, fmin(left, PHI_CHECKPOINT_SECONDS), &result));
        PHI_TRY(phi_block_checkpoint(block, &checked));
        left = newton_seconds(block) - (block->seconds - started);
    } while (result.slack > goal->slack && !result.stuck && left > 0);
    *reached = result.slack <= goal->slack;
    return PHI_OK;
}
