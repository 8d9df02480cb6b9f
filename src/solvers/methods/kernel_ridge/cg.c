/* Exact kernel ridge with K never stored: conjugate gradients, preconditioned by F F' + lambda I
 * for a randomly pivoted partial Cholesky factor F of W K W. Up to a constant its inverse is
 *
 *     I - F inverse(F'F + lambda I) F'.
 *
 * F does not depend on mu, so the fits of a path share it. */
#include "solvers/linalg/pivoted.h"
#include "solvers/methods/kernel_ridge/kernel_ridge.h"

enum {
    /* A fit, with the making of F, is guessed to cost so many float32 steps. A lower guess tries
     * this method on smaller problems, and abandons it more often. */
    TYPICAL_STEPS = 30,
    /* F may cost at most so many steps. More would take memory that rarely pays. */
    MOST_SETUP_STEPS = 100,
    /* The fewest columns that are added at once: GEMM's speed against columns not needed. */
    LEAST_STAGE = 240
};

typedef struct low_rank {
    phi_pivoted pivoted;
    phi_array gram; /* F'F, of the first gram_rank columns */
    int64_t gram_rank;
    phi_array core, reduced; /* room for the Cholesky factor of F'F + lambda I, and for F' r */
    /* What each of the latest pivots explained: about half the largest eigenvalue that is left. */
    double gain;
} low_rank;

typedef struct cg_state {
    phi_kernel_ridge ridge;
    low_rank *known; /* in the watch's set-up */
    double shift;    /* lambda, or the least that rounding allows */
    double fall;     /* the logarithm of the factor by which the gap is to fall; 0 at first */
} cg_state;

static phi_price step_price(const phi_operator *features, int64_t vectors, phi_type arithmetic)
{
    return phi_kernel_price(features->problem, PHI_OP_KERNEL_PRODUCT, features->width, PHI_OWN_ROWS,
                            vectors, arithmetic);
}

static void plan_cg(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!problem->mu || problem->options.criterion != PHI_CRITERION_AUTO)
        plan->obstacle = "scores candidates only on held-out rows";
    if (problem->options.loss != PHI_LOSS_SQUARE) plan->obstacle = "needs the square loss";
    if (plan->obstacle) return;
    const phi_price price =
        phi_price_plus(step_price(features, problem->outputs, PHI_F64), TYPICAL_STEPS,
                       step_price(features, problem->outputs, PHI_F32));
    plan->needs_equal_mu = plan->speculative = true;
    phi_kernel_ridge_offer(features, price, false, plan);
}

/* For a fit that left this method for a float32 factor, and has no room for a float64 one. */
static void plan_last_resort(const phi_operator *features, phi_plan *plan)
{
    plan_cg(features, plan);
    plan->speculative = false;
    plan->seconds = INFINITY;
}

/* ---- The preconditioner */

/* Of `more` columns of F after `rank`: their kernel values, what the earlier columns explain of
 * them, and as much again for their part of F'F. */
static double making_seconds(const phi_operator *features, int64_t rank, int64_t more)
{
    const phi_problem *problem = features->problem;
    const int64_t size = features->width;
    return phi_kernel_price(problem, PHI_OP_KERNEL_TILE, size, more, 0, PHI_F64).seconds +
           2 * phi_algebra_price(problem, PHI_OP_GEMM, PHI_F64, size, rank + more / 2, more)
                   .seconds;
}

static double low_rank_bytes(const phi_task *task, int64_t rank)
{
    return phi_pivoted_bytes(task->features->width, rank) + sizeof(low_rank) +
           sizeof(double) * (double)rank *
               (double)(task->features->width + 2 * rank + task->problem->outputs);
}

/* More columns only save time, so they take what memory is left. */
static int64_t most_rank(const phi_task *task)
{
    const phi_backend *backend = &task->context->backend;
    const phi_operator *features = task->features;
    const double seconds =
        MOST_SETUP_STEPS * step_price(features, task->problem->outputs, PHI_F32).seconds;
    const double room = (double)(phi_memory_left(backend) - 2 * phi_scratch_limit(backend));
    int64_t rank = (features->width + 1) / 2;
    while (rank > 1 &&
           (low_rank_bytes(task, rank) > room || making_seconds(features, 0, rank) > seconds))
        rank -= (rank + 15) / 16;
    return rank;
}

static phi_status allocate(void *state, phi_task *task)
{
    cg_state *self = state;
    phi_watch *watch = task->problem->watch;
    if (!task->context->backend.counting && phi_stored_kernel(task->problem).values)
        phi_watch_forget(watch);
    PHI_TRY(phi_kernel_ridge_allocate(task, true, &self->ridge));
    return phi_count_ahead(&watch->kept, low_rank_bytes(task, 1));
}

