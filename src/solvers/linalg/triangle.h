/* A lower triangle, or a symmetric matrix, stored in panels of columns. Each panel is column-major,
 * starts at its diagonal block, and follows the one before it in memory. That takes little more
 * than half of a square, and leaves the work to the backend's dense operations.
 *
 * A triangle is passed as its first panel. So a square array is a triangle of one panel. */
#ifndef PHI_SOLVERS_LINALG_TRIANGLE_H
#define PHI_SOLVERS_LINALG_TRIANGLE_H

#include "core/context.h"

/* The columns of each panel, in a new triangle of this size. */
int64_t phi_panel_width(const phi_backend *backend, int64_t size);

/* With more rows than columns, it is the first columns of a larger triangle. */
phi_status phi_triangle_new(phi_arena *arena, phi_type type, int64_t rows, int64_t columns,
                            phi_array *lower);

/* The panel that starts at row and column `first`, which is a multiple of lower.columns. */
static inline phi_array phi_panel(phi_array lower, int64_t first)
{
    const int64_t rows = lower.rows - first, width = lower.columns;
    phi_array panel = phi_block(lower, -first * (first - width) / 2, first, rows, width);
    panel.columns = phi_min(width, rows);
    panel.column_step -= first;
    return panel;
}

static inline phi_array phi_panel_top(phi_array panel)
{
    return phi_row_range(panel, 0, panel.columns);
}

static inline phi_array phi_panel_below(phi_array panel)
{
    return phi_row_range(panel, panel.columns, panel.rows - panel.columns);
}

/* The triangle of the first rows and columns. */
static inline phi_array phi_leading(phi_array lower, int64_t size)
{
    return phi_block(lower, 0, 0, size, phi_min(size, lower.columns));
}

/* to = from, for panels of one width. */
phi_status phi_triangle_copy(phi_context *context, phi_array to, phi_array from);

/* diagonal = scale diagonal + shift. */
phi_status phi_triangle_shift(phi_context *context, phi_array lower, double scale, double shift);

/* The backend's syrk with beta = 1, its cholesky and its solve_triangular. */
phi_status phi_triangle_syrk(phi_context *context, phi_array lower, double alpha, phi_array a);
phi_status phi_triangle_cholesky(phi_context *context, phi_array lower, bool *factored);
phi_status phi_triangle_solve(phi_context *context, phi_array lower, bool transposed, phi_array b);

/* One panel's step of b = inverse(L) b. `b` has the panel's rows. */
phi_status phi_panel_solve(phi_context *context, phi_array panel, phi_array b);

#endif
