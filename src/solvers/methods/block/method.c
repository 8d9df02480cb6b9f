/* The method as the driver sees it: its price, and which outputs are still in the block. */
#include "solvers/driver/method.h"
#include "solvers/methods/block/block.h"
#include "solvers/methods/row_space.h"

/* Against the rest, a wider block makes better matrix products, and takes more memory. */
enum { WIDEST_BLOCK = 64 };
/* Guesses at the steps of a block, and at its updates of the preconditioner; and at the passes that
 * the other methods leave out of their price for one output, since each of them makes those. */
static const double STEPS = 18, UPDATES = 3, COMMON_PASSES = 12;
/* The pairs may cost this share of a pass. Few save most of the steps that many would. */
static const double PAIRS_SHARE = 0.25;
enum { LEAST_PAIRS = 2 };
/* The certificate moves the intercepts, which changes the gradient. So an estimate is raised by
 * this factor: less saves part of a step, and fails more certificates. */
static const double ESTIMATE_MARGIN = 1.5;
/* After a certificate that fails, an estimate must fall by this factor. */
static const double RETRY_FALL = 0.25;
/* Progress is halving the estimate, or lowering the objective by this share of the allowance. */
static const double PROGRESS_SHARE = 1e-4;
/* The steps with no progress that end float32; and that end the search, beyond half of those that
 * it has taken. Fewer waste less at the limit of rounding, and give up on slow problems. */
enum { ROUGH_IDLE_STEPS = 5, IDLE_STEPS = 15 };
/* A warm start that gives a class less than this share of its weight is no help: see `is_lost`. */
static const double LEAST_MASS = 1e-3;

typedef struct output_state {
    phi_bound estimate;
    double retry_bar; /* the estimate to get under, whatever the allowance is */
    double marked_objective, marked_excess; /* at the last progress */
    int64_t idle_steps;
    bool stalled;
} output_state;

typedef struct block_state {
    phi_block_iterate iterate;
    phi_array points;      /* against the rest: of all the block's outputs, in order */
    output_state *outputs; /* host */
    bool running;          /* the iterate has its gradient, and the newest points of its columns */
    bool warm;             /* the point is a start that has yet to be judged */
    int64_t steps;
    double credit; /* the seconds that the price leaves out */
} block_state;

/* Of one L-BFGS pair in one step. The rest of a step costs about three of them. */
static double pair_seconds(const phi_operator *features, int64_t outputs)
{
    const phi_context *context = features->problem->context;
    const int64_t size = features->width + 1;
    return 2 * (phi_price_of(context, phi_algebra(PHI_OP_DOTS, PHI_F64, size, outputs, 0)).seconds +
                phi_price_of(context, phi_algebra(PHI_OP_ELEMENTWISE, PHI_F64, size, outputs, 0))
                    .seconds);
}

static int pairs_for(const phi_operator *features, int64_t outputs)
{
    const double affordable = PAIRS_SHARE * phi_block_pass_seconds(features, outputs, PHI_F64) /
                              pair_seconds(features, outputs);
    return (int)fmin(fmax(affordable, LEAST_PAIRS), PHI_LBFGS_PAIRS);
}

static double step_seconds(const phi_operator *features, int64_t outputs)
{
    return phi_block_pass_seconds(features, outputs, PHI_F64) +
           (3 + pairs_for(features, outputs)) * pair_seconds(features, outputs);
}

static const char *obstacle_of(const phi_problem *problem)
{
    const phi_loss_shape *loss = &problem->loss;
    const bool smooth = loss->form == PHI_FORM_LOGISTIC || loss->form == PHI_FORM_EXPONENTIAL ||
                        problem->options.loss == PHI_LOSS_SQUARED_HINGE;
    if (!phi_is_joint(problem) && !smooth) return "needs a smooth loss";
    if (problem->outputs < 2) return "has no block to step";
    return phi_outputs_are_folds(problem) ? NULL : phi_primal_obstacle(problem);
}

