/* The losses and kernel functions on single doubles. */
#ifndef PHI_CORE_SCALAR_MATH_H
#define PHI_CORE_SCALAR_MATH_H

#include "core/kernel.h"
#include "core/loss.h"

#include <math.h>

typedef double real;

#define PHI_MATH static inline
#define real_of(c) ((double)(c))
#define real_if(test, a, b) ((test) ? (a) : (b))
#define real_abs fabs
#define real_exp exp
#define real_log log
#define real_log1p log1p
#define real_sqrt sqrt

/* Unlike fmin and fmax, these compile to one instruction. */
static inline real real_min(real a, real b)
{
    return b < a ? b : a;
}

static inline real real_max(real a, real b)
{
    return b > a ? b : a;
}

#include "core/kernel_math.h"
#include "core/loss_math.h"

#endif
