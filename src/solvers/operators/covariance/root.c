/* A square root of the covariance. That of rows is made without squaring them: R' from the QR of
 * sqrt(p) Z, or for wide rows the transpose of sqrt(p) Z itself. */
#include "solvers/operators/covariance/covariance.h"

#include <float.h>
#include <math.h>

/* A square root keeps more digits of unequally scaled columns, so up to this size even few rows get
 * one. */
enum { LARGEST_WASTED_SQUARE = 256 };

/* out = sqrt(p) [1 Z Y] for the sweep's block, with Y centred. The column of ones comes first, so
 * that QR takes it out of the others; without an intercept it is left out. */
static phi_status weigh_block(phi_covariance *self, const phi_sweep *sweep, phi_array roots,
                              phi_array out)
{
    phi_context *context = self->context;
    const int64_t lead = out.columns - self->columns - self->targets;
    const phi_array targets = phi_column_range(out, lead + self->columns, self->targets);
    PHI_TRY(phi_block_shares(self, sweep, roots));
    PHI_RUN(context, map, PHI_MAP_ROOT, roots, roots, phi_no_array());
    PHI_RUN(context, fill, phi_column_range(out, 0, lead), 1);
    PHI_RUN(context, gather, &sweep->rows, phi_column_range(out, lead, self->columns));
    PHI_RUN(context, combine, targets, 1, phi_sweep_targets(sweep), -1,
            phi_repeated(self->target_means, targets));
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
static phi_status fold_in_ranks(phi_context *context, phi_array stack, phi_array own)
{
    const int64_t width = stack.columns;
    const phi_array top = phi_row_range(stack, 0, width),
                    below = phi_row_range(stack, width, width);
    if (context->group.ranks == 1) return PHI_OK;
    PHI_RUN(context, copy, own, top);
    PHI_RUN(context, fill, top, 0);
    for (int rank = 0; rank < context->group.ranks; rank++) {
        PHI_RUN(context, combine, below, rank == context->group.rank, own, 0, phi_no_array());
        PHI_TRY(phi_sum_ranks(context, below));
        PHI_TRY(fold_in(context, stack, width));
    }
    return phi_share(context, top);
}

static phi_status root_by_qr(phi_covariance *self, int64_t lead, const phi_root *root)
{
    phi_context *context = self->context;
    const int64_t d = self->columns, width = lead + d + self->targets;
    phi_sweep sweep = phi_covariance_sweep(self->problem, 2 * width);
    sweep.max_rows = phi_max(sweep.max_rows, width);
    phi_array stack, roots, own;
    PHI_TRY(phi_new_array(context, context->group.ranks > 1 ? width : 0, width, &own));
    PHI_TRY(phi_new_zeros(context, width + sweep.max_rows, width, &stack));
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &roots));
    if (context->backend.counting) return PHI_OK;
    PHI_TRY(phi_spend_passes(self->problem, 1));
    while (phi_sweep_next(&sweep)) {
        const int64_t count = sweep.rows.count;
        PHI_TRY(weigh_block(self, &sweep, phi_row_range(roots, 0, count),
                            phi_row_range(stack, width, count)));
        PHI_TRY(fold_in(context, stack, count));
    }
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    PHI_TRY(fold_in_ranks(context, stack, own));
    PHI_RUN(context, copy, root->factor, phi_transposed(phi_block(stack, lead, lead, d, d)));
    PHI_RUN(context, copy, root->targets, phi_block(stack, lead, lead + d, d, self->targets));
    return PHI_OK;
}

/* With fewer rows than columns, the weighted and centred rows are themselves the smaller root. */
static phi_status root_by_copy(phi_covariance *self, int64_t lead, const phi_root *root)
{
    phi_context *context = self->context;
    const int64_t d = self->columns, rows = root->targets.rows;
    phi_array all, roots, means;
    PHI_TRY(phi_new_array(context, rows, lead + d + self->targets, &all));
    PHI_TRY(phi_new_array(context, rows, 1, &roots));
    PHI_TRY(phi_new_array(context, 1, all.columns, &means));
    if (context->backend.counting) return PHI_OK;
    PHI_TRY(phi_spend_passes(self->problem, 1));
    phi_sweep sweep = phi_problem_sweep(self->problem);
    while (phi_sweep_next(&sweep))
        PHI_TRY(
            weigh_block(self, &sweep, phi_sweep_part(&sweep, roots), phi_sweep_part(&sweep, all)));
    PHI_TRY(phi_sweep_end(&sweep, phi_no_array()));
    if (lead > 0) {
        PHI_RUN(context, dots, means, all, phi_repeated(roots, all));
        PHI_RUN(context, gemm, all, -1, roots, means, 1);
    }
    PHI_RUN(context, copy, root->factor, phi_transposed(phi_column_range(all, lead, d)));
    PHI_RUN(context, copy, root->targets, phi_column_range(all, lead + d, self->targets));
    return PHI_OK;
}

