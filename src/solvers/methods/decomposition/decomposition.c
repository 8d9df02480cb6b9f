/* Rounds of blocks, each ended by a certificate. Within a round the scores are running sums, and
 * rows that rest firmly on a bound fall asleep. */
#include "solvers/methods/decomposition/decomposition.h"

enum { MOST_IDLE_BLOCKS = 3, MOST_IDLE_ROUNDS = 2, MOST_DOUBTFUL_ROUNDS = 8 };

static const double better_gap = 0.95; /* a gap that falls by less has not moved */

/* Put to sleep the rows that rest on a bound more firmly than any row pulls away from its place. */
static phi_status shrink(phi_machine *machine)
{
    phi_subproblem *awake = &machine->awake;
    phi_context *context = awake->context;
    if (!has_quadratic_dual(&awake->loss) || awake->count <= PHI_USUAL_BLOCK) return PHI_OK;
    const phi_dual_survey before = awake->survey;
    const phi_array slopes = phi_for_rows(awake, machine->products);
    int64_t count = 0;
    PHI_RUN(context, combine, slopes, 1, slopes, before.violation, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, slopes, slopes, slopes); /* 0 unless above 0 */
    PHI_RUN(context, select, slopes.values, awake->count, machine->list, &count);
    if (count < 2 || count == awake->count) return PHI_OK;
    PHI_TRY(phi_subproblem_gather(awake, machine->list, count, awake));
    machine->asleep_size += before.size - awake->survey.size;
    machine->asleep_support += before.support_count - awake->survey.support_count;
    return phi_subset_pick(&machine->training, awake->positions, count, &machine->awake_points);
}

/* Hand the certified point to the backend. */
static phi_status wake_all(phi_machine *machine)
{
    phi_subproblem *awake = &machine->awake;
    PHI_TRY(phi_subproblem_copy(awake->context, &machine->all, awake));
    PHI_RUN(awake->context, copy, machine->duals, phi_for_rows(awake, awake->duals));
    PHI_TRY(phi_subproblem_survey(awake, machine->products));
    awake->total = awake->survey.total;
    machine->asleep_size = machine->asleep_support = machine->squared_drift = 0;
    return phi_subset_pick(&machine->training, awake->positions, awake->count,
                           &machine->awake_points);
}

static double certificate_seconds(const phi_machine *machine)
{
    const double host_passes = 16;
    const phi_subproblem *all = &machine->all;
    const double support = machine->asleep_support + machine->awake.survey.support_count;
    return phi_product_price(&machine->training, all->count, (int64_t)support, PHI_F64).seconds +
           host_passes * phi_subproblem_seconds(all, PHI_OP_DUAL_SURVEY, all->count, 0);
}

/* A round also ends once a certificate would add little to its work, which wakes the sleepers and
 * drops the rounding of the running sums; or once renewing them would cost nearly as much. A
 * cancellation may leave it with no whole step. */
static phi_status run_round(phi_machine *machine, bool *stepped)
{
    const double certificates = 8, started = phi_machine_seconds(machine);
    const phi_problem *problem = machine->training.problem;
    double least_slack = machine->slack;
    PHI_TRY(wake_all(machine));
    PHI_TRY(shrink(machine));
    for (int idle = 0;;) {
        double gain = 0;
        bool abandoned = false;
        PHI_TRY(PHI_INTERRUPTIBLE(problem, phi_machine_step(machine, &gain), &abandoned));
        if (abandoned) return phi_download(problem->context, machine->all.duals, machine->duals);
        *stepped = true;
        phi_report running = phi_running_report(machine);
        PHI_TRY(phi_problem_progress(problem, machine->output, &running, NULL));
        const bool moved = gain > PHI_OBJECTIVE_NOISE * phi_running_objective(machine) ||
                           machine->slack < better_gap * least_slack;
        idle = moved ? 0 : idle + 1;
        least_slack = fmin(least_slack, machine->slack);
        PHI_TRY(shrink(machine));
        const bool drifted = phi_machine_has_drifted(machine);
        if (phi_problem_finished(problem, &running) || idle == MOST_IDLE_BLOCKS ||
            (drifted && machine->awake.count > machine->all.count / 2) ||
            phi_machine_seconds(machine) - started > certificates * certificate_seconds(machine))
            return phi_download(problem->context, machine->all.duals, machine->duals);
        if (drifted) PHI_TRY(phi_machine_renew_scores(machine));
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
        bool stepped = false;
        PHI_TRY(run_round(machine, &stepped));
        if (!stepped) break;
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
