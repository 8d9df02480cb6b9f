/* Vectors of PHI_VECTOR_BYTES, of floats of PHI_REAL_BITS. As in loss_math.h, a `real` is a whole
 * vector; one lane of it is a `scalar`. */
#ifndef PHI_HOST_SIMD_VECTOR_H
#define PHI_HOST_SIMD_VECTOR_H

#include "host/simd.h"

#include <math.h>

#define IS_F64 (PHI_REAL_BITS == 64)
#define LANES (PHI_VECTOR_BYTES * 8 / PHI_REAL_BITS)

#if IS_F64
typedef double scalar;
typedef uint64_t scalar_bits;
#else
typedef float scalar;
typedef uint32_t scalar_bits;
#endif

typedef scalar real __attribute__((vector_size(PHI_VECTOR_BYTES)));
typedef scalar_bits real_bits __attribute__((vector_size(PHI_VECTOR_BYTES)));
typedef scalar stored_real
    __attribute__((vector_size(PHI_VECTOR_BYTES), aligned(sizeof(scalar)), may_alias));

/* For a function that is specialised by inlining it with constant arguments. Debug and sanitizer
 * builds do not specialise, as instrumenting every variant takes minutes. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define SPECIALISED static inline
#define UNROLLED
#endif

/* A name that differs in each build of this folder, such as phi_simd_avx2_f64. */
#define JOIN_NAME(name, isa, bits) phi_##name##_##isa##_f##bits
#define EXPAND_NAME(name, isa, bits) JOIN_NAME(name, isa, bits)
#define SIMD_NAME(name) EXPAND_NAME(name, PHI_ISA, PHI_REAL_BITS)

/* f(0, x), f(1, x) ... for every lane. */
#define LANES_2(f, x, from) f((from), x), f((from) + 1, x)
#define LANES_4(f, x, from) LANES_2(f, x, from), LANES_2(f, x, (from) + 2)
#define LANES_8(f, x, from) LANES_4(f, x, from), LANES_4(f, x, (from) + 4)
#if LANES == 2
#define EACH_LANE(f, x) LANES_2(f, x, 0)
#elif LANES == 4
#define EACH_LANE(f, x) LANES_4(f, x, 0)
#elif LANES == 8
#define EACH_LANE(f, x) LANES_8(f, x, 0)
#else
#define EACH_LANE(f, x) LANES_8(f, x, 0), LANES_8(f, x, 8)
#endif
#define SAME(lane, x) (x)
#define NUMBER(lane, x) (lane)
#define ELEMENT(lane, x) (scalar)(x)[lane]

/* Vector extensions lack a few operations, for which x86 has intrinsics. */
#if PHI_VECTOR_BYTES == 64 && defined(__AVX512F__)
#include <immintrin.h>
#define X86_NAME(operation, type) _mm512_##operation##_##type
#elif PHI_VECTOR_BYTES == 32 && defined(__AVX2__)
#include <immintrin.h>
#define X86_NAME(operation, type) _mm256_##operation##_##type
#elif PHI_VECTOR_BYTES == 16 && defined(__SSE2__)
#include <emmintrin.h>
#define X86_NAME(operation, type) _mm_##operation##_##type
#endif
#if defined(X86_NAME) && IS_F64
#define X86(operation) X86_NAME(operation, pd)
#elif defined(X86_NAME)
#define X86(operation) X86_NAME(operation, ps)
#endif

SPECIALISED real real_of(double value)
{
    return (real){EACH_LANE(SAME, (scalar)value)};
}

SPECIALISED real broadcast(scalar value)
{
    return (real){EACH_LANE(SAME, value)};
}

SPECIALISED real load(const scalar *from)
{
    return *(const stored_real *)from;
}

SPECIALISED void store(scalar *to, real value)
{
    *(stored_real *)to = value;
}

/* Cells from `at` of an array of reals or, if `narrow`, of floats. */
SPECIALISED real load_cells(const void *cells, int64_t at, bool is_f32)
{
    if (!is_f32 || !IS_F64) return load((const scalar *)cells + at);
    const float *floats = (const float *)cells + at;
    return (real){EACH_LANE(ELEMENT, floats)};
}

/* As load_cells, for 0 < count < LANES, with zeros after them. Only where HAS_MASKS. */
#if PHI_VECTOR_BYTES == 64 && defined(__AVX512VL__)
#define HAS_MASKS 1
#else
#define HAS_MASKS 0
#endif
SPECIALISED real load_first_cells(const void *cells, int64_t count, bool is_f32)
{
#if HAS_MASKS && IS_F64
    const __mmask8 mask = (__mmask8)((1U << count) - 1);
    return is_f32 ? _mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask, cells))
                  : _mm512_maskz_loadu_pd(mask, cells);
