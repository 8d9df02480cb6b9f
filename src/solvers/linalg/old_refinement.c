#include "solvers/linalg/old_refinement.h"

#include <math.h>

/* How far a round's excess can fall before rounding parts the recurrence from the truth. */
static const double reach_f32 = 1e-10, reach_f64 = 1e-29;
/* A round has paid if it leaves at most this share of the excess. */
static const double paying_share = 0.25;
/* Aim below the tolerance, so that the certificate seldom just misses it. */
static const double aim = 0.7;

enum { FACTOR_PATIENCE = 8, ITERATIVE_PATIENCE = 200, STEPS_TO_JUDGE = 6, MOST_SWEEPS = 8 };

void phi_open_reports(phi_report *reports, int64_t count, phi_solver solver)
{
    for (int64_t k = 0; k < count; k++) {
        reports[k].solver = solver;
        reports[k].gap = reports[k].objective = INFINITY;
    }
}

void phi_count_passes(phi_report *reports, int64_t count, double passes)
{
    for (int64_t k = 0; k < count; k++) reports[k].passes += passes;
}

int64_t phi_same_mu_run(const phi_model *model, int64_t first)
{
    int64_t end = first + 1;
    while (end < model->outputs && model->reports[end].mu == model->reports[first].mu) end++;
    return end - first;
}

static int64_t columns_of(const phi_old_refinement *refinement)
{
    return refinement->cg.solution.columns;
}

static double gap_of(const phi_standing *standing)
{
    return phi_rounded_gap(standing->excess, standing->hidden, standing->objective,
                           standing->objective_at_zero);
}

static phi_status share_standings(phi_old_refinement *refinement)
{
    return phi_share_host(refinement->problem->context, refinement->standings,
                          columns_of(refinement) * (int64_t)sizeof(phi_standing));
}

/* Tell of the output that is furthest from its optimum. */
static phi_status tell_progress(const phi_old_refinement *refinement)
{
    const phi_standing *standings = refinement->standings;
    int64_t worst = 0;
    for (int64_t k = 1; k < columns_of(refinement); k++)
        if (gap_of(&standings[k]) > gap_of(&standings[worst])) worst = k;
    phi_report report = refinement->reports[worst];
    report.objective = standings[worst].objective;
    report.gap = gap_of(&standings[worst]);
    return phi_problem_progress(refinement->problem, refinement->first_output + worst, &report,
                                NULL);
}

/* Far from the optimum a gap says little: a point may lower it and be worse than a constant. */
static bool improves(const phi_standing *standing, const phi_report *held, double tolerance)
{
    const double far = fmax(0.5, tolerance), gap = gap_of(standing);
    if (gap == held->gap || (gap > far && held->gap > far))
        return standing->objective < held->objective;
    return gap < held->gap;
}

static phi_status certify(phi_old_refinement *refinement)
{
    PHI_TRY(PHI_UNINTERRUPTED(refinement->problem, refinement->ops->certify(refinement->state)));
    PHI_TRY(share_standings(refinement));
    for (int64_t k = 0; k < columns_of(refinement); k++) {
        const phi_standing *standing = &refinement->standings[k];
        phi_report *report = &refinement->reports[k];
        if (!improves(standing, report, refinement->problem->options.tolerance)) continue;
        report->gap = gap_of(standing);
        report->objective = standing->objective;
        report->risk = standing->risk;
        PHI_TRY(refinement->ops->keep(refinement->state, k));
    }
    return tell_progress(refinement);
}

/* The largest factor by which an estimated excess has yet to fall in this round. */
static double distance_left(const phi_old_refinement *refinement)
{
    const double reach = refinement->arithmetic == PHI_F32 ? reach_f32 : reach_f64;
    const double tolerance = refinement->exact_inverse ? 0 : refinement->problem->options.tolerance;
    double distance = 0;
    for (int64_t k = 0; k < columns_of(refinement); k++) {
        const phi_standing *standing = &refinement->standings[k];
        const double rounding =
            fmax(reach * fmin(standing->opening_excess, standing->objective_at_zero),
                 reach_f64 * standing->objective);
        const double goal = fmax(aim * tolerance * standing->objective, rounding);
        if (refinement->cg.decrease[k] > 0) distance = fmax(distance, standing->excess / goal);
    }
    return distance;
}

