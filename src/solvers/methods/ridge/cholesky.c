/* Ridge by the normal equations: L L' = C + mu I. Where C is summed in float32, L only steers the
 * refinement, and the gap is bounded by 1 / mu. */
#include "solvers/linalg/cholesky.h"

#include "core/random.h"
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* Forming C costs digits as the square of L's condition number, columns scaled. Past this, too few
 * are left for refinement, and the slower QR takes over. */
static const double WORST_CONDITION = 1e6;
/* Past this, least squares takes the slower precise residuals: users read each coefficient. */
static const double PRECISE_CONDITION = 1e3;
/* About how many more passes of refinement a float32 C needs than a float64 one. */
static const double EXTRA_F32_PASSES = 2;
/* Of inverse iteration. The condition number is needed only to within a few times. */
enum { POWER_STEPS = 3 };

typedef struct normal_equations {
    phi_ridge ridge;
    phi_cholesky cholesky;
    phi_array norms, probe; /* d x 1: the roots of the diagonal of C + mu I, and working space */
    phi_array squares;      /* of the probe after each power step */
} normal_equations;

phi_price phi_ridge_cholesky_price(const phi_problem *problem, phi_type arithmetic)
{
    const int64_t d = problem->data->columns;
    const double passes = arithmetic == PHI_F32 ? 1 + EXTRA_F32_PASSES : 1;
    phi_price price =
        phi_price_of(problem->context, phi_algebra(PHI_OP_CHOLESKY, PHI_F64, d, d, 0));
    if (!problem->accumulator)
        price.seconds += passes * phi_covariance_pass_seconds(problem, PHI_F64);
    return phi_price_plus(price, 1, phi_covariance_gram_price(problem, arithmetic));
}

static void plan_in(const phi_problem *problem, phi_type arithmetic, phi_plan *plan)
{
    if (!phi_ridge_plan(problem, PHI_SOLVER_CHOLESKY, plan)) return;
    if (!phi_ridge_has_one_mu(problem)) plan->obstacle = "needs one penalty for all targets";
    if (phi_ridge_is_wide(problem) && problem->options.solver == PHI_SOLVER_AUTO)
        plan->obstacle = "is for more rows than columns";
    const phi_price price = phi_ridge_cholesky_price(problem, arithmetic);
    plan->seconds = price.seconds;
    plan->workspace = price.workspace;
}

static void plan_f64(const phi_operator *features, phi_plan *plan)
{
    plan_in(features->problem, PHI_F64, plan);
    plan->failure = "the columns are too ill-conditioned for the solver cholesky";
}

static void plan_f32(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan_in(problem, PHI_F32, plan);
    if (plan->obstacle) return;
    if (!phi_ridge_may_attempt(problem) || problem->data->sparse)
        plan->obstacle = PHI_ONLY_ATTEMPTED;
    if (!problem->data->resident ||
        plan->seconds > phi_ridge_cholesky_price(problem, PHI_F64).seconds)
        plan->seconds = INFINITY;
}

static phi_status allocate(void *state, phi_task *task)
{
    normal_equations *self = state;
    phi_context *context = task->context;
    const int64_t d = task->features->width;
    PHI_TRY(phi_ridge_allocate(state, task));
    PHI_TRY(phi_cholesky_new(context, PHI_F64, d, task->count, &self->cholesky));
    PHI_TRY(phi_new_array(context, d, 1, &self->norms));
    PHI_TRY(phi_new_array(context, d, 1, &self->probe));
    PHI_TRY(phi_new_array(context, 1, POWER_STEPS, &self->squares));
    if (!context->backend.counting) return PHI_OK;
    return phi_covariance_form(&self->ridge.covariance, PHI_F64, phi_no_array(), phi_no_array());
}

