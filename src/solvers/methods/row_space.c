/* Any loss on fewer rows than columns. The optimum lies in the span of the rows Z, so with
 *
 *     L L' = Z Z',    w = Z' inverse(L') v,
 *
 * the scores are Z w = L v, and |w| = |v|. The n x n rows L are fitted as a problem of their own,
 * and its point is proved on Z. The products round away the digits of much smaller columns, so
 * another method takes over if the gap stays open. */
#include "solvers/methods/row_space.h"

#include "solvers/driver/block_proof.h"
#include "solvers/driver/driver.h"
#include "solvers/driver/solvers.h"
#include "solvers/linalg/cholesky.h"
#include "solvers/methods/newton/iterate.h"
#include "solvers/objective/block_primal.h"
#include "solvers/select/eigenvalues.h"

#include <float.h>

/* The fit on L aims at this share of the tolerance, and leaves the rest to the rounding of L. */
static const double TOLERANCE_SHARE = 0.5;
/* Shares of each row's squared length, for rows that depend on others. More moves the scores. */
static const double FIRST_JITTER = 64 * DBL_EPSILON, MOST_JITTER = 1e-10;

/* Even a smooth loss takes about so many factors of order n for each output. */
static const double LEAST_FACTORS = 3;

enum { SQUARES = 4 }; /* of order n: two here, and Newton's two on L */

/* Of all the outputs, to one tolerance. */
typedef struct solution {
    phi_array factors; /* inverse(L') v, above the intercepts */
    phi_array duals;
    phi_report *reports;
} solution;

typedef struct row_space {
    phi_block_primal block; /* for a softmax */
    phi_iterate at;         /* otherwise, for one output at a time */
    phi_block_proof proofs;
    phi_array points;
    phi_array lower, rows; /* L; and Z Z', which a row-major copy of L replaces */
    phi_data data;
    /* The driver's first stage is proved too, in case the rounding of L spoils a tighter one. */
    solution solutions[2];
    int stages, solved, taken; /* how many are wanted, found, and taken for this block */
    bool failed;
    bool untried_start; /* the caller's may need no steps */
} row_space;

bool phi_row_space_suits(const phi_operator *features)
{
    const phi_problem *problem = features->problem;
    const phi_fit_options *options = &problem->options;
    return features->own_columns && problem->data->rows < features->width &&
           options->solver == PHI_SOLVER_AUTO && options->max_passes == 0 &&
           options->loss != PHI_LOSS_SQUARE && problem->context->group.ranks == 1 &&
           problem->data->resident && !phi_primal_obstacle(problem) &&
           phi_squares_are_modest(features, SQUARES, problem->data->rows) &&
           !phi_products_hide_columns(problem);
}

static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!phi_row_space_suits(features)) {
        plan->obstacle = "does not suit this problem";
        plan->only_takes_over = true; /* so no refusal speaks of it */
        return;
    }
    const int64_t n = problem->data->rows;
    const phi_price products = phi_row_products_price(problem, n);
    const phi_work cholesky = phi_algebra(PHI_OP_CHOLESKY, PHI_F64, n, n, 0);
    const phi_work gram = phi_algebra(PHI_OP_GRAM, PHI_F32, n, n, 0);
    const double factorising = phi_price_of(problem->context, cholesky).seconds;
    const double factor = factorising + phi_price_of(problem->context, gram).seconds;
    plan->block = problem->outputs;
    plan->seconds =
        products.seconds + factorising +
        (double)problem->outputs * fmax(phi_usual_factors(problem), LEAST_FACTORS) * factor;
    plan->workspace = products.workspace;
    plan->always_hands_on = true;
    plan->hands_on_duals = !phi_is_joint(problem);
}

/* The same problem on L. Its moments and scaling are still to be found. */
static phi_problem problem_on_factor(row_space *self, const phi_problem *problem)
{
    const int64_t n = problem->data->rows;
    phi_data *data = &self->data;
    *data = *problem->data;
    data->columns = n;
    data->stored_cells = (double)n * (double)n;
    data->type = PHI_F64;
    data->sparse = false;
    data->labels.column_names = NULL;
    data->labels.schema = NULL;
    data->whole.x = phi_array_matrix(phi_transposed(self->rows));
    data->whole.cells = n * n;
    data->whole.index = NULL;
    phi_problem inner = phi_problem_on(problem, data);
    inner.options.keep_duals = !phi_is_joint(problem);
    return inner;
}

