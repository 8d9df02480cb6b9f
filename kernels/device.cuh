/* What all kernels share: launching, reading arrays and rows, and the losses as device code. */
#ifndef PHI_KERNELS_DEVICE_CUH
#define PHI_KERNELS_DEVICE_CUH

#include "kernels/operations.h"
#include "kernels/simt.h"

#include <math.h>

#define GPU_INLINE __device__ __forceinline__

constexpr unsigned full_mask = 0xffffffffU;

/* Launch a kernel on the caller's stream. `work` is its price; the tests check its flops against
 * those that the kernel reports to simt_count. */
template <class Kernel, class... Arguments>
phi_status launch(phi_backend *backend, gpu_work work, Kernel kernel, dim3 grid, dim3 block,
                  int64_t shared_bytes, const Arguments &...arguments)
{
    if (gpu_count_launch(backend, work)) return PHI_OK;
    const cudaError_t error = simt_launch(kernel, grid, block, size_t(shared_bytes),
                                          gpu_of(backend)->stream, arguments...);
    return gpu_check(backend, error, "a kernel launch");
}

inline dim3 extent(int64_t x, int64_t y = 1)
{
    return {unsigned(x), unsigned(y), 1};
}

/* The grid size for `wanted` tasks, with one warp in each block. */
inline int64_t warp_blocks(const phi_backend *backend, int64_t wanted)
{
    return gpu_clamp(wanted, 1, gpu_resident_blocks(backend, GPU_WARP));
}

/* Limit *blocks to one wave, by the kernel's occupancy. Blocks divide a pass evenly, so a partial
 * second wave would double its time. */
template <class Kernel>
phi_status fit_one_wave(phi_backend *backend, Kernel kernel, int64_t threads, int64_t shared_bytes,
                        int64_t *blocks)
{
    const int64_t multiprocessors = gpu_of(backend)->multiprocessors;
    if (*blocks <= multiprocessors) return PHI_OK;
    /* A dry run keeps this estimate. */
    int each =
        int(phi_min(gpu_resident_blocks(backend, threads) / multiprocessors,
                    gpu_of(backend)->multiprocessor_shared_bytes / phi_max(shared_bytes, 1)));
    GPU_CALL(backend, cudaOccupancyMaxActiveBlocksPerMultiprocessor, &each,
             reinterpret_cast<const void *>(kernel), int(threads), size_t(shared_bytes));
    *blocks = phi_min(*blocks, multiprocessors * phi_max(each, 1));
    return PHI_OK;
}

/* What the functions of Math cost, with the exponentials and logarithms inside them. */
constexpr int kernel_function_flops = 40, smooth_loss_flops = 100, piecewise_loss_flops = 20;
constexpr int softmax_flops = 50; /* for each reading of a score */

__host__ GPU_INLINE int loss_flops(const phi_loss_shape &loss)
{
    const bool piecewise = loss.form == PHI_FORM_KINKED || loss.form == PHI_FORM_QUADRATIC;
    return piecewise ? piecewise_loss_flops : smooth_loss_flops;
}

/* An addition, a comparison or a conversion takes as long as a multiply-add, which is two flops. */
constexpr int instruction_flops = 2;

/* The instructions that convert a value of this type to or from float64. */
__host__ GPU_INLINE int conversions(phi_type type)
{
    return type == PHI_F32 ? 1 : 0;
}

/* A warp's instruction costs 32 lanes, however many are masked. Lane 0 reports it, so call this
 * only on paths that lane 0 takes whenever any lane does. */
template <class Real>
GPU_INLINE void count_warp_instructions(int64_t instructions)
{
    if (threadIdx.x % GPU_WARP == 0) simt_count<Real>(instructions * GPU_WARP * instruction_flops);
}

/* ---- Arrays. The type is uniform across a warp, so branching on it does not diverge. */

