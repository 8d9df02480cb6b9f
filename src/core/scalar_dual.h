/* dual_math.h for the host. */
#ifndef PHI_CORE_SCALAR_DUAL_H
#define PHI_CORE_SCALAR_DUAL_H

#include "core/backend.h"
#include "core/scalar_math.h"

#include <float.h>

static inline uint64_t real_bits(double value)
{
    const union {
        double real;
        uint64_t bits;
    } both = {value};
    return both.bits;
}

#include "core/dual_math.h"

/* The problem's loss, weighted by its costs. */
static inline phi_row_function phi_dual_function(const phi_dual_problem *rows)
{
    return (phi_row_function){
        .loss = rows->loss, .targets = rows->targets, .positive = 1, .weights = rows->costs};
}

#endif
