#include "solvers/driver/method.h"

/* Ridge */

/* Kernel ridge */

/* Ridge on landmarks */
extern const phi_method phi_nystrom_cg;

/* Any loss on rows or landmarks */
extern const phi_method phi_newton_method, phi_coordinate_descent_method, phi_lbfgs_method,
    phi_newton_cg_method;

/* Any loss on a kernel matrix */
extern const phi_method phi_decomposition_method;

const phi_method *const phi_methods[] = {
    /* Ridge */

    /* Kernel ridge */

    /* Ridge on landmarks */
    &phi_nystrom_cg,

    /* Any loss on rows or landmarks */
    &phi_newton_method,
    &phi_coordinate_descent_method,
    &phi_lbfgs_method,
    &phi_newton_cg_method,

    /* Any loss on a kernel matrix */
    &phi_decomposition_method,

    NULL,
};
