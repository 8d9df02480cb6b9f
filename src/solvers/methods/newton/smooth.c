/* Smooth losses. With the loss's slopes for dual variables there is no slack, so the mismatch of
 * the gradient estimates the excess. */
#include "solvers/methods/newton/working_set.h"

/* A smaller pilot sample is quicker, and its minimum is further from that of all rows. */
static const double PILOT_ROWS_A_COLUMN = 15;
/* A sample may be separable along a rare column when all the rows are not. Damping by this share of
 * its expected excess keeps its steps, and the first on all rows, from running off that way. */
static const double PILOT_DAMPING = 0.25;

/* A factor that needs more steps than these has lost to rounding the directions that matter. */
enum { SPARE_STEPS = 2000, STEPS_A_COLUMN = 20 };

static phi_status report(phi_newton *newton, phi_step *step)
{
    phi_iterate_note(&newton->at, newton->loss);
    return phi_iterate_report(&newton->at, newton->mismatch, step);
}

static bool has_stalled(const phi_newton *newton)
{
    const int64_t most_steps = SPARE_STEPS + STEPS_A_COLUMN * newton->primal->width;
    return phi_newton_stalled(newton) ||
           (newton->method == PHI_SOLVER_NEWTON && newton->steps >= most_steps);
}

phi_status phi_smooth_begin(phi_working_set *set, phi_step *step)
{
    phi_newton *newton = set->newton;
    if (!phi_has_constant_curvature(&newton->function.loss))
        PHI_TRY(phi_working_set_enter_pilot(set, PILOT_ROWS_A_COLUMN));
    PHI_TRY(phi_newton_restart(newton));
    newton->loss = newton->at.loss;
    return newton->narrowed ? PHI_OK : report(newton, step);
}

/* A sample's minimum lies above that of all rows by about the objective times the columns for each
 * of its rows, so its steps end once they gain less. It cannot tell a loss that small from 0. */
static phi_status step_on_pilot(phi_working_set *set, phi_step *step)
{
    phi_newton *newton = set->newton;
    const double share = (double)newton->primal->width / (double)set->kept;
    newton->factor.damping = PILOT_DAMPING * share * newton->loss;
    PHI_TRY(phi_newton_step(newton));
    if (newton->decrease > share * newton->loss && newton->loss > share * newton->at.loss &&
        !phi_newton_stalled(newton))
        return PHI_OK;
    newton->factor.damping = PILOT_DAMPING * share * newton->loss;
    newton->factor.ready = false; /* the sample's curvature is too low where it is overfitted */
    PHI_TRY(phi_working_set_leave(set, newton->at.loss));
    phi_newton_forget(newton);
    return report(newton, step);
}

phi_status phi_smooth_step(phi_working_set *set, phi_step *step)
{
    phi_newton *newton = set->newton;
    if (newton->narrowed) return step_on_pilot(set, step);
    if (newton->outdated) PHI_TRY(phi_newton_refresh(newton));
    if (has_stalled(newton)) {
        step->outcome = PHI_STEP_SETTLED;
        return phi_newton_predict_duals(newton);
    }
    PHI_TRY(phi_newton_step(newton));
    step->wants_certificate = has_stalled(newton);
    return report(newton, step);
}
