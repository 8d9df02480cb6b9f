#include "solvers/linalg/triangle.h"

/* More panels waste less above the diagonal. Narrow ones slow the CPU's products, and cost a GPU
 * more in launches than in work. */
enum { MOST_PANELS = 16, LEAST_CPU_WIDTH = 256, LEAST_GPU_WIDTH = 4096, WIDTH_STEP = 64 };

int64_t phi_panel_width(const phi_backend *backend, int64_t size)
{
    const int64_t least =
        backend->traits.memory == PHI_MEMORY_HOST ? LEAST_CPU_WIDTH : LEAST_GPU_WIDTH;
    if (size < 2 * least) return size;
    return phi_max((size / MOST_PANELS / WIDTH_STEP + 1) * WIDTH_STEP, least);
}

phi_status phi_triangle_new(phi_arena *arena, phi_type type, int64_t rows, int64_t columns,
                            phi_array *lower)
{
    const int64_t width = phi_panel_width(arena->backend, columns);
    /* The cells that the panels leave out, in whole columns. */
    const double saved = (double)columns * (double)(columns - width) / 2 / (double)phi_max(rows, 1);
    PHI_TRY(phi_arena_array(arena, type, rows, columns - (int64_t)saved, lower));
    lower->columns = width;
    return PHI_OK;
}

phi_status phi_triangle_copy(phi_context *context, phi_array to, phi_array from)
{
    for (int64_t first = 0; first < to.rows; first += to.columns)
        PHI_RUN(context, copy, phi_panel(to, first), phi_panel(from, first));
    return PHI_OK;
}

phi_status phi_triangle_shift(phi_context *context, phi_array lower, double scale, double shift)
{
    for (int64_t first = 0; first < lower.rows; first += lower.columns) {
        const phi_array diagonal = phi_diagonal(phi_panel(lower, first));
        PHI_RUN(context, combine, diagonal, scale, diagonal, shift, phi_no_array());
    }
    return PHI_OK;
}

phi_status phi_triangle_syrk(phi_context *context, phi_array lower, double alpha, phi_array a)
{
    for (int64_t first = 0; first < lower.rows; first += lower.columns) {
        const phi_array panel = phi_panel(lower, first), below = phi_panel_below(panel);
        const phi_array own = phi_row_range(a, first, panel.columns);
        PHI_RUN(context, syrk, phi_panel_top(panel), alpha, own, 1);
        if (below.rows > 0)
            PHI_RUN(context, gemm, below, alpha, phi_row_range(a, first + own.rows, below.rows),
                    phi_transposed(own), 1);
    }
    return PHI_OK;
}

/* Right-looking. */
phi_status phi_triangle_cholesky(phi_context *context, phi_array lower, bool *factored)
{
    for (;; lower = phi_panel(lower, lower.columns)) {
        const phi_array below = phi_panel_below(lower);
        PHI_RUN(context, cholesky, phi_panel_top(lower), factored);
        if (!*factored || below.rows == 0) return PHI_OK;
        PHI_RUN(context, solve_triangular, phi_panel_top(lower), false, phi_transposed(below));
        PHI_TRY(phi_triangle_syrk(context, phi_panel(lower, lower.columns), -1, below));
    }
}

phi_status phi_panel_solve(phi_context *context, phi_array panel, phi_array b)
{
    const phi_array below = phi_panel_below(panel), own = phi_row_range(b, 0, panel.columns);
    PHI_RUN(context, solve_triangular, phi_panel_top(panel), false, own);
    if (below.rows > 0)
        PHI_RUN(context, gemm, phi_row_range(b, own.rows, below.rows), -1, below, own, 1);
    return PHI_OK;
}

static phi_status solve_transposed(phi_context *context, phi_array panel, phi_array b)
{
    const phi_array below = phi_panel_below(panel), own = phi_row_range(b, 0, panel.columns);
    if (below.rows > 0)
        PHI_RUN(context, gemm, own, -1, phi_transposed(below),
                phi_row_range(b, own.rows, below.rows), 1);
    PHI_RUN(context, solve_triangular, phi_panel_top(panel), true, own);
    return PHI_OK;
}

phi_status phi_triangle_solve(phi_context *context, phi_array lower, bool transposed, phi_array b)
{
    const int64_t width = lower.columns;
    for (int64_t done = 0; done < lower.rows; done += width) {
        const int64_t first = transposed ? (lower.rows - 1) / width * width - done : done;
        const phi_array panel = phi_panel(lower, first);
        PHI_TRY((transposed ? solve_transposed : phi_panel_solve)(
            context, panel, phi_row_range(b, first, panel.rows)));
    }
    return PHI_OK;
}
