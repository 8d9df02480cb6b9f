#include "solvers/driver/method.h"

/* Ridge */

/* Kernel ridge */

/* Ridge on landmarks */

/* Any loss on rows or landmarks */

/* Any loss on a kernel matrix */

const phi_method *const phi_methods[] = {
    /* Ridge */

    /* Kernel ridge */

    /* Ridge on landmarks */

    /* Any loss on rows or landmarks */

    /* Any loss on a kernel matrix */

    NULL,
};