static phi_status find_low_rank(cg_state *self, const phi_task *task)
{
    const phi_weighted_kernel *matrix = &self->ridge.system.matrix;
    phi_arena *kept = &task->problem->watch->kept;
    phi_kernel_setup *setup;
    PHI_TRY(phi_kernel_setup_of(task->problem, &setup));
    self->known = setup->preconditioner;
    if (self->known) {
        self->known->pivoted.proposed.rows = matrix->points->rows;
        return PHI_OK;
    }
    const int64_t rank = most_rank(task), before = task->context->backend.memory_used;
    PHI_TRY(PHI_ARENA_NEW(kept, 1, &self->known));
    low_rank *known = self->known;
    phi_array factor;
    PHI_TRY(phi_arena_array(kept, PHI_F64, matrix->points->rows.count, rank, &factor));
    PHI_TRY(phi_pivoted_new(matrix, factor, task->problem->options.seed, kept, &known->pivoted));
    PHI_TRY(phi_arena_array(kept, PHI_F64, rank, rank, &known->gram));
    PHI_TRY(phi_arena_array(kept, PHI_F64, rank, rank, &known->core));
    PHI_TRY(phi_arena_array(kept, PHI_F64, rank, task->problem->outputs, &known->reduced));
    setup->preconditioner = known;
    setup->preconditioner_bytes = (double)(task->context->backend.memory_used - before);
    return PHI_OK;
}

/* The classical bound, at the condition number that F leaves. */
static double steps_needed(const cg_state *self)
{
    const double root = sqrt(1 + 2 * self->known->gain / self->shift);
    return self->fall / (2 * log1p(2 / (root - 1)));
}

/* Columns cost their making, and two reads in every step. */
static bool worth_growing(const cg_state *self, const phi_task *task, int64_t stage)
{
    const double saving = 0.2; /* of the steps, that a quarter more columns usually bring */
    /* A stage this cheap beside the next method is made anyway: a spectrum may fall suddenly. */
    const double trial_share = 0.02;
    const int64_t rank = self->known->pivoted.rank;
    const double steps = steps_needed(self), step = self->ridge.refinement.settings.step_seconds;
    const double making = making_seconds(task->features, rank, stage);
    const double reading = 2 * phi_algebra_price(task->problem, PHI_OP_GEMM, PHI_F64,
                                                 task->features->width, stage, task->count)
                                   .seconds;
    const bool hopeless = making > trial_share * task->affordable_seconds &&
                          steps * step > 2 * task->affordable_seconds;
    return rank == 0 || (!hopeless && steps * (saving * step - reading) > making);
}

static phi_status grow(cg_state *self, const phi_task *task)
{
    phi_pivoted *pivoted = &self->known->pivoted;
    for (;;) {
        const int64_t rank = pivoted->rank, stage = phi_max(rank / 4, LEAST_STAGE);
        if (!worth_growing(self, task, stage)) return PHI_OK;
        const double before = rank > 0 ? pivoted->left : self->ridge.system.trace;
        PHI_TRY(phi_pivoted_extend(pivoted, &self->ridge.system.matrix,
                                   phi_min(rank + stage, pivoted->factor.columns), self->shift));
        const int64_t added = pivoted->rank - rank;
        if (added == 0) return PHI_OK;
        self->known->gain = fmin((before - pivoted->left) / (double)added, pivoted->left);
        PHI_TRY(phi_checkpoint(task->problem));
    }
}

/* A square matrix at the front of some room, so that the rest stays untouched. */
static phi_array packed(phi_array room, int64_t size)
{
    return phi_array_of(room.memory, room.type, room.values, size, size);
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const cg_state *self = state;
    const low_rank *known = self->known;
    phi_context *context = self->ridge.system.task->context;
    const int64_t rank = known->pivoted.rank;
    const phi_array factor = phi_column_range(known->pivoted.factor, 0, rank);
    const phi_array reduced = phi_block(known->reduced, 0, 0, rank, in.columns);
    PHI_RUN(context, copy, out, in);
    if (rank == 0) return PHI_OK;
    PHI_RUN(context, gemm, reduced, 1, phi_transposed(factor), in, 0);
    PHI_TRY(phi_solve_factored(context, packed(known->core, rank), reduced));
    PHI_RUN(context, gemm, out, -1, factor, reduced, 1);
    return PHI_OK;
}

static phi_status make_inverse(cg_state *self, phi_context *context)
{
    low_rank *known = self->known;
    const int64_t rank = known->pivoted.rank;
    const phi_array factor = phi_column_range(known->pivoted.factor, 0, rank);
    const phi_array gram = packed(known->gram, rank), core = packed(known->core, rank);
    if (known->gram_rank != rank) {
        PHI_RUN(context, fill, gram, 0);
        PHI_RUN(context, syrk, gram, 1, phi_transposed(factor), 0);
        known->gram_rank = rank;
    }
    bool factored = false;
    PHI_RUN(context, copy, core, gram);
    PHI_RUN(context, combine, phi_diagonal(core), 1, phi_diagonal(core), self->shift,
            phi_no_array());
    PHI_RUN(context, cholesky, core, &factored);
    if (!factored)
        return phi_fail(PHI_ERROR_RANGE,
                        "the kernel matrix overflows: rescale the data or the weights");
    return phi_kernel_ridge_set_inverse(&self->ridge, (phi_linear_map){apply_inverse, self});
}

