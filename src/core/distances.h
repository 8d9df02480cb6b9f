/* When a distance must be recomputed from the raw rows. Kernels are evaluated on centred copies of
 * the rows, and rounding those changes a kernel value by about sqrt(slope |x|^2) eps. That matters
 * only for close points far from the centre. A distance is recomputed if both tests below hold. */
#ifndef PHI_CORE_DISTANCES_H
#define PHI_CORE_DISTANCES_H

#include "core/kernel.h"

/* |x|^2 + |z|^2 exceeds this. */
static inline double phi_squared_norm_limit(const phi_kernel_function *kernel)
{
    return 1024 / phi_kernel_slope(kernel);
}

/* |x - z|^2 is below this fraction of that sum, where the differences have lost 5 bits. */
#define PHI_RECOMPUTE_RATIO 0x1p-10

#endif
