#include "solvers/driver/method.h"

/* Ridge */
extern const phi_method phi_ridge_cholesky, phi_ridge_cholesky_f32, phi_ridge_dual_cholesky,
    phi_ridge_dual_eigen, phi_ridge_eigen, phi_ridge_shared_eigen, phi_ridge_qr, phi_ridge_cg,
    phi_ridge_cg_attempt, phi_ridge_dual_cg;

/* Kernel ridge */
extern const phi_method phi_kernel_cholesky, phi_kernel_cholesky_f32, phi_kernel_eigen,
    phi_kernel_cg, phi_kernel_cg_last_resort;

/* Ridge on landmarks */
extern const phi_method phi_nystrom_cg;

/* Any loss on rows or landmarks */
extern const phi_method phi_newton_method, phi_coordinate_descent_method, phi_lbfgs_method,
    phi_newton_cg_method, phi_newton_cg_last_resort;

/* Any loss with l1 */
extern const phi_method phi_proximal_newton_method, phi_proximal_softmax_method;

/* Many outputs of a smooth classifier at once */
extern const phi_method phi_block_method, phi_block_last_resort;

/* Any loss on fewer rows than columns */
extern const phi_method phi_row_space_method;

/* Any loss on a kernel matrix */
extern const phi_method phi_decomposition_method;

const phi_method *const phi_methods[] = {
    /* Ridge. The last resorts go in this order, and no attempt follows qr or cg. */
    &phi_ridge_cholesky,
    &phi_ridge_dual_cholesky,
    &phi_ridge_dual_eigen,
    &phi_ridge_shared_eigen,
    &phi_ridge_eigen,
    &phi_ridge_qr,
    &phi_ridge_cg,
    &phi_ridge_cholesky_f32,
    &phi_ridge_dual_cg,
    &phi_ridge_cg_attempt,

    /* Kernel ridge */
    &phi_kernel_cholesky,
    &phi_kernel_cholesky_f32,
    &phi_kernel_eigen,
    &phi_kernel_cg,
    &phi_kernel_cg_last_resort,

    /* Ridge on landmarks */
    &phi_nystrom_cg,

    /* Many outputs of a smooth classifier at once */
    &phi_block_method,
    &phi_block_last_resort,

    /* Any loss on fewer rows than columns */
    &phi_row_space_method,

    /* Any loss on rows or landmarks */
    &phi_newton_method,
    &phi_coordinate_descent_method,
    &phi_lbfgs_method,
    &phi_newton_cg_method,
    &phi_newton_cg_last_resort,

    /* Any loss with l1 */
    &phi_proximal_newton_method,
    &phi_proximal_softmax_method,

    /* Any loss on a kernel matrix */
    &phi_decomposition_method,

    NULL,
};
