/* Lets the library link while its solver families arrive; each real definition replaces its own. */
#include "solvers/operator.h"
#include "solvers/solvers.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ABSENT(name, ...)                                                                          \
    __attribute__((weak)) phi_status name(__VA_ARGS__)                                             \
    {                                                                                              \
        return phi_fail(PHI_ERROR_UNSUPPORTED, #name " is absent");                                \
    }
ABSENT(phi_solve_kernel_machine, phi_problem *problem, phi_model *model)
