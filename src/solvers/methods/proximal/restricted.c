/* Minimising over a working set. For a kinked loss, Newton's method minimises the smoothed
 * objective until what it has left is small beside the slack, and an update then lowers that. */
#include "solvers/methods/proximal/newton.h"

#include "solvers/objective/line_search.h"

/* A subproblem is solved to this share of the excess. Less takes fewer steps, and dearer ones. */
static const double FORCING = 0.05;
/* It stops after so many steps, or so many in a row that neither lower the objective nor halve the
 * excess, and a certificate says where it stands. */
enum { MOST_STEPS = 200, MOST_IDLE_STEPS = 2 };
/* The multipliers are updated once Newton's excess, or its last decrease, is this share of the
 * slack. Larger shares save steps between updates, and may cost updates. */
static const double EXCESS_SHARE = 0.3, DECREASE_SHARE = 0.01;

static phi_status measure(phi_proximal *newton)
{
    PHI_TRY(phi_proximal_evaluate(newton));
    return phi_may_need_smoothing(&newton->function.loss) ? phi_measure_smoothing(newton) : PHI_OK;
}

static double gap_of(const phi_proximal *newton)
{
    return newton->excess + newton->smoothing.slack;
}

/* Update the multipliers, if that is due. */
static phi_status tend_smoothing(phi_proximal *newton, double least, bool idle, bool *updated)
{
    const double slack = newton->smoothing.cut_slack;
    const bool minimal = idle || newton->excess <= EXCESS_SHARE * slack ||
                         (newton->undamped && newton->decrease <= DECREASE_SHARE * slack);
    const bool narrows = minimal && newton->smoothing.slack > least / 2;
    *updated =
        narrows || (phi_may_need_smoothing(&newton->function.loss) && phi_zone_is_unused(newton));
    if (!*updated) return PHI_OK;
    PHI_TRY(narrows ? phi_narrow_smoothing(newton) : phi_restore_width(newton));
    return measure(newton);
}

/* The model of a quadratic loss is exact, so one step can do it all. */
static double accuracy_of(const phi_proximal *newton, double enough)
{
    if (!phi_has_constant_curvature(&newton->function.loss)) return FORCING * newton->excess;
    return newton->set->dense.formed || newton->set->columns.whole
               ? 0
               : fmin(FORCING * newton->excess, enough / 2);
}

static phi_status take_steps(phi_proximal *newton, phi_proximal_goal goal, int64_t *steps)
{
    const bool quadratic = phi_has_constant_curvature(&newton->function.loss);
    PHI_TRY(measure(newton));
    const double enough = goal.enough * gap_of(newton);
    /* A certificate may have refused this point, whatever the estimate is. */
    const double least = fmin(goal.least, FORCING * gap_of(newton));
    newton->undamped = false;
    newton->seconds = 0;
    if (!newton->surveyed && gap_of(newton) <= goal.least) return PHI_OK;
    for (int idle = 0; *steps < MOST_STEPS && idle < MOST_IDLE_STEPS; ++*steps) {
        bool updated;
        PHI_TRY(tend_smoothing(newton, least, idle > 0, &updated));
        const double last = newton->excess;
        PHI_TRY(phi_proximal_step(newton, fmax(accuracy_of(newton, enough), least / 2)));
        if (quadratic && newton->undamped && phi_subproblem_excess(&newton->set->sub) <= least) {
            ++*steps;
            return PHI_OK;
        }
        PHI_TRY(measure(newton));
        if (gap_of(newton) <= (newton->seconds >= goal.seconds ? fmax(least, enough) : least)) {
            ++*steps;
            return PHI_OK;
        }
        idle = updated || newton->decrease > 0 || newton->excess < last / 2 ? 0 : idle + 1;
    }
    return newton->smoothing.on && *steps < MOST_STEPS ? phi_widen_smoothing(newton) : PHI_OK;
}

phi_status phi_proximal_solve(phi_proximal *newton, phi_proximal_goal goal, int64_t *steps)
{
    PHI_TRY(take_steps(newton, goal, steps));
    if (newton->fresh) return PHI_OK;
    PHI_TRY(phi_set_scores(newton->set, newton->set->sub.point, newton->direction));
    PHI_RUN(newton->context, copy, newton->scores, newton->direction);
    newton->fresh = true;
    return phi_summed_loss(newton->context, &newton->function, newton->scores, &newton->loss);
}
