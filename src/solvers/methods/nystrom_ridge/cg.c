/* Ridge on landmarks (Rudi, Carratino and Rosasco 2017): conjugate gradients on
 *
 *     H x = A' diag(s) y,    H = A' diag(s) A + lambda I,    lambda = S mu,
 *
 * where the intercept has no lambda, preconditioned by B, the same matrix from a sample of the
 * rows. For the residual g, S (P - min P) = g' inverse(H) g. Two bounds hold on that:
 *
 *     g' inverse(H) g <= g_b^2 / S + |g_w - g_b m|^2 / lambda,  with m the mean of the features;
 *     (B z)' inverse(H) B z <= z' B z / share  for any z, since H is at least that share of B.
 *
 * The first is the duality gap. The second is tighter: it takes for z what the preconditioner makes
 * of g, and leaves to the first only g - B z, so that the factor need not be trusted. */
#include "solvers/linalg/refinement.h"
#include "solvers/methods/nystrom_ridge/preconditioner.h"

#include <float.h>
#include <math.h>

enum {
    USUAL_STEPS = 20,
    MOST_F32_STEPS = 150, /* a float32 factor that needs more loses to a new one in float64 */
    PACE_STEPS = 8        /* judging a sample later wastes steps; sooner, it misjudges */
};

typedef struct nystrom_ridge {
    const phi_nystrom *fit;
    phi_context *context;
    const phi_task *task;
    phi_refinement refinement;
    phi_sampled_factor factor;
    phi_type type;      /* of the sample */
    bool stale, larger; /* the next step is to make a new factor, and from more rows */
    bool moved;         /* from w = 0 */
    /* With an intercept, these have one more column, in which a certificate finds m. */
    phi_array raw, sums, squares, targets;
    phi_sample_room sample_room;
    double *dots, *values; /* host: one for each column of those */
} nystrom_ridge;

static bool has_intercept(const nystrom_ridge *self)
{
    return self->fit->problem->options.intercept;
}

static double total_weight(const nystrom_ridge *self)
{
    return self->fit->problem->moments.total_weight;
}

static phi_array slopes_of(const nystrom_ridge *self, phi_array a)
{
    return phi_row_range(a, 0, self->fit->width);
}

static phi_array outputs_of(const nystrom_ridge *self, phi_array a)
{
    return phi_column_range(a, 0, self->task->count);
}

static phi_status download_dots(const nystrom_ridge *self, phi_array a, phi_array b)
{
    PHI_RUN(self->context, dots, self->refinement.cg.scalars, a, b);
    return phi_download(self->context, self->dots, self->refinement.cg.scalars);
}

/* Add the penalty's part of H v to the rows' part. */
static phi_status add_penalty(const nystrom_ridge *self, phi_array v, phi_array sums)
{
    const phi_array slopes = slopes_of(self, sums);
    PHI_RUN(self->context, combine, slopes, 1, slopes, self->factor.lambda, slopes_of(self, v));
    if (!has_intercept(self)) PHI_RUN(self->context, fill, phi_row_range(sums, slopes.rows, 1), 0);
    return PHI_OK;
}

