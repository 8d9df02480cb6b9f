/* One step of the decomposition: choose a block, solve it, and bring the active rows up to date. */
#include "solvers/methods/decomposition/decomposition.h"

/* The share of its slack that a block leaves. Less takes fewer blocks, and dearer ones. One that
 * holds every active row goes on to the goal, since the next would only be the same again. */
static const double SLACK_REDUCTION = 0.1;

/* A free row's score lands a little to the side of its kink where the loss is 0: at a large C, the
 * rounding on the other side would outweigh the tolerance. That costs a quarter of it. */
static phi_loss_shape aim_of(const phi_worker *self)
{
    const double coefficient_sizes =
        self->ascent->round.shrunk_size + self->ascent->active.survey.size;
    phi_loss_shape aim = self->ascent->all.loss;
    if (aim.form != PHI_FORM_KINKED || !(coefficient_sizes > 0)) return aim;
    const double inset =
        fmin(phi_slack_goal(self->ascent), self->ascent->slack + self->ascent->hidden) / 4 /
        coefficient_sizes;
    if (aim.margin)
        aim.kink += inset;
    else
        aim.epsilon -= fmin(inset, aim.epsilon / 2);
    return aim;
}

static phi_status solve_block(phi_worker *self)
{
    phi_block_problem *block = &self->block;
    const double slack = block->rows.survey.slack;
    const bool holds_active = block->rows.count == self->ascent->active.count;
    const double share = holds_active ? 0 : SLACK_REDUCTION;
    const phi_block_goal goal = {
        .slack = fmax(share * slack, fmin(phi_slack_goal(self->ascent), slack) / 2),
        .noise = PHI_OBJECTIVE_NOISE * (fmax(self->ascent->dual_objective, 0) + slack),
        .aim = aim_of(self)};
    bool reached = false;
    if (has_quadratic_dual(&goal.aim)) PHI_TRY(phi_improve_by_pairs(block, &goal, &reached));
    self->ascent->pairs_sufficed = reached;
    return reached ? PHI_OK : phi_improve_by_newton(block, &goal);
}

/* The share of the block's step to take. Its scores may throw a row outside the block so far that
 * an exponential overflows; any share of it still gains. */
static phi_status find_safe_share(phi_worker *self, double *share)
{
    const double worst_margin = -20; /* lower allows longer steps, and larger losses */
    const phi_subproblem *active = &self->ascent->active;
    *share = 1;
    if (active->loss.form != PHI_FORM_EXPONENTIAL) return PHI_OK;
    double *scores = self->ascent->all.scores, *changes = self->ascent->all.spare;
    PHI_TRY(phi_download(active->context, scores, phi_for_rows(active, active->scores)));
    PHI_TRY(phi_download(active->context, changes, phi_for_rows(active, self->ascent->products)));
    for (int64_t i = 0; i < active->count; i++) {
        const double y = self->ascent->all.targets[i]; /* this loss is never shrunk */
        const double room = fmax(y * scores[i] - worst_margin, 1), fall = -y * changes[i];
        if (*share * fall > room) *share = room / fall;
    }
    return PHI_OK;
}

/* Bring the block's duals to the active rows, whose scores and dual objective follow. */
static phi_status apply_block(phi_worker *self, double *gain)
{
    phi_subproblem *active = &self->ascent->active;
    phi_context *context = active->context;
    const phi_block_problem *block = &self->block;
    const phi_subproblem *rows = &block->rows;
    const phi_array duals = phi_for_rows(rows, rows->duals);
    const phi_array scores = phi_for_rows(active, active->scores);
    double curvature, share;
    PHI_TRY(phi_find_score_changes(self, &curvature));
    PHI_TRY(find_safe_share(self, &share));
    if (share < 1)
        PHI_RUN(context, combine, duals, share, duals, 1 - share,
                phi_for_rows(rows, block->start.duals));
    PHI_RUN(context, scatter, phi_for_rows(active, active->duals), duals, block->places);
    PHI_RUN(context, scatter, self->ascent->duals, duals, rows->positions);
    PHI_RUN(context, combine, scores, 1, scores, share,
            phi_for_rows(active, self->ascent->products));
    active->intercept += share * (rows->intercept - active->intercept);

    /* The gain is the slack taken up at the old scores, less what moving them costs. */
    phi_subproblem moved = block->start;
    moved.duals = rows->duals;
    PHI_TRY(phi_subproblem_survey(&moved, NULL));
    *gain = block->start.survey.slack - moved.survey.slack - share * share * curvature / 2;
    self->ascent->dual_objective += *gain;
    return PHI_OK;
}

/* The intercept is found only as finely as the slack that it leaves deserves. */
phi_status phi_measure_active(phi_worker *self)
{
    const double share = 1.0 / 32, probes = 8;
    phi_subproblem *active = &self->ascent->active;
    PHI_TRY(
        phi_subproblem_settle(active, share, phi_slack_goal(self->ascent), self->ascent->products));
    self->ascent->all.intercept = active->intercept;
    self->ascent->slack = active->survey.slack;
    self->ascent->seconds +=
        2 * phi_subproblem_seconds(active, PHI_OP_DUAL_SURVEY, active->count, 0) +
        probes * phi_subproblem_seconds(active, PHI_OP_LINE_PROBE, active->count, 1);
    return PHI_OK;
}

phi_status phi_step_block(phi_worker *self, double *gain)
{
    phi_block_problem *block = &self->block;
    phi_ascent *ascent = self->ascent;
    block->seconds = 0;
    PHI_TRY(phi_block_choose(block, &ascent->active, ascent->block_rows,
                             phi_random_bits(&ascent->random)));
    PHI_TRY(solve_block(self));
    ascent->seconds += block->seconds;
    PHI_TRY(apply_block(self, gain));
    return phi_measure_active(self);
}
