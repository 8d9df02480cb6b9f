/* Ridge by conjugate gradients on (C + mu I) w = c, preconditioned by its diagonal: a pass a step.
 */
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* Guesses at its passes; lower ones try it more often in vain. The first is about what text takes.
 * The second is the fewest in which it matches a factor, on dense columns that are uncorrelated. */
static const double SPARSE_PASSES = 100, DENSE_PASSES = 17;
/* With this many columns for each row, steps may do better with no preconditioner. The diagonal's
 * condition number counts several times, since its eigenvalues are spread more evenly. */
static const double PLAIN_WIDTH = 2, DIAGONAL_SPREAD = 4;
/* The first steps on sparse rows are often the slowest. A longer trial wastes more before a factor.
 */
static const double SPARSE_TRIAL_SHARE = 0.15;
/* Dense rows show their pace at once. */
enum { DENSE_PACE_STEPS = 2 };
/* Steps without progress before it stops. Rounding can make it need more than one an unknown. */
enum { LEAST_PATIENCE = 200 };

typedef struct conjugate_gradients {
    phi_ridge ridge;
    phi_array padded;   /* (d + 1) x k: a direction, with intercepts of 0 */
    phi_array diagonal; /* d x k: of C + mu I */
    bool plain;
    const double *mu;
    double *squares; /* host: of each residual */
} conjugate_gradients;

static void plan_last_resort(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!phi_ridge_plan(problem, PHI_SOLVER_CG, plan)) return;
    if (phi_least_mu(problem->mu, problem->outputs) == 0) plan->obstacle = PHI_NEEDS_PENALTY;
    plan->seconds = INFINITY;
    plan->polishes = false;
}

double phi_ridge_attempt_seconds(const phi_problem *problem)
{
    const bool sparse = problem->data->sparse;
    const phi_price factor = phi_ridge_is_wide(problem)
                                 ? phi_ridge_dual_price(problem)
                                 : phi_ridge_cholesky_price(problem, PHI_F64);
    const double rival =
        sparse ? factor.seconds
               : fmin(factor.seconds, phi_ridge_cholesky_price(problem, PHI_F32).seconds);
    const double seconds =
        (sparse ? SPARSE_PASSES : DENSE_PASSES) * phi_covariance_pass_seconds(problem, PHI_F64);
    return seconds < rival && (sparse || problem->data->resident) ? seconds : INFINITY;
}

/* It goes before a factor that would cost more. On dense rows it must then be as accurate. */
static void plan_attempt(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const bool sparse = problem->data->sparse, wide = phi_ridge_is_wide(problem);
    plan_last_resort(features, plan);
    if (plan->obstacle) return;
    if (sparse ? problem->options.solver != PHI_SOLVER_AUTO
               : wide || !phi_ridge_may_attempt(problem)) {
        plan->obstacle = PHI_ONLY_ATTEMPTED;
        return;
    }
    plan->seconds = phi_ridge_attempt_seconds(problem);
    plan->speculative = true;
    plan->polishes = !sparse;
    /* Where that factor and its Gram matrix do not fit, there is no accuracy to match. */
    if (!sparse) plan->workspace = 2 * sizeof(double) * pow((double)features->width, 2);
}

static phi_status multiply(void *state, phi_array in, phi_array out)
{
    conjugate_gradients *self = state;
    phi_ridge *ridge = &self->ridge;
    PHI_RUN(ridge->covariance.context, combine, phi_row_range(self->padded, 0, in.rows), -1, in, 0,
            phi_no_array());
    return phi_covariance_product(&ridge->covariance, self->padded, ridge->gap.mu,
                                  ridge->refinement.settings.arithmetic, out);
}

static phi_status precondition(void *state, phi_array in, phi_array out)
{
    const conjugate_gradients *self = state;
    phi_context *context = self->ridge.covariance.context;
    if (self->plain)
        PHI_RUN(context, copy, out, in);
    else
        PHI_RUN(context, map, PHI_MAP_QUOTIENT, out, in, self->diagonal);
    return PHI_OK;
}

static phi_status estimate(void *state, phi_bound *estimates)
{
    const conjugate_gradients *self = state;
    const phi_cg *cg = &self->ridge.refinement.cg;
    PHI_RUN(cg->context, dots, cg->scalars, cg->residual, cg->residual);
    PHI_TRY(phi_download(cg->context, self->squares, cg->scalars));
    for (int64_t k = 0; k < cg->residual.columns; k++) {
        estimates[k].objective -= cg->decrease[k];
        estimates[k].excess = self->squares[k] / self->mu[k];
    }
    return PHI_OK;
}

