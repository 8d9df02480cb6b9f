/* The kernel functions on vectors of distances or dot products. For narrow rows they take most of a
 * tile's time. */
#include "host/simd/functions.h"
#include "host/simd/vector_math.h"

#if PHI_VECTOR_BYTES == 64 && defined(X86)

#if IS_F64
#define NOT_BELOW(a, b) _mm512_cmp_pd_mask(a, b, _CMP_NLT_UQ)
#define LOOK_UP(table, bits) _mm512_permutex2var_pd(load(table), (__m512i)(bits), load((table) + 8))
#else
#define NOT_BELOW(a, b) _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ)
#define LOOK_UP(table, bits) _mm512_permutexvar_ps((__m512i)(bits), load(table))
#endif

/* exp r for |r| <= log(2) / 32, by Taylor series. In float64 the term in r^7 is folded into the
 * lower ones by Chebyshev economisation. */
SPECIALISED real small_exp(real r)
{
    const double h2 = M_LN2 / 32 * M_LN2 / 32, last = IS_F64 ? 1.0 / 5040 / 64 : 0;
    const double terms[] = {
        1,        1 + 7 * h2 * h2 * h2 * last, 1.0 / 2,  1.0 / 6 - 56 * h2 * h2 * last,
        1.0 / 24, 1.0 / 120 + 112 * h2 * last, 1.0 / 720};
    enum { DEGREE = IS_F64 ? 6 : 3 };
    real series = real_of(terms[DEGREE]);
    UNROLLED for (int k = DEGREE - 1; k >= 0; k--) series = series * r + real_of(terms[k]);
    return series;
}

/* exp x = 2^n exp r for x <= 0, with n a multiple of 1/16, so that the table of powers fits in
 * registers. The error is within that from rounding x. Nearly subnormal results are 0. */
SPECIALISED real exp_nonpositive(real x)
{
    static const scalar powers[] = {(scalar)1.0,
                                    (scalar)1.0442737824274138,
                                    (scalar)1.0905077326652577,
                                    (scalar)1.1387886347566916,
                                    (scalar)1.189207115002721,
                                    (scalar)1.241857812073484,
                                    (scalar)1.2968395546510096,
                                    (scalar)1.3542555469368927,
                                    (scalar)1.4142135623730951,
                                    (scalar)1.4768261459394993,
                                    (scalar)1.5422108254079407,
                                    (scalar)1.6104903319492543,
                                    (scalar)1.681792830507429,
                                    (scalar)1.7562521603732995,
                                    (scalar)1.8340080864093424,
                                    (scalar)1.9152065613971474};
    const real sixteenths = real_of(1.5 * (double)((uint64_t)1 << (FRACTION_BITS - 4)));
    const real rounded = X86(fmadd)(x, real_of(M_LOG2E), sixteenths), n = rounded - sixteenths;
    const real r = X86(fnmadd)(n, real_of(M_LN2), x);
    return X86(maskz_scalef)(NOT_BELOW(x, real_of((2 - EXPONENT_BIAS) * M_LN2)),
                             LOOK_UP(powers, rounded) * small_exp(r), n);
}

#define real_exp exp_nonpositive
#endif

#include "core/kernel_math.h"

SPECIALISED void values_of(phi_kernel_function kernel, scalar *measures, int64_t count)
{
    enum { GROUP = 4 }; /* vectors in flight, to hide the latency of exp */
    int64_t i = 0;
    for (; i + GROUP * LANES <= count; i += GROUP * LANES) {
        UNROLLED for (int k = 0; k < GROUP; k++)
            store(measures + i + k * LANES, kernel_value(&kernel, load(measures + i + k * LANES)));
    }
    for (; i < count; i += LANES) store(measures + i, kernel_value(&kernel, load(measures + i)));
}

SPECIALISED phi_kernel_function of_kind(phi_kernel_function kernel, phi_kernel kind)
{
    kernel.kind = kind;
    return kernel;
}

void kernel_values(const phi_kernel_function *kernel, void *measures, int64_t count)
{
    switch (kernel->kind) {
    case PHI_KERNEL_LINEAR: break;
    case PHI_KERNEL_RBF:
    case PHI_KERNEL_LAPLACIAN: values_of(of_kind(*kernel, PHI_KERNEL_RBF), measures, count); break;
    default: values_of(*kernel, measures, count); break;
    }
}
