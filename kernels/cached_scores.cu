/* The losses on scores that a pass has left in device memory. */
#include "kernels/loops.cuh"

namespace
{

using Exact = Math<double>;

struct Row {
    double weight, y, multiplier;
};

GPU_INLINE Row row_of(const phi_row_function &function, int64_t i, int64_t j)
{
    return {value_or(function.weights, i + j * function.weight_step, 1),
            label_of(function.loss, value_or(function.targets, i + j * function.target_step, 0),
                     value_or(function.positives, j, function.positive)),
            value_or(function.multipliers, i + j * function.multiplier_step, 0)};
}

GPU_INLINE double cell_or_zero(const phi_array &a, int64_t i, int64_t j)
{
    return a.values ? column_as<double>(a, j)[i] : 0;
}

GPU_INLINE double score_of(const phi_row_function &function, const phi_array &scores, int64_t i,
                           int64_t j)
{
    return column_as<double>(scores, j)[i] + value_or(function.offsets, j, 0);
}

GPU_INLINE void set_optional(const phi_array &a, int64_t i, int64_t j, double value)
{
    if (a.values) set(a, i, j, value);
}

/* Numbers from the host. A few travel as arguments of the launch, and more by a copy. */
struct Numbers {
    static constexpr int few = 2 * PHI_MAX_PROBES;
    double first[few];
    const double *all;
    bool differ; /* else every one is first[0] */

    /* Indexing an argument by a variable would copy it to local memory. */
    [[nodiscard]] GPU_INLINE double at(int64_t index) const
    {
        if (!differ) return first[0];
        if (all) return all[index];
        double chosen = 0;
        SIMT_UNROLL
        for (int n = 0; n < few; n++) chosen = n == index ? first[n] : chosen;
        return chosen;
    }
};

/* What `block_map` makes of a cell's terms. */
struct MapOutputs {
    phi_array duals, weighted_duals, curvatures;

    GPU_INLINE void put(int64_t i, int64_t j, double weight, Exact::row_terms terms,
                        double *sums) const
    {
        set_optional(duals, i, j, terms.dual);
        set_optional(weighted_duals, i, j, weight * terms.dual);
        set_optional(curvatures, i, j, weight * terms.curvature);
        sums[PHI_BLOCK_LOSS] += weight * terms.value;
        sums[PHI_BLOCK_POSITIVE] += weight * Exact::real_max(terms.dual, 0);
        sums[PHI_BLOCK_NEGATIVE] += weight * Exact::real_max(-terms.dual, 0);
        sums[PHI_BLOCK_CURVATURE] += weight * terms.curvature;
    }

    [[nodiscard]] __host__ GPU_INLINE int64_t bytes() const
    {
        return cell_bytes(duals) + cell_bytes(weighted_duals) + cell_bytes(curvatures);
    }
};

/* Terms whose sums are not wanted. */
template <class Terms>
struct Unsummed {
    Terms terms;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        double sums[Terms::count] = {};
        terms.add(i, j, sums);
    }

    GPU_COST
    {
        return terms.cost();
    }
};

struct MapTerms {
    static constexpr int count = PHI_BLOCK_SUMS;
    phi_row_function function;
    phi_array scores, direction;
    MapOutputs out;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const Row row = row_of(function, i, j);
        Exact::row_terms terms = {};
        if (row.weight != 0) {
            terms = Exact::loss_terms(&function.loss, row.y, score_of(function, scores, i, j),
                                      row.multiplier);
            if (direction.values)
                terms.dual = Exact::feasible_dual(&function.loss, row.y,
                                                  terms.dual - terms.curvature *
                                                                   cell_or_zero(direction, i, j));
        }
        out.put(i, j, row.weight, terms, sums);
    }

    GPU_COST
    {
        return {loss_flops(function.loss), 3 * int64_t(sizeof(double)) + out.bytes()};
    }
};

