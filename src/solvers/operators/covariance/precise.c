/* Residuals and their gradient to more digits than float64, from float64 operations alone.
 *
 * On ill-conditioned columns both are small differences of large sums. Each factor is split into a
 * coarse part, on a grid so wide that products of coarse parts and all their sums are exact, and a
 * remainder, whose products are some 2^20 times smaller, and so is their rounding. */
#include "solvers/operators/covariance/covariance.h"

/* Adding and then subtracting this many times a bound rounds to about 2^-23 of that bound. */
static const double SPLITTER = 0x1p30;

typedef struct split {
    phi_array whole, coarse, rest;
} split;

typedef struct workspace {
    phi_context *context;
    split rows;         /* count x (d + 1): [Z 1] */
    split coefficients; /* (d + 1) x k */
    split residuals;    /* count x k */
    phi_array norms;    /* 1 x (d + 1): of the block's columns */
    phi_array sizes;    /* 1 x k */
    phi_array shares, products;
} workspace;

static phi_status new_split(phi_context *context, int64_t rows, int64_t columns, split *parts)
{
    PHI_TRY(phi_new_array(context, rows, columns, &parts->whole));
    PHI_TRY(phi_new_array(context, rows, columns, &parts->coarse));
    return phi_new_array(context, rows, columns, &parts->rest);
}

static split first_rows(split parts, int64_t count)
{
    return (split){phi_row_range(parts.whole, 0, count), phi_row_range(parts.coarse, 0, count),
                   phi_row_range(parts.rest, 0, count)};
}

/* `bounds` may be parts.rest. */
static phi_status divide(phi_context *context, split parts, phi_array bounds)
{
    bounds = phi_repeated(bounds, parts.whole);
    PHI_RUN(context, combine, parts.coarse, 1, parts.whole, SPLITTER, bounds);
    PHI_RUN(context, combine, parts.coarse, 1, parts.coarse, -SPLITTER, bounds);
    PHI_RUN(context, combine, parts.rest, 1, parts.whole, -1, parts.coarse);
    return PHI_OK;
}

static phi_status column_norms(phi_context *context, phi_array array, phi_array norms)
{
    PHI_RUN(context, dots, norms, array, array);
    PHI_RUN(context, map, PHI_MAP_ROOT, norms, norms, phi_no_array());
    return PHI_OK;
}

/* A coefficient's grid is such that its product with its column falls on one grid for all. */
static phi_status divide_coefficients(const workspace *work)
{
    const split parts = work->coefficients;
    const phi_array norms = phi_repeated(phi_transposed(work->norms), parts.whole);
    PHI_RUN(work->context, map, PHI_MAP_PRODUCT, parts.rest, parts.whole, norms);
    PHI_TRY(column_norms(work->context, parts.rest, work->sizes));
    PHI_RUN(work->context, map, PHI_MAP_QUOTIENT, parts.rest,
            phi_repeated(work->sizes, parts.whole), norms);
    return divide(work->context, parts, parts.rest);
}

/* out += sign (a b - a.coarse b.coarse). */
static phi_status add_remainder(phi_context *context, phi_array out, double sign, split a, split b)
{
    PHI_RUN(context, gemm, out, sign, a.rest, b.coarse, 1);
    PHI_RUN(context, gemm, out, sign, a.whole, b.rest, 1);
    return PHI_OK;
}

static phi_status block_residuals(const workspace *work, const phi_sweep *sweep, split rows,
                                  phi_array out)
{
    phi_context *context = work->context;
    const int64_t columns = rows.whole.columns - 1;
    PHI_RUN(context, gather, &sweep->rows, phi_column_range(rows.whole, 0, columns));
    PHI_RUN(context, fill, phi_column(rows.whole, columns), 1);
    PHI_TRY(column_norms(context, rows.whole, work->norms));
    PHI_TRY(divide(context, rows, work->norms));
    PHI_TRY(divide_coefficients(work));
    PHI_RUN(context, gemm, out, 1, rows.coarse, work->coefficients.coarse, 0);
    PHI_RUN(context, combine, out, 1, phi_sweep_targets(sweep), -1, out);
    return add_remainder(context, out, -1, rows, work->coefficients);
}

static phi_status add_block(phi_covariance *self, const workspace *work, const phi_sweep *sweep)
{
    phi_context *context = work->context;
    const int64_t count = sweep->rows.count;
    const split rows = first_rows(work->rows, count), weighted = first_rows(work->residuals, count);
    const split columns = {phi_transposed(rows.whole), phi_transposed(rows.coarse),
                           phi_transposed(rows.rest)};
    const phi_array shares = phi_row_range(work->shares, 0, count), residuals = weighted.rest;
    const phi_array products = phi_row_range(self->sums, 0, self->columns + 1);
    const phi_array risks = phi_row_range(self->sums, self->columns + PHI_SUM_LOSS, 1);
    PHI_TRY(block_residuals(work, sweep, rows, residuals));
    PHI_TRY(phi_block_shares(self, sweep, shares));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, weighted.whole, residuals,
            phi_repeated(shares, residuals));
    PHI_RUN(context, dots, work->sizes, weighted.whole, residuals);
    PHI_RUN(context, combine, risks, 1, risks, 1, work->sizes);
    PHI_TRY(column_norms(context, weighted.whole, work->sizes));
    PHI_TRY(divide(context, weighted, work->sizes));
    PHI_RUN(context, gemm, work->products, 1, columns.coarse, weighted.coarse, 0);
    PHI_TRY(add_remainder(context, work->products, 1, columns, weighted));
    PHI_RUN(context, combine, products, 1, products, 1, work->products);
    return PHI_OK;
}

static phi_status sum_blocks(phi_covariance *self, const workspace *work, phi_sweep *sweep,
                             phi_array iterate)
{
    PHI_TRY(phi_spend_passes(self->problem, 1));
    PHI_RUN(self->context, copy, work->coefficients.whole, iterate);
    PHI_RUN(self->context, fill, self->sums, 0);
    while (phi_sweep_next(sweep)) PHI_TRY(add_block(self, work, sweep));
    return phi_sweep_end(sweep, self->sums);
}

phi_status phi_covariance_sum_precisely(phi_covariance *self, phi_array iterate)
{
    phi_context *context = self->context;
    const phi_arena_block *mark = context->scratch.newest;
    const int64_t width = self->columns + 1, k = self->targets;
    workspace work = {.context = context, .sizes = self->scalars};
    PHI_TRY(new_split(context, width, k, &work.coefficients));
    PHI_TRY(phi_new_array(context, width, k, &work.products));
    PHI_TRY(phi_new_array(context, 1, width, &work.norms));
    phi_sweep sweep = phi_covariance_sweep(self->problem, 3 * (width + k) + 1);
    PHI_TRY(new_split(context, sweep.max_rows, width, &work.rows));
    PHI_TRY(new_split(context, sweep.max_rows, k, &work.residuals));
    PHI_TRY(phi_new_array(context, sweep.max_rows, 1, &work.shares));
    if (!context->backend.counting) PHI_TRY(sum_blocks(self, &work, &sweep, iterate));
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}
