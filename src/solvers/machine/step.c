/* One step of the decomposition: choose a block, solve it, and bring the awake rows up to date. */
#include "solvers/machine/decomposition.h"
#include "solvers/machine/methods.h"

static const double usual_reduction = 0.1; /* the share of its slack that a block leaves */

/* A free row's score lands a little to the side of its kink where the loss is 0: at a large C, the
 * rounding on the other side would outweigh the tolerance. That costs a quarter of it. */
static phi_loss_shape aim_of(const phi_machine *machine, double coefficient_sizes)
{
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

static phi_status solve_block(phi_machine *machine, double *slack)
{
    phi_block_problem *block = &machine->block;
    phi_subproblem *rows = &block->rows;
    const phi_row_function function = phi_subproblem_function(rows);
    phi_dual_sums sums, overall;
    PHI_TRY(phi_subproblem_sums(&machine->all, &overall));
    PHI_TRY(phi_subproblem_sums(rows, &sums));
    const phi_report running = phi_running_report(machine);
    const phi_block_goal goal = {
        .slack = fmax(usual_reduction * machine->finesse * sums.slack,
                      fmin(phi_machine_allowance(machine), sums.slack) / 2),
        .noise = PHI_OBJECTIVE_NOISE * (fmax(machine->dual_objective, 0) + sums.slack),
        .aim = aim_of(machine, overall.positive + overall.negative),
        .output = machine->output,
        .report = &running};
    bool reached = false;
    if (phi_is_quadratic(&rows->loss)) PHI_TRY(phi_improve_by_pairs(block, &goal, &reached));
    if (!reached) PHI_TRY(phi_improve_by_newton(block, &goal));
    PHI_TRY(phi_subproblem_centre(rows, &function, goal.slack / 16));
    PHI_TRY(phi_subproblem_sums(rows, &sums));
    *slack = sums.slack;
    return PHI_OK;
}

/* The share of the block's step to take. Its scores may throw a row outside the block so far that
 * an exponential overflows; any share of it still gains. */
static double safe_share(const phi_subproblem *rows, const double *changes)
{
    const double worst_margin = -20;
    double share = 1;
    for (int64_t i = 0; rows->loss.form == PHI_FORM_EXPONENTIAL && i < rows->count; i++) {
        const double margin = rows->targets[i] * rows->scores[i];
        const double room = fmax(margin - worst_margin, 1), fall = -rows->targets[i] * changes[i];
        if (share * fall > room) share = room / fall;
    }
    return share;
}

/* For the awake rows, among which the block's are at these places. */
static phi_status find_score_changes(phi_machine *machine, const int64_t *places, double *changes)
{
    const phi_subproblem *awake = &machine->awake, *rows = &machine->block.rows;
    int64_t count = 0;
    for (int64_t k = 0; k < rows->count; k++) {
        const double change = rows->costs[k] * (rows->duals[k] - awake->duals[places[k]]);
        if (change == 0) continue;
        machine->selection.places[count] = rows->positions[k];
        machine->host_changes[count++] = change;
    }
    if (rows->count == awake->count) {
        for (int64_t i = 0; i < awake->count; i++) changes[i] = rows->scores[i] - awake->scores[i];
        return PHI_OK;
    }
    for (int64_t i = 0; i < awake->count; i++) changes[i] = rows->intercept - awake->intercept;
    return phi_machine_add_scores(machine, &machine->awake_points, count, changes);
}

/* Bring the block's duals to the awake rows, whose scores and dual objective follow. */
static phi_status apply_block(phi_machine *machine, double *gain)
{
    phi_subproblem *awake = &machine->awake;
    const phi_subproblem *rows = &machine->block.rows;
    int64_t *places = machine->block.chosen;
    double *changes = machine->host_products;
    memcpy(places, machine->selection.places, (size_t)rows->count * sizeof *places);
    PHI_TRY(find_score_changes(machine, places, changes));
    const double share = safe_share(awake, changes), shift = rows->intercept - awake->intercept;
    double curvature = 0;
    for (int64_t k = 0; k < rows->count; k++) {
        double *dual = &awake->duals[places[k]];
        const double step = rows->duals[k] - *dual;
        curvature += rows->costs[k] * step * (changes[places[k]] - shift);
        *dual = machine->all.duals[rows->positions[k]] =
            share == 1 ? rows->duals[k] : *dual + share * step;
    }
    phi_dual_sums sums;
    PHI_TRY(phi_subproblem_sums(awake, &sums));
    *gain = machine->slack - sums.slack - share * share * curvature / 2;
    machine->dual_objective += *gain;
    for (int64_t i = 0; i < awake->count; i++) awake->scores[i] += share * changes[i];
    awake->intercept += share * shift;
    return PHI_OK;
}

static phi_status measure_awake(phi_machine *machine)
{
    phi_subproblem *awake = &machine->awake;
    const phi_row_function function = phi_subproblem_function(awake);
    phi_dual_sums sums;
    PHI_TRY(phi_subproblem_centre(awake, &function, phi_machine_allowance(machine) / 64));
    PHI_TRY(phi_subproblem_sums(awake, &sums));
    machine->all.intercept = awake->intercept;
    machine->slack = sums.slack;
    return PHI_OK;
}

phi_status phi_machine_step(phi_machine *machine, double *gain)
{
    phi_selection *selection = &machine->selection;
    const double host_seconds_per_row = 4e-8; /* nominal, to choose a block and to measure it */
    int64_t count;
    PHI_TRY(phi_machine_size_block(machine, &count));
    phi_select_block(&machine->awake, count, selection);
    PHI_TRY(phi_block_load(&machine->block, &machine->awake, selection->places, count));
    phi_machine_count_values(machine, (double)count * (double)count);
    machine->seconds += host_seconds_per_row * (double)machine->awake.count;
    machine->report->iterations++;
    double block_slack;
    PHI_TRY(solve_block(machine, &block_slack));
    PHI_TRY(apply_block(machine, gain));
    PHI_TRY(measure_awake(machine));
    /* Solving a block finely pays only if the rows outside it then have little to add. */
    machine->finesse = machine->slack <= 2 * block_slack ? usual_reduction * machine->finesse : 1;
    return PHI_OK;
}
