/* Rounds of blocks, each ended by a certificate. Within a round the scores are running sums, and
 * rows that rest firmly on a bound fall asleep. */
#include "solvers/machine/decomposition.h"

enum { MOST_IDLE_BLOCKS = 3, MOST_IDLE_ROUNDS = 2, MOST_DOUBTFUL_ROUNDS = 8 };

static const double better_gap = 0.95; /* a gap that falls by less has not moved */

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

static double certificate_seconds(const phi_machine *machine)
{
    const phi_subproblem *all = &machine->all;
    int64_t support = 0;
    for (int64_t i = 0; i < all->count; i++) support += all->duals[i] != 0;
    return phi_kernel_seconds(&machine->training.evaluator, (double)support * (double)all->count,
                              PHI_F64);
}

/* A round also ends once a certificate would add little to its work, which wakes the sleepers and
 * drops the rounding of the running sums. */
static phi_status run_round(phi_machine *machine)
{
    const double certificates = 8, started = phi_machine_seconds(machine);
    const phi_problem *problem = machine->training.problem;
    double least_slack = machine->slack;
    PHI_TRY(choose_awake(machine, &machine->all));
    for (int idle = 0;;) {
        double gain;
        PHI_TRY(phi_machine_step(machine, &gain));
        phi_report running = phi_running_report(machine);
        PHI_TRY(phi_problem_progress(problem, machine->output, &running, NULL));
        const bool moved = gain > PHI_OBJECTIVE_NOISE * phi_running_objective(machine) ||
                           machine->slack < better_gap * least_slack;
        idle = moved ? 0 : idle + 1;
        least_slack = fmin(least_slack, machine->slack);
        if (phi_problem_finished(problem, &running) || idle == MOST_IDLE_BLOCKS ||
            phi_machine_seconds(machine) - started > certificates * certificate_seconds(machine))
            return PHI_OK;
        PHI_TRY(choose_awake(machine, &machine->awake));
    }
}

/* Blocks that hold only some of the free variables need many turns to show that they gain. */
static bool has_stalled(const phi_machine *machine, int idle_rounds, int64_t idle_blocks)
{
    const int64_t sweeps = 32;
    if (idle_rounds < MOST_IDLE_ROUNDS) return false;
    const int64_t size = machine->block.rows.count, ideal = phi_ideal_block(&machine->awake);
    return size >= ideal - ideal / 8 || idle_blocks * size >= sweeps * ideal;
}

/* Where rounding alone holds the gap up, blocks can gain for ever by fitting it. */
static bool is_doubtful(const phi_machine *machine, double gain)
{
    return machine->hidden > fmax(phi_machine_allowance(machine), gain);
}

phi_status phi_decompose(phi_machine *machine)
{
    const phi_problem *problem = machine->training.problem;
    phi_report *report = machine->report, last_gain = *report;
    machine->finesse = 1;
    for (int idle = 0, doubtful = 0;
         !phi_problem_finished(problem, report) && doubtful < MOST_DOUBTFUL_ROUNDS &&
         !has_stalled(machine, idle, report->iterations - last_gain.iterations);) {
        const double bound = machine->proof.lower_bound;
        PHI_TRY(phi_machine_consider_storing(machine));
        PHI_TRY(run_round(machine));
        PHI_TRY(phi_machine_certify(machine));
        const double gain = machine->proof.lower_bound - bound;
        const bool closer = report->gap < better_gap * last_gain.gap;
        const bool moved = closer || gain > PHI_OBJECTIVE_NOISE * fabs(bound);
        doubtful = !closer && is_doubtful(machine, gain) ? doubtful + 1 : 0;
        idle = moved ? 0 : idle + 1;
        if (moved) last_gain = *report;
    }
    PHI_TRY(phi_problem_progress(problem, machine->output, report, NULL));
    phi_problem_finished(problem, report);
    return PHI_OK;
}
