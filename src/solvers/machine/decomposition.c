/* Rounds of blocks, each ended by a certificate. Within a round the scores are running sums, and
 * rows that rest firmly on a bound fall asleep. */
#include "solvers/machine/decomposition.h"

#include "solvers/machine/methods.h"

#include <float.h>

enum { MOST_IDLE_BLOCKS = 3, MOST_IDLE_ROUNDS = 2 };

static const double objective_noise = 16 * DBL_EPSILON;
static const double usual_reduction = 0.1;
static const double better_gap = 0.95; /* a gap that falls by less has not moved */

static double objective_of(const phi_machine *machine)
{
    return fmax(machine->dual_objective, 0) + machine->slack;
}

/* The slack that meets the tolerance. */
static double allowance(const phi_machine *machine)
{
    return machine->training.problem->options.tolerance *
           fmax(machine->dual_objective, DBL_EPSILON * machine->objective_at_zero);
}

/* ---- The size of a block */

/* A larger block converges in fewer steps, and is allowed once factorising it would take no longer
 * than the work so far. */
static bool is_affordable(const phi_machine *machine, int64_t capacity)
{
    const double solves = 4;
    const phi_backend *backend = &machine->training.problem->context->backend;
    const double added = phi_block_bytes(capacity) - phi_block_bytes(machine->block.capacity);
    return added <= (double)(phi_memory_left(backend) - phi_scratch_limit(backend)) &&
           (capacity <= PHI_USUAL_BLOCK || solves * phi_block_solve_seconds(backend, capacity) <=
                                               machine->seconds + machine->block.seconds);
}

static phi_status grow_block(phi_machine *machine)
{
    const int64_t size = machine->training.size, present = machine->block.capacity;
    int64_t capacity = phi_max(present, phi_min(PHI_SMALLEST_BLOCK, size));
    const bool full = machine->block.rows.count == present;
    while (full && capacity < size && is_affordable(machine, phi_min(size, capacity * 3 / 2)))
        capacity = phi_min(size, capacity * 3 / 2);
    if (capacity == present) return PHI_OK;
    machine->seconds += machine->block.seconds;
    phi_arena_rewind(&machine->training.problem->context->scratch, machine->before_block);
    return phi_block_new(&machine->training, machine->all.host, capacity, &machine->block);
}

/* ---- One block */

/* A free row's score lands a little to the side of its kink where the loss is 0: at a large C, the
 * rounding on the other side would outweigh the tolerance. That costs a quarter of it. */
