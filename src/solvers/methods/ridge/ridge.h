/* Linear ridge, for all its targets at once. With the C and c of covariance.h,
 *
 *     (C + mu I) w = c,
 *
 * and b makes the mean residual 0. A direct method factorises C + mu I and solves in its first
 * step. Its later steps are iterative refinement against the rows. */
#ifndef PHI_SOLVERS_METHODS_RIDGE_RIDGE_H
#define PHI_SOLVERS_METHODS_RIDGE_RIDGE_H

#include "solvers/linalg/refinement.h"
#include "solvers/objective/ridge_gap.h"

/* What stands in for a float64 factor must reach this share of the objective, at which predictions
 * have about ten digits. A lower one costs passes. */
#define PHI_FACTORISED_GAP 1e-19

/* Up to this size an eigendecomposition is worth its exact scores, even for sparse rows, on which
 * folds are quick. */
enum { PHI_LARGEST_SPARSE_EIGEN = 4096 };

/* The first member of every method's state. */
typedef struct phi_ridge {
    phi_covariance covariance;
    phi_ridge_gap gap;
    phi_refinement refinement; /* its cg.solution is w */
    bool has_slopes;           /* if not, the point is the best constant */
    bool refines;
} phi_ridge;

/* ---- Planning */

/* Begin the plan of a method that cannot score by a criterion, or of one that can. They give false,
 * with the obstacle set, if the method is not for this loss, forced solver or criterion. */
bool phi_ridge_plan(const phi_problem *problem, phi_solver solver, phi_plan *plan);
bool phi_ridge_plan_scoring(const phi_problem *problem, phi_plan *plan);

/* Whether there are more columns than rows, on one rank. */
bool phi_ridge_is_wide(const phi_problem *problem);
/* Of the problem's fixed penalties. */
bool phi_ridge_has_one_mu(const phi_problem *problem);
double phi_least_mu(const double *mu, int64_t count);

/* The price of solving by the Cholesky factor of C + mu I, with C summed in `arithmetic`; and by
 * that of the n x n system. */
phi_price phi_ridge_cholesky_price(const phi_problem *problem, phi_type arithmetic);
phi_price phi_ridge_dual_price(const phi_problem *problem);

/* That of an attempt by conjugate gradients; INFINITY if a factor is cheaper. */
double phi_ridge_attempt_seconds(const phi_problem *problem);
/* Whether they do better within the span of the rows than with the columns evened out. */
bool phi_ridge_stays_in_span(const phi_problem *problem);

/* Whether a method that may fail can go before a float64 factor. */
bool phi_ridge_may_attempt(const phi_problem *problem);

#define PHI_NEEDS_PENALTY "needs a penalty above 0"
#define PHI_ONLY_ATTEMPTED "is not attempted here"
#define PHI_TOO_SPARSE "would take too long on such sparse rows"

/* ---- The parts of a phi_method that they share */

phi_status phi_ridge_allocate(void *state, phi_task *task);
phi_status phi_ridge_start(void *state, phi_task *task);
phi_status phi_ridge_certify(void *state, phi_task *task, phi_proof *proof);

/* Where a direct method writes its first solution, which a cancellation may spoil. */
static inline phi_array phi_ridge_first_solution(const phi_ridge *ridge)
{
    return ridge->refinement.cg.direction;
}

/* End that step, once the gap has its inverse: take the solution, and begin to refine it. */
phi_status phi_ridge_begin_refining(phi_ridge *ridge, const phi_task *task, phi_step *step);

/* Or end it with no solution. */
static inline phi_status phi_ridge_give_up(phi_step *step)
{
    step->outcome = PHI_STEP_FAILED;
    step->iterations = 0;
    return PHI_OK;
}

#endif
