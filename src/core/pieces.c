/* Recursive blocked forms of the operations. Each splits its longest dimension in two until a piece
 * takes less than PHI_PIECE_SECONDS. */
#include "core/pieces.h"

#include "core/error.h"

/* Sides are cut at multiples of this, which keeps the pieces aligned. */
enum { SIDE_UNIT = 32 };

static const phi_backend_ops *whole(const phi_backend *backend)
{
    return ((const phi_piecewise_ops *)backend->ops)->whole;
}

static double seconds_for(const phi_backend *backend, phi_type type, double flops)
{
    return flops / (type == PHI_F32 ? backend->traits.f32_flops : backend->traits.f64_flops);
}

static double cells_of(phi_array a)
{
    return (double)a.rows * (double)a.columns;
}

/* Where to cut a side; 0 if the work is one piece. */
static int64_t cut_of(double seconds, int64_t side)
{
    return seconds > PHI_PIECE_SECONDS ? side / 2 / SIDE_UNIT * SIDE_UNIT : 0;
}

static phi_array rows_from(phi_array a, int64_t first)
{
    return phi_row_range(a, first, a.rows - first);
}

static phi_array columns_from(phi_array a, int64_t first)
{
    return phi_column_range(a, first, a.columns - first);
}

/* A lower triangle in three blocks. */
typedef struct quarters {
    phi_array first, below, last;
} quarters;

static quarters quarters_of(phi_array a, int64_t cut)
{
    const int64_t rest = a.rows - cut;
    return (quarters){phi_block(a, 0, 0, cut, cut), phi_block(a, cut, 0, rest, cut),
                      phi_block(a, cut, cut, rest, rest)};
}

static phi_status gemm(phi_backend *backend, phi_array out, double alpha, phi_array a, phi_array b,
                       double beta)
{
    const double seconds = seconds_for(backend, out.type, 2 * cells_of(out) * (double)a.columns);
    const int64_t longest = phi_max(a.columns, phi_max(out.rows, out.columns));
    const int64_t cut = cut_of(seconds, longest);
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return whole(backend)->gemm(backend, out, alpha, a, b, beta);
    }
    if (longest == a.columns) {
        PHI_TRY(
            gemm(backend, out, alpha, phi_column_range(a, 0, cut), phi_row_range(b, 0, cut), beta));
        return gemm(backend, out, alpha, columns_from(a, cut), rows_from(b, cut), 1);
    }
    if (longest == out.rows) {
        PHI_TRY(
            gemm(backend, phi_row_range(out, 0, cut), alpha, phi_row_range(a, 0, cut), b, beta));
        return gemm(backend, rows_from(out, cut), alpha, rows_from(a, cut), b, beta);
    }
    PHI_TRY(
        gemm(backend, phi_column_range(out, 0, cut), alpha, a, phi_column_range(b, 0, cut), beta));
    return gemm(backend, columns_from(out, cut), alpha, a, columns_from(b, cut), beta);
}

static phi_status syrk(phi_backend *backend, phi_array out, double alpha, phi_array a, double beta)
{
    const double seconds = seconds_for(backend, out.type, cells_of(out) * (double)a.columns);
    const int64_t cut = cut_of(seconds, phi_max(a.rows, a.columns));
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return whole(backend)->syrk(backend, out, alpha, a, beta);
    }
    if (a.columns >= a.rows) {
        PHI_TRY(syrk(backend, out, alpha, phi_column_range(a, 0, cut), beta));
        return syrk(backend, out, alpha, columns_from(a, cut), 1);
    }
    const quarters of_out = quarters_of(out, cut);
    const phi_array top = phi_row_range(a, 0, cut), bottom = rows_from(a, cut);
    PHI_TRY(syrk(backend, of_out.first, alpha, top, beta));
    PHI_TRY(gemm(backend, of_out.below, alpha, bottom, phi_transposed(top), beta));
    return syrk(backend, of_out.last, alpha, bottom, beta);
}

static phi_status symm(phi_backend *backend, phi_array out, double alpha, phi_array symmetric,
                       phi_array b, double beta)
{
    const double seconds = seconds_for(backend, out.type, 2 * cells_of(out) * (double)out.rows);
    const int64_t cut = cut_of(seconds, out.rows);
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return whole(backend)->symm(backend, out, alpha, symmetric, b, beta);
    }
    const quarters s = quarters_of(symmetric, cut);
    const phi_array top = phi_row_range(out, 0, cut), bottom = rows_from(out, cut);
    PHI_TRY(symm(backend, top, alpha, s.first, phi_row_range(b, 0, cut), beta));
    PHI_TRY(gemm(backend, top, alpha, phi_transposed(s.below), rows_from(b, cut), 1));
    PHI_TRY(symm(backend, bottom, alpha, s.last, rows_from(b, cut), beta));
    return gemm(backend, bottom, alpha, s.below, phi_row_range(b, 0, cut), 1);
}