#elif HAS_MASKS
    (void)is_f32;
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), cells);
#else
    (void)cells, (void)count, (void)is_f32;
    return real_of(0);
#endif
}

/* The first `count` lanes, of which there may be fewer than LANES; the others are 0. */
SPECIALISED real load_some(const scalar *from, int64_t count)
{
    if (count >= LANES) return load(from);
    scalar lanes[LANES] = {0};
    memcpy(lanes, from, count * sizeof(scalar));
    return load(lanes);
}

SPECIALISED void store_some(scalar *to, real value, int64_t count)
{
    if (count >= LANES) {
        store(to, value);
        return;
    }
    scalar lanes[LANES];
    store(lanes, value);
    memcpy(to, lanes, count * sizeof(scalar));
}

/* store_some, from `at` of an array of reals or of floats. */
SPECIALISED void store_cells(void *cells, int64_t at, bool is_f32, real value, int64_t count)
{
    if (!is_f32 || !IS_F64) {
        store_some((scalar *)cells + at, value, count);
        return;
    }
    typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
    const floats narrow = __builtin_convertvector(value, floats);
    if (count >= LANES)
        memcpy((float *)cells + at, &narrow, sizeof narrow);
    else
        for (int64_t lane = 0; lane < count; lane++) ((float *)cells)[at + lane] = narrow[lane];
}

SPECIALISED real select_lanes(real_bits mask, real a, real b)
{
    return (real)((mask & (real_bits)a) | (~mask & (real_bits)b));
}
#define real_if(test, a, b) select_lanes((real_bits)(test), a, b)

SPECIALISED bool any_lane(real_bits mask)
{
    scalar_bits any = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) any |= mask[lane];
    return any != 0;
}

SPECIALISED real lane_numbers(void)
{
    return (real){EACH_LANE(NUMBER, 0)};
}

/* The value with zeros from lane `count` on. */
SPECIALISED real first_lanes(real value, int64_t count)
{
    if (count >= LANES) return value;
    return real_if(lane_numbers() < broadcast((scalar)count), value, real_of(0));
}

/* A line's last vector overlaps the one before it. This zeroes the overlapping lanes. */
SPECIALISED real only_new_lanes(real last, int64_t length)
{
    const scalar shared = (scalar)(phi_round_up(length, LANES) - length);
    return real_if(lane_numbers() < broadcast(shared), real_of(0), last);
}

SPECIALISED real real_abs(real x)
{
    return (real)((real_bits)x & ~(real_bits)real_of(-0.0));
}

/* Both keep a NaN in a. */
SPECIALISED real real_min(real a, real b)
{
#ifdef X86
    return X86(min)(b, a);
#else
    return real_if(b < a, b, a);
#endif
}

SPECIALISED real real_max(real a, real b)
{
#ifdef X86
    return X86(max)(b, a);
#else
    return real_if(b > a, b, a);
#endif
}

SPECIALISED real real_sqrt(real x)
{
#ifdef X86
    return X86(sqrt)(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = (scalar)sqrt(x[lane]);
    return x;
#endif
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (real_bits){__VA_ARGS__})
#endif

/* Adds the lanes whose numbers differ by one bit: a's go where that bit is 0, b's where it is 1. */
#define LOWER_OF_PAIR(lane, bit) ((lane) & (bit) ? LANES + (lane) - (bit) : (lane))
#define UPPER_OF_PAIR(lane, bit) ((lane) & (bit) ? LANES + (lane) : (lane) + (bit))
#define ADD_PAIRS(a, b, bit)                                                                       \
    (SHUFFLE(a, b, EACH_LANE(LOWER_OF_PAIR, bit)) + SHUFFLE(a, b, EACH_LANE(UPPER_OF_PAIR, bit)))

/* out[0..3] = the sum of the lanes of each of four vectors. */
SPECIALISED void store_four_sums(scalar *out, const real *vectors)
{
    const real first = ADD_PAIRS(vectors[0], vectors[1], 1);
    const real second = ADD_PAIRS(vectors[2], vectors[3], 1);
#if LANES == 2
    store(out, first);
    store(out + LANES, second);
#else
    real sums = ADD_PAIRS(first, second, 2);
#if LANES > 4
    sums = ADD_PAIRS(sums, sums, 4);
#endif
#if LANES > 8
    sums = ADD_PAIRS(sums, sums, 8);
#endif
    memcpy(out, &sums, 4 * sizeof(scalar));
#endif
}

SPECIALISED double sum_lanes(real value)
{
    double sum = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) sum += value[lane];
    return sum;
}

#endif
