/* Coordinate descent as the driver sees it. One output's sweep is serial, so the threads take a
 * block of outputs. Each output rests once it seems solved, until all do. */
#include "solvers/driver/block_proof.h"
#include "solvers/methods/descent/descent.h"
#include "solvers/select/eigenvalues.h"

#include <float.h>

/* The sweeps in which the gap must fall tenfold, or a Newton method takes over. A forced descent
 * gets more, except at a gap so small that rounding may be the cause. */
enum { PATIENCE = 200, FORCED_PATIENCE = 20000 };
static const double NEAR_ROUNDING = 1e-13;

/* Guesses for tall rows: the sweeps of a kinked loss; the coupling under which other methods are
 * quicker on a smooth one; and the coupling times rows for each column that makes it hopeless. */
static const double LEAST_SWEEPS = 20, SWEEPS_A_COUPLING = 40;
static const double WEAK_COUPLING = 0.9, MOST_STIFFNESS = 1e4;
/* Up to so many rows for each column, the rows are nearly separable, and the coupling matters
 * little. */
static const double SEPARABLE_RATIO = 3;

/* On a smooth loss Newton's method is priced at one factor, and makes about so many. The sweeps may
 * cost as much, so on tall rows each is charged that share of its price. */
static const double RIVAL_FACTORS = 4;

/* More outputs in a block keep the threads busier. It takes at most this share of the free memory.
 */
enum { OUTPUTS_A_THREAD = 3 };
static const double BLOCK_ROOM = 0.1;
/* With fewer cells for each column, touching an output's own vectors costs more than its sweeps. */
static const double BLOCK_CELLS_A_COLUMN = 8;
/* After a certificate that fails, an estimate must fall by this factor. */
static const double RETRY_FALL = 0.5;

typedef struct output_state {
    phi_descent descent;
    phi_bound estimate;
    double retry_bar;    /* the estimate to get under, whatever the allowance is */
    double milestone;    /* the estimate that would count as progress */
    int64_t idle_sweeps; /* since the last that did */
    bool resting, stalled, certified;
} output_state;

typedef struct descent_state {
    output_state *outputs;
    phi_block_proof proofs;
    double *shown; /* host: the coefficients for a progress report */
} descent_state;

static const char *obstacle_of(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    if (problem->context->group.ranks > 1) return "runs in one process only";
    if (!problem->context->backend.ops->dual_sweeps) return "runs on the CPU only";
    if (!problem->data->resident) return "needs all the rows in memory";
    if (problem->data->whole.x.layout == PHI_COLUMN_MAJOR) return "needs row-major or CSR rows";
    if (problem->loss.form == PHI_FORM_EXPONENTIAL) return "does not fit the exponential loss";
    return phi_features_obstacle(problem);
}

/* How far a row's score moves with its own dual variable: C times its squared length. A kinked
 * regression's duals are bounded, so there it is in units of the first target. */
static double coupling_of(const phi_problem *problem)
{
    const bool in_units = problem->loss.form == PHI_FORM_KINKED && !problem->loss.margin;
    const double unit = in_units ? problem->moments.deviations[problem->data->columns] : 1;
    return phi_mean_squared_length(problem) / (2 * problem->mu[0]) /
           (double)problem->moments.weighted_rows / fmax(unit, DBL_MIN);
}

static bool is_nearly_separable(const phi_operator *features)
{
    return (double)features->problem->data->rows <= SEPARABLE_RATIO * (double)features->width;
}

/* With many more rows than columns the dual has directions that no score sees, and sweeps cross
 * those the more slowly the stronger the coupling is. A kink with no factor is slower still by CG.
 */
static bool is_too_stiff(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const double ratio = (double)problem->data->rows / (double)features->width;
    return !is_nearly_separable(features) && coupling_of(problem) * ratio > MOST_STIFFNESS &&
           (problem->loss.form != PHI_FORM_KINKED || phi_factor_is_modest(features));
}

/* With a weak coupling a smooth loss takes few passes by any method, and the others have every
 * thread. */
static bool suits_tall_rows(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    if (is_too_stiff(features)) return false;
    return problem->loss.form == PHI_FORM_KINKED ||
           (coupling_of(problem) > WEAK_COUPLING &&
            (problem->data->sparse || !phi_factor_is_modest(features)));
}