/* Of L, by inverse iteration on the matrix scaled to a unit diagonal, whose norm is at most d. */
static phi_status estimate_condition(normal_equations *self, double *condition)
{
    phi_context *context = self->cholesky.context;
    const phi_array probe = self->probe;
    double *start = self->ridge.gap.raw, squares[POWER_STEPS];
    phi_random random = phi_random_of(0, 0);
    for (int64_t j = 0; j < probe.rows; j++) start[j] = phi_random_normal(&random);
    PHI_TRY(phi_upload(context, probe, start));
    for (int step = 0; step < POWER_STEPS; step++) {
        PHI_RUN(context, map, PHI_MAP_PRODUCT, probe, probe, self->norms);
        PHI_TRY(phi_solve_factored(context, self->cholesky.factor, probe));
        PHI_RUN(context, map, PHI_MAP_PRODUCT, probe, probe, self->norms);
        PHI_RUN(context, dots, phi_column(self->squares, step), probe, probe);
    }
    PHI_TRY(phi_download(context, squares, self->squares));
    const double inverse_norm = sqrt(squares[POWER_STEPS - 1] / squares[POWER_STEPS - 2]);
    *condition = sqrt((double)probe.rows * inverse_norm);
    return phi_share_host(context, condition, sizeof *condition);
}

static phi_status factorise(normal_equations *self, double mu, double *condition)
{
    phi_context *context = self->cholesky.context;
    const phi_array diagonal = phi_diagonal(self->cholesky.factor);
    double jitter = 0;
    PHI_RUN(context, combine, diagonal, 1, diagonal, mu, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, self->norms, diagonal, phi_no_array());
    PHI_TRY(phi_factorise(context, &(phi_factor_request){0}, self->cholesky.factor, &jitter));
    *condition = INFINITY;
    return jitter == 0 ? estimate_condition(self, condition) : PHI_OK;
}

static phi_status solve(normal_equations *self, phi_type arithmetic, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = &self->ridge;
    const phi_array slopes = phi_ridge_first_solution(ridge);
    double condition = 0;
    PHI_TRY(phi_covariance_form(&ridge->covariance, arithmetic, self->cholesky.factor, slopes));
    PHI_TRY(factorise(self, task->mu[0], &condition));
    if (!(condition <= WORST_CONDITION)) return phi_ridge_give_up(step);
    PHI_TRY(phi_solve_factored(task->context, self->cholesky.factor, slopes));
    ridge->gap.inverse = (phi_linear_map){phi_cholesky_solve, &self->cholesky};
    ridge->gap.exact = arithmetic == PHI_F64;
    ridge->gap.precise = task->mu[0] == 0 && condition > PRECISE_CONDITION;
    return phi_ridge_begin_refining(ridge, task, step);
}

static phi_status step_f64(void *state, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = state;
    return ridge->refines ? phi_refinement_step(&ridge->refinement, task, step)
                          : solve(state, PHI_F64, task, step);
}

/* It gives up once the passes that seem to remain would cost more than a float64 C. */
static phi_status step_f32(void *state, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = state;
    if (!ridge->refines) return solve(state, PHI_F32, task, step);
    PHI_TRY(phi_refinement_step(&ridge->refinement, task, step));
    const double pass = phi_covariance_pass_seconds(task->problem, PHI_F64);
    if (!step->unmoved && ridge->refinement.steps_left * pass >
                              phi_covariance_gram_price(task->problem, PHI_F64).seconds)
        step->outcome = PHI_STEP_FAILED;
    return PHI_OK;
}

const phi_method phi_ridge_cholesky = {.solver = PHI_SOLVER_CHOLESKY,
                                       .operators = PHI_OPERATOR_ROWS | PHI_OPERATOR_MOMENTS,
                                       .memory = "factorising the normal equations",
                                       .state_bytes = sizeof(normal_equations),
                                       .plan = plan_f64,
                                       .allocate = allocate,
                                       .start = phi_ridge_start,
                                       .step = step_f64,
                                       .certify = phi_ridge_certify};

const phi_method phi_ridge_cholesky_f32 = {.solver = PHI_SOLVER_CHOLESKY,
                                           .operators = PHI_OPERATOR_ROWS,
                                           .memory = "factorising the normal equations",
                                           .state_bytes = sizeof(normal_equations),
                                           .plan = plan_f32,
                                           .allocate = allocate,
                                           .start = phi_ridge_start,
                                           .step = step_f32,
                                           .certify = phi_ridge_certify};