static phi_status apply_matrix(void *state, phi_array in, phi_array out)
{
    nystrom_ridge *self = state;
    const phi_nystrom *fit = self->fit;
    const phi_array raw = outputs_of(self, self->raw);
    PHI_TRY(phi_spend_passes(fit->problem, 1));
    PHI_TRY(phi_nystrom_to_raw(fit, in, raw));
    PHI_RUN(self->context, fill, out, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    while (phi_nystrom_next(fit, &sweep))
        PHI_TRY(phi_kernel_normal(&fit->values, &sweep.rows, &fit->columns, sweep.weights, raw,
                                  phi_no_array(), self->refinement.settings.arithmetic, out,
                                  phi_no_array()));
    PHI_TRY(phi_nystrom_end_sweep(fit, &sweep, out));
    self->moved = true;
    return add_penalty(self, in, out);
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    phi_sampled_factor *factor = state;
    const int64_t unknowns = factor->inverse.factor.rows;
    PHI_RUN(factor->fit->context, copy, out, in);
    if (!factor->factored || unknowns == 0) return PHI_OK;
    return phi_cholesky_solve(&factor->inverse, phi_row_range(in, 0, unknowns),
                              phi_row_range(out, 0, unknowns));
}

/* sums = A' diag(s) (A x - y), and dots = the weighted squares of those residuals. */
static phi_status sweep_residuals(const nystrom_ridge *self, phi_type arithmetic)
{
    const phi_nystrom *fit = self->fit;
    const phi_task *task = self->task;
    PHI_TRY(phi_spend_passes(fit->problem, 1));
    PHI_TRY(phi_nystrom_to_raw(fit, self->refinement.cg.solution, outputs_of(self, self->raw)));
    PHI_RUN(self->context, fill, self->sums, 0);
    PHI_RUN(self->context, fill, self->squares, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = self->targets.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        const phi_array targets = phi_row_range(self->targets, 0, sweep.rows.count);
        PHI_RUN(self->context, copy, outputs_of(self, targets),
                phi_column_range(phi_sweep_targets(&sweep), task->first, task->count));
        PHI_TRY(phi_kernel_normal(&fit->values, &sweep.rows, &fit->columns, sweep.weights,
                                  self->raw, targets, arithmetic, self->sums, self->squares));
    }
    PHI_TRY(phi_nystrom_end_sweep(fit, &sweep, self->sums));
    PHI_TRY(phi_sum_ranks(self->context, self->squares));
    return phi_download(self->context, self->dots, self->squares);
}

/* dots = the first bound on the vectors in cg.product, over S. It spoils them. */
static phi_status bound_by_duality(const nystrom_ridge *self)
{
    const phi_array g = self->refinement.cg.product, centred = slopes_of(self, g);
    const phi_array last = phi_row_range(g, centred.rows, 1);
    const double total = total_weight(self);
    if (has_intercept(self))
        PHI_RUN(self->context, gemm, centred, -1 / total,
                slopes_of(self, phi_column(self->sums, g.columns)), last, 1);
    PHI_RUN(self->context, combine, centred, 1 / sqrt(self->factor.lambda) / sqrt(total), centred,
            0, phi_no_array());
    PHI_RUN(self->context, combine, last, 1 / total, last, 0, phi_no_array());
    return download_dots(self, g, g);
}

static phi_status find_duality_gaps(const nystrom_ridge *self, phi_bound *bounds)
{
    PHI_RUN(self->context, copy, self->refinement.cg.product, self->refinement.cg.residual);
    PHI_TRY(bound_by_duality(self));
    for (int64_t k = 0; k < self->task->count; k++) bounds[k].excess = self->dots[k];
    return PHI_OK;
}

/* The second bound, over S, from z' B z. */
static double bound_by_sample(const nystrom_ridge *self, double energy)
{
    if (!self->factor.factored || !(energy > 0)) return INFINITY;
    return energy / self->fit->setup->share / total_weight(self);
}

static phi_status tighten(const nystrom_ridge *self, phi_bound *bounds)
{
    const phi_cg *cg = &self->refinement.cg;
    const phi_task *task = self->task;
    bool pays = false;
    for (int64_t k = 0; k < task->count; k++)
        pays |= bounds[k].excess > task->allowance[k] &&
                bound_by_sample(self, cg->energy[k]) < fmin(bounds[k].excess, bounds[k].objective);
    PHI_TRY(phi_share_host(self->context, &pays, sizeof pays));
    if (!pays) return PHI_OK;
    PHI_TRY(
        phi_nystrom_sample_product(self->fit, &self->sample_room, cg->preconditioned, cg->product));
    PHI_TRY(add_penalty(self, cg->preconditioned, cg->product));
    PHI_TRY(download_dots(self, cg->preconditioned, cg->product));
    for (int64_t k = 0; k < task->count; k++)
        self->values[k] = bound_by_sample(self, self->dots[k]);
    PHI_RUN(self->context, combine, cg->product, 1, cg->residual, -1, cg->product);
    PHI_TRY(bound_by_duality(self));
    for (int64_t k = 0; k < task->count; k++)
        bounds[k].excess =
            fmin(bounds[k].excess, pow(sqrt(self->values[k]) + sqrt(self->dots[k]), 2));
    return PHI_OK;
}

/* The steps fit the rounding of the kernel values too, so the residual does not show it. */
static phi_status add_rounding(const nystrom_ridge *self, phi_bound *bounds)
{
    const phi_array raw = outputs_of(self, self->raw);
    PHI_TRY(phi_download(self->context, self->values, phi_row_range(raw, self->fit->width, 1)));
    PHI_TRY(download_dots(self, slopes_of(self, raw), slopes_of(self, raw)));
    for (int64_t k = 0; k < raw.columns; k++) {
        const double error = phi_nystrom_score_error(self->fit, self->dots[k], self->values[k]);
        bounds[k].excess += error * error;
        bounds[k].noise =
            error * (error + 2 * sqrt(bounds[k].risk)) + 8 * DBL_EPSILON * bounds[k].objective;
    }
    return PHI_OK;
}

static phi_status find_objectives(const nystrom_ridge *self, phi_bound *bounds)
{
    const phi_array w = slopes_of(self, self->refinement.cg.solution);
    for (int64_t k = 0; k < w.columns; k++) bounds[k].risk = self->dots[k] / total_weight(self);
    PHI_TRY(download_dots(self, w, w));
    for (int64_t k = 0; k < w.columns; k++) {
        bounds[k].excess = bounds[k].objective = bounds[k].risk + self->task->mu[k] * self->dots[k];
        if (!isfinite(bounds[k].objective))
            return phi_fail(PHI_ERROR_RANGE, "the objective overflows: rescale the data");
    }
    return PHI_OK;
}

/* One pass for the objectives, which are their own bounds, and for the residual that CG starts
 * from. */
static phi_status restart(nystrom_ridge *self, phi_type arithmetic, phi_bound *bounds)
{
    phi_cg *cg = &self->refinement.cg;
    const phi_array gradient = outputs_of(self, self->sums);
    PHI_TRY(sweep_residuals(self, arithmetic));
    if (arithmetic == PHI_F32 && !isfinite(self->dots[0])) { /* a kernel value overflowed it */
        self->refinement.settings.arithmetic = PHI_F64;
        PHI_TRY(sweep_residuals(self, PHI_F64));
    }
    PHI_TRY(find_objectives(self, bounds));
    PHI_TRY(add_penalty(self, cg->solution, gradient));
    PHI_RUN(self->context, combine, cg->residual, -1, gradient, 0, phi_no_array());
    return phi_cg_start(cg);
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    nystrom_ridge *self = state;
    /* At w = 0 the scores are exact in any arithmetic. */
    const phi_type arithmetic = self->moved ? PHI_F64 : self->refinement.settings.arithmetic;
    PHI_TRY(restart(self, arithmetic, proof->bounds));
    if (arithmetic == PHI_F64) {
        PHI_TRY(find_duality_gaps(self, proof->bounds));
        PHI_TRY(tighten(self, proof->bounds));
        PHI_TRY(add_rounding(self, proof->bounds));
    }
    proof->coefficients = outputs_of(self, self->raw);
    return phi_refinement_certify(&self->refinement, task, proof->bounds, true);
}

static phi_status estimate(void *state, phi_bound *estimates)
{
    const nystrom_ridge *self = state;
    const phi_cg *cg = &self->refinement.cg;
    PHI_TRY(find_duality_gaps(self, estimates));
    for (int64_t k = 0; k < self->task->count; k++) {
        phi_bound *now = &estimates[k];
        now->objective = fmax(now->objective - cg->decrease[k] / total_weight(self),
                              DBL_EPSILON * now->objective);
        /* A factor that had no room for the sample's digits does not foretell the second bound. */
        if (self->factor.room.type == self->type || self->type == PHI_F32)
            now->excess = fmin(now->excess, bound_by_sample(self, cg->energy[k]));
    }
    return PHI_OK;
}

static phi_status precondition(nystrom_ridge *self)
{
    PHI_TRY(phi_sampled_factor_update(&self->factor, self->type, self->larger));
    if (!self->factor.factored && self->type == PHI_F32)
        PHI_TRY(phi_sampled_factor_update(&self->factor, self->type = PHI_F64, false));
    self->stale = self->larger = false;
    phi_refinement_start(
        &self->refinement, self->task->count,
        (phi_refinement_settings){.arithmetic = self->type, .pace_steps = PACE_STEPS});
    return PHI_OK;
}

/* Start from the sample's own solution, which takes no pass. Its residual need not be proved. */
static phi_status solve_sample(nystrom_ridge *self, phi_step *step)
{
    phi_cg *cg = &self->refinement.cg;
    PHI_TRY(phi_nystrom_sample_gradient(self->fit, &self->sample_room, self->task->first,
                                        cg->solution, cg->residual));
    PHI_TRY(apply_inverse(&self->factor, cg->residual, cg->product));
    if (!has_intercept(self))
        PHI_RUN(self->context, fill, phi_row_range(cg->product, self->fit->width, 1), 0);
    PHI_TRY(phi_share(self->context, cg->product));
    PHI_TRY(download_dots(self, cg->product, cg->product));
    for (int64_t k = 0; k < self->task->count; k++)
        if (!isfinite(self->dots[k])) /* a kernel value overflowed float32 */
            PHI_RUN(self->context, fill, phi_column(cg->product, k), 0);
    PHI_RUN(self->context, combine, cg->solution, 1, cg->solution, -1, cg->product);
    self->moved = true;
    PHI_TRY(restart(self, self->type, step->estimates));
    return phi_refinement_certify(&self->refinement, self->task, step->estimates, true);
}

/* A sample that leaves too many steps gives way to a larger one, and float32 to float64. */
static phi_status step(void *state, phi_task *task, phi_step *step)
{
    nystrom_ridge *self = state;
    if (self->stale) {
        PHI_TRY(precondition(self));
        if (!self->moved && self->factor.factored && self->fit->setup->threshold > 0)
            return solve_sample(self, step);
    }
    PHI_TRY(phi_refinement_step(&self->refinement, task, step));
    const double left = self->refinement.steps_left, affordable = self->factor.affordable_steps;
    self->stale = self->larger = left > affordable;
    const bool failed =
        step->outcome != PHI_STEP_GOING || (isinf(affordable) && left > MOST_F32_STEPS);
    if (self->type == PHI_F64 || !failed) return PHI_OK;
    self->type = PHI_F64;
    self->stale = true;
    step->outcome = PHI_STEP_GOING;
    return PHI_OK;
}

static phi_status start(void *state, phi_task *task)
{
    nystrom_ridge *self = state;
    const phi_nystrom *fit = self->fit;
    const phi_problem *problem = task->problem;
    self->task = task;
    self->factor.lambda = task->mu[0] * total_weight(self);
    self->factor.factored = self->larger = false;
    self->stale = true;
    self->moved = task->start != NULL;
    self->type = phi_nystrom_f32_serves(fit, self->factor.lambda) ? PHI_F32 : PHI_F64;
    PHI_TRY(phi_share_host(self->context, &self->type, sizeof self->type));
    phi_refinement_start(&self->refinement, task->count, (phi_refinement_settings){0});

    self->raw.columns = self->sums.columns = self->squares.columns = self->targets.columns =
        task->count + has_intercept(self);
    PHI_RUN(self->context, fill, self->targets, 0);
    PHI_RUN(self->context, fill, self->raw, 0);
    PHI_RUN(self->context, fill, phi_row_range(self->raw, fit->width, 1), 1);
    for (int64_t k = 0; k < task->count; k++) {
        const int64_t column = problem->data->columns + task->first + k;
        const double mean = problem->moments.means[column];
        self->dots[k] = has_intercept(self) ? mean : 0;
        task->objective_at_zero[k] =
            pow(hypot(problem->moments.deviations[column], mean - self->dots[k]), 2);
    }
    const phi_array solution = self->refinement.cg.solution;
    if (task->start) return phi_nystrom_start(fit, task->start, task->first, solution);
    PHI_RUN(self->context, fill, solution, 0);
    return phi_upload(self->context, phi_row_range(solution, fit->width, 1), self->dots);
}

static phi_status allocate(void *state, phi_task *task)
{
    nystrom_ridge *self = state;
    phi_context *context = self->context = task->context;
    self->fit = task->features->state;
    const int64_t size = self->fit->width + 1, columns = task->count + has_intercept(self);
    PHI_TRY(phi_refinement_allocate(
        context, size, task->count, (phi_linear_map){apply_matrix, self},
        (phi_linear_map){apply_inverse, &self->factor}, estimate, &self->refinement));
    PHI_TRY(phi_new_array(context, size, columns, &self->raw));
    PHI_TRY(phi_new_array(context, size, columns, &self->sums));
    PHI_TRY(phi_new_array(context, 1, columns, &self->squares));
    PHI_TRY(phi_new_array(context, phi_nystrom_block_rows(task->problem), columns, &self->targets));
    PHI_TRY(phi_sample_room_new(self->fit, task->count, &self->sample_room));
    PHI_TRY(PHI_NEW_HOST(context, columns, &self->dots));
    PHI_TRY(PHI_NEW_HOST(context, columns, &self->values));
    return phi_sampled_factor_allocate(self->fit, task->count, &self->factor);
}

static void plan(const phi_operator *features, phi_plan *plan)
{
    if (features->problem->options.loss != PHI_LOSS_SQUARE)
        plan->obstacle = "fits only the square loss";
    plan->seconds = USUAL_STEPS * features->pass_seconds;
    plan->workspace = features->workspace;
    plan->block = features->problem->outputs;
    plan->needs_equal_mu = true;
}

const phi_method phi_nystrom_cg = {.solver = PHI_SOLVER_CG,
                                   .operators = PHI_OPERATOR_NYSTROM,
                                   .memory = "ridge on so many landmarks",
                                   .state_bytes = sizeof(nystrom_ridge),
                                   .plan = plan,
                                   .allocate = allocate,
                                   .start = start,
                                   .step = step,
                                   .certify = certify};