GPU_INLINE double real_at(const void *values, phi_type type, int64_t at)
{
    return type == PHI_F32 ? double(static_cast<const float *>(values)[at])
                           : static_cast<const double *>(values)[at];
}

GPU_INLINE void set_real_at(void *values, phi_type type, int64_t at, double value)
{
    if (type == PHI_F32)
        static_cast<float *>(values)[at] = float(value);
    else
        static_cast<double *>(values)[at] = value;
}

GPU_INLINE int64_t integer_at(const void *values, phi_type type, int64_t at)
{
    return type == PHI_I32 ? static_cast<const int32_t *>(values)[at]
                           : static_cast<const int64_t *>(values)[at];
}

GPU_INLINE void set_integer_at(void *values, phi_type type, int64_t at, int64_t value)
{
    if (type == PHI_I32)
        static_cast<int32_t *>(values)[at] = int32_t(value);
    else
        static_cast<int64_t *>(values)[at] = value;
}

GPU_INLINE int64_t place_of(const phi_array &a, int64_t i, int64_t j)
{
    return i * a.row_step + j * a.column_step;
}

GPU_INLINE double get(const phi_array &a, int64_t i, int64_t j)
{
    return real_at(a.values, a.type, place_of(a, i, j));
}

/* A conversion stalls on its load even when predicated off, so hot loops use a static type. */
template <class Cell>
GPU_INLINE const Cell *column_as(const phi_array &a, int64_t j)
{
    return static_cast<const Cell *>(a.values) + j * a.column_step;
}

GPU_INLINE void set(const phi_array &a, int64_t i, int64_t j, double value)
{
    set_real_at(a.values, a.type, place_of(a, i, j), value);
}

GPU_INLINE void set_or_add(const phi_array &a, int64_t i, int64_t j, bool add, double value)
{
    set(a, i, j, add ? get(a, i, j) + value : value);
}

GPU_INLINE double value_or(const double *values, int64_t at, double otherwise)
{
    return values ? values[at] : otherwise;
}

/* The cells of one vectorised 128-bit load. */
template <class Cell>
struct alignas(16) Pack {
    static constexpr int size = 16 / sizeof(Cell);
    Cell cells[size];
};

/* Through the read-only cache. */
GPU_INLINE Pack<float> load_pack(const float *cells)
{
    const float4 loaded = __ldg(reinterpret_cast<const float4 *>(cells));
    return {{loaded.x, loaded.y, loaded.z, loaded.w}};
}

GPU_INLINE Pack<double> load_pack(const double *cells)
{
    const double2 loaded = __ldg(reinterpret_cast<const double2 *>(cells));
    return {{loaded.x, loaded.y}};
}

/* ---- Rows */

GPU_INLINE int64_t row_number(const phi_rows &rows, int64_t position)
{
    return rows.list ? rows.list[position] : rows.first + position;
}

GPU_INLINE int64_t dense_place(const phi_matrix &x, int64_t row, int64_t column)
{
    return x.layout == PHI_ROW_MAJOR ? row * x.stride + column : column * x.stride + row;
}

/* Positions [begin, end), such as the stored cells of a CSR row or a CSC column. */
struct Range {
    int64_t begin, end;
};

/* An asynchronous prediction reads rows that have not been validated. These two do not check. */

GPU_INLINE Range unchecked_range(const phi_matrix &x, int64_t row)
{
    return {integer_at(x.row_starts, x.index_type, row),
            integer_at(x.row_starts, x.index_type, row + 1)};
}

GPU_INLINE int64_t unchecked_column(const phi_matrix &x, int64_t at)
{
    return integer_at(x.column_indices, x.index_type, at);
}

GPU_INLINE bool is_column(const phi_matrix &x, int64_t column)
{
    return uint64_t(column) < uint64_t(x.columns);
}

