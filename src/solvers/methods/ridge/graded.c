/* Ridge on columns whose scales are too far apart for one singular value decomposition. QR does not
 * mind their scales, but needs a square root. Wide rows get one in an orthonormal basis that keeps
 * the largest columns as they are, and rotates only the rest. */
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/eigenvalues.h"

#include <math.h>
#include <stdlib.h>

typedef struct graded_system {
    phi_ridge *ridge;
    phi_array basis;       /* d x m */
    phi_ridge_root root;   /* m x m, in that basis */
    phi_array norms;       /* m x 1: what each row of that root is rounded beside */
    phi_array coordinates; /* m x k */
    phi_array *lowers;     /* host: each target's triangular factor, shared at equal mu */
} graded_system;

typedef struct sized_column {
    double size; /* first, so that these sort as doubles */
    int64_t column;
} sized_column;

/* By ascending norm. */
static phi_status sort_columns(phi_context *context, phi_array factor, sized_column **sorted)
{
    phi_array squares;
    double *sizes = NULL;
    PHI_TRY(phi_new_array(context, 1, factor.rows, &squares));
    PHI_TRY(PHI_NEW_HOST(context, factor.rows, &sizes));
    PHI_TRY(PHI_NEW_HOST(context, factor.rows, sorted));
    PHI_RUN(context, dots, squares, phi_transposed(factor), phi_transposed(factor));
    PHI_TRY(phi_download(context, sizes, squares));
    PHI_TRY(phi_share_host(context, sizes, factor.rows * (int64_t)sizeof *sizes));
    for (int64_t j = 0; j < factor.rows; j++) (*sorted)[j] = (sized_column){sizes[j], j};
    qsort(*sorted, (size_t)factor.rows, sizeof **sorted, phi_compare_doubles);
    return PHI_OK;
}

/* out = a basis of the columns that are 1 in `mask`, and exactly 0 at the others. */
static phi_status span_rest(phi_context *context, phi_array factor, phi_array mask, phi_array out,
                            double *norm)
{
    phi_singular_parts parts;
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, factor, phi_repeated(mask, out));
    PHI_TRY(phi_ridge_decompose(context, out, phi_no_array(), &parts));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, parts.left, phi_repeated(mask, out));
    *norm = parts.host_values[0] > 0 ? parts.host_values[0] : 1;
    return PHI_OK;
}

/* Its first `kept` vectors are the largest columns themselves. */
static phi_status fill_basis(const graded_system *system, phi_array factor, int64_t kept)
{
    phi_context *context = system->ridge->context;
    const int64_t d = factor.rows, rest = system->basis.columns - kept;
    sized_column *sorted = NULL;
    phi_array norms, mask;
    PHI_TRY(sort_columns(context, factor, &sorted));
    PHI_TRY(phi_ridge_column_norms(system->ridge, &norms));
    PHI_TRY(phi_new_array(context, d, 1, &mask));
    PHI_RUN(context, fill, mask, 1);
    for (int64_t i = 0; i < kept; i++) {
        const int64_t j = sorted[d - 1 - i].column;
        PHI_RUN(context, fill, phi_block(system->basis, j, i, 1, 1), 1);
        PHI_RUN(context, fill, phi_row_range(mask, j, 1), 0);
    }
    PHI_RUN(context, gemm, system->norms, 1, phi_transposed(system->basis), norms, 0);
    if (rest == 0) return PHI_OK;
    double norm = 1;
    PHI_TRY(span_rest(context, factor, mask, phi_column_range(system->basis, kept, rest), &norm));
    PHI_RUN(context, fill, phi_row_range(system->norms, kept, rest), norm);
    return PHI_OK;
}

static phi_status make_square(graded_system *system, const phi_ridge_root *root)
{
    phi_context *context = system->ridge->context;
    const int64_t d = root->factor.rows, n = root->factor.columns, size = phi_min(d, 2 * n);
    const double squares = 8; /* the root, its singular vectors, a factor, and the stack for QR */
    const double rotating = size < d ? 3 * (double)d * (double)n : 0;
    const double cells =
        (double)d * (double)size + fmax(rotating, squares * (double)size * (double)size);
    PHI_TRY(phi_require_memory(context, sizeof(double) * cells,
                               "ridge on columns of such different scales",
                               "standardise them, or try a larger --memory"));
    PHI_TRY(phi_new_zeros(context, d, size, &system->basis));
    PHI_TRY(phi_new_array(context, size, 1, &system->norms));
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(fill_basis(system, root->factor, size == d ? d : n));
    phi_arena_rewind(&context->scratch, mark);
    system->root.noise = root->noise;
    PHI_TRY(phi_new_zeros(context, size, size, &system->root.factor));
    PHI_TRY(phi_new_zeros(context, size, root->targets.columns, &system->root.targets));
    PHI_RUN(context, gemm, phi_column_range(system->root.factor, 0, n), 1,
            phi_transposed(system->basis), root->factor, 0);
    PHI_RUN(context, copy, phi_row_range(system->root.targets, 0, n), root->targets);
    return PHI_OK;
}

/* Factorise at the mu of target `first`, and solve for every target that has the same. */
static phi_status solve_at_mu(const graded_system *system, const phi_singular_parts *scaled,
                              int64_t first)
{
    phi_context *context = system->ridge->context;
    const phi_report *reports = system->ridge->model->reports;
    phi_ridge_root root = system->root;
    PHI_TRY(phi_new_copy(context, system->root.factor, &root.factor));
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(phi_new_copy(context, system->root.targets, &root.targets));
    PHI_TRY(phi_ridge_add_penalty(system->ridge, reports[first].mu, scaled, &root));
    PHI_RUN(context, solve_triangular, root.factor, true, root.targets);
    for (int64_t k = first; k < system->ridge->targets; k++) {
        if (reports[k].mu != reports[first].mu) continue;
        system->lowers[k] = root.factor;
        PHI_RUN(context, copy, phi_column(system->coordinates, k), phi_column(root.targets, k));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const graded_system *system = state;
    phi_context *context = system->ridge->context;
    PHI_RUN(context, gemm, system->coordinates, 1, phi_transposed(system->basis), in, 0);
    for (int64_t k = 0; k < in.columns; k++) {
        const phi_array column = phi_column(system->coordinates, k);
        PHI_RUN(context, solve_triangular, system->lowers[k], false, column);
        PHI_RUN(context, solve_triangular, system->lowers[k], true, column);
    }
    PHI_RUN(context, gemm, out, 1, system->basis, system->coordinates, 0);
    return PHI_OK;
}

phi_status phi_ridge_by_graded_root(phi_ridge *ridge, const phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    graded_system system = {.ridge = ridge};
    phi_singular_parts scaled;
    ridge->solver = PHI_SOLVER_QR;
    PHI_TRY(make_square(&system, root));
    PHI_TRY(phi_ridge_rank_at(context, &system.root, system.norms, &scaled));
    PHI_TRY(phi_new_array(context, system.basis.columns, ridge->targets, &system.coordinates));
    PHI_TRY(PHI_NEW_HOST(context, ridge->targets, &system.lowers));
    for (int64_t k = 0; k < ridge->targets; k++)
        if (!system.lowers[k].values) PHI_TRY(solve_at_mu(&system, &scaled, k));
    PHI_RUN(context, gemm, phi_ridge_slopes(ridge), 1, system.basis, system.coordinates, 0);
    return phi_ridge_refine(ridge, (phi_linear_map){apply_inverse, &system});
}
