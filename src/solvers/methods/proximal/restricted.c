/* Minimising over a working set. For a kinked loss, Newton's method minimises the smoothed
 * objective until what it has left is small beside the slack. Then the duals become the multipliers
 * and tau falls, as in methods/newton/lagrangian.h. */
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
/* Tau then falls by the first factor, unless the slack fell by the second without that. */
static const double NARROWING = 0.3, QUICK_FALL = 0.1;
/* Rounding in the scores reaches the duals divided by tau, so tau rises by this factor if that is
 * all that is left. */
static const double WIDENING = 30;
/* The damping at the start: few rows have curvature, so the Hessian is often singular. */
static const double FIRST_DAMPING = 1e-4;

static phi_status smooth(phi_proximal *newton, double tau)
{
    const phi_moments *moments = &newton->set->columns.features->problem->moments;
    newton->tau = tau;
    newton->function.loss = phi_loss_augmented(newton->rows.function.loss, tau);
    newton->damping.least_curvature = newton->function.loss.inverse_width * moments->total_weight /
                                      (double)moments->weighted_rows;
    return phi_summed_loss(newton->context, &newton->function, newton->scores, &newton->loss);
}

static phi_status update_multipliers(phi_proximal *newton, double tau)
{
    PHI_RUN(newton->context, copy, newton->multipliers, newton->duals);
    return smooth(newton, tau);
}

/* Smoothing lowers a row's loss by up to tau a^2 / 2. */
phi_status phi_proximal_begin_smoothing(phi_proximal *newton, double slack)
{
    const phi_row_function square = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                                     .weights = newton->function.weights};
    const phi_moments *moments = &newton->set->columns.features->problem->moments;
    double squares;
    PHI_TRY(phi_summed_loss(newton->context, &square, newton->duals, &squares));
    if (!isnormal(squares)) squares = moments->total_weight;
    newton->function.multipliers = newton->multipliers.values;
    newton->damping.share = FIRST_DAMPING;
    newton->least_tau = 0;
    newton->slack_at_update = INFINITY;
    return update_multipliers(newton, slack / squares);
}

static phi_status narrow(phi_proximal *newton, double slack)
{
    const bool quick =
        slack < QUICK_FALL * newton->slack_at_update && isfinite(newton->slack_at_update);
    newton->slack_at_update = slack;
    return update_multipliers(newton,
                              fmax((quick ? 1 : NARROWING) * newton->tau, newton->least_tau));
}

/* The gap on the set, in its two parts. */
typedef struct standing {
    double excess, slack;
} standing;

static phi_status measure(phi_proximal *newton, standing *now)
{
    phi_dual_sums sums = {0};
    PHI_TRY(phi_proximal_evaluate(newton, &now->excess));
    if (newton->kinked) PHI_TRY(phi_sum_slack(&newton->rows, &sums));
    now->slack = sums.slack;
    return PHI_OK;
}

static bool update_is_due(const phi_proximal *newton, standing now, double least)
{
    return now.slack > least / 2 &&
           (now.excess <= EXCESS_SHARE * now.slack ||
            (newton->length == 1 && newton->decrease <= DECREASE_SHARE * now.slack));
}

static phi_status take_steps(phi_proximal *newton, phi_proximal_goal goal, int64_t *steps)
{
    const bool quadratic = phi_is_quadratic(&newton->function.loss);
    standing now;
    PHI_TRY(measure(newton, &now));
    const double enough = goal.enough * (now.excess + now.slack);
    /* A certificate has refused this point, whatever the estimate is. */
    const double least = fmin(goal.least, FORCING * (now.excess + now.slack));
    newton->length = newton->seconds = 0;
    for (int idle = 0, turns = 0; turns < MOST_STEPS; turns++) {
        const standing last = now;
        if (update_is_due(newton, now, least) || (idle > 0 && now.slack > now.excess)) {
            PHI_TRY(narrow(newton, now.slack));
            newton->length = idle = 0;
            PHI_TRY(measure(newton, &now));
            if (now.excess + now.slack <= least) break;
            continue;
        }
        const double forced = FORCING * now.excess;
        const double accuracy = !quadratic                  ? forced
                                : newton->set->dense.formed ? 0
                                                            : fmin(forced, enough / 2);
        PHI_TRY(phi_proximal_step(newton, fmax(accuracy, least / 2)));
        ++*steps;
        /* The model of a quadratic loss is exact, so it knows its own excess. */
        if (quadratic && newton->length == 1 && phi_subproblem_excess(&newton->set->sub) <= least)
            break;
        PHI_TRY(measure(newton, &now));
        const double gap = now.excess + now.slack;
        if (gap <= least || (gap <= enough && newton->seconds >= goal.seconds)) break;
        idle = newton->decrease > 0 || now.excess < last.excess / 2 ? 0 : idle + 1;
        if (idle < MOST_IDLE_STEPS) continue;
        if (!newton->kinked || now.slack > now.excess) break;
        newton->least_tau = WIDENING * newton->tau;
        return update_multipliers(newton, newton->least_tau);
    }
    return PHI_OK;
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
