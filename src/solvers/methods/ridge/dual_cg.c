/* Ridge on wide sparse rows, by conjugate gradients on the n x n system. With q the roots of the
 * rows' shares p, and A = diag(q) Z for the centred rows Z,
 *
 *     (A A' + mu I) u = diag(q) (centred y),    w = A'u.
 *
 * Its vectors have no entry for a column, and its diagonal evens out the rows' lengths. For any
 * r, and the g of ridge_gap.h,
 *
 *     g' inverse(C + mu I) g <= (|r| + |g - A'r| / sqrt(mu))^2.
 *
 * With this system's residual for r, the second term is only rounding. */
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* Rows that repeat with other targets give u directions that only mu holds, and that w does not
 * have. So if it would take more steps than these, cg.c goes on from its point. */
static const double MOST_STEPS = 100;

typedef struct dual_gradients {
    phi_ridge ridge; /* its refinement is on u */
    const phi_task *task;
    phi_context *context;
    /* n x 1. Dividing by inverse_roots, unlike a product, gives 0 in every row of weight 0. */
    phi_array roots, inverse_roots, diagonal;
    phi_array along;            /* inverse(diagonal) q, scaled to a product of 1 with q */
    phi_array targets, factors; /* n x k */
    phi_array slopes;           /* (d + 1) x k: the last A'v, above zeros */
    phi_array gradient;
    double *squares, *dual_objectives; /* host */
    int64_t steps;
} dual_gradients;

static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!phi_ridge_plan(problem, PHI_SOLVER_CG, plan)) return;
    plan->polishes = false;
    plan->speculative = true;
    /* A warm start has no u, and one made from its residuals would magnify their errors. */
    if (problem->data->sparse && problem->data->resident && phi_ridge_is_wide(problem) &&
        phi_ridge_may_attempt(problem) && !problem->warm_start && phi_ridge_stays_in_span(problem))
        plan->seconds = phi_ridge_attempt_seconds(problem);
    else
        plan->obstacle = PHI_ONLY_ATTEMPTED;
}

static phi_status weigh(const dual_gradients *self, phi_array out, phi_array in)
{
    PHI_RUN(self->context, map, PHI_MAP_QUOTIENT, out, in, phi_repeated(self->inverse_roots, in));
    return PHI_OK;
}

/* With an intercept, take off the multiple of `direction` that leaves v orthogonal to q. */
static phi_status project(const dual_gradients *self, phi_array direction, phi_array v)
{
    const phi_array products = self->ridge.covariance.scalars;
    if (!self->task->problem->options.intercept) return PHI_OK;
    PHI_RUN(self->context, dots, products, v, phi_repeated(self->roots, v));
    PHI_RUN(self->context, gemm, v, -1, direction, products, 1);
    return PHI_OK;
}

static phi_array slopes_of(const dual_gradients *self)
{
    return phi_row_range(self->slopes, 0, self->gradient.rows);
}

