/* A square root of the rows' covariance, made without squaring them. */
#include "solvers/methods/ridge/ridge.h"

#include <float.h>
#include <math.h>

/* A square root keeps more digits of unequally scaled columns, so up to this size even few rows get
 * one. */
enum { LARGEST_WASTED_SQUARE = 256 };

/* out = sqrt(p) [1 Z Y] for the sweep's block, with Y centred. The column of ones comes first, so
 * that QR takes it out of the others; without an intercept it is left out. */
static phi_status weigh_block(phi_ridge *ridge, const phi_sweep *sweep, phi_array roots,
                              phi_array out)
{
    phi_context *context = ridge->context;
    const int64_t lead = out.columns - ridge->columns - ridge->targets;
    const phi_array targets = phi_column_range(out, lead + ridge->columns, ridge->targets);
    PHI_TRY(phi_ridge_block_shares(ridge, sweep, roots));
    PHI_RUN(context, map, PHI_MAP_ROOT, roots, roots, phi_no_array());
    PHI_RUN(context, fill, phi_column_range(out, 0, lead), 1);
    PHI_RUN(context, gather, &sweep->rows, phi_column_range(out, lead, ridge->columns));
    PHI_RUN(context, combine, targets, 1, phi_sweep_targets(sweep), -1,
            phi_repeated(ridge->target_means, targets));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, out, out, phi_repeated(roots, out));
    return PHI_OK;
}

/* The stack is a square R above `count` new rows; fold them into it. */
static phi_status fold_in(phi_context *context, phi_array stack, int64_t count)
{
    const phi_array top = phi_row_range(stack, 0, stack.columns);
    PHI_RUN(context, qr, phi_row_range(stack, 0, stack.columns + count));
    PHI_RUN(context, fill_upper, phi_transposed(top), false);
    return PHI_OK;
}

/* Every rank folds in each rank's R in turn, so only squares of the width travel. */
static phi_status fold_in_ranks(phi_context *context, phi_array stack)
{
    const int64_t width = stack.columns;
    const phi_array top = phi_row_range(stack, 0, width),
                    below = phi_row_range(stack, width, width);
    if (context->group.ranks == 1) return PHI_OK;
    phi_array own;
    PHI_TRY(phi_new_copy(context, top, &own));
    PHI_RUN(context, fill, top, 0);
    for (int rank = 0; rank < context->group.ranks; rank++) {
        PHI_RUN(context, combine, below, rank == context->group.rank, own, 0, phi_no_array());
        PHI_TRY(phi_sum_ranks(context, below));
        PHI_TRY(fold_in(context, stack, width));
    }
    return phi_share(context, top);
}

static phi_status root_by_qr(phi_ridge *ridge, int64_t lead, const phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    const int64_t d = ridge->columns, width = lead + d + ridge->targets;
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    sweep.max_rows = phi_max(phi_ridge_block_rows(ridge, 2 * width), width);
    phi_array stack, roots;
    PHI_TRY(phi_new_zeros(context, width + sweep.max_rows, width, &stack));
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &roots));
    while (phi_sweep_next(&sweep)) {
        const int64_t count = sweep.rows.count;
        PHI_TRY(weigh_block(ridge, &sweep, phi_row_range(roots, 0, count),
                            phi_row_range(stack, width, count)));
        PHI_TRY(fold_in(context, stack, count));
    }
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    PHI_TRY(fold_in_ranks(context, stack));
    PHI_RUN(context, copy, root->factor, phi_transposed(phi_block(stack, lead, lead, d, d)));
    PHI_RUN(context, copy, root->targets, phi_block(stack, lead, lead + d, d, ridge->targets));
    return PHI_OK;
}

/* With fewer rows than columns, the weighted and centred rows are themselves the smaller root. */
static phi_status root_by_copy(phi_ridge *ridge, int64_t lead, const phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    const int64_t d = ridge->columns, rows = root->targets.rows;
    phi_array all, roots, means;
    PHI_TRY(phi_new_array(context, rows, lead + d + ridge->targets, &all));
    PHI_TRY(phi_new_array(context, rows, 1, &roots));
    PHI_TRY(phi_new_array(context, 1, all.columns, &means));
    phi_sweep sweep = phi_problem_sweep(ridge->problem);
    while (phi_sweep_next(&sweep))
        PHI_TRY(
            weigh_block(ridge, &sweep, phi_sweep_part(&sweep, roots), phi_sweep_part(&sweep, all)));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    if (lead > 0) {
        PHI_RUN(context, dots, means, all, phi_repeated(roots, all));
        PHI_RUN(context, gemm, all, -1, roots, means, 1);
    }
    PHI_RUN(context, copy, root->factor, phi_transposed(phi_column_range(all, lead, d)));
    PHI_RUN(context, copy, root->targets, phi_column_range(all, lead + d, ridge->targets));
    return PHI_OK;
}

static bool rows_are_the_root(const phi_ridge *ridge)
{
    return ridge->problem->data->total_rows < ridge->columns &&
           ridge->columns > LARGEST_WASTED_SQUARE && ridge->context->group.ranks == 1;
}

double phi_ridge_root_bytes(const phi_ridge *ridge)
{
    const double width = (double)(ridge->columns + ridge->targets), copies = 8;
    return 8 * copies * width *
           (rows_are_the_root(ridge) ? (double)ridge->problem->data->total_rows : width);
}

phi_status phi_ridge_root_of_rows(phi_ridge *ridge, phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    const int64_t d = ridge->columns, rows = ridge->problem->data->total_rows;
    const int64_t lead = ridge->problem->options.intercept ? 1 : 0;
    const bool wide = rows_are_the_root(ridge);
    const int64_t size = wide ? rows : d;
    PHI_TRY(phi_require_memory(context, phi_ridge_root_bytes(ridge),
                               "ridge on ill-conditioned columns, or with no penalty,",
                               "try a larger penalty, or the solver cg"));
    root->noise = 4 * DBL_EPSILON * fmax((double)d, sqrt((double)rows));
    PHI_TRY(phi_new_array(context, d, size, &root->factor));
    PHI_TRY(phi_new_array(context, size, ridge->targets, &root->targets));
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(wide ? root_by_copy(ridge, lead, root) : root_by_qr(ridge, lead, root));
    phi_arena_rewind(&context->scratch, mark);
    ridge->passes++;
    return PHI_OK;
}