/* Only the last row start gives the arrays' length. Empty arrays may be NULL. */
GPU_INLINE bool lies_in_arrays(const phi_matrix &x, Range range)
{
    return 0 <= range.begin && range.begin <= range.end &&
           range.end <= integer_at(x.row_starts, x.index_type, x.rows) &&
           (range.begin == range.end || x.values);
}

/* A valid row has at most x.columns cells. This catches a corrupt last start. */
GPU_INLINE bool is_readable(const phi_matrix &x, Range range)
{
    return lies_in_arrays(x, range) && range.end - range.begin <= x.columns;
}

/* These two stay in bounds whatever was stored: bad starts give no cells, a bad index column 0. */

GPU_INLINE Range stored_range(const phi_matrix &x, int64_t row)
{
    const Range range = unchecked_range(x, row);
    return is_readable(x, range) ? range : Range{0, 0};
}

GPU_INLINE int64_t stored_column(const phi_matrix &x, int64_t at)
{
    const int64_t column = unchecked_column(x, at);
    return is_column(x, column) ? column : 0;
}

GPU_INLINE double stored_value(const phi_matrix &x, int64_t at)
{
    return real_at(x.values, x.type, at);
}

/* CUDA's 64-bit atomics take this type, which int64_t is not. */
GPU_INLINE unsigned long long *as_atomic(int64_t *cell)
{
    return reinterpret_cast<unsigned long long *>(cell);
}

/* ---- Arithmetic */

/* Butterfly reduction: every lane gets the sum over its group of `lanes`, a power of two up to
 * 32. */
template <class Real>
GPU_INLINE Real warp_reduce_sum(Real value, int lanes)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(full_mask, value, distance);
    return value;
}

/* The number of steps in that reduction. */
__host__ GPU_INLINE int log2_of(int64_t lanes)
{
    int count = 0;
    for (; lanes > 1; lanes /= 2) count++;
    return count;
}

/* x - shift. */
template <class Real>
GPU_INLINE Real shifted(Real x, Real shift)
{
    return x - shift;
}

/* The same bits as double(x) - shift, in one float64 instruction instead of two. Moving a float's
 * fields into a double, without changing the exponent's bias, gives exactly x / 2^896. */
GPU_INLINE double shifted(float x, double shift)
{
    constexpr unsigned top_of_exponent = 0x70000000U;
    constexpr int added_exponent_bits = 3, word_bits = 32;
    constexpr double bias_ratio = 0x1p896;
    const int bits = __float_as_int(x);
    const auto moved = unsigned(bits >> added_exponent_bits);
    const unsigned high = isfinite(x) ? moved & ~top_of_exponent : moved | top_of_exponent;
    const unsigned low = unsigned(bits) << (word_bits - added_exponent_bits);
    return __longlong_as_double(int64_t(uint64_t(high) << word_bits | low)) * bias_ratio - shift;
}

/* The losses and the kernel functions. The error of __expf is about that of rounding its argument,
 * which is enough for a kernel value. */
template <class real, bool hardware_exp = false>
struct Math {
#define PHI_MATH static GPU_INLINE
#define real_abs fabs
#define real_log log
#define real_log1p log1p
#define real_sqrt sqrt
#define real_if(test, a, b) ((test) ? (a) : (b))

    PHI_MATH real real_of(double value)
    {
        return real(value);
    }

    PHI_MATH real real_min(real a, real b)
    {
        return b < a ? b : a;
    }

    PHI_MATH real real_max(real a, real b)
    {
        return b > a ? b : a;
    }

    PHI_MATH real real_exp(real x)
    {
        if constexpr (hardware_exp && sizeof(real) == sizeof(float)) return __expf(x);
        return exp(x);
    }

#include "core/kernel_math.h"
#include "core/loss_math.h"
#include "core/softmax_math.h"
};

/* What a loss takes as y: a residual loss's target, or a margin loss's label. */
GPU_INLINE double label_of(const phi_loss_shape &loss, double target, double positive)
{
    if (!loss.margin) return target;
    return target == positive ? 1 : -1;
}

#endif
