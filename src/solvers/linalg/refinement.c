#include "solvers/linalg/refinement.h"

#include <math.h>

/* How far a round's excess can fall before rounding parts the recurrence from the true residual.
 * Lower values save certificates, and waste steps. */
static const double REACH_F32 = 1e-10, REACH_F64 = 1e-29;
/* A round has paid if it leaves at most this share of the excess. Smaller gains are mostly rounding
 * in the residual, and following them costs passes. */
static const double PAYING_SHARE = 0.25;
/* A round aims at this share of the allowance: more steps against fewer failed certificates. */
static const double AIM = 0.7;

enum {
    /* Residuals do not fall steadily. Waiting longer rescues more rounds, and ends hopeless ones
     * later. */
    USUAL_PATIENCE = 200,
    /* A long round earns as long a wait, but exact steps would end within one for each unknown. */
    MOST_SWEEPS = 8,
    /* The first steps often raise the residual. Judging later wastes more on a slow round. */
    USUAL_PACE_STEPS = 12
};

typedef struct phi_refined_output {
    double opening; /* the distance that the last certificate found */
    double least;   /* that any has found in this arithmetic */
    double fall;    /* by what factor the last lowered that */
    bool paid;
} refined_output;

phi_status phi_refinement_allocate(phi_context *context, int64_t size, int64_t columns,
                                   phi_linear_map matrix, phi_linear_map inverse,
                                   phi_estimate_function *estimate, phi_refinement *refinement)
{
    *refinement = (phi_refinement){.estimate = estimate};
    PHI_TRY(PHI_NEW_HOST(context, columns, &refinement->outputs));
    PHI_TRY(PHI_NEW_HOST(context, columns, &refinement->estimates));
    return phi_cg_create(context, size, columns, matrix, inverse, &refinement->cg);
}

void phi_refinement_start(phi_refinement *refinement, int64_t columns,
                          phi_refinement_settings settings)
{
    if (settings.when_stalled == PHI_STEP_GOING) settings.when_stalled = PHI_STEP_SETTLED;
    if (settings.patience == 0) settings.patience = USUAL_PATIENCE;
    if (settings.pace_steps == 0) settings.pace_steps = USUAL_PACE_STEPS;
    refinement->settings = settings;
    refinement->certified = false;
    refinement->steps_left = 0;
    refinement->round.steps = 0;
    phi_cg_use_columns(&refinement->cg, columns);
    for (int64_t k = 0; k < columns; k++) refinement->outputs[k].least = INFINITY;
}

static phi_status share_estimates(phi_refinement *refinement, const phi_task *task)
{
    return phi_share_host(task->context, refinement->estimates,
                          task->count * (int64_t)sizeof(phi_bound));
}

phi_status phi_refinement_certify(phi_refinement *refinement, const phi_task *task,
                                  const phi_bound *bounds, bool preconditioned)
{
    memcpy(refinement->estimates, bounds, (size_t)task->count * sizeof *bounds);
    PHI_TRY(share_estimates(refinement, task));
    for (int64_t k = 0; k < task->count; k++) {
        refined_output *output = &refinement->outputs[k];
        const double distance = phi_distance(&refinement->estimates[k]),
                     allowance = task->allowance[k];
        const bool arrived = distance <= allowance && allowance < output->least;
        if (!refinement->certified) {
            output->paid = distance < PAYING_SHARE * output->least || arrived;
            output->fall = output->least / distance;
        }
        output->opening = distance;
        output->least = fmin(output->least, distance);
    }
    refinement->certified = true;
    refinement->preconditioned = preconditioned;
    refinement->round = (struct phi_round){.least = INFINITY, .last_halved = INFINITY};
    return PHI_OK;
}

static bool wants_more(const phi_refinement *refinement, const phi_task *task, int64_t k)
{
    const double polished = refinement->settings.polished * refinement->estimates[k].objective;
    return !task->proved[k] ||
           (refinement->settings.polishes && refinement->outputs[k].opening > polished);
}

/* Whether to open another round. It is in float64 if the last was in float32 and did not pay. */
static phi_outcome judge_round(phi_refinement *refinement, const phi_task *task)
{
    bool wanted = false, paid = false;
    for (int64_t k = 0; k < task->count; k++) {
        wanted |= wants_more(refinement, task, k);
        paid |= wants_more(refinement, task, k) && refinement->outputs[k].paid;
    }
    if (!wanted) return PHI_STEP_SETTLED;
    if (paid) return PHI_STEP_GOING;
    if (refinement->settings.arithmetic != PHI_F32) return refinement->settings.when_stalled;
    refinement->settings.arithmetic = PHI_F64;
    for (int64_t k = 0; k < task->count; k++)
        refinement->outputs[k].least = refinement->outputs[k].opening;
    return PHI_STEP_GOING;
}

