/* The method's entry in the table, and its rounds. */
#include "solvers/methods/decomposition/decomposition.h"

#include "solvers/operators/kernel/stored.h"

/* So many steps that gain nothing end a round, and so many such rounds the ascent; as do so many
 * rounds that gain less than rounding may hide. More cost time where rounding has won, and fewer
 * stop a slow fit short of its tolerance. */
enum { MOST_IDLE_STEPS = 3, MOST_IDLE_ROUNDS = 2, MOST_ROUNDING_ROUNDS = 8 };
/* A gap that is still above this share of what it was has not fallen. */
static const double SMALLER_GAP = 0.95;
/* Blocks that hold only some of the free variables get so many sweeps over them to show a gain. */
enum { MOST_IDLE_SWEEPS = 32 };

/* From typical fits: a sparse dual takes about one pass, and a dense one eight. */
static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const phi_loss_shape *loss = &problem->loss;
    const bool sparse = loss->margin && loss->low == 0 && has_quadratic_dual(loss);
    const int64_t size = features->width;
    if (problem->options.loss == PHI_LOSS_SQUARE) plan->obstacle = "does not fit kernel ridge";
    plan->seconds =
        (sparse ? 1 : 8) *
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, size, size, 1, PHI_F64).seconds;
    plan->workspace = phi_block_workspace(problem, phi_min(size, PHI_SMALLEST_BLOCK));
}

/* A larger block, and a stored K, take what is left. */
static phi_status allocate(void *state, phi_task *task)
{
    phi_decomposition *self = state;
    phi_iterate *iterate = &self->iterate;
    phi_context *context = task->context;
    const int64_t size = task->features->width;
    phi_kernel_setup *setup;
    phi_array list;
    self->training = task->features->state;
    PHI_TRY(phi_kernel_setup_of(task->problem, &setup));
    PHI_TRY(phi_kernel_gap_allocate(task->features, &self->gap));
    PHI_TRY(phi_subproblem_new(task->problem, &self->host, size, &iterate->all));
    PHI_TRY(phi_subproblem_new(task->problem, context, size, &iterate->active));
    PHI_TRY(phi_subset_new(context, size, &iterate->active_points));
    PHI_TRY(phi_new_array(context, size, 1, &iterate->duals));
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, size, 1, &list));
    self->list = list.values;
    self->products = self->gap.scores.values;
    self->before_block = context->scratch.newest;
    if (!context->backend.counting) return PHI_OK;
    return phi_block_new(self->training, &self->host, phi_min(size, PHI_SMALLEST_BLOCK),
                         &self->block);
}

/* Give iterate.all fresh scores. */
static phi_status prove(phi_decomposition *self, const phi_task *task, phi_proof *proof)
{
    phi_ascent *ascent = &self->ascent;
    phi_subproblem *all = &self->iterate.all;
    const phi_scored_rows rows = phi_subproblem_rows(all);
    PHI_TRY(phi_prove_kernel_gap(&self->gap, &rows, task->mu[0], &all->intercept, proof));
    ascent->slack = self->gap.terms.slack;
    ascent->hidden = self->gap.terms.hidden;
    ascent->dual_objective = self->gap.dual_objective;
    return PHI_OK;
}

static phi_status start_from_constant(phi_decomposition *self, const phi_task *task)
{
    phi_bound constant;
    PHI_TRY(phi_describe_output(self, task));
    PHI_TRY(prove(self, task, &(phi_proof){.bounds = &constant}));
    self->ascent.objective_at_zero = self->gap.terms.loss;
    if (isfinite(self->ascent.objective_at_zero)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the loss of a constant model overflows; rescale the targets "
                                     "or the weights, or raise the penalty");
}

static phi_status start_output(phi_decomposition *self, phi_task *task)
{
    phi_ascent *ascent = &self->ascent;
    *ascent =
        (phi_ascent){.history = {.least_gap = 1, .gap_at_gain = 1},
                     .random = phi_random_of(task->problem->options.seed, (uint64_t)task->first),

                     .f32_updates = true};
    self->block.seconds = 0;
    PHI_TRY(start_from_constant(self, task));
    task->objective_at_zero[0] = 2 * task->mu[0] * ascent->objective_at_zero;
    if (!task->start || ascent->slack == 0) return PHI_OK;
    phi_load_warm_start(self, task);
    ascent->phase = PHI_ASCENT_WARM;
    ascent->on_trial = true;
    return PHI_OK;
}

