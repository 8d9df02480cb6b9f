/* The softmax with the lasso or the elastic net:
 *
 *     minimise  sum s (ln sum_k exp(f_k) - f_y) + l2 |W|^2 + l1 |W|_1,    f = A W.
 *
 * Each coefficient of each class joins the working set on its own. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/objective/block_primal.h"
#include "solvers/objective/line_search.h"

typedef struct softmax_state {
    phi_block_primal block;
    phi_proximal newton;
    phi_array point; /* the backend's copy, which a certificate reads */
} softmax_state;

static void plan(const phi_operator *features, phi_plan *plan)
{
    phi_proximal_plan(features, plan);
    if (!phi_is_joint(features->problem)) plan->obstacle = "has no block to step";
    plan->block = features->problem->outputs;
    plan->seconds *= (double)plan->block;
}

static phi_status allocate(void *state, phi_task *task)
{
    softmax_state *self = state;
    phi_proximal *newton = &self->newton;
    phi_context *context = task->context;
    const int64_t rows = task->problem->data->rows, size = task->features->width + 1;
    PHI_TRY(phi_block_create(task->features, task->count, &self->block));
    *newton = (phi_proximal){.context = context,
                             .features = task->features,
                             .correlations = self->block.correlations,
                             .direction = self->block.scores,
                             .inverse_totals = self->block.primal.rows.duals,
                             .row_spare = self->block.primal.rows.spare};
    PHI_TRY(PHI_NEW_HOST(context, size * task->count, &newton->point));
    PHI_TRY(phi_new_array(context, size, task->count, &self->point));
    PHI_TRY(phi_new_array(context, rows, task->count, &newton->scores));
    PHI_TRY(phi_new_array(context, rows, task->count, &newton->curvatures));
    PHI_TRY(phi_new_array(context, rows, task->count, &newton->spare));
    return phi_count_working_set(task->features, task->count);
}

/* *loss is that of the start, or INFINITY if the best constant is better. */
static phi_status try_warm_start(softmax_state *self, const phi_task *task, double *loss)
{
    phi_block_primal *block = &self->block;
    phi_proximal *newton = &self->newton;
    double penalty = 0;
    PHI_TRY(phi_block_from_model(block, task->start, self->point));
    for (int64_t k = 0; k < task->count; k++)
        penalty +=
            phi_penalty_value(&block->primal.penalty, block->host_points + k * self->point.rows);
    if (!(penalty > 0 && penalty < block->at_zero[0])) return PHI_OK;
    PHI_TRY(phi_kept_scores(task->features, block->host_points, newton->scores, &newton->set));
    if (!newton->set)
        PHI_TRY(task->features->ops->scores(task->features, self->point, newton->scores));
    PHI_TRY(phi_summed_loss(task->context, &block->function, newton->scores, loss));
    if (!(*loss + penalty < block->at_zero[0])) *loss = INFINITY;
    return PHI_OK;
}

static phi_status start(void *state, phi_task *task)
{
    softmax_state *self = state;
    phi_block_primal *block = &self->block;
    phi_proximal *newton = &self->newton;
    double loss = INFINITY;
    PHI_TRY(phi_block_select(block, task->first, task->count, task->mu[0]));
    for (int64_t k = 0; k < task->count; k++)
        task->objective_at_zero[k] = block->at_zero[k] / task->problem->moments.total_weight;
    if (task->start) PHI_TRY(try_warm_start(self, task, &loss));
    if (isinf(loss)) {
        const phi_array intercepts = phi_row_range(self->point, task->features->width, 1);
        newton->set = NULL;
        loss = block->at_zero[0];
        PHI_TRY(phi_block_constant(block, self->point));
        PHI_RUN(task->context, combine, newton->scores, 1, phi_repeated(intercepts, newton->scores),
                0, phi_no_array());
    }
    phi_proximal_start(newton, &block->function, block->primal.penalty, loss);
    /* The softmax has no width. This is about one row's curvature, as for the logistic loss. */
    newton->damping.least_curvature =
        task->problem->moments.total_weight / (double)task->problem->moments.weighted_rows;
    return phi_download(task->context, newton->point, self->point);
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    softmax_state *self = state;
    const double allowance = task->allowance[0] * task->problem->moments.total_weight;
    if (!phi_proximal_may_step(&self->newton, step)) return PHI_OK;
    return phi_proximal_round(&self->newton, allowance, &step->iterations);
}

/* Adding a number to all of a column's coefficients changes no probability, and if half of them are
 * positive, nor the lasso's penalty. Move the least of those to 0, so that every start gives the
 * same model. */
static void settle_ties(double *point, int64_t size, int64_t classes)
{
    for (int64_t j = 0; j + 1 < size; j++) {
        int64_t positive = 0, zero = 0;
        double least = INFINITY;
        for (int64_t k = 0; k < classes; k++) {
            const double w = point[k * size + j];
            positive += w > 0;
            zero += w == 0;
            if (w > 0) least = fmin(least, w);
        }
        if (2 * positive != classes || zero > 1) continue;
        for (int64_t k = 0; k < classes; k++) point[k * size + j] -= least;
    }
}

static phi_status certify(void *state, phi_task *task, phi_proof *proof)
{
    softmax_state *self = state;
    double *point = self->block.host_points;
    memcpy(point, self->newton.point, (size_t)(self->point.rows * task->count) * sizeof *point);
    if (task->mu[0] == 0) settle_ties(point, self->point.rows, task->count);
    PHI_TRY(phi_upload(task->context, self->point, point));
    PHI_TRY(phi_block_gap(&self->block, self->point, task->allowance, proof));
    return phi_proximal_note_proof(&self->newton, proof->bounds);
}

const phi_method phi_proximal_softmax_method = {.solver = PHI_SOLVER_PROXIMAL_NEWTON,
                                                .operators = PHI_OPERATOR_ROWS,
                                                .takes_l1 = true,
                                                .takes_joint = true,
                                                .memory = "a working set of columns",
                                                .state_bytes = sizeof(softmax_state),
                                                .plan = plan,
                                                .allocate = allocate,
                                                .start = start,
                                                .step = step,
                                                .certify = certify};
