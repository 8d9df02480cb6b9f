/* Newton's method with each of its three ways to find a direction, as the driver sees them.
 *
 * Prices leave out the passes that every method makes: they set one factor against the further
 * passes of a method that has none. */
#include "solvers/methods/interior/interior.h"
#include "solvers/methods/newton/lagrangian.h"
#include "solvers/methods/row_space.h"

/* A guess at those further passes. A dearer factor is made only once they have cost as much. */
static const double FACTORLESS_PASSES = 40;
/* A kinked loss takes about so many steps, each with a new factor or a new run of CG. */
static const double KINKED_STEPS = 15;
/* A step that the line search leaves less of has met rows that its Hessian lacked. */
static const double CUT_STEP = 0.1;
/* Under this gap an interior point is a better start than a constant. */
static const double NEAR_GAP = 0.1;
/* Unasked, the matrices of a factor may take this much memory, or as much as the rows do. */
static const double SMALL_BYTES = 512 << 20;
/* Matrices of a higher order than the rows' number are mostly penalty, and get less. */
static const double WIDE_BYTES = 32 << 20;

typedef struct newton_state {
    phi_newton newton;
    phi_working_set set;
    phi_lagrangian lagrangian;
    phi_interior interior;
    bool kinked;
    bool begun;      /* the first step of this output */
    bool consistent; /* the last step was finished, and on all rows */
} newton_state;

const char *phi_features_obstacle(const phi_problem *problem)
{
    if (problem->options.loss == PHI_LOSS_SQUARE && !phi_fits_any_loss(problem->options.solver))
        return "fits the square loss only if it is named";
    return phi_primal_obstacle(problem);
}

double phi_factorless_seconds(const phi_operator *features)
{
    return FACTORLESS_PASSES * features->pass_seconds;
}

double phi_usual_factors(const phi_problem *problem)
{
    return problem->loss.form == PHI_FORM_KINKED ? KINKED_STEPS : 1;
}

bool phi_squares_are_modest(const phi_operator *features, int count, int64_t order)
{
    const phi_data *data = features->problem->data;
    const double size = (double)order;
    const double cells = features->own_columns ? data->stored_cells
                                               : (double)data->total_rows * (double)features->width;
    const double bytes = order > data->total_rows ? WIDE_BYTES : SMALL_BYTES;
    return count * size * size <= fmax(bytes / sizeof(double), cells);
}

/* One factor serves all the outputs of a square loss. */
static bool shares_factor(const phi_problem *problem)
{
    return problem->outputs > 1 && phi_has_constant_curvature(&problem->loss);
}

static void plan_newton(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    const phi_factor factor = phi_factor_plan(features);
    plan->obstacle = phi_features_obstacle(problem);
    if (problem->options.solver != PHI_SOLVER_NEWTON && !phi_factor_is_modest(features))
        plan->obstacle = "would take more memory than the rows";
    plan->seconds = problem->loss.form == PHI_FORM_KINKED
                        ? KINKED_STEPS * phi_kinked_factor_seconds(&factor)
                        : phi_factor_seconds(&factor);
    if (shares_factor(problem)) plan->seconds /= (double)problem->outputs;
    plan->workspace = factor.workspace;
}

/* L-BFGS slows down on unequal columns, so it goes first only where a factor can take over. */
static bool suits_lbfgs(const phi_operator *features)
{
    return !phi_loss_may_kink(&features->problem->loss) && phi_factor_is_modest(features);
}

static void plan_lbfgs(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan->obstacle = phi_features_obstacle(problem);
    if (problem->options.solver != PHI_SOLVER_LBFGS &&
        (!suits_lbfgs(features) || shares_factor(problem)))
        plan->obstacle = "does not suit this problem";
    if (problem->loss.form == PHI_FORM_KINKED) plan->obstacle = "needs a smooth loss";
    plan->seconds = phi_factorless_seconds(features);
    plan->speculative = true;
}