static phi_status allocate(void *state, phi_task *task)
{
    conjugate_gradients *self = state;
    phi_refinement *refinement = &self->ridge.refinement;
    const int64_t d = task->features->width;
    PHI_TRY(phi_ridge_allocate(state, task));
    refinement->cg.matrix = (phi_linear_map){multiply, self};
    refinement->cg.preconditioner = (phi_linear_map){precondition, self};
    refinement->estimate = estimate;
    PHI_TRY(phi_new_zeros(task->context, d + 1, task->count, &self->padded));
    PHI_TRY(phi_new_array(task->context, d, task->count, &self->diagonal));
    return PHI_NEW_HOST(task->context, task->count, &self->squares);
}

/* Plain steps stay in the span of the rows, where a large column sets the condition number. The
 * diagonal evens out the columns, and turns the steps into directions that only the penalty holds.
 */
bool phi_ridge_stays_in_span(const phi_problem *problem)
{
    const double rows = (double)problem->moments.weighted_rows,
                 mu = phi_least_mu(problem->mu, problem->outputs);
    double used = 0, trace = 0, largest = 0, scaled_trace = 0;
    for (int64_t j = 0; j < problem->data->columns; j++) {
        const double variance =
            pow(problem->moments.deviations[j] * phi_problem_scale(problem, j), 2);
        used += variance > 0;
        trace += variance;
        largest = fmax(largest, variance);
        scaled_trace += variance / (variance + mu);
    }
    const double plain = 1 + largest / (trace / rows + mu);
    const double diagonal = (1 + scaled_trace / rows) * (1 + trace / used / mu);
    return used > PLAIN_WIDTH * rows && plain < DIAGONAL_SPREAD * diagonal;
}

static phi_status start_with(conjugate_gradients *self, phi_task *task,
                             phi_refinement_settings settings)
{
    phi_ridge *ridge = &self->ridge;
    const phi_array diagonal = self->diagonal;
    const phi_array norms = phi_repeated(ridge->covariance.norms, diagonal);
    PHI_TRY(phi_ridge_start(ridge, task));
    if (!task->start) PHI_RUN(task->context, fill, ridge->refinement.cg.solution, 0);
    PHI_RUN(task->context, map, PHI_MAP_PRODUCT, diagonal, norms, norms);
    PHI_RUN(task->context, combine, diagonal, 1, diagonal, 1,
            phi_repeated(ridge->gap.mu, diagonal));
    /* Only the bound by 1 / mu sees a nearly collinear pair, so the digits are judged by that. */
    if (!settings.polishes)
        PHI_TRY(phi_covariance_product_type(task->problem, &settings.arithmetic));
    phi_refinement_start(&ridge->refinement, task->count, settings);
    self->mu = task->mu;
    self->plain = phi_ridge_stays_in_span(task->problem);
    PHI_TRY(phi_share_host(task->context, &self->plain, sizeof self->plain));
    ridge->has_slopes = ridge->refines = true;
    return PHI_OK;
}

static phi_status start_last_resort(void *state, phi_task *task)
{
    /* Nothing else fits, so it waits for as many steps as exact arithmetic could need. */
    const int64_t rank = phi_min(task->features->width, task->problem->moments.weighted_rows);
    const phi_refinement_settings settings = {.when_stalled = PHI_STEP_ROUNDING,
                                              .patience = phi_max(rank, LEAST_PATIENCE)};
    return start_with(state, task, settings);
}

static phi_status start_attempt(void *state, phi_task *task)
{
    const bool dense = !task->problem->data->sparse;
    const phi_refinement_settings settings = {
        .arithmetic = PHI_F64,
        .polishes = dense,
        .polished = PHI_FACTORISED_GAP,
        .when_stalled = PHI_STEP_FAILED,
        .step_seconds = phi_covariance_pass_seconds(task->problem, PHI_F64),
        .trial_share = dense ? 0 : SPARSE_TRIAL_SHARE,
        .pace_steps = dense ? DENSE_PACE_STEPS : 0};
    return start_with(state, task, settings);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = state;
    return phi_refinement_step(&ridge->refinement, task, step);
}

const phi_method phi_ridge_cg = {.solver = PHI_SOLVER_CG,
                                 .operators = PHI_OPERATOR_ROWS,
                                 .memory = "ridge on so many columns",
                                 .state_bytes = sizeof(conjugate_gradients),
                                 .plan = plan_last_resort,
                                 .allocate = allocate,
                                 .start = start_last_resort,
                                 .step = step,
                                 .certify = phi_ridge_certify};

const phi_method phi_ridge_cg_attempt = {.solver = PHI_SOLVER_CG,
                                         .operators = PHI_OPERATOR_ROWS,
                                         .memory = "ridge on so many columns",
                                         .state_bytes = sizeof(conjugate_gradients),
                                         .plan = plan_attempt,
                                         .allocate = allocate,
                                         .start = start_attempt,
                                         .step = step,
                                         .certify = phi_ridge_certify};
