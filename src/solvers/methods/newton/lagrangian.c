#include "solvers/methods/newton/lagrangian.h"

/* A loss whose own quadratic zone is under this share of the residuals is quicker as a kink. */
static const double SHARP_BEND = 0.3;

/* The multipliers are updated once the mismatch, or the last decrease, is a share of the slack.
 * Larger shares save steps between updates, and may cost updates. Tau then falls, unless the slack
 * fell by the third factor without that. */
typedef struct pace {
    double mismatch_share, decrease_share, quick_fall;
} pace;

static const pace BY_FACTOR = {0.25, 0.05, 0.03};
static const pace WITH_BARRIER = {0.25, 0.005, 0.03}; /* which shortens the steps */
static const pace BY_CG = {0.02, 1e-6, 0.3};          /* which a small tau slows down */

static const double SLACK_NOISE = 1e-17; /* of the objective: no update can lower it further */
/* Tau falls by this factor. A smaller one saves updates, and costs Newton steps after each. */
static const double NARROWING = 0.3;
static const double SLOW_FALL = 0.8, STRONG_NARROWING = 0.1; /* if the slack hardly fell */
/* Tau rises by this factor when Newton's method fails. A larger one tries less often. */
static const double WIDENING = 30;

/* Widths of the zone, as shares of the residuals' scale: the first, which holds most rows; and the
 * share of that at which a warm start begins. */
static const double FIRST_WIDTH = 2, WARM_WIDTH = 1e-4;
/* A pilot ends within twice this many times the error of its scores. A smaller sample is quicker,
 * and leaves a wider zone to all rows. */
static const double PILOT_WIDTH = 2, PILOT_ROWS_A_COLUMN = 100;
static const double CENTRING_WIDTH = 1e6; /* so wide that every row is halfway between its bounds */

/* A working set reaches this many widths beyond the zone at first. A larger one lasts longer. */
static const double FIRST_REACH = 2;
/* It is checked on all rows, at the cost of a pass, once its scores have moved by this share of its
 * radius or it has cost so many passes; and is chosen anew if tau has fallen by this factor, unless
 * it has under this share of the rows. */
static const double DRIFT_SHARE = 0.25, SET_PASSES = 20;
static const double RESELECT_NARROWING = 0.1, RESELECT_SHARE = 0.03;

/* So many steps with no update are slow. */
enum { SLOW_STEPS = 5 };
/* The search is stuck after so many updates that do not halve the slack, or steps with none. */
enum { MAX_IDLE_UPDATES = 20, SPARE_STEPS = 100, STEPS_A_COLUMN = 4 };

bool phi_needs_lagrangian(const phi_iterate *at)
{
    const phi_loss_shape *loss = &at->primal.problem.loss;
    return phi_loss_may_kink(loss) &&
           loss->smoothing * loss->high < SHARP_BEND * at->residual_scale;
}

static double tau_of_width(const phi_lagrangian *lagrangian, double width)
{
    const phi_newton *newton = lagrangian->newton;
    return width * newton->at.residual_scale / phi_largest_dual(&newton->function.loss);
}

static double excess_of(const phi_lagrangian *lagrangian)
{
    return lagrangian->sums.slack + phi_newton_excess(lagrangian->newton);
}

static double allowance_of(const phi_lagrangian *lagrangian)
{
    return fmin(phi_iterate_allowance(&lagrangian->newton->at), lagrangian->refuted / 2);
}

static bool seems_solved(const phi_lagrangian *lagrangian)
{
    return fmin(excess_of(lagrangian), lagrangian->newton->at.objective) <=
           allowance_of(lagrangian);
}

static pace pace_of(const phi_newton *newton)
{
    if (newton->method != PHI_SOLVER_NEWTON) return BY_CG;
    return newton->barrier.strength > 0 ? WITH_BARRIER : BY_FACTOR;
}

