/* Smooth losses: Newton steps until the gradient says that a certificate will succeed. */
#include "solvers/linear/certificate.h"
#include "solvers/linear/newton.h"

#include <math.h>

phi_status phi_solve_smooth(phi_newton *newton)
{
    phi_search *search = newton->search;
    PHI_TRY(phi_newton_restart(newton));
    newton->loss = fmax(search->objective - phi_penalty(search, search->point), 0);
    double refuted = INFINITY; /* the last estimate that a certificate did not bear out */
    for (;;) {
        const double excess = fmin(newton->mismatch, search->objective);
        const bool stalled = phi_newton_stalled(newton);
        if (stalled || phi_search_interrupted(search) ||
            excess <= fmin(phi_search_allowance(search, search->objective), refuted / 4)) {
            PHI_TRY(phi_certify(search, (phi_evidence){newton->fresh, false,
                                                       newton->fresh ? newton->gradient : NULL}));
            if (phi_search_finished(search)) return PHI_OK;
            if (stalled) break;
            refuted = excess;
        }
        PHI_TRY(phi_newton_step(newton));
        PHI_TRY(phi_search_announce(search, newton->loss, newton->mismatch));
    }
    PHI_TRY(phi_newton_predict_duals(newton));
    return phi_certify(search, (phi_evidence){.duals = true});
}