/* F is not charged to the steps: once it is made, only what remains should decide. */
static phi_status precondition(cg_state *self, const phi_task *task, phi_step *step)
{
    phi_refinement_settings *settings = &self->ridge.refinement.settings;
    PHI_TRY(find_low_rank(self, task));
    PHI_TRY(grow(self, task));
    const double steps = fmax(steps_needed(self), 0);
    step->iterations = 0;
    step->unmoved = true;
    step->expected_seconds = steps * settings->step_seconds;
    if (step->expected_seconds > task->affordable_seconds) return PHI_OK;
    /* Under a weak penalty the gap stays near 1 for most of the steps. Only if the penalty is lost
     * in rounding is that a reason to stop. */
    if (self->shift == phi_kernel_lambda(&self->ridge.system, 0))
        settings->patience = phi_max(settings->patience, (int64_t)steps);
    return make_inverse(self, task->context);
}

/* ---- The steps */

static phi_type choose_arithmetic(const phi_kernel_system *system)
{
    const double harmless = 0.01; /* of lambda; a larger error would cost more rounds */
    const phi_task *task = system->task;
    const bool serves =
        phi_within_f32(task->problem, system->training->largest) &&
        phi_kernel_ridge_f32_error(system) < harmless * phi_kernel_lambda(system, 0);
    return serves && step_price(task->features, task->count, PHI_F32).seconds <
                         step_price(task->features, task->count, PHI_F64).seconds
               ? PHI_F32
               : PHI_F64;
}

static phi_status start(void *state, phi_task *task)
{
    cg_state *self = state;
    const phi_kernel_system *system = &self->ridge.system;
    PHI_TRY(phi_kernel_ridge_start(state, task));
    const phi_type arithmetic = choose_arithmetic(system);
    const phi_refinement_settings settings = {
        .arithmetic = arithmetic,
        .when_stalled = PHI_STEP_ROUNDING,
        .step_seconds = step_price(task->features, task->count, arithmetic).seconds};
    phi_refinement_start(&self->ridge.refinement, task->count, settings);
    self->shift = fmax(phi_kernel_lambda(system, 0), phi_kernel_ridge_least_shift(system));
    self->fall = 0;
    return PHI_OK;
}

/* The multiple of a warm start that has the best dual objective, which is never below that of 0. */
static phi_status rescale_start(phi_kernel_ridge *ridge, phi_context *context)
{
    const phi_cg *cg = &ridge->refinement.cg;
    const phi_array u = cg->solution, multiples = ridge->system.scalars;
    PHI_TRY(cg->matrix.apply(cg->matrix.state, u, cg->product));
    PHI_RUN(context, dots, cg->scalars, u, cg->product);
    PHI_RUN(context, dots, multiples, u, ridge->system.targets);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, multiples, multiples, cg->scalars);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, u, u, phi_repeated(multiples, u));
    return PHI_OK;
}

/* The start is certified before F is made, since it may need no steps. */
static phi_status step_cg(void *state, phi_task *task, phi_step *step)
{
    cg_state *self = state;
    phi_kernel_ridge *ridge = &self->ridge;
    if (self->fall == 0) {
        self->fall = 1;
        for (int64_t k = 0; k < task->count; k++)
            if (task->allowance[k] > 0)
                self->fall = fmax(self->fall, log(task->objective_at_zero[k] / task->allowance[k]));
        if (task->start) PHI_TRY(rescale_start(ridge, task->context));
    } else if (!ridge->inverse.apply) {
        return precondition(self, task, step);
    }
    return phi_refinement_step(&ridge->refinement, task, step);
}

const phi_method phi_kernel_cg = {.solver = PHI_SOLVER_CG,
                                  .operators = PHI_OPERATOR_KERNEL,
                                  .memory = "an exact kernel fit",
                                  .state_bytes = sizeof(cg_state),
                                  .plan = plan_cg,
                                  .allocate = allocate,
                                  .start = start,
                                  .step = step_cg,
                                  .certify = phi_kernel_ridge_certify};

const phi_method phi_kernel_cg_last_resort = {.solver = PHI_SOLVER_CG,
                                              .operators = PHI_OPERATOR_KERNEL,
                                              .memory = "an exact kernel fit",
                                              .state_bytes = sizeof(cg_state),
                                              .plan = plan_last_resort,
                                              .allocate = allocate,
                                              .start = start,
                                              .step = step_cg,
                                              .certify = phi_kernel_ridge_certify};
