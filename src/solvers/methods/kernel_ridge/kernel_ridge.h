/* What the methods of exact kernel ridge share. They differ only in what stands for the inverse of
 * W K W + lambda I, and all refine the system of objective/kernel_ridge_gap.h. Q is that inverse
 * for u orthogonal to `unit`. */
#ifndef PHI_SOLVERS_METHODS_KERNEL_RIDGE_H
#define PHI_SOLVERS_METHODS_KERNEL_RIDGE_H

#include "solvers/linalg/refinement.h"
#include "solvers/objective/kernel_ridge_gap.h"

/* ---- iteration.c */

/* The first member of each method's state. */
typedef struct phi_kernel_ridge {
    phi_kernel_system system;
    phi_refinement refinement;
    phi_linear_map inverse;  /* none until the method has made it for this block */
    phi_array along;         /* inverse unit / curvature; or no array, if the inverse is Q itself */
    double curvature;        /* unit' inverse unit; 1 without an intercept */
    double *dual_objectives; /* host: as the recurrence estimates them */
    bool is_zero;            /* the solution, whose certificate then needs no kernel values */
} phi_kernel_ridge;

/* `constrains` says that the method's inverse is not Q, and must be made into it. */
phi_status phi_kernel_ridge_allocate(const phi_task *task, bool constrains,
                                     phi_kernel_ridge *ridge);

/* Every method's `start` and `certify`. */
phi_status phi_kernel_ridge_start(void *state, phi_task *task);
phi_status phi_kernel_ridge_certify(void *state, phi_task *task, phi_proof *proof);

phi_status phi_kernel_ridge_set_inverse(phi_kernel_ridge *ridge, phi_linear_map inverse);

/* The first step of a method that has factorised the matrix in this type: u = Q targets. A copy is
 * left in cg.preconditioned. */
phi_status phi_kernel_ridge_solve(phi_kernel_ridge *ridge, phi_type type, phi_step *step);

/* About how far rounding K to float32 moves the matrix. */
double phi_kernel_ridge_f32_error(const phi_kernel_system *system);

/* A smaller lambda is lost to rounding in a float64 inverse. */
double phi_kernel_ridge_least_shift(const phi_kernel_system *system);

/* ---- plans.c */

/* A factorisation of the matrix. Its price leaves out the kernel's values. */
typedef struct phi_factorisation {
    phi_type type;
    phi_price price;
} phi_factorisation;

phi_factorisation phi_kernel_cholesky_price(const phi_operator *features, phi_type type);

/* How many float64 products usually refine a solution from a factor of this type. */
double phi_refining_products(phi_type type);

/* Its whole price. *stores says whether it is to store K, which must both pay and fit. */
phi_price phi_factorisation_price(const phi_operator *features, phi_factorisation factorisation,
                                  bool *stores);

/* Complete a plan from the price of one solve. `gives_likelihood` is false for a method that is to
 * leave small fits to a float64 factor. */
void phi_kernel_ridge_offer(const phi_operator *features, phi_price price, bool gives_likelihood,
                            phi_plan *plan);

/* The bytes of the set-up that earlier fits left, which a method may drop to make room. */
double phi_kernel_setup_bytes(const phi_problem *problem);

/* In the `allocate` of a factorisation, drop the set-up that it does not use: that of conjugate
 * gradients before all else, and K just before the factor is allocated. */
void phi_drop_preconditioner(const phi_task *task);
void phi_make_room_for_factor(const phi_task *task, phi_factorisation factorisation, bool *stores);

/* Spend the pass that makes the matrix, and store K if that was decided. */
phi_status phi_begin_factorising(phi_kernel_system *system, bool stores);

/* ---- scores.c */

typedef struct phi_kernel_scores {
    /* Host: one for each solution, set by the method. */
    struct phi_inverse_sums {
        double trace;           /* of Q */
        double log_determinant; /* of what Q inverts */
    } * sums;
    double log_weights; /* sum log s, after phi_kernel_scores_start */
    phi_array dots;
    double *host_dots;
} phi_kernel_scores;

/* For so many solutions at a time. */
phi_status phi_kernel_scores_allocate(const phi_task *task, int64_t count,
                                      phi_kernel_scores *scores);
void phi_kernel_scores_start(const phi_kernel_system *system, phi_kernel_scores *scores);

/* Fill in a point for each column of u = Q targets, which is spoilt. Without `diagonals`, of Q,
 * only the likelihood is found. */
phi_status phi_kernel_scores_of(const phi_kernel_system *system, phi_kernel_scores *scores,
                                phi_array targets, phi_array u, phi_array diagonals,
                                phi_curve_point *points);

#endif