static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan->obstacle = obstacle_of(problem);
    for (int64_t k = 1; !plan->obstacle && k < problem->outputs; k++)
        if (problem->mu[k] != problem->mu[0]) plan->obstacle = "needs one penalty for a block";
    if (plan->obstacle) return;
    plan->block = problem->outputs;
    if (!phi_is_joint(problem)) {
        const int64_t blocks = (problem->outputs - 1) / WIDEST_BLOCK + 1;
        plan->block = (problem->outputs - 1) / blocks + 1;
    }
    const double steps = STEPS * step_seconds(features, plan->block);
    const double updates = UPDATES * phi_guess_seconds(features, plan->block, PHI_GUESS_OWN);
    const double common = COMMON_PASSES * (double)plan->block * features->pass_seconds;
    plan->seconds = steps + (isfinite(updates) ? updates : 2 * steps);
    if (!phi_is_joint(problem)) plan->seconds = fmax(plan->seconds - common, 0);
    plan->speculative = phi_is_joint(problem) || !isfinite(updates);
}

/* For a softmax's gap that the fit in the rows' span has left open. */
static void plan_last_resort(const phi_operator *features, phi_plan *last)
{
    plan(features, last);
    if (!phi_is_joint(features->problem) || !phi_row_space_suits(features))
        last->obstacle = "has nothing to take over from";
    last->seconds = INFINITY;
    last->speculative = false;
    last->only_takes_over = true;
}

static phi_status allocate(void *state, phi_task *task)
{
    block_state *self = state;
    PHI_TRY(PHI_NEW_HOST(task->context, task->count, &self->outputs));
    if (!phi_is_joint(task->problem))
        PHI_TRY(
            phi_new_array(task->context, task->features->width + 1, task->count, &self->points));
    return phi_block_iterate_create(task->features, task->count,
                                    pairs_for(task->features, task->count), &self->iterate);
}

/* Of all the block's outputs, where the iterate is not running. */
static phi_array points_of(const block_state *self)
{
    const phi_block_primal *block = &self->iterate.block;
    return block->joint ? self->iterate.point : phi_column_range(self->points, 0, block->outputs);
}

static phi_status start(void *state, phi_task *task)
{
    block_state *self = state;
    phi_block_iterate *iterate = &self->iterate;
    phi_block_primal *block = &iterate->block;
    const phi_operator *features = task->features;
    const double total = task->problem->moments.total_weight;
    PHI_TRY(phi_block_select(block, task->first, task->count, task->mu[0]));
    for (int64_t k = 0; k < task->count; k++) {
        task->objective_at_zero[k] = block->at_zero[k] / total;
        self->outputs[k] = (output_state){.estimate.objective = task->objective_at_zero[k],
                                          .retry_bar = INFINITY,
                                          .marked_objective = INFINITY,
                                          .marked_excess = INFINITY};
    }
    phi_guess_reset(&iterate->guess);
    double saving = phi_block_pass_seconds(features, task->count, PHI_F64) -
                    phi_block_pass_seconds(features, task->count, PHI_F32);
    PHI_TRY(phi_primal_share_seconds(&block->primal, &saving));
    iterate->rough = saving > 0;
    self->running = false;
    self->warm = task->start != NULL;
    self->steps = iterate->passes = 0;
    self->credit = COMMON_PASSES * (double)task->count * features->pass_seconds;
    return task->start ? phi_block_from_model(block, task->start, points_of(self))
                       : phi_block_constant(block, points_of(self));
}

/* Copy a column's point out of the iterate. */
static phi_status save(const block_state *self, int64_t column)
{
    const phi_block_primal *block = &self->iterate.block;
    PHI_RUN(block->context, copy, phi_column(self->points, block->places[column]),
            phi_column(self->iterate.point, column));
    return PHI_OK;
}

static phi_status stop_running(block_state *self)
{
    const phi_block_primal *block = &self->iterate.block;
    for (int64_t k = 0; self->running && !block->joint && k < block->count; k++)
        PHI_TRY(save(self, k));
    self->running = false;
    return PHI_OK;
}

/* Whether a column's start is worse than the constant. A class that was absent from the start's own
 * fit may be so improbable that steps would take long to find it. */
