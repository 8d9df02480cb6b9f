/* The losses on scores that a pass has left in device memory. */
#include "kernels/loops.cuh"

namespace
{

using Exact = Math<double>;

struct Row {
    double weight, y, multiplier;
};

GPU_INLINE Row row_of(const phi_row_function &function, int64_t i)
{
    return {value_or(function.weights, i, 1),
            label_of(function.loss, value_or(function.targets, i, 0), function.positive),
            value_or(function.multipliers, i, 0)};
}

struct RowMap {
    phi_row_function function;
    const double *scores, *direction;
    double *duals, *weighted_duals, *curvatures;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        const Row row = row_of(function, i);
        Exact::row_terms terms = {};
        if (row.weight != 0) {
            terms = Exact::loss_terms(&function.loss, row.y, scores[i], row.multiplier);
            if (direction)
                terms.dual = Exact::feasible_dual(&function.loss, row.y,
                                                  terms.dual - terms.curvature * direction[i]);
        }
        if (duals) duals[i] = terms.dual;
        if (weighted_duals) weighted_duals[i] = row.weight * terms.dual;
        if (curvatures) curvatures[i] = row.weight * terms.curvature;
    }

    GPU_COST
    {
        return {loss_flops(function.loss), 5 * sizeof(double)};
    }
};

/* A column for each step, and sums in the order of phi_probe. */
struct ProbeTerms {
    static constexpr int count = sizeof(phi_probe) / sizeof(double);
    phi_row_function function;
    const double *scores, *direction;
    double steps[PHI_MAX_PROBES];

    /* Indexing an argument by a variable would copy it to local memory. */
    [[nodiscard]] GPU_INLINE double step(int64_t probe) const
    {
        double chosen = 0;
        SIMT_UNROLL
        for (int n = 0; n < PHI_MAX_PROBES; n++) chosen = n == probe ? steps[n] : chosen;
        return chosen;
    }

    GPU_INLINE void add(int64_t i, int64_t probe, double *sums) const
    {
        const Row row = row_of(function, i);
        if (row.weight == 0) return;
        const double q = value_or(direction, i, 0);
        const Exact::row_terms terms =
            Exact::loss_terms(&function.loss, row.y, scores[i] + step(probe) * q, row.multiplier);
        sums[0] += row.weight * terms.value;
        sums[1] -= row.weight * terms.dual * q;
        sums[2] += row.weight * terms.curvature * q * q;
    }

    GPU_COST
    {
        return {loss_flops(function.loss) + 10, sizeof(double)};
    }
};

/* One column, and sums in the order of phi_dual_sums. */
struct DualTerms {
    static constexpr int count = sizeof(phi_dual_sums) / sizeof(double);
    phi_row_function function;
    const double *scores;
    double *duals, *weighted_duals;
    double shrink_positive, shrink_negative;

    GPU_INLINE void add(int64_t i, int64_t /*column*/, double *sums) const
    {
        const Row row = row_of(function, i);
        const double dual = duals[i] * (duals[i] > 0 ? shrink_positive : shrink_negative);
        duals[i] = dual;
        if (weighted_duals) weighted_duals[i] = row.weight == 0 ? 0 : row.weight * dual;
        if (row.weight == 0) return;
        const double loss =
            Exact::loss_terms(&function.loss, row.y, scores[i], row.multiplier).value;
        const double slack = loss - Exact::dual_bound(&function.loss, row.y, scores[i], dual);
        sums[0] += row.weight * loss;
        sums[1] += row.weight * Exact::real_max(slack, 0);
        sums[2] += row.weight * Exact::real_max(dual, 0);
        sums[3] += row.weight * Exact::real_max(-dual, 0);
    }

    GPU_COST
    {
        return {2 * loss_flops(function.loss) + 10, 5 * sizeof(double)};
    }
};