static phi_status allocate(void *state, phi_task *task)
{
    row_space *self = state;
    phi_context *context = task->context;
    const int64_t n = task->problem->data->rows, outputs = task->problem->outputs;
    const bool joint = phi_is_joint(task->problem);
    PHI_TRY(joint ? phi_block_create(task->features, outputs, &self->block)
                  : phi_iterate_create(task->features, &self->at));
    if (!joint) PHI_TRY(phi_block_proof_create(task, &self->proofs));
    PHI_TRY(phi_new_array(context, n, n, &self->lower));
    PHI_TRY(phi_new_array(context, n, n, &self->rows));
    PHI_TRY(phi_new_array(context, task->features->width + 1, task->count, &self->points));
    self->stages = task->problem->options.tolerance < PHI_FIRST_STAGE ? 2 : 1;
    for (solution *each = self->solutions; each < self->solutions + self->stages; each++) {
        PHI_TRY(phi_new_array(context, n + 1, outputs, &each->factors));
        if (!joint) PHI_TRY(phi_new_array(context, n, outputs, &each->duals));
        PHI_TRY(PHI_ARENA_RECORDS(&context->scratch, outputs, &each->reports));
    }
    if (!context->backend.counting) return PHI_OK;
    const phi_problem inner = problem_on_factor(self, task->problem);
    return phi_count_fit(&inner);
}

static phi_status start(void *state, phi_task *task)
{
    row_space *self = state;
    phi_block_primal *block = &self->block;
    self->untried_start = task->start && task->start == task->problem->warm_start;
    self->taken = 0;
    for (int64_t k = 0; !phi_is_joint(task->problem) && k < task->count; k++) {
        phi_task cold = phi_task_part(task, k);
        cold.start = NULL;
        PHI_TRY(phi_iterate_start(&self->at, &cold));
    }
    if (!phi_is_joint(task->problem)) return PHI_OK;
    PHI_TRY(phi_block_select(block, task->first, task->count, task->mu[0]));
    for (int64_t k = 0; k < task->count; k++)
        task->objective_at_zero[k] = block->at_zero[k] / task->problem->moments.total_weight;
    return task->start ? phi_block_from_model(block, task->start, self->points)
                       : phi_block_constant(block, self->points);
}

static phi_status copy_products(void *state, phi_array lower)
{
    const row_space *self = state;
    PHI_RUN(self->data.context, copy, lower, self->rows);
    return PHI_OK;
}

static phi_status factorise(row_space *self, const phi_problem *problem)
{
    phi_context *context = problem->context;
    const phi_kernel_function dot = {.kind = PHI_KERNEL_LINEAR};
    const phi_array diagonal = phi_diagonal(self->rows), trace = phi_block(self->lower, 0, 0, 1, 1);
    phi_sweep sweep = phi_problem_sweep(problem);
    while (phi_sweep_next(&sweep))
        PHI_RUN(context, kernel_tile, &dot, &sweep.rows, &sweep.rows, true, self->rows);
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    /* No share of its own length would lift a row of zeros. */
    PHI_RUN(context, dots, trace, diagonal, phi_no_array());
    PHI_RUN(context, combine, diagonal, 1, diagonal, DBL_EPSILON * DBL_EPSILON,
            phi_repeated(trace, diagonal));
    const phi_factor_request request = {.form = copy_products,
                                        .state = self,
                                        .first_jitter = FIRST_JITTER,
                                        .most_jitter = MOST_JITTER};
    double jitter;
    PHI_TRY(phi_factorise(context, &request, self->lower, &jitter));
    self->failed = !isfinite(jitter);
    if (self->failed) return PHI_OK;
    PHI_RUN(context, fill_upper, self->lower, false);
    PHI_RUN(context, copy, phi_transposed(self->rows), self->lower);
    return PHI_OK;
}

static phi_status take_model(row_space *self, const phi_model *model)
{
    phi_context *context = self->data.context;
    const solution *next = &self->solutions[self->solved];
    memcpy(next->reports, model->reports, (size_t)model->outputs * sizeof(phi_report));
    PHI_TRY(phi_upload(context, next->factors, model->coefficients));
    if (next->duals.values) PHI_TRY(phi_upload(context, next->duals, model->duals));
    PHI_RUN(context, solve_triangular, self->lower, true,
            phi_row_range(next->factors, 0, self->lower.rows));
    self->solved++;
    return PHI_OK;
}