/* slopes = A'v. */
static phi_status adjoint(dual_gradients *self, phi_array v)
{
    PHI_TRY(phi_spend_passes(self->task->problem, 1));
    PHI_RUN(self->context, copy, self->factors, v);
    PHI_TRY(project(self, self->roots, self->factors));
    PHI_TRY(weigh(self, self->factors, self->factors));
    PHI_RUN(self->context, fill, self->slopes, 0);
    phi_sweep sweep = phi_problem_sweep(self->task->problem);
    while (phi_sweep_next(&sweep))
        PHI_RUN(self->context, adjoint, &sweep.rows, phi_sweep_part(&sweep, self->factors), PHI_F64,
                self->slopes);
    PHI_RUN(self->context, fill, phi_row_range(self->slopes, self->gradient.rows, 1), 0);
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status multiply(void *state, phi_array in, phi_array out)
{
    dual_gradients *self = state;
    PHI_TRY(adjoint(self, in));
    PHI_TRY(phi_spend_passes(self->task->problem, 1));
    phi_sweep sweep = phi_problem_sweep(self->task->problem);
    while (phi_sweep_next(&sweep))
        PHI_RUN(self->context, scores, &sweep.rows, self->slopes, PHI_F64,
                phi_sweep_part(&sweep, out));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    PHI_TRY(weigh(self, out, out));
    PHI_TRY(project(self, self->roots, out));
    PHI_RUN(self->context, map, PHI_MAP_ADD_PRODUCT, out, in, phi_repeated(self->ridge.gap.mu, in));
    return PHI_OK;
}

static phi_status precondition(void *state, phi_array in, phi_array out)
{
    const dual_gradients *self = state;
    PHI_RUN(self->context, map, PHI_MAP_QUOTIENT, out, in, phi_repeated(self->diagonal, in));
    return project(self, self->along, out);
}

static phi_status find_squares(const dual_gradients *self, phi_array a)
{
    const phi_array squares = self->ridge.covariance.scalars;
    PHI_RUN(self->context, dots, squares, a, a);
    return phi_download(self->context, self->squares, squares);
}

/* A step raises the dual objective by mu times its decrease. */
static phi_status estimate(void *state, phi_bound *estimates)
{
    dual_gradients *self = state;
    const phi_cg *cg = &self->ridge.refinement.cg;
    PHI_TRY(find_squares(self, cg->residual));
    for (int64_t k = 0; k < self->task->count; k++) {
        self->dual_objectives[k] += self->task->mu[k] * cg->decrease[k];
        estimates[k].excess = self->squares[k];
        estimates[k].objective = fmax(self->dual_objectives[k], 0) + self->squares[k];
    }
    return PHI_OK;
}

static phi_status allocate(void *state, phi_task *task)
{
    dual_gradients *self = state;
    phi_context *context = self->context = task->context;
    const int64_t n = task->problem->data->rows, d = task->features->width, k = task->count;
    PHI_TRY(phi_covariance_new(task->problem, &self->ridge.covariance));
    PHI_TRY(phi_ridge_gap_new(&self->ridge.covariance, &self->ridge.gap));
    PHI_TRY(phi_refinement_allocate(context, n, k, (phi_linear_map){multiply, self},
                                    (phi_linear_map){precondition, self}, estimate,
                                    &self->ridge.refinement));
    PHI_TRY(phi_new_array(context, n, 1, &self->roots));
    PHI_TRY(phi_new_array(context, n, 1, &self->inverse_roots));
    PHI_TRY(phi_new_array(context, n, 1, &self->diagonal));
    PHI_TRY(phi_new_array(context, n, 1, &self->along));
    PHI_TRY(phi_new_array(context, n, k, &self->targets));
    PHI_TRY(phi_new_array(context, n, k, &self->factors));
    PHI_TRY(phi_new_array(context, d + 1, k, &self->slopes));
    PHI_TRY(phi_new_array(context, d, k, &self->gradient));
    PHI_TRY(PHI_NEW_HOST(context, k, &self->dual_objectives));
    return PHI_NEW_HOST(context, k, &self->squares);
}

/* The rows are left unshifted for their lengths, which keeps them sparse. */
static phi_status read_rows(const dual_gradients *self)
{
    const phi_kernel_function dot = {.kind = PHI_KERNEL_LINEAR};
    phi_sweep sweep = phi_problem_sweep(self->task->problem);
    sweep.shift = NULL;
    PHI_TRY(phi_spend_passes(self->task->problem, 1));
    while (phi_sweep_next(&sweep)) {
        PHI_TRY(
            phi_block_shares(&self->ridge.covariance, &sweep, phi_sweep_part(&sweep, self->roots)));
        PHI_RUN(self->context, copy, phi_sweep_part(&sweep, self->targets),
                phi_sweep_targets(&sweep));
        PHI_RUN(self->context, kernel_diagonal, &dot, &sweep.rows,
                phi_sweep_part(&sweep, self->diagonal));
    }
    return phi_sweep_end(&sweep, phi_no_array());
}

static phi_status start(void *state, phi_task *task)
{
    dual_gradients *self = state;
    phi_ridge *ridge = &self->ridge;
    phi_context *context = self->context;
    const phi_array q = self->roots, diagonal = self->diagonal, targets = self->targets;
    const phi_array product = phi_column(ridge->covariance.scalars, 0);
    phi_task cold = *task;
    cold.start = NULL;
    self->task = task;
    PHI_TRY(phi_ridge_start(ridge, &cold));
    PHI_TRY(read_rows(self));
    PHI_RUN(context, map, PHI_MAP_ROOT, q, q, phi_no_array());
    PHI_RUN(context, fill, self->inverse_roots, 1);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, self->inverse_roots, self->inverse_roots, q);
    PHI_RUN(context, combine, targets, 1, targets, -1,
            phi_repeated(ridge->covariance.target_means, targets));
    PHI_TRY(weigh(self, targets, targets));
    PHI_TRY(project(self, q, targets));
    PHI_TRY(weigh(self, diagonal, diagonal));
    PHI_TRY(weigh(self, diagonal, diagonal));
    PHI_RUN(context, combine, diagonal, 1, diagonal, phi_least_mu(task->mu, task->count),
            phi_no_array());
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, self->along, q, diagonal);
    PHI_RUN(context, dots, product, self->along, q);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, self->along, self->along, phi_repeated(product, q));
    PHI_RUN(context, fill, ridge->refinement.cg.solution, 0);
    const phi_refinement_settings settings = {.when_stalled = PHI_STEP_FAILED};
    self->steps = 0;
    phi_refinement_start(&ridge->refinement, task->count, settings);
    return PHI_OK;
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    dual_gradients *self = state;
    phi_refinement *refinement = &self->ridge.refinement;
    PHI_TRY(phi_refinement_step(refinement, task, step));
    self->steps += step->iterations;
    self->ridge.has_slopes = self->steps > 0;
    if ((double)self->steps + refinement->steps_left > MOST_STEPS) step->outcome = PHI_STEP_FAILED;
    return PHI_OK;
}

