/* For each block of outputs: start the cheapest method, step until its estimates promise the
 * tolerance, certify, keep the best, and stop or hand over to the next method. */
#include "solvers/driver/driver.h"

#include <float.h>
#include <math.h>

/* A tight tolerance is reached in stages, each proved, so that rounding in a later one cannot leave
 * a worse model than an earlier one gave. Each stage costs a certificate. Ridge's
 * gap is a squared residual, so it can fall far below the rounding of the objective. */
static const double STAGE_FALL = 1e-4, LAST_STAGE = DBL_EPSILON * DBL_EPSILON;
/* After a certificate that fails, the next waits until the estimate has fallen by this factor. A
 * smaller one saves certificates, and may cost steps. */
static const double RETRY_FALL = 0.5;
/* Work that is priced above this is announced to the caller. */
static const double LONG_SECONDS = 1;

typedef struct driver {
    phi_problem *problem;
    phi_schedule schedule;
    phi_operator features;
    phi_best best;
    phi_task task;

    const phi_arena_block *mark; /* the newer part of the scratch arena is the open method's */
    const phi_choice *open;
    void *state;
    phi_array handed_duals; /* for the outputs from handed_first on */
    int64_t handed_first;

    /* One for each output */
    double *mu, *best_mu, *allowance;
    double *stage;      /* the gap that is aimed at now */
    phi_bound *refuted; /* the last estimate that a certificate did not bear out */
    bool *proved, *has_handed_duals;
    phi_bound *estimates, *found; /* from the block's first output */
} driver;

static phi_report *report_of(const driver *self, int64_t k)
{
    return &self->best.model->reports[self->task.first + k];
}

static bool must_stop(const driver *self)
{
    const phi_watch *watch = self->problem->watch;
    const int64_t limit = self->problem->options.max_passes;
    return watch->cancelled || (limit > 0 && watch->passes >= (double)limit);
}

static bool all_proved(const driver *self, int64_t first, int64_t count)
{
    for (int64_t k = first; k < first + count; k++)
        if (!self->proved[k]) return false;
    return true;
}

static void set_allowance(driver *self, int64_t output, double objective)
{
    const double least = DBL_EPSILON * self->best.objective_at_zero[output];
    if (isfinite(objective)) self->allowance[output] = self->stage[output] * fmax(objective, least);
}

/* Tell the caller of the output that is furthest from its optimum. */
static phi_status tell(driver *self, const phi_bound *bounds, const double *coefficients)
{
    const phi_task *task = &self->task;
    phi_report worst = {.gap = -1};
    int64_t place = 0;
    for (int64_t k = 0; k < task->count; k++) {
        phi_report *report = report_of(self, k);
        report->passes = self->problem->watch->passes;
        const double gap = isnan(bounds[k].objective)
                               ? NAN
                               : phi_rounded_gap(bounds[k].excess, bounds[k].noise,
                                                 bounds[k].objective, task->objective_at_zero[k]);
        if (k > 0 && !(gap > worst.gap)) continue;
        place = k;
        worst = *report;
        worst.objective = bounds[k].objective;
        worst.gap = gap;
    }
    const int64_t width = self->problem->data->columns + 1;
    return phi_problem_progress(self->problem, task->first + place, &worst,
                                coefficients ? coefficients + place * width : NULL);
}

/* Go on to the first stage that the output's gap does not meet. */
static void advance_stage(driver *self, int64_t output)
{
    const double tolerance = self->problem->options.tolerance, last = fmax(tolerance, LAST_STAGE);
    const phi_report *report = &self->best.model->reports[output];
    double *stage = &self->stage[output];
    while (report->gap <= *stage && *stage > last) {
        *stage = fmax(STAGE_FALL * *stage, last);
        self->refuted[output].excess = INFINITY;
    }
    self->proved[output] = report->gap <= last;
    set_allowance(self, output, report->objective);
}

static phi_status certify(driver *self, phi_proof *proof)
{
    phi_task *task = &self->task;
    const phi_model *model = self->best.model;
    *proof = (phi_proof){.bounds = memset(self->found, 0, (size_t)task->count * sizeof(phi_bound))};
    PHI_TRY(
        PHI_UNINTERRUPTED(self->problem, self->open->method->certify(self->state, task, proof)));
    PHI_TRY(phi_share_host(task->context, self->found, task->count * (int64_t)sizeof(phi_bound)));
    /* A method may choose mu anew, and bounds at another mu say nothing. */
    for (int64_t output = task->first; output < task->first + task->count; output++) {
        if (self->best_mu[output] != self->mu[output])
            self->best.bounds[output].objective = INFINITY;
        self->best_mu[output] = self->mu[output];
    }
    PHI_TRY(phi_keep_best(task, proof, &self->best));
    for (int64_t k = 0; k < task->count; k++) {
        self->refuted[task->first + k] = self->estimates[k];
        advance_stage(self, task->first + k);
    }
    const double *raw = model->coefficients + task->first * (model->terms + 1);
    return tell(self, self->best.bounds + task->first,
                model->kernel.kind == PHI_KERNEL_NONE ? raw : NULL);
}

