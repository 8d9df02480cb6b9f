/* Choosing the kernels of a pass over rows, and their scratch space. */
#include "kernels/pass.h"

enum {
    /* With more vectors, a product with dense rows is bound by arithmetic, and cuBLAS is faster. */
    MAX_FUSED_COLUMNS = 8,
    /* A row list reads the whole CSC copy, so it uses that only if it has at least 1 in so many
     * rows. */
    MAX_LIST_SPARSITY = 64
};

phi_status gpu_take_slices(phi_backend *backend, gpu_pass *pass, int64_t wanted)
{
    pass->slices = wanted;
    if (pass->kind == GPU_PASS_SCORES) return PHI_OK;
    pass->slices = gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, gpu_slice_bytes(pass), wanted);
    void *partials = NULL;
    PHI_TRY(gpu_scratch_bytes(backend, GPU_SCRATCH_PARTIALS, pass->slices * gpu_slice_bytes(pass),
                              &partials));
    pass->partials = partials;
    return PHI_OK;
}

static phi_status compute_offsets(phi_backend *backend, gpu_pass *pass)
{
    const bool has_remainder = pass->rows.x.layout == PHI_CSR || pass->arithmetic == PHI_F32;
    if (!pass->rows.shift || !has_remainder || !pass->coefficients.values) return PHI_OK;
    phi_array offsets;
    PHI_TRY(
        gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, pass->candidates, 1, &offsets));
    PHI_TRY(gpu_pass_offsets(backend, pass, offsets));
    pass->offsets = offsets.values;
    return PHI_OK;
}

static phi_status run_by_rows(phi_backend *backend, gpu_pass *pass)
{
    if (pass->rows.x.layout == PHI_CSR)
        PHI_TRY(gpu_pass_sparse(backend, pass));
    else if (gpu_suits_registers(pass))
        PHI_TRY(gpu_pass_in_registers(backend, pass));
    else
        PHI_TRY(gpu_pass_in_tiles(backend, pass));
    return pass->kind == GPU_PASS_SCORES ? PHI_OK : gpu_finish_pass(backend, pass);
}

/* ---- Wide CSR rows: the factors row by row, then the sums column by column */

/* The scratch space, in 8-byte values: factor_count for each candidate, and link_count once. */
static int64_t factor_count(const gpu_pass *pass)
{
    return (pass->kind == GPU_PASS_RISK ? pass->rows.count : 0) +
           (pass->rows.list ? pass->rows.x.rows : 0);
}

static int64_t link_count(const gpu_pass *pass)
{
    return pass->rows.list ? pass->rows.x.rows + pass->rows.count : 0;
}

/* How many candidates can go by columns at once; 0 if the pass should not. */
static int64_t candidates_by_columns(const phi_backend *backend, const gpu_pass *pass)
{
    const phi_rows *rows = &pass->rows;
    if (rows->x.layout != PHI_CSR || !rows->index || !pass->gradient) return 0;
    if (rows->list &&
        (pass->kind == GPU_PASS_MOMENTS || rows->count < rows->x.rows / MAX_LIST_SPARSITY))
        return 0;
    if (factor_count(pass) == 0) return pass->candidates;
    const int64_t workspace =
        gpu_scratch_share(backend, GPU_SCRATCH_BLOCK) / (int64_t)sizeof(double);
    return gpu_clamp((workspace - link_count(pass)) / factor_count(pass), 0, pass->candidates);
}

/* Every column may need the sums over all slices, so many slices are first reduced to one. */
static phi_status merge_slices(phi_backend *backend, gpu_pass *pass)
{
    if (pass->slices <= GPU_WARP) return PHI_OK;
    phi_array merged;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_VECTORS, PHI_F64, PHI_EXTRA_SUMS,
                              pass->candidates, &merged));
    PHI_TRY(gpu_sum_slices(backend, pass->partials, pass->slices, false, merged));
    pass->partials = merged.values;
    pass->slices = 1;
    pass->offsets = NULL;
    return PHI_OK;
}

/* Turn a pass over a list into one over all the rows, most of which have the factor 0. */
static phi_status expand_list(phi_backend *backend, gpu_pass *pass, int64_t *links)
{
    const phi_array by_row =
        gpu_array(PHI_F64, links + link_count(pass), pass->rows.x.rows, pass->candidates);
    PHI_TRY(gpu_collect_by_row(backend, pass, links, by_row));
    pass->factors = by_row;
    pass->rows.list = NULL;
    pass->rows.first = 0;
    pass->rows.count = by_row.rows;
    return PHI_OK;
}

static phi_status run_by_columns(phi_backend *backend, gpu_pass *pass)
{
    pass->width = 0;
    if (pass->kind == GPU_PASS_MOMENTS) return gpu_finish_by_columns(backend, pass);
    phi_array workspace;
    PHI_TRY(gpu_scratch_array(backend, GPU_SCRATCH_BLOCK, PHI_I64,
                              link_count(pass) + pass->candidates * factor_count(pass), 1,
                              &workspace));
    int64_t *unused = workspace.values;
    if (pass->kind == GPU_PASS_RISK) {
        pass->factors = gpu_array(PHI_F64, unused, pass->rows.count, pass->candidates);
        unused += pass->rows.count * pass->candidates;
    }
    PHI_TRY(gpu_pass_sparse(backend, pass));
    PHI_TRY(merge_slices(backend, pass));
    if (pass->rows.list) PHI_TRY(expand_list(backend, pass, unused));
    return gpu_finish_by_columns(backend, pass);
}

