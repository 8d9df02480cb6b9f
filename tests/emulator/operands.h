// What the stand-ins for cuBLAS and cuSOLVER share: handles and column-major operands.
#ifndef PHIRISK_EMULATOR_OPERANDS_H
#define PHIRISK_EMULATOR_OPERANDS_H

#include "calls.h"
#include "device_memory.h"
#include "streams.h"

#include <cublas_v2.h>
#include <initializer_list>

namespace emulator
{

struct LibraryHandle {
    int device = current_device;
    cudaStream_t stream = nullptr;

    void enqueue(std::function<void()> work) const
    {
        if (device != current_device)
            die("%s: the handle is for device %d, but the current device is %d", current_function,
                device, current_device);
        find_current_stream(stream).enqueue(std::move(work));
        counters.library_calls++;
    }
};

struct Operand {
    const char *name;
    const void *cells;
    int64_t rows, columns, leading;

    // The operand whose transpose has this shape, if `operation` transposes.
    [[nodiscard]] Operand before(cublasOperation_t operation) const
    {
        return operation == CUBLAS_OP_N ? *this : Operand{name, cells, columns, rows, leading};
    }

    [[nodiscard]] bool has_valid_shape() const
    {
        return rows >= 0 && columns >= 0 && leading >= rows && leading >= 1;
    }

    [[nodiscard]] bool is_empty() const
    {
        return rows == 0 || columns == 0;
    }
};

// False for shapes that the libraries refuse. Memory that they would trust is checked too.
inline bool are_valid(std::initializer_list<Operand> operands, size_t cell_bytes)
{
    for (const Operand &operand : operands)
        if (!operand.has_valid_shape()) return false;
    for (const Operand &operand : operands) {
        if (operand.is_empty()) continue;
        if (operand.leading > INT32_MAX || operand.columns > INT32_MAX)
            die("%s: %s is too large for the host's BLAS", current_function, operand.name);
        const auto cells = size_t((operand.columns - 1) * operand.leading + operand.rows);
        require_device_memory(operand.cells, cells * cell_bytes, current_device, operand.name);
        if (reinterpret_cast<uintptr_t>(operand.cells) % cell_bytes != 0)
            die("%s: %s is misaligned", current_function, operand.name);
    }
    return true;
}

inline bool is_triangle(cublasFillMode_t fill)
{
    return fill == CUBLAS_FILL_MODE_LOWER || fill == CUBLAS_FILL_MODE_UPPER;
}

// The routine for cells of type Real.
template <class Real, class Single, class Double>
auto routine(Single for_float, Double for_double)
{
    if constexpr (sizeof(Real) == sizeof(float))
        return for_float;
    else
        return for_double;
}

} // namespace emulator

#endif
