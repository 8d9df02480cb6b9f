/* Ridge by a spectrum of C, which serves every mu and gives the least norm at 0:
 *
 *     w = vectors diag(1 / (values + mu)) loadings. */
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/closed_form.h"
#include "solvers/select/eigenvalues.h"
#include "solvers/select/ridge_path.h"

#include <math.h>

/* About how many candidates the library's own grid gives a fold, on well-scaled columns. */
static const double TYPICAL_PENALTIES = 15;
/* Refinement mends nothing outside the span of the vectors. Where they are fewer than the columns,
 * the objective is left high by the square of their error, which the gap does not see. Below this
 * share of the largest value that would show, and the slower QR takes over. */
static const double LEAST_SPANNED_SHARE = 1e-20;

typedef struct eigen_system {
    phi_ridge ridge;
    phi_spectrum spectrum;
} eigen_system;

/* Whether it pays to make sparse wide rows dense, for the sake of exact scores. */
static bool may_densify(const phi_problem *problem)
{
    const double rows = (double)problem->moments.weighted_rows;
    if (!problem->data->sparse || problem->data->columns <= PHI_LARGEST_SPARSE_EIGEN) return true;
    /* Where products hide a column, folds would need this root too, at every candidate. */
    return phi_ridge_is_wide(problem) && phi_products_hide_columns(problem) &&
           (double)problem->data->columns * rows * rows <= pow(PHI_LARGEST_SPARSE_EIGEN, 3);
}

static bool scores(const phi_problem *problem)
{
    return problem->options.criterion != PHI_CRITERION_AUTO;
}

/* Wide rows come here when their products have failed, or would. */
static bool skips_covariance(const phi_problem *problem)
{
    return phi_ridge_is_wide(problem) &&
           (scores(problem) || problem->options.solver == PHI_SOLVER_AUTO);
}

static void plan_eigen(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const bool wide = phi_ridge_is_wide(problem);
    if (!phi_ridge_plan_scoring(problem, plan)) return;
    if (scores(problem)) {
        const bool optional =
            problem->watch->criterion_is_free || (wide && !phi_products_hide_columns(problem));
        if (optional && !may_densify(problem)) plan->obstacle = PHI_TOO_SPARSE;
    } else if (problem->options.solver == PHI_SOLVER_AUTO && phi_ridge_has_one_mu(problem) &&
               phi_root_size(problem) == features->width) {
        plan->obstacle = "is slower than one triangular factor";
    }
    if (plan->obstacle) return;
    const phi_price price =
        skips_covariance(problem) ? (phi_price){.seconds = INFINITY} : phi_spectrum_price(problem);
    plan->seconds = price.seconds;
    plan->workspace = fmax(price.workspace, phi_root_workspace(problem));
    plan->failure = "the columns' scales differ too much for the solver eigen";
}

/* The fits of a fold share one spectrum, as the watch's set-up. */
static void plan_shared(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const phi_fit_options *options = &problem->options;
    if (!phi_ridge_plan(problem, PHI_SOLVER_AUTO, plan)) return;
    if (!problem->watch->selecting || options->penalty_kind != PHI_PENALTY_AUTO ||
        phi_ridge_is_wide(problem)) {
        plan->obstacle = "is shared only by the penalties of a fold";
        return;
    }
    const phi_spectrum *kept = problem->watch->setup;
    plan->seconds = phi_covariance_pass_seconds(problem, PHI_F64);
    if (kept) {
        if (!phi_spectrum_resolves(kept, phi_least_mu(problem->mu, problem->outputs)))
            plan->obstacle = "cannot resolve so weak a penalty";
        return;
    }
    /* Half of the candidates may be too weak for it, or never be tried. It must leave room for the
     * methods that then take over: a factor and its Gram matrix. */
    const double penalties = options->grid ? (double)options->grid_count : TYPICAL_PENALTIES;
    const phi_price price = phi_spectrum_price(problem);
    plan->seconds += price.seconds / (penalties / 2);
    plan->workspace = price.workspace + 2 * sizeof(double) * pow((double)features->width, 2);
}

/* out = vectors (coordinates / (values + mu)). It spoils the coordinates. */
static phi_status expand(const eigen_system *self, phi_array coordinates, phi_array out)
{
    const phi_covariance *covariance = &self->ridge.covariance;
    const phi_array divisors = phi_row_range(covariance->sums, 0, coordinates.rows);
    PHI_RUN(covariance->context, combine, divisors, 1,
            phi_repeated(self->spectrum.values, divisors), 1,
            phi_repeated(self->ridge.gap.mu, divisors));
    PHI_RUN(covariance->context, map, PHI_MAP_QUOTIENT, divisors, coordinates, divisors);
    PHI_RUN(covariance->context, gemm, out, 1, self->spectrum.vectors, divisors, 0);
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const eigen_system *self = state;
    const phi_array coordinates = phi_row_range(out, 0, self->spectrum.values.rows);
    PHI_RUN(self->ridge.covariance.context, gemm, coordinates, 1,
            phi_transposed(self->spectrum.vectors), in, 0);
    return expand(self, coordinates, out);
}