/* The factor by which an output's distance has yet to fall in this round. */
static double fall_left(const phi_refinement *refinement, const phi_task *task, int64_t k)
{
    const phi_refinement_settings *settings = &refinement->settings;
    const phi_bound *now = &refinement->estimates[k];
    const double reach = settings->arithmetic == PHI_F32 ? REACH_F32 : REACH_F64;
    const double rounding =
        fmax(reach * fmin(refinement->outputs[k].opening, task->objective_at_zero[k]),
             REACH_F64 * now->objective);
    const double asked = settings->polishes
                             ? fmin(task->allowance[k], settings->polished * now->objective)
                             : task->allowance[k];
    return wants_more(refinement, task, k) ? phi_distance(now) / fmax(AIM * asked, rounding) : 0;
}

static phi_status exact_step(phi_refinement *refinement, const phi_task *task, phi_step *step)
{
    refinement->steps_left = 0;
    for (int64_t k = 0; k < task->count; k++) {
        const double left = fall_left(refinement, task, k);
        if (left > 1 && refinement->outputs[k].paid)
            refinement->steps_left =
                fmax(refinement->steps_left, log(left) / log(refinement->outputs[k].fall) - 1);
    }
    step->wants_certificate = true;
    PHI_RUN(task->context, combine, refinement->cg.solution, 1, refinement->cg.solution, 1,
            refinement->cg.preconditioned);
    return PHI_OK;
}

/* The pace is that of the last half to three quarters of the round. */
static double steps_left(struct phi_round *round, int64_t pace_steps)
{
    int64_t power = 1;
    while (2 * power <= round->steps) power *= 2;
    if (power == round->steps) {
        round->marks[0] = round->marks[1];
        round->marks[1] = round->least;
    }
    if (round->steps < pace_steps || round->least <= 1) return 0;
    const int64_t span = round->steps - power / 2;
    return log(round->least) * (double)span / log(round->marks[0] / round->least);
}

static bool has_stalled(phi_refinement *refinement, double left)
{
    struct phi_round *round = &refinement->round;
    if (left <= round->last_halved / 2) {
        round->last_halved = left;
        round->halved_at = round->steps;
    }
    const int64_t earned = phi_min(round->halved_at, MOST_SWEEPS * refinement->cg.solution.rows);
    return round->steps - round->halved_at >= phi_max(refinement->settings.patience, earned);
}

static phi_status conjugate_step(phi_refinement *refinement, const phi_task *task, phi_step *step)
{
    PHI_TRY(phi_cg_step(&refinement->cg));
    PHI_TRY(refinement->estimate(refinement->cg.matrix.state, refinement->estimates));
    PHI_TRY(share_estimates(refinement, task));
    memcpy(step->estimates, refinement->estimates, (size_t)task->count * sizeof(phi_bound));
    double left = 0;
    for (int64_t k = 0; k < task->count; k++)
        if (refinement->cg.decrease[k] > 0) left = fmax(left, fall_left(refinement, task, k));
    refinement->round.steps++;
    refinement->round.least = fmin(refinement->round.least, left);
    refinement->steps_left = steps_left(&refinement->round, refinement->settings.pace_steps);
    step->wants_certificate = left <= 1 || has_stalled(refinement, left);
    return PHI_OK;
}

phi_status phi_refinement_step(phi_refinement *refinement, const phi_task *task, phi_step *step)
{
    if (refinement->certified) step->outcome = judge_round(refinement, task);
    step->unmoved = step->outcome != PHI_STEP_GOING;
    step->wants_certificate = !refinement->certified && refinement->round.steps == 0;
    if (step->unmoved || step->wants_certificate) {
        step->iterations = 0;
        return PHI_OK;
    }
    if (refinement->certified && !refinement->preconditioned)
        PHI_TRY(phi_cg_start(&refinement->cg));
    refinement->certified = false;
    PHI_TRY(
        (refinement->settings.exact_inverse ? exact_step : conjugate_step)(refinement, task, step));
    step->seconds += refinement->settings.step_seconds;
    const double spent = (double)refinement->round.steps * refinement->settings.step_seconds;
    const double trial = refinement->settings.trial_share * task->affordable_seconds;
    if (refinement->settings.step_seconds > 0 && !(spent < trial))
        step->expected_seconds = refinement->steps_left * refinement->settings.step_seconds;
    return PHI_OK;
}

static bool moderate(double size, double widest)
{
    return size < widest && size > 1 / widest;
}

bool phi_within_f32(const phi_problem *problem, double largest)
{
    const double widest_target = 1e12, widest = 1e8;
    const phi_moments *moments = &problem->moments;
    const phi_data *data = problem->data;
    for (int64_t j = data->columns; !problem->loss.margin && j < data->columns + problem->outputs;
         j++) {
        const double size = hypot(moments->means[j], moments->deviations[j]);
        if (size != 0 && !moderate(size, widest_target)) return false;
    }
    return moderate(largest, widest) &&
           moderate(moments->total_weight / (double)moments->weighted_rows, widest);
}
