/* Short vectors on the host. */
#ifndef PHI_SOLVERS_LINALG_HOST_VECTOR_H
#define PHI_SOLVERS_LINALG_HOST_VECTOR_H

#include "core/array.h"

#include <string.h>

static inline void phi_copy_vector(double *to, const double *from, int64_t count)
{
    memcpy(to, from, (size_t)count * sizeof *to);
}

/* out += factor a. */
static inline void phi_add_multiple(double *out, double factor, const double *a, int64_t count)
{
    for (int64_t i = 0; i < count; i++) out[i] += factor * a[i];
}

#endif