/* Whether a certificate would probably finish every output's stage. */
static bool seems_solved(driver *self)
{
    bool solved = true;
    for (int64_t k = 0; k < self->task.count; k++) {
        const int64_t output = self->task.first + k;
        const phi_bound *now = &self->estimates[k], *refuted = &self->refuted[output];
        if (self->proved[output]) continue;
        set_allowance(self, output, now->objective);
        const double allowance = self->allowance[output];
        const bool moved_on = !(now->objective >= refuted->objective - allowance);
        const double bar = moved_on ? allowance : fmin(allowance, RETRY_FALL * refuted->excess);
        solved &= fmin(now->excess, now->objective) <= bar;
    }
    return solved;
}

static void forget_estimates(driver *self)
{
    for (int64_t k = 0; k < self->task.count; k++)
        self->estimates[k] = (phi_bound){.objective = NAN, .risk = NAN, .excess = NAN};
}

static phi_status take_step(driver *self, phi_step *step, bool *abandoned)
{
    phi_task *task = &self->task;
    forget_estimates(self);
    *step = (phi_step){.estimates = self->estimates, .iterations = 1};
    *abandoned = must_stop(self);
    if (!*abandoned)
        PHI_TRY(PHI_INTERRUPTIBLE(self->problem, self->open->method->step(self->state, task, step),
                                  abandoned));
    if (*abandoned) return PHI_OK;
    phi_step shared = *step;
    PHI_TRY(phi_share_host(task->context, &shared, sizeof shared));
    PHI_TRY(
        phi_share_host(task->context, self->estimates, task->count * (int64_t)sizeof(phi_bound)));
    shared.estimates = step->estimates;
    shared.coefficients = step->coefficients;
    *step = shared;
    for (int64_t k = 0; k < task->count; k++) report_of(self, k)->iterations += step->iterations;
    return PHI_OK;
}

/* The first later method whose price is no guess; or NULL. */
static const phi_choice *alternative_to(const driver *self, const phi_choice *choice)
{
    const phi_choice *end = self->schedule.choices + self->schedule.count;
    for (const phi_choice *next = choice + 1; choice->plan.speculative && next < end; next++)
        if (!next->plan.speculative) return isfinite(next->seconds) ? next : NULL;
    return NULL;
}

static phi_status hand_on_duals(driver *self, const phi_proof *proof)
{
    const phi_task *task = &self->task;
    const bool hands_on = self->open->plan.hands_on_duals;
    for (int64_t k = 0; k < task->count; k++) self->has_handed_duals[task->first + k] = hands_on;
    if (!hands_on) return PHI_OK;
    /* A part of a block that was handed on keeps its place, beside the parts that are to come. */
    if (task->first + task->count > self->handed_first + self->handed_duals.columns)
        self->handed_first = task->first;
    PHI_RUN(task->context, copy,
            phi_column_range(self->handed_duals, task->first - self->handed_first, task->count),
            proof->duals);
    return PHI_OK;
}

static phi_status report_failure(const driver *self)
{
    const char *failure = self->open->plan.failure;
    if (self->problem->options.solver == self->open->method->solver &&
        !self->open->plan.always_hands_on)
        return phi_fail_suggesting(PHI_ERROR_UNSUPPORTED, PHI_OPTION_SOLVER, "%s; try auto",
                                   failure);
    return phi_fail_suggesting(PHI_ERROR_MEMORY, PHI_OPTION_MEMORY_LIMIT,
                               "%s, and no solver that would serve fits in memory", failure);
}

