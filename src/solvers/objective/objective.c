#include "solvers/objective/objective.h"

#include <float.h>
#include <math.h>

double phi_relative_gap(double excess, double objective, double objective_at_zero)
{
    if (isnan(excess) || !isfinite(objective)) return INFINITY;
    if (objective < 0) return 1;
    if (objective == 0) return 0;
    /* No loss is negative, so the objective is itself a bound. An excess below 0 shows an error of
     * at least that size. */
    return fmin(fabs(excess), objective) / fmax(objective, DBL_EPSILON * objective_at_zero);
}

double phi_rounded_gap(double excess, double hidden, double objective, double objective_at_zero)
{
    if (isnan(objective) || isnan(hidden)) return INFINITY;
    return phi_relative_gap(excess, fmax(objective, fmin(excess, objective + hidden)),
                            objective_at_zero);
}
