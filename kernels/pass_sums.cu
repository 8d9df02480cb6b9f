/* The small kernels around a pass: the intercepts before it, and the sums and means after it. The
 * moments of dense rows need no more than such a kernel. */
#include "kernels/loops.cuh"
#include "kernels/pass.cuh"

namespace
{

struct OffsetTerms {
    static constexpr int count = 1;
    gpu_pass pass;

    GPU_INLINE void add(int64_t column, int64_t candidate, double *sums) const
    {
        sums[0] -= scaled_coefficient(pass, column, candidate) * shift_remainder(pass, column);
    }

    GPU_COST
    {
        return {4, 3 * sizeof(double)};
    }
};

struct SliceTerms {
    static constexpr int count = 1;
    gpu_pass pass;

    GPU_INLINE void add(int64_t slice, int64_t cell, double *sums) const
    {
        const int64_t d = pass.rows.x.columns, row = cell % pass.sums.rows;
        const double *partials = slice_of(pass, slice, cell / pass.sums.rows);
        const double *extras = partials + pass.width;
        if (row <= d && !pass.gradient) return;
        sums[0] += row < d ? standardised_sum(pass, row, partials[row], extras[PHI_SUM_INTERCEPT])
                           : extras[row - d];
    }

    GPU_COST
    {
        return {4, sizeof(double)};
    }
};

struct MomentTerms {
    static constexpr int count = PHI_MOMENTS;
    phi_rows rows;
    const double *weights;

    [[nodiscard]] GPU_INLINE double deviation_at(int64_t row, int64_t column) const
    {
        const int64_t at = dense_place(rows.x, row, column);
        const double shift = value_or(rows.shift, column, 0);
        return rows.x.type == PHI_F32
                   ? shifted(static_cast<const float *>(rows.x.values)[at], shift)
                   : shifted(static_cast<const double *>(rows.x.values)[at], shift);
    }

    GPU_INLINE void add(int64_t position, int64_t column, double *sums) const
    {
        const int64_t row = row_number(rows, position);
        const double deviation = deviation_at(row, column);
        if (weights) {
            SIMT_UNROLL
            for (int moment = 0; moment < count; moment++)
                sums[moment] += moment_term(moment, weights[row], deviation, 0);
            return;
        }
        /* A column's first row counts them all, which spares the others two additions. */
        if (position == 0) sums[PHI_MOMENT_CELLS] = sums[PHI_MOMENT_WEIGHT] = double(rows.count);
        sums[PHI_MOMENT_FIRST] += deviation;
        sums[PHI_MOMENT_SECOND] += deviation * deviation;
    }

    GPU_COST
    {
        constexpr int64_t weighted_instructions = 8, plain_instructions = 3;
        return {instruction_flops * (weights ? weighted_instructions : plain_instructions),
                rows.x.type == PHI_F32 ? 4 : 8};
    }
};

/* A row for each of the gradient's, then one for the risk. */
struct Means {
    phi_array sums, risk, gradient;

    GPU_INLINE void operator()(int64_t i, int64_t candidate) const
    {
        const int64_t d = sums.rows - PHI_EXTRA_SUMS;
        const double mean = get(sums, i, candidate) / get(sums, d + PHI_SUM_WEIGHT, candidate);
        if (i <= d && gradient.values) set(gradient, i, candidate, mean);
        if (i == d + PHI_SUM_LOSS && risk.values && candidate < risk.columns)
            set(risk, 0, candidate, mean);
    }

    GPU_COST
    {
        return {20, 2 * sizeof(double)};
    }
};

} // namespace

phi_status gpu_pass_offsets(phi_backend *backend, const gpu_pass *pass, phi_array offsets)
{
    const phi_array slopes = phi_row_range(pass->coefficients, 0, pass->rows.x.columns);
    return sum_columns(backend, OffsetTerms{*pass}, slopes, false, offsets);
}

phi_status gpu_finish_pass(phi_backend *backend, const gpu_pass *pass)
{
    return sum_slices(backend, SliceTerms{*pass}, pass->slices, pass->accumulate, pass->sums);
}

phi_status gpu_dense_moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                             phi_array out)
{
    phi_array shape = phi_matrix_array(&rows->x);
    shape.rows = rows->count;
    return sum_columns(backend, MomentTerms{*rows, weights}, shape, true, out);
}

phi_status gpu_risk_means(phi_backend *backend, phi_array sums, phi_array risk, phi_array gradient)
{
    return for_each_cell(backend, phi_row_range(sums, 0, sums.rows - 1),
                         Means{sums, risk, gradient});
}
