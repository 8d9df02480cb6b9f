/* The per-row and per-sum device code that all the pass kernels share. */
#ifndef PHI_KERNELS_PASS_CUH
#define PHI_KERNELS_PASS_CUH

#include "kernels/device.cuh"
#include "kernels/pass.h"

/* In place of a row's number. */
constexpr int64_t past_the_end = -1, out_of_range = -2;

/* A caller's row list in device memory has not been validated. */
GPU_INLINE int64_t checked_row(const phi_rows &rows, int64_t position)
{
    if (position >= rows.count) return past_the_end;
    const int64_t row = row_number(rows, position);
    return row >= 0 && row < rows.x.rows ? row : out_of_range;
}

GPU_INLINE double scaled_coefficient(const gpu_pass &pass, int64_t column, int64_t candidate)
{
    const double coefficient = get(pass.coefficients, column, candidate);
    return pass.rows.scale ? coefficient * pass.rows.scale[column] : coefficient;
}

GPU_INLINE double intercept_of(const gpu_pass &pass, int64_t candidate)
{
    return get(pass.coefficients, pass.rows.x.columns, candidate) +
           value_or(pass.offsets, candidate, 0);
}

GPU_INLINE double positive_of(const gpu_pass &pass, int64_t candidate)
{
    return value_or(pass.function.positives, candidate, pass.function.positive);
}

/* A row's scalars. They are loaded well before their use, to hide the latency. */
struct RowInputs {
    double weight; /* an adjoint's factor; 0 past the end, and NaN out of range */
    double target, multiplier;
};

GPU_INLINE RowInputs inputs_of(const gpu_pass &pass, int64_t position, int64_t row,
                               int64_t candidate)
{
    const phi_row_function &function = pass.function;
    if (row < 0) return {row == out_of_range ? double(NAN) : 0, 0, 0};
    if (pass.kind == GPU_PASS_ADJOINT)
        return {column_as<double>(pass.factors, candidate)[position], 0, 0};
    return {value_or(function.weights, candidate * function.weight_step + row, 1),
            value_or(function.targets, candidate * function.target_step + row, 0),
            value_or(function.multipliers, candidate * function.multiplier_step + row, 0)};
}

/* A row's terms of the PHI_EXTRA_SUMS, in their order. `factor` also multiplies its cells. */
struct RowSums {
    double factor, loss, weight;
};

/* 1 if Real is float, whose values take an instruction to come from or go to float64. */
template <class Real>
constexpr int conversion = sizeof(Real) == sizeof(float);

/* A row's float64 instructions beside its loss: the label, the weighting, and the conversions. */
__host__ GPU_INLINE int row_instructions(const gpu_pass &pass)
{
    constexpr int of_a_risk = 4, conversions_of_a_risk = 5;
    const bool converts = pass.arithmetic == PHI_F32;
    if (pass.kind != GPU_PASS_RISK) return converts;
    return of_a_risk + (converts ? conversions_of_a_risk : 0);
}

/* Consecutive threads each call this for one row, so that a warp evaluates many losses at once. */
template <class Real>
GPU_INLINE RowSums sums_of(const gpu_pass &pass, const RowInputs &inputs, double positive,
                           Real score)
{
    count_warp_instructions<double>(row_instructions(pass));
    if (pass.kind != GPU_PASS_RISK) return {inputs.weight, 0, 0};
    count_warp_instructions<Real>(loss_flops(pass.function.loss) / instruction_flops);
    if (inputs.weight == 0) return {0, 0, 0};
    const phi_row_function &function = pass.function;
    const auto terms = Math<Real>::loss_terms(
        &function.loss, Real(label_of(function.loss, inputs.target, positive)), score,
        Real(inputs.multiplier));
    return {-inputs.weight * double(terms.dual), inputs.weight * double(terms.value),
            inputs.weight};
}

/* The largest power of two with which one warp covers all PHI_EXTRA_SUMS. */
constexpr int lanes_per_extra = 8;

/* For a whole warp: extras (+)= the sums of `count` rows' terms. */
GPU_INLINE void warp_sum_extras(const RowSums *staged, int count, bool add, double *extras)
{
    const int lane = int(threadIdx.x) % GPU_WARP;
    const int extra = lane / lanes_per_extra, member = lane % lanes_per_extra;
    double sum = 0;
#pragma unroll 1
    for (int at = member; extra < PHI_EXTRA_SUMS && at < count; at += lanes_per_extra) {
        sum += reinterpret_cast<const double *>(staged + at)[extra];
        count_warp_instructions<double>(1);
    }
    sum = warp_reduce_sum(sum, lanes_per_extra);
    if (extra < PHI_EXTRA_SUMS && member == 0) extras[extra] = add ? extras[extra] + sum : sum;
    count_warp_instructions<double>(log2_of(lanes_per_extra) + 1);
}

