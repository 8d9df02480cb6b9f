/* Smooth losses: Newton steps until the gradient says that a certificate will succeed. */
#include "solvers/methods/newton/working_set.h"
#include "solvers/objective/duality_gap.h"

#include <math.h>

/* A sample's minimum lies above that of all rows by about the objective times the columns for each
 * of its rows. Its steps end once they gain this share of that. */
static const double PILOT_GAIN = 1;
static const double PILOT_ROWS_A_COLUMN = 15;
/* A sample may be separable along a rare column when all the rows are not. Damping by this share of
 * the same excess keeps its steps, and the first on all rows, from running off that way. */
static const double PILOT_DAMPING = 0.25;

/* A factor that needs more steps than these has lost to rounding the directions that matter. */
enum { SPARE_STEPS = 2000, STEPS_A_COLUMN = 20 };

static phi_status run_pilot(phi_newton *newton, phi_working_set *set)
{
    phi_search *search = newton->search;
    const double share = PILOT_GAIN * (double)search->width / (double)set->kept;
    /* A sample cannot tell a smaller loss from 0, and may be separable when the rows are not. */
    const double least_loss = share * newton->loss;
    do {
        newton->factor.damping = PILOT_DAMPING * share * newton->loss;
        PHI_TRY(phi_newton_step(newton));
    } while (newton->decrease > share * newton->loss && newton->loss > least_loss &&
             !phi_newton_stalled(newton) && !phi_search_interrupted(search));
    newton->factor.damping = PILOT_DAMPING * share * newton->loss;
    newton->factor.ready = false; /* the sample's curvature is too low where it is overfitted */
    PHI_TRY(phi_working_set_leave(set, newton, phi_no_array(), search->objective));
    phi_newton_forget(newton);
    return phi_search_announce(search, newton->loss, newton->mismatch);
}

static phi_status start(phi_newton *newton, phi_working_set *set)
{
    phi_search *search = newton->search;
    if (!phi_has_constant_curvature(&search->function.loss))
        PHI_TRY(phi_working_set_enter_pilot(set, newton, PILOT_ROWS_A_COLUMN));
    PHI_TRY(phi_newton_restart(newton));
    newton->loss = fmax(search->objective - phi_penalty(search, search->point), 0);
    return set->active ? run_pilot(newton, set) : PHI_OK;
}

phi_status phi_solve_smooth(phi_newton *newton, phi_working_set *set)
{
    phi_search *search = newton->search;
    PHI_TRY(start(newton, set));
    double refuted = INFINITY; /* the last estimate that a certificate did not bear out */
    int64_t steps_left = SPARE_STEPS + STEPS_A_COLUMN * search->width;
    for (;;) {
        const double excess = fmin(newton->mismatch, search->objective);
        const bool stalled = phi_newton_stalled(newton) || steps_left <= 0;
        if (stalled || phi_search_interrupted(search) ||
            excess <= fmin(phi_search_allowance(search, search->objective), refuted / 4)) {
            PHI_TRY(
                phi_certify_point(search, (phi_evidence){newton->fresh, false,
                                                         newton->fresh ? newton->gradient : NULL}));
            if (!phi_search_goes_on(search)) return PHI_OK;
            if (stalled) break;
            refuted = excess;
            if (!newton->fresh) PHI_TRY(phi_newton_refresh(newton));
        }
        PHI_TRY(phi_newton_step(newton));
        steps_left -= newton->method == PHI_SOLVER_NEWTON;
        if (newton->decrease > phi_search_allowance(search, search->objective)) refuted = INFINITY;
        PHI_TRY(phi_search_announce(search, newton->loss, newton->mismatch));
    }
    PHI_TRY(phi_newton_predict_duals(newton));
    return phi_certify_point(search, (phi_evidence){.duals = true});
}
