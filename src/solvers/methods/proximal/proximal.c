/* The lasso and the elastic net, for every convex loss:
 *
 *     minimise  sum s loss(y, A w) + l2 |w|^2 + l1 |w|_1.
 *
 * A step minimises over a working set of columns. The certificate that follows reads all the
 * columns once, and its correlations v = A' s a name those that should join the set: |v_j| > l1. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/methods/newton/lagrangian.h"
#include "solvers/objective/line_search.h"

/* The share of the allowance that a step aims at, since it only estimates its gap. */
static const double ALLOWANCE_SHARE = 0.3;
/* A set that has just changed is solved to this share of its first excess, or further while that
 * costs less than the passes that choose another. Less makes fewer passes, and more steps. */
static const double NEW_SET_FALL = 0.1, SET_PASSES = 4;
/* The first width of a kinked loss's zone, from a warm start. Less leaves Newton's method too
 * little room, and more takes more updates. */
static const double WARM_WIDTH = 0.03;
/* It gives up after so many certificates in a row that do not lower the gap by this factor; sooner
 * if the steps no longer descend either. */
enum { MOST_IDLE_PROOFS = 60, WITHOUT_DESCENT = 20 };
static const double GAP_PROGRESS = 0.7;

typedef struct proximal_state {
    phi_iterate at;
    phi_proximal newton;
    phi_working_columns *set; /* that holds the point's support; or NULL */
    bool surveyed;            /* a certificate has left the point's correlations */
    bool kinked;              /* from the start, at which at.duals are already set */
    double milestone;         /* the excess that the last progress reached */
    int idle_proofs;
} proximal_state;

static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan->obstacle = problem->l1 > 0 ? phi_primal_obstacle(problem) : "needs l1 above 0";
    plan->seconds = phi_factorless_seconds(features);
}

static phi_status allocate(void *state, phi_task *task)
{
    proximal_state *self = state;
    phi_proximal *newton = &self->newton;
    phi_context *context = task->context;
    const int64_t rows = task->problem->data->rows;
    PHI_TRY(phi_iterate_create(task->features, &self->at));
    const phi_scored_rows *scratch = &self->at.primal.rows;
    *newton = (phi_proximal){.context = context,
                             .point = self->at.point,
                             .scores = self->at.scores,
                             .duals = self->at.duals,
                             .direction = scratch->scores,
                             .spare = scratch->spare};
    PHI_TRY(phi_new_array(context, rows, 1, &newton->curvatures));
    if (phi_may_need_smoothing(&task->problem->loss))
        PHI_TRY(phi_new_array(context, rows, 1, &newton->smoothing.multipliers));
    return phi_count_working_set(task->features, 1);
}

/* The start's scores come from the kept set if that holds its support, which saves a pass. */
static phi_status try_warm_start(proximal_state *self, const phi_task *task)
{
    phi_iterate *at = &self->at;
    phi_primal *primal = &at->primal;
    phi_working_columns *set = phi_kept_working_set(task->features);
    const phi_array scores = primal->rows.scores;
    double *point = primal->host_point, loss;
    PHI_TRY(phi_primal_from_model(primal, task->start, task->first, point));
    const double penalty = phi_penalty_value(&primal->penalty, point);
    if (!(penalty > 0 && penalty < at->objective)) return PHI_OK;
    if (set && phi_count_outside(set, point, 0) > 0) set = NULL;
    for (int64_t j = 0; set && j < set->sub.size; j++) set->sub.point[j] = point[set->places[j]];
    PHI_TRY(set ? phi_set_scores(set, set->sub.point, scores)
                : phi_primal_scores(primal, point, scores));
    PHI_TRY(phi_summed_loss(task->context, &primal->rows.function, scores, &loss));
    at->warm = loss + penalty < at->objective;
    if (!at->warm) return PHI_OK;
    if (task->problem->outputs == 1) self->set = set;
    phi_copy_vector(at->point, point, primal->width + 1);
    PHI_RUN(task->context, copy, at->scores, scores);
    phi_iterate_note(at, loss);
    return PHI_OK;
}

/* A kinked loss starts from the duals that came with the start. Otherwise it takes those of the
 * best constant, which also prove that where it is the optimum. */
static phi_status find_first_duals(proximal_state *self, const phi_task *task)
{
    phi_iterate *at = &self->at;
    bool loaded;
    PHI_TRY(phi_iterate_load_duals(at, task, &loaded));
    if (loaded) return PHI_OK;
    PHI_TRY(phi_primal_constant_duals(&at->primal, at->scores));
    PHI_RUN(task->context, copy, at->duals, at->primal.rows.duals);
    return PHI_OK;
}