/* Where rounding alone holds the gap up, blocks can gain for ever by fitting it. */
static void note_round(phi_ascent *ascent, bool stepped, double gap)
{
    phi_ascent_history *history = &ascent->history;
    const double gain = fmax(ascent->dual_objective - history->best_dual, 0);
    history->least_gap = fmin(history->least_gap, gap);
    const bool closer = history->least_gap < SMALLER_GAP * history->gap_at_gain;
    const bool gained = !stepped || closer || gain > PHI_OBJECTIVE_NOISE * history->best_dual;
    const bool rounding = stepped && !closer && ascent->hidden > fmax(phi_slack_goal(ascent), gain);
    history->best_dual = fmax(history->best_dual, ascent->dual_objective);
    history->rounding_rounds = rounding ? history->rounding_rounds + 1 : 0;
    history->idle_rounds = gained ? 0 : history->idle_rounds + 1;
    if (!gained) return;
    history->gap_at_gain = history->least_gap;
    history->idle_steps = 0;
}

static bool has_stalled(const phi_decomposition *self)
{
    const phi_ascent_history *history = &self->ascent.history;
    if (history->rounding_rounds >= MOST_ROUNDING_ROUNDS) return true;
    if (history->idle_rounds < MOST_IDLE_ROUNDS) return false;
    const int64_t size = self->block.rows.count, ideal = phi_ideal_block(&self->iterate.active);
    return size >= phi_most_held(ideal) || history->idle_steps * size >= MOST_IDLE_SWEEPS * ideal;
}

static phi_status certify_output(phi_decomposition *self, const phi_task *task, phi_proof *proof)
{
    phi_ascent *ascent = &self->ascent;
    const bool stepped = ascent->phase == PHI_ASCENT_IN_ROUND;
    if (stepped) PHI_TRY(phi_download(task->context, self->iterate.all.duals, self->iterate.duals));
    PHI_TRY(prove(self, task, proof));
    const phi_bound *found = proof->bounds;
    note_round(
        ascent, stepped,
        phi_rounded_gap(found->excess, found->noise, found->objective, task->objective_at_zero[0]));
    ascent->phase = PHI_ASCENT_CERTIFIED;
    return PHI_OK;
}

/* Drop the rows that rest on a bound more firmly than any row pulls away from its place. */
static phi_status shrink(phi_decomposition *self)
{
    phi_subproblem *active = &self->iterate.active;
    phi_context *context = active->context;
    if (!has_quadratic_dual(&active->loss) || active->count <= PHI_USUAL_BLOCK) return PHI_OK;
    const phi_dual_survey before = active->survey;
    const phi_array slopes = phi_for_rows(active, self->products);
    int64_t count = 0;
    PHI_RUN(context, combine, slopes, 1, slopes, before.violation, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, slopes, slopes, slopes); /* 0 unless above 0 */
    PHI_RUN(context, select, slopes.values, active->count, self->list, &count);
    if (count < 2 || count == active->count) return PHI_OK;
    PHI_TRY(phi_subproblem_gather(active, self->list, count, active));
    self->ascent.round.shrunk_size += before.size - active->survey.size;
    self->ascent.round.shrunk_support += before.support_count - active->survey.support_count;
    return PHI_OK;
}

/* Hand the certified point to the backend, with every row active. */
static phi_status open_round(phi_decomposition *self)
{
    phi_ascent *ascent = &self->ascent;
    phi_iterate *iterate = &self->iterate;
    phi_subproblem *active = &iterate->active;
    PHI_TRY(phi_subproblem_copy(active->context, &iterate->all, active));
    PHI_RUN(active->context, copy, iterate->duals, phi_for_rows(active, active->duals));
    PHI_TRY(phi_subproblem_survey(active, self->products));
    active->total = active->survey.total;
    ascent->round = (phi_round){.least_slack = ascent->slack};
    ascent->phase = PHI_ASCENT_IN_ROUND;
    return shrink(self);
}