static bool is_lost(const block_state *self, int64_t column)
{
    const phi_block_primal *block = &self->iterate.block;
    const phi_block_sums *at = &self->iterate.at[column];
    const double weight = block->class_weights[block->places[column]];
    if (block->joint && weight + at->intercept_slope < LEAST_MASS * weight &&
        block->primal.problem.options.intercept)
        return true;
    return !(phi_block_objective(&self->iterate, at) <= block->at_zero[block->places[column]]);
}

static phi_status judge_warm_start(block_state *self)
{
    phi_block_iterate *iterate = &self->iterate;
    phi_block_primal *block = &iterate->block;
    const phi_array constant = phi_used(block, iterate->trial);
    int64_t lost = 0;
    self->warm = false;
    for (int64_t k = 0; k < block->count; k++) lost += is_lost(self, k);
    if (lost == 0) return PHI_OK;
    if (block->joint) {
        PHI_TRY(phi_block_constant(block, iterate->point));
        return phi_block_restart(iterate);
    }
    PHI_TRY(phi_block_constant(block, constant));
    for (int64_t k = 0; k < block->count; k++)
        if (is_lost(self, k))
            PHI_RUN(block->context, copy, phi_column(iterate->point, k), phi_column(constant, k));
    return phi_block_restart(iterate);
}

static bool is_finite(const phi_block_iterate *iterate)
{
    for (int64_t k = 0; k < iterate->block.count; k++)
        if (!isfinite(iterate->at[k].loss + iterate->at[k].gradient_squares)) return false;
    return true;
}