/* Where L-BFGS goes first, CG only stands in for a factor that the memory limit has no room for. */
static void plan_newton_cg(const phi_operator *features, phi_plan *plan)
{
    const phi_factor factor = phi_factor_plan(features);
    plan->obstacle = phi_features_obstacle(features->problem);
    plan->seconds = phi_factorless_seconds(features);
    plan->speculative = !suits_lbfgs(features);
    if (!plan->speculative) plan->seconds = fmax(plan->seconds, phi_factor_seconds(&factor));
    plan->seconds *= phi_usual_factors(features->problem);
    plan->hands_on_duals =
        phi_loss_may_kink(&features->problem->loss) && phi_factor_is_modest(features);
}

/* For a gap that the fit in the rows' span has left open, where no factor can take over. */
static void plan_last_resort(const phi_operator *features, phi_plan *plan)
{
    plan->obstacle = phi_features_obstacle(features->problem);
    if (!phi_row_space_suits(features) || phi_factor_is_modest(features))
        plan->obstacle = "has nothing to take over from";
    plan->seconds = INFINITY;
    plan->only_takes_over = true;
}

/* What only saves time comes last, and takes the room that is left. */
static phi_status allocate(newton_state *self, phi_task *task, phi_solver method)
{
    phi_newton *newton = &self->newton;
    phi_factor *factor = &newton->factor;
    PHI_TRY(phi_newton_create(task->features, method, newton));
    self->lagrangian = (phi_lagrangian){.newton = newton, .set = &self->set};
    if (phi_loss_may_kink(&task->problem->loss))
        PHI_TRY(phi_new_array(task->context, task->problem->data->rows, 1,
                              &self->lagrangian.multipliers));
    if (method == PHI_SOLVER_NEWTON)
        PHI_TRY(phi_sampler_create(newton->primal, factor->workspace, &factor->sampler));
    return phi_working_set_create(newton, &self->set);
}

static phi_status allocate_newton(void *state, phi_task *task)
{
    return allocate(state, task, PHI_SOLVER_NEWTON);
}

static phi_status allocate_lbfgs(void *state, phi_task *task)
{
    return allocate(state, task, PHI_SOLVER_LBFGS);
}

static phi_status allocate_newton_cg(void *state, phi_task *task)
{
    return allocate(state, task, PHI_SOLVER_NEWTON_CG);
}

static phi_status start(void *state, phi_task *task)
{
    newton_state *self = state;
    phi_newton *newton = &self->newton;
    PHI_TRY(phi_iterate_start(&newton->at, task));
    phi_newton_reset(newton);
    newton->steps = 0;
    self->interior.tried = self->interior.active = false;
    self->begun = self->consistent = self->lagrangian.has_duals = false;
    self->kinked = newton->method != PHI_SOLVER_LBFGS && phi_needs_lagrangian(&newton->at);
    if (!self->kinked) return PHI_OK;
    return phi_iterate_load_duals(&newton->at, task, &self->lagrangian.has_duals);
}

static phi_status begin(newton_state *self, phi_step *step)
{
    self->begun = true;
    if (self->newton.method == PHI_SOLVER_NEWTON) PHI_TRY(phi_factor_prepare(&self->newton.factor));
    return self->kinked ? phi_lagrangian_begin(&self->lagrangian, step)
                        : phi_smooth_begin(&self->set, step);
}

/* Under a weak penalty even a smooth hinge acts like a kink: it cuts a new factor's step short. */
static bool wants_interior(const newton_state *self)
{
    const phi_newton *newton = &self->newton;
    if (self->interior.tried || !phi_interior_pays(newton)) return false;
    if (self->kinked) return phi_lagrangian_may_hand_over(&self->lagrangian);
    return !newton->narrowed && !newton->outdated && newton->lbfgs.count == 1 &&
           newton->length < CUT_STEP && newton->mismatch > newton->at.objective;
}

/* If it gives up, Newton's method goes on: from its point, unless that is still far off. */
static phi_status step_in_interior(newton_state *self, const phi_task *task, phi_step *step)
{
    phi_newton *newton = &self->newton;
    PHI_TRY(phi_interior_step(&self->interior, step));
    if (self->interior.active) return PHI_OK;
    phi_task cold = *task;
    cold.start = NULL;
    newton->at.warm = self->interior.least_excess < NEAR_GAP * newton->at.objective;
    PHI_TRY(newton->at.warm ? phi_iterate_refresh(&newton->at)
                            : phi_iterate_start(&newton->at, &cold));
    self->lagrangian.has_duals = self->kinked && newton->at.warm;
    phi_newton_reset(newton);
    return begin(self, step);
}