/* Step the open method as far as it goes. *next is the method to take over, or NULL. */
static phi_status iterate(driver *self, const phi_choice **next, bool *overran)
{
    phi_task *task = &self->task;
    const phi_choice *choice = self->open, *alternative = alternative_to(self, choice);
    const double share = (double)task->count / (double)self->problem->outputs;
    task->affordable_seconds = alternative ? share * alternative->seconds : INFINITY;
    *next = NULL;
    phi_proof proof = {0};
    for (double spent = 0;;) {
        phi_step step;
        bool abandoned;
        PHI_TRY(take_step(self, &step, &abandoned));
        spent += step.seconds;
        *overran = fmax(spent, step.expected_seconds) > task->affordable_seconds;
        const bool ended = abandoned || *overran || step.outcome != PHI_STEP_GOING;
        const bool due = seems_solved(self) && !choice->plan.polishes;
        if (!ended && !due && !step.wants_certificate) {
            PHI_TRY(tell(self, self->estimates, step.coefficients));
            continue;
        }
        if (!step.unmoved || !proof.bounds) PHI_TRY(certify(self, &proof));
        const bool proved = all_proved(self, task->first, task->count);
        const bool enough = proved && (!choice->plan.polishes || step.outcome == PHI_STEP_SETTLED);
        if (must_stop(self) || enough || step.outcome == PHI_STEP_ROUNDING) return PHI_OK;
        if (!ended) continue;
        if (choice + 1 == self->schedule.choices + self->schedule.count)
            return step.outcome == PHI_STEP_FAILED && choice->plan.failure ? report_failure(self)
                                                                           : PHI_OK;
        *next = *overran ? alternative : choice + 1;
        if (proved) memset(self->proved + task->first, 0, (size_t)task->count * sizeof(bool));
        return hand_on_duals(self, &proof);
    }
}

static void select_block(driver *self, int64_t first, int64_t count)
{
    phi_task *task = &self->task;
    task->first = first;
    task->count = count;
    task->mu = self->mu + first;
    task->allowance = self->allowance + first;
    task->proved = self->proved + first;
    task->objective_at_zero = self->best.objective_at_zero + first;
}

static phi_status open_method(driver *self, const phi_choice *choice)
{
    if (self->open == choice) return PHI_OK;
    phi_arena_rewind(&self->task.context->scratch, self->mark);
    self->open = choice;
    return phi_new_state(choice, &self->task, &self->state);
}

/* The caller's start has duals for these rows if it has them on every rank. */
static phi_status find_start(driver *self, bool handed_over)
{
    phi_task *task = &self->task;
    const phi_problem *problem = self->problem;
    const phi_model *start = task->start = handed_over ? self->best.model : problem->warm_start;
    task->start_duals = phi_no_array();
    if (handed_over && self->has_handed_duals[task->first])
        task->start_duals =
            phi_column_range(self->handed_duals, task->first - self->handed_first, task->count);
    if (handed_over || !start) return PHI_OK;
    double lacking = start->dual_count != problem->data->rows ||
                     start->loss != problem->options.loss ||
                     start->rows != problem->data->total_rows;
    PHI_TRY(phi_reduce_host(task->context, &lacking, 1, PHI_REDUCE_MAX));
    const phi_array duals = phi_host_array(start->duals, start->dual_count, start->outputs);
    if (lacking == 0) task->start_duals = phi_column_range(duals, task->first, task->count);
    return PHI_OK;
}

static phi_status start(driver *self)
{
    phi_task *task = &self->task;
    PHI_TRY(PHI_UNINTERRUPTED(self->problem, self->open->method->start(self->state, task)));
    PHI_TRY(phi_share_host(task->context, task->objective_at_zero,
                           task->count * (int64_t)sizeof(double)));
    for (int64_t k = 0; k < task->count; k++) {
        const int64_t output = task->first + k;
        self->refuted[output].objective = NAN;
        set_allowance(self, output,
                      fmin(self->best.bounds[output].objective, task->objective_at_zero[k]));
    }
    return PHI_OK;
}

/* Early dual iterates, and scores that have drifted, can leave a point worse than a constant. */
static phi_status fall_back_on_constant(driver *self)
{
    phi_task *task = &self->task;
    const double rounding = 1e-12; /* so that the constant itself is not proved twice */
    bool worse = false;
    for (int64_t k = 0; k < task->count; k++) {
        const phi_bound *best = &self->best.bounds[task->first + k];
        worse |= !task->proved[k] &&
                 !(best->objective + best->noise <= (1 + rounding) * task->objective_at_zero[k]);
    }
    if (!worse) return PHI_OK;
    phi_proof proof;
    task->start = NULL;
    task->start_duals = phi_no_array();
    PHI_TRY(start(self));
    return certify(self, &proof);
}

static int64_t block_size(const driver *self, const phi_plan *plan, int64_t first, int64_t end)
{
    int64_t count = 1;
    while (
        count < plan->block && first + count < end &&
        (!plan->needs_equal_mu || !self->problem->mu || self->mu[first + count] == self->mu[first]))
        count++;
    return count;
}