static bool update_is_due(const phi_lagrangian *lagrangian)
{
    const phi_newton *newton = lagrangian->newton;
    const double slack = lagrangian->slack, true_slack = lagrangian->sums.slack;
    if (isinf(newton->decrease)) return false;
    if (true_slack <= SLACK_NOISE * newton->at.objective) return false;
    return phi_newton_excess(newton) <= pace_of(newton).mismatch_share * slack ||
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

static bool is_stuck(const phi_lagrangian *lagrangian)
{
    const int64_t most_steps = SPARE_STEPS + STEPS_A_COLUMN * lagrangian->newton->primal->width;
    if (phi_smoothing_is_too_narrow(lagrangian)) return false;
    return lagrangian->idle_updates >= MAX_IDLE_UPDATES ||
           lagrangian->steps_since_update > most_steps ||
           (phi_newton_stalled(lagrangian->newton) && !update_is_due(lagrangian));
}

static phi_status set_tau(phi_lagrangian *lagrangian, double tau)
{
    lagrangian->tau = tau;
    PHI_TRY(phi_smoothing_set(lagrangian, 0));
    return phi_smoothing_measure(lagrangian);
}

/* One step of Newton's method, after an update if one is due. */
static phi_status advance(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    if (phi_smoothing_is_too_narrow(lagrangian)) {
        phi_smoothing_forget_updates(lagrangian);
        PHI_TRY(phi_smoothing_update(lagrangian, lagrangian->tau));
    } else if (update_is_due(lagrangian)) {
        PHI_TRY(phi_smoothing_update(lagrangian, next_tau(lagrangian)));
    }
    if (!newton->narrowed && !phi_newton_stalled(newton))
        PHI_TRY(phi_working_set_enter(lagrangian->set,
                                      lagrangian->reach * phi_smoothing_width(lagrangian)));
    PHI_TRY(phi_newton_step(newton));
    lagrangian->steps_since_update++;
    return phi_smoothing_measure(lagrangian);
}

/* ---- Starts */

static phi_status set_warm_tau(phi_lagrangian *lagrangian, double tau)
{
    const bool widest = WIDENING * tau > tau_of_width(lagrangian, FIRST_WIDTH);
    if (!lagrangian->has_duals) PHI_TRY(phi_smoothing_guess_multipliers(lagrangian, tau));
    PHI_TRY(set_tau(lagrangian, tau));
    const bool minimal =
        lagrangian->newton->mismatch <= phi_iterate_allowance(&lagrangian->newton->at);
    lagrangian->phase = widest || minimal ? PHI_UPDATING : PHI_WIDENING;
    return PHI_OK;
}

/* The nearer the start, the smaller tau may be. Raise it until Newton's step is good. */
static phi_status step_from_warm_start(phi_lagrangian *lagrangian)
{
    PHI_TRY(phi_newton_step(lagrangian->newton));
    if (lagrangian->newton->length <= 0.5)
        return set_warm_tau(lagrangian, WIDENING * lagrangian->tau);
    lagrangian->phase = PHI_UPDATING;
    return phi_smoothing_measure(lagrangian);
}

/* Narrow the zone on the pilot sample until it is about as wide as the error of the sample's
 * scores. All rows then start there. */
static phi_status step_on_pilot(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    const double error = sqrt((double)newton->primal->width / (double)lagrangian->set->kept);
    const double tau = tau_of_width(lagrangian, PILOT_WIDTH * error);
    if (!(update_is_due(lagrangian) && lagrangian->tau <= 2 * tau) && !seems_solved(lagrangian) &&
        !is_stuck(lagrangian))
        return advance(lagrangian);
    PHI_TRY(phi_working_set_drop(lagrangian->set));
    PHI_TRY(phi_iterate_refresh(&newton->at));
    phi_factor_forget(&newton->factor);
    phi_smoothing_forget_updates(lagrangian);
    lagrangian->phase = PHI_UPDATING;
    lagrangian->stretch = 1; /* the sample may be separable when the rows are not */
    PHI_TRY(phi_smoothing_guess_multipliers(lagrangian, CENTRING_WIDTH * tau));
    return set_tau(lagrangian, tau);
}

static phi_status start(phi_lagrangian *lagrangian)
{
    phi_newton *newton = lagrangian->newton;
    const double tau = tau_of_width(lagrangian, FIRST_WIDTH);
    lagrangian->least_tau = 0;
    lagrangian->stretch = 1;
    lagrangian->reach = FIRST_REACH;
    phi_smoothing_forget_updates(lagrangian);
    newton->function.multipliers = lagrangian->multipliers.values;
    if (lagrangian->has_duals)
        PHI_RUN(newton->context, copy, lagrangian->multipliers, newton->at.duals);
    if (newton->at.warm) return set_warm_tau(lagrangian, WARM_WIDTH * tau);
    PHI_RUN(newton->context, fill, lagrangian->multipliers, 0);
    PHI_TRY(phi_working_set_enter_pilot(lagrangian->set, PILOT_ROWS_A_COLUMN));
    lagrangian->phase = newton->narrowed ? PHI_ON_PILOT : PHI_UPDATING;
    return set_tau(lagrangian, tau);
}

/* ---- Working sets */

static phi_status working_set_is_spent(phi_lagrangian *lagrangian, bool *spent)
{
    phi_working_set *set = lagrangian->set;
    const double narrowing = lagrangian->reach * phi_smoothing_width(lagrangian) / set->radius;
    double drift;
    PHI_TRY(phi_working_set_drift(set, &drift));
    *spent = phi_working_set_work(set) > SET_PASSES || drift > DRIFT_SHARE * set->radius ||
             seems_solved(lagrangian) || is_stuck(lagrangian) ||
             (narrowing < RESELECT_NARROWING && set->share > RESELECT_SHARE);
    return PHI_OK;
}

/* If rows outside the set have crossed the zone, the next set reaches further. */
static phi_status leave_working_set(phi_lagrangian *lagrangian)
{
    const double expected = fmax(excess_of(lagrangian), allowance_of(lagrangian));
    PHI_TRY(phi_working_set_leave(lagrangian->set, NAN));
    PHI_TRY(phi_smoothing_measure(lagrangian));
    if (excess_of(lagrangian) > 2 * expected || lagrangian->newton->length != 1)
        lagrangian->reach *= 2;
    return PHI_OK;
}

/* ---- Steps */

/* The duals were predicted. Rounding in the scores reaches the duals divided by tau, so if that
 * helped, a larger tau may get further. */
static phi_status get_unstuck(phi_lagrangian *lagrangian, bool helped, phi_step *step)
{
    if (!helped) {
        step->outcome = PHI_STEP_SETTLED;
        step->unmoved = true;
        return PHI_OK;
    }
    lagrangian->least_tau = WIDENING * lagrangian->tau;
    lagrangian->least_slack = INFINITY;
    PHI_TRY(phi_smoothing_update(lagrangian, lagrangian->least_tau));
    return advance(lagrangian);
}

static phi_status take_step(phi_lagrangian *lagrangian, phi_step *step)
{
    phi_newton *newton = lagrangian->newton;
    if (lagrangian->certified) {
        const double proved = newton->at.proved;
        const bool helped = proved < lagrangian->least_proved / 2;
        lagrangian->least_proved = fmin(lagrangian->least_proved, proved);
        lagrangian->certified = false;
        if (newton->predicted) return get_unstuck(lagrangian, helped, step);
        lagrangian->refuted = proved <= lagrangian->allowance ? INFINITY : excess_of(lagrangian);
        if (newton->outdated) PHI_TRY(phi_newton_refresh(newton));
    }
    if (lagrangian->phase == PHI_ON_PILOT) return step_on_pilot(lagrangian);
    if (lagrangian->phase == PHI_WIDENING) return step_from_warm_start(lagrangian);
    if (newton->narrowed || !is_stuck(lagrangian)) return advance(lagrangian);
    step->wants_certificate = true;
    return phi_newton_predict_duals(newton);
}

/* Only sums on all rows are worth reporting. */
static phi_status end_step(phi_lagrangian *lagrangian, phi_step *step)
{
    phi_newton *newton = lagrangian->newton;
    bool spent = false;
    if (newton->narrowed && lagrangian->phase == PHI_UPDATING)
        PHI_TRY(working_set_is_spent(lagrangian, &spent));
    if (spent) PHI_TRY(leave_working_set(lagrangian));
    lagrangian->allowance = phi_iterate_allowance(&newton->at);
    return newton->narrowed ? PHI_OK : phi_iterate_report(&newton->at, excess_of(lagrangian), step);
}

bool phi_lagrangian_may_hand_over(const phi_lagrangian *lagrangian)
{
    return lagrangian->phase == PHI_UPDATING && !lagrangian->certified &&
           (lagrangian->steps_since_update >= SLOW_STEPS || update_is_due(lagrangian));
}

phi_status phi_lagrangian_begin(phi_lagrangian *lagrangian, phi_step *step)
{
    lagrangian->certified = false;
    lagrangian->least_proved = INFINITY;
    PHI_TRY(start(lagrangian));
    return end_step(lagrangian, step);
}

phi_status phi_lagrangian_step(phi_lagrangian *lagrangian, phi_step *step)
{
    PHI_TRY(take_step(lagrangian, step));
    return end_step(lagrangian, step);
}