/* The column of a row's first largest score; or of a NaN, if it has one. */
GPU_INLINE int64_t best_of(const phi_array &scores, int64_t i)
{
    int64_t best = 0;
    for (int64_t j = 1; j < scores.columns; j++) {
        const double score = get(scores, i, j);
        if (score > get(scores, i, best) || isnan(score)) best = j;
    }
    return best;
}

struct Labels {
    const double *classes;
    phi_array scores, out;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        const int64_t best = best_of(scores, i);
        const double largest = get(scores, i, best);
        const double label = classes[scores.columns == 1 ? largest > 0 : best];
        set(out, i, 0, isnan(largest) ? largest : label);
    }

    GPU_COST
    {
        return {scores.columns, (scores.columns + 1) * cell_bytes(scores)};
    }
};

struct Probabilities {
    phi_loss_shape loss;
    phi_array scores, out;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        const double largest = get(scores, i, best_of(scores, i));
        if (scores.columns == 1) {
            set(out, i, 0, isnan(largest) ? largest : Exact::loss_share(&loss, largest, 0));
            return;
        }
        double total = isnan(largest) ? largest : 0, ties = 0;
        for (int64_t j = 0; j < scores.columns; j++) {
            total += Exact::loss_share(&loss, get(scores, i, j), largest);
            ties += get(scores, i, j) == largest;
        }
        for (int64_t j = 0; j < scores.columns; j++) {
            const double score = get(scores, i, j);
            set(out, i, j,
                total == 0 ? (score == largest) / ties
                           : Exact::loss_share(&loss, score, largest) / total);
        }
    }

    GPU_COST
    {
        return {2 * scores.columns * smooth_loss_flops,
                scores.columns * (cell_bytes(scores) + cell_bytes(out))};
    }
};

/* Each column's sums become one struct of doubles on the host. */
template <class Terms>
phi_status sum_to_host(phi_backend *backend, const Terms &terms, int64_t rows, int64_t columns,
                       void *structs)
{
    phi_array sums;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, Terms::count, columns, &sums));
    /* Row-major, so that the threads of all columns share each row's loads. */
    const phi_array shape = phi_transposed(gpu_array(PHI_F64, nullptr, columns, rows));
    PHI_TRY(sum_columns(backend, terms, shape, false, phi_transposed(sums)));
    return gpu_read(backend, structs, sums.values,
                    columns * Terms::count * int64_t(sizeof(double)));
}

} // namespace

phi_status gpu_row_map(phi_backend *backend, const phi_row_function *function, int64_t count,
                       const double *scores, const double *direction, double *duals,
                       double *weighted_duals, double *curvatures)
{
    return for_each_index(backend, count,
                          RowMap{*function, scores, direction, duals, weighted_duals, curvatures});
}

phi_status gpu_line_probe(phi_backend *backend, const phi_row_function *function, int64_t count,
                          const double *scores, const double *direction, const double *steps,
                          int step_count, phi_probe *probes)
{
    ProbeTerms terms = {*function, scores, direction, {}};
    for (int n = 0; n < step_count; n++) terms.steps[n] = steps[n];
    return sum_to_host(backend, terms, count, step_count, probes);
}

phi_status gpu_dual_sums(phi_backend *backend, const phi_row_function *function, int64_t count,
                         const double *scores, double *duals, double shrink_positive,
                         double shrink_negative, double *weighted_duals, phi_dual_sums *sums)
{
    return sum_to_host(
        backend,
        DualTerms{*function, scores, duals, weighted_duals, shrink_positive, shrink_negative},
        count, 1, sums);
}

phi_status gpu_link(phi_backend *backend, const phi_loss_shape *loss, phi_output kind,
                    const double *classes, phi_array scores, phi_array out)
{
    if (kind == PHI_OUTPUT_LABELS)
        return for_each_index(backend, scores.rows, Labels{classes, scores, out});
    if (kind == PHI_OUTPUT_PROBABILITIES)
        return for_each_index(backend, scores.rows, Probabilities{*loss, scores, out});
    return gpu_copy_on_device(backend, out, scores);
}
