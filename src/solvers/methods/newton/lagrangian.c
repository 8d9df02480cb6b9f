/* Holding the dual variables near some multipliers, with a strength tau, rounds the kink into a
 * band (Yan and Li 2019). Newton's method minimises that smooth function; its duals become the next
 * multipliers, and the band narrows. The gap has two parts: Newton's method closes the mismatch,
 * and the updates close the slack. */
#include "solvers/methods/newton/lagrangian.h"

#include "solvers/objective/duality_gap.h"

static const double SHARP_BEND = 0.3; /* a band narrower than this share of the scale is a kink */

/* Newton's method has done its part once the mismatch, or its last decrease, is a share of the
 * slack. An update then narrows the band, unless the slack fell quickly. */
typedef struct pace {
    double mismatch_share, decrease_share, quick_fall;
} pace;

static const pace BRISK = {0.25, 0.05, 0.03};
static const pace WITH_HALO = {0.25, 0.005, 0.03}; /* which shortens the steps */
static const pace WITH_CG = {0.02, 1e-6, 0.3};     /* which a narrow band slows down */

static const double SLACK_NOISE = 1e-17; /* of the objective */
static const double NARROWING = 0.3;
static const double SLOW_FALL = 0.8, STRONG_NARROWING = 0.1; /* if the slack hardly fell */
static const double WIDENING = 30;

/* Widths of the band, as shares of the scale: the first, and the narrowest for a warm start. */
static const double FIRST_WIDTH = 2, WARM_WIDTH = 1e-4;
/* A pilot sample ends within twice this many times the error of its scores. */
static const double PILOT_WIDTH = 2, PILOT_ROWS_A_COLUMN = 100;
static const double CENTRING_WIDTH = 1e6; /* so wide that every row is halfway between its bounds */

static const double FIRST_REACH = 2, DRIFT_SHARE = 0.25;
static const double SET_PASSES = 20; /* the work after which all rows must bear out a set */
static const double RESELECT_NARROWING = 0.1, RESELECT_SHARE = 0.03;

enum { MAX_IDLE_UPDATES = 20, SPARE_STEPS = 100, STEPS_A_COLUMN = 4 };

bool phi_needs_lagrangian(const phi_search *search)
{
    const phi_loss_shape *loss = &search->function.loss;
    return phi_loss_may_kink(loss) &&
           loss->smoothing * loss->high < SHARP_BEND * search->residual_scale;
}

phi_status phi_lagrangian_create(phi_newton *newton, phi_working_set *set,
                                 phi_lagrangian *lagrangian)
{
    phi_search *search = newton->search;
    *lagrangian = (phi_lagrangian){.newton = newton, .set = set};
    return phi_new_array(search->context, search->rows, 1, &lagrangian->multipliers);
}

/* The nearer the start, the narrower the band may be. Widen it until Newton's step is good. */
static phi_status start_warm(phi_lagrangian *lagrangian, bool has_duals)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const double cold_tau = lagrangian->tau;
    if (has_duals) PHI_RUN(search->context, copy, lagrangian->multipliers, search->duals);
    lagrangian->tau *= WARM_WIDTH;
    for (;;) {
        if (!has_duals) PHI_TRY(phi_band_guess_multipliers(lagrangian, lagrangian->tau));
        PHI_TRY(phi_band_set(lagrangian, 0));
        if (WIDENING * lagrangian->tau > cold_tau || phi_search_interrupted(search) ||
            newton->mismatch <= phi_search_allowance(search, search->objective))
            return PHI_OK;
        PHI_TRY(phi_newton_step(newton));
        if (newton->length > 0.5) return PHI_OK;
        lagrangian->tau *= WIDENING;
    }
}

static phi_status start(phi_lagrangian *lagrangian, bool has_duals)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    lagrangian->tau = FIRST_WIDTH * search->residual_scale / search->function.loss.high;
    lagrangian->least_tau = 0;
    lagrangian->stretch = 1;
    lagrangian->reach = FIRST_REACH;
    phi_band_forget_updates(lagrangian);
    newton->function.multipliers = lagrangian->multipliers.values;
    if (search->warm) return start_warm(lagrangian, has_duals);
    PHI_RUN(search->context, fill, lagrangian->multipliers, 0);
    PHI_TRY(phi_working_set_enter_pilot(lagrangian->set, newton, PILOT_ROWS_A_COLUMN));
    return phi_band_set(lagrangian, 0);
}

