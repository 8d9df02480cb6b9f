/* Ridge with more columns than rows, by the n x n system. That is kernel ridge with the linear
 * kernel, which is fitted as a problem of its own; from its coefficients c,
 *
 *     w = Z'c.
 *
 * It squares the condition number, so a root of the rows takes over if the gap stays open. */
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/eigenvalues.h"

#include <math.h>

typedef struct dual_system {
    phi_ridge ridge;
    double *host_factors; /* c, with a row for each of the rows */
    phi_array factors;
} dual_system;

static phi_problem kernel_problem(const phi_problem *problem)
{
    phi_problem dual = *problem;
    dual.kernel.kind = dual.options.kernel = PHI_KERNEL_LINEAR;
    dual.options.solver =
        dual.options.criterion == PHI_CRITERION_AUTO ? PHI_SOLVER_DUAL_CHOLESKY : PHI_SOLVER_AUTO;
    dual.options.keep_duals = 0;
    dual.warm_start = NULL;
    dual.indices_only = true;
    return dual;
}

phi_price phi_ridge_dual_price(const phi_problem *problem)
{
    const int64_t n = problem->moments.weighted_rows;
    const phi_operation factorising =
        problem->options.criterion == PHI_CRITERION_AUTO ? PHI_OP_CHOLESKY : PHI_OP_EIGEN;
    return phi_price_plus(
        phi_row_products_price(problem, n), 1,
        phi_price_of(problem->context, phi_algebra(factorising, PHI_F64, n, n, 0)));
}

static void plan_cholesky(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!phi_ridge_plan(problem, PHI_SOLVER_DUAL_CHOLESKY, plan)) return;
    if (phi_least_mu(problem->mu, problem->outputs) == 0)
        plan->obstacle = PHI_NEEDS_PENALTY;
    else if (problem->context->group.ranks > 1)
        plan->obstacle = "does not work over several ranks";
    else if (problem->options.solver == PHI_SOLVER_AUTO && !phi_ridge_is_wide(problem))
        plan->obstacle = "is for more columns than rows";
    else
        plan->seconds = phi_ridge_dual_price(problem).seconds;
}

static void plan_scoring(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!phi_ridge_plan_scoring(problem, plan)) return;
    if (problem->options.criterion == PHI_CRITERION_AUTO || !phi_ridge_is_wide(problem))
        plan->obstacle = "scores by the n x n system only if there are more columns than rows";
    else if (problem->mu && phi_least_mu(problem->mu, problem->outputs) == 0)
        plan->obstacle = PHI_NEEDS_PENALTY;
    else if (phi_products_hide_columns(problem))
        plan->obstacle = "would lose the smaller columns to rounding";
    else if (problem->watch->criterion_is_free && problem->data->sparse &&
             problem->moments.weighted_rows > PHI_LARGEST_SPARSE_EIGEN)
        plan->obstacle = PHI_TOO_SPARSE;
    else
        plan->seconds = phi_ridge_dual_price(problem).seconds;
}

static phi_status allocate(void *state, phi_task *task)
{
    dual_system *self = state;
    const int64_t rows = task->problem->data->rows;
    PHI_TRY(phi_ridge_allocate(state, task));
    PHI_TRY(PHI_NEW_HOST(task->context, rows * task->count, &self->host_factors));
    PHI_TRY(phi_new_array(task->context, rows, task->count, &self->factors));
    phi_problem dual = kernel_problem(task->problem);
    return task->context->backend.counting ? phi_count_fit(&dual) : PHI_OK;
}