static phi_status solve(eigen_system *self, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = &self->ridge;
    const phi_spectrum *spectrum = &self->spectrum;
    const double mu = phi_least_mu(task->mu, task->count);
    const bool spans = spectrum->vectors.columns == spectrum->vectors.rows ||
                       spectrum->smallest + mu > LEAST_SPANNED_SHARE * spectrum->largest;
    if (!spans || !phi_spectrum_resolves(spectrum, mu)) return phi_ridge_give_up(step);
    PHI_TRY(expand(self, spectrum->loadings, phi_ridge_first_solution(ridge)));
    ridge->gap.inverse = (phi_linear_map){apply_inverse, self};
    ridge->gap.exact = true;
    return phi_ridge_begin_refining(ridge, task, step);
}

static phi_status diagonalise(eigen_system *self, phi_task *task, double least_mu)
{
    phi_covariance *covariance = &self->ridge.covariance;
    if (skips_covariance(task->problem))
        PHI_TRY(phi_spectrum_of_root(covariance, &self->spectrum));
    else
        PHI_TRY(phi_spectrum_for(covariance, least_mu, &self->spectrum));
    if (scores(task->problem)) return phi_ridge_choose(task, covariance, &self->spectrum);
    self->ridge.gap.precise = self->spectrum.of_root;
    return task->context->backend.counting
               ? phi_covariance_sum_precisely(covariance, phi_no_array())
               : PHI_OK;
}

static phi_status allocate_eigen(void *state, phi_task *task)
{
    PHI_TRY(phi_ridge_allocate(state, task));
    return task->context->backend.counting ? diagonalise(state, task, 0) : PHI_OK;
}

static phi_status step_eigen(void *state, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = state;
    if (ridge->refines) return phi_refinement_step(&ridge->refinement, task, step);
    double least_mu = 0;
    PHI_TRY(phi_least_candidate(task, &least_mu));
    const phi_status status = diagonalise(state, task, least_mu);
    PHI_TRY(phi_upload(task->context, ridge->gap.mu, task->mu));
    PHI_TRY(status);
    return solve(state, task, step);
}

static phi_status keep_spectrum(eigen_system *self, phi_watch *watch)
{
    phi_spectrum *kept = NULL;
    PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &kept));
    PHI_TRY(phi_spectrum_of_covariance(&self->ridge.covariance, &watch->kept, kept));
    if (!self->ridge.covariance.context->backend.counting) watch->setup = kept;
    return PHI_OK;
}

static phi_status allocate_shared(void *state, phi_task *task)
{
    phi_watch *watch = task->problem->watch;
    PHI_TRY(phi_ridge_allocate(state, task));
    return task->context->backend.counting && !watch->setup ? keep_spectrum(state, watch) : PHI_OK;
}

static phi_status step_shared(void *state, phi_task *task, phi_step *step)
{
    eigen_system *self = state;
    phi_watch *watch = task->problem->watch;
    if (self->ridge.refines) return phi_refinement_step(&self->ridge.refinement, task, step);
    if (!watch->setup) PHI_TRY(keep_spectrum(self, watch));
    self->spectrum = *(const phi_spectrum *)watch->setup;
    return solve(self, task, step);
}

const phi_method phi_ridge_eigen = {.solver = PHI_SOLVER_EIGEN,
                                    .operators = PHI_OPERATOR_ROWS | PHI_OPERATOR_MOMENTS,
                                    .memory = "diagonalising the covariance",
                                    .state_bytes = sizeof(eigen_system),
                                    .plan = plan_eigen,
                                    .allocate = allocate_eigen,
                                    .start = phi_ridge_start,
                                    .step = step_eigen,
                                    .certify = phi_ridge_certify};

const phi_method phi_ridge_shared_eigen = {.solver = PHI_SOLVER_EIGEN,
                                           .operators = PHI_OPERATOR_ROWS,
                                           .memory = "diagonalising the covariance",
                                           .state_bytes = sizeof(eigen_system),
                                           .plan = plan_shared,
                                           .allocate = allocate_shared,
                                           .start = phi_ridge_start,
                                           .step = step_shared,
                                           .certify = phi_ridge_certify};