static phi_status go_on(newton_state *self, const phi_task *task, phi_step *step)
{
    if (wants_interior(self)) {
        if (self->newton.narrowed) PHI_TRY(phi_working_set_leave(&self->set, NAN));
        PHI_TRY(phi_interior_start(&self->interior, &self->newton));
    }
    if (self->interior.active) return step_in_interior(self, task, step);
    return self->kinked ? phi_lagrangian_step(&self->lagrangian, step)
                        : phi_smooth_step(&self->set, step);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    newton_state *self = state;
    phi_newton *newton = &self->newton;
    const double passes = phi_passes_made(newton);
    const int64_t steps = newton->steps;
    if (!phi_iterate_may_step(&newton->at, task, step)) return PHI_OK;
    self->consistent = false;
    PHI_TRY(self->begun ? go_on(self, task, step) : begin(self, step));
    self->consistent = !newton->narrowed;
    step->iterations = newton->steps - steps;
    step->seconds = (phi_passes_made(newton) - passes) * task->features->pass_seconds;
    if (step->outcome == PHI_STEP_SETTLED && newton->method == PHI_SOLVER_NEWTON)
        step->outcome = PHI_STEP_ROUNDING;
    return PHI_OK;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    newton_state *self = state;
    phi_newton *newton = &self->newton;
    phi_iterate *at = &newton->at;
    if (newton->narrowed) PHI_TRY(phi_working_set_drop(&self->set));
    /* The interior-point method's duals are its own, and its gradient is a running sum. */
    const bool interior = self->interior.active;
    if (interior) PHI_TRY(task->features->ops->narrow(task->features, NULL, 0, 1));
    newton->outdated = !at->fresh || interior;
    self->lagrangian.certified = true;
    PHI_TRY(phi_iterate_refresh(at));
    if (phi_is_augmented(newton) && !self->consistent && !interior)
        PHI_RUN(task->context, row_map, &newton->function, at->scores.rows, at->scores.values, NULL,
                at->duals.values, NULL, NULL);
    const bool has_duals =
        interior || phi_is_augmented(newton) || self->lagrangian.has_duals || newton->predicted;
    const bool has_gradient = self->consistent && !newton->outdated && !newton->predicted;
    return phi_iterate_certify(at, task, has_duals ? at->duals : phi_no_array(),
                               has_gradient ? newton->gradient : NULL, proof);
}

enum { FEATURES = PHI_OPERATOR_ROWS | PHI_OPERATOR_NYSTROM };

const phi_method phi_newton_method = {.solver = PHI_SOLVER_NEWTON,
                                      .operators = FEATURES,
                                      .memory = "a Newton factor",
                                      .state_bytes = sizeof(newton_state),
                                      .plan = plan_newton,
                                      .allocate = allocate_newton,
                                      .start = start,
                                      .step = step,
                                      .certify = certify};
const phi_method phi_lbfgs_method = {.solver = PHI_SOLVER_LBFGS,
                                     .operators = FEATURES,
                                     .memory = "L-BFGS",
                                     .state_bytes = sizeof(newton_state),
                                     .plan = plan_lbfgs,
                                     .allocate = allocate_lbfgs,
                                     .start = start,
                                     .step = step,
                                     .certify = certify};
const phi_method phi_newton_cg_method = {.solver = PHI_SOLVER_NEWTON_CG,
                                         .operators = FEATURES,
                                         .memory = "Newton's method with CG",
                                         .state_bytes = sizeof(newton_state),
                                         .plan = plan_newton_cg,
                                         .allocate = allocate_newton_cg,
                                         .start = start,
                                         .step = step,
                                         .certify = certify};
const phi_method phi_newton_cg_last_resort = {.solver = PHI_SOLVER_NEWTON_CG,
                                              .operators = PHI_OPERATOR_ROWS,
                                              .memory = "Newton's method with CG",
                                              .state_bytes = sizeof(newton_state),
                                              .plan = plan_last_resort,
                                              .allocate = allocate_newton_cg,
                                              .start = start,
                                              .step = step,
                                              .certify = certify};