/* The part of the gap that Newton's method closes, with the cost of balancing the duals. */
static double newton_excess(const phi_lagrangian *lagrangian)
{
    const phi_newton *newton = lagrangian->newton;
    const phi_search *search = newton->search;
    return newton->mismatch + fabs(newton->gradient[search->width]) * search->residual_scale;
}

static double excess_of(const phi_lagrangian *lagrangian)
{
    return lagrangian->sums.slack + newton_excess(lagrangian);
}

/* Sum the true loss and the slack on the rows in use. Only sums on all rows are worth reporting. */
static phi_status measure(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    PHI_TRY(phi_band_measure(lagrangian));
    if (lagrangian->set->active) return PHI_OK;
    return phi_search_announce(search, lagrangian->sums.loss, excess_of(lagrangian));
}

static double allowance_of(const phi_lagrangian *lagrangian)
{
    const phi_search *search = lagrangian->newton->search;
    return fmin(phi_search_allowance(search, search->objective), lagrangian->refuted / 2);
}

static bool seems_solved(const phi_lagrangian *lagrangian)
{
    const double objective = lagrangian->newton->search->objective;
    return fmin(excess_of(lagrangian), objective) <= allowance_of(lagrangian);
}

static pace pace_of(const phi_newton *newton)
{
    if (newton->method != PHI_SOLVER_NEWTON) return WITH_CG;
    return newton->halo.strength > 0 ? WITH_HALO : BRISK;
}

static bool update_is_due(const phi_lagrangian *lagrangian)
{
    const phi_newton *newton = lagrangian->newton;
    const double slack = lagrangian->slack, true_slack = lagrangian->sums.slack;
    if (isinf(newton->decrease)) return false;
    if (true_slack <= SLACK_NOISE * newton->search->objective) return false;
    return newton_excess(lagrangian) <= pace_of(newton).mismatch_share * slack ||
           (newton->decrease <= pace_of(newton).decrease_share * slack && newton->length > 0.5 &&
            2 * true_slack > allowance_of(lagrangian));
}

static double next_tau(const phi_lagrangian *lagrangian)
{
    const double fall = lagrangian->slack / lagrangian->slack_at_update;
    const bool first = isinf(lagrangian->slack_at_update);
    double factor = NARROWING;
    if (!first && fall < pace_of(lagrangian->newton).quick_fall) factor = 1;
    if (!first && fall > SLOW_FALL) factor = STRONG_NARROWING;
    return fmax(factor * lagrangian->tau, lagrangian->least_tau);
}

/* One step of Newton's method, or one update and then a step. */
static phi_status advance(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    if (phi_band_is_lost(lagrangian)) {
        phi_band_forget_updates(lagrangian);
        PHI_TRY(phi_band_update(lagrangian, lagrangian->tau));
    } else if (update_is_due(lagrangian)) {
        PHI_TRY(phi_band_update(lagrangian, next_tau(lagrangian)));
    }
    if (!lagrangian->set->active) lagrangian->tau_on_entry = lagrangian->tau;
    if (!lagrangian->set->active && !phi_newton_stalled(newton))
        PHI_TRY(phi_working_set_enter(lagrangian->set, newton, lagrangian->multipliers,
                                      lagrangian->reach * phi_band_width(lagrangian)));
    PHI_TRY(phi_newton_step(newton));
    lagrangian->steps_since_update++;
    return measure(lagrangian);
}

static bool is_stuck(const phi_lagrangian *lagrangian)
{
    const int64_t most_steps = SPARE_STEPS + STEPS_A_COLUMN * lagrangian->newton->search->width;
    if (phi_band_is_lost(lagrangian)) return false;
    return lagrangian->idle_updates >= MAX_IDLE_UPDATES ||
           lagrangian->steps_since_update > most_steps ||
           (phi_newton_stalled(lagrangian->newton) && !update_is_due(lagrangian));
}

/* Narrow the band on the pilot sample until it is about as wide as the error of the sample's
 * scores. All rows then start there. */
static phi_status run_pilot(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const double error = sqrt((double)search->width / (double)lagrangian->set->kept);
    const double tau = PILOT_WIDTH * error * search->residual_scale / search->function.loss.high;
    while (!(update_is_due(lagrangian) && lagrangian->tau <= 2 * tau) &&
           !seems_solved(lagrangian) && !is_stuck(lagrangian) && !phi_search_interrupted(search))
        PHI_TRY(advance(lagrangian));
    PHI_TRY(phi_working_set_drop(lagrangian->set, newton, lagrangian->multipliers));
    PHI_TRY(phi_search_scores(search, search->point, search->scores));
    phi_factor_forget(search, &newton->factor);
    phi_band_forget_updates(lagrangian);
    lagrangian->tau = tau;
    lagrangian->stretch = 1; /* the sample may be separable when the rows are not */
    PHI_TRY(phi_band_guess_multipliers(lagrangian, CENTRING_WIDTH * tau));
    PHI_TRY(phi_band_set(lagrangian, 0));
    return measure(lagrangian);
}