/* It needs even columns. Without its duals, a warm start is of use only to the other methods. */
static bool suits(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const int64_t rows = problem->data->rows;
    return (rows < features->width || suits_tall_rows(features)) &&
           (!problem->warm_start || problem->warm_start->dual_count == rows) &&
           !phi_few_columns_dominate(problem);
}

static bool is_forced(const phi_problem *problem)
{
    return problem->options.solver == PHI_SOLVER_COORDINATE_DESCENT;
}

static double sweep_seconds(const phi_problem *problem)
{
    const phi_work sweep = {.operation = PHI_OP_DUAL_SWEEP,
                            .arithmetic = PHI_F64,
                            .x = phi_data_shape(problem->data, problem->data->rows),
                            .loss = problem->loss.form};
    return phi_price_of(problem->context, sweep).seconds;
}

/* Each output takes about so many numbers for each row and each column. */
static int64_t block_size(const phi_operator *features)
{
    const double a_row = 20, a_column = 20;
    const phi_problem *problem = features->problem;
    const phi_backend *backend = &problem->context->backend;
    const double bytes =
        sizeof(double) * (a_row * (double)problem->data->rows + a_column * (double)features->width);
    const double fitting = BLOCK_ROOM * (double)phi_memory_left(backend) / bytes;
    if (backend->traits.threads == 1 ||
        problem->data->stored_cells < BLOCK_CELLS_A_COLUMN * (double)features->width)
        return 1;
    const int64_t wanted = phi_min(OUTPUTS_A_THREAD * backend->traits.threads, PHI_MOST_DESCENTS);
    const int64_t widest = (int64_t)fmax(fmin((double)wanted, fitting), 1);
    return (problem->outputs - 1) / ((problem->outputs - 1) / widest + 1) + 1;
}

/* The turns that so many outputs take on the threads. */
static double turns_of(const phi_problem *problem, int64_t count)
{
    return ceil((double)count / (double)problem->context->backend.traits.threads);
}

static void plan(const phi_operator *features, phi_plan *plan)
{
    plan->obstacle = obstacle_of(features);
    if (!plan->obstacle && !is_forced(features->problem) && !suits(features))
        plan->obstacle = "does not suit this problem";
    if (plan->obstacle) return;
    const phi_problem *problem = features->problem;
    plan->seconds = phi_factorless_seconds(features);
    if (problem->loss.form == PHI_FORM_KINKED && problem->data->rows >= features->width) {
        const double sweeps = LEAST_SWEEPS + SWEEPS_A_COUPLING * coupling_of(problem);
        plan->seconds =
            fmin(sweeps * sweep_seconds(problem), phi_usual_factors(problem) * plan->seconds);
    }
    plan->block = block_size(features);
    plan->seconds *= turns_of(problem, plan->block);
    plan->speculative = !is_forced(problem);
    plan->always_hands_on = plan->hands_on_duals = true;
}

static phi_status allocate(void *state, phi_task *task)
{
    descent_state *self = state;
    phi_context *context = task->context;
    const int64_t size = task->features->width + 1;
    PHI_TRY(PHI_NEW_HOST(context, task->count, &self->outputs));
    for (int64_t k = 0; k < task->count; k++)
        PHI_TRY(phi_descent_create(task->features, &self->outputs[k].descent));
    if (task->problem->options.progress)
        PHI_TRY(PHI_NEW_HOST(context, size * task->count, &self->shown));
    return phi_block_proof_create(task, &self->proofs);
}

static phi_status start(void *state, phi_task *task)
{
    descent_state *self = state;
    for (int64_t k = 0; k < task->count; k++) {
        output_state *output = &self->outputs[k];
        phi_task one = phi_task_part(task, k);
        *output = (output_state){.descent = output->descent,
                                 .estimate = {.objective = NAN, .risk = NAN, .excess = NAN},
                                 .retry_bar = INFINITY,
                                 .milestone = INFINITY};
        PHI_TRY(phi_descent_start(&output->descent, &one));
    }
    return PHI_OK;
}