/* Outputs are alike, so a method that proves too dear for one block is not tried on the next. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schedule is long
static phi_status solve_outputs(driver *self, const phi_choice *choice, bool handed_over,
                                int64_t first, int64_t end)
{
    phi_watch *watch = self->problem->watch;
    for (int64_t count = 0; first < end; first += count) {
        const phi_choice *next = NULL;
        bool overran = false;
        count = block_size(self, &choice->plan, first, end);
        if (all_proved(self, first, count)) continue;
        select_block(self, first, count);
        watch->passes = report_of(self, 0)->passes;
        for (int64_t k = 0; k < count; k++) report_of(self, k)->solver = choice->method->solver;
        PHI_TRY(open_method(self, choice));
        PHI_TRY(find_start(self, handed_over));
        PHI_TRY(start(self));
        PHI_TRY(iterate(self, &next, &overran));
        PHI_TRY(next ? solve_outputs(self, next, true, first, first + count)
                     : fall_back_on_constant(self));
        if (next && overran) choice = next;
    }
    return PHI_OK;
}

static phi_status allocate(driver *self)
{
    phi_context *context = self->problem->context;
    const int64_t outputs = self->problem->outputs;
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->best.bounds));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->best.objective_at_zero));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->has_handed_duals));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->mu));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->best_mu));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->allowance));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->stage));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->refuted));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->proved));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->estimates));
    PHI_TRY(PHI_NEW_HOST(context, outputs, &self->found));
    for (int64_t output = 0; output < outputs; output++) {
        phi_report *report = &self->best.model->reports[output];
        /* With no mu yet, alpha = 1 stands only if the fit is cancelled before one is chosen. */
        if (!self->problem->mu) report->mu = 1 / self->problem->moments.total_weight;
        report->passes = 0;
        self->mu[output] = report->mu;
        self->best.bounds[output].objective = INFINITY;
    }
    return PHI_OK;
}

static phi_status make_room_for_duals(driver *self)
{
    int64_t widest = 0;
    for (int i = 0; i + 1 < self->schedule.count; i++) {
        const phi_plan *plan = &self->schedule.choices[i].plan;
        if (plan->hands_on_duals) widest = phi_max(widest, plan->block);
    }
    if (widest == 0) return PHI_OK;
    return phi_new_array(self->problem->context, self->problem->data->rows, widest,
                         &self->handed_duals);
}

static phi_status announce(const driver *self)
{
    phi_watch *watch = self->problem->watch;
    const phi_choice *first = self->schedule.choices;
    const double seconds = first->seconds * fmax(watch->expected_fits, 1);
    if (self->features.of->kind != PHI_OPERATOR_KERNEL || watch->announced ||
        !(seconds >= LONG_SECONDS && isfinite(seconds)))
        return PHI_OK;
    watch->announced = true;
    return phi_problem_announce(self->problem, first->method->solver, seconds);
}

phi_status phi_drive(phi_problem *problem, phi_model *model)
{
    driver self = {.problem = problem, .best.model = model};
    phi_operator *features = &self.features;
    self.task = (phi_task){.context = problem->context, .problem = problem, .features = features};
    PHI_TRY(allocate(&self));
    PHI_TRY(phi_plan_fit(problem, 0, &self.schedule));
    PHI_TRY(phi_new_operator(problem, features));
    features->model = model;
    for (int i = 0; i < self.schedule.count; i++)
        features->reserved = fmax(features->reserved, self.schedule.choices[i].bytes);
    PHI_TRY(features->of->open(features));
    for (int64_t output = 0; output < model->outputs; output++)
        self.stage[output] = fmax(problem->options.tolerance, PHI_FIRST_STAGE);
    if (problem->options.keep_duals) PHI_TRY(phi_model_add_duals(model, problem->data->rows));
    PHI_TRY(announce(&self));
    PHI_TRY(make_room_for_duals(&self));
    self.mark = problem->context->scratch.newest;
    PHI_TRY(solve_outputs(&self, self.schedule.choices, false, 0, problem->outputs));
    phi_arena_rewind(&problem->context->scratch, self.mark);
    if (features->of->finish) PHI_TRY(features->of->finish(features));
    for (int64_t output = 0; output < model->outputs; output++) {
        phi_problem_finished(problem, &model->reports[output]);
        if (!problem->bounds) continue;
        problem->bounds[output] = self.best.bounds[output];
        problem->objective_at_zero[output] = self.best.objective_at_zero[output];
    }
    return PHI_OK;
}
