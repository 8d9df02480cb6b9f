/* The kernel functions as plain numbers that any processor can evaluate with kernel_math.h. */
#ifndef PHI_CORE_KERNEL_H
#define PHI_CORE_KERNEL_H

#include <phirisk/phirisk.h>

typedef struct phi_kernel_function {
    phi_kernel kind; /* never PHI_KERNEL_NONE or _PRECOMPUTED in a backend */
    int32_t degree;
    double gamma, coef0;
} phi_kernel_function;

/* Each kernel is a function of one of these measures of a pair of rows. */
typedef enum phi_measure { PHI_SQUARED_DISTANCE, PHI_L1_DISTANCE, PHI_DOT_PRODUCT } phi_measure;

static inline phi_measure phi_kernel_measure(phi_kernel kind)
{
    if (kind == PHI_KERNEL_LAPLACIAN) return PHI_L1_DISTANCE;
    if (kind == PHI_KERNEL_POLYNOMIAL || kind == PHI_KERNEL_LINEAR) return PHI_DOT_PRODUCT;
    return PHI_SQUARED_DISTANCE;
}

/* The Lipschitz constant of a distance-based kernel, as a function of its measure. */
static inline double phi_kernel_slope(const phi_kernel_function *kernel)
{
    const double gamma = kernel->gamma;
    if (kernel->kind == PHI_KERNEL_MATERN32) return 3 * gamma * gamma / 2;
    return kernel->kind == PHI_KERNEL_MATERN52 ? 5 * gamma * gamma / 6 : gamma;
}

/* |x|^2 + |z|^2 - 2 x.z has lost too many digits to cancellation if it is below this fraction of
 * |x|^2 + |z|^2. */
#define PHI_CANCELLATION_RATIO 0.0625

#endif
