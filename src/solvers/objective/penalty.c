#include "solvers/objective/penalty.h"

#include <float.h>

double phi_penalty_feasible_share(const phi_penalty *penalty, const double *v)
{
    double largest = 0;
    for (int64_t j = 0; j < penalty->width; j++) {
        if (fabs(v[j]) <= largest) continue;
        if (isnan(v[j])) return 0;
        largest = fabs(v[j]);
    }
    /* Rounded down, so that no product with it passes l1. */
    return largest <= penalty->l1 ? 1 : penalty->l1 / largest * (1 - DBL_EPSILON);
}

/* With u the nearest to v_j within l1 of 0, a coefficient's term is
 *
 *     (l1 |w| - u w) + (2 l2 w - (v_j - u))^2 / (4 l2),
 *
 * and neither part is negative. */
double phi_penalty_mismatch_at(const phi_penalty *penalty, const double *w, const double *v,
                               double share)
{
    const double l1 = penalty->l1;
    double sum = 0;
    for (int64_t j = 0; j < penalty->width; j++) {
        const double scaled = share * v[j];
        if (w[j] == 0 && fabs(scaled) <= l1) continue;
        const double u = scaled > l1 ? l1 : scaled < -l1 ? -l1 : scaled;
        const double residual = 2 * penalty->l2 * w[j] - (scaled - u);
        sum += fabs(w[j]) * (l1 - (w[j] < 0 ? -u : u));
        if (residual != 0) sum += residual * residual / (4 * penalty->l2);
    }
    return sum;
}
