/* The method's entry in the table: a group of outputs, which step and are certified together. */
#include "solvers/methods/decomposition/decomposition.h"

#include "solvers/driver/method.h"

/* The vectors that each output holds, and the share of the free memory that a group's may take. A
 * larger share leaves less for blocks and a stored K. */
static const double OUTPUT_VECTORS = 17, GROUP_SHARE = 0.125;
/* The passes that even an easy output takes. A higher guess stores K at once more often. */
static const double LEAST_PASSES = 0.15;

/* The groups are as nearly equal as they can be. */
static int64_t group_size(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const double room = GROUP_SHARE * (double)phi_memory_left(&problem->context->backend);
    const double each = OUTPUT_VECTORS * sizeof(double) * (double)problem->data->rows +
                        2 * (double)(sizeof(phi_worker) + sizeof(phi_ascent));
    const double most = fmin(fmax(floor(room / each), 1), PHI_MOST_KERNEL_OUTPUTS);
    const double outputs = (double)problem->outputs;
    return (int64_t)ceil(outputs / ceil(outputs / most));
}

/* From typical fits: a sparse dual takes about one pass, and a dense one eight. */
static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const phi_loss_shape *loss = &problem->loss;
    const bool sparse = loss->margin && loss->low == 0 && has_quadratic_dual(loss);
    const int64_t size = features->width;
    if (problem->options.loss == PHI_LOSS_SQUARE) plan->obstacle = "does not fit kernel ridge";
    plan->block = group_size(features);
    plan->seconds =
        (sparse ? 1 : 8) * (double)plan->block *
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, size, size, 1, PHI_F64).seconds;
    plan->workspace = phi_block_workspace(problem, phi_min(size, PHI_SMALLEST_BLOCK));
}

/* Larger blocks, and a stored K, take what is left. */
static phi_status allocate(void *state, phi_task *task)
{
    phi_decomposition *self = state;
    phi_context *context = task->context;
    const int64_t size = task->features->width;
    phi_kernel_setup *setup;
    self->training = task->features->state;
    PHI_TRY(phi_kernel_setup_of(task->problem, &setup));
    PHI_TRY(phi_kernel_gap_allocate(self->training, task->count, &self->gap));
    PHI_TRY(phi_workers_new(self, task->count));
    PHI_TRY(PHI_NEW_HOST(context, task->count, &self->ascents));
    for (phi_ascent *ascent = self->ascents; ascent < self->ascents + task->count; ascent++) {
        PHI_TRY(phi_subproblem_new(task->problem, &self->workers->host, size, &ascent->all));
        PHI_TRY(phi_subproblem_new(task->problem, context, size, &ascent->active));
        PHI_TRY(phi_new_array(context, size, 1, &ascent->duals));
    }
    self->before_blocks = context->scratch.newest;
    if (!context->backend.counting) return PHI_OK;
    return phi_equip_workers(self, self->workers, 1, phi_min(size, PHI_SMALLEST_BLOCK));
}

static phi_status start_output(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    PHI_TRY(phi_start_from_constant(self));
    if (!ascent->start || ascent->slack == 0) return PHI_OK;
    phi_load_warm_start(self);
    ascent->phase = PHI_ASCENT_WARM;
    ascent->output->stale = true;
    return PHI_OK;
}

static phi_status start(void *state, phi_task *task)
{
    phi_decomposition *self = state;
    self->count = task->count;
    self->training->outputs = (double)task->count;
    const int64_t usual_rows = phi_usual_block(self->training);
    for (int64_t k = 0; k < task->count; k++) {
        phi_ascent *ascent = &self->ascents[k];
        const int64_t number = task->first + k;
        *ascent =
            (phi_ascent){.all = ascent->all,
                         .active = ascent->active,
                         .output = &self->gap.outputs[k],
                         .duals = ascent->duals,
                         .spare = phi_column(self->gap.coefficients, k),
                         .products = phi_column(self->gap.scores, k).values,
                         .number = number,
                         .mu = task->mu[k],
                         .start = task->start,
                         .history = {.least_gap = 1, .gap_at_gain = 1},
                         .random = phi_random_of(task->problem->options.seed, (uint64_t)number),
                         .f32_updates = true,
                         .usual_rows = usual_rows};
    }
    PHI_TRY(phi_for_each_output(self, self->worker_count, start_output));
    for (int64_t k = 0; k < task->count; k++)
        task->objective_at_zero[k] = 2 * task->mu[k] * self->ascents[k].objective_at_zero;
    return PHI_OK;
}