static bool interrupted(const phi_old_refinement *refinement, double passes_to_come)
{
    const phi_problem *problem = refinement->problem;
    const int64_t most = problem->options.max_passes;
    return problem->watch->cancelled ||
           (most > 0 && refinement->reports[0].passes + passes_to_come >= (double)most);
}

static phi_status step(phi_old_refinement *refinement)
{
    PHI_TRY(phi_cg_step(&refinement->cg));
    refinement->moved = true;
    for (int64_t k = 0; k < columns_of(refinement); k++) refinement->reports[k].iterations++;
    PHI_TRY(refinement->ops->estimate(refinement->state));
    PHI_TRY(share_standings(refinement));
    return tell_progress(refinement);
}

/* Whether, falling as it has since it was last judged, the distance needs too many steps. */
static bool too_slow(const phi_old_refinement *refinement, double before, double now)
{
    return refinement->affordable_steps > 0 &&
           log(now) * STEPS_TO_JUDGE > refinement->affordable_steps * log(before / now);
}

static phi_status run_round(phi_old_refinement *refinement)
{
    const int64_t usual = refinement->exact_inverse ? FACTOR_PATIENCE : ITERATIVE_PATIENCE;
    const int64_t patience = phi_max(usual, (int64_t)refinement->patience);
    double least = INFINITY, last_judged = INFINITY, last_halved = INFINITY;
    int64_t halved_at = 0;
    for (int64_t k = 0; k < columns_of(refinement); k++)
        refinement->standings[k].opening_excess = refinement->standings[k].excess;
    /* A long run earns a longer wait, but exact steps would end within one for each unknown. */
    const int64_t longest = MOST_SWEEPS * refinement->cg.solution.rows;
    for (int64_t steps = 1; steps - halved_at <= phi_max(patience, phi_min(halved_at, longest));
         steps++) {
        PHI_TRY(step(refinement));
        const double distance = distance_left(refinement);
        if (distance <= 1 || interrupted(refinement, 1)) break;
        least = fmin(least, distance);
        if (distance <= last_halved / 2) {
            last_halved = distance;
            halved_at = steps;
        }
        if (steps % STEPS_TO_JUDGE != 0) continue;
        refinement->abandoned = too_slow(refinement, last_judged, least);
        last_judged = least;
        if (refinement->abandoned) break;
    }
    return PHI_OK;
}

/* With a factor, the residual should end at the level of rounding, whatever the tolerance. */
static bool wants_more(const phi_old_refinement *refinement, int64_t column)
{
    const double polished = 1e-24;
    const double tolerance = refinement->problem->options.tolerance;
    return refinement->reports[column].gap >
           (refinement->exact_inverse ? fmin(polished, tolerance) : tolerance);
}

static bool any_wants_more(const phi_old_refinement *refinement, bool only_if_paid)
{
    for (int64_t k = 0; k < columns_of(refinement); k++) {
        const phi_standing *standing = &refinement->standings[k];
        const bool paid = standing->excess < paying_share * standing->opening_excess;
        if (wants_more(refinement, k) && (paid || !only_if_paid)) return true;
    }
    return false;
}

phi_status phi_refine(phi_old_refinement *refinement)
{
    PHI_TRY(certify(refinement));
    while (any_wants_more(refinement, false) && !interrupted(refinement, 0)) {
        const int64_t certified = refinement->reports[0].iterations;
        bool cut_short = false;
        PHI_TRY(PHI_INTERRUPTIBLE(refinement->problem, run_round(refinement), &cut_short));
        if (cut_short && refinement->reports[0].iterations == certified) break;
        PHI_TRY(certify(refinement));
        if (refinement->abandoned) break;
        if (any_wants_more(refinement, true)) continue;
        if (refinement->arithmetic == PHI_F64) break;
        refinement->arithmetic = PHI_F64;
    }
    for (int64_t k = 0; k < columns_of(refinement); k++)
        phi_problem_finished(refinement->problem, &refinement->reports[k]);
    return PHI_OK;
}