static phi_status solve_triangular(phi_backend *backend, phi_array lower, bool transposed,
                                   phi_array b)
{
    const double seconds = seconds_for(backend, b.type, cells_of(b) * (double)b.rows);
    const int64_t cut = cut_of(seconds, phi_max(b.rows, b.columns));
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return whole(backend)->solve_triangular(backend, lower, transposed, b);
    }
    if (b.columns > b.rows) {
        PHI_TRY(solve_triangular(backend, lower, transposed, phi_column_range(b, 0, cut)));
        return solve_triangular(backend, lower, transposed, columns_from(b, cut));
    }
    const quarters l = quarters_of(lower, cut);
    const phi_array top = phi_row_range(b, 0, cut), bottom = rows_from(b, cut);
    if (transposed) {
        PHI_TRY(solve_triangular(backend, l.last, true, bottom));
        PHI_TRY(gemm(backend, top, -1, phi_transposed(l.below), bottom, 1));
        return solve_triangular(backend, l.first, true, top);
    }
    PHI_TRY(solve_triangular(backend, l.first, false, top));
    PHI_TRY(gemm(backend, bottom, -1, l.below, top, 1));
    return solve_triangular(backend, l.last, false, bottom);
}

static phi_status cholesky(phi_backend *backend, phi_array a, bool *factored)
{
    const double seconds = seconds_for(backend, a.type, phi_cholesky_flops((double)a.rows));
    const int64_t cut = cut_of(seconds, a.rows);
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return whole(backend)->cholesky(backend, a, factored);
    }
    const quarters l = quarters_of(a, cut);
    PHI_TRY(cholesky(backend, l.first, factored));
    if (!*factored) return PHI_OK;
    PHI_TRY(solve_triangular(backend, l.first, false, phi_transposed(l.below)));
    PHI_TRY(syrk(backend, l.last, -1, l.below, 1));
    return cholesky(backend, l.last, factored);
}

/* `scores` or `adjoint`. Only `per_row` is cut with the rows. */
static phi_status multiply_rows(phi_backend *backend, const phi_rows *rows, bool adjoint,
                                phi_array per_column, phi_type arithmetic, phi_array per_row)
{
    const double flops = 2 * phi_shape_cells(phi_rows_shape(rows)) * (double)per_row.columns;
    const double seconds = seconds_for(backend, arithmetic, flops);
    const int64_t cut = cut_of(seconds, rows->count);
    if (cut == 0) {
        PHI_TRY(phi_pause(backend, seconds));
        return adjoint ? whole(backend)->adjoint(backend, rows, per_row, arithmetic, per_column)
                       : whole(backend)->scores(backend, rows, per_column, arithmetic, per_row);
    }
    const phi_rows first = phi_some_rows(*rows, 0, cut);
    const phi_rows last = phi_some_rows(*rows, cut, rows->count - cut);
    PHI_TRY(multiply_rows(backend, &first, adjoint, per_column, arithmetic,
                          phi_row_range(per_row, 0, cut)));
    return multiply_rows(backend, &last, adjoint, per_column, arithmetic, rows_from(per_row, cut));
}

static phi_status scores(phi_backend *backend, const phi_rows *rows, phi_array coefficients,
                         phi_type arithmetic, phi_array out)
{
    return multiply_rows(backend, rows, false, coefficients, arithmetic, out);
}

static phi_status adjoint(phi_backend *backend, const phi_rows *rows, phi_array factors,
                          phi_type arithmetic, phi_array out)
{
    return multiply_rows(backend, rows, true, out, arithmetic, factors);
}

void phi_begin_pieces(phi_backend *backend, phi_piecewise_ops *ops)
{
    *ops = (phi_piecewise_ops){*backend->ops, backend->ops};
    ops->table.gemm = gemm;
    ops->table.syrk = syrk;
    ops->table.symm = symm;
    ops->table.solve_triangular = solve_triangular;
    ops->table.cholesky = cholesky;
    ops->table.scores = scores;
    ops->table.adjoint = adjoint;
    backend->ops = &ops->table;
}

void phi_end_pieces(phi_backend *backend)
{
    backend->ops = whole(backend);
}
