/* The solver fits the rounding of the kernel values too, so the slack does not show it. Each value
 * is off by about a unit of sqrt(K_ii K_jj), which matters once large coefficients cancel. */
#include "solvers/methods/decomposition/decomposition.h"

/* The terms that join a running sum for each time that it is rounded, in effect. */
static const double terms_a_rounding = 4096;

/* The errors of a score's terms are independent. So are those of its running sum, which grows large
 * where the rows are sorted by their labels. */
static double length_of(const phi_training *training, const phi_subproblem *rows)
{
    double squares = 0, running = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        if (rows->duals[i] == 0) continue;
        const double term = rows->costs[i] * rows->duals[i] * sqrt(fabs(training->diagonal[i]));
        running += term;
        squares += term * term + running * running / terms_a_rounding;
    }
    return sqrt(squares);
}

static double row_slack(const phi_subproblem *rows, int64_t i, double error)
{
    const double y = rows->targets[i], f = rows->scores[i] + error;
    return loss_terms(&rows->loss, y, f, 0).value - dual_bound(&rows->loss, y, f, rows->duals[i]);
}

double phi_machine_hidden_slack(const phi_training *training, const phi_subproblem *rows,
                                double scale)
{
    const double length = length_of(training, rows);
    if (length == 0) return 0; /* a constant is exact */
    const double unit = phi_kernel_rounding(training->problem);
    const double reach = phi_rounding_reach(&rows->loss);
    double hidden = 0;
    long double imbalance = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        const double error = unit * scale * length * sqrt(fabs(training->diagonal[i])) +
                             DBL_EPSILON * fmax(fabs(rows->scores[i]), fabs(rows->intercept) / 2);
        const double worst =
            fmax(row_slack(rows, i, reach * error), row_slack(rows, i, -reach * error));
        const double here = row_slack(rows, i, 0); /* the sums take a negative one for 0 */
        hidden += rows->costs[i] * (fabs(worst - here) / reach + real_max(-here, 0));
        if (rows->has_intercept) imbalance += rows->costs[i] * rows->duals[i];
    }
    /* The coefficients are rounded, and do not quite sum to 0. A scaled point's slack also holds
     * a share of the penalty. */
    hidden += pow(DBL_EPSILON * length, 2) + pow((double)imbalance, 2) * training->largest;
    hidden += pow(1 - scale, 2) * unit * length * length;
    return isnan(hidden) ? INFINITY : hidden;
}
