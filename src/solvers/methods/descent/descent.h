/* Coordinate descent in the dual (Hsieh et al. 2008). Each visit maximises
 *
 *     D(a) = -sum s loss*(-a) - |A' s a|^2 / (4 l2)
 *
 * in one row's a, and w = A' s a / (2 l2) follows. Rows are visited as often as they gain
 * (Glasmachers and Dogan 2013).
 *
 * The sweeps see the columns scaled but not shifted, which only moves the intercept. A free
 * intercept asks that the duals sum to 0; it is the multiplier of that constraint, and is updated
 * after every sweep. */
#ifndef PHI_SOLVERS_DESCENT_DESCENT_H
#define PHI_SOLVERS_DESCENT_DESCENT_H

#include "core/random.h"
#include "solvers/methods/newton/iterate.h"

/* Of one output. */
typedef struct phi_descent {
    phi_iterate at;
    phi_dual_sweep sweep;
    struct phi_visit_schedule *schedules;
    double total_preference;
    phi_random random;
    bool from_zero; /* every dual is 0 */
    double excess;  /* an estimate, from the last sweep */
} phi_descent;

/* The most outputs that sweep at once. */
enum { PHI_MOST_DESCENTS = 64 };

/* Of the scaled rows. */
double phi_mean_squared_length(const phi_problem *problem);

phi_status phi_descent_create(phi_operator *features, phi_descent *descent);

/* Turn to a task's one output. */
phi_status phi_descent_start(phi_descent *descent, phi_task *task);

/* One sweep of each, side by side. It sets their points, and estimates their objectives. */
phi_status phi_descents_sweep(phi_descent *const *descents, int count);

#endif
