/* exp, log and the losses on vectors. They are inline because a call spills every vector register.
 * exp and log are within 2 units in the last place. */
#ifndef PHI_HOST_SIMD_VECTOR_MATH_H
#define PHI_HOST_SIMD_VECTOR_MATH_H

#include "host/simd/vector.h"

#if IS_F64
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, EXP_DEGREE = 13, LOG_TERMS = 10 };
#else
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, EXP_DEGREE = 7, LOG_TERMS = 4 };
#endif

/* log 2 in two parts, the first so short that its product with an exponent is exact. */
static const double log_2_high = 0x1.62e4p-1, log_2_low = 1.4286068203094173e-6;

/* In [whole_numbers, 2 whole_numbers) the last place is 1, so adding this rounds to an integer. */
static const double whole_numbers = (double)((uint64_t)1 << FRACTION_BITS);

/* 0 where the result would be subnormal, or nearly: those are slow on many processors. */
SPECIALISED real real_exp(real x)
{
    static const double factorials[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    const real lowest = real_of((1 - EXPONENT_BIAS) * M_LN2);
    const real highest = real_of((EXPONENT_BIAS + 1.25) * M_LN2);
    x = real_min(real_max(x, lowest), highest);

    /* exp x = 2^(n - 1) 2 exp r, for the whole n that makes r small. 2^n itself may overflow. */
    const real offset = real_of(whole_numbers + EXPONENT_BIAS - 1);
    const real exponent = x * real_of(M_LOG2E) + offset, n = exponent - offset;
    const real r = x - n * real_of(log_2_high) - n * real_of(log_2_low);
    real series = real_of(2 / factorials[EXP_DEGREE]);
    UNROLLED for (int k = EXP_DEGREE - 1; k >= 0; k--) series =
        series * r + real_of(2 / factorials[k]);
    return series * (real)((real_bits)exponent << FRACTION_BITS);
}

/* The biased exponent of the power of 2 nearest to x, by ratio. */
SPECIALISED real_bits nearest_exponent(real x)
{
    const real_bits rounding = (real_bits)real_of(1) - (real_bits)real_of(M_SQRT1_2);
    return ((real_bits)x + rounding) >> FRACTION_BITS;
}

/* log(2^n (1 + f)) for a biased n and a small f, from log(1 + f) = 2 atanh(f / (2 + f)). */
SPECIALISED real log_of_parts(real_bits exponent, real f)
{
    const real n = (real)(exponent | (real_bits)real_of(whole_numbers)) -
                   real_of(whole_numbers + EXPONENT_BIAS);
    const real s = f / (real_of(2) + f), square = s * s;
    real series = real_of(2.0 / (2 * LOG_TERMS + 1));
    UNROLLED for (int k = LOG_TERMS - 1; k > 0; k--) series =
        series * square + real_of(2.0 / (2 * k + 1));
    return n * real_of(log_2_high) + (f - (s * (f - square * series) - n * real_of(log_2_low)));
}

/* For -1 < x < 2^FRACTION_BITS, or NaN. */
SPECIALISED real real_log1p(real x)
{
    const real one = real_of(1);
    const real_bits exponent = nearest_exponent(one + x);
    const real inverse = (real)((2 * (scalar_bits)EXPONENT_BIAS - exponent) << FRACTION_BITS);
    return log_of_parts(exponent, x * inverse + (inverse - one));
}

/* For x > 0, or NaN. */
SPECIALISED real real_log(real x)
{
    const real one = real_of(1), lift = real_of(whole_numbers);
    const real normal = real_if(x * lift < one, x * lift, x);
    const real lifted_by = real_if(x * lift < one, real_of(FRACTION_BITS * M_LN2), real_of(0));
    const real_bits exponent = nearest_exponent(normal);
    const real fraction = (real)((real_bits)normal - (exponent << FRACTION_BITS) + (real_bits)one);
    return real_if(x < real_of(INFINITY), log_of_parts(exponent, fraction - one) - lifted_by, x);
}

#define PHI_MATH SPECIALISED
#include "core/loss_math.h"

#endif