inline int64_t extra_sum_instructions(int64_t count)
{
    return gpu_divide_up(count, lanes_per_extra) + log2_of(lanes_per_extra) + 1;
}

GPU_INLINE double *slice_of(const gpu_pass &pass, int64_t slice, int64_t candidate)
{
    return pass.partials + (slice * pass.candidates + candidate) * (pass.width + PHI_EXTRA_SUMS);
}

/* The part of a column's shift that the kernels leave on its cells. */
GPU_INLINE double shift_remainder(const gpu_pass &pass, int64_t column)
{
    const double shift = value_or(pass.rows.shift, column, 0);
    if (pass.rows.x.layout == PHI_CSR) return shift;
    return pass.arithmetic == PHI_F32 ? shift - double(float(shift)) : 0;
}

/* A column's sum over Z: scale (sum of factor * cell - remainder * sum of factors). */
GPU_INLINE double standardised_sum(const gpu_pass &pass, int64_t column, double cells,
                                   double factors)
{
    if (pass.kind == GPU_PASS_MOMENTS) return cells;
    const double remainder = shift_remainder(pass, column);
    return (remainder == 0 ? cells : cells - remainder * factors) *
           value_or(pass.rows.scale, column, 1);
}

/* A cell's term of one of the PHI_MOMENTS. */
GPU_INLINE double moment_term(int64_t moment, double weight, double x, double shift)
{
    if (weight == 0) return moment == PHI_MOMENT_SECOND && !isfinite(x) ? double(NAN) : 0;
    if (moment == PHI_MOMENT_CELLS) return 1;
    if (moment == PHI_MOMENT_WEIGHT) return weight;
    return moment == PHI_MOMENT_FIRST ? weight * (x - shift) : weight * (x - shift) * (x - shift);
}

constexpr int64_t pack_bytes = sizeof(Pack<float>);

/* Whether dense rows, from `first` on, can be read in packs of 128 bits. */
inline bool is_aligned(const phi_matrix &x, int64_t first)
{
    const int64_t bytes = phi_type_bytes(x.type);
    return (int64_t(uintptr_t(x.values)) + first * bytes) % pack_bytes == 0 &&
           x.stride * bytes % pack_bytes == 0;
}

/* A kernel's price, added up from its warps' instructions. */
struct PassWork {
    const gpu_pass &pass;
    gpu_work total = {};

    void add(phi_type type, double warp_instructions)
    {
        (type == PHI_F32 ? total.f32_flops : total.f64_flops) +=
            warp_instructions * GPU_WARP * instruction_flops;
    }

    /* So many warps each call sums_of. */
    void add_losses(double warps)
    {
        add(PHI_F64, warps * row_instructions(pass));
        if (pass.kind == GPU_PASS_RISK)
            add(pass.arithmetic, warps * loss_flops(pass.function.loss) / instruction_flops);
    }

    /* The total, plus one read of the rows and their scalars, and the writes of the slices. */
    [[nodiscard]] gpu_work with_rows() const
    {
        const phi_row_function &function = pass.function;
        const auto values = [](const void *array, int64_t count) { return array ? count : 0; };
        const int64_t per_row =
            values(pass.rows.list, 1) +
            values(function.weights, function.weight_step ? pass.candidates : 1) +
            values(function.multipliers, function.multiplier_step ? pass.candidates : 1) +
            values(function.targets, function.target_step ? pass.candidates : 1) +
            values(pass.scores.values, pass.candidates) +
            values(pass.factors.values, pass.candidates);
        const double bytes = phi_shape_bytes(phi_rows_shape(&pass.rows)) +
                             double(per_row * pass.rows.count) * sizeof(double) +
                             double(values(pass.partials, pass.slices * gpu_slice_bytes(&pass)));
        return {total.f32_flops, total.f64_flops, total.bytes + bytes};
    }
};

inline double warps_for(int64_t threads)
{
    return double(gpu_divide_up(threads, GPU_WARP));
}

/* Allocate a slice for each of up to `blocks` blocks of this kernel. */
template <class Kernel>
phi_status take_slices_for(phi_backend *backend, gpu_pass *pass, Kernel kernel, int64_t blocks,
                           int64_t threads, int64_t shared_bytes)
{
    PHI_TRY(fit_one_wave(backend, kernel, threads, shared_bytes, &blocks));
    return gpu_take_slices(backend, pass, blocks);
}

#endif
