/* Exact kernel ridge by L L' = W K W + lambda I, of which only the lower triangle is ever touched.
 * A float32 factor only preconditions, and gives no likelihood and no scores. */
#include "solvers/methods/kernel_ridge/kernel_ridge.h"
#include "solvers/select/closed_form.h"

#include <math.h>

/* Columns of inverse(L) that are made at once: memory against the speed of a solve. */
enum { INVERSE_COLUMNS = 256 };
/* A float32 factor that leaves more than this gap, or needs more than these steps, gives way to a
 * float64 one. Stricter limits factorise twice more often. */
static const double REFINED_GAP = 1e-16, MOST_F32_STEPS = 50;

typedef struct cholesky_state {
    phi_kernel_ridge ridge;
    phi_cholesky inverse;
    bool stores;
    double jitter;
    phi_kernel_scores scores;
    phi_array diagonal, columns; /* of Q and of inverse(L), where the criterion needs them */
} cholesky_state;

static bool needs_diagonal(const phi_problem *problem)
{
    const phi_criterion criterion = problem->options.criterion;
    return criterion == PHI_CRITERION_LOO || criterion == PHI_CRITERION_GCV;
}

phi_factorisation phi_kernel_cholesky_price(const phi_operator *features, phi_type type)
{
    const phi_problem *problem = features->problem;
    const int64_t n = features->width;
    phi_price price = phi_algebra_price(problem, PHI_OP_CHOLESKY, type, n, n, 0);
    price = phi_price_plus(
        price, 2 * phi_refining_products(type),
        phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, type, n, n, problem->outputs));
    if (needs_diagonal(problem)) /* the zeros of the identity save two thirds */
        price = phi_price_plus(price, 1.0 / 3,
                               phi_algebra_price(problem, PHI_OP_SOLVE_TRIANGULAR, type, n, n, n));
    return (phi_factorisation){type, price};
}

static void plan_factor(const phi_operator *features, phi_type type, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    if (!problem->mu) plan->obstacle = "cannot score every mu at once";
    if (problem->options.loss != PHI_LOSS_SQUARE) plan->obstacle = "needs the square loss";
    if (plan->obstacle) return;
    bool stores;
    const phi_price price =
        phi_factorisation_price(features, phi_kernel_cholesky_price(features, type), &stores);
    plan->needs_equal_mu = plan->polishes = true;
    phi_kernel_ridge_offer(features, price, type == PHI_F64, plan);
}

static phi_status allocate_factor(cholesky_state *self, const phi_task *task, phi_type type)
{
    phi_context *context = task->context;
    const int64_t size = task->features->width;
    phi_drop_preconditioner(task);
    PHI_TRY(phi_kernel_ridge_allocate(task, true, &self->ridge));
    if (type == PHI_F64) PHI_TRY(phi_kernel_scores_allocate(task, task->count, &self->scores));
    if (needs_diagonal(task->problem)) {
        PHI_TRY(phi_new_array(context, size, 1, &self->diagonal));
        PHI_TRY(phi_new_array(context, size, phi_min(INVERSE_COLUMNS, size), &self->columns));
    }
    phi_make_room_for_factor(task, phi_kernel_cholesky_price(task->features, type), &self->stores);
    return phi_cholesky_new(context, type, size, task->count, &self->inverse);
}

static phi_status solve(cholesky_state *self, phi_step *step)
{
    PHI_TRY(phi_kernel_ridge_set_inverse(&self->ridge,
                                         (phi_linear_map){phi_cholesky_solve, &self->inverse}));
    return phi_kernel_ridge_solve(&self->ridge, self->inverse.factor.type, step);
}

/* ---- In float64 */

/* The diagonal of inverse(L L') holds the squared norms of the columns of inverse(L). */
static phi_status find_diagonal(const cholesky_state *self, phi_context *context)
{
    const phi_kernel_ridge *ridge = &self->ridge;
    const phi_array factor = self->inverse.factor, spare = phi_column(self->columns, 0);
    for (int64_t first = 0; first < factor.rows; first += self->columns.columns) {
        const int64_t rows = factor.rows - first, count = phi_min(self->columns.columns, rows);
        const phi_array columns = phi_block(self->columns, 0, 0, rows, count);
        PHI_RUN(context, fill, columns, 0);
        PHI_RUN(context, fill, phi_diagonal(columns), 1);
        PHI_RUN(context, solve_triangular, phi_block(factor, first, first, rows, rows), false,
                columns);
        PHI_RUN(context, dots, phi_transposed(phi_row_range(self->diagonal, first, count)), columns,
                columns);
    }
    if (!ridge->along.values) return PHI_OK;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, spare, ridge->along, ridge->along);
    PHI_RUN(context, combine, self->diagonal, 1, self->diagonal, -ridge->curvature, spare);
    return PHI_OK;
}