/* On tall rows a kink's tenfold fall may cost no more than a whole fit by CG is guessed to. */
static double patience_of(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    if (problem->loss.form != PHI_FORM_KINKED || is_nearly_separable(features)) return PATIENCE;
    return fmin(PATIENCE, phi_usual_factors(problem) * phi_factorless_seconds(features) /
                              sweep_seconds(problem));
}

static void review(output_state *output)
{
    const phi_iterate *at = &output->descent.at;
    const double excess = output->descent.excess;
    output->idle_sweeps++;
    if (excess < output->milestone) {
        output->milestone = excess / 10;
        output->idle_sweeps = 0;
    }
    const bool patient =
        is_forced(&at->primal.problem) && output->milestone >= NEAR_ROUNDING * at->objective;
    output->stalled = (double)output->idle_sweeps >=
                          (patient ? FORCED_PATIENCE : patience_of(at->primal.features)) ||
                      !isfinite(excess);
    output->resting =
        output->stalled || excess <= fmin(phi_iterate_allowance(at), output->retry_bar);
    output->certified = false;
}

static phi_status report(const descent_state *self, int64_t k, phi_step *step)
{
    output_state *output = &self->outputs[k];
    const int64_t size = self->proofs.coefficients.rows;
    phi_step own = {.estimates = &output->estimate};
    review(output);
    PHI_TRY(phi_iterate_report(&output->descent.at, output->descent.excess, &own));
    if (own.coefficients) phi_copy_vector(self->shown + k * size, own.coefficients, size);
    step->coefficients = self->shown;
    return PHI_OK;
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    const descent_state *self = state;
    const phi_problem *problem = task->problem;
    phi_descent *sweeping[PHI_MOST_DESCENTS];
    int64_t places[PHI_MOST_DESCENTS];
    int count = 0;
    bool settled = true, stalled = false;
    for (int64_t k = 0; k < task->count; k++) {
        output_state *output = &self->outputs[k];
        const phi_task one = phi_task_part(task, k);
        phi_step unused;
        output->resting |=
            task->proved[k] || !phi_iterate_may_step(&output->descent.at, &one, &unused);
        if (output->resting) continue;
        places[count] = k;
        sweeping[count++] = &output->descent;
    }
    if (count > 0) PHI_TRY(phi_descents_sweep(sweeping, count));
    for (int i = 0; i < count; i++) PHI_TRY(report(self, places[i], step));

    step->iterations = count > 0;
    step->wants_certificate = true;
    for (int64_t k = 0; k < task->count; k++) {
        const output_state *output = &self->outputs[k];
        step->estimates[k] = output->estimate;
        step->wants_certificate &= output->resting;
        if (task->proved[k]) continue;
        settled &= output->stalled || output->descent.at.exact;
        stalled |= output->stalled;
    }
    if (settled) step->outcome = stalled ? PHI_STEP_SETTLED : PHI_STEP_ROUNDING;
    step->seconds = turns_of(problem, count) * sweep_seconds(problem);
    if (problem->data->rows >= task->features->width)
        step->seconds /= fmax(RIVAL_FACTORS / phi_usual_factors(problem), 1);
    return PHI_OK;
}

static phi_status certify_output(void *state, phi_task *one, int64_t k, phi_proof *proof)
{
    output_state *output = &((descent_state *)state)->outputs[k];
    phi_iterate *at = &output->descent.at;
    if (output->certified) return PHI_OK;
    PHI_TRY(phi_iterate_refresh(at));
    if (output->resting) output->retry_bar = RETRY_FALL * output->descent.excess;
    output->resting = output->stalled;
    output->certified = true;
    return phi_iterate_certify(at, one, at->duals, NULL, proof);
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    return phi_certify_each(certify_output, state, task, &((descent_state *)state)->proofs, proof);
}

const phi_method phi_coordinate_descent_method = {.solver = PHI_SOLVER_COORDINATE_DESCENT,
                                                  .operators = PHI_OPERATOR_ROWS,
                                                  .memory = "coordinate descent",
                                                  .state_bytes = sizeof(descent_state),
                                                  .plan = plan,
                                                  .allocate = allocate,
                                                  .start = start,
                                                  .step = step,
                                                  .certify = certify};