/* ---- Candidates, in as few groups as scratch space allows */

static gpu_pass some_candidates(gpu_pass pass, int64_t first, int64_t count)
{
    pass.candidates = count;
    pass.coefficients = phi_column_range(pass.coefficients, first, count);
    pass.scores = phi_column_range(pass.scores, first, count);
    pass.factors = phi_column_range(pass.factors, first, count);
    pass.sums = phi_column_range(pass.sums, first, count);
    if (pass.function.targets) pass.function.targets += first * pass.function.target_step;
    if (pass.function.weights) pass.function.weights += first * pass.function.weight_step;
    if (pass.function.multipliers)
        pass.function.multipliers += first * pass.function.multiplier_step;
    if (pass.function.positives) pass.function.positives += first;
    return pass;
}

/* The most candidates that leave space for a slice for each multiprocessor. Moments are not
 * split. */
static int64_t candidates_by_rows(const phi_backend *backend, const gpu_pass *pass)
{
    if (pass->kind == GPU_PASS_MOMENTS || pass->kind == GPU_PASS_SCORES) return pass->candidates;
    const int64_t bytes = gpu_slice_bytes(pass) / pass->candidates;
    return gpu_scratch_fit(backend, GPU_SCRATCH_PARTIALS, bytes * gpu_of(backend)->multiprocessors,
                           pass->candidates);
}

static phi_status run(phi_backend *backend, gpu_pass *pass)
{
    if (pass->rows.count == 0 || pass->candidates == 0)
        return pass->accumulate ? PHI_OK : gpu_fill(backend, pass->sums, 0);
    pass->width = pass->gradient ? pass->rows.x.columns : 0;
    const int64_t by_columns = candidates_by_columns(backend, pass);
    const int64_t most = by_columns > 0 ? by_columns : candidates_by_rows(backend, pass);
    for (int64_t first = 0; first < pass->candidates; first += most) {
        gpu_pass group = some_candidates(*pass, first, phi_min(most, pass->candidates - first));
        PHI_TRY(compute_offsets(backend, &group));
        PHI_TRY(by_columns > 0 ? run_by_columns(backend, &group) : run_by_rows(backend, &group));
    }
    return PHI_OK;
}

/* ---- Operations */

/* Float32 arithmetic is for dense float32 cells only. It would not speed up float64 cells, and CSR
 * cells are not shifted, so their sums would cancel. */
static phi_type arithmetic_for(const phi_rows *rows, phi_type wanted)
{
    return rows->x.layout != PHI_CSR && rows->x.type == PHI_F32 ? wanted : PHI_F64;
}

phi_status gpu_risk(phi_backend *backend, const phi_rows *rows, const phi_row_function *function,
                    phi_array coefficients, phi_type arithmetic, bool gradient, bool accumulate,
                    phi_array sums, phi_array scores)
{
    gpu_pass pass = {.kind = GPU_PASS_RISK,
                     .arithmetic = arithmetic_for(rows, arithmetic),
                     .rows = *rows,
                     .function = *function,
                     .candidates = coefficients.columns,
                     .coefficients = coefficients,
                     .scores = scores,
                     .sums = sums,
                     .gradient = gradient,
                     .accumulate = accumulate};
    const bool dense = rows->x.layout != PHI_CSR;
    if (function->loss.form != PHI_FORM_SOFTMAX && !(dense && pass.candidates > MAX_FUSED_COLUMNS))
        return run(backend, &pass);
    if (dense) pass.arithmetic = arithmetic;
    return gpu_risk_by_blocks(backend, &pass);
}

phi_status gpu_scores(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                      phi_type arithmetic, phi_array out)
{
    if (rows->x.layout != PHI_CSR && out.columns > MAX_FUSED_COLUMNS)
        return gpu_scores_by_gemm(backend, rows, coefficients, arithmetic, out);
    gpu_pass pass = {.kind = GPU_PASS_SCORES,
                     .arithmetic = arithmetic_for(rows, arithmetic),
                     .rows = *rows,
                     .candidates = out.columns,
                     .coefficients = coefficients,
                     .scores = out};
    return run(backend, &pass);
}

phi_status gpu_adjoint(phi_backend *backend, const phi_rows *rows, phi_array factors,
                       phi_type arithmetic, phi_array out)
{
    if (rows->x.layout != PHI_CSR && out.columns > MAX_FUSED_COLUMNS)
        return gpu_adjoint_by_gemm(backend, rows, factors, arithmetic, out);
    gpu_pass pass = {.kind = GPU_PASS_ADJOINT,
                     .arithmetic = arithmetic_for(rows, arithmetic),
                     .rows = *rows,
                     .candidates = out.columns,
                     .factors = factors,
                     .sums = out,
                     .gradient = true,
                     .accumulate = true};
    return run(backend, &pass);
}

phi_status gpu_moments(phi_backend *backend, const phi_rows *rows, const double *weights,
                       phi_array out)
{
    if (rows->x.layout != PHI_CSR) return gpu_dense_moments(backend, rows, weights, out);
    gpu_pass pass = {.kind = GPU_PASS_MOMENTS,
                     .arithmetic = PHI_F64,
                     .rows = *rows,
                     .function = {.weights = weights},
                     .candidates = PHI_MOMENTS,
                     .sums = out,
                     .gradient = true,
                     .accumulate = true};
    return run(backend, &pass);
}