static phi_status prove(dual_gradients *self, const phi_task *task, phi_proof *proof)
{
    phi_ridge *ridge = &self->ridge;
    const phi_cg *cg = &ridge->refinement.cg;
    PHI_TRY(multiply(self, cg->solution, cg->residual));
    PHI_RUN(self->context, combine, cg->residual, 1, self->targets, -1, cg->residual);
    PHI_TRY(phi_ridge_prove(&ridge->gap, slopes_of(self), task->mu, self->gradient, phi_no_array(),
                            proof));
    PHI_TRY(adjoint(self, cg->residual));
    PHI_RUN(self->context, combine, self->gradient, 1, self->gradient, -1, slopes_of(self));
    PHI_TRY(find_squares(self, self->gradient));
    double *rests = self->dual_objectives;
    memcpy(rests, self->squares, (size_t)task->count * sizeof *rests);
    PHI_TRY(find_squares(self, cg->residual));
    for (int64_t k = 0; k < task->count; k++) {
        const double root = sqrt(self->squares[k]) + sqrt(rests[k] / task->mu[k]);
        phi_ridge_tighten(&ridge->gap, k, root * root, &proof->bounds[k]);
    }
    return PHI_OK;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    dual_gradients *self = state;
    phi_ridge *ridge = &self->ridge;
    if (ridge->has_slopes) {
        PHI_TRY(prove(self, task, proof));
    } else {
        phi_ridge_prove_constant(&ridge->gap, proof);
        PHI_RUN(self->context, copy, ridge->refinement.cg.residual, self->targets);
    }
    for (int64_t k = 0; k < task->count; k++)
        self->dual_objectives[k] = proof->bounds[k].objective - proof->bounds[k].excess;
    return phi_refinement_certify(&ridge->refinement, task, proof->bounds, false);
}

const phi_method phi_ridge_dual_cg = {.solver = PHI_SOLVER_CG,
                                      .operators = PHI_OPERATOR_ROWS,
                                      .memory = "ridge on so many columns",
                                      .state_bytes = sizeof(dual_gradients),
                                      .plan = plan,
                                      .allocate = allocate,
                                      .start = start,
                                      .step = step,
                                      .certify = certify};