static int64_t count_in_phase(const phi_decomposition *self, phi_ascent_phase phase)
{
    int64_t count = 0;
    for (int64_t k = 0; k < self->count; k++) count += self->ascents[k].phase == phase;
    return count;
}

static void read_allowances(phi_decomposition *self, const phi_task *task)
{
    for (int64_t k = 0; k < self->count; k++) {
        phi_ascent *ascent = &self->ascents[k];
        const double objective =
            fmax(phi_running_objective(ascent), DBL_EPSILON * ascent->objective_at_zero);
        ascent->tolerance = objective > 0 ? task->allowance[k] / (2 * ascent->mu) / objective : 0;
        /* A constant that fits exactly needs no step. */
        const bool exact = ascent->slack == 0 && ascent->seconds == 0 && ascent->hidden == 0;
        if (ascent->phase == PHI_ASCENT_CERTIFIED && (task->proved[k] || exact))
            ascent->phase = PHI_ASCENT_DONE;
    }
}

static phi_status step_blocks(phi_decomposition *self)
{
    const phi_problem *problem = self->training->problem;
    const double fits = (double)problem->outputs * fmax(problem->watch->expected_fits, 1);
    int workers;
    if (count_in_phase(self, PHI_ASCENT_CERTIFIED) > 0)
        PHI_TRY(phi_for_each_output(self, self->worker_count, phi_open_round));
    PHI_TRY(phi_consider_storing(self->training, self->ascents->f32_updates ? PHI_F32 : PHI_F64,
                                 LEAST_PASSES * fits));
    PHI_TRY(phi_size_blocks(self, &workers));
    return phi_for_each_output(self, workers, phi_continue_round);
}

/* Each output that is in a round takes one block. The others wait for the next certificate. */
static phi_status step(void *state, phi_task *task, phi_step *step)
{
    phi_decomposition *self = state;
    read_allowances(self, task);
    step->iterations = 0;
    step->wants_certificate = count_in_phase(self, PHI_ASCENT_WARM) > 0;
    step->unmoved = count_in_phase(self, PHI_ASCENT_DONE) == self->count;
    if (step->unmoved) step->outcome = PHI_STEP_ROUNDING;
    if (step->wants_certificate || step->unmoved) return PHI_OK;
    PHI_TRY(step_blocks(self));
    step->iterations = 1;
    step->wants_certificate = count_in_phase(self, PHI_ASCENT_IN_ROUND) == 0;
    for (int64_t k = 0; k < self->count; k++) {
        const phi_ascent *ascent = &self->ascents[k];
        step->estimates[k].objective = 2 * ascent->mu * phi_running_objective(ascent);
        step->estimates[k].excess = 2 * ascent->mu * ascent->slack;
    }
    return PHI_OK;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    phi_decomposition *self = state;
    for (const phi_ascent *ascent = self->ascents; ascent < self->ascents + self->count; ascent++)
        if (ascent->output->stale && ascent->phase != PHI_ASCENT_WARM)
            PHI_TRY(phi_download(task->context, ascent->all.duals, ascent->duals));
    PHI_TRY(phi_score_kernel_outputs(&self->gap, self->count));
    PHI_TRY(phi_for_each_output(self, self->worker_count, phi_close_round));
    for (int64_t k = 0; k < self->count; k++) proof->bounds[k] = self->gap.outputs[k].bound;
    proof->coefficients = phi_column_range(self->gap.points, 0, self->count);
    proof->duals = phi_column_range(self->gap.duals, 0, self->count);
    return PHI_OK;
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
