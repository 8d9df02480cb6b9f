/* The rounds of one output: from a certificate, through its steps, to the next. */
#include "solvers/methods/decomposition/decomposition.h"

/* So many steps that gain nothing end a round, and so many such rounds the ascent; as do so many
 * rounds that gain less than rounding may hide. More cost time where rounding has won, and fewer
 * stop a slow fit short of its tolerance. */
enum { MOST_IDLE_STEPS = 3, MOST_IDLE_ROUNDS = 2, MOST_ROUNDING_ROUNDS = 8 };
/* A gap that is still above this share of what it was has not fallen. */
static const double SMALLER_GAP = 0.95;
/* Blocks that hold only some of the free variables get so many sweeps over them to show a gain. */
enum { MOST_IDLE_SWEEPS = 32 };

phi_status phi_prove_output(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    phi_kernel_output *output = ascent->output;
    PHI_TRY(phi_prove_kernel_gap(self->training, output, ascent->mu, &ascent->all.intercept));
    ascent->slack = output->terms.slack;
    ascent->hidden = output->terms.hidden;
    ascent->dual_objective = output->dual_objective;
    ascent->phase = PHI_ASCENT_CERTIFIED;
    return PHI_OK;
}

/* Where rounding alone holds the gap up, blocks can gain for ever by fitting it. */
static void note_round(phi_ascent *ascent, bool stepped, double gap)
{
    phi_ascent_history *history = &ascent->history;
    const double gain = fmax(ascent->dual_objective - history->best_dual, 0);
    history->least_gap = fmin(history->least_gap, gap);
    const bool closer = history->least_gap < SMALLER_GAP * history->gap_at_gain;
    const bool gained = !stepped || closer || gain > PHI_OBJECTIVE_NOISE * history->best_dual;
    const bool rounding = stepped && !closer && ascent->hidden > fmax(phi_slack_goal(ascent), gain);
    history->best_dual = fmax(history->best_dual, ascent->dual_objective);
    history->rounding_rounds = rounding ? history->rounding_rounds + 1 : 0;
    history->idle_rounds = gained ? 0 : history->idle_rounds + 1;
    if (!gained) return;
    history->gap_at_gain = history->least_gap;
    history->idle_steps = 0;
}

static bool has_stalled(const phi_ascent *ascent)
{
    const phi_ascent_history *history = &ascent->history;
    if (history->rounding_rounds >= MOST_ROUNDING_ROUNDS) return true;
    if (history->idle_rounds < MOST_IDLE_ROUNDS) return false;
    const int64_t size = ascent->block_rows, ideal = phi_ideal_block(ascent);
    return size >= phi_most_held(ideal) || history->idle_steps * size >= MOST_IDLE_SWEEPS * ideal;
}

phi_status phi_close_round(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    const phi_bound *found = &ascent->output->bound;
    const bool stepped = ascent->phase != PHI_ASCENT_WARM;
    if (!ascent->output->stale) return PHI_OK;
    PHI_TRY(phi_prove_output(self));
    const double at_zero = 2 * ascent->mu * ascent->objective_at_zero;
    note_round(ascent, stepped,
               phi_rounded_gap(found->excess, found->noise, found->objective, at_zero));
    if (has_stalled(ascent)) ascent->phase = PHI_ASCENT_DONE;
    return PHI_OK;
}

/* Drop the rows that rest on a bound more firmly than any row pulls away from its place. A few are
 * not worth the copy, and a block of all the rows would lose its tile. */
static phi_status shrink(phi_ascent *ascent)
{
    phi_subproblem *active = &ascent->active;
    phi_context *context = active->context;
    if (!has_quadratic_dual(&active->loss) || active->count <= ascent->usual_rows) return PHI_OK;
    const phi_dual_survey before = active->survey;
    const phi_array slopes = phi_for_rows(active, ascent->products);
    int64_t *list = ascent->spare.values, count = 0;
    PHI_RUN(context, combine, slopes, 1, slopes, before.violation, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, slopes, slopes, slopes); /* 0 unless above 0 */
    PHI_RUN(context, select, slopes.values, active->count, list, &count);
    if (count < 2 || count > active->count - active->count / 4) return PHI_OK;
    PHI_TRY(phi_subproblem_gather(active, list, count, active));
    ascent->round.shrunk_size += before.size - active->survey.size;
    ascent->round.shrunk_support += before.support_count - active->survey.support_count;
    return PHI_OK;
}

/* Hand the certified point to the backend, with every row active. */
phi_status phi_open_round(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    phi_subproblem *active = &ascent->active;
    if (ascent->phase != PHI_ASCENT_CERTIFIED) return PHI_OK;
    if (ascent->start && !(ascent->dual_objective > 0 && isfinite(ascent->slack)))
        PHI_TRY(phi_start_from_constant(self));
    ascent->start = NULL;
    PHI_TRY(phi_subproblem_copy(active->context, &ascent->all, active));
    PHI_RUN(active->context, copy, ascent->duals, phi_for_rows(active, active->duals));
    PHI_TRY(phi_subproblem_survey(active, ascent->products));
    active->total = active->survey.total;
    ascent->round = (phi_round){.least_slack = ascent->slack};
    ascent->phase = PHI_ASCENT_IN_ROUND;
    ascent->output->stale = true;
    return shrink(ascent);
}

/* The dual objective holds c' K c, and each value of K is rounded. */
static double gain_noise(const phi_worker *self)
{
    const phi_dual_survey *survey = &self->ascent->active.survey;
    const double squares = survey->size * survey->size / fmax(survey->support_count, 1);
    return fmax(PHI_OBJECTIVE_NOISE * phi_running_objective(self->ascent),
                DBL_EPSILON * self->training->largest * squares);
}

/* A round ends when its active rows are solved as far as rounding can show, or are idle; or when
 * renewing their scores would cost nearly as much as a certificate. */
phi_status phi_continue_round(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    phi_round *round = &ascent->round;
    double gain = 0;
    if (ascent->phase != PHI_ASCENT_IN_ROUND) return PHI_OK;
    PHI_TRY(phi_step_block(self, &gain));
    const bool gained = gain > gain_noise(self) || ascent->slack < SMALLER_GAP * round->least_slack;
    ascent->history.idle_steps++;
    round->idle_steps = gained ? 0 : round->idle_steps + 1;
    round->least_slack = fmin(round->least_slack, ascent->slack);
    PHI_TRY(shrink(ascent));
    const bool drifted = phi_scores_have_drifted(self);
    const bool ended = ascent->slack <= fmax(phi_slack_goal(ascent), ascent->hidden) ||
                       round->idle_steps == MOST_IDLE_STEPS ||
                       (drifted && ascent->active.count > self->training->size / 2);
    if (!ended) return drifted ? phi_renew_scores(self) : PHI_OK;
    ascent->seconds += phi_support_seconds(self, self->training->size);
    ascent->phase = PHI_ASCENT_WAITING;
    return PHI_OK;
}
