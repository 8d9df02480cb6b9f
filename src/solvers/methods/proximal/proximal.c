/* The lasso and the elastic net, for every convex loss of one score:
 *
 *     minimise  sum s loss(y, A w) + l2 |w|^2 + l1 |w|_1,
 *
 * one output at a time. A step is a round of rounds.c. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/methods/newton/lagrangian.h"
#include "solvers/objective/line_search.h"

/* The first width of a kinked loss's zone, from a warm start. Less leaves Newton's method too
 * little room, and more takes more updates. */
static const double WARM_WIDTH = 0.03;

typedef struct proximal_state {
    phi_iterate at;
    phi_proximal newton;
} proximal_state;

static phi_status allocate(void *state, phi_task *task)
{
    proximal_state *self = state;
    phi_proximal *newton = &self->newton;
    phi_context *context = task->context;
    const int64_t rows = task->problem->data->rows;
    PHI_TRY(phi_iterate_create(task->features, &self->at));
    const phi_scored_rows *scratch = &self->at.primal.rows;
    *newton = (phi_proximal){.context = context,
                             .features = task->features,
                             .correlations = self->at.primal.correlations,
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

static phi_status try_warm_start(proximal_state *self, const phi_task *task)
{
    phi_iterate *at = &self->at;
    phi_primal *primal = &at->primal;
    phi_working_columns *set;
    const phi_array scores = primal->rows.scores;
    double *point = primal->host_point, loss;
    PHI_TRY(phi_primal_from_model(primal, task->start, task->first, point));
    const double penalty = phi_penalty_value(&primal->penalty, point);
    if (!(penalty > 0 && penalty < at->objective)) return PHI_OK;
    PHI_TRY(phi_kept_scores(task->features, point, scores, &set));
    if (!set) PHI_TRY(phi_primal_scores(primal, point, scores));
    PHI_TRY(phi_summed_loss(task->context, &primal->rows.function, scores, &loss));
    at->warm = loss + penalty < at->objective;
    if (!at->warm) return PHI_OK;
    if (task->problem->outputs == 1) self->newton.set = set;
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
    newton->set = NULL;
    PHI_TRY(phi_iterate_start(at, &cold));
    if (task->start) PHI_TRY(try_warm_start(self, task));
    phi_proximal_start(newton, &at->primal.rows.function, at->primal.penalty, at->loss);
    PHI_TRY(phi_consider_whole_gram(newton));
    newton->smoothing =
        (phi_smoothing){.rows = {task->context, newton->function, at->scores, .duals = at->duals},
                        .multipliers = newton->smoothing.multipliers,
                        .scale = residual_scale(at)};
    if (!phi_needs_lagrangian(at)) return PHI_OK;
    newton->smoothing.first_width = at->warm ? WARM_WIDTH : 1;
    return find_first_duals(self, task);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    proximal_state *self = state;
    phi_iterate *at = &self->at;
    phi_proximal *newton = &self->newton;
    if (!phi_iterate_may_step(at, task, step) || !phi_proximal_may_step(newton, step))
        return PHI_OK;
    at->fresh = false;
    PHI_TRY(phi_proximal_round(newton, phi_iterate_allowance(at), &step->iterations));
    at->fresh = true;
    double loss = newton->loss;
    if (newton->smoothing.on)
        PHI_TRY(phi_summed_loss(task->context, &at->primal.rows.function, at->scores, &loss));
    phi_iterate_note(at, loss);
    return PHI_OK;
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    proximal_state *self = state;
    phi_iterate *at = &self->at;
    const phi_smoothing *smoothing = &self->newton.smoothing;
    PHI_TRY(phi_iterate_refresh(at));
    at->lowest_objective = INFINITY; /* the driver has had every point that a step ended at */
    const bool has_duals = smoothing->first_width > 0 || smoothing->on;
    PHI_TRY(phi_iterate_certify(at, task, has_duals ? at->duals : phi_no_array(), NULL, proof));
    return phi_proximal_note_proof(&self->newton, proof->bounds);
}

const phi_method phi_proximal_newton_method = {.solver = PHI_SOLVER_PROXIMAL_NEWTON,
                                               .operators = PHI_OPERATOR_ROWS,
                                               .takes_l1 = true,
                                               .memory = "a working set of columns",
                                               .state_bytes = sizeof(proximal_state),
                                               .plan = phi_proximal_plan,
                                               .allocate = allocate,
                                               .start = start,
                                               .step = step,
                                               .certify = certify};