static phi_status working_set_is_spent(phi_lagrangian *lagrangian, bool *spent)
{
    phi_working_set *set = lagrangian->set;
    phi_search *search = lagrangian->newton->search;
    const double narrowing = lagrangian->reach * phi_band_width(lagrangian) / set->radius;
    double drift;
    PHI_TRY(phi_working_set_drift(set, search, &drift));
    *spent = phi_working_set_work(set, lagrangian->newton) > SET_PASSES ||
             drift > DRIFT_SHARE * set->radius || seems_solved(lagrangian) ||
             is_stuck(lagrangian) || phi_search_interrupted(search) ||
             (narrowing < RESELECT_NARROWING && set->share > RESELECT_SHARE);
    return PHI_OK;
}

/* If rows outside the set have crossed the band, the next set reaches further. If they undo its
 * move, they undo its narrowing of the band too. */
static phi_status leave_working_set(phi_lagrangian *lagrangian)
{
    const double expected = fmax(excess_of(lagrangian), allowance_of(lagrangian));
    PHI_TRY(
        phi_working_set_leave(lagrangian->set, lagrangian->newton, lagrangian->multipliers, NAN));
    PHI_TRY(measure(lagrangian));
    if (excess_of(lagrangian) > 2 * expected || lagrangian->newton->length != 1)
        lagrangian->reach *= 2;
    if (lagrangian->newton->length == 1 || lagrangian->tau >= lagrangian->tau_on_entry)
        return PHI_OK;
    lagrangian->tau = lagrangian->tau_on_entry;
    PHI_TRY(phi_band_set(lagrangian, 0));
    return measure(lagrangian);
}

/* Rounding in the scores reaches the duals divided by tau, so a wider band may get further. */
static phi_status get_unstuck(phi_lagrangian *lagrangian, bool *given_up)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const double proved = search->proof.excess;
    PHI_TRY(phi_newton_predict_duals(newton));
    PHI_TRY(phi_certify_point(search, (phi_evidence){.duals = true}));
    *given_up = !phi_search_goes_on(search) || !(search->proof.excess < proved / 2);
    if (*given_up) return PHI_OK;
    lagrangian->least_tau = WIDENING * lagrangian->tau;
    lagrangian->least_excess = INFINITY;
    PHI_TRY(phi_band_update(lagrangian, lagrangian->least_tau));
    return PHI_OK;
}

static phi_status try_certificate(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    phi_search *search = newton->search;
    const phi_evidence evidence = {newton->fresh, true, newton->fresh ? newton->gradient : NULL};
    PHI_TRY(phi_certify_point(search, evidence));
    lagrangian->refuted = phi_search_finished(search) ? INFINITY : excess_of(lagrangian);
    if (!phi_search_goes_on(search)) return PHI_OK;
    PHI_TRY(phi_newton_refresh(newton));
    /* Rounding may put a row that lies on its kink on the costly side. An update aims past it. */
    const bool aimed = isfinite(lagrangian->slack_at_update);
    if (aimed || search->hidden <= phi_search_allowance(search, search->objective)) return PHI_OK;
    return phi_band_update(lagrangian, lagrangian->tau);
}

phi_status phi_solve_kinked(phi_lagrangian *lagrangian, bool has_duals)
{
    phi_search *search = lagrangian->newton->search;
    PHI_TRY(start(lagrangian, has_duals));
    PHI_TRY(measure(lagrangian));
    if (lagrangian->set->active) PHI_TRY(run_pilot(lagrangian));
    for (;;) {
        bool done = false;
        if (lagrangian->set->active) PHI_TRY(working_set_is_spent(lagrangian, &done));
        if (done) PHI_TRY(leave_working_set(lagrangian));
        if (!lagrangian->set->active) {
            if (seems_solved(lagrangian) || phi_search_interrupted(search))
                PHI_TRY(try_certificate(lagrangian));
            done = phi_search_finished(search) && isfinite(search->proof.excess);
            if (!done && is_stuck(lagrangian)) PHI_TRY(get_unstuck(lagrangian, &done));
            if (done) return PHI_OK;
        }
        PHI_TRY(advance(lagrangian));
    }
}
