#include "solvers/linalg/lbfgs.h"

#include "solvers/linalg/host_vector.h"

phi_status phi_lbfgs_create(phi_context *context, int64_t size, phi_lbfgs *lbfgs)
{
    *lbfgs = (phi_lbfgs){.size = size};
    PHI_TRY(PHI_NEW_HOST(context, PHI_LBFGS_PAIRS * size, &lbfgs->steps));
    return PHI_NEW_HOST(context, PHI_LBFGS_PAIRS * size, &lbfgs->changes);
}

void phi_lbfgs_remember(phi_lbfgs *lbfgs, double length, const double *direction,
                        const double *gradient_before, const double *gradient)
{
    const int64_t size = lbfgs->size, slot = lbfgs->count % PHI_LBFGS_PAIRS;
    double product = 0;
    for (int64_t j = 0; j < size; j++)
        product += length * direction[j] * (gradient[j] - gradient_before[j]);
    if (!(product > 0)) return; /* only rounding can do this, as the objective is convex */

    for (int64_t j = 0; j < size; j++) {
        lbfgs->steps[slot * size + j] = length * direction[j];
        lbfgs->changes[slot * size + j] = gradient[j] - gradient_before[j];
    }
    lbfgs->products[slot] = product;
    lbfgs->count++;
}

static int64_t oldest(const phi_lbfgs *lbfgs)
{
    return phi_max(lbfgs->count - PHI_LBFGS_PAIRS, 0);
}

void phi_lbfgs_descend(phi_lbfgs *lbfgs, double *vector)
{
    const int64_t size = lbfgs->size;
    for (int64_t pair = lbfgs->count - 1; pair >= oldest(lbfgs); pair--) {
        const int64_t slot = pair % PHI_LBFGS_PAIRS;
        lbfgs->shares[slot] =
            phi_dot(lbfgs->steps + slot * size, vector, size) / lbfgs->products[slot];
        phi_add_multiple(vector, -lbfgs->shares[slot], lbfgs->changes + slot * size, size);
    }
}

void phi_lbfgs_ascend(const phi_lbfgs *lbfgs, double *vector)
{
    const int64_t size = lbfgs->size;
    for (int64_t pair = oldest(lbfgs); pair < lbfgs->count; pair++) {
        const int64_t slot = pair % PHI_LBFGS_PAIRS;
        const double share =
            phi_dot(lbfgs->changes + slot * size, vector, size) / lbfgs->products[slot];
        phi_add_multiple(vector, lbfgs->shares[slot] - share, lbfgs->steps + slot * size, size);
    }
}

void phi_lbfgs_guess(const phi_lbfgs *lbfgs, const double *diagonal, double *vector)
{
    const int64_t size = lbfgs->size;
    double scale = 1;
    if (lbfgs->count > 0) {
        const int64_t slot = (lbfgs->count - 1) % PHI_LBFGS_PAIRS;
        const double *change = lbfgs->changes + slot * size;
        double energy = 0;
        for (int64_t j = 0; j < size; j++) energy += change[j] / diagonal[j] * change[j];
        scale = lbfgs->products[slot] / energy;
    }
    for (int64_t j = 0; j < size; j++) vector[j] *= scale / diagonal[j];
}