/* Sums in the order of phi_probe. */
struct ProbeTerms {
    static constexpr int count = sizeof(phi_probe) / sizeof(double);
    phi_row_function function;
    phi_array scores, direction;
    Numbers steps;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const Row row = row_of(function, i, j);
        if (row.weight == 0) return;
        const double q = cell_or_zero(direction, i, j);
        const Exact::row_terms terms =
            Exact::loss_terms(&function.loss, row.y,
                              score_of(function, scores, i, j) + steps.at(j) * q, row.multiplier);
        sums[0] += row.weight * terms.value;
        sums[1] -= row.weight * terms.dual * q;
        sums[2] += row.weight * terms.curvature * q * q;
    }

    GPU_COST
    {
        return {loss_flops(function.loss) + 10, 2 * sizeof(double)};
    }
};

/* Sums in the order of phi_dual_sums. */
struct DualTerms {
    static constexpr int count = sizeof(phi_dual_sums) / sizeof(double);
    phi_row_function function;
    phi_array scores, given, duals, weighted_duals;
    Numbers shrinks;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const Row row = row_of(function, i, j);
        const double f = score_of(function, scores, i, j);
        const Exact::row_terms terms = Exact::loss_terms(&function.loss, row.y, f, row.multiplier);
        const double own = row.weight == 0 ? 0 : terms.dual, loss = terms.value;
        const double whole = given.values ? get(given, i, j) : own;
        const double dual = whole * shrinks.at(2 * j + (whole > 0 ? 0 : 1));
        set_optional(duals, i, j, dual);
        set_optional(weighted_duals, i, j, row.weight == 0 ? 0 : row.weight * dual);
        if (row.weight == 0) return;
        const double slack = loss - Exact::dual_bound(&function.loss, row.y, f, dual);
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

/* ---- The softmax. A thread takes a row, so a warp reads a run of each column. */

GPU_INLINE Exact::softmax_row normalise(const phi_row_function &function, const phi_array &scores,
                                        int64_t i, double label)
{
    Exact::softmax_row row = Exact::softmax_start();
    for (int64_t j = 0; j < scores.columns; j++)
        Exact::softmax_add(&row, Exact::softmax_score(score_of(function, scores, i, j)),
                           function.positives[j], label);
    return row;
}

struct Normalise {
    phi_row_function function;
    phi_array scores;
    Exact::softmax_row *rows;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        rows[i] = normalise(function, scores, i, value_or(function.targets, i, 0));
    }

    GPU_COST
    {
        return {scores.columns * softmax_flops, scores.columns * cell_bytes(scores)};
    }
};

/* After Normalise, a thread can take any cell. */
struct SoftmaxMapTerms {
    static constexpr int count = PHI_BLOCK_SUMS;
    phi_row_function function;
    phi_array scores;
    const Exact::softmax_row *rows;
    MapOutputs out;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const double weight = value_or(function.weights, i, 1);
        Exact::row_terms terms = {};
        if (weight != 0) {
            terms = Exact::softmax_terms(rows[i], Exact::softmax_peak(rows[i]),
                                         Exact::softmax_score(score_of(function, scores, i, j)),
                                         function.positives[j], value_or(function.targets, i, 0));
            terms.value = j == 0 ? Exact::softmax_loss(rows[i]) : 0;
        }
        out.put(i, j, weight, terms, sums);
    }

    GPU_COST
    {
        return {softmax_flops + 20, cell_bytes(scores) + out.bytes()};
    }
};

struct SoftmaxProbeTerms {
    static constexpr int count = ProbeTerms::count;
    phi_row_function function;
    phi_array scores, direction;
    double step;

    GPU_INLINE void add(int64_t i, int64_t /*column*/, double *sums) const
    {
        const double weight = value_or(function.weights, i, 1);
        const double label = value_or(function.targets, i, 0);
        if (weight == 0) return;
        Exact::softmax_line line = Exact::softmax_line_start();
        for (int64_t j = 0; j < scores.columns; j++) {
            const double q = cell_or_zero(direction, i, j);
            const double f = Exact::softmax_score(score_of(function, scores, i, j) + step * q);
            Exact::softmax_line_add(&line, f, q, function.positives[j], label);
        }
        const Exact::row_terms terms = Exact::softmax_line_terms(line);
        sums[0] += weight * terms.value;
        sums[1] -= weight * terms.dual;
        sums[2] += weight * terms.curvature;
    }

