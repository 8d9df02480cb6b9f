/* The system of exact kernel ridge, and its certificate. With W the square roots of the weights,
 * lambda = S mu and coefficients c = W u, the optimum solves
 *
 *     (W K W + lambda I) u = W (y - b),
 *
 * and an intercept adds that u is orthogonal to W 1. For the dual variables 2 lambda c_i / s_i, the
 * duality gap is the squared norm of the system's residual, over S. */
#ifndef PHI_SOLVERS_OBJECTIVE_KERNEL_RIDGE_GAP_H
#define PHI_SOLVERS_OBJECTIVE_KERNEL_RIDGE_GAP_H

#include "solvers/driver/method.h"
#include "solvers/operators/kernel/stored.h"
#include "solvers/operators/kernel/weighted.h"

typedef struct phi_kernel_system {
    const phi_task *task;
    const phi_training *training;
    phi_weighted_kernel matrix;
    double trace, largest; /* of the diagonal of W K W */
    phi_array lengths;     /* the square roots of that diagonal */
    phi_array unit;        /* W 1, normalised; no array without an intercept */

    /* A column for each of the task's outputs */
    phi_array targets; /* W (y - mean) */
    phi_array means, lambdas;
    phi_array coefficients; /* c for the last product, then the intercept of the last certificate */
    double *duals;          /* host; NULL unless the model keeps them */

    /* Work space. On the host, `vector` is as long as the points. */
    phi_array scalars, figures;
    double *host_figures, *vector;
} phi_kernel_system;

phi_status phi_kernel_system_allocate(const phi_task *task, phi_kernel_system *system);

/* Turn to the task's block, and set its objective_at_zero. */
phi_status phi_kernel_system_start(phi_kernel_system *system, phi_task *task);

/* Read task->mu again. */
phi_status phi_kernel_system_load_mu(phi_kernel_system *system);

static inline double phi_kernel_lambda(const phi_kernel_system *system, int64_t k)
{
    return system->task->mu[k] * system->task->problem->moments.total_weight;
}

/* Make the columns of a orthogonal to `unit` by subtracting multiples of `along`, whose product
 * with `unit` must be 1. The multiples are left in `scalars`. */
phi_status phi_kernel_system_project(const phi_kernel_system *system, phi_array along, phi_array a);

/* out = (W K W + lambda I) u, made orthogonal to `unit`: one pass. */
phi_status phi_kernel_system_apply(const phi_kernel_system *system, phi_array u,
                                   phi_type arithmetic, phi_array out);

/* Certify u, and give the system's residual. It takes one float64 pass unless u is known to be 0.
 * `spare` has the shape of u. */
phi_status phi_kernel_ridge_gap(phi_kernel_system *system, phi_array u, bool is_zero,
                                phi_array residual, phi_array spare, phi_proof *proof);

#endif
