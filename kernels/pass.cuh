/* What every kernel of a pass does with one row, and with one sum. */
#ifndef PHI_KERNELS_PASS_CUH
#define PHI_KERNELS_PASS_CUH

#include "kernels/device.cuh"
#include "kernels/pass.h"

/* In place of a row's number. */
constexpr int64_t past_the_end = -1, out_of_range = -2;

/* A caller's list on the device has been checked by nobody. */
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

/* What a row brings beside its cells. It is read apart from its use, to hide the latency. */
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
    return {value_or(function.weights, row, 1),
            value_or(function.targets, candidate * function.target_step + row, 0),
            value_or(function.multipliers, row, 0)};
}

/* A row's terms of the PHI_EXTRA_SUMS. Its cells are summed times the first. */
struct RowSums {
    double factor, loss, weight;
};

template <class Real>
GPU_INLINE RowSums sums_of(const gpu_pass &pass, const RowInputs &inputs, double positive,
                           Real score)
{
    if (pass.kind != GPU_PASS_RISK) return {inputs.weight, 0, 0};
    if (inputs.weight == 0) return {0, 0, 0};
    const phi_row_function &function = pass.function;
    const auto terms = Math<Real>::loss_terms(
        &function.loss, Real(label_of(function.loss, inputs.target, positive)), score,
        Real(inputs.multiplier));
    return {-inputs.weight * double(terms.dual), inputs.weight * double(terms.value),
            inputs.weight};
}

/* One array of `pitch` for each of the extra sums. */
GPU_INLINE void hold_sums(double *held, int pitch, int at, const RowSums &sums)
{
    held[PHI_SUM_INTERCEPT * pitch + at] = sums.factor;
    held[PHI_SUM_LOSS * pitch + at] = sums.loss;
    held[PHI_SUM_WEIGHT * pitch + at] = sums.weight;
}

GPU_INLINE double sum_held(const double *held, int count)
{
    double sum = 0;
    for (int at = 0; at < count; at++) sum += held[at];
    return sum;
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

/* A column's sum in the units of Z, from the kernels' sums of its cells and of the factors. */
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

/* Whether dense rows, from `first` on, can be read in packs of 128 bits. */
inline bool is_aligned(const phi_matrix &x, int64_t first)
{
    constexpr int64_t pack_bytes = sizeof(Pack<float>);
    const int64_t bytes = phi_type_bytes(x.type);
    return (int64_t(uintptr_t(x.values)) + first * bytes) % pack_bytes == 0 &&
           x.stride * bytes % pack_bytes == 0;
}

/* The price of one read of the rows, in which `repeats` threads each work out a row's loss. */
inline gpu_work work_of(const gpu_pass &pass, int64_t repeats)
{
    const phi_shape shape = phi_rows_shape(&pass.rows);
    const double products = (pass.kind != GPU_PASS_ADJOINT) + pass.gradient;
    const double losses = pass.kind == GPU_PASS_RISK ? double(shape.rows * repeats) : 0;
    const auto candidates = double(pass.candidates);
    return gpu_work_of(pass.arithmetic,
                       candidates * (2 * products * phi_shape_cells(shape) +
                                     losses * loss_flops(pass.function.loss)),
                       phi_shape_bytes(shape) + candidates * double(shape.rows) * sizeof(double));
}

/* Take a slice for each of up to `blocks` blocks of this kernel. */
template <class Kernel>
phi_status take_slices_for(phi_backend *backend, gpu_pass *pass, Kernel kernel, int64_t blocks,
                           int64_t threads, int64_t shared_bytes)
{
    PHI_TRY(fit_one_wave(backend, kernel, threads, shared_bytes, &blocks));
    return gpu_take_slices(backend, pass, blocks);
}

#endif