/* Take a kernel model's coefficients, and its choice of mu. */
static phi_status take_model(dual_system *self, phi_task *task, const phi_model *dual)
{
    phi_model *model = task->features->model;
    const phi_curve_point blank = phi_blank_curve_point();
    if (dual->curve_length > 0)
        PHI_TRY(phi_model_add_curve(model, dual->criterion, dual->curve_length));
    for (int64_t i = 0; i < dual->curve_length * model->outputs; i++) {
        model->curve[i] = dual->curve[i];
        model->curve[i].gamma = blank.gamma;
        model->curve[i].log_likelihood = blank.log_likelihood;
    }
    for (int64_t k = 0; k < task->count; k++) {
        model->reports[k].mu = task->mu[k] = dual->reports[k].mu;
        model->reports[k].score = dual->reports[k].score;
        model->reports[k].degrees_of_freedom = dual->reports[k].degrees_of_freedom;
        model->reports[k].solver = dual->reports[k].solver;
        for (int64_t term = 0; term < dual->terms; term++)
            self->host_factors[k * self->factors.rows + dual->support_indices[term]] =
                dual->coefficients[k * (dual->terms + 1) + term];
    }
    PHI_TRY(phi_upload(task->context, self->ridge.gap.mu, task->mu));
    return phi_upload(task->context, self->factors, self->host_factors);
}

static phi_status find_slopes(dual_system *self, const phi_task *task)
{
    phi_ridge *ridge = &self->ridge;
    const int64_t d = ridge->covariance.columns;
    const phi_array sums = phi_row_range(ridge->covariance.sums, 0, d + 1);
    PHI_TRY(phi_spend_passes(task->problem, 1));
    PHI_RUN(task->context, fill, sums, 0);
    phi_sweep sweep = phi_problem_sweep(task->problem);
    while (phi_sweep_next(&sweep))
        PHI_RUN(task->context, adjoint, &sweep.rows, phi_sweep_part(&sweep, self->factors), PHI_F64,
                sums);
    PHI_RUN(task->context, copy, ridge->refinement.cg.solution, phi_row_range(sums, 0, d));
    ridge->has_slopes = true;
    return phi_sweep_end(&sweep, phi_no_array());
}

/* Whether even the weakest of the library's own penalties left out some direction of the rows, as
 * happens to what varies little beside a factor that many columns share. */
static bool lacks_directions(const phi_problem *problem, const phi_model *model)
{
    return !problem->mu && !problem->options.grid && model->curve_length > 0 &&
           model->curve[model->curve_length - 1].degrees_of_freedom <
               (double)problem->moments.weighted_rows - 0.5;
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    const phi_problem *problem = task->problem, dual = kernel_problem(problem);
    const double passes_before = problem->watch->passes;
    phi_model *model = NULL;
    phi_status status = phi_solve(&dual, &model);
    /* Products that overflow leave the rows themselves in range. */
    if (status == PHI_ERROR_RANGE && problem->mu && problem->options.solver == PHI_SOLVER_AUTO)
        return phi_ridge_give_up(step);
    PHI_TRY(status);
    problem->watch->passes = passes_before + model->reports[0].passes;
    step->iterations = model->reports[0].iterations;
    status = take_model(state, task, model);
    phi_model_free(model);
    PHI_TRY(status);
    step->outcome =
        lacks_directions(problem, task->features->model) ? PHI_STEP_FAILED : PHI_STEP_SETTLED;
    /* Without this pass, all the work before it would be lost. */
    return PHI_UNINTERRUPTED(problem, find_slopes(state, task));
}

const phi_method phi_ridge_dual_cholesky = {.solver = PHI_SOLVER_DUAL_CHOLESKY,
                                            .operators = PHI_OPERATOR_ROWS,
                                            .memory = "factorising the rows' products",
                                            .state_bytes = sizeof(dual_system),
                                            .plan = plan_cholesky,
                                            .allocate = allocate,
                                            .start = phi_ridge_start,
                                            .step = step,
                                            .certify = phi_ridge_certify};

const phi_method phi_ridge_dual_eigen = {.solver = PHI_SOLVER_EIGEN,
                                         .operators = PHI_OPERATOR_ROWS,
                                         .memory = "diagonalising the rows' products",
                                         .state_bytes = sizeof(dual_system),
                                         .plan = plan_scoring,
                                         .allocate = allocate,
                                         .start = phi_ridge_start,
                                         .step = step,
                                         .certify = phi_ridge_certify};