/* With N the column norms and C = N V diag(values) V' N, the root is N V diag(sqrt(values)). */
static phi_status root_by_eigen(phi_covariance *self, const phi_root *root)
{
    phi_context *context = self->context;
    const int64_t d = self->columns;
    const phi_array factor = root->factor, norms = self->norms;
    const phi_array cross = phi_row_range(self->sums, 0, d);
    phi_array values;
    double *roots = NULL;
    PHI_TRY(phi_new_array(context, d, 1, &values));
    PHI_TRY(PHI_NEW_HOST(context, d, &roots));
    if (context->backend.counting) return PHI_OK;
    PHI_TRY(phi_covariance_form(self, PHI_F64, factor, cross));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factor, factor, phi_repeated(norms, factor));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factor, factor,
            phi_repeated(phi_transposed(norms), factor));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, cross, cross, phi_repeated(norms, cross));
    PHI_RUN(context, eigen, factor, values);
    PHI_TRY(phi_download(context, roots, values));
    const double noise = root->noise * root->noise * fmax(roots[d - 1], 1);
    for (int64_t j = 0; j < d; j++) roots[j] = roots[j] > noise ? sqrt(roots[j]) : 0;
    PHI_TRY(phi_upload(context, values, roots));
    PHI_RUN(context, gemm, root->targets, 1, phi_transposed(factor), cross, 0);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, root->targets, root->targets,
            phi_repeated(values, cross));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factor, factor,
            phi_repeated(phi_transposed(values), factor));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factor, factor, phi_repeated(norms, factor));
    return PHI_OK;
}

int64_t phi_root_size(const phi_problem *problem)
{
    const phi_data *data = problem->data;
    const bool copies = data->columns > LARGEST_WASTED_SQUARE && !problem->accumulator &&
                        problem->context->group.ranks == 1;
    return copies ? phi_min(data->total_rows, data->columns) : data->columns;
}

double phi_root_workspace(const phi_problem *problem)
{
    const int64_t d = problem->data->columns, size = phi_root_size(problem);
    const int64_t width = phi_min(d, 2 * size) + problem->outputs + 1;
    const phi_work works[] = {phi_algebra(PHI_OP_SVD, PHI_F64, d, size, 0),
                              phi_algebra(PHI_OP_QR, PHI_F64, 3 * width, width, 0),
                              phi_algebra(PHI_OP_EIGEN, PHI_F64, d, d, 0)};
    double most = 0;
    for (int i = 0; i < (problem->accumulator ? 3 : 2); i++)
        most = fmax(most, phi_price_of(problem->context, works[i]).workspace);
    return most;
}

phi_status phi_covariance_root(phi_covariance *self, phi_root *root)
{
    phi_context *context = self->context;
    const phi_problem *problem = self->problem;
    const int64_t d = self->columns, size = phi_root_size(problem);
    const int64_t lead = problem->options.intercept ? 1 : 0;
    PHI_TRY(phi_new_array(context, d, size, &root->factor));
    PHI_TRY(phi_new_array(context, size, self->targets, &root->targets));
    const phi_arena_block *mark = context->scratch.newest;
    if (problem->accumulator) {
        root->noise = sqrt(16 * DBL_EPSILON * (double)d);
        PHI_TRY(root_by_eigen(self, root));
    } else {
        root->noise = 4 * DBL_EPSILON * fmax((double)d, sqrt((double)problem->data->total_rows));
        PHI_TRY(size < d ? root_by_copy(self, lead, root) : root_by_qr(self, lead, root));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
