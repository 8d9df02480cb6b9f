// CUDA's device functions, for a host compiler.
#ifndef PHIRISK_EMULATOR_SIMT_INTRINSICS_H
#define PHIRISK_EMULATOR_SIMT_INTRINSICS_H

#include "simt_hooks.h"

#include <math.h>
#include <string.h>
#include <type_traits>

namespace emulator
{

template <class To, class From>
To bits_as(From from)
{
    static_assert(sizeof(To) <= sizeof(uint64_t) && sizeof(From) <= sizeof(uint64_t));
    To to = {};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// Lanes form segments of `width`. A lane whose source lies outside its own keeps its value.
template <class T>
T shuffle(unsigned mask, T value, int position_in_segment, int width, Line line)
{
    static_assert(std::is_arithmetic_v<T>, "CUDA shuffles numbers only");
    const unsigned segment = current_lane & ~unsigned(width - 1);
    const bool inside = position_in_segment >= 0 && position_in_segment < width;
    const unsigned source = inside ? segment + unsigned(position_in_segment) : current_lane;
    return bits_as<T>(exchange(Exchange::shuffle, mask, bits_as<uint64_t>(value), source, line));
}

inline int position_in_segment(int width)
{
    return int(current_lane) & (width - 1);
}

// Fibers never interrupt each other, so this is atomic; ThreadSanitizer need only look away.
template <class T>
__attribute__((no_sanitize("thread"), noinline)) T atomic_update(T *cell, T operand,
                                                                 T (*combine)(T, T))
{
    const T old = *cell;
    *cell = combine(old, operand);
    return old;
}

template <class T>
using Operand = std::common_type_t<T>; // takes no part in deduction

} // namespace emulator

inline void __syncthreads(int line = __builtin_LINE())
{
    emulator::barrier(false, line);
}

inline int __syncthreads_count(int vote, int line = __builtin_LINE())
{
    return emulator::barrier(vote != 0, line);
}

inline int __syncthreads_or(int vote, int line = __builtin_LINE())
{
    return int(emulator::barrier(vote != 0, line) > 0);
}

inline int __syncthreads_and(int vote, int line = __builtin_LINE())
{
    return int(emulator::barrier(vote == 0, line) == 0);
}

inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE())
{
    emulator::exchange(emulator::Exchange::synchronise, mask, 0, 0, line);
}

// Every write is visible at once.
inline void __threadfence()
{
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize, int line = __builtin_LINE())
{
    return emulator::shuffle(mask, value, lane & (width - 1), width, line);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize,
                   int line = __builtin_LINE())
{
    const int position = emulator::position_in_segment(width) + int(distance);
    return emulator::shuffle(mask, value, position, width, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize,
                 int line = __builtin_LINE())
{
    const int position = emulator::position_in_segment(width) - int(distance);
    return emulator::shuffle(mask, value, position, width, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize,
                  int line = __builtin_LINE())
{
    return emulator::shuffle(mask, value, emulator::position_in_segment(width) ^ bits, width, line);
}

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE())
{
    return unsigned(
        emulator::exchange(emulator::Exchange::ballot, mask, uint64_t(vote != 0), 0, line));
}

inline int __any_sync(unsigned mask, int vote, int line = __builtin_LINE())
{
    return int(__ballot_sync(mask, vote, line) != 0);
}

inline int __all_sync(unsigned mask, int vote, int line = __builtin_LINE())
{
    return int(__ballot_sync(mask, int(vote == 0), line) == 0);
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, int line = __builtin_LINE())
{
    const auto bits = emulator::bits_as<uint64_t>(value);
    return unsigned(emulator::exchange(emulator::Exchange::match, mask, bits, 0, line));
}

template <class T>
T __ldg(const T *cell)
{
    if (reinterpret_cast<uintptr_t>(cell) % alignof(T) != 0) emulator::die_misaligned(cell);
    return *cell;
}

template <class T>
T __ldcs(const T *cell)
{
    return __ldg(cell);
}

inline int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

inline int __clz(int bits)
{
    return bits == 0 ? warpSize : __builtin_clz(unsigned(bits));
}

inline float __fdividef(float numerator, float denominator)
{
    return numerator / denominator;
}

// glibc declares these names for its own use. As on a GPU, __expf rounds its argument in base 2,
// and so errs by about |x| units in the last place.
#define __expf(x) exp2f(float(M_LOG2E) * (x))
#define __logf(x) logf(x)
#define __float_as_int(x) emulator::bits_as<int, float>(x)
#define __int_as_float(x) emulator::bits_as<float, int>(x)
#define __double_as_longlong(x) emulator::bits_as<long long, double>(x)
#define __longlong_as_double(x) emulator::bits_as<double, long long>(x)

template <class T>
T min(T a, T b)
{
    return a < b || isnan(double(b)) ? a : b;
}

template <class T>
T max(T a, T b)
{
    return a > b || isnan(double(b)) ? a : b;
}

template <class T>
T atomicAdd(T *cell, emulator::Operand<T> value)
{
    return emulator::atomic_update<T>(cell, value, [](T a, T b) { return a + b; });
}

template <class T>
T atomicOr(T *cell, emulator::Operand<T> value)
{
    return emulator::atomic_update<T>(cell, value, [](T a, T b) { return a | b; });
}

template <class T>
T atomicExch(T *cell, emulator::Operand<T> value)
{
    return emulator::atomic_update<T>(cell, value, [](T /*old*/, T fresh) { return fresh; });
}

template <class T>
T atomicMin(T *cell, emulator::Operand<T> value)
{
    return emulator::atomic_update<T>(cell, value, min<T>);
}

template <class T>
T atomicMax(T *cell, emulator::Operand<T> value)
{
    return emulator::atomic_update<T>(cell, value, max<T>);
}

template <class T>
__attribute__((no_sanitize("thread"), noinline)) T atomicCAS(T *cell, emulator::Operand<T> expected,
                                                             emulator::Operand<T> value)
{
    const T old = *cell;
    if (old == expected) *cell = value;
    return old;
}

#endif
