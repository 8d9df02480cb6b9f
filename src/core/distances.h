/* When a distance between two points, which are rows that were centred and rounded, is too rough
 * and must be taken from the stored rows. Rounding moves a kernel's value by about sqrt(slope *
 * length) roundings, so it matters only in tight clusters that lie far apart. */
#ifndef PHI_CORE_DISTANCES_H
#define PHI_CORE_DISTANCES_H

#include "core/kernel.h"

/* That is where the sum of the points' lengths is over this, */
static inline double phi_far_lengths(const phi_kernel_function *kernel)
{
    return 1024 / phi_kernel_slope(kernel);
}

/* and the distance is under this share of it, at which differences have lost 5 bits. */
#define PHI_SPOILT_SHARE 0x1p-10

#endif