/* The mean loss of a constant, over the mean size of its duals if they are at their bounds. */
static double residual_scale(const phi_iterate *at)
{
    const phi_loss_shape *loss = &at->primal.problem.loss;
    return loss->margin || isinf(loss->high)
               ? 1
               : at->residual_scale * (loss->high - loss->low) / (-2 * loss->low);
}

static phi_status start(void *state, phi_task *task)
{
    proximal_state *self = state;
    phi_iterate *at = &self->at;
    phi_proximal *newton = &self->newton;
    phi_task cold = *task;
    cold.start = NULL;
    *self = (proximal_state){*at, *newton, .milestone = INFINITY};
    PHI_TRY(phi_iterate_start(at, &cold));
    if (task->start) PHI_TRY(try_warm_start(self, task));
    newton->penalty = at->primal.penalty;
    newton->function = at->primal.rows.function;
    newton->smoothing =
        (phi_smoothing){.rows = {task->context, newton->function, at->scores, .duals = at->duals},
                        .multipliers = newton->smoothing.multipliers,
                        .scale = residual_scale(at)};
    self->kinked = phi_needs_lagrangian(at);
    newton->fresh = true;
    newton->loss = at->loss;
    const phi_moments *moments = &task->problem->moments;
    newton->damping = (phi_damping){0, newton->function.loss.inverse_width * moments->total_weight /
                                           (double)moments->weighted_rows};
    return self->kinked ? find_first_duals(self, task) : PHI_OK;
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    proximal_state *self = state;
    phi_iterate *at = &self->at;
    phi_proximal *newton = &self->newton;
    const double *correlations = at->primal.correlations, l1 = newton->penalty.l1;
    if (!phi_iterate_may_step(at, task, step)) return PHI_OK;
    step->iterations = 0;
    step->wants_certificate = true;
    step->unmoved = self->idle_proofs >= MOST_IDLE_PROOFS;
    if (step->unmoved) step->outcome = PHI_STEP_ROUNDING;
    if (step->unmoved || (!self->surveyed && !self->set)) return PHI_OK;

    phi_proximal_goal goal = {.least = ALLOWANCE_SHARE * phi_iterate_allowance(at)};
    if (!self->set || (self->surveyed && phi_count_outside(self->set, correlations, l1) > 0)) {
        PHI_TRY(phi_choose_working_set(task->features, 1, l1, at->point, correlations, &self->set));
        goal.enough = NEW_SET_FALL;
        goal.seconds = SET_PASSES * task->features->pass_seconds;
    }
    phi_proximal_enter(newton, self->set);
    if (self->kinked && !newton->smoothing.on)
        PHI_TRY(phi_begin_smoothing(newton, at->warm ? WARM_WIDTH : 1));
    at->fresh = false;
    PHI_TRY(phi_proximal_solve(newton, goal, &step->iterations));
    at->fresh = true;
    double loss = newton->loss;
    if (newton->smoothing.on)
        PHI_TRY(phi_summed_loss(task->context, &at->primal.rows.function, at->scores, &loss));
    phi_iterate_note(at, loss);
    return PHI_OK;
}

static void note_progress(proximal_state *self, const phi_bound *found)
{
    self->idle_proofs += self->newton.descended ? 1 : WITHOUT_DESCENT;
    if (found->excess < GAP_PROGRESS * self->milestone) {
        self->milestone = found->excess;
        self->idle_proofs = 0;
    }
    self->surveyed = true;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    proximal_state *self = state;
    phi_iterate *at = &self->at;
    PHI_TRY(phi_iterate_refresh(at));
    at->lowest_objective = INFINITY; /* the driver has had every point that a step ended at */
    const bool has_duals = self->kinked || self->newton.smoothing.on;
    PHI_TRY(phi_iterate_certify(at, task, has_duals ? at->duals : phi_no_array(), NULL, proof));
    note_progress(self, proof->bounds);
    return phi_share_host(task->context, at->primal.correlations,
                          at->primal.width * (int64_t)sizeof(double));
}

const phi_method phi_proximal_newton_method = {.solver = PHI_SOLVER_PROXIMAL_NEWTON,
                                               .operators = PHI_OPERATOR_ROWS,
                                               .takes_l1 = true,
                                               .memory = "a working set of columns",
                                               .state_bytes = sizeof(proximal_state),
                                               .plan = plan,
                                               .allocate = allocate,
                                               .start = start,
                                               .step = step,
                                               .certify = certify};
