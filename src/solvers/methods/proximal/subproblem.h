/* The subproblem of a proximal Newton step from w: minimise over z
 *
 *     gradient.(z - w) + (z - w)' (H + diag(damping)) (z - w) / 2 + sum threshold_j |z_j|,
 *
 * where H is the Hessian of the loss. All of it is on the host. Within one orthant, a face, this
 * is a quadratic in the variables that are not 0. */
#ifndef PHI_SOLVERS_PROXIMAL_SUBPROBLEM_H
#define PHI_SOLVERS_PROXIMAL_SUBPROBLEM_H

#include "solvers/objective/penalty.h"

typedef struct phi_subproblem {
    int64_t size;
    phi_penalty penalty;        /* its width counts the coefficients; the intercepts follow them */
    double *point, *gradient;   /* w; and there, the gradient of the loss and of l2 |w|^2 */
    double *damping, *diagonal; /* the damping includes 2 l2, and the diagonal the damping */
    double *thresholds;         /* l1; 0 for an intercept; INFINITY where z is to stay 0 */
    double *trial, *slope;      /* z; and there, the gradient of the smooth terms */

    /* For phi_subproblem_excess */
    double loss;
    bool bounded_duals;  /* scaling them adds to the bound in the first order */
    double largest_size; /* of a column: how far an intercept's gradient may move the others' */
    double goal;

    int64_t *face; /* scratch space for the solvers */
    double *signs, *step, *image, *correction, *residual;
} phi_subproblem;

/* The subgradient of least size, for a variable at z with that slope. */
static inline double phi_least_subgradient(double z, double slope, double threshold)
{
    if (z != 0) return slope + copysign(threshold, z);
    return fabs(slope) > threshold ? slope - copysign(threshold, slope) : 0;
}

/* The best value of variable j alone, by soft thresholding. */
static inline double phi_best_coordinate(const phi_subproblem *sub, int64_t j, double slope)
{
    const double pull = sub->diagonal[j] * sub->trial[j] - slope;
    if (!(fabs(pull) > sub->thresholds[j])) return 0;
    return sub->trial[j] - (slope + copysign(sub->thresholds[j], pull)) / sub->diagonal[j];
}

static inline bool phi_changes_face(const phi_subproblem *sub, int64_t j, double value)
{
    const double z = sub->trial[j];
    return sub->thresholds[j] > 0 && ((z > 0) != (value > 0) || (z < 0) != (value < 0));
}

/* Sums over variables, from which the gap is estimated. */
typedef struct phi_violations {
    double largest, squares; /* of the least subgradients */
    double sizes;            /* of the coefficients */
} phi_violations;

static inline void phi_add_violation(const phi_subproblem *sub, int64_t j, double subgradient,
                                     phi_violations *sums)
{
    const bool intercept = j >= sub->penalty.width;
    const double size = fabs(subgradient) * (intercept ? sub->largest_size : 1);
    if (size > sums->largest) sums->largest = size;
    sums->squares += size * size;
    if (!intercept) sums->sizes += fabs(sub->trial[j]);
}

/* About the duality gap that they would leave. Above the objective it goes on growing. */
static inline double phi_violation_excess(const phi_subproblem *sub, phi_violations sums)
{
    if (isnan(sums.squares)) return NAN;
    const double share = sums.largest / sub->penalty.l1;
    const double scaled =
        sums.largest * sums.sizes + share * sub->loss * (sub->bounded_duals ? 1 : fmin(share, 1));
    return sub->penalty.l2 > 0 ? fmin(scaled, sums.squares / (4 * sub->penalty.l2)) : scaled;
}

/* The same at the trial point, from its slope. */
static inline double phi_subproblem_excess(const phi_subproblem *sub)
{
    phi_violations sums = {0};
    for (int64_t j = 0; j < sub->size; j++)
        phi_add_violation(
            sub, j, phi_least_subgradient(sub->trial[j], sub->slope[j], sub->thresholds[j]), &sums);
    return phi_violation_excess(sub, sums);
}

#endif