/* A round ends when its active rows are solved as far as rounding can show, or are idle; or when
 * renewing their scores would cost nearly as much as a certificate. */
static phi_status continue_round(phi_decomposition *self, bool *ended)
{
    phi_ascent *ascent = &self->ascent;
    phi_round *round = &ascent->round;
    double gain = 0;
    PHI_TRY(phi_consider_storing(self->training, ascent->f32_updates ? PHI_F32 : PHI_F64));
    PHI_TRY(phi_step_block(self, &gain));
    const bool gained = gain > PHI_OBJECTIVE_NOISE * phi_running_objective(ascent) ||
                        ascent->slack < SMALLER_GAP * round->least_slack;
    ascent->history.idle_steps++;
    round->idle_steps = gained ? 0 : round->idle_steps + 1;
    round->least_slack = fmin(round->least_slack, ascent->slack);
    PHI_TRY(shrink(self));
    const bool drifted = phi_scores_have_drifted(self);
    *ended = ascent->slack <= fmax(phi_slack_goal(ascent), ascent->hidden) ||
             round->idle_steps == MOST_IDLE_STEPS ||
             (drifted && self->iterate.active.count > self->training->size / 2);
    if (*ended) ascent->seconds += phi_support_seconds(self, self->training->size);
    return drifted && !*ended ? phi_renew_scores(self) : PHI_OK;
}

static phi_status step_output(phi_decomposition *self, const phi_task *task, phi_step *step)
{
    phi_ascent *ascent = &self->ascent;
    const double unit = 2 * task->mu[0];
    const double objective =
        fmax(phi_running_objective(ascent), DBL_EPSILON * ascent->objective_at_zero);
    const bool exact_constant = ascent->phase == PHI_ASCENT_STARTED && ascent->slack == 0;
    step->iterations = 0;
    if (ascent->phase == PHI_ASCENT_WARM || exact_constant) {
        step->wants_certificate = true;
        return PHI_OK;
    }
    if (ascent->phase == PHI_ASCENT_CERTIFIED && has_stalled(self)) {
        step->outcome = PHI_STEP_ROUNDING;
        step->unmoved = true;
        return PHI_OK;
    }
    if (ascent->on_trial && !(ascent->dual_objective > 0 && isfinite(ascent->slack)))
        PHI_TRY(start_from_constant(self, task));
    ascent->on_trial = false;
    ascent->tolerance = objective > 0 ? task->allowance[0] / unit / objective : 0;
    if (ascent->phase != PHI_ASCENT_IN_ROUND) PHI_TRY(open_round(self));
    PHI_TRY(continue_round(self, &step->wants_certificate));
    step->iterations = 1;
    step->estimates->objective = unit * phi_running_objective(ascent);
    step->estimates->excess = unit * ascent->slack;
    return PHI_OK;
}

static phi_status close_host(phi_decomposition *self, phi_status status)
{
    phi_context_close(&self->host);
    return status;
}

static phi_status start(void *state, phi_task *task)
{
    phi_decomposition *self = state;
    PHI_TRY(phi_context_open_local(&self->host));
    return close_host(self, start_output(self, task));
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    phi_decomposition *self = state;
    PHI_TRY(phi_context_open_local(&self->host));
    return close_host(self, step_output(self, task, step));
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    phi_decomposition *self = state;
    PHI_TRY(phi_context_open_local(&self->host));
    return close_host(self, certify_output(self, task, proof));
}

const phi_method phi_decomposition_method = {.solver = PHI_SOLVER_DECOMPOSITION,
                                             .operators = PHI_OPERATOR_KERNEL,
                                             .memory = "an exact kernel fit",
                                             .state_bytes = sizeof(phi_decomposition),
                                             .plan = plan,
                                             .allocate = allocate,
                                             .start = start,
                                             .step = step,
                                             .certify = certify};