/* The one candidate is the block's mu. Jitter makes another matrix, whose scores are not given. */
static phi_status score(void *state, const double *mu, int64_t count, phi_curve_point *points)
{
    cholesky_state *self = state;
    const phi_kernel_system *system = &self->ridge.system;
    phi_context *context = system->task->context;
    const int64_t size = system->training->size;
    (void)mu;
    (void)count;
    if (self->jitter > 0) return PHI_OK;
    struct phi_inverse_sums sums = {.log_determinant = log(self->ridge.curvature)};
    PHI_TRY(phi_download(context, system->vector, phi_diagonal(self->inverse.factor)));
    for (int64_t i = 0; i < size; i++) sums.log_determinant += 2 * log(system->vector[i]);
    if (self->diagonal.values) {
        PHI_TRY(find_diagonal(self, context));
        PHI_TRY(phi_download(context, system->vector, self->diagonal));
        for (int64_t i = 0; i < size; i++) sums.trace += system->vector[i];
    }
    for (int64_t k = 0; k < system->task->count; k++) self->scores.sums[k] = sums;
    phi_kernel_scores_start(system, &self->scores);
    return phi_kernel_scores_of(system, &self->scores, system->targets,
                                self->ridge.refinement.cg.preconditioned, self->diagonal, points);
}

static void plan_f64(const phi_operator *features, phi_plan *plan)
{
    plan_factor(features, PHI_F64, plan);
}

static phi_status allocate_f64(void *state, phi_task *task)
{
    return allocate_factor(state, task, PHI_F64);
}

static phi_status step_f64(void *state, phi_task *task, phi_step *step)
{
    cholesky_state *self = state;
    phi_kernel_system *system = &self->ridge.system;
    if (self->ridge.inverse.apply) return phi_refinement_step(&self->ridge.refinement, task, step);
    PHI_TRY(phi_begin_factorising(system, self->stores));
    PHI_TRY(phi_weighted_factor(&system->matrix, phi_kernel_lambda(system, 0), system->largest,
                                self->inverse.factor, &self->jitter));
    PHI_TRY(solve(self, step));
    if (self->jitter > 0) self->ridge.refinement.settings.exact_inverse = false;
    return phi_choose_penalties(task, &(phi_scorer){.score = score, .state = self});
}

const phi_method phi_kernel_cholesky = {.solver = PHI_SOLVER_DUAL_CHOLESKY,
                                        .operators = PHI_OPERATOR_KERNEL,
                                        .memory = "factorising the kernel matrix",
                                        .state_bytes = sizeof(cholesky_state),
                                        .plan = plan_f64,
                                        .allocate = allocate_f64,
                                        .start = phi_kernel_ridge_start,
                                        .step = step_f64,
                                        .certify = phi_kernel_ridge_certify};

/* ---- In float32 */

static void plan_f32(const phi_operator *features, phi_plan *plan)
{
    const phi_fit_options *options = &features->problem->options;
    /* A caller who names the solver is promised a likelihood. */
    if (options->solver != PHI_SOLVER_AUTO || options->criterion != PHI_CRITERION_AUTO)
        plan->obstacle = "gives no scores in float32";
    plan_factor(features, PHI_F32, plan);
}

static phi_status allocate_f32(void *state, phi_task *task)
{
    return allocate_factor(state, task, PHI_F32);
}

static phi_status factorise_f32(cholesky_state *self, bool *factored)
{
    phi_kernel_system *system = &self->ridge.system;
    const double lambda = phi_kernel_lambda(system, 0);
    *factored = phi_kernel_ridge_f32_error(system) < lambda;
    if (!*factored) return PHI_OK;
    PHI_TRY(phi_begin_factorising(system, self->stores));
    PHI_TRY(phi_weighted_triangle(&system->matrix, PHI_F32_FLOOR * system->largest, lambda,
                                  self->inverse.factor));
    PHI_RUN(system->task->context, cholesky, self->inverse.factor, factored);
    return PHI_OK;
}

static phi_status refine_f32(phi_refinement *refinement, const phi_task *task, phi_step *step)
{
    PHI_TRY(phi_refinement_step(refinement, task, step));
    bool refined = step->outcome == PHI_STEP_FAILED;
    for (int64_t k = 0; k < task->count; k++) {
        const phi_bound *last = &refinement->estimates[k];
        refined &= task->proved[k] && last->excess <= REFINED_GAP * last->objective;
    }
    if (refinement->steps_left > MOST_F32_STEPS) step->outcome = PHI_STEP_FAILED;
    if (refined) step->outcome = PHI_STEP_SETTLED;
    return PHI_OK;
}

static phi_status step_f32(void *state, phi_task *task, phi_step *step)
{
    cholesky_state *self = state;
    if (self->ridge.inverse.apply) return refine_f32(&self->ridge.refinement, task, step);
    bool factored;
    PHI_TRY(factorise_f32(self, &factored));
    if (factored) return solve(self, step);
    step->outcome = PHI_STEP_FAILED;
    step->iterations = 0;
    return PHI_OK;
}

const phi_method phi_kernel_cholesky_f32 = {.solver = PHI_SOLVER_DUAL_CHOLESKY,
                                            .operators = PHI_OPERATOR_KERNEL,
                                            .memory = "factorising the kernel matrix",
                                            .state_bytes = sizeof(cholesky_state),
                                            .plan = plan_f32,
                                            .allocate = allocate_f32,
                                            .start = phi_kernel_ridge_start,
                                            .step = step_f32,
                                            .certify = phi_kernel_ridge_certify};