    GPU_COST
    {
        return {scores.columns * (softmax_flops + 20),
                scores.columns * (cell_bytes(scores) + cell_bytes(direction))};
    }
};

struct SoftmaxDualTerms {
    static constexpr int count = DualTerms::count;
    phi_row_function function;
    phi_array scores, duals, weighted_duals;
    double keep, shrink;
    const double *shift;

    GPU_INLINE void set_dual(int64_t i, int64_t j, double weight, double dual) const
    {
        set_optional(duals, i, j, weight == 0 ? 0 : dual);
        set_optional(weighted_duals, i, j, weight == 0 ? 0 : weight * dual);
    }

    GPU_INLINE void add(int64_t i, int64_t /*column*/, double *sums) const
    {
        const double weight = value_or(function.weights, i, 1);
        const double label = value_or(function.targets, i, 0);
        const Exact::softmax_row row = normalise(function, scores, i, label);
        Exact::softmax_slack slack = Exact::softmax_slack_start(row);
        int64_t label_column = -1;
        for (int64_t j = 0; j < scores.columns; j++) {
            const double name = function.positives[j];
            const double distance =
                row.top - Exact::softmax_score(score_of(function, scores, i, j));
            set_dual(i, j, weight,
                     -Exact::softmax_slack_add(&slack, distance, keep,
                                               shrink * value_or(shift, j, 0), name, label));
            if (name == label) label_column = j;
        }
        if (label_column >= 0) set_dual(i, label_column, weight, slack.mass);
        if (weight == 0) return;
        const double loss = Exact::softmax_loss(row);
        sums[0] += weight * loss;
        sums[1] += weight * Exact::softmax_slack_total(slack, loss);
        sums[2] += weight * slack.mass;
        sums[3] += weight * slack.mass;
    }

    GPU_COST
    {
        return {3 * scores.columns * softmax_flops,
                scores.columns *
                    (2 * cell_bytes(scores) + cell_bytes(duals) + cell_bytes(weighted_duals))};
    }
};

/* ---- Links */

/* The column of a row's first largest score; or of one that is not finite. */
GPU_INLINE int64_t best_of(const phi_array &scores, int64_t i)
{
    int64_t best = 0;
    for (int64_t j = 1; j < scores.columns; j++) {
        const double score = get(scores, i, j);
        if (!isfinite(get(scores, i, best))) break;
        if (score > get(scores, i, best) || !isfinite(score)) best = j;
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
        set(out, i, 0, isfinite(largest) ? label : NAN);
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
        if (scores.columns == 1 && loss.form != PHI_FORM_SOFTMAX) {
            set(out, i, 0, isfinite(largest) ? Exact::loss_share(&loss, largest, 0) : NAN);
            return;
        }
        double total = isfinite(largest) ? 0 : NAN, ties = 0;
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
    const phi_array shape = gpu_array(PHI_F64, nullptr, rows, columns);
    PHI_TRY(sum_columns(backend, terms, shape, false, phi_transposed(sums)));
    return gpu_read(backend, structs, sums.values,
                    columns * Terms::count * int64_t(sizeof(double)));
}

phi_status upload(phi_backend *backend, const double *values, int64_t count, const double **copy)
{
    phi_array room;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, PHI_F64, count, 1, &room));
    *copy = static_cast<const double *>(room.values);
    return gpu_copy(backend, room, phi_host_array(values, count, 1));
}

/* Without `values`, every number is `otherwise`. */
phi_status send(phi_backend *backend, const double *values, int64_t count, double otherwise,
                Numbers *numbers)
{
    *numbers = {{otherwise}, nullptr, values != nullptr};
    if (!values) return PHI_OK;
    if (count > Numbers::few) return upload(backend, values, count, &numbers->all);
    for (int64_t n = 0; n < count; n++) numbers->first[n] = values[n];
    return PHI_OK;
}

