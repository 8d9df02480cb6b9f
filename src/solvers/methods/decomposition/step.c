/* One step of the decomposition: choose a block, solve it, and bring the awake rows up to date. */
#include "solvers/methods/decomposition/decomposition.h"
#include "solvers/methods/decomposition/methods.h"

static const double usual_reduction = 0.1; /* the share of its slack that a block leaves */

/* A free row's score lands a little to the side of its kink where the loss is 0: at a large C, the
 * rounding on the other side would outweigh the tolerance. That costs a quarter of it. */
static phi_loss_shape aim_of(const phi_machine *machine)
{
    const double coefficient_sizes = machine->asleep_size + machine->awake.survey.size;
    phi_loss_shape aim = machine->all.loss;
    if (aim.form != PHI_FORM_KINKED || !(coefficient_sizes > 0)) return aim;
    const double inset = fmin(phi_machine_allowance(machine), machine->slack + machine->hidden) /
                         4 / coefficient_sizes;
    if (aim.margin)
        aim.kink += inset;
    else
        aim.epsilon -= fmin(inset, aim.epsilon / 2);
    return aim;
}

static phi_status solve_block(phi_machine *machine)
{
    phi_block_problem *block = &machine->block;
    const double slack = block->rows.survey.slack;
    const phi_report running = phi_running_report(machine);
    const phi_block_goal goal = {.slack = fmax(usual_reduction * machine->finesse * slack,
                                               fmin(phi_machine_allowance(machine), slack) / 2),
                                 .noise = PHI_OBJECTIVE_NOISE *
                                          (fmax(machine->dual_objective, 0) + slack),
                                 .aim = aim_of(machine),
                                 .output = machine->output,
                                 .report = &running};
    bool reached = false;
    if (has_quadratic_dual(&goal.aim)) PHI_TRY(phi_improve_by_pairs(block, &goal, &reached));
    return reached ? PHI_OK : phi_improve_by_newton(block, &goal);
}

/* The share of the block's step to take. Its scores may throw a row outside the block so far that
 * an exponential overflows; any share of it still gains. */
static phi_status find_safe_share(phi_machine *machine, double *share)
{
    const double worst_margin = -20;
    const phi_subproblem *awake = &machine->awake;
    *share = 1;
    if (awake->loss.form != PHI_FORM_EXPONENTIAL) return PHI_OK;
    double *scores = machine->host_changes, *changes = machine->host_products;
    PHI_TRY(phi_download(awake->context, scores, phi_for_rows(awake, awake->scores)));
    PHI_TRY(phi_download(awake->context, changes, phi_for_rows(awake, machine->products)));
    for (int64_t i = 0; i < awake->count; i++) {
        const double y = machine->all.targets[i]; /* no row of this loss sleeps */
        const double room = fmax(y * scores[i] - worst_margin, 1), fall = -y * changes[i];
        if (*share * fall > room) *share = room / fall;
    }
    return PHI_OK;
}

/* Bring the block's duals to the awake rows, whose scores and dual objective follow. */
static phi_status apply_block(phi_machine *machine, double *gain)
{
    phi_subproblem *awake = &machine->awake;
    phi_context *context = awake->context;
    const phi_block_problem *block = &machine->block;
    const phi_subproblem *rows = &block->rows;
    const phi_array duals = phi_for_rows(rows, rows->duals);
    const phi_array scores = phi_for_rows(awake, awake->scores);
    double curvature, share;
    PHI_TRY(phi_machine_find_changes(machine, &curvature));
    PHI_TRY(find_safe_share(machine, &share));
    if (share < 1)
        PHI_RUN(context, combine, duals, share, duals, 1 - share,
                phi_for_rows(rows, block->start.duals));
    PHI_RUN(context, scatter, phi_for_rows(awake, awake->duals), duals, block->places);
    PHI_RUN(context, scatter, machine->duals, duals, rows->positions);
    PHI_RUN(context, combine, scores, 1, scores, share, phi_for_rows(awake, machine->products));
    awake->intercept += share * (rows->intercept - awake->intercept);

    /* The gain is the slack taken up at the old scores, less what moving them costs. */
    phi_subproblem moved = block->start;
    moved.duals = rows->duals;
    PHI_TRY(phi_subproblem_survey(&moved, NULL));
    *gain = block->start.survey.slack - moved.survey.slack - share * share * curvature / 2;
    machine->dual_objective += *gain;
    return PHI_OK;
}

/* The intercept is found only as finely as the slack that it leaves deserves. */
phi_status phi_machine_measure_awake(phi_machine *machine)
{
    const double share = 1.0 / 32, probes = 8;
    phi_subproblem *awake = &machine->awake;
    PHI_TRY(phi_subproblem_settle(awake, share, phi_machine_allowance(machine), machine->products));
    machine->all.intercept = awake->intercept;
    machine->slack = awake->survey.slack;
    machine->seconds += 2 * phi_subproblem_seconds(awake, PHI_OP_DUAL_SURVEY, awake->count, 0) +
                        probes * phi_subproblem_seconds(awake, PHI_OP_LINE_PROBE, awake->count, 1);
    return PHI_OK;
}

phi_status phi_machine_step(phi_machine *machine, double *gain)
{
    phi_block_problem *block = &machine->block;
    int64_t count;
    PHI_TRY(phi_machine_size_block(machine, &count));
    PHI_TRY(phi_block_choose(block, &machine->awake, count, phi_random_bits(&machine->random)));
    phi_machine_count_values(machine, count, count,
                             phi_tile_price(&machine->training, count).seconds);
    machine->report->iterations++;
    PHI_TRY(solve_block(machine));
    PHI_TRY(apply_block(machine, gain));
    PHI_TRY(phi_machine_measure_awake(machine));
    /* Solving a block finely pays only if the rows outside it then have little to add. */
    const bool alone = machine->slack <= 2 * block->rows.survey.slack;
    machine->finesse = alone ? usual_reduction * machine->finesse : 1;
    return PHI_OK;
}
