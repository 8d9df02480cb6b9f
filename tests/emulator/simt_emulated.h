// kernels/simt.h for a host compiler.
#ifndef PHIRISK_EMULATOR_SIMT_EMULATED_H
#define PHIRISK_EMULATOR_SIMT_EMULATED_H

#include "simt_hooks.h"
#include "simt_intrinsics.h"

#include <cuda_runtime.h>
#include <type_traits>

// NOLINTBEGIN(bugprone-macro-parentheses)
#undef __shared__
#undef __launch_bounds__
#define __shared__ static_assert(false, "declare shared memory with SIMT_SHARED");
#define __launch_bounds__(...)

#define SIMT_SHARED(type, name, count)                                                             \
    static emulator::SharedArray name##_array = {sizeof(type[count]), nullptr};                    \
    auto &name = *static_cast<type(*)[count]>(emulator::static_shared(name##_array))

#define SIMT_DYN_SHARED(type, name) auto *name = static_cast<type *>(emulator::dynamic_shared())
// NOLINTEND(bugprone-macro-parentheses)

#define SIMT_UNROLL

namespace emulator
{

// A kernel with its arguments, as plain bytes that can be queued.
template <class... Parameters>
struct Bound {
    template <class Kernel, class... Earlier>
    void call(Kernel kernel, const Earlier &...earlier) const
    {
        kernel(earlier...);
    }
};

template <class First, class... Rest>
struct Bound<First, Rest...> {
    First first;
    Bound<Rest...> rest;

    template <class Kernel, class... Earlier>
    void call(Kernel kernel, const Earlier &...earlier) const
    {
        rest.call(kernel, earlier..., first);
    }
};

inline Bound<> bind()
{
    return {};
}

template <class First, class... Rest>
Bound<First, Rest...> bind(const First &first, const Rest &...rest)
{
    return {first, emulator::bind(rest...)};
}

template <class T>
struct Exactly {
    using type = T;
};

} // namespace emulator

template <class Real>
void simt_count(int64_t flops)
{
    emulator::count_flops(sizeof(Real), double(flops));
}

// Inlined, so that each use is a call site of its own.
template <class... Parameters>
__forceinline__ cudaError_t simt_launch(void (*kernel)(Parameters...), dim3 grid, dim3 block,
                                        size_t shared_bytes, cudaStream_t stream,
                                        typename emulator::Exactly<Parameters>::type... arguments)
{
    using Bound = emulator::Bound<Parameters...>;
    static_assert(std::is_trivially_copyable_v<Bound>, "kernel arguments are copied as bytes");
    const Bound bound = emulator::bind(arguments...);
#if __has_builtin(__builtin_clear_padding)
    // An argument that is aligned too loosely for a pointer holds none, but two ints may look like
    // one.
    Bound searched =
        emulator::bind((alignof(Parameters) < alignof(void *) ? Parameters{} : arguments)...);
    __builtin_clear_padding(&searched);
    const void *pointers = &searched;
#else
    const void *pointers = nullptr;
#endif
    const auto body = [](void *function, const void *queued) {
        static_cast<const Bound *>(queued)->call(reinterpret_cast<decltype(kernel)>(function));
    };
    return emulator::launch({reinterpret_cast<void *>(kernel), grid, block, shared_bytes, body},
                            stream, &bound, sizeof bound, pointers);
}

// cuda_runtime.h has these two for nvcc alone.
template <class... Parameters>
__forceinline__ cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...),
                                                 cudaFuncAttribute attribute, int value)
{
    return cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel), attribute, value);
}

template <class... Parameters>
__forceinline__ cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes,
                                                  void (*kernel)(Parameters...))
{
    return cudaFuncGetAttributes(attributes, reinterpret_cast<const void *>(kernel));
}

#endif