template <class Terms>
phi_status map_cells(phi_backend *backend, const Terms &terms, bool accumulate, phi_array sums)
{
    const phi_array shape = gpu_array(PHI_F64, nullptr, terms.scores.rows, terms.scores.columns);
    return sums.values ? sum_columns(backend, terms, shape, accumulate, phi_transposed(sums))
                       : for_each_cell(backend, shape, Unsummed<Terms>{terms});
}

/* As many rows at a time as scratch space can normalise. */
phi_status map_softmax(phi_backend *backend, phi_row_function function, phi_array scores,
                       const MapOutputs &out, phi_array sums)
{
    constexpr int64_t row_bytes = sizeof(Exact::softmax_row);
    const int64_t most = gpu_scratch_fit(backend, GPU_SCRATCH_VECTORS, row_bytes, scores.rows);
    void *room = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_VECTORS, most * row_bytes, &room));
    auto *rows = static_cast<Exact::softmax_row *>(room);
    for (int64_t first = 0; first == 0 || first < scores.rows; first += most) {
        const int64_t count = phi_min(most, scores.rows - first);
        const auto cut = [&](phi_array a) { return phi_row_range(a, first, count); };
        const MapOutputs part = {cut(out.duals), cut(out.weighted_duals), cut(out.curvatures)};
        PHI_TRY(for_each_index(backend, count, Normalise{function, cut(scores), rows}));
        PHI_TRY(map_cells(backend, SoftmaxMapTerms{function, cut(scores), rows, part}, first > 0,
                          sums));
        if (function.targets) function.targets += count;
        if (function.weights) function.weights += count;
    }
    return PHI_OK;
}

} // namespace

phi_status gpu_block_map(phi_backend *backend, const phi_row_function *function, phi_array scores,
                         phi_array direction, phi_array duals, phi_array weighted_duals,
                         phi_array curvatures, phi_array sums)
{
    const MapOutputs out = {duals, weighted_duals, curvatures};
    if (function->loss.form == PHI_FORM_SOFTMAX)
        return map_softmax(backend, *function, scores, out, sums);
    return map_cells(backend, MapTerms{*function, scores, direction, out}, false, sums);
}

phi_status gpu_block_probe(phi_backend *backend, const phi_row_function *function, phi_array scores,
                           phi_array direction, const double *steps, phi_probe *probes)
{
    if (!direction.values) steps = nullptr;
    if (function->loss.form == PHI_FORM_SOFTMAX)
        return sum_to_host(backend,
                           SoftmaxProbeTerms{*function, scores, direction, steps ? *steps : 0},
                           scores.rows, 1, probes);
    ProbeTerms terms = {*function, scores, direction, {}};
    PHI_TRY(send(backend, steps, scores.columns, 0, &terms.steps));
    return sum_to_host(backend, terms, scores.rows, scores.columns, probes);
}

phi_status gpu_block_dual_sums(phi_backend *backend, const phi_row_function *function,
                               phi_array scores, phi_array given, const double *shrinks,
                               phi_array duals, phi_array weighted_duals, phi_dual_sums *sums)
{
    DualTerms terms = {*function, scores, given, duals, weighted_duals, {}};
    PHI_TRY(send(backend, shrinks, 2 * scores.columns, 1, &terms.shrinks));
    return sum_to_host(backend, terms, scores.rows, scores.columns, sums);
}

phi_status gpu_softmax_dual_sums(phi_backend *backend, const phi_row_function *function,
                                 phi_array scores, const phi_softmax_dual *dual, phi_array duals,
                                 phi_array weighted_duals, phi_dual_sums *sums)
{
    SoftmaxDualTerms terms = {
        *function,    scores, duals, weighted_duals, dual->shrink * (1 - dual->mix),
        dual->shrink, nullptr};
    if (dual->shift) PHI_TRY(upload(backend, dual->shift, scores.columns, &terms.shift));
    return sum_to_host(backend, terms, scores.rows, 1, sums);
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
