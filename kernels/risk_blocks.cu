/* `risk` for the softmax, and for many candidates on dense rows. For each block of rows:
 *
 *     F = [Z 1] W,   R = weight loss'(F) in F's place,   sums += [Z 1]' R
 *
 * The products are cuBLAS's for dense rows, and `scores` and `adjoint` for CSR rows. In float32, R
 * is divided by the total weight, which keeps it in range. */
#include "kernels/loops.cuh"
#include "kernels/pass.cuh"

namespace
{

using Exact = Math<double>;

/* cuBLAS's fastest kernels need lines aligned to 16 bytes. */
constexpr int64_t line_multiple = 4;
/* Rows in a float32 block. Fewer round less, but take more launches. */
constexpr int64_t max_f32_rows = 1 << 16;

/* NaN for a listed row that is out of range. */
GPU_INLINE double weight_at(const phi_row_function &function, int64_t row, int64_t j)
{
    return row < 0 ? double(NAN) : value_or(function.weights, row + j * function.weight_step, 1);
}

struct WeightTerms {
    static constexpr int count = 1;
    phi_rows rows;
    phi_row_function function;

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        sums[0] += weight_at(function, checked_row(rows, i), j);
    }

    GPU_COST
    {
        return {instruction_flops, function.weights ? 8 : 0};
    }
};

/* One block, and the scratch space that all blocks share. */
struct RiskBlock {
    phi_rows rows;
    phi_row_function function;
    phi_array scores, kept_scores;
    Exact::softmax_row *normalisers; /* NULL unless the loss is the softmax */
    phi_array totals;                /* 1 x k: the weight of all blocks */

    [[nodiscard]] GPU_INLINE double unit(int64_t j) const
    {
        const double total = get(totals, 0, j);
        return scores.type == PHI_F32 && total > 0 ? total : 1;
    }
};

struct Normalise {
    RiskBlock block;

    GPU_INLINE void operator()(int64_t i, int64_t /*column*/) const
    {
        const int64_t row = checked_row(block.rows, i);
        const double label = row < 0 ? 0 : value_or(block.function.targets, row, 0);
        Exact::softmax_row sums = Exact::softmax_start();
        for (int64_t j = 0; j < block.scores.columns; j++)
            Exact::softmax_add(&sums, Exact::softmax_score(get(block.scores, i, j)),
                               block.function.positives[j], label);
        block.normalisers[i] = sums;
    }

    GPU_COST
    {
        return {block.scores.columns * softmax_flops,
                block.scores.columns * cell_bytes(block.scores)};
    }
};

struct LossTerms {
    static constexpr int count = 1;
    RiskBlock block;

    [[nodiscard]] GPU_INLINE Exact::row_terms terms_at(int64_t i, int64_t row, int64_t j,
                                                       double f) const
    {
        const phi_row_function &function = block.function;
        const double target = value_or(function.targets, row + j * function.target_step, 0);
        const double positive = value_or(function.positives, j, function.positive);
        if (!block.normalisers)
            return Exact::loss_terms(
                &function.loss, label_of(function.loss, target, positive), f,
                value_or(function.multipliers, row + j * function.multiplier_step, 0));
        const Exact::softmax_row sums = block.normalisers[i];
        Exact::row_terms terms = Exact::softmax_terms(sums, Exact::softmax_peak(sums),
                                                      Exact::softmax_score(f), positive, target);
        terms.value = j == 0 ? Exact::softmax_loss(sums) : 0;
        return terms;
    }

    GPU_INLINE void add(int64_t i, int64_t j, double *sums) const
    {
        const int64_t row = checked_row(block.rows, i);
        const double f = get(block.scores, i, j), weight = weight_at(block.function, row, j);
        const Exact::row_terms terms =
            row < 0 || weight == 0 ? Exact::row_terms{} : terms_at(i, row, j, f);
        if (block.kept_scores.values) set(block.kept_scores, i, j, f);
        set(block.scores, i, j, -weight / block.unit(j) * terms.dual);
        sums[0] += weight * terms.value;
    }

    GPU_COST
    {
        return {20 + (block.normalisers ? softmax_flops : loss_flops(block.function.loss)),
                2 * cell_bytes(block.scores) + cell_bytes(block.kept_scores)};
    }
};

struct AddProduct {
    RiskBlock block;
    phi_array product, gradient;

    GPU_INLINE void operator()(int64_t i, int64_t j) const
    {
        set_or_add(gradient, i, j, true, block.unit(j) * get(product, i, j));
    }

    GPU_COST
    {
        return {2 * int64_t(instruction_flops), 2 * cell_bytes(gradient) + cell_bytes(product)};
    }
};

struct Workspace {
    int64_t block_rows;
    phi_array cells, coefficients, product; /* for dense rows */
    phi_array scores, normalisers, totals;
};