static double stage_tolerance(const phi_problem *problem, int stage)
{
    return fmax(problem->options.tolerance, stage == 0 ? PHI_FIRST_STAGE : DBL_EPSILON);
}

static phi_status solve_stages(row_space *self, const phi_problem *problem, phi_model **models)
{
    phi_problem inner = problem_on_factor(self, problem);
    PHI_TRY(factorise(self, problem));
    if (self->failed) return PHI_OK;
    PHI_TRY(phi_problem_measure(&inner));
    for (int stage = 0; stage < self->stages && !problem->watch->cancelled; stage++) {
        inner.options.tolerance = TOLERANCE_SHARE * stage_tolerance(problem, stage);
        PHI_TRY(phi_solve(&inner, &models[stage]));
        PHI_TRY(PHI_UNINTERRUPTED(problem, take_model(self, models[stage])));
        inner.warm_start = models[stage];
    }
    return PHI_OK;
}

/* Making Z Z' counts as a pass, and reading L as none. */
static phi_status solve(row_space *self, const phi_problem *problem)
{
    const double passes = problem->watch->passes;
    phi_model *models[2] = {NULL};
    const phi_status status = solve_stages(self, problem, models);
    problem->watch->passes = passes + 1;
    phi_model_free(models[1]);
    phi_model_free(models[0]);
    if (status != PHI_ERROR_RANGE) return status;
    self->failed = true; /* the rows themselves may be in range when their products are not */
    return PHI_OK;
}

static phi_status take_solution(row_space *self, const phi_task *task)
{
    phi_operator *features = task->features;
    const int64_t n = self->lower.rows;
    const solution *next = &self->solutions[self->taken++];
    const phi_array factors = phi_column_range(next->factors, task->first, task->count);
    const phi_array points = phi_column_range(self->points, 0, task->count);
    for (int64_t output = task->first; output < task->first + task->count; output++) {
        features->model->reports[output].solver = next->reports[output].solver;
        features->model->reports[output].iterations += next->reports[output].iterations;
    }
    PHI_TRY(features->ops->adjoint(features, phi_row_range(factors, 0, n), points));
    PHI_RUN(task->context, copy, phi_row_range(points, features->width, 1),
            phi_row_range(factors, n, 1));
    return PHI_OK;
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    row_space *self = state;
    const bool untried_start = self->untried_start;
    self->untried_start = false;
    step->iterations = 0;
    step->wants_certificate = true;
    if (untried_start) return PHI_OK;
    if (self->solved == 0 && !self->failed) PHI_TRY(solve(self, task->problem));
    /* Without this pass, all the work before it would be lost. */
    if (self->taken < self->solved)
        PHI_TRY(PHI_UNINTERRUPTED(task->problem, take_solution(self, task)));
    if (self->taken == self->solved) step->outcome = PHI_STEP_SETTLED;
    return PHI_OK;
}

static phi_status certify_output(void *state, phi_task *one, int64_t k, phi_proof *proof)
{
    row_space *self = state;
    phi_iterate *at = &self->at;
    if (self->taken > 0) one->start = NULL;
    PHI_TRY(phi_iterate_start(at, one));
    if (self->taken == 0) {
        bool loaded;
        PHI_TRY(phi_iterate_load_duals(at, one, &loaded));
        return phi_iterate_certify(at, one, loaded ? at->duals : phi_no_array(), NULL, proof);
    }
    PHI_TRY(phi_download(one->context, at->point, phi_column(self->points, k)));
    at->point[at->primal.width] -= at->primal.origin;
    const phi_evidence evidence = {
        at->point, stage_tolerance(one->problem, self->taken - 1),
        .duals = phi_column(self->solutions[self->taken - 1].duals, one->first)};
    return phi_duality_gap(&at->primal, &evidence, proof);
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    row_space *self = state;
    return phi_is_joint(task->problem)
               ? phi_block_gap(&self->block, self->points, task->allowance, proof)
               : phi_certify_each(certify_output, self, task, &self->proofs, proof);
}

const phi_method phi_row_space_method = {.solver = PHI_SOLVER_NEWTON,
                                         .operators = PHI_OPERATOR_ROWS,
                                         .takes_joint = true,
                                         .memory = "factorising the rows' products",
                                         .state_bytes = sizeof(row_space),
                                         .plan = plan,
                                         .allocate = allocate,
                                         .start = start,
                                         .step = step,
                                         .certify = certify};