/* Take up the outputs that steps may still help. */
static phi_status run(block_state *self, const phi_task *task)
{
    phi_block_iterate *iterate = &self->iterate;
    phi_block_primal *block = &iterate->block;
    int64_t count = 0;
    for (int64_t k = 0; k < task->count; k++)
        if (!task->proved[k] && !self->outputs[k].stalled) block->places[count++] = k;
    PHI_TRY(phi_block_use(block, count));
    if (count == 0) return PHI_OK;
    if (!block->joint) iterate->guess.ready = false;
    if (!block->joint && count == task->count)
        PHI_RUN(task->context, copy, phi_used(block, iterate->point), points_of(self));
    for (int64_t k = 0; count < task->count && k < count; k++)
        PHI_RUN(task->context, copy, phi_column(iterate->point, k),
                phi_column(self->points, block->places[k]));
    self->running = true;
    PHI_TRY(phi_block_restart(iterate));
    if (self->warm) PHI_TRY(judge_warm_start(self));
    if (iterate->rough && !is_finite(iterate)) {
        iterate->rough = false;
        PHI_TRY(phi_block_restart(iterate));
    }
    if (is_finite(iterate)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the gradient overflows; rescale or standardise the data");
}

/* *seconds gets the price of the preconditioner. */
static phi_status advance(block_state *self, double *seconds)
{
    phi_block_iterate *iterate = &self->iterate;
    phi_block_primal *block = &iterate->block;
    phi_guess_news news = {.slopes = iterate->numbers,
                           .seconds = iterate->passes *
                                      step_seconds(block->primal.features, block->count)};
    news.seconds += phi_guess_step_seconds(&iterate->guess);
    iterate->passes = 0;
    PHI_TRY(phi_primal_share_seconds(&block->primal, &news.seconds));
    for (int64_t k = 0; k < block->count; k++) {
        iterate->numbers[k] = iterate->at[k].intercept_slope;
        news.objective += log(phi_block_objective(iterate, &iterate->at[k]));
    }
    news.objective = exp(news.objective / (double)block->count);
    PHI_TRY(phi_guess_update(&iterate->guess, news, seconds));
    if (*seconds > 0 && !iterate->guess.continues) iterate->lbfgs.count = 0;
    self->steps++;
    return iterate->guess.ready ? phi_block_step(iterate) : phi_block_restart(iterate);
}

/* Estimate a column's bound. Whether it is finished, or stalled. */
static bool review(block_state *self, const phi_task *task, int64_t column)
{
    const phi_block_iterate *iterate = &self->iterate;
    const phi_block_sums *at = &iterate->at[column];
    const int64_t k = iterate->block.places[column];
    output_state *output = &self->outputs[k];
    const double total = task->problem->moments.total_weight;
    const double objective = phi_block_objective(iterate, at) / total;
    const double excess =
        ESTIMATE_MARGIN * at->gradient_squares / (4 * iterate->block.primal.penalty.l2) / total;
    /* The allowance is a share of the objective that the driver last heard of. */
    const double allowance = task->allowance[k] * fmin(objective / output->estimate.objective, 1);
    const double gain = fmax(PROGRESS_SHARE * allowance, phi_block_noise(iterate) * objective);
    output->estimate =
        (phi_bound){.objective = objective, .risk = at->loss / total, .excess = excess};
    output->idle_steps++;
    if (excess < output->marked_excess / 2 || objective < output->marked_objective - gain) {
        output->marked_excess = fmin(excess, output->marked_excess);
        output->marked_objective = fmin(objective, output->marked_objective);
        output->idle_steps = 0;
    }
    output->stalled = output->idle_steps >= IDLE_STEPS + self->steps / 2;
    return output->stalled || excess < fmin(allowance, output->retry_bar);
}

static phi_status drop_finished(block_state *self, const phi_task *task, bool *all_finished)
{
    phi_block_iterate *iterate = &self->iterate;
    phi_block_primal *block = &iterate->block;
    const int64_t count = block->count;
    bool idle = false;
    *all_finished = true;
    for (int64_t column = count - 1; column >= 0; column--) {
        const bool finished = review(self, task, column);
        idle |= self->outputs[block->places[column]].idle_steps >= ROUGH_IDLE_STEPS;
        *all_finished &= finished;
        if (!finished || block->joint) continue;
        PHI_TRY(save(self, column));
        PHI_TRY(phi_block_drop(iterate, column));
    }
    if (block->count < count) PHI_TRY(phi_block_use(block, block->count));
    if (!idle || !iterate->rough) return PHI_OK;
    iterate->rough = false;
    return *all_finished ? PHI_OK : phi_block_restart(iterate);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    block_state *self = state;
    const phi_block_primal *block = &self->iterate.block;
    step->iterations = self->running;
    PHI_TRY(self->running ? advance(self, &step->seconds) : run(self, task));
    step->seconds += self->iterate.passes * step_seconds(task->features, block->count);
    const double credited = fmin(step->seconds, self->credit);
    self->credit -= credited;
    step->seconds -= credited;
    PHI_TRY(drop_finished(self, task, &step->wants_certificate));
    bool settled = true;
    for (int64_t k = 0; k < task->count; k++) {
        if (task->proved[k]) continue;
        step->estimates[k] = self->outputs[k].estimate;
        settled &= self->outputs[k].stalled;
    }
    if (settled) step->outcome = PHI_STEP_SETTLED;
    return PHI_OK;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    block_state *self = state;
    PHI_TRY(stop_running(self));
    PHI_TRY(phi_block_gap(&self->iterate.block, points_of(self), task->allowance, proof));
    self->iterate.rough = false;
    for (int64_t k = 0; k < task->count; k++)
        self->outputs[k].retry_bar = RETRY_FALL * self->outputs[k].estimate.excess;
    return PHI_OK;
}

const phi_method phi_block_method = {.solver = PHI_SOLVER_LBFGS,
                                     .operators = PHI_OPERATOR_ROWS | PHI_OPERATOR_NYSTROM,
                                     .takes_joint = true,
                                     .memory = "L-BFGS on a block of outputs",
                                     .state_bytes = sizeof(block_state),
                                     .plan = plan,
                                     .allocate = allocate,
                                     .start = start,
                                     .step = step,
                                     .certify = certify};
const phi_method phi_block_last_resort = {.solver = PHI_SOLVER_LBFGS,
                                          .operators = PHI_OPERATOR_ROWS,
                                          .takes_joint = true,
                                          .memory = "L-BFGS on a block of outputs",
                                          .state_bytes = sizeof(block_state),
                                          .plan = plan_last_resort,
                                          .allocate = allocate,
                                          .start = start,
                                          .step = step,
                                          .certify = certify};