/* Lay the arrays out from `memory`, which may be NULL to count. Returns their bytes. */
int64_t lay_out(const gpu_pass &pass, char *memory, Workspace *space)
{
    constexpr int64_t alignment = 64;
    const bool dense = pass.rows.x.layout != PHI_CSR;
    const int64_t width = pass.rows.x.columns + 1, k = pass.candidates, count = space->block_rows;
    int64_t used = 0;
    const auto take = [&](bool needed, phi_type type, int64_t rows, int64_t columns) {
        if (!needed) return phi_no_array();
        phi_array a = gpu_array(type, memory ? memory + used : nullptr, rows, columns);
        a.column_step = gpu_round_up(rows, line_multiple);
        used += gpu_round_up(a.column_step * columns * phi_type_bytes(type), alignment);
        return a;
    };
    const phi_type type = pass.arithmetic;
    space->cells = pass.rows.x.layout == PHI_ROW_MAJOR
                       ? phi_transposed(take(dense, type, width, count))
                       : take(dense, type, count, width);
    space->coefficients = take(dense, type, width, k);
    space->product = take(type == PHI_F32 && pass.gradient, type, width, k);
    space->scores = take(true, type, count, k);
    space->normalisers = take(pass.function.loss.form == PHI_FORM_SOFTMAX, PHI_F64,
                              count * int64_t(sizeof(Exact::softmax_row) / sizeof(double)), 1);
    space->totals = phi_transposed(take(true, PHI_F64, k, 1));
    return used;
}

phi_status take_workspace(phi_backend *backend, const gpu_pass &pass, Workspace *space)
{
    /* So many rows need no padding. */
    constexpr int64_t unit = 16;
    space->block_rows = unit;
    const int64_t least = lay_out(pass, nullptr, space);
    space->block_rows = 2 * unit;
    const int64_t unit_bytes = lay_out(pass, nullptr, space) - least;
    const int64_t spare = phi_max(gpu_scratch_budget(backend, GPU_SCRATCH_BLOCK) - least, 0);
    const int64_t most =
        pass.arithmetic == PHI_F32 ? phi_min(pass.rows.count, max_f32_rows) : pass.rows.count;
    space->block_rows = phi_min(unit * (1 + spare / unit_bytes), most);
    void *memory = nullptr;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_BLOCK, lay_out(pass, nullptr, space), &memory));
    lay_out(pass, static_cast<char *>(memory), space);
    return PHI_OK;
}

phi_status sum_weights(phi_backend *backend, const gpu_pass &pass, phi_array *totals)
{
    const phi_array all = *totals;
    if (pass.function.weight_step == 0) totals->columns = 1;
    const phi_array shape = gpu_array(PHI_F64, nullptr, pass.rows.count, totals->columns);
    PHI_TRY(pass.function.weights || pass.rows.list
                ? sum_columns(backend, WeightTerms{pass.rows, pass.function}, shape, false,
                              phi_transposed(*totals))
                : gpu_fill(backend, *totals, double(pass.rows.count)));
    *totals = phi_repeated(*totals, all);
    const phi_array weights = phi_row_range(pass.sums, pass.rows.x.columns + PHI_SUM_WEIGHT, 1);
    return gpu_combine(backend, weights, 1, weights, 1, *totals);
}

phi_status add_block(phi_backend *backend, const gpu_pass &pass, const Workspace &space,
                     const RiskBlock &block)
{
    const int64_t d = pass.rows.x.columns, count = block.rows.count;
    const phi_array cells = phi_row_range(space.cells, 0, count);
    const phi_array gradient = phi_row_range(pass.sums, 0, d + 1);
    if (cells.values) {
        PHI_TRY(gpu_gather_weighted(backend, &block.rows, nullptr, phi_no_array(), cells));
        PHI_TRY(gpu_gemm(backend, block.scores, 1, cells, space.coefficients, 0));
    } else {
        PHI_TRY(gpu_scores(backend, &block.rows, pass.coefficients, PHI_F64, block.scores));
    }
    if (block.normalisers) PHI_TRY(for_each_index(backend, count, Normalise{block}));
    PHI_TRY(sum_columns(backend, LossTerms{block}, block.scores, true,
                        phi_transposed(phi_row_range(pass.sums, d + PHI_SUM_LOSS, 1))));
    if (!pass.gradient) return PHI_OK;
    if (!cells.values) return gpu_adjoint(backend, &block.rows, block.scores, PHI_F64, gradient);
    if (pass.arithmetic == PHI_F64)
        return gpu_gemm(backend, gradient, 1, phi_transposed(cells), block.scores, 1);
    PHI_TRY(gpu_gemm(backend, space.product, 1, phi_transposed(cells), block.scores, 0));
    return for_each_cell(backend, gradient, AddProduct{block, space.product, gradient});
}

} // namespace

phi_status gpu_risk_by_blocks(phi_backend *backend, gpu_pass *pass)
{
    if (!pass->accumulate) PHI_TRY(gpu_fill(backend, pass->sums, 0));
    if (pass->rows.count == 0 || pass->candidates == 0) return PHI_OK;
    /* With a list, an adjoint by columns would need the scratch space that holds the factors. */
    if (pass->rows.list) pass->rows.index = nullptr;
    Workspace space = {};
    PHI_TRY(take_workspace(backend, *pass, &space));
    PHI_TRY(sum_weights(backend, *pass, &space.totals));
    if (space.cells.values)
        PHI_TRY(gpu_copy_on_device(backend, space.coefficients, pass->coefficients));
    for (int64_t first = 0; first < pass->rows.count; first += space.block_rows) {
        const int64_t count = phi_min(space.block_rows, pass->rows.count - first);
        const RiskBlock block = {phi_some_rows(pass->rows, first, count),
                                 pass->function,
                                 phi_row_range(space.scores, 0, count),
                                 phi_row_range(pass->scores, first, count),
                                 static_cast<Exact::softmax_row *>(space.normalisers.values),
                                 space.totals};
        PHI_TRY(add_block(backend, *pass, space, block));
    }
    return PHI_OK;
}
