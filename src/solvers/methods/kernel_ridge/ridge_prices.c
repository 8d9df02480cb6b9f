/* What the methods of exact kernel ridge price alike, and whether one of them should score
 * candidates in place of held-out rows. */
#include "solvers/driver/solvers.h"
#include "solvers/methods/kernel_ridge/dual_ridge.h"

#include <math.h>

static double kept_bytes(const phi_problem *problem)
{
    const phi_ridge_setup *setup = problem->watch->setup;
    return setup ? sizeof(double) * (double)setup->kept.rows * (double)setup->kept.columns : 0;
}

phi_ridge_size phi_dual_ridge_size(const phi_dual_ridge *ridge)
{
    const phi_training *training = &ridge->training;
    const double vectors = PHI_RIDGE_VECTORS_EACH * (double)training->problem->outputs + 1;
    return (phi_ridge_size){training->problem, training->size,
                            vectors * (double)training->size * sizeof(double) -
                                kept_bytes(training->problem)};
}

/* Of a fit that has allocated nothing. */
static phi_ridge_size planned_size(const phi_problem *problem)
{
    const int64_t vectors = PHI_RIDGE_VECTORS + (PHI_RIDGE_VECTORS_EACH + 2) * problem->outputs;
    return (phi_ridge_size){problem, (int64_t)phi_rows_answered_for(problem),
                            phi_training_bytes(problem, vectors) - kept_bytes(problem)};
}

bool phi_ridge_size_fits(phi_ridge_size size, double bytes)
{
    const phi_backend *backend = &size.problem->context->backend;
    return bytes + size.held <= (double)(phi_memory_left(backend) - phi_scratch_limit(backend));
}

phi_price phi_with_kernel_values(phi_ridge_size size, phi_price factorises, phi_type type,
                                 double products, bool *keeps)
{
    /* Keeping K must save more than its price shows, since fresh memory is slow to touch. */
    const double least_saving = 2;
    const phi_problem *problem = size.problem;
    const int64_t n = size.rows, k = problem->outputs;
    const phi_price remade = phi_price_plus(
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, n, PHI_OWN_ROWS, 0, type), products,
        phi_kernel_price(problem, PHI_OP_KERNEL_PRODUCT, n, PHI_OWN_ROWS, k, PHI_F64));
    phi_price kept = {0};
    if (kept_bytes(problem) == 0)
        kept = phi_kernel_price(problem, PHI_OP_KERNEL_TILE, n, PHI_OWN_ROWS, 0, PHI_F64);
    kept = phi_price_plus(kept, 0.5, phi_algebra_price(problem, PHI_OP_ELEMENTWISE, type, n, n, 0));
    kept =
        phi_price_plus(kept, products, phi_algebra_price(problem, PHI_OP_SYMM, PHI_F64, n, n, k));
    const double bytes = sizeof(double) * (double)n * (double)n;
    const bool pays = least_saving * kept.seconds < remade.seconds &&
                      phi_ridge_size_fits(size, factorises.workspace + kept.workspace + bytes);
    if (keeps) *keeps = pays;
    phi_price total = phi_price_plus(factorises, 1, pays ? kept : remade);
    /* K is left out, as the method can do without it. */
    total.workspace = factorises.workspace + (pays ? kept : remade).workspace;
    return total;
}

bool phi_kernel_ridge_has_room(const phi_problem *problem, phi_operation method, double other_bytes)
{
    const phi_ridge_size size = planned_size(problem);
    const phi_price price = method == PHI_OP_EIGEN
                                ? phi_dual_ridge_eigen_price(size, NULL)
                                : phi_dual_ridge_cholesky_price(size, PHI_F64, NULL);
    return phi_ridge_size_fits(size, price.workspace + other_bytes);
}

/* Each fit has four fifths of the rows. About half of the candidates for mu are too weak for
 * anything but a float64 factor. */
static double validation_seconds(phi_ridge_size size)
{
    size.rows -= size.rows / 5;
    const double wide = phi_dual_ridge_cholesky_price(size, PHI_F64, NULL).seconds;
    const double narrow = phi_dual_ridge_cholesky_price(size, PHI_F32, NULL).seconds;
    const double quickest = fmin(fmin(wide, narrow), phi_dual_ridge_cg_seconds(size));
    return phi_validation_fits(&size.problem->options) *
           (size.problem->mu ? quickest : (quickest + wide) / 2);
}

bool phi_kernel_ridge_should_score(const phi_problem *problem)
{
    /* Exact scores are worth so many seconds, or so many times the wait for held-out ones. */
    const double patient_seconds = 10, worth = 10;
    phi_problem scored = *problem;
    scored.options.criterion = PHI_CRITERION_LOO;
    const phi_ridge_size size = planned_size(&scored);
    const bool forced = problem->options.solver == PHI_SOLVER_EIGEN;
    const phi_price price = problem->mu && !forced
                                ? phi_dual_ridge_cholesky_price(size, PHI_F64, NULL)
                                : phi_dual_ridge_eigen_price(size, NULL);
    return phi_ridge_size_fits(size, price.workspace + phi_model_bytes(problem)) &&
           (forced || price.seconds <= patient_seconds ||
            price.seconds <= worth * validation_seconds(planned_size(problem)));
}