static phi_loss_shape aim_of(const phi_machine *machine, double coefficient_sizes)
{
    phi_loss_shape aim = machine->all.loss;
    if (aim.form != PHI_FORM_KINKED || !(coefficient_sizes > 0)) return aim;
    const double inset = fmin(allowance(machine), machine->slack) / 4 / coefficient_sizes;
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
    const phi_block_goal goal = {
        .slack = fmax(machine->reduction * sums.slack, fmin(allowance(machine), sums.slack) / 2),
        .noise = objective_noise * (fmax(machine->dual_objective, 0) + sums.slack),
        .aim = aim_of(machine, overall.positive + overall.negative)};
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

/* Bring the block's duals to the awake rows, whose scores and dual objective follow. */
static phi_status apply_block(phi_machine *machine, double *gain)
{
    phi_subproblem *awake = &machine->awake;
    const phi_subproblem *rows = &machine->block.rows;
    int64_t *places = machine->block.chosen, count = 0;
    double *changes = machine->host_products;
    memcpy(places, machine->selection.places, (size_t)rows->count * sizeof *places);
    for (int64_t k = 0; k < rows->count; k++) {
        const double change = rows->costs[k] * (rows->duals[k] - awake->duals[places[k]]);
        if (change == 0) continue;
        machine->selection.places[count] = rows->positions[k];
        machine->host_changes[count++] = change;
    }
    if (rows->count == awake->count) {
        for (int64_t i = 0; i < awake->count; i++) changes[i] = rows->scores[i] - awake->scores[i];
    } else {
        for (int64_t i = 0; i < awake->count; i++) changes[i] = rows->intercept - awake->intercept;
        PHI_TRY(phi_machine_add_scores(machine, &machine->awake_points, count, changes));
    }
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
    PHI_TRY(phi_subproblem_centre(awake, &function, allowance(machine) / 64));
    PHI_TRY(phi_subproblem_sums(awake, &sums));
    machine->all.intercept = awake->intercept;
    machine->slack = sums.slack;
    return PHI_OK;
}

static phi_status improve(phi_machine *machine, double *gain)
{
    phi_selection *selection = &machine->selection;
    const double size = (double)machine->training.size;
    PHI_TRY(grow_block(machine));
    phi_select_block(&machine->awake, phi_min(machine->block.capacity, PHI_USUAL_BLOCK),
                     machine->block.capacity, selection);
    PHI_TRY(phi_block_load(&machine->block, &machine->awake, selection->places, selection->count));
    machine->report->passes += (double)selection->count / size * (double)selection->count / size;
    machine->report->iterations++;
    double block_slack;
    PHI_TRY(solve_block(machine, &block_slack));
    PHI_TRY(apply_block(machine, gain));
    PHI_TRY(measure_awake(machine));
    /* Solving a block finely pays only if the rows outside it then have little to add. */
    const double usual = usual_reduction;
    machine->reduction = machine->slack <= 2 * block_slack ? machine->reduction * usual : usual;
    return PHI_OK;
}

/* ---- Rounds */

/* Leave awake the rows of `from` that may soon move. */
static phi_status choose_awake(phi_machine *machine, const phi_subproblem *from)
{
    const phi_training *training = &machine->training;
    phi_selection *selection = &machine->selection;
    const bool may_sleep = phi_is_quadratic(&from->loss) && from->count > PHI_USUAL_BLOCK;
    if (!may_sleep && from == &machine->awake) return PHI_OK;
    if (may_sleep) phi_select_wakeful(from, selection);
    if (!may_sleep || selection->count < 2)
        for (selection->count = 0; selection->count < from->count; selection->count++)
            selection->places[selection->count] = selection->count;
    phi_subproblem_gather(from, selection->places, selection->count, &machine->awake);
    return phi_points_pick(training->problem->context, &training->points, machine->awake.positions,
                           selection->count, &machine->awake_points);
}

/* Tell the caller of the running figures; true if the round must end. */
static phi_status pulse(const phi_machine *machine, bool *finished)
{
    const phi_problem *problem = machine->training.problem;
    phi_report running = *machine->report;
    running.objective = 2 * running.mu * (machine->dual_objective + machine->slack);
    running.gap = phi_machine_gap(machine, machine->slack, objective_of(machine));
    PHI_TRY(phi_problem_progress(problem, machine->output, &running, NULL));
    *finished = phi_problem_finished(problem, &running);
    return PHI_OK;
}

/* A round also ends once a certificate would add little to its work, which wakes the sleepers and
 * drops the rounding of the running sums. */
static phi_status run_round(phi_machine *machine)
{
    const phi_training *training = &machine->training;
    const double started = machine->seconds + machine->block.seconds;
    double least_slack = machine->slack;
    bool finished = false;
    for (int idle = 0, blocks = 0; !finished && idle < MOST_IDLE_BLOCKS; blocks++) {
        double gain, support = 0;
        PHI_TRY(choose_awake(machine, blocks == 0 ? &machine->all : &machine->awake));
        PHI_TRY(improve(machine, &gain));
        PHI_TRY(pulse(machine, &finished));
        const bool moved = gain > objective_noise * objective_of(machine) ||
                           machine->slack < better_gap * least_slack;
        idle = moved ? 0 : idle + 1;
        least_slack = fmin(least_slack, machine->slack);
        for (int64_t i = 0; i < training->size; i++) support += machine->all.duals[i] != 0;
        const double certifying =
            phi_kernel_seconds(&training->evaluator, support * (double)training->size, PHI_F64);
        finished |= machine->seconds + machine->block.seconds - started > 8 * certifying;
    }
    return PHI_OK;
}

phi_status phi_decompose(phi_machine *machine)
{
    const phi_problem *problem = machine->training.problem;
    phi_report *report = machine->report;
    machine->reduction = usual_reduction;
    for (int idle = 0; idle < MOST_IDLE_ROUNDS && !phi_problem_finished(problem, report);) {
        const double gap = report->gap, bound = machine->proof.lower_bound;
        PHI_TRY(run_round(machine));
        PHI_TRY(phi_machine_certify(machine));
        const bool moved = report->gap < better_gap * gap ||
                           machine->proof.lower_bound - bound > objective_noise * fabs(bound);
        idle = moved ? 0 : idle + 1;
    }
    PHI_TRY(phi_problem_progress(problem, machine->output, report, NULL));
    phi_problem_finished(problem, report);
    return PHI_OK;
}
